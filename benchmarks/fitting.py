"""EM on cases with 30% of their cells missing at random, from the same random tables, with no prior.

Against pyAgrum's `BNLearner`, each side has one core and reads a CSV file. Times are CPU seconds for a whole fit,
reading and planning included, over the rows and the iterations: ten iterations of 20,000 rows for rayjt, and two of 100
rows for pyAgrum. On those 100 rows the two must reach the same log-likelihood. The million rows of alarm go through
`rayjt fit` for 20 iterations. Those times are wall-clock for the whole process, compiled code cached, and memory is its
peak proportional set size.
"""

import contextlib
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyagrum
import pyarrow as pa
from pyarrow import csv

import rayjt
from benchmarks import inputs
from benchmarks.measure import Ratio, agreement, at_least, duration, one_core, timed, watched
from benchmarks.record import Figure, aside
from rayjt import Model

MISSING = 0.3
_OUR_ROWS, _OUR_ITERATIONS = 20_000, 10
_PEER_ROWS, _PEER_ITERATIONS = 100, 2
_MANY_ROWS, _MANY_ITERATIONS, _PIECE_ROWS = 1_000_000, 20, 100_000


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        with one_core(), warnings.catch_warnings(action="ignore", category=rayjt.InputWarning):
            for name in ("alarm", "hepar2"):
                yield from _against_pyagrum(name, Path(folder, "cases.csv"))
        yield from _many_rows(Path(folder))


def peer_em(start: Any, cases: Path, iterations: int) -> Any:
    """pyAgrum's EM from exactly these tables, for exactly this long."""
    learner = pyagrum.BNLearner(str(cases), start, ["?"])
    learner.setNumberOfThreads(1)
    learner.useSmoothingPrior(1e-12)  # It refuses a row that has no count.
    learner.useEMWithDiffCriterion(1e-300, 0.0)
    learner.EMsetMaxIter(iterations)
    return learner.learnParameters(start)


def _against_pyagrum(name: str, cases: Path) -> Iterator[Figure]:
    def ours(tables: Model, iterations: int) -> float:
        return rayjt.fit(tables, cases, prior=0, max_iterations=iterations, workers=1, ray="off").log_likelihood

    model = inputs.network(name)
    start = _random_start(model)
    network = rayjt.to_pyagrum(start)
    _write_cases(model, _PEER_ROWS, cases)
    peer = timed(lambda: peer_em(network, cases, _PEER_ITERATIONS))
    error = abs(ours(rayjt.from_pyagrum(peer.answer), 0) - ours(start, _PEER_ITERATIONS))
    _write_cases(model, _OUR_ROWS, cases)
    seconds = timed(lambda: ours(start, _OUR_ITERATIONS)).seconds / (_OUR_ROWS * _OUR_ITERATIONS)
    ratio = Ratio("pyAgrum", peer.seconds / (_PEER_ROWS * _PEER_ITERATIONS), seconds)
    yield ratio.figure(f"EM on {name}, for each row and iteration", 500)
    yield aside(agreement("The log-likelihood's difference from that of pyAgrum's tables", {name: error}, 1e-6))


def _many_rows(folder: Path) -> Iterator[Figure]:
    def fit(workers: int, iterations: int) -> tuple[float, int]:
        files = [str(folder / "start.rjt"), str(folder / "cases.csv"), "-o", str(folder / f"{workers}.rjt")]
        options = ["--workers", str(workers), "--max-iterations", str(iterations), "--tolerance", "0"]
        command = [sys.executable, "-m", "rayjt", "fit", *files, *options]
        with one_core() if workers == 1 else contextlib.nullcontext():
            return watched(command, status=5, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    model = inputs.network("alarm")
    rayjt.save(_random_start(model), folder / "start.rjt")
    _write_cases(model, _MANY_ROWS, folder / "cases.csv")
    set_up = [fit(workers, 0)[0] for workers in (1, 2)]
    (alone, _), (together, peak) = (fit(workers, _MANY_ITERATIONS) for workers in (1, 2))
    yield Figure(f"Memory for {_MANY_ROWS:,} rows, two workers", f"{peak / 1e6:.0f} MB", "under 1 GB", peak < 1e9)
    yield at_least("Two workers over one", alone / together, 1.8, f"{duration(alone)}, {duration(together)}")
    detail = f"less {duration(set_up[0])} and {duration(set_up[1])}, the times with no iteration"
    yield aside(at_least("The same, iterations alone", (alone - set_up[0]) / (together - set_up[1]), None, detail))
    one, two = (rayjt.load(folder / f"{workers}.rjt").arrays.values for workers in (1, 2))
    yield aside(agreement("The tables' difference between one worker and two", {"alarm": np.abs(one - two).max()}, 0))


def _random_start(model: Model) -> Model:
    random = np.random.default_rng(inputs.SEED)
    shapes = (factor.table.shape for factor in model.factors)
    return model.with_tables({n: random.dirichlet([5] * shape[-1], shape[:-1]) for n, shape in enumerate(shapes)})


def _write_cases(model: Model, rows: int, path: Path) -> None:
    """With "?" for a missing cell, as pyAgrum needs."""
    random, piece = np.random.default_rng(inputs.SEED), min(rows, _PIECE_ROWS)
    with open(path, "wb") as file:
        file.write(",".join(model.states).encode() + b"\n")
        for _ in range(rows // piece):
            drawn = inputs.forward_sample(model, piece, random)
            cells = {
                variable: pa.array(["?", *states]).take((drawn[variable] + 1) * (random.random(piece) >= MISSING))
                for variable, states in model.states.items()
            }
            csv.write_csv(pa.table(cells), file, csv.WriteOptions(include_header=False, quoting_style="none"))
