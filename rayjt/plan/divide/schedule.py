"""Listing the tasks of some subtrees: what each shard needs and sends, who runs it, and what memory that takes."""

import functools
import math
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rayjt.plan.costs import (
    CACHE_BYTES,
    ENTRY_BYTES,
    MESSAGE_ENTRY_SECONDS,
    PASSES,
    SPILLED_BYTE_SECONDS,
)
from rayjt.plan.divide.placement import Placement, Work
from rayjt.plan.divide.recomputing import Segments, most_held, segments_of
from rayjt.plan.divide.routes import Routes, side_of
from rayjt.plan.divide.slice_costs import slice_seconds, working_bytes
from rayjt.plan.divide.subtrees import Subtree
from rayjt.plan.divide.tasks import COLLECT, DISTRIBUTE, Inputs, Output, Schedule, Task
from rayjt.plan.journal import current_journal
from rayjt.plan.resources import Machines

#: A message is gathered if it would need more references than this for each sender and receiver. A gather adds up
#: this many pieces.
_MOST_REFERENCES, FAN_IN = 16, 16
#: A wider message would take one worker too long to gather, so up to this many shards may all exchange parts of it.
_WIDE_BYTES, WIDE_SHARDS = 2**28, 64
#: So may they for a message of over this share of a node's memory. That is also the most that one shard should send.
_WIDE_SHARE = 1 / 8
#: Of the memory that slices leave, messages are kept within this share if they can be. The rest is for their copies.
_HELD_SHARE = 0.6
#: Messages take more than their room if they lie unevenly on the nodes. So many rooms are tried.
_MOST_ROOMS = 2
#: Where some are dropped, messages fill this share of the spare memory. The rest holds a batch of draws.
_FILLED = 0.85


def shard_limits(subtrees: Sequence[Subtree], machines: Machines) -> list[tuple[int, int]]:
    """For each subtree, the fewest and the most: enough to spread a wide message, and few enough to need no gather."""
    sizes, limits = [subtree.message_bytes for subtree in subtrees], []
    for subtree, own in zip(subtrees, sizes):
        widest = max([own, *(sizes[child] for child in subtree.children)])
        fewest = min(widest / (_WIDE_SHARE * machines.memory), machines.node_count)
        limits.append((math.ceil(fewest), WIDE_SHARDS if _is_wide(widest, machines) else sys.maxsize))
    return limits


def _is_wide(message_bytes: float, machines: Machines) -> bool:
    return message_bytes > min(_WIDE_BYTES, _WIDE_SHARE * machines.memory)


def schedule(
    subtrees: Sequence[Subtree], machines: Machines, actor_each: bool = False, legs: Sequence[int] = ()
) -> Schedule:
    """Place each task where it would end soonest, or with `actor_each`, on an actor of its subtree's own.

    `legs` says into how many tasks each subtree's shards are cut, if not one.
    """
    working, legs = [working_bytes(subtree) for subtree in subtrees], legs or [1] * len(subtrees)
    listing = functools.partial(_Listing, subtrees, working, legs, machines, actor_each)
    best = (latest := listing(keeps=True)).schedule({})
    if best.peak_bytes > min(machines.memory, CACHE_BYTES) and any(task.keeps for task in best.tasks):
        best = min((latest := listing(keeps=False)).schedule({}), best, key=lambda placed: placed.price(machines))
    if actor_each or not latest.held:
        return best
    sizes = {number: float(held.sum()) for number, held in latest.held.items()}
    scratch = np.bincount(latest.placement.node_of, latest.scratch).max()
    room, segments = _FILLED * min(machines.memory - scratch, machines.store), Segments()
    is_spilled = np.max(sum(latest.held.values())) > machines.store
    # Compute some messages again, if they do not all fit in memory or in Ray's store.
    for _ in range(_MOST_ROOMS if is_spilled or best.peak_bytes > machines.memory else 0):
        before, segments = segments, segments_of(subtrees, sizes, room * machines.node_count)
        if segments == before:
            break
        best = min(best, listing(keeps=False).schedule(segments), key=lambda own: (own.price(machines), own.peak_bytes))
        if best.peak_bytes <= machines.memory:
            break
        room = min(room, most_held(subtrees, segments, sizes) / machines.node_count)
        room -= best.peak_bytes - machines.memory
    return best


class _Message(NamedTuple):
    """The parcels that each of the receiver's shards needs, one from each sender, and all of them."""

    needs: Sequence[tuple[Output, ...]]
    samples: tuple[Output, ...]
    parcels: Sequence[Output]
    is_read_once: bool = False


