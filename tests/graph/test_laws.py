"""Equation 1 and propositions 10 and 11, under a random structural Markov law on five vertices."""

import random
from functools import cache
from itertools import combinations

import networkx as nx
import pytest

from rayjt import graph as jt
from rayjt.model.errors import InputError
from tests.graph.test_primes import brute_force_primes, subsets

PAIRS = [frozenset(pair) for pair in combinations(range(5), 2)]


def graph_of(vertices, edges):
    graph = nx.empty_graph(sorted(vertices))
    graph.add_edges_from(edges)
    return graph


@cache
def weight(vertices, edges):
    if brute_force_primes(graph_of(vertices, edges)) != {vertices}:
        return 0.0
    return random.Random(str((sorted(vertices), sorted(map(sorted, edges))))).gauss()


@cache
def whole(edges):
    """A random weight for each induced prime subgraph. No such subgraph straddles a clique separator, so the law is
    structural Markov, and it is defined without decomposing anything."""
    return sum(weight(part, frozenset(edge for edge in edges if edge <= part)) for part in subsets(range(5)))


def log_density(subgraph):
    return whole(frozenset(map(frozenset, subgraph.edges)))


def test_equation_1_on_every_graph():
    for edges in subsets(PAIRS):
        assert jt.factorised_log_density(graph_of(range(5), edges), log_density) == pytest.approx(whole(edges))


def test_every_local_ratio_is_the_ratio_of_whole_densities():
    for edges in subsets(PAIRS):
        graph = graph_of(range(5), edges)
        for pair in PAIRS:
            assert abs(jt.local_log_ratio(graph, *pair, log_density) - whole(edges ^ {pair}) + whole(edges)) < 1e-9


def test_the_region_is_no_larger_than_the_propositions_say():
    graph = nx.Graph(["ab", "bc", "cd", "da", "ae", "be", "af", "bf", "cg", "gh", "hi", "xy"])
    assert jt.edge_region(graph, "a", "b") == set("abcdef")
    assert jt.edge_region(graph, "a", "c") == set("abcd")
    assert jt.edge_region(graph, "a", "h") == jt.edge_region(graph, "h", "a") == set("abcdgh")
    assert jt.edge_region(graph, "c", "i") == set("cghi")
    assert jt.edge_region(graph, "e", "x") == set("ex")
    with pytest.raises(InputError, match="two different vertices"):
        jt.edge_region(graph, "a", "a")
