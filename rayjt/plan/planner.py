"""Which plan serves a call: one made for its very values, one for its observed set, or one for any evidence.

The more a plan assumes, the faster it runs and the less often it can be used. Each kind is made, and later searched
further, once the calls that it could have served have cost about as much as that would.
"""

import math
import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rayjt import jit
from rayjt.model.errors import TooLarge
from rayjt.plan import costs
from rayjt.plan.cliques import cliques_of
from rayjt.plan.network import Network
from rayjt.plan.partition import partition
from rayjt.plan.plan import Plan, Scene
from rayjt.plan.regions import split
from rayjt.plan.schedule import Machines, schedule
from rayjt.plan.search import LONGEST, Effort, search
from rayjt.plan.simplify import Domain, Structure, cut, possible_states, whole_domain
from rayjt.plan.steps import Outputs
from rayjt.plan.tree import NO_VARIABLES, Tree, merges_by_order, tree_of
from rayjt.report.text import format_size

#: A job shorter than the first is not worth a second core. One longer than the second must be able to show progress.
_ONE_CORE_SECONDS, _UNWATCHED_SECONDS = 3e-3, 0.3
#: About what the cached plans of each kind may hold.
_CACHE_BYTES = 64e6
#: Moves for each step, after which more annealing finds little.
_SATED_SWEEPS = 4000


class Settings(NamedTuple):
    machines: Machines
    effort: Effort
    on_ray: bool = False
    #: With an actor a clique, how many of them the machines can hold.
    most_actors: int | None = None


class Stored(NamedTuple):
    """Merges from an earlier search, and the evidence that it assumed."""

    merges: np.ndarray
    evidence: np.ndarray


@dataclass(slots=True)
class _Habit:
    """The calls of one kind so far, and the plan that they have earned."""

    due: float
    plan: Plan | None = None
    merges: np.ndarray | None = None
    calls: int = 0
    spent: float = 0.0
    #: Calls that may take `in_use` with no further thought.
    credit: int = 0
    in_use: Plan | None = None


