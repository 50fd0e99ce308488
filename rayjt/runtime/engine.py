"""The engine: every query's numbers come from `Engine.run`, under one rule each for underflow, time and signals.

**Underflow.** Sums are first done in scaled floats, where an entry that would underflow is clamped and the excess is
bounded. If the bound is not negligible beside the total, the pass is done again in logarithms.

**Time.** Each pass is predicted before it starts, with its arithmetic and its draws, and refused if over `max_hours`.

**Signals.** Python handles none during a compiled call. So only a pass predicted to be brief runs in the caller's
thread. Any other runs on workers while the caller waits in Python, and an interrupt stops them within a step's tile.
"""

import functools
import math

import numpy as np

from rayjt import jit
from rayjt.kernel.semiring import LOG_SUM, MAX_SUM, SUM_PRODUCT, Semiring, least_trusted_total
from rayjt.kernel.tables import Potentials
from rayjt.plan import costs
from rayjt.plan.journal import current_journal
from rayjt.plan.plan import Plan
from rayjt.plan.query import Goal, Query
from rayjt.plan.resources import too_long
from rayjt.runtime.direct import Direct
from rayjt.runtime.job import Job
from rayjt.runtime.result import Result
from rayjt.runtime.workers import Workers

_BELIEFS, _BEST = Goal.BELIEFS, Goal.BEST


class Engine:
    """Any number of threads may call at once."""

    def __init__(self, workers: Workers, max_hours: float) -> None:
        self.workers, self.direct, self.is_closed = workers, Direct(), False
        self._limit = 3600 * max_hours
        self._brief = min(self._limit, costs.UNWATCHED_SECONDS)

    def run(self, plan: Plan, query: Query, states: np.ndarray, potentials: Potentials) -> Result | None:
        """The query's result, or None if the evidence is impossible. `states` must be what the plan was made for."""
        semiring = MAX_SUM if query.goal is _BEST and not plan.graph.sums_first else SUM_PRODUCT
        result = self._run_in(semiring, plan, query, states, potentials)
        if result.log_total == -math.inf:  # Zeros are exact in every arithmetic.
            return None
        if result.error_bound == math.inf and query.goal is Goal.DRAWS:
            # Only a pass back can bound the excess, and it takes far less time than logarithms do.
            result.error_bound = self._run_in(SUM_PRODUCT, plan, Query(), states, potentials).error_bound
        if result.error_bound != -math.inf and result.log_total <= least_trusted_total(result.error_bound):
            return self._run_in(LOG_SUM, plan, query, states, potentials)
        return result

    def brief_derivatives(
        self, plan: Plan, query: Query, states: np.ndarray, potentials: Potentials, found: np.ndarray
    ) -> bool:
        """Fill a column of zeros for each state of the wanted variable, if all the passes are brief and none clamps."""
        if not (plan.is_direct and query.wanted and query.passes * plan.seconds <= self._brief):
            return False
        tables, states, flat = potentials.tables(SUM_PRODUCT), states.copy(), found.ravel()
        for state in range(query.passes):
            states[query.wanted[0]], column = state, flat[state:]
            if self.direct.add_derivatives(SUM_PRODUCT, plan, tables, states, query.log_unit, column, query.passes):
                return False
        return True

    def check_time(self, plan: Plan, query: Query, semiring: Semiring = SUM_PRODUCT) -> None:
        """Refuse a pass, or all the passes that a request needs, if that is predicted to take over `max_hours`."""
        runs = query.passes + math.ceil(query.later_draws / max(query.draws, 1))
        seconds = runs * _predicted_seconds(plan, query, semiring)
        if seconds <= self._limit:
            return
        if semiring is LOG_SUM:
            reason = "Its numbers span more than floats can hold, so it needs logarithms, which are far slower."
        elif query.passes > 1:
            reason = f"It takes {query.passes:,} passes, one for each state of the target."
        else:
            reason = (
                f"It makes {query.draws + query.later_draws:,} draws." if query.draws else "It runs as one program."
            )
        raise too_long(seconds, self._limit, len({task.actor for task in plan.schedule.tasks}), reason)

    def close(self) -> None:
        """Stop the workers and free their memory. A later run starts anew."""
        self.is_closed = True
        self.direct.release()
        self.workers.close()

    def _run_in(
        self, semiring: Semiring, plan: Plan, query: Query, states: np.ndarray, potentials: Potentials
    ) -> Result:
        if plan.is_direct and plan.seconds * (costs.LOG_SLOWDOWN if semiring is LOG_SUM else 1) <= self._brief:
            if query.passes > 1:
                self.check_time(plan, query, semiring)
            if query.goal is _BELIEFS:
                return self.direct.beliefs(semiring, plan, potentials.tables(semiring), states)
            if semiring is MAX_SUM and not query.draws:
                return self.direct.best(plan, potentials.tables(semiring), states)
            if semiring is MAX_SUM:
                return self.direct.ranked(plan, potentials.tables(semiring), states, query.draws)
            if query.goal is Goal.DERIVATIVES:
                return self.direct.derivatives(semiring, plan, potentials.tables(semiring), states, query.log_unit)
            # Interpreted, a direct program takes other methods, which would give other draws for the same seed.
            is_compiled_draw = query.goal is Goal.DRAWS and not jit.interpreting.get()
            if is_compiled_draw and _predicted_seconds(plan, query, semiring) <= self._brief:
                return self.direct.draws(semiring, plan, potentials.tables(semiring), states, query.draws, query.seed)
        self.direct.release()
        job = Job(query.goal, semiring, states, query.draws, query.seed, query.log_unit)
        if journal := current_journal.get():
            from rayjt.runtime.saved_pass import run_saved

            check_time = functools.partial(self.check_time, plan, query, semiring)
            return run_saved(journal, self.workers, plan, job, potentials, check_time)
        self.check_time(plan, query, semiring)
        return self.workers.run(plan, job, potentials.tables(semiring))


def _predicted_seconds(plan: Plan, query: Query, semiring: Semiring) -> float:
    seconds = plan.seconds * (costs.LOG_SLOWDOWN if semiring is LOG_SUM else 1)
    if query.goal is not Goal.DRAWS:
        return seconds
    # Draws need no pass back, but a subtree below the top may go forward twice.
    seconds *= min(len((plan.inner or plan).subtrees), 2) / costs.PASSES
    for subtree in plan.subtrees:
        # Every slice of a shard bids for every case, and the n-th wins about one case in n from those before it.
        slices = subtree.slices / subtree.shards
        case_seconds = costs.BID_SECONDS * slices + costs.DRAW_SECONDS * len(subtree.names) * (1 + math.log(slices))
        seconds += query.draws * case_seconds * max(subtree.shards / plan.machines.workers, 1)
    return seconds
