"""Latent variables whose start is symmetric. EM keeps every symmetry, so from there it cannot tell things apart."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rayjt.fitting.parameters import Parameters

#: Two states are alike if their tables agree to this many decimals.
_DECIMALS = 9


class Symmetries(NamedTuple):
    """The start says nothing of a `blank` variable: the data's tables ignore it, or treat another just the same.
    One that is `tied` has two states that no table tells apart."""

    blank: set[int]
    tied: set[int]


def symmetries(parameters: Parameters, values: np.ndarray, latent: Collection[int]) -> Symmetries:
    # For each variable, a row a state from each of its tables. Its effects are the tables that lead to the data.
    effects: dict[int, list[tuple[int, np.ndarray]]] = defaultdict(list)
    others: dict[int, list[np.ndarray]] = defaultdict(list)
    for table in parameters.informed_tables:
        entries = values[table.entries].reshape(parameters.parts.shape(table.scope))
        for axis, variable in enumerate(table.scope):
            if variable in latent and entries.shape[axis] > 1:
                if axis < entries.ndim - 1 if parameters.model.directed else any(v not in latent for v in table.scope):
                    effects[variable].append((table.factor, _by_state(entries, axis)))
                else:
                    others[variable].append(_by_state(entries, axis))
    found, twins = Symmetries(set(), set()), defaultdict(list)
    for variable in {*effects, *others}:
        seen = [rows for _, rows in effects[variable]]
        whole = np.hstack([*seen, *others[variable]])
        if _distinct(np.hstack(seen) if seen else whole) == 1:
            found.blank.add(variable)
        elif _distinct(whole) < len(whole):
            found.tied.add(variable)
        if seen:
            twins[tuple(factor for factor, _ in effects[variable]), whole.tobytes()].append(variable)
    found.blank.update(variable for alike in twins.values() if len(alike) > 1 for variable in alike)
    return found


def _by_state(entries: np.ndarray, axis: int) -> np.ndarray:
    """Rows in proportion to each other come out equal."""
    rows = np.moveaxis(entries, axis, 0).reshape(entries.shape[axis], -1)
    sums = rows.sum(axis=1, keepdims=True)
    return (rows / np.where(sums > 0, sums, 1)).round(_DECIMALS)  # type: ignore[no-any-return]


def _distinct(rows: np.ndarray) -> int:
    return len({row.tobytes() for row in rows})
