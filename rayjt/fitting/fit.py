"""`rayjt.fit`: read the cases, set up the E-step, and climb from each start."""

import logging
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from rayjt import jit
from rayjt.fitting.cases import CaseStore
from rayjt.fitting.checkpoint import FitCheckpoint, model_digest
from rayjt.fitting.em import ExpectationMaximisation
from rayjt.fitting.expectation import Expectation
from rayjt.fitting.gaps import Gaps
from rayjt.fitting.graphs import GivenStates, Graph
from rayjt.fitting.markov import QuasiNewton
from rayjt.fitting.parameters import FITTED, NO_DATA, Parameters
from rayjt.fitting.reading import Dataset, Reading
from rayjt.fitting.result import Fit
from rayjt.fitting.runs import Method, Run
from rayjt.fitting.starts import all_starts, own_start
from rayjt.fitting.weights import RowWeights
from rayjt.fitting.workforce import Workforce
from rayjt.formats.atomic import AnyPath
from rayjt.inference.options import Options, as_names
from rayjt.inference.predict.columns import first_few
from rayjt.model.errors import InputError, warn_about_input
from rayjt.model.network import Model
from rayjt.plan.reduce.barren import needed_factors
from rayjt.plan.reduce.factor_graph import factor_graph
from rayjt.report.progress import Progress


