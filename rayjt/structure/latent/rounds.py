"""Rounds of graph moves, with the data changing between them."""

import numpy as np

from rayjt.structure.bits import pack
from rayjt.structure.decomposable.ladder import Ladder, climb, cool_scout, first_ladder, retuned
from rayjt.structure.decomposable.potential import Callback
from rayjt.structure.decomposable.scores import Scores, forget, scorer_for
from rayjt.structure.decomposable.start import random_graph
from rayjt.structure.decomposable.walk import MIXED, SINGLE_FLIPS, log_score, walker_for
from rayjt.structure.law import GraphLaw
from rayjt.structure.sampler import Settings, State, Visits


def joined(rounds: list[Visits]) -> Visits:
    return Visits._make(map(np.concatenate, zip(*rounds)))


def sweep_steps(law: GraphLaw) -> int:
    return len(law.variables) * min(50, 2 * len(law.variables))


def first_chordal_state(law: GraphLaw, settings: Settings, seed: np.random.SeedSequence) -> State:
    graph = pack(random_graph(law, np.random.default_rng(seed)))
    return {
        "ladder": first_ladder(graph, 0.0, sweep_steps(law), settings.sampler == "tempered")._asdict(),
        "strides": 0,
    }


class ChordalChain:
    """The decomposable sampler's moves, for one stride. Change `scores` in place between calls of `run`.

    The ladder has one rung, since hotter replicas would need latent data of their own. Its scout still anneals.
    """

    def __init__(self, state: State, law: GraphLaw, settings: Settings, scores: Scores) -> None:
        self._state, self._law, self._ladder = state, law, Ladder(**state["ladder"])
        self._tempered, self._callback = settings.sampler == "tempered", Callback(law)
        scorer = scorer_for(scores, self._callback.address, min(16, sweep_steps(law).bit_length() + 4))
        self._walker = walker_for(scorer, MIXED if self._tempered else SINGLE_FLIPS)
        self.graph = self._ladder.graphs[0]

    def begin_stride(self) -> None:
        strides = self._state["strides"]
        stretch = 1 << max(0, strides.bit_length() - 1)
        self._rescore(0)
        cool_scout(self._ladder, (strides % stretch + 1) / stretch)
        self._state["strides"] += 1

    def run(self, samples: int) -> Visits:
        visits = Visits(np.empty((samples, *self.graph.shape), np.int64), np.empty(samples))
        self._rescore(0)
        climb(self._ladder, self._walker, self._state["rng"], *visits)
        self._callback.check()
        return visits

    def adapt(self) -> None:
        if self._tempered:
            self._rescore(0)
            self._rescore(1)
            self._state["ladder"] = retuned(self._ladder, sweep_steps(self._law), steps_taken=0)._asdict()

    def _rescore(self, replica: int) -> None:
        forget(self._walker.scorer)
        self._ladder.log_scores[replica] = log_score(self._ladder.graphs[replica], self._walker)
        self._callback.check()
