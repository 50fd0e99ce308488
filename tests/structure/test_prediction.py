"""`predict`, `log_likelihood` and `partial_correlations` against enumeration and closed forms."""

from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, multigammaln, ndtri
from scipy.stats import chi2, invwishart, multivariate_normal, norm

import rayjt
from rayjt.structure.normal import normal_of
from rayjt.structure.partial import partial_correlations
from rayjt.structure.predictive.forecasts import NormalMixtures, draw_weights
from rayjt.structure.predictive.gaussian import CopulaPredictor, GaussianPredictor
from rayjt.structure.predictive.margins import Margin
from tests.structure.test_mixed import ALPHA, animals, log_marginals, standard_rows
from tests.structure.whole_scores import (
    chained_rows,
    chordal_graphs,
    gaussian_set_score,
    multinomial_set_score,
    normalised,
    whole_score,
)

pytestmark = pytest.mark.filterwarnings("ignore::rayjt.InputWarning")
HERE = {"seed": 0, "ray": "off", "workers": 1}
BOTH = pytest.mark.parametrize("graphs", ["decomposable", "all"])
NAN = np.nan


def sparse_precision(count, seed):
    rng = np.random.default_rng(seed)
    graph = nx.to_numpy_array(nx.gnm_random_graph(count, 2 * count, seed=seed))
    upper = np.triu(graph * rng.normal(size=graph.shape))
    return upper + upper.T + (0.3 - np.linalg.eigvalsh(upper + upper.T)[0]) * np.eye(count)


def test_sparse_elimination_matches_dense_algebra_on_graphs_with_cycles():
    rng = np.random.default_rng(0)
    precisions, means = [sparse_precision(40, seed) for seed in (1, 2)], rng.normal(size=(2, 40))
    rows = np.where(rng.random((5, 40)) < np.array([[0], [0.1], [0.5], [0.9], [1]]), NAN, rng.normal(size=(5, 40)))
    each = np.zeros((2, 5))
    for draw, (precision, mean) in enumerate(zip(precisions, means)):
        predictor, covariance = GaussianPredictor([normal_of(precision, mean)]), np.linalg.inv(precision)
        for number, row in enumerate(rows):
            gaps, seen = np.isnan(row), ~np.isnan(row)
            if seen.any():
                each[draw, number] = multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(row[seen])
            given = np.linalg.inv(precision[gaps][:, gaps])
            forecasts = predictor.forecasts(row[:, None], 0.9)
            expected = mean[gaps] - given @ precision[gaps][:, seen] @ (row - mean)[seen]
            assert np.concatenate([forecast.value for forecast in forecasts]) == pytest.approx(expected)
            assert np.hstack([f.uncertainty for f in forecasts])[0] == pytest.approx(np.sqrt(given.diagonal()))
    together = GaussianPredictor(list(map(normal_of, precisions, means))).log_likelihood(rows.T)
    assert together == pytest.approx(logsumexp(each, axis=0) - np.log(2))


def test_quantiles_of_a_mixture_with_two_modes():
    mixtures = NormalMixtures(np.array([[0.3, 0.7], [0.98, 0.02]]), np.array([[-50.0, 3]] * 2), np.ones((2, 2)))
    assert mixtures.quantile(0.025) == pytest.approx(-50 + ndtri(0.025 / np.array([0.3, 0.98])), abs=0.005)
    assert mixtures.quantile(0.975) == pytest.approx([3 - ndtri(0.025 / 0.7), -50 + ndtri(0.975 / 0.98)], abs=0.005)


def test_a_row_far_from_the_data_still_averages_over_many_draws():
    log_likelihoods = np.random.default_rng(0).normal(size=200) * np.array([[0.5], [1e4]])
    near, far = draw_weights(log_likelihoods)
    assert near == pytest.approx(normalised(log_likelihoods[0]))
    assert 1 / np.square(far).sum() >= 16