class Planner:
    """With an `order`, the network's last factors must be one over each variable, and carry all the evidence."""

    def __init__(
        self,
        network: Network,
        outputs: Outputs,
        settings: Settings,
        order: np.ndarray | None = None,
        stored: Stored | None = None,
    ) -> None:
        self.network, self._outputs, self._settings, self._order, self._stored = (
            network,
            outputs,
            settings,
            order,
            stored,
        )
        arrays = network.arrays
        self._unobserved = np.full(len(arrays.cardinalities), -1)
        per_variable = costs.GREEDY_SECONDS + costs.LAYOUT_SECONDS
        self.planning_seconds = costs.PLAN_SECONDS + per_variable * len(arrays.scopes) + 1.5e-9 * len(arrays.values)
        self._most_cached = int(
            min(max(_CACHE_BYTES / (2000 * len(arrays.table_start) + 30 * len(arrays.values)), 4), 256)
        )
        self._by_values: dict[Hashable, _Habit] = {}
        self._by_set: dict[Hashable, _Habit] = {}
        self._general = _Habit(math.inf if settings.on_ray or settings.most_actors else self.planning_seconds)
        #: What a plan for new values last cost to make and run, by the size class of the observed set.
        self._fresh: dict[int, float] = {}
        self._lock = threading.Lock()

    def plan_for(self, observed: tuple, evidence: np.ndarray) -> Plan | None:
        """A plan for this evidence, or None if it is plainly impossible. `observed` names its set of variables."""
        habit = self._by_set.get(observed)
        if habit is not None and habit.credit > 0:
            habit.credit -= 1
            return habit.in_use
        with self._lock:
            return self._choose(observed, evidence)

    def plan_for_values(self, evidence: np.ndarray) -> Plan | None:
        """The plan that a first call with this evidence gets."""
        with self._lock:
            habit = self._habit(self._by_values, evidence.tobytes())
            return habit.plan or self._plan_afresh(habit, evidence, ())

    def plan_for_cases(self, observed: np.ndarray, runs: float) -> Plan | None:
        """One program for any values or none on these variables, or None if that is too large to be worth having."""
        scene = self._scene(self._unobserved, NO_VARIABLES, observed)
        try:
            tree = scene and search(
                scene.structure, self._known(()), self._settings.effort, runs, runs * self.planning_seconds
            )
        except TooLarge:
            return None
        return Plan(scene, tree, self._settings.machines) if scene and tree else None

    def _choose(self, observed: tuple, evidence: np.ndarray) -> Plan | None:
        by_set, by_values = self._habit(self._by_set, observed), self._habit(self._by_values, evidence.tobytes())
        habits, size_class = (by_values, by_set, self._general), len(observed).bit_length()
        fresh = self._fresh.get(size_class, 1.5 * self.planning_seconds)
        if self._order is None:
            # Calls that only repeat their values say nothing about other values.
            for habit in habits[:1] if by_values.plan else habits[1:]:
                if habit.spent >= habit.due:
                    rivals = [other.plan.seconds for other in habits if other.plan]
                    self._improve(
                        habit, habits, evidence, min([fresh, *rivals]) if habit is not by_values else math.inf
                    )
        plan = min((habit.plan for habit in habits if habit.plan), key=lambda made: made.seconds, default=None)
        cost, calls = plan.seconds if plan else math.inf, 1
        if not by_values.plan and cost > fresh:
            plan = self._plan_afresh(by_values, evidence, habits)
            if plan is None:
                return None
            cost = self.planning_seconds + plan.seconds + self._settings.effort.seconds_for(plan.tree)
            self._fresh[size_class] = (cost + self._fresh.get(size_class, cost)) / 2
        elif plan is not by_values.plan and by_set.calls:
            by_set.in_use, by_set.credit = (
                plan,
                int(min(max(by_set.due - by_set.spent, 0) / (cost + 1e-7), 4 * by_set.calls)),
            )
            calls += by_set.credit
        for habit in habits:
            share = 1 if habit is by_values else calls
            habit.calls, habit.spent = habit.calls + share, habit.spent + share * cost
        by_values.due = max(by_values.due, 2 * cost) if by_values.calls == 1 else by_values.due
        jit.expect(plan.seconds if plan else 0)
        return plan

    def _habit(self, habits: dict[Hashable, _Habit], key: Hashable) -> _Habit:
        habit = habits[key] = habits.pop(key, None) or _Habit(self.planning_seconds)
        if len(habits) > self._most_cached:
            del habits[next(iter(habits))]
        return habit

    def _known(self, habits: Sequence[_Habit]) -> list[np.ndarray]:
        known = [habit.merges for habit in habits if habit.merges is not None]
        return known[:1] + ([self._stored.merges] if self._stored else [])

    def _plan_afresh(self, habit: _Habit, evidence: np.ndarray, habits: Sequence[_Habit]) -> Plan | None:
        jit.expect(self.planning_seconds - costs.PLAN_SECONDS)
        if self._order is not None:
            habit.plan = self._ordered_plan(self._order)
            return habit.plan
        scene = self._scene(evidence, np.flatnonzero(evidence >= 0), NO_VARIABLES)
        if scene is None:
            return None
        stored = self._stored
        is_paid_for = stored is not None and bool(np.all((stored.evidence < 0) | (stored.evidence == evidence)))
        tree = search(scene.structure, self._known(habits), self._settings.effort, 0.0 if is_paid_for else 1.0)
        habit.plan, habit.merges = self._divide(scene, tree, self._settings.effort), tree.merges
        return habit.plan

    def _improve(self, habit: _Habit, habits: Sequence[_Habit], evidence: np.ndarray, rival: float) -> None:
        """Search for a habit's plan, and adopt it if it beats its `rival` seconds."""
        settings, observed = self._settings, np.flatnonzero(evidence >= 0)
        if habit is self._general:
            scene = self._scene(self._unobserved, NO_VARIABLES, np.arange(len(evidence)))
        else:
            scene = self._scene(evidence if habit is habits[0] else self._unobserved, observed, NO_VARIABLES)
        most, habit.due = habit.spent / 2, math.inf
        if scene is None:
            return
        try:
            tree = search(scene.structure, self._known([habit, *habits]), settings.effort, 4 + habit.calls / 2, most)
            habit.merges = tree.merges
            if habit is not self._general and tree.seconds < rival * len(settings.machines.nodes):
                plan = self._divide(scene, tree, settings.effort)
                habit.plan = min(habit.plan or plan, plan, key=lambda made: made.seconds)
            elif tree.seconds < min(rival, _UNWATCHED_SECONDS) and self._fits_directly(tree):
                habit.plan = Plan(scene, tree, settings.machines)
        except TooLarge:
            return
        enough = max(
            _SATED_SWEEPS * costs.MOVE_SECONDS * len(tree.merges), 20 * habit.plan.seconds if habit.plan else 0
        )
        if most < min(enough, LONGEST):
            habit.due = 4 * habit.spent

    def _scene(self, values: np.ndarray, given: np.ndarray, masked: np.ndarray) -> Scene | None:
        domain = possible_states(self.network, values)
        if domain is None:
            return None
        is_given = np.zeros(len(values), bool)
        is_given[given] = True
        return Scene(
            self.network,
            domain,
            is_given,
            masked,
            cut(self._uncut(domain), (domain.sizes > 1) & ~is_given),
            self._outputs,
        )

    def _uncut(self, domain: Domain) -> Structure:
        return Structure(domain.sizes, self.network.arrays.scope_start, self.network.arrays.scopes)

    def _ordered_plan(self, order: np.ndarray) -> Plan:
        domain = whole_domain(self.network)
        structure = self._uncut(domain)
        tree = tree_of(structure, merges_by_order(structure, order, len(structure.start) - 1 - len(order)))
        jit.expect(tree.seconds)
        scene = Scene(self.network, domain, np.zeros(len(order), bool), NO_VARIABLES, structure, self._outputs)
        return self._divide(scene, tree, self._settings.effort._replace(factor=0.0))

    def _fits_directly(self, tree: Tree) -> bool:
        """Direct plans may run in several threads at once, so each takes only a part of the budget."""
        return 8 * 3 * tree.stored <= self._settings.machines.memory / 4

    def _divide(self, scene: Scene, tree: Tree, effort: Effort) -> Plan:
        machines, on_ray, most_actors = self._settings.machines, self._settings.on_ray, self._settings.most_actors
        if most_actors is not None:
            return _by_cliques(scene, tree, machines, most_actors)
        longest = _UNWATCHED_SECONDS if len(machines.nodes) == 1 else _ONE_CORE_SECONDS
        if not on_ray and tree.seconds < min(longest, effort.limit) and self._fits_directly(tree):
            return Plan(scene, tree, machines)
        return Plan(scene, tree, machines, *partition(scene.structure, tree, machines, effort))


def _by_cliques(scene: Scene, tree: Tree, machines: Machines, most_actors: int) -> Plan:
    tops = cliques_of(tree).tops
    advice = "The default placement lets light cliques share an actor, and slices heavy ones."
    if len(tops) > most_actors:
        raise TooLarge(
            f"One actor a clique needs {len(tops):,} processes, or {format_size(len(tops) * costs.ACTOR_BYTES)}, "
            f"and memory has room for {most_actors:,}. {advice}"
        )
    regions = split(scene.structure, tree, tops)
    placed = schedule(regions, machines, actor_each=True)
    if placed.peak_bytes > machines.memory:
        raise TooLarge(
            f"One actor a clique needs {format_size(placed.peak_bytes)} of memory for tables, and the budget is "
            f"{format_size(machines.memory)}. {advice}"
        )
    return Plan(scene, tree, machines, regions, placed)
