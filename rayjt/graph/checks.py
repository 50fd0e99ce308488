"""What the graph functions ask of their arguments."""

from collections.abc import Hashable, Iterable

import networkx as nx

from rayjt.model.errors import InputError, suggest


def require_undirected(graph: nx.Graph) -> None:
    if not isinstance(graph, nx.Graph):
        raise InputError(f"Expected a networkx graph, not {type(graph).__name__}. `moralise` gives a model's graph.")
    if graph.is_directed():
        raise InputError("The graph is directed. `moralise` gives its undirected graph.")
    for vertex in nx.nodes_with_selfloops(graph):
        raise InputError(f"Vertex {vertex!r} has an edge to itself.")


def numbered(graph: nx.Graph) -> tuple[list[Hashable], list[set[int]]]:
    """The vertices in the graph's order, and the neighbours of each by position, so no result depends on hashing."""
    require_undirected(graph)
    position = {vertex: number for number, vertex in enumerate(graph)}
    return list(graph), [{position[other] for other in graph[vertex]} for vertex in graph]


def known_vertices(graph: nx.Graph, given: Hashable | Iterable[Hashable]) -> list[Hashable]:
    """One vertex or several, as a list."""
    several = isinstance(given, Iterable) and not isinstance(given, str) and given not in graph
    vertices: list[Hashable] = list(given) if several else [given]  # type: ignore[arg-type, list-item]
    for vertex in vertices:
        if vertex not in graph:
            raise InputError(f"Unknown vertex {vertex!r}. {suggest(vertex, map(str, graph))}")
    return vertices
