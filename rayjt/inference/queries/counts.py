"""Expected counts: the posterior over each factor's variables, which is what EM adds up over its cases."""

import math
from itertools import pairwise

from rayjt.inference.pipeline import Pipeline
from rayjt.model.arrays import Arrays
from rayjt.model.factors import Factor
from rayjt.plan.query import Findings, Query

#: Each entry of a gate's counts is held as a joint's is, and again in the steps that join it to the gate's chain.
_BYTES_AN_ENTRY = 80


def counts_query(arrays: Arrays) -> Query:
    """The belief over each factor's variables. In a model without gates, these lie as the entries do."""
    numbers, bounds = arrays.scopes.tolist(), pairwise(arrays.scope_start.tolist())
    return Query(scopes=tuple(tuple(numbers[start:stop]) for start, stop in bounds))


def expected_counts(pipeline: Pipeline, findings: Findings) -> tuple[Factor, ...]:
    model, arrays = pipeline.model, pipeline.model.arrays
    if arrays.gates:
        _check_gates(pipeline)
    result = pipeline.run(counts_query(arrays), findings)
    sizes, bounds = arrays.cardinalities.tolist(), pairwise(result.plan.graph.outputs.base.tolist())
    return tuple(
        Factor(factor.variables, result.values[start:stop].reshape([sizes[model.index[v]] for v in factor.variables]))
        for factor, (start, stop) in zip(model.factors, bounds)
    )


def _check_gates(pipeline: Pipeline) -> None:
    """A gate's counts are a full table, which the model never needed."""
    model, arrays = pipeline.model, pipeline.model.arrays
    entries = {gate: math.prod(map(float, arrays.cardinalities[arrays.scope(gate)])) for gate in arrays.gates}
    *parents, child = arrays.scope(max(entries, key=entries.__getitem__)).tolist()
    others = ", with those of the other gates" if len(entries) > 1 else ""
    what = f"The counts of the gate {model.variables[child]!r}, a full table over its {len(parents)} parents{others},"
    pipeline.check_fits(_BYTES_AN_ENTRY * sum(entries.values()), what)
