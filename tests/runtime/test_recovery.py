"""Calibration on a real cluster of three nodes, with actors and nodes killed under it."""

import contextlib
import itertools
import math
import os
import signal

import numpy as np
import psutil
import pytest

import rayjt
from rayjt.plan.divide import trials
from rayjt.runtime import backups, stragglers
from rayjt.runtime.ray import gauges

# The budget makes a tree of many regions, whose messages are large enough to live in the nodes' object stores.
MEMORY = "6MB"


@pytest.fixture(scope="module")
def model():
    """Three long strips, so that each node has one to work along."""
    strip = rayjt.load("example:grid-14x40")
    states = {copy + variable: labels for copy in "abc" for variable, labels in strip.states.items()}
    factors = [([copy + variable for variable in scope], table) for copy in "abc" for scope, table in strip.factors]
    return rayjt.Model.markov(states, factors)


@pytest.fixture(scope="module")
def expected(model):
    return rayjt.Calibrator(model, ray="off", workers=1).calibrate()


class Saboteur:
    """A progress callback that calls `act` once, as soon as a task of `phase` has ended."""

    def __init__(self, phase):
        self.phase, self.act, self.seen = phase, None, set()

    def __call__(self, stage, done, total):
        if stage == self.phase and self.act:
            self.seen.add(done)
            if len(self.seen) > 1:
                act, self.act, self.seen = self.act, None, set()
                act()


def assert_same(posterior, expected):
    assert posterior.log_evidence == pytest.approx(expected.log_evidence, abs=1e-9)
    for variable, marginal in expected.marginals.items():
        np.testing.assert_allclose(posterior.marginals[variable], marginal, atol=1e-10)


def test_each_clique_has_a_process_and_every_node_has_work(three_nodes):
    asia = rayjt.load("example:asia")
    with rayjt.Calibrator(asia, ray=three_nodes.address, placement="clique") as calibrator:
        posterior = calibrator.calibrate()
    assert_same(posterior, rayjt.Calibrator(asia, ray="off").calibrate())
    assert {span.node for span in posterior.run.timeline} == {three_nodes.head, *three_nodes.workers}
    assert len({span.process for span in posterior.run.timeline}) == posterior.run.cliques


@pytest.mark.parametrize("phase", ["collect", "distribute"])
def test_losing_an_actor_or_a_node_leaves_the_answer_unchanged(three_nodes, model, expected, phase, capfd):
    saboteur = Saboteur(phase)
    with rayjt.Calibrator(model, ray=three_nodes.address, memory=MEMORY, progress=saboteur) as calibrator:
        undisturbed = calibrator.calibrate().run
        assert {span.node for span in undisturbed.timeline} == {three_nodes.head, *three_nodes.workers}
        assert undisturbed.restarts == 0
        last = [span for span in undisturbed.timeline if span.node != three_nodes.head][-1]
        for act in (lambda: os.kill(last.process, signal.SIGKILL), lambda: three_nodes.kill_node(last.node)):
            saboteur.act = act
            disturbed = calibrator.calibrate()
            assert saboteur.act is None
            assert 0 < disturbed.run.restarts < len(undisturbed.timeline)
            assert_same(disturbed, expected)
        afterwards = calibrator.calibrate()
    assert afterwards.run.restarts == 0 and capfd.readouterr() == ("", "")
    assert_same(afterwards, expected)


def test_a_node_lost_late_costs_about_its_own_tasks(three_nodes, monkeypatch):
    """One long strip, where each message depends on all those before it."""
    monkeypatch.setattr(backups, "_TIME_SHARE", 1e6)  # However slow this machine is.
    monkeypatch.setattr(backups, "_SECONDS_BETWEEN_COPIES", 0)
    model, victims = rayjt.load("example:grid-14x160"), []

    def progress(stage, done, total):
        if stage in ("collect", "distribute") and done > 0.65 * total and victims:
            three_nodes.kill_node(victims.pop())

    with rayjt.Calibrator(model, ray=three_nodes.address, memory=MEMORY, progress=progress) as calibrator:
        expected = calibrator.calibrate()
        nodes = [span.node for span in expected.run.timeline]
        victims.append(max(three_nodes.workers, key=nodes.count))
        disturbed = calibrator.calibrate()
    assert not victims and disturbed.run.restarts <= 3 < len(nodes) / 3
    assert_same(disturbed, expected)


