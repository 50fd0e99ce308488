"""Predictions, not measurements: real plans for clusters that were not at hand, played out by the planner's cost model.

A node has eight cores, 64 GB for tables and a link of 10 Gbit/s. Every size starts from the same searched tree.
Efficiency is against one worker on one such node, with the same engine; on Ray, even that copies a long grid's
messages. The model charges nothing for a long run's changes of lanes, which flatters eight threads by about a tenth.
The `predictions` suite checks the model.
"""

import time
from collections.abc import Iterator, Sequence

import rayjt
from benchmarks.measure import at_least, at_most, duration
from benchmarks.record import Figure, aside
from benchmarks.unreduced import own_tree
from rayjt.plan.costs import RAY_TRANSFERS, TransferCosts
from rayjt.plan.divide.partition import partition
from rayjt.plan.plan import Plan
from rayjt.plan.resources import Effort, Machines

CORES, MEMORY, ON_RAY = 8, 64e9, RAY_TRANSFERS._replace(remote_byte_seconds=8 / 10e9)
LONG, HEAVY = ("grid-20x400", "grid-22x300-seed8"), ("grid-32", "pedigree-37x4")
#: The efficiency that a heavy job should reach on so many workers.
TARGETS = {64: 0.7, 512: 0.5}


def run() -> Iterator[Figure]:
    for name in LONG:
        yield from _long(name)
    for name in HEAVY:
        plan = _searched(name)
        alone = _divided(plan, 1, ON_RAY)[0]
        for workers, target in TARGETS.items():
            seconds, repeated, planning = _divided(plan, workers, ON_RAY)
            efficiency = alone / seconds / workers
            times = f"{duration(seconds)}, and {duration(alone)} on one"
            detail = f"{times}; {repeated:.1f}x the unsliced work; divided in {duration(planning)}"
            what = f"Efficiency on {workers} workers, {name}"
            yield Figure(what, f"{efficiency:.0%}", f"at least {target:.0%}", efficiency >= target, detail)


def _long(name: str) -> Iterator[Figure]:
    plan = _searched(name)
    one, eight = (_divided(plan, workers, TransferCosts())[0] for workers in (1, CORES))
    yield at_least(f"Eight threads over one, {name}", one / eight, 5, _curve((1, CORES), (one, eight)))
    counts = (1, CORES, 16, 32, 64, 512)
    times = [_divided(plan, workers, ON_RAY)[0] for workers in counts]
    yield at_least(f"Eight Ray workers over one, {name}", times[0] / times[1], 5, _curve(counts, times))
    worst = max(seconds / min(times[:place]) for place, seconds in enumerate(times) if place)
    yield aside(at_most(f"Time on more workers over that on fewer, at worst, {name}", worst, 1))


def _searched(name: str) -> Plan:
    return own_tree(rayjt.load(f"example:{name}"))[2]


def _divided(plan: Plan, workers: int, transfers: TransferCosts) -> tuple[float, float, float]:
    """The predicted seconds, the work over the unsliced work, and the processor time that dividing took."""
    machines, started = Machines(tuple(w // CORES for w in range(workers)), MEMORY, transfers), time.process_time()
    subtrees, placed = partition(plan.reduced.hypergraph, plan.searched, machines, Effort(memory=MEMORY))
    work = sum(subtree.multiply_adds for subtree in subtrees) / plan.searched.work.sum()
    return placed.seconds, work, time.process_time() - started


def _curve(counts: Sequence[int], times: Sequence[float]) -> str:
    return ", ".join(f"{duration(seconds)} on {workers}" for workers, seconds in zip(counts, times))
