"""Tasks and their placement: which actor runs each shard of each subtree, and how long the whole should take."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rayjt.plan.costs import CACHE_BYTES, ENTRY_BYTES, FRESH_BYTE_SECONDS, MESSAGE_ENTRY_SECONDS, PASSES
from rayjt.plan.divide.slicing import slice_seconds, working_bytes
from rayjt.plan.divide.subtrees import Subtree
from rayjt.plan.resources import Machines

COLLECT, DISTRIBUTE = "collect", "distribute"
#: Of the actors that would end within this share of the soonest, a task goes to the one that holds least.
_NEARLY_AS_SOON = 0.01
#: A message is gathered if it would need more references than this for each sender and receiver. A gather adds up
#: this many pieces.
_MOST_REFERENCES, FAN_IN = 16, 16

#: A task's number, and which of its messages.
Output = tuple[int, int]
_Inputs = tuple[tuple[Output, ...], ...]


class Task(NamedTuple):
    """Some slices of one subtree in one phase. The top subtree has no COLLECT: its DISTRIBUTE goes up and back.

    A task adds to its own messages those that it has `carried` over from earlier tasks of its subtree and phase. So a
    shard can run as several *legs* in a row, and a *gather*, which has no slices, can add up many shards' messages.
    """

    phase: str
    subtree: int
    slices: range
    #: The pieces of each child's message, then of the parent's, and then of each of the `carried` messages.
    inputs: _Inputs
    wave: int
    seconds: float
    actor: int
    carried: int
    #: The slices that its messages stand for, the carried ones included.
    covers: range
    #: Whether its forward pass stays in its actor's memory for the distribute task.
    keeps: bool
    #: The memory that it needs on any other actor than its own.
    peak_bytes: float

    @property
    def needs(self) -> list[Output]:
        return [output for message in self.inputs for output in message]


class Schedule(NamedTuple):
    """Every task comes after those that it needs."""

    tasks: list[Task]
    #: The node of each actor.
    nodes: tuple[int, ...]
    #: The time with workers to spare for every actor, and the peak memory for tables on a node.
    seconds: float
    peak_bytes: float
    #: The memory that each actor has for another's task.
    room: Sequence[float]
    #: Whether each subtree has an actor of its own.
    actor_each: bool

    def price(self, machines: Machines) -> float:
        """The time, with that of touching its memory for the first time; infinite if it does not fit."""
        fresh = FRESH_BYTE_SECONDS * max(self.peak_bytes / machines.workers_per_node - CACHE_BYTES, 0)
        return self.seconds + fresh if self.peak_bytes <= machines.memory else math.inf


def schedule(
    subtrees: Sequence[Subtree], machines: Machines, actor_each: bool = False, legs: Sequence[int] = ()
) -> Schedule:
    """Place each task where it would end soonest, or with `actor_each`, on an actor of its subtree's own.

    `legs` says into how many tasks each subtree's shards are cut, if not one.
    """
    working, legs = [working_bytes(subtree) for subtree in subtrees], legs or [1] * len(subtrees)
    kept = _Placer(subtrees, working, legs, machines, actor_each, keeps=True).place()
    if len(subtrees) == 1 or kept.peak_bytes <= min(machines.memory, CACHE_BYTES):
        return kept
    recomputed = _Placer(subtrees, working, legs, machines, actor_each, keeps=False).place()
    return min(recomputed, kept, key=lambda placed: placed.price(machines))


def _whole_bytes(subtree: Subtree, scope: np.ndarray) -> float:
    return ENTRY_BYTES * math.prod(subtree.hypergraph.sizes[scope].astype(float))


def _piece_bytes(subtree: Subtree, scope: np.ndarray) -> float:
    """The most that one shard sends of a message: a block for each assignment of the sliced variables that it has."""
    sizes = subtree.hypergraph.sizes
    blocks = math.prod(float(sizes[variable]) for variable in scope.tolist() if variable in subtree.sliced)
    return min(1.0, -(-subtree.slices // subtree.shards) / blocks) * _whole_bytes(subtree, scope)


def _outputs(tasks: Sequence[int], count: int) -> _Inputs:
    """The pieces of each of the `count` messages that these tasks send."""
    return tuple(tuple((task, message) for task in tasks) for message in range(count))


class _Placer:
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
        self.tasks: list[Task] = []
        self.ends: list[float] = []
        self.sent: list[list[float]] = []
        self.free_at, self.held, self.scratch = (np.zeros(len(self.nodes)) for _ in range(3))
        self.node_of, self.actors = np.array(self.nodes), np.arange(len(self.nodes))
        #: The actors that keep each subtree's shards.
        self.homes: dict[int, list[int]] = {}

    def place(self) -> Schedule:
        up: dict[int, tuple[Output, ...]] = {}
        down: dict[int, _Inputs] = {len(self.subtrees) - 1: ()}
        parents = {child: number for number, subtree in enumerate(self.subtrees) for child in subtree.children}
        for number in self._by_height()[:-1]:
            subtree = self.subtrees[number]
            inputs = tuple(up[child] for child in subtree.children)
            (up[number],) = self._add_phase(COLLECT, number, inputs, [subtree.kept], [parents[number]])
        for number in reversed(self._by_height()):
            subtree = self.subtrees[number]
            inputs = tuple(up[child] for child in subtree.children) + down[number]
            scopes = [subtree.hypergraph.scope(leaf) for leaf in subtree.message_leaves]
            messages = self._add_phase(DISTRIBUTE, number, inputs, scopes, subtree.children)
            down.update((child, (message,)) for child, message in zip(subtree.children, messages))
        # An upward message is dropped when its receiver is done, which is when the downward one has been made.
        in_messages = sum(max(self._bytes(up[child]), self._bytes(down[child][0])) for child in up)
        peaks = in_messages + np.bincount(self.node_of, self.held + self.scratch)
        spare = (self.machines.memory - peaks[self.node_of]) / np.bincount(self.node_of)[self.node_of]
        room = np.full(len(self.nodes), -math.inf) if self.actor_each else self.scratch + spare
        # The driver starts one task at a time.
        seconds = max(*self.ends, len(self.tasks) * self.machines.transfers.task_seconds)
        return Schedule(self.tasks, self.nodes, seconds, float(peaks.max()), room.tolist(), self.actor_each)

    def _by_height(self) -> list[int]:
        heights: list[int] = []
        for subtree in self.subtrees:
            heights.append(max((heights[child] + 1 for child in subtree.children), default=0))
        return sorted(range(len(heights)), key=heights.__getitem__)

    def _bytes(self, outputs: Sequence[Output]) -> float:
        return sum(self.sent[task][message] for task, message in outputs)

    def _add_phase(
        self, phase: str, number: int, inputs: _Inputs, scopes: list[np.ndarray], receivers: Sequence[int]
    ) -> _Inputs:
        """Add a subtree's tasks, which send a message over each of `scopes`. Returns the pieces of those."""
        subtree = self.subtrees[number]
        sent = [_piece_bytes(subtree, scope) for scope in scopes]
        senders = [self._add_shard(phase, number, shard, inputs, sent) for shard in range(subtree.shards)]
        readers = max((self.subtrees[other].shards * self.legs[other] for other in receivers), default=0)
        if len(senders) * readers > _MOST_REFERENCES * (len(senders) + readers):
            wholes = [_whole_bytes(subtree, scope) for scope in scopes]
            while len(senders) > 1:
                senders = [self._add_gather(senders[at : at + FAN_IN], wholes) for at in range(0, len(senders), FAN_IN)]
        return _outputs(senders, len(scopes))

    def _add_shard(self, phase: str, number: int, shard: int, inputs: _Inputs, sent: list[float]) -> int:
        """Add a shard's legs, and return the last."""
        subtree, legs = self.subtrees[number], self.legs[number]
        kept = self.keeps and subtree.slices == subtree.shards and number < len(self.subtrees) - 1
        seconds = (1 / PASSES if phase == COLLECT else 1 - kept / PASSES) * slice_seconds(subtree)
        bounds = [subtree.slices * (shard * legs + leg) // (subtree.shards * legs) for leg in range(legs + 1)]
        home = self.homes[number][shard] if kept and phase == DISTRIBUTE else None
        carried: _Inputs = ()
        for start, stop in pairwise(bounds):
            task = Task(
                phase,
                number,
                range(start, stop),
                inputs + carried,
                wave=0,
                seconds=(stop - start) * seconds,
                actor=0,
                carried=len(carried),
                covers=range(bounds[0], stop),
                keeps=kept and phase == COLLECT,
                peak_bytes=2 * sum(sent) + self.working[number],
            )
            home = self._place(task, sent, home, turn=shard)
            carried = _outputs([len(self.tasks) - 1], len(sent))
        assert home is not None
        if task.keeps:
            self.held[home] += self.working[number]
            self.homes.setdefault(number, []).append(home)
        self.scratch[home] = max(self.scratch[home], 2 * sum(sent) if kept else task.peak_bytes)
        return len(self.tasks) - 1

    def _add_gather(self, senders: list[int], wholes: list[float]) -> int:
        """Add a task that adds up the senders' messages. A receiver then needs one reference in place of many."""
        first, last, inputs = self.tasks[senders[0]], self.tasks[senders[-1]], _outputs(senders, len(wholes))
        received = [self._bytes(pieces) for pieces in inputs]
        sent = list(map(min, received, wholes))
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
        for sender in senders:
            self.held[self.tasks[sender].actor] += sum(self.sent[sender])
        return len(self.tasks) - 1

    def _place(self, task: Task, sent: list[float], home: int | None = None, turn: int = 0) -> int:
        """Give a task its actor, and return that. The driver starts `turn` others first that are ready with it."""
        transfers, needs = self.machines.transfers, task.needs
        home = task.subtree if self.actor_each else home
        actors = self.actors if home is None else self.actors[home : home + 1]
        ready = max((self.ends[sender] for sender, _ in needs), default=0.0) + turn * transfers.task_seconds
        seconds = task.seconds + transfers.task_seconds
        ends = np.maximum(self.free_at[actors], ready) + (seconds + sum(sent) * transfers.local_byte_seconds)
        for sender, message in needs:
            elsewhere = self.node_of[actors] != self.nodes[self.tasks[sender].actor]
            ends += elsewhere * self.sent[sender][message] * transfers.remote_byte_seconds
        choice = int(np.argmin(ends * (1 + _NEARLY_AS_SOON * self.held[actors] / (self.held[actors].max() + 1))))
        actor, wave = int(actors[choice]), max((self.tasks[sender].wave + 1 for sender, _ in needs), default=0)
        self.free_at[actor] = ends[choice]
        self.tasks.append(task._replace(wave=wave, seconds=seconds, actor=actor))
        self.ends.append(float(ends[choice]))
        self.sent.append(sent)
        return actor
