"""The scheduler: it starts each task as soon as its messages exist, with no barrier between waves. After a loss it
starts again whatever is still needed, and it gives a slow node's tasks to idle actors elsewhere."""

import heapq
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from rayjt.plan.divide.tasks import COLLECT, DISTRIBUTE, Output, Schedule, Task
from rayjt.report.trace import Span
from rayjt.runtime.backups import Backup
from rayjt.runtime.dataflow import Dataflow
from rayjt.runtime.job import Part, Partial
from rayjt.runtime.losses import Losses
from rayjt.runtime.shard import Message
from rayjt.runtime.stragglers import Stragglers
from rayjt.runtime.totals import Totals

#: The longest that a backend waits before progress is shown again.
WAIT_SECONDS = 0.2
#: A report of progress looks at every running task, so it waits this long for each: some tens of times that look.
_REPORT_PAUSE_SECONDS = 30e-6
#: The slices of a lone subtree can run anywhere, so they wait in this one queue for whoever is free.
_ANYONE = -1


class Done(NamedTuple):
    actor: int
    partial: Partial
    #: The backend's handles on the task's messages.
    messages: Sequence[Any]
    seconds: float
    node: str
    process: int
    #: The bytes of each message, if the backend has room for copies.
    sizes: Sequence[int] = ()


class Lost(NamedTuple):
    """A task that did not finish, and the handles on any of its messages that no longer exist."""

    actor: int
    cause: str
    messages: Sequence[Any] = ()


class Backend(Protocol):
    """What runs hosts: threads, or Ray's actors."""

    name: str

    @property
    def room_for_copies(self) -> float:
        """The bytes of messages that the driver may hold: none, if they all lie on its own machine anyway."""

    def begin(self, nodes: Sequence[int], parts: Sequence[Part]) -> None:
        """Get ready for a job, with an actor on each of `nodes`."""

    def grow(self, most: int) -> range:
        """Add up to so many actors if nodes have joined since the plan was made, and give their numbers."""

    def start(self, actor: int, task: Task, inputs: list[list[Any]]) -> None: ...

    def wait(self) -> list[Done | Lost]:
        """What has ended, after waiting a moment at most."""

    def share_done(self, actor: int) -> float:
        """How far an actor is through its task, or 0 if the backend cannot tell yet."""

    def is_free(self, actor: int) -> bool:
        """Whether an actor that has no task could start one now. It may be absent, or stand in for one that is."""

    def fetch(self, handle: Any) -> Message | None:
        """A message itself, or None if it cannot be had soon."""

    def hold(self, message: Message) -> Any:
        """A handle on a message that the driver has."""

    def gone(self, handles: Iterable[Any]) -> list[Any]:
        """Those of these messages that are known to have been lost with their nodes."""

    def end(self) -> None:
        """Stop whatever of the job still runs."""

    def close(self) -> None: ...


class _Run(NamedTuple):
    """A task on an actor, and when it was sent there."""

    number: int
    sent: float
    #: Whether another actor was running the task already.
    is_spare: bool


