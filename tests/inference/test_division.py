"""Slices, shards and subtrees, in-process and on Ray."""

import itertools
import multiprocessing
import tracemalloc

import numpy as np
import pytest

import rayjt
from rayjt import Calibrator
from rayjt.plan import making
from rayjt.plan.divide import schedule as schedule_module
from rayjt.plan.divide.candidates import candidates
from rayjt.plan.divide.schedule import schedule
from rayjt.plan.divide.slicing import resliced
from rayjt.plan.divide.subtrees import centred, split
from rayjt.plan.divide.trials import Partition
from tests.oracle import check_queries, gated_model, possible_cases


@pytest.fixture
def random_division(monkeypatch):
    """Divide every plan at random: any cuts, any sliced variables in each subtree, any number of shards and legs."""
    random = np.random.default_rng(0)

    def divide(hypergraph, tree, machines, effort):
        tree = centred(hypergraph, tree)
        root = len(tree.first) - 1
        subtrees = []
        for subtree in split(hypergraph, tree, [*np.flatnonzero(random.random(root) < 0.15).tolist(), root]):
            variables = random.permutation(candidates(subtree).variables)[: random.integers(3)]
            subtree = resliced(subtree, tuple(variables.tolist()))
            subtrees.append(subtree._replace(shards=min(subtree.slices, int(random.integers(1, 5)))))
        legs = [int(random.integers(subtree.slices // subtree.shards)) + 1 for subtree in subtrees]
        # With no memory at all, messages are dropped and computed again.
        return Partition(subtrees, schedule(subtrees, machines._replace(memory=random.choice([0, 1e9])), legs=legs))

    monkeypatch.setattr(making, "partition", divide)
    monkeypatch.setattr(schedule_module, "FAN_IN", 2)
    monkeypatch.setattr(schedule_module, "_MOST_REFERENCES", 1)
    monkeypatch.setattr(making, "_ONE_CORE_SECONDS", 0)


@pytest.mark.parametrize("spread", [1, 60, 300])
def test_any_division_agrees_with_enumeration(random_division, spread):
    for model, evidence, truth in possible_cases(range(24), spread=spread):
        with Calibrator(model, workers=3, ray="off") as calibrator:
            truth.check(calibrator.calibrate(evidence))
            check_queries(calibrator, evidence, truth, draws=5000)


@pytest.mark.parametrize("spread", [1, 300])
def test_any_division_of_gates_agrees_with_enumeration(random_division, spread):
    for model, evidence, truth in possible_cases(range(4), gated_model, spread=spread):
        with Calibrator(model, workers=2, ray="off") as calibrator:
            check_queries(calibrator, evidence, truth, draws=2000)


@pytest.mark.parametrize("queried", [2, 9, 100])
def test_marginal_map_keeps_to_a_budget(queried):
    model = rayjt.load("example:grid-15x15" if queried < 100 else "example:grid-14x12")
    query = model.variables[:queried] if queried < 100 else model.variables[: 12 * 13]
    expected = Calibrator(model, workers=1).mpe(query=query)
    with Calibrator(model, workers=2, ray="off", memory="400kB") as calibrator:
        found = calibrator.mpe(query=query)
    assert (found.log_probability, found.assignment) == (pytest.approx(expected.log_probability), expected.assignment)
    assert Calibrator(model).calibrate(found.assignment).log_evidence == pytest.approx(found.log_probability)


def test_any_division_of_large_tables_agrees_with_enumeration(random_division):
    """Messages this large share arena space with other tables, and their steps are tiled."""
    for model, evidence, truth in possible_cases(range(30), variables=8, most_states=8, zeros=0.02):
        with Calibrator(model, workers=2, ray="off") as calibrator:
            truth.check(calibrator.calibrate(evidence))


def test_any_division_agrees_with_enumeration_on_ray(random_division, local_ray):
    for model, evidence, truth in possible_cases(range(2)):
        with Calibrator(model, workers=2, ray="local") as calibrator:
            posterior = calibrator.calibrate(evidence)
            assert posterior.run.engine == "ray"
            truth.check(posterior)
            check_queries(calibrator, evidence, truth, draws=5000)


def test_random_models_on_ray(local_ray):
    for placement, (model, evidence, truth) in zip(
        itertools.cycle(["packed", "clique"]), possible_cases(range(4), variables=7)
    ):
        with Calibrator(model, workers=2, ray="local", placement=placement) as calibrator:
            truth.check(calibrator.calibrate(evidence))


def test_each_clique_has_its_own_process_and_independent_messages_overlap(local_ray):
    with Calibrator(rayjt.load("example:asia"), placement="clique") as calibrator:
        run = calibrator.calibrate().run
    assert run.engine == "ray"
    assert run.actors == run.cliques == len({span.process for span in run.timeline}) == 6
    first_wave = [span for span in run.timeline if span.wave == 0]
    assert len(first_wave) > 1
    assert max(span.sent for span in first_wave) < min(span.stop for span in first_wave)


@pytest.mark.parametrize("workers", [1, 2])
def test_small_budgets_agree_with_enumeration(workers):
    sliced = cut = 0
    for model, evidence, truth in possible_cases(range(10), variables=11, zeros=0):
        needed = Calibrator(model, workers=1).plan(evidence).summary()["peak_bytes"]
        with Calibrator(model, workers=workers, ray="off", memory=max(needed // 2, 3000)) as calibrator:
            posterior = calibrator.calibrate(evidence)
        truth.check(posterior)
        assert posterior.plan.summary()["peak_bytes"] <= max(needed // 2, 3000)
        sliced += posterior.plan.summary()["slices"] > 1
        cut += posterior.plan.summary()["regions"] > 1
    assert sliced >= 2 and cut >= 2


@pytest.mark.parametrize(("name", "budget"), [("example:grid-19", 8e6), ("example:grid-12x300", 8e6)])
def test_a_budget_is_kept_by_slicing_or_by_recomputing(name, budget, traced_buffers):
    model = rayjt.load(name)
    expected = Calibrator(model, workers=1).calibrate()
    assert expected.plan.summary()["peak_bytes"] > 2 * budget
    calibrator = Calibrator(model, workers=2, memory=int(budget))
    calibrator.calibrate()
    calibrator.close()
    tracemalloc.start()
    posterior = calibrator.calibrate()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < budget + 4e6
    assert posterior.log_evidence == pytest.approx(expected.log_evidence, rel=1e-12)
    for variable, marginal in expected.marginals.items():
        np.testing.assert_allclose(posterior.marginals[variable], marginal, atol=1e-11)


def test_a_heavy_clique_is_sharded_over_every_worker():
    present = {f"finding{number}": "present" for number in range(120)}
    run = Calibrator(rayjt.load("example:diagnosis-24x120"), workers=4, ray="off").calibrate(present).run
    assert run.actors == 4


def test_too_much_is_refused_with_what_it_would_need():
    grid = rayjt.load("example:grid-22")
    with pytest.raises(rayjt.TooLarge, match=r"needs .*B of memory.* budget of 1 kB"):
        Calibrator(grid, memory="1kB", effort=0.1).calibrate()
    with pytest.raises(rayjt.TooLarge, match=r"would take about .* over the limit"):
        Calibrator(grid, max_hours=1e-6, effort=0.1).calibrate()
    with pytest.raises(rayjt.TooLarge, match="too densely connected"):
        Calibrator(rayjt.load("example:grid-150")).calibrate()
    with pytest.raises(rayjt.TooLarge, match="One actor a clique needs 19,999 processes"):
        Calibrator(rayjt.load("example:chain-20000"), placement="clique").calibrate()


@pytest.mark.parametrize("placement", ["packed", "clique"])
def test_a_hopeless_order_is_refused(placement):
    leaves = [f"x{number}" for number in range(1100)]
    star = rayjt.Model.markov(dict.fromkeys(["hub", *leaves], 2), [(["hub", leaf], np.ones((2, 2))) for leaf in leaves])
    with pytest.raises(rayjt.TooLarge, match="This elimination order"):
        Calibrator(star, order=star.variables, placement=placement, ray="off").calibrate()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_its_parents_calibrator(no_ray):
    calibrator = Calibrator(rayjt.load("example:grid-17"), workers=2)
    expected, context = calibrator.calibrate().log_evidence, multiprocessing.get_context("fork")
    answer = context.Value("d")
    child = context.Process(target=lambda: setattr(answer, "value", calibrator.calibrate().log_evidence), daemon=True)
    child.start()
    child.join(60)
    assert answer.value == pytest.approx(expected)


def test_progress_reaches_its_total_and_can_stop_a_job():
    seen, model = [], rayjt.load("example:grid-17")
    Calibrator(model, workers=2, progress=lambda *state: seen.append(state)).calibrate()
    assert seen[-1][1] == seen[-1][2] > 0

    def stop_once(*_):
        if seen:
            seen.clear()
            raise KeyboardInterrupt

    calibrator = Calibrator(model, workers=2, progress=stop_once)
    with pytest.raises(KeyboardInterrupt):
        calibrator.calibrate()
    assert calibrator.calibrate().log_evidence == pytest.approx(Calibrator(model).calibrate().log_evidence)
