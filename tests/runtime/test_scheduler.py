"""The scheduler on many workers, on lost ones and on slow ones. Tasks here take no time, but by a simulated clock."""

import heapq
import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import rayjt
from rayjt.plan.costs import RAY_TRANSFERS
from rayjt.plan.divide.candidates import candidates
from rayjt.plan.divide.schedule import FAN_IN, schedule
from rayjt.plan.divide.slicing import resliced
from rayjt.plan.divide.subtrees import centred, narrow_cuts, split
from rayjt.plan.query import Goal
from rayjt.plan.resources import Machines
from rayjt.runtime import backups, scheduler
from rayjt.runtime.job import Partial
from rayjt.runtime.scheduler import WAIT_SECONDS, Done, Lost, Scheduler


@pytest.fixture(scope="module")
def strip():
    """A long grid, cut into eight subtrees."""
    plan = rayjt.Calibrator(rayjt.load("example:grid-12x100"), workers=1, effort=0).calibrate()._result.plan
    hypergraph = plan.reduced.hypergraph
    tree = centred(hypergraph, plan.searched)
    cuts = [top for top, _ in zip(narrow_cuts(tree), range(7))]
    return split(hypergraph, tree, sorted([*cuts, len(tree.entries) - 1]))


def sharded(subtrees, bits, seconds=60.0):
    """With 2**bits shards a subtree, each of about that many seconds."""
    subtrees = [resliced(subtree, tuple(candidates(subtree).variables[:bits].tolist())) for subtree in subtrees]
    return [subtree._replace(shards=2**bits, tree=subtree.tree._replace(seconds=seconds)) for subtree in subtrees]


class Simulation:
    """A backend, and the clock. A message is the node that holds it, with the task that made it."""

    name, room_for_copies = "simulation", math.inf

    def __init__(self, monkeypatch, placed, slowness=None, loss=(math.inf, None)):
        self.placed, self.slowness, (self.lost_at, self.lost_node) = placed, slowness or {}, loss
        self.now, self.ends, self.spans, self.references, self.seconds = 0.0, [], {}, 0, 0.0
        clock = SimpleNamespace(perf_counter=lambda: self.now, monotonic=lambda: self.now)
        monkeypatch.setattr(scheduler, "time", clock)
        monkeypatch.setattr(backups, "time", clock)

    def run(self, subtrees):
        parts = [SimpleNamespace(job=SimpleNamespace(goal=Goal.BELIEFS), sliced=own.sliced) for own in subtrees]
        self.scheduler = Scheduler(self, self.placed, parts)
        # Each slice adds one to its subtree's total.
        totals = [math.exp(own.partial.total) for own in self.scheduler.run().sums]
        assert totals == pytest.approx([own.slices for own in subtrees])
        return self

    def start(self, actor, task, inputs):
        node, handles = self.placed.nodes[actor], [handle for message in inputs for handle in message]
        seconds = task.seconds * self.slowness.get(node, 1)
        self.references += len(handles)
        if gone := [handle for handle in handles if self.is_gone(handle)]:
            seconds, event = 0.0, Lost(actor, "a message is gone", gone[:1])
        elif node == self.lost_node and self.now < self.lost_at < self.now + seconds:
            seconds, event = self.lost_at - self.now, Lost(actor, "its node is gone")
        else:
            messages = [(node, self.now, object()) for _ in range(task.parcels)]
            partial = Partial(math.log(len(task.slices) or 1), 0, False)
            event = Done(actor, partial, messages, seconds, str(node), 0, [8] * task.parcels)
        self.spans[actor], self.seconds = (self.now, seconds), self.seconds + seconds
        heapq.heappush(self.ends, (self.now + seconds, actor, event))

    def is_gone(self, handle):
        return handle[0] == self.lost_node and handle[1] < self.lost_at <= self.now

    def wait(self):
        self.now, events = min(self.ends[0][0], self.now + 10 * WAIT_SECONDS), []
        while self.ends and self.ends[0][0] <= self.now:
            events.append(heapq.heappop(self.ends)[-1])
        return events

    def is_free(self, actor):
        return True

    def share_done(self, actor):
        start, seconds = self.spans[actor]
        return (self.now - start) / seconds if seconds else 0.0

    def fetch(self, handle):
        return None if self.is_gone(handle) else [(np.zeros(1),)]

    def hold(self, message):
        return "driver", self.now, object()

    def gone(self, handles):
        return list(filter(self.is_gone, handles))

    def grow(self, most):
        return range(0)

    def begin(self, nodes, parts):
        pass

    def end(self):
        pass


