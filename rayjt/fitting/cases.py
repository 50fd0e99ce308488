"""Coded cases, kept for many passes: in memory while they fit, and in a temporary file beyond that."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rayjt.inference.predict.repeats import group_repeats

#: Repeats are sought among this many cells at a time.
_MERGED_CELLS = 1 << 22


class Cases(NamedTuple):
    """`codes[column, case]` is a state or -1. `rows` has each case's place in the user's table, for messages."""

    codes: np.ndarray
    weights: np.ndarray
    rows: np.ndarray

    @property
    def size(self) -> int:
        return len(self.weights)

    def only(self, chosen: np.ndarray | slice) -> "Cases":
        return Cases(np.ascontiguousarray(self.codes[:, chosen]), self.weights[chosen], self.rows[chosen])

    def distinct(self) -> "Cases":
        """Each case once, with the weight of all its repeats."""
        repeats = group_repeats(self.codes, 0)
        if repeats is None:
            return self
        first, group = repeats
        return self.only(first)._replace(weights=np.bincount(group, self.weights))


def merged(blocks: Iterable[Cases]) -> Iterator[Cases]:
    """The same cases in long blocks, with no repeats within one. A block goes on filling while repeats shrink it."""
    waiting: list[Cases] = []
    cells = 0
    for block in blocks:
        waiting.append(block)
        cells += block.codes.size
        if cells >= _MERGED_CELLS:
            waiting = [_joined(waiting)]
            cells = waiting[0].codes.size
            if 2 * cells >= _MERGED_CELLS:
                yield waiting.pop()
                cells = 0
    if waiting:
        yield _joined(waiting)


def _joined(blocks: list[Cases]) -> Cases:
    return Cases(*(np.concatenate(arrays, axis=-1) for arrays in zip(*blocks))).distinct()


class CaseStore:
    """Blocks of cases, which move to a temporary file once they take over `memory` bytes. Fill it, then read it."""

    def __init__(self, memory: float) -> None:
        self._file = tempfile.SpooledTemporaryFile(max(int(memory), 1), prefix="rayjt-cases-")  # noqa: SIM115
        #: Where each block starts, and the shape and type of each of its arrays.
        self._blocks: list[tuple[int, list[tuple[tuple[int, ...], np.dtype]]]] = []
        self.size = 0

    def add(self, cases: Cases) -> None:
        self._blocks.append((self._file.tell(), [(array.shape, array.dtype) for array in cases]))
        for array in cases:
            self._file.write(array.tobytes())
        self.size += cases.size

    def __iter__(self) -> Iterator[Cases]:
        for start, kinds in self._blocks:
            cases = Cases(*(np.empty(shape, dtype) for shape, dtype in kinds))
            self._file.seek(start)
            for array in cases:
                self._file.readinto(array.reshape(-1).data)
            yield cases

    def close(self) -> None:
        self._file.close()
