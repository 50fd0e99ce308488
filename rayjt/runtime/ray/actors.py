"""The Ray backend: each host is an actor, and messages go from actor to actor as object references."""

import itertools
import os
import pickle
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from rayjt.model.errors import Error, TooLarge
from rayjt.plan.divide.schedule import COLLECT, Task
from rayjt.runtime.host import Host
from rayjt.runtime.job import SubtreeJob
from rayjt.runtime.ray.connection import import_ray
from rayjt.runtime.ray.failures import cause_of, errors, in_one_line, is_loss
from rayjt.runtime.ray.gauges import Gauge
from rayjt.runtime.ray.session import ClusterNode, Session
from rayjt.runtime.scheduler import WAIT_SECONDS, Done, Lost
from rayjt.runtime.shard import Message

ray = import_ray()
#: A message that takes longer to reach the driver may lie on a lost node. It goes on arriving if it does not.
_SECONDS_TO_FETCH = 1.0


class CliqueActor:
    """A host in a process of its own. It holds its subtrees' potentials for the length of a job."""

    def __init__(self) -> None:
        self._host = Host()
        self._parts: dict[tuple[int, int], SubtreeJob] = {}
        self._share = 0.0
        #: An actor that has taken a lost node's place is sent two tasks at once.
        self._one_at_a_time = threading.Lock()

    def share_done(self) -> float:
        """Answered in a second thread, while `run` works."""
        return self._share

    def run(self, serial: int, stored: list[Any], task: Task, *shards: Message) -> Any:
        """`stored` wraps the reference to the subtree's part, so that Ray does not fetch it for every task."""
        with self._one_at_a_time:
            return self._run(serial, stored, task, shards)

    def _run(self, serial: int, stored: list[Any], task: Task, shards: Sequence[Message]) -> Any:
        started = time.perf_counter()
        if (serial, task.subtree) not in self._parts:
            self._parts = {key: part for key, part in self._parts.items() if key[0] == serial}
            # Pickled by hand: arrays straight from the store are read-only, and Numba would compile again for them.
            self._parts[serial, task.subtree] = pickle.loads(ray.get(stored[0]))
        remaining = iter(shards)
        inputs = [[p for shard in itertools.islice(remaining, len(pieces)) for p in shard] for pieces in task.inputs]
        partial, messages = self._host.run(self._parts[serial, task.subtree], task, inputs, self._tick)  # type: ignore[arg-type]
        self._share = 0.0
        report = partial, time.perf_counter() - started, os.getpid()
        return (report, *messages) if messages else report

    def _tick(self, share: float) -> None:
        self._share = share


class _Actor(NamedTuple):
    handle: Any
    node: str


class _ActorCall(NamedTuple):
    place: int
    actor: _Actor
    inputs: list[Any]
    messages: list[Any]


class ActorBackend:
    """Node i of a schedule is `nodes[i]`. The actors of a lost node hand their work to those that remain."""

    name = "ray"

    def __init__(self, session: Session, nodes: Sequence[ClusterNode]) -> None:
        self._session, self._nodes = session, nodes
        self._remote = ray.remote(num_cpus=0, max_concurrency=2)(CliqueActor)
        self._actors: list[_Actor] = []
        self._parts: Sequence[SubtreeJob] = ()
        self._stored: dict[int, Any] = {}
        self._calls: dict[Any, _ActorCall] = {}
        self._gauges: dict[int, Gauge] = {}

    @property
    def may_lose_messages(self) -> bool:
        return not self._session.is_local

    def begin(self, nodes: Sequence[int], parts: Sequence[SubtreeJob]) -> None:
        self._check_open()
        for node in nodes[len(self._actors) :]:
            self._actors.append(self._new_actor(self._nodes[node].id))
        self._parts = parts

    def start(self, actor: int, task: Task, inputs: list[list[Any]]) -> None:
        self._check_open()
        part, shards = self._parts[task.subtree], [shard for message in inputs for shard in message]
        if task.subtree not in self._stored:
            self._stored[task.subtree] = ray.put(pickle.dumps(part))
        count = 1 if task.phase == COLLECT else len(part.inputs)
        run = self._actors[actor].handle.run
        returned = (run.options(num_returns=1 + count) if count else run).remote(
            part.serial, [self._stored[task.subtree]], task, *shards
        )
        report, *messages = returned if count else [returned]
        self._calls[report] = _ActorCall(actor, self._actors[actor], shards, messages)
        self._gauges[actor] = Gauge(self._actors[actor].handle)

    def wait(self) -> list[Done | Lost]:
        self._check_open()
        ready, _ = ray.wait(list(self._calls), timeout=WAIT_SECONDS)
        if ready and len(self._calls) > 1:  # A look costs as much as there are calls, so it takes all that have ended.
            ready, _ = ray.wait(list(self._calls), num_returns=len(self._calls), timeout=0)
        return [self._outcome(report, self._calls.pop(report)) for report in ready]

    def share_done(self, actor: int) -> float:
        return self._gauges[actor].read(len(self._calls))

    def fetch(self, handle: Any) -> Message | None:
        try:
            return ray.get(handle, timeout=_SECONDS_TO_FETCH) if self._session.is_open else None
        except errors.RayError:
            return None

    def hold(self, message: Message) -> Any:
        self._check_open()
        return ray.put(message)

    def end(self) -> None:
        self._parts, self._stored = (), {}
        if self._calls:
            self._calls = {}
            self.close()

    def close(self) -> None:
        actors, self._actors = self._actors, []
        if self._session.is_open:
            for actor in actors:
                ray.kill(actor.handle)

    def _check_open(self) -> None:
        if not self._session.is_open:
            raise Error("The connection to Ray has been closed.")

    def _new_actor(self, node: str) -> _Actor:
        return _Actor(self._remote.options(**self._session.options(node)).remote(), node)

    def _outcome(self, report: Any, call: _ActorCall) -> Done | Lost:
        try:
            partial, seconds, process = ray.get(report)
        except errors.RayError as error:
            cause = cause_of(error)
            words = in_one_line(cause)
            if isinstance(cause, MemoryError | errors.ObjectStoreFullError | errors.OutOfDiskError):
                raise TooLarge(f"A Ray worker ran out of memory; lower --memory. {words}") from None
            if isinstance(cause, errors.ObjectLostError):
                gone = [shard for shard in call.inputs if shard.hex() == cause.object_ref_hex]
                return Lost(call.place, words, gone)
            if not is_loss(cause):
                raise Error(f"A Ray worker failed: {type(cause).__name__}: {words}") from error
            self._replace(call.actor)
            return Lost(call.place, words)
        return Done(call.place, partial, call.messages, seconds, call.actor.node, process)

    def _replace(self, lost: _Actor) -> None:
        places = [place for place, actor in enumerate(self._actors) if actor is lost]
        if not places:
            return
        ray.kill(lost.handle)
        alive = [node.id for node in self._session.nodes]
        survivors = [actor for actor in self._actors if actor.node in alive]
        if lost.node in alive or not survivors:
            heir = self._new_actor(lost.node if lost.node in alive else alive[0])
        else:
            # A new actor on another node would break that node's memory budget.
            heir = min(survivors, key=lambda actor: sum(other is actor for other in survivors))
        for place in places:
            self._actors[place] = heir
