"""Cells as state numbers. Each distinct cell of a column is looked at once; a number is a label, never a position."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rayjt.inference.predict_columns import folded
from rayjt.model.errors import InputError, suggest

EMPTY = -1
_UNKNOWN = -2
#: How other programs write an empty cell. Not "None", which is as likely to mean "no such thing".
_MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
_TRUTH = {True: ("true", "yes", Decimal(1)), False: ("false", "no", Decimal(0))}
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,4})?")


class Labels:
    """The states of one variable, and the cells that stand for them."""

    def __init__(self, variable: str, states: Sequence[str]) -> None:
        self.variable, self.states = variable, states
        self._exact = {state: code for code, state in enumerate(states)}

    def code(self, cell: Any) -> int:
        if cell is None:
            return EMPTY
        if isinstance(cell, str) and (exact := self._exact.get(cell, self._exact.get(cell.strip()))) is not None:
            return exact
        if isinstance(cell, float) and cell != cell:
            return EMPTY
        alike = self._alike(cell)
        if len(alike) == 1:
            return alike[0]
        return EMPTY if not alike and folded(str(cell)) in _MISSING else _UNKNOWN

    def explain(self, cell: Any) -> str:
        """Why a cell has no code."""
        if alike := self._alike(cell):
            choices = " or ".join(repr(self.states[code]) for code in alike)
            return f"{cell!r} could be the state {choices} of {self.variable!r}. Give it exactly, as text."
        return f"unknown state {repr(cell)[:80]} of {self.variable!r}. {suggest(str(cell)[:80], self.states)}"

    def _alike(self, cell: Any) -> list[int]:
        """The states that a spreadsheet or a data frame may have turned into this cell."""
        meanings = _TRUTH[cell] if isinstance(cell, bool) else (_meaning(str(cell)),)
        return next((self._by_meaning[meaning] for meaning in meanings if meaning in self._by_meaning), [])

    @cached_property
    def _by_meaning(self) -> dict[str | Decimal, list[int]]:
        codes = defaultdict(list)
        for code, state in enumerate(self.states):
            codes[_meaning(state)].append(code)
        return dict(codes)


class EvidenceColumn(NamedTuple):
    position: int
    name: str
    labels: Labels


def state_codes(
    evidence: Sequence[EvidenceColumn],
    cells_at: Callable[[int], pa.Array | pa.ChunkedArray],
    rows: int,
    place: Callable[[int], str],
) -> np.ndarray:
    """The codes of a table's evidence, shaped (columns, rows). The error for unknown states names the first."""
    codes = np.empty((len(evidence), rows), np.int32)
    for column, out in zip(evidence, codes):
        cells = cells_at(column.position)
        try:
            _fill(out, cells, column.labels)
        except pa.ArrowException:
            raise InputError(f"{place(0)}, column {column.name!r}: a cell of {cells.type} is not a state.") from None
    if codes.size and codes.min() == _UNKNOWN:
        row, number = divmod(int(np.argmin(codes.T)), len(evidence))
        position, name, labels = evidence[number]
        raise InputError(f"{place(row)}, column {name!r}: {labels.explain(cells_at(position)[row].as_py())}")
    return codes


def _fill(out: np.ndarray, cells: pa.Array | pa.ChunkedArray, labels: Labels) -> None:
    start = 0
    for part in cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]:
        encoded = part if pa.types.is_dictionary(part.type) else part.dictionary_encode("encode")
        distinct, indices = _values(encoded.dictionary), encoded.indices
        if indices.null_count:
            indices = indices.cast(pa.int32()).fill_null(len(distinct))
        lookup = np.array([*map(labels.code, distinct), EMPTY], np.int32)
        lookup.take(indices.to_numpy(), out=out[start : start + len(part)], mode="clip")
        start += len(part)


def _values(distinct: pa.Array) -> list[Any]:
    if distinct.type == pa.float32():  # By way of text, so that 0.1 stays 0.1.
        distinct = distinct.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_binary(distinct.type) or pa.types.is_large_binary(distinct.type):
        distinct = distinct.cast(pa.string())
    return distinct.to_pylist()


def _meaning(text: str) -> str | Decimal:
    text = folded(text)
    return Decimal(text) if _NUMBER.fullmatch(text) else text
