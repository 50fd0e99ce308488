"""Rules: a node's table said in a few words. A model turns each into a gate or a table, once it knows the states."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from rayjt.model.errors import InputError, TooLarge
from rayjt.model.factors import NoisyMax
from rayjt.model.labelled import LabelFault, States
from rayjt.model.labels import Labels

#: A function is called once for each row of its table. This many calls take a second or two.
_MOST_ROWS = 2**20


class Rule:
    """Not an abstract class, since every table of a model is tested against it, which would then be slow."""

    def spelt_out(self, variables: Sequence[str], states: States) -> NoisyMax | np.ndarray:
        """The gate or the table over these parents and child. Raises `LabelFault` if the rule does not fit them."""
        raise NotImplementedError


class NoisyOr(Rule):
    """Each parent that is on turns the child on with the chance in `strengths`, and so does the `leak`, independently.

    `strengths` is a list in the order of the parents, a dict by their names, or one number for all. `on` is the active
    state: one for every variable, a dict by their names, or a list with the child's last. It defaults to the state that
    True stands for, such as "yes". A parent may have a set of active states. The child has two states.

    >>> states = dict.fromkeys(["flu", "cold", "fever"], ["yes", "no"])
    >>> tables = {"flu": ([], [0.1, 0.9]), "cold": ([], [0.2, 0.8])}
    >>> model = Model.bayesian(states, tables | {"fever": (["flu", "cold"], NoisyOr([0.8, 0.3], leak=0.01))})
    >>> model.table("fever").table[0, 1].round(3).tolist()
    [0.802, 0.198]
    """

    def __init__(self, strengths: Sequence[float] | Mapping[str, float] | float, leak: float = 0.0, on: Any = True):
        self.strengths, self.leak, self.on = strengths, leak, on

    def spelt_out(self, variables: Sequence[str], states: States) -> NoisyMax:
        given = _for_each(self.strengths, variables[:-1], "strength", None)
        strengths = [_chance(strength, f"strength of {parent!r}") for parent, strength in zip(variables, given)]
        return _noisy_or(_active_states(self.on, variables, states), strengths, _chance(self.leak, "leak"))


class Or(NoisyOr):
    """The child is on if any parent is, however many there are. `on` is as for `NoisyOr`.

    >>> states = dict.fromkeys(["pump", "valve", "line"], ["ok", "failed"])
    >>> tables = {"pump": ([], [0.9, 0.1]), "valve": ([], [0.8, 0.2]), "line": (["pump", "valve"], Or(on="failed"))}
    >>> round(Calibrator(Model.bayesian(states, tables)).calibrate()["line"]["failed"], 4)
    0.28
    """

    def __init__(self, on: Any = True) -> None:
        super().__init__(1.0, on=on)


class And(Rule):
    """The child is on if every parent is, however many there are. `on` is as for `NoisyOr`.

    >>> asia = load("example:asia").with_tables({"either": And()})
    >>> asia.table("either").table[..., 0].tolist()
    [[1.0, 0.0], [0.0, 0.0]]
    """

    def __init__(self, on: Any = True) -> None:
        self.on = on

    def spelt_out(self, variables: Sequence[str], states: States) -> NoisyMax:
        is_off = [~is_on for is_on in _active_states(self.on, variables, states)]
        return _noisy_or(is_off, [1.0] * (len(variables) - 1), 0.0)


class Deterministic(Rule):
    """The child's state is a function of its parents' states, which it is given as text, in the parents' order.

    What it returns finds its state as evidence does, so True serves for "yes" and 2 for "2".

    >>> asia = load("example:asia").with_tables({"either": Deterministic(lambda lung, tub: lung != tub)})
    >>> asia.table("either").table[..., 0].tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise InputError(f"Deterministic takes a function of the parents' states, not {function!r}.")
        self.function = function

    def spelt_out(self, variables: Sequence[str], states: States) -> np.ndarray:
        *parents, child = variables
        shape, labels = [len(states[variable]) for variable in variables], Labels(child, states[child])
        if math.prod(shape[:-1]) > _MOST_ROWS:
            raise TooLarge(
                f"The function for {child!r} would be called for over {_MOST_ROWS:,} combinations of its "
                f"{len(parents)} parents. Or, And, NoisyOr and NoisyMax take any number."
            )
        table, known = np.zeros((math.prod(shape[:-1]), shape[-1])), {}
        for row, given in enumerate(itertools.product(*map(states.__getitem__, parents))):
            try:
                value = self.function(*given)
            except Exception as error:
                raise LabelFault(f"is a function that fails {_at(parents, given)}: {error!r}") from error
            if (key := repr(value)) not in known:
                known[key] = labels.code(value)
            if known[key] < 0:
                raise LabelFault(f"is a function that gives no state {_at(parents, given)}: {labels.explain(value)}")
            table[row, known[key]] = 1.0
        return table.reshape(shape)


def _noisy_or(is_on: Sequence[np.ndarray], strengths: Sequence[float], leak: float) -> NoisyMax:
    """`is_on` marks the active states of each parent, and then of the child."""
    *parents, child = is_on

    def proposals(chances: np.ndarray) -> np.ndarray:
        return np.where(child, chances[:, None], 1 - chances[:, None])

    causes = [proposals(strength * parent) for strength, parent in zip(strengths, parents)]
    return NoisyMax(causes, proposals(np.array([leak]))[0], last_wins=child[1])


def _active_states(on: Any, variables: Sequence[str], states: States) -> list[np.ndarray]:
    is_on = []
    for variable, given in zip(variables, _for_each(on, variables, "active state", True)):
        labels = Labels(variable, states[variable])
        is_on.append(np.zeros(len(labels.states), bool))
        for state in given if isinstance(given, set | frozenset | list | tuple) else [given]:
            if (code := labels.code(state)) < 0:
                cause = f"which state of {variable!r} is active." if state is True else labels.explain(state)
                raise LabelFault(f"is a gate whose `on` {'must say' if state is True else 'has an'} {cause}")
            is_on[-1][code] = True
    if len(is_on[-1]) != 2 or is_on[-1].sum() != 1:
        raise LabelFault("is a gate for a child with two states, one of them active. NoisyMax takes any number.")
    return is_on


def _for_each(given: Any, variables: Sequence[str], what: str, default: Any) -> list[Any]:
    """A value for each variable, from one for all, a list, or a dict that may leave out those with the default."""
    if hasattr(given, "items"):
        named, known = dict(given.items()), set(variables)
        if strangers := [name for name in named if name not in known]:
            raise LabelFault(f"is a gate that takes no {what} for {strangers[0]!r}.")
        return [named.get(variable, default) for variable in variables]
    if not (isinstance(given, list | tuple) or np.ndim(given)):
        return [given] * len(variables)
    if len(given) != len(variables):
        raise LabelFault(f"is a gate that needs {len(variables)} {what}s, but has {len(given)}.")
    return list(given)


def _chance(given: Any, what: str) -> float:
    if not (isinstance(given, Real) and 0 <= float(given) <= 1):
        raise LabelFault(f"is a gate whose {what} must be a number from 0 to 1, not {given!r}.")
    return float(given)


def _at(parents: Sequence[str], states: Sequence[str]) -> str:
    return f"at ({', '.join(map('{}={}'.format, parents, states))})"
