"""pyAgrum as a peer: the faster of its two exact engines, warm, on one thread, with rayjt's float64 tables."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyagrum

from benchmarks.inputs import Case
from benchmarks.measure import Timed, capped, timed

ENGINES = ("LazyPropagation", "ShaferShenoyInference")
#: The cap on one call.
CAP_SECONDS = 3.0
#: An engine goes on to further cases until it has timed this many and spent this long.
_ENOUGH_CASES, _ENOUGH_SECONDS = 3, 0.25


class Answer(NamedTuple):
    """P(evidence), and the queried marginals end to end."""

    evidence: float
    marginals: np.ndarray

    def error(self, log_evidence: float, marginals: np.ndarray) -> float:
        errors = np.abs(self.marginals - marginals)
        if self.evidence > 1e-290:  # Below this, pyAgrum's P(evidence) loses digits and then underflows.
            errors = np.append(errors, abs(math.log(self.evidence) - log_evidence) / max(1, abs(log_evidence)))
        return float(errors.max())


class Run(NamedTuple):
    """An engine's calls, by the number of the case."""

    engine: str
    calls: dict[int, Timed]

    @property
    def seconds(self) -> float:
        return sum(call.seconds for call in self.calls.values()) / len(self.calls)

    @property
    def cap(self) -> str:
        return max(call.cap for call in self.calls.values())


def fastest(network: Any, cases: Sequence[Case], query: Sequence[str] | None = None) -> Run:
    """Time both engines on the same first few cases. Case 0 only warms an engine, unless a cap ends it."""
    first = _timed_calls(network, ENGINES[0], cases, query, CAP_SECONDS, _ENOUGH_SECONDS)
    # The second engine need not run on once it is plainly the slower.
    cap = CAP_SECONDS if first[-1].cap else min(CAP_SECONDS, 0.05 + 2 * max(call.seconds for call in first))
    second = _timed_calls(network, ENGINES[1], cases[: max(2, len(first))], query, cap, math.inf)
    runs = [
        Run(engine, dict(list(enumerate(calls))[len(calls) > 1 :])) for engine, calls in zip(ENGINES, (first, second))
    ]
    return min(runs, key=lambda run: (bool(run.cap), run.seconds))


def _timed_calls(
    network: Any, engine_name: str, cases: Sequence[Case], query: Sequence[str] | None, cap: float, enough: float
) -> list[Timed]:
    def calls() -> Iterator[Timed]:
        pyagrum.setNumberOfThreads(1)
        engine = getattr(pyagrum, engine_name)(network)
        engine.setNumberOfThreads(1)
        if query:
            engine.setTargets(set(query))
        targets = [network.idFromName(name) for name in query] if query else sorted(network.nodes())
        spent, previous = 0.0, {}
        for number, case in enumerate(cases):
            seconds, (evidence, tensors), _ = timed(partial(_infer, engine, case, previous, targets))
            yield Timed(seconds, Answer(evidence, np.concatenate([tensor.toarray() for tensor in tensors])))
            spent, previous = spent + seconds * (number > 0), case
            if number >= _ENOUGH_CASES and spent > enough:
                return

    return capped(calls, cap)


def _infer(engine: Any, case: Case, previous: Case, targets: list[int]) -> tuple[float, list[Any]]:
    if case.keys() == previous.keys():
        engine.updateEvidence(case)  # This keeps the engine's junction tree.
    else:
        engine.setEvidence(case)
    engine.makeInference()
    evidence = engine.evidenceProbability()
    return evidence, [engine.posterior(target) for target in targets]
