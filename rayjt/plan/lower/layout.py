"""From steps to a program: the offsets or axes of every step, and the ports to the arrays outside."""

from typing import NamedTuple

import numpy as np

from rayjt.jit import entry, helper
from rayjt.kernel.program import AXIS, GIVEN, INDEXED, OUTER, PORT, Program, repeat_along, set_strides
from rayjt.plan.costs import SMALL_STEP
from rayjt.plan.lower.steps import Steps
from rayjt.plan.lower.tiling import assign_roles, assign_stream_roles, can_stream
from rayjt.plan.outputs import Outputs
from rayjt.plan.reduce.states import Domain

#: Which methods a program may use: INDEXED alone, TILED too, or MATRIX as well.
ONLY_INDEXED, NO_MATRIX, ANY_METHOD = range(3)


class Ties(NamedTuple):
    """What the ports connect: each leaf's factor (-1 for a message), the factors' whole scopes, and the masked
    variables with their leaves."""

    factors: np.ndarray
    scope_start: np.ndarray
    scopes: np.ndarray
    masked: np.ndarray
    mask_leaves: np.ndarray
    outputs: Outputs


class Wiring(NamedTuple):
    """Ports so far. `counts` holds the ports, offsets and givens used; `strides` is zero between ports."""

    ports: np.ndarray
    offsets: np.ndarray
    givens: np.ndarray
    counts: np.ndarray
    strides: np.ndarray


def lay_out(listed: Steps, domain: Domain, given: np.ndarray, ties: Ties, methods: int, complete: bool) -> Program:
    """`given` marks the variables whose state is supplied when the program runs."""
    small = 1 << 62 if methods == ONLY_INDEXED else SMALL_STEP
    step_offsets, port_offsets, axis_count = _measure(listed, domain.sizes, ties, small)
    offsets, axes = np.empty(step_offsets + port_offsets, np.uint32), np.empty(axis_count, AXIS)
    axes = axes[: _choose_loops(listed, domain.sizes, offsets, axes, listed.sums if methods == ANY_METHOD else 0)]
    masks, outputs = len(ties.masked), len(ties.outputs.leaf)
    wiring = Wiring(
        np.empty(len(ties.factors) + masks + outputs, PORT),
        offsets,
        np.empty(len(ties.scopes) + len(ties.outputs.variables), GIVEN),
        np.array([0, step_offsets, 0]),
        np.zeros(len(given), np.int64),
    )
    loads = _wire(listed, domain, given, ties, wiring)
    return Program(
        listed.tables,
        listed.variables,
        listed.steps,
        axes,
        offsets,
        wiring.ports[:loads],
        wiring.ports[loads : loads + masks],
        wiring.ports[loads + masks : loads + masks + outputs],
        wiring.givens[: wiring.counts[2]].copy(),
        int(listed.forward),
        int(listed.sums) if listed.sums <= listed.forward else 0,
        int(listed.unit),
        2 * len(ties.factors) - 2,
        int(listed.total),
        complete,
        int(listed.arena_size),
    )


