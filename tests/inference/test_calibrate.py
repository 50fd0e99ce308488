import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rayjt
from rayjt import Calibrator, Model
from tests.oracle import Enumeration, possible_cases, random_evidence, random_model


@pytest.mark.parametrize("placement", ["packed", "clique"])
def test_random_models_agree_with_enumeration(placement):
    for model, evidence, truth in possible_cases(range(60)):
        truth.check(Calibrator(model, ray="off", placement=placement).calibrate(evidence))


@pytest.mark.parametrize("placement", ["packed", "clique"])
@pytest.mark.parametrize("spread", [40, 200, 400])
def test_entries_far_beyond_the_range_of_floats_keep_their_relative_accuracy(spread, placement):
    for model, evidence, truth in possible_cases(range(30), spread=spread, zeros=0.05):
        truth.check(Calibrator(model, ray="off", placement=placement).calibrate(evidence))


def test_tiled_steps_agree_with_enumeration():
    for model, evidence, truth in possible_cases(range(10), variables=7, most_states=11, zeros=0.01):
        truth.check(Calibrator(model).calibrate(evidence))


@pytest.mark.parametrize("seed", range(6))
def test_every_kind_of_reused_plan_stays_right(seed):
    """Enough calls that plans for the values, for the set and for any evidence all get made and used."""
    model, random = random_model(seed, variables=8, zeros=0.3), np.random.default_rng(seed)
    calibrator, truths, refused = Calibrator(model), {}, 0
    for call in range(600):
        observed = ["v1", "v5"] if call % 3 else [v for v in model.states if random.random() < 0.25]
        evidence = {v: model.states[v][random.integers(len(model.states[v]))] for v in observed}
        key = tuple(evidence.items())
        truth = truths[key] = truths.get(key) or Enumeration(model, evidence)
        if truth.is_possible:
            posterior = calibrator.calibrate(evidence)
            assert posterior.log_evidence == pytest.approx(truth.log_evidence, abs=1e-11)
            if call % 10 == 0:
                truth.check(posterior)
                assert calibrator.mpe(evidence).log_probability == pytest.approx(truth.logs.max(), abs=1e-11)
        else:
            refused += 1
            with pytest.raises(rayjt.ImpossibleEvidence):
                calibrator.calibrate(evidence)
    assert refused < 600


def test_a_state_that_dies_out_from_both_ends_can_still_win():
    """Messages from either end underflow for `b` before they meet the evidence for it in the middle."""
    votes = [[1, 1e-2]] * 200 + [[1e-2, 1]] * 401 + [[1, 1e-2]] * 200
    names = [f"x{n}" for n in range(len(votes))]
    factors = [((name,), vote) for name, vote in zip(names, votes)] + [
        (pair, np.eye(2)) for pair in itertools.pairwise(names)
    ]
    posterior = Calibrator(Model.markov(dict.fromkeys(names, ("a", "b")), factors)).calibrate()
    assert posterior["x0"]["b"] == pytest.approx(1 / 1.01, abs=1e-10)
    assert posterior.log_evidence == pytest.approx(400 * math.log(1e-2) + math.log(1.01), rel=1e-12)


def test_asia_gives_the_published_values():
    """Lauritzen and Spiegelhalter (1988): the prior of dyspnoea, and a dyspnoeic patient who has been to Asia."""
    calibrator = Calibrator(rayjt.load("example:asia"))
    assert calibrator.calibrate()["dysp"]["yes"] == pytest.approx(0.4360, abs=5e-5)
    posterior = calibrator.calibrate({"asia": "yes", "dysp": "yes"})
    assert [posterior[v]["yes"] for v in ("tub", "lung", "bronc")] == pytest.approx([0.088, 0.100, 0.811], abs=5e-4)


def test_a_posterior_outlives_later_calls_and_its_calibrator():
    model, first, truth = next(possible_cases([3]))
    with Calibrator(model) as calibrator:
        evidence = dict(first)
        posterior = calibrator.calibrate(evidence)
        evidence.clear()
        calibrator.calibrate({})
    truth.check(posterior)
    np.testing.assert_allclose(posterior.joint("v0", "v8"), truth.joint("v0", "v8"), atol=1e-12)
    belief = posterior.tree.belief(0)
    np.testing.assert_allclose(belief.table, truth.joint(*belief.variables), atol=1e-12)
    with pytest.raises(ValueError, match="read-only"):
        posterior.marginals["v0"][0] = 2


