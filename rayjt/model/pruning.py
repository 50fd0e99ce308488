"""Leaving out the part of a Bayesian network that a question does not depend on."""

from collections.abc import Sequence

from rayjt.model.network import Model


def relevant_part(model: Model, wanted: Sequence[str]) -> Model:
    """The network of `wanted` and their ancestors: the other tables sum to one. Any other model comes back whole."""
    if not wanted or not model.is_normalised:
        return model
    needed, waiting = set(), list(wanted)
    while waiting:
        variable = waiting.pop()
        if variable not in needed:
            needed.add(variable)
            waiting += model.parents[variable]
    if len(needed) == len(model.variables):
        return model
    states = {variable: labels for variable, labels in model.all_states.items() if variable in needed}
    factors = [factor for factor in model.factors if factor.variables[-1] in needed]
    return Model(states, factors, directed=True, hidden=model.hidden & needed, name=model.name)
