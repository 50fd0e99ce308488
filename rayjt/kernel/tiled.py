"""Large steps, a tile at a time: pack both inputs into vectors, multiply in registers, and write the result out.

Packing makes the multiplication the same for every layout, so no table is ever transposed.
"""

from typing import NamedTuple

import numpy as np

from rayjt.jit import helper, inlined
from rayjt.kernel.elements import (
    LANES,
    Element,
    element_of,
    fetch,
    fetch_run,
    gather,
    highest,
    integers,
    larger,
    put,
    put_run,
    scatter,
)
from rayjt.kernel.program import BATCH, COLUMN, LANE, LANE_NUMBERS, OUTER, ROW, TERM, TILE_VECTORS, repeat_along
from rayjt.kernel.registers import add_products, fetch_four, four_from, put_four
from rayjt.kernel.semiring import Semiring, plus, settle

# The scratch integers: where each packed vector comes from, each lane's offset in the three tables, the packed rows
# of x and y behind each vector of out, and the counters of the outer loops.
_X_LANES, _Y_LANES, _OUT_LANES = (TILE_VECTORS + table * (LANE_NUMBERS + LANES) for table in range(3))
_X_ROWS = _OUT_LANES + LANE_NUMBERS + LANES
_Y_ROWS = _X_ROWS + TILE_VECTORS
COUNTERS = _Y_ROWS + TILE_VECTORS
#: After those, a flag that another thread may raise to end the step early.
STOP = COUNTERS + 256
SCRATCH_INTEGERS = STOP + 1
IN_X, IN_Y, IN_OUT = range(3)


class Tile(NamedTuple):
    """A tile's extent in each role, and where the blocks of y and out start; that of x starts at 0."""

    terms: int
    rows: int
    columns: int
    batches: int
    y: int
    out: int
    end: int


@helper
def tiled_step(
    semiring: Semiring,
    axes: np.ndarray,
    arena: np.ndarray,
    x: int,
    y: int,
    out: int,
    size: int,
    factor: float,
    packed: np.ndarray,
    spots: np.ndarray,
) -> tuple[float, float]:
    """Run one step on the tables at `x`, `y` and `out`. Returns the largest entry, and the largest clamp."""
    tile = _lay_out_tile(axes, spots)
    lanes = _lay_out_lanes(axes, spots)
    tiles, in_one_go, x_has_lanes, y_has_lanes = 1, True, False, False
    for number in range(len(axes)):
        axis = axes[number]
        spots[COUNTERS + number] = 0
        tiles *= axis["size"] if axis["role"] == OUTER else 1
        in_one_go &= axis["out"] != 0 or axis["role"] == TERM
        x_has_lanes |= axis["role"] == LANE and axis["x"] != 0
        y_has_lanes |= axis["role"] == LANE and axis["y"] != 0
    if not in_one_go:
        for entry in range(out, out + size):
            put(arena, entry, semiring.zero)
    peak, clamp = element_of(packed, semiring.zero), element_of(packed, 0.0)
    first_out, packed_x, packed_y = out, -1, -1
    for _ in range(tiles):
        if spots[STOP]:
            break
        for lane in range(0, lanes, LANES):
            if x != packed_x or (x_has_lanes and lanes > LANES):
                _pack(arena, x, spots, _X_LANES + lane, packed, 0, tile.y)
            if y != packed_y or (y_has_lanes and lanes > LANES):
                _pack(arena, y, spots, _Y_LANES + lane, packed, tile.y, tile.out)
            packed_x, packed_y = x, y
            if tile.rows >= 3 and tile.columns >= 3:
                _multiply_blocks(semiring, tile, packed)
            else:
                _multiply_entries(semiring, tile, packed, spots)
            if in_one_go:
                peak, clamp = _store(semiring, tile, packed, spots, _OUT_LANES + lane, arena, out, factor, peak, clamp)
            else:
                _add(semiring, tile, packed, spots, _OUT_LANES + lane, min(LANES, lanes - lane), arena, out)
        x, y, out = next_tile(axes, spots, x, y, out)
    if in_one_go:
        return highest(peak), highest(clamp)
    return settle_table(semiring, arena, first_out, size, factor)


