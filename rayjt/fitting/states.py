"""The states of a variable that only a graph names: those that its column holds."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rayjt.model.errors import InputError, warn_about_input
from rayjt.model.intervals import NUMBER, Intervals
from rayjt.model.labels import UNOBSERVED, Labels, folded

#: A column with more labels than this holds names or measurements.
_MOST_STATES = 1000
#: More different numbers than this are measurements if some are fractions, and may well be if none is.
_MOST_NUMBERS = 30
#: What stands where a number is lacking: a dash, the dot of SAS and Stata, Hugin's star, or a spreadsheet's error.
_NO_NUMBER = re.compile(r"[-–—.*]+|#[A-Z/0]+[!?]")
#: Words that mean the same in any letter case.
_ANSWERS = ("true", "false", "yes", "no")


class Seen(NamedTuple):
    """The labels of some cells. They are `declared` if the column lists its categories, in an order to be kept."""

    labels: tuple[str, ...]
    declared: bool


def labels_in(cells: pa.ChunkedArray, categories_count: bool) -> Seen:
    """Unless they are ordered, categories say nothing where a library or a file format made them to save room."""
    if pa.types.is_dictionary(cells.type) and (categories_count or cells.type.ordered):
        return Seen(tuple(dict.fromkeys(text for part in cells.chunks for text in _texts(part.dictionary))), True)
    distinct, stateless = cells.unique(), Labels("", ())
    texts = _texts(distinct.dictionary_decode() if pa.types.is_dictionary(cells.type) else distinct)
    return Seen(tuple(dict.fromkeys(text for text in texts if stateless.code(text) != UNOBSERVED)), False)


def _texts(distinct: pa.Array) -> list[str]:
    """A gap turns a frame's whole numbers into floats, and PyArrow's cast spells 1.0 as 1 again."""
    if pa.types.is_floating(distinct.type):
        return ["0" if text == "-0" else text for text in distinct.drop_null().cast(pa.string()).to_pylist()]
    if distinct.type in (pa.binary(), pa.large_binary()):
        distinct = distinct.cast(pa.string())
    return [text for value in distinct.drop_null().to_pylist() if (text := str(value).strip())]


class FoundStates:
    """One column's labels, gathered block by block. Each block is coded by its own labels until all are known."""

    def __init__(self, variable: str, source: str) -> None:
        self._variable, self._source, self._declared = variable, source, False
        #: Each label's number, in the order met; and for each block, the numbers of its labels.
        self._numbers: dict[str, int] = {}
        self._blocks: list[np.ndarray] = []

    def add(self, seen: Seen) -> None:
        numbers = [self._numbers.setdefault(label, len(self._numbers)) for label in seen.labels]
        self._blocks.append(np.array([*numbers, UNOBSERVED], np.int32))
        self._declared = seen.declared
        if len(self._numbers) > _MOST_STATES and not seen.declared:
            raise self._not_states(f"over {_MOST_STATES:,} different values")

    def settle(self) -> tuple[tuple[str, ...], list[np.ndarray]]:
        """The states, and for each block the state of each of its codes, with -1 last."""
        labels = list(self._numbers)
        if not self._declared:
            self._check_numbers(labels)
        own = labels if self._declared else _shortest_spellings(labels)
        states = tuple(own) if self._declared else _in_order(set(own))
        positions = {state: position for position, state in enumerate(states)}
        self._note_likeness(states)
        lookup = np.array([*map(positions.__getitem__, own), UNOBSERVED], np.int32)
        return states, [lookup[numbers] for numbers in self._blocks]

    def _check_numbers(self, labels: list[str]) -> None:
        """Refuse a column of numbers whose states would be its measurements, or the marks in its gaps."""
        values = {label: _number(label.replace(",", ".")) for label in labels}
        numbers = {number for number in values.values() if number is not None}
        if len(numbers) > _MOST_NUMBERS:
            if any(number != number.to_integral_value() for number in numbers):
                raise self._not_states(f"{len(numbers):,} different numbers, which look like measurements")
            warn_about_input(
                f"Each of the {len(numbers):,} numbers of {self._variable!r} is a state. Bins may fit better."
            )
        words = [label for label, number in values.items() if number is None]
        if len(numbers) > 1 and words and all(map(_NO_NUMBER.fullmatch, words)):
            raise InputError(
                f"{self._source}: column {self._variable!r} has {words[0]!r} among its numbers. Empty such cells if "
                "they are not observed, or else give the states (--states, or states= in Python)."
            )

    def _note_likeness(self, states: Sequence[str]) -> None:
        """They are not joined: Aa and aa may be two genotypes."""
        first: dict[str, str] = {}
        for state in states:
            if (alike := first.setdefault(folded(state), state)) != state:
                warn_about_input(
                    f"{alike!r} and {state!r} are two states of {self._variable!r}. If they mean the same, give its "
                    "states (--states, or states= in Python)."
                )
                return

    def _not_states(self, what: str) -> InputError:
        return InputError(
            f"{self._source}: column {self._variable!r} has {what}. Give its states, which may be intervals: "
            f"--states '{self._variable}=<10,10-20,>=20', or states= in Python."
        )


def _number(label: str) -> Decimal | None:
    return Decimal(label) if re.fullmatch(NUMBER, label, re.IGNORECASE) else None


def _shortest_spellings(labels: list[str]) -> list[str]:
    """Each label's state. The spellings of one number or answer, such as 1 and 1.0 or No and no, are one state."""

    def meaning(label: str) -> Decimal | str:
        if (number := _number(label)) is not None:
            return number
        return folded(label) if folded(label) in _ANSWERS else unicodedata.normalize("NFC", label)

    # pandas writes whole numbers so once a column has a gap. The file gets the states that the frame would.
    if all(re.fullmatch(r"-?[0-9]+\.0", label) for label in labels):
        labels = [label.removesuffix(".0") for label in labels]
    names = {meaning(label): label for label in sorted(labels, key=lambda label: (len(label), label), reverse=True)}
    return [names[meaning(label)] for label in labels]


def _in_order(states: Collection[str]) -> tuple[str, ...]:
    """Intervals and numbers ascend, and words follow in the order of their letters."""
    numbers = {state: number for state in states if (number := _number(state)) is not None}
    words = sorted((state for state in states if state not in numbers), key=lambda word: (folded(word), word))
    ordered = [*sorted(numbers, key=numbers.__getitem__), *words]
    if intervals := Intervals.of(ordered):
        return tuple(dict.fromkeys([*(ordered[state] for state in intervals.ascending()), *ordered]))
    return tuple(ordered)