def gaussian_log_evidence(rows, spreads):
    """Of rows with a flat prior on their mean, under Φ = diag(spreads²), over all graphs of three variables."""
    centred, n = rows - rows.mean(axis=0), len(rows) - 1
    scale = np.diag(spreads**2) + centred.T @ centred

    def score(members):
        k, t = len(members), (3 + len(members) - 1) / 2
        prior = 2 * t * np.log(spreads[members]).sum() - multigammaln(t, k) - k / 2 * np.log(len(rows) * np.pi**n)
        return prior + multigammaln(t + n / 2, k) - (t + n / 2) * np.linalg.slogdet(scale[members][:, members])[1]

    return logsumexp([whole_score(graph, score) for graph in chordal_graphs(3)])


@pytest.fixture(scope="module", params=["decomposable", "all"])
def gaussian(request):
    rows = chained_rows(20, 3) * [1, 10, 0.1] + [0, 500, -3]
    return rows, rayjt.learn(rows, graphs=request.param, scale=1, **HERE)


def test_gaussian_predictions_are_ratios_of_evidence(gaussian):
    rows, result = gaussian
    spreads = rows.std(axis=0, ddof=1)

    def log_density(row):
        return gaussian_log_evidence(np.vstack([rows, row]), spreads) - gaussian_log_evidence(rows, spreads)

    new = np.array([[0.5, 505, -2.95], [-1, 490, -3.1], [1, NAN, -2.9]])
    grid = np.linspace(440, 570, 131)
    along = np.exp([log_density([1, middle, -2.9]) for middle in grid])
    expected = [log_density(new[0]), log_density(new[1]), np.log(along.sum())]
    assert result.log_likelihood(new) == pytest.approx(expected, abs=0.06)
    shares, filled = along / along.sum(), result.predict(new, uncertainty=True, level=0.9)
    mean = shares @ grid
    found = [filled[name][2] for name in ("x1", "sd(x1)", "low(x1)", "high(x1)")]
    ends = np.interp([0.05, 0.95], shares.cumsum(), grid + 0.5)
    assert found == pytest.approx([mean, np.sqrt(shares @ (grid - mean) ** 2), *ends], abs=0.4)
    assert [filled[name][0] for name in ("x1", "sd(x1)", "low(x1)", "high(x1)")] == [505, 0, 505, 505]


def test_partial_correlations_match_exact_draws_on_every_graph(gaussian):
    rows, result = gaussian
    graphs, rng = chordal_graphs(3), np.random.default_rng(0)
    weights = normalised([whole_score(graph, gaussian_set_score(rows)) for graph in graphs])
    scale, drawn = np.eye(3) + 19 * np.corrcoef(rows.T), []
    for graph, count in zip(graphs, rng.multinomial(20_000, weights)):
        precision, seen = np.zeros((count, 3, 3)), []
        # Each variable's regression on its earlier neighbours is the last row of its family's inverse Wishart draw.
        for child in np.argsort(-graph.sum(axis=0), kind="stable") if count else ():
            family = [*(v for v in seen if graph[child, v]), child]
            law = invwishart(3 + 19 + len(family) - 1, scale[family][:, family])
            last = np.linalg.inv(np.reshape(law.rvs(count, rng), (count, len(family), -1)))[:, -1]
            precision[np.ix_(range(count), family, family)] += last[:, None] * last[..., None] / last[:, -1:, None]
            seen.append(child)
        roots = np.sqrt(precision.diagonal(axis1=1, axis2=2))
        drawn.append(2 * np.eye(3) - precision / roots[:, None] / roots[..., None])
    found, drawn = result.partial_correlations(0.8), np.concatenate(drawn)
    assert found.mean == pytest.approx(drawn.mean(axis=0), abs=0.025)
    assert np.array([found.low, found.high]) == pytest.approx(np.quantile(drawn, [0.1, 0.9], axis=0), abs=0.06)
    with pytest.raises(rayjt.InputError, match="between 0 and 1"):
        result.partial_correlations(95)


def test_an_interval_stops_at_zero_when_the_edge_is_in_doubt():
    normals = [normal_of(np.array([[1, -value], [-value, 1]])) for value in np.linspace(0.1, 0.5, 401)]
    for chance, expected in {1: (0.3, 0.11, 0.49), 0.5: (0.15, 0, 0.48), 0.02: (0.006, 0, 0), 0: (0, 0, 0)}.items():
        found = partial_correlations(normals, np.full((2, 2), chance), 0.95, ("a", "b"))
        assert [matrix[0, 1] for matrix in found[:3]] == pytest.approx(expected, abs=0.002)


