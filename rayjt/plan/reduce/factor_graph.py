"""A model as the planner sees it: which variables each table has, and which of its entries are zero."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rayjt.model.arrays import Arrays
from rayjt.model.lists import starts_of, take_lists


class FactorGraph(NamedTuple):
    """Factor f is over `scopes[scope_start[f]:scope_start[f + 1]]`, and has `table_sizes[f]` entries."""

    cardinalities: np.ndarray
    #: Where each variable's states start in a list of all states.
    state_start: np.ndarray
    scope_start: np.ndarray
    scopes: np.ndarray
    table_sizes: np.ndarray
    #: For a factor that `has_zero`, `support` says from `support_start[f]` on which of its entries are not zero.
    has_zero: np.ndarray
    support_start: np.ndarray
    support: np.ndarray
    #: The factors of variable v are `factors[factor_start[v]:factor_start[v + 1]]`, smallest first.
    factor_start: np.ndarray
    factors: np.ndarray

    @property
    def factor_count(self) -> int:
        return len(self.table_sizes)

    @property
    def degrees(self) -> np.ndarray:
        """How many factors each variable is in."""
        return self.factor_start[1:] - self.factor_start[:-1]  # type: ignore[no-any-return]

    def scope(self, factor: int) -> np.ndarray:
        return self.scopes[self.scope_start[factor] : self.scope_start[factor + 1]]

    def factors_of(self, variable: int) -> np.ndarray:
        return self.factors[self.factor_start[variable] : self.factor_start[variable + 1]]

    def homes(self, variables: np.ndarray) -> np.ndarray:
        """Each variable's smallest factor."""
        return self.factors[self.factor_start[variables]]

    def altered(self, kept: np.ndarray | slice, added: Sequence[Sequence[int]]) -> "FactorGraph":
        """The graph of the factors `kept`, and then of tables with no zeros over the scopes `added`."""
        if isinstance(kept, slice):
            if not added:
                return self
            scope_start, scopes = self.scope_start, self.scopes
        else:
            scope_start, scopes = take_lists(self.scope_start, self.scopes, kept)
        sizes, has_zero, support_start = self.table_sizes[kept], self.has_zero[kept], self.support_start[kept]
        if added:
            added_start = starts_of([len(scope) for scope in added])
            variables = np.array([variable for scope in added for variable in scope])
            scope_start = np.concatenate((scope_start, added_start[1:] + len(scopes)))
            scopes = np.concatenate((scopes, variables))
            sizes = np.concatenate((sizes, np.multiply.reduceat(self.cardinalities[variables], added_start[:-1])))
            has_zero = np.concatenate((has_zero, np.zeros(len(added), bool)))
            support_start = np.concatenate((support_start, added_start[:-1]))  # Never read.
        shapes = self.cardinalities, self.state_start, scope_start, scopes, sizes
        links = factors_by_variable(len(self.cardinalities), scope_start, scopes, sizes)
        return FactorGraph(*shapes, has_zero, support_start, self.support, *links)


def factor_graph(arrays: Arrays) -> FactorGraph:
    """The graph of a model that has no gates."""
    # Copies, since Numba would compile anew for each mix of read-only and writable arrays.
    cardinalities, scope_start, scopes, table_start = (numbers.copy() for numbers in arrays[:4])  # type: ignore[union-attr]
    shapes = cardinalities, starts_of(cardinalities), scope_start, scopes, np.diff(table_start)
    support = arrays.values != 0
    has_zero = ~np.logical_and.reduceat(support, table_start[:-1])
    links = factors_by_variable(len(cardinalities), *shapes[2:])
    return FactorGraph(*shapes, has_zero, table_start[:-1], support, *links)


def factors_by_variable(
    count: int, scope_start: np.ndarray, scopes: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The starts and values of the lists of each variable's factors, smallest first."""
    owners = np.arange(len(sizes)).repeat(scope_start[1:] - scope_start[:-1])
    return starts_of(np.bincount(scopes, minlength=count)), owners[np.lexsort((sizes[owners], scopes))]
