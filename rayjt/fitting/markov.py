"""L-BFGS for a Markov network, on the logarithms of its entries.

The gradient is the cases' counts less those that the model expects, which one calibration gives. The prior is a number
of imaginary cases, drawn from the model with all its free entries at one.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing

import numpy as np

from rayjt.fitting.expectation import Expectation
from rayjt.fitting.parameters import Parameters
from rayjt.fitting.parts import network_of, tables_of
from rayjt.fitting.runs import Run, Show
from rayjt.inference.options import Options
from rayjt.inference.pipeline import Pipeline
from rayjt.inference.queries.counts import counts_query

#: One iteration of L-BFGS may gain little though much is left, so it must gain this many times less than a cycle of EM.
_STRICTNESS = 1000
#: How many past steps shape the next.
_MEMORY = 30
#: The curvature in an entry's logarithm is about its frequency, which is taken to be no less than this.
_LEAST_FREQUENCY = 1e-3
#: An entry stays this far above underflow, since a zero could make a case impossible.
_LEAST_LOG = -600.0


class QuasiNewton:
    """`weight` is that of all the cases, and `tolerance` is in nats a case."""

    name = "L-BFGS"

    def __init__(
        self,
        parameters: Parameters,
        expectation: Expectation,
        prior: float,
        weight: float,
        tolerance: float,
        options: Options,
        stack: ExitStack,
    ) -> None:
        self._parameters, self._expectation = parameters, expectation
        self._prior, self._weight, self._tolerance = prior, weight, tolerance
        parts, places = parameters.parts, np.arange(len(parameters.free))
        self._entries = np.concatenate([places[:0], *(places[table.entries] for table in parts.tables)])
        tables = [parameters.support[table.entries] for table in parts.tables]
        self._pipeline = Pipeline(network_of(parts.sizes, [table.scope for table in parts.tables], tables), options)
        stack.enter_context(closing(self._pipeline.engine))
        self._query = counts_query(self._pipeline.model.arrays)
        self._pseudo_counts = prior * parameters.free * self._calibrated(parameters.support)[0]

    def climb(self, run: Run, max_iterations: int, show: Show, keep: Callable[[Run], None]) -> None:
        from scipy.optimize import minimize

        free, cases = self._parameters.free, self._weight + self._prior
        if not run.history:
            keep(run := self._moved(run, run.values, show)[0]._replace(converged=not free.any()))
        if run.converged or run.iterations >= max_iterations:
            return
        origin, tried = np.log(run.values[free]), run
        scales = ((run.counts + self._pseudo_counts)[free] / cases + _LEAST_FREQUENCY) ** -0.5

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal tried
            tried, gradient = self._moved(run, self._values(origin + scales * point), show)
            return -tried.history[-1] / cases, -scales * gradient[free] / cases

        def accept(_: np.ndarray) -> None:
            nonlocal run
            gain = (tried.history[-1] - run.history[-1]) / cases
            keep(run := tried._replace(converged=gain < self._tolerance / _STRICTNESS))
            if run.converged or run.iterations >= max_iterations:
                raise StopIteration

        limits = {"maxcor": _MEMORY, "ftol": 0, "gtol": 0, "maxiter": max_iterations + 1, "maxfun": math.inf}
        result = minimize(loss, np.zeros(len(origin)), jac=True, method="L-BFGS-B", callback=accept, options=limits)
        if not run.converged and run.iterations < max_iterations:
            # No step gains any more. With a curvature of about one, this is what the gradient still promises.
            keep(run._replace(converged=bool(np.sum(result.jac**2) / 2 <= self._tolerance)))

    def _values(self, free_logs: np.ndarray) -> np.ndarray:
        """Each table has a largest entry of one."""
        free, values = self._parameters.free, self._parameters.support.copy()
        logs = np.full(len(free), -np.inf)
        logs[free] = free_logs
        values[free] = np.exp(np.maximum(free_logs - self._parameters.over_rows(np.maximum, logs)[free], _LEAST_LOG))
        return values

    def _moved(self, run: Run, values: np.ndarray, show: Show) -> tuple[Run, np.ndarray]:
        """The run at other values, and the objective's gradient there."""
        (counts, log_total), (beliefs, log_z) = self._expectation(values, show), self._calibrated(values)
        free, log_likelihood = self._parameters.free, log_total - self._weight * log_z
        log_prior = float(np.sum(self._pseudo_counts[free] * np.log(values[free]))) - self._prior * log_z
        gradient = counts + self._pseudo_counts - (self._weight + self._prior) * beliefs
        return Run(values, counts, log_likelihood, (*run.history, log_likelihood + log_prior)), gradient

    def _calibrated(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """Each entry's probability with nothing observed, and ln Z."""
        model, beliefs = self._pipeline.model, np.zeros(len(values))
        tables = tables_of(model, values[self._entries], range(model.arrays.factor_count))
        pipeline = self._pipeline.with_model(model.with_tables(tables))
        result = pipeline.run(self._query, pipeline.findings(None))
        beliefs[self._entries] = result.values
        return beliefs, result.log_total
