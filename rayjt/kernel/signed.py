"""Running a program whose tables have negative entries.

Their sums cancel, often by more digits than a float has. So each entry is a pair of floats, and a third float measures
what rounding may have done to it. All steps are INDEXED. In an arena of vectors, every lane is one slice of the tree.

That float is the entry's *drift*: its change if every step before it had erred by a random share of the most that it
could (Kenney and Laub 1994). Adding up the worst cases instead overstates the loss on real networks by twelve digits,
since an error that is common to two terms cancels with them. The drift falls short of the true error by a factor K with
a chance of about 1/K, which the caller allows for.
"""

import math
from typing import NamedTuple

import numpy as np

from rayjt.jit import entry, helper, inlined
from rayjt.kernel.elements import Element, element_of, fetch, highest, if_above, larger, put
from rayjt.kernel.execute import start_of
from rayjt.kernel.pairs import PAIR_ROUNDING, add, exact_sum, multiply
from rayjt.kernel.program import Program

#: The floats of an entry: its high part, its low part, and its drift. A sum over slices has a scale of its own too.
HIGH, LOW, DRIFT, SCALE = range(4)
WIDTH = 3
#: A table is rescaled when its largest entry is beyond 2 to this power, either way.
_RANGE_BITS = 32
#: An entry below this, but not zero, is taken to be off by as much. That covers underflow, and its square is a float.
_LEAST_DRIFT = 1e-140
#: Keeps the noise between -1 and 1, whatever its rounding.
_INSIDE = 1 - 2.0**-30
#: Knuth's linear congruential generator for 64 bits.
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)


class SignedFactors(NamedTuple):
    """Factor f is 2^`scales[f]` times the rows of `entries` from `start[f]` on."""

    entries: np.ndarray
    start: np.ndarray
    scales: np.ndarray


class Slices(NamedTuple):
    """Every assignment of `variables`, where variable v may take the `sizes[v]` states from `states[start[v]]` on."""

    number: int
    variables: np.ndarray
    sizes: np.ndarray
    start: np.ndarray
    states: np.ndarray


class SignedSpace(NamedTuple):
    #: Numbers or vectors, and the same memory as one row of floats.
    arena: np.ndarray
    floats: np.ndarray
    #: Binary logarithms, which the lanes share.
    scales: np.ndarray
    #: Each lane's states of the sliced variables.
    given: np.ndarray
    #: A row for each belief and a last one for the total, summed over the slices so far.
    sums: np.ndarray


def signed_factors(high: np.ndarray, low: np.ndarray, start: np.ndarray) -> SignedFactors:
    """These are taken to be exact."""
    scales = np.frexp(np.maximum.reduceat(np.abs(high), start[:-1]))[1]
    parts = np.ldexp([high, low], -scales.repeat(np.diff(start)))
    drift = _LEAST_DRIFT * ((high != 0) & (np.abs(parts[HIGH]) < _LEAST_DRIFT))
    return SignedFactors(np.column_stack((*parts, drift)), start, scales.astype(np.int64))


@entry
def take_signed_steps(
    program: Program, factors: SignedFactors, slices: Slices, space: SignedSpace, first: int, last: int
) -> None:
    """The steps are counted on from one pass to the next. A pass has as many slices as there are lanes."""
    lanes = len(space.given)
    for count in range(first, last):
        first_slice, number = count // len(program.steps) * lanes, count % len(program.steps)
        if number == 0:
            _load(program, factors, slices, first_slice, space)
        _take_step(program, program.steps[number], space, _noise(space, count))
        if number == len(program.steps) - 1:
            for lane in range(min(lanes, slices.number - first_slice)):
                _collect(program, space, lane)


@helper
def _load(program: Program, factors: SignedFactors, slices: Slices, first_slice: int, space: SignedSpace) -> None:
    lanes, unit = len(space.given), WIDTH * program.tables[program.unit]["position"]
    for lane in range(lanes):
        digits = min(first_slice + lane, slices.number - 1)
        for variable in slices.variables:
            space.given[lane, variable] = slices.states[slices.start[variable] + digits % slices.sizes[variable]]
            digits //= slices.sizes[variable]
    for part in range(WIDTH):
        put(space.arena, unit + part, 1.0 if part == HIGH else 0.0)
    space.scales[program.unit] = 0
    for port in program.loads:
        table, is_sliced = program.tables[port["table"]], port["last_given"] > port["first_given"]
        space.scales[port["table"]] = factors.scales[port["source"]]
        for lane in range(lanes if is_sliced else 1):
            start = factors.start[port["source"]] + start_of(program, port, space.given[lane])
            for offset in range(table["size"]):
                source, place = start + fetch(program.offsets, port["first"] + offset), table["position"] + offset
                for part in range(WIDTH):
                    if is_sliced:
                        put(space.floats, (WIDTH * place + part) * lanes + lane, factors.entries[source, part])
                    else:
                        put(space.arena, WIDTH * place + part, factors.entries[source, part])


