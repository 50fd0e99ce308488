"""Random chordal graphs that a law allows, for chains to start from."""

from itertools import combinations

import numpy as np

from rayjt.model.errors import InputError
from rayjt.structure.law import GraphLaw

_ATTEMPTS = 20


def random_graph(law: GraphLaw, rng: np.random.Generator) -> np.ndarray:
    """The required edges, made chordal, and random bridges between their components."""
    graph = least_graph(law, rng)
    if law.max_clique > 1:
        _add_bridges(graph, law.forbidden, rng)
    return graph


def least_graph(law: GraphLaw, rng: np.random.Generator) -> np.ndarray:
    """The required edges, made chordal."""
    for attempt in range(_ATTEMPTS):
        graph = _triangulate_required(law, rng, noise=1.0 + attempt)
        if graph is not None:
            return graph
    raise InputError(
        "Found no decomposable graph with all the required edges, no forbidden edge, "
        f"and no clique of over {law.max_clique} variables. Every required cycle needs chords."
    )


def _triangulate_required(law: GraphLaw, rng: np.random.Generator, noise: float) -> np.ndarray | None:
    """Eliminate vertices by least fill, give or take `noise`. None if that runs into the law's limits."""
    graph = law.required.copy()
    neighbours = {u: set(np.flatnonzero(graph[u]).tolist()) for u in np.flatnonzero(graph.any(axis=0)).tolist()}

    def cost(u: int) -> float:
        fill = [pair for pair in combinations(neighbours[u], 2) if not graph[pair]]
        if len(neighbours[u]) >= law.max_clique or any(law.forbidden[pair] for pair in fill):
            return np.inf
        return len(fill) + noise * rng.random() if fill else 0.0

    costs = {u: cost(u) for u in neighbours}
    while costs:
        u = min(costs, key=costs.__getitem__)
        least = costs.pop(u)
        if least == np.inf:
            return None
        around = neighbours.pop(u)
        for v in around:
            neighbours[v] = (neighbours[v] | around) - {u, v}
            graph[v, list(neighbours[v])] = True
        touched = around.union(*(neighbours[v] for v in around)) if least else around
        costs.update((v, cost(v)) for v in sorted(touched))
    return graph


def _add_bridges(graph: np.ndarray, forbidden: np.ndarray, rng: np.random.Generator) -> None:
    component = np.arange(len(graph))
    candidates = rng.integers(len(graph), size=(len(graph), 2))
    for u, v in np.concatenate([np.argwhere(graph), candidates]).tolist():
        if component[u] != component[v] and not forbidden[u, v]:
            graph[u, v] = graph[v, u] = True
            component[component == component[u]] = component[v]
