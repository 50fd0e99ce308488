"""Dividing a tree among workers and within a memory budget: by slices, by subtrees, or by both.

A *trial* takes one way to cut the tree, slices each subtree to fit a worker's memory, and plays the schedule out.
Trials with greedy slices are cheap, and those that anneal after every slice are not. So the search goes in stages, and
ends once a trial is nearly as quick as the workers allow:

1. Try cuts around `runs` of wide steps, which need memory for wide messages but repeat nothing. Where those messages do
   not fit, leave the widest cuts out.
2. Try the uncut tree with greedy slices. That settles a job whose work lies in one clique.
3. Try ever more cuts at narrow messages with greedy slices, for as long as they help.
4. Try the best of each stage again, with annealing, unless the job is hopeless.
5. If the best is still poor, and no cuts of stage 3 fitted in memory, try fewer of them, with annealing.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from rayjt.model.errors import TooLarge
from rayjt.plan import costs
from rayjt.plan.costs import ENTRY_BYTES
from rayjt.plan.divide.blocks import cuts_around, in_blocks
from rayjt.plan.divide.runs import find_runs
from rayjt.plan.divide.schedule import WIDE_SHARDS
from rayjt.plan.divide.slicing import candidates, working_bytes
from rayjt.plan.divide.subtrees import Subtree, centred, narrow_cuts, split, summing_tops, whole
from rayjt.plan.divide.trials import (
    MOST_TASKS,
    Candidate,
    Partition,
    Trial,
    price_of,
    try_out,
    useful_workers,
    with_fewer_ways,
)
from rayjt.plan.hypergraph import Hypergraph
from rayjt.plan.resources import Effort, Machines
from rayjt.plan.search.search import BEYOND_HOPE, HOPEFUL_SECONDS, is_beyond_hope, needs_too_many_slices
from rayjt.plan.search.tree import Tree
from rayjt.report.text import format_size

#: A search follows when greedy slices are this far from a perfect split, as a ratio and in seconds.
_GOOD_ENOUGH, _WORTH_SEARCH = 1.1, 0.5
#: Beside good runs, the uncut tree is tried only if some slice multiplies its work by less than this.
_CHEAP_SLICE = 1.2
#: Subtrees that slices must shrink by more than this are too few to be worth a trial, if more can be had.
_MOST_SHRINKING = 4
#: The share of the memory for narrow messages; and that which leaves room for their copies in Ray's store.
_MESSAGE_SHARE, _COPIED_MESSAGE_SHARE = 1 / 2, 1 / 4
#: Each trial has this many times the subtrees of the one before, and costs about this much for each of them.
_MORE_SUBTREES, _TRIAL_SECONDS = 1.5, 0.01
#: A trial of runs costs about this much for each subtree. Those trials may take this share of the job's time.
_SUBTREE_SECONDS, _TRIALS_SHARE = 1.5e-3, 0.1
#: A shorter job gains less from runs than it takes to plan them.
_WORTH_RUNS = 0.1
#: With the widest cut go those that have this share of its entries.
_NEARLY_AS_WIDE = 0.7
#: More cuts are given up after this many trials in a row that leave this share of the time.
_MOST_STALE, _STALE = 2, 0.95
#: Annealing seldom makes up for starting this far behind. A division that is the second factor from a perfect split
#: is poor enough to try all the same.
_LONG_SHOT, _POOR = 8, 4
#: The effort after each slice, in the short trial of a job that looks hopeless.
_LIGHT_EFFORT = 0.03
#: Blocks have at least this many entries, however many workers share them. Each trial has this many times more.
_LEAST_BLOCK, _LARGER_BLOCKS = 2**13, 4
#: About what a whole run takes for each entry of its message.
_RUN_ENTRY_SECONDS = 20e-9


def partition(hypergraph: Hypergraph, tree: Tree, machines: Machines, effort: Effort) -> Partition:
    """The quickest division found that fits. Raises `TooLarge` if none does."""
    uncut, ideal = whole(hypergraph, tree), tree.seconds / machines.workers
    if needs_too_many_slices(tree, machines.memory * machines.node_count, effort.limit):
        raise _does_not_fit(uncut, machines)
    enough, greedy = max(_GOOD_ENOUGH * ideal, ideal + _WORTH_SEARCH), effort.without_annealing()
    finalists = _best_runs(hypergraph, tree, machines, effort)
    if not finalists or finalists[0].price > enough or candidates(uncut).work.min(initial=np.inf) < _CHEAP_SLICE:
        finalists.append(try_out(Candidate([uncut], machines, machines.workers, tree.rank), greedy))
    best = min(finalists, key=price_of)
    if best.price > enough:
        choices = _choices_of_workers(uncut, machines)
        finalists += [try_out(Candidate([uncut], m, m.workers, tree.rank), greedy) for m in choices[1:]]
        finalists += (cut := _best_cuts(hypergraph, tree, choices, effort))
        finalists.sort(key=price_of)
        best = finalists[0]
        if not is_beyond_hope(tree, effort) or _shows_promise(best, effort.limit / machines.workers, effort):
            best = _annealed(finalists, ideal, effort)
            if cut and cut[0].price == math.inf and _is_poor(best, ideal):
                for fewer in _best_cuts(hypergraph, tree, choices, effort, _COPIED_MESSAGE_SHARE):
                    # A worker a subtree, as each shard may hold a whole message.
                    best = _best_with(best, fewer.candidate._replace(ways=1), ideal, effort)
    if best.result.schedule.peak_bytes > machines.memory:
        raise _does_not_fit(uncut, machines)
    return best.result


def _does_not_fit(uncut: Subtree, machines: Machines) -> TooLarge:
    return TooLarge(
        f"The model needs {format_size(working_bytes(uncut))} of memory for its tables. No way was found to slice "
        f"it into the budget of {format_size(machines.memory)} within the time limit. Raise --memory or --effort."
    )


def _choices_of_workers(uncut: Subtree, machines: Machines) -> list[Machines]:
    """All the workers and, where memory is short, one on each node: with all its memory, that one may beat them."""
    if machines.workers_per_node == 1 or working_bytes(uncut) * machines.workers_per_node <= machines.memory:
        return [machines]
    return [machines, machines._replace(nodes=tuple(sorted(set(machines.nodes))))]


def _best_runs(hypergraph: Hypergraph, tree: Tree, machines: Machines, effort: Effort) -> list[Trial]:
    """Stage 1. Gives the best trial, or none if no table is wide or the job is brief."""
    widest, trials = float(tree.entries.max()), list[Trial]()
    ways = min(useful_workers(_RUN_ENTRY_SECONDS * widest / 2, machines), machines.workers)
    block = max(min(costs.BLOCK_ENTRIES, widest / ways), _LEAST_BLOCK)
    if block >= widest or not _WORTH_RUNS <= tree.seconds <= BEYOND_HOPE * effort.limit:
        return []
    tree, spent, before = centred(hypergraph, tree, bool(effort.factor)), 0.0, math.inf
    while block < widest:
        for subtrees, rank in _cuttings_around_runs(hypergraph, tree, block, machines):
            most = min(machines.workers, WIDE_SHARDS)
            own = with_fewer_ways(
                try_out(Candidate(subtrees, machines, most, rank), effort.without_annealing()), effort
            )
            spent += len(own) * len(subtrees) * _SUBTREE_SECONDS
            last, trials = trials[-1].price if trials else math.inf, [*trials, min(own, key=price_of)]
            if spent > _TRIALS_SHARE * min(map(price_of, trials)):
                return [min(trials, key=price_of)]
            if last < trials[-1].price:
                break
        price = min(map(price_of, trials), default=math.inf)
        if price > _STALE * before or price == math.inf:
            break
        block, before = _LARGER_BLOCKS * block, price
    return sorted(trials, key=price_of)[:1]


def _cuttings_around_runs(
    hypergraph: Hypergraph, tree: Tree, block: float, machines: Machines
) -> Iterator[tuple[list[Subtree], np.ndarray]]:
    """Subtrees in blocks, and their tree's ranks: with every cut that may fit, and then without the widest in turn."""
    runs = find_runs(hypergraph, tree, block)
    tree, cuts = runs.tree, np.array(cuts_around(runs, block), np.int64)
    while len(cuts):
        entries = tree.entries[cuts]
        if ENTRY_BYTES * (entries.sum() + entries.max()) < machines.memory * machines.node_count:
            subtrees = split(hypergraph, tree, [*cuts.tolist(), len(tree.entries) - 1])
            yield [in_blocks(subtree, block, tree.rank) for subtree in subtrees], tree.rank
            if ENTRY_BYTES * entries.max() <= costs.CACHE_BYTES:
                return
        cuts = cuts[entries < _NEARLY_AS_WIDE * entries.max()]