@entry
def _measure(listed: Steps, sizes: np.ndarray, ties: Ties, small: int) -> tuple[int, int, int]:
    """Count each step's terms and say whether it is INDEXED. Returns the room that offsets and axes need."""
    tables, variables = listed.tables, listed.variables
    seen, step_offsets, port_offsets, axes = np.zeros(len(sizes), np.int64), 0, 0, 0
    for number in range(len(listed.steps)):
        step, work, width = listed.steps[number], 1, 0
        for table in (tables[step["x"]], tables[step["y"]], tables[step["out"]]):
            for variable in variables[table["first"] : table["last"]]:
                if seen[variable] != number + 1:
                    seen[variable], work, width = number + 1, work * sizes[variable], width + 1
        size = tables[step["out"]]["size"]
        step["terms"], step["method"] = work // size, INDEXED if work <= small else -1
        step_offsets += 2 * (size + work // size) if work <= small else 0
        axes += 0 if work <= small else 4 * width
    for leaf in range(len(ties.factors)):
        port_offsets += tables[listed.loaded[leaf]]["size"] if ties.factors[leaf] >= 0 else 0
    for leaf in ties.mask_leaves:
        port_offsets += tables[listed.loaded[leaf]]["size"]
    for result in listed.results:
        port_offsets += tables[result]["size"]
    return step_offsets, port_offsets, axes


class Strides(NamedTuple):
    """Each variable's stride in the three tables of the step at hand, or 0."""

    x: np.ndarray
    y: np.ndarray
    out: np.ndarray


@entry
def _choose_loops(listed: Steps, sizes: np.ndarray, offsets: np.ndarray, axes: np.ndarray, matrix_steps: int) -> int:
    """Only the first `matrix_steps` may go to BLAS, which cannot maximise. Returns how many axes were used."""
    count = len(sizes)
    strides = Strides(np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count, np.int64))
    union, used_offsets, used_axes = np.zeros(count, np.int64), 0, 0
    for number in range(len(listed.steps)):
        step = listed.steps[number]
        x, y, out = listed.tables[step["x"]], listed.tables[step["y"]], listed.tables[step["out"]]
        xs, ys = listed.variables[x["first"] : x["last"]], listed.variables[y["first"] : y["last"]]
        outs = listed.variables[out["first"] : out["last"]]
        set_strides(xs, sizes, strides.x)
        set_strides(ys, sizes, strides.y)
        set_strides(outs, sizes, strides.out)
        loops = union[: _interleave(xs, ys, strides, union)]
        if step["method"] == INDEXED:
            step["first"] = used_offsets
            used_offsets = _index(outs, loops, sizes, strides, offsets, used_offsets)
        else:
            own = axes[used_axes:]
            _sort_by_nearest(loops, strides)
            added = _list_axes(loops, sizes, strides, own)
            if x["size"] < y["size"]:
                _swap_inputs(step, own[:added])
            if can_stream(own[:added]):
                step["method"], added = assign_stream_roles(own, added)
            else:
                step["method"], added = assign_roles(own, added, number < matrix_steps)
            step["first"], step["last"], used_axes = used_axes, used_axes + added, used_axes + added
        for variable in loops:
            strides.x[variable] = strides.y[variable] = strides.out[variable] = 0
    return used_axes


@helper
def _interleave(xs: np.ndarray, ys: np.ndarray, strides: Strides, union: np.ndarray) -> int:
    """The variables of both inputs, with x's fastest first. A step's result has none that they lack."""
    i, j, count = len(xs) - 1, len(ys) - 1, 0
    while i >= 0 or j >= 0:
        if j >= 0 and strides.x[ys[j]]:
            j -= 1
        elif i < 0 or (j >= 0 and _comes_first(ys[j], xs[i], strides)):
            union[count], j, count = ys[j], j - 1, count + 1
        else:
            union[count], i, count = xs[i], i - 1, count + 1
    return count


@helper
def _comes_first(only_in_y: int, in_x: int, strides: Strides) -> bool:
    if strides.y[in_x]:
        return bool(strides.y[only_in_y] < strides.y[in_x])
    return bool(strides.out[only_in_y] < strides.out[in_x])


@helper
def _sort_by_nearest(loops: np.ndarray, strides: Strides) -> None:
    """Where the three tables disagree about the order of their axes, sort by the least stride in any of them."""
    agree = True
    for along in (strides.x, strides.y, strides.out):
        before = 0
        for variable in loops:
            agree &= along[variable] == 0 or along[variable] >= before
            before = max(before, along[variable])
    for end in range(0 if agree else len(loops)):
        place, variable = end, loops[end]
        while place and _nearest(loops[place - 1], strides) > _nearest(variable, strides):
            loops[place], place = loops[place - 1], place - 1
        loops[place] = variable


@helper
def _nearest(variable: int, strides: Strides) -> int:
    least = 1 << 62
    for along in (strides.x, strides.y, strides.out):
        least = min(least, along[variable]) if along[variable] else least
    return least


@helper
def _swap_inputs(step: np.void, axes: np.ndarray) -> None:
    step["x"], step["y"] = step["y"], step["x"]
    for axis in axes:
        axis["x"], axis["y"] = axis["y"], axis["x"]


