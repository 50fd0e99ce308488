"""Which variable to branch on: one with wide tables, a close runner-up, and a record of lowering the bound."""

import math

import numpy as np

from rayjt.inference.bounds.dual import Links
from rayjt.inference.bounds.problem import Problem
from rayjt.jit import entry

#: Before a branch has been seen, it is taken to close this share of the gap.
_FIRST_GUESS = 0.3
#: A runner-up is close if it is behind by less than this share of the gap.
_CLOSE = 0.1
#: A wider gap, or none for want of an assignment, counts as this one.
_WIDEST_GAP = 10.0


class PseudoCosts:
    """The share of the gap that branches have closed. Branch 2v rules a state of variable v out; 2v + 1 fixes it."""

    def __init__(self, closed: np.ndarray, counts: np.ndarray) -> None:
        self._closed, self._counts = closed, counts
        #: What has been noted since this was made.
        self.news: list[tuple[int, float]] = []

    @classmethod
    def unknown(cls, variables: int) -> "PseudoCosts":
        return cls(np.full(2 * variables, _FIRST_GUESS), np.ones(2 * variables))

    @property
    def sums(self) -> tuple[np.ndarray, np.ndarray]:
        """What the constructor takes."""
        return self._closed, self._counts

    def copy(self) -> "PseudoCosts":
        return PseudoCosts(self._closed.copy(), self._counts.copy())

    def note(self, branch: int, fall: float, gap: float) -> None:
        gap = min(gap, _WIDEST_GAP)
        self.news.append((branch, min(max(fall, 0.0), gap) / gap))
        self.learn(self.news[-1:])

    def learn(self, news: list[tuple[int, float]]) -> None:
        for branch, share in news:
            self._closed[branch] += share
            self._counts[branch] += 1

    def choose(self, problem: Problem, links: Links, names: np.ndarray, gap: float) -> tuple[int, int]:
        """A variable of a node's problem, and its best state. `names` gives their numbers in the whole problem."""
        return _choose(problem, links, names, self._closed, self._counts, _CLOSE * min(gap, _WIDEST_GAP))


@entry
def _choose(
    problem: Problem, links: Links, names: np.ndarray, closed: np.ndarray, counts: np.ndarray, close: float
) -> tuple[int, int]:
    best, choice = -1.0, (0, 0)
    for variable in range(len(problem.sizes)):
        first, top, second, bits = problem.state_start[variable], 0, -np.inf, 0.0
        for state in range(1, problem.sizes[variable]):
            second = max(second, min(links.beliefs[first + state], links.beliefs[first + top]))
            if links.beliefs[first + state] > links.beliefs[first + top]:
                top = state
        for table in links.tables[links.start[variable] : links.start[variable + 1]]:
            bits += math.log2((problem.table_start[table + 1] - problem.table_start[table]) / problem.sizes[variable])
        branch = 2 * names[variable]
        score = (
            bits / (1 - second / close) * closed[branch] * closed[branch + 1] / (counts[branch] * counts[branch + 1])
        )
        if second > -np.inf and score > best:
            best, choice = score, (variable, top)
    return choice