def _best_cuts(
    hypergraph: Hypergraph, tree: Tree, choices: list[Machines], effort: Effort, share: float = _MESSAGE_SHARE
) -> list[Trial]:
    """Stage 3. Gives the best trial, or none if the tree cannot be cut."""
    trials: list[Trial] = []
    ideal, price, stale = tree.seconds / choices[0].workers, math.inf, 0
    tree = centred(hypergraph, tree, bool(effort.factor))
    for subtrees in _cuttings(hypergraph, tree, choices[0], share):
        # Either subtrees run side by side, a worker each, or all the workers share each heavy one.
        own = [Candidate(subtrees, m, ways, tree.rank) for m in choices for ways in sorted({1, m.workers})]
        trials += [try_out(candidate, effort.without_annealing()) for candidate in own]
        before, price = price, min(map(price_of, trials))
        stale = stale + 1 if _STALE * before < price < math.inf else 0
        if price < max(_GOOD_ENOUGH * ideal, _TRIAL_SECONDS * len(subtrees)) or stale == _MOST_STALE:
            break
    return [min(with_fewer_ways(min(trials, key=price_of), effort), key=price_of)] if trials else []


def _shows_promise(trial: Trial, limit: float, effort: Effort) -> bool:
    """Whether a trial comes near the limit, at once or with a little annealing after each of its slices."""
    if trial.price > limit and effort.factor:
        light = effort._replace(factor=_LIGHT_EFFORT * effort.factor, longest=HOPEFUL_SECONDS / _LIGHT_EFFORT)
        trial = try_out(trial.candidate, light)
    return trial.price <= BEYOND_HOPE * limit


