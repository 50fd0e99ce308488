"""How the target's posterior responds to each entry of each table."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from rayjt import jit
from rayjt.inference.pipeline import Pipeline
from rayjt.inference.queries.derivatives import derivatives_by_state
from rayjt.kernel.slopes import move_rows_along, turn_into_shares
from rayjt.model.errors import TooLarge
from rayjt.model.factors import MOST_GATE_ENTRIES
from rayjt.plan.costs import ENTRY_BYTES
from rayjt.plan.planner import Planner
from rayjt.plan.query import Findings
from rayjt.report.text import format_size
from rayjt.runtime.machine import usable_memory

#: Beside its slopes, an entry has a pass's result in this many forms.
_WORKING_COPIES = 3
#: A slope in a list of Python's floats, and then as text.
_LISTED_BYTES = 80
#: One entry's slope for one state, when compiled.
_SLOPE_SECONDS = 4e-9
#: A slope that is this small beside the steepest may be rounding error.
_NEGLIGIBLE = 1e-12


class _Catalogue:
    """A model's tables, as a user names them. Making it takes longer than a small model's passes, so it is kept."""

    def __init__(self, pipeline: Pipeline) -> None:
        model, arrays = pipeline.model, pipeline.model.arrays
        sizes = arrays.cardinalities[arrays.scopes].tolist()
        self.shapes = [tuple(sizes[start:stop]) for start, stop in pairwise(arrays.scope_start.tolist())]
        #: The gates that run as chains, whose slopes say nothing of their tables'.
        self.chains = set(pipeline.expansion.origins[arrays.factor_count :].tolist())
        keys: Iterable[Any] = range(arrays.factor_count)
        if model.directed:
            keys = map(model.variables.__getitem__, arrays.scopes[arrays.scope_start[1:] - 1].tolist())
        too_wide = {gate for gate in self.chains if math.prod(self.shapes[gate]) > MOST_GATE_ENTRIES}
        self.numbers = {key: number for number, key in enumerate(keys) if number not in too_wide}


_catalogues: WeakKeyDictionary[Planner, _Catalogue] = WeakKeyDictionary()


class Sensitivities(Mapping[Any, np.ndarray]):
    """d P(target | evidence) / d entry, as a read-only array for each table: the table's axes, then the target's.

    A table goes by its child, or in a Markov network by its place in `model.factors`. A gate that is too wide to have
    a table is left out.
    """

    def __init__(
        self, pipeline: Pipeline, findings: Findings, target: int, chances: np.ndarray, log_evidence: float
    ) -> None:
        self._pipeline, self._model = pipeline, pipeline.model
        self._findings, self._target, self._chances, self._log_evidence = findings, target, chances, log_evidence
        if pipeline.planner not in _catalogues:
            _catalogues[pipeline.planner] = _Catalogue(pipeline)
        catalogue = _catalogues[pipeline.planner]
        self._numbers, self._shapes, self._chains = catalogue.numbers, catalogue.shapes, catalogue.chains
        #: The tables that can affect the target, by their numbers once gates are expanded; and their slopes end to end.
        self._tables, self._starts, self._slopes = np.empty(0, int), np.zeros(1, int), np.empty((len(chances), 0))
        if findings.states[target] < 0:
            with pipeline.lasting() as own:
                own.job(self._compute, own)
        self._spans = dict(zip(self._tables.tolist(), pairwise(self._starts.tolist())))

    def __getitem__(self, key: Any) -> np.ndarray:
        if (number := self._numbers.get(key)) is None:
            number = self._model.factor_number(key)
            if math.prod(self._shapes[number]) > MOST_GATE_ENTRIES and number in self._chains:
                raise TooLarge(f"The gate {key!r} has too many parents for a table, and so for a slope for each entry.")
        shape, span = (*self._shapes[number], len(self._chances)), self._spans.get(number)
        if span is None:
            return _zeros(shape)
        if number in self._chains:
            return self._with_table_for(number)[key]
        return self._slopes.T[span[0] : span[1]].reshape(shape)

    def __contains__(self, key: object) -> bool:
        return key in self._numbers

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self._numbers else default

    def __iter__(self) -> Iterator[Any]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        return f"<Sensitivities to {len(self):,} tables>"

    def as_lists(self) -> dict[Any, list]:
        """All but the wide gates, each of which needs passes of its own."""
        numbers = {key: number for key, number in self._numbers.items() if number not in self._chains}
        needed = _LISTED_BYTES * len(self._chances) * sum(math.prod(self._shapes[n]) for n in numbers.values())
        if needed > usable_memory():
            raise TooLarge(f"Every sensitivity as plain values would need {format_size(needed)} of memory.")
        return {key: self[key].tolist() for key in numbers}

    def steepest(self, count: int = 10) -> list[dict[str, Any]]:
        """The entries with the steepest slopes, one from a row at most, and none from a wide gate.

        >>> (first,) = calibrator.explain("lung", {"smoke": "yes"}).sensitivity.steepest(1)
        >>> first["table"], first["entry"], first["value"], first["state"], round(first["slope"], 9)
        ('lung', {'smoke': 'yes', 'lung': 'yes'}, 0.1, 'yes', 1.0)
        """
        # In single precision, so that slopes which differ by rounding alone keep their order.
        with np.errstate(over="ignore"):
            sizes = np.maximum(self._slopes.max(axis=0), -self._slopes.min(axis=0)).astype(np.float32)
        is_table = ~np.isin(self._pipeline.expansion.origins[self._tables], list(self._chains))
        sizes[~is_table.repeat(np.diff(self._starts)) | np.isnan(sizes)] = 0
        places = np.flatnonzero(sizes > _NEGLIGIBLE * min(sizes.max(initial=0), 1))
        rows: dict[tuple, dict[str, Any]] = {}
        for place in places[np.argsort(-sizes[places], kind="stable")]:
            if len(rows) >= count:
                break
            at = np.searchsorted(self._starts, place, "right") - 1
            number, offset = int(self._tables[at]), int(place - self._starts[at])
            row = number, offset // self._shapes[number][-1] if self._model.is_normalised else offset
            if row not in rows:
                rows[row] = self._described(number, offset, self._slopes[:, place])
        return list(rows.values())

    def _described(self, number: int, offset: int, slopes: np.ndarray) -> dict[str, Any]:
        model, states = self._model, np.unravel_index(offset, self._shapes[number])
        variables = [model.variables[variable] for variable in model.arrays.scope(number)]
        state = np.argmax(abs(slopes) >= (1 - _NEGLIGIBLE) * abs(slopes).max())
        return {
            "table": variables[-1] if model.directed else number,
            "entry": {variable: model.states[variable][code] for variable, code in zip(variables, states)},
            "value": float(self._pipeline.expansion.arrays.entries(number)[offset]),
            "state": model.states[model.variables[self._target]][state],
            "slope": float(slopes[state]),
        }

    def _compute(self, pipeline: Pipeline) -> None:
        tables = pipeline.expansion.arrays
        for state, result in derivatives_by_state(pipeline, self._findings, self._target, self._log_evidence):
            graph = result.plan.graph
            if state == 0:
                self._tables = np.arange(tables.factor_count)[graph.kept]
                self._starts = graph.table_start[: graph.kept_count + 1]
                self._make_room(pipeline, int(self._starts[-1]))
            if self._model.is_normalised:
                move_rows_along(result.values, self._tables, *tables[:5])
            self._slopes[state] = result.values[: self._starts[-1]]
        turn_into_shares(self._slopes, self._chances.copy())
        self._slopes.flags.writeable = False

    def _make_room(self, pipeline: Pipeline, entries: int) -> None:
        states = len(self._chances)
        what = f"The sensitivities of {states:,} states to {entries:,} entries"
        pipeline.check_fits(ENTRY_BYTES * entries * (states + _WORKING_COPIES), what)
        jit.expect(_SLOPE_SECONDS * entries * states)
        self._slopes = np.empty((states, entries))

    def _with_table_for(self, gate: int) -> "Sensitivities":
        with self._pipeline.lasting() as own:
            entries = math.prod(self._shapes[gate])
            own.check_fits(ENTRY_BYTES * entries * (len(self._chances) + _WORKING_COPIES), "This gate's sensitivities")
            other = own.with_model(self._model.with_tables({gate: self._model.factor(gate).table}))
            findings = other.findings(own.encoder.decode(self._findings.states, self._findings.weights))
            return Sensitivities(other, findings, self._target, self._chances, self._log_evidence)


@functools.lru_cache(maxsize=1024)
def _zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Read-only, and with no memory of its own."""
    return np.broadcast_to(0.0, shape)
