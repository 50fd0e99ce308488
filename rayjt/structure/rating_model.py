"""A discrete model of ratings that were learned from as ordered.

A graph of ratings has cliques whose tables the rows could never fill. So each table is the counts, shrunk towards what
the copula expects by as much as their marginal likelihood favours.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from rayjt.model.errors import warn_about_input
from rayjt.model.network import Model
from rayjt.structure.dataset import Dataset
from rayjt.structure.decomposable.parameters import families
from rayjt.structure.general.loglinear import triangulated
from rayjt.structure.normal import normal_of
from rayjt.structure.predictive.gaussian import CopulaPredictor
from rayjt.structure.predictive.margins import Margin, places_of_gaps

#: A table of this size takes about a tenth of a second to make, and a megabyte in a text file.
MOST_ENTRIES = 50_000
#: The counts that the copula's row may be worth.
_STRENGTHS = 2.0 ** np.arange(-3, 21)
#: Keeps every label possible.
_LEAST_PROBABILITY = 1e-9


def rating_model(
    data: Dataset, graph: np.ndarray, covariance: np.ndarray, hidden: Sequence[Sequence[np.ndarray]]
) -> Model:
    """A Bayesian network on a triangulation of `graph`.

    `data` is categories. The `covariance`, and the draws of each `hidden` column, are the copula's.
    """
    tables, kept, dropped = {}, [set[int]()], 0
    margins = [Margin(column, True, draws) for column, draws in zip(data.values, hidden)]
    filled = np.array([[_filled(column, draw) for draw in draws] for column, draws in zip(data.values, hidden)])
    for wanted, child in families(triangulated(graph)):
        # Parents that share an earlier table keep the junction tree as small as the tables.
        choices = dict.fromkeys(tuple(sorted(family.intersection(wanted))) for family in kept)
        fitting = (_thinned(list(parents), child, data.levels, covariance) for parents in choices)
        parents = min(fitting, key=lambda parents: (_unexplained(parents, child, covariance), -len(parents)))
        family = [*parents, child]
        kept.append(set(family))
        dropped += graph[child, wanted].sum() - graph[child, parents].sum()
        expected = _copula_table([margins[v] for v in family], data.levels[family], covariance[np.ix_(family, family)])
        table = _shrunk_counts(filled[family], expected)
        tables[data.variables[child]] = [data.variables[parent] for parent in parents], table
    if dropped:
        warn_about_input(
            f"The model leaves out {dropped:,} of the graph's {graph.sum() // 2:,} edges, to keep each table within "
            f"{MOST_ENTRIES:,} entries. `predict` and `log_likelihood` use them all."
        )
    return Model.bayesian(dict(zip(data.variables, data.labels)), {name: tables[name] for name in data.variables})


def _filled(column: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Each missing cell gets the label of the next cell below it. Whole cases alone would be a biased sample."""
    filled, is_gap = column.copy(), np.isnan(column)
    filled[is_gap] = np.sort(column)[np.maximum(places_of_gaps(column, hidden) - 1, 0)]
    return filled.astype(np.int32)


def _unexplained(parents: list[int], child: int, covariance: np.ndarray) -> float:
    family = [*parents, child]
    return float(np.linalg.cholesky(covariance[np.ix_(family, family)])[-1, -1])


def _thinned(parents: list[int], child: int, levels: np.ndarray, covariance: np.ndarray) -> list[int]:
    """Drop the parents that explain least, until the table is small enough."""
    while parents and math.prod(levels[[*parents, child]].tolist()) > MOST_ENTRIES:
        fewer = ([other for other in parents if other != parent] for parent in parents)
        parents = min(fewer, key=lambda rest: _unexplained(rest, child, covariance))
    return parents


def _copula_table(margins: list[Margin], levels: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The copula's probabilities of the last variable given the others."""
    cases = np.indices([*levels[:-1], 1], float).reshape(len(levels), -1)
    cases[-1] = np.nan
    forecast = CopulaPredictor([normal_of(np.linalg.inv(covariance))], margins).forecasts(cases, None)[-1]
    return forecast.uncertainty.T.reshape(levels) + _LEAST_PROBABILITY


def _shrunk_counts(values: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The posterior mean of each row under a Dirichlet prior around `expected`, from (variables, draws, cases)."""
    cells = np.ravel_multi_index(tuple(values), expected.shape)
    counts = np.bincount(cells.ravel(), minlength=expected.size).reshape(expected.shape) / len(cells)
    totals = counts.sum(axis=-1, keepdims=True)

    def log_evidence(strength: float) -> float:
        prior = strength * expected[counts > 0]
        by_cell = gammaln(prior + counts[counts > 0]) - gammaln(prior)
        return float(by_cell.sum() - (gammaln(strength + totals[totals > 0]) - gammaln(strength)).sum())

    weights = counts + max(_STRENGTHS[::-1], key=log_evidence) * expected
    return weights / weights.sum(axis=-1, keepdims=True)
