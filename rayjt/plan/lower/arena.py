"""A place in the arena for every table. One that is finished with leaves a hole for later ones."""

from typing import NamedTuple

import numpy as np

from rayjt.jit import allocating, entry, helper, inlined
from rayjt.kernel.elements import LANES
from rayjt.kernel.program import Program

#: Smaller tables are not worth a search for reused space.
_REUSED = 64
#: The holes in the arena that are remembered; a smaller one is lost.
_HOLES = 32


def without_way_back(program: Program) -> Program:
    """For a forward pass of which only the root is wanted. Its tables take turns in a few places, which stay cached."""
    tables = program.tables.copy()
    size = _place_forward(tables, program.steps, program.forward)
    return program._replace(tables=tables, arena_size=size) if size < program.arena_size else program


@entry
def _place_forward(tables: np.ndarray, steps: np.ndarray, forward: int) -> int:
    last_use = np.zeros(len(tables), np.int64)
    for number in range(forward):
        last_use[steps[number]["x"]] = last_use[steps[number]["y"]] = number + 1
    for number in range(len(tables)):
        tables[number]["position"] = 0
    for step in steps[forward:]:
        for number in (step["x"], step["y"], step["out"]):
            tables[number]["position"] = -1 if last_use[number] == 0 and tables[number]["size"] > 1 else 0
    return place(tables, steps[:forward], last_use)


class Arena(NamedTuple):
    """The largest holes left by tables that are finished with; the last `start` is the arena's end."""

    start: np.ndarray
    size: np.ndarray


@allocating
def place(tables: np.ndarray, steps: np.ndarray, last_use: np.ndarray) -> int:
    """Give each table a position. One is finished with after step `last_use`, counted from 1; 0 means never.

    A table whose position is -1 and that no step computes gets none.
    """
    arena = Arena(np.zeros(_HOLES + 1, np.int64), np.zeros(_HOLES, np.int64))
    for step in steps:
        tables[step["out"]]["position"] = -1
    for table in tables:
        if table["position"] == 0:
            table["position"] = _take(arena, table["size"])
    for number in range(len(steps)):
        step = steps[number]
        tables[step["out"]]["position"] = _take(arena, tables[step["out"]]["size"])
        for used in (step["x"], step["y"]):
            if last_use[used] == number + 1 and tables[used]["size"] >= _REUSED:
                _release(arena, tables[used]["position"], _whole_vectors(tables[used]["size"]))
    return int(arena.start[_HOLES])


@inlined
def _whole_vectors(size: int) -> int:
    return (size + LANES - 1) // LANES * LANES


@helper
def _take(arena: Arena, size: int) -> int:
    best = _HOLES
    if size >= _REUSED:
        size = _whole_vectors(size)
        for hole in range(_HOLES):
            if arena.size[hole] >= size and (best == _HOLES or arena.size[hole] < arena.size[best]):
                best = hole
        if best < _HOLES:
            arena.size[best] -= size
        else:
            arena.start[best] = _whole_vectors(arena.start[best])
    arena.start[best] += size
    return int(arena.start[best] - size)


@helper
def _release(arena: Arena, start: int, size: int) -> None:
    smallest = 0
    for hole in range(_HOLES):
        if arena.size[hole] and (arena.start[hole] == start + size or arena.start[hole] + arena.size[hole] == start):
            start, size, arena.size[hole] = min(start, arena.start[hole]), size + arena.size[hole], 0
        if arena.size[hole] < arena.size[smallest]:
            smallest = hole
    if size > arena.size[smallest]:
        arena.start[smallest], arena.size[smallest] = start, size
