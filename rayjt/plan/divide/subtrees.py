"""Subtrees: connected parts of a tree that run as one program each, and exchange messages with their neighbours."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rayjt.jit import entry
from rayjt.model.lists import starts_of
from rayjt.plan.costs import ENTRY_BYTES
from rayjt.plan.divide.tasks import Schedule
from rayjt.plan.hypergraph import NO_VARIABLES, Hypergraph
from rayjt.plan.search.tree import Tree, in_postorder, tree_of

#: A cut must leave at least this share of what it divides on either side, and this many times its own message.
_LEAST_SHARE, _LEAST_RATIO = 0.1, 2


class Subtree(NamedTuple):
    """In a list of subtrees children come before their parent, and the top one is last.

    A subtree runs once for each assignment of its `sliced` variables. Its shards share those slices out.
    """

    #: For each leaf its factor, or `~r` for the message from subtree r.
    sources: np.ndarray
    #: The subtree numbers its variables for itself. These are their numbers in the whole hypergraph.
    names: np.ndarray
    hypergraph: Hypergraph
    #: The variables of the message to the parent.
    kept: np.ndarray
    #: The tree of one slice.
    tree: Tree
    sliced: tuple[int, ...] = ()
    shards: int = 1
    #: Only for an uncut tree: how each slice is divided in its turn, if it does not run as one program.
    inner: "InnerDivision | None" = None

    @property
    def slices(self) -> int:
        return math.prod(int(self.hypergraph.sizes[variable]) for variable in self.sliced)

    @property
    def multiply_adds(self) -> float:
        """Those of one collect pass, over every slice."""
        parts = self.inner.subtrees if self.inner else ()
        return self.slices * float(sum(part.multiply_adds for part in parts) or self.tree.work.sum())

    @property
    def free(self) -> np.ndarray:
        """Whether each variable is left in a slice's tables."""
        is_free = np.ones(len(self.names), bool)
        is_free[list(self.sliced)] = False
        return is_free

    @property
    def sliced_sizes(self) -> dict[int, int]:
        """The size of each sliced variable, slowest first, by its number in the whole hypergraph."""
        return self._sizes_of(list(self.sliced))

    @property
    def kept_sizes(self) -> dict[int, int]:
        return self._sizes_of(self.kept)

    @property
    def message_bytes(self) -> float:
        """Those of the whole message to the parent."""
        return ENTRY_BYTES * float(np.prod(self.hypergraph.sizes[self.kept], dtype=float))

    def _sizes_of(self, variables: np.ndarray | list[int]) -> dict[int, int]:
        return dict(zip(self.names[variables].tolist(), self.hypergraph.sizes[variables].tolist()))

    @property
    def message_leaves(self) -> np.ndarray:
        return np.flatnonzero(self.sources < 0)

    @property
    def children(self) -> list[int]:
        return (~self.sources[self.sources < 0]).tolist()  # type: ignore[no-any-return]

    def message_nodes(self) -> np.ndarray:
        """Whether each node of the tree is a child's message."""
        is_message = np.zeros(len(self.tree.own), bool)
        is_message[: len(self.sources)] = self.sources < 0
        return is_message


class InnerDivision(NamedTuple):
    """The subtrees of one slice, and their schedule on a single worker with this much `memory`."""

    subtrees: list[Subtree]
    schedule: Schedule
    memory: float


def sent_bytes(subtrees: Sequence[Subtree]) -> float:
    """Those of all the messages, up and down."""
    return 2 * sum(subtree.message_bytes for subtree in subtrees[:-1])


def whole(hypergraph: Hypergraph, tree: Tree) -> Subtree:
    return Subtree(np.arange(len(tree.merges) + 1), np.arange(len(hypergraph.sizes)), hypergraph, NO_VARIABLES, tree)


def split(hypergraph: Hypergraph, tree: Tree, tops: Sequence[int]) -> list[Subtree]:
    """Cut the tree above each of `tops`, which are in rising order and end with the root."""
    leaves, merges = len(tree.merges) + 1, tree.merges.tolist()
    subtree_at, subtrees = {top: subtree for subtree, top in enumerate(tops)}, []
    for top in tops:
        inner, outer, waiting = [], [], [top]
        while waiting:
            node = waiting.pop()
            if node >= leaves and (node == top or node not in subtree_at):
                inner.append(node)
                waiting += merges[node - leaves]
            else:
                outer.append(node)
        inner.reverse()
        number = {node: local for local, node in enumerate(outer + inner)}
        local = np.array([[number[child] for child in merges[node - leaves]] for node in inner], np.int64)
        sources = [~subtree_at[node] if node != top and node in subtree_at else node for node in outer]
        scopes = [
            tree.variables[(tree.first if source < 0 else tree.own)[node] : tree.last[node]]
            for node, source in zip(outer, sources)
        ]
        names, variables = np.unique(np.concatenate(scopes), return_inverse=True)
        start = starts_of([len(scope) for scope in scopes])
        part = Hypergraph(hypergraph.sizes[names], start, variables, tree.maximises[outer])
        kept = np.searchsorted(names, tree.scope(top))
        subtrees.append(Subtree(np.array(sources), names, part, kept, tree_of(part, local.reshape(-1, 2), kept)))
    return subtrees


