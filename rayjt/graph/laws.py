"""A structural Markov law, computed from its values on prime graphs.

`log_density(subgraph)` is ln π of the graph that has the subgraph's edges and every other vertex isolated. It is only
ever given a prime or a complete subgraph. Any score that factorises the same way will do, such as a log posterior.
"""

from collections.abc import Callable, Hashable

import networkx as nx

from rayjt.graph.primes import decompose, edge_region

LogDensity = Callable[[nx.Graph], float]


def factorised_log_density(graph: nx.Graph, log_density: LogDensity) -> float:
    """ln π(graph) = Σ ln π(prime) − Σ ln π(separator), with repeated and empty separators counted."""
    total = log_density(nx.Graph())  # the first prime's separator is not part of the sum
    for prime, separator in decompose(graph):
        total += log_density(_induced(graph, prime)) - log_density(_induced(graph, separator))
    return total


def local_log_ratio(graph: nx.Graph, u: Hashable, v: Hashable, log_density: LogDensity) -> float:
    """The change in ln π from removing the edge uv, or adding it if it is absent, computed within `edge_region`."""
    before = _induced(graph, edge_region(graph, u, v))
    after = before.copy()
    (after.remove_edge if after.has_edge(u, v) else after.add_edge)(u, v)
    return factorised_log_density(after, log_density) - factorised_log_density(before, log_density)


def _induced(graph: nx.Graph, vertices: frozenset[Hashable]) -> nx.Graph:
    """A plain graph, since networkx's views are slow to read."""
    subgraph = nx.Graph()
    subgraph.add_nodes_from(vertices)
    subgraph.add_edges_from((a, b) for a in vertices for b in graph[a] if b in vertices)
    return subgraph
