"""Cases to fit to, and the steps of a fit by enumeration. None of it shares code with `rayjt.fit`."""

import itertools

import numpy as np
import pandas as pd

import rayjt
from tests.oracle import Enumeration


def sampled(model, rows, missing=0.0, seed=0, columns=None):
    """A frame drawn from the whole joint table, with a share of its cells empty."""
    random, joint = np.random.default_rng(seed), Enumeration(model).posterior
    codes = np.unravel_index(random.choice(joint.size, rows, p=joint.ravel()), joint.shape)
    frame = pd.DataFrame({v: np.array(states, object)[c] for (v, states), c in zip(model.states.items(), codes)})
    return frame.mask(random.random(frame.shape) < missing)[columns or list(frame)]


def expected(model, frame, weights=None):
    """The cases' weighted posteriors over all the variables, summed, and their log-likelihood."""
    truth = Enumeration(model)
    counts, log_likelihood = np.zeros(truth.posterior.shape), 0.0
    for row, weight in zip(frame.to_dict("records"), np.ones(len(frame)) if weights is None else weights):
        part = tuple(slice(None) if pd.isna(row.get(v)) else s.index(row[v]) for v, s in model.states.items())
        log_total = np.logaddexp.reduce(truth.logs[part], axis=None)
        counts[part] += weight * np.exp(truth.logs[part] - log_total)
        log_likelihood += weight * (log_total - truth.log_evidence)
    return counts, log_likelihood


def margin(model, joint, variables):
    return np.einsum(joint, range(joint.ndim), [model.index[variable] for variable in variables])


def em_step(model, frame, prior, weights=None, fixed=()):
    joint, tables = expected(model, frame, weights)[0], {}
    for factor in model.factors:
        counts = margin(model, joint, factor.variables)
        if factor.gate:
            tables[factor.variables[-1]] = _gate_step(factor.gate, counts, prior)
        else:
            tables[factor.variables[-1]] = _rows(counts + prior / counts.shape[-1], factor.table)
    return model.with_tables({child: table for child, table in tables.items() if child not in fixed})


def _rows(counts, otherwise):
    sums = counts.sum(axis=-1, keepdims=True)
    return np.where(sums > 0, counts / np.where(sums > 0, sums, 1), otherwise)


def _gate_step(gate, counts, prior):
    """Share each entry's count among the proposals that would have led to it."""
    parts, winner, table = [*gate.causes, gate.leak[None]], max if gate.last_wins else min, gate.table()
    proposed = [prior * (part > 0) / (part > 0).sum(axis=-1, keepdims=True) for part in parts]
    for given in np.ndindex(counts.shape[:-1]):
        for proposals in itertools.product(range(len(gate.leak)), repeat=len(parts)):
            places, entry = list(zip((*given, 0), proposals)), (*given, winner(proposals))
            if chance := np.prod([part[place] for part, place in zip(parts, places)]):
                for own, place in zip(proposed, places):
                    own[place] += counts[entry] * chance / table[entry]
    *causes, leak = map(_rows, proposed, parts)
    return rayjt.NoisyMax(causes, leak[0], last_wins=gate.last_wins)


def assert_same_tables(one, other, tolerance=1e-10):
    assert dict(one.states) == dict(other.states)
    for mine, theirs in zip(one.factors, other.factors, strict=True):
        assert (mine.variables, mine.gate is None) == (theirs.variables, theirs.gate is None)
        np.testing.assert_allclose(mine.table, theirs.table, rtol=0, atol=tolerance, err_msg=str(mine.variables))