@BOTH
@pytest.mark.parametrize("gaps", [False, True])
def test_categorical_predictions_are_ratios_of_evidence(graphs, gaps):
    levels, rows = [2, 3, 2], np.random.default_rng(0).integers(2, size=(20, 3))
    rows[:, 1] += rows[:, 0]
    rows[:12, 2] = rows[:12, 1] > 0
    given = rows.astype(float)
    if gaps:
        given[0, 1] = NAN
    completions = [np.vstack([[rows[0, 0], label, rows[0, 2]], rows[1:]]) for label in range(3)] if gaps else [rows]

    def log_evidence(row):
        scores = [multinomial_set_score(np.vstack([each, row]), levels, alpha=4) for each in completions]
        return logsumexp([whole_score(graph, score) for graph in chordal_graphs(3) for score in scores])

    cells = np.array(list(product(*map(range, levels))))
    joint = normalised(list(map(log_evidence, cells))).reshape(levels)
    result = rayjt.learn(given, family="multinomial", graphs=graphs, alpha=4, max_error=0.01, **HERE)
    assert np.exp(result.log_likelihood(cells)) == pytest.approx(joint.ravel(), abs=0.004)
    new = np.array([[1, NAN, 0], [NAN, NAN, 1], [NAN, NAN, NAN]])
    assert np.exp(result.log_likelihood(new)) == pytest.approx(
        [joint[1, :, 0].sum(), joint[..., 1].sum(), 1], abs=0.005
    )
    expected = np.array([joint[1, :, 0], joint[..., 1].sum(axis=0), joint.sum(axis=(0, 2))])
    expected /= expected.sum(axis=1, keepdims=True)
    filled = result.predict(new, uncertainty=True)
    assert np.transpose([filled[f"P(x1={label})"] for label in range(3)]) == pytest.approx(expected, abs=0.02)
    assert filled["x1"].tolist() == expected.argmax(axis=1).tolist()
    with pytest.raises(rayjt.InputError, match="ordered data"):
        result.partial_correlations()


CORRELATION = np.array([[1, 0.7, 0.42], [0.7, 1, 0.6], [0.42, 0.6, 1]])
CUTS = [[-np.inf, 0.3, np.inf], [-np.inf, -1, -0.3, 0.4, 1.2, np.inf], [-np.inf, -0.5, 0.5, np.inf]]


def ratings_joint():
    law, joint = multivariate_normal(cov=CORRELATION, seed=0), np.zeros([len(cuts) - 1 for cuts in CUTS])
    for cell in np.ndindex(joint.shape):
        low, high = ([cuts[label + side] for cuts, label in zip(CUTS, cell)] for side in (0, 1))
        joint[cell] = law.cdf(high, lower_limit=low)
    return joint


def ratings(count, seed=0):
    hidden = np.random.default_rng(seed).multivariate_normal(np.zeros(3), CORRELATION, count)
    return np.transpose([np.digitize(column, cuts[1:-1]) for column, cuts in zip(hidden.T, CUTS)])


def test_expectation_propagation_gives_the_probabilities_of_boxes():
    columns = (np.digitize(ndtri(np.arange(1, 50_000) / 50_000), cuts[1:-1]).astype(float) for cuts in CUTS)
    predictor = CopulaPredictor([normal_of(np.linalg.inv(9 * CORRELATION))], [Margin(c, True) for c in columns])
    joint = ratings_joint()
    cells = np.array(list(np.ndindex(joint.shape)), float).T
    assert predictor.log_likelihood(cells) == pytest.approx(np.log(joint).ravel(), abs=0.01)
    cells[1] = NAN
    expected = (joint / joint.sum(axis=1, keepdims=True))[cells[0].astype(int), :, cells[2].astype(int)]
    assert pytest.approx(expected, abs=0.01) == predictor.forecasts(cells, 0.95)[1].uncertainty.T


