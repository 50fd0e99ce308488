"""One pass over a plan, in a checkpoint. Its records' names all begin alike, and end in:

    division            its subtrees and legs
    LAYOUT/totals       what the finished tasks add up to
    LAYOUT/message M    a message's pieces, without their values
    LAYOUT/values M N   those values end to end, in blocks
    result              the whole answer, which replaces all the others

Each record is true by itself, so it does not matter after which of them a job is killed.
"""

import itertools
import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from rayjt.kernel.semiring import LOG_SUM, SUM_PRODUCT
from rayjt.kernel.tables import Potentials
from rayjt.plan.costs import LOG_SLOWDOWN, SAVING_SHARE
from rayjt.plan.divide.tasks import Output
from rayjt.plan.journal import Journal, digest
from rayjt.plan.plan import Plan
from rayjt.plan.query import Goal
from rayjt.plan.saved_plan import RESULT, plan_name, redivided
from rayjt.plan.short_tasks import short_tasks
from rayjt.plan.subtree_records import subtree_records, subtrees_from
from rayjt.runtime.backups import Allowance, Backup
from rayjt.runtime.job import Draws, Job, Partial, schedule_of
from rayjt.runtime.messages import Piece
from rayjt.runtime.result import Result
from rayjt.runtime.shard import Message
from rayjt.runtime.totals import Sum, Totals
from rayjt.runtime.workers import Workers

#: Saving comes no more often than this.
SECONDS_BETWEEN_SAVES = 2.0
#: An interrupted job goes on saving for this long. Slurm and Kubernetes kill it after 30 s.
_LAST_SAVE_SECONDS = 10.0
#: The entries of a block of values. Packing one makes several copies of it.
_BLOCK = 2**20


def saving_allowance() -> Allowance:
    return Allowance(SAVING_SHARE, SECONDS_BETWEEN_SAVES)


def run_saved(
    journal: Journal, workers: Workers, plan: Plan, job: Job, potentials: Potentials, check_time: Callable[[], None]
) -> Result:
    """`workers.run`, from where the journal has it. A finished pass is bound by no limit on time or memory."""
    graph, tables = plan.graph, potentials.tables(SUM_PRODUCT)  # Logarithms may differ between processors.
    asked = job.goal.value, type(job.semiring).__name__, *job[2:], *graph.outputs
    name = f"{plan_name(plan.reduced)}/{digest(*asked, graph.factors.scopes, tables.values, tables.scales)}/"

    def run() -> Result:
        check_time()
        fits = plan.is_direct or plan.peak_bytes <= plan.machines.memory
        fitting = plan if fits else redivided(plan, plan.subtrees, ())
        if job.goal is Goal.BEST and job.draws:  # A list of the best assignments cannot be divided into short tasks.
            return workers.run(fitting, job, potentials.tables(job.semiring))
        if division := journal.get(name + "division"):
            subtrees, legs = subtrees_from(division["subtrees"], plan.reduced.hypergraph), division["legs"]
            divided = redivided(plan, subtrees, legs)
        else:
            divided, legs = short_tasks(fitting, LOG_SLOWDOWN if job.semiring is LOG_SUM else 1)
        saved = _SavedProgress(journal, name, divided, job, legs)
        return workers.run(divided, job, potentials.tables(job.semiring), saved)

    result = remembered(journal, name + RESULT, plan, run)
    journal.discard(other for other in journal.names(name) if other != name + RESULT)
    assert result
    return result


def remembered(journal: Journal, name: str, plan: Plan, run: Callable[[], Result | None]) -> Result | None:
    """The result of that name, or else what `run` gives, which is then saved."""
    if record := journal.get(name):
        return Result(record["log_total"], record["values"], record["error_bound"], plan, None)
    if result := run():
        journal.put(name, {"log_total": result.log_total, "values": result.values, "error_bound": result.error_bound})
    return result


