"""Runs of wide steps, their blocks, and the routes of their messages between nodes."""

import contextlib
import tracemalloc
from collections import Counter
from unittest import mock

import numpy as np
import pytest

import rayjt
from rayjt import Calibrator
from rayjt.plan import costs, making
from rayjt.plan.costs import ENTRY_BYTES, TransferCosts
from rayjt.plan.divide import partition
from rayjt.plan.divide.cuttings import Cutting, around_runs
from rayjt.plan.divide.recomputing import held_within
from rayjt.plan.divide.runs import find_runs
from rayjt.plan.divide.schedule import schedule
from rayjt.plan.divide.slice_costs import working_bytes
from rayjt.plan.divide.subtrees import centred, split, whole
from rayjt.plan.divide.tasks import COLLECT
from rayjt.plan.divide.trials import Candidate, try_out
from rayjt.plan.journal import current_journal
from rayjt.plan.resources import Effort, Machines
from rayjt.runtime.ray import session
from tests.oracle import check_queries, possible_cases


def searched(name, effort=0.2):
    """A model's hypergraph and tree."""
    plan = Calibrator(rayjt.load(f"example:{name}"), workers=1, effort=effort).plan()._plan
    plan = plan.members[0].plan if hasattr(plan, "members") else plan
    return plan.reduced.hypergraph, plan.searched


@contextlib.contextmanager
def empty_checkpoint():
    before = current_journal.set(mock.Mock(**{"get.return_value": None, "names.return_value": []}))
    try:
        yield
    finally:
        current_journal.reset(before)


