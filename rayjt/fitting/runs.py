"""The climb from one start, as plain values that a checkpoint can hold."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

#: Told how many of a pass's cases are done, and how many there are.
Show = Callable[[int, int], None]


class Run(NamedTuple):
    """`counts` and `log_likelihood` are those under `values`. `history` has the objective at the start and after each
    iteration, and is empty until the start has been scored."""

    values: np.ndarray
    counts: np.ndarray = np.empty(0)
    log_likelihood: float = -np.inf
    history: tuple[float, ...] = ()
    converged: bool = False
    #: For EM's leaps: the values before these, and the longest leap to try.
    previous: np.ndarray = np.empty(0)
    reach: float = 4.0

    @property
    def iterations(self) -> int:
        return max(len(self.history) - 1, 0)


class Method(Protocol):
    name: str

    def climb(self, run: Run, max_iterations: int, show: Show, keep: Callable[[Run], None]) -> None:
        """Go on until the run converges or has had its iterations, and pass each new state of it to `keep`."""
