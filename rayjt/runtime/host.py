"""A host runs tasks. It is the whole of a clique actor, and the in-process backend runs the same class on threads."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rayjt import jit
from rayjt.kernel.execute import Workspace, abandon, fits, new_workspace
from rayjt.kernel.program import MATRIX
from rayjt.kernel.semiring import MAX_SUM
from rayjt.plan.costs import ENTRY_BYTES
from rayjt.plan.divide.tasks import COLLECT, Task
from rayjt.runtime.buffers import Buffers, mapped
from rayjt.runtime.job import NestedJob, Part, Partial, SubtreeJob, winners
from rayjt.runtime.machine import one_blas_thread
from rayjt.runtime.messages import merged
from rayjt.runtime.nested import NestedShard
from rayjt.runtime.shard import Message, Shard, Tick


class Host:
    def __init__(self) -> None:
        self._serial, self._buffers = -1, Buffers()
        self._scratch: Workspace | None = None
        self._in_use: Workspace | None = None
        #: Forward passes that wait for their distribute task, and whether they clamped.
        self._kept: dict[tuple[int, int], tuple[Workspace, bool]] = {}

    def run(self, part: Part, task: Task, inputs: Sequence[Message], tick: Tick) -> tuple[Partial, list[Message]]:
        """Run a task on its messages, which are in the order of `task.inputs`. Returns its outcome and its messages."""
        if isinstance(part, NestedJob):
            return NestedShard(part, task, self.run, tick).run(), []
        own = len(inputs) - task.carried
        if task.slices:
            partial, messages = self._run_slices(part, task, inputs[:own], tick)
        else:
            partial, messages = Partial(-math.inf, -math.inf, False), [[] for _ in inputs]
        for place, carried in enumerate(inputs[own:]):
            messages[place], clamped = _added(part, task, [*carried, *messages[place]])
            partial = partial._replace(clamped=partial.clamped or clamped)
        return partial, messages

    def abandon(self) -> None:
        """From another thread: hurry the task to its next tick, which must raise. The host is of no use afterwards."""
        if space := self._in_use:
            abandon(space)

    def _run_slices(
        self, part: SubtreeJob, task: Task, inputs: Sequence[Message], tick: Tick
    ) -> tuple[Partial, list[Message]]:
        if part.serial != self._serial:
            self._serial, self._kept = part.serial, {}
        self._keep_within(part)
        key = task.subtree, task.slices.start
        space, clamped = self._kept.pop(key, None) or (self._space_for(part, task), None)
        shard, self._in_use = Shard(part, task, inputs, space, self._buffers, tick, clamped), space
        uses_blas = np.any(part.program.steps["method"] == MATRIX)
        try:
            with (
                jit.interpreted_if(not len(part.program.axes)),
                one_blas_thread if uses_blas else contextlib.nullcontext(),
            ):
                jit.expect(part.seconds)
                result = shard.run()
        finally:
            self._in_use = None
        if task.keeps:
            self._kept[key] = space, shard.clamped
        return result

    def _keep_within(self, part: SubtreeJob) -> None:
        """The plan counts only what a task needs. What earlier ones have left must fit in the bytes to spare."""
        unused = ENTRY_BYTES * max(len(self._scratch.arena) - part.program.arena_size, 0) if self._scratch else 0
        if unused > part.spare_bytes:
            self._scratch, unused = None, 0
        self._buffers.limit(part.spare_bytes - unused + part.message_bytes)

    def _space_for(self, part: SubtreeJob, task: Task) -> Workspace:
        program = part.program
        if task.keeps:
            return _workspace(program.arena_size, len(program.tables))
        if not (self._scratch and fits(self._scratch, program)):
            entries, tables = (len(self._scratch.arena), len(self._scratch.scales)) if self._scratch else (0, 0)
            self._scratch = None
            self._scratch = _workspace(max(entries, program.arena_size), max(tables, len(program.tables)))
        return self._scratch


def _workspace(entries: int, tables: int) -> Workspace:
    return new_workspace(0, tables)._replace(arena=mapped(entries))


def _added(part: SubtreeJob, task: Task, pieces: list[Any]) -> tuple[Message, bool]:
    """One of a task's parcels, with the pieces for the same block added up, and whether an entry was clamped."""
    if task.phase != COLLECT and part.job.cases:
        return [winners(pieces)] if pieces else [], False
    return merged(MAX_SUM if part.maximises else part.job.semiring, pieces)
