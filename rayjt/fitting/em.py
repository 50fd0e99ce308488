"""EM for a Bayesian network. With complete cases its first iteration gives the counts, and is its last.

It climbs the log-likelihood plus `pseudo-count * ln(entry)` for each entry. Where it is slow, every third iteration
leaps ahead along the curve of the last steps (SQUAREM), unless that would lower the objective.
"""

from collections.abc import Callable

import numpy as np

from rayjt.fitting.expectation import Expectation
from rayjt.fitting.parameters import Parameters
from rayjt.fitting.runs import Run, Show

#: Early steps turn too much to be extrapolated, so the first iterations are those of textbook EM.
_PLAIN_ITERATIONS = 20
#: A leap follows two plain steps. Convergence is judged over as many iterations, since a plain one alone gains little.
_CYCLE = 3
#: The factor by which the longest leap grows after a success, and shrinks after a failure.
_REACH_FACTOR = 4.0


class ExpectationMaximisation:
    """A run has converged once a cycle gains less than `least_gain`."""

    def __init__(self, parameters: Parameters, expectation: Expectation, prior: float, least_gain: float) -> None:
        self.name = "EM" if expectation.infers else "counts"
        self._parameters, self._expectation, self._least_gain = parameters, expectation, least_gain
        self._pseudo_counts = prior * parameters.normalised(parameters.support, np.zeros(len(parameters.free)))
        self._with_prior = np.flatnonzero(self._pseudo_counts)

    def climb(self, run: Run, max_iterations: int, show: Show, keep: Callable[[Run], None]) -> None:
        if not run.history:
            keep(run := self._moved(run, run.values, show))
        stepped = self._maximised(run)
        while not run.converged and run.iterations < max_iterations:
            is_leap = run.iterations >= _PLAIN_ITERATIONS and run.iterations % _CYCLE == 0
            run = self._leapt(run, stepped, show) if is_leap else self._moved(run, stepped, show)
            stepped, gain = self._maximised(run), run.history[-1] - run.history[-1 - _CYCLE :][0]
            keep(run := run._replace(converged=gain < self._least_gain or np.array_equal(stepped, run.values)))

    def _maximised(self, run: Run) -> np.ndarray:
        """The M-step."""
        return self._parameters.normalised(run.counts + self._pseudo_counts, run.values)

    def _moved(self, run: Run, values: np.ndarray, show: Show) -> Run:
        counts, log_likelihood = self._expectation(values, show)
        with np.errstate(divide="ignore"):
            log_prior = float(np.sum(self._pseudo_counts[self._with_prior] * np.log(values[self._with_prior])))
        history = (*run.history, log_likelihood + log_prior)
        return Run(values, counts, log_likelihood, history, False, run.values, run.reach)

    def _leapt(self, run: Run, stepped: np.ndarray, show: Show) -> Run:
        """It extrapolates the entries' square roots, so that any leap lands on distributions."""
        first, second, third = np.sqrt([run.previous, run.values, stepped])
        step, bend = second - first, third - 2 * second + first
        with np.errstate(divide="ignore", invalid="ignore"):
            length = min(float(np.sqrt(np.sum(step * step) / np.sum(bend * bend))), run.reach)
        if length > 1:
            roots = first + 2 * length * step + length**2 * bend
            leapt = self._moved(run, self._parameters.normalised(roots**2, stepped), show)
            if leapt.history[-1] >= run.history[-1]:
                return leapt._replace(reach=run.reach * _REACH_FACTOR) if length == run.reach else leapt
            run = run._replace(reach=max(length / _REACH_FACTOR, _REACH_FACTOR))
        return self._moved(run, stepped, show)
