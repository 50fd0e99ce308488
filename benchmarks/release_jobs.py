"""The jobs that the `release` suite times. They use only the documented API, so that every version can run them.

As a program, this reads a job's name from each line of its input, and prints the seconds that the job took. Each round
of a job does the same work with a new calibrator, whose warm-up has none of the timed cases.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import rayjt
from benchmarks import inputs
from benchmarks.inputs import NEW, SAME, Case
from benchmarks.measure import timed
from benchmarks.record import CORPUS

#: The cases in a round of a warm job: enough for milliseconds of work, and no more.
CASES = {"alarm": 200, "hepar2": 200, "pigs": 100, "munin2": 50}
ROWS = {"alarm": 20_000, "hepar2": 10_000, "pigs": 300, "munin2": 100}
#: A joint over new variables needs a plan, so it gets fewer cases.
_JOINTS, _SAMPLES = 25, 10_000
ONE_OFF = (
    "example:grid-20",
    *(str(CORPUS / "networks" / f"{name}.bif.gz") for name in ("munin1", "link", "diabetes")),
    str(CORPUS / "uai" / "linkage_18.uai.gz"),
)

_network = cache(inputs.network)


@cache
def _cases(name: str, scenario: str) -> tuple[list[Case], list[Case]]:
    return inputs.split_cases(_network(name), scenario, CASES[name])


def _warm(name: str, call: Callable[[Any, Any], Any], warm_up: Sequence[Any], cases: Sequence[Any]) -> float:
    """Seconds a case. The warm-up is a fixed number of calls, so that both versions have had the same."""
    with inputs.calibrator(_network(name)) as calibrator:
        for case in warm_up:
            call(calibrator, case)
        return timed(lambda: [call(calibrator, case) for case in cases]).seconds / len(cases)


def _calibrate(scenario: str, name: str) -> float:
    return _warm(name, rayjt.Calibrator.calibrate, *_cases(name, scenario))


def _soft_evidence(name: str) -> float:
    states = _network(name).states

    def softened(case: Case) -> dict[str, dict[str, float]]:
        return {v: {state: 0.9 if state == seen else 0.1 for state in states[v]} for v, seen in case.items()}

    return _warm(name, rayjt.Calibrator.calibrate, *(list(map(softened, cases)) for cases in _cases(name, SAME)))


def _mpe(name: str) -> float:
    return _warm(name, rayjt.Calibrator.mpe, *_cases(name, SAME))


def _sample(name: str) -> float:
    warm_up, cases = _cases(name, SAME)
    return _warm(name, lambda calibrator, case: calibrator.sample(_SAMPLES, case, seed=0), warm_up[:1], cases[:1])


def _joint(name: str) -> float:
    random = np.random.default_rng(inputs.SEED)
    questions = (inputs.joint_questions(_network(name), cases[:_JOINTS], random) for cases in _cases(name, NEW))
    return _warm(name, lambda calibrator, question: calibrator.joint(*question), *questions)


@cache
def _frames(name: str) -> tuple[Any, Any]:
    table = inputs.case_table(_network(name), 2 * ROWS[name], np.random.default_rng(inputs.SEED))
    return table[: len(table) // 2].to_pandas(), table[len(table) // 2 :].to_pandas()


def _predict(name: str) -> float:
    warm_up, frame = _frames(name)
    return _warm(name, rayjt.Calibrator.predict, [warm_up], [frame])


def _new_calibrator(name: str) -> float:
    model = _network(name)
    return timed(lambda: [inputs.calibrator(model).close() for _ in range(CASES[name])]).seconds / CASES[name]


def _call_once(query: str, model: rayjt.Model, case: Case) -> float:
    """With the making of the calibrator, so that work cannot hide in either."""

    def job() -> None:
        with inputs.calibrator(model) as calibrator:
            getattr(calibrator, query)(case)

    return timed(job).seconds


def _first_call(query: str, name: str) -> float:
    return _call_once(query, inputs.network(name), _cases(name, SAME)[1][0])


def _one_off(query: str, source: str) -> float:
    return _call_once(query, rayjt.load(source), {})


def _command(*words: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "rayjt", *words], check=True, capture_output=True)
    return time.perf_counter() - start


_ON_EACH_NETWORK = {
    "calibrate, same observed set": partial(_calibrate, SAME),
    "calibrate, new observed sets": partial(_calibrate, NEW),
    "soft evidence": _soft_evidence,
    "a first call": partial(_first_call, "calibrate"),
    "a first mpe": partial(_first_call, "mpe"),
    "a new calibrator": _new_calibrator,
    "mpe": _mpe,
    "sample": _sample,
    "joint": _joint,
    "predict": _predict,
}
JOBS: dict[str, Callable[[], float]] = {
    **{f"{what}, {name}": partial(job, name) for what, job in _ON_EACH_NETWORK.items() for name in CASES},
    **{f"a one-off job, {Path(source).name}": partial(_one_off, "calibrate", source) for source in ONE_OFF},
    **{f"a one-off mpe, {Path(source).name}": partial(_one_off, "mpe", source) for source in ONE_OFF},
    "a whole command, asia": partial(_command, "calibrate", "example:asia", "-e", "xray=yes"),
    "a whole command, alarm": partial(_command, "calibrate", str(CORPUS / "networks" / "alarm.bif.gz")),
}

if __name__ == "__main__":
    print(Path(rayjt.__file__).resolve(), flush=True)
    for line in sys.stdin:
        print(JOBS[line.strip()](), flush=True)
