"""Runs: stretches of wide steps that can be done a block at a time, with nothing repeated.

Along a *chain* of wide tables each step joins the last result with one more table, its *side*, and eliminates a few
variables. A variable that no step of a stretch eliminates can be fixed for nothing, so the stretch falls apart into
independent blocks. Those fit the cache, and can go to different cores or nodes. The next stretch fixes other variables,
and only between two runs does a wide table cross memory or the network (Häner and Steiger 2017).

A run is longest if its steps all work on the same few variables. So the sides are first put in a new order: a step may
jump the queue if it makes no table wider and costs no more than it did.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rayjt.kernel.elements import LANES
from rayjt.plan.hypergraph import Hypergraph
from rayjt.plan.search.tree import Tree, tree_of

#: Sums of logarithms that are closer than this count as equal.
_ROUNDING = 1e-9


class RunLimits(NamedTuple):
    #: The most steps of a run, whose tables a block keeps for its pass back.
    steps: int
    #: The entries, beside the fixed variables, that a run must carry untouched from end to end.
    lanes: int


#: Short runs never change the lanes of their vectors, and suit a core best. Long ones need far fewer messages.
SHORT_RUNS, LONG_RUNS = RunLimits(24, LANES), RunLimits(48, 1)


class Runs(NamedTuple):
    """A tree with its chains in their new order, and the nodes of each run in that tree, from first step to last."""

    tree: Tree
    nodes: list[list[int]]


def find_runs(hypergraph: Hypergraph, tree: Tree, block_entries: float, limits: RunLimits = SHORT_RUNS) -> Runs:
    """Runs over all steps that have a table of more than `block_entries`."""
    leaves, merges, runs = len(tree.merges) + 1, tree.merges.copy(), list[list[int]]()
    bits = np.log2(hypergraph.sizes).tolist()
    chains = list(_chains(tree, block_entries))
    moved = np.arange(len(tree.own), dtype=np.float64)
    for base, nodes, sides in chains:
        chain, below, places = _Chain(tree, bits, base, nodes, sides), base, iter(nodes)
        while chain.waiting:
            runs.append([])
            for step in chain.next_run(math.log2(block_entries), limits):
                node = next(places)
                merges[node - leaves], below = (below, sides[step]), node
                runs[-1].append(node)
        moved[nodes] = np.linspace(nodes[-1] - 0.5, nodes[-1], len(nodes) + 1)[1:]
    # A side may now be joined earlier than it was made, so each chain's steps are numbered just before its last.
    order = np.argsort(moved, kind="stable")
    numbers = np.argsort(order)
    return Runs(tree_of(hypergraph, numbers[merges[order[leaves:] - leaves]]), [numbers[run].tolist() for run in runs])


def _chains(tree: Tree, block_entries: float) -> Iterator[tuple[int, list[int], list[int]]]:
    """Each chain as the table that it starts from, its steps in order, and their sides."""
    leaves, inputs = len(tree.merges) + 1, tree.entries[tree.merges]
    is_wide = np.maximum(tree.entries[leaves:], inputs.max(axis=1, initial=0)) > block_entries
    left = set((leaves + np.flatnonzero(is_wide)).tolist())
    for top in sorted(left, reverse=True):
        nodes, sides, node = [], [], top
        # In marginal MAP no sum may change places with a maximum.
        while node in left and tree.maximises[node] == tree.maximises[top]:
            left.remove(node)
            nodes.append(node)
            side, node = sorted(tree.merges[node - leaves].tolist(), key=tree.entries.__getitem__)
            sides.append(side)
        if nodes:
            yield node, nodes[::-1], sides[::-1]


class _Chain:
    """A chain whose steps are taken one by one. Sizes are in bits, and steps are numbered in their old order."""

    def __init__(self, tree: Tree, bits: list[float], base: int, nodes: list[int], sides: list[int]) -> None:
        self._bits, self._old_work = bits, np.log2(tree.work[nodes]).tolist()
        self._scopes = [set(tree.scope(side).tolist()) for side in sides]
        self._wide, self._kept = set(tree.scope(base).tolist()), set(tree.scope(nodes[-1]).tolist())
        self.waiting = dict.fromkeys(range(len(sides)))
        #: The waiting steps whose sides have each variable.
        self._users: dict[int, set[int]] = defaultdict(set)
        for step, scope in enumerate(self._scopes):
            for variable in scope:
                self._users[variable].add(step)

    def next_run(self, block_bits: float, limits: RunLimits) -> Iterator[int]:
        """Take steps, each time the one that spoils the fewest fixable variables, while a block stays small enough."""
        fixable, widest, neighbours = set(self._wide), self._size(self._wide), set[int]()
        room = block_bits - math.log2(limits.lanes)
        for taken in range(min(limits.steps, len(self.waiting))):
            width, first = self._size(self._wide), next(iter(self.waiting))
            ready = [first, *(step for step in neighbours if self._may_jump(step, width))]
            step = min(ready, key=lambda step: (self._size(self._eliminated(step) & fixable), step))
            scope, eliminated = self._scopes[step], self._eliminated(step)
            after = (self._wide | scope) - eliminated
            widest = max(widest, self._size(after))
            # If all that follows is narrow, the blocks' results can simply be added up.
            is_last = len(self.waiting) == 1 and self._size(after) <= block_bits
            fixable = fixable if is_last else fixable - eliminated
            if taken and (widest - self._size(fixable) > room + _ROUNDING or self._size(scope - fixable) > block_bits):
                return
            self._wide = after
            del self.waiting[step]
            for variable in scope:
                self._users[variable].remove(step)
                neighbours |= self._users[variable]
            neighbours.discard(step)
            yield step

    def _may_jump(self, step: int, width: float) -> bool:
        added = self._size(self._scopes[step] - self._wide) - _ROUNDING
        return added <= self._size(self._eliminated(step)) and width + added <= self._old_work[step]

    def _eliminated(self, step: int) -> set[int]:
        return {variable for variable in self._scopes[step] if len(self._users[variable]) == 1} - self._kept

    def _size(self, variables: set[int]) -> float:
        return sum(map(self._bits.__getitem__, variables))
