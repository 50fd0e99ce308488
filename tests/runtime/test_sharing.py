"""rayjt beside other work, on a real cluster of three one-core nodes."""

import contextlib
import itertools
import logging
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rayjt
from rayjt.plan.divide import trials
from rayjt.runtime.pool import Pool
from rayjt.runtime.ray import reservation, session, tasks, waiting
from rayjt.runtime.ray.cluster import idle_cores
from rayjt.runtime.ray.connection import import_ray
from tests.clusters import wait_until

ray = import_ray()
MODEL, ACTOR = "example:grid-16", "ray::CliqueActor"


@pytest.fixture
def cluster(three_nodes):
    wait_until(lambda: (free("CPU"), free("memory")) == (3, ray.cluster_resources()["memory"]))
    return three_nodes


@pytest.fixture(scope="module")
def log_z():
    return pytest.approx(rayjt.Calibrator(rayjt.load(MODEL), ray="off").calibrate().log_evidence, abs=1e-9)


@pytest.fixture
def endless(tmp_path):
    """A command that is planned at once and works for many minutes: one clique of seven large variables."""
    rayjt.save(clique("abcdefg", 90), tmp_path / "clique.rjt")
    options = "--memory=50MB", "--effort=0", "--max-hours=1e6"
    return [sys.executable, "-m", "rayjt", "calibrate", str(tmp_path / "clique.rjt"), *options]


def clique(variables, states):
    random = np.random.default_rng(0)
    pairs = [(list(pair), 1 + random.random((states, states))) for pair in itertools.combinations(variables, 2)]
    return rayjt.Model.markov(dict.fromkeys(variables, states), pairs)


def free(resource):
    return ray.available_resources().get(resource, 0)


def calibrate(**options):
    with rayjt.Calibrator(rayjt.load(MODEL), **options) as calibrator:
        return calibrator.calibrate()


def square_on_a_pool(**options):
    with Pool(**options) as pool:
        return list(pool.map(lambda _, number: number**2, None, [2, 3]))


@contextlib.contextmanager
def held_by_others(*bundles):
    group = ray.util.placement_group(list(bundles))
    try:
        assert group.wait(120)
        yield
    finally:
        ray.util.remove_placement_group(group)


def test_inside_the_users_tasks_work_stays_on_the_cores_given(cluster):
    def work():
        import pyarrow as pa

        from rayjt.runtime.machine import usable_memory

        session.WORTH_RAY_SECONDS, before = 0.0, session.WORTH_RAY_SECONDS  # All work is long.
        try:
            scored = rayjt.Calibrator(rayjt.load("example:asia")).predict(pa.table({"xray": ["yes"]}), query=["lung"])
            learned = rayjt.learn(np.random.default_rng(0).normal(size=(50, 3)), seed=0).diagnostics
        finally:
            session.WORTH_RAY_SECONDS = before
        return round(scored["P(lung=yes)"][0].as_py(), 4), learned["engine"], learned["workers"], usable_memory()

    task = ray.remote(num_cpus=1, memory=10**9)(work)
    with held_by_others({"CPU": 1}, {"CPU": 1}):
        assert ray.get(task.remote(), timeout=600) == (0.4887, "in-process", 1, 7 * 10**8)


