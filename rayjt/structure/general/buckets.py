"""A junction tree for the subgraph on a set of categorical variables, with one bucket for each variable."""

from typing import NamedTuple

import numpy as np

from rayjt.jit import allocating, helper
from rayjt.structure.decomposable.chordal import size_of
from rayjt.structure.general.margins import cells_of, next_member


class Buckets(NamedTuple):
    """Buckets in depth-first order: those below bucket j, with itself, are j to `stops[j]` - 1.

    A bucket's scope is its vertex and its separator from its parent. The root is its own parent.
    """

    vertices: np.ndarray
    scopes: np.ndarray
    separators: np.ndarray
    parents: np.ndarray
    stops: np.ndarray


@allocating
def buckets_of(graph: np.ndarray, inside: np.ndarray, levels: np.ndarray) -> Buckets:
    size, (count, words) = size_of(inside), graph.shape
    later, order, turn = np.zeros((count, words), np.int64), np.zeros(size, np.int64), np.zeros(count, np.int64)
    for vertex in range(count):
        for w in range(words):
            later[vertex, w] = graph[vertex, w] & inside[w]
    _eliminate(later, inside.copy(), levels, order, turn, np.zeros(count))
    scopes, separators = np.zeros((size, words), np.int64), np.zeros((size, words), np.int64)
    buckets = Buckets(np.zeros(size, np.int64), scopes, separators, np.zeros(size, np.int64), np.ones(size, np.int64))
    _arrange(later, order, turn, np.zeros((4, size), np.int64), buckets)
    return buckets


@helper
def _eliminate(
    later: np.ndarray, left: np.ndarray, levels: np.ndarray, order: np.ndarray, turn: np.ndarray, cells: np.ndarray
) -> None:
    """Take the vertex with the smallest table of neighbours next. Its row of `later` ends as its separator."""
    for step in range(len(order)):
        best = vertex = next_member(left, -1)
        while vertex >= 0:
            if cells[vertex] == 0:
                cells[vertex] = cells_of(levels, later[vertex])
            if cells[vertex] < cells[best]:
                best = vertex
            vertex = next_member(left, vertex)
        order[step], turn[best] = best, step
        left[best >> 6] ^= 1 << (best & 63)
        vertex = next_member(later[best], -1)
        while vertex >= 0:
            for w in range(len(left)):
                later[vertex, w] = (later[vertex, w] | later[best, w]) & left[w]
            later[vertex, vertex >> 6] ^= 1 << (vertex & 63)
            cells[vertex] = 0
            vertex = next_member(later[best], vertex)


@helper
def _arrange(later: np.ndarray, order: np.ndarray, turn: np.ndarray, space: np.ndarray, buckets: Buckets) -> None:
    """Hang each step from the first step of its separator, and number the steps depth first."""
    heir, below, place, used = space[0], space[1], space[2], space[3]
    last = len(order) - 1
    for step in range(last):
        heir[step], vertex = last, next_member(later[order[step]], -1)
        while vertex >= 0:
            heir[step] = min(heir[step], turn[vertex])
            vertex = next_member(later[order[step]], vertex)
        below[heir[step]] += below[step] + 1
    for step in range(last, -1, -1):
        if step < last:
            place[step] = place[heir[step]] + used[heir[step]] + 1
            used[heir[step]] += below[step] + 1
            buckets.parents[place[step]] = place[heir[step]]
        bucket, vertex = place[step], order[step]
        buckets.vertices[bucket], buckets.stops[bucket] = vertex, bucket + below[step] + 1
        for w in range(later.shape[1]):
            buckets.scopes[bucket, w] = buckets.separators[bucket, w] = later[vertex, w]
        buckets.scopes[bucket, vertex >> 6] |= 1 << (vertex & 63)


class Terms(NamedTuple):
    """Every complete set of a subgraph. Bucket j has `sets[start[j]:start[j + 1]]`: those that hold its vertex."""

    start: np.ndarray
    sets: np.ndarray


@allocating
def terms_of(graph: np.ndarray, buckets: Buckets) -> Terms:
    size, words = buckets.scopes.shape
    room = 0
    for bucket in range(size):
        room += 1 << size_of(buckets.separators[bucket])
    start, sets = np.zeros(size + 1, np.int64), np.zeros((room, words), np.int64)
    for bucket in range(size):
        vertex, first = buckets.vertices[bucket], start[bucket]
        sets[first, vertex >> 6] = 1 << (vertex & 63)
        stop, member = first + 1, next_member(buckets.separators[bucket], -1)
        while member >= 0:
            for term in range(first, stop):
                if is_joined(graph, member, sets[term]):
                    for w in range(words):
                        sets[stop, w] = sets[term, w]
                    sets[stop, member >> 6] |= 1 << (member & 63)
                    stop += 1
            member = next_member(buckets.separators[bucket], member)
        start[bucket + 1] = stop
    return Terms(start, sets)


@helper
def is_joined(graph: np.ndarray, vertex: int, bitset: np.ndarray) -> bool:
    """Whether the vertex is next to every member of the set."""
    missing = 0
    for w in range(len(bitset)):
        missing |= bitset[w] & ~graph[vertex, w]
    return missing == 0
