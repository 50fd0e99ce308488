"""A calibrator's options, checked."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from rayjt.model.errors import InputError
from rayjt.model.network import Model
from rayjt.plan.reduce.gates import Expansion
from rayjt.plan.search.greedy import HOPELESS_BITS
from rayjt.runtime.machine import check_workers, parse_size

PLACEMENTS = ("packed", "clique")
#: The largest family of a gate, in bits, that each version of a user's order holds whole: any, a small one, and none.
_WHOLE_FAMILY_BITS = (HOPELESS_BITS, 20, -1)


@dataclass(frozen=True)
class Options:
    """The keywords of `Calibrator`, which explains them, with their defaults."""

    workers: int | None = None
    memory: int | None = None
    ray: str | None = None
    placement: str = "packed"
    effort: float = 1.0
    order: tuple[str, ...] | None = None
    max_hours: float = 24.0
    progress: Callable[[str, float, float], None] | None = None

    @classmethod
    def parse(cls, *, memory: str | int | None = None, order: Iterable[str] | None = None, **others: Any) -> "Options":
        """From the forms that a user may give, such as `memory="4GB"`."""
        budget = None if memory is None else parse_size(memory)
        names = None if order is None else tuple(order if isinstance(order, str) else as_names(order, "order"))
        return cls(memory=budget, order=names, **others)

    def in_process(self) -> "Options":
        """The same limits, with no Ray and nothing that cannot be pickled."""
        return replace(self, ray="off", placement="packed", progress=None)

    def __post_init__(self) -> None:
        check_workers(self.workers)
        if self.placement not in PLACEMENTS:
            raise InputError(f"placement must be packed or clique, not {self.placement!r}.")
        if not (isinstance(self.effort, Real) and 0 <= self.effort < math.inf):
            raise InputError(f"effort must be a number that is not negative, not {self.effort!r}.")
        if not (isinstance(self.max_hours, Real) and self.max_hours > 0):
            raise InputError(f"max_hours must be a number above zero, not {self.max_hours!r}.")


def as_names(given: Iterable[str], what: str) -> Iterable[str]:
    """Names that a user has listed. One alone stands for a list of it."""
    try:
        return (given,) if isinstance(given, str) else iter(given)
    except TypeError:
        raise InputError(f"{what} must be a list of names, not {given!r}.") from None


def distinct_numbers(model: Model, variables: Iterable[str], what: str) -> tuple[int, ...]:
    """The positions of variables that a user has listed, each once."""
    numbers: dict[int, None] = {}
    index = model.index
    for variable in variables if type(variables) is list else as_names(variables, what):
        # The usual name needs no call, which a small joint would notice.
        number = index[variable] if type(variable) is str and variable in index else model.number(variable)
        if number in numbers:
            raise InputError(f"{what} names {variable!r} twice.")
        numbers[number] = None
    return tuple(numbers)


def elimination_orders(model: Model, expansion: Expansion, order: Iterable[str]) -> np.ndarray:
    """A user's order as numbers, with a row for each way of fitting in the variables that are hidden in gates.

    Eliminated just before the first of their gate's family, they leave the order's own cliques, but one holds that
    whole family. Each just after its first neighbour, they keep one gate cheap, but tie several together.
    """
    numbers, visible = distinct_numbers(model, order, "The elimination order"), len(model.states)
    if len(numbers) < visible:
        missing = model.variables[min(set(range(visible)).difference(numbers))]
        raise InputError(f"The elimination order must name every variable, and leaves out {missing!r}.")
    tables, origins = expansion
    if len(tables.cardinalities) == visible:
        return np.array([numbers], np.int64)
    places = np.full(len(tables.cardinalities), visible, np.float64)
    places[list(numbers)] = np.arange(visible)
    owners = np.arange(tables.factor_count).repeat(np.diff(tables.scope_start))
    first_in_table, first_in_family = np.full((2, tables.factor_count), float(visible))
    np.minimum.at(first_in_table, owners, places[tables.scopes])
    np.minimum.at(first_in_family, origins, first_in_table)
    is_hidden = tables.scopes >= visible
    bits = np.bincount(origins[owners], np.log2(tables.cardinalities[tables.scopes]) * ~is_hidden)
    hidden, links = tables.scopes[is_hidden], owners[is_hidden]
    gates, orders = origins[links], {}
    for most_bits in _WHOLE_FAMILY_BITS:
        wanted = np.where(bits[gates] <= most_bits, first_in_family[gates] - 0.25, first_in_table[links] + 0.25)
        fitted = places.copy()
        np.minimum.at(fitted, hidden, wanted)
        orders[fitted.tobytes()] = np.argsort(fitted, kind="stable")
    return np.array(list(orders.values()))
