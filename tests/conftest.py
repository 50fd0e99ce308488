"""The option `--fail-on-skip`, and the Ray start-ups that the tests share.

A process has one Ray connection at a time, so the fixtures take turns.
"""

import contextlib
import os
import signal

import pytest

from rayjt.kernel.elements import LANES, aligned
from rayjt.runtime.ray.session import Session
from tests.clusters import LoopbackCluster, wait_until

# A stray call to Ray must fail, not start a stock cluster; and no test may join the developer's own.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ.pop("RAY_ADDRESS", None)
# A shell starts a background job with Ctrl-C ignored, and the tests of interrupts would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="Count a skipped test or file as a failure.")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return failed_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return failed_if_skipped((yield), collector.config)


def failed_if_skipped(report, config):
    # Pytest also reports an expected failure as skipped, though that test ran.
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("--fail-on-skip"):
        report.outcome, report.longrepr = "failed", f"No test may be skipped here: {report.longrepr}"
    return report


class HeldSession:
    """Keeps one session open between tests, until a test needs another."""

    def __init__(self):
        self.target = self.session = None

    def hold(self, target, workers=None):
        if target != self.target or not self.session.is_open:
            self.release()
            self.session, self.target = Session(target, workers), target
        return self.session

    def release(self):
        if self.session:
            self.session.close()
        self.target = self.session = None


@pytest.fixture(scope="session")
def held_session():
    held = HeldSession()
    yield held
    held.release()


@pytest.fixture(scope="session")
def shared_cluster(held_session):
    with contextlib.closing(LoopbackCluster()) as cluster:
        yield cluster
        held_session.release()


@pytest.fixture
def local_ray(held_session):
    """An open local session of two cores, which `ray="local"` reuses."""
    return held_session.hold("local", 2)


@pytest.fixture
def no_ray(held_session):
    """This process is connected to no Ray."""
    held_session.release()


@pytest.fixture
def traced_buffers(monkeypatch):
    """Hosts take their memory from NumPy, where `tracemalloc` sees it."""

    def from_numpy(entries):
        return aligned(-(-entries // LANES)).reshape(-1)

    for module in ("buffers", "host"):
        monkeypatch.setattr(f"rayjt.runtime.{module}.mapped", from_numpy)


@pytest.fixture
def three_nodes(held_session, shared_cluster, monkeypatch):
    """A `LoopbackCluster` of three one-core nodes, made whole again after any kill, with `.session` open on it."""
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", shared_cluster.token)
    shared_cluster.add_nodes(2 - len(shared_cluster.workers))
    shared_cluster.session = held_session.hold(shared_cluster.address)
    whole = {shared_cluster.head, *shared_cluster.workers}
    wait_until(lambda: {node.id for node in shared_cluster.session.nodes} == whole)
    return shared_cluster
