"""Gaussian data under free scales, and with missing cells, against sums over a grid."""

import numpy as np
import pytest
from scipy.special import logsumexp, multigammaln

import rayjt
from rayjt.structure.scales import draw_scale
from tests.corpus import CORPUS, needs_corpus
from tests.structure.whole_scores import chained_rows, normalised, tight_chain, whole_score
from tests.structure.whole_tables import all_graphs, edges_of, ring, ring_rows

HERE = {"seed": 0, "ray": "off", "workers": 1, "seconds": 15}
BOTH = pytest.mark.parametrize("graphs", ["decomposable", "all"])


def posterior_on_grid(scatter, scales, n, delta=3):
    """Edge probabilities for three columns, over equally likely scatter matrices or scales along the first axis."""
    posterior = scatter + scales[:, None] * np.eye(3)

    def set_score(members):
        k, t = len(members), (delta + len(members) - 1) / 2
        log_determinant = np.linalg.slogdet(posterior[:, members][:, :, members])[1]
        prior = t * np.log(scales[:, members]).sum(axis=1) - multigammaln(t, k)
        return prior + multigammaln(t + n / 2, k) - (t + n / 2) * log_determinant

    graphs = all_graphs(3)
    return np.tensordot(normalised([logsumexp(whole_score(graph, set_score)) for graph in graphs]), graphs, 1)


def free_posterior(rows):
    grid = np.stack(np.meshgrid(*[np.geomspace(1e-4, 300, 24)] * 3), axis=-1).reshape(-1, 3)
    return posterior_on_grid((len(rows) - 1) * np.corrcoef(rows.T), grid, len(rows) - 1)


@BOTH
@pytest.mark.parametrize("rows", [chained_rows(12, 3), tight_chain(1)], ids=["weak", "tight"])
def test_free_scales_give_the_integral_over_the_scales(rows, graphs):
    result = rayjt.learn(rows, graphs=graphs, max_error=0.004, **HERE)
    assert result.converged and "free scales" in result.summary()["scoring"]
    assert result.edge_probability == pytest.approx(free_posterior(rows), abs=0.015)


def test_hot_replicas_leave_the_posterior_as_it_is_and_go_on_from_a_checkpoint(monkeypatch, tmp_path):
    monkeypatch.setattr("rayjt.structure.general.gaussian._SECONDS_ALONE", 0)
    monkeypatch.setattr("rayjt.structure.general.replicas._COLLINEAR_SHARE", 100)
    rows, options = chained_rows(12, 3), HERE | {"graphs": "all", "max_error": 0.005}
    result = rayjt.learn(rows, **options)
    assert result.converged and all(state["replicas"] for state in result._states)
    assert result.edge_probability == pytest.approx(free_posterior(rows), abs=0.015)
    for limit in (1000, None):
        resumed = rayjt.learn(rows, max_samples=limit, checkpoint=tmp_path / "run", **options)
    assert np.array_equal(resumed.edge_probability, result.edge_probability)


@BOTH
def test_a_fixed_scale_gives_its_own_posterior(graphs):
    rows = chained_rows(12, 3)
    result = rayjt.learn(rows, graphs=graphs, scale=0.05, max_error=0.004, **HERE)
    expected = posterior_on_grid(11 * np.corrcoef(rows.T), np.full((1, 3), 0.05), 11)
    assert result.edge_probability == pytest.approx(expected, abs=0.015)


@needs_corpus
def test_a_tight_chain_has_a_false_edge_only_under_a_fixed_scale():
    free, fixed = (
        rayjt.learn(CORPUS / "structure" / "tight_chain.csv", scale=s, max_error=0.02, **HERE) for s in (None, 1)
    )
    assert free.edge_probability[0, 2] < 0.25 and fixed.edge_probability[0, 2] > 0.9


@pytest.mark.parametrize(("shape", "floor"), [(0.3, 0.05), (0.3, 2.0), (4.0, 3.0), (4.0, 5.0), (4.0, 60.0)])
def test_a_scale_has_its_gamma_law_above_the_floor(shape, floor):
    from scipy.special import gammaincc

    rng, scale, total = np.ones(1, np.int64), floor, 0.0
    with np.errstate(over="ignore"):
        for _ in range(6000):
            scale = draw_scale(rng, scale, shape, 1.0, floor)
            total += scale / 6000
    expected = shape * gammaincc(shape + 1, floor) / gammaincc(shape, floor)
    assert total - floor == pytest.approx(expected - floor, rel=0.08)


