"""How a large step loops: which axes run across a vector, which fill a tile, and whether BLAS takes it."""

import numpy as np

from rayjt.jit import helper, inlined
from rayjt.kernel.elements import LANES
from rayjt.kernel.matrix import BLOCK_SIDE
from rayjt.kernel.program import (
    BATCH,
    COLUMN,
    LANE,
    LANE_NUMBERS,
    MATRIX,
    ROW,
    STREAM_OFFSETS,
    STREAM_SMALL,
    STREAMED,
    TERM,
    TILE_VECTORS,
    TILED,
)

#: Below this side, packing for BLAS costs more than it saves.
_MATRIX_SIDE = 192
#: The vectors that stay in the nearest cache.
_CACHED_VECTORS = 512
#: The vectors of a wide table's stretch in a streamed tile. A small table with a longer side than the second figure
#: reads each of them so often that packing them pays.
_STREAM_VECTORS, _STREAM_SIDE = STREAM_OFFSETS // 4, 64
_IN_X, _IN_Y, _IN_OUT = 1, 2, 4


@helper
def assign_roles(axes: np.ndarray, count: int, allow_matrix: bool) -> tuple[int, int]:
    """Split the first `count` axes, all OUTER and fastest first, among the roles. Returns the method and new count."""
    terms, rows, columns, _ = _extents(axes[:count], False)
    given, method = count, MATRIX if allow_matrix and min(terms, rows, columns) >= _MATRIX_SIDE else TILED
    if method == TILED:
        best, least = 0, np.inf
        for tables in range(1, 7):
            cost = _cost_of_lanes(axes[:count], tables)
            if cost < least:
                best, least = tables, cost
        lanes = 1
        for number in range(given):
            divisor = _lane_divisor(axes[number], best, lanes)
            count, lanes = _split(axes, count, number, divisor, LANE), lanes * divisor
    # First the roles that let a tile reuse what it loads; then whatever lies nearest in memory.
    for number in range(2 * given):
        axis = axes[number % given]
        role, extents = _role(axis), _extents(axes[:count], True)
        if method == MATRIX:
            room = 1 if role == BATCH else BLOCK_SIDE // extents[role]
        elif number < given:
            room = (1 if role == BATCH else 64 if role == TERM else 32) // extents[role]
        else:
            room = _room(extents, role, _CACHED_VECTORS)
        limit = 1 << 30 if method == MATRIX else _room(extents, role, TILE_VECTORS)
        divisor = _largest_divisor(axis["size"], min(room, limit))
        if room > 1 and divisor * extents[role] < 4 and axis["size"] <= limit:
            divisor = axis["size"]
        count = _split(axes, count, number % given, divisor, role)
    return method, _without_spent(axes, count)


@helper
def can_stream(axes: np.ndarray) -> bool:
    """Whether `kernel.streamed` serves a step with these axes, once x is the larger input."""
    fastest, (terms, rows, columns, batches) = axes[0], _extents(axes, False)
    if fastest["x"] != 1 or fastest["y"] + fastest["out"] != 1:
        return False
    if _largest_divisor(fastest["size"], _STREAM_VECTORS * LANES) < LANES:
        return False
    if fastest["out"]:
        return batches * terms * columns <= STREAM_SMALL and max(terms, columns) <= _STREAM_SIDE
    return batches * rows * columns <= STREAM_SMALL and rows <= _STREAM_SIDE


@helper
def assign_stream_roles(axes: np.ndarray, count: int) -> tuple[int, int]:
    """As `assign_roles`. A tile has all of the small table but its batches, and a stretch of the wide ones."""
    given, lanes = count, _largest_divisor(axes[0]["size"], _STREAM_VECTORS * LANES)
    along, room = _role(axes[0]), _STREAM_VECTORS // ((lanes + LANES - 1) // LANES)
    count = _split(axes, count, 0, lanes, LANE)
    for number in range(given):
        role, size = _role(axes[number]), axes[number]["size"]
        divisor = 1 if role == BATCH else _largest_divisor(size, room) if role == along else size
        count, room = _split(axes, count, number, divisor, role), room // divisor if role == along else room
    return STREAMED, _without_spent(axes, count)


