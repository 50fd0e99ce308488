"""How the hot replicas of a ladder are kept useful, on posteriors with many modes."""

import math

import numpy as np

from rayjt.structure.decomposable.ladder import Ladder
from rayjt.structure.decomposable.walk import Walker
from rayjt.structure.sampler import State

#: Only a chain that has run this long, about a second, trades patches. An easy problem never waits for their compiler.
PATCH_STRIDES = 256
#: The gap in ln β between rungs that trade patches. Unlike that for whole graphs, it need not shrink with their size.
_LEAST_SPACING = 0.15


def tune_heat(state: State, ladder: Ladder, walker: Walker, trades_patches: bool) -> None:
    """Call this on a ladder that was just retuned.

    The way between two dense triangulations leads through more chords. So hot graphs, which a `Walker` by default
    keeps sparse, are given the odds of an edge that the coldest graph has.
    """
    count = ladder.graphs.shape[1]
    ends = int(np.bitwise_count(ladder.graphs[0].view(np.uint64)).sum())
    log_odds = math.log((ends + 1) / (count * (count - 1) - ends + 1))
    state["hot_log_odds"] = max(walker.hot_log_odds, min(0.0, log_odds))
    if trades_patches:
        widest = np.exp(-_LEAST_SPACING * np.arange(len(ladder.betas) - 1))
        ladder.betas[:-1] = np.minimum(ladder.betas[:-1], widest)


def heated(walker: Walker, state: State) -> Walker:
    return walker._replace(hot_log_odds=state.get("hot_log_odds", walker.hot_log_odds))