def machines(nodes, cores):
    return Machines(tuple(range(nodes)) * cores, 1e9, RAY_TRANSFERS)


def test_a_thousand_workers_need_references_in_proportion_and_stay_busy(strip, monkeypatch):
    subtrees = sharded(strip, 10)
    placed = schedule(subtrees, machines(128, 8))
    assert max(len(task.needs) for task in placed.tasks) <= 2 * FAN_IN
    run = Simulation(monkeypatch, placed).run(subtrees)
    assert run.references < 4 * len(placed.tasks)
    assert run.seconds / 1024 / run.now > 0.95


def test_the_prediction_counts_the_drivers_time_for_each_task(strip):
    placed = schedule(sharded(strip, 7, seconds=1e-6), machines(16, 8))
    assert placed.seconds >= len(placed.tasks) * RAY_TRANSFERS.task_seconds


@pytest.mark.parametrize("share", [0.2, 0.65, 0.9])
@pytest.mark.parametrize("bits", [0, 2])
def test_a_lost_node_costs_about_the_task_that_it_was_running(strip, monkeypatch, bits, share):
    subtrees = sharded(strip, bits)
    placed = schedule(subtrees, machines(4, 1))
    whole = Simulation(monkeypatch, placed).run(subtrees)
    for node in range(4):
        run = Simulation(monkeypatch, placed, loss=(share * whole.now, node)).run(subtrees)
        assert run.scheduler.restarts <= 1 and run.seconds <= whole.seconds + 60


@pytest.mark.parametrize("room", [0, 7])
def test_with_no_room_for_a_copy_none_is_fetched_and_a_loss_is_still_made_good(strip, monkeypatch, room):
    monkeypatch.setattr(Simulation, "room_for_copies", room)
    monkeypatch.delattr(Simulation, "fetch")
    subtrees = sharded(strip, 2)
    placed = schedule(subtrees, machines(4, 1))
    run = Simulation(monkeypatch, placed, loss=(0.65 * placed.seconds, 1)).run(subtrees)
    assert run.scheduler.restarts > 4


@pytest.mark.parametrize("share", [0.3, 0.5, 0.7])
@pytest.mark.parametrize("bits", [2, 4])
def test_one_loss_has_no_task_redone_twice(strip, monkeypatch, bits, share):
    monkeypatch.setattr(Simulation, "room_for_copies", 0)
    subtrees = sharded(strip, bits)
    placed = schedule(subtrees, machines(4, 1))
    run = Simulation(monkeypatch, placed, loss=(share * placed.seconds, 1)).run(subtrees)
    runs = Counter((span.label, span.phase, span.wave) for span in run.scheduler.timeline)
    assert max(runs.values()) == 2


@pytest.mark.parametrize("bits", [0, 3])
def test_a_slow_nodes_work_goes_to_others(strip, monkeypatch, bits):
    subtrees = sharded(strip, bits)
    placed = schedule(subtrees, machines(4, 2))
    level = Simulation(monkeypatch, placed).run(subtrees)
    assert level.seconds == pytest.approx(sum(task.seconds for task in placed.tasks))
    helped = Simulation(monkeypatch, placed, slowness={0: 50}).run(subtrees)
    cramped = Simulation(monkeypatch, placed._replace(room=[0] * 8), slowness={0: 50}).run(subtrees)
    assert helped.now < 2.5 * level.now and cramped.now > 20 * level.now