class _SavedProgress(Backup):
    def __init__(self, journal: Journal, name: str, plan: Plan, job: Job, legs: list[int]) -> None:
        super().__init__(schedule_of(plan, job).tasks, Totals(job.goal, len(plan.subtrees)))
        self.allowance = saving_allowance()
        self._journal, self._division_name, self._name = journal, name + "division", f"{name}{_layout(plan)}/"
        self._division = None
        if not journal.names(self._division_name):
            self._division = {"subtrees": subtree_records(plan.subtrees), "legs": legs}
        if record := journal.get(self._name + "totals"):
            self.totals.clamped, self.totals.sums = record["clamped"], [_sum_from(*own) for own in record["sums"]]
        self._outputs = {self._label(output): output for task in self._tasks for output in task.needs}

    def copy_of(self, output: Output) -> Message | None:
        label = self._label(output)
        record = self._journal.get(f"{self._name}message {label}")
        if record is None or "draws" in record:
            return record and [Draws(*draws) for draws in record["draws"]]
        pieces, blocks = [], (self._journal.get(f"{self._name}values {label} {number}") for number in itertools.count())
        for fixed, states, free, shape, scales in record["pieces"]:
            values = np.empty(math.prod(shape))
            for start in range(0, len(values), _BLOCK):
                values[start : start + _BLOCK] = next(blocks)
            pieces.append(Piece(fixed, states, free, values.reshape(shape), scales))
        return pieces

    def renew(self, outputs: Collection[Output], fetch: Callable[[Output], Message | None]) -> None:
        """Until there is a result, nothing ties the job to its division."""
        if outputs or any(own.partial or own.early for own in self.totals.sums):
            super().renew(outputs, fetch)

    def close(self, outputs: Collection[Output], fetch: Callable[[Output], Message | None]) -> None:
        self.allowance.extend(_LAST_SAVE_SECONDS)
        self.renew(outputs, fetch)

    def _begin(self) -> None:
        """The totals go before the messages, since they say whether any entry of those was clamped."""
        if self._division:
            self._journal.put(self._division_name, self._division)
            self._division = None
        sums = [(own.stop, own.partial, own.early) for own in self.totals.sums]
        self._journal.put(self._name + "totals", {"clamped": self.totals.clamped, "sums": sums})

    def _held(self) -> set[Output]:
        prefix = f"{self._name}message "
        labels = (name.removeprefix(prefix) for name in self._journal.names(prefix))
        return {self._outputs[label] for label in labels if label in self._outputs}

    def _has_room(self, output: Output) -> bool:
        return True

    def _keep(self, output: Output, message: Message) -> None:
        label = self._label(output)
        record: dict[str, Any] = {"draws": message}
        if pieces := [piece for piece in message if isinstance(piece, Piece)]:
            flat = (piece.values.reshape(-1) for piece in pieces)
            blocks = (values[start : start + _BLOCK] for values in flat for start in range(0, len(values), _BLOCK))
            for number, block in enumerate(blocks):
                self._journal.put(f"{self._name}values {label} {number}", block)
            record = {"pieces": [(*piece[:3], piece.values.shape, piece.scales) for piece in pieces]}
        self._journal.put(f"{self._name}message {label}", record)

    def _drop(self, outputs: set[Output]) -> None:
        labels, prefix = set(map(self._label, outputs)), len(self._name)
        names = self._journal.names(f"{self._name}message ") + self._journal.names(f"{self._name}values ")
        self._journal.discard(name for name in names if name[prefix:].split()[1] in labels)
        self._journal.sync()

    def _label(self, output: Output) -> str:
        """A message goes by what it is, since a task's number depends on the schedule."""
        task = self._tasks[output[0]]
        return f"{task.phase},{task.subtree},{task.covers.start},{task.covers.stop},{output[1]}"


def _layout(plan: Plan) -> str:
    """A digest of what the numbers of parcels and the places in partials stand for."""
    routes = sorted({(task.phase, task.subtree, *map(tuple, task.routes)) for task in plan.schedule.tasks})
    places = (part for model in plan.subtree_models for part in (model.variables, model.beliefs))
    return digest(repr(routes), *(part for part in places if not isinstance(part, slice)))


def _sum_from(stop: int, partial: Any, early: dict[int, Any]) -> Sum:
    later = {start: (end, _partial_from(*fields)) for start, (end, fields) in early.items()}
    return Sum(stop, partial and _partial_from(*partial), later)


def _partial_from(total: float, error_bound: float, clamped: bool, beliefs: Any, draws: Any) -> Partial:
    return Partial(total, error_bound, clamped, beliefs, draws and Draws(*draws))
