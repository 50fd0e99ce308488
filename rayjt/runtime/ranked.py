"""The K best assignments, from the tables of one forward pass in max-sum (Nilsson 1998).

Going back from the last step, each step that maximised chooses one of its terms, given the choices before it. An
assignment falls short of the best by the sum of what its choices give up. So every assignment but the best comes from a
better one: it takes the next term at that one's last poor choice or at a later step, and the best terms from there on.
"""

import math
from typing import NamedTuple

import numpy as np

from rayjt.jit import allocating, entry, helper
from rayjt.kernel.elements import fetch
from rayjt.kernel.program import Program, set_strides
from rayjt.plan.search.heap import new_heap, pop, set_key

#: A step has the positions of its inputs and its number of terms. Its axes run from FIRST to LAST; from SPLIT on, they
#: are those that it chooses.
_X, _Y, _TERMS, _FIRST, _SPLIT, _LAST = range(6)
#: An axis has its strides in the two inputs, in the same columns; and then these.
_VARIABLE, _SIZE = 2, 3


class _Choices(NamedTuple):
    """The steps that have a choice, in the order in which they make it."""

    arena: np.ndarray
    steps: np.ndarray
    axes: np.ndarray


@entry
def ranked(program: Program, arena: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """A row for each of up to `count` assignments, best first: how far its logarithm falls short, then its picks."""
    choices = _list_choices(program, arena, sizes)
    rows, heap = np.zeros((count, 1 + len(sizes))), new_heap(count)
    # For each assignment: what the next term at each step would give up, and the step to change when its turn comes.
    gaps, turns = np.empty((count, len(choices.steps))), np.zeros(count, np.int64)
    picked, parent, changed = np.zeros((count, len(sizes)), np.int32), 0, -1
    for rank in range(count):
        if rank:
            if heap.items[0] == 0:
                return rows[:rank]
            parent = pop(heap)
            changed, rows[rank, 0] = turns[parent], rows[parent, 0] + gaps[parent, turns[parent]]
            for variable in range(len(sizes)):
                picked[rank, variable] = picked[parent, variable]
        for step in range(len(choices.steps)):
            if step < changed:
                gaps[rank, step] = math.inf
            elif step > changed >= 0 and _sees_the_same(choices, step, picked[rank], picked[parent]):
                gaps[rank, step] = gaps[parent, step]
            else:
                gaps[rank, step] = _choose(choices, step, picked[rank], step == changed)
        for variable in range(len(sizes)):
            rows[rank, 1 + variable] = picked[rank, variable]
        for queued, after in ((rank, -1), (parent, changed)):
            turns[queued] = _next_turn(gaps[queued], after)
            if turns[queued] >= 0:
                set_key(heap, queued, rows[queued, 0] + gaps[queued, turns[queued]])
    return rows


@allocating
def _list_choices(program: Program, arena: np.ndarray, sizes: np.ndarray) -> _Choices:
    tables, room = program.tables, 0
    for step in program.steps[program.first_max : program.forward]:
        for table in (tables[step["x"]], tables[step["y"]]):
            room += table["last"] - table["first"]
    steps, axes = np.empty((program.forward, 6), np.int64), np.empty((room, 4), np.int64)
    scratch = np.zeros((3, len(sizes)), np.int64)
    x_strides, y_strides, listed_at = scratch[0], scratch[1], scratch[2]
    count = used = 0
    for number in range(program.forward - 1, program.first_max - 1, -1):
        step = program.steps[number]
        if step["terms"] == 1:
            continue
        x, y, out, first = tables[step["x"]], tables[step["y"]], tables[step["out"]], used
        set_strides(program.variables[x["first"] : x["last"]], sizes, x_strides)
        set_strides(program.variables[y["first"] : y["last"]], sizes, y_strides)
        for table in (out, x, y):
            for variable in program.variables[table["first"] : table["last"]]:
                if listed_at[variable] != count + 1:
                    axes[used, _X], axes[used, _Y] = x_strides[variable], y_strides[variable]
                    axes[used, _VARIABLE], axes[used, _SIZE] = variable, sizes[variable]
                    x_strides[variable], y_strides[variable], listed_at[variable], used = 0, 0, count + 1, used + 1
        row, count = steps[count], count + 1
        row[_X], row[_Y], row[_TERMS] = x["position"], y["position"], step["terms"]
        row[_FIRST], row[_SPLIT], row[_LAST] = first, first + out["last"] - out["first"], used
    return _Choices(arena, steps[:count], axes)


@helper
def _sees_the_same(choices: _Choices, step: int, picked: np.ndarray, other: np.ndarray) -> bool:
    for axis in range(choices.steps[step, _FIRST], choices.steps[step, _SPLIT]):
        if picked[choices.axes[axis, _VARIABLE]] != other[choices.axes[axis, _VARIABLE]]:
            return False
    return True


@helper
def _choose(choices: _Choices, step: int, picked: np.ndarray, is_next: bool) -> float:
    """Pick a step's best term or, if `is_next`, the one that ranks after its present term. Returns the gap to the
    term after that. Equal terms rank by their order."""
    arena, axes, row = choices.arena, choices.axes, choices.steps[step]
    x, y, present = row[_X], row[_Y], 0
    for axis in range(row[_FIRST], row[_LAST]):
        x, y = x + picked[axes[axis, _VARIABLE]] * axes[axis, _X], y + picked[axes[axis, _VARIABLE]] * axes[axis, _Y]
    ceiling = fetch(arena, x) + fetch(arena, y) if is_next else math.inf
    for axis in range(row[_SPLIT], row[_LAST]):
        state, picked[axes[axis, _VARIABLE]] = picked[axes[axis, _VARIABLE]], 0
        x, y, present = x - state * axes[axis, _X], y - state * axes[axis, _Y], present * axes[axis, _SIZE] + state
    best, second, chosen = -math.inf, -math.inf, 0
    for term in range(row[_TERMS]):
        value = fetch(arena, x) + fetch(arena, y)
        if value > second and (value < ceiling or (value == ceiling and term > present)):
            best, second, chosen = (value, best, term) if value > best else (best, value, chosen)
        for axis in range(row[_LAST] - 1, row[_SPLIT] - 1, -1):
            variable = axes[axis, _VARIABLE]
            move = 1 if picked[variable] + 1 < axes[axis, _SIZE] else 1 - axes[axis, _SIZE]
            picked[variable], x, y = picked[variable] + move, x + move * axes[axis, _X], y + move * axes[axis, _Y]
            if move == 1:
                break
    for axis in range(row[_LAST] - 1, row[_SPLIT] - 1, -1):
        chosen, picked[axes[axis, _VARIABLE]] = divmod(chosen, axes[axis, _SIZE])
    return best - second if second > -math.inf else math.inf


@helper
def _next_turn(gaps: np.ndarray, after: int) -> int:
    """The step with the least gap, among those that rank after step `after`; or -1 if none has a term left."""
    floor, least, turn = gaps[after] if after >= 0 else -1.0, math.inf, -1
    for step in range(len(gaps)):
        if gaps[step] < least and (gaps[step] > floor or (gaps[step] == floor and step > after)):
            least, turn = gaps[step], step
    return turn
