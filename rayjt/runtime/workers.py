"""Where scheduled plans run: the machines that the options describe, and the backend that each job gets."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rayjt.forking import ProcessLock
from rayjt.kernel.tables import Tables
from rayjt.plan.costs import ACTOR_BYTES, RAY_TRANSFERS, TransferCosts
from rayjt.plan.divide.tasks import Schedule
from rayjt.plan.plan import Plan
from rayjt.plan.resources import Machines
from rayjt.report.trace import Span
from rayjt.runtime.job import Job, parts_of, schedule_of
from rayjt.runtime.machine import SAFE_SHARE, free_memory, object_store_bytes, usable_memory
from rayjt.runtime.ray.session import Session, choose_target, cores_at_hand, open_session, running_ray
from rayjt.runtime.result import History, Result

if TYPE_CHECKING:  # A small job never needs the scheduler, nor its imports.
    from rayjt.runtime.backups import Backup
    from rayjt.runtime.scheduler import Backend, Scheduler

#: The workers of a cluster that has not been asked yet: so many that no job is thought hopeless for want of them.
_UNASKED_WORKERS = 1000
#: A local Ray starts by itself only if copying messages would take less than this share of the time.
_COPYING_SHARE = 0.05
#: Maps with no longer a pause between them, such as rounds of branching, count as one piece of work.
_PAUSE_SECONDS = 1.0
#: Work of so many core-seconds may send hundreds of megabytes, and timing a fast link takes a tenth as long.
_WORTH_TIMING_LINK = 1.0
#: A job of fewer seconds gains nothing by starting again on a cluster that has grown.
_WORTH_WATCHING = 10.0


class Workers:
    """They run one job at a time, so that the memory budget holds however many threads call."""

    def __init__(
        self,
        ray: str | None,
        count: int | None,
        memory: int | None,
        actor_each: bool = False,
        progress: Callable[[str, float, float], None] | None = None,
    ) -> None:
        self._ray, self._count, self._memory, self.progress = ray, count, memory, progress
        self._target = choose_target(ray, math.inf if actor_each else 0.0)
        self._session: Session | None = None
        self._backend: Backend | None = None
        self._process, self._lock = os.getpid(), ProcessLock()
        #: Each state in which a cluster has been found, the latest last, and which Ray it is.
        self._clusters: dict[Machines, str] = {}
        self._transfers: TransferCosts | None = None
        self._mapped_seconds, self._last_map_ended = 0.0, -math.inf
        #: Whether every job runs on Ray. If not, a long one may still move there.
        self.on_ray = self._target != "off"
        if self._target in ("off", "local"):
            places = (0,) * cores_at_hand(self._target if self.on_ray else ray, count)
            usable = usable_memory() if memory is None else SAFE_SHARE * free_memory()
            store = object_store_bytes() if self.on_ray else None
            self.machines, free = self._within_budget(places, usable, store), [usable]
        else:
            self.machines, free = self._survey(self._target)
        #: How many actor processes the machines have room for.
        self.most_actors = int(sum(free) / ACTOR_BYTES)
        #: How many workers the longest job could have.
        self.most_workers = self.machines.workers
        if ray is None and not self.on_ray and running_ray():
            self.most_workers = count or _UNASKED_WORKERS

    def cluster_for(self, seconds: float) -> Machines | None:
        """Other machines for work that would take this long on `machines`, if it should go there.

        They are those of a Ray that was not named, or of one that has grown since it was last looked at.
        """
        self._leave_parents_ray()
        if (target := self._target if self.on_ray else choose_target(self._ray, seconds)) in ("off", "local"):
            return None
        with self._lock.here():
            latest = next(reversed(self._clusters), None)
            if not latest or (self._session and self._session.workers > latest.workers):
                latest, _ = self._survey(target)
            if latest.node_count > 1 and seconds * self.machines.workers >= _WORTH_TIMING_LINK:
                latest = self._with_real_link(latest)
        return None if latest is self.machines else latest

    def run(self, plan: Plan, job: Job, tables: Tables, checkpoint: "Backup | None" = None) -> Result:
        with self._lock.here():
            backend = self._backend_for(plan)
            # A checkpoint's results belong to their division, and so do a seed's draws.
            if plan.machines in self._clusters and not (checkpoint or job.draws or plan.schedule.actor_each):
                return self._run_watching(plan, job, tables)
            scheduler = _scheduler(backend, plan, job, tables, self.progress, checkpoint)
            return scheduler.run().result(plan, job, History(backend.name, scheduler.timeline, scheduler.restarts))

    def rehearse(self, plan: Plan, opening: Schedule, job: Job, tables: Tables) -> list[Span]:
        """Run some of a plan's tasks for their timeline alone."""
        from rayjt.runtime.scheduler import Scheduler

        with self._lock.here():
            scheduler = Scheduler(self._backend_for(plan), opening, parts_of(plan, job, tables))
            scheduler.run()
        return scheduler.timeline

    def measure_transfers(self) -> TransferCosts:
        if not (self.on_ray and self._session):
            return self.machines.transfers
        from rayjt.runtime.ray.transfers import measure_transfers

        return measure_transfers(self._session)

    def target_for(self, seconds: float) -> str:
        """Where work of this length runs: "off", or which Ray."""
        return self._target if self.on_ray else "local" if choose_target(self._ray, seconds) == "local" else "off"

    def connect(self, target: str | None = None) -> None:
        """Open a Ray session, by default the one that the options ask for, if any, and hold it until `close`."""
        with self._lock.here():
            self._leave_parents_ray()
            target = target or self._target
            if self._session is None and target != "off":
                self._session = open_session(target, self._count, is_asked_for=self.on_ray or target != "local")
                if self._session is None:
                    self._ray = "off"

    def parallel_map(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any], seconds: float
    ) -> Iterable[Any]:
        from rayjt.runtime.pool import Pool

        is_same_work = time.monotonic() - self._last_map_ended < _PAUSE_SECONDS
        self._mapped_seconds = is_same_work * self._mapped_seconds + seconds / self.machines.workers
        machines = self.cluster_for(self._mapped_seconds) or self.machines
        target = self._clusters.get(machines, self._target)
        self.connect(target)
        with Pool(target, machines.workers) as pool:
            results = list(pool.map(function, shared, items, seconds))
        self._last_map_ended = time.monotonic()
        return results

    def close(self) -> None:
        with self._lock.here():
            self._leave_parents_ray()
            backend, session, self._backend, self._session = self._backend, self._session, None, None
            try:
                if backend:
                    backend.close()
            finally:
                if session:
                    session.close()

    def _run_watching(self, plan: Plan, job: Job, tables: Tables) -> Result:
        """Run on a cluster, and start a cut tree again if that changes enough. An uncut one's slices go anywhere."""
        from rayjt.runtime.ray.redivision import GrowthWatch, LossWatch, Redivided

        redone = 0
        while True:
            backend, session, is_cut = self._backend_for(plan), self._session, len(plan.subtrees) > 1
            assert session
            may_grow = is_cut and plan.seconds > _WORTH_WATCHING and self._count is None
            progress = GrowthWatch(session, plan, self.progress) if may_grow else self.progress
            # The default budget leaves room for Ray's whole store, which puts any excess of messages on disk.
            after_loss = LossWatch(session, plan) if is_cut and self._memory is not None else None
            scheduler = _scheduler(backend, plan, job, tables, progress, None, after_loss)
            try:
                if after_loss:
                    after_loss()
                totals = scheduler.run()
            except Redivided as redivided:
                self._clusters.setdefault(redivided.plan.machines, self._clusters[plan.machines])
                plan, redone = redivided.plan, redone + scheduler.restarts + len(scheduler.timeline)
            else:
                return totals.result(plan, job, History(backend.name, scheduler.timeline, redone + scheduler.restarts))

    def _survey(self, target: str) -> tuple[Machines, list[float]]:
        """A cluster's machines, and the usable memory of each."""
        self.connect(target)
        from rayjt.runtime.ray.cluster import survey

        assert self._session
        try:
            places, free = survey(self._session)
            usable = [SAFE_SHARE * size for size in free]
        except BaseException:
            self.close()
            raise
        store = min((node.object_store for node in self._session.nodes), default=math.inf)
        machines = self._within_budget(places, min(usable), store)
        self._clusters[machines] = target
        return machines, usable

    def _with_real_link(self, machines: Machines) -> Machines:
        """A cluster's machines, with the speed of their network if it is slower than was assumed."""
        from rayjt.runtime.ray.transfers import planning_costs

        self.connect(target := self._clusters[machines])
        assert self._session
        self._transfers = self._transfers or planning_costs(self._session)
        if self._transfers != machines.transfers:
            machines = machines._replace(transfers=self._transfers)
            self._clusters[machines] = target
        return machines

    def _within_budget(self, places: tuple[int, ...], usable: float, store: float | None) -> Machines:
        """`store` is the size of Ray's object store on a node, or None for threads."""
        if self._memory is not None and self._memory > usable / SAFE_SHARE:
            logging.getLogger("rayjt").info("The memory budget is more than is free, so less will be used.")
        budget = int(usable) if self._memory is None else min(self._memory, usable / SAFE_SHARE)
        return Machines(places, budget) if store is None else Machines(places, budget, RAY_TRANSFERS, store)

    def _leave_parents_ray(self) -> None:
        """A forked child has neither its parent's threads nor its connection to Ray."""
        if self._process != os.getpid():
            self._process, self._backend, self._session = os.getpid(), None, None
            self._ray, self._target, self.on_ray, self._clusters = "off", "off", False, {}

    def _backend_for(self, plan: Plan) -> "Backend":
        self._leave_parents_ray()
        # Threads share their messages, which a Ray that nobody asked for would only copy.
        copying = plan.sent_bytes * RAY_TRANSFERS.local_byte_seconds / plan.machines.workers
        is_worth_ray = copying < _COPYING_SHARE * plan.seconds
        target = self._clusters.get(plan.machines) or self.target_for(plan.seconds if is_worth_ray else 0.0)
        self.connect(target)
        session = None if target == "off" else self._session
        if self._backend and self._backend.name != ("ray" if session else "in-process"):
            # Two backends would each hold their hosts' memory.
            self._backend.close()
            self._backend = None
        if session:
            from rayjt.runtime.ray.actors import ActorBackend

            self._backend = ActorBackend(session, plan)
        elif self._backend is None:
            from rayjt.runtime.threads import ThreadBackend

            self._backend = ThreadBackend(self.machines.workers)
        return self._backend


def _scheduler(backend: "Backend", plan: Plan, job: Job, tables: Tables, *hooks: Any) -> "Scheduler":
    from rayjt.runtime.scheduler import Scheduler

    return Scheduler(backend, schedule_of(plan, job), parts_of(plan, job, tables), *hooks)
