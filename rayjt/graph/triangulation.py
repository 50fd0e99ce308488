"""Elimination orders, and the chords that they add."""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterable

import networkx as nx

from rayjt.graph.checks import known_vertices, numbered
from rayjt.model.errors import InputError, suggest

HEURISTICS = ("min-fill", "min-degree")


def elimination_order(graph: nx.Graph, heuristic: str = "min-fill") -> list[Hashable]:
    """A greedy order: next comes the vertex that needs the fewest chords, or that has the fewest neighbours."""
    if heuristic not in HEURISTICS:
        raise InputError(f"Unknown heuristic {heuristic!r}. {suggest(heuristic, HEURISTICS)}")
    vertices, neighbours = numbered(graph)
    # A count of the edges among each vertex's neighbours gives its fill without visiting every pair at a hub.
    triangles = [sum(len(around & neighbours[other]) for other in around) // 2 for around in neighbours]

    def rank(vertex: int) -> tuple[int, int, int]:
        degree = len(neighbours[vertex])
        fill = degree * (degree - 1) // 2 - triangles[vertex]
        return (fill, degree, vertex) if heuristic == "min-fill" else (degree, fill, vertex)

    queue = sorted(map(rank, range(len(vertices))))
    order: dict[int, Hashable] = {}
    while len(order) < len(vertices):
        best = heapq.heappop(queue)
        vertex = best[-1]
        if vertex not in order and best == rank(vertex):
            order[vertex] = vertices[vertex]
            for changed in _eliminate(vertex, neighbours, triangles):
                heapq.heappush(queue, rank(changed))
    return list(order.values())


def _eliminate(vertex: int, neighbours: list[set[int]], triangles: list[int]) -> set[int]:
    """Join the vertex's neighbours and remove it. Returns the vertices whose counts changed."""
    around = neighbours[vertex]
    changed = set(around)
    for a in around:
        for b in around - neighbours[a] - {a}:
            common = neighbours[a] & neighbours[b]
            for corner in common:
                triangles[corner] += 1
            triangles[a] += len(common)
            triangles[b] += len(common)
            neighbours[a].add(b)
            neighbours[b].add(a)
            changed |= common
    for a in around:
        neighbours[a].remove(vertex)
        triangles[a] -= len(around) - 1
    return changed - {vertex}


def triangulate(graph: nx.Graph, order: Iterable[Hashable] | None = None, heuristic: str = "min-fill") -> nx.Graph:
    """A chordal copy of the graph, by eliminating every vertex in `order` or else in the heuristic's.

    Each added edge has the attribute `chord=True`.
    """
    vertices, neighbours = numbered(graph)
    sequence = elimination_order(graph, heuristic) if order is None else _whole_order(graph, order)
    turn = {vertex: number for number, vertex in enumerate(sequence)}
    later: list[set[int]] = [set() for _ in sequence]
    for vertex, around in zip(vertices, neighbours):
        later[turn[vertex]] = {turn[vertices[other]] for other in around if turn[vertices[other]] > turn[vertex]}
    chordal = nx.Graph(graph)
    for vertex, around in zip(sequence, later):
        chords = [(vertex, sequence[other]) for other in sorted(around) if sequence[other] not in graph[vertex]]
        chordal.add_edges_from(chords, chord=True)
        if around:
            # The next of these to go passes the rest on in its turn, which joins every pair.
            heir = min(around)
            later[heir] |= around - {heir}
    return chordal


def _whole_order(graph: nx.Graph, order: Iterable[Hashable]) -> list[Hashable]:
    sequence = known_vertices(graph, list(order))
    times = Counter(sequence)
    for vertex in graph:
        if times[vertex] != 1:
            raise InputError(f"The elimination order {'repeats' if times[vertex] else 'leaves out'} {vertex!r}.")
    return sequence
