"""What the scheduler is given: tasks, in an order in which they can run, each with its actor and its modelled time."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rayjt.plan.costs import CACHE_BYTES, FRESH_BYTE_SECONDS
from rayjt.plan.resources import Machines

COLLECT, DISTRIBUTE = "collect", "distribute"
#: A task's number, and which of its parcels.
Output = tuple[int, int]
#: The parcels of each of a task's messages.
Inputs = tuple[tuple[Output, ...], ...]


class Task(NamedTuple):
    """Some slices of one subtree in one phase. The top subtree has no COLLECT: its DISTRIBUTE goes up and back.

    A task adds to its own parcels those that it has `carried` over from earlier tasks of its subtree and phase. So a
    shard can run as several *legs* in a row, and a *gather*, which has no slices, can add up many shards' messages.
    """

    phase: str
    subtree: int
    slices: range
    #: The parcels that it needs of each child's message and of the parent's, and then those that it has `carried`.
    inputs: Inputs
    #: For each message that it sends, the sizes of the variables that tell its parcels apart.
    routes: Sequence[Mapping[int, int]]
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

    @property
    def parcels(self) -> int:
        return sum(math.prod(route.values()) for route in self.routes)


class Schedule(NamedTuple):
    """Every task comes after those that it needs."""

    tasks: list[Task]
    #: The node of each actor.
    nodes: tuple[int, ...]
    #: The time with workers to spare for every actor, and the peak memory for tables on a node.
    seconds: float
    peak_bytes: float
    #: The most that messages take on a node.
    message_bytes: float
    #: The memory that each actor has for another's task.
    room: Sequence[float]
    #: Whether each subtree has an actor of its own.
    actor_each: bool
    #: For each subtree but the top, a parcel from every sender of its parent's message.
    replies: Mapping[int, tuple[Output, ...]]

    def for_draws(self) -> "Schedule":
        """Assignments go down in place of tables, and any of the parent's shards may have won a case."""

        def widened(task: Task) -> Task:
            if task.phase == COLLECT or not task.slices or task.subtree not in self.replies:
                return task
            reply = len(task.inputs) - task.carried - 1
            return task._replace(inputs=(*task.inputs[:reply], self.replies[task.subtree], *task.inputs[reply + 1 :]))

        return self._replace(tasks=list(map(widened, self.tasks)))

    def price(self, machines: Machines) -> float:
        """The time, with that of touching its memory for the first time; infinite if it does not fit."""
        fresh = FRESH_BYTE_SECONDS * max(self.peak_bytes / machines.workers_per_node - CACHE_BYTES, 0)
        return self.seconds + fresh if self.peak_bytes <= machines.memory else math.inf
