"""From a UAI file to an assignment that is proved best, against toulbar2, in CPU time on one core.

The problems are all those in the corpus's `uai` and `wide` folders, with their evidence. Each run is capped at 10 s and
8 GB. toulbar2 runs with virtual arc consistency (VAC). Its best time is the fastest of that and, for up to 0.5 s, its
defaults and search along a min-fill tree decomposition (BTD). A ratio covers only the problems that both sides
solve, and the others are counted beside it.
"""

import gzip
import math
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytoulbar2

import rayjt
from benchmarks import inputs
from benchmarks.inputs import Case
from benchmarks.measure import (
    Ratio,
    Timed,
    agreement,
    at_most,
    capped_call,
    duration,
    fastest_call,
    one_core,
    summary,
    time_each,
)
from benchmarks.record import CORPUS, Figure, aside
from tests.corpus import reference

REVISION = 2
CAP_SECONDS, _OTHER_CAP_SECONDS = 10, 0.5
EXPLAINED = ("alarm", "hepar2", "andes", "pigs", "munin2", "barley", "wide families")
#: toulbar2 rounds its costs to this many decimals, so its optimum is matched only to the tolerance.
_DECIMALS, _TOLERANCE = 7, 1e-5
#: Under the cap on memory, with room for the rest of the process.
_OUR_BUDGET = "7GB"
_DEFAULTS, _VAC, _BTD = "at its defaults", "with VAC", "with BTD"
_TINY_PROBLEM = "MARKOV\n2\n2 2\n1\n2 0 1\n4\n1 2 3 4\n"


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, one_core():
        inputs.load_compiled_code("mpe")
        with inputs.calibrator(rayjt.load("example:grid-30")) as warming:  # This one reaches every stage of the bounds.
            warming.mpe(seconds=0.3)
        grid = rayjt.load("example:grid-19")
        with rayjt.Calibrator(grid, workers=1, ray="off", memory="400MB", order=grid.variables) as warming:
            warming.mpe()  # This one runs a tree in slices.
        yield from _against_toulbar2(Path(folder))
        inputs.load_compiled_code()
        yield from map(_against_calibration, EXPLAINED)


def problems() -> dict[str, Path]:
    paths = [path for folder in ("uai", "wide") for path in sorted((CORPUS / folder).glob("*.uai.gz"))]
    return {f"{path.parent.name}/{path.name.removesuffix('.uai.gz')}": path for path in paths}


class _Runs(NamedTuple):
    ours: Timed
    vac: Timed
    #: The fastest of toulbar2's ways, and its run.
    way: str
    best: Timed


def _against_toulbar2(folder: Path) -> Iterator[Figure]:
    tiny, plain = folder / "tiny.uai", folder / "problem.uai"
    tiny.write_text(_TINY_PROBLEM)
    _write_evidence(tiny, rayjt.load(tiny), {})
    _our_assignment(tiny)  # Its imports are made once, before the forks.
    runs, errors = {}, {}
    for name, path in problems().items():
        plain.write_bytes(gzip.decompress(path.read_bytes()))
        model = rayjt.load(plain)
        _write_evidence(plain, model, _evidence(path, model))
        ours, vac, way, best = runs[name] = _run_all(tiny, plain)
        if not (ours.cap or best.cap):
            peers = {v: states[number] for (v, states), number in zip(model.states.items(), best.answer, strict=True)}
            errors[name] = abs(_log_probability(model, ours.answer) - _log_probability(model, peers))
        detail = f"toulbar2 {_VAC} {_outcome(vac)}" + (f", {way} {_outcome(best)}" if way != _VAC else "")
        yield aside(Figure(name, _outcome(ours), detail=detail))
    yield from _summaries(runs)
    yield agreement("Difference between the two optima, in ln probability", errors, _TOLERANCE)


