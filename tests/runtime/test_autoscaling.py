"""Ray's own autoscaler, with its fake provider of nodes, over a head that has no cores."""

import contextlib

import pytest

import rayjt
from rayjt.runtime.pool import Pool
from tests.clusters import AutoscalingCluster, wait_until


def test_work_wakes_the_autoscaler_and_grows_into_the_nodes_that_it_asked_for(held_session, monkeypatch):
    model = rayjt.load("example:grid-22")
    expected = rayjt.Calibrator(model, ray="off").calibrate().log_evidence
    with contextlib.closing(AutoscalingCluster(most_nodes=4)) as cluster, contextlib.ExitStack() as on_exit:
        monkeypatch.setenv("RAY_AUTH_MODE", "token")
        monkeypatch.setenv("RAY_AUTH_TOKEN", cluster.token)
        session = held_session.hold(cluster.address)
        on_exit.callback(held_session.release)
        assert not session.nodes
        with Pool(cluster.address, workers=1) as pool:
            assert list(pool.map(pow, 2, range(4))) == [1, 2, 4, 8]
        assert len(session.nodes) == 1
        made_early = on_exit.enter_context(rayjt.Calibrator(model, ray=cluster.address))

        def works_on_two_nodes():
            posterior = calibrator.calibrate()
            assert posterior.log_evidence == pytest.approx(expected, abs=1e-9)
            return len({span.node for span in posterior.run.timeline}) == 2

        with rayjt.Calibrator(model, ray=cluster.address, workers=2) as calibrator:
            wait_until(works_on_two_nodes)
        assert len(session.nodes) == 2
        assert made_early.plan().summary()["actors"] == 2
