"""Prime decomposition: a graph cut at its clique separators until no part has one (Leimer 1993)."""

from collections.abc import Hashable
from itertools import pairwise

import networkx as nx
import numpy as np

from rayjt import jit
from rayjt.graph.atoms import Adjacency, Atoms, find_atoms
from rayjt.graph.checks import numbered
from rayjt.graph.junction import join_in_sequence

#: Up to this many vertices times edges, plain Python finishes before Numba has loaded.
_INTERPRETED_WORK = 200_000


def prime_subgraphs(graph: nx.Graph) -> list[frozenset[Hashable]]:
    """The vertex sets of the maximal prime subgraphs, in a perfect sequence.

    Each meets the union of those before it in a clique that one of them holds. A chordal graph's are its cliques.
    """
    return [prime for prime, _ in _decompose(graph)]


def clique_separators(graph: nx.Graph) -> list[frozenset[Hashable]]:
    """What each of `prime_subgraphs` but the first shares with those before it: the clique minimal separators.

    A separator is listed once for each time that it cuts, and an empty one for each further connected component.
    """
    return [separator for _, separator in _decompose(graph)[1:]]


def prime_tree(graph: nx.Graph) -> nx.Graph:
    """The junction tree of `prime_subgraphs`: its edges carry the clique separators."""
    return join_in_sequence(prime_subgraphs(graph))


def _decompose(graph: nx.Graph) -> list[tuple[frozenset[Hashable], frozenset[Hashable]]]:
    vertices, neighbours = numbered(graph)
    adjacency = Adjacency(
        np.cumsum([0, *map(len, neighbours)], dtype=np.int64),
        np.array([other for around in neighbours for other in around], dtype=np.int64),
    )
    small = len(vertices) * len(adjacency.neighbours) <= 2 * _INTERPRETED_WORK
    atoms = find_atoms(adjacency) if small else _find_atoms_compiled(adjacency)
    members = [vertices[member] for member in atoms.members.tolist()]
    return [
        (frozenset(members[first:stop]), frozenset(members[first : first + shared]))
        for (first, stop), shared in zip(pairwise(atoms.start.tolist()), atoms.shared.tolist())
    ]


@jit.entry
def _find_atoms_compiled(adjacency: Adjacency) -> Atoms:
    return find_atoms(adjacency)
