"""Actors, with the cores and memory that Ray has reserved for them.

Each actor's room is asked for on its own, as a placement group of one bundle, and a job runs on as many as it has been
granted. So two jobs never wait for each other, and an autoscaler sees what is missing.
"""

import logging
import threading
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from rayjt.forking import ProcessLock
from rayjt.report.text import format_size
from rayjt.runtime.losses import Losses
from rayjt.runtime.ray.failures import cause_of, errors, failure, in_one_line, is_loss
from rayjt.runtime.ray.session import Session
from rayjt.runtime.ray.waiting import WaitForRoom, ray, ready_among

#: Idle actors are kept for a few times as long as they take to start; for longer on a Ray that nobody else uses.
IDLE_SECONDS, _LOCAL_IDLE_SECONDS = 5.0, 300.0
#: One thread of an actor works, and another can say how far it is.
_THREADS = 2


class Room(NamedTuple):
    """What one actor is given."""

    cores: float
    memory: int


@dataclass(eq=False)
class Seat:
    """An actor and its placement group. rayjt's own local Ray serves this process alone, and needs no groups."""

    group: Any
    actor: Any = None
    #: The actor's node, or None until it has answered a greeting.
    node: str | None = None
    losses: Losses = field(default_factory=Losses)


class Reservation:
    """Get one from `reserve`. After a job, `set_aside` keeps it for the next for a while, and `release` ends it."""

    def __init__(self, session: Session, kind: type, room: Room) -> None:
        self.session, self.kind, self.room = session, kind, room
        self.seats: list[Seat] = []
        #: The answers that actors still owe. Hand each to `welcome` once it is ready.
        self.greetings: dict[Any, Seat] = {}
        self._wait = WaitForRoom(f"a core and {format_size(room.memory)}")
        self._has_told_of_shortage = False
        self._timer: threading.Timer | None = None

    def resize(self, count: int) -> None:
        while len(self.seats) > count:
            self._vacate(self.seats.pop())
        bundle = {"CPU": self.room.cores, "memory": self.room.memory}
        while len(self.seats) < count:
            self.seats.append(Seat(None if self.session.is_local else ray.util.placement_group([bundle])))
            self._start_actor(self.seats[-1])

    def await_actors(self) -> None:
        """Wait for the first actor, and for all that Ray has found room for by then."""
        while self.greetings and (self.is_any_starting() or len(self.greetings) == len(self.seats)):
            for greeting in ready_among(list(self.greetings)):
                self.welcome(greeting)
            self.session.check_open()
        if self.greetings and not self._has_told_of_shortage:
            self._has_told_of_shortage = True
            logging.getLogger("rayjt").info(
                "The Ray cluster has room for %d of %d workers. The others join as it has more.",
                len(self.seats) - len(self.greetings),
                len(self.seats),
            )

    def is_any_starting(self) -> bool:
        """Whether an actor has its room and has yet to answer. If none has room at all, this is a `WaitForRoom`."""
        if any(_is_granted(seat) for seat in self.greetings.values()):
            self._wait.end()
            return True
        give_back_idle()
        if len(self.greetings) == len(self.seats):
            self._wait.go_on()
        return False

    def welcome(self, greeting: Any) -> None:
        seat = self.greetings.pop(greeting)
        try:
            seat.node, seat.losses = ray.get(greeting), Losses()
        except errors.RayError as error:
            if not is_loss(cause := cause_of(error)):
                raise failure(cause) from error
            seat.losses.add(seat, in_one_line(cause))
            self._start_actor(seat)
        self._wait.end()

    def replace(self, lost: Seat, idle: list[Seat]) -> None:
        """Start a lost actor anew. Its node may be lost too, so the idle actors there must answer again."""
        for seat in idle:
            if seat is not lost and seat.node is not None and seat.node == lost.node:
                self._greet(seat)
        self._start_actor(lost)

    def set_aside(self) -> None:
        def expire() -> None:
            with _lock.here():
                if self._timer is timer:
                    self.release()

        timer = threading.Timer(_LOCAL_IDLE_SECONDS if self.session.is_local else IDLE_SECONDS, expire)
        timer.daemon = True
        with _lock.here():
            self._timer = timer
            _idle.append(self)
            timer.start()

    def take_up(self) -> None:
        with _lock.here():
            if self._timer:
                self._timer.cancel()
                self._timer = None
                _idle.remove(self)

    def release(self) -> None:
        self.take_up()
        self.resize(0)

    def _start_actor(self, seat: Seat) -> None:
        if seat.actor is not None:
            ray.kill(seat.actor)
        options: dict[str, Any] = {"num_cpus": 0}
        if seat.group is not None:
            strategy = PlacementGroupSchedulingStrategy(seat.group, placement_group_bundle_index=0)
            options = {"num_cpus": self.room.cores, "memory": self.room.memory, "scheduling_strategy": strategy}
        seat.actor = self.session.shipment.actor(self.kind, max_concurrency=_THREADS, **options)
        self._greet(seat)

    def _greet(self, seat: Seat) -> None:
        seat.node = None
        self.greetings[seat.actor.greet.remote()] = seat

    def _vacate(self, seat: Seat) -> None:
        if seat.node is None:
            self.greetings = {greeting: other for greeting, other in self.greetings.items() if other is not seat}
        if self.session.is_open and seat.actor is not None:
            ray.kill(seat.actor)
        if self.session.is_open and seat.group is not None:
            ray.util.remove_placement_group(seat.group)


_lock = ProcessLock()
_idle: list[Reservation] = []


def reserve(session: Session, kind: type, count: int, room: Room, least_memory: int) -> Reservation:
    """`count` actors of a class, of which at least one is ready. Idle ones serve if they have `least_memory`."""
    with _lock.here():
        for reservation in _idle:
            is_roomy = reservation.room.cores == room.cores and reservation.room.memory >= least_memory
            if reservation.kind is kind and reservation.session.is_open and (is_roomy or session.is_local):
                reservation.take_up()
                reservation.session = session
                break
        else:
            give_back_idle()
            reservation = Reservation(session, kind, room)
    try:
        reservation.resize(count)
        reservation.await_actors()
    except BaseException:
        reservation.release()
        raise
    return reservation


def give_back_idle(session: Session | None = None) -> None:
    """Release what this process has set aside, or only what `session` used last."""
    with _lock.here():
        for reservation in [idle for idle in _idle if session in (None, idle.session)]:
            reservation.release()


def _is_granted(seat: Seat) -> bool:
    return seat.group is None or ray.util.placement_group_table(seat.group)["state"] == "CREATED"
