"""Latent Gaussian columns that keep the order of the data: Hoff's extended rank likelihood (2007).

Ranks say nothing of a column's scale, and the prior Φ = I does. So Φ is tied to the latent columns' own sample
variances, which is to treat them as the Gaussian family treats its data: centred and standardised. For a column with
centred sum of squares s, that tilts its Gaussian conditional by

    s^((δ + degree) / 2) exp(−K_vv s / (2 (rows − 1)))
"""

import math
from typing import NamedTuple

import numpy as np

from rayjt.jit import entry, helper, inlined
from rayjt.structure.bits import random_below, random_unit
from rayjt.structure.dataset import standardise
from rayjt.structure.variates import random_normal


class Ranks(NamedTuple):
    """For each variable, its rows in ascending `order`, the `observed` ones first. `tie_ends[v, i]` is the place after
    the last that ties with place i."""

    order: np.ndarray
    tie_ends: np.ndarray
    observed: np.ndarray


class _Column(NamedTuple):
    """One latent column in rank order, the conditional law of its cells, and `sums` of its values and their squares."""

    values: np.ndarray
    means: np.ndarray
    precision: float
    power: float
    sums: np.ndarray


def ranks_of(values: np.ndarray) -> Ranks:
    order = np.argsort(values, axis=1, kind="stable")
    tie_ends = [np.searchsorted(column, column, side="right") for column in np.take_along_axis(values, order, axis=1)]
    return Ranks(order.astype(np.int32), np.array(tie_ends, np.int32), (~np.isnan(values)).sum(axis=1))


def first_latent(ranks: Ranks, rng: np.random.Generator) -> np.ndarray:
    """Normal scores with ties broken at random, and noise in the missing cells."""
    from scipy.special import ndtri

    latent = rng.standard_normal(ranks.order.shape)
    for column, order, tie_ends, observed in zip(latent, *ranks):
        shuffled = np.lexsort((rng.random(observed), tie_ends[:observed]))
        column[order[shuffled]] = ndtri(np.arange(1, observed + 1) / (observed + 1))
    return standardise(latent)[0]


@entry
def redraw_latent(
    ranks: Ranks, delta: float, precision: np.ndarray, latent: np.ndarray, scatter: np.ndarray, rng: np.ndarray
) -> np.ndarray:
    """Redraw each column given the others, standardise them all, and fill in their scatter matrix.

    Returns what each was divided by. The precision matrix, if it is kept, must be rescaled to match.
    """
    count, rows = latent.shape
    means, column_space, sums, spreads = np.empty(rows), np.empty((2, rows)), np.empty(2), np.empty(count)
    for v in range(count):
        degree = _conditional_means(precision[v], v, latent, means, rng)
        column = _Column(column_space[0], column_space[1], precision[v, v], (delta + degree) / 2, sums)
        order = ranks.order[v]
        sums[0] = sums[1] = 0.0
        for place in range(rows):
            column.values[place], column.means[place] = latent[v, order[place]], means[order[place]]
            sums[0] += column.values[place]  # zero but for rounding, which would otherwise compound
            sums[1] += column.values[place] ** 2
        _redraw_cells(column, ranks.tie_ends[v], ranks.observed[v], rng)
        _stretch(column, ranks.tie_ends[v, random_below(rng, ranks.observed[v])], ranks.observed[v], rng)
        for place in range(rows):
            latent[v, order[place]] = column.values[place] - sums[0] / rows
        spreads[v] = math.sqrt((sums[1] - sums[0] ** 2 / rows) / (rows - 1))
    for v in range(count):
        for row in range(rows):
            latent[v, row] /= spreads[v]
        for u in range(v + 1):
            scatter[u, v] = scatter[v, u] = _dot(latent[u], latent[v])
    return spreads


@helper
def _conditional_means(weights: np.ndarray, v: int, latent: np.ndarray, means: np.ndarray, rng: np.ndarray) -> int:
    """Regress column v on its neighbours, with an intercept drawn under a flat prior. Returns their number."""
    intercept, degree = random_normal(rng) / math.sqrt(len(means) * weights[v]), 0
    for row in range(len(means)):
        means[row] = intercept
    for u in range(len(weights)):
        if u != v and weights[u] != 0:
            slope, other = -weights[u] / weights[v], latent[u]
            for row in range(len(means)):
                means[row] += slope * other[row]
            degree += 1
    return degree


@helper
def _redraw_cells(column: _Column, tie_ends: np.ndarray, observed: int, rng: np.ndarray) -> None:
    """A slice-sampling step for each cell, between the ties below and above it. A missing cell has no bounds."""
    values, rows = column.values, len(column.values)
    first, low = 0, -math.inf
    while first < rows:
        stop, high, highest = tie_ends[first], math.inf, -math.inf
        if stop < observed:
            for place in range(stop, tie_ends[stop]):
                high = min(high, values[place])
        for place in range(first, stop):
            old, mean = values[place], column.means[place]
            reach = math.sqrt((old - mean) ** 2 - 2 * math.log(random_unit(rng)) / column.precision)
            left, right = max(low, mean - reach), min(high, mean + reach)
            new = left + (right - left) * random_unit(rng)
            if _accept(column, new - old, new * new - old * old, 0.0, rng):
                values[place] = new
            highest = max(highest, values[place])
        first, low = stop, highest if stop < observed else -math.inf


@helper
def _stretch(column: _Column, first: int, observed: int, rng: np.ndarray) -> None:
    """Offer to stretch the observed cells from place `first` up, away from the highest below them.

    One cell at a time, the boundary between two levels moves by only 1 / rows in a sweep.
    """
    if first == observed:
        return
    hinge = -math.inf
    for place in range(first):
        hinge = max(hinge, column.values[place])
    log_factor = random_normal(rng) / math.sqrt(observed - first)
    factor, log_odds, total, squares = math.exp(log_factor), (observed - first) * log_factor, 0.0, 0.0
    for place in range(first, observed):
        old = column.values[place]
        new = hinge + factor * (old - hinge)
        log_odds -= column.precision * (new - old) * ((new + old) / 2 - column.means[place])
        total += new - old
        squares += new * new - old * old
    if _accept(column, total, squares, log_odds, rng):
        for place in range(first, observed):
            column.values[place] = hinge + factor * (column.values[place] - hinge)


@inlined
def _accept(column: _Column, total: float, squares: float, log_odds: float, rng: np.ndarray) -> bool:
    """The Metropolis test, with the tilt, of a move that adds `total` and `squares` to the sums. Updates them."""
    sums, share = column.sums, 1 / len(column.values)
    before = sums[1] - sums[0] ** 2 * share
    growth = squares - total * (2 * sums[0] + total) * share
    log_odds -= column.precision / (2 * (len(column.values) - 1)) * growth
    chance = random_unit(rng)
    # The first test is a lower bound on the second, and nearly always settles it.
    sure = (chance - 1 - log_odds) * (before + growth) < column.power * growth
    if sure or math.log(chance) < log_odds + column.power * math.log1p(growth / before):
        sums[0] += total
        sums[1] += squares
        return True
    return False


@helper
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    """Four running sums, added in a fixed order: BLAS would make the chain depend on its thread count."""
    w = x = y = z = 0.0
    whole = len(a) - len(a) % 4
    for i in range(0, whole, 4):
        w, x, y, z = w + a[i] * b[i], x + a[i + 1] * b[i + 1], y + a[i + 2] * b[i + 2], z + a[i + 3] * b[i + 3]
    for i in range(whole, len(a)):
        w += a[i] * b[i]
    return w + x + y + z
