"""Derivatives of P(target's state, evidence) by the entries of every table, from one pass for each state."""

from collections.abc import Iterator

from rayjt.inference.pipeline import Pipeline
from rayjt.plan.query import Findings, Goal, Query
from rayjt.runtime.result import Result


def derivatives_by_state(
    pipeline: Pipeline, findings: Findings, target: int, log_evidence: float
) -> Iterator[tuple[int, Result]]:
    """They are divided by P(evidence). A state of probability zero has them too, unless the target's own finding rules
    it out. Tables that cannot affect the target are not in the results' graph."""
    observed, plan = findings.states[target], None
    states = range(pipeline.planner.factors.cardinalities[target]) if observed < 0 else [observed]
    query = Query(Goal.DERIVATIVES, scopes=(), wanted=(target,), log_unit=log_evidence, passes=len(states))
    for state in states:
        # A plan for derivatives assumes no zeros, so it serves any state of the variables that it cut out.
        result = pipeline.run(query, findings.fixing(target, state), plan)
        plan = result.plan
        yield state, result
