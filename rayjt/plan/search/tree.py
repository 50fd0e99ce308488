"""Contraction trees: which two tables each step joins, and the variables and cost of every result.

With n tables, nodes 0 to n-1 are the leaves and row i of `merges` holds the two children of node n+i.
Children come before their parent, and the root is last.
"""

from typing import NamedTuple

import numpy as np

from rayjt.jit import allocating, entry, helper
from rayjt.kernel.elements import fetch, put
from rayjt.plan.costs import PASSES, step_seconds
from rayjt.plan.hypergraph import NO_VARIABLES, Hypergraph
from rayjt.plan.search.heap import new_heap, pop, set_key


class Tree(NamedTuple):
    """A node's result is over `variables[first:last]`. A leaf first sums out `variables[own:first]`, its alone."""

    merges: np.ndarray
    own: np.ndarray
    first: np.ndarray
    last: np.ndarray
    variables: np.ndarray
    #: Each node's entries, its multiply-adds, and its share of a calibration's time.
    entries: np.ndarray
    work: np.ndarray
    times: np.ndarray
    #: When each variable is summed out. Tables keep their axes in this order, so that none needs transposing.
    rank: np.ndarray
    #: Whether each node has an anchor at or below it, and so maximises where marginal MAP's other steps sum.
    maximises: np.ndarray
    seconds: float
    #: The entries of all the tables together.
    stored: float

    def scope(self, node: int) -> np.ndarray:
        return self.variables[self.first[node] : self.last[node]]

    def parents(self) -> np.ndarray:
        """Each node's parent. The root is its own."""
        parents = np.arange(len(self.own))
        parents[self.merges] = np.arange(len(self.merges) + 1, len(parents))[:, None]
        return parents


def tree_of(hypergraph: Hypergraph, merges: np.ndarray, kept: np.ndarray = NO_VARIABLES) -> Tree:
    """Work out a tree's tables. The variables in `kept` are never summed out."""
    return Tree(merges, *_trace(hypergraph, merges, kept))


def sums_before_maximising(tree: Tree, maximised: np.ndarray) -> bool:
    """Whether no summed variable reaches a step that maximises. Merges that were found for other evidence may fail."""
    if not tree.maximises[-1]:
        return True
    summed_before = np.concatenate(([0], np.cumsum(~maximised[tree.variables])))
    has_summed = summed_before[tree.last] > summed_before[tree.first]
    return not (has_summed & tree.maximises[tree.parents()]).any()


@allocating
def _with_room(pool: np.ndarray, needed: int) -> np.ndarray:
    if needed <= len(pool):
        return pool
    larger = np.zeros(2 * needed, np.int64)
    for place in range(len(pool)):
        larger[place] = pool[place]
    return larger


@allocating
def _spans(hypergraph: Hypergraph, merges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """With the leaves in depth-first order from 1: each node's first and last, and each variable's."""
    leaves = len(merges) + 1
    low, high = np.zeros(2 * leaves - 1, np.int64), np.zeros(2 * leaves - 1, np.int64)
    for node in range(len(high)):
        high[node] = 1 if node < leaves else high[merges[node - leaves, 0]] + high[merges[node - leaves, 1]]
    low[-1] = 1
    for node in range(len(high) - 1, -1, -1):
        if node >= leaves:
            a, b = merges[node - leaves, 0], merges[node - leaves, 1]
            low[a], low[b] = low[node], low[node] + high[a]
        high[node] += low[node] - 1
    earliest, latest = np.zeros(len(hypergraph.sizes), np.int64), np.zeros(len(hypergraph.sizes), np.int64)
    for leaf in range(leaves):
        for variable in hypergraph.variables[hypergraph.start[leaf] : hypergraph.start[leaf + 1]]:
            earliest[variable] = min(earliest[variable], low[leaf]) if earliest[variable] else low[leaf]
            latest[variable] = max(latest[variable], low[leaf])
    return low, high, earliest, latest


@entry
def _trace(hypergraph: Hypergraph, merges: np.ndarray, kept: np.ndarray) -> tuple:
    leaves, sizes = len(merges) + 1, hypergraph.sizes
    low, high, earliest, latest = _spans(hypergraph, merges)
    nodes = len(low)
    own, first, last = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64), np.zeros(nodes, np.int64)
    entries, work, times = np.zeros(nodes), np.zeros(nodes), np.zeros(nodes)
    rank, seen = np.zeros(len(sizes), np.int64), np.zeros(len(sizes), np.int64)
    maximises = np.zeros(nodes, np.bool_)
    pool, used, summed, seconds, stored = np.zeros(4 * len(hypergraph.variables), np.int64), 0, 0, 0.0, 0.0
    for variable in kept:
        latest[variable] = nodes + 1
    for node in range(nodes):
        a, b = (merges[node - leaves, 0], merges[node - leaves, 1]) if node >= leaves else (node, node)
        pool = _with_room(pool, used + last[a] - first[a] + last[b] - first[b] + len(hypergraph.variables) * (a == b))
        if a == b:
            one = other = hypergraph.variables[hypergraph.start[node] : hypergraph.start[node + 1]]
        else:
            one, other = pool[first[a] : last[a]], pool[first[b] : last[b]]
        maximises[node] = hypergraph.anchors[node] if a == b else maximises[a] or maximises[b]
        own[node], size, terms = used, 1.0, 1.0
        for variable in one:
            if earliest[variable] >= low[node] and latest[variable] <= high[node]:
                summed += 1
                rank[variable], seen[variable], pool[used] = summed, node + 1, variable
                terms *= sizes[variable]
                used += a == b
        first[node] = used
        for scope in (one, other):
            for variable in scope:
                if fetch(seen, variable) != node + 1:
                    put(seen, variable, node + 1)
                    put(pool, used, variable)
                    size *= fetch(sizes, variable)
                    used += 1
        last[node], entries[node] = used, size
        if a != b or first[node] > own[node]:
            work[node] = size * terms
            x, y = (entries[a], entries[b]) if a != b else (size * terms, 0.0)
            times[node] = PASSES * step_seconds(size * terms, x, y, size)
        seconds, stored = seconds + times[node], stored + size + work[node] * (a == b)
    for variable in kept:
        summed += 1
        rank[variable] = summed
    return own, first, last, pool[:used], entries, work, times, rank, maximises, seconds, stored


