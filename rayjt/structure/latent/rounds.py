"""Rounds of moves among decomposable graphs, with latent data changing between them.

A tempered ladder needs a target that holds still. So it runs as a guide, on one early draw of the latent data, and
its coldest graph is offered in trade for the chain's own, by the rule of parallel tempering.
"""

import math

import numpy as np

from rayjt.structure.bits import generator, pack
from rayjt.structure.decomposable.greedy import grow
from rayjt.structure.decomposable.ladder import Ladder, climb, cool_scout, first_ladder, restored, retuned
from rayjt.structure.decomposable.potential import Callback
from rayjt.structure.decomposable.scores import Scores, forget, scorer_for
from rayjt.structure.decomposable.start import least_graph, random_graph
from rayjt.structure.decomposable.walk import MIXED, SINGLE_FLIPS, Walker, log_score, walker_for
from rayjt.structure.law import GraphLaw
from rayjt.structure.sampler import Settings, State, Visits

#: Until this stride the guide starts afresh on the latest draw whenever the chain is tuned.
_LAST_RENEWAL = 16
#: The guide takes this many steps for each of the chain's own.
GUIDE_EFFORT = 2
#: With more variables than this, the graph is grown greedily whenever the guide starts.
_MOST_UNGUESSED = 32


def joined(rounds: list[Visits]) -> Visits:
    return Visits._make(map(np.concatenate, zip(*rounds)))


def sweep_steps(law: GraphLaw) -> int:
    return len(law.variables) * min(50, 2 * len(law.variables))


def first_chordal_state(law: GraphLaw, seed: np.random.SeedSequence) -> State:
    first_graph = least_graph if len(law.variables) > _MOST_UNGUESSED else random_graph
    graph = pack(first_graph(law, np.random.default_rng(seed)))
    return {"graph": graph, "guide": None, "rng": generator(seed), "strides": 0, "guide_sweeps": 0}


class ChordalChain:
    """One stride's hold on a state. Change the `live` scores in place between calls of `run`."""

    def __init__(self, state: State, law: GraphLaw, settings: Settings, live: Scores, frozen: Scores) -> None:
        self._state, self._steps, self._callback = state, sweep_steps(law), Callback(law)
        self._tempered = settings.sampler == "tempered"
        self._live, self._frozen = self._walker(live, 4), self._walker(frozen, 8)
        if state["guide"] is None:
            if self._tempered and len(law.variables) > _MOST_UNGUESSED:
                grow(state["graph"], self._frozen, state["rng"])
            score = log_score(state["graph"], self._frozen)
            state["guide"] = first_ladder(state["graph"], score, self._steps, self._tempered)
        self._rng = np.random.default_rng(state["rng"].view(np.uint64))
        self._guide = restored(state["guide"])
        self._own = first_ladder(state["graph"], 0.0, self._steps, False)._replace(known=self._guide.known)
        self.graph = state["graph"] = self._own.graphs[0]

    def begin_stride(self) -> None:
        strides = self._state["strides"]
        stretch = 1 << max(0, strides.bit_length() - 1)
        cool_scout(self._guide, (strides % stretch + 1) / stretch)
        self._state["strides"] += 1

    def run(self, samples: int) -> Visits:
        self._rescore()
        if self._tempered:
            self._climb(self._guide, self._frozen, GUIDE_EFFORT * samples)
            self._state["guide_sweeps"] += GUIDE_EFFORT * samples
            self._offer_trade()
        return self._climb(self._own, self._live, samples)

    def adapt(self) -> None:
        """Leaves the state's "guide" None if it is to start afresh, on the latest draw of the latent data."""
        if not self._tempered:
            return
        guide = retuned(self._guide, self._steps, self._state["guide_sweeps"] * self._steps)
        self._rescore()
        # Among many variables trades are rare, but the guide may have found a far better graph.
        if log_score(guide.graphs[0], self._live) > self._own.log_scores[0] + math.sqrt(len(self.graph)):
            self.graph[:] = guide.graphs[0]
        self._state["guide"] = None if self._state["strides"] <= _LAST_RENEWAL else guide

    def _offer_trade(self) -> None:
        own, guide = self._own, self._guide
        live, frozen = log_score(guide.graphs[0], self._live), log_score(self.graph, self._frozen)
        if self._rng.standard_exponential() > own.log_scores[0] + guide.log_scores[0] - live - frozen:
            self.graph[:], guide.graphs[0] = guide.graphs[0], self.graph.copy()
            own.log_scores[0], guide.log_scores[0] = live, frozen

    def _rescore(self) -> None:
        forget(self._live.scorer)
        self._own.log_scores[0] = log_score(self.graph, self._live)

    def _climb(self, ladder: Ladder, walker: Walker, sweeps: int) -> Visits:
        visits = Visits(np.empty((sweeps, *self.graph.shape), np.int64), np.empty(sweeps))
        climb(ladder, walker, self._state["rng"], *visits)
        self._callback.check()
        return visits

    def _walker(self, scores: Scores, spare_cache_bits: int) -> Walker:
        scorer = scorer_for(scores, self._callback.address, min(16, self._steps.bit_length() + spare_cache_bits))
        return walker_for(scorer, MIXED if self._tempered else SINGLE_FLIPS)
