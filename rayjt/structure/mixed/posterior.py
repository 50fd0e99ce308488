"""The posterior of a conditional Gaussian distribution, on a graph and with complete data.

The graph is read as a directed one (see `decomposable.orientation`). Each measurement is a regression on the
measurements among its parents, with an intercept for each cell of the labels. Each label has a table given its
parents, or a logistic regression if a measurement is among them.
"""

import math
from typing import NamedTuple

import numpy as np

from rayjt.jit import entry
from rayjt.model.errors import TooLarge
from rayjt.structure.bits import pack
from rayjt.structure.decomposable.chordal import new_search, search_component
from rayjt.structure.decomposable.logistic import MOST_COEFFICIENTS, coefficient_count, draw_coefficients
from rayjt.structure.decomposable.strata import MOST_CELLS, Strata
from rayjt.structure.mixed.distribution import ConditionalGaussian, FamilyTables, Response
from rayjt.structure.mixed.table import MixedColumns
from rayjt.structure.scales import draw_scale, least_scale

#: κ is χ² on one degree of freedom, so each mean is Cauchy in units of the SD within a cell (as Zellner and Siow's
#: prior is). The floor keeps a measurement that labels fix exactly from making every other effect look implausible.
_LEAST_KAPPA = 1e-3


class Family(NamedTuple):
    """A variable and its parents."""

    child: int
    labels: np.ndarray
    measurements: np.ndarray


def families_of(graph: np.ndarray, layout: MixedColumns, log_weights: np.ndarray) -> list[Family]:
    """Parents first, by the reading of each component that has the highest of the `reading_weights`."""
    is_label = layout.levels > 0
    ties, roots = np.divmod(np.argsort(-log_weights, axis=None, kind="stable"), len(graph))
    is_reached, families = np.zeros(len(graph), bool), []
    for child in _ordered(pack(graph), roots, pack(np.array([is_label, ~is_label]))[ties]).tolist():
        parents = np.flatnonzero(graph[child] & is_reached)
        families.append(Family(child, parents[is_label[parents]], parents[~is_label[parents]]))
        is_reached[child] = True
    return families


@entry
def _ordered(graph: np.ndarray, roots: np.ndarray, favoured: np.ndarray) -> np.ndarray:
    search, place = new_search(*graph.shape), 0
    for i in range(len(roots)):
        if not (search.reached[roots[i] >> 6] >> (roots[i] & 63)) & 1:
            place = search_component(graph, roots[i], favoured[i], search, place)
    return search.order


def check_cells(graph: np.ndarray, layout: MixedColumns) -> None:
    """Refuse a graph that has no score."""
    for child, labels, _ in families_of(graph, layout, np.zeros((2, len(graph)))):
        if layout.levels[labels].prod(dtype=float) * max(1, layout.levels[child]) > MOST_CELLS:
            raise TooLarge(f"The labels in a clique of this graph have over {MOST_CELLS:,} combinations.")


def check_regressions(families: list[Family], layout: MixedColumns) -> None:
    for child, labels, measurements in families:
        size = coefficient_count(layout.levels, child, np.append(labels, measurements))
        if len(measurements) and size > MOST_COEFFICIENTS:
            raise TooLarge(f"On this graph, a label column's regression has over {MOST_COEFFICIENTS} coefficients.")


class Draw(NamedTuple):
    """A distribution, and the law of κ given it: Gamma, with this shape and rate."""

    distribution: ConditionalGaussian
    kappa_shape: float
    kappa_rate: float


