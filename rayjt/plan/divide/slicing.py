"""Slicing: fix some of a subtree's variables, so that it fits in memory and splits evenly among workers.

The subtree then runs once for each assignment of them. Steps that have a sliced variable shrink, and all the others are
repeated, so the art is to find variables that are in nearly every heavy step (Gray and Kourtis 2021). The tree is
annealed again after each choice, which lets it reshape itself around the slices.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rayjt import jit
from rayjt.kernel.program import STREAM_SMALL
from rayjt.plan.costs import (
    CACHE_BYTES,
    ENTRY_BYTES,
    FRESH_BYTE_SECONDS,
    LEAST_WIDE,
    MESSAGE_ENTRY_SECONDS,
    SLICE_SECONDS,
    block_pace,
)
from rayjt.plan.divide.subtrees import Subtree
from rayjt.plan.hypergraph import cut
from rayjt.plan.lower.steps import COMPLETE, list_steps
from rayjt.plan.outputs import marginals_of
from rayjt.plan.resources import Effort
from rayjt.plan.search.anneal import anneal, sweep_seconds
from rayjt.plan.search.saved_rounds import saved_round
from rayjt.plan.search.tree import tree_of

#: Beyond this many entries, positions in an arena would overflow.
_MOST_PLACED = 2**60
#: A slice that keeps more entries than this is no block, however narrow: they have left the caches by the pass back.
_MOST_IN_BLOCK = 4 * CACHE_BYTES / ENTRY_BYTES
#: On its way to the caches, slicing shrinks the tables by the first factor at a time, and may multiply the time by the
#: second before it is given up.
_STRIDE, _DETOUR = 1.2, 1.5
#: Annealing cannot bring back work that is this far beyond the limit.
_HOPELESS = 100
#: The most sweeps after one change of slices, at effort 1, and the fewest that achieve anything.
_MOST_SWEEPS, _FEWEST_SWEEPS = 10_000, 30
#: One change of slices is annealed for this share of the time that it would cost.
_ROUND_SHARE = 1 / 4
#: Shrinking a slice by more than this times what is needed earns no credit; nor may a retrial use more memory than so.
_SLACK = 1.5
#: Every slice counts as at least this much extra work, so that among free ones the greatest saving wins.
_LEAST_LOG_WORK = 0.01
#: Choices are not taken back once the time is within this factor of a perfect split.
_NEARLY_IDEAL = 1.1
#: Slices a worker: at the first count a slice that does not help ends the search for an even load, at the second any.
_ENOUGH_SLICES, _MOST_SLICES = 4, 16
#: The weight of the total work beside the time, so that cores are not spent on a gain too small to notice.
_WORK_EXPONENT = 0.25
_PROGRESS_SECONDS = 0.5


def message_entries(subtree: Subtree) -> float:
    """The entries of one slice's messages, from the children and to the parent."""
    return float(subtree.tree.entries[subtree.message_leaves].sum() + subtree.tree.entries[-1])


def slice_seconds(subtree: Subtree) -> float:
    """One slice, forward and back."""
    if subtree.inner:
        return subtree.inner.schedule.seconds
    tree, steps = subtree.tree, subtree.tree.seconds
    if subtree.sliced and (pace := block_pace(float(tree.entries.max()))) < 1 and tree.stored <= _MOST_IN_BLOCK:
        inputs, leaves = tree.entries[tree.merges], len(tree.merges) + 1
        is_streamed = (inputs.min(axis=1) <= STREAM_SMALL) & (tree.entries[leaves:] >= LEAST_WIDE)
        steps -= (1 - pace) * float(tree.times[leaves:] @ is_streamed)
    return steps + SLICE_SECONDS + 2 * MESSAGE_ENTRY_SECONDS * message_entries(subtree)


def working_bytes(subtree: Subtree) -> float:
    """What a worker needs to run one slice."""
    if subtree.inner:
        return subtree.inner.schedule.peak_bytes
    tree, entries = subtree.tree, subtree.tree.stored
    if entries < _MOST_PLACED:
        variables = np.flatnonzero(tree.rank)
        outputs = marginals_of(variables, np.zeros_like(variables), np.zeros(len(variables) + 1, np.int64))
        sizes, is_message = subtree.hypergraph.sizes, subtree.message_nodes()
        entries = list_steps(tree, sizes, tree.rank, outputs, is_message, False, COMPLETE).arena_size
    return ENTRY_BYTES * entries


