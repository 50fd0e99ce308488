"""The joint posterior of any variables, whether or not they share a clique."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rayjt.inference.joint_table import Joint, labelled
from rayjt.inference.options import distinct_numbers
from rayjt.inference.pipeline import Pipeline
from rayjt.model.errors import InputError
from rayjt.plan.lower.steps import FORWARD
from rayjt.plan.query import Findings, Query

#: An entry of a joint is held several times over: as a table of ones, its gradient, offsets, and the result.
_BYTES_AN_ENTRY = 64
#: NumPy's limit.
_MOST_AXES = 64


def joint(pipeline: Pipeline, findings: Findings, variables: Any, more: Sequence[str] = ()) -> Joint:
    """`variables` is a list of them, or else the first, and then `more` has the rest."""
    model = pipeline.model
    scope = distinct_numbers(model, (variables, *more) if more else variables, "The joint")
    if not scope:
        raise InputError("A joint needs at least one variable.")
    shape = _checked_shape(pipeline, scope)
    query = Query(scopes=(scope,), wanted=scope)
    table = _by_conditioning(pipeline, query, findings, shape)
    table = pipeline.run(query, findings).values if table is None else table
    return labelled(table.reshape(shape), model.variables, model.states, scope)


def _checked_shape(pipeline: Pipeline, scope: Sequence[int]) -> tuple[int, ...]:
    """The shape of a belief over these variables. Raises `TooLarge` if it would not fit."""
    shape = tuple(map(pipeline.planner.factors.cardinalities.item, scope))
    needed = _BYTES_AN_ENTRY * math.prod(map(float, shape)) if len(shape) <= _MOST_AXES else math.inf
    pipeline.check_fits(needed, f"A joint over these {len(shape)} variables")
    return shape


def _by_conditioning(pipeline: Pipeline, query: Query, findings: Findings, shape: tuple[int, ...]) -> np.ndarray | None:
    """The probability of each assignment with the evidence, if that is quicker than making a plan for this joint."""
    variables = np.array(query.wanted)
    if findings.weights or not pipeline.is_compiled or max(findings.states.take(variables).tolist()) >= 0:
        return None
    plan = pipeline.planner.plan_for_conditioning(query, math.prod(shape), findings.states)
    if plan is None:
        return None
    logs = pipeline.run_cases(plan, FORWARD, findings, variables, _assignments(shape))[0]
    peak = np.maximum.reduce(logs)
    if not peak > -math.inf:  # Impossible evidence, or a NaN for possible underflow: the engine tells which.
        return None
    table = np.exp(logs - peak)
    return np.divide(table, np.add.reduce(table), out=table)  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=64)
def _assignments(shape: tuple[int, ...]) -> np.ndarray:
    return np.array(np.unravel_index(np.arange(math.prod(shape)), shape), np.int32)