def test_a_posterior_can_be_pickled():
    model, evidence, truth = next(possible_cases([3]))
    posterior = pickle.loads(pickle.dumps(Calibrator(model, progress=lambda *_: None).calibrate(evidence)))
    truth.check(posterior)
    np.testing.assert_allclose(posterior.joint("v0", "v8"), truth.joint("v0", "v8"), atol=1e-12)


def test_threads_can_share_a_calibrator():
    model = random_model(5, zeros=0)
    cases = [random_evidence(model, seed) for seed in range(20)]
    truths, calibrator = [Enumeration(model, case) for case in cases], Calibrator(model)
    possible = [number for number, truth in enumerate(truths) if truth.is_possible] * 30
    with ThreadPoolExecutor(4) as threads:
        posteriors = list(threads.map(lambda number: calibrator.calibrate(cases[number]), possible))
    for number, posterior in zip(possible, posteriors):
        truths[number].check(posterior)


def test_the_same_calls_give_the_same_tree():
    model = rayjt.load("example:grid-12")
    assert Calibrator(model).plan().cliques == Calibrator(pickle.loads(pickle.dumps(model))).plan().cliques


def test_a_long_chain_and_a_wide_star():
    step, count = np.array([[0.9, 0.1], [0.2, 0.8]]), 5000
    chain = {f"x{n}": ([f"x{n - 1}"], step) for n in range(1, count)} | {"x0": ([], [1, 0])}
    posterior = Calibrator(Model.bayesian(dict.fromkeys(chain, 2), chain)).calibrate({f"x{count - 1}": "1"})
    assert posterior.log_evidence == pytest.approx(math.log(1 / 3))
    star = {f"x{n}": (["x0"], step) for n in range(1, count)} | {"x0": ([], [0.5, 0.5])}
    posterior = Calibrator(Model.bayesian(dict.fromkeys(star, 2), star)).calibrate(
        {f"x{n}": "1" for n in range(2, count)}
    )
    assert posterior["x1"]["1"] == pytest.approx(0.8)
    assert posterior.log_evidence == pytest.approx(math.log(0.5) + (count - 2) * math.log(0.8))


@pytest.mark.parametrize(
    ("evidence", "words"),
    [
        ({"smok": "yes"}, "Unknown variable 'smok'. Did you mean 'smoke'"),
        ({"smoke": "yess"}, "Unknown state 'yess' of 'smoke'. Did you mean 'yes'"),
        ({"smoke": 0}, "Unknown state 0"),
        ({"smoke": [0.5, 0.3, 0.2]}, "each of the 2 states"),
        ({"smoke": {"yes": -1}}, "smoke=yes"),
        ({"smoke": {"yes": math.nan}}, "finite"),
        ({"smoke": {"yes": math.inf}}, "finite"),
        ({"smoke": {"maybe": 1}}, "Unknown state 'maybe'"),
        (["smoke"], "maps variables to states"),
    ],
)
def test_bad_evidence_is_named(evidence, words):
    with pytest.raises(rayjt.InputError, match=words):
        Calibrator(rayjt.load("example:asia")).calibrate(evidence)


def test_impossible_evidence_names_the_conflict():
    calibrator = Calibrator(rayjt.load("example:asia"))
    with pytest.raises(rayjt.ImpossibleEvidence, match="zero to tub=yes, either=no together"):
        calibrator.calibrate({"smoke": "yes", "tub": "yes", "either": "no"})
    with pytest.raises(rayjt.ImpossibleEvidence, match="every weight of 'smoke' is 0"):
        calibrator.calibrate({"smoke": {}})


@pytest.mark.parametrize(
    "options",
    [{"workers": 0}, {"memory": "lots"}, {"placement": "tree"}, {"effort": -1}, {"max_hours": 0}, {"order": ["smoke"]}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(rayjt.InputError):
        Calibrator(rayjt.load("example:asia"), **options)
