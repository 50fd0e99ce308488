"""One trial of a division: slice some subtrees to fit, share their slices out, and play the schedule out."""

import itertools
import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rayjt.plan import costs
from rayjt.plan.divide.cuttings import Cutting
from rayjt.plan.divide.recomputing import held_within
from rayjt.plan.divide.schedule import FAN_IN, WIDE_SHARDS, schedule, shard_limits
from rayjt.plan.divide.slice_costs import slice_seconds, working_bytes
from rayjt.plan.divide.slicing import fit
from rayjt.plan.divide.subtrees import Subtree, sent_bytes
from rayjt.plan.divide.tasks import Schedule
from rayjt.plan.divide.workers import useful_shards, useful_workers
from rayjt.plan.journal import current_journal
from rayjt.plan.resources import Effort, Machines

#: A long job runs as tasks of about this length, so that workers stay level and a lost one costs little.
_TASK_SECONDS, _MOST_TASKS = 0.5, 4096
#: Between nodes, shards are cut along whole variables, into as many as keep this share of the workers busy,
#: but no more than so many for each.
_LEVEL, _MOST_SHARDS_A_WORKER = 0.85, 8
#: Slices leave room to keep every message, but if they can, no more than this share of the memory.
_KEPT_SHARE = 0.5
#: A doubling of the nodes must gain this share of the time, since others may want them. A brief job is let be.
_GAIN_A_DOUBLING, _BRIEF_SECONDS = 0.05, 0.1
#: A division whose messages can all be saved in time may be this many times slower than one whose cannot.
_WORTH_SAVING = 3
#: A division that turns out not to fit is sliced again, this many times at most, for this much more than its excess.
_REFITS, _OVERSHOOT = 3, 1.2
#: Trials that do not fit are followed up only while each needs at most this share of the memory of the last.
_CLEARLY_SMALLER = 0.9
#: What a trial takes for each table of the model, each subtree, each task and each parcel that one reads.
_LEAF_SECONDS, _SUBTREE_SECONDS, _PLACING_SECONDS, _PARCEL_SECONDS = 3e-6, 0.6e-3, 0.12e-3, 12e-6


class Partition(NamedTuple):
    subtrees: list[Subtree]
    schedule: Schedule

    def outruns_checkpoint(self) -> bool:
        """Whether this is a long job with a checkpoint, for which its messages are too wide or its slices too long."""
        if current_journal.get() is None or self.schedule.seconds <= costs.LOST_SECONDS:
            return False
        if inner := self.subtrees[0].inner:
            longest = max(costs.SAVED_TASK_SECONDS, costs.SAVED_TASK_SHARE * self.schedule.seconds)
            return inner.schedule.seconds > longest
        return sent_bytes(self.subtrees) * costs.SAVED_BYTE_SECONDS > costs.SAVING_SHARE * self.schedule.seconds


class Candidate(NamedTuple):
    """Subtrees, in blocks at most; the workers to fit them to; and the most shards that each should have."""

    cutting: Cutting
    machines: Machines
    ways: int
    #: Into how many smaller shards each of those is split.
    splits: int = 1
    #: What an earlier trial has found that a worker's slice may take.
    room: float = math.inf


class Trial(NamedTuple):
    candidate: Candidate
    result: Partition
    #: The predicted seconds, or infinity if the result does not fit in memory.
    price: float

    def improves_on(self, other: "Trial") -> bool:
        """Whether it is quicker or, if neither fits, clearly nearer to fitting."""
        if self.price == other.price == math.inf:
            return self.result.schedule.peak_bytes < _CLEARLY_SMALLER * other.result.schedule.peak_bytes
        return by_merit(self) < by_merit(other)

    @property
    def planning_seconds(self) -> float:
        """About what the trial itself took, without annealing."""
        subtrees, placed = self.result
        leaves = sum(len(subtree.sources) for subtree in subtrees)
        placing = sum(_PLACING_SECONDS + _PARCEL_SECONDS * sum(map(len, task.inputs)) for task in placed.tasks)
        return _LEAF_SECONDS * leaves + _SUBTREE_SECONDS * len(subtrees) + placing


def by_merit(trial: Trial) -> tuple[float, float]:
    """A key that puts the best first. Of those that do not fit, that is the nearest to fitting."""
    return trial.price, trial.result.schedule.peak_bytes