def test_a_ray_that_was_not_named_serves_only_long_work(cluster, log_z, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    short = calibrate()
    monkeypatch.setattr(session, "WORTH_RUNNING_RAY_SECONDS", 1e-3)
    with rayjt.Calibrator(rayjt.load(MODEL)) as calibrator:
        long = calibrator.calibrate()
        nearly_all = dict.fromkeys(
            calibrator.model.variables[3:], calibrator.model.states[calibrator.model.variables[0]][0]
        )
        assert calibrator.calibrate(nearly_all).run.engine == "in-process"
    assert (short.run.engine, long.run.engine) == ("in-process", "ray")
    assert {span.node for span in long.run.timeline} <= {cluster.head, *cluster.workers}
    assert short.log_evidence == log_z and long.log_evidence == log_z


def test_cores_and_memory_are_reserved_while_in_use_and_then_given_back(cluster, log_z, monkeypatch):
    everything, seen = free("memory"), []

    def look(stage, done, total):
        if stage != "search" and not seen:
            wait_until(lambda: free("CPU") == 1)
            seen.append(everything - free("memory"))

    monkeypatch.setattr(reservation, "IDLE_SECONDS", 0.1)
    with rayjt.Calibrator(rayjt.load(MODEL), ray=cluster.address, workers=2, progress=look) as calibrator:
        assert calibrator.calibrate().log_evidence == log_z
        assert calibrator.plan().summary()["peak_bytes"] <= seen[0] < everything / 10
        wait_until(lambda: (free("CPU"), free("memory")) == (3, everything))
        assert calibrator.calibrate().log_evidence == log_z


def test_a_pools_task_reserves_memory_and_a_pool_that_loses_its_room_says_so(cluster, monkeypatch):
    def reserved(_, seconds):
        time.sleep(seconds)
        return ray.get_runtime_context().get_assigned_resources()["memory"]

    monkeypatch.setattr(tasks, "_SECONDS_TO_START", 0.0)
    monkeypatch.setattr(waiting, "_SECONDS_BETWEEN_COUNTS", 0.0)
    with Pool(cluster.address, 1) as pool:
        assert 5e8 < next(pool.map(reserved, np.zeros(10**6), [0], working_bytes=4e8)) < 6e8
        monkeypatch.setattr(waiting, "_UNREMARKED_SECONDS", 0.5)
        pool._tasks._wait._limit = 0.0
        assert list(pool.map(reserved, np.zeros(10**6), [1.0], working_bytes=4e8))  # A long task is no wait.
        with held_by_others(*[{"memory": 1.8e9}] * 3), pytest.raises(rayjt.Error, match=r"a core and 5.* MB free"):
            list(pool.map(reserved, np.zeros(10**6), [0], working_bytes=4e8))


def test_the_default_budget_is_a_share_of_what_others_leave(cluster):
    def budget():
        with rayjt.Calibrator(rayjt.load("example:asia"), ray=cluster.address) as calibrator:
            return calibrator._pipeline.engine.workers.machines.memory

    assert budget() == pytest.approx(0.7 * 2e9, rel=0.01)
    with held_by_others(*[{"memory": 1.5e9}] * 3):
        wait_until(lambda: free("memory") < 2e9)
        assert budget() == pytest.approx(0.7 * 0.5e9, rel=0.01)


def test_on_a_full_cluster_work_says_that_it_waits_and_gives_up_in_time(cluster, log_z, monkeypatch, caplog):
    monkeypatch.setattr(waiting, "_UNREMARKED_SECONDS", 0.1)
    with ThreadPoolExecutor() as threads, held_by_others({"CPU": 1}, {"CPU": 1}):
        with held_by_others({"CPU": 1}):
            wait_until(lambda: not free("CPU"))
            monkeypatch.setenv("RAYJT_WAIT_SECONDS", "0")
            for work in (calibrate, square_on_a_pool):
                with pytest.raises(rayjt.Error, match=r"did not have a core.* free within.*RAYJT_WAIT_SECONDS"):
                    work(ray=cluster.address)
            monkeypatch.delenv("RAYJT_WAIT_SECONDS")
            posterior, squares = (threads.submit(work, ray=cluster.address) for work in (calibrate, square_on_a_pool))
            wait_until(lambda: caplog.text.count("Waiting for the Ray cluster") == 2)
        assert posterior.result().log_evidence == log_z and squares.result() == [4, 9]
    assert "for up to 10 min" in caplog.text


def test_work_takes_its_turn_among_the_tasks_that_others_keep_queued(cluster, log_z):
    nap = ray.remote(num_cpus=1)(lambda: time.sleep(0.5))
    queued = [nap.remote() for _ in range(1000)]
    try:
        ray.get(queued[2])
        assert calibrate(ray=cluster.address, workers=1).log_evidence == log_z
        assert not ray.wait(queued[-1:], timeout=0)[0]
    finally:
        for task in reversed(queued):
            ray.cancel(task)


@pytest.mark.parametrize("text", ["soon", "-1", "nan"])
def test_a_wait_that_is_no_time_is_refused(text, monkeypatch):
    monkeypatch.setenv("RAYJT_WAIT_SECONDS", text)
    with pytest.raises(rayjt.InputError, match="RAYJT_WAIT_SECONDS must be"):
        waiting.WaitForRoom()


def test_a_running_calibration_takes_up_a_node_that_joins(cluster, monkeypatch):
    model, resize = clique("abcdef", 12), reservation.Reservation.resize

    def resize_and_wait(self, count):
        """Or the job would be over before the new actor is up."""
        resize(self, count)
        if count:
            self.await_actors()

    def add_a_node(stage, done, total):
        if stage == "calibrate" and done:
            cluster.add_nodes(2 - len(cluster.workers))

    monkeypatch.setattr(reservation.Reservation, "resize", resize_and_wait)
    monkeypatch.setattr(trials, "_TASK_SECONDS", 1e-5)
    monkeypatch.setattr(waiting, "_SECONDS_BETWEEN_COUNTS", 0.0)
    cluster.kill_node()
    wait_until(lambda: len(cluster.session.nodes) == 2)
    with rayjt.Calibrator(model, ray=cluster.address, memory="200kB", effort=0, progress=add_a_node) as calibrator:
        posterior = calibrator.calibrate()
    assert len({span.node for span in posterior.run.timeline}) == 3
    assert posterior.log_evidence == pytest.approx(rayjt.Calibrator(model, ray="off").calibrate().log_evidence)


@pytest.mark.parametrize("is_early", [True, False])
def test_a_cut_tree_starts_again_on_nodes_that_join_in_time(cluster, monkeypatch, caplog, is_early):
    def add_nodes(stage, done, total):
        if stage in ("collect", "distribute") and (is_early or done > 0.8 * total) and not cluster.workers:
            cluster.add_nodes(2)
            wait_until(lambda: len(cluster.session.nodes) == 3 and idle_cores() >= 2)

    caplog.set_level(logging.INFO, "rayjt")
    monkeypatch.setattr("rayjt.runtime.workers._WORTH_WATCHING", 0.0)
    monkeypatch.setattr("rayjt.runtime.ray.redivision._STARTING_SECONDS", 0.0)
    monkeypatch.setattr(waiting, "_SECONDS_BETWEEN_COUNTS", 0.0)
    while cluster.workers:
        cluster.kill_node()
    wait_until(lambda: len(cluster.session.nodes) == 1)
    model = rayjt.load("example:grid-18x100")
    with rayjt.Calibrator(model, ray=cluster.address, memory="200MB", progress=add_nodes) as calibrator:
        posterior = calibrator.calibrate()
    assert (len({span.node for span in posterior.run.timeline}) > 1) == ("Starting again" in caplog.text) == is_early
    expected = rayjt.Calibrator(model, ray="off").calibrate()
    assert all(posterior[name] == pytest.approx(expected[name], abs=1e-9) for name in expected)


def test_two_jobs_share_the_cores_and_a_command_is_tidy_about_losses_and_sigterm(cluster, endless, log_z, caplog):
    def others_nodes():
        return {node for node in (cluster.head, *cluster.workers) if cluster.titled(ACTOR, node)}

    def count_actors(stage, done, total):
        counts.append(len(cluster.titled(ACTOR)))

    caplog.set_level(logging.INFO, "rayjt")
    command, counts = [*endless, "--workers=2", "--ray", cluster.address], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as other:
        try:
            wait_until(lambda: len(others_nodes()) == 2)
            taken = others_nodes()
            posterior = calibrate(ray=cluster.address, workers=2, progress=count_actors)
            assert posterior.log_evidence == log_z and max(counts) == 3
            assert not {span.node for span in posterior.run.timeline} & taken
            assert "room for 1 of 2 workers" in caplog.text
            cluster.kill_node(min(taken - {cluster.head}))
            wait_until(lambda: len(others_nodes()) == 2)
        finally:
            other.send_signal(signal.SIGTERM)
        said = [line for line in other.stdout.read().splitlines() if not line.startswith("Compiling")]
    assert (other.returncode, said) == (143, ["Terminated."])
    wait_until(lambda: free("CPU") == 2)