@entry
def merges_by_order(hypergraph: Hypergraph, order: np.ndarray, held: int) -> np.ndarray:
    """Bucket elimination, joining the two smallest tables of a bucket first.

    Leaves from `held` on are joined last, which keeps their variables until the order reaches them.
    """
    leaves, buckets = len(hypergraph.start) - 1, len(order) + 1
    position, seen = np.zeros(len(hypergraph.sizes), np.int64), np.zeros(len(hypergraph.sizes), np.int64)
    for bucket in range(len(order)):
        position[order[bucket]] = bucket
    first, last = np.zeros(2 * leaves, np.int64), np.zeros(2 * leaves, np.int64)
    left, right = np.zeros(2 * leaves, np.int64), np.zeros(2 * leaves, np.int64)
    # Each bucket's tables as a linked list, numbered from 1.
    head, following = np.zeros(buckets, np.int64), np.zeros(2 * leaves, np.int64)
    pool, used = _with_room(hypergraph.variables, 2 * len(hypergraph.variables) + 1), len(hypergraph.variables)
    for leaf in range(leaves):
        first[leaf], last[leaf] = hypergraph.start[leaf], hypergraph.start[leaf + 1]
        _file(leaf, pool[first[leaf] : last[leaf]], position, head, following)
    heap, node, result = new_heap(2 * leaves), leaves, 0
    for bucket in range(buckets):
        link = head[bucket]
        while link:
            size = _size(pool[first[link - 1] : last[link - 1]], hypergraph.sizes)
            set_key(heap, link - 1, np.inf if held <= link - 1 < leaves else size)
            link = following[link - 1]
        while heap.items[0] > 1:
            a, b = left[node], right[node] = pop(heap), pop(heap)
            pool, first[node] = _with_room(pool, used + last[a] - first[a] + last[b] - first[b]), used
            for child in (a, b):
                for variable in pool[first[child] : last[child]]:
                    if seen[variable] != node:
                        seen[variable], pool[used], used = node, variable, used + 1
            last[node] = used
            set_key(heap, node, _size(pool[first[node] : used], hypergraph.sizes))
            node += 1
        if heap.items[0]:
            result = pop(heap)
            if bucket < len(order):
                for place in range(first[result], last[result]):
                    if pool[place] == order[bucket]:
                        pool[place] = pool[last[result] - 1]
                last[result] -= 1
                _file(result, pool[first[result] : last[result]], position, head, following)
    return in_postorder(left, right, leaves, result)


@helper
def _size(scope: np.ndarray, sizes: np.ndarray) -> float:
    size = 1.0
    for variable in scope:
        size *= fetch(sizes, variable)
    return size


@helper
def _file(table: int, scope: np.ndarray, position: np.ndarray, head: np.ndarray, following: np.ndarray) -> None:
    bucket = len(head) - 1
    for variable in scope:
        bucket = min(bucket, fetch(position, variable))
    following[table], head[bucket] = head[bucket], table + 1


@allocating
def in_postorder(left: np.ndarray, right: np.ndarray, leaves: int, root: int) -> np.ndarray:
    """The merges of a tree whose inner nodes are numbered anyhow, with each subtree's together."""
    merges = np.zeros(2 * (leaves - 1), np.int64)
    waiting, slots, depth, number = np.zeros(leaves + 1, np.int64), np.zeros(leaves + 1, np.int64), 1, leaves - 1
    waiting[0], slots[0] = root, -1
    while depth:
        depth -= 1
        node, slot = waiting[depth], slots[depth]
        if node >= leaves:
            number -= 1
            waiting[depth], slots[depth] = left[node], 2 * number
            waiting[depth + 1], slots[depth + 1] = right[node], 2 * number + 1
            node, depth = leaves + number, depth + 2
        if slot >= 0:
            merges[slot] = node
    return merges.reshape((leaves - 1, 2))
