"""Evidence as users give it, checked and turned into numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rayjt.model.errors import InputError, suggest
from rayjt.model.network import Model

#: For each variable its observed state, or a likelihood for each state.
Evidence = Mapping[str, str | Mapping[str, float]]
#: Likelihoods by variable number.
Weights = dict[int, np.ndarray]


class Encoder:
    """Turns evidence into each variable's observed state (or -1), and weights."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._unobserved = np.full(len(model.variables), -1)
        self._known: dict[str, tuple[int, dict[str, int]]] = {}

    def encode(self, evidence: Evidence) -> tuple[np.ndarray, Weights]:
        states, known = self._unobserved.copy(), self._known
        try:
            for variable, state in evidence.items():
                number, codes = known[variable]
                states[number] = codes[state]  # type: ignore[index]
        except (KeyError, TypeError, AttributeError):
            pass
        else:
            return states, {}
        return states, self._encode_any(evidence, states)

    def decode(self, states: np.ndarray, weights: Weights) -> dict[str, Any]:
        names, labels = self._model.variables, self._model.all_states
        hard = {names[v]: labels[names[v]][states[v]] for v in np.flatnonzero(states >= 0).tolist()}
        return hard | {names[v]: dict(zip(labels[names[v]], given.tolist())) for v, given in weights.items()}

    def _encode_any(self, evidence: Evidence, states: np.ndarray) -> Weights:
        if not hasattr(evidence, "items"):
            raise InputError(f"Evidence maps variables to states, as in {{'smoke': 'yes'}}; {evidence!r} does not.")
        weights = {}
        for variable, given in evidence.items():
            if variable not in self._known:
                number = self._model.number(variable)
                self._known[variable] = number, {label: code for code, label in enumerate(self._model.states[variable])}
            number, codes = self._known[variable]
            if isinstance(given, Mapping):
                weights[number] = np.zeros(len(codes))
                for state, weight in given.items():
                    weights[number][_code(variable, state, codes)] = _weight(variable, state, weight)
            else:
                states[number] = _code(variable, given, codes)
        return dict(sorted(weights.items()))


def _code(variable: str, state: Any, codes: dict[str, int]) -> int:
    if not isinstance(state, str | int | np.integer | np.bool_):
        raise InputError(f"The evidence on {variable!r} must be a state, or a mapping of states to weights: {state!r}.")
    if str(state) not in codes:
        raise InputError(f"Unknown state {state!r} of {variable!r}. {suggest(state, codes)}")
    return codes[str(state)]


def _weight(variable: str, state: str, weight: Any) -> float:
    if not isinstance(weight, int | float | np.integer | np.floating) or not 0 <= weight <= np.finfo(float).max.item():
        raise InputError(f"The weight of {variable}={state} must be a finite number that is not negative: {weight!r}.")
    return float(weight)