def fit(subtree: Subtree, memory: float, workers: int, effort: Effort) -> Subtree:
    """Slice until a slice fits in `memory`, and then while that shortens the time on `workers`.

    It gives up, and returns a subtree that does not fit, once the work is far beyond the limit.
    """
    if subtree.inner:
        return subtree
    slicer, ideal, most = _Slicer(workers, effort), _elapsed(subtree, 1) / workers, _HOPELESS * effort.limit
    subtree = slicer.shrink(subtree, memory, most)
    if working_bytes(subtree) > memory:
        return subtree
    best = slicer.spread(slicer.towards_caches(subtree), memory)
    # An early choice may be a poor one for the tree that has formed since: take each back in turn.
    memory = min(memory, max(_SLACK * working_bytes(best), CACHE_BYTES))
    for variable in best.sliced if effort.factor else ():
        loss = _elapsed(best, workers) - _NEARLY_IDEAL * ideal
        if variable in best.sliced and slicer.spent < slicer.deserved(loss) / 2:
            subtree = slicer.reslice(best, tuple(other for other in best.sliced if other != variable))
            subtree = slicer.spread(slicer.shrink(subtree, memory, most), memory)
            if _elapsed(subtree, workers) < _elapsed(best, workers) and working_bytes(subtree) <= memory:
                best = subtree
    return best


def ever_finer(subtree: Subtree, workers: int, effort: Effort) -> Iterator[Subtree]:
    """With one more sliced variable each time: the one that saves most memory for the work that it repeats."""
    slicer = _Slicer(workers, effort)
    while (variable := _thriftiest(subtree, math.inf)) is not None:
        yield (subtree := slicer.reslice(subtree, (*subtree.sliced, variable)))


def annealed_further(subtree: Subtree, effort: Effort, seconds: float) -> Subtree:
    """With the same slices, and about so many seconds of annealing at effort 1."""
    most = min(effort.longest, _MOST_SWEEPS * sweep_seconds(subtree.tree))
    return resliced(subtree, subtree.sliced, effort.factor * min(seconds, most))


def resliced(subtree: Subtree, sliced: tuple[int, ...], search_seconds: float = 0.0, seed: int = 0) -> Subtree:
    """The subtree with just these variables sliced, annealed for that long."""
    jit.expect(math.inf)  # However small the tree, its slices may multiply the work and the search without bound.
    subtree = subtree._replace(sliced=sliced, inner=None)
    free = subtree.free
    hypergraph, kept = cut(subtree.hypergraph, free), subtree.kept[free[subtree.kept]]
    tree = tree_of(hypergraph, subtree.tree.merges, kept)
    if search_seconds > 0:
        arguments = hypergraph, tree, search_seconds, seed, kept
        tree = min(tree, saved_round(lambda: anneal(*arguments), *arguments), key=lambda either: either.seconds)
    return subtree._replace(tree=tree)


class Candidates(NamedTuple):
    """The variables that may be sliced next, and the factors by which each would change two costs."""

    variables: np.ndarray
    #: The time of all slices together: 1 if every step has the variable, and its number of states if none has.
    work: np.ndarray
    #: The memory of one slice.
    memory: np.ndarray


def candidates(subtree: Subtree) -> Candidates:
    tree, leaves = subtree.tree, len(subtree.tree.merges) + 1
    # `tree.variables` lists the variables of each node in turn. For each place in it: the node, and which variable.
    node_at = np.repeat(np.arange(len(tree.own)), tree.last - tree.own)
    variables, variable_at = np.unique(tree.variables, return_inverse=True)
    highest = np.zeros(len(variables), np.int64)
    highest[variable_at] = node_at  # Parents come last, and the last assignment stays.
    # A variable is eliminated by the step above its highest table, unless that is the root or its only table.
    parents = tree.parents()
    goes_higher = np.where(highest < leaves, np.bincount(variable_at) > 1, parents[highest] != highest)
    last_step = np.where(goes_higher, parents[highest], highest)

    seconds_with = np.bincount(variable_at, tree.times[node_at]) + tree.times[last_step] * goes_higher
    repeated_share = np.maximum(1 - seconds_with / slice_seconds(subtree), 0)
    # A leaf that sums variables of its own is loaded whole first.
    entries = np.maximum(tree.entries, tree.work * (tree.own < tree.first))
    shrunk_share = np.bincount(variable_at, entries[node_at]) / entries.sum()

    sizes = subtree.hypergraph.sizes[variables]
    # Slices are combined last of all, by the root's operation. So under a maximum, no summed variable can be sliced.
    allowed = (sizes > 1) & (tree.maximises[last_step] == tree.maximises[-1])
    work, memory = 1 + (sizes - 1) * repeated_share, 1 - (1 - 1 / sizes) * shrunk_share
    return Candidates(variables[allowed], work[allowed], memory[allowed])


