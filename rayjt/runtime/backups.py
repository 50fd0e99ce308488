"""Copies of a job's messages, out of its workers' reach.

Without them, one lost message would need the task that made it, that task's own messages, long since dropped, and so on
back to the start of the job.
"""

import time
from collections.abc import Callable, Collection, Sequence

from rayjt.plan.divide.tasks import Output, Task
from rayjt.runtime.machine import usable_memory
from rayjt.runtime.shard import Message
from rayjt.runtime.totals import Totals

#: Copies in the driver's memory may take this share of its time, which workers do not wait for, and of what is free.
_TIME_SHARE, _MEMORY_SHARE = 0.2, 0.25
_SECONDS_BETWEEN_COPIES = 0.02


class Allowance:
    """Keeps some side work within a `share` of the time, and at least `pause` seconds between two rounds of it."""

    def __init__(self, share: float, pause: float) -> None:
        self._share, self._pause = share, pause
        #: The moment from which time has been earning more.
        self._since = self._ended = self._began = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= max(self._ended + self._pause, self._since)

    @property
    def is_spent(self) -> bool:
        """Whether the round under way has used all that was earned."""
        now = time.monotonic()
        return now - self._began > self._share * (now - self._since)

    def extend(self, seconds: float) -> None:
        """Give the next round this long, whatever has been earned."""
        self._since = time.monotonic() - seconds / self._share

    def __enter__(self) -> None:
        self._began = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._ended = time.monotonic()
        self._since += (self._ended - self._began) / self._share


class Backup:
    """Copies in the driver's memory, of at most `room` bytes. A checkpoint keeps them in a file instead."""

    def __init__(self, tasks: Sequence[Task], totals: Totals, room: float = 0.0) -> None:
        self.totals, self._tasks = totals, tasks
        self._room = room and min(room, _MEMORY_SHARE * usable_memory())
        #: The bytes of each finished task's messages. Once fetched, one lies on the driver's node, wanted or not.
        self.sizes: dict[int, Sequence[int]] = {}
        self.allowance = Allowance(_TIME_SHARE, _SECONDS_BETWEEN_COPIES)
        self._copies: dict[Output, Message] = {}

    def copy_of(self, output: Output) -> Message | None:
        return self._copies.get(output)

    def renew(self, outputs: Collection[Output], fetch: Callable[[Output], Message | None]) -> None:
        """Copy messages for as long as the allowance lasts, the latest first, and drop the copies that are outdated."""
        with self.allowance:
            self._begin()
            for output in sorted(set(outputs) - self._held(), reverse=True):
                if self._has_room(output) and (message := fetch(output)) is not None:
                    self._keep(output, message)
                if self.allowance.is_spent:
                    break
            self._drop(self._held() - self._needed())

    def close(self, outputs: Collection[Output], fetch: Callable[[Output], Message | None]) -> None:
        """The job has been interrupted, or has failed."""

    def release(self) -> None:
        """Let go of the copies in memory."""
        self._copies.clear()

    def _needed(self) -> set[Output]:
        """The messages that the job would ask for if it had nothing but the totals and the copies."""
        held, needed, senders = self._held(), set[Output](), set[int]()
        for number in reversed(range(len(self._tasks))):
            if number in senders or self.totals.lacks(self._tasks[number]):
                needs = self._tasks[number].needs
                needed.update(needs)
                senders.update(output[0] for output in needs if output not in held)
        return needed

    def _begin(self) -> None:
        """A round of copying starts."""

    def _held(self) -> set[Output]:
        return set(self._copies)

    def _has_room(self, output: Output) -> bool:
        return self.sizes[output[0]][output[1]] <= self._room

    def _keep(self, output: Output, message: Message) -> None:
        self._copies[output] = message
        self._room -= bytes_in(message)

    def _drop(self, outputs: set[Output]) -> None:
        self._room += sum(bytes_in(self._copies.pop(output)) for output in outputs)


def bytes_in(message: Message) -> int:
    return sum(getattr(value, "nbytes", 0) for piece in message for value in piece)