class Scheduler:
    """One run of a schedule. With a `checkpoint`, it goes on from what that has, and keeps it up to date.

    `after_loss` is called before lost work is given to others, and may raise to end the run.
    """

    def __init__(
        self,
        backend: Backend,
        schedule: Schedule,
        parts: Sequence[Part],
        progress: Callable[[str, float, float], None] | None = None,
        checkpoint: Backup | None = None,
        after_loss: Callable[[], None] | None = None,
    ) -> None:
        self._backend, self._schedule, self._parts, self._progress = backend, schedule, parts, progress
        self._tasks, self._after_loss = schedule.tasks, after_loss
        self.timeline: list[Span] = []
        self.restarts = 0
        room = backend.room_for_copies if len(parts) > 1 and not checkpoint else 0.0
        self._backup = checkpoint or Backup(self._tasks, Totals(parts[0].job.goal, len(parts)), room)
        self._makes_copies = bool(checkpoint or room)
        self._totals = self._backup.totals
        wanted = (number for number, task in enumerate(self._tasks) if not checkpoint or self._totals.lacks(task))
        self._flow = Dataflow(self._tasks, wanted, self._restore)
        self._ready: dict[int, list[int]] = defaultdict(list)
        self._idle = set(range(len(schedule.nodes)))
        self._running: dict[int, _Run] = {}
        #: The actors that run each unfinished task. An actor that has been beaten to its task is busy, but not here.
        self._runners: dict[int, set[int]] = {}
        self._losses, self._stragglers = Losses(), Stragglers(schedule)
        self._started = self._helped = self._reported = time.perf_counter()
        self._seconds = sum(task.seconds for task in self._tasks)
        #: The tasks before the way down, on which some may be collected again.
        self._way_up = next((n for n, task in enumerate(self._tasks) if task.phase != COLLECT), len(self._tasks))
        self._seconds_left = 0.0

    def run(self) -> Totals:
        self._backend.begin(self._schedule.nodes, self._parts)
        try:
            self._started = time.perf_counter()
            self._survey()
            while self._flow.unfinished:
                self._grow()
                self._start_ready()
                self._help_stragglers()
                if self._makes_copies and self._backup.allowance.is_due:
                    self._backup.renew(self._flow.messages, self._fetch)
                self._report()
                for event in self._backend.wait():
                    self._take(event)
            # A run that was overtaken, and has not been heard of since, is as good as lost.
            self.restarts += sum(not run.is_spare for run in self._running.values())
            self._report()
        except BaseException:
            self._backup.close(self._flow.messages, self._fetch)
            raise
        finally:
            # A traceback, or a cycle that awaits the garbage collector, would keep these in the nodes' stores.
            self._flow.messages.clear()
            self._backup.release()
            self._backend.end()
        return self._totals

    def _fetch(self, output: Output) -> Message | None:
        return self._backend.fetch(self._flow.messages[output])

    def _restore(self, output: Output) -> Any:
        message = self._backup.copy_of(output)
        return None if message is None else self._backend.hold(message)

    def _survey(self) -> None:
        self._ready.clear()
        self._offer(self._flow.survey(self._runners))
        self._seconds_left = sum(self._tasks[number].seconds for number in self._flow.unfinished)

    def _offer(self, numbers: list[int]) -> None:
        for number in numbers:
            heapq.heappush(self._ready[self._tasks[number].actor if len(self._parts) > 1 else _ANYONE], number)

    def _grow(self) -> None:
        """Only a lone subtree has tasks to spare: for the others, see `ray.redivision`."""
        if _ANYONE in self._ready:
            for actor in self._backend.grow(len(self._ready[_ANYONE]) - len(self._idle)):
                self._idle.add(actor)
                self._stragglers.add_actor()

    def _start_ready(self) -> None:
        for actor in sorted(self._idle if _ANYONE in self._ready else self._idle & self._ready.keys()):
            owner = actor if actor in self._ready else _ANYONE
            if owner not in self._ready:
                break
            self._start(actor, heapq.heappop(self._ready[owner]))
            if not self._ready[owner]:
                del self._ready[owner]

    def _start(self, actor: int, number: int) -> None:
        task, inputs = self._tasks[number], self._flow.inputs(number)
        assert inputs is not None
        self._idle.remove(actor)
        self._running[actor] = _Run(number, time.perf_counter() - self._started, number in self._runners)
        self._runners.setdefault(number, set()).add(actor)
        self._backend.start(actor, task if actor == task.actor else task._replace(keeps=False), inputs)

    def _help_stragglers(self) -> None:
        now, stragglers = time.perf_counter(), self._stragglers
        if now < self._helped + WAIT_SECONDS:
            return
        if not (helpers := stragglers.helpers(filter(self._backend.is_free, self._idle))):
            return
        self._helped = now
        for actor, (number, sent, _) in list(self._running.items()):
            left = stragglers.seconds_left(actor, number, now - self._started - sent, self._backend.share_done(actor))
            if self._runners.get(number) == {actor} and self._flow.inputs(number) is not None:
                self._hand_over(number, actor, left, helpers)
            kept = []
            for waiting in sorted(self._ready.pop(actor, ())):
                seconds = stragglers.seconds(actor, waiting)
                if not self._hand_over(waiting, actor, left + seconds, helpers):
                    kept.append(waiting)
                    left += seconds
            self._offer(kept)

    def _hand_over(self, number: int, actor: int, seconds_left: float, helpers: list[int]) -> bool:
        helper = self._stragglers.helper_for(number, actor, seconds_left, helpers)
        if helper is not None:
            helpers.remove(helper)
            self._start(helper, number)
        return helper is not None

    def _take(self, event: Done | Lost) -> None:
        run = self._running.pop(event.actor)
        self._idle.add(event.actor)
        is_wanted = event.actor in self._runners.get(run.number, ())
        if isinstance(event, Done):
            self._stragglers.note(event.actor, run.number, event.seconds)
            if is_wanted:
                self._finish(run, event)
        else:
            self.restarts += not event.messages
            if is_wanted:
                self._recover(run.number, event)

    def _finish(self, run: _Run, done: Done) -> None:
        task, now = self._tasks[run.number], time.perf_counter() - self._started
        del self._runners[run.number]
        self._totals.add(task, done.partial)
        self._backup.sizes[run.number] = done.sizes
        self._offer(self._flow.finish(run.number, done.messages))
        self._seconds_left -= task.seconds
        label = f"subtree {task.subtree}"
        if self._parts[task.subtree].sliced:
            shown = task.slices or task.covers
            label += f", {'slices' if task.slices else 'sum of slices'} {shown.start}-{shown.stop - 1}"
        place = done.actor, done.node, task.wave, max(now - done.seconds, 0.0), now, done.process, run.sent
        self.timeline.append(Span(label, task.phase, *place))

    def _recover(self, number: int, lost: Lost) -> None:
        if self._after_loss:
            self._after_loss()
        self._runners[number].remove(lost.actor)
        if not self._runners[number]:
            del self._runners[number]
        for culprit in self._flow.lose(number, lost.messages) if lost.messages else [number]:
            self._losses.add(culprit, lost.cause)
        # Found one by one, each of a node's messages would have all that led to it computed again.
        self._flow.forget(self._backend.gone(self._flow.messages.values()))
        unfinished = len(self._flow.unfinished)
        self._survey()
        self.restarts += len(self._flow.unfinished) - unfinished

    def _report(self) -> None:
        is_due = time.perf_counter() >= self._reported + _REPORT_PAUSE_SECONDS * len(self._runners)
        if self._progress and is_due:
            self._reported = time.perf_counter()
            under_way = sum(
                max(map(self._backend.share_done, actors)) * self._tasks[number].seconds
                for number, actors in self._runners.items()
            )
            left = max(self._seconds_left - under_way, 0.0) if self._flow.unfinished else 0.0
            phase = COLLECT if min(self._runners, default=self._way_up) < self._way_up else DISTRIBUTE
            done = max(self._seconds - left, 0.0)
            self._progress(phase if len(self._parts) > 1 else "calibrate", done, self._seconds)