def longest_lifetime(subtree: Subtree) -> float:
    """The largest share of the time that is in steps which all have one variable that may be sliced."""
    variables, work, _ = candidates(subtree)
    return float((1 - (work - 1) / (subtree.hypergraph.sizes[variables] - 1)).max(initial=0.0))


def _thriftiest(subtree: Subtree, excess: float) -> int | None:
    """The variable that saves most memory for its extra work, where a slice takes `excess` times too much."""
    choices = candidates(subtree)
    saving = np.log(np.minimum(1 / choices.memory, _SLACK * excess))
    price = (np.log(choices.work) + _LEAST_LOG_WORK) / np.maximum(saving, np.finfo(float).eps)
    return int(choices.variables[np.argmin(price)]) if len(price) else None


def _elapsed(subtree: Subtree, workers: int) -> float:
    """The time until the busiest worker has run its slices."""
    return -(-subtree.slices // workers) * slice_seconds(subtree)


def _burden(subtree: Subtree, workers: int) -> float:
    return float(_elapsed(subtree, workers) * _elapsed(subtree, 1) ** _WORK_EXPONENT)


class _Slicer:
    """Changes a subtree's slices, and anneals for a share of the time that each change would cost."""

    def __init__(self, workers: int, effort: Effort) -> None:
        self.workers, self.effort = workers, effort
        self.spent, self.rounds = 0.0, 0

    def deserved(self, loss: float) -> float:
        """The annealing that is worth its while against a loss of this many seconds."""
        return self.effort.factor * min(loss, self.effort.longest)

    def reslice(self, subtree: Subtree, sliced: tuple[int, ...]) -> Subtree:
        changed = resliced(subtree, sliced)
        loss, sweep = abs(_elapsed(changed, 1) - _elapsed(subtree, 1)) / self.workers, sweep_seconds(changed.tree)
        seconds = min(_ROUND_SHARE * self.deserved(loss), self.effort.factor * _MOST_SWEEPS * sweep)
        if seconds < _FEWEST_SWEEPS * sweep or self.spent > self.deserved(math.inf):
            return changed
        self.spent, self.rounds = self.spent + seconds, self.rounds + 1
        if self.effort.progress and self.spent > _PROGRESS_SECONDS:
            expected = max(self.deserved(_elapsed(changed, self.workers)), self.spent + seconds)
            self.effort.progress("slice", self.spent, expected)
        return resliced(subtree, sliced, seconds, self.rounds)

    def shrink(self, subtree: Subtree, memory: float, most: float) -> Subtree:
        """Take the most memory saved for the extra work, until a slice fits or the work exceeds `most` seconds."""
        while (excess := working_bytes(subtree) / max(memory, 1)) > 1 and _elapsed(subtree, 1) < most:
            if (variable := _thriftiest(subtree, excess)) is None:
                break
            subtree = self.reslice(subtree, (*subtree.sliced, variable))
        return subtree

    def towards_caches(self, subtree: Subtree) -> Subtree:
        """Slice towards the size of the caches, and keep the quickest seen, counting the first touch of its memory."""
        greedy, most = _Slicer(self.workers, self.effort.without_annealing()), _DETOUR * _elapsed(subtree, 1)
        seen: list[tuple[float, int, Subtree]] = []
        while True:
            needed = working_bytes(subtree)
            seen.append((_elapsed(subtree, 1) / self.workers + FRESH_BYTE_SECONDS * needed, len(seen), subtree))
            is_done = needed <= CACHE_BYTES / 2 or len(subtree.kept)
            if is_done or (smaller := greedy.shrink(subtree, needed / _STRIDE, most)) is subtree:
                return min(seen)[-1]
            subtree = smaller

    def spread(self, subtree: Subtree, memory: float) -> Subtree:
        """Add the cheapest slices until the workers are evenly loaded, and keep the best count seen."""
        best, workers = subtree, self.workers
        while workers > 1 and subtree.slices % workers and subtree.slices < _MOST_SLICES * workers:
            variables, work, _ = candidates(subtree)
            if not len(variables):
                break
            sizes = subtree.hypergraph.sizes[variables]
            slices = float(subtree.slices) * sizes
            # With too few slices still, a variable is priced as if enough more like it had to follow.
            with_followers, idleness = work ** (np.log(workers) / np.log(sizes)), np.ceil(slices / workers) / slices
            price = np.where(slices < workers, with_followers, work * idleness * workers)
            subtree = self.reslice(subtree, (*subtree.sliced, int(variables[np.argmin(price)])))
            if _burden(subtree, workers) < _burden(best, workers) and working_bytes(subtree) <= memory:
                best = subtree
            elif subtree.slices > _ENOUGH_SLICES * workers or _elapsed(subtree, 1) > workers * _elapsed(best, workers):
                break
        return best
