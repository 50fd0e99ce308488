"""Dividing a plan further for a checkpoint, which holds the results of whole tasks only.

A long shard runs as several legs, for next to nothing. If even one slice is too long, its subtree is sliced further or,
where that would repeat much work, an unsliced tree is cut into more subtrees.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from rayjt.model.errors import TooLarge
from rayjt.plan import costs
from rayjt.plan.divide.candidates import candidates
from rayjt.plan.divide.nesting import with_inner_division
from rayjt.plan.divide.schedule import schedule
from rayjt.plan.divide.slice_costs import slice_seconds
from rayjt.plan.divide.slicing import resliced
from rayjt.plan.divide.subtrees import Subtree, centred, narrow_cuts, split
from rayjt.plan.plan import Plan
from rayjt.plan.saved_plan import redivided

#: A leg takes between these multiples of the longest task, and if it can, at most this share goes on adding messages.
_LEG_SHARES, _ADDING_SHARE = (0.2, 3), 0.01
#: Each try has this many times the cuts of the one before, up to this many times those that an even division needs.
_MORE_CUTS, _MOST_CUTS = 2, 8


def short_tasks(plan: Plan, slowdown: float) -> tuple[Plan, list[int]]:
    """The plan in tasks as short as its memory allows, and the legs of each subtree's shards.

    The arithmetic is `slowdown` times slower than the plan assumes.
    """
    if not plan.schedule.actor_each:
        for subtrees, legs in _divisions(plan, slowdown):
            with contextlib.suppress(TooLarge):
                return redivided(plan, subtrees, legs), legs
    return plan, [1] * len(plan.subtrees)


def _divisions(plan: Plan, slowdown: float) -> Iterator[tuple[list[Subtree], list[int]]]:
    """Those that differ from the plan's, best first. Legs hold copies of messages, so the widest give theirs up."""
    longest = max(costs.SAVED_TASK_SECONDS / slowdown, costs.SAVED_TASK_SHARE * plan.seconds)
    subtrees = plan.subtrees
    if max(map(slice_seconds, subtrees)) > longest:
        choices = [[_sliced(subtree, longest) for subtree in cut] for cut in [subtrees, *_cuttings(plan, longest)]]
        subtrees = min(choices, key=lambda choice: schedule(choice, plan.machines).price(plan.machines))
    legs = np.array([_legs(subtree, costs.SAVED_TASK_SHARE * plan.seconds, slowdown) for subtree in subtrees])
    while legs.max() > 1:
        yield subtrees, legs.tolist()
        entries = np.array(list(map(_whole_message_entries, subtrees)))
        legs[entries >= entries[legs > 1].max() / 2] = 1
    if subtrees is not plan.subtrees:
        yield subtrees, legs.tolist()


def _whole_message_entries(subtree: Subtree) -> float:
    """Those of all its slices together."""
    scopes = [subtree.kept, *map(subtree.hypergraph.scope, subtree.message_leaves)]
    return sum(math.prod(subtree.hypergraph.sizes[scope].astype(float)) for scope in scopes)


def _legs(subtree: Subtree, least_seconds: float, slowdown: float) -> int:
    """Each leg adds up the shard's messages anew, so legs with large messages are longer."""
    entries = _whole_message_entries(subtree)
    shortest, longest = (share * costs.SAVED_TASK_SECONDS / slowdown for share in _LEG_SHARES)
    seconds = max(min(costs.MESSAGE_ENTRY_SECONDS * entries / _ADDING_SHARE, longest), shortest, least_seconds)
    slices = subtree.slices // subtree.shards
    return min(slices, math.ceil(slices * slice_seconds(subtree) / seconds))


def _sliced(subtree: Subtree, longest: float) -> Subtree:
    """Add the slices that repeat least work for what they gain, until one is short enough."""
    inner = subtree.inner
    while slice_seconds(subtree) > longest:
        variables, work, _ = candidates(subtree)
        gain = np.log(subtree.hypergraph.sizes[variables] / work)
        if not len(useful := np.flatnonzero(gain > 0)):
            break
        choice = int(variables[useful[np.argmin(np.log(work[useful]) / gain[useful])]])
        subtree = resliced(subtree, (*subtree.sliced, choice))
        subtree = with_inner_division(subtree, inner.memory) if inner else subtree
    return subtree


def _cuttings(plan: Plan, longest: float) -> Sequence[list[Subtree]]:
    """The whole tree in ever more subtrees, unsliced, until all are short enough."""
    hypergraph, cuttings = plan.reduced.hypergraph, []
    tree = centred(hypergraph, plan.tree, may_move=False)
    tops, due = [len(tree.entries) - 1], 2
    for top in narrow_cuts(tree):
        tops.append(top)
        if len(tops) > _MOST_CUTS * tree.seconds / longest:
            break
        if len(tops) >= due:
            due *= _MORE_CUTS
            cuttings.append(split(hypergraph, tree, sorted(tops)))
            if max(map(slice_seconds, cuttings[-1])) <= longest:
                break
    return cuttings
