"""Dividing a tree among workers and within a memory budget: by slices, by regions, or by both."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from rayjt.model.errors import TooLarge
from rayjt.plan.regions import Region, centred, narrow_cuts, split, whole
from rayjt.plan.schedule import Machines, Schedule, schedule
from rayjt.plan.search import Effort
from rayjt.plan.simplify import Structure
from rayjt.plan.slicing import fit, slice_seconds, working_bytes
from rayjt.plan.tree import Tree
from rayjt.report.text import duration, format_size

#: A long job runs as tasks of about this length, so that workers stay level and a lost one costs little.
_TASK_SECONDS, _MOST_TASKS = 0.5, 4096
#: A search follows when greedy slices are this far from a perfect split, as a ratio and in seconds.
_GOOD_ENOUGH, _WORTH_SEARCH = 1.1, 0.5
#: Regions that slices must shrink by more than this are too few to be worth a trial, if more can be had.
_MOST_SHRINKING = 4
#: Annealing seldom makes up for starting this far behind.
_LONG_SHOT = 8


class Partition(NamedTuple):
    regions: list[Region]
    schedule: Schedule


class _Trial(NamedTuple):
    """Regions fitted to a crew of workers, with each heavy region split `width` ways."""

    regions: list[Region]
    crew: Machines
    width: int
    result: Partition
    price: float


def partition(structure: Structure, tree: Tree, machines: Machines, effort: Effort) -> Partition:
    """The quickest division found that fits. Raises `TooLarge` if none does, or if it would take too long."""
    region, ideal = whole(structure, tree), tree.seconds / len(machines.nodes)
    trial = _try([region], machines, len(machines.nodes), effort._replace(factor=0.0))
    if trial.price > max(_GOOD_ENOUGH * ideal, ideal + _WORTH_SEARCH):
        trial = _searched(structure, tree, effort, trial)
    best = trial.result
    if best.schedule.peak_bytes > machines.memory:
        raise TooLarge(
            f"The model needs {format_size(working_bytes(region))} of memory for its tables. No way was found to slice "
            f"it into the budget of {format_size(machines.memory)} within the time limit. Raise --memory or --effort."
        )
    check_time(best.schedule.seconds, 8 * tree.stored, machines, effort)
    return best


def _try(regions: list[Region], crew: Machines, width: int, effort: Effort) -> _Trial:
    result = _fitted(regions, crew, width, effort)
    return _Trial(regions, crew, width, result, result.schedule.price(crew))


def _price(trial: _Trial) -> float:
    return trial.price


def _searched(structure: Structure, tree: Tree, effort: Effort, first: _Trial) -> _Trial:
    """Try many sets of cuts without annealing, and then the best set, and no cuts, with it."""
    machines, quickly = first.crew, effort._replace(factor=0.0)
    crews, uncut, ideal = [machines], [first], tree.seconds / len(machines.nodes)
    if machines.crowd > 1 and working_bytes(first.regions[0]) * machines.crowd > machines.memory:
        # One worker with all of a node's memory can beat several with a share each.
        crews.append(machines._replace(nodes=tuple(sorted(set(machines.nodes)))))
        uncut.append(_try(first.regions, crews[-1], len(crews[-1].nodes), quickly))
    cut: list[_Trial] = []
    price, stale = math.inf, 0
    for regions in _cuttings(structure, centred(structure, tree, bool(effort.factor)), machines):
        cut += [_try(regions, crew, width, quickly) for crew in crews for width in sorted({1, len(crew.nodes)})]
        before, price = price, min(map(_price, cut))
        stale = stale + 1 if 0.95 * before < price < math.inf else 0
        # More trials would cost about 10 ms a region.
        if price < max(_GOOD_ENOUGH * ideal, 0.01 * len(regions)) or stale == 2:
            break
    finalists = sorted(uncut + sorted(cut, key=_price)[:1], key=_price)
    best = finalists[0]
    for trial in finalists:
        if trial.price <= _LONG_SHOT * finalists[0].price:
            # No more search than there is time left to gain.
            longest = min(effort.longest, max(best.price - ideal, 0) / 2)
            best = min(best, _try(trial.regions, trial.crew, trial.width, effort._replace(longest=longest)), key=_price)
    return best


def _cuttings(structure: Structure, tree: Tree, machines: Machines) -> Iterator[list[Region]]:
    """The tree in ever more regions, for as long as their messages fit in memory."""
    tops, messages, due = [len(tree.entries) - 1], 0.0, max(8 * tree.stored / machines.memory / _MOST_SHRINKING, 2)
    tried = 1
    for top in itertools.islice(narrow_cuts(tree), _MOST_TASKS // len(machines.nodes)):
        messages += 8 * tree.entries[top]
        if messages > machines.memory / 2:
            break
        tops.append(top)
        if len(tops) >= due:
            due = 1.5 * len(tops)
            yield split(structure, tree, sorted(tops))
            tried = len(tops)
    if len(tops) > tried:
        yield split(structure, tree, sorted(tops))


def _fitted(regions: list[Region], machines: Machines, width: int, effort: Effort) -> Partition:
    """Slice each region to a worker's share of the memory, and each heavy one `width` ways."""
    messages = [8 * float(region.tree.entries[-1]) for region in regions[:-1]]
    memory = (machines.memory - sum(messages)) / machines.crowd - 2 * max(messages, default=0)
    total = sum(map(slice_seconds, regions))
    shares = [slice_seconds(region) / total for region in regions]
    for _ in range(3):
        regions = [
            _sharded(region, memory, width if share * len(shares) > 0.2 else 1, len(shares) == 1, _part(effort, share))
            for region, share in zip(regions, shares)
        ]
        placed = schedule(regions, machines)
        # Shards can send more than one whole message between them, which shows only now.
        memory -= 1.2 * (placed.peak_bytes - machines.memory) / machines.crowd
        if placed.peak_bytes <= machines.memory or memory <= 0 or len(regions) == 1:
            break
    return Partition(regions, placed)


def _part(effort: Effort, share: float) -> Effort:
    return effort._replace(longest=effort.longest * share)


def _sharded(region: Region, memory: float, ways: int, is_alone: bool, effort: Effort) -> Region:
    region = fit(region, memory, ways, effort)
    if is_alone:
        seconds = min(region.slices * slice_seconds(region), effort.limit)
        ways *= max(1, min(int(seconds / ways / _TASK_SECONDS), _MOST_TASKS // ways))
    return region._replace(shards=min(region.slices, ways))


def check_time(seconds: float, needed: float, machines: Machines, effort: Effort) -> None:
    """Refuse a job of `seconds` on these machines if that is over the limit. Unsliced, it needs `needed` bytes."""
    workers = len(machines.nodes)
    if seconds * workers <= effort.limit:
        return
    raise TooLarge(
        f"The job would take about {duration(seconds)} on {workers} worker{'s' * (workers > 1)}, over the limit "
        f"of {duration(effort.limit / workers)}. Unsliced, its tables would need {format_size(needed)} of memory; the "
        f"budget is {format_size(machines.memory)}. Raise --max-hours, --memory, --workers or --effort."
    )
