"""A small joint by bucket elimination (Dechter 1999), in one compiled call that makes no plan.

A question that comes once is mostly planning. Here the arithmetic follows a greedy order at once, and gives up if the
work passes what a plan would cost or if any entry underflows. The question then goes the usual way.

A variable goes by its *rank*, its place in that order. Every table has its highest rank as its fastest axis, so the
variable that a bucket sums out is the slowest axis of all the tables in it.
"""

from typing import NamedTuple

import numpy as np

from rayjt.jit import allocating, entry, inlined
from rayjt.kernel.elements import fetch, larger, put
from rayjt.kernel.program import repeat_along
from rayjt.kernel.semiring import SumProduct, inverse_of, level_of, settle
from rayjt.kernel.tables import Tables
from rayjt.plan.reduce.barren import ancestral
from rayjt.plan.search.greedy import Rule, eliminate

#: Beyond this size a planned step, which is tiled, is far quicker.
_MOST_BITS = 15
_MOST_ENTRIES = 2**_MOST_BITS
#: The order is by minimum fill, and a variable's degree only breaks ties.
_DEGREE_WEIGHT = 1e-3
#: Room for a table's ranks, and for the `_END` after them.
_WIDTH, _END = _MOST_BITS + 1, -1
#: Table 0 is the number one. It is in no bucket, so it also ends their lists.
_UNIT = 0
#: What `_Buckets.counts` holds. Work that is left below zero means that the elimination has given up.
_LATEST, _WORK_LEFT = range(2)


class _Buckets(NamedTuple):
    """Table t is `arena[start[t]:start[t + 1]]`, over the ranks from `ranks[t * _WIDTH]` on, fastest first."""

    arena: np.ndarray
    start: np.ndarray
    ranks: np.ndarray
    levels: np.ndarray
    #: Each rank's tables as a linked list, smallest first. The last list has those with nothing left to sum out.
    head: np.ndarray
    following: np.ndarray
    #: The states of each rank.
    sizes: np.ndarray
    #: Scratch: where each entry of a new table is in the one or two that it is made from.
    offsets: np.ndarray
    counts: np.ndarray


@entry
def unplanned_joint(
    semiring: SumProduct,
    shapes: tuple[np.ndarray, np.ndarray, np.ndarray],
    tables: Tables,
    states: np.ndarray,
    wanted: np.ndarray,
    drops_barren: bool,
    most_work: int,
    joint: np.ndarray,
) -> bool:
    """Write the posterior over `wanted` to `joint`, in at most so many multiply-adds and entries, or return False.

    `shapes` are the cardinalities, scope starts and scopes of a factor graph that has every variable in some table.
    """
    _, scope_start, scopes = shapes
    count = len(scope_start) - 1
    is_needed = ancestral(scope_start, scopes, wanted, states) if drops_barren else np.ones(count, np.bool_)
    rank, sizes, summed = _ranks(shapes, is_needed, states, wanted)
    if summed < 0 or tables.clamped:
        return False
    room = 2 * count + summed + 2
    buckets = _Buckets(
        np.empty(most_work + 1),
        np.empty(room + 1, np.int64),
        np.empty(room * _WIDTH, np.int32),
        np.empty(room),
        np.zeros(summed + 1, np.int64),
        np.empty(room, np.int64),
        sizes,
        np.empty(2 * _MOST_ENTRIES, np.int32),
        np.zeros(2, np.int64),
    )
    buckets.arena[0], buckets.ranks[0], buckets.levels[_UNIT] = semiring.one, _END, 0.0
    buckets.start[0], buckets.start[1], buckets.counts[_WORK_LEFT] = 0, 1, most_work
    strides = np.empty(len(sizes), np.int64)
    for factor in range(count):
        if is_needed[factor]:
            if not _load(buckets, shapes, tables, factor, states, rank, strides):
                return False
            _file(buckets)
    for bucket in range(summed + 1):
        if not _multiply_out(semiring, buckets, bucket, bucket if bucket < summed else _END):
            return False
        if bucket < summed:
            _file(buckets)
    first, total = buckets.start[buckets.counts[_LATEST]], 0.0
    for place in range(len(joint)):
        total += fetch(buckets.arena, first + place)
    for place in range(len(joint)):
        put(joint, place, fetch(buckets.arena, first + place) / total)
    return total > 0


