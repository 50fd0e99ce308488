"""A pool's calls as Ray tasks.

Arguments and results travel as pickles of their own. Ray would hand over read-only arrays, for which Numba compiles
every function a second time.
"""

import math
import pickle
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from rayjt.model.errors import Error
from rayjt.runtime.machine import one_blas_thread
from rayjt.runtime.ray.cluster import await_core
from rayjt.runtime.ray.connection import import_ray
from rayjt.runtime.ray.failures import cause_of, in_one_line, is_loss
from rayjt.runtime.ray.reservation import give_back_idle
from rayjt.runtime.ray.session import Session
from rayjt.runtime.ray.waiting import WaitForRoom, abandon, ready_among

ray = import_ray()
_SECONDS_BETWEEN_COUNTS = 1.0
#: In a worker: the latest shared value, by its object's id.
_received: dict[str, Any] = {}


class RayTasks:
    """Submits calls, and tells a lost worker from a call that raised. It closes the session that it is given."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._release = weakref.finalize(self, self._session.close)
        self.workers, self._counted = session.workers, time.monotonic()
        # On its own Ray, rayjt fits in as many workers as were asked for.
        cores = sum(node.cores for node in session.nodes) if session.is_local else math.inf
        self._has_spare_cores = cores > self.workers
        share = 1 if self._has_spare_cores else max(1, 100 * cores // self.workers) / 100
        self._start = session.shipment.task(_run, num_cpus=share)
        self._wait = WaitForRoom("a core")
        self._shared: tuple[Any, Any] | None = None
        self._references: weakref.WeakKeyDictionary[Future, Any] = weakref.WeakKeyDictionary()
        self._submitted: weakref.WeakKeyDictionary[Future, float] = weakref.WeakKeyDictionary()

    @property
    def most_unfinished(self) -> int:
        """Ray runs all that it is given if it has the cores, and an autoscaler adds nodes for the rest."""
        return self.workers if self._has_spare_cores else 2 * self.workers

    def submit(self, function: Callable[[Any, Any], Any], shared: Any, item: Any) -> Future:
        self._session.check_open()
        if self._shared is None:
            self._make_room()
        if self._shared is None or self._shared[0] is not shared:
            self._shared = shared, ray.put(_pickled(shared))
        # In a list, the reference is not fetched before each task.
        reference = self._start([self._shared[1]], _pickled((function, item)))
        future = reference.future()
        self._references[future], self._submitted[future] = reference, time.monotonic()
        return future

    def loss(self, future: Future) -> str | None:
        """Why a call's worker was lost, if it was."""
        cause = self._cause(future) if future.done() else None
        return in_one_line(cause) if cause and is_loss(cause) else None

    def result(self, future: Future) -> Any:
        """The call's result, or the exception that it raised, as it raised it."""
        cause = self._cause(future)
        if cause is not None:
            raise cause from (None if isinstance(cause, Error) else future.exception())
        return pickle.loads(future.result())

    def wait(self, futures: Sequence[Future]) -> None:
        """Wait a moment for one of these calls to end, and keep up with nodes that come and go."""
        self._session.check_open()
        # Waiting through Ray lets a caller that is itself a task lend its core meanwhile.
        if ready_among([self._references[future] for future in futures]):
            wait(futures, _SECONDS_BETWEEN_COUNTS, FIRST_COMPLETED)
        if not self._session.is_local and time.monotonic() > self._counted + _SECONDS_BETWEEN_COUNTS:
            self.workers, self._counted = max(self.workers, self._session.workers), time.monotonic()
            if self._session.nodes:
                self._wait.end()
            else:
                self._wait.go_on()

    def cancel(self, future: Future) -> None:
        if self._session.is_open and not future.done():
            abandon(self._references[future], self._submitted[future])

    def close(self) -> None:
        self._shared = None
        self._release()

    def _make_room(self) -> None:
        if not self._session.is_local and (free := ray.available_resources().get("CPU", 0)) < self.workers:
            give_back_idle()
            if free < 1:
                await_core(self._session)

    def _cause(self, future: Future) -> BaseException | None:
        error = future.exception()
        return None if error is None else cause_of(error)


def _pickled(value: Any) -> bytes:
    return ray.cloudpickle.dumps(value, protocol=5)


def _run(shared: list[Any], call: bytes) -> bytes:
    key = shared[0].hex()
    if key not in _received:
        _received.clear()
        _received[key] = pickle.loads(ray.get(shared[0]))
    function, item = pickle.loads(call)
    with one_blas_thread:
        return _pickled(function(_received[key], item))
