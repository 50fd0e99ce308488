"""The reductions by numbers, alone and together, on small models that are made to use them."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import rayjt
from rayjt import Calibrator, Model
from rayjt.kernel import pairs
from rayjt.kernel.elements import LANES
from rayjt.plan import cache, costs, forms, grouping, several_trees
from rayjt.plan.divide.candidates import candidates
from rayjt.plan.divide.slicing import resliced
from rayjt.plan.reduce.by_numbers.factorise import REDUCTIONS
from tests.corpus import CORPUS, needs_corpus, reference
from tests.oracle import Enumeration, check_queries, gated_model, possible_cases, random_evidence, random_model


@pytest.fixture
def always(monkeypatch):
    """Prefer any forest to a plain plan, however cheap."""
    monkeypatch.setattr(costs, "dear_seconds", lambda *_: -1.0)
    monkeypatch.setattr(several_trees, "_GAIN", 1e-30)
    monkeypatch.setattr(forms, "_narrowings", lambda _: 1e-9)


@pytest.fixture
def several(always, monkeypatch):
    """Prefer two trees to one, with every reduction."""
    monkeypatch.setattr(grouping, "_GAIN_OF_SEVERAL", 1e-9)
    monkeypatch.setattr(grouping, "_HALVING_SHARE", 1e9)


@pytest.fixture
def signed(always, monkeypatch):
    """Prefer signed forms, where there are gates."""
    monkeypatch.setattr(forms, "_narrowings", lambda _: 0)


@pytest.fixture(params=[False, True], ids=["whole", "sliced"])
def sliced(request, signed, monkeypatch):
    """Once with signed trees whole, and once in more slices than two vectors hold."""
    if request.param:
        monkeypatch.setattr(several_trees, "slice_signed", lambda tree, *_: finely_sliced(tree))
    return request.param


def finely_sliced(subtree):
    while subtree.slices <= 2 * LANES and len((choices := candidates(subtree)).variables):
        subtree = resliced(subtree, (*subtree.sliced, int(choices.variables[np.argmin(choices.memory)])))
    return subtree


def structured_model(seed, miss=0.0, spread=1.0):
    """Tables that are products, ties, barren, idle or blind to some states; or that miss being so by `miss`."""
    random = np.random.default_rng([seed, 3])
    sizes = {f"v{n}": int(random.integers(2, 4)) for n in range(9)} | {"leaf": 3, "twig": 2, "blind": 4}
    names = list(sizes)[:9]

    def table(*scope):
        return np.exp(-spread * random.exponential(size=[sizes[variable] for variable in scope]))

    def some(count):
        return random.permutation(names)[:count].tolist()

    a, b, c, d = some(4)
    factors = [(pair, table(*pair)) for pair in (some(2) for _ in range(5))]
    factors.append(([a, c, b, d], np.einsum("ab,cd->acbd", table(a, b), table(c, d))))
    a, b, c = some(3)
    factors.append(([a, b, c], table(a, c)[:, None].repeat(sizes[b], axis=1)))
    a, b = sorted(some(2), key=sizes.get)
    factors.append(([a, b], table(a, b) * np.eye(sizes[b])[random.permutation(sizes[b])[: sizes[a]]]))
    for a, b in (some(2), some(2)):
        factors.append(([a, "blind", b], table(a, "blind", b)[:, [0, 1, 0, 1]] * table("blind")[:, None]))
    for family in ([*some(3), "twig"], ["twig", *some(1), "leaf"]):
        factors.append((family, (rows := table(*family)) / rows.sum(axis=-1, keepdims=True)))
    missed = [(scope, t * (1 + miss * random.random(t.shape)) + miss * (t == 0)) for scope, t in factors]
    return Model.markov(sizes, missed)


def reductions_on(models, draws=2000, **options):
    """Checks every query, and returns how often each reduction served a calibration."""
    total = dict.fromkeys([*REDUCTIONS, "gates in signed form", "trees"], 0)
    for model, evidence, truth in models:
        calibrator = Calibrator(model, ray="off", **options)
        posterior = calibrator.calibrate(evidence)
        truth.check(posterior)
        check_queries(calibrator, evidence, truth, draws)
        counts = posterior.plan.reductions | {"trees": posterior.plan.summary()["trees"] - 1}
        total = {name: count + counts.get(name, 0) for name, count in total.items()}
    return total


@pytest.mark.parametrize("name", [name for name in REDUCTIONS if name != "idle axes"])
def test_each_reduction_alone(always, monkeypatch, name):
    monkeypatch.setattr(forms, "ALLOWED", np.array([other == name for other in REDUCTIONS]))
    used = reductions_on(possible_cases(range(4), structured_model))
    expected = {name, "idle axes"} if name == "tables split" else {name}
    assert {other for other in REDUCTIONS if used[other]} == expected


@pytest.mark.parametrize("spread", [1, 30, 100])
def test_all_together_in_several_trees(several, spread):
    used = reductions_on(possible_cases(range(8), structured_model, spread=spread))
    assert used["trees"]
    assert all(used[name] for name in REDUCTIONS) or spread > 1


def test_structure_that_misses_by_a_millionth_is_left_alone(several):
    model = structured_model(0, miss=1e-6)
    used = reductions_on([(model, {}, Enumeration(model)), *possible_cases(range(4), structured_model, miss=1e-6)])
    assert used["variables summed out"]
    assert used["barren variables"] == used["tables split"] == used["tied variables"] == 0


@pytest.mark.parametrize("spread", [1, 300])
@pytest.mark.parametrize("make", [random_model, gated_model])
def test_random_models(several, make, spread):
    assert reductions_on(possible_cases(range(6), make, spread=spread))["trees"]


def test_a_forest_keeps_to_a_budget(several):
    assert reductions_on(possible_cases(range(3), variables=11, zeros=0), memory=9000, workers=2)["trees"]


@pytest.mark.parametrize("spread", [1, 10])
def test_signed_forms(sliced, spread):
    assert reductions_on(possible_cases(range(6), gated_model, spread=spread))["gates in signed form"]


def or_chains(seed, miss=0.0):
    """Gates as Promedas has them: a Markov network with a small table for each link, its axes in any order."""
    random, sizes, factors = np.random.default_rng(seed), {f"d{n}": 2 for n in range(5)}, []
    factors += [([disease], random.dirichlet([1, 5])[::-1]) for disease in sizes]
    for finding in "abc":
        leak = 10.0 ** -random.integers(1, 9)
        sizes[f"{finding}0"] = 2
        factors.append(([f"{finding}0"], np.array([1 - leak, leak])))
        for link, disease in enumerate(random.permutation(5)[:3], 1):
            strength, axes = random.random(), random.permutation(3)
            table = np.array([[[1, 0], [1 - strength, strength]], [[miss, 1], [0, 1 - miss]]])
            sizes[f"{finding}{link}"], scope = 2, np.array([f"{finding}{link - 1}", f"d{disease}", f"{finding}{link}"])
            factors.append((scope[axes].tolist(), table.transpose(axes)))
    return Model.markov(sizes, factors)


@pytest.mark.parametrize("miss", [0, 1e-6])
def test_chains_are_recognised_by_their_numbers(signed, miss):
    evidence = {"a3": "1", "b3": "1", "c3": "1"}
    for seed in range(6):
        model = or_chains(seed, miss)
        truth, calibrator = Enumeration(model, evidence), Calibrator(model)
        posterior = calibrator.calibrate(evidence, ["d0", "d3", "b2"])
        truth.check(posterior)
        truth.check(calibrator.calibrate(evidence))
        np.testing.assert_allclose(calibrator.joint(["a1", "d2"], evidence), truth.joint("a1", "d2"), rtol=1e-9)
        assert ("gates in signed form" in posterior.plan.reductions) == (not miss)


def test_a_marginal_of_the_core_is_not_tied_away_in_one_of_several_trees(several, signed):
    """The gate of y does not sum to one, so y stays in the core. It passes its level on to u, and also to v."""
    random = np.random.default_rng(0)

    def gate(passes_on):
        first, second, third = ([1, spared] for spared in random.random(3) * [not passes_on, 1, 1])
        absent = np.einsum("a,b,c->abc", first, second, third)
        return np.stack([absent, 1 - absent], axis=-1)

    gates = [([*"abcy"], 2 * gate(False)), ([*"yabu"], gate(True)), ([*"ybcv"], gate(True))]
    model = Model.markov(dict.fromkeys("abcyuv", 2), [*(([cause], random.random(2)) for cause in "abc"), *gates])
    posterior = Calibrator(model, workers=1).calibrate()
    assert posterior.plan.summary()["trees"] == 2 and posterior.plan.reductions["gates in signed form"]
    Enumeration(model).check(posterior)


def test_cached_plans_and_forests_stay_right_as_evidence_and_numbers_change(several, monkeypatch):
    monkeypatch.setattr(cache, "_FIRST_GUESS", 30)  # So that plans for sets are made too.
    calibrator, random = Calibrator(structured_model(1)), np.random.default_rng(0)
    for call in range(60):
        if call % 20 == 19:
            calibrator = calibrator.with_tables({5: random.random(calibrator.model.factors[5].table.shape)})
        evidence = random_evidence(calibrator.model, call % 7) | {"v0": {"0": 1, "1": 1 + call % 2}}
        truth = Enumeration(calibrator.model, evidence)
        if truth.is_possible:
            truth.check(calibrator.calibrate(evidence))
        else:
            with pytest.raises(rayjt.ImpossibleEvidence):
                calibrator.calibrate(evidence)


def test_findings_that_only_a_reduction_shows_to_be_impossible(always):
    unequal = [(pair, 1 - np.eye(2)) for pair in itertools.combinations("abc", 2)]
    calibrator = Calibrator(Model.markov(dict.fromkeys("abc", 2), unequal))
    for ask in (calibrator.calibrate, calibrator.plan, lambda: calibrator.sample(1)):
        with pytest.raises(rayjt.ImpossibleEvidence):
            ask()


def rare_findings(rarity):
    """Four diseases and four findings, all present. The signed form cancels about four times the rarity's digits."""
    random = np.random.default_rng(0)
    priors, strengths = rarity * random.random(4), rarity**0.75 * random.random((4, 4))
    tables = {f"d{d}": ([], [priors[d], 1 - priors[d]]) for d in range(4)}
    for f in range(4):
        causes = [[[strength, 1 - strength], [0, 1]] for strength in strengths[f]]
        tables[f"f{f}"] = list(tables)[:4], rayjt.NoisyMax(causes, [rarity, 1 - rarity])
    weights = {}
    for case in itertools.product([1, 0], repeat=4):
        weight = math.prod(Fraction(p) if has else 1 - Fraction(p) for p, has in zip(priors, case))
        for row in strengths:
            weight *= 1 - (1 - Fraction(rarity)) * math.prod(1 - Fraction(s) for s, has in zip(row, case) if has)
        weights[case] = weight
    return Model.bayesian(dict.fromkeys(tables, ("yes", "no")), tables), weights


