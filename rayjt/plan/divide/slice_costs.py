"""The time and the memory of one slice of a subtree."""

import numpy as np

from rayjt.kernel.program import STREAM_SMALL
from rayjt.plan.costs import (
    CACHE_BYTES,
    ENTRY_BYTES,
    LEAST_WIDE,
    MESSAGE_ENTRY_SECONDS,
    SLICE_SECONDS,
    block_pace,
)
from rayjt.plan.divide.subtrees import Subtree
from rayjt.plan.lower.steps import COMPLETE, list_steps
from rayjt.plan.outputs import marginals_of

#: Beyond this many entries, positions in an arena would overflow.
_MOST_PLACED = 2**60
#: A slice that keeps more entries than this is no block, however narrow: they have left the caches by the pass back.
_MOST_IN_BLOCK = 4 * CACHE_BYTES / ENTRY_BYTES


def message_entries(subtree: Subtree) -> float:
    """The entries of one slice's messages, from the children and to the parent."""
    return float(subtree.tree.entries[subtree.message_leaves].sum() + subtree.tree.entries[-1])


def slice_seconds(subtree: Subtree) -> float:
    """One slice, forward and back."""
    if subtree.inner:
        return subtree.inner.schedule.seconds
    tree, steps = subtree.tree, subtree.tree.seconds
    if subtree.sliced and (pace := block_pace(float(tree.entries.max()))) < 1 and tree.stored <= _MOST_IN_BLOCK:
        inputs, leaves = tree.entries[tree.merges], len(tree.merges) + 1
        is_streamed = (inputs.min(axis=1) <= STREAM_SMALL) & (tree.entries[leaves:] >= LEAST_WIDE)
        steps -= (1 - pace) * float(tree.times[leaves:] @ is_streamed)
    return steps + SLICE_SECONDS + 2 * MESSAGE_ENTRY_SECONDS * message_entries(subtree)


def working_bytes(subtree: Subtree) -> float:
    """What a worker needs to run one slice."""
    if subtree.inner:
        return subtree.inner.schedule.peak_bytes
    tree, entries = subtree.tree, subtree.tree.stored
    if entries < _MOST_PLACED:
        variables = np.flatnonzero(tree.rank)
        outputs = marginals_of(variables, np.zeros_like(variables), np.zeros(len(variables) + 1, np.int64))
        sizes, is_message = subtree.hypergraph.sizes, subtree.message_nodes()
        entries = list_steps(tree, sizes, tree.rank, outputs, is_message, False, COMPLETE).arena_size
    return ENTRY_BYTES * entries
