"""Predicted times against measured ones, on a real Ray of eight nodes with eight actors each, all on one machine.

Real plans go through the real scheduler, but each task sleeps. Parcels over 128 kB shrink to a sixteenth of their
planned size, or to 128 kB, and the prediction takes a byte to cost a sixteenth as much. Its other costs are the
planner's. Ray's own work for all the nodes falls to this machine's few cores, which the model does not know. So sleeps
are stretched until a job should take 4 s, and 2 ms more for each reference, up to 15 s. One job is also run at its true
pace, which shows that limit and is left out of the summary. The short tasks take 10 ms, so the driver sets their pace.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psutil

import rayjt
from benchmarks.measure import duration, prediction, predictions
from benchmarks.record import Figure
from benchmarks.sleepers import PARCEL_SHARE, sleep_through
from benchmarks.unreduced import own_tree
from rayjt.inference.queries.marginals import CALIBRATION
from rayjt.kernel.semiring import SUM_PRODUCT
from rayjt.kernel.tables import Tables
from rayjt.plan.costs import RAY_TRANSFERS, TransferCosts
from rayjt.plan.divide.candidates import candidates
from rayjt.plan.divide.schedule import schedule
from rayjt.plan.divide.slicing import resliced
from rayjt.plan.divide.subtrees import Subtree, whole
from rayjt.plan.making import divide
from rayjt.plan.plan import Plan
from rayjt.plan.resources import Machines
from rayjt.runtime.job import Job, parts_of
from rayjt.runtime.ray.session import Session
from rayjt.runtime.ray.transfers import measure_transfers
from tests.clusters import LoopbackCluster

NODES, CORES = 8, 8
MACHINES = Machines(tuple(range(NODES)) * CORES, 8e9, RAY_TRANSFERS)
MODELS = ("grid-20x200", "grid-29", "pedigree-35x4")
LEAST_SECONDS, REFERENCE_SECONDS, MOST_SECONDS = 4.0, 2e-3, 15.0
SHORT, SHORT_BITS, SHORT_SECONDS = "short tasks", 11, 0.01
TRUE_PACE = f"{MODELS[0]} at its true pace"


class Case(NamedTuple):
    plan: Plan
    job: Job
    tables: Tables

    def with_subtrees(self, subtrees: Sequence[Subtree]) -> "Case":
        """Scheduled for the smaller parcels. Sleepers hold no tables, so the same actors can serve every case."""
        task, local, remote = RAY_TRANSFERS
        machines = MACHINES._replace(transfers=TransferCosts(task, PARCEL_SHARE * local, PARCEL_SHARE * remote))
        placed = schedule(subtrees, machines)._replace(peak_bytes=0)
        return self._replace(plan=Plan(self.plan.reduced, self.plan.searched, MACHINES, subtrees, placed))

    def stretched(self) -> "Case":
        case, wanted = self, min(LEAST_SECONDS + REFERENCE_SECONDS * _references(self.plan), MOST_SECONDS)
        for _ in range(3):  # Overheads do not stretch, so once falls short.
            pace = wanted / case.plan.seconds
            case = case.with_subtrees([_lasting(own, pace * own.tree.seconds) for own in case.plan.subtrees])
        return case


def run() -> Iterator[Figure]:
    true = {name: _divided(name) for name in MODELS}
    cases = {SHORT: _short(), **{name: case.stretched() for name, case in true.items()}, TRUE_PACE: true[MODELS[0]]}
    # All is made ready first, since idle actors are given back after a few seconds.
    parts, ratios = {name: parts_of(*case) for name, case in cases.items()}, {}
    cluster = LoopbackCluster(NODES, jobs=False, environment={}, cores=CORES, memory="16GB", object_store="1GB")
    with cluster.joined() as session:
        sleep_through(session, cases[SHORT].plan, parts[SHORT])
        for name, (plan, _, _) in cases.items():
            tasks, before = plan.schedule.tasks, _cpu_seconds(cluster)
            seconds, driver = sleep_through(session, plan, parts[name])
            shape = f"{len(tasks):,} tasks with {_references(plan):,} references"
            costs = (
                f"CPU time {duration(driver)} in the driver, {duration(_cpu_seconds(cluster) - before)} in the nodes"
            )
            yield prediction(name, plan.seconds, seconds, f"{shape}; {costs}")
            ratios[name] = plan.seconds / seconds
            if name == SHORT:
                yield _driver(driver / len(tasks))
        del ratios[TRUE_PACE]
        yield predictions(f"Predictions for {MACHINES.workers} sleeping actors", ratios)
        yield _costs(session)


def _divided(name: str) -> Case:
    pipeline, findings, plan = own_tree(rayjt.load(f"example:{name}"), workers=1, effort=0.1)
    resources = pipeline.planner.resources._replace(machines=MACHINES, on_ray=True)
    tables = pipeline.potentials(plan.graph, findings).tables(SUM_PRODUCT)
    case = Case(plan, Job(CALIBRATION.goal, SUM_PRODUCT, findings.states), tables)
    return case.with_subtrees(divide(plan.reduced, plan.searched, resources).subtrees)


def _short() -> Case:
    case = _divided("grid-14")
    uncut = whole(case.plan.reduced.hypergraph, case.plan.searched)
    sliced = resliced(uncut, tuple(candidates(uncut).variables[:SHORT_BITS].tolist()))
    return case.with_subtrees([_lasting(sliced, SHORT_SECONDS)._replace(shards=sliced.slices)])


def _references(plan: Plan) -> int:
    return sum(len(task.needs) for task in plan.schedule.tasks)


def _lasting(subtree: Subtree, seconds: float) -> Subtree:
    if inner := subtree.inner:
        slowed = inner.schedule._replace(seconds=inner.schedule.seconds * seconds / subtree.tree.seconds)
        subtree = subtree._replace(inner=inner._replace(schedule=slowed))
    return subtree._replace(tree=subtree.tree._replace(seconds=seconds))


def _cpu_seconds(cluster: LoopbackCluster) -> float:
    seconds = 0.0
    for process in cluster.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])  # With its children that have ended.
    return seconds


def _driver(seconds: float) -> Figure:
    detail = f"in all its threads; enough for {1 / seconds:,.0f} workers with tasks of a second"
    return Figure("The driver's CPU time for a task", duration(seconds), "at most 1 ms", seconds <= 1e-3, detail)


def _costs(session: Session) -> Figure:
    measured, usual = (", ".join(map(duration, costs)) for costs in (measure_transfers(session), RAY_TRANSFERS))
    return Figure("A call, a byte stored and a byte sent, on loopback", measured, detail=f"plans assume {usual}")