@pytest.mark.parametrize(("rarity", "stays_signed"), [(1e-2, True), (3e-4, True), (1e-7, False), (1e-30, False)])
def test_cancellation_against_exact_fractions(sliced, rarity, stays_signed):
    model, weights = rare_findings(rarity)
    posterior, total = Calibrator(model).calibrate({f"f{f}": "yes" for f in range(4)}), sum(weights.values())
    assert ("gates in signed form" in posterior.plan.reductions) == stays_signed
    assert (posterior.plan.summary()["slices"] > 1) == (sliced and stays_signed)
    assert posterior.log_evidence == pytest.approx(math.log(total), abs=1e-10)
    for disease in range(4):
        exact = sum(weight for case, weight in weights.items() if case[disease]) / total
        assert posterior[f"d{disease}"]["yes"] == pytest.approx(float(exact), rel=1e-9, abs=0)


def shared_causes(findings, diseases=40, parents=20):
    """A noisy-or network with every finding present, and its diseases' marginals by Quickscore."""
    random = np.random.default_rng(0)
    priors, strengths = random.uniform(0.1, 0.3, diseases), random.uniform(0.1, 0.9, (findings, diseases))
    strengths *= random.permuted(np.tile(np.arange(diseases) < parents, (findings, 1)), axis=1)
    tables = {f"d{d}": ([], [prior, 1 - prior]) for d, prior in enumerate(priors)}
    signs, spared = np.ones(1), np.ones((1, diseases))
    for f, row in enumerate(strengths):
        gate = rayjt.NoisyMax([[[strength, 1 - strength], [0, 1]] for strength in row[row > 0]], [0.1, 0.9])
        tables[f"f{f}"] = [f"d{d}" for d in np.flatnonzero(row)], gate
        signs, spared = np.append(signs, -0.9 * signs), np.vstack((spared, spared * (1 - row)))
    terms = 1 - priors + priors * spared
    weights = signs * terms.prod(axis=1)
    model = Model.bayesian(dict.fromkeys(tables, ("yes", "no")), tables)
    return model, {f"f{f}": "yes" for f in range(findings)}, weights @ (priors * spared / terms) / weights.sum()