def _annealed(finalists: list[Trial], ideal: float, effort: Effort) -> Trial:
    """Stage 4. The finalists come best first."""
    best = finalists[0]
    for trial in finalists:
        # Greedy slices say least about an uncut tree, where annealing can gain a thousandfold.
        is_last_hope = len(trial.candidate.subtrees) == 1 and _is_poor(best, ideal) and best.price < math.inf
        if is_last_hope or trial.price <= _LONG_SHOT * finalists[0].price:
            best = _best_with(best, trial.candidate, ideal, effort)
    return best


def _is_poor(trial: Trial, ideal: float) -> bool:
    return trial.price > _POOR * ideal + _WORTH_SEARCH


def _best_with(best: Trial, candidate: Candidate, ideal: float, effort: Effort) -> Trial:
    """The better of `best` and a candidate, which is annealed for no longer than there is time left to gain."""
    longest = min(effort.longest, max(best.price - ideal, 0) / 2)
    return min(best, try_out(candidate, effort._replace(longest=longest)), key=price_of)


def _cuttings(hypergraph: Hypergraph, tree: Tree, machines: Machines, share: float) -> Iterator[list[Subtree]]:
    """The tree in ever more subtrees, for as long as their messages fit in that share of the memory."""
    tops, message_bytes, tried = {len(tree.entries) - 1}, 0.0, 1
    due = max(ENTRY_BYTES * tree.stored / machines.memory / _MOST_SHRINKING, 2)
    # A summed variable can be sliced only in a subtree that maximises nothing, so heavy sums get subtrees first.
    sums = summing_tops(tree, machines.memory / machines.workers_per_node)
    for top in itertools.islice(itertools.chain(sums, narrow_cuts(tree)), MOST_TASKS // machines.workers):
        if top in tops:
            continue
        message_bytes += ENTRY_BYTES * tree.entries[top]
        if message_bytes > share * machines.memory:
            if top not in sums:
                break
            message_bytes -= ENTRY_BYTES * tree.entries[top]
            continue
        tops.add(top)
        if len(tops) >= due or [top] == sums[-1:]:
            due, tried = _MORE_SUBTREES * len(tops), len(tops)
            yield split(hypergraph, tree, sorted(tops))
    if len(tops) > tried:
        yield split(hypergraph, tree, sorted(tops))
