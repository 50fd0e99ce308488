"""Slicing: fix some of a subtree's variables, so that it fits in memory and splits evenly among workers.

The subtree then runs once for each assignment of them. Steps that have a sliced variable shrink, and all the others are
repeated, so the art is to find variables that are in nearly every heavy step (Gray and Kourtis 2021). The tree is
annealed again after each choice, which lets it reshape itself around the slices.
"""

import math
from collections.abc import Iterator

import numpy as np

from rayjt import jit
from rayjt.plan.costs import (
    CACHE_BYTES,
    FRESH_BYTE_SECONDS,
)
from rayjt.plan.divide.candidates import candidates, thriftiest
from rayjt.plan.divide.slice_costs import slice_seconds, working_bytes
from rayjt.plan.divide.subtrees import Subtree
from rayjt.plan.hypergraph import cut
from rayjt.plan.resources import Effort
from rayjt.plan.search.anneal import anneal, sweep_seconds
from rayjt.plan.search.saved_rounds import saved_round
from rayjt.plan.search.tree import tree_of

#: On its way to the caches, slicing shrinks the tables by the first factor at a time, and may multiply the time by the
#: second before it is given up.
_STRIDE, _DETOUR = 1.2, 1.5
#: Annealing cannot bring back work that is this far beyond the limit.
_HOPELESS = 100
#: The most sweeps after one change of slices, at effort 1, and the fewest that achieve anything.
_MOST_SWEEPS, _FEWEST_SWEEPS = 10_000, 30
#: A tree that was good before its last slice needs only this share of a search's heat. More would melt it.
_HEAT = 0.45
#: One change of slices is annealed for this share of the time that it would cost.
_ROUND_SHARE = 1 / 4
#: A retrial may use this many times the memory of the best so far.
_SLACK = 1.5
#: Choices are not taken back once the time is within this factor of a perfect split.
_NEARLY_IDEAL = 1.1
#: Slices a worker: at the first count a slice that does not help ends the search for an even load, at the second any.
_ENOUGH_SLICES, _MOST_SLICES = 4, 16
#: The weight of the total work beside the time, so that cores are not spent on a gain too small to notice.
_WORK_EXPONENT = 0.25
_PROGRESS_SECONDS = 0.5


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
    """With one more sliced variable each time: the one that saves most memory for the time that it costs."""
    slicer = _Slicer(workers, effort)
    while (variable := thriftiest(subtree, math.inf, workers)) is not None:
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
        tree = min(tree, saved_round(lambda: anneal(*arguments, _HEAT), *arguments), key=lambda either: either.seconds)
    return subtree._replace(tree=tree)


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
            if (variable := thriftiest(subtree, excess)) is None:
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
