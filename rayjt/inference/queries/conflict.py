"""How far the findings speak against each other (Jensen and others 1990)."""

import math

import numpy as np

from rayjt.inference.pipeline import Pipeline
from rayjt.inference.queries.marginals import marginals_query
from rayjt.plan.query import Findings

#: A smaller marginal may be overstated, where a total never is.
_LEAST_TRUSTED = 1e-190


def conflict(pipeline: Pipeline, findings: Findings, log_evidence: float) -> float:
    """ln of the product of the findings' probabilities over their joint one."""
    likelihoods, nothing = findings.likelihoods(pipeline.planner.factors.cardinalities), pipeline.findings(None)
    if len(likelihoods) < 2:
        return 0.0
    priors = pipeline.run(marginals_query(list(likelihoods)), nothing)
    weights, starts = np.concatenate(list(likelihoods.values())), priors.plan.graph.outputs.base[:-1]
    chances = np.add.reduceat(priors.values * weights, starts)
    is_trusted = chances > _LEAST_TRUSTED * np.maximum.reduceat(weights, starts)
    # In a Markov network, totals have to be divided by the one without evidence.
    total = priors.log_total - log_evidence
    for variable, chance, trusted in zip(likelihoods, chances.tolist(), is_trusted.tolist()):
        if trusted:
            total += math.log(chance)
        else:
            alone = Findings(nothing.states, {variable: likelihoods[variable]})
            total += pipeline.run(marginals_query([variable]), alone).log_total - priors.log_total
    return float(total)
