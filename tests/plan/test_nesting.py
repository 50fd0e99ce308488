"""Nested divisions: slices that are each divided around their own runs."""

import tracemalloc

import numpy as np
import pytest

import rayjt
from rayjt import Calibrator
from rayjt.plan import costs, making
from rayjt.plan.divide import partition
from rayjt.plan.divide.candidates import candidates
from rayjt.plan.divide.nesting import with_inner_division
from rayjt.plan.divide.schedule import schedule
from rayjt.plan.divide.slicing import resliced
from rayjt.plan.divide.subtrees import whole
from rayjt.plan.resources import Effort, Machines
from rayjt.plan.subtree_records import subtree_records, subtrees_from
from tests.oracle import check_queries, gated_model, possible_cases, random_model
from tests.plan.test_runs import empty_checkpoint, searched

WIDE, BUDGET = "example:grid-23-seed5", 24e6


@pytest.fixture
def nested(monkeypatch):
    """Every plan has up to three sliced variables, two shards, and tiny blocks in each slice. Gives the subtrees."""
    made, random = [], np.random.default_rng(0)

    def divide(hypergraph, tree, machines, effort):
        subtree = whole(hypergraph, tree)
        for _ in range(1 + len(made) % 3):
            if len(choices := candidates(subtree).variables):
                subtree = resliced(subtree, (*subtree.sliced, int(random.choice(choices))))
        made.append(with_inner_division(subtree, 1e9)._replace(shards=min(2, subtree.slices)))
        return made[-1:], schedule(made[-1:], machines)

    monkeypatch.setattr(costs, "BLOCK_ENTRIES", 4)
    monkeypatch.setattr(making, "partition", divide)
    monkeypatch.setattr(making, "_ONE_CORE_SECONDS", 0)
    return made


@pytest.mark.parametrize(("make", "spread"), [(random_model, 1), (random_model, 300), (gated_model, 1)])
def test_every_query_agrees_with_enumeration(nested, make, spread):
    for model, evidence, truth in possible_cases(range(5), make, spread=spread):
        with Calibrator(model, workers=2, ray="off") as calibrator:
            truth.check(calibrator.calibrate(evidence))
            check_queries(calibrator, evidence, truth, draws=3000)
    assert sum(bool(subtree.inner) and subtree.slices > 2 for subtree in nested) > 10


@pytest.fixture(scope="module")
def wide():
    """A model, and its answer with memory to spare."""
    model = rayjt.load(WIDE)
    with Calibrator(model, workers=1, ray="off", effort=0.3) as calibrator:
        return calibrator.plan().searched_model(divided=False), calibrator.calibrate()


def check(posterior, expected):
    assert posterior.plan.summary()["nested"] == 1
    assert posterior.log_evidence == pytest.approx(expected.log_evidence, rel=1e-13)
    np.testing.assert_allclose([*posterior.marginals.values()], [*expected.marginals.values()], atol=1e-12)


def test_a_budget_far_below_the_widest_message_is_kept_with_little_repeated(wide, traced_buffers):
    model, expected = wide
    assert 8 * expected.plan.summary()["largest_table"] > 2 * BUDGET
    with Calibrator(model, workers=1, ray="off", memory=BUDGET) as tight:
        tight.calibrate()
        tracemalloc.start()
        try:
            tight.close()
            posterior = tight.calibrate()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    check(posterior, expected)
    assert peak < 1.1 * BUDGET
    assert posterior.plan.summary()["sliced_multiply_adds"] < 2.5 * expected.plan.summary()["multiply_adds"]


def test_a_file_stores_the_inner_division(wide, tmp_path, monkeypatch):
    model, expected = wide
    options = {"workers": 2, "ray": "off", "memory": 2 * BUDGET}
    rayjt.save(Calibrator(model, **options).plan().searched_model(), tmp_path / "wide.rjt")
    monkeypatch.delattr(partition, "_Contest")
    with Calibrator(rayjt.load(tmp_path / "wide.rjt"), **options) as calibrator:
        check(calibrator.calibrate(), expected)


def test_a_damaged_inner_division_is_refused():
    hypergraph, tree = searched("grid-21", effort=0.1)
    uncut = whole(hypergraph, tree)
    (record,) = subtree_records([with_inner_division(resliced(uncut, (220,)), 1e9)])
    inner = record["inner"]
    assert subtrees_from([record], hypergraph)[0].inner
    for damage in ({"subtrees": inner["subtrees"][1:]}, {"subtrees": []}, {"memory": -1}, {"memory": "much"}):
        with pytest.raises(rayjt.InputError, match="damaged"):
            subtrees_from([record | {"inner": inner | damage}], hypergraph)


def test_an_interrupted_job_goes_on_from_its_checkpoint_and_progress_never_goes_back(wide, tmp_path):
    (model, expected), shares = wide, []

    def interrupt_late(stage, done, total):
        if stage == "calibrate":
            shares.append(done / total)
            if done > 0.7 * total:
                raise KeyboardInterrupt

    options = {"workers": 1, "ray": "off", "memory": BUDGET}
    with pytest.raises(KeyboardInterrupt), Calibrator(model, progress=interrupt_late, **options) as calibrator:
        calibrator.calibrate(checkpoint=tmp_path / "job")
    assert shares == sorted(shares)
    with Calibrator(model, **options) as calibrator:
        check(calibrator.calibrate(checkpoint=tmp_path / "job"), expected)


def test_sensitivities_are_those_of_the_undivided_tree(request):
    model, evidence, _ = next(possible_cases([3], variables=11, zeros=0))
    target = next(variable for variable in model.variables[::-1] if variable not in evidence)
    undivided = Calibrator(model, workers=1).explain(target, evidence).sensitivity
    expected = {variable: undivided[variable] for variable in model.variables}
    made = request.getfixturevalue("nested")
    with Calibrator(model, workers=2, ray="off") as calibrator:
        found = calibrator.explain(target, evidence).sensitivity
        for variable in model.variables:
            np.testing.assert_allclose(found[variable], expected[variable], atol=1e-12)
    assert any(subtree.inner for subtree in made)


def test_a_long_job_with_a_checkpoint_gets_slices_that_are_short_enough_to_save(monkeypatch):
    hypergraph, tree = searched("grid-26", effort=0.1)
    monkeypatch.setattr(costs, "LOST_SECONDS", 0.0)
    monkeypatch.setattr(costs, "SAVED_TASK_SECONDS", tree.seconds / 20)
    with empty_checkpoint():
        (uncut,), _ = partition.partition(hypergraph, tree, Machines((0,), 1e10), Effort(factor=0.2))
    assert uncut.inner.schedule.seconds <= tree.seconds / 20