def fit(
    model: Model | Mapping[str, Sequence[str]] | Sequence[tuple[str, str]],
    data: Any,
    *,
    prior: float = 1.0,
    max_iterations: int = 1000,
    tolerance: float = 1e-8,
    restarts: int | None = None,
    seed: int | None = 0,
    fixed: Iterable[str | int] = (),
    states: GivenStates | None = None,
    weights: RowWeights = None,
    ignore: Iterable[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    checkpoint: AnyPath | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    ray: str | None = None,
    max_hours: float = 24.0,
    progress: Progress | None = None,
) -> Fit:
    """Fit the tables of a model, or of a graph `{child: [parents]}`, to a data frame or a file of cases.

    Cells may be empty, and a variable with no column is latent. `prior` is the pseudo-count that each row of a table
    shares evenly; 0 gives maximum likelihood. The fit starts from the model's tables, and has converged once it gains
    less than `tolerance` nats a case. `restarts` adds random starts, and the best is kept.

    `fixed` names tables to hold. `states` gives a graph's variables their states, or a number of them, in place of
    those in the data. `weights` is a column's name, or a number for each row. `ignore` names columns to leave out.
    A fit resumes from its `checkpoint`. The other options are those of `Calibrator` and its `predict_file`.

    >>> import pyarrow
    >>> days = pyarrow.table({"rain": ["yes", "yes", "no", "no"], "wet": ["yes", "yes", "no", "yes"]})
    >>> fitted = fit({"wet": ["rain"]}, days, prior=0)
    >>> fitted.model.factors[0].table.tolist(), fitted.converged
    ([[0.5, 0.5], [0.0, 1.0]], True)
    """
    _check_numbers(Real, prior=prior, tolerance=tolerance)
    _check_numbers(Integral, max_iterations=max_iterations, restarts=restarts or 0, seed=seed or 0)
    options = Options.parse(workers=workers, memory=memory, ray=ray, max_hours=max_hours, progress=progress)
    given = _model_or_graph(model, states)
    named = given if isinstance(given, Model) else given.skeleton
    reading = Reading(named, given.states, weights, list(as_names(ignore, "ignore")), encoding, sheet)
    held = _fixed_tables(given, fixed)
    saved = FitCheckpoint(checkpoint, [data] if isinstance(data, str | os.PathLike) else [])
    with ExitStack() as stack:
        workforce = Workforce(options, stack)
        store = stack.enter_context(closing(CaseStore(workforce.store_bytes)))
        cases = Dataset(data, reading, workforce.pool(is_compiled=True), store, workforce.progress)
        start = given if isinstance(given, Model) else given.model(cases.found, workforce.memory)
        parameters, gaps, latent = _layout(start, held, cases)
        if prior:
            _note_logical_tables(parameters)
        expectation = Expectation(cases, gaps, parameters.support, workforce, stack)
        problem = {"model": model_digest(parameters), "data": cases.digest, "columns": cases.variables}
        settings = {"fixed tables": held, "prior": prior, "tolerance": tolerance, "restarts": restarts, "seed": seed}
        runs = saved.resume({**problem, **settings})
        if not runs:
            own = own_start(parameters, expectation, cases)
            runs = [Run(values) for values in all_starts(parameters, own, latent, restarts, seed)]
        method: Method
        if start.directed:
            method = ExpectationMaximisation(parameters, expectation, prior, tolerance * cases.weight)
        else:
            method = QuasiNewton(parameters, expectation, prior, cases.weight, tolerance, options, stack)
        _climb(method, runs, int(max_iterations), saved, workforce.progress)
    return Fit(parameters, cases, runs, method.name, float(prior))


def _check_numbers(kind: type, **numbers: Any) -> None:
    for name, number in numbers.items():
        if not (isinstance(number, kind) and 0 <= number < math.inf):  # type: ignore[operator]
            wanted = "a whole number" if kind is Integral else "a number"
            raise InputError(f"{name} must be {wanted} that is not negative, not {number!r}.")


def _model_or_graph(model: Any, states: GivenStates | None) -> Model | Graph:
    if not isinstance(model, Model):
        return Graph(model, states or {})
    if states:
        raise InputError("States are given only with a graph: a model has its own.")
    return model


def _fixed_tables(model: Model | Graph, fixed: Any) -> list[int]:
    keys = [fixed] if isinstance(fixed, Integral) else list(as_names(fixed, "fixed"))
    if isinstance(model, Model):
        return sorted(model.deterministic.union(map(model.factor_number, keys)))
    if keys:
        raise InputError("A graph has no tables to hold fixed. Give a model.")
    return []


def _layout(model: Model, fixed: Sequence[int], data: Dataset) -> tuple[Parameters, Gaps, set[int]]:
    """What is to be fitted, what must be inferred, and the latent variables that bear on the data."""
    arrays, numbers = model.arrays, [model.index[variable] for variable in data.variables]
    columns = {variable: column for column, variable in enumerate(numbers) if data.is_observed[column]}
    if not columns:
        raise InputError(f"{data.source} has nothing to fit to: every cell of the model's variables is empty.")
    bears_on_data, variables = np.ones(arrays.factor_count, bool), set(range(len(model.states)))
    if model.directed and len(columns) < len(variables):
        with jit.small_job():
            bears_on_data = needed_factors(factor_graph(arrays), np.array(list(columns)), np.full(len(variables), -1))
        variables = set(arrays.scopes[arrays.scope_start[1:] - 1][bears_on_data].tolist())
    parameters = Parameters(model, fixed, bears_on_data)
    if unfitted := [arrays.scope(f)[-1] for f, role in enumerate(parameters.roles) if role == NO_DATA]:
        names = first_few(model.variables[variable] for variable in unfitted)
        warn_about_input(f"Not fitted, since the data have neither them nor any descendant: {names}.")
    latent = variables - columns.keys()
    variables.update(variable for table in parameters.informed_tables for variable in table.scope)
    uncertain = [v for v in sorted(variables) if v not in columns or data.gaps[columns[v]] > 0]
    return parameters, Gaps(parameters.parts, parameters.informed_tables, columns, uncertain), latent


def _note_logical_tables(parameters: Parameters) -> None:
    """Most formats cannot say that a table is a function, which the prior would blur."""
    model, logical = parameters.model, np.flatnonzero(parameters.is_logical).tolist()
    scopes = (model.arrays.scope(factor) for factor in logical if parameters.roles[factor] == FITTED)
    children = [scope[-1] for scope in scopes if len(scope) > 1 and model.arrays.cardinalities[scope[-1]] > 1]
    if model.directed and children:
        logging.getLogger("rayjt").info(
            "Fitted like any other, though they hold only 0 and 1: the tables of %s. --fixed would keep them.",
            first_few(model.variables[child] for child in children),
        )


def _climb(method: Method, runs: list[Run], max_iterations: int, saved: FitCheckpoint, progress: Progress) -> None:
    """Take each of `runs` as far as it may go, in place. What is done is saved, whatever ends the work."""

    def show(number: int, done: int, total: int) -> None:
        start = f"start {number + 1} of {len(runs)}, " if len(runs) > 1 else ""
        progress(f"{start}iteration {len(runs[number].history)}", done, total)

    def keep(number: int, run: Run) -> None:
        show(number, 1, 1)
        runs[number] = run
        saved.save_if_due(runs)

    try:
        for number, run in enumerate(runs):
            method.climb(run, max_iterations, partial(show, number), partial(keep, number))
    finally:
        saved.save(runs)
