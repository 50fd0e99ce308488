"""Learning from real data, from many variables, and on Ray.

Real data has no true graph, so its measure is the number of edges on which four independent chains differ by over 0.5.
Those runs use two workers and the default settings but for the time limit; the stocks run's two minutes include reading
the file. Memory is the peak of the `rayjt learn` command and its processes. The Ray runs take the same fixed number of
samples with the same seed, on a local Ray whose start-up is not counted.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import rayjt
from benchmarks import simulated
from benchmarks.measure import at_least, duration, watched
from benchmarks.record import CORPUS, Figure
from rayjt.formats.table import read_table

STOCKS = CORPUS / "structure" / "stocks.csv.gz"
SECONDS = {"100 stocks": 115, "genes": 45, "452 stocks": 60, "1,000 variables": 35}
RAY_SAMPLES = 32_000

# Exit status 5 says only that the chains have not converged.
_COMMAND = "import sys, rayjt.cli; status = rayjt.cli.main(sys.argv[1:]); sys.exit(0 if status == 5 else status)"


def run() -> Iterator[Figure]:
    logging.getLogger("rayjt").setLevel(logging.ERROR)
    hundred = read_table(STOCKS).columns.column_names[:100]
    rayjt.learn(STOCKS, columns=hundred, seconds=0.1, ray="off")
    yield _disputed("stocks, first 100 columns", STOCKS, SECONDS["100 stocks"], most=10, columns=hundred)
    yield _disputed("gene_expression", CORPUS / "structure" / "gene_expression.csv", SECONDS["genes"])
    yield _disputed("stocks, all 452 columns", STOCKS, SECONDS["452 stocks"])
    yield _many_variables()
    yield from _two_workers(hundred)


def _disputed(name: str, path: Path, seconds: float, most: int | None = None, **options: Any) -> Figure:
    start = time.perf_counter()
    result = rayjt.learn(path, seconds=seconds, seed=0, workers=2, **options)
    elapsed, found = time.perf_counter() - start, result.diagnostics
    scores = np.mean(found["traces"]["log_score"], axis=1)
    detail = (
        f"in {duration(elapsed)}; {result.edge_probability.sum() / 2:,.0f} edges on average; largest gap "
        f"{found['max_chain_gap']:.2f}; mean log posterior {scores.min():,.0f} to {scores.max():,.0f}. {result.verdict}"
    )
    what, disputed = f"{name}: edges on which chains differ by over 0.5", found["edges_in_dispute"]
    if most is None:
        return Figure(what, f"{disputed:,}", detail=detail)
    return Figure(what, f"{disputed:,}", f"at most {most} in 120 s", disputed <= most and elapsed <= 120, detail)


def _many_variables() -> Figure:
    data = simulated.gaussian(1000, 1000, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        table, edges = Path(folder, "data.csv"), Path(folder, "edges.csv")
        np.savetxt(table, data.rows, "%.6f", ",", header=",".join(f"x{n}" for n in range(1000)), comments="")
        options = ["--seconds", str(SECONDS["1,000 variables"]), "--seed", "0", "--workers", "2", "-o", str(edges)]
        seconds, peak = watched([sys.executable, "-c", _COMMAND, "learn", str(table), *options])
        probability = np.zeros(data.truth.shape)
        for row in read_table(edges).columns.to_pylist():
            probability[int(row["from"][1:]), int(row["to"][1:])] = float(row["probability"])
    detail = (
        f"in {duration(seconds)}, with Ray's processes; F1 {simulated.f1(probability + probability.T, data.truth):.3f}"
    )
    return Figure("1,000 variables, 1,000 rows: peak memory", f"{peak / 1e9:.2f} GB", "under 2 GB", peak < 2e9, detail)


def _two_workers(columns: list[str]) -> Iterator[Figure]:
    fixed = {"seed": 0, "max_error": 0, "max_samples": RAY_SAMPLES, "ray": "local"}
    one, two = (rayjt.learn(STOCKS, columns=columns, workers=workers, **fixed) for workers in (1, 2))
    slow, fast = one.diagnostics["seconds"], two.diagnostics["seconds"]
    yield at_least("two Ray workers against one", slow / fast, 1.9, f"{duration(slow)} and {duration(fast)}")
    same = np.array_equal(one.edge_probability, two.edge_probability)
    yield Figure("their edge probabilities", "identical" if same else "different", "identical", same)
