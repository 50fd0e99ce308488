"""Trees: that annealing improves them, and that marginal MAP's always sum before they maximise."""

import math
import signal
import threading
import time

import numpy as np
import pytest

import rayjt
from rayjt.plan.divide.candidates import candidates
from rayjt.plan.divide.subtrees import whole
from rayjt.plan.reduce.factor_graph import factor_graph
from rayjt.plan.reduce.query_graph import QueryGraph
from rayjt.plan.reduce.reduced_model import for_values
from rayjt.plan.resources import Effort
from rayjt.plan.search import greedy
from rayjt.plan.search.anneal import anneal, sweep_seconds
from rayjt.plan.search.greedy import Rule, _order_by
from rayjt.plan.search.search import Search, search
from rayjt.plan.search.stopping import stopped_on_exit
from rayjt.runtime.pool import Pool

GRID = rayjt.load("example:grid-7")


def hypergraph_of(maximised=(), observed=()):
    states = np.full(49, -1)
    states[list(observed)] = 0
    return for_values(QueryGraph(factor_graph(GRID.arrays), 49, maximised=maximised), states).hypergraph


def assert_sums_first(hypergraph, tree, maximised):
    """By plain sets: each step eliminates variables of its own kind, and a maximum leaves no summed one."""
    scopes = [set(hypergraph.scope(leaf).tolist()) for leaf in range(len(tree.merges) + 1)]
    scopes += [set(tree.scope(a).tolist()) | set(tree.scope(b).tolist()) for a, b in tree.merges.tolist()]
    for node, scope in enumerate(scopes):
        eliminated = scope - set(tree.scope(node).tolist())
        assert scope <= set(maximised) if tree.maximises[node] else eliminated.isdisjoint(maximised)


@pytest.mark.parametrize("seed", range(8))
def test_annealing_and_slicing_keep_sums_before_maxima(seed):
    maximised = np.random.default_rng(seed).choice(49, 3 + 5 * seed, replace=False).tolist()
    hypergraph = hypergraph_of(maximised)
    greedy = search(hypergraph, [], Effort(0.0))
    annealed = anneal(hypergraph, greedy, 2000 * sweep_seconds(greedy), seed)
    assert not np.array_equal(annealed.merges, greedy.merges)
    for tree in (greedy, annealed):
        assert_sums_first(hypergraph, tree, maximised)
        assert sorted(candidates(whole(hypergraph, tree)).variables.tolist()) == sorted(maximised)


def test_a_tree_found_under_other_evidence_is_not_taken_if_it_would_maximise_too_early():
    maximised = list(range(0, 49, 2))
    narrow = search(hypergraph_of(maximised, observed=range(1, 49, 2)), [], Effort(5.0))
    hypergraph = hypergraph_of(maximised)
    assert_sums_first(hypergraph, search(hypergraph, [narrow.merges], Effort(0.0)), maximised)


def test_more_effort_gives_no_dearer_tree():
    hypergraph = hypergraph_of()
    assert search(hypergraph, [], Effort(3.0)).seconds < search(hypergraph, [], Effort(0.0)).seconds


@pytest.mark.parametrize("workers", [1, 2])
def test_an_interrupt_ends_a_long_annealing(workers):
    hypergraph, main = hypergraph_of(), threading.get_ident()
    tree = search(hypergraph, [], Effort(0))
    anneal(hypergraph, tree, 0.05, 0)
    threads, start = threading.active_count(), time.monotonic()
    threading.Timer(0.2, signal.pthread_kill, (main, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt), Pool("off", workers) as pool, stopped_on_exit():
        list(pool.map(lambda seconds, seed: anneal(hypergraph, tree, seconds, seed), 300.0, range(2)))
    while threading.active_count() > threads:
        time.sleep(0.01)
    assert time.monotonic() - start < 60


def test_a_greedy_order_heeds_the_flag():
    hypergraph = hypergraph_of()
    rule = Rule(np.ones(49), np.ones(49), 0.0, np.zeros(49, bool))
    outcomes = [_order_by(hypergraph.start, hypergraph.variables, rule, np.array([stop]))[0] for stop in (0, 1)]
    assert outcomes == [True, False]


@pytest.mark.parametrize(("limit", "memory"), [(1.0, math.inf), (1e5, 1e3)])
def test_a_hopeless_job_gets_a_short_search(monkeypatch, limit, memory):
    monkeypatch.setattr("rayjt.plan.search.search.HOPEFUL_SECONDS", 0.1)
    graph = QueryGraph(factor_graph(rayjt.load("example:grid-32").arrays), 32 * 32)
    begun = Search(for_values(graph, np.full(32 * 32, -1)).hypergraph, [], Effort(limit=limit, memory=memory))
    begun.finish()
    assert begun.spent <= 0.11


def test_a_long_and_wide_model_is_refused_without_trying_slices(monkeypatch):
    grid = rayjt.load("example:grid-12x100")
    with rayjt.Calibrator(grid, ray="off", workers=1, memory="4MB", effort=0) as calibrator:
        assert calibrator.plan().summary()["peak_bytes"] <= 4e6
    monkeypatch.delattr("rayjt.plan.divide.partition.try_out")
    with pytest.raises(rayjt.TooLarge, match="No way was found to slice it into the budget of 10 kB"):
        rayjt.Calibrator(grid, ray="off", memory="10kB", effort=0).plan()


def test_a_greedy_order_gives_up_once_out_of_patience(monkeypatch):
    hypergraph, rule = hypergraph_of(), Rule(np.ones(49), np.ones(49), 0.0, np.zeros(49, bool))
    monkeypatch.setattr(greedy, "_PATIENCE", 0)
    monkeypatch.setattr(greedy, "_AXIS_PATIENCE", 2)
    rules = rule, rule._replace(most_degree=49.0)
    outcomes = [greedy.eliminate(hypergraph.start, hypergraph.variables, each, np.zeros(1))[0] for each in rules]
    assert outcomes == [True, False]
