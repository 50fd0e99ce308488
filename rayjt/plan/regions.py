"""Regions: connected parts of a tree that run as one program each, and exchange messages with their neighbours."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rayjt.jit import entry
from rayjt.model.lists import starts_of
from rayjt.plan.simplify import Structure
from rayjt.plan.tree import NO_VARIABLES, Tree, in_postorder, tree_of


class Region(NamedTuple):
    """In a list of regions children come before their parent, and the top one is last.

    A region runs once for each assignment of its `sliced` variables. Its shards share those slices out.
    """

    #: For each leaf its factor, or `~r` for the message from region r.
    sources: np.ndarray
    #: The region numbers its variables for itself. These are their numbers in the whole structure.
    names: np.ndarray
    structure: Structure
    #: The variables of the message to the parent.
    kept: np.ndarray
    #: The tree of one slice.
    tree: Tree
    sliced: tuple[int, ...] = ()
    shards: int = 1

    @property
    def slices(self) -> int:
        return math.prod(int(self.structure.sizes[variable]) for variable in self.sliced)

    @property
    def message_leaves(self) -> np.ndarray:
        return np.flatnonzero(self.sources < 0)

    @property
    def children(self) -> list[int]:
        return (~self.sources[self.sources < 0]).tolist()  # type: ignore[no-any-return]


def whole(structure: Structure, tree: Tree) -> Region:
    return Region(np.arange(len(tree.merges) + 1), np.arange(len(structure.sizes)), structure, NO_VARIABLES, tree)


def split(structure: Structure, tree: Tree, tops: Sequence[int]) -> list[Region]:
    """Cut the tree above each of `tops`, which are in rising order and end with the root."""
    leaves, merges = len(tree.merges) + 1, tree.merges.tolist()
    region_at, regions = {top: region for region, top in enumerate(tops)}, []
    for top in tops:
        inner, outer, waiting = [], [], [top]
        while waiting:
            node = waiting.pop()
            if node >= leaves and (node == top or node not in region_at):
                inner.append(node)
                waiting += merges[node - leaves]
            else:
                outer.append(node)
        inner.reverse()
        number = {node: local for local, node in enumerate(outer + inner)}
        local = np.array([[number[child] for child in merges[node - leaves]] for node in inner], np.int64)
        sources = [~region_at[node] if node != top and node in region_at else node for node in outer]
        scopes = [
            tree.variables[(tree.first if source < 0 else tree.own)[node] : tree.last[node]]
            for node, source in zip(outer, sources)
        ]
        names, variables = np.unique(np.concatenate(scopes), return_inverse=True)
        part = Structure(structure.sizes[names], starts_of([len(scope) for scope in scopes]), variables)
        kept = np.searchsorted(names, tree.scope(top))
        regions.append(Region(np.array(sources), names, part, kept, tree_of(part, local.reshape(-1, 2), kept)))
    return regions


def join(regions: Sequence[Region], leaves: int) -> tuple[np.ndarray, np.ndarray]:
    """The merges of the whole tree, and the region of each of its nodes."""
    merges, count = [], leaves
    tops: list[int] = []
    owners = np.empty(2 * leaves - 1, np.int64)
    for number, region in enumerate(regions):
        inner = np.arange(count, count + len(region.tree.merges))
        nodes = np.concatenate((region.sources, inner))
        owners[nodes[nodes >= 0]] = number
        nodes[region.message_leaves] = [tops[child] for child in region.children]
        merges.append(nodes[region.tree.merges])
        tops.append(nodes[-1])
        count += len(inner)
    return np.concatenate(merges), owners


def centred(structure: Structure, tree: Tree, may_move: bool = True) -> Tree:
    """The same steps in postorder, with the root moved to where its two sides take equally long."""
    leaves = len(tree.merges) + 1
    if leaves == 1:
        return tree
    left, right = (np.concatenate((np.zeros(leaves, np.int64), tree.merges[:, side])) for side in range(2))
    below = tree.times.tolist()
    for node, (a, b) in enumerate(tree.merges.tolist(), leaves):
        below[node] += below[a] + below[b]
    root = len(below) - 1
    heavy, light = sorted((left[root], right[root]), key=below.__getitem__, reverse=True)
    while may_move and heavy >= leaves:
        next_heavy, other = sorted((left[heavy], right[heavy]), key=below.__getitem__, reverse=True)
        if below[next_heavy] + below[heavy] <= tree.seconds:
            break
        left[heavy], right[heavy] = light, other
        heavy, light = next_heavy, heavy
    left[root], right[root] = heavy, light
    return tree_of(structure, _in_postorder(left, right, leaves, root))


@entry
def _in_postorder(left: np.ndarray, right: np.ndarray, leaves: int, root: int) -> np.ndarray:
    return in_postorder(left, right, leaves, root)


def narrow_cuts(tree: Tree) -> Iterator[int]:
    """Nodes to cut above, one by one: in the region that holds most, where the message is smallest beside the lesser
    side. The merges must be in postorder."""
    leaves, inner = len(tree.merges) + 1, np.arange(len(tree.merges))
    lowest = inner.tolist()
    for number, children in enumerate((tree.merges - leaves).tolist()):
        lowest[number] = min([number, *(lowest[child] for child in children if child >= 0)])
    firsts, entries, owners = np.array(lowest), tree.entries[leaves:], np.zeros(len(inner), np.int64)
    held = [float(entries.sum())]
    while max(held) > 0:
        region = int(np.argmax(held))
        inside = owners == region
        running = np.concatenate(([0.0], np.cumsum(entries * inside)))
        below = running[1:] - running[firsts]
        lesser = np.minimum(below - entries, held[region] - below) * inside
        ratios = np.where(lesser > held[region] / 10, lesser / entries, 0)
        top = int(np.argmax(ratios))
        if ratios[top] < 2:
            held[region] = 0
            continue
        owners[inside & (firsts[top] <= inner) & (inner <= top)] = len(held)
        held[region] -= below[top]
        held.append(below[top])
        yield leaves + top
