"""Tables on which the defaults could mislead: uneven labels, codes for missing cells, and forced edges."""

import warnings

import numpy as np
import pytest

import rayjt
from rayjt.structure.alpha import _expected_score, default_alpha
from rayjt.structure.preparation import prepare

HERE = {"seed": 0, "ray": "off", "workers": 1, "max_error": 0.025}
UNEVEN = {
    "one label prevails": [[0.9, 0.04, 0.03, 0.01, 0.01, 0.01]] * 4,
    "a long tail": [np.arange(1, 21) ** -1.5] * 4,
    "rare flags beside many labels": [[0.95, 0.05]] * 3 + [np.ones(40)] * 2,
}


def independent_labels(weights, rows=200, seed=0):
    rng = np.random.default_rng(seed)
    codes = [rng.choice(len(each), rows, p=np.divide(each, np.sum(each))) for each in weights]
    return {f"c{number}": [f"label {code}" for code in column] for number, column in enumerate(codes)}


def notes_of(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments, **options)
    return " ".join(str(warning.message) for warning in caught)


@pytest.mark.filterwarnings("ignore::rayjt.InputWarning")
@pytest.mark.parametrize("weights", UNEVEN.values(), ids=UNEVEN)
def test_independent_columns_of_uneven_labels_are_not_joined(weights):
    results = [rayjt.learn(independent_labels(weights, seed=seed), **HERE) for seed in range(4)]
    assert sum(len(result.median_graph.edges) for result in results) <= 2


@pytest.mark.filterwarnings("ignore::rayjt.InputWarning")
@pytest.mark.parametrize("beside", [{}, {"size": np.random.default_rng(1).normal(size=200)}], ids=["alone", "mixed"])
def test_dependence_among_uneven_labels_is_still_found(beside):
    table = independent_labels(UNEVEN["one label prevails"]) | beside
    table["c1"] = table["c0"][:150] + table["c1"][150:]
    assert list(rayjt.learn(table, **HERE).median_graph.edges) == [("c0", "c1")]


def test_a_much_smaller_count_is_noted():
    data = prepare(independent_labels(UNEVEN["rare flags beside many labels"]))
    assert "(--alpha) is 2, not 2" in notes_of(default_alpha, data)


@pytest.mark.parametrize("rows", [10, 1000])
def test_the_expected_score_is_the_mean_over_simulated_tables(rows):
    from scipy.special import gammaln

    first, second = np.array([0.8, 0.1, 0.1]), np.array([0.95, 0.05])
    means = rows * np.outer(first, second).ravel()
    tables = np.random.default_rng(0).poisson(means, (100_000, 6))
    # The linear term has mean 0, and takes most of the noise with it.
    scores = (gammaln(0.5 + tables) - gammaln(0.5) - np.log(0.5 + means) * (tables - means)).sum(axis=1)
    assert _expected_score(rows, first, second, 3.0) == pytest.approx(scores.mean(), abs=0.03)


@pytest.mark.parametrize(
    ("values", "code"),
    [([0.5, 1.7, 2.1, -999], "-999"), ([1, 2, 3, 4, 5, 9], "9"), ([20, 50, 80, 99], None), ([1, 2, 9], None)],
)
def test_a_code_for_missing_cells_is_noted(values, code):
    rng = np.random.default_rng(0)
    table = {"a": rng.choice(values, 100), "b": rng.normal(size=100)}
    assert (f"--missing={code}" in notes_of(prepare, table)) == bool(code)
    assert "--missing=" not in notes_of(prepare, table, missing=[code] if code else None)


def test_a_nearly_empty_column_is_noted():
    a, b = np.random.default_rng(0).normal(size=(2, 100))
    assert "--ignore c" in notes_of(prepare, {"a": a, "b": b, "c": [1.5, 2.7, 0.1] + [None] * 97})
    assert not notes_of(prepare, {"a": a[:5], "b": b[:5]})
