"""Where scheduled plans run: the machines that the options describe, and the backend that each job gets."""

import itertools
import logging
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rayjt.forking import ProcessLock
from rayjt.kernel.tables import Tables
from rayjt.plan.costs import ACTOR_BYTES, RAY_TRANSFERS, TransferCosts
from rayjt.plan.divide.schedule import Schedule
from rayjt.plan.plan import Plan
from rayjt.plan.resources import Machines
from rayjt.report.trace import Span
from rayjt.runtime.backups import Backup
from rayjt.runtime.job import Job, subtree_jobs
from rayjt.runtime.machine import SAFE_SHARE, usable_cores, usable_memory
from rayjt.runtime.ray.session import ClusterNode, Session, choose_target, open_session
from rayjt.runtime.result import History, Result
from rayjt.runtime.scheduler import Backend, Scheduler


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
        self._ray, self._count, self.progress = ray, count, progress
        self._target = choose_target(ray, math.inf if actor_each else 0.0)
        self._session: Session | None = None
        self._nodes: list[ClusterNode] = []
        self._backend: Backend | None = None
        self._process, self._lock = os.getpid(), ProcessLock()
        #: Whether every job runs on Ray. If not, a long one may still move to a local Ray.
        self.on_ray = self._target != "off"
        if self._target in ("off", "local"):
            places, free = (0,) * (count or usable_cores()), [usable_memory()]
        else:
            self.connect()
            # Node by node in turn, so that a few workers are spread over the cluster.
            cores = sorted((core, n) for n, node in enumerate(self._nodes) for core in range(node.cores))
            places = tuple(n for _, n in itertools.islice(itertools.cycle(cores), count or len(cores)))
            free = [self._nodes[n].memory for n in set(places)]
        if memory is not None and memory > min(free) / SAFE_SHARE:
            logging.getLogger("rayjt").info("The memory budget is more than is free, so less will be used.")
        budget = min(free) if memory is None else min(memory, min(free) / SAFE_SHARE)
        self.machines = Machines(places, budget, RAY_TRANSFERS if self.on_ray else TransferCosts())
        #: How many actor processes the machines have room for.
        self.most_actors = int(sum(free) / ACTOR_BYTES)

    def run(self, plan: Plan, job: Job, tables: Tables, checkpoint: Backup | None = None) -> Result:
        with self._lock.here():
            parts, backend = subtree_jobs(plan, job, tables), self._backend_for(plan.seconds)
            scheduler = Scheduler(backend, plan.schedule, parts, self.progress, checkpoint)
            totals = scheduler.run()
        return totals.result(plan, job, History(backend.name, scheduler.timeline, scheduler.restarts))

    def rehearse(self, plan: Plan, opening: Schedule, job: Job, tables: Tables) -> list[Span]:
        """Run some of a plan's tasks for their timeline alone."""
        with self._lock.here():
            scheduler = Scheduler(self._backend_for(plan.seconds), opening, subtree_jobs(plan, job, tables))
            scheduler.run()
        return scheduler.timeline

    def measure_transfers(self) -> TransferCosts:
        if not (self.on_ray and self._session):
            return self.machines.transfers
        from rayjt.runtime.ray.transfers import measure_transfers

        return measure_transfers(self._session, self._nodes)

    def target_for(self, seconds: float) -> str:
        """Where work of this length runs: "off", or which Ray."""
        return self._target if self.on_ray else "local" if choose_target(self._ray, seconds) == "local" else "off"

    def connect(self, target: str | None = None) -> None:
        """Open a Ray session, by default the one that the options ask for, if any, and hold it until `close`."""
        with self._lock.here():
            self._leave_parents_ray()
            target = target or self._target
            if self._session is None and target != "off":
                self._session = open_session(target, self._count, is_asked_for=self.on_ray)
                if self._session is None:
                    self._ray = "off"
                elif self._session.is_local or not self._nodes:
                    self._nodes = self._session.nodes

    def parallel_map(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any], seconds: float
    ) -> Iterable[Any]:
        from rayjt.runtime.pool import Pool

        self.connect()
        with Pool(self._target, self.machines.workers) as pool:
            return list(pool.map(function, shared, items, seconds))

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

    def _leave_parents_ray(self) -> None:
        """A forked child has neither its parent's threads nor its connection to Ray."""
        if self._process != os.getpid():
            self._process, self._backend, self._session = os.getpid(), None, None
            self._ray, self._target, self.on_ray = "off", "off", False

    def _backend_for(self, seconds: float) -> Backend:
        self._leave_parents_ray()
        target = self.target_for(seconds)
        self.connect(target)
        session = None if target == "off" else self._session
        if self._backend and self._backend.name != ("ray" if session else "in-process"):
            # Two backends would each hold their hosts' memory.
            self._backend.close()
            self._backend = None
        if self._backend is None and session:
            from rayjt.runtime.ray.actors import ActorBackend

            self._backend = ActorBackend(session, self._nodes)
        elif self._backend is None:
            from rayjt.runtime.threads import ThreadBackend

            self._backend = ThreadBackend(self.machines.workers)
        return self._backend