def draw(families: list[Family], layout: MixedColumns, strata: Strata, rng: np.random.Generator) -> Draw:
    """One distribution from the posterior given Φ and κ, as yet with no `responses`."""
    strides, weights = np.zeros((len(families), len(layout.nominal))), np.zeros(strata.products.shape)
    tables: list[np.ndarray] = [np.zeros(0)] * len(families)
    effects, squares = 1, 1.0  # κ's prior is worth one effect of one SD.
    for child, labels, measurements in families:
        if layout.levels[child] and len(measurements):
            # Its table is flat, and `with_responses` adds the rest.
            strides[child, layout.places[child]], tables[child] = 1, np.zeros(layout.levels[child])
            continue
        cells, size = np.zeros(len(strata.counts), np.intp), 1
        for label in (child, *labels[::-1]) if layout.levels[child] else labels[::-1]:
            strides[child, layout.places[label]] = size
            cells += size * strata.codes[layout.places[label]]
            size *= int(layout.levels[label])
        counts = np.bincount(cells, strata.counts, size)
        if layout.levels[child]:
            tables[child] = _draw_log_table(counts.reshape(-1, layout.levels[child]) + strata.alpha / size, rng)
            continue
        places = layout.places[[*measurements, child]]
        weights[places[-1], places], centre, deviations = _draw_regression(strata, places, cells, counts, rng)
        tables[child] = centre + deviations
        if len(labels):
            effects, squares = effects + size, squares + deviations @ deviations
    sizes = np.array([len(table) for table in tables])
    order = [family.child for family in families if layout.levels[family.child]]
    packed = FamilyTables(np.cumsum(sizes) - sizes, strides, np.concatenate(tables))
    return Draw(ConditionalGaussian(layout, order, packed, weights), effects / 2, squares / 2)


def with_responses(
    drawn: Draw, families: list[Family], strata: Strata, rng: np.random.Generator
) -> ConditionalGaussian:
    """The whole distribution. These regressions cost a pass over the rows, and Φ and κ do not depend on them."""
    drawn.distribution.responses = [
        Response(*family, *draw_coefficients(strata.regressions, family.child, np.concatenate(family[1:]), rng))
        for family in families
        if strata.levels[family.child] and len(family.measurements)
    ]
    return drawn.distribution


def _draw_log_table(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dirichlet rows, in logs: with a small count a Gamma draw rounds to zero."""
    logs = np.log(rng.standard_gamma(counts + 1)) - rng.standard_exponential(counts.shape) / counts
    return (logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)).ravel()


def _draw_regression(
    strata: Strata, places: np.ndarray, cells: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float, np.ndarray]:
    """Of the last of the measurements on the others: their weights, the mean intercept, and each cell's deviation.

    The formulas are those of `decomposable.strata`.
    """
    kappa, sums = strata.scales[-1], np.array([np.bincount(cells, strata.sums[place], len(counts)) for place in places])
    inverses = 1 / (counts + kappa)
    weight, pooled = kappa * counts @ inverses, kappa * sums @ inverses
    scatter = strata.products[places[:, None], places] + np.diag(strata.scales[places])
    scatter -= (sums * inverses) @ sums.T + pooled[:, None] * pooled / weight
    bartlett = rng.standard_normal(len(places))
    bartlett[-1] = math.sqrt(rng.chisquare(strata.delta + counts.sum() + len(places) - 2))
    weights = np.linalg.solve(np.linalg.cholesky(scatter).T, bartlett)
    centre = weights @ pooled / weight + rng.standard_normal() / math.sqrt(weight)
    deviations = (weights @ sums - counts * centre) * inverses + rng.standard_normal(len(counts)) * np.sqrt(inverses)
    return weights, centre, deviations


def redraw_scales(drawn: Draw, graph: np.ndarray, strata: Strata, is_phi_free: bool, rng: np.ndarray) -> None:
    """Gibbs sampling of Φ and κ, in place."""
    measured = drawn.distribution.layout.measured
    degrees = graph[measured[:, None], measured].sum(axis=1)
    shapes = np.append((strata.delta + degrees) / 2, drawn.kappa_shape)
    rates = np.append(np.diag(drawn.distribution.precision) / 2, drawn.kappa_rate)
    floors = np.append(np.full(len(measured), least_scale(strata.counts.sum() - 1)), _LEAST_KAPPA)
    free = slice(0 if is_phi_free else len(measured), None)
    _draw_scales(rng, strata.scales[free], shapes[free], rates[free], floors[free])


@entry
def _draw_scales(
    rng: np.ndarray, scales: np.ndarray, shapes: np.ndarray, rates: np.ndarray, floors: np.ndarray
) -> None:
    for i in range(len(scales)):
        scales[i] = draw_scale(rng, scales[i], shapes[i], rates[i], floors[i])