def join(subtrees: Sequence[Subtree], leaves: int) -> tuple[np.ndarray, np.ndarray]:
    """The merges of the whole tree, and the subtree of each of its nodes."""
    merges, count = [], leaves
    tops: list[int] = []
    owners = np.empty(2 * leaves - 1, np.int64)
    for number, subtree in enumerate(subtrees):
        inner = np.arange(count, count + len(subtree.tree.merges))
        nodes = np.concatenate((subtree.sources, inner))
        owners[nodes[nodes >= 0]] = number
        nodes[subtree.message_leaves] = [tops[child] for child in subtree.children]
        merges.append(nodes[subtree.tree.merges])
        tops.append(nodes[-1])
        count += len(inner)
    return np.concatenate(merges), owners


def centred(hypergraph: Hypergraph, tree: Tree, may_move: bool = True) -> Tree:
    """The same steps in postorder, with the root moved to where its two sides take equally long.

    The root of marginal MAP stays, as it must come after every sum.
    """
    below = _totals_below(tree, tree.times)

    def goes_on(node: int, child: int) -> bool:
        return may_move and not tree.maximises[-1] and below[child] + below[node] > tree.seconds

    return _rerooted(hypergraph, tree, below, goes_on)


def rooted_at(hypergraph: Hypergraph, tree: Tree, leaf: int) -> Tree:
    """The same steps, with the root beside a leaf. That leaf's gradient then needs no pass back."""
    is_leaf = np.arange(len(tree.own)) == leaf
    return _rerooted(hypergraph, tree, _totals_below(tree, is_leaf.astype(float)), lambda node, child: True)


def rooted_at_an_end(hypergraph: Hypergraph, tree: Tree) -> Tree:
    """The same steps, with the root moved down the heavier side of each, so that the heaviest form one chain."""
    return _rerooted(hypergraph, tree, _totals_below(tree, tree.times), lambda node, child: True)


def _rerooted(hypergraph: Hypergraph, tree: Tree, weights: list[float], goes_on: Callable[[int, int], bool]) -> Tree:
    """Move the root down through the heavier child of each node, for as long as it `goes_on` from one to the next."""
    leaves = len(tree.merges) + 1
    if leaves == 1:
        return tree
    left, right = (np.concatenate((np.zeros(leaves, np.int64), tree.merges[:, side])) for side in range(2))
    root = len(weights) - 1
    heavy, light = sorted((left[root], right[root]), key=weights.__getitem__, reverse=True)
    while heavy >= leaves:
        next_heavy, other = sorted((left[heavy], right[heavy]), key=weights.__getitem__, reverse=True)
        if not goes_on(heavy, next_heavy):
            break
        left[heavy], right[heavy] = light, other
        heavy, light = next_heavy, heavy
    left[root], right[root] = heavy, light
    return tree_of(hypergraph, _in_postorder(left, right, leaves, root))


@entry
def _in_postorder(left: np.ndarray, right: np.ndarray, leaves: int, root: int) -> np.ndarray:
    return in_postorder(left, right, leaves, root)


def _totals_below(tree: Tree, costs: np.ndarray) -> list[float]:
    """For each node, the sum of its own cost and of all those below it."""
    totals = costs.tolist()
    for node, (a, b) in enumerate(tree.merges.tolist(), len(tree.merges) + 1):
        totals[node] += totals[a] + totals[b]
    return totals  # type: ignore[no-any-return]


def summing_tops(tree: Tree, memory: float) -> list[int]:
    """In marginal MAP, the last steps of those sums that hold a fair share of the tables or of `memory`."""
    if not tree.maximises[-1]:
        return []
    held = np.array(_totals_below(tree, np.maximum(tree.entries, tree.work * (tree.own < tree.first))))
    is_top = ~tree.maximises & tree.maximises[tree.parents()] & (held > _LEAST_RATIO * tree.entries)
    return np.flatnonzero(is_top & (held > _LEAST_SHARE * min(tree.stored, memory / ENTRY_BYTES))).tolist()  # type: ignore[no-any-return]


def narrow_cuts(tree: Tree, most_entries: float = math.inf) -> Iterator[int]:
    """Nodes to cut above, one by one: in the subtree that holds most, where the message is smallest beside the lesser
    side. The merges must be in postorder."""
    leaves, inner = len(tree.merges) + 1, np.arange(len(tree.merges))
    lowest = inner.tolist()
    for number, children in enumerate((tree.merges - leaves).tolist()):
        lowest[number] = min([number, *(lowest[child] for child in children if child >= 0)])
    firsts, entries, owners = np.array(lowest), tree.entries[leaves:], np.zeros(len(inner), np.int64)
    held = [float(entries.sum())]
    while max(held) > 0:
        subtree = int(np.argmax(held))
        inside = owners == subtree
        running = np.concatenate(([0.0], np.cumsum(entries * inside)))
        below = running[1:] - running[firsts]
        lesser = np.minimum(below - entries, held[subtree] - below) * inside
        ratios = np.where((lesser > _LEAST_SHARE * held[subtree]) & (entries <= most_entries), lesser / entries, 0)
        top = int(np.argmax(ratios))
        if ratios[top] < _LEAST_RATIO:
            held[subtree] = 0
            continue
        owners[inside & (firsts[top] <= inner) & (inner <= top)] = len(held)
        held[subtree] -= below[top]
        held.append(below[top])
        yield leaves + top