def neighbours(trial: Trial) -> Iterator[Candidate]:
    """The same cutting on other workers, where that may be quicker or fit better."""
    candidate, (subtrees, placed) = trial.candidate._replace(room=math.inf), trial.result
    machines, shards = candidate.machines, max(subtree.shards for subtree in subtrees)
    if shards > 1 and candidate.splits == 1:
        # Fewer shards mean fewer tasks, and the two sides of a centred tree can run at once, each on half the workers.
        yield candidate._replace(ways=max(min(1 << (shards - 1).bit_length(), candidate.ways) // 2, 1))
    is_half_idle = 2 * sum(task.seconds for task in placed.tasks) < machines.workers * placed.seconds
    if machines.node_count > 1 and is_half_idle and _BRIEF_SECONDS < trial.price < math.inf:
        fewer = machines.on_first_nodes(machines.node_count // 2)
        yield candidate._replace(machines=fewer, ways=min(candidate.ways, fewer.workers))
    if machines.transfers.is_in_process or 2 * shards > WIDE_SHARDS:
        return
    # Small shards free their messages bit by bit, and copy less at a time. They may also give idle workers something.
    if trial.price == math.inf or (is_half_idle and 2 * shards < candidate.ways):
        yield candidate._replace(splits=2 * candidate.splits)


def try_out(candidate: Candidate, effort: Effort) -> Trial:
    """Slice each subtree to a worker's share of the memory that the messages leave, and play the schedule out."""
    (subtrees, rank), machines, ways, splits, room = candidate
    has_messages = len(subtrees) > 1
    held = held_within(subtrees, _KEPT_SHARE * machines.memory * machines.node_count)
    room = min(room, (machines.memory - held / machines.node_count) / machines.workers_per_node)
    times = np.array([subtree.slices * slice_seconds(subtree) for subtree in subtrees])
    efforts = [effort._replace(longest=effort.longest * share) for share in (times / times.sum()).tolist()]
    useful = useful_shards if has_messages else useful_workers
    fewest, limits = zip(*shard_limits(subtrees, machines))
    own_ways = [
        min(splits * min(max(useful(seconds, machines), least), ways), most)
        for seconds, least, most in zip(times.tolist(), fewest, limits)
    ]
    for _ in range(_REFITS):
        candidate = candidate._replace(room=room)
        subtrees = [fit(subtree, room, count, own) for subtree, count, own in zip(subtrees, own_ways, efforts)]
        if has_messages:
            subtrees = [_in_shards(*own, machines, rank) for own in zip(subtrees, own_ways, limits)]
        else:
            subtrees = [_in_short_tasks(subtrees[0], own_ways[0], effort)]
        placed = schedule(subtrees, machines)
        if placed.peak_bytes <= machines.memory or not has_messages:
            break
        # Only now does it show what the copies of messages take.
        excess = (placed.peak_bytes - machines.memory) / machines.workers_per_node
        if (room := min(room, max(map(working_bytes, subtrees))) - _OVERSHOOT * excess) <= 0:
            break
    price = placed.price(machines) * (1 + _GAIN_A_DOUBLING * math.log2(machines.node_count))
    result = Partition(subtrees, placed)
    return Trial(candidate, result, price * _WORTH_SAVING if result.outruns_checkpoint() else price)


def _in_short_tasks(subtree: Subtree, ways: int, effort: Effort) -> Subtree:
    """The shards of a lone subtree, which need no messages."""
    seconds = min(subtree.slices * slice_seconds(subtree), effort.limit)
    ways *= max(1, min(int(seconds / ways / _TASK_SECONDS), _MOST_TASKS // ways))
    return subtree._replace(shards=min(subtree.slices, ways))


def _in_shards(subtree: Subtree, ways: int, most: int, machines: Machines, rank: np.ndarray) -> Subtree:
    """The variables that are eliminated last lead: the next subtree's shards then need what is on their own node."""
    sliced = tuple(sorted(subtree.sliced, key=lambda variable: -rank[subtree.names[variable]]))
    shards = min(subtree.slices, ways)
    if machines.node_count > 1 or ways > FAN_IN:
        counts = [1, *itertools.accumulate(subtree.hypergraph.sizes[list(sliced)].tolist(), operator.mul)]
        if 2 * ways <= machines.workers:
            shards = min(counts, key=lambda count: abs(math.log(count / ways)))
        else:
            shards = next((n for n in counts if n >= _LEVEL * ways * math.ceil(n / ways)), subtree.slices)
        shards = min(shards, _MOST_SHARDS_A_WORKER * ways, most)
    return subtree._replace(sliced=sliced, shards=shards)
