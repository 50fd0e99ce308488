"""The Ray backend: each host is an actor, and messages go from actor to actor as object references."""

import itertools
import math
import os
import pickle
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from rayjt import jit
from rayjt.jit.safety import signals_held
from rayjt.model.errors import TooLarge
from rayjt.plan.costs import ACTOR_BYTES
from rayjt.plan.divide.tasks import Task
from rayjt.plan.plan import Plan
from rayjt.runtime.backups import bytes_in
from rayjt.runtime.host import Host
from rayjt.runtime.job import Part, hosts_spare_bytes
from rayjt.runtime.ray.connection import import_ray
from rayjt.runtime.ray.failures import cause_of, errors, failure, in_one_line, is_loss
from rayjt.runtime.ray.gauges import Gauge
from rayjt.runtime.ray.reservation import Reservation, Room, Seat, give_back_idle, reserve
from rayjt.runtime.ray.session import Session
from rayjt.runtime.ray.waiting import Census
from rayjt.runtime.scheduler import Done, Lost
from rayjt.runtime.shard import Message, joined

ray = import_ray()
#: Ray counts a resource in these parts of a unit.
_CORE_PARTS = 10_000
#: A message that takes longer to reach the driver may lie on a lost node. It goes on arriving if it does not.
_SECONDS_TO_FETCH = 1.0
#: Copies count against the budget of the driver's node, but for this many bytes, which are part of its fixed cost.
_LEAST_ROOM_FOR_COPIES = 4e6


class CliqueActor:
    """A host in a process of its own. It holds its subtrees' potentials for the length of a job."""

    def __init__(self) -> None:
        self._host = Host()
        self._parts: dict[tuple[int, int], Part] = {}
        self._share = 0.0

    def share_done(self) -> float:
        """Answered in a second thread, while `run` works."""
        return self._share

    def run(self, brief: bytes, *given: Any) -> Any:
        """`given` has the task's parcels, and then its subtree's part unless the actor is known to have that.

        All but parcels is pickled by hand, which takes the driver a fraction of Ray's time. And arrays straight from
        the store are read-only, so Numba would compile again for them.
        """
        started, remaining = jit.work_clock(), iter(given)
        serial, task, counts = pickle.loads(brief)
        inputs = joined(itertools.islice(remaining, count) for count in counts)
        if (serial, task.subtree) not in self._parts:
            self._parts = {key: part for key, part in self._parts.items() if key[0] == serial}
            self._parts[serial, task.subtree] = pickle.loads(next(remaining))
        partial, messages = self._host.run(self._parts[serial, task.subtree], task, inputs, self._tick)
        self._share = 0.0
        report = pickle.dumps((partial, list(map(bytes_in, messages)), jit.work_clock() - started, os.getpid()))
        return (report, *messages) if messages else report

    def _tick(self, share: float) -> None:
        self._share = share


class _Order(NamedTuple):
    """A task, for the actor in this place of the schedule."""

    place: int
    task: Task
    inputs: list[Any]


class _ActorCall(NamedTuple):
    order: _Order
    seat: Seat
    messages: list[Any]


