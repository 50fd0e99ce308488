"""Prime decomposition: a graph cut at its clique separators until no part has one (Leimer 1993)."""

from collections.abc import Hashable
from itertools import pairwise

import networkx as nx
import numpy as np

from rayjt import jit
from rayjt.graph.atoms import Adjacency, Atoms, find_atoms, primes_changed
from rayjt.graph.checks import known_vertices, numbered
from rayjt.graph.junction import join_in_sequence
from rayjt.model.errors import InputError

#: Up to this many vertices times edges, plain Python finishes before Numba has loaded.
_INTERPRETED_WORK = 200_000


def prime_subgraphs(graph: nx.Graph) -> list[frozenset[Hashable]]:
    """The vertex sets of the maximal prime subgraphs, in a perfect sequence.

    Each meets the union of those before it in a clique that one of them holds. A chordal graph's are its cliques.
    """
    return [prime for prime, _ in decompose(graph)]


def clique_separators(graph: nx.Graph) -> list[frozenset[Hashable]]:
    """What each of `prime_subgraphs` but the first shares with those before it: the clique minimal separators.

    A separator is listed once for each time that it cuts, and an empty one for each further connected component.
    """
    return [separator for _, separator in decompose(graph)[1:]]


def prime_tree(graph: nx.Graph) -> nx.Graph:
    """The junction tree of `prime_subgraphs`: its edges carry the clique separators."""
    return join_in_sequence(prime_subgraphs(graph))


def edge_region(graph: nx.Graph, u: Hashable, v: Hashable) -> frozenset[Hashable]:
    """The vertices of the primes that adding or removing the edge uv can change, with u and v.

    For an edge of the graph, they are the primes that hold it; for another, those on the tree's path from u to v.
    """
    vertices, atoms = _atoms_of(graph)
    if len(set(known_vertices(graph, [u, v]))) < 2:
        raise InputError(f"An edge joins two different vertices, not {u!r} and itself.")
    changed = np.repeat(primes_changed(atoms, vertices.index(u), vertices.index(v)), np.diff(atoms.start))
    return frozenset(vertices[member] for member in atoms.members[changed > 0].tolist()) | {u, v}


def decompose(graph: nx.Graph) -> list[tuple[frozenset[Hashable], frozenset[Hashable]]]:
    """Each prime of a perfect sequence, with its separator. The first separator is empty."""
    vertices, atoms = _atoms_of(graph)
    members = [vertices[member] for member in atoms.members.tolist()]
    return [
        (frozenset(members[first:stop]), frozenset(members[first : first + shared]))
        for (first, stop), shared in zip(pairwise(atoms.start.tolist()), atoms.shared.tolist())
    ]


def _atoms_of(graph: nx.Graph) -> tuple[list[Hashable], Atoms]:
    vertices, neighbours = numbered(graph)
    adjacency = Adjacency(
        np.cumsum([0, *map(len, neighbours)], dtype=np.int64),
        np.array([other for around in neighbours for other in around], dtype=np.int64),
    )
    small = len(vertices) * len(adjacency.neighbours) <= 2 * _INTERPRETED_WORK
    return vertices, find_atoms(adjacency) if small else _find_atoms_compiled(adjacency)


@jit.entry
def _find_atoms_compiled(adjacency: Adjacency) -> Atoms:
    return find_atoms(adjacency)
