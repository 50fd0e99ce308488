"""Markov networks: at the optimum, the model expects the counts that the cases have."""

import numpy as np
import pandas as pd
import pytest

import rayjt
from rayjt import Model
from tests.fitting.textbook import expected, margin, sampled
from tests.oracle import Enumeration, random_model


@pytest.mark.parametrize(("seed", "missing", "prior"), [(0, 0, 0), (2, 0, 3), (2, 0.2, 1), (6, 0.3, 0)])
def test_the_fitted_marginals_are_those_of_the_cases(seed, missing, prior):
    model = random_model(seed, variables=6, most_states=3, zeros=0.1)
    frame = sampled(model, 400, missing, seed)
    flat = model.with_tables({n: 1.0 * (factor.table > 0) for n, factor in enumerate(model.factors)})
    fitted = rayjt.fit(flat, frame, prior=prior)
    assert fitted.converged and fitted.method == "L-BFGS" and np.diff(fitted.history).min() > -1e-9
    counts, log_likelihood = expected(fitted.model, frame)
    assert fitted.log_likelihood == pytest.approx(log_likelihood, rel=1e-10)
    target = (counts + prior * Enumeration(flat).posterior) / (400 + prior)
    for (variables, table), before in zip(fitted.model.factors, model.factors):
        found = Enumeration(fitted.model).joint(*variables)
        np.testing.assert_allclose(found, margin(model, target, variables), atol=2e-5)
        assert np.array_equal(table == 0, before.table == 0)


def test_a_fixed_factor_stays_and_the_others_make_up_for_it():
    model = Model.markov({"a": 2, "b": 2}, [(["a"], [5, 1]), (["a", "b"], np.ones((2, 2)))])
    frame = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [1, 2, 3, 4]})
    fitted = rayjt.fit(model, frame, prior=0, fixed=[0], weights="n")
    assert fitted.model.factors[0].table.tolist() == [5, 1]
    np.testing.assert_allclose(Enumeration(fitted.model).posterior, [[0.1, 0.2], [0.3, 0.4]], atol=1e-6)
    assert not rayjt.fit(model, frame, weights="n", max_iterations=1).converged
    assert rayjt.fit(model, frame, fixed=[0, 1]).log_likelihood == pytest.approx(2 * np.log(5 / 144))


def test_a_latent_variable_is_found_from_a_flat_start():
    def star(table):
        return Model.markov(dict.fromkeys("habcd", 2), [(["h", leaf], table) for leaf in "abcd"])

    frame = sampled(star([[6, 1], [1, 6]]), 500, columns=list("abcd"))
    fitted = rayjt.fit(star(np.ones((2, 2))), frame, restarts=0)
    assert fitted.converged and fitted.log_likelihood > expected(star([[6, 1], [1, 6]]), frame)[1]


def test_a_case_that_a_zero_forbids_is_refused():
    model = Model.markov({"a": 2, "b": 2}, [(["a", "b"], [[1, 0], [1, 1]])])
    with pytest.raises(rayjt.ImpossibleEvidence, match=r"row 2 of the cases.*a=0, b=1"):
        rayjt.fit(model, pd.DataFrame({"a": [0, 0], "b": [0, 1]}))
