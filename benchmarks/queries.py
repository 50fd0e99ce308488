"""Warm calls, in CPU time on one core, against pyAgrum's fastest exact engine for each line.

`predict` takes and returns a pandas frame of 1,000 to 100,000 distinct rows of text, each with its own random 20%
observed; pyAgrum loops over the first rows, and is spared P(evidence). Each joint is of three new variables under a new
observed set. Samples are timed against `BNDatabaseGenerator`. No timed row or case is in the warm-up.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyagrum
import pyarrow as pa

import rayjt
from benchmarks import agrum, inputs
from benchmarks.measure import Ratio, agreement, at_most, duration, one_core, summary, time_each, timed
from benchmarks.record import Figure, aside

REVISION = 2
#: The rows to score, and the target for all marginals.
PREDICTED = {
    "alarm": (100_000, 500),
    "hepar2": (100_000, 500),
    "hailfinder": (50_000, 500),
    "generated, 50 variables": (100_000, 500),
    "pigs": (2_000, 30),
    "munin2": (1_000, 30),
}
JOINED = ("alarm", "hepar2", "hailfinder", "andes", "pigs")
SAMPLES = 1_000_000
_MOST_CASES = 200


def run() -> Iterator[Figure]:
    with one_core():
        inputs.load_compiled_code()
        yield from _predictions()
        yield from _joints()
        yield from _samples()


def _predictions() -> Iterator[Figure]:
    errors, every, single = {}, {}, {}
    for name, (rows, target) in PREDICTED.items():
        model = inputs.network(name) if name in inputs.NETWORKS else inputs.random_network(50, 4, 2, 6)
        random, network = np.random.default_rng(inputs.SEED), rayjt.to_pyagrum(model)
        table, queried = inputs.case_table(model, 2 * rows, random), str(random.choice(list(model.states)))
        every[name], errors[name] = _predict(model, network, table, [])
        yield aside(every[name].figure(f"predict, {name}, a row", target))
        single[name], errors[f"{name}, one variable"] = _predict(model, network, table, [queried])
        yield aside(single[name].figure(f"predict one variable, {name}, a row"))
    what = f"Scoring a table of cases on {len(PREDICTED)} networks"
    yield summary(f"{what}, all marginals", every, against="a loop in pyAgrum")
    yield summary(f"{what}, one variable", single, against="a loop in pyAgrum", worst_target=10)
    yield aside(agreement("predict, difference from pyAgrum's answers", errors))


def _predict(model: rayjt.Model, network: Any, table: pa.Table, query: list[str]) -> tuple[Ratio, float]:
    """The first half of the table warms rayjt, and the second is timed."""
    warm_up, table = table[: len(table) // 2], table[len(table) // 2 :]
    first_rows = table[:_MOST_CASES].drop(query).to_pylist()
    peer = agrum.marginals(network, [{v: s for v, s in row.items() if s is not None} for row in first_rows], query)
    with inputs.calibrator(model) as calibrator:
        predict = partial(calibrator.predict, query=query or None)
        predict(warm_up.to_pandas())
        seconds, scored, _ = timed(partial(predict, table.to_pandas()))
    # The cases' own columns come first, and then ln P(evidence).
    marginals = scored.iloc[list(peer.calls), table.num_columns + 1 :].to_numpy()
    return peer.ratio(seconds / len(table)), peer.error(marginals)


def _joints() -> Iterator[Figure]:
    ratios, errors = {}, {}
    with inputs.calibrator(rayjt.load("example:asia")) as warming:  # A first joint has a plan, and the next has none.
        for other in ("tub", "bronc"):
            warming.joint(["lung", other])
    for name in JOINED:
        ratios[name], errors[name] = _joint(inputs.network(name))
        yield aside(ratios[name].figure(f"Joint, {name}", 10))
    yield summary(
        f"A joint of three new variables, on {len(JOINED)} networks", ratios, against="pyAgrum", mean_target=10
    )
    yield aside(agreement("Joints, difference from pyAgrum's answers", errors))


def _joint(model: rayjt.Model) -> tuple[Ratio, float]:
    random = np.random.default_rng(inputs.SEED)
    warm_up, cases = inputs.split_cases(model, inputs.NEW, _MOST_CASES)
    questions = inputs.joint_questions(model, [*warm_up, *cases], random)
    warm_up, questions = questions[: len(warm_up)], questions[len(warm_up) :]
    peer = agrum.joints(rayjt.to_pyagrum(model), questions)
    with inputs.calibrator(model) as calibrator:
        chosen = [questions[number] for number in peer.calls]
        seconds, joints, _ = time_each(lambda question: calibrator.joint(*question), warm_up, chosen)
    return peer.ratio(seconds), peer.error([joint.ravel() for joint in joints])


def _samples() -> Iterator[Figure]:
    """The rare evidence is every leaf of alarm in its least likely state."""
    model = inputs.network("alarm")
    network = rayjt.to_pyagrum(model)
    peer = timed(partial(pyagrum.BNDatabaseGenerator(network).drawSamples, SAMPLES))
    with inputs.calibrator(model) as calibrator:
        prior = calibrator.calibrate()
        rare = {leaf: min(prior[leaf], key=prior[leaf].get) for leaf in inputs.leaves(model)}
        posterior = calibrator.calibrate(rare)
    with inputs.calibrator(model) as calibrator:
        calibrator.sample(SAMPLES, inputs.split_cases(model, inputs.SAME, 1)[0][0], seed=1)
        plain, conditioned = (timed(partial(calibrator.sample, SAMPLES, e, seed=0)) for e in ({}, rare))
    yield Ratio("BNDatabaseGenerator", peer.seconds, plain.seconds).figure("A million samples of alarm", 20)
    detail = f"{duration(conditioned.seconds)}, with P(evidence) = {math.exp(posterior.log_evidence):.0e}"
    yield at_most("Time to sample under rare evidence, over none", conditioned.seconds / plain.seconds, 1, detail)
    errors = {
        "no evidence": _sample_error(model, plain.answer, prior),
        "rare": _sample_error(model, conditioned.answer, posterior),
    }
    yield aside(agreement("Samples, difference of frequencies from marginals", errors, 2.5 / math.sqrt(SAMPLES)))


def _sample_error(model: rayjt.Model, samples: Any, posterior: rayjt.Posterior) -> float:
    marginals = [posterior.marginals[variable] for variable in model.states]
    return max(np.abs(np.bincount(c, minlength=len(p)) / SAMPLES - p).max() for c, p in zip(samples.codes, marginals))
