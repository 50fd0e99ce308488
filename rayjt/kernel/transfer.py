"""Moving blocks of a message between two arrays that may order its axes differently, with a change of scale."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rayjt.jit import entry, inlined
from rayjt.kernel.elements import LANES, Element, fetch, fetch_run, highest, if_above, is_a, larger, put, put_run
from rayjt.kernel.semiring import FLOOR, Semiring, SumProduct, plus, times

#: A tile of this many entries stays in the nearest cache, and has whole cache lines of both arrays.
_TILE = 1024


class Loop(NamedTuple):
    """An axis, and its stride in each array."""

    size: int
    source: int
    target: int


class Walk(NamedTuple):
    """The entries of a block: stretches of `length` that are adjacent in both arrays, at each offset `inner` of each
    tile `outer`. An offset is a pair, for the source and then the target."""

    length: int
    inner: np.ndarray
    outer: np.ndarray


@functools.lru_cache(maxsize=4096)
def walk_along(loops: tuple[Loop, ...]) -> Walk:
    rest, length = sorted(loops, key=lambda loop: min(loop.source, loop.target)), 1
    while rest and rest[0].source == rest[0].target == length:
        length *= rest.pop(0).size
    inner, entries = [], length
    while rest and entries < _TILE:
        entries *= rest[0].size
        inner.append(rest.pop(0))
    return Walk(length, _offsets(inner), _offsets(rest))


def _offsets(loops: Iterable[Loop]) -> np.ndarray:
    """In the order of the target, since writing gains most from going straight on."""
    offsets = np.zeros((1, 2), np.int64)
    for size, source, target in sorted(loops, key=lambda loop: loop.target):
        offsets = (np.arange(size)[:, None, None] * (source, target) + offsets).reshape(-1, 2)
    return offsets.ravel()


@entry
def move_blocks(
    semiring: Semiring,
    length: int,
    inner: np.ndarray,
    outer: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    starts: np.ndarray,
    shifts: np.ndarray,
    adds: bool,
    in_vectors: bool,
) -> bool:
    """Write or add a block for each pair of `starts`, scaled by its logarithm in `shifts`, along a `Walk`.

    Returns whether an entry was clamped. Only compiled code can work `in_vectors`.
    """
    whole, clamp = length - length % LANES if in_vectors else 0, 0.0
    for block in range(len(shifts)):
        factor = 2.0 ** shifts[block] if is_a(semiring, SumProduct) else shifts[block]
        for tile in range(0, len(outer), 2):
            first, to = starts[2 * block] + outer[tile], starts[2 * block + 1] + outer[tile + 1]
            if whole:
                clamps = if_above(fetch_run(source, first), 0.0, 0.0, 0.0)
                for place in range(0, len(inner), 2):
                    here, there = first + fetch(inner, place), to + fetch(inner, place + 1)
                    for at in range(0, whole, LANES):
                        values = fetch_run(source, here + at)
                        sums = times(semiring, values, factor)
                        sums = plus(semiring, sums, fetch_run(target, there + at)) if adds else sums
                        sums, clamps = _clamped(semiring, sums, values, clamps)
                        put_run(target, there + at, sums)
                clamp = larger(clamp, highest(clamps))
            for at in range(whole, length):
                for place in range(0, len(inner), 2):
                    value, there = fetch(source, first + at + fetch(inner, place)), to + at + fetch(inner, place + 1)
                    total = times(semiring, value, factor)
                    total = plus(semiring, total, fetch(target, there)) if adds else total
                    total, lost = _clamped(semiring, total, value, 0.0)
                    put(target, there, total)
                    if lost > 0:
                        clamp = 1.0
    return clamp > 0


@inlined
def _clamped(semiring: Semiring, total: Element, term: Element, clamp: Element) -> tuple[Element, Element]:
    if not is_a(semiring, SumProduct):
        return total, clamp
    stored = larger(total, if_above(term, 0.0, FLOOR, 0.0))
    return stored, larger(clamp, stored - total)
