"""Which of a schedule's tasks must still run, and which messages they wait for."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

from rayjt.plan.divide.tasks import Output, Task


class Dataflow:
    """The `wanted` tasks must run, and with them any whose messages they lack.

    `restore` gives a handle on the copy of a message, or None if there is no copy.
    """

    def __init__(self, tasks: Sequence[Task], wanted: Iterable[int], restore: Callable[[Output], Any]) -> None:
        self._tasks, self._restore = tasks, restore
        self.unfinished = set(wanted)
        #: The backend's handles on the messages that an unfinished task reads.
        self.messages: dict[Output, Any] = {}
        self._readers: dict[Output, set[int]] = {}
        #: For each task that cannot start yet, how many messages it lacks.
        self._missing: dict[int, int] = {}

    def survey(self, running: Container[int]) -> list[int]:
        """At the start or after a loss, work everything out anew. Returns the tasks that can start."""
        self._readers, self._missing, ready = {}, {}, []
        for number in reversed(range(len(self._tasks))):
            if number not in self.unfinished:
                continue
            needs = self._tasks[number].needs
            for output in needs:
                self._readers.setdefault(output, set()).add(number)
            if number in running:
                continue
            if absent := [output for output in needs if not self._is_at_hand(output)]:
                self.unfinished.update(sender for sender, _ in absent)
                self._missing[number] = len(absent)
            else:
                ready.append(number)
        return ready

    def inputs(self, number: int) -> list[list[Any]] | None:
        """The handles on a task's messages, or None if one has been lost."""
        try:
            return [[self.messages[output] for output in message] for message in self._tasks[number].inputs]
        except KeyError:
            return None

    def finish(self, number: int, messages: Sequence[Any]) -> list[int]:
        """Take a task's messages, and drop those that it was the last to read. Returns the tasks that can now start."""
        self.unfinished.remove(number)
        ready = []
        for place, message in enumerate(messages):
            if (output := (number, place)) not in self.messages and self._readers.get(output):
                self.messages[output] = message
                for reader in self._readers[output] & self._missing.keys():
                    self._missing[reader] -= 1
                    if not self._missing[reader]:
                        del self._missing[reader]
                        ready.append(reader)
        for output in self._tasks[number].needs:
            self._readers[output].remove(number)
            if not self._readers[output]:
                self.messages.pop(output, None)
        return ready

    def lose(self, number: int, handles: Sequence[Any]) -> list[Output]:
        """Forget those of a task's messages that have these handles, and return them."""
        gone = [output for output in self._tasks[number].needs if self.messages.get(output) in handles]
        for output in gone:
            del self.messages[output]
        return gone

    def forget(self, handles: Iterable[Any]) -> None:
        gone = set(handles)
        self.messages = {output: handle for output, handle in self.messages.items() if handle not in gone}

    def _is_at_hand(self, output: Output) -> bool:
        if output not in self.messages and (handle := self._restore(output)) is not None:
            self.messages[output] = handle
        return output in self.messages