@helper
def _index(
    outs: np.ndarray, loops: np.ndarray, sizes: np.ndarray, strides: Strides, offsets: np.ndarray, first: int
) -> int:
    for along in (strides.x, strides.y):
        offsets[first], count = 0, 1
        for place in range(len(outs) - 1, -1, -1):
            count = repeat_along(offsets, first, count, sizes[outs[place]], along[outs[place]])
        first += count
    for along in (strides.x, strides.y):
        offsets[first], count = 0, 1
        for variable in loops:
            if strides.out[variable] == 0:
                count = repeat_along(offsets, first, count, sizes[variable], along[variable])
        first += count
    return first


@helper
def _list_axes(loops: np.ndarray, sizes: np.ndarray, strides: Strides, axes: np.ndarray) -> int:
    """One axis for each run of variables that follow each other in all three tables."""
    count = 0
    for variable in loops:
        x, y, out = strides.x[variable], strides.y[variable], strides.out[variable]
        axis = axes[max(count - 1, 0)]
        size = axis["size"]
        if count and (x, y, out) == (axis["x"] * size, axis["y"] * size, axis["out"] * size):
            axis["size"] *= sizes[variable]
        else:
            axis = axes[count]
            axis["size"], axis["x"], axis["y"], axis["out"], axis["role"] = sizes[variable], x, y, out, OUTER
            count += 1
    return count


@entry
def _wire(
    listed: Steps,
    domain: Domain,
    given: np.ndarray,
    ties: Ties,
    wiring: Wiring,
) -> int:
    """Add the ports of the loads, the masks and the outputs, and return how many loads there are."""
    for leaf in range(len(ties.factors)):
        factor = ties.factors[leaf]
        if factor >= 0:
            outside = ties.scopes[ties.scope_start[factor] : ties.scope_start[factor + 1]]
            _add_port(listed, listed.loaded[leaf], outside, domain, given, wiring)["source"] = factor
    loads, outputs = wiring.counts[0], ties.outputs
    for mask in range(len(ties.masked)):
        table, outside = listed.loaded[ties.mask_leaves[mask]], ties.masked[mask : mask + 1]
        _add_port(listed, table, outside, domain, given, wiring)["source"] = outside[0]
    for output in range(len(outputs.leaf)):
        outside = outputs.variables[outputs.start[output] : outputs.start[output + 1]]
        _add_port(listed, listed.results[output], outside, domain, given, wiring)["base"] += outputs.base[output]
    return int(loads)


@helper
def _add_port(
    listed: Steps, number: int, outside: np.ndarray, domain: Domain, given: np.ndarray, wiring: Wiring
) -> np.void:
    """Tie a table to an array over every state of the variables `outside`."""
    port, table, counts, strides = wiring.ports[wiring.counts[0]], listed.tables[number], wiring.counts, wiring.strides
    port["table"], port["first"], port["first_given"], base, stride = number, counts[1], counts[2], 0, 1
    for place in range(len(outside) - 1, -1, -1):
        variable = outside[place]
        strides[variable] = stride
        if given[variable]:
            wiring.givens[counts[2]]["variable"], wiring.givens[counts[2]]["stride"] = variable, stride
            counts[2] += 1
        else:
            base += stride * domain.states[domain.start[variable]]
        stride *= domain.start[variable + 1] - domain.start[variable]
    first, count = counts[1], 1
    wiring.offsets[first] = 0
    for place in range(table["last"] - 1, table["first"] - 1, -1):
        variable = listed.variables[place]
        states = domain.states[domain.start[variable] : domain.start[variable] + domain.sizes[variable]]
        for state in range(1, len(states)):
            shift = (states[state] - states[0]) * strides[variable]
            for offset in range(first, first + count):
                wiring.offsets[offset + state * count] = wiring.offsets[offset] + shift
        count *= len(states)
    for variable in outside:
        strides[variable] = 0
    port["base"], port["last_given"], counts[0], counts[1] = base, counts[2], counts[0] + 1, first + count
    return port
