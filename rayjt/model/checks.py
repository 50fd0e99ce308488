"""What a model's numbers and graph must satisfy, and errors that name the place where they do not."""

import functools
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from rayjt.model.arrays import Arrays
from rayjt.model.errors import InputError, warn_about_input
from rayjt.model.lists import starts_of

#: Published tables are rounded, so a row this close to summing to one is renormalised.
ROW_TOLERANCE = 0.02
#: Rounding to three digits moves a row's sum by at most this much an entry. A row that is further off gets a warning.
_PRINTED_ROUNDING = 0.0005
#: The errors of a long row mostly cancel, so no more entries than this count towards its allowance.
_MOST_ROUNDED_ENTRIES = 10
#: Rows that are this close to one stay as they are, so that saving and loading changes nothing.
_FLOAT_ROUNDING = 1e-15


class InvalidModel(InputError):
    """A fault in a model. `variable` is the one whose states or table hold it, so that a reader can name the line."""

    def __init__(self, message: str, variable: str = "") -> None:
        super().__init__(message)
        self.variable = variable


def fault(variables: Sequence[str], directed: bool, cause: str) -> InvalidModel:
    """The error for one factor. `cause` goes on from "The table of X"."""
    if directed and variables:
        return InvalidModel(f"The table of {variables[-1]!r} {cause}", variables[-1])
    return InvalidModel(f"The factor over ({', '.join(map(str, variables))}) {cause}")


def beyond_rounding(gaps: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
    """Which rows, of these lengths and this far from summing to one, are further off than printing explains."""
    return gaps > _PRINTED_ROUNDING * np.minimum(lengths, _MOST_ROUNDED_ENTRIES) + 1e-12


def row_sums(arrays: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """The sum and the length of every row of a Bayesian network."""
    widths = arrays.cardinalities[arrays.scopes[arrays.scope_start[1:] - 1]]
    lengths = widths.repeat((arrays.table_start[1:] - arrays.table_start[:-1]) // widths)
    return np.add.reduceat(arrays.values, lengths.cumsum() - lengths), lengths


def is_conditional(table: np.ndarray) -> bool:
    """Whether every row is a distribution already, so that the checks below would neither refuse nor change it."""
    # On a small table, `argmin` and `dot` take a fraction of the time of `min` and `sum`. A NaN is the least.
    if not table.item(table.argmin()) >= 0:
        return False
    sums = table.reshape(-1, table.shape[-1]).dot(_ones(table.shape[-1]))
    return bool(sums.item(sums.argmin()) > 1 - _FLOAT_ROUNDING and sums.item(sums.argmax()) < 1 + _FLOAT_ROUNDING)


@functools.lru_cache(maxsize=64)
def _ones(length: int) -> np.ndarray:
    return np.ones(length)


class Checks:
    """The checks of one model, whose variables and states are `labels`."""

    def __init__(self, labels: Mapping[str, Sequence[str]], arrays: Arrays, directed: bool) -> None:
        self._labels, self._names, self._arrays, self._directed = labels, list(labels), arrays, directed

    def check_entries(self) -> None:
        values = self._arrays.values
        (bad,) = (~((values >= 0) & (values < np.inf))).nonzero()
        if len(bad):
            variables, place = self._locate(int(bad[0]))
            value = values[bad[0]]
            kind = "a NaN" if np.isnan(value) else "a negative" if value < 0 else "an infinite"
            raise fault(variables, self._directed, f"has {kind} entry ({value}) at ({', '.join(place)}).")

    def check_acyclic(self) -> None:
        """Each variable must be the child of one factor, and none its own ancestor."""
        names, scopes = self._names, self._arrays.scopes.tolist()
        parents: dict[int, list[int]] = {}
        for start, stop in pairwise(self._arrays.scope_start.tolist()):
            if start == stop:
                raise InputError("A Bayesian network cannot have a table over no variables.")
            if scopes[stop - 1] in parents:
                child = names[scopes[stop - 1]]
                raise InvalidModel(f"Variable {child!r} has two tables.", child)
            parents[scopes[stop - 1]] = scopes[start : stop - 1]
        for number, variable in enumerate(names):
            if number not in parents:
                raise InvalidModel(f"Variable {variable!r} has no table.", variable)
        if any(parent > child for child, family in parents.items() for parent in family):
            import graphlib

            try:
                graphlib.TopologicalSorter(parents).prepare()
            except graphlib.CycleError as error:
                cycle = [names[v] for v in error.args[1][:20]]
                raise InvalidModel(f"The network has a cycle: {' -> '.join(cycle)}.", cycle[0]) from None

    def normalise_rows(self) -> None:
        """Rescale, in place, the rows that nearly sum to one, and refuse any that is further off."""
        sums, lengths = row_sums(self._arrays)
        gaps = abs(sums - 1)
        if not np.count_nonzero(gaps >= _FLOAT_ROUNDING):
            return

        def row_fault(row: int, ending: str) -> InvalidModel:
            variables, place = self._locate(int(lengths[:row].sum()))
            where = f" in the row ({', '.join(place[:-1])})" if place[:-1] else ""
            return fault(variables, self._directed, f"sums to {sums[row]:.6g}{where}, {ending}")

        (bad,) = (gaps > ROW_TOLERANCE + 1e-12).nonzero()
        if len(bad):
            raise row_fault(bad[0], "not to 1.")
        (noted,) = beyond_rounding(gaps, lengths).nonzero()
        if len(noted):
            others = f", like {len(noted) - 1:,} more of the model's rows" if len(noted) > 1 else ""
            warn_about_input(str(row_fault(noted[gaps[noted].argmax()], f"and was rescaled to 1{others}.")))
        sums[gaps < _FLOAT_ROUNDING] = 1
        self._arrays.values.setflags(write=True)
        np.divide(self._arrays.values, np.repeat(sums, lengths), out=self._arrays.values)
        self._arrays.freeze()

    def _locate(self, entry: int) -> tuple[list[str], list[str]]:
        """The variables of the factor that holds an entry, and the entry's `variable=state` labels."""
        arrays = self._arrays
        factor = int(np.searchsorted(arrays.table_start, entry, side="right")) - 1
        variables = [self._names[variable] for variable in arrays.scope(factor).tolist()]
        shape, offset = arrays.cardinalities[arrays.scope(factor)], int(entry - arrays.table_start[factor])
        if factor not in arrays.gates:
            return variables, list(map(self._finding, variables, map(int, np.unravel_index(offset, shape))))
        row, state = divmod(offset, shape[-1])
        first_rows = starts_of(shape[:-1])
        parent = int(np.searchsorted(first_rows, row, side="right")) - 1
        cause = "the leak" if row == first_rows[-1] else self._finding(variables[parent], row - first_rows[parent])
        return variables, [cause, self._finding(variables[-1], state)]

    def _finding(self, variable: str, state: int) -> str:
        return f"{variable}={self._labels[variable][state]}"
