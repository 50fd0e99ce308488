"""Chordality and maximal cliques, by maximum cardinality search (Tarjan and Yannakakis 1984).

networkx's own versions take quadratic time on a long chain.
"""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator

import networkx as nx

from rayjt.graph.checks import numbered


def most_voted_first(count: int, votes_of: Callable[[int], Iterable[int]]) -> Iterator[int]:
    """Visit 0 to count - 1, always taking the item with the most votes from those visited, and the lowest of equals."""
    votes = [0] * count
    visited = [False] * count
    queue = [(0, item) for item in range(count)]
    while queue:
        item = heapq.heappop(queue)[1]
        if visited[item]:
            continue
        visited[item] = True
        yield item
        for other in votes_of(item):
            if not visited[other]:
                votes[other] += 1
                heapq.heappush(queue, (-votes[other], other))


def is_chordal(graph: nx.Graph) -> bool:
    """Whether every cycle of four or more vertices has a chord."""
    return _chordal_cliques(numbered(graph)[1]) is not None


def maximal_cliques(graph: nx.Graph) -> list[frozenset[Hashable]]:
    """The maximal cliques of any graph. Those of a chordal graph come in a perfect sequence."""
    vertices, neighbours = numbered(graph)
    cliques: Iterable[Iterable[int]] | None = _chordal_cliques(neighbours)
    if cliques is None:
        cliques = sorted(map(sorted, nx.find_cliques(nx.from_dict_of_lists(dict(enumerate(neighbours))))))
    return [frozenset(vertices[member] for member in clique) for clique in cliques]


def _chordal_cliques(neighbours: list[set[int]]) -> list[set[int]] | None:
    """The maximal cliques in a perfect sequence, or None if the graph is not chordal."""
    turn: dict[int, int] = {}
    cliques: list[set[int]] = []
    for vertex in most_voted_first(len(neighbours), neighbours.__getitem__):
        earlier = {other for other in neighbours[vertex] if other in turn}
        if earlier:
            latest = max(earlier, key=turn.__getitem__)
            if not earlier - {latest} <= neighbours[latest]:
                return None
        turn[vertex] = len(turn)
        if cliques and earlier == cliques[-1]:
            cliques[-1].add(vertex)
        else:
            cliques.append(earlier | {vertex})
    return cliques