def test_a_row_that_the_copula_finds_all_but_impossible_has_a_finite_score():
    precision = np.linalg.inv([[1, 0.99999], [0.99999, 1]])
    predictor = CopulaPredictor([normal_of(precision)], [Margin(np.repeat(np.arange(5.0), 20), True)] * 2)
    alike, apart = predictor.log_likelihood(np.array([[4.0, 0], [4, 4]]))
    assert alike == pytest.approx(np.log(0.2), abs=0.2) and -np.inf < apart < -10_000


@BOTH
def test_ratings_are_predicted_as_their_true_law_has_it(graphs):
    result, joint = rayjt.learn(ratings(1500), graphs=graphs, max_error=0.05, **HERE), ratings_joint()
    assert result.family == "copula"
    chances = np.exp(result.log_likelihood(np.array(list(np.ndindex(joint.shape)))))
    assert chances.sum() == pytest.approx(1, abs=0.005) and chances == pytest.approx(joint.ravel(), abs=0.015)
    filled = result.predict({"x0": [1], "x2": [2]}, uncertainty=True)
    found = [filled[f"P(x1={label})"][0] for label in range(5)]
    assert found == pytest.approx(joint[1, :, 2] / joint[1, :, 2].sum(), abs=0.04) and filled["x1"][0] == 3
    partial = result.partial_correlations()
    assert [partial.mean[0, 1], partial.mean[0, 2], partial.mean[1, 2]] == pytest.approx([0.617, 0, 0.472], abs=0.06)
    model = rayjt.Calibrator(result.to_model())
    assert model.model.states["x1"] == ("0", "1", "2", "3", "4")
    assert model.joint(["x0", "x1", "x2"]) == pytest.approx(joint, abs=0.015)


def test_a_model_of_many_ratings_keeps_its_tables_small_and_beats_independence():
    rng = np.random.default_rng(0)
    rows = np.digitize(rng.normal(size=(600, 1)) + rng.normal(size=(600, 7)), [-1.5, -0.7, 0, 0.7, 1.5])
    frame = pd.DataFrame(rows, columns=list("abcdefg"))
    result = rayjt.learn(frame[:300], max_samples=200, **HERE)
    with pytest.warns(rayjt.InputWarning, match="leaves out 1 of the graph's 21 edges"):
        model = result.to_model(nx.complete_graph("abcdefg"))
    assert rayjt.Calibrator(model).predict(frame[300:], [])["log_evidence"].mean() > 7 * np.log(1 / 6) + 1


def test_the_copula_scores_measurements_by_their_ranks():
    hidden = np.random.default_rng(0).multivariate_normal(np.zeros(3), CORRELATION, 1800)
    skewed = np.exp(hidden / 2)
    result = rayjt.learn(skewed[:1500], family="copula", max_error=0.05, **HERE)
    density = multivariate_normal(cov=CORRELATION).logpdf(hidden[1500:]) - norm.logpdf(hidden[1500:]).sum(axis=1)
    found = result.log_likelihood(skewed[1500:])
    assert np.median(np.abs(found - density)) < 0.06 and found.mean() == pytest.approx(density.mean(), abs=0.03)
    assert result.log_likelihood({"x0": [1.3]}) == pytest.approx([0])
    filled, centre, variance = result.predict({"x1": [np.exp(0.5)]}, uncertainty=True), 0.35, 0.51 / 4
    assert filled["x0"] == pytest.approx(np.exp(centre + variance / 2), rel=0.04)
    assert filled["sd(x0)"] == pytest.approx(filled["x0"] * np.sqrt(np.expm1(variance)), rel=0.1)
    ends = np.exp(centre + np.sqrt(variance) * ndtri([0.025, 0.975]))
    assert [filled["low(x0)"][0], filled["high(x0)"][0]] == pytest.approx(ends, rel=0.08)


