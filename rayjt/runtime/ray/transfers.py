"""Measuring what Ray's tasks and transfers cost, for predictions."""

import time
from typing import Any

import numpy as np

from rayjt.plan.costs import TransferCosts
from rayjt.runtime.ray.cluster import on_node
from rayjt.runtime.ray.connection import import_ray
from rayjt.runtime.ray.session import Session

ray = import_ray()
_BYTES = 2**24
#: With one node there is no network to measure, and 10 Gbit/s is assumed.
_ASSUMED_BYTE_SECONDS = 8 / 10e9


class _Relay:
    def run(self, given: int | np.ndarray) -> np.ndarray | float:
        """Send a message of so many bytes, or receive one."""
        return np.ones(given // 8) if isinstance(given, int) else float(given.sum())


def measure_transfers(session: Session) -> TransferCosts:
    """The relays reserve no cores: they work for a moment, in place of the caller's idle actors."""
    relays = [session.shipment.actor(_Relay, num_cpus=0, scheduling_strategy=on_node(n)) for n in session.nodes[:2]]
    try:
        ray.get([relay.greet.remote() for relay in relays])
        task = _seconds(relays[0], relays[0], 8) / 2
        local = _seconds(relays[0], relays[0], _BYTES) / _BYTES
        across = _seconds(relays[0], relays[-1], _BYTES) / _BYTES - local if len(relays) > 1 else _ASSUMED_BYTE_SECONDS
    finally:
        for relay in relays if session.is_open else ():
            ray.kill(relay)
    return TransferCosts(task, local, max(across, 0.0))


def _seconds(sender: Any, receiver: Any, size: int) -> float:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        ray.get(receiver.run.remote(sender.run.remote(size)))
        times.append(time.perf_counter() - started)
    return float(np.median(times))
