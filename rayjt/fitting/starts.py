"""The values that a fit starts from: the model's own, made possible and asymmetric where need be, then random ones."""

from collections.abc import Collection

import numpy as np

from rayjt.fitting.expectation import Expectation, Impossible
from rayjt.fitting.parameters import Parameters
from rayjt.fitting.reading import Dataset
from rayjt.fitting.symmetry import symmetries
from rayjt.inference.impossible import impossible
from rayjt.model.errors import ImpossibleEvidence, warn_about_input
from rayjt.plan.query import Findings
from rayjt.plan.reduce.factor_graph import factor_graph
from rayjt.plan.reduce.gates import expand_gates

#: The share of a row that is spread evenly, when its zeros rule out some case.
_SOFTENING = 0.01
#: The spread of the logarithms of the factors by which a symmetric start is shaken.
_SHAKE = 0.5
#: The restarts, unless the user says, when the model's tables give no start for some latent variable.
_BLIND_RESTARTS = 4


def own_start(parameters: Parameters, expectation: Expectation, data: Dataset) -> np.ndarray:
    """The model's values. No case may be impossible under them, as it would then have no say in the fit."""
    values = parameters.parts.values
    if not parameters.model.directed:
        even = values
    else:
        even = parameters.normalised(parameters.support, values)
        values = values if parameters.model.is_normalised else parameters.normalised(values, even)
    if not (cases := expectation.impossible(values)):
        return values
    if for_good := cases if even is values else expectation.impossible(even):
        raise ImpossibleEvidence(
            f"{_counted(for_good, data)} impossible under any fit. {_cause(for_good, parameters, data)}\n"
            "Zeros stay in fixed tables, in gates and in Markov networks. Correct the cases, or raise that zero."
        )
    warn_about_input(
        f"{_counted(cases, data)} impossible under the starting tables. So that every case counts, their zeros were "
        "raised. To hold a table as it is, use --fixed (fixed= in Python)."
    )
    has_zero = parameters.over_rows(np.logical_or, parameters.free & (values == 0))
    return np.where(has_zero, (1 - _SOFTENING) * values + _SOFTENING * even, values)


def all_starts(
    parameters: Parameters, own: np.ndarray, latent: Collection[int], restarts: int | None, seed: int | None
) -> list[np.ndarray]:
    """`own`, shaken where it is symmetric, and then the restarts. Those that the user asks for redraw the tables around
    every `latent` variable, or all tables if there is none; the default ones redraw only what `own` leaves blank."""
    random, (blank, tied) = np.random.default_rng(seed), symmetries(parameters, own, latent)
    shaken = _around(parameters, blank | tied) * np.exp(_SHAKE * random.standard_normal(len(own)))
    starts = [parameters.normalised(own * shaken, own)]
    if restarts is None:
        redrawn = _around(parameters, blank)
        restarts = _BLIND_RESTARTS if redrawn.any() else 0
    else:
        redrawn = _around(parameters, latent) if latent else parameters.free
    for _ in range(restarts):
        starts.append(parameters.normalised(redrawn * random.exponential(size=len(own)), own))
    return starts


def _around(parameters: Parameters, variables: Collection[int]) -> np.ndarray:
    """The free values of the factors that hold any of these variables."""
    arrays, chosen = parameters.model.arrays, np.zeros(len(parameters.free), bool)
    owners = np.arange(arrays.factor_count).repeat(np.diff(arrays.scope_start))
    for factor in np.unique(owners[np.isin(arrays.scopes, list(variables))]):
        chosen[arrays.table_start[factor] : arrays.table_start[factor + 1]] = True
    return chosen & parameters.free


def _counted(cases: Impossible, data: Dataset) -> str:
    if data.weight == data.rows and cases.weight == 1:
        return f"{data.source}: row {cases.row + 1:,} of the cases is"
    return f"{data.source}: {cases.weight:,.10g} of {data.weight:,.10g} cases, the first in row {cases.row + 1:,}, are"


def _cause(cases: Impossible, parameters: Parameters, data: Dataset) -> str:
    """Which of the first case's cells conflict."""
    model = parameters.model
    tables = expand_gates(model.arrays._replace(values=parameters.support[: len(model.arrays.values)])).arrays
    states = np.full(len(tables.cardinalities), -1)
    states[[model.index[variable] for variable in data.variables]] = cases.codes
    return str(impossible(model, factor_graph(tables), Findings(states, {})))
