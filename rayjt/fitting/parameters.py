"""Which of a model's numbers a fit may change, and the arithmetic on their rows."""

from collections.abc import Iterable

import numpy as np

from rayjt.fitting.parts import Parts, tables_of
from rayjt.model.checks import row_sums
from rayjt.model.lists import starts_of
from rayjt.model.network import Model

#: What becomes of a table: it is fitted, held because the user or its kind says so, or held for want of data.
FITTED, FIXED, NO_DATA = "fitted", "fixed", "no data"


class Parameters:
    """`free` marks the values, laid out as in `parts`, that may change. `roles` has one for each factor.

    A zero in a gate or in a Markov network is part of its form, and stays. One in a plain conditional table is only a
    starting value. A *row* is a distribution of a child, or a whole factor of a Markov network.
    """

    def __init__(self, model: Model, fixed: Iterable[int], bears_on_data: np.ndarray) -> None:
        arrays = model.arrays
        self.model, self.parts = model, Parts(arrays)
        #: The parts that bear on the data. The others sum to one in every case.
        self.informed_tables = [table for table in self.parts.tables if bears_on_data[table.factor]]
        sizes, constants = np.diff(arrays.table_start), len(self.parts.values) - len(arrays.values)
        is_gate, is_fixed = np.zeros((2, arrays.factor_count), bool)
        is_gate[list(arrays.gates)] = True
        is_fixed[list(fixed)] = True
        #: Whether each factor holds only zeros and ones.
        self.is_logical = np.logical_and.reduceat(np.isin(arrays.values, (0, 1)), arrays.table_start[:-1])
        is_fixed |= is_gate & (self.is_logical | (not model.directed))
        self.roles: list[str] = np.where(is_fixed, FIXED, np.where(bears_on_data, FITTED, NO_DATA)).tolist()
        may_be_positive = (arrays.values > 0) | (~is_gate & model.directed).repeat(sizes)
        self.free = np.append((bears_on_data & ~is_fixed).repeat(sizes) & may_be_positive, np.zeros(constants, bool))
        lengths = row_sums(arrays)[1] if model.directed else sizes
        self._lengths = np.append(lengths, [constants] if constants else []).astype(np.int64)
        #: Where each row starts.
        self.row_start = starts_of(self._lengths)[:-1]
        #: The values with a one for each that is free, so that any others that the fit tries have all their zeros.
        self.support = np.where(self.free, 1.0, self.parts.values)

    def over_rows(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """The sum, say, of each entry's row."""
        return operation.reduceat(values, self.row_start).repeat(self._lengths)  # type: ignore[no-any-return]

    def normalised(self, weights: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """Free rows in proportion to `weights`. The others, and any with no weight, are as in `otherwise`."""
        weights = weights * self.free
        sums = self.over_rows(np.add, weights)
        return np.divide(weights, sums, out=otherwise.copy(), where=sums > 0)  # type: ignore[no-any-return]

    def model_with(self, values: np.ndarray) -> Model:
        fitted = [factor for factor, role in enumerate(self.roles) if role == FITTED]
        return self.model.with_tables(tables_of(self.model, values, fitted))
