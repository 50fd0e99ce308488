"""Slicing: fix some of a region's variables, so that it fits in memory and splits evenly among workers.

The tree is annealed again after each variable is chosen, which lets it reshape itself around the slices.
"""

import math

import numpy as np

from rayjt.plan.anneal import anneal
from rayjt.plan.costs import CACHE_BYTES, FRESH_BYTE_SECONDS, MESSAGE_ENTRY_SECONDS, SLICE_SECONDS
from rayjt.plan.regions import Region
from rayjt.plan.simplify import cut
from rayjt.plan.steps import COMPLETE, list_steps, marginals_of
from rayjt.plan.tree import tree_of

#: Besides its place in the arena, a message is copied and rescaled on its way in or out.
_MESSAGE_COPIES = 3
_ROUNDS = 12


def free_in(region: Region) -> np.ndarray:
    free = np.zeros(len(region.structure.sizes), bool)
    free[region.structure.variables] = True
    free[list(region.sliced)] = False
    return free


def message_entries(region: Region) -> float:
    """The entries of one slice's messages, from the children and to the parent."""
    return float(region.tree.entries[region.message_leaves].sum() + region.tree.entries[-1])


def slice_seconds(region: Region) -> float:
    """One slice, forward and back."""
    return region.tree.seconds + SLICE_SECONDS + 2 * MESSAGE_ENTRY_SECONDS * message_entries(region)


def working_bytes(region: Region) -> float:
    """What a worker needs to run one slice."""
    tree, entries = region.tree, region.tree.stored
    if entries < 2**60:
        free, is_message = free_in(region), region.sources < 0
        variables = np.flatnonzero(free)
        outputs = marginals_of(variables, np.zeros_like(variables), np.zeros_like(variables))
        rank = np.zeros(len(free), np.int64)
        entries = list_steps(tree, region.structure.sizes, free, rank, outputs, is_message, False, COMPLETE).arena_size
    return 8.0 * (entries + _MESSAGE_COPIES * message_entries(region))


def fit(region: Region, memory: float, workers: int, search_seconds: float, limit: float) -> Region:
    """Slice until a slice fits in `memory`, and then while that shortens the time on `workers`.

    It gives up, and returns a region that does not fit, once the work is far beyond `limit` core-seconds.
    """
    rounds = _Rounds(search_seconds / _ROUNDS)
    region = _shrink(region, memory, rounds, limit)
    if working_bytes(region) > memory:
        return region
    best = region = _spread(_thrifty(region, workers, rounds, limit), memory, workers, rounds)
    memory = min(memory, max(1.5 * working_bytes(best), CACHE_BYTES))
    # An early choice may be a poor one for the tree that has formed since: take each back in turn.
    for variable in best.sliced if search_seconds else ():
        if variable in best.sliced and _span(best, workers) > 1.05 * rounds.least / workers:
            region = rounds.resliced(best, tuple(other for other in best.sliced if other != variable))
            region = _spread(_shrink(region, memory, rounds, limit), memory, workers, rounds)
            if _span(region, workers) < _span(best, workers) and working_bytes(region) <= memory:
                best = region
    return best


class _Rounds:
    """Re-slices regions, with a spell of annealing each time."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.count, self.least = seconds, 0, math.inf

    def resliced(self, region: Region, sliced: tuple[int, ...]) -> Region:
        self.least, self.count = min(self.least, _span(region, 1)), self.count + 1
        return resliced(region, sliced, self.seconds * (self.count <= 4 * _ROUNDS), self.count)


def resliced(region: Region, sliced: tuple[int, ...], search_seconds: float = 0.0, seed: int = 0) -> Region:
    region = region._replace(sliced=sliced)
    free = free_in(region)
    structure, kept = cut(region.structure, free), region.kept[free[region.kept]]
    tree = tree_of(structure, region.tree.merges, kept)
    if search_seconds > 0:
        tree = min(tree, anneal(structure, tree, search_seconds, seed, kept), key=lambda either: either.seconds)
    return region._replace(tree=tree)


def _span(region: Region, workers: int) -> float:
    return -(-region.slices // workers) * slice_seconds(region)


def _shrink(region: Region, memory: float, rounds: _Rounds, limit: float) -> Region:
    while (excess := working_bytes(region) / max(memory, 1)) > 1 and _span(region, 1) < 100 * limit:
        variables, work, stored = _effects(region)
        if not len(variables):
            break
        gain = np.log(np.minimum(1 / stored, 1.5 * excess))
        choice = int(variables[np.argmin((np.log(work) + 0.01) / np.maximum(gain, 1e-12))])
        region = rounds.resliced(region, (*region.sliced, choice))
    return region


def _thrifty(region: Region, workers: int, rounds: _Rounds, limit: float) -> Region:
    """Slice further while the extra work costs less than touching the memory that it saves."""
    while (needed := working_bytes(region)) > CACHE_BYTES and len(region.kept) == 0:
        smaller = _shrink(region, needed / 1.5, rounds, limit)
        if _span(smaller, workers) - _span(region, workers) >= FRESH_BYTE_SECONDS * (needed - working_bytes(smaller)):
            break
        region = smaller
    return region


def _spread(region: Region, memory: float, workers: int, rounds: _Rounds) -> Region:
    """Add the cheapest slices until the workers are evenly loaded, and keep the best count seen."""
    best = region
    while workers > 1 and region.slices % workers and region.slices < 16 * workers:
        variables, work, _ = _effects(region)
        if not len(variables):
            break
        slices = float(region.slices) * region.structure.sizes[variables]
        idle = np.ceil(slices / workers) * workers / slices
        price = np.where(slices < workers, work ** (np.log(workers) / np.log(slices / region.slices)), work * idle)
        region = rounds.resliced(region, (*region.sliced, int(variables[np.argmin(price)])))
        if _span(region, workers) < _span(best, workers) and working_bytes(region) <= memory:
            best = region
        elif region.slices > 4 * workers or _span(region, 1) > workers * _span(best, workers):
            break
    return best


def _effects(region: Region) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The variables that could be sliced, and by what factor each would change the total time and a slice's memory."""
    tree = region.tree
    nodes = np.repeat(np.arange(len(tree.own)), tree.last - tree.own)
    variables, places = np.unique(tree.variables, return_inverse=True)
    above = np.arange(len(tree.own))
    above[tree.merges] = np.arange(len(tree.merges) + 1, len(above))[:, None]
    highest = np.zeros(len(variables), np.int64)
    highest[places] = nodes
    # A variable is in the step that sums it out as well as in those whose results have it.
    summing = np.where(highest > len(tree.merges), above[highest] != highest, np.bincount(places) > 1)
    timed = np.bincount(places, tree.times[nodes]) + tree.times[above[highest]] * summing
    entries = np.maximum(tree.entries, tree.work * (tree.own < tree.first))
    sizes = region.structure.sizes[variables]
    work = 1 + (sizes - 1) * np.maximum(1 - timed / slice_seconds(region), 0)
    stored = 1 - (1 - 1 / sizes) * np.bincount(places, entries[nodes]) / entries.sum()
    useful = sizes > 1
    return variables[useful], work[useful], stored[useful]
