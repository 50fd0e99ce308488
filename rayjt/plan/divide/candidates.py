"""The variables that a subtree may be sliced on next, and what each would cost and save."""

import functools
import math
from typing import NamedTuple

import numpy as np

from rayjt.plan.divide.slice_costs import slice_seconds
from rayjt.plan.divide.subtrees import Subtree

#: Shrinking a slice by more than this times what is needed earns no credit.
_SLACK = 1.5
#: Every slice counts as at least this much extra work, so that among free ones the greatest saving wins.
_LEAST_LOG_WORK = 0.01


class Candidates(NamedTuple):
    """The variables that may be sliced next, and the factors by which each would change two costs."""

    variables: np.ndarray
    #: The time of all slices together: 1 if every step has the variable, and its number of states if none has.
    work: np.ndarray
    #: The memory of one slice.
    memory: np.ndarray


def candidates(subtree: Subtree) -> Candidates:
    tree, leaves = subtree.tree, len(subtree.tree.merges) + 1
    # `tree.variables` lists the variables of each node in turn. For each place in it: the node, and which variable.
    node_at = np.repeat(np.arange(len(tree.own)), tree.last - tree.own)
    variables, variable_at = np.unique(tree.variables, return_inverse=True)
    highest = np.zeros(len(variables), np.int64)
    highest[variable_at] = node_at  # Parents come last, and the last assignment stays.
    # A variable is eliminated by the step above its highest table, unless that is the root or its only table.
    parents = tree.parents()
    goes_higher = np.where(highest < leaves, np.bincount(variable_at) > 1, parents[highest] != highest)
    last_step = np.where(goes_higher, parents[highest], highest)

    seconds_with = np.bincount(variable_at, tree.times[node_at]) + tree.times[last_step] * goes_higher
    repeated_share = np.maximum(1 - seconds_with / slice_seconds(subtree), 0)
    # A leaf that sums variables of its own is loaded whole first.
    entries = np.maximum(tree.entries, tree.work * (tree.own < tree.first))
    shrunk_share = np.bincount(variable_at, entries[node_at]) / entries.sum()

    sizes = subtree.hypergraph.sizes[variables]
    # Slices are combined last of all, by the root's operation. So under a maximum, no summed variable can be sliced.
    allowed = (sizes > 1) & (tree.maximises[last_step] == tree.maximises[-1])
    work, memory = 1 + (sizes - 1) * repeated_share, 1 - (1 - 1 / sizes) * shrunk_share
    return Candidates(variables[allowed], work[allowed], memory[allowed])


def longest_lifetime(subtree: Subtree) -> float:
    """The largest share of the time that is in steps which all have one variable that may be sliced."""
    variables, work, _ = candidates(subtree)
    return float((1 - (work - 1) / (subtree.hypergraph.sizes[variables] - 1)).max(initial=0.0))


def thriftiest(subtree: Subtree, excess: float, workers: int = 1) -> int | None:
    """The variable that saves most memory for its extra work, where a slice takes `excess` times too much."""
    choices = candidates(subtree)
    saving = np.log(np.minimum(1 / choices.memory, _SLACK * excess))
    sizes, size_at = np.unique(subtree.hypergraph.sizes[choices.variables], return_inverse=True)
    idleness = np.array(
        [_least_idleness(subtree.slices * size, tuple(sizes.tolist()), workers) for size in sizes.tolist()]
    )
    slowdown = choices.work * idleness[size_at] / idleness.min(initial=math.inf)
    price = (np.log(slowdown) + _LEAST_LOG_WORK) / np.maximum(saving, np.finfo(float).eps)
    return int(choices.variables[np.argmin(price)]) if len(price) else None


@functools.lru_cache(maxsize=4096)
def _least_idleness(slices: int, sizes: tuple[int, ...], workers: int) -> float:
    """The busiest worker's slices over the mean, at best, if variables of these sizes follow while some have none."""
    more = (_least_idleness(slices * size, sizes, workers) for size in sizes if slices < workers)
    return min([-(-slices // workers) * workers / slices, *more])
