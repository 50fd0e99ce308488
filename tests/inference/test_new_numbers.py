import pickle
import tracemalloc

import numpy as np
import pytest

import rayjt
from rayjt import Calibrator
from tests.oracle import Enumeration, gated_model, possible_cases, random_evidence, random_model

ASIA = rayjt.load("example:asia")


def redrawn(factor, random, zeros):
    """Other numbers of the same shape, whose rows sum to one."""

    def rows(shape):
        entries = random.random(shape) * (random.random(shape) >= zeros)
        entries[..., 0] += entries.sum(axis=-1) == 0
        return entries / entries.sum(axis=-1, keepdims=True)

    if gate := getattr(factor, "gate", None):
        return rayjt.NoisyMax([rows(c.shape) for c in gate.causes], rows(gate.leak.shape), last_wins=gate.last_wins)
    return rows(factor.table.shape) if factor.variables else random.random()


@pytest.mark.parametrize("make", [random_model, gated_model])
def test_a_chain_of_new_numbers_agrees_with_enumeration(make):
    for seed, (model, evidence, _) in enumerate(possible_cases(range(4), make)):
        calibrator, random = Calibrator(model), np.random.default_rng(seed)
        for call in range(12):
            places = random.choice(len(model.factors), 3, replace=False).tolist()
            calibrator = calibrator.with_tables({n: redrawn(model.factors[n], random, call % 3 / 5) for n in places})
            case = evidence if call % 2 else random_evidence(model, call)
            truth = Enumeration(calibrator.model, case)
            if truth.is_possible:
                truth.check(calibrator.calibrate(case))
                assert calibrator.mpe(case).log_probability == pytest.approx(truth.logs.max(), abs=1e-10)
            else:
                with pytest.raises(rayjt.ImpossibleEvidence):
                    calibrator.calibrate(case)


def test_the_first_calibrator_and_its_model_are_unchanged():
    calibrator = Calibrator(ASIA)
    before = calibrator.calibrate()
    assert calibrator.with_tables({"smoke": [1, 0]}).calibrate()["lung"]["yes"] == pytest.approx(0.1)
    assert calibrator.calibrate()["lung"] == before["lung"] == pytest.approx({"yes": 0.055, "no": 0.945})
    assert ASIA.factors[2].table.tolist() == [0.5, 0.5]


def test_the_parents_cannot_be_changed_and_do_not_stop_pickling():
    with pytest.raises(TypeError):
        ASIA.parents["lung"] = ()
    assert pickle.loads(pickle.dumps(ASIA)).parents["lung"] == ("smoke",)


def test_a_model_of_other_shapes_or_labels_is_planned_anew():
    calibrator = Calibrator(ASIA)
    calibrator.calibrate({"smoke": "yes"})
    flipped = rayjt.Model.bayesian(
        {v: ("no", "yes") for v in ASIA.states}, {v[-1]: (v[:-1], t) for v, t in ASIA.factors}
    )
    for model in (flipped, random_model(3)):
        evidence = {model.variables[2]: model.states[model.variables[2]][0]}
        Enumeration(model, evidence).check(calibrator.with_model(model).calibrate(evidence))


def test_tables_that_no_longer_sum_to_one_are_not_left_out_of_a_query():
    calibrator = Calibrator(ASIA)
    calibrator.calibrate(query=["smoke"])
    tables = [(v, t * [[3], [1]] if v[-1] == "bronc" else t) for v, t in ASIA.factors]
    heavier = calibrator.with_model(rayjt.Model(ASIA.states, tables, directed=True))
    assert heavier.calibrate(query=["smoke"])["smoke"]["yes"] == pytest.approx(0.75)


def test_a_gate_can_replace_a_table_and_rows_are_rescaled_as_when_built():
    gate = rayjt.NoisyMax([[[1, 0], [0, 1]]] * 2, [0, 1])
    model = ASIA.with_tables({"either": gate}).with_tables({"smoke": [0.4999, 0.4999]})
    np.testing.assert_array_equal(model.factors[5].table, ASIA.factors[5].table)
    assert Calibrator(model).calibrate().log_evidence == pytest.approx(0, abs=1e-15)


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"smok": [1, 0]}, "Did you mean 'smoke'"),
        ({8: [1, 0]}, "from 0 to 7"),
        ({"smoke": [1, 0, 0]}, "has shape"),
        ({"smoke": [0.5, 0.2]}, "'smoke' sums to 0.7"),
        ({"smoke": [1.5, -0.5]}, "negative"),
        ({"smoke": [np.nan, 1]}, "NaN"),
        ({"lung": rayjt.NoisyMax([[[0.5, 0.5], [0.3, 0.3]]], [0, 1])}, r"sums to 0.6 in the row \(smoke=no\)"),
        ({"lung": rayjt.NoisyMax([[[0.5, 0.5], [0, 1]]], [-1, 2])}, r"at \(the leak, lung=yes\)"),
    ],
)
def test_bad_tables_are_named(tables, words):
    with pytest.raises(rayjt.InputError, match=words):
        ASIA.with_tables(tables)


def test_evidence_goes_by_the_new_models_display_names():
    calibrator = Calibrator(ASIA.with_annotations(display_names={"tub": "Ill"}))
    other = calibrator.with_model(ASIA.with_annotations(display_names={"lung": "Ill"}))
    assert other.calibrate({"Ill": "yes"}).evidence == {"lung": "yes"}


def test_a_posterior_does_not_keep_its_calibrators_copy_of_the_tables():
    model = rayjt.Model.markov({"a": 300, "b": 300}, [(("a", "b"), np.ones((300, 300)))])
    calibrator = Calibrator(model)
    calibrator.calibrate({"a": "0"})
    tracemalloc.start()
    posteriors = [calibrator.with_model(model).calibrate({"a": "0"}) for _ in range(5)]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < model.arrays.values.nbytes
    assert posteriors[0].joint("b") == pytest.approx(np.full(300, 1 / 300))
