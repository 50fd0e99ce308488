"""Searches on a chordal graph in bitsets (Thomas, arXiv:2310.10774)."""

from typing import NamedTuple

import numpy as np

from rayjt.jit import allocating, helper, inlined
from rayjt.structure.bits import lowest, popcount


class Sets(NamedTuple):
    """One thread's working bitsets."""

    shared: np.ndarray
    piece: np.ndarray
    region: np.ndarray
    reached: np.ndarray
    waiting: np.ndarray
    parents: np.ndarray


def sets_for(words: int) -> Sets:
    return Sets(*np.zeros((len(Sets._fields), words), np.int64))


@inlined
def common_neighbours(graph: np.ndarray, u: int, v: int, shared: np.ndarray) -> None:
    for w in range(len(shared)):
        shared[w] = graph[u, w] & graph[v, w]


@inlined
def size_of(bitset: np.ndarray) -> int:
    size = 0
    for w in range(len(bitset)):
        size += popcount(bitset[w])
    return size


@inlined
def nth_member(bitset: np.ndarray, n: int) -> int:
    w = 0
    while n >= popcount(bitset[w]):
        n -= popcount(bitset[w])
        w += 1
    word = bitset[w]
    for _ in range(n):
        word &= word - 1
    return 64 * w + lowest(word)


@inlined
def is_complete(graph: np.ndarray, bitset: np.ndarray) -> bool:
    for w in range(len(bitset)):
        word = bitset[w]
        while word:
            member = 64 * w + lowest(word)
            word &= word - 1
            missing = word & ~graph[member, w]
            for later in range(w + 1, len(bitset)):
                missing |= bitset[later] & ~graph[member, later]
            if missing:
                return False
    return True


@inlined
def spread(graph: np.ndarray, reached: np.ndarray, region: np.ndarray, waiting: np.ndarray, goal: int) -> bool:
    """Grow `reached` along edges within `region`. Stop and return True on coming next to `goal`, if it is not -1."""
    for w in range(len(reached)):
        waiting[w] = reached[w]
    w = 0
    while w < len(waiting):
        if waiting[w] == 0:
            w += 1
            continue
        vertex = 64 * w + lowest(waiting[w])
        waiting[w] &= waiting[w] - 1
        if goal >= 0 and (graph[vertex, goal >> 6] >> (goal & 63)) & 1:
            return True
        for w in range(len(reached)):
            new = graph[vertex, w] & region[w] & ~reached[w]
            reached[w] |= new
            waiting[w] |= new
        w = 0
    return False


@inlined
def has_detour(graph: np.ndarray, sets: Sets, u: int, first: np.ndarray, v: int) -> bool:
    """Whether a path leaves u through `first` and reaches v, avoiding their common neighbours `sets.shared`.

    The shortest such path closes a cycle with each common neighbour, which chordality then joins to all of it.
    So the search keeps to the few vertices that are next to every common neighbour.
    """
    region = sets.region
    for w in range(len(region)):
        region[w] = -1
    region[u >> 6] ^= 1 << (u & 63)
    for w in range(len(region)):
        word = sets.shared[w]
        while word:
            member = 64 * w + lowest(word)
            word &= word - 1
            for other in range(len(region)):
                region[other] &= graph[member, other]
    for w in range(len(region)):
        sets.reached[w] = first[w] & region[w]
    return spread(graph, sets.reached, region, sets.waiting, v)


@inlined
def take_most_joined(graph: np.ndarray, waiting: np.ndarray, reached: np.ndarray, parents: np.ndarray) -> int:
    """One step of maximum cardinality search: move a vertex from `waiting` to `reached`, and return it.

    `parents` becomes its neighbours reached before it, which are complete if the graph is chordal.
    """
    best, most = -1, -1
    for w in range(len(waiting)):
        word = waiting[w]
        while word:
            vertex = 64 * w + lowest(word)
            word &= word - 1
            joined = 0
            for other in range(len(reached)):
                joined += popcount(graph[vertex, other] & reached[other])
            if joined > most:
                best, most = vertex, joined
    for w in range(len(reached)):
        parents[w] = graph[best, w] & reached[w]
    waiting[best >> 6] ^= 1 << (best & 63)
    reached[best >> 6] ^= 1 << (best & 63)
    return best


class Search(NamedTuple):
    """A maximum cardinality search: the vertices in `order`, and each one's earlier neighbours as a bitset."""

    order: np.ndarray
    parents: np.ndarray
    reached: np.ndarray
    #: Each waiting vertex's number of parents so far, and in row k those that have k. Zero between calls.
    joined: np.ndarray
    waiting: np.ndarray
    #: A bitset, unless it has no words: the search ends early once all of these are reached.
    wanted: np.ndarray


@allocating
def new_search(count: int, words: int) -> Search:
    order, joined, reached = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(words, np.int64)
    parents, waiting = np.zeros((count, words), np.int64), np.zeros((count + 1, words), np.int64)
    return Search(order, parents, reached, joined, waiting, np.zeros(0, np.int64))


@helper
def search_component(graph: np.ndarray, root: int, favoured: np.ndarray, search: Search, place: int) -> int:
    """Put the component of `root` in the order, from `place` on, and return the place after it.

    A tie goes to the first of the `favoured` vertices, or else to the first.
    """
    order, parents, reached, joined, waiting, wanted = search
    waiting[0, root >> 6], most = 1 << (root & 63), 0
    while most >= 0:
        vertex = _first_of(waiting[most], favoured)
        if vertex < 0:
            most -= 1
            continue
        waiting[most, vertex >> 6] ^= 1 << (vertex & 63)
        reached[vertex >> 6] |= 1 << (vertex & 63)
        order[place], joined[vertex], unreached = vertex, 0, 0
        for w in range(len(reached)):
            parents[vertex, w] = graph[vertex, w] & reached[w]
        for w in range(len(wanted)):
            unreached |= wanted[w] & ~reached[w]
        if len(wanted) and not unreached:
            _abandon(joined, waiting, most)
            return place + 1
        for w in range(len(reached)):
            later = graph[vertex, w] & ~reached[w]
            while later:
                bit, child = later & -later, 64 * w + lowest(later)
                later ^= bit
                waiting[joined[child], w] &= ~bit
                joined[child] += 1
                waiting[joined[child], w] |= bit
        place, most = place + 1, most + 1
    return place


@inlined
def _abandon(joined: np.ndarray, waiting: np.ndarray, most: int) -> None:
    for row in range(most + 1):
        for w in range(waiting.shape[1]):
            while waiting[row, w]:
                joined[64 * w + lowest(waiting[row, w])] = 0
                waiting[row, w] &= waiting[row, w] - 1


@inlined
def _first_of(bitset: np.ndarray, favoured: np.ndarray) -> int:
    first = -1
    for w in range(len(bitset)):
        if bitset[w] & favoured[w]:
            return 64 * w + lowest(bitset[w] & favoured[w])
        if first < 0 and bitset[w]:
            first = 64 * w + lowest(bitset[w])
    return first


@allocating
def perfect_order(graph: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `order` and `parents` of a `Search` of the whole graph."""
    search, everything, place = new_search(*graph.shape), np.full(graph.shape[1], -1), 0
    for root in range(len(graph)):
        if not (search.reached[root >> 6] >> (root & 63)) & 1:
            place = search_component(graph, root, everything, search, place)
    return search.order, search.parents
