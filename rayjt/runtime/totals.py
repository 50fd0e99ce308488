"""What a job's finished tasks add up to."""

import math
from dataclasses import dataclass, field

import numpy as np

from rayjt.plan.divide.tasks import DISTRIBUTE, Task
from rayjt.plan.plan import Plan
from rayjt.plan.query import Goal
from rayjt.runtime.job import Job, Partial, combine, gathered
from rayjt.runtime.result import History, Result


@dataclass
class Sum:
    """The outcome of a subtree's slices up to `stop`, and of those that came `early`: `(stop, outcome)` by their start.

    Outcomes are added in the order of their slices, so that the sum does not depend on timing.
    """

    stop: int = 0
    partial: Partial | None = None
    early: dict[int, tuple[int, Partial]] = field(default_factory=dict)


class Totals:
    """An interrupt may come between any two lines here, and leaves nothing that is untrue or counted twice."""

    def __init__(self, goal: Goal, subtrees: int) -> None:
        self.sums, self.clamped = [Sum() for _ in range(subtrees)], False
        self._maximise = goal is Goal.BEST

    def lacks(self, task: Task) -> bool:
        """Whether the task's outcome is still to come. Collect tasks and gathers have none but their messages."""
        own, start = self.sums[task.subtree], task.slices.start
        return task.phase == DISTRIBUTE and bool(task.slices) and start >= own.stop and start not in own.early

    def add(self, task: Task, partial: Partial) -> None:
        self.clamped |= partial.clamped
        if not self.lacks(task):
            return
        own = self.sums[task.subtree]
        own.early[task.slices.start] = task.slices.stop, partial
        while own.stop in own.early:
            stop, partial = own.early.pop(own.stop)
            own = self.sums[task.subtree] = Sum(stop, combine(own.partial, partial, self._maximise), own.early)

    @property
    def log_total(self) -> float:
        """That of the top subtree, which is the whole job's."""
        top = self.sums[-1].partial
        assert top
        return top.total

    def outcome(self, plan: Plan, job: Job) -> tuple[np.ndarray, Partial]:
        """The whole job's values, and the rest of its outcome."""
        partials = [own.partial for own in self.sums if own.partial]
        error_bound = max(partial.error_bound for partial in partials) if self.clamped else -math.inf
        return gathered(plan, job, partials), Partial(self.log_total, error_bound, self.clamped)

    def result(self, plan: Plan, job: Job, history: History) -> Result:
        values, partial = self.outcome(plan, job)
        return Result(partial.total, values, partial.error_bound, plan, history)