def test_survivors_with_no_room_for_a_lost_nodes_messages_start_again_within_the_budget(three_nodes):
    model, saboteur = rayjt.load("example:grid-18x160"), Saboteur("collect")
    with rayjt.Calibrator(model, ray=three_nodes.address, memory="70MB", effort=0.5, progress=saboteur) as calibrator:
        expected = calibrator.calibrate()
        assert len({span.node for span in expected.run.timeline}) > 1
        saboteur.act = lambda: [three_nodes.kill_node() for _ in range(2)]
        disturbed, afterwards = calibrator.calibrate(), calibrator.calibrate()
    assert disturbed.run.restarts > 0 == afterwards.run.restarts
    for posterior in (disturbed, afterwards):
        placed = posterior.plan._plan.schedule
        assert len(set(placed.nodes)) == 1 and placed.peak_bytes <= 70e6
        assert_same(posterior, expected)


def test_a_nested_division_survives_the_loss_of_a_node(three_nodes):
    model, saboteur = rayjt.load("example:grid-23-seed5"), Saboteur("calibrate")
    with rayjt.Calibrator(model, ray=three_nodes.address, memory="24MB", effort=0.3, progress=saboteur) as calibrator:
        undisturbed, best = calibrator.calibrate(), calibrator.mpe()
        saboteur.act = three_nodes.kill_node
        disturbed = calibrator.calibrate()
    assert undisturbed.plan.summary()["nested"] and saboteur.act is None
    alone = rayjt.Calibrator(model, ray="off", workers=1, effort=0.3)
    assert best.assignment == alone.mpe().assignment
    assert_same(disturbed, alone.calibrate())


def test_the_tasks_of_a_frozen_actor_go_to_other_nodes(three_nodes, model, expected, monkeypatch):
    monkeypatch.setattr(stragglers, "_LOADING_SECONDS", 0)
    saboteur = Saboteur("collect")
    with rayjt.Calibrator(model, ray=three_nodes.address, memory=MEMORY, progress=saboteur) as calibrator:
        frozen = psutil.Process(calibrator.calibrate().run.timeline[-1].process)
        saboteur.act = frozen.suspend
        try:
            assert_same(calibrator.calibrate(), expected)
            assert saboteur.act is None
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                frozen.kill()


def test_progress_moves_within_a_task(local_ray, monkeypatch):
    monkeypatch.setattr(gauges, "_SECONDS_BETWEEN_QUESTIONS", 0)
    monkeypatch.setattr(trials, "_TASK_SECONDS", math.inf)

    def progress(stage, done, total):
        if stage == "calibrate" and 0.001 * total < done < 0.999 * total:
            raise KeyboardInterrupt

    # Some minutes' work, in one task.
    pairs = itertools.combinations(names := "abcdefghijklmnopqr", 2)
    model = rayjt.Model.markov(dict.fromkeys(names, 4), [(pair, np.eye(4) + 1) for pair in pairs])
    calibrator = rayjt.Calibrator(model, ray="local", workers=1, memory="8MB", effort=0, progress=progress)
    with calibrator, pytest.raises(KeyboardInterrupt):
        calibrator.calibrate()


def test_actors_that_keep_dying_end_in_an_error(three_nodes, model):
    def kill_every_actor(*_):
        for process in three_nodes.titled("ray::CliqueActor"):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    calibrator = rayjt.Calibrator(model, ray=three_nodes.address, workers=1, memory=MEMORY, progress=kill_every_actor)
    with calibrator, pytest.raises(rayjt.Error, match="lost 4 times"):
        calibrator.calibrate()
