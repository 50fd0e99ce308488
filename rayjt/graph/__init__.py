"""Moralisation, triangulation, cliques, junction trees and prime decomposition, on networkx graphs."""

from rayjt.graph.chordal import is_chordal, maximal_cliques
from rayjt.graph.junction import assign_factors, has_running_intersection, junction_tree, maximum_spanning_tree
from rayjt.graph.laws import factorised_log_density, local_log_ratio
from rayjt.graph.moral import moralise
from rayjt.graph.primes import clique_separators, edge_region, prime_subgraphs, prime_tree
from rayjt.graph.separation import is_collapsible, separates
from rayjt.graph.triangulation import elimination_order, triangulate

__all__ = [
    "assign_factors",
    "clique_separators",
    "edge_region",
    "elimination_order",
    "factorised_log_density",
    "has_running_intersection",
    "is_chordal",
    "is_collapsible",
    "junction_tree",
    "local_log_ratio",
    "maximal_cliques",
    "maximum_spanning_tree",
    "moralise",
    "prime_subgraphs",
    "prime_tree",
    "separates",
    "triangulate",
]
