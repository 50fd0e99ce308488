"""Primes, separation and collapsibility, against their definitions on every small graph."""

from collections import Counter
from itertools import combinations, permutations

import networkx as nx
import pytest

from rayjt import graph as jt
from rayjt.model.errors import InputError

UP_TO_SIX = nx.graph_atlas_g()[:209]


def subsets(vertices):
    return [frozenset(s) for size in range(len(vertices) + 1) for s in combinations(vertices, size)]


def is_complete(graph, vertices):
    return all(graph.has_edge(a, b) for a, b in combinations(vertices, 2))


def components_of_subsets(graph):
    """For each set of vertices, the connected component of each vertex in the subgraph on it."""
    found = {}
    for kept in subsets(graph):
        found[kept] = {vertex: {vertex} for vertex in kept}
        for a, b in graph.edges:
            if a in kept and b in kept:
                merged = found[kept][a] | found[kept][b]
                found[kept].update(dict.fromkeys(merged, merged))
    return found


def brute_force_primes(graph):
    parts = components_of_subsets(graph)
    cliques = [s for s in parts if is_complete(graph, s)]
    connected = {s for s in parts if all(part == s for part in parts[s].values())}
    primes = [s for s in parts if s and all(s - clique in connected for clique in cliques)]
    return {prime for prime in primes if not any(prime < other for other in primes)}


def labellings(graph):
    """Each distinct labelled graph of this shape, with the labels that give it."""
    edges = list(graph.edges)
    return {frozenset((min(to[a], to[b]), max(to[a], to[b])) for a, b in edges): to for to in permutations(graph)}


def test_primes_of_every_labelled_graph_of_up_to_six_vertices():
    checked = Counter()
    for shape in UP_TO_SIX:
        primes = brute_force_primes(shape)
        for edges, to in labellings(shape).items():
            graph = nx.empty_graph(len(shape))
            graph.add_edges_from(edges)
            found = jt.prime_subgraphs(graph)
            assert len(found) == len(primes)
            assert set(found) == {frozenset(to[vertex] for vertex in prime) for prime in primes}
            checked[len(shape)] += 1
    assert checked == {count: 2 ** (count * (count - 1) // 2) for count in range(7)}


def test_larger_graphs_give_a_perfect_sequence_and_its_tree():
    for seed in range(60):
        graph = nx.gnm_random_graph(8, 7 + seed % 10, seed=seed)
        primes, separators, tree = jt.prime_subgraphs(graph), jt.clique_separators(graph), jt.prime_tree(graph)
        assert set(primes) == brute_force_primes(graph)
        for count, separator in enumerate(separators, 1):
            history = frozenset().union(*primes[:count])
            assert separator == primes[count] & history
            assert is_complete(graph, separator)
            assert any(separator <= prime for prime in primes[:count])
            assert jt.is_collapsible(graph, history)
        assert nx.is_tree(tree) and list(tree) == primes and jt.has_running_intersection(tree)
        assert Counter(separator for _, _, separator in tree.edges(data="separator")) == Counter(separators)


def test_collapsible_exactly_when_the_subgraph_has_the_same_separations():
    """Theorem 1. Statements about sets follow from those about pairs, so pairs are enough."""
    for graph in UP_TO_SIX:
        parts, everything = components_of_subsets(graph), frozenset(graph)
        for onto in parts:
            same = all(
                parts[everything - given][vertex] & onto == parts[onto - given][vertex]
                for given in subsets(onto)
                for vertex in onto - given
            )
            assert jt.is_collapsible(graph, onto) == same


def test_separation_is_the_absence_of_a_path():
    for graph in UP_TO_SIX[19:53]:
        parts, everything = components_of_subsets(graph), frozenset(graph)
        for given in parts:
            for a, b in combinations(everything - given, 2):
                assert jt.separates(graph, given, a, b) == (b not in parts[everything - given][a])
    path = nx.path_graph(["left", "middle", "right"])
    assert jt.separates(path, "middle", ["left", "middle"], ["middle", "right"])
    assert not jt.separates(path, "middle", "left", ["left", "right"])
    with pytest.raises(InputError, match="Did you mean 'middle'"):
        jt.separates(path, "midle", "left", "right")


def test_a_large_graph_glued_from_known_primes():
    graph, primes = nx.grid_2d_graph(20, 20), set()
    primes.add(frozenset(graph))
    for number, (a, b) in enumerate(list(graph.edges)):
        ring = [a, b, *(f"{number}.{extra}" for extra in range(1 + number % 5))]
        nx.add_cycle(graph, ring)
        primes.add(frozenset(ring))
    found = jt.prime_subgraphs(graph)
    assert len(found) == len(primes) and set(found) == primes
