"""Barren variables: in a Bayesian network, those that are not wanted, not observed, and not ancestors of either.

Their tables sum to one, so leaving them out changes no answer and needs no way back.
"""

import numpy as np

from rayjt.jit import allocating, entry
from rayjt.plan.reduce.factor_graph import FactorGraph


def needed_factors(graph: FactorGraph, wanted: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Whether each factor is the table of a wanted or observed variable, or of an ancestor of one."""
    return _ancestral(graph.scope_start, graph.scopes, wanted, states)


@allocating
def ancestral(scope_start: np.ndarray, scopes: np.ndarray, wanted: np.ndarray, states: np.ndarray) -> np.ndarray:
    """`needed_factors` for compiled code."""
    count = len(states)
    table_of, is_needed = np.zeros(count, np.int64), np.zeros(count, np.bool_)
    waiting, depth = np.zeros(len(wanted) + count + len(scopes), np.int64), 0
    for factor in range(count):
        table_of[scopes[scope_start[factor + 1] - 1]] = factor
    for variable in range(count):
        waiting[depth] = variable
        depth += states[variable] >= 0
    for variable in wanted:
        waiting[depth], depth = variable, depth + 1
    while depth:
        depth -= 1
        factor = table_of[waiting[depth]]
        if not is_needed[factor]:
            is_needed[factor] = True
            for place in range(scope_start[factor], scope_start[factor + 1] - 1):
                waiting[depth], depth = scopes[place], depth + 1
    return is_needed


_ancestral = entry(ancestral)
