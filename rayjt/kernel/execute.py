"""Running a program: load the factors, take the steps, and read the outputs.

In a workspace of vectors every lane is a case with its own evidence and its own scales.
"""

import math
from typing import NamedTuple

import numpy as np

from rayjt.jit import entry, helper, inlined
from rayjt.kernel.elements import LANES, Element, aligned, element_of, fetch, highest, if_above, larger, put
from rayjt.kernel.program import INDEXED, MATRIX, TILE_VECTORS, TILED, Program
from rayjt.kernel.semiring import Semiring, inverse_of, level_of, linear, logarithm, plus, settle, times
from rayjt.kernel.streamed import streamed_step
from rayjt.kernel.tables import Tables
from rayjt.kernel.tiled import SCRATCH_INTEGERS, STOP, tiled_step

#: As the first step of a run: load the factors, and go on from step 0.
LOAD = -1


class Workspace(NamedTuple):
    """The memory that a program runs in. It serves any program that fits, and is never cleared."""

    arena: np.ndarray
    scales: np.ndarray
    levels: np.ndarray
    packed: np.ndarray
    spots: np.ndarray


def new_workspace(entries: int, tables: int, cases: bool = False) -> Workspace:
    def elements(count: int) -> np.ndarray:
        return aligned(count) if cases else aligned(-(-count // LANES)).reshape(-1)

    spots = np.empty(SCRATCH_INTEGERS, np.int64)
    spots[STOP] = False
    return Workspace(elements(entries), elements(tables), elements(tables), aligned(TILE_VECTORS), spots)


def abandon(space: Workspace) -> None:
    """From another thread: make large steps return at once. Nothing computed in this workspace is of use afterwards."""
    space.spots[STOP] = True


def fits(space: Workspace, program: Program) -> bool:
    return len(space.arena) >= program.arena_size and len(space.scales) >= len(program.tables)


@helper
def take_steps(
    semiring: Semiring,
    program: Program,
    tables: Tables,
    states: np.ndarray,
    space: Workspace,
    first: int,
    last: int,
    clamped: bool,
    beliefs: np.ndarray,
) -> tuple[int, bool, float, float]:
    """Take steps from `first` to `last`, which may start with `LOAD`, and write `beliefs` after the final one.

    Returns the step it stopped at, which is short of `last` at a MATRIX step; whether anything has been clamped;
    and, after the final step, the logarithms of the total and of the error bound.
    """
    if first == LOAD:
        load(semiring, program, tables, states, states, space)
    for number in range(max(first, 0), last):
        step = program.steps[number]
        if step["method"] == MATRIX:
            return number, clamped, 0.0, 0.0
        factor = begin_step(semiring, step, space)
        if step["method"] == INDEXED:
            peak, clamp = indexed_step(semiring, program, step, space.arena, factor)
        else:
            x, y, out = program.tables[step["x"]], program.tables[step["y"]], program.tables[step["out"]]
            axes = program.axes[step["first"] : step["last"]]
            places = x["position"], y["position"], out["position"], out["size"]
            if step["method"] == TILED:
                peak, clamp = tiled_step(semiring, axes, space.arena, *places, factor, space.packed, space.spots)
            else:
                peak, clamp = streamed_step(semiring, axes, space.arena, *places, factor, space.packed, space.spots)
        put(space.levels, step["out"], level_of(semiring, peak))
        clamped |= clamp > 0
    if last < len(program.steps):
        return last, clamped, 0.0, 0.0
    total = emit(semiring, program, states, space, beliefs)
    return last, clamped, total, error_bound(semiring, program, space)


run = entry(take_steps)


@inlined
def start_of(program: Program, port: np.void, states: np.ndarray) -> int:
    start = port["base"]
    for number in range(port["first_given"], port["last_given"]):
        given = program.givens[number]
        start += fetch(states, given["variable"]) * given["stride"]
    return int(start)


@helper
def load(
    semiring: Semiring, program: Program, tables: Tables, states: np.ndarray, evidence: np.ndarray, space: Workspace
) -> None:
    """Copy in the part of each factor that `states` selects, then mask it by `evidence` (a state, or -1)."""
    arena = space.arena
    put(arena, program.tables[program.unit]["position"], semiring.one)
    put(space.scales, program.unit, 0.0)
    put(space.levels, program.unit, 0.0)
    for port in program.loads:
        table, first = program.tables[port["table"]], port["first"]
        position, start = table["position"], fetch(tables.start, port["source"]) + start_of(program, port, states)
        for offset in range(table["size"]):
            put(arena, position + offset, fetch(tables.values, start + fetch(program.offsets, first + offset)))
        put(space.scales, port["table"], fetch(tables.scales, port["source"]))
        # Level 0, whatever part was selected: `error_bound` then also covers entries that were clamped beforehand.
        put(space.levels, port["table"], 0.0)
    for port in program.masks:
        state = fetch(evidence, port["source"])
        if highest(state) >= 0:
            table, first = program.tables[port["table"]], port["first"]
            position, allowed = table["position"], if_above(0.0, state, math.inf, 0.5)
            for offset in range(table["size"]):
                miss = state - (port["base"] + fetch(program.offsets, first + offset))
                value = fetch(arena, position + offset)
                put(arena, position + offset, if_above(miss * miss, allowed, semiring.zero, value))


@inlined
def begin_step(semiring: Semiring, step: np.void, space: Workspace) -> Element:
    """Set the scale of a step's result, and return the factor that its sums must be multiplied by."""
    level = fetch(space.levels, step["x"]) + fetch(space.levels, step["y"])
    put(space.scales, step["out"], fetch(space.scales, step["x"]) + fetch(space.scales, step["y"]) + level)
    return inverse_of(semiring, level)


@inlined
def indexed_step(
    semiring: Semiring, program: Program, step: np.void, arena: np.ndarray, factor: Element
) -> tuple[Element, Element]:
    """A small step. Returns the largest entry, and the most that one was clamped."""
    offsets, result = program.offsets, program.tables[step["out"]]
    x, y = program.tables[step["x"]]["position"], program.tables[step["y"]]["position"]
    out, size, terms, x_entries = result["position"], result["size"], step["terms"], step["first"]
    y_entries, x_terms, y_terms = x_entries + size, x_entries + 2 * size, x_entries + 2 * size + terms
    peak, clamp = element_of(arena, semiring.zero), element_of(arena, 0.0)
    for number in range(size):
        x_at, y_at = x + fetch(offsets, x_entries + number), y + fetch(offsets, y_entries + number)
        total = times(semiring, fetch(arena, x_at), fetch(arena, y_at))
        term = 1
        while term < terms:
            a = fetch(arena, x_at + fetch(offsets, x_terms + term))
            b = fetch(arena, y_at + fetch(offsets, y_terms + term))
            total = plus(semiring, total, times(semiring, a, b))
            term += 1
        value, clamp = settle(semiring, total, factor, clamp)
        put(arena, out + number, value)
        peak = larger(peak, value)
    return peak, clamp


@helper
def emit(semiring: Semiring, program: Program, states: np.ndarray, space: Workspace, beliefs: np.ndarray) -> Element:
    """Write each output, normalised, into the zeroed `beliefs`, and return the logarithm of the total."""
    arena = space.arena
    for port in program.outputs:
        table, first = program.tables[port["table"]], port["first"]
        position, start = table["position"], start_of(program, port, states)
        factor, mass = inverse_of(semiring, fetch(space.levels, port["table"])), element_of(arena, 0.0)
        for offset in range(table["size"]):
            mass = mass + linear(semiring, times(semiring, fetch(arena, position + offset), factor))
        mass = if_above(mass, 0.0, mass, 1.0)
        for offset in range(table["size"]):
            share = linear(semiring, times(semiring, fetch(arena, position + offset), factor)) / mass
            put(beliefs, start + fetch(program.offsets, first + offset), share)
    total = fetch(arena, program.tables[program.total]["position"])
    return logarithm(semiring, total) + fetch(space.scales, program.total) * semiring.log_base


@helper
def error_bound(semiring: Semiring, program: Program, space: Workspace) -> Element:
    """The logarithm of the most that an error of one in any stored entry could add to the total.

    The total is linear in each table, so that is a table's scale times its gradient's.
    """
    most = element_of(space.arena, -math.inf if program.complete else math.inf)
    for number in range(len(program.tables)):
        gradient = program.tables[number]["gradient"]
        if gradient >= 0:
            most = larger(most, fetch(space.scales, number) + fetch(space.scales, gradient))
    return most * semiring.log_base


@entry
def write_logarithms(
    semiring: Semiring, program: Program, space: Workspace, numbers: np.ndarray, target: np.ndarray, starts: np.ndarray
) -> None:
    """Write the natural logarithms of the tables `numbers`, without their scales, from `starts` on in `target`."""
    for place in range(len(numbers)):
        table = program.tables[numbers[place]]
        for offset in range(table["size"]):
            put(target, starts[place] + offset, logarithm(semiring, fetch(space.arena, table["position"] + offset)))
