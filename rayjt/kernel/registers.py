"""Four elements at a time, as tuples, which compiled code keeps in registers."""

import numpy as np

from rayjt.jit import inlined
from rayjt.kernel.elements import fetch, put
from rayjt.kernel.semiring import Semiring, plus, times


@inlined
def add_products(semiring: Semiring, sums: tuple, xs: tuple, ys: tuple) -> tuple:
    return (
        plus(semiring, sums[0], times(semiring, xs[0], ys[0])),
        plus(semiring, sums[1], times(semiring, xs[1], ys[1])),
        plus(semiring, sums[2], times(semiring, xs[2], ys[2])),
        plus(semiring, sums[3], times(semiring, xs[3], ys[3])),
    )


@inlined
def four_from(first: int, count: int) -> tuple[int, int, int, int]:
    """Four indices below `count`. At the edge the last repeats, which only does the same work again."""
    return first, min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)


@inlined
def fetch_four(array: np.ndarray, first: int, at: tuple, stride: int) -> tuple:
    a, b = fetch(array, first + at[0] * stride), fetch(array, first + at[1] * stride)
    return a, b, fetch(array, first + at[2] * stride), fetch(array, first + at[3] * stride)


@inlined
def put_four(packed: np.ndarray, first: int, at: tuple, values: tuple) -> None:
    put(packed, first + at[0], values[0])
    put(packed, first + at[1], values[1])
    put(packed, first + at[2], values[2])
    put(packed, first + at[3], values[3])