def _run_all(tiny: Path, plain: Path) -> _Runs:
    ours = capped_call(partial(_our_assignment, tiny), partial(_our_assignment, plain), CAP_SECONDS)
    if not ours.cap and ours.answer is None:
        ours = ours._replace(cap="refused as too large")
    warm_up = partial(_peer_assignment, tiny, _DEFAULTS)
    vac = capped_call(warm_up, partial(_peer_assignment, plain, _VAC), CAP_SECONDS)
    others = {way: partial(_peer_assignment, plain, way) for way in (_DEFAULTS, _BTD)}
    way, other = fastest_call(warm_up, others, _OTHER_CAP_SECONDS if vac.cap else min(vac.seconds, _OTHER_CAP_SECONDS))
    is_faster = not other.cap and (vac.cap or other.seconds < vac.seconds)
    return _Runs(ours, vac, way, other) if is_faster else _Runs(ours, vac, _VAC, vac)


def _summaries(runs: dict[str, _Runs]) -> Iterator[Figure]:
    solved = {name: run for name, run in runs.items() if not run.ours.cap}
    alone = [name for name, run in solved.items() if run.best.cap]
    missed = [name for name, run in runs.items() if run.ours.cap and not run.best.cap]
    neither = [name for name, run in runs.items() if run.ours.cap and run.best.cap]
    best = {n: Ratio(f"toulbar2 {r.way}", r.best.seconds, r.ours.seconds) for n, r in solved.items() if not r.best.cap}
    vac = {n: Ratio("toulbar2", r.vac.seconds, r.ours.seconds) for n, r in solved.items() if not r.vac.cap}
    what = (
        f"Most probable explanation of {len(best)} problems that both solve in {CAP_SECONDS} s; "
        f"rayjt alone solves {len(alone)} more, and toulbar2 alone {len(missed)}"
    )
    yield summary(what, best, against="toulbar2")
    yield summary(f"The same, against toulbar2 {_VAC} alone", vac, mean_target=2)
    yield Figure("Solved by toulbar2 alone", str(len(missed)), "none", not missed, ", ".join(missed))
    for title, names in (("rayjt alone", alone), ("neither", neither)):
        yield Figure(f"Solved by {title}", str(len(names)), detail=", ".join(names))


def _evidence(path: Path, model: rayjt.Model) -> Case:
    cases = reference(path)
    return cases[0]["evidence"] if cases else rayjt.load_evidence(path.with_suffix(".evid"), model)


def _outcome(run: Timed) -> str:
    return f"unsolved ({run.cap})" if run.cap else duration(run.seconds)


def _write_evidence(model_path: Path, model: rayjt.Model, evidence: Case) -> None:
    """Beside the model, where toulbar2 looks for it."""
    findings = [
        f"{n} {states.index(evidence[v])}" for n, (v, states) in enumerate(model.states.items()) if v in evidence
    ]
    Path(f"{model_path}.evid").write_text(" ".join([str(len(findings)), *findings]) + "\n")


def _our_assignment(path: Path) -> Case | None:
    model = rayjt.load(path)
    try:
        with rayjt.Calibrator(model, workers=1, ray="off", memory=_OUR_BUDGET) as calibrator:
            return dict(calibrator.mpe(rayjt.load_evidence(f"{path}.evid", model)).assignment)
    except rayjt.TooLarge:
        return None


def _peer_assignment(path: Path, way: str) -> list[int]:
    network = pytoulbar2.CFN(resolution=_DECIMALS, vac=int(way == _VAC))
    if way == _BTD:
        # The command line's -B=1 -O=-3 -p=-8: BTD, a min-fill order, and elimination of degrees up to 8 first.
        network.Option.btdMode = 1
        network.Option.setVarOrder("-3")
        network.Option.elimDegree_preprocessing = -8
    network.Read(str(path))
    return network.Solve()[0]


def _log_probability(model: rayjt.Model, assignment: Case) -> float:
    codes = {variable: model.states[variable].index(state) for variable, state in assignment.items()}
    return sum(math.log(table[tuple(codes[v] for v in variables)]) for variables, table in model.factors)


def _against_calibration(name: str) -> Figure:
    model = inputs.network(name)
    warm_up, cases = inputs.split_cases(model, inputs.SAME, 100)
    with inputs.calibrator(model) as calibrator:
        mpe, calibration = (time_each(call, warm_up, cases).seconds for call in (calibrator.mpe, calibrator.calibrate))
    detail = f"MPE {duration(mpe)}, calibration {duration(calibration)}"
    return aside(at_most(f"A warm MPE over a calibration, {name}", mpe / calibration, 1, detail))
