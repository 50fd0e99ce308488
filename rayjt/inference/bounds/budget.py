"""The time, memory and workers that the search for one explanation has, and whether it is on course to finish."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rayjt.inference.pipeline import Pipeline
from rayjt.plan.resources import in_sequence

#: Under a deadline, a tree's search and its run may each be predicted to take this share of the time left.
SAFE_SHARE = 0.25
#: A tree's modelled time is that of a calibration, of which an explanation takes this share.
FORWARD_SHARE = 0.45
#: No search is judged hopeless before it has run this long, at effort 1.
_PATIENCE_SECONDS = 2.5
#: Its pace is measured over the time since it had run this many times less.
_LOOK_BACK = 8
#: A shorter search shows no progress.
_PROGRESS_SECONDS = 0.1
#: In a round of messages: each axis of a table, and each entry.
_AXIS_SECONDS, _ENTRY_SECONDS = 28e-9, 2.5e-9


def round_seconds(axes: int, entries: float) -> float:
    """The modelled time of passing messages forward and back."""
    return _AXIS_SECONDS * axes + _ENTRY_SECONDS * entries


class Budget:
    """`spent` is in modelled seconds, and steers the search. The clock only ever stops it."""

    def __init__(self, pipeline: Pipeline, seconds: float | None) -> None:
        self.pipeline, self._workers = pipeline, pipeline.engine.workers
        self.memory, self.spent = self._workers.machines.memory, 0.0
        #: Whether an answer is wanted at the deadline, proved or not.
        self.is_timed = seconds is not None
        self._seconds = min(3600 * pipeline.options.max_hours, math.inf if seconds is None else seconds)
        self.deadline = time.time() + self._seconds
        #: The modelled seconds at which to stop, if that comes before the deadline.
        self.allowance = math.inf
        self._widest_gap = 0.0

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.time()

    @property
    def is_used_up(self) -> bool:
        return self.spent > self.allowance or self.seconds_left <= 0

    def map(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any], seconds: float
    ) -> Iterable[Any]:
        return (self._workers.parallel_map if len(items) > 1 else in_sequence)(function, shared, items, seconds)

    def show(self, gap: float) -> None:
        """Report the share of the time that has gone or, with no time set, of the gap that has been closed."""
        if not (progress := self.pipeline.options.progress) or self.spent < _PROGRESS_SECONDS:
            return
        if self.is_timed and self._seconds < math.inf:
            progress("branch", min(self._seconds - self.seconds_left, self._seconds), self._seconds)
        elif gap < math.inf:
            self._widest_gap = max(self._widest_gap, gap)
            progress("branch", self._widest_gap - gap, self._widest_gap)
        else:
            progress("branch", 0.0, 0.0)


class Pace:
    """The fall of one search's upper bound. That takes about twice as long for each further step of the same size."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._start = budget, budget.spent
        self._history: list[tuple[float, float]] = []

    def state(self) -> tuple[float, list[tuple[float, float]]]:
        """What `resume` takes: the time so far, and the point from which the pace is measured."""
        return self._budget.spent - self._start, self._history[:1]

    def resume(self, spent: float, history: list[tuple[float, float]]) -> None:
        self._start, self._history = self._budget.spent - spent, history

    def is_hopeless(self, upper_bound: float, best: float) -> bool:
        """Note the bounds, and say whether at this pace they would not meet in time. A timed search never gives up."""
        budget, options = self._budget, self._budget.pipeline.options
        spent = budget.spent - self._start
        if upper_bound < math.inf and spent > 0:
            self._history.append((spent, upper_bound))
        while len(self._history) > 1 and self._history[1][0] * _LOOK_BACK <= spent:
            del self._history[0]
        if budget.is_timed or spent < _PATIENCE_SECONDS * max(options.effort, 1) or len(self._history) < 2:
            return False
        then, bound_then = self._history[0]
        limit = 3600 * options.max_hours * budget.pipeline.engine.workers.machines.workers
        return upper_bound - best > (bound_then - upper_bound) * math.log(limit / spent) / math.log(spent / then)
