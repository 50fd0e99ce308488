"""Dividing a tree among workers and within a memory budget: by slices, by regions, or by both."""

import math
from typing import NamedTuple

from rayjt.model.errors import TooLarge
from rayjt.plan.costs import CACHE_BYTES, FRESH_BYTE_SECONDS
from rayjt.plan.regions import Region, centred, narrow_tops, split, whole
from rayjt.plan.schedule import Machines, Schedule, schedule
from rayjt.plan.search import Effort
from rayjt.plan.simplify import Structure
from rayjt.plan.slicing import fit, slice_seconds, working_bytes
from rayjt.plan.tree import Tree
from rayjt.report.text import format_size

#: A long job runs as tasks of about this length, so that workers stay level and a lost one costs little.
_TASK_SECONDS, _MOST_TASKS = 0.5, 4096
#: Regions are tried when slices alone are this far from a perfect split, and the job is long enough to repay it.
_GOOD_ENOUGH, _WORTH_REGIONS = 1.15, 0.1


class Partition(NamedTuple):
    regions: list[Region]
    schedule: Schedule


def partition(structure: Structure, tree: Tree, machines: Machines, effort: Effort) -> Partition:
    """The quickest division found that fits. Raises `TooLarge` if none does, or if it would take too long."""
    workers, region = len(machines.nodes), whole(structure, tree)
    if tree.seconds > effort.limit:
        raise _too_slow(tree.seconds / workers, working_bytes(region), machines, effort)
    search_seconds = effort.seconds_for(tree) / (1 if working_bytes(region) > machines.memory else 2 * workers)
    found = [_fitted([region], machines, workers, search_seconds, effort)]
    if machines.crowd > 1:
        # One worker with all the memory can beat several with a share each.
        alone = machines._replace(nodes=tuple(sorted(set(machines.nodes))))
        if _price(found[0], machines) > tree.seconds / len(alone.nodes):
            found.append(_fitted([region], alone, len(alone.nodes), search_seconds, effort))
    price = min(_price(candidate, machines) for candidate in found)
    if price > max(_GOOD_ENOUGH * tree.seconds / workers, _WORTH_REGIONS) and len(tree.merges) > 1:
        found += _by_regions(structure, tree, machines, search_seconds, effort)
    best = min(found, key=lambda candidate: (_price(candidate, machines), candidate.schedule.peak_bytes))
    if best.schedule.peak_bytes > machines.memory:
        raise TooLarge(
            f"The model needs {format_size(working_bytes(region))} of memory for its tables. No way was found to slice "
            f"it into the budget of {format_size(machines.memory)} within the time limit. Raise --memory or --effort."
        )
    if best.schedule.seconds * workers > effort.limit:
        raise _too_slow(best.schedule.seconds, working_bytes(region), machines, effort)
    return best


def _price(candidate: Partition, machines: Machines) -> float:
    placed = candidate.schedule
    fresh = FRESH_BYTE_SECONDS * max(placed.peak_bytes / machines.crowd - CACHE_BYTES, 0)
    return placed.seconds + fresh if placed.peak_bytes <= machines.memory else math.inf


def _by_regions(
    structure: Structure, tree: Tree, machines: Machines, search_seconds: float, effort: Effort
) -> list[Partition]:
    """Try several sets of cuts without annealing, and then the best of them with it."""
    workers, tried = len(machines.nodes), []
    tree = centred(structure, tree) if workers > 1 and effort.factor else tree
    fewest = max(3 * workers // 2, int(8 * tree.stored * machines.crowd / machines.memory), 2)
    cuts = {tuple(narrow_tops(tree, fewest * more, narrow)) for more in (1, 3, 9) for narrow in (6, 40)}
    for tops in sorted(tops for tops in cuts if 1 < len(tops) <= _MOST_TASKS // workers):
        if 8 * tree.entries[list(tops)].sum() < machines.memory:
            regions = split(structure, tree, tops)
            for width in {1, workers}:
                tried.append((_fitted(regions, machines, width, 0, effort), regions, width))
    if not tried:
        return []
    best, regions, width = min(tried, key=lambda trial: _price(trial[0], machines))
    return [best, _fitted(regions, machines, width, search_seconds, effort)]


def _fitted(regions: list[Region], machines: Machines, width: int, search_seconds: float, effort: Effort) -> Partition:
    """Slice each region to a worker's share of the memory, and each heavy one `width` ways."""
    messages = sum(8 * region.tree.entries[-1] for region in regions[:-1])
    memory = (machines.memory - 1.5 * messages) / machines.crowd
    total, fitted = sum(slice_seconds(region) for region in regions), []
    for region in regions:
        share = slice_seconds(region) / total
        ways = width if share * len(regions) > 0.2 else 1
        region = fit(region, memory, ways, share * search_seconds, effort.limit)
        if len(regions) == 1:
            seconds = min(region.slices * slice_seconds(region), effort.limit)
            ways *= max(1, min(int(seconds / ways / _TASK_SECONDS), _MOST_TASKS // ways))
        fitted.append(region._replace(shards=min(region.slices, ways)))
    return Partition(fitted, schedule(fitted, machines))


def _too_slow(seconds: float, needed: float, machines: Machines, effort: Effort) -> TooLarge:
    workers = len(machines.nodes)
    return TooLarge(
        f"The job would take about {seconds / 3600:.3g} hours on {workers} worker{'s' * (workers > 1)}, over the limit "
        f"of {effort.limit / workers / 3600:.3g}. Unsliced, its tables would need {format_size(needed)} of memory; the "
        f"budget is {format_size(machines.memory)}. Raise --max-hours, --memory, --workers or --effort."
    )
