"""The joint posterior of any variables, whether or not they share a clique."""

import math
from collections.abc import Sequence
from typing import Any

from rayjt.inference.joint_table import Joint, labelled
from rayjt.inference.options import distinct_numbers
from rayjt.inference.pipeline import Pipeline
from rayjt.model.errors import InputError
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
    table = pipeline.unplanned_joint(query, findings, math.prod(shape))
    table = pipeline.run(query, findings).values if table is None else table
    return labelled(table.reshape(shape), model.variables, model.states, scope)


def _checked_shape(pipeline: Pipeline, scope: Sequence[int]) -> tuple[int, ...]:
    """The shape of a belief over these variables. Raises `TooLarge` if it would not fit."""
    shape = tuple(map(pipeline.planner.factors.cardinalities.item, scope))
    needed = _BYTES_AN_ENTRY * math.prod(shape, start=1.0) if len(shape) <= _MOST_AXES else math.inf
    pipeline.check_fits(needed, f"A joint over these {len(shape)} variables")
    return shape
