"""Tables that bound a wide gate from above, for a maximisation.

A gate's hidden variables must be summed, and maximising them would give too little. So it gets another form. Given the
child's state, each parent's state has a chance of proposing nothing more severe, and a *strength* q such that it then
proposes just that state with chance 1 - exp(-q). The gate's entry is the product of the first chances, times

    1 - exp(-(the sum of the strengths, the leak's included)).

Each parent's least strength joins the leak's, and a parent that adds more is *active*. A chain of hidden variables
counts the active ones. With none or one the chain gives the exact entry. With more it gives the entry as if all the
parents after the first active one were at their strongest. A fixed parent joins the leak, so branching makes it exact.
"""

import math
from collections.abc import Sequence

import numpy as np

from rayjt.model.factors import NoisyMax

#: A link's hidden variable: no parent so far is active; the only one was; the first of several was; two or more were.
_NONE, _ONLY, _FIRST, _SEVERAL = range(4)
#: A gate whose table over the possible states has at most this many entries is tabulated, and so is exact.
MOST_TABULATED = 1024

Tables = list[tuple[list[int], np.ndarray]]


class Gate:
    """`kept[row, y]` is the logarithm of the chance that a row of the gate proposes nothing more severe than y."""

    def __init__(self, scope: Sequence[int], gate: NoisyMax) -> None:
        *self.parents, self.child = scope
        self._gate, self._starts = gate, np.cumsum([0, *gate.shape[:-1]])
        from_mildest = slice(None, None, 1 if gate.last_wins else -1)
        rows = gate.rows[:, from_mildest]
        up_to = rows.cumsum(axis=1)
        milder = np.column_stack((np.zeros(len(rows)), up_to[:, :-1]))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            self.kept = np.log(up_to)[:, from_mildest]
            self.strengths = np.where(milder > 0, np.log1p(rows / milder), np.inf)[:, from_mildest]

    def log_entry(self, states: np.ndarray) -> float:
        rows, child = np.append(self._starts[:-1] + states[self.parents], -1), states[self.child]
        return float(self.kept[rows, child].sum() + _log_reached(self.strengths[rows, child].sum()))

    def tables(self, possible: Sequence[np.ndarray], sizes: list[int]) -> Tables:
        """The bound, given which states of each variable are possible. Hidden variables are added to `sizes`."""
        free, leak, kept, extras = self._parts(possible)
        chosen = [np.flatnonzero(possible[parent]) for parent in self.parents]
        tables: Tables = [([self.child], kept)]
        tables += [([self.parents[i], self.child], self.kept[self._starts[i] : self._starts[i + 1]]) for i in free]
        active = [i for i in free if extras[i][chosen[i]][:, possible[self.child]].any()]
        if math.prod(len(extras[i]) for i in active) * len(leak) <= MOST_TABULATED or not active:
            total = leak
            for i in active:
                total = total[..., None, :] + extras[i]
            return [*tables, ([*(self.parents[i] for i in active), self.child], _log_reached(total))]
        hidden = range(len(sizes), len(sizes) + len(active) + 1)
        sizes += [4] * len(hidden)
        last, later = np.full((4, len(leak)), -np.inf), np.zeros(len(leak))
        last[_NONE], last[_ONLY], last[_SEVERAL] = _log_reached(leak), 0.0, 0.0
        tables += [([hidden[0]], np.where(np.arange(4) == _NONE, 0.0, -np.inf)), ([hidden[-1], self.child], last)]
        for place, i in reversed(list(enumerate(active))):
            tables.append(([*hidden[place : place + 2], self.parents[i], self.child], _link(extras[i], leak, later)))
            later = later + extras[i][chosen[i]].max(axis=0)
        return tables

    def loosest_parent(self, possible: Sequence[np.ndarray], states: np.ndarray) -> tuple[float, int]:
        """About how far the chain overrates an assignment, and an active parent to branch on, or (0, -1) if exact."""
        free, leak, _, extras = self._parts(possible)
        child = states[self.child]
        active = [i for i in free if extras[i][states[self.parents[i]], child] > 0]
        if len(active) < 2:
            return 0.0, -1
        own = [extras[i][states[self.parents[i]], child] for i in active]
        most = own[0] + sum(extras[i][possible[self.parents[i]], child].max() for i in free if i > active[0])
        excess = _log_reached(leak[child] + most) - _log_reached(leak[child] + sum(own))
        return float(excess), self.parents[active[int(np.argmax(own))]]

    def _parts(self, possible: Sequence[np.ndarray]) -> tuple[list[int], np.ndarray, np.ndarray, list[np.ndarray]]:
        """Which parents are free; the strength and `kept` that all assignments have; each parent's extra strengths."""
        is_possible = np.concatenate([*(possible[parent] for parent in self.parents), [True]])
        counts = np.add.reduceat(is_possible, self._starts, dtype=np.int64)
        least = np.minimum.reduceat(np.where(is_possible[:, None], self.strengths, np.inf), self._starts)
        leak, lengths = least.sum(axis=0), np.diff(self._starts, append=len(is_possible))
        with np.errstate(invalid="ignore"):
            extras = np.where(is_possible[:, None] & (leak < np.inf), self.strengths - least.repeat(lengths, 0), 0.0)
        kept = self.kept[is_possible & (counts == 1).repeat(lengths)].sum(axis=0)
        return np.flatnonzero(counts > 1).tolist(), leak, kept, np.split(extras, self._starts[1:])


def _log_reached(strength: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(-np.expm1(-strength))  # type: ignore[no-any-return]


def _link(extra: np.ndarray, leak: np.ndarray, later: np.ndarray) -> np.ndarray:
    """A table over the count before a parent, the count after it, the parent and the child."""
    link = np.full((4, 4, *extra.shape), -np.inf)
    if_active, if_idle = np.where(extra > 0, 0.0, -np.inf), np.where(extra > 0, -np.inf, 0.0)
    link[_NONE, _NONE] = link[_ONLY, _ONLY] = link[_FIRST, _FIRST] = if_idle
    link[_NONE, _ONLY] = if_active + _log_reached(leak + extra)
    link[_NONE, _FIRST] = if_active + _log_reached(leak + extra + later)
    link[_FIRST, _SEVERAL], link[_SEVERAL, _SEVERAL] = if_active, 0.0
    return link
