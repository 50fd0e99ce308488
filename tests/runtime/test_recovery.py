"""Calibration on a real cluster of three nodes, with actors and nodes killed under it."""

import contextlib
import os
import signal

import numpy as np
import psutil
import pytest

import rayjt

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


def test_actors_that_keep_dying_end_in_an_error(three_nodes, model):
    def kill_every_actor(*_):
        for process in three_nodes.titled("ray::CliqueActor"):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    calibrator = rayjt.Calibrator(model, ray=three_nodes.address, workers=1, memory=MEMORY, progress=kill_every_actor)
    with calibrator, pytest.raises(rayjt.Error, match="lost 4 times"):
        calibrator.calibrate()
