"""The junction-tree pipeline, against networkx's slower algorithms and two published examples."""

import random
from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from rayjt import graph as jt
from rayjt.model.errors import InputError
from rayjt.model.network import Model


def sets(*words):
    return {frozenset(word) for word in words}


def random_graph(seed):
    rng = random.Random(seed)
    return nx.gnp_random_graph(rng.randint(1, 14), rng.uniform(0.05, 0.6), seed=seed)


def binary_network(parents):
    tables = {child: (list(given), np.full((2,) * (len(given) + 1), 0.5)) for child, given in parents.items()}
    return Model.bayesian(dict.fromkeys(parents, 2), tables)


def eliminate(graph, order):
    left, filled = graph.copy(), graph.copy()
    for vertex in order:
        for target in (filled, left):
            target.add_edges_from(list(combinations(left[vertex], 2)))
        left.remove_node(vertex)
    return filled


def test_three_cliques_are_arranged_for_the_largest_span():
    abc, bcd, ace = map(frozenset, ["ABC", "BCD", "ACE"])
    tree = jt.maximum_spanning_tree([abc, bcd, ace])
    assert set(tree[abc]) == {bcd, ace}
    assert tree.size("weight") == 4
    assert jt.has_running_intersection(tree)
    assert not jt.has_running_intersection(nx.path_graph([abc, bcd, ace]))


def test_six_variable_network_gives_its_published_clique_tree():
    model = binary_network({"A": "", "B": "", "C": "AB", "D": "", "E": "C", "F": "CD"})
    assert sets(*jt.moralise(model).edges) == sets("AB", "AC", "BC", "CE", "CD", "CF", "DF")
    tree = jt.junction_tree(model, order="ABEFDC")
    assert {clique: {model.factors[f].variables[-1] for f in owned} for clique, owned in tree.nodes("factors")} == {
        frozenset("ABC"): set("ABC"),
        frozenset("CE"): set("E"),
        frozenset("CDF"): set("DF"),
    }
    assert [separator for _, _, separator in tree.edges(data="separator")] == [{"C"}, {"C"}]
    assert tree.degree[frozenset("ABC")] == 2


@pytest.mark.parametrize("seed", range(30))
def test_random_networks_keep_families_and_running_intersection(seed):
    dag = nx.DiGraph()
    dag.add_nodes_from(map(str, random_graph(seed)))
    dag.add_edges_from((str(a), str(b)) for a, b in random_graph(seed).edges)
    model = binary_network({child: list(dag.predecessors(child)) for child in dag})
    assert nx.utils.graphs_equal(jt.moralise(dag), nx.moral_graph(dag))
    assert nx.utils.graphs_equal(jt.moralise(model), nx.moral_graph(dag))
    tree = jt.junction_tree(model)
    assert nx.is_tree(tree)
    assert all(nx.is_connected(tree.subgraph(c for c in tree if variable in c)) for variable in dag)
    owners = [(factor, clique) for clique, owned in tree.nodes("factors") for factor in owned]
    assert sorted(factor for factor, _ in owners) == list(range(len(dag)))
    assert all(clique >= set(model.factors[factor].variables) for factor, clique in owners)


def test_chordality_and_cliques_agree_with_networkx():
    for graph in [*nx.graph_atlas_g()[1:209], *map(random_graph, range(60))]:
        assert jt.is_chordal(graph) == nx.is_chordal(graph)
        assert sorted(map(sorted, jt.maximal_cliques(graph))) == sorted(map(sorted, nx.find_cliques(graph)))


def test_any_order_fills_as_plain_elimination_does_and_the_tree_is_maximal():
    for seed in range(60):
        graph = random_graph(seed)
        order = random.Random(seed).sample(list(graph), len(graph))
        chordal = jt.triangulate(graph, order)
        assert sets(*chordal.edges) == sets(*eliminate(graph, order).edges)
        assert all(bool(chord) != graph.has_edge(a, b) for a, b, chord in chordal.edges(data="chord"))
        cliques = jt.maximal_cliques(chordal)
        random.Random(seed).shuffle(cliques)
        overlaps = nx.Graph((a, b, {"weight": len(a & b)}) for a, b in combinations(cliques, 2))
        assert jt.maximum_spanning_tree(cliques).size("weight") == nx.maximum_spanning_tree(overlaps).size("weight")


@pytest.mark.parametrize("heuristic", ["min-fill", "min-degree"])
def test_each_greedy_choice_is_the_best_left(heuristic):
    def cost(graph, vertex):
        fill = sum(not graph.has_edge(a, b) for a, b in combinations(graph[vertex], 2))
        return fill if heuristic == "min-fill" else graph.degree[vertex]

    for left in map(random_graph, range(30)):
        for vertex in jt.elimination_order(left, heuristic):
            assert cost(left, vertex) == min(cost(left, other) for other in left)
            left.add_edges_from(list(combinations(left[vertex], 2)))
            left.remove_node(vertex)
        assert not left


@pytest.mark.parametrize(
    ("make", "cliques"), [(nx.star_graph, 10_000), (nx.cycle_graph, 9_998), (nx.wheel_graph, 9_997)]
)
def test_hubs_and_long_cycles(make, cliques):
    tree = jt.junction_tree(make(10_000))
    assert len(tree) == cliques
    assert jt.has_running_intersection(tree)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jt.moralise(nx.DiGraph(["ab", "bc", "ca"])), "cycle: a -> b -> c -> a"),
        (lambda: jt.triangulate(nx.DiGraph(["ab"])), "directed"),
        (lambda: jt.is_chordal(nx.Graph(["aa"])), "'a' has an edge to itself"),
        (lambda: jt.is_chordal([(0, 1)]), "networkx graph"),
        (lambda: jt.triangulate(nx.path_graph("abc"), "ab"), "leaves out 'c'"),
        (lambda: jt.triangulate(nx.path_graph("abc"), "abbc"), "repeats 'b'"),
        (lambda: jt.triangulate(nx.path_graph(["lung", "xray"]), ["lungs", "xray"]), "Did you mean 'lung'"),
        (lambda: jt.triangulate(nx.path_graph(3), heuristic="minfill"), "Did you mean 'min-fill'"),
        (lambda: jt.maximum_spanning_tree(["ab", "bc", "cd", "da"]), "Triangulate"),
        (lambda: jt.assign_factors(jt.maximum_spanning_tree(["ab", "bc"]), ["ab", "ac"]), "factor 1, {a, c}"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
