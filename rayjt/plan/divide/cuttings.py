"""Where a tree may be cut into subtrees: around the runs of its wide steps, or at its narrow messages."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rayjt.plan.costs import ENTRY_BYTES
from rayjt.plan.divide.blocks import cuts_around, in_blocks
from rayjt.plan.divide.recomputing import held_within
from rayjt.plan.divide.runs import SHORT_RUNS, RunLimits, find_runs
from rayjt.plan.divide.subtrees import Subtree, narrow_cuts, split, summing_tops
from rayjt.plan.hypergraph import Hypergraph
from rayjt.plan.resources import Machines
from rayjt.plan.search.tree import Tree

#: With the widest cut go those that have this share of its entries.
_NEARLY_AS_WIDE = 0.7
#: Narrow messages may take this share of all the nodes' memory, and be this many.
_MESSAGE_SHARE, _MOST_CUTS = 1 / 2, 4096
#: However many messages are computed again, memory must hold this many of the widest.
_FEWEST_HELD = 4
#: Subtrees that slices must shrink by more than this are too few to be worth a trial, if more can be had.
_MOST_SHRINKING = 4
#: Each cutting at narrow messages has this many times the subtrees of the one before, or this many times fewer.
_MORE_SUBTREES = 1.5


class Cutting(NamedTuple):
    subtrees: list[Subtree]
    #: When each variable is eliminated in the whole tree.
    rank: np.ndarray


def around_runs(
    hypergraph: Hypergraph, tree: Tree, block: float, machines: Machines, limits: RunLimits = SHORT_RUNS
) -> Iterator[Cutting]:
    """Subtrees in blocks of so many entries: with every cut that may fit, and then without the widest in turn."""
    runs = find_runs(hypergraph, tree, block, limits)
    tree, cuts = runs.tree, np.array(cuts_around(runs, block), np.int64)
    while len(cuts):
        entries = tree.entries[cuts]
        least_held = min(entries.sum(), _FEWEST_HELD * entries.max())
        if ENTRY_BYTES * least_held < machines.memory * machines.node_count:
            subtrees = split(hypergraph, tree, [*cuts.tolist(), len(tree.entries) - 1])
            if _may_fit(subtrees, machines):
                yield Cutting([in_blocks(subtree, block, tree.rank) for subtree in subtrees], tree.rank)
        cuts = cuts[entries < _NEARLY_AS_WIDE * entries.max()]


def _may_fit(subtrees: list[Subtree], machines: Machines) -> bool:
    memory = machines.memory * machines.node_count
    return held_within(subtrees, memory) <= memory


class NarrowCuts:
    """Cuts at narrow messages, the most useful first. The tree must be in postorder."""

    def __init__(self, hypergraph: Hypergraph, tree: Tree, machines: Machines) -> None:
        self._hypergraph, self._tree, self._machines = hypergraph, tree, machines
        self._tops = [len(tree.entries) - 1]
        self._fewest_tried = 0

    def ever_more(self, fewest: float) -> Iterator[Cutting]:
        """From about so many subtrees on, for as long as the messages fit: all at once, and then a few at a time."""
        return itertools.takewhile(lambda cutting: _may_fit(cutting.subtrees, self._machines), self._rising(fewest))

    def _rising(self, fewest: float) -> Iterator[Cutting]:
        tree, tops, machines, tried = self._tree, self._tops, self._machines, 1
        room = _MESSAGE_SHARE * machines.memory * machines.node_count
        widest_dropped = machines.memory * machines.node_count / _FEWEST_HELD
        due = max(ENTRY_BYTES * tree.stored / machines.memory / _MOST_SHRINKING, fewest)
        # A summed variable can be sliced only in a subtree that maximises nothing, so heavy sums get subtrees first.
        sums = summing_tops(tree, machines.memory / machines.workers_per_node)
        for top in itertools.islice(itertools.chain(sums, narrow_cuts(tree, room / ENTRY_BYTES)), _MOST_CUTS):
            if top in tops:
                continue
            if (size := ENTRY_BYTES * tree.entries[top]) > max(room, widest_dropped):
                if top in sums:
                    continue
                break
            if size > room >= 0 and len(tops) > max(tried, due / _MORE_SUBTREES):
                yield self._first(tried := len(tops))
            room -= size
            tops.append(top)
            if len(tops) >= due or [top] == sums[-1:]:
                due, tried = _MORE_SUBTREES * len(tops), len(tops)
                yield self._first(tried)
        if len(tops) > tried:
            yield self._first(len(tops))

    def ever_fewer(self) -> Iterator[Cutting]:
        """Fewer than any so far, which leaves more room for the copies of messages."""
        while (count := int(self._fewest_tried / _MORE_SUBTREES)) > 1:
            yield self._first(count)

    def _first(self, count: int) -> Cutting:
        self._fewest_tried = min(self._fewest_tried or count, count)
        return Cutting(split(self._hypergraph, self._tree, sorted(self._tops[:count])), self._tree.rank)
