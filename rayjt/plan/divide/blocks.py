"""Blocks: slices that cost next to nothing, since every wide table of their subtree has the sliced variables."""

import numpy as np

from rayjt.plan.costs import MESSAGE_ENTRY_SECONDS, SLICE_SECONDS, TASK_SECONDS
from rayjt.plan.divide.candidates import candidates
from rayjt.plan.divide.runs import Runs
from rayjt.plan.divide.slicing import resliced
from rayjt.plan.divide.subtrees import Subtree

#: Blocks may multiply the entries that a subtree reads and writes by this much.
_MOST_REPEATED = 1.2
#: An entry of a message crosses memory, and counts as this many of a table that stays in the cache.
_MESSAGE_WEIGHT = 2


def cuts_around(runs: Runs, block_entries: float) -> list[int]:
    """The nodes to cut above, but for the root: each run's last, and those of its inputs that are too dear to compute
    again for each block."""
    tree, leaves = runs.tree, len(runs.tree.merges) + 1
    tops, merges, seconds = {run[-1] for run in runs.nodes}, tree.merges.tolist(), tree.times.tolist()
    for node, children in enumerate(merges, leaves):
        seconds[node] += sum(seconds[child] for child in children if child not in tops)
    for run in runs.nodes:
        blocks = max(tree.entries[run].max(), tree.entries[tree.merges[run[0] - leaves]].max()) / block_entries
        for source in {child for node in run for child in merges[node - leaves]}.difference(run):
            as_message = SLICE_SECONDS + MESSAGE_ENTRY_SECONDS * tree.entries[source]
            if blocks * (seconds[source] - as_message) > seconds[source] + 2 * TASK_SECONDS:
                tops.add(source)
    return sorted(tops - {len(seconds) - 1})


def in_blocks(subtree: Subtree, block_entries: float, rank: np.ndarray) -> Subtree:
    """Slice until no table has more than `block_entries`, or too much would be repeated.

    Of variables that serve equally well, the one that is eliminated last is taken: the runs above can fix it too, so it
    need not move between nodes. `rank` is that of the whole tree.
    """
    tree = subtree.tree
    if tree.entries.max() <= block_entries:
        return subtree
    sizes, is_allowed = subtree.hypergraph.sizes, np.zeros(len(subtree.names), bool)
    is_allowed[candidates(subtree).variables] = True
    node_at = np.repeat(np.arange(len(tree.own)), tree.last - tree.own)
    entries, is_message = tree.entries.copy(), subtree.message_nodes()
    is_message[-1] = True
    traffic = entries * np.where(is_message, _MESSAGE_WEIGHT, 1)
    most, sliced = _MOST_REPEATED * traffic.sum(), list(subtree.sliced)
    while entries.max() > block_entries:
        choices = [variable for variable in tree.scope(int(entries.argmax())).tolist() if is_allowed[variable]]
        if not choices:
            break
        repeated = traffic.sum() - np.bincount(tree.variables, traffic[node_at], len(sizes))[choices]
        extra = repeated * (sizes[choices] - 1)
        best = np.lexsort((-rank[subtree.names[choices]], np.round(extra / np.log(sizes[choices]) / traffic.sum(), 3)))[
            0
        ]
        if traffic.sum() + extra[best] > most:
            break
        variable, has_it = choices[best], np.zeros(len(entries), bool)
        has_it[node_at[tree.variables == variable]] = True
        entries[has_it] /= sizes[variable]
        traffic[~has_it] *= sizes[variable]
        is_allowed[variable] = False
        sliced.append(variable)
    return resliced(subtree, tuple(sliced))
