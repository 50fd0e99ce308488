"""Dividing a tree among workers and within a memory budget: by slices, by subtrees, or by both.

A *trial* takes one way to cut the tree, slices each subtree to fit a worker's memory, and plays the schedule out.
Trials with greedy slices are cheap, and those that anneal after every slice are not. So the search goes in stages:

1. Try the uncut tree with greedy slices. That settles a job whose work lies in one clique.
2. Try ever more cuts with greedy slices, for as long as they help.
3. Try the uncut tree and the best of those cuts again, with annealing, unless the job is hopeless.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rayjt.model.errors import TooLarge
from rayjt.plan.costs import ENTRY_BYTES
from rayjt.plan.divide.schedule import Schedule, schedule
from rayjt.plan.divide.slicing import fit, slice_seconds, working_bytes
from rayjt.plan.divide.subtrees import Subtree, centred, narrow_cuts, split, summing_tops, whole
from rayjt.plan.hypergraph import Hypergraph
from rayjt.plan.resources import Effort, Machines
from rayjt.plan.search.search import BEYOND_HOPE, HOPEFUL_SECONDS, is_beyond_hope, needs_too_many_slices
from rayjt.plan.search.tree import Tree
from rayjt.report.text import format_size

#: A long job runs as tasks of about this length, so that workers stay level and a lost one costs little.
_TASK_SECONDS, _MOST_TASKS = 0.5, 4096
#: A search follows when greedy slices are this far from a perfect split, as a ratio and in seconds.
_GOOD_ENOUGH, _WORTH_SEARCH = 1.1, 0.5
#: Subtrees that slices must shrink by more than this are too few to be worth a trial, if more can be had.
_MOST_SHRINKING = 4
#: Each trial has this many times the subtrees of the one before, and costs about this much for each of them.
_MORE_SUBTREES, _TRIAL_SECONDS = 1.5, 0.01
#: More cuts are given up after this many trials in a row that leave this share of the time.
_MOST_STALE, _STALE = 2, 0.95
#: Annealing seldom makes up for starting this far behind.
_LONG_SHOT = 8
#: The effort after each slice, in the short trial of a job that looks hopeless.
_LIGHT_EFFORT = 0.03
#: A subtree with less than this share of the average one's time is not worth sharing among workers.
_LIGHT = 0.2
#: A division that turns out not to fit is sliced again, this many times at most, for this much more than its excess.
_REFITS, _OVERSHOOT = 3, 1.2


class Partition(NamedTuple):
    subtrees: list[Subtree]
    schedule: Schedule


class _Candidate(NamedTuple):
    """Subtrees before any slicing, the workers to fit them to, and how many of those share each heavy subtree."""

    subtrees: list[Subtree]
    machines: Machines
    ways: int


class _Trial(NamedTuple):
    candidate: _Candidate
    result: Partition
    #: The predicted seconds, or infinity if the result does not fit in memory.
    price: float


def partition(hypergraph: Hypergraph, tree: Tree, machines: Machines, effort: Effort) -> Partition:
    """The quickest division found that fits. Raises `TooLarge` if none does."""
    uncut, ideal = whole(hypergraph, tree), tree.seconds / machines.workers
    if needs_too_many_slices(tree, machines.memory * len(set(machines.nodes)), effort.limit):
        raise _does_not_fit(uncut, machines)
    best = _try(_Candidate([uncut], machines, machines.workers), effort.without_annealing())
    if best.price > max(_GOOD_ENOUGH * ideal, ideal + _WORTH_SEARCH):
        choices = _choices_of_workers(uncut, machines)
        finalists = [best, *(_try(_Candidate([uncut], m, m.workers), effort.without_annealing()) for m in choices[1:])]
        finalists += _best_cuts(hypergraph, tree, choices, effort)
        finalists.sort(key=_price)
        best = finalists[0]
        if not is_beyond_hope(tree, effort) or _shows_promise(best, effort.limit / machines.workers, effort):
            best = _annealed(finalists, ideal, effort)
    if best.result.schedule.peak_bytes > machines.memory:
        raise _does_not_fit(uncut, machines)
    return best.result


def _does_not_fit(uncut: Subtree, machines: Machines) -> TooLarge:
    return TooLarge(
        f"The model needs {format_size(working_bytes(uncut))} of memory for its tables. No way was found to slice "
        f"it into the budget of {format_size(machines.memory)} within the time limit. Raise --memory or --effort."
    )


def _choices_of_workers(uncut: Subtree, machines: Machines) -> list[Machines]:
    """All the workers and, where memory is short, one on each node: with all its memory, that one may beat them."""
    if machines.workers_per_node == 1 or working_bytes(uncut) * machines.workers_per_node <= machines.memory:
        return [machines]
    return [machines, machines._replace(nodes=tuple(sorted(set(machines.nodes))))]


def _best_cuts(hypergraph: Hypergraph, tree: Tree, choices: list[Machines], effort: Effort) -> list[_Trial]:
    """Stage 2. Gives the best trial, or none if the tree cannot be cut."""
    trials: list[_Trial] = []
    ideal, price, stale = tree.seconds / choices[0].workers, math.inf, 0
    for subtrees in _cuttings(hypergraph, centred(hypergraph, tree, bool(effort.factor)), choices[0]):
        # Either subtrees run side by side, a worker each, or all the workers share each heavy one.
        candidates = [_Candidate(subtrees, m, ways) for m in choices for ways in sorted({1, m.workers})]
        trials += [_try(candidate, effort.without_annealing()) for candidate in candidates]
        before, price = price, min(map(_price, trials))
        stale = stale + 1 if _STALE * before < price < math.inf else 0
        if price < max(_GOOD_ENOUGH * ideal, _TRIAL_SECONDS * len(subtrees)) or stale == _MOST_STALE:
            break
    return sorted(trials, key=_price)[:1]


def _shows_promise(trial: _Trial, limit: float, effort: Effort) -> bool:
    """Whether a trial comes near the limit, at once or with a little annealing after each of its slices."""
    if trial.price > limit and effort.factor:
        light = effort._replace(factor=_LIGHT_EFFORT * effort.factor, longest=HOPEFUL_SECONDS / _LIGHT_EFFORT)
        trial = _try(trial.candidate, light)
    return trial.price <= BEYOND_HOPE * limit


def _annealed(finalists: list[_Trial], ideal: float, effort: Effort) -> _Trial:
    """Stage 3. The finalists come best first."""
    best = finalists[0]
    for trial in finalists:
        if trial.price <= _LONG_SHOT * finalists[0].price:
            # No more search than there is time left to gain.
            longest = min(effort.longest, max(best.price - ideal, 0) / 2)
            best = min(best, _try(trial.candidate, effort._replace(longest=longest)), key=_price)
    return best


def _price(trial: _Trial) -> float:
    return trial.price


def _cuttings(hypergraph: Hypergraph, tree: Tree, machines: Machines) -> Iterator[list[Subtree]]:
    """The tree in ever more subtrees, for as long as their messages fit in half the memory."""
    tops, message_bytes, tried = {len(tree.entries) - 1}, 0.0, 1
    due = max(ENTRY_BYTES * tree.stored / machines.memory / _MOST_SHRINKING, 2)
    # A summed variable can be sliced only in a subtree that maximises nothing, so heavy sums get subtrees first.
    sums = summing_tops(tree, machines.memory / machines.workers_per_node)
    for top in itertools.islice(itertools.chain(sums, narrow_cuts(tree)), _MOST_TASKS // machines.workers):
        if top in tops:
            continue
        message_bytes += ENTRY_BYTES * tree.entries[top]
        if message_bytes > machines.memory / 2:
            if top not in sums:
                break
            message_bytes -= ENTRY_BYTES * tree.entries[top]
            continue
        tops.add(top)
        if len(tops) >= due or [top] == sums[-1:]:
            due, tried = _MORE_SUBTREES * len(tops), len(tops)
            yield split(hypergraph, tree, sorted(tops))
    if len(tops) > tried:
        yield split(hypergraph, tree, sorted(tops))


def _try(candidate: _Candidate, effort: Effort) -> _Trial:
    """Slice each subtree to a worker's share of the memory that the messages leave, and play the schedule out."""
    subtrees, machines, ways = candidate
    messages = [ENTRY_BYTES * float(subtree.tree.entries[-1]) for subtree in subtrees[:-1]]
    memory = (machines.memory - sum(messages)) / machines.workers_per_node - 2 * max(messages, default=0)
    times = np.array([slice_seconds(subtree) for subtree in subtrees])
    efforts = [effort._replace(longest=effort.longest * share) for share in (times / times.sum()).tolist()]
    own_ways = np.where(times > _LIGHT * times.mean(), ways, 1).tolist()
    for _ in range(_REFITS):
        subtrees = [
            _sharded(subtree, memory, sharers, len(subtrees) == 1, own_effort)
            for subtree, sharers, own_effort in zip(subtrees, own_ways, efforts)
        ]
        placed = schedule(subtrees, machines)
        # Shards can send more than one whole message between them, which shows only now.
        memory -= _OVERSHOOT * (placed.peak_bytes - machines.memory) / machines.workers_per_node
        if placed.peak_bytes <= machines.memory or memory <= 0 or len(subtrees) == 1:
            break
    return _Trial(candidate, Partition(subtrees, placed), placed.price(machines))


def _sharded(subtree: Subtree, memory: float, ways: int, is_alone: bool, effort: Effort) -> Subtree:
    subtree = fit(subtree, memory, ways, effort)
    if is_alone:
        seconds = min(subtree.slices * slice_seconds(subtree), effort.limit)
        ways *= max(1, min(int(seconds / ways / _TASK_SECONDS), _MOST_TASKS // ways))
    return subtree._replace(shards=min(subtree.slices, ways))
