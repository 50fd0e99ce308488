"""A running job whose cluster changes, and whose subtrees were each divided for the nodes that there were.

It has no tasks to spare for new workers, and its survivors may have no room for a lost node's messages. So it is
divided anew and started again: if it then ends clearly sooner, or if that keeps it within the budget that its user set.
"""

import logging
from collections.abc import Callable

from rayjt.model.errors import TooLarge
from rayjt.plan.divide.partition import partition
from rayjt.plan.plan import Plan
from rayjt.plan.resources import LONGEST_SEARCH, Effort
from rayjt.runtime.machine import SAFE_SHARE
from rayjt.runtime.ray.cluster import idle_cores, places_of
from rayjt.runtime.ray.session import ClusterNode, Session
from rayjt.runtime.ray.waiting import Census

#: Predictions are rough, so a new start must promise to be this many times quicker. Its actors take this long to start.
_MARGIN, _STARTING_SECONDS = 1.2, 5.0
#: No task is started during the search for a wider division, so that gets only this share of the time left.
_SEARCH_SHARE = 0.05
#: An excess of this many bytes is part of a node's fixed cost, and not worth a new start.
_SLIGHT_EXCESS = 10e6
#: A division for fewer nodes may be this many times slower, or take this long.
_MOST_SLOWDOWN, _BRIEF_SECONDS = 10, 60.0


class Redivided(Exception):
    """Ends a run, in favour of this plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan


class GrowthWatch:
    """A run's progress callback, which passes its calls on to `progress` and may raise `Redivided`."""

    def __init__(self, session: Session, plan: Plan, progress: Callable[[str, float, float], None] | None) -> None:
        self._session, self._plan, self._progress = session, plan, progress
        self._census, self._considered = Census(), plan.machines.workers

    def __call__(self, stage: str, done: float, total: float) -> None:
        if self._progress:
            self._progress(stage, done, total)
        if self._census.is_due() and (wider := self._wider(self._plan.seconds * (1 - done / total))):
            logging.getLogger("rayjt").info(
                "The cluster has grown to %d cores. Starting again on them is quicker.", wider.machines.workers
            )
            raise Redivided(wider)

    def _wider(self, seconds_left: float) -> Plan | None:
        workers, to_beat = self._session.workers, (seconds_left - _STARTING_SECONDS) / _MARGIN
        added = workers - self._plan.machines.workers
        # New nodes may have come for someone else's work.
        if workers <= self._considered or to_beat <= 0 or idle_cores() < added:
            return None
        self._considered = workers
        return _divided_for(self._plan, self._session.nodes, workers, _SEARCH_SHARE * to_beat, to_beat)


class LossWatch:
    """Call it before a run and after each loss. It raises `Redivided` if the nodes that are left need another plan."""

    def __init__(self, session: Session, plan: Plan) -> None:
        self._session, self._plan, self._considered = session, plan, len(set(plan.schedule.nodes))

    def __call__(self) -> None:
        plan, placed, nodes = self._plan, self._plan.schedule, self._session.nodes
        if not 0 < len(nodes) < self._considered:
            return
        self._considered, lost = len(nodes), len(set(placed.nodes)) - len(nodes)
        # Whoever is idle stands in for a lost actor, so one survivor may get all the lost messages.
        if placed.peak_bytes + lost * placed.message_bytes <= plan.machines.memory + _SLIGHT_EXCESS:
            return
        workers = min(plan.machines.workers, sum(node.cores for node in nodes))
        longest, log = max(_MOST_SLOWDOWN * plan.seconds, _BRIEF_SECONDS), logging.getLogger("rayjt")
        if smaller := _divided_for(plan, nodes, workers, LONGEST_SEARCH, longest):
            log.info("The nodes that are left have no room for a lost one's messages. Starting again on them.")
            raise Redivided(smaller)
        log.warning("The job does not fit the nodes that are left. It goes on, but may exceed the memory budget.")


def _divided_for(plan: Plan, nodes: list[ClusterNode], workers: int, search: float, to_beat: float) -> Plan | None:
    """A division that is found in so many seconds of `search`, and takes less than `to_beat`."""
    machines = plan.machines._replace(
        nodes=places_of(nodes, workers),
        memory=min(plan.machines.memory, *(SAFE_SHARE * node.memory for node in nodes)),
        store=min(plan.machines.store, *(node.object_store for node in nodes)),
    )
    effort = Effort(limit=to_beat * workers, longest=min(search, LONGEST_SEARCH), memory=machines.memory)
    try:
        subtrees, placed = partition(plan.reduced.hypergraph, plan.searched, machines, effort)
    except TooLarge:
        return None
    return Plan(plan.reduced, plan.searched, machines, subtrees, placed) if placed.seconds < to_beat else None
