"""Memory for a host's tables and messages. It is used again once they are dropped, as fresh memory is slow to touch."""

import contextlib
import mmap
import weakref
from collections import deque

import numpy as np

from rayjt.kernel.elements import LANES, aligned
from rayjt.plan.costs import ENTRY_BYTES

#: The allocator reuses smaller arrays by itself.
_LEAST_ENTRIES = 2**14
#: Huge pages are worth asking for from this size on.
_HUGE_BYTES = 2**22
#: A buffer may serve a message that is this many times smaller.
_LOOSE_FIT = 1.125


def mapped(entries: int) -> np.ndarray:
    """Uninitialised numbers from the start of a cache line, whose memory goes back to the system when they are dropped.

    The allocator would keep it, in a heap for each thread, and so exceed a tight budget by tens of megabytes.
    """
    if entries < _LEAST_ENTRIES:
        return aligned(-(-entries // LANES)).reshape(-1)
    try:
        pages = mmap.mmap(-1, ENTRY_BYTES * (entries + -entries % LANES), access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"Unable to allocate {ENTRY_BYTES * entries:,} bytes.") from error
    if len(pages) >= _HUGE_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):  # The kernel may have none.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages)


class Buffers:
    """One thread takes arrays, and any may drop them."""

    def __init__(self) -> None:
        self._most_entries = self._entries = 0
        self._idle: list[np.ndarray] = []
        self._dropped: deque[np.ndarray] = deque()

    def limit(self, most_bytes: float) -> None:
        """From now on keep at most this much, in use or not."""
        self._most_entries = int(most_bytes / ENTRY_BYTES)
        self._take_back()
        self._make_room(0)

    def take(self, entries: int) -> np.ndarray:
        """Uninitialised numbers, from the start of a cache line."""
        if entries < _LEAST_ENTRIES:
            return np.empty(entries)
        self._take_back()
        place = next((at for at, idle in enumerate(self._idle) if entries <= len(idle) <= _LOOSE_FIT * entries), None)
        if place is not None:
            buffer = self._idle.pop(place)
        else:
            self._make_room(entries)
            buffer = mapped(entries)
            if self._entries + len(buffer) > self._most_entries:
                return buffer[:entries]
            self._entries += len(buffer)
        # Views of an array over a memoryview refer to that array, so it lives exactly as long as any of them.
        array = np.frombuffer(buffer.data, count=entries)
        weakref.finalize(array, self._dropped.append, buffer).atexit = False
        return array

    def _make_room(self, entries: int) -> None:
        """Give up idle buffers, those that have waited longest first."""
        while self._idle and self._entries + entries > self._most_entries:
            self._entries -= len(self._idle.pop(0))

    def _take_back(self) -> None:
        self._idle += [self._dropped.popleft() for _ in range(len(self._dropped))]
