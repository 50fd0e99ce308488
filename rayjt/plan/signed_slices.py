"""Slicing a tree whose gates are in their signed form.

Its slices run a vector of them at a time. The hidden variables of findings that share their causes are in nearly every
heavy step, so slicing on those costs next to nothing, fills the vectors, and keeps the tables in the caches.
"""

import math

import numpy as np

from rayjt.kernel.elements import LANES
from rayjt.model.errors import TooLarge
from rayjt.plan import costs
from rayjt.plan.divide.candidates import candidates
from rayjt.plan.divide.slicing import resliced
from rayjt.plan.divide.subtrees import Subtree
from rayjt.report.text import format_need, format_size

#: Slicing goes on until it has made the time this many times the least seen.
_DETOUR = 1.2
#: A shorter tree gains less than the choice of its slices costs.
_WORTH_SLICING = 5e-3
#: Every slice counts as at least this much extra work, so that among free ones the greatest saving wins.
_LEAST_LOG_WORK = 0.01
#: A table and its gradient stay in the caches up to this size. Far beyond it, the time grows by this many times itself.
_CACHED_BYTES, _UNCACHED_SLOWDOWN = costs.CACHE_BYTES / 4, 1.5


def lanes_of(subtree: Subtree) -> int:
    return LANES if subtree.sliced else 1


def signed_bytes(subtree: Subtree) -> float:
    return (costs.SIGNED_ENTRY_BYTES * lanes_of(subtree) + costs.SIGNED_OFFSET_BYTES) * subtree.tree.stored


def signed_seconds(subtree: Subtree) -> float:
    tree, passes = subtree.tree, -(-subtree.slices // lanes_of(subtree))
    seconds = costs.signed_seconds(tree.work.sum(), tree.stored, len(tree.work))
    largest = costs.SIGNED_ENTRY_BYTES * lanes_of(subtree) * tree.entries.max()
    seconds *= 1 + _UNCACHED_SLOWDOWN * max(1 - _CACHED_BYTES / largest, 0)
    return float(passes * seconds + costs.FRESH_BYTE_SECONDS * signed_bytes(subtree))


def slice_signed(subtree: Subtree, memory: float, most_seconds: float) -> Subtree:
    """The quickest slices found that fit in `memory`. Raises `TooLarge` if those would take over `most_seconds`."""
    needed, best, least = signed_bytes(subtree), None, math.inf
    while True:
        seconds, fits = signed_seconds(subtree), signed_bytes(subtree) <= memory
        if fits and seconds < least:
            best, least = subtree, seconds
        # The first slices may only fill lanes, and a slice that does not fit may still get quicker.
        is_slow = seconds > (_DETOUR * least if best else LANES * most_seconds) and subtree.slices >= LANES
        if is_slow or least < _WORTH_SLICING or not len((choices := candidates(subtree)).variables):
            break
        price = (np.log(choices.work) + _LEAST_LOG_WORK) / np.maximum(-np.log(choices.memory), np.finfo(float).eps)
        subtree = resliced(subtree, (*subtree.sliced, int(choices.variables[np.argmin(price)])))
    if best is None or (needed > memory and least > most_seconds):
        raise TooLarge(
            f"With its gates in signed form the job needs {format_need(needed)} of memory, and no way was found to "
            f"slice it into the budget of {format_size(memory)} within the time limit. Raise --memory."
        )
    return best
