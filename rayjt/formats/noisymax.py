"""Noisy-max nodes. Each cause proposes a state of the child, and the lowest-numbered, most severe, one wins.

A node of many parents becomes a chain of ordinary tables: a hidden root holds the leak, and each link takes the
most severe of the link before it and of one more cause.
"""

import math
from typing import NamedTuple

import numpy as np

from rayjt.model.network import Model


class NoisyMax(NamedTuple):
    """`causes[i][s]` is the distribution that parent i proposes in its state s; `leak` is proposed always."""

    parents: tuple[str, ...]
    causes: list[np.ndarray]
    leak: np.ndarray

    def entries(self) -> int:
        """The size of the full table."""
        return math.prod(map(len, self.causes)) * len(self.leak)

    def full_table(self) -> np.ndarray:
        table = self.leak
        for cause in self.causes:
            table = np.tensordot(table, link(cause), axes=1)
        return table


def link(cause: np.ndarray) -> np.ndarray:
    """P(result | result so far, parent). It is built without subtraction, so that tiny chances keep their digits."""
    states = np.arange(cause.shape[1])
    so_far = states[:, None, None]
    no_more_severe = cause[:, ::-1].cumsum(axis=1)[:, ::-1]
    return np.where(states < so_far, cause, np.where(states == so_far, no_more_severe, 0.0))


def recover(model: Model) -> dict[str, NoisyMax] | None:
    """The noisy-max node behind each chain in a model, or None if it has hidden variables of another kind."""
    if not model.hidden or not model.directed:
        return None if model.hidden else {}
    tables = {factor.variables[-1]: factor.table for factor in model.factors}
    unused = set(model.hidden)
    nodes = {}
    for child in model.states:
        if model.hidden.isdisjoint(model.parents[child]):
            continue
        parents, causes, current = [], [], child
        while family := model.parents[current]:
            table = tables[current]
            if len(family) != 2 or family[0] not in unused or family[1] in model.hidden:
                return None
            if table.shape[0] != table.shape[2] or not np.allclose(table, link(table[-1]), rtol=1e-12, atol=0):
                return None
            parents.append(family[1])
            causes.append(table[-1])
            current = family[0]
            unused.remove(current)
        if len(set(parents)) < len(parents):
            return None
        nodes[child] = NoisyMax(tuple(parents[::-1]), causes[::-1], tables[current])
    return None if unused else nodes
