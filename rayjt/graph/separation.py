"""Separation and collapsibility. Wherever a set of vertices is asked for, one vertex will do."""

from collections.abc import Hashable, Iterable

import networkx as nx

from rayjt.graph.checks import known_vertices, require_undirected

Vertices = Hashable | Iterable[Hashable]


def separates(graph: nx.Graph, separator: Vertices, a: Vertices, b: Vertices) -> bool:
    """Whether every path from a vertex of `a` to one of `b` has a vertex in `separator`. The sets may overlap."""
    require_undirected(graph)
    blocked, sources, targets = (set(known_vertices(graph, given)) for given in (separator, a, b))
    return _reach(graph, sources - blocked, blocked)[0].isdisjoint(targets)


def is_collapsible(graph: nx.Graph, onto: Vertices) -> bool:
    """Whether each connected part outside `onto` has a complete boundary.

    Exactly then does summing the other variables out leave a model of the subgraph on `onto`.
    """
    require_undirected(graph)
    kept = set(known_vertices(graph, onto))
    outside = set(graph) - kept
    while outside:
        part, boundary = _reach(graph, {outside.pop()}, kept)
        if not all(a == b or b in graph[a] for a in boundary for b in boundary):
            return False
        outside -= part
    return True


def _reach(graph: nx.Graph, sources: set[Hashable], blocked: set[Hashable]) -> tuple[set[Hashable], set[Hashable]]:
    """The vertices that paths from `sources` reach without entering `blocked`, and the blocked ones that they meet."""
    reached, met, waiting = set(sources), set(), list(sources)
    while waiting:
        for vertex in graph[waiting.pop()]:
            if vertex in blocked:
                met.add(vertex)
            elif vertex not in reached:
                reached.add(vertex)
                waiting.append(vertex)
    return reached, met
