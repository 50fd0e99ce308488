"""A model's factors in the form that an arithmetic reads."""

from typing import NamedTuple

import numpy as np

from rayjt.jit import entry, expect
from rayjt.kernel.elements import fetch, power_of_two, put
from rayjt.kernel.semiring import FLOOR, ONE_BITS, SUM_PRODUCT, Semiring
from rayjt.model.lists import starts_of

#: Scaling one entry, when compiled.
_SCALE_SECONDS = 2e-9
#: The layout of a float64. The bias is `math.frexp`'s, whose fraction is under one.
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1022


class Tables(NamedTuple):
    """Factor f has its entries from `values[start[f]]` on, each at most one, and the scale `scales[f]`.

    `clamped` says that some entry was too small for its table's scale.
    """

    values: np.ndarray
    start: np.ndarray
    scales: np.ndarray
    clamped: bool

    def only(self, factors: np.ndarray | slice, sizes: np.ndarray) -> "Tables":
        """A compact copy of some factors, which have these sizes, numbered in the order given."""
        start = starts_of(sizes)
        places = np.arange(start[-1]) + np.repeat(self.start[factors] - start[:-1], sizes)
        return Tables(self.values[places], start[:-1], self.scales[factors], self.clamped)


class Potentials:
    """The numbers that a plan runs on. Each arithmetic's form of them is made when it is first needed.

    The tables lie end to end in `values`, table i from `start[i]` up to `start[i + 1]`. They follow those of `before`,
    if given, of which only the factors `kept` may be wanted.
    """

    def __init__(
        self,
        values: np.ndarray,
        start: np.ndarray,
        before: "Potentials | None" = None,
        kept: np.ndarray | slice = slice(None),
    ) -> None:
        self._values, self._start, self._before, self._kept = values, start, before, kept
        self._linear: Tables | None = None
        self._logarithms: Tables | None = None

    def tables(self, semiring: Semiring) -> Tables:
        if semiring is SUM_PRODUCT:
            tables = self._linear = self._linear or self._joined(semiring, _scaled(self._values, self._start))
        else:
            tables = self._logarithms = self._logarithms or self._joined(semiring, _logs(self._values, self._start))
        return tables

    def _joined(self, semiring: Semiring, own: Tables) -> Tables:
        if self._before is None:
            return own
        first = self._before.tables(semiring)
        return Tables(
            np.concatenate((first.values, own.values)) if len(own.values) else first.values,
            np.concatenate((first.start[self._kept], own.start + len(first.values))),
            np.concatenate((first.scales[self._kept], own.scales)),
            first.clamped or own.clamped,
        )


def _logs(values: np.ndarray, start: np.ndarray) -> Tables:
    with np.errstate(divide="ignore"):
        return Tables(np.log(values), start[:-1].copy(), np.zeros(len(start) - 1), False)


def _scaled(values: np.ndarray, start: np.ndarray) -> Tables:
    expect(_SCALE_SECONDS * len(values))
    # Writable copies: the kernels are compiled for those alone.
    scaled, start, scales = values.copy(), start.copy(), np.empty(len(start) - 1)
    return Tables(scaled, start[:-1], scales, _scale(scaled, start, scales))


@entry
def _scale(values: np.ndarray, start: np.ndarray, scales: np.ndarray) -> bool:
    """Bring each table's largest entry to just under `ONE`, in place. Returns whether any entry was clamped."""
    # Floats that are not negative have the order of their bits, and only a maximum of integers is vectorised.
    bits, clamped = values.view(np.int64), False
    for table in range(len(scales)):
        first, last, peak = fetch(start, table), fetch(start, table + 1), 0
        for place in range(first, last):
            peak = max(peak, fetch(bits, place))
        exponent = (peak >> _FRACTION_BITS) - _EXPONENT_BIAS
        put(scales, table, exponent)
        # In two halves, since the whole factor may be beyond the range of floats.
        half = (ONE_BITS - exponent) // 2
        one, other = power_of_two(float(half)), power_of_two(float(ONE_BITS - exponent - half))
        for place in range(first, last):
            value = fetch(values, place)
            scaled = value * one * other
            is_low = (value > 0) & (scaled < FLOOR)
            put(values, place, FLOOR if is_low else scaled)
            clamped |= is_low
    return clamped
