"""Assignments from a finished forward pass: each step, last first, chooses the states that it summed over.

A choice is the first term at which the running sum reaches a threshold. For a draw that is a random share of the whole
sum; in `MaxSum` it is the whole, and the choice is the best term.
"""

from typing import NamedTuple

import numpy as np

from rayjt.jit import allocating, entry, helper, inlined
from rayjt.kernel.elements import fetch, is_a, log, put
from rayjt.kernel.execute import Workspace, take_steps
from rayjt.kernel.program import Program, repeat_along
from rayjt.kernel.semiring import MaxSum, Semiring, SumProduct, plus, times
from rayjt.kernel.tables import Tables

#: A step with more terms than this chooses a block of them first, from running sums that cases share.
BLOCK = 64


class Cases(NamedTuple):
    """For each case: where its terms start in x and in y, and the term that it chose."""

    x: np.ndarray
    y: np.ndarray
    chosen: np.ndarray


@allocating
def _draw(
    semiring: Semiring, program: Program, arena: np.ndarray, sizes: np.ndarray, picked: np.ndarray, seed: int
) -> None:
    """Fill `picked[variable, case]`, which holds the root's variables already, with indices below `sizes`."""
    count, widest = picked.shape[1], BLOCK
    for size in sizes:
        widest = max(widest, size)
    cases = Cases(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64))
    x_strides, y_strides = np.zeros(len(sizes), np.int64), np.zeros(len(sizes), np.int64)
    summed, offsets, sums = np.empty(len(sizes), np.int64), np.empty(2 * widest, np.int64), np.empty(widest)
    random = np.full(1, seed, np.int64)
    for number in range(program.forward - 1, -1, -1):
        step = program.steps[number]
        x, y, out = program.tables[step["x"]], program.tables[step["y"]], program.tables[step["out"]]
        kept = program.variables[out["first"] : out["last"]]
        if step["terms"] == 1:
            continue
        _set_strides(program.variables, x, sizes, x_strides)
        _set_strides(program.variables, y, sizes, y_strides)
        for case in range(count):
            cases.x[case], cases.y[case] = x["position"], y["position"]
        _advance(cases, picked, kept, x_strides, y_strides)
        found = _list_summed(program.variables, x, kept, summed)
        split, terms = found - 1, sizes[summed[found - 1]]
        while split > 0 and terms * sizes[summed[split - 1]] <= BLOCK:
            split -= 1
            terms *= sizes[summed[split]]
        _list_offsets(summed[split:found], sizes, x_strides, y_strides, offsets, terms)
        if split:
            blocks = np.empty(2 * (step["terms"] // terms), np.int64)
            _list_offsets(summed[:split], sizes, x_strides, y_strides, blocks, len(blocks) // 2)
            _choose_blocks(semiring, arena, cases, blocks, offsets, terms, sums, random)
            _decode(cases.chosen, summed[:split], sizes, picked)
            _advance(cases, picked, summed[:split], x_strides, y_strides)
        for case in range(count):
            _running_sums(semiring, arena, fetch(cases.x, case), fetch(cases.y, case), offsets, terms, sums)
            put(cases.chosen, case, _choose(semiring, sums, terms, random))
        _decode(cases.chosen, summed[split:found], sizes, picked)
        for place in range(x["first"], x["last"]):
            x_strides[program.variables[place]] = 0
        for place in range(y["first"], y["last"]):
            y_strides[program.variables[place]] = 0


draw = entry(_draw)


@entry
def best_assignment(
    semiring: MaxSum,
    program: Program,
    tables: Tables,
    states: np.ndarray,
    space: Workspace,
    sizes: np.ndarray,
    picked: np.ndarray,
) -> float:
    """Run a forward program and `draw` from it, in one call. Returns the logarithm of the best product."""
    total = take_steps(
        semiring, program, tables, states, space, len(states) * 0, program.forward, tables.lifted, space.scales
    )[2]
    _draw(semiring, program, space.arena, sizes, picked, program.forward)
    return total


@helper
def _set_strides(variables: np.ndarray, table: np.void, sizes: np.ndarray, strides: np.ndarray) -> None:
    stride = 1
    for place in range(table["last"] - 1, table["first"] - 1, -1):
        strides[variables[place]] = stride
        stride *= sizes[variables[place]]


@helper
def _list_summed(variables: np.ndarray, x: np.void, kept: np.ndarray, summed: np.ndarray) -> int:
    """The variables that a step sums over. Each is in x: a table sums its own before it meets another."""
    found = 0
    for place in range(x["first"], x["last"]):
        stays = False
        for variable in kept:
            stays |= variable == variables[place]
        if not stays:
            summed[found] = variables[place]
            found += 1
    return found


@helper
def _list_offsets(
    summed: np.ndarray, sizes: np.ndarray, x_strides: np.ndarray, y_strides: np.ndarray, offsets: np.ndarray, terms: int
) -> None:
    offsets[0] = offsets[terms] = 0
    count = 1
    for place in range(len(summed) - 1, -1, -1):
        variable = summed[place]
        repeat_along(offsets, terms - terms, count, sizes[variable], x_strides[variable])
        count = repeat_along(offsets, terms, count, sizes[variable], y_strides[variable])


@helper
def _advance(cases: Cases, picked: np.ndarray, known: np.ndarray, x_strides: np.ndarray, y_strides: np.ndarray) -> None:
    for variable in known:
        states, x_stride, y_stride = picked[variable], x_strides[variable], y_strides[variable]
        for case in range(len(states)):
            put(cases.x, case, fetch(cases.x, case) + fetch(states, case) * x_stride)
            put(cases.y, case, fetch(cases.y, case) + fetch(states, case) * y_stride)


@helper
def _decode(chosen: np.ndarray, summed: np.ndarray, sizes: np.ndarray, picked: np.ndarray) -> None:
    for place in range(len(summed) - 1, -1, -1):
        states, size = picked[summed[place]], sizes[summed[place]]
        for case in range(len(chosen)):
            term = fetch(chosen, case)
            rest = int((term + 0.5) / size) if place else 0
            put(states, case, term - rest * size)
            put(chosen, case, rest)


@allocating
def _choose_blocks(
    semiring: Semiring,
    arena: np.ndarray,
    cases: Cases,
    blocks: np.ndarray,
    offsets: np.ndarray,
    terms: int,
    sums: np.ndarray,
    random: np.ndarray,
) -> None:
    count = len(blocks) // 2
    totals, x, y = np.empty(count), -1, -1
    for case in _grouped(cases):
        if cases.x[case] != x or cases.y[case] != y:
            x, y, total = cases.x[case], cases.y[case], semiring.zero
            for block in range(count):
                _running_sums(semiring, arena, x + blocks[block], y + blocks[count + block], offsets, terms, sums)
                total = totals[block] = plus(semiring, total, sums[terms - 1])
        cases.chosen[case] = _choose(semiring, totals, count, random)


@allocating
def _grouped(cases: Cases) -> np.ndarray:
    """The cases, with those that start at the same places next to each other."""
    count = len(cases.x)
    leaders, following = np.full(2 * count + 1, -1, np.int64), np.full(count, -1, np.int64)
    for case in range(count):
        slot = (cases.x[case] * 1000003 + cases.y[case] * 7919) % len(leaders)
        leader = leaders[slot]
        while leader >= 0 and (cases.x[leader] != cases.x[case] or cases.y[leader] != cases.y[case]):
            slot = (slot + 1) % len(leaders)
            leader = leaders[slot]
        following[case], leaders[slot] = leader, case
    order, done = np.empty(count, np.int64), 0
    for case in leaders:
        while case >= 0:
            order[done], case, done = case, following[case], done + 1
    return order


@inlined
def _running_sums(
    semiring: Semiring, arena: np.ndarray, x: int, y: int, offsets: np.ndarray, terms: int, sums: np.ndarray
) -> None:
    total = semiring.zero
    for term in range(terms):
        a, b = fetch(arena, x + fetch(offsets, term)), fetch(arena, y + fetch(offsets, terms + term))
        total = plus(semiring, total, times(semiring, a, b))
        put(sums, term, total)


@inlined
def _choose(semiring: Semiring, sums: np.ndarray, count: int, random: np.ndarray) -> int:
    threshold = fetch(sums, count - 1)
    if not is_a(semiring, MaxSum):
        share = _uniform(random)
        threshold = times(semiring, threshold, share if is_a(semiring, SumProduct) else log(share))
    low = 0
    while count > 1:
        half = count >> 1
        low += half * (fetch(sums, low + half - 1) < threshold)
        count -= half
    return low


@inlined
def _uniform(random: np.ndarray) -> float:
    """SplitMix64 (Steele, Lea and Flood 2014), as a number in (0, 1]."""
    bits = np.uint64(random[0]) + np.uint64(0x9E3779B97F4A7C15)
    random[0] = np.int64(bits)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) + 1) * 2.0**-53)