@BOTH
@pytest.mark.parametrize("family", ["gaussian", "copula"])
def test_exactly_collinear_columns_are_joined_and_leave_the_rest_alone(family, graphs):
    a, b, c, d = np.random.default_rng(0).standard_normal((4, 300))
    data = {"a": a, "b": b, "sum": a + b, "c": c, "copy": 3 * c, "d": d}
    result = rayjt.learn(data, family=family, graphs=graphs, max_error=0.05, **HERE)
    expected = {frozenset(edge) for edge in [("a", "b"), ("a", "sum"), ("b", "sum"), ("c", "copy")]}
    assert result.converged and edges_of(result.median_graph) == expected
    assert np.isfinite(result.parameter_means(result.graph)["precision"]).all()


def test_a_fixed_scale_too_small_for_collinear_columns_is_refused():
    a, b = np.random.default_rng(0).standard_normal((2, 300))
    options = {"data": np.column_stack([a, b, a + b]), "graphs": "all", "max_error": 0.01, **HERE}
    with pytest.raises(rayjt.InputError, match="at least 3e-05"):
        rayjt.learn(scale=1e-6, **options)
    assert np.isfinite(rayjt.learn(scale=3e-5, **options).parameter_means()["precision"]).all()


@BOTH
def test_missing_cells_give_the_integral_over_their_values(graphs):
    rows = chained_rows(10, 3)
    rows[0, :2] = np.nan
    standard = (rows - np.nanmean(rows, axis=0)) / np.nanstd(rows, axis=0, ddof=1)
    fillings = np.stack(np.meshgrid(*[np.linspace(-12, 12, 97)] * 2), axis=-1).reshape(-1, 2)
    filled = np.repeat(standard[None], len(fillings), axis=0)
    filled[:, 0, :2] = fillings
    filled -= filled.mean(axis=1, keepdims=True)
    expected = posterior_on_grid(filled.transpose(0, 2, 1) @ filled, np.ones((1, 3)), 9)
    result = rayjt.learn(rows, graphs=graphs, scale=1, max_error=0.004, **HERE)
    assert result.edge_probability == pytest.approx(expected, abs=0.015)


@BOTH
def test_cells_that_go_missing_by_another_s_value_leave_the_moments_in_the_data_s_units(graphs):
    whole = ring_rows(2000, 4) * [1, 300, 0.01, 5] + [0, 1000, 0, -7]
    rows = whole.copy()
    rows[(whole[:, 0] > 0) & (np.arange(2000) % 4 > 0), 1] = rows[::7, 2] = np.nan
    result = rayjt.learn(rows, graphs=graphs, max_error=0.05, **HERE)
    assert edges_of(result.median_graph) >= ring(4)
    means, spreads = result.parameter_means(result.graph), whole.std(axis=0)
    assert abs(np.nanmean(rows[:, 1]) - whole[:, 1].mean()) > 0.15 * spreads[1]
    assert (means["mean"] - whole.mean(axis=0)) / spreads == pytest.approx(0, abs=0.05)
    assert means["covariance"] / np.outer(spreads, spreads) == pytest.approx(np.corrcoef(whole.T), abs=0.07)


def test_means_under_free_scales_are_those_of_the_draws():
    rows, edges = tight_chain(0, rows=30) * [1, 100, 0.1] + 5, [("x0", "x1"), ("x1", "x2")]
    result = rayjt.learn(rows, max_error=0.05, **HERE)
    means, draws = result.parameter_means(edges), result.draw_parameters(300, edges, seed=0)
    for name, mean in means.items():
        sample = np.array([draw[name] for draw in draws])
        assert np.all(np.abs(sample.mean(axis=0) - mean) <= 4 * sample.std(axis=0) / np.sqrt(300))
    assert np.std([draw["mean"] for draw in draws], axis=0) == pytest.approx(rows.std(axis=0) / np.sqrt(29), rel=0.2)
