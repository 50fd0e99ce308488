"""A program: a list of pairwise steps `out = sum of x * y` over tables that live in one arena."""

from typing import NamedTuple

import numpy as np

from rayjt.jit import helper, inlined
from rayjt.kernel.elements import fetch, put


def record(*fields: str) -> np.dtype:
    return np.dtype([(field, np.int64) for field in fields], align=True)


#: A table has `size` entries from `position` in the arena. Its axes are `variables[first:last]`, last fastest.
#: `gradient` is the table that holds the derivative of the total by this one, or -1.
TABLE = record("position", "size", "first", "last", "gradient")

#: A step sums `terms` products for each entry of `out`. An INDEXED step finds them in `offsets`, from `first` on:
#: the entries' places in x, then in y, then the terms' in x and in y. The others loop over `axes[first:last]`.
STEP = record("out", "x", "y", "terms", "method", "first", "last")
INDEXED, TILED, MATRIX, STREAMED = range(4)

#: One loop of a large step, with its stride in each table (0 where the table lacks it).
AXIS = record("size", "x", "y", "out", "role")
#: A LANE axis runs across a vector, an OUTER one from tile to tile, and the rest inside a tile: TERM is summed,
#: ROW is in x and out, COLUMN in y and out, and BATCH in all three.
TERM, ROW, COLUMN, BATCH, LANE, OUTER = range(6)
#: The most vectors in a tile's three packed blocks, and the most numbers along a step's LANE axes.
TILE_VECTORS, LANE_NUMBERS = 8192, 4096
#: The most entries in the small table of a STREAMED step, and the most terms, rows or columns in its tile.
STREAM_SMALL, STREAM_OFFSETS = 4096, 512

#: A port ties a table to an array outside the arena. Entry i is at `base + offsets[first + i]` there, plus a stride
#: for each state in `givens[first_given:last_given]`. `source` is the factor that is loaded, or the masked variable.
PORT = record("table", "source", "base", "first", "first_given", "last_given")
GIVEN = record("variable", "stride")


class Program(NamedTuple):
    """The first `forward` steps give the table `root`; the others run back from its gradient to the outputs."""

    tables: np.ndarray
    variables: np.ndarray
    steps: np.ndarray
    axes: np.ndarray
    offsets: np.ndarray
    loads: np.ndarray
    #: Ports whose offsets are a variable's state at each entry, so that evidence can zero the others.
    masks: np.ndarray
    outputs: np.ndarray
    givens: np.ndarray
    forward: int
    #: In marginal MAP, the steps before this one sum and the rest maximise. It is 0 if all steps do the same.
    first_max: int
    #: The table that holds the number one, the result of the forward steps, and the sum that weighs the outputs.
    unit: int
    root: int
    total: int
    #: Whether every forward result has a gradient, which the error bound needs.
    complete: bool
    arena_size: int


@inlined
def repeat_along(offsets: np.ndarray, first: int, count: int, size: int, stride: int) -> int:
    """Extend `count` offsets from `first` by a slower axis, and return the new count."""
    for state in range(1, size):
        for place in range(first, first + count):
            put(offsets, place + state * count, fetch(offsets, place) + state * stride)
    return count * size


@helper
def set_strides(scope: np.ndarray, sizes: np.ndarray, strides: np.ndarray) -> None:
    """Note each variable's stride in a table over `scope`."""
    stride = 1
    for place in range(len(scope) - 1, -1, -1):
        strides[scope[place]] = stride
        stride *= sizes[scope[place]]