class ActorBackend:
    """Each place of a schedule has a seat. While that has no actor, its tasks go to whichever other is idle."""

    name = "ray"

    def __init__(self, session: Session, plan: Plan) -> None:
        self._session, self._plan = session, plan
        self._reservation: Reservation
        self._seats: list[Seat] = []
        self._parts: Sequence[Part] = ()
        #: Each subtree's part in Ray's store, and the subtrees whose parts each actor has.
        self._stored: dict[int, Any] = {}
        self._known: dict[Any, set[int]] = defaultdict(set)
        #: The node that made each message, by its reference's id, which does not keep it alive.
        self._homes: dict[str, str | None] = {}
        self._orders: deque[_Order] = deque()
        self._calls: dict[Any, _ActorCall] = {}
        self._busy: set[Seat] = set()
        #: How many tasks each seat has run for others. It holds their messages, so seats take turns.
        self._stood_in: Counter[Seat] = Counter()
        self._gauges: dict[int, Gauge] = {}
        self._census = Census()

    @property
    def room_for_copies(self) -> float:
        if self._session.is_local:
            return 0.0
        has_workers = ray.get_runtime_context().get_node_id() in {node.id for node in self._session.nodes}
        taken = self._plan.peak_bytes + hosts_spare_bytes(self._plan) if has_workers else 0.0
        return max(self._plan.machines.memory - taken, _LEAST_ROOM_FOR_COPIES)

    def begin(self, nodes: Sequence[int], parts: Sequence[Part]) -> None:
        self._session.check_open()
        self._reservation = reserve(self._session, CliqueActor, len(nodes), *_room_for(self._plan, self._session))
        seats = self._reservation.seats
        # Places that share a node in the schedule get actors that share one, as far as Ray's placement allows.
        by_place = dict(zip(_grouped(nodes), _grouped([seat.node for seat in seats])))
        self._seats, self._parts = [seats[by_place[place]] for place in range(len(nodes))], parts

    def grow(self, most: int) -> range:
        before, plan = len(self._seats), self._plan
        if self._session.is_local or plan.schedule.actor_each or not self._census.is_due():
            return range(0)
        if self._session.workers <= plan.machines.workers:
            return range(0)
        within_budget = int(plan.machines.memory / max(_tables_an_actor(plan), 1))
        count = min(sum(min(node.cores, within_budget) for node in self._session.nodes), before + most)
        self._reservation.resize(max(count, before))
        self._seats += self._reservation.seats[before:]
        return range(before, count)

    def start(self, actor: int, task: Task, inputs: list[list[Any]]) -> None:
        self._orders.append(_Order(actor, task, [shard for message in inputs for shard in message]))
        self._hand_out()

    def wait(self) -> list[Done | Lost]:
        self._session.check_open()
        if not self._calls:
            self._reservation.check_room()
        outcomes = [self._outcome(report) for report in self._reservation.wait(self._calls)]
        self._hand_out()
        return outcomes

    def share_done(self, actor: int) -> float:
        return self._gauges[actor].read(len(self._calls)) if actor in self._gauges else 0.0

    def is_free(self, actor: int) -> bool:
        return self._is_idle(self._seats[actor])

    def fetch(self, handle: Any) -> Message | None:
        try:
            with signals_held():
                return ray.get(handle, timeout=_SECONDS_TO_FETCH) if self._session.is_open else None
        except errors.RayError:
            return None

    def hold(self, message: Message) -> Any:
        self._session.check_open()
        return ray.put(message)

    def gone(self, handles: Iterable[Any]) -> list[Any]:
        alive = {None, *(node.id for node in self._session.nodes)}
        return [handle for handle in handles if self._homes.get(handle.hex()) not in alive and _is_lost(handle)]

    def end(self) -> None:
        is_cut_short = bool(self._calls or self._orders)
        self._parts = ()
        for held in (self._stored, self._known, self._homes, self._orders, self._calls, self._busy, self._gauges):
            held.clear()
        if is_cut_short:
            self._reservation.release()
        else:
            self._reservation.set_aside()

    def close(self) -> None:
        give_back_idle(self._session)

    def _is_idle(self, seat: Seat) -> bool:
        return seat.node is not None and seat not in self._busy

    def _hand_out(self) -> None:
        """Send waiting tasks, oldest first, to their own actors or else to any that are idle."""
        while self._orders and len(self._busy) + len(self._reservation.greetings) < len(self._seats):
            order = self._orders.popleft()
            if not self._is_idle(seat := self._seats[order.place]):
                seat = min(filter(self._is_idle, self._seats), key=self._stood_in.__getitem__)
                self._stood_in[seat] += 1
            self._send(order, seat)

    def _send(self, order: _Order, seat: Seat) -> None:
        self._session.check_open()
        task, part = order.task, self._parts[order.task.subtree]
        if task.subtree not in self._stored:
            self._stored[task.subtree] = ray.put(pickle.dumps(part))
        news = [] if task.subtree in self._known[seat.actor] else [self._stored[task.subtree]]
        count = task.parcels
        run = seat.actor.run.options(num_returns=1 + count) if count else seat.actor.run
        if seat is not self._seats[order.place]:
            task = task._replace(keeps=False)  # A stand-in has no memory reserved for another's tables.
        brief = part.serial, task._replace(inputs=()), list(map(len, task.inputs))
        returned = run.remote(pickle.dumps(brief), *order.inputs, *news)
        report, *messages = returned if count else [returned]
        self._calls[report] = _ActorCall(order, seat, messages)
        self._busy.add(seat)
        self._gauges[order.place] = Gauge(seat.actor)

    def _outcome(self, report: Any) -> Done | Lost:
        order, seat, messages = self._calls.pop(report)
        self._busy.remove(seat)
        del self._gauges[order.place]
        try:
            partial, sizes, seconds, process = pickle.loads(ray.get(report))
        except errors.RayError as error:
            cause = cause_of(error)
            words = in_one_line(cause)
            if isinstance(cause, MemoryError | errors.ObjectStoreFullError | errors.OutOfDiskError):
                raise TooLarge(f"A Ray worker ran out of memory; lower --memory. {words}") from None
            if isinstance(cause, errors.ObjectLostError):
                gone = [shard for shard in order.inputs if shard.hex() == cause.object_ref_hex]
                return Lost(order.place, words, gone)
            if not is_loss(cause):
                raise failure(cause) from error
            self._reservation.replace(seat, list(filter(self._is_idle, self._seats)))
            return Lost(order.place, words)
        self._known[seat.actor].add(order.task.subtree)
        self._homes |= {message.hex(): seat.node for message in messages}
        return Done(order.place, partial, messages, seconds, seat.node or "", process, sizes)


def _is_lost(message: Any) -> bool:
    """A message outlives its node if it is small, and so went to the driver, or if a reader's node has a copy."""
    try:
        with signals_held():
            ray.get(message, timeout=0)
    except errors.RayError as error:
        return isinstance(error, errors.ObjectLostError)
    return False


def _room_for(plan: Plan, session: Session) -> tuple[Room, int]:
    """What to reserve for each actor, and the memory that its tables need. With an actor a clique, they share cores."""
    nodes = plan.schedule.nodes
    cores = max(_CORE_PARTS // math.ceil(len(nodes) / plan.machines.workers), 1) / _CORE_PARTS
    # No more than a node has, which Ray would wait for in vain.
    most = math.inf if session.is_local else max((node.memory for node in session.nodes), default=math.inf)
    most, tables = most / max(Counter(nodes).values()), _tables_an_actor(plan)
    return Room(cores, int(min(tables + ACTOR_BYTES, most))), int(min(tables, most))


def _tables_an_actor(plan: Plan) -> float:
    return plan.peak_bytes / max(Counter(plan.schedule.nodes).values())


def _grouped(nodes: Sequence[Hashable]) -> list[int]:
    """The positions in a list of nodes: first those of the node that it names most often, and those of None last."""
    counts = Counter(nodes)
    return sorted(range(len(nodes)), key=lambda at: (nodes[at] is None, -counts[nodes[at]], str(nodes[at])))
