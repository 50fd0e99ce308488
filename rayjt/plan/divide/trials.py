"""One trial of a division: slice some subtrees to fit, share their slices out, and play the schedule out."""

import itertools
import math
import operator
from typing import NamedTuple

import numpy as np

from rayjt.plan import costs
from rayjt.plan.costs import ENTRY_BYTES
from rayjt.plan.divide.schedule import FAN_IN, Schedule, schedule
from rayjt.plan.divide.slicing import fit, slice_seconds, working_bytes
from rayjt.plan.divide.subtrees import Subtree
from rayjt.plan.journal import current_journal
from rayjt.plan.resources import Effort, Machines

#: A long job runs as tasks of about this length, so that workers stay level and a lost one costs little.
_TASK_SECONDS, MOST_TASKS = 0.5, 4096
#: Between nodes, shards are cut along whole variables, into as many as keep this share of the workers busy,
#: but no more than so many for each.
_LEVEL, _MOST_SHARDS_A_WORKER = 0.85, 8
#: A division that turns out not to fit is sliced again, this many times at most, for this much more than its excess.
_REFITS, _OVERSHOOT = 3, 1.2


class Partition(NamedTuple):
    subtrees: list[Subtree]
    schedule: Schedule


class Candidate(NamedTuple):
    """Subtrees, in blocks at most; the workers to fit them to; and the most of those that may share a subtree."""

    subtrees: list[Subtree]
    machines: Machines
    ways: int
    #: When each variable is eliminated in the whole tree.
    rank: np.ndarray


class Trial(NamedTuple):
    candidate: Candidate
    result: Partition
    #: The predicted seconds, or infinity if the result does not fit in memory.
    price: float


def price_of(trial: Trial) -> float:
    return trial.price


def with_fewer_ways(trial: Trial, effort: Effort) -> list[Trial]:
    """A trial, and those that halve its shards for as long as that helps.

    Fewer shards mean fewer tasks, and the two sides of a centred tree can run at once, each on half the workers.
    """
    trials = [trial]
    while (shards := max(subtree.shards for subtree in trials[-1].result.subtrees)) > 2:
        ways = min(1 << (shards - 1).bit_length(), trials[-1].candidate.ways) // 2
        trials.append(try_out(trial.candidate._replace(ways=max(ways, 1)), effort.without_annealing()))
        if trials[-1].price >= trials[-2].price:
            break
    return trials


def try_out(candidate: Candidate, effort: Effort) -> Trial:
    """Slice each subtree to a worker's share of the memory that the messages leave, and play the schedule out."""
    subtrees, machines, ways, rank = candidate
    messages = [ENTRY_BYTES * math.prod(map(float, subtree.kept_sizes.values())) for subtree in subtrees[:-1]]
    memory = (
        machines.memory - (sum(messages) + max(messages, default=0)) / machines.node_count
    ) / machines.workers_per_node
    times = np.array([subtree.slices * slice_seconds(subtree) for subtree in subtrees])
    efforts = [effort._replace(longest=effort.longest * share) for share in (times / times.sum()).tolist()]
    phases = 2 if messages else 1
    own_ways = [min(useful_workers(seconds / phases, machines), ways) for seconds in times.tolist()]
    for _ in range(_REFITS):
        subtrees = [fit(subtree, memory, count, own) for subtree, count, own in zip(subtrees, own_ways, efforts)]
        if messages:
            subtrees = [_in_shards(*own, machines, rank) for own in zip(subtrees, own_ways)]
        else:
            subtrees = [_in_short_tasks(subtrees[0], own_ways[0], effort)]
        placed = schedule(subtrees, machines)
        if placed.peak_bytes <= machines.memory or not messages:
            break
        # Shards can send more than one whole message between them, which shows only now.
        excess = (placed.peak_bytes - machines.memory) / machines.workers_per_node
        if (memory := min(memory, max(map(working_bytes, subtrees))) - _OVERSHOOT * excess) <= 0:
            break
    price = placed.price(machines)
    if current_journal.get() is not None and price > costs.LOST_SECONDS:
        # A checkpoint that cannot keep up with the messages is no use: count the time that it would need to.
        price = max(price, 2 * sum(messages) * costs.SAVED_BYTE_SECONDS / costs.SAVING_SHARE)
    return Trial(candidate, Partition(subtrees, placed), price)


def useful_workers(seconds: float, machines: Machines) -> int:
    """On w workers some work takes its time over w, plus w times the driver's for a task: least at a square root."""
    return max(int(math.sqrt(seconds / machines.transfers.task_seconds)), 1)


def _in_short_tasks(subtree: Subtree, ways: int, effort: Effort) -> Subtree:
    """The shards of a lone subtree, which need no messages."""
    seconds = min(subtree.slices * slice_seconds(subtree), effort.limit)
    ways *= max(1, min(int(seconds / ways / _TASK_SECONDS), MOST_TASKS // ways))
    return subtree._replace(shards=min(subtree.slices, ways))


def _in_shards(subtree: Subtree, ways: int, machines: Machines, rank: np.ndarray) -> Subtree:
    """The variables that are eliminated last lead: the next subtree's shards then need what is on their own node."""
    sliced = tuple(sorted(subtree.sliced, key=lambda variable: -rank[subtree.names[variable]]))
    shards = min(subtree.slices, ways)
    if machines.node_count > 1 or ways > FAN_IN:
        counts = itertools.accumulate(subtree.hypergraph.sizes[list(sliced)].tolist(), operator.mul)
        level = (count for count in counts if count >= _LEVEL * ways * math.ceil(count / ways))
        shards = min(next(level, subtree.slices), _MOST_SHARDS_A_WORKER * ways) if ways > 1 else 1
    return subtree._replace(sliced=sliced, shards=shards)
