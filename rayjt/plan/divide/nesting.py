"""Nested divisions: a few slices of the uncut tree, each of which one worker runs in blocks.

A slice that runs as one program keeps every table for its pass back, which in a wide model is twenty times its widest.
Divided around its own runs, it keeps only the messages between them, and its steps stay in the cache. So far fewer
slices fit it into memory, far less work is repeated, and no message leaves the worker that made it.
"""

import contextvars
import math
from collections.abc import Iterator

from rayjt.plan import costs
from rayjt.plan.divide.cuttings import Cutting, around_runs
from rayjt.plan.divide.schedule import schedule
from rayjt.plan.divide.slice_costs import slice_seconds
from rayjt.plan.divide.slicing import annealed_further, ever_finer
from rayjt.plan.divide.subtrees import InnerDivision, Subtree
from rayjt.plan.divide.trials import Candidate, Trial, by_merit, try_out
from rayjt.plan.hypergraph import cut
from rayjt.plan.journal import current_journal
from rayjt.plan.resources import Effort, Machines
from rayjt.plan.search.search import BEYOND_HOPE

#: At best, a tree in blocks takes this share of its time as one program.
LEAST_SHARE = 0.4
#: A worker's memory must hold this many of a slice's widest tables for a trial to be worth while.
_FEWEST_HELD = 2
#: More slices are given up once, shared out perfectly, they would take this share of the best time.
_NO_GAIN = 0.9
#: Blocks that multiply a slice's work by less than this repeat next to nothing.
_NOTHING_REPEATED = 1.2
#: The tree of the best slices is annealed once more, for this share of their time.
_LAST_ROUND_SHARE = 1 / 6


def nested_trials(uncut: Subtree, machines: Machines, effort: Effort, to_beat: float) -> list[Trial]:
    """The best nested division, if any may take less than `to_beat` seconds."""
    trials = sorted(_with_ever_more_slices(uncut, machines, effort, to_beat), key=by_merit)[:1]
    if trials and trials[0].price < to_beat and effort.factor:
        (subtree,), seconds = trials[0].result.subtrees, _LAST_ROUND_SHARE * trials[0].price
        trials += _trial(annealed_further(subtree, effort, seconds), machines)
    return trials


def _with_ever_more_slices(uncut: Subtree, machines: Machines, effort: Effort, to_beat: float) -> Iterator[Trial]:
    """Until they repeat too much, or have no wide tables left."""
    room, workers = machines.memory / machines.workers_per_node, machines.workers
    to_beat = min(to_beat, BEYOND_HOPE * effort.limit / workers)
    for subtree in ever_finer(uncut, workers, effort):
        widest, least = subtree.tree.entries.max(), LEAST_SHARE * subtree.tree.seconds
        if widest <= costs.BLOCK_ENTRIES or subtree.slices * least / workers > to_beat:
            return
        if least > to_beat or _FEWEST_HELD * costs.ENTRY_BYTES * widest > room:
            continue
        for trial in _trial(subtree, machines):
            yield trial
            (nested,), to_beat = trial.result.subtrees, min(to_beat, trial.price)
            # An inner division that repeats work was short of memory, which further slices will mend.
            is_roomy = nested.multiply_adds < _NOTHING_REPEATED * subtree.multiply_adds
            if is_roomy and nested.slices * slice_seconds(nested) / workers > _NO_GAIN * to_beat:
                return


def _trial(uncut: Subtree, machines: Machines) -> list[Trial]:
    """Of these slices in blocks; or none, if those do not fit."""
    nested = with_inner_division(uncut, machines.memory / machines.workers_per_node)
    candidate = Candidate(Cutting([nested], nested.tree.rank), machines, machines.workers)
    return [try_out(candidate, Effort(factor=0.0))] if nested.inner else []


def with_inner_division(uncut: Subtree, memory: float) -> Subtree:
    """Divide a slice of an uncut tree around its runs, if that fits one worker's `memory`."""
    return uncut._replace(inner=_unsaved().run(_around_runs, uncut, memory))


def rescheduled(subtrees: list[Subtree], memory: float) -> InnerDivision:
    """An inner division whose subtrees were stored."""
    return InnerDivision(subtrees, _unsaved().run(schedule, subtrees, lone_worker(memory)), memory)


def lone_worker(memory: float) -> Machines:
    return Machines((0,), memory)


def _unsaved() -> contextvars.Context:
    """A checkpoint holds whole slices, so their inner messages are planned as if there were none."""
    context = contextvars.copy_context()
    context.run(current_journal.set, None)
    return context


def _around_runs(uncut: Subtree, memory: float) -> InnerDivision | None:
    hypergraph, worker, best, least = cut(uncut.hypergraph, uncut.free), lone_worker(memory), None, math.inf
    for cutting in around_runs(hypergraph, uncut.tree, costs.BLOCK_ENTRIES, worker):
        trial = try_out(Candidate(cutting, worker, 1), Effort(factor=0.0))
        if trial.price < least:
            best, least = InnerDivision(*trial.result, memory), trial.price
        elif best:
            break
    return best