@helper
def settle_table(semiring: Semiring, arena: np.ndarray, first: int, size: int, factor: float) -> tuple[float, float]:
    """Rescale a table of finished sums in place. Returns what `tiled_step` does."""
    peak, clamp, tail = semiring.zero, 0.0, first + size - size % LANES
    if size >= LANES:
        clamps = fetch_run(arena, first) * 0.0
        peaks, clamps = larger(clamps + semiring.zero, semiring.zero), larger(clamps, 0.0)
        for entry in range(first, tail, LANES):
            values, clamps = settle(semiring, fetch_run(arena, entry), factor, clamps)
            put_run(arena, entry, values)
            peaks = larger(peaks, values)
        peak, clamp = highest(peaks), highest(clamps)
    for entry in range(tail, first + size):
        value, clamp = settle(semiring, fetch(arena, entry), factor, clamp)
        put(arena, entry, value)
        peak = larger(peak, value)
    return peak, clamp


@helper
def spread(axes: np.ndarray, role: int, table: int, spots: np.ndarray, first: int, count: int) -> int:
    """Extend offsets by every axis of a role, with its strides in x (table 0), y (1) or out (2)."""
    for axis in axes:
        if axis["role"] == role:
            stride = axis["x"] if table == IN_X else axis["y"] if table == IN_Y else axis["out"]
            count = repeat_along(spots, first, count, axis["size"], stride)
    return count


@helper
def _lay_out_tile(axes: np.ndarray, spots: np.ndarray) -> Tile:
    first = terms = rows = columns = batches = y = out = 0
    for table in range(3):
        spots[first] = 0
        inner = spread(axes, COLUMN if table == IN_OUT else TERM, table, spots, first, 1)
        middle = spread(axes, COLUMN if table == IN_Y else ROW, table, spots, first, inner)
        count = spread(axes, BATCH, table, spots, first, middle)
        if table == IN_X:
            terms, rows, batches, y = inner, middle // inner, count // middle, count
        elif table == IN_Y:
            columns, out = middle // inner, first + count
        first += count
    place = 0
    for batch in range(batches):
        for row in range(rows):
            for column in range(columns):
                put(spots, _X_ROWS + place, (batch * rows + row) * terms)
                put(spots, _Y_ROWS + place, y + (batch * columns + column) * terms)
                place += 1
    return Tile(terms, rows, columns, batches, y, out, first)


@helper
def _lay_out_lanes(axes: np.ndarray, spots: np.ndarray) -> int:
    lanes = 0
    for table in range(3):
        first = _X_LANES + table * (_Y_LANES - _X_LANES)
        spots[first] = 0
        lanes = spread(axes, LANE, table, spots, first, 1)
        # Spare lanes repeat the last real one, so that they compute and store nothing new.
        for spare in range(LANES):
            spots[first + lanes + spare] = spots[first + lanes - 1]
    return lanes


@inlined
def next_tile(axes: np.ndarray, spots: np.ndarray, x: int, y: int, out: int) -> tuple[int, int, int]:
    for number in range(len(axes)):
        axis = axes[number]
        if axis["role"] == OUTER:
            move = 1 if spots[COUNTERS + number] + 1 < axis["size"] else 1 - axis["size"]
            spots[COUNTERS + number] += move
            x, y, out = x + move * axis["x"], y + move * axis["y"], out + move * axis["out"]
            if move == 1:
                break
    return x, y, out


@inlined
def _lanes_step_by(spots: np.ndarray, lanes: int, step: int) -> bool:
    mismatches = 0
    for lane in range(1, LANES):
        mismatches += fetch(spots, lanes + lane) != fetch(spots, lanes) + lane * step
    return mismatches == 0


