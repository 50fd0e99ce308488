"""Time until the edges with probability over one half have an F1 of 0.9 against the true graph.

The peers are `bdgraph` and `bdgraph.mpl` from the R package BDgraph, with the same edge prior. Each side gets one
core, data already in memory, and ever longer runs from scratch; the time is the CPU time of its first run that reaches
the mark, which for the peers is then narrowed by bisection. A peer's run that passes 8 s without reaching it is a lower
bound. rayjt's time is the median over five seeds of the whole `rayjt.learn` call, with its compiled code loaded. The
peers run one chain, so the targets are for one chain of rayjt; the time of its default four, which a verdict on
convergence needs, is given too. The fresh sets are drawn anew for each run of this suite; the categorical one
has three labels a variable, and its peer is `bdgraph.mpl` with `method = "dgm"`.
"""

import logging
import secrets
import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np

import rayjt
from benchmarks import bdgraph, simulated
from benchmarks.measure import Ratio, Timed, at_least, duration, one_core, timed
from benchmarks.record import Figure

PEER_CAP_SECONDS = 8
TIME_LIMITS = [0, *np.geomspace(0.0005, 2, 28)]


def run() -> Iterator[Figure]:
    logging.getLogger("rayjt").setLevel(logging.ERROR)
    seed = secrets.randbelow(10**6)
    sets = {name: simulated.from_corpus(name) for name in ("ar2_p50", "rdec_p50", "ar2_p150", "rdec_p150")}
    sets[f"fresh, 50 variables, seed {seed}"] = simulated.gaussian(50, 300, seed)
    sets[f"fresh, 150 variables, seed {seed}"] = simulated.gaussian(150, 500, seed)
    with one_core():
        rayjt.learn(sets["ar2_p50"].rows, seconds=0.1, ray="off", workers=1)
        for name, data in sets.items():
            yield from _compare(name, data, "scale(rows)", {"bdgraph": 100, "bdgraph.mpl": 5})
        data = simulated.categorical(100, 100_000, seed)
        yield from _compare(
            f"categorical, 100 variables, 100,000 rows, seed {seed}",
            data,
            "rows, method = 'dgm'",
            {"bdgraph.mpl": None},
        )
        done = timed(partial(rayjt.learn, data.rows, seed=0, seconds=30, ray="off", workers=1))
        detail = f"F1 {simulated.f1(done.answer.edge_probability, data.truth):.3f}. {done.answer.verdict}"
        yield Figure("the same, four chains run to a verdict", duration(done.seconds), detail=detail)


def _compare(
    name: str, data: simulated.Simulated, arguments: str, targets: dict[str, float | None]
) -> Iterator[Figure]:
    one, four = (statistics.median(_our_seconds(data, chains, seed) for seed in range(5)) for chains in (1, 4))
    if not np.isfinite(one + four):
        yield Figure(name, "F1 0.9 not reached", "F1 0.9", False)
        return
    yield Figure(f"{name}: rayjt", duration(one), detail=f"four chains {duration(four)}")
    for peer, target in targets.items():
        if not bdgraph.is_installed():
            yield Figure(f"{name}: against {peer}", "not run", detail="R and BDgraph are not installed")
            continue
        seconds, _, cap = _peer_time(data, peer, arguments)
        yield Ratio(peer, seconds, one, cap).figure(f"{name}: against {peer}", target)
        yield at_least(f"{name}: four chains against {peer}'s one", seconds / four, None, is_bound=bool(cap))


def _our_seconds(data: simulated.Simulated, chains: int, seed: int) -> float:
    for limit in TIME_LIMITS:
        done = timed(partial(rayjt.learn, data.rows, chains=chains, seconds=limit, seed=seed, ray="off", workers=1))
        if simulated.f1(done.answer.edge_probability, data.truth) >= 0.9:
            return done.seconds
    return np.inf


def _peer_time(data: simulated.Simulated, function: str, arguments: str) -> Timed:
    """Double the iterations until the mark is reached, then bisect."""
    prior = 2 / (len(data.truth) - 1)
    with bdgraph.BDgraph(data.rows) as peer:

        def attempt(iterations: int) -> tuple[Timed, bool]:
            options = f"iter = {iterations}, burnin = {iterations // 2}, g.prior = {prior}, cores = 1, verbose = FALSE"
            done = peer.fit(f"{function}({arguments}, {options})", 3 * PEER_CAP_SECONDS)
            return done, not done.cap and simulated.f1(done.answer, data.truth) >= 0.9

        high, failed = 2, None
        while True:
            best, reached = attempt(high)
            if reached:
                break
            if best.cap or best.seconds > PEER_CAP_SECONDS:
                return (failed if best.cap and failed else best)._replace(cap="mark not reached")
            high, failed = 2 * high, best
        low = high // 2
        for _ in range(3):
            middle = (low + high + 1) // 2
            done, reached = attempt(middle)
            low, high, best = (low, middle, done) if reached else (middle, high, best)
        return best
