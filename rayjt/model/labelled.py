"""Tables that carry their own labels, such as a `crosstab`, put into the order of a model's variables and states."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rayjt.model.errors import InputError, suggest
from rayjt.model.labels import Labels

States = Mapping[str, Sequence[str]]
_ROWS, _COLUMNS = 0, 1
_PLAIN = frozenset((float, int, np.float64, np.ndarray))


class LabelFault(InputError):
    """Labels that do not fit. The message goes on from "The table of X"."""


class _Level(NamedTuple):
    """One label for each row, or each column, of a frame. `labels` is None where a frame only counts them."""

    side: int
    name: Hashable
    labels: list[Any] | None


def has_labels(table: Any) -> bool:
    """Whether this is a frame, a Series, a dict or a DataArray, or a list that holds one."""
    if isinstance(table, (list, tuple)):
        return not _PLAIN.issuperset(map(type, table)) and any(map(has_labels, table))
    if isinstance(table, np.ndarray):
        return False
    return isinstance(table, Mapping) or any(hasattr(table, mark) for mark in ("axes", "columns", "coords"))


def in_state_order(table: Any, variables: Sequence[str], states: States, *, gaps_are_zero: bool) -> Any:
    """A frame, Series, dict or DataArray as an array with an axis for each of `variables`. Others keep their order.

    Each level of labels belongs to the variable that it is named after, or else to the one with those states.
    `gaps_are_zero` allows combinations to be left out, as `value_counts` leaves out those that never occur.
    """
    if isinstance(table, list | tuple):
        if len(variables) < 2:
            return table
        return [in_state_order(row, variables[1:], states, gaps_are_zero=gaps_are_zero) for row in table]
    if not has_labels(table):
        return table
    if hasattr(table, "serialize") and hasattr(table, "columns"):  # A record batch, which Narwhals does not take.
        import pyarrow

        table = pyarrow.table(table)
    if hasattr(table, "coords"):
        table = table.to_series()
    scope = {variable: states[variable] for variable in variables}
    values, levels = _unpack(table, scope)
    if len(levels) > len(scope):  # a lone row or column, such as "proportion", says nothing
        levels = [level for level in levels if values.shape[level.side] > 1 or _owners(level, scope, 1)]
    positions = _match(levels, scope, values.shape, states)
    return _scatter(values, positions, scope, gaps_are_zero)


def _unpack(table: Any, scope: States) -> tuple[np.ndarray, list[_Level]]:
    """A frame's numbers as a matrix, and the levels that label them."""
    if isinstance(table, Mapping):
        if len(scope) != 1:
            raise LabelFault("is a dict, which labels one variable only. Give a data frame, or a list of dicts.")
        return np.array([list(table.values())], np.float64).T, [_Level(_ROWS, None, list(table))]
    if hasattr(table, "axes"):
        rows, *others = (_pandas_levels(index, side) for side, index in enumerate(table.axes))
        if not others or len(others[0]) > 1:
            return np.asarray(table, np.float64).reshape(len(table), -1), [*rows, *itertools.chain(*others)]
        header, names = others[0][0], table.columns.tolist()
        columns = [table.iloc[:, number].tolist() for number in range(len(names))]
    else:
        import narwhals

        frame = narwhals.from_native(table, eager_only=True)
        names, columns = frame.columns, [column.to_list() for column in frame.iter_columns()]
        is_counted = names == [f"column_{number}" for number in range(len(names))]
        rows, header = [_Level(_ROWS, None, None)], _Level(_COLUMNS, None, None if is_counted else names)
    keys = _label_columns(names, columns, {v: s for v, s in scope.items() if v not in [row.name for row in rows]})
    if keys:  # an unnamed index is then the frame's row numbers, in whatever order sorting left them
        rows = [row for row in rows if row.name is not None or isinstance((row.labels or [0])[0], str)]
        header = header._replace(labels=[name for number, name in enumerate(names) if number not in keys])
    values = np.array([column for number, column in enumerate(columns) if number not in keys], np.float64)
    if values.ndim != 2:
        raise LabelFault("has no column of numbers.")
    return values.T, [*rows, *(_Level(_ROWS, names[number], columns[number]) for number in keys), header]


def _pandas_levels(index: Any, side: int) -> list[_Level]:
    if index.names == [None] and getattr(index, "start", None) == 0 and index.step == 1:
        return [_Level(side, None, None)]
    return [_Level(side, name, index.get_level_values(number).tolist()) for number, name in enumerate(index.names)]


