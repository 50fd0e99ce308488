"""Real schedules on real actors that sleep in place of working, so that a few cores can stand for many."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple
from unittest import mock

import numpy as np

from rayjt.plan.divide.routes import most_blocks
from rayjt.plan.divide.tasks import COLLECT, Task
from rayjt.plan.plan import Plan
from rayjt.runtime.job import Edge, NestedJob, Part, Partial, SubtreeJob
from rayjt.runtime.messages import Piece
from rayjt.runtime.ray import actors
from rayjt.runtime.ray.session import Session
from rayjt.runtime.scheduler import Scheduler
from rayjt.runtime.shard import Message, Tick

#: Parcels have this share of their planned size, since all the nodes' copying falls to the same few cores.
PARCEL_SHARE = 1 / 16
#: But none shrinks below this, as Ray would pass it through the driver and not between stores.
_LEAST_STORED_ENTRIES = 2**14


class Run(NamedTuple):
    seconds: float
    #: The CPU time of all the driver's threads.
    driver_seconds: float


def sleep_through(session: Session, plan: Plan, parts: Sequence[Part]) -> Run:
    """Run a plan's schedule through the scheduler and Ray's backend. Starting the actors is not timed."""
    overhead = plan.machines.transfers.task_seconds
    tasks = [task._replace(seconds=task.seconds - overhead) for task in plan.schedule.tasks]
    scheduler = Scheduler(actors.ActorBackend(session, plan), plan.schedule._replace(tasks=tasks), parts)
    with mock.patch.object(actors, "CliqueActor", Sleeper):
        started = time.process_time()
        scheduler.run()
    return Run(scheduler.timeline[-1].stop, time.process_time() - started)


class SleepingHost:
    def run(self, part: Part, task: Task, inputs: Sequence[Message], tick: Tick) -> tuple[Partial, list[Message]]:
        if isinstance(part, NestedJob):
            time.sleep(task.seconds)
            return Partial(0.0, -math.inf, False, np.zeros(part.inner.graph.belief_count)), []
        until = time.perf_counter() + task.seconds
        edges = [part.output] if task.phase == COLLECT else part.inputs
        parcels = [
            _parcel(part, task, edge, route)
            for edge, route in zip(edges, task.routes)
            for _ in range(math.prod(route.values()))
        ]
        beliefs = None if task.phase == COLLECT or not task.slices else np.zeros(part.belief_count)
        time.sleep(max(until - time.perf_counter(), 0))
        return Partial(0.0, -math.inf, False, beliefs), parcels


def _parcel(part: SubtreeJob, task: Task, edge: Edge, route: dict[int, int]) -> Message:
    within = [variable for variable in edge.variables if variable not in route]
    fixed, free = ([v for v in within if (v in part.sliced) == is_sliced] for is_sliced in (True, False))
    blocks, entries = most_blocks(part.sliced, task.covers, fixed), math.prod(part.sizes[v] for v in free)
    fewer = math.ceil(max(PARCEL_SHARE * entries, _LEAST_STORED_ENTRIES / blocks))
    values = np.zeros((blocks, min(fewer, entries)))
    return [Piece(fixed, np.zeros((blocks, len(fixed)), np.int64), free, values, np.zeros(blocks))]


class Sleeper(actors.CliqueActor):
    # An actor has only the methods that its own class names.
    run, share_done = actors.CliqueActor.run, actors.CliqueActor.share_done

    def __init__(self) -> None:
        super().__init__()
        self._host = SleepingHost()