def test_a_signed_form_is_sliced_into_the_budget():
    model, evidence, expected = shared_causes(15)
    posterior = Calibrator(model, ray="off", memory="4MB").calibrate(evidence)
    summary = posterior.plan.summary()
    assert posterior.plan.reductions["gates in signed form"] == 15
    assert summary["slices"] > LANES and summary["peak_bytes"] <= 4e6
    np.testing.assert_allclose([posterior[f"d{d}"]["yes"] for d in range(40)], expected, rtol=1e-9)


def test_a_signed_form_that_no_slices_fit_gives_way_to_chains_or_is_refused(signed, monkeypatch):
    monkeypatch.setattr(costs, "SIGNED_ENTRY_BYTES", 1e9)
    model, evidence, expected = shared_causes(5)
    posterior = Calibrator(model, ray="off", memory="4MB").calibrate(evidence)
    assert "gates in signed form" not in posterior.plan.reductions
    assert posterior["d0"]["yes"] == pytest.approx(expected[0], rel=1e-9)
    monkeypatch.setattr(cache, "_opened", lambda *_: (math.inf, None))  # The chains' tree is hopeless.
    with pytest.raises(rayjt.TooLarge, match=r"signed form the job needs .* budget of 4 MB .* Raise --memory"):
        Calibrator(model, ray="off", memory="4MB").calibrate(evidence)


