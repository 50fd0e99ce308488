"""From derivatives of P(target's state, evidence) to those of the target's posterior, in place."""

import numpy as np

from rayjt.jit import entry, inlined
from rayjt.kernel.elements import fetch, put

#: This many entries of every state's slopes stay in the cache together.
_BLOCK = 512


@entry
def move_rows_along(
    slopes: np.ndarray,
    tables: np.ndarray,
    cardinalities: np.ndarray,
    scope_start: np.ndarray,
    scopes: np.ndarray,
    table_start: np.ndarray,
    values: np.ndarray,
) -> None:
    """Let the rest of each entry's row make up for it, in proportion; or evenly, where the rest is all zeros.

    `slopes` has the entries of these `tables` end to end.
    """
    at = 0
    for table in tables:
        width = cardinalities[scopes[scope_start[table + 1] - 1]]
        for row in range(table_start[table], table_start[table + 1], width):
            for offset in range(width):
                if fetch(slopes, at + offset):  # Findings leave most rows with no slope at all.
                    _move_row(slopes, at, values, row, width)
                    break
            at += width


@inlined
def _move_row(slopes: np.ndarray, at: int, values: np.ndarray, row: int, width: int) -> None:
    # The largest entry is kept out of the sums, since taking it off again would cancel all the others' digits.
    top, rest, weighted, plain = 0, 0.0, 0.0, 0.0
    for offset in range(width):
        top = offset if fetch(values, row + offset) > fetch(values, row + top) else top
    for offset in range(width):
        if offset != top:
            value, slope = fetch(values, row + offset), fetch(slopes, at + offset)
            rest, weighted, plain = rest + value, weighted + (value * slope if value else 0.0), plain + slope
    top_value, top_slope = fetch(values, row + top), fetch(slopes, at + top)
    for offset in range(width):
        value, slope = fetch(values, row + offset), fetch(slopes, at + offset)
        if offset != top:
            others = weighted - (value * slope if value else 0.0) + top_value * top_slope
            put(slopes, at + offset, slope - others / (rest - value + top_value))
    put(slopes, at + top, top_slope - (weighted / rest if rest else plain / (width - 1)) if width > 1 else 0.0)


@entry
def turn_into_shares(slopes: np.ndarray, chances: np.ndarray) -> None:
    """The quotient rule, for `slopes[state, entry]`. They then add up to zero over the states, which gives the
    likeliest state's without cancellation."""
    top, totals = 0, np.empty(_BLOCK)
    for state in range(len(chances)):
        top = state if chances[state] > chances[top] else top
    for first in range(0, slopes.shape[1], _BLOCK):
        likeliest = slopes[top, first : first + _BLOCK]
        for place in range(len(likeliest)):
            totals[place] = 0.0
        for state in range(len(chances)):
            block = slopes[state, first : first + _BLOCK]
            for place in range(len(block)):
                put(totals, place, fetch(totals, place) + fetch(block, place))
        for place in range(len(likeliest)):
            likeliest[place] = 0.0
        for state in range(len(chances)):
            block, chance = slopes[state, first : first + _BLOCK], chances[state]
            for place in range(len(block) if state != top else 0):
                slope = fetch(block, place) - chance * fetch(totals, place)
                put(block, place, slope)
                put(likeliest, place, fetch(likeliest, place) - slope)