@inlined
def _noise(space: SignedSpace, count: int) -> Element:
    """A random number between -1 and 1 for each lane, made in the arena's last element."""
    lanes, random = len(space.given), np.uint64(count)
    for lane in range(lanes):
        random = random * _MULTIPLIER + _INCREMENT
        random = (random ^ (random >> np.uint64(32))) * _MULTIPLIER
        put(space.floats, len(space.floats) - lanes + lane, np.int64(random) * 2.0**-63)
    return fetch(space.arena, len(space.arena) - 1)


@inlined
def _take_step(program: Program, step: np.void, space: SignedSpace, noise: Element) -> None:
    offsets, tables, arena = program.offsets, program.tables, space.arena
    x, y, out = tables[step["x"]]["position"], tables[step["y"]]["position"], tables[step["out"]]["position"]
    size, terms, x_entries = tables[step["out"]]["size"], step["terms"], step["first"]
    y_entries, x_terms, y_terms = x_entries + size, x_entries + 2 * size, x_entries + 2 * size + terms
    # Each term's own rounding, and that of adding its low part to the others'.
    rounding, peak = PAIR_ROUNDING * (terms + 1) ** 2, element_of(arena, 0.0)
    for number in range(size):
        x_at, y_at = x + fetch(offsets, x_entries + number), y + fetch(offsets, y_entries + number)
        high, low, drift = _product(arena, x_at, y_at)
        magnitude = _absolute(high)
        for term in range(1, terms):
            a, b = x_at + fetch(offsets, x_terms + term), y_at + fetch(offsets, y_terms + term)
            product, product_low, product_drift = _product(arena, a, b)
            high, carry = exact_sum(high, product)
            low, drift, magnitude = low + (carry + product_low), drift + product_drift, magnitude + _absolute(product)
        high, low = exact_sum(high, low)
        peak = larger(peak, _store(arena, out + number, high, low, drift + rounding * noise * magnitude))
        # Chebyshev's map is chaotic, and no two of its values are correlated.
        noise = (noise * noise) * (4 * _INSIDE * noise) - 3 * _INSIDE * noise
    bits = math.frexp(highest(peak))[1]
    bits *= abs(bits) > _RANGE_BITS
    space.scales[step["out"]] = space.scales[step["x"]] + space.scales[step["y"]] + bits
    if bits:
        factor = math.ldexp(1.0, -bits)
        for place in range(out, out + size):
            high, low, drift = _entry_at(arena, place)
            _store(arena, place, high * factor, low * factor, drift * factor)


@inlined
def _entry_at(arena: np.ndarray, place: int) -> tuple[Element, Element, Element]:
    return fetch(arena, WIDTH * place + HIGH), fetch(arena, WIDTH * place + LOW), fetch(arena, WIDTH * place + DRIFT)


@inlined
def _product(arena: np.ndarray, x: int, y: int) -> tuple[Element, Element, Element]:
    (a, a_low, a_drift), (b, b_low, b_drift) = _entry_at(arena, x), _entry_at(arena, y)
    high, low = multiply(a, a_low, b, b_low)
    return high, low, a * b_drift + a_drift * (b + b_drift)


@inlined
def _store(arena: np.ndarray, place: int, high: Element, low: Element, drift: Element) -> Element:
    """Returns the entry's size, its drift included."""
    size = _absolute(high) + _absolute(drift)
    put(arena, WIDTH * place + HIGH, high)
    put(arena, WIDTH * place + LOW, low)
    put(arena, WIDTH * place + DRIFT, if_above(size, _LEAST_DRIFT, drift, if_above(size, 0.0, _LEAST_DRIFT, 0.0)))
    return size


@inlined
def _absolute(value: Element) -> Element:
    return larger(value, 0.0 - value)


@helper
def _collect(program: Program, space: SignedSpace, lane: int) -> None:
    """Add one slice's outputs and total to the sums."""
    for port in program.outputs:
        start = start_of(program, port, space.given[lane])
        for offset in range(program.tables[port["table"]]["size"]):
            _add_to(
                space.sums[start + program.offsets[port["first"] + offset]], program, port["table"], offset, space, lane
            )
    _add_to(space.sums[-1], program, program.total, 0, space, lane)


@helper
def _add_to(total: np.ndarray, program: Program, table: int, offset: int, space: SignedSpace, lane: int) -> None:
    """This addition errs by no more than the step that made the entry, whose drift so covers it."""
    lanes, scale = len(space.given), space.scales[table]
    parts = space.floats[WIDTH * (program.tables[table]["position"] + offset) * lanes + lane :: lanes]
    if parts[HIGH] == 0 and parts[DRIFT] == 0:
        return
    if scale > total[SCALE] or (total[HIGH] == 0 and total[DRIFT] == 0):
        for part in range(WIDTH):
            total[part] = math.ldexp(total[part], int(total[SCALE]) - scale)
        total[SCALE] = scale
    factor = math.ldexp(1.0, scale - int(total[SCALE]))
    total[HIGH], total[LOW] = add(total[HIGH], total[LOW], factor * parts[HIGH], factor * parts[LOW])
    total[DRIFT] += factor * parts[DRIFT]