@pytest.fixture(scope="module")
def strip():
    return searched("grid-20x60-seed3")


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Every plan is cut around runs with tiny blocks, and sharded as if over three nodes. Gives the divisions."""
    made, free = [], TransferCosts(task_seconds=1e-9)

    def divide(hypergraph, tree, machines, effort):
        machines = Machines((0, 1, 2), 1e9, free)
        cuttings = around_runs(hypergraph, centred(hypergraph, tree), 4 << len(made) % 3, machines)
        cutting = next(cuttings, Cutting([whole(hypergraph, tree)], tree.rank))
        made.append(try_out(Candidate(cutting, machines, 3), effort.without_annealing()).result)
        return made[-1]

    monkeypatch.setattr(making, "partition", divide)
    monkeypatch.setattr(making, "_ONE_CORE_SECONDS", 0)
    return made


@pytest.mark.parametrize("spread", [1, 300])
def test_blocked_and_sharded_runs_agree_with_enumeration(tiny_blocks, spread):
    for model, evidence, truth in possible_cases(range(6), variables=10, spread=spread):
        with Calibrator(model, workers=3, ray="off") as calibrator:
            truth.check(calibrator.calibrate(evidence))
            check_queries(calibrator, evidence, truth, draws=3000)
    tasks = [task for made in tiny_blocks for task in made.schedule.tasks]
    assert sum(task.parcels > len(task.routes) for task in tasks) > 20


@pytest.mark.parametrize("name", ["grid-14x40", "grid-16-seed2", "pedigree-22-seed1"])
def test_the_new_order_costs_no_more_and_covers_every_wide_step(name):
    hypergraph, tree = searched(name)
    runs = find_runs(hypergraph, tree, 2**10)
    assert runs.tree.work.sum() <= tree.work.sum() and runs.tree.entries.max() <= tree.entries.max()
    wide = np.flatnonzero(runs.tree.entries > 2**10)
    assert len(wide) and set(wide.tolist()) <= {node for run in runs.nodes for node in run}


@pytest.mark.parametrize("workers", [1, 2, 8])
def test_a_long_grid_is_blocked_with_next_to_nothing_repeated(strip, workers):
    hypergraph, tree = strip
    subtrees, placed = partition.partition(hypergraph, tree, Machines((0,) * workers, 1e10), Effort())
    assert sum(subtree.slices * subtree.tree.work.sum() for subtree in subtrees) < 1.05 * tree.work.sum()
    assert max(subtree.tree.entries.max() for subtree in subtrees) <= 2**18 < tree.entries.max()
    assert len({task.actor for task in placed.tasks}) >= min(workers, 4)


def test_memory_adds_up_over_nodes():
    hypergraph, tree = searched("grid-22x40")
    on_one = partition.partition(hypergraph, tree, Machines((0,) * 8, 1e10), Effort()).schedule
    machines = Machines(tuple(range(8)), on_one.peak_bytes / 4, TransferCosts(1e-4, 1e-10, 1e-10))
    subtrees, placed = partition.partition(hypergraph, tree, machines, Effort(factor=0.1))
    in_messages = sum(ENTRY_BYTES * subtree.slices * subtree.tree.entries[-1] for subtree in subtrees)
    assert placed.peak_bytes <= machines.memory < in_messages / 2
    assert sum(subtree.slices * subtree.tree.work.sum() for subtree in subtrees) < 1.05 * tree.work.sum()


def test_messages_beyond_the_object_store_are_computed_again_rather_than_spilled(strip):
    machines = Machines((0, 0), 1e10, costs.RAY_TRANSFERS)
    cutting = next(around_runs(strip[0], centred(*strip), costs.BLOCK_ENTRIES, machines))
    ample, small = (
        try_out(Candidate(cutting, machines._replace(store=store), 2), Effort(factor=0)).result.schedule
        for store in (1e9, 1e8)
    )
    assert small.seconds > ample.seconds and small.peak_bytes < ample.peak_bytes


def test_a_long_job_with_wide_messages_starts_no_ray_by_itself(monkeypatch):
    monkeypatch.setattr(partition, "_WORTH_RUNS", 0)
    monkeypatch.setattr(session, "WORTH_RAY_SECONDS", 0.01)
    with Calibrator(rayjt.load("example:grid-18x24-seed4"), workers=2) as calibrator:
        posterior = calibrator.calibrate()
    assert posterior.plan.summary()["predicted_seconds"] > 0.01 and posterior.run.engine == "in-process"


def test_a_blocked_job_gives_the_unblocked_answer(monkeypatch):
    monkeypatch.setattr(partition, "_WORTH_RUNS", 0)
    model = rayjt.load("example:grid-18x24-seed4")
    with Calibrator(model, workers=2, ray="off") as calibrator:
        blocked, best = calibrator.calibrate(), calibrator.mpe()
    assert blocked.plan.summary()["regions"] > 4 and blocked.plan.summary()["slices"] > 1
    monkeypatch.setattr(making, "can_run_directly", lambda *_: True)
    whole = Calibrator(model, workers=1)
    np.testing.assert_allclose([*blocked.marginals.values()], [*whole.calibrate().marginals.values()], atol=1e-12)
    assert best.assignment == whole.mpe().assignment


def test_a_long_job_with_a_checkpoint_sends_no_more_than_can_be_saved_unless_that_is_far_slower(strip, monkeypatch):
    def divided(model):
        return partition.partition(*model, Machines((0,), 1e10), Effort(factor=0.1))

    square = searched("grid-23", effort=0.1)
    plain_square, plain_strip = divided(square), divided(strip)
    monkeypatch.setattr(costs, "LOST_SECONDS", 0.0)
    with empty_checkpoint():
        assert plain_square.outruns_checkpoint() and not divided(square).outruns_checkpoint()
        assert divided(strip).schedule.seconds < 3 * plain_strip.schedule.seconds


def test_smaller_shards_need_less_room_for_the_copies_of_their_messages(strip):
    machines = Machines((0, 1, 2), 90e6, costs.RAY_TRANSFERS)
    cutting = next(around_runs(strip[0], centred(*strip), costs.BLOCK_ENTRIES, machines))
    large, small = (try_out(Candidate(cutting, machines, 3, splits), Effort(factor=0)).result for splits in (1, 4))
    assert small.schedule.peak_bytes < large.schedule.peak_bytes
    assert partition.partition(*strip, machines, Effort(factor=0.1)).schedule.seconds < 60  # Uncut, it takes weeks.


def test_a_long_model_computes_messages_again_in_place_of_keeping_them(monkeypatch, traced_buffers):
    monkeypatch.setattr(partition, "_WORTH_RUNS", 0)
    monkeypatch.setattr(costs, "BLOCK_ENTRIES", 2**13)
    model = rayjt.load("example:grid-16x400")
    with Calibrator(model, workers=1, ray="off", effort=0.1) as calibrator:
        ample = calibrator.calibrate()
    budget = ample.plan.summary()["peak_bytes"] // 3
    with Calibrator(model, workers=1, ray="off", effort=0.1, memory=budget) as calibrator:
        calibrator.plan()
        tracemalloc.start()
        try:
            timeline = calibrator.calibrate().run.timeline
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            tight = calibrator.calibrate()
            peak = tracemalloc.get_traced_memory()[1] - before
        finally:
            tracemalloc.stop()
    summary = tight.plan.summary()
    assert peak < budget and summary["sliced_multiply_adds"] < 1.1 * summary["multiply_adds"]
    assert 2 * summary["regions"] < len(timeline) < 3 * summary["regions"]
    np.testing.assert_allclose([*tight.marginals.values()], [*ample.marginals.values()], atol=1e-12)


def branches(lengths, states):
    """Chains that start from one variable."""
    tables, random = [], np.random.default_rng(0)
    for branch, length in enumerate(lengths):
        names = ["hub", *(f"{branch}.{step}" for step in range(length))]
        tables += [(names[at : at + 2], random.random((states, states))) for at in range(length)]
    return rayjt.Model.markov({name: states for scope, _ in tables for name in scope}, tables)


@pytest.mark.parametrize("lengths", [(150,), (70, 70), (60, 30, 30, 5)])
def test_nested_segments_hold_no_more_than_the_plan_says_in_any_order_of_tasks(lengths):
    plan = Calibrator(branches(lengths, 8), workers=1, effort=0).plan()._plan
    hypergraph, random = plan.reduced.hypergraph, np.random.default_rng(1)
    tree = centred(hypergraph, plan.searched)
    tops = [node for node in range(len(tree.merges) + 1, len(tree.entries)) if tree.entries[node] <= 8]
    subtrees = split(hypergraph, tree, tops)
    least, working = held_within(subtrees, 0), max(map(working_bytes, subtrees))
    assert least < 0.3 * sum(subtree.message_bytes for subtree in subtrees)
    machines = Machines((0,), least + working + 4 * 8 * ENTRY_BYTES)
    placed = schedule(subtrees, machines)
    assert placed.peak_bytes <= machines.memory
    assert 2 < max(Counter(task.subtree for task in placed.tasks if task.phase == COLLECT).values()) <= 7
    for _ in range(3):
        readers, live = Counter(output for task in placed.tasks for output in task.needs), set()
        waiting = dict(enumerate(placed.tasks))
        while waiting:
            number = random.choice([number for number, task in waiting.items() if live.issuperset(task.needs)])
            task = waiting.pop(number)
            live |= {(number, place) for place in range(task.parcels)}
            assert 8 * ENTRY_BYTES * len(live) <= placed.peak_bytes - working
            readers.subtract(task.needs)
            live = {output for output in live if readers[output]}


def test_a_long_model_fits_in_a_few_of_its_messages():
    model = rayjt.load("example:grid-13x150")
    ample = Calibrator(model, workers=1, effort=0.1)
    with Calibrator(model, workers=1, ray="off", effort=0.1, memory="2.5MB") as calibrator:
        tight, best = calibrator.calibrate(), calibrator.mpe()
    collected = Counter(task.subtree for task in tight.plan._plan.schedule.tasks if task.phase == COLLECT)
    summary = tight.plan.summary()
    assert max(collected.values()) > 2 and summary["sliced_multiply_adds"] < 10 * summary["multiply_adds"]
    np.testing.assert_allclose([*tight.marginals.values()], [*ample.calibrate().marginals.values()], atol=1e-12)
    assert best.assignment == ample.mpe().assignment


def test_a_long_model_with_no_room_for_its_messages_is_refused_after_a_light_search(monkeypatch):
    hypergraph, tree = searched("grid-10x150")
    monkeypatch.delattr(partition._Contest, "_anneal")
    monkeypatch.setattr(partition, "needs_too_many_slices", lambda *_: False)
    memory = ENTRY_BYTES * 2**11  # Twice the narrowest cut across it.
    with pytest.raises(rayjt.TooLarge, match="Unsliced, the model needs"):
        partition.partition(hypergraph, tree, Machines((0,), memory), Effort(0.1, limit=10))


def test_a_slice_of_a_long_model_is_not_taken_for_a_block(monkeypatch):
    monkeypatch.setattr(partition, "_WORTH_RUNS", np.inf)
    cells = {f"{row},{column}": 2 for column in range(30) for row in range(16)}
    names = list(cells)
    pairs = [(names[at], names[at + step]) for step in (1, 16) for at in range(len(names) - step)]
    model = rayjt.Model.markov(cells, [(pair, 1 + np.eye(2)) for pair in pairs])
    summary = Calibrator(model, workers=2, ray="off", memory="8GB", order=names).plan().summary()
    assert summary["peak_bytes"] > 4 * costs.CACHE_BYTES
    assert summary["sliced_multiply_adds"] < 1.1 * summary["multiply_adds"]
