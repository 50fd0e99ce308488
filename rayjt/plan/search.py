"""The search for a cheap tree: greedy starts, then annealing for about as long as the best tree would take to run."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rayjt import jit
from rayjt.plan.anneal import anneal
from rayjt.plan.costs import GREEDY_SECONDS, MOVE_SECONDS, PASSES, STEP_SECONDS
from rayjt.plan.greedy import greedy_order, hopeless
from rayjt.plan.simplify import Structure
from rayjt.plan.tree import Tree, merges_by_order, tree_of

#: The longest search at effort 1, in core-seconds.
LONGEST = 20.0
#: Annealing this long is split into independent chains. Their number is fixed, so that workers do not change the tree.
_PARALLEL_SECONDS, _CHAINS = 2.0, 4
_RESTARTS = 12


def in_sequence(
    function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any], seconds: float
) -> Iterable[Any]:
    return (function(shared, item) for item in items)


class Effort(NamedTuple):
    """How hard to search, and with what."""

    factor: float = 1.0
    #: The most core-seconds that a job may take. A tree far beyond it is not worth a long search.
    limit: float = np.inf
    #: Gives `function(shared, item)` for each item, in order; it is told about how long that takes on one core.
    parallel_map: Callable[[Callable[[Any, Any], Any], Any, Sequence[Any], float], Iterable[Any]] = in_sequence
    progress: Callable[[str, float, float], None] | None = None

    def seconds_for(self, tree: Tree, runs: float = 1.0) -> float:
        """The search that a tree deserves. The fixed cost of its steps is the same in every tree."""
        return self.factor * min(runs * (tree.seconds - 2 * PASSES * STEP_SECONDS * len(tree.merges)), LONGEST)


def search(
    structure: Structure,
    known: Sequence[np.ndarray],
    effort: Effort,
    runs: float = 1.0,
    most: float = np.inf,
    seed: int = 0,
) -> Tree:
    """The best tree found, for a plan that will run `runs` times, in at most `most` seconds at effort 1.

    `known` holds merges from earlier searches.
    """

    def budget(tree: Tree) -> float:
        return min(effort.seconds_for(tree, runs), effort.factor * most)

    trees = [tree_of(structure, merges) for merges in known]
    attempt = 30e-6 + GREEDY_SECONDS * len(structure.variables)
    best, spent = _cheapest([*trees, _greedy_tree(structure)]), 0.0
    jit.expect(np.inf if best is None else best.seconds + budget(best))
    # Restarts are wasted where an annealed tree is the better start already.
    for restart in range(0 if any(best is tree for tree in trees) else _RESTARTS):
        if best is not None and 4 * (spent + attempt) > budget(best):
            break
        if best is None and restart > 1:
            break
        jitter = (
            np.exp(np.random.default_rng(restart).uniform(-0.4, 0.4, len(structure.sizes))) if restart != 1 else None
        )
        best, spent = _cheapest([best, _greedy_tree(structure, jitter, restart == 1)]), spent + attempt
    if best is None:
        raise hopeless()
    sweep = MOVE_SECONDS * len(best.merges)
    length = 300 * sweep
    while (left := budget(best) - spent) > 10 * sweep + attempt:
        if spent > effort.factor and best.seconds > 1000 * effort.limit:
            break
        if effort.progress and left > 0.5:
            effort.progress("search", spent, spent + left)
        length = left if left < 2 * length else length
        best, spent, length, seed = (
            _annealed(structure, best, length, seed, effort),
            spent + length,
            5 * length,
            seed + 1,
        )
    return best


def _cheapest(trees: Iterable[Tree | None]) -> Tree | None:
    return min((tree for tree in trees if tree is not None), key=lambda tree: tree.seconds, default=None)


def _greedy_tree(structure: Structure, jitter: np.ndarray | None = None, sweep: bool = False) -> Tree | None:
    order = greedy_order(structure, jitter, sweep)
    return None if order is None else tree_of(structure, merges_by_order(structure, order, len(structure.start)))


def _annealed(structure: Structure, tree: Tree, seconds: float, seed: int, effort: Effort) -> Tree:
    if seconds < _PARALLEL_SECONDS:
        found: Iterable[Tree] = [anneal(structure, tree, seconds, seed)]
    else:
        seeds = range(seed * _CHAINS, (seed + 1) * _CHAINS)
        found = effort.parallel_map(_chain, (structure, tree, seconds / _CHAINS), seeds, seconds)
    return min([tree, *found], key=lambda candidate: candidate.seconds)


def _chain(shared: tuple[Structure, Tree, float], seed: int) -> Tree:
    return anneal(*shared, seed)