@helper
def _pack(arena: np.ndarray, at: int, spots: np.ndarray, lanes: int, packed: np.ndarray, first: int, last: int) -> None:
    start = at + fetch(spots, lanes)
    if _lanes_step_by(spots, lanes, 1):
        for row in range(first, last):
            put(packed, row, fetch_run(arena, start + fetch(spots, row)))
    elif _lanes_step_by(spots, lanes, 0):
        for row in range(first, last):
            put(packed, row, fetch(arena, start + fetch(spots, row)))
    else:
        offsets = integers(spots, lanes)
        for row in range(first, last):
            put(packed, row, gather(arena, at + fetch(spots, row), offsets))


@helper
def _multiply_blocks(semiring: Semiring, tile: Tile, packed: np.ndarray) -> None:
    """Four rows by four columns at a time, so that eight loads feed sixteen multiply-adds."""
    zero = element_of(packed, semiring.zero)
    for batch in range(tile.batches):
        x, y = batch * tile.rows * tile.terms, tile.y + batch * tile.columns * tile.terms
        out = tile.out + batch * tile.rows * tile.columns
        for first_row in range(0, tile.rows, 4):
            rows = four_from(first_row, tile.rows)
            for first_column in range(0, tile.columns, 4):
                columns = four_from(first_column, tile.columns)
                a = b = c = d = (zero, zero, zero, zero)
                for term in range(tile.terms):
                    xa, xb, xc, xd = fetch_four(packed, x + term, rows, tile.terms)
                    ys = fetch_four(packed, y + term, columns, tile.terms)
                    a = add_products(semiring, a, (xa, xa, xa, xa), ys)
                    b = add_products(semiring, b, (xb, xb, xb, xb), ys)
                    c = add_products(semiring, c, (xc, xc, xc, xc), ys)
                    d = add_products(semiring, d, (xd, xd, xd, xd), ys)
                put_four(packed, out + rows[0] * tile.columns, columns, a)
                put_four(packed, out + rows[1] * tile.columns, columns, b)
                put_four(packed, out + rows[2] * tile.columns, columns, c)
                put_four(packed, out + rows[3] * tile.columns, columns, d)


@helper
def _multiply_entries(semiring: Semiring, tile: Tile, packed: np.ndarray, spots: np.ndarray) -> None:
    """Any four results at a time, for tiles too thin to share their loads."""
    zero, count = element_of(packed, semiring.zero), tile.end - tile.out
    for first in range(0, count, 4):
        entries = four_from(first, count)
        xs, ys = fetch_four(spots, _X_ROWS, entries, 1), fetch_four(spots, _Y_ROWS, entries, 1)
        sums = (zero, zero, zero, zero)
        for term in range(tile.terms):
            sums = add_products(semiring, sums, fetch_four(packed, term, xs, 1), fetch_four(packed, term, ys, 1))
        put_four(packed, tile.out, entries, sums)


@inlined
def _store(
    semiring: Semiring,
    tile: Tile,
    packed: np.ndarray,
    spots: np.ndarray,
    lanes: int,
    arena: np.ndarray,
    at: int,
    factor: float,
    peak: Element,
    clamp: Element,
) -> tuple[Element, Element]:
    adjacent, offsets = _lanes_step_by(spots, lanes, 1), integers(spots, lanes)
    for row in range(tile.out, tile.end):
        values, clamp = settle(semiring, fetch(packed, row), factor, clamp)
        peak = larger(peak, values)
        if adjacent:
            put_run(arena, at + offsets[0] + fetch(spots, row), values)
        else:
            scatter(arena, at + fetch(spots, row), offsets, values)
    return peak, clamp


@helper
def _add(
    semiring: Semiring,
    tile: Tile,
    packed: np.ndarray,
    spots: np.ndarray,
    lanes: int,
    count: int,
    arena: np.ndarray,
    at: int,
) -> None:
    if _lanes_step_by(spots, lanes, 1):
        for row in range(tile.out, tile.end):
            target = at + fetch(spots, lanes) + fetch(spots, row)
            put_run(arena, target, plus(semiring, fetch_run(arena, target), fetch(packed, row)))
        return
    for lane in range(count):
        for row in range(tile.out, tile.end):
            target = at + fetch(spots, lanes + lane) + fetch(spots, row)
            put(arena, target, plus(semiring, fetch(arena, target), fetch(packed[row], lane)))
