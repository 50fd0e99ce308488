"""What is asked of a model, and what is known when it is asked. Variables are given by number."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np


class Goal(Enum):
    """What a pass over the junction tree gives."""

    #: The posterior over each of `Query.scopes`, end to end in one array.
    BELIEFS = "beliefs"
    #: The most probable states of `Query.maximised`. With `Query.draws`, that many of the best, from an undivided plan.
    BEST = "best"
    #: `Query.draws` assignments from the posterior.
    DRAWS = "draws"
    #: The logarithms of both messages on every edge of the junction tree.
    MESSAGES = "messages"
    #: The derivative of the total by every entry of the query graph's tables, end to end, without the total.
    DERIVATIVES = "derivatives"


class Query(NamedTuple):
    """A question, apart from its evidence. The default is a calibration: every variable's marginal.

    Queries with the same `scopes` and `maximised` share their plans.
    """

    goal: Goal = Goal.BELIEFS
    #: The sets of variables whose joint posteriors are wanted. None stands for each variable alone.
    scopes: tuple[tuple[int, ...], ...] | None = None
    #: The variables to maximise over, once all the others have been summed out. None stands for all the model's.
    maximised: tuple[int, ...] | None = None
    #: If given, the answer is about these variables alone, so what cannot affect them may be left out.
    wanted: tuple[int, ...] | None = None
    draws: int = 0
    seed: int = 0
    #: The draws that the request needs after these, in runs like this one. The time limit is for all of them together.
    later_draws: int = 0
    #: Whether gates may take their signed form, whose sums cancel.
    may_cancel: bool = True
    #: The logarithm of what derivatives are divided by, to bring them within the range of floats.
    log_unit: float = 0.0
    #: How many passes like this one the request takes. The time limit is for all of them together.
    passes: int = 1


@dataclass(slots=True)
class Findings:
    """Evidence in numbers: each variable's observed state or -1, and the likelihoods of those with soft evidence."""

    states: np.ndarray
    weights: dict[int, np.ndarray]

    def fixing(self, variables: np.ndarray | int, states: np.ndarray | int) -> "Findings":
        """With these variables observed too. A likelihood on one of them keeps only that state's weight."""
        fixed, weights = self.states.copy(), dict(self.weights)
        fixed[variables] = states
        for variable in weights.keys() & np.ravel(variables).tolist() if weights else ():
            weights[variable] = weights[variable] * (np.arange(len(weights[variable])) == fixed[variable])
        return Findings(fixed, weights)

    def without(self, variable: int) -> "Findings":
        states = self.states.copy()
        states[variable] = -1
        return Findings(states, {other: weights for other, weights in self.weights.items() if other != variable})

    def likelihoods(self, cardinalities: np.ndarray) -> dict[int, np.ndarray]:
        """Every finding as a weight for each state, in the variables' order."""
        hard = {v: np.zeros(cardinalities[v]) for v in np.flatnonzero(self.states >= 0).tolist()}
        for variable, weights in hard.items():
            weights[self.states[variable]] = 1.0
        return dict(sorted((hard | self.weights).items()))
