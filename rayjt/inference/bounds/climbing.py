"""Improving an assignment by hill climbing, on the model's own variables and with its gates exact.

A climb gives each variable its best state, given the others, until none changes. A *kick* then forces one variable into
another state and climbs from there, which finds what no single change can: one disease in place of two, say.
"""

import math
from typing import NamedTuple

import numpy as np

from rayjt.inference.bounds.problem import Problem
from rayjt.jit import entry, helper

#: What an entry of zero scores. It is finite, so that a climb can leave an impossible assignment a zero at a time.
_IMPOSSIBLE = -1e9
#: A smaller gain than this, relative to the score, could be rounding.
_LEAST_GAIN = 1e-13
#: The modelled time of reading one variable of one factor.
_AXIS_SECONDS = 2e-9
#: Places in `_Walk.counts`: the ends of the queue, the changes in the log, and the axes read.
_HEAD, _TAIL, _CHANGES, _WORK = range(4)


class Landscape(NamedTuple):
    """A model's logarithms. A gate has its `kept` in the place of a table, and its `strengths` at the same places."""

    logs: Problem
    strengths: np.ndarray
    is_gate: np.ndarray
    #: The factors of variable v are `factors[factor_start[v]:factor_start[v + 1]]`.
    factor_start: np.ndarray
    factors: np.ndarray


class _Walk(NamedTuple):
    states: np.ndarray
    #: A ring of the variables that may have a better state.
    queue: np.ndarray
    is_queued: np.ndarray
    #: The variables that have changed since the latest kick, and the state that each had before, or -1.
    changed: np.ndarray
    before: np.ndarray
    counts: np.ndarray


def climb(landscape: Landscape, start: np.ndarray, seconds: float) -> np.ndarray:
    """An assignment that no single change improves. Kicks go on while they help, for at most `seconds` modelled."""
    count = len(start)
    queue, is_queued, changed = (np.zeros(count, np.int64) for _ in range(3))
    walk = _Walk(np.array(start, np.int64), queue, is_queued, changed, np.full(count, -1), np.zeros(4, np.int64))
    _climb(landscape, walk, seconds / _AXIS_SECONDS)
    return walk.states


@entry
def _climb(land: Landscape, walk: _Walk, most_work: float) -> None:
    count = len(walk.states)
    for variable in range(count):
        _enqueue(walk, variable)
    _settle(land, walk, -1)
    _end_kick(walk, True)
    variable, in_vain = 0, 0
    while in_vain < count and walk.counts[_WORK] < most_work:
        for state in range(land.logs.sizes[variable]):
            is_open = _own_score(land, variable, state) > -math.inf and state != walk.states[variable]
            if is_open and walk.counts[_WORK] < most_work and _kick(land, walk, variable, state):
                in_vain = 0
        variable, in_vain = (variable + 1) % count, in_vain + 1


@helper
def _kick(land: Landscape, walk: _Walk, variable: int, state: int) -> bool:
    """Climb from a forced state, and go back unless that ends higher."""
    old, new = _score(land, walk, variable, walk.states[variable]), _score(land, walk, variable, state)
    _change(land, walk, variable, state)
    gain = new - old + _settle(land, walk, variable)
    _enqueue(walk, variable)
    gain += _settle(land, walk, -1)
    is_better = gain > _LEAST_GAIN * (1 + abs(old) + abs(new)) * walk.counts[_CHANGES]
    _end_kick(walk, is_better)
    return bool(is_better)


@helper
def _end_kick(walk: _Walk, keeps: bool) -> None:
    for variable in walk.changed[: walk.counts[_CHANGES]]:
        if not keeps:
            walk.states[variable] = walk.before[variable]
        walk.before[variable] = -1
    walk.counts[_CHANGES] = 0


@helper
def _settle(land: Landscape, walk: _Walk, held: int) -> float:
    """Climb until the queue is empty, with one variable held. Returns the gain."""
    gain = 0.0
    while walk.counts[_HEAD] < walk.counts[_TAIL]:
        variable = walk.queue[walk.counts[_HEAD] % len(walk.queue)]
        walk.counts[_HEAD] += 1
        choice = own = walk.states[variable]
        best = present = math.nan
        for state in range(land.logs.sizes[variable] if variable != held else 0):
            if state != own and _own_score(land, variable, state) > -math.inf:
                if math.isnan(present):  # An observed variable is never scored.
                    best = present = _score(land, walk, variable, own)
                score = _score(land, walk, variable, state)
                if score > best + _LEAST_GAIN * (1 + abs(best)):
                    best, choice = score, state
        if choice != own:
            gain += best - present
            _change(land, walk, variable, choice)
        walk.is_queued[variable] = 0
    return gain


@helper
def _change(land: Landscape, walk: _Walk, variable: int, state: int) -> None:
    if walk.before[variable] < 0:
        walk.before[variable], walk.changed[walk.counts[_CHANGES]] = walk.states[variable], variable
        walk.counts[_CHANGES] += 1
    walk.states[variable] = state
    for factor in land.factors[land.factor_start[variable] : land.factor_start[variable + 1]]:
        for other in land.logs.scopes[land.logs.scope_start[factor] : land.logs.scope_start[factor + 1]]:
            _enqueue(walk, other)


@helper
def _enqueue(walk: _Walk, variable: int) -> None:
    if not walk.is_queued[variable]:
        walk.is_queued[variable], walk.queue[walk.counts[_TAIL] % len(walk.queue)] = 1, variable
        walk.counts[_TAIL] += 1


@helper
def _score(land: Landscape, walk: _Walk, variable: int, state: int) -> float:
    """What a variable's own factors would score if it had this state."""
    own, walk.states[variable] = walk.states[variable], state
    score = _own_score(land, variable, state)
    for factor in land.factors[land.factor_start[variable] : land.factor_start[variable + 1]]:
        score += max(_entry(land, factor, walk.states), _IMPOSSIBLE)
        walk.counts[_WORK] += land.logs.scope_start[factor + 1] - land.logs.scope_start[factor]
    walk.states[variable] = own
    return float(score)


@helper
def _own_score(land: Landscape, variable: int, state: int) -> float:
    return float(land.logs.unary[land.logs.state_start[variable] + state])


@helper
def _entry(land: Landscape, factor: int, states: np.ndarray) -> float:
    scope, place = land.logs.scopes[land.logs.scope_start[factor] : land.logs.scope_start[factor + 1]], 0
    if not land.is_gate[factor]:
        for variable in scope:
            place = place * land.logs.sizes[variable] + states[variable]
        return float(land.logs.values[land.logs.table_start[factor] + place])
    width, place = land.logs.sizes[scope[-1]], land.logs.table_start[factor] + states[scope[-1]]
    kept = strength = 0.0
    for parent in scope[:-1]:
        row = place + width * states[parent]
        kept, strength = kept + land.logs.values[row], strength + land.strengths[row]
        place += width * land.logs.sizes[parent]
    strength += land.strengths[place]
    return float(kept + land.logs.values[place] + math.log(-math.expm1(-strength))) if strength > 0 else -math.inf
