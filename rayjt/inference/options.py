"""A calibrator's options, checked."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real

import numpy as np

from rayjt.model.errors import InputError
from rayjt.model.network import Model
from rayjt.runtime.resources import check_workers

PLACEMENTS = ("packed", "clique")


@dataclass(frozen=True)
class Options:
    workers: int | None
    memory: int | None
    ray: str | None
    placement: str
    effort: float
    order: tuple[str, ...] | None
    max_hours: float
    progress: Callable[[str, float, float], None] | None

    def __post_init__(self) -> None:
        check_workers(self.workers)
        if self.placement not in PLACEMENTS:
            raise InputError(f"placement must be packed or clique, not {self.placement!r}.")
        if not (isinstance(self.effort, Real) and 0 <= self.effort < math.inf):
            raise InputError(f"effort must be a number that is not negative, not {self.effort!r}.")
        if not (isinstance(self.max_hours, Real) and self.max_hours > 0):
            raise InputError(f"max_hours must be a number above zero, not {self.max_hours!r}.")


def distinct_numbers(model: Model, variables: Iterable[str], what: str) -> list[int]:
    """The positions of variables that a user has listed, each once."""
    numbers: dict[int, None] = {}
    for variable in variables:
        if model.number(variable) in numbers:
            raise InputError(f"{what} names {variable!r} twice.")
        numbers[model.number(variable)] = None
    return list(numbers)


def elimination_order(model: Model, order: Iterable[str]) -> np.ndarray:
    """A user's order as numbers. Hidden variables, which users cannot name, go as late as their first neighbour."""
    numbers = distinct_numbers(model, order, "The elimination order")
    if len(numbers) < len(model.states):
        missing = model.variables[min(set(range(len(model.states))).difference(numbers))]
        raise InputError(f"The elimination order must name every variable, and leaves out {missing!r}.")
    places = np.full(len(model.variables), len(numbers), np.float64)
    places[numbers] = np.arange(len(numbers))
    for factor in model.factors if model.hidden else ():
        scope = [model.index[variable] for variable in factor.variables]
        first = min((places[v] for v in scope if v < len(numbers)), default=len(numbers))
        for hidden in (v for v in scope if v >= len(numbers)):
            places[hidden] = min(places[hidden], first + 0.5)
    return np.argsort(places, kind="stable")
