import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rayjt
from rayjt import Calibrator, Factor, Model, NoisyMax
from tests.oracle import Enumeration, check_queries, gated_model, possible_cases

FLU, COLD, LEAK = [[0.8, 0.2], [0, 1]], [[0.3, 0.7], [0, 1]], [0.01, 0.99]
BACKWARDS = pd.DataFrame([[1, 0], [0.2, 0.8]], index=["no", "yes"], columns=["no", "yes"])


def fever(gate, parents=("flu", "cold")):
    tables = {"flu": ([], [0.1, 0.9]), "cold": ([], [0.2, 0.8]), "fever": (parents, gate)}
    return Model.bayesian(dict.fromkeys(tables, ("yes", "no")), tables)


def noisy_ors(causes, *families):
    tables = {f"p{n}": ([], [0.01, 0.99]) for n in range(causes)}
    for number, family in enumerate(families):
        tables[f"y{number}"] = [f"p{n}" for n in family], NoisyMax([[[0.5, 0.5], [0, 1]]] * len(family), LEAK)
    return Model.bayesian(dict.fromkeys(tables, ("yes", "no")), tables)


@pytest.mark.parametrize(
    ("causes", "leak"),
    [
        ([BACKWARDS, COLD], LEAK),
        ([BACKWARDS.T.rename_axis(index="fever", columns="flu"), COLD], LEAK),
        ([pl.DataFrame({"flu": ["no", "yes"], "no": [1.0, 0.2], "yes": [0.0, 0.8]}), COLD], LEAK),
        ([[{"no": 0.2, "yes": 0.8}, pd.Series({"no": 1, "yes": 0})], COLD], LEAK),
        ({"cold": COLD, "flu": BACKWARDS}, {"no": 0.99, "yes": 0.01}),
        ([FLU, COLD], pd.Series({"no": 0.99, "yes": 0.01})),
    ],
)
def test_a_gate_is_read_by_its_labels(causes, leak):
    gate, other = NoisyMax(causes, leak), fever(NoisyMax([COLD, COLD], [0.5, 0.5]))
    for model in (fever(gate), other.with_tables({"fever": gate})):
        assert Calibrator(model).calibrate()["fever"]["no"] == pytest.approx(0.99 * 0.92 * 0.94)
    with pytest.raises(rayjt.InputError, match="until it is in a model"):
        gate.table()


@pytest.mark.parametrize(
    ("causes", "leak", "words"),
    [
        ([FLU], LEAK, r"'fever' is a gate with 1 cause, but it needs one for each parent: \['flu', 'cold'\]"),
        ([FLU, [*COLD, [0, 1]]], LEAK, r"cause for 'cold' has shape \(3, 2\), but needs \(2, 2\)"),
        ({"flu": FLU, "cough": COLD}, LEAK, "causes for .*'cough'"),
        ([FLU, COLD], {"yes": 0.01, "nope": 0.99}, "whose leak has the label 'nope'"),
        (BACKWARDS, LEAK, "a list or a dict"),
    ],
)
def test_a_gate_that_does_not_fit_is_refused(causes, leak, words):
    with pytest.raises(rayjt.InputError, match=words):
        fever(NoisyMax(causes, leak))


def test_a_gates_factor_is_a_factor():
    plain, _, factor = fever(NoisyMax([FLU, COLD], LEAK)).factors
    assert isinstance(factor, Factor)
    assert (len(factor), plain.gate, factor[:1]) == (2, None, (("flu", "cold", "fever"),))
    for table in (factor[-1], tuple(factor)[1], factor._asdict()["table"], pickle.loads(pickle.dumps(factor)).table):
        assert table[0, 1, 0] == pytest.approx(0.802)
    assert factor._replace(table=0) == (factor.variables, 0)
    assert factor._replace(variables=tuple("abc")).gate is factor.gate


