"""The hyper Dirichlet marginal likelihood of a complete set of categorical variables."""

import math
from typing import NamedTuple

import numpy as np

from rayjt.jit import helper
from rayjt.structure.bits import pack, popcount

#: A table of at most this many cells is counted 64 rows at a time; a larger one row by row.
PLANE_CELLS = 256
_DEEPEST = PLANE_CELLS.bit_length()
_ODD = 0x2545F4914F6CDD1D


class Cases(NamedTuple):
    """Categorical data twice over: as `codes` (variables, rows), and as a bitset of rows for each label."""

    alpha: float
    levels: np.ndarray
    codes: np.ndarray
    first_plane: np.ndarray
    planes: np.ndarray


class Counters(NamedTuple):
    """One thread's working space for counting."""

    masks: np.ndarray
    row_cells: np.ndarray
    slot_cells: np.ndarray
    slot_counts: np.ndarray


def cases_of(codes: np.ndarray, levels: np.ndarray, alpha: float) -> Cases:
    """A variable with more labels than `PLANE_CELLS` is never counted by planes, and gets none."""
    widths = np.where(levels <= PLANE_CELLS, levels, 0).astype(np.int64)
    planes = [pack(column == np.arange(width)[:, None]) for column, width in zip(codes, widths)]
    stacked = np.concatenate([np.zeros((0, -(-codes.shape[1] // 64)), np.int64), *planes])
    codes = np.ascontiguousarray(codes, dtype=np.int32)
    return Cases(float(alpha), levels.astype(np.int64), codes, np.cumsum(widths) - widths, stacked)


def counters_for(cases: Cases) -> Counters:
    rows = cases.codes.shape[1]
    slots = 2 << rows.bit_length()
    masks = np.full((_DEEPEST + 1, cases.planes.shape[1]), -1, np.int64)
    return Counters(masks, np.zeros(rows, np.int64), np.zeros(slots, np.int64), np.zeros(slots, np.int32))


@helper
def recode(cases: Cases, variable: int, row: int, code: int) -> None:
    """Change one cell."""
    if cases.levels[variable] <= PLANE_CELLS:
        first = cases.first_plane[variable]
        cases.planes[first + cases.codes[variable, row], row >> 6] ^= 1 << (row & 63)
        cases.planes[first + code, row >> 6] ^= 1 << (row & 63)
    cases.codes[variable, row] = code


@helper
def log_marginal(cases: Cases, counters: Counters, members: np.ndarray, size: int) -> float:
    """ln m of the variables `members[:size]`."""
    if size == 0:
        return 0.0
    cells = 1.0
    for i in range(size):
        cells *= cases.levels[members[i]]
    # Past 10^300 cells a cell's share would round to zero.
    share = max(cases.alpha / cells, 1e-300)
    total = math.lgamma(cases.alpha) - math.lgamma(cases.alpha + cases.codes.shape[1])
    if cells <= PLANE_CELLS and size <= _DEEPEST:
        return total + _sum_by_planes(cases, counters.masks, members, size, int(cells), share)
    return total + _sum_by_rows(cases, counters, members, size, share)


@helper
def _sum_by_planes(cases: Cases, masks: np.ndarray, members: np.ndarray, size: int, cells: int, share: float) -> float:
    """Walk the cells in order. `masks[i + 1]` holds the rows that match the cell's first i + 1 labels."""
    total, empty = 0.0, math.lgamma(share)
    for cell in range(cells):
        span, count = cells, 0
        for i in range(size):
            levels = cases.levels[members[i]]
            span //= levels
            if cell % span == 0:
                plane = cases.planes[cases.first_plane[members[i]] + cell // span % levels]
                count = _intersect(masks[i], plane, masks[i + 1])
        if count:
            total += math.lgamma(share + count) - empty
    return total


@helper
def _intersect(a: np.ndarray, b: np.ndarray, both: np.ndarray) -> int:
    count = 0
    for w in range(len(both)):
        word = a[w] & b[w]
        both[w] = word
        count += popcount(word)
    return count


@helper
def _sum_by_rows(cases: Cases, counters: Counters, members: np.ndarray, size: int, share: float) -> float:
    """Count only the cells that occur, in a hash table, so that no table is too large."""
    _, row_cells, slot_cells, slot_counts = counters
    for row in range(len(row_cells)):
        row_cells[row] = 0
    for i in range(size):
        codes = cases.codes[members[i]]
        for row in range(len(row_cells)):
            row_cells[row] = (row_cells[row] + codes[row]) * _ODD
    last = len(slot_counts) - 1
    occupied = 0
    for row in range(len(row_cells)):
        cell = row_cells[row]
        slot = (cell >> 32) & last
        while slot_counts[slot] and slot_cells[slot] != cell:
            slot = (slot + 1) & last
        if slot_counts[slot] == 0:
            slot_cells[slot] = cell
            row_cells[occupied] = slot  # Rows already counted lend their places to the list of slots in use.
            occupied += 1
        slot_counts[slot] += 1
    total, empty = 0.0, math.lgamma(share)
    for i in range(occupied):
        total += math.lgamma(share + slot_counts[row_cells[i]]) - empty
        slot_counts[row_cells[i]] = 0
    return total
