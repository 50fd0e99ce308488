"""Saying why evidence is impossible."""

import numpy as np

from rayjt.inference.solver import Question
from rayjt.model.errors import ImpossibleEvidence
from rayjt.model.network import Model
from rayjt.plan.network import Network
from rayjt.plan.simplify import possible_states
from rayjt.report.text import listed

#: The most table entries that are scanned to narrow the blame.
_MOST_SCANNED = 3e7


def impossible(model: Model, network: Network, question: Question) -> ImpossibleEvidence:
    """The error, naming a few observations that conflict where zeros in the tables show which."""
    for variable, weights in question.weights.items():
        if not weights.any():
            return ImpossibleEvidence(
                f"The evidence is impossible: every weight of {model.variables[variable]!r} is 0."
            )
    states, weighted = question.states.copy(), list(question.weights)
    observed = np.flatnonzero(states >= 0).tolist()
    if len(observed) * len(network.arrays.values) < _MOST_SCANNED and possible_states(network, states) is None:
        weighted = []
        for variable in observed:
            states[variable] = -1
            if possible_states(network, states) is not None:
                states[variable] = question.states[variable]
    names = model.variables
    blamed = [f"{names[v]}={model.all_states[names[v]][states[v]]}" for v in observed if states[v] >= 0]
    blamed += [f"the weights on {names[variable]}" for variable in weighted]
    if not blamed:
        return ImpossibleEvidence("The model gives every assignment zero weight, so any evidence is impossible.")
    together = " together" if len(blamed) > 1 else ""
    return ImpossibleEvidence(
        f"The evidence is impossible: the model gives probability zero to {listed(blamed, 200)}{together}."
    )