def test_new_tables_may_be_factors():
    model = fever(NoisyMax([FLU, COLD], LEAK))
    counts = Calibrator(model).expected_counts({"flu": "yes"})
    changed = model.with_tables({0: counts[0], "fever": model.factors[2]})
    assert (changed.factors[0].table.tolist(), changed.factors[2].gate.leak.tolist()) == ([1, 0], LEAK)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda c: c.with_tables({"cold": c.model.factors[0]}), r"needs a Factor over \('cold',\)"),
        (lambda c: c.with_tables([[0.3, 0.7]]), "given as a dict"),
        (lambda c: c.with_tables({0: [0.3, 0.7], "flu": [0.1, 0.9]}), "'flu' is given twice"),
        (lambda c: c.with_tables({True: [0.3, 0.7]}), "not by True"),
        (lambda c: c.calibrate(query=3), "The query must be a list"),
        (lambda c: c.predict(pd.DataFrame({"flu": ["no"]}), query=3), "The query must be a list"),
        (lambda c: c.mpe(query=[["flu"]]), "Unknown variable"),
        (lambda c: Calibrator(c.model, order=3), "order must be a list"),
        (lambda c: NoisyMax([FLU], LEAK, last_wins="no"), "True or False"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(rayjt.InputError, match=words):
        call(Calibrator(fever(NoisyMax([FLU, COLD], LEAK))))


@pytest.mark.parametrize("suffix", ["xdsl", "bif", "net", "rjt"])
def test_a_gate_with_no_parents_is_saved(suffix, tmp_path):
    rayjt.save(fever(NoisyMax([], LEAK), parents=[]), tmp_path / f"model.{suffix}")
    assert Calibrator(rayjt.load(tmp_path / f"model.{suffix}")).calibrate()["fever"]["yes"] == pytest.approx(0.01)


def test_the_tree_across_a_gate_of_forty_parents_has_every_belief():
    model = noisy_ors(40, range(40))
    calibrator = Calibrator(model.with_tables({"y0": NoisyMax([FLU] * 40, LEAK)}), memory="10MB")
    calibrator.calibrate({"y0": "yes"})
    tree = calibrator.with_model(model).calibrate({"y0": "yes"}).tree
    expected = 0.01 * (1 - 0.99 * 0.5 * 0.995**39) / (1 - 0.99 * 0.995**40)
    assert sorted(tree.cliques) == sorted((f"p{n}",) for n in range(40))
    np.testing.assert_allclose([tree.belief(n).table[0] for n in range(40)], expected)


def test_an_order_across_gates_costs_no_more_than_its_own_cliques():
    shuffle = random.Random(0).sample
    model = noisy_ors(12, *(shuffle(range(12), 12) for _ in range(6)))
    calibrator = Calibrator(model, order=[*model.variables[12:], *model.variables[:12]])
    assert calibrator.plan().summary()["largest_table"] <= 2**14
    Enumeration(model, {"y0": "yes"}).check(calibrator.calibrate({"y0": "yes"}))


def test_an_order_keeps_a_very_wide_gate_as_a_chain_beside_narrow_ones():
    shuffle = random.Random(0).sample
    model = noisy_ors(60, *(shuffle(range(12), 12) for _ in range(6)), range(60))
    calibrator = Calibrator(model, order=[*model.variables[60:], *model.variables[:60]])
    assert calibrator.plan().summary()["largest_table"] <= 2**16
    assert calibrator.calibrate()["y6"]["no"] == pytest.approx(0.99 * 0.995**60)


def test_a_likelihood_with_one_possible_state_is_cut_out_and_keeps_its_weight():
    for model, evidence, _ in possible_cases(range(4), gated_model):
        soft = {v: {given: 0.25} if isinstance(given, str) else given for v, given in evidence.items()}
        calibrator, truth = Calibrator(model), Enumeration(model, soft)
        truth.check(calibrator.calibrate(soft))
        check_queries(calibrator, soft, truth, draws=2000)
    wide = Calibrator(noisy_ors(130, range(130)))
    assert wide.plan({"y0": {"no": 0.5}}).reductions["findings cut out"] == 1
    assert wide.calibrate({"y0": {"no": 0.5}}).evidence == {"y0": {"yes": 0, "no": 0.5}}
    assert wide.mpe({"y0": {"no": 0.5}}).log_probability == pytest.approx(np.log(0.5 * 0.99**131))


def test_a_refusal_counts_the_draws_that_were_asked_for():
    with pytest.raises(rayjt.TooLarge, match="10,000,000 draws"):
        Calibrator(rayjt.load("example:asia"), max_hours=1e-6).sample(10**7)


def test_a_hopeless_explanation_names_its_query_or_its_gate():
    leaves = [f"leaf{n}" for n in range(200)]
    star = Model.markov(dict.fromkeys(["hub", *leaves], 2), [(["hub", leaf], [[1, 2], [3, 1]]) for leaf in leaves])
    with pytest.raises(rayjt.TooLarge, match=r"^Marginal MAP of leaf0, .* together\. The search was heading"):
        Calibrator(star).mpe(query=leaves)
    wide = noisy_ors(130, range(130))
    with pytest.raises(rayjt.TooLarge, match="130 parents of the gate 'y0'"):
        Calibrator(wide, order=wide.variables).mpe({"y0": "yes"})


def test_the_counts_of_all_the_gates_share_the_budget():
    with pytest.raises(rayjt.TooLarge, match="gate 'y1', a full table over its 18 parents, with those of the other"):
        Calibrator(noisy_ors(18, range(17), range(18), range(17)), memory="50MB").expected_counts()


def test_such_a_likelihood_is_reduced_as_a_finding_is():
    calibrator = Calibrator(rayjt.load("example:diagnosis-32"))
    hard = {f"finding{number}": "absent" if number > 5 else "present" for number in range(100)}
    found, weighed = map(calibrator.calibrate, (hard, {variable: {state: 0.5} for variable, state in hard.items()}))
    assert weighed.plan.reductions["tables split"]
    assert weighed.log_evidence == pytest.approx(found.log_evidence + 100 * np.log(0.5), abs=1e-9)
    np.testing.assert_allclose(list(weighed.marginals.values()), list(found.marginals.values()), atol=1e-10)