@helper
def _without_spent(axes: np.ndarray, count: int) -> int:
    kept = 0
    for number in range(count):
        axes[kept] = axes[number]
        kept += axes[number]["size"] > 1
    return kept


@inlined
def _role(axis: np.void) -> int:
    return TERM if axis["out"] == 0 else ROW if axis["y"] == 0 else COLUMN if axis["x"] == 0 else BATCH


@helper
def _extents(axes: np.ndarray, in_tile: bool) -> tuple[int, int, int, int]:
    """The terms, rows, columns and batches of the whole step, or of its tile."""
    terms = rows = columns = batches = 1
    for axis in axes:
        role = axis["role"] if in_tile else _role(axis)
        terms *= axis["size"] if role == TERM else 1
        rows *= axis["size"] if role == ROW else 1
        columns *= axis["size"] if role == COLUMN else 1
        batches *= axis["size"] if role == BATCH else 1
    return terms, rows, columns, batches


@helper
def _room(extents: tuple[int, int, int, int], role: int, vectors: int) -> int:
    """By what factor a role can grow before the tile has more than `vectors`."""
    terms, rows, columns, batches = extents
    x, y, out = batches * rows * terms, batches * columns * terms, batches * rows * columns
    fixed = out if role == TERM else y if role == ROW else x if role == COLUMN else 0
    return (vectors - fixed) // (x + y + out - fixed)


@helper
def _largest_divisor(size: int, limit: int) -> int:
    divisor = max(min(size, limit), 1)
    while size % divisor:
        divisor -= 1
    return divisor


@helper
def _split(axes: np.ndarray, count: int, number: int, divisor: int, role: int) -> int:
    """Split an axis: its fastest part, of size `divisor`, becomes a new one with a role."""
    if divisor == 1:
        return count
    axes[count] = axes[number]
    axes[count]["size"], axes[count]["role"], rest = divisor, role, axes[number]
    rest["size"] //= divisor
    rest["x"], rest["y"], rest["out"] = rest["x"] * divisor, rest["y"] * divisor, rest["out"] * divisor
    return count + 1


@helper
def _lane_divisor(axis: np.void, tables: int, lanes: int) -> int:
    """How much of an axis joins the lanes. They take axes that all of `tables` have, until they fill vectors."""
    has = _IN_X * (axis["x"] != 0) + _IN_Y * (axis["y"] != 0) + _IN_OUT * (axis["out"] != 0)
    if has & tables != tables or _fills_vectors(lanes):
        return 1
    for divisor in range(2, min(axis["size"], 64)):
        if _fills_vectors(lanes * divisor) and axis["size"] % divisor == 0:
            return divisor
    return _largest_divisor(axis["size"], LANE_NUMBERS // lanes)


@inlined
def _fills_vectors(lanes: int) -> bool:
    return -lanes % LANES * 8 <= lanes


@helper
def _cost_of_lanes(axes: np.ndarray, tables: int) -> float:
    """Rough cycles for a step: adjacent or equal numbers load several times faster than scattered ones."""
    lanes, x_rest, y_rest, out_rest, work = 1, 1.0, 1.0, 1.0, 1.0
    x_runs = y_runs = out_runs = x_lacks = y_lacks = out_has = True
    for axis in axes:
        divisor = _lane_divisor(axis, tables, lanes)
        rest = axis["size"] // divisor
        work *= rest
        x_rest, y_rest = x_rest * (rest if axis["x"] else 1), y_rest * (rest if axis["y"] else 1)
        out_rest *= rest if axis["out"] else 1
        if divisor > 1:
            x_runs, y_runs = x_runs and axis["x"] == lanes, y_runs and axis["y"] == lanes
            x_lacks, y_lacks = x_lacks and axis["x"] == 0, y_lacks and axis["y"] == 0
            out_runs, out_has = out_runs and axis["out"] == lanes, out_has and axis["out"] != 0
            lanes *= divisor
    reads = x_rest * (1.5 if x_runs or x_lacks else 6.0) + y_rest * (1.5 if y_runs or y_lacks else 6.0)
    writes = max(out_rest, work / 64) * (2.0 if out_runs else 8.0 if out_has else 20.0)
    return (lanes + LANES - 1) // LANES * (reads + writes + work)
