import numpy as np
import pytest

import rayjt
from rayjt import Calibrator
from tests.corpus import CORPUS, needs_corpus, reference
from tests.oracle import Enumeration, check_queries, possible_cases


@pytest.mark.parametrize("placement", ["packed", "clique"])
@pytest.mark.parametrize("spread", [1, 300])
def test_joints_explanations_and_samples_agree_with_enumeration(spread, placement):
    for model, evidence, truth in possible_cases(range(16), spread=spread):
        check_queries(Calibrator(model, ray="off", placement=placement), evidence, truth)


def test_queries_through_large_steps():
    for model, evidence, truth in possible_cases(range(6), variables=6, most_states=12, zeros=0.01):
        check_queries(Calibrator(model), evidence, truth)


def test_queries_under_a_users_order():
    for model, evidence, truth in possible_cases(range(4)):
        check_queries(Calibrator(model, order=list(model.states)[::-1]), evidence, truth)


@needs_corpus
def test_queries_on_the_traps():
    for path in sorted([*CORPUS.glob("traps/*.bif"), *CORPUS.glob("traps/*.uai")]):
        model = rayjt.load(path)
        for case in (case for case in reference(path) if not case.get("impossible")):
            calibrator, evidence = Calibrator(model), case["evidence"]
            if model.arrays.cardinalities.prod(dtype=float) < 1e6:
                check_queries(calibrator, evidence, Enumeration(model, evidence))
            else:
                samples = calibrator.sample(4000, evidence, seed=0)
                for variable, marginal in case["marginals"].items():
                    shares = [np.mean(samples[variable] == state) for state in marginal]
                    assert shares == pytest.approx(list(marginal.values()), abs=0.04)


def noisy_max(parents):
    """A chain over hidden variables, each the worst effect so far, with the child's first state meaning none."""
    random, states = np.random.default_rng(parents), {"child": 3}
    tables = {"h0": ([], [0.9, 0.07, 0.03])}
    for number in range(1, parents + 1):
        effect = np.vstack(([1, 0, 0], random.dirichlet([1, 1, 1])))
        table = np.zeros((3, 2, 3))
        for before, cause, added in np.ndindex(3, 2, 3):
            table[before, cause, max(before, added)] += effect[cause, added]
        states |= {f"p{number}": 2, f"h{number - 1}": 3}
        tables[f"p{number}"] = [], random.dirichlet([2, 2])
        tables[f"h{number}" if number < parents else "child"] = [f"h{number - 1}", f"p{number}"], table
    return rayjt.Model.bayesian(states, tables, hidden=[f"h{number}" for number in range(parents)])


@pytest.mark.parametrize("evidence", [{}, {"child": "0"}, {"child": "2", "p1": "0"}, {"child": {"1": 3, "2": 1}}])
def test_hidden_variables_are_summed_out_and_never_shown(evidence):
    model = noisy_max(5)
    truth, calibrator = Enumeration(model, evidence), Calibrator(model)
    truth.check(calibrator.calibrate(evidence))
    check_queries(calibrator, evidence, truth)
    assert set().union(*calibrator.calibrate(evidence).tree.cliques) <= set(model.states)


def test_an_explanation_that_needs_a_huge_table_is_refused():
    calibrator = Calibrator(noisy_max(30))
    assert calibrator.mpe({"child": "0"}).assignment["child"] == "0"
    with pytest.raises(rayjt.TooLarge, match="full table"):
        calibrator.mpe({"child": "2"})


def test_a_seed_fixes_the_samples_and_batches_are_the_same_draws():
    calibrator = Calibrator(rayjt.load("example:chain-300"))
    samples = calibrator.sample(9000, seed=4)
    batches = [batch.codes for batch in calibrator.sample_batches(9000, seed=4)]
    assert len(batches) > 1
    np.testing.assert_array_equal(samples.codes, np.hstack(batches))
    assert not np.array_equal(samples.codes, calibrator.sample(9000, seed=5).codes)
    assert len(calibrator.sample(0)) == 0


def test_other_calls_do_not_change_what_a_seed_draws():
    calibrator = Calibrator(rayjt.load("example:grid-12"))
    before = calibrator.sample(50, seed=1).codes
    for _ in range(60):
        calibrator.calibrate()
    np.testing.assert_array_equal(calibrator.sample(50, seed=1).codes, before)


def test_bad_queries_are_refused():
    calibrator = Calibrator(rayjt.load("example:chain-60"))
    names = list(calibrator.model.states)
    with pytest.raises(rayjt.InputError, match="twice"):
        calibrator.calibrate().joint(names[0], names[0])
    with pytest.raises(rayjt.TooLarge, match="joint over these 60"):
        calibrator.calibrate().joint(*names)
    with pytest.raises(rayjt.InputError, match="number of samples"):
        calibrator.sample(-1)