class _Listing:
    """With `keeps`, a shard of one slice stays in memory between its phases. Without, it is computed again."""

    def __init__(
        self,
        subtrees: Sequence[Subtree],
        working: Sequence[float],
        legs: Sequence[int],
        machines: Machines,
        actor_each: bool,
        keeps: bool,
    ) -> None:
        self.subtrees, self.working, self.legs, self.machines = subtrees, working, legs, machines
        self.actor_each, self.keeps, self.nodes = actor_each, keeps, machines.nodes
        if actor_each:
            self.nodes = tuple(machines.nodes[actor % len(machines.nodes)] for actor in range(len(subtrees)))
        room = _HELD_SHARE * (machines.memory - max(working) * machines.workers_per_node)
        self.sides, self.placement = list(map(side_of, subtrees)), Placement(machines, self.nodes, room)
        #: Whether a task's parcels are copied into Ray's store. A job with a checkpoint may go on there later.
        self.is_stored = not machines.transfers.is_in_process or current_journal.get() is not None
        self.tasks: list[Task] = []
        #: By actor: the bytes of the shards that it keeps, and the most that it needs besides for any one phase.
        self.kept, self.scratch = np.zeros(len(self.nodes)), np.zeros(len(self.nodes))
        #: The actors that keep each subtree's shards.
        self.homes: dict[int, list[int]] = {}
        #: By node, the most that each edge's messages take.
        self.held: dict[int, np.ndarray] = {}

    def schedule(self, segments: Segments) -> Schedule:
        subtrees, up, down = self.subtrees, dict[int, _Message](), dict[int, _Message]()
        parents = {child: number for number, subtree in enumerate(subtrees) for child in subtree.children}
        along: dict[int, list[_Message]] = {child: [] for child in parents}

        def collect(number: int, signals: list[_Message]) -> None:
            inputs = [up[child] for child in subtrees[number].children] + signals
            (up[number],) = self._add_phase(COLLECT, number, inputs, [parents[number]])
            along[number].append(up[number])

        for number in (order := self._by_height())[:-1]:
            collect(number, [])
        for number in reversed(order):
            for member in segments.get(number, ()):
                # So as not to start early, it waits for a parcel of the message down to its segment, but reads none.
                signal = down[number]._replace(needs=[down[number].samples[:1]] * subtrees[member].shards)
                collect(member, [] if set(subtrees[member].children) & set(segments[number]) else [signal])
            children = subtrees[number].children
            inputs = [up[child] for child in children] + ([down[number]] if number in down else [])
            down.update(zip(children, self._add_phase(DISTRIBUTE, number, inputs, children)))
        # Each of an edge's messages is made as the one before it is dropped.
        stored = self.placement.stored_by_node
        for child, own in along.items():
            self.held[child] = np.max([stored(message.parcels) for message in [*own, down[child]]], axis=0)
        node_of = self.placement.node_of
        in_messages = most_held(subtrees, segments, self.held)
        peaks = np.bincount(node_of, self.kept + self.scratch) + in_messages
        spilling = SPILLED_BYTE_SECONDS * max(float(np.max(in_messages)) - self.machines.store, 0.0)
        spare = (self.machines.memory - peaks[node_of]) / np.bincount(node_of)[node_of]
        room = np.full(len(self.nodes), -math.inf) if self.actor_each else self.scratch + spare
        replies = {child: message.samples for child, message in down.items()}
        costs = self.placement.seconds + spilling, float(peaks.max()), float(np.max(in_messages)), room.tolist()
        return Schedule(self.tasks, self.nodes, *costs, self.actor_each, replies)

    def _by_height(self) -> list[int]:
        heights: list[int] = []
        for subtree in self.subtrees:
            heights.append(max((heights[child] + 1 for child in subtree.children), default=0))
        return sorted(range(len(heights)), key=heights.__getitem__)

    def _add_phase(self, phase: str, number: int, inputs: list[_Message], receivers: Sequence[int]) -> list[_Message]:
        """Add a subtree's tasks, which send a message to each of the subtrees `receivers`."""
        routes, gathers = self._routes(number, receivers)
        shards, made = range(self.subtrees[number].shards), np.zeros(len(self.nodes))
        senders = [self._add_shard(phase, number, shard, inputs, routes, made) for shard in shards]
        if gathers:
            return self._gathered(senders, routes, receivers)
        messages, firsts = [], [0] * len(senders)
        for own in routes:
            needs = [tuple((senders[s], firsts[s] + place) for s, place in wanted) for wanted in own.needs()]
            counts = [math.prod(own.route(shard).values()) for shard in range(len(senders))]
            every = [
                (sender, first + at) for sender, first, count in zip(senders, firsts, counts) for at in range(count)
            ]
            messages.append(_Message(needs, tuple(zip(senders, firsts)), every, sum(map(len, needs)) == len(every)))
            firsts = [first + count for first, count in zip(firsts, counts)]
        return messages

    def _routes(self, number: int, receivers: Sequence[int]) -> tuple[list[Routes], bool]:
        """The routes of a subtree's messages, and whether they need so many references that they are gathered."""

        def routes_to(other: int, is_split: bool) -> Routes:
            return Routes(self.subtrees[min(number, other)].kept_sizes, self.sides[number], self.sides[other], is_split)

        routes = [routes_to(other, True) for other in receivers]
        for own, other in zip(routes, receivers):
            ends = self.subtrees[number].shards + self.subtrees[other].shards * self.legs[other]
            most = max(_MOST_REFERENCES * ends, WIDE_SHARDS**2 if _is_wide(own.whole_bytes, self.machines) else 0)
            if own.references() * self.legs[other] > most:
                return [routes_to(other, False) for other in receivers], True
        return routes, False

    def _add_shard(
        self, phase: str, number: int, shard: int, messages: list[_Message], routes: list[Routes], made: np.ndarray
    ) -> int:
        """Add a shard's legs, and return the last. `made` has the bytes that each actor has added in this phase."""
        subtree, legs, slices = self.subtrees[number], self.legs[number], self.sides[number].shards[shard]
        kept = self.keeps and subtree.slices == subtree.shards and number < len(self.subtrees) - 1
        seconds = (1 / PASSES if phase == COLLECT else 1 - kept / PASSES) * slice_seconds(subtree)
        bounds = [slices.start + (slices.stop - slices.start) * leg // legs for leg in range(legs + 1)]
        home = self.homes[number][shard] if kept and phase == DISTRIBUTE else None
        sent = [size for own in routes for size in own.parcel_bytes(shard)]
        # A leg adds up the parcels that it carries and its own.
        copies = sum(sent) * (2 * (legs > 1) + self.is_stored)
        inputs = tuple(message.needs[shard] for message in messages)
        needs = [output for message in inputs for output in message]
        upward = messages[: len(subtree.children)] if phase == DISTRIBUTE else []
        replaces = [output for message in upward for output in message.needs[shard]]
        carried: Inputs = ()
        for start, stop in pairwise(bounds):
            task = Task(
                phase,
                number,
                range(start, stop),
                inputs + carried,
                [own.route(shard) for own in routes],
                wave=0,
                seconds=(stop - start) * seconds,
                actor=0,
                carried=len(carried),
                covers=range(slices.start, stop),
                keeps=kept and phase == COLLECT,
                peak_bytes=self.working[number] + sum(sent) + copies + sum(map(self.placement.bytes_of, needs)),
            )
            home = self._place(task, sent, replaces, home, turn=shard)
            carried = tuple(((len(self.tasks) - 1, place),) for place in range(len(sent)))
        assert home is not None
        if task.keeps:
            self.kept[home] += self.working[number]
            self.placement.keep(home, self.working[number])
            self.homes.setdefault(number, []).append(home)
        # Until a whole phase is over, a downward message stands beside the upward one that it replaces.
        made[home] += sum(sent) if phase == DISTRIBUTE else 0
        own = made[home] + copies + (0 if kept else self.working[number])
        self.scratch[home] = max(self.scratch[home], own)
        if not self.machines.transfers.is_in_process:  # Ray's store frees each parcel by itself.
            freed = [output for message in upward if message.is_read_once for output in message.needs[shard]]
            made[home] -= min(self.placement.stored_by_node(freed)[self.nodes[home]], sum(sent))
        return len(self.tasks) - 1

    def _gathered(self, senders: list[int], routes: list[Routes], receivers: Sequence[int]) -> list[_Message]:
        """Add tasks that add up the senders' messages. A receiver then needs one reference in place of many."""
        first_senders = senders
        while len(senders) > 1:
            senders = [self._add_gather(senders[at : at + FAN_IN], routes) for at in range(0, len(senders), FAN_IN)]
        messages = []
        for place, other in enumerate(receivers):
            whole, parcels = ((senders[0], place),), [(sender, place) for sender in {*first_senders, *senders}]
            messages.append(_Message([whole] * self.subtrees[other].shards, whole, parcels))
        return messages

    def _add_gather(self, senders: list[int], routes: list[Routes]) -> int:
        first, last = self.tasks[senders[0]], self.tasks[senders[-1]]
        inputs = tuple(tuple((sender, place) for sender in senders) for place in range(len(routes)))
        received = [sum(map(self.placement.bytes_of, pieces)) for pieces in inputs]
        sent = [min(size, own.whole_bytes) for size, own in zip(received, routes)]
        task = first._replace(
            slices=range(0),
            inputs=inputs,
            seconds=MESSAGE_ENTRY_SECONDS * sum(received) / ENTRY_BYTES,
            carried=len(inputs),
            covers=range(first.covers.start, last.covers.stop),
            keeps=False,
            peak_bytes=sum(received) + 2 * sum(sent),
        )
        actor = self._place(task, sent)
        self.scratch[actor] = max(self.scratch[actor], task.peak_bytes)
        return len(self.tasks) - 1

    def _place(
        self, task: Task, sent: list[float], replaces: Sequence[Output] = (), home: int | None = None, turn: int = 0
    ) -> int:
        needs = task.needs
        work = Work(task.seconds, task.slices.stop - task.slices.start, needs, sent, replaces)
        actor = self.placement.add(work, task.subtree if self.actor_each else home, turn)
        wave = max((self.tasks[sender].wave + 1 for sender, _ in needs), default=0)
        self.tasks.append(
            task._replace(wave=wave, seconds=task.seconds + self.machines.transfers.task_seconds, actor=actor)
        )
        return actor