@allocating
def _ranks(
    shapes: tuple[np.ndarray, np.ndarray, np.ndarray], is_needed: np.ndarray, states: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Each free variable's rank, with the wanted ones last; the ranks' sizes; and how many are summed, or -1."""
    cardinalities, scope_start, scopes = shapes
    count = len(cardinalities)
    start, members, kept = np.zeros(len(scope_start), np.int64), np.empty(len(scopes), np.int64), 0
    bits, is_wanted, used = np.zeros(count), np.zeros(count, np.bool_), 0
    for factor in range(len(is_needed)):
        if is_needed[factor]:
            for place in range(scope_start[factor], scope_start[factor + 1]):
                variable = fetch(scopes, place)
                if fetch(states, variable) < 0 and fetch(cardinalities, variable) > 1:
                    members[used], used = variable, used + 1
                    bits[variable] = bits[variable] or np.log2(cardinalities[variable])
            start[kept + 1], kept = used, kept + 1
    rank, sizes, summed = np.empty(count, np.int64), np.empty(count, np.int64), 0
    for variable in wanted:
        is_wanted[variable] = True
        if states[variable] >= 0:
            return rank, sizes, -1
    rule = Rule(bits, np.ones(count), _DEGREE_WEIGHT, is_wanted, False, float(_MOST_BITS))
    is_done, order = eliminate(start[: kept + 1], members[:used], rule, np.zeros(1, np.int64))
    if not is_done:
        return rank, sizes, -1
    for variable in order:
        if not is_wanted[variable]:
            rank[variable], sizes[summed], summed = summed, cardinalities[variable], summed + 1
    for place in range(len(wanted)):
        rank[wanted[place]], sizes[summed + place] = summed + place, cardinalities[wanted[place]]
    return rank, sizes, summed


@inlined
def _load(
    buckets: _Buckets,
    shapes: tuple[np.ndarray, np.ndarray, np.ndarray],
    tables: Tables,
    factor: int,
    states: np.ndarray,
    rank: np.ndarray,
    strides: np.ndarray,
) -> bool:
    """Add the part of a factor that the evidence selects, if there is room."""
    cardinalities, scope_start, scopes = shapes
    first, width = (fetch(buckets.counts, _LATEST) + 1) * _WIDTH, 0
    source, stride, size = fetch(tables.start, factor), 1, 1
    for place in range(fetch(scope_start, factor + 1) - 1, fetch(scope_start, factor) - 1, -1):
        variable = fetch(scopes, place)
        if fetch(states, variable) >= 0:
            source += stride * fetch(states, variable)
        elif fetch(cardinalities, variable) > 1:
            size *= fetch(cardinalities, variable)
            if size > _MOST_ENTRIES:
                return False
            axis = first + width
            while axis > first and fetch(buckets.ranks, axis - 1) < fetch(rank, variable):
                put(buckets.ranks, axis, fetch(buckets.ranks, axis - 1))
                axis -= 1
            put(buckets.ranks, axis, fetch(rank, variable))
            put(strides, fetch(rank, variable), stride)
            width += 1
        stride *= fetch(cardinalities, variable)
    out = _add_table(buckets, width, size, size)
    if out < 0:
        return False
    put(buckets.offsets, 0, 0)
    size = 1
    for axis in range(first, first + width):
        own = fetch(buckets.ranks, axis)
        size = repeat_along(buckets.offsets, 0, size, fetch(buckets.sizes, own), fetch(strides, own))
    for number in range(size):
        put(buckets.arena, out + number, fetch(tables.values, source + fetch(buckets.offsets, number)))
    return True


@inlined
def _add_table(buckets: _Buckets, width: int, size: int, work: int) -> int:
    """Add a table whose ranks are in place. Returns where its entries go, or -1 if that is too much work."""
    table = fetch(buckets.counts, _LATEST) + 1
    put(buckets.counts, _LATEST, table)
    put(buckets.counts, _WORK_LEFT, fetch(buckets.counts, _WORK_LEFT) - work)
    put(buckets.ranks, table * _WIDTH + width, _END)
    put(buckets.start, table + 1, fetch(buckets.start, table) + size)
    put(buckets.levels, table, 0.0)
    return int(fetch(buckets.start, table)) if fetch(buckets.counts, _WORK_LEFT) >= 0 else -1


@inlined
def _entries(buckets: _Buckets, table: int) -> int:
    return int(fetch(buckets.start, table + 1) - fetch(buckets.start, table))


@inlined
def _file(buckets: _Buckets) -> None:
    """Put the latest table in the bucket of its lowest rank."""
    table, bucket = fetch(buckets.counts, _LATEST), len(buckets.head) - 1
    axis = table * _WIDTH
    while fetch(buckets.ranks, axis) != _END:
        bucket, axis = min(bucket, fetch(buckets.ranks, axis)), axis + 1
    before, after = _UNIT, fetch(buckets.head, bucket)
    while after and _entries(buckets, after) < _entries(buckets, table):
        before, after = after, fetch(buckets.following, after)
        buckets.counts[_WORK_LEFT] -= 1
    put(buckets.following, table, after)
    if before:
        put(buckets.following, before, table)
    else:
        put(buckets.head, bucket, table)


@inlined
def _multiply_out(semiring: SumProduct, buckets: _Buckets, bucket: int, summed: int) -> bool:
    """Add the product of a bucket's tables, with the rank `summed` summed out in the last step."""
    product, table = _UNIT, fetch(buckets.head, bucket)
    if fetch(buckets.following, table):
        product, table = table, fetch(buckets.following, table)
    while table:
        following = fetch(buckets.following, table)
        if not _step(semiring, buckets, product, table, _END if following else summed):
            return False
        product, table = fetch(buckets.counts, _LATEST), following
    return True


@inlined
def _step(semiring: SumProduct, buckets: _Buckets, x: int, y: int, summed: int) -> bool:
    """Add the table `sum of x * y`. False if it is too large, or if an entry was clamped."""
    offsets, arena, first = buckets.offsets, buckets.arena, (fetch(buckets.counts, _LATEST) + 1) * _WIDTH
    x_axis, y_axis, x_stride, y_stride, width, size = x * _WIDTH, y * _WIDTH, 1, 1, 0, 1
    put(offsets, 0, 0)
    put(offsets, _MOST_ENTRIES, 0)
    while True:
        x_rank, y_rank = fetch(buckets.ranks, x_axis), fetch(buckets.ranks, y_axis)
        rank = max(x_rank, y_rank)
        if rank == summed:
            break
        in_x, in_y, states = x_rank == rank, y_rank == rank, fetch(buckets.sizes, rank)
        if size * states > _MOST_ENTRIES:
            return False
        repeat_along(offsets, 0, size, states, x_stride * in_x)
        size = repeat_along(offsets, _MOST_ENTRIES, size, states, y_stride * in_y)
        put(buckets.ranks, first + width, rank)
        x_axis, y_axis, width = x_axis + in_x, y_axis + in_y, width + 1
        x_stride, y_stride = x_stride * (states if in_x else 1), y_stride * (states if in_y else 1)
    terms, x_stride = 1 if summed == _END else fetch(buckets.sizes, summed), 0 if x == _UNIT else x_stride
    out = _add_table(buckets, width, size, size * terms)
    if out < 0:
        return False
    factor, peak, clamp = inverse_of(semiring, fetch(buckets.levels, x) + fetch(buckets.levels, y)), 0.0, 0.0
    x_start, y_start = fetch(buckets.start, x), fetch(buckets.start, y)
    for number in range(size):
        x_at, y_at = x_start + fetch(offsets, number), y_start + fetch(offsets, _MOST_ENTRIES + number)
        total = 0.0
        for term in range(terms):
            total += fetch(arena, x_at + term * x_stride) * fetch(arena, y_at + term * y_stride)
        value, clamp = settle(semiring, total, factor, clamp)
        put(arena, out + number, value)
        peak = larger(peak, value)
    put(buckets.levels, fetch(buckets.counts, _LATEST), level_of(semiring, peak))
    return not clamp > 0