def test_a_forest_on_ray_actors(several):
    model, evidence, truth = next(possible_cases([2], structured_model))
    with Calibrator(model, ray="local", workers=2) as calibrator:
        posterior = calibrator.calibrate(evidence)
        check_queries(calibrator, evidence, truth, 2000)
    truth.check(posterior)
    assert (posterior.run.engine, posterior.plan.summary()["trees"] > 1) == ("ray", True)


def test_pairs_hold_over_a_hundred_bits():
    random = np.random.default_rng(0)
    for a, b, a_low, b_low in (random.normal(size=(200, 4)) * [1, 1, 1e-17, 1e-17]).tolist():
        x, y, parts = Fraction(a) + Fraction(a * a_low), Fraction(b) + Fraction(b * b_low), (a, a * a_low, b, b * b_low)
        for operation, exact, size in ((pairs.add, x + y, abs(x) + abs(y)), (pairs.multiply, x * y, abs(x * y))):
            assert abs(sum(map(Fraction, operation(*parts))) - exact) <= pairs.PAIR_ROUNDING * size
        assert abs(sum(map(Fraction, pairs.divide(*parts))) / (x / y) - 1) <= pairs.PAIR_ROUNDING


@needs_corpus
@pytest.mark.parametrize("path", sorted(CORPUS.glob("wide/[Pc]*.uai.gz")), ids=lambda path: path.name)
def test_recorded_answers_of_wide_models(path):
    (case,) = reference(path)
    posterior = Calibrator(rayjt.load(path), ray="off", max_hours=0.01).calibrate(case["evidence"])
    assert posterior.log_evidence == pytest.approx(case["log_evidence"], rel=1e-9)
    for variable, marginal in case.get("marginals", {}).items():
        assert posterior[variable] == pytest.approx(marginal, abs=1e-9)
    assert all(marginal.sum() == pytest.approx(1) for marginal in posterior.marginals.values())


def test_a_wide_network_is_sampled_forward_and_its_priors_take_several_trees():
    model = rayjt.load("example:diagnosis-48")
    calibrator = Calibrator(model, max_hours=0.01)
    prior, samples = calibrator.calibrate(), calibrator.sample(20_000, seed=0)
    priors = {factor.variables[0]: factor.table for factor in model.factors[:48]}
    assert prior.plan.summary()["trees"] > 1
    for (*parents, finding), table in model.factors[48:]:
        for parent in parents:
            table = np.tensordot(priors[parent], table, axes=1)
        np.testing.assert_allclose(prior.marginals[finding], table, rtol=1e-12)
        assert np.mean(samples[finding] == "present") == pytest.approx(table[0], abs=0.02)


def test_the_tree_of_a_posterior_from_a_forest_is_the_models_own(several):
    model, evidence, truth = next(possible_cases([2], structured_model))
    posterior = Calibrator(model).calibrate(evidence)
    assert posterior.run.cliques == len(posterior.plan.to_dict()["tree"])
    assert sorted(posterior.plan.order) == sorted(model.variables)
    for clique, variables in enumerate(posterior.tree.cliques):
        np.testing.assert_allclose(posterior.tree.belief(clique).table, truth.joint(*variables), atol=1e-12)


def test_the_order_of_a_gates_parents_does_not_change_the_plan():
    def posterior(arrange):
        random = np.random.default_rng(0)
        tables = {f"d{d}": ([], [0.01, 0.99]) for d in range(40)}
        for f in range(6):
            causes = arrange(zip(random.choice(40, 20, replace=False).tolist(), random.random(20)))
            gate = rayjt.NoisyMax([[[strength, 1 - strength], [0, 1]] for _, strength in causes], [0.01, 0.99])
            tables[f"f{f}"] = [f"d{d}" for d, _ in causes], gate
        model = Model.bayesian(dict.fromkeys(tables, ("yes", "no")), tables)
        return Calibrator(model, workers=1).calibrate({f"f{f}": "yes" for f in range(6)})

    shuffled, in_order = posterior(list), posterior(sorted)
    assert shuffled.log_evidence == pytest.approx(in_order.log_evidence, rel=1e-12)
    assert shuffled.plan.summary()["multiply_adds"] == in_order.plan.summary()["multiply_adds"]
