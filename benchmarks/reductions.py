"""Models that are wide only on the surface: every marginal with a new calibrator, planning included, in CPU time on one
core. Answers are checked against the corpus where it has them.

The noisy-or networks have priors of 1% to 10%, strengths of 0.1 to 0.9 and leaks of up to 5%. A drawn case is a sample
from the model itself.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

import rayjt
from benchmarks import inputs
from benchmarks.measure import agreement, at_most, duration, one_core, timed
from benchmarks.record import CORPUS, Figure, aside
from tests.corpus import reference

#: log2 of the collect pass's multiply-adds in release 0.1.0. A cost does not depend on the machine.
UNREDUCED_BITS = {"linkage_11": 27.5, "linkage_15": 30.8, "linkage_23": 33.4}
_DRAWN_CASES, _REFUSAL_SECONDS = 5, 10


def run() -> Iterator[Figure]:
    with one_core():
        inputs.load_compiled_code()
        _calibrate(noisy_or(40, 60, 20, seed=0), {f"finding{number}": "present" for number in range(10)})
        _calibrate(noisy_or(60, 18, 20, seed=0), {f"finding{number}": "present" for number in range(18)})  # Sliced.
        yield from _recorded("The corpus's Promedas models", "Promedas_*", 1)
        yield from _recorded("The circuit c1908", "c1908", 2)
        diagnosis = rayjt.load("example:diagnosis-41")
        yield _seconds("diagnosis-41, every finding of a drawn case", 1, diagnosis, _drawn(diagnosis, 164))
        large = noisy_or(600, 4000, 10, inputs.SEED)
        case = {f"finding{number}": "present" if number < 20 else "absent" for number in range(70)}
        what = "600 diseases and 4,000 findings of 10 parents, 20 present and 50 absent: the diseases"
        yield _seconds(what, 1, large, [case], large.variables[:600])
        dense = noisy_or(100, 200, 30, inputs.SEED)
        yield _seconds("100 diseases and 200 findings of 30 parents, 26 of a drawn case", 10, dense, _drawn(dense, 26))
        present = {f"finding{number}": "present" for number in range(4000)}
        yield _refusal("grid-40", rayjt.load("example:grid-40"), {})
        yield _refusal("grid-26x400 in 20 MB", rayjt.load("example:grid-26x400"), {}, "20MB")
        yield _refusal("4,000 present findings of 30 parents", noisy_or(600, 4000, 30, inputs.SEED), present)
        for name, bits in UNREDUCED_BITS.items():
            model = rayjt.load(CORPUS / "uai" / f"{name}.uai.gz")
            evidence = rayjt.load_evidence(CORPUS / "uai" / f"{name}.uai.evid", model)
            work = inputs.calibrator(model).plan(evidence).summary()["multiply_adds"]
            yield at_most(
                f"{name}, work over that of one unreduced tree", work / 2**bits, 0.5, f"2^{math.log2(work):.1f}"
            )


def noisy_or(diseases: int, findings: int, parents: int, seed: int) -> rayjt.Model:
    random, tables = np.random.default_rng(seed), {}
    for disease, prior in enumerate(random.uniform(0.01, 0.1, diseases)):
        tables[f"disease{disease}"] = [], [prior, 1 - prior]
    for finding, leak in enumerate(random.uniform(0.001, 0.05, findings)):
        causes = [[[strength, 1 - strength], [0, 1]] for strength in random.uniform(0.1, 0.9, parents)]
        family = [f"disease{disease}" for disease in random.choice(diseases, parents, replace=False)]
        tables[f"finding{finding}"] = family, rayjt.NoisyMax(causes, [leak, 1 - leak])
    return rayjt.Model.bayesian(dict.fromkeys(tables, ("present", "absent")), tables)


def _drawn(model: rayjt.Model, observed: int) -> list[inputs.Case]:
    samples = inputs.calibrator(model).sample(_DRAWN_CASES, seed=inputs.SEED)
    columns = {f"finding{number}": samples[f"finding{number}"] for number in range(observed)}
    return [dict(zip(columns, case)) for case in zip(*columns.values())]


def _calibrate(model: rayjt.Model, case: inputs.Case, query: Sequence[str] | None = None) -> rayjt.Posterior:
    with inputs.calibrator(model) as calibrator:
        return calibrator.calibrate(case, query)


def _seconds(
    what: str, target: float, model: rayjt.Model, cases: list[inputs.Case], query: Sequence[str] | None = None
) -> Figure:
    try:
        times = [timed(partial(_calibrate, model, case, query)).seconds for case in cases]
    except rayjt.TooLarge as refusal:
        return Figure(what, "refused", f"at most {target} s", False, str(refusal))
    present = ", ".join(str(list(case.values()).count("present")) for case in cases)
    detail = f"{', '.join(map(duration, times))}, with {present} findings present" if len(cases) > 1 else ""
    return _figure(what, times, target, detail)


def _refusal(name: str, model: rayjt.Model, case: inputs.Case, memory: str = "8GB") -> Figure:
    def is_refused() -> bool:
        try:
            rayjt.Calibrator(model, workers=1, ray="off", memory=memory).plan(case)
        except rayjt.TooLarge:
            return True
        return False

    seconds, refused, _ = timed(is_refused)
    outcome = duration(seconds) if refused else "not refused"
    return Figure(f"Refusing {name}", outcome, f"at most {_REFUSAL_SECONDS} s", refused and seconds <= _REFUSAL_SECONDS)


def _recorded(what: str, pattern: str, target: float) -> Iterator[Figure]:
    times, errors = [], {}
    for path in sorted(CORPUS.glob(f"wide/{pattern}.uai.gz")):
        (case,) = reference(path)
        seconds, posterior, _ = timed(partial(_calibrate, rayjt.load(path), case["evidence"]))
        marginals = case.get("marginals", {}).items()
        gaps = [abs(posterior[variable][state] - p) for variable, states in marginals for state, p in states.items()]
        errors[path.name] = max([abs(posterior.log_evidence - case["log_evidence"]), *gaps])
        times.append(seconds)
    yield _figure(what, times, target, f"{len(times)} models" if len(times) > 1 else "")
    yield aside(agreement(f"{what}, difference from the corpus", errors))


def _figure(what: str, times: list[float], target: float, detail: str) -> Figure:
    mean, worst = duration(statistics.geometric_mean(times)), duration(max(times)) if len(times) > 1 else ""
    return Figure(what, mean, f"at most {target} s", max(times) <= target, detail, worst=worst)
