"""Moralisation, triangulation, cliques, junction trees and prime decomposition, on networkx graphs."""

from rayjt.graph.chordal import is_chordal, maximal_cliques
from rayjt.graph.junction import assign_factors, has_running_intersection, junction_tree, maximum_spanning_tree
from rayjt.graph.moral import moralise
from rayjt.graph.primes import clique_separators, prime_subgraphs, prime_tree
from rayjt.graph.separation import is_collapsible, separates
from rayjt.graph.triangulation import elimination_order, triangulate

__all__ = [
    "assign_factors",
    "clique_separators",
    "elimination_order",
    "has_running_intersection",
    "is_chordal",
    "is_collapsible",
    "junction_tree",
    "maximal_cliques",
    "maximum_spanning_tree",
    "moralise",
    "prime_subgraphs",
    "prime_tree",
    "separates",
    "triangulate",
]
