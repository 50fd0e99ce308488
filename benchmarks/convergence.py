"""Time to a converged answer on real data: four chains, and no edge with a standard error over 0.025.

Beside BDgraph, each side searches all graphs on one core, with the same edge prior. The peer's four chains double in
length until the error between them is within the bound, and its time is that of those last four alone. `bdgraph.mpl`
takes only complete tables, and scores them by a pseudo-likelihood. The seven tables come with R, and are in neither
the corpus nor the tests. The other rows are whole `rayjt.learn` calls on the corpus, with the defaults and two workers.
"""

import logging
import time
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import rayjt
from benchmarks import bdgraph
from benchmarks.measure import TIME_CAP, Ratio, Timed, duration, one_core, summary, timed
from benchmarks.record import CORPUS, Figure, aside

ERROR_BOUND, CHAINS = 0.025, 4
#: The peer's chains do not double again once they have taken this long together.
PEER_CAP_SECONDS = 3
FIRST_ITERATIONS = 100
#: R's tables, and whether each is complete measurements.
R_TABLES = dict.fromkeys(["attitude", "swiss", "state.x77", "LifeCycleSavings", "USJudgeRatings"], True)
R_TABLES |= dict.fromkeys(["airquality", "mtcars"], False)


def run() -> Iterator[Figure]:
    logging.getLogger("rayjt").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", rayjt.InputWarning)
    if bdgraph.is_installed():
        with one_core():
            yield from _against_bdgraph()
    else:
        yield Figure("against BDgraph", "not run", detail="R and BDgraph are not installed")
    yield time_to_converge("fair: 6,366 rows of ratings", "fair.csv.gz", 30)
    yield time_to_converge("penguins: labels beside measurements", "penguins.csv", 30)
    yield time_to_converge("survey: 538 rows with gaps", "survey.csv", 30)
    yield time_to_converge("personality_items: 25 ratings, all graphs", "personality_items.csv.gz", 120, graphs="all")


def time_to_converge(what: str, file: str, seconds: float, **options: Any) -> Figure:
    """The wall time of a run that stops after `seconds`, with its compiled code loaded."""
    learn = partial(rayjt.learn, CORPUS / "structure" / file, seed=0, workers=2, **options)
    learn(seconds=0.2, ray="off")
    start = time.perf_counter()
    result = learn(seconds=seconds)
    elapsed, found = time.perf_counter() - start, result.diagnostics
    value = duration(elapsed) if result.converged else f"not converged in {duration(elapsed)}"
    detail = f"{result.edge_probability.sum() / 2:,.0f} edges on average; largest error {found['max_edge_error']:.3f}"
    if disputed := found["edges_in_dispute"]:
        detail += f"; chains differ by over 0.5 on {disputed:,} edges"
    return Figure(what, value, f"within {seconds:g} s", result.converged and elapsed <= seconds, detail)


def _against_bdgraph() -> Iterator[Figure]:
    exact, pseudo = {}, {}
    for name, is_gaussian in R_TABLES.items():
        rows = bdgraph.r_data_set(name)
        ours = _our_seconds(rows, "gaussian" if is_gaussian else "copula")
        seconds, _, cap = _peer_time(rows, "bdgraph", "scale(rows)" if is_gaussian else "rows, method = 'gcgm'")
        exact[name] = Ratio("bdgraph", seconds, ours, cap)
        yield aside(exact[name].figure(f"{name}: against bdgraph"))
        if is_gaussian:
            seconds, _, cap = _peer_time(rows, "bdgraph.mpl", "scale(rows)")
            pseudo[name] = Ratio("bdgraph.mpl", seconds, ours, cap)
            yield aside(pseudo[name].figure(f"{name}: against bdgraph.mpl"))
    yield summary("A converged graph from small real tables with no gaps", pseudo, against="BDgraph's `bdgraph.mpl`")
    yield summary("A converged graph from real data", exact, against="BDgraph's `bdgraph`")


def _our_seconds(rows: np.ndarray, family: str) -> float:
    learn = partial(rayjt.learn, rows, family=family, graphs="all", max_error=ERROR_BOUND, ray="off", workers=1)
    learn(seconds=0)
    seconds, result, _ = timed(partial(learn, seed=0, seconds=60))
    if not result.converged:
        raise RuntimeError(result.verdict)
    return seconds


def _peer_time(rows: np.ndarray, function: str, arguments: str) -> Timed:
    options = f"g.prior = {min(0.5, 2 / (rows.shape[1] - 1))}, cores = 1, verbose = FALSE"
    iterations = FIRST_ITERATIONS
    with bdgraph.BDgraph(rows) as peer:
        while True:
            call = f"{function}({arguments}, iter = {iterations}, burnin = {iterations // 2}, {options})"
            chains = [peer.fit(f"{{set.seed({seed}); {call}}}", np.inf) for seed in range(CHAINS)]
            seconds = sum(chain.seconds for chain in chains)
            error = np.std([chain.answer for chain in chains], axis=0, ddof=1).max() / np.sqrt(CHAINS)
            if error <= ERROR_BOUND or seconds > PEER_CAP_SECONDS:
                return Timed(seconds, cap="" if error <= ERROR_BOUND else TIME_CAP)
            iterations *= 2