@pytest.mark.parametrize("is_rated", [False, True])
def test_the_copula_s_margins_count_the_cells_that_go_missing_by_another_s_value(is_rated):
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal(np.zeros(3), CORRELATION, 3000)
    rows = np.digitize(rows, [-1.2, -0.4, 0.4, 1.2]).astype(float) if is_rated else rows
    whole, gappy = rows[:, 1].copy(), rows.copy()
    gappy[(rows[:, 0] > np.median(rows[:, 0]) - 0.01) & (rng.random(3000) < 0.9), 1] = NAN
    assert np.nanmean(gappy[:, 1]) < whole.mean() - 0.4
    result = rayjt.learn(gappy, family="copula", max_error=0.05, **HERE)
    filled = result.predict({"x0": rows[:500, 0], "x2": rows[:500, 2]}, uncertainty=True)
    if is_rated:
        shares = np.bincount(whole.astype(int)) / 3000
        assert [filled[f"P(x1={label})"].mean() for label in range(5)] == pytest.approx(shares, abs=0.03)
        assert rayjt.Calibrator(result.to_model()).joint(["x1"]) == pytest.approx(shares, abs=0.03)
    else:
        assert filled["x1"].mean() == pytest.approx(whole[:500].mean(), abs=0.08)


@BOTH
def test_gaussian_data_with_gaps_predicts_in_its_own_units(graphs):
    rng = np.random.default_rng(0)
    law = multivariate_normal([5, -100, 0], CORRELATION * np.outer([1, 50, 0.01], [1, 50, 0.01]))
    rows, new = law.rvs(1500, rng), law.rvs(200, rng)
    rows[rows[:, 0] > 5.5, 1] = NAN
    result = rayjt.learn(rows, family="gaussian", graphs=graphs, max_error=0.05, **HERE)
    assert result.log_likelihood(new).mean() == pytest.approx(law.logpdf(new).mean(), abs=0.02)
    assert result.predict({"x0": [6]})["x1"] == pytest.approx([-65], abs=4)


def test_arviz_sees_equal_scores_as_ties():
    import arviz

    rows = np.random.default_rng(0).integers(2, size=(500, 3))
    sharp, no_data = {"data": chained_rows(300, 3), "scale": 1}, {"columns": list("abcdefgh"), "edge_prior": 0.1}
    for options in (sharp, {"data": rows, "graphs": "all"}, no_data):
        result = rayjt.learn(**options, max_error=0.01, **HERE)
        scores = np.unique(result.diagnostics["traces"]["log_score"])
        assert np.diff(scores).min() > 1e-6 and arviz.rhat(result.to_arviz())["log_score"] < 1.02


def test_mixed_predictions_are_ratios_of_evidence():
    frame = animals(30, effect=1.5)
    rows, kappas = standard_rows(frame), np.geomspace(1e-3, 30, 12)
    log_prior = (chi2.logpdf(kappas, 1) + np.log(kappas))[:, None]
    centres, units = frame[["size", "speed"]].mean().to_numpy(), frame[["size", "speed"]].std().to_numpy()

    def log_evidence(rows):
        return logsumexp(log_marginals(rows, kappas, np.ones((1, 2))) + log_prior) - np.log(
            len(rows) * np.pi ** len(rows)
        )

    def density(kind, size):
        row = [kind, 0, *(np.array([size, 0.2]) - centres) / units]
        return np.exp(log_evidence(np.vstack([rows, row])) - log_evidence(rows)) / units.prod()

    by_kind, sizes = np.array([density(kind, 90) for kind in range(3)]), np.linspace(40, 250, 22)
    by_size = np.array([density(1, size) for size in sizes])
    result = rayjt.learn(frame, edge_prior=0.5, alpha=ALPHA, scale=1, max_error=0.03, **HERE)
    new = pd.DataFrame({"kind": ["cat", None, "dog"], "home": "barn", "size": [90, 90, NAN], "speed": 0.2})
    assert result.log_likelihood(new) == pytest.approx(
        np.log([by_kind[0], by_kind.sum(), 10 * by_size.sum()]), abs=0.12
    )
    filled, shares = result.predict(new, uncertainty=True), by_size / by_size.sum()
    chances = [filled[f"P(kind={kind})"][1] for kind in ("cat", "dog", "hen")]
    assert chances == pytest.approx(by_kind / by_kind.sum(), abs=0.04)
    mean = shares @ sizes
    assert filled["size"][2] == pytest.approx(mean, abs=2)
    # Over seeds, this estimate has a standard deviation of 0.8.
    assert filled["sd(size)"][2] == pytest.approx(np.sqrt(shares @ (sizes - mean) ** 2), abs=3)
