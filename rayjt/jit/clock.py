"""A clock for timing work, which stands still while its thread loads, compiles or waits for machine code."""

import contextlib
import threading
import time
from collections.abc import Iterator


class _Pauses(threading.local):
    seconds = 0.0


_pauses = _Pauses()


def work_clock() -> float:
    """Seconds, as from `time.perf_counter`. Only readings by the same thread can be compared."""
    return time.perf_counter() - _pauses.seconds


@contextlib.contextmanager
def off_the_clock() -> Iterator[None]:
    reading = work_clock()
    try:
        yield
    finally:
        _pauses.seconds = time.perf_counter() - reading
