"""A conditional Gaussian distribution as the arrays that users get."""

import numpy as np

from rayjt.model.errors import TooLarge
from rayjt.structure.decomposable.strata import MOST_CELLS
from rayjt.structure.mixed.distribution import ConditionalGaussian
from rayjt.structure.mixed.posterior import Family
from rayjt.structure.sampler import Parameters


def parameters_of(distribution: ConditionalGaussian, families: list[Family], names: tuple[str, ...]) -> Parameters:
    """In the data's units, with labels in the data's order:

    - "precision" and "covariance": of the measurements given the labels, with NaN in a label's row and column
    - (label, ...): the probabilities of a clique of labels
    - (measurement, label, ...): the measurement's mean in each cell of the labels that it depends on
    - (label, "|", parent, ...): for a label that comes after a measurement, its log odds in each cell of the parents
      that are labels, as an intercept and then a slope for each that is a measurement
    """
    layout = distribution.layout
    block, units = np.ix_(layout.measured, layout.measured), np.outer(*[layout.units[layout.measured]] * 2)
    precision, covariance = np.full((2, len(names), len(names)), np.nan)
    precision[block], covariance[block] = distribution.precision / units, np.linalg.inv(distribution.precision) * units
    leading = _leading(families, layout.levels)
    tables = _label_tables(distribution, leading) | _mean_tables(distribution, families)
    named: Parameters = {tuple(names[v] for v in members): table for members, table in tables.items()}
    for child in set(layout.nominal.tolist()) - {family.child for family in leading}:
        family = next(family for family in families if family.child == child)
        named[names[child], "|", *(names[v] for v in np.concatenate(family[1:]))] = _log_odds(distribution, family)
    return {"precision": precision, "covariance": covariance, **named}


def _leading(families: list[Family], levels: np.ndarray) -> list[Family]:
    """The labels with no measurement among their ancestors."""
    leading: dict[int, Family] = {}
    for family in families:
        if levels[family.child] and not len(family.measurements) and leading.keys() >= set(family.labels.tolist()):
            leading[family.child] = family
    return list(leading.values())


def _log_table(distribution: ConditionalGaussian, family: Family) -> np.ndarray:
    shape, (starts, _, entries) = distribution.layout.levels[[*family.labels, family.child]], distribution.tables
    return entries[starts[family.child] : starts[family.child] + shape.prod()].reshape(shape)


def _log_odds(distribution: ConditionalGaussian, family: Family) -> np.ndarray:
    if not len(family.measurements):
        return _log_table(distribution, family)[..., None]
    layout, response = distribution.layout, next(each for each in distribution.responses if each.child == family.child)
    slopes = response.slopes / layout.units[family.measurements, None]
    intercepts = response.intercepts - layout.centres[family.measurements] @ slopes
    terms = np.dstack([intercepts, np.broadcast_to(slopes.T, (*intercepts.shape, len(slopes)))])
    return terms.reshape(*layout.levels[family.labels], *terms.shape[1:])


def _label_tables(distribution: ConditionalGaussian, families: list[Family]) -> dict[tuple[int, ...], np.ndarray]:
    tables: dict[tuple[int, ...], np.ndarray] = {}
    for family in families:
        labels, members = family.labels, [*family.labels.tolist(), family.child]
        table = np.exp(_log_table(distribution, family))
        if len(labels):
            holder = next(earlier for earlier in tables if set(labels) <= set(earlier))
            table *= tables[holder].sum(axis=tuple(np.flatnonzero(~np.isin(holder, labels))))[..., None]
            tables.pop(tuple(members[:-1]), None)  # It is no clique, since this set holds it.
        tables[tuple(sorted(members))] = table.transpose(np.argsort(members))
    return tables


def _mean_tables(distribution: ConditionalGaussian, families: list[Family]) -> dict[tuple[int, ...], np.ndarray]:
    """A measurement depends on the labels among its parents, and on those that its other parents depend on."""
    layout = distribution.layout
    labels_of: dict[int, tuple[int, ...]] = {}
    for child, labels, measurements in families:
        if not layout.levels[child]:
            labels_of[child] = tuple(sorted(set(labels.tolist()).union(*(labels_of[v] for v in measurements))))
    means = {}
    for members in set(labels_of.values()):
        shape = layout.levels[list(members)]
        if shape.prod(dtype=float) > MOST_CELLS:
            raise TooLarge(f"A measurement's mean depends on over {MOST_CELLS:,} combinations of labels.")
        codes = np.zeros((shape.prod(), len(layout.nominal)))
        codes[:, layout.places[list(members)]] = np.indices(shape.tolist()).reshape(len(members), len(codes)).T
        means[members] = distribution.mean_given(codes).reshape(*shape, len(layout.measured))
    return {
        (v, *members): layout.centres[v] + layout.units[v] * means[members][..., layout.places[v]]
        for v, members in labels_of.items()
    }