def _label_columns(names: list[Any], columns: list[list[Any]], scope: States) -> list[int]:
    """The columns that hold states and not numbers, as in a long table with a column for each variable."""
    if any(set(map(str, names)) == set(states) for states in scope.values()):
        return []
    return [n for n, column in enumerate(columns) if names[n] in scope or (column and isinstance(column[0], str))]


def _match(
    levels: list[_Level], scope: States, shape: tuple[int, ...], states: States
) -> dict[str, tuple[int, np.ndarray]]:
    """For each variable, the side that it labels and its state in each row or column of that side."""
    owners = [level.name if isinstance(level.name, str) and level.name in states else None for level in levels]
    if stranger := next((owner for owner in owners if owner is not None and owner not in scope), None):
        raise LabelFault(f"is labelled by {stranger!r}, which is not one of its variables.")
    named = [owner for owner in owners if owner is not None]
    if len(levels) != len(scope) or len(set(named)) < len(named):
        found = ", ".join("unnamed" if level.name is None else repr(level.name) for level in levels)
        raise LabelFault(f"needs one level of labels for each of ({', '.join(scope)}), but has ({found}).")
    free = {variable: labels for variable, labels in scope.items() if variable not in named}
    unnamed = [level for level, owner in zip(levels, owners) if owner is None]
    guessed = iter(_by_states([_owners(level, free, shape[level.side]) for level in unnamed], list(free)))
    variables = [next(guessed) if owner is None else owner for owner in owners]
    return {v: (level.side, _positions(level, v, scope[v], shape[level.side])) for v, level in zip(variables, levels)}


def _by_states(candidates: list[list[str]], variables: list[str]) -> list[str]:
    """The variable of each unnamed level: its only candidate, and for the other levels the table's own order."""
    certain = [fitting[0] if len(fitting) == 1 else None for fitting in candidates]
    certain = [variable if certain.count(variable) == 1 else None for variable in certain]
    rest = (variable for variable in variables if variable not in certain)
    return [next(rest) if variable is None else variable for variable in certain]


def _owners(level: _Level, scope: States, length: int) -> list[str]:
    """The variables that a level could stand for."""
    if level.labels is None:
        return [variable for variable, states in scope.items() if len(states) == length]
    labels = set(map(_plain, set(level.labels)))
    return [variable for variable, states in scope.items() if labels <= set(map(_plain, states))]


def _positions(level: _Level, variable: str, states: Sequence[str], length: int) -> np.ndarray:
    if level.labels is None:
        counted = list(map(str, range(length)))
        side = ("rows", "columns")[level.side]
        if len(states) != length:
            raise LabelFault(f"has {length} {side} without labels, but {variable!r} has {len(states)} states.")
        if list(states) != counted and set(states) == set(counted):
            cause = f"which may be positions or the states of {variable!r}. Label them with text, or pass .to_numpy()."
            raise LabelFault(f"has {side} numbered from 0, {cause}")
        return np.arange(length)
    known, found = Labels(variable, states), {}
    for label in dict.fromkeys(level.labels):
        found[label] = known.exact[str(label)] if str(label) in known.exact else known.code(label)
        if found[label] < 0:
            advice = f"{suggest(label, states)} To go by position, pass .to_numpy()."
            raise LabelFault(f"has the label {label!r}, which is not a state of {variable!r}. {advice}")
    return np.array([found[label] for label in level.labels], np.int64)


def _plain(label: Any) -> str:
    """One spelling for those that frames exchange: 1 turns into 1.0 beside a gap, and True into "true" in a header."""
    text = str(label)
    return text.lower() if text in ("True", "False") else text.removesuffix(".0")


def _scatter(
    values: np.ndarray, positions: dict[str, tuple[int, np.ndarray]], scope: States, gaps_are_zero: bool
) -> np.ndarray:
    shape = [len(states) for states in scope.values()]
    cells = np.zeros(values.shape, np.int64)
    for variable, size in zip(scope, shape):
        side, states = positions[variable]
        cells = cells * size + np.expand_dims(states, 1 - side)
    counts = np.bincount(cells.ravel(), minlength=math.prod(shape))

    def place(cell: np.intp) -> str:
        return ", ".join(f"{v}={scope[v][int(state)]}" for v, state in zip(scope, np.unravel_index(cell, shape)))

    if counts.max() > 1:
        raise LabelFault(f"has more than one entry for ({place(counts.argmax())}).")
    if counts.min() == 0 and not gaps_are_zero:
        raise LabelFault(f"has no entry for ({place(counts.argmin())}). Give it one, which may be 0.")
    table = np.zeros(len(counts))
    table[cells] = values
    return table.reshape(shape)
