"""A plan as users see it: by name, with its costs."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from rayjt.inference.pipeline import Pipeline
from rayjt.model.network import Model
from rayjt.model.stored_search import StoredSearch
from rayjt.plan.divide.tasks import Schedule
from rayjt.plan.forest import Forest
from rayjt.plan.plan import Plan
from rayjt.plan.query import Findings, Query
from rayjt.plan.search.cliques import elimination_order
from rayjt.plan.search.stored import restricted
from rayjt.plan.stored_division import stored_division


class Clique(NamedTuple):
    """`parent` is a position in the same list, or -1. A sharded clique has the actor of its first shard.

    `entries` is what the clique costs, so it counts the variables hidden in gates, which `variables` leaves out.
    """

    variables: tuple[str, ...]
    entries: int
    multiply_adds: int
    parent: int
    actor: int


def trees_of(plan: Plan | Forest) -> list[Plan]:
    return [member.plan for member in plan.members] if isinstance(plan, Forest) else [plan]


class PlanReport:
    """The reduced model's junction tree for some evidence, or its several trees, and what a calibration costs."""

    def __init__(self, pipeline: Pipeline, findings: Findings, plan: Plan | Forest) -> None:
        self._pipeline, self._findings, self._plan, self._trees = pipeline, findings, plan, trees_of(plan)

    @property
    def cliques(self) -> list[Clique]:
        """Children come before their parent. The root of each of several trees hangs from that of the last."""
        listed: list[Clique] = []
        count = sum(len(plan.cliques.tops) for plan in self._trees)
        for plan, names, schedule in zip(self._trees, self._names(), self._schedules()):
            sizes, cliques, first = plan.reduced.domain.sizes.tolist(), plan.cliques, len(listed)
            actors = {task.subtree: task.actor for task in reversed(schedule.tasks)}
            for variables, top, parent, work in zip(
                cliques.variables, cliques.tops, cliques.parents, cliques.multiply_adds
            ):
                shown = tuple(dict.fromkeys(names[v] for v in variables if v in names))
                above = first + parent if parent >= 0 else count - 1 if len(listed) < count - 1 else -1
                entries = math.prod(sizes[v] for v in variables)
                listed.append(Clique(shown, entries, int(work), above, actors[int(plan.owners[top])]))
        return listed

    @property
    def order(self) -> list[str]:
        """An elimination order of every variable, with those that are not in the first tree first."""
        names = self._names()[0]
        eliminated = dict.fromkeys(names[v] for v in elimination_order(self._trees[0].tree) if v in names)
        return [variable for variable in self._pipeline.model.variables if variable not in eliminated] + [*eliminated]

    def summary(self) -> dict[str, Any]:
        """The counts and costs. `multiply_adds` is the trees' collect pass; the sliced count adds the repeats."""
        trees, schedules = self._trees, self._schedules()
        return {
            "cliques": sum(len(plan.cliques.tops) for plan in trees),
            "largest_clique": max(max(map(len, plan.cliques.variables)) for plan in trees),
            "largest_table": int(max(plan.tree.entries.max() for plan in trees)),
            "multiply_adds": int(sum(plan.tree.work.sum() for plan in trees)),
            "sliced_multiply_adds": int(sum(plan.multiply_adds for plan in trees)),
            "peak_bytes": int(self._plan.peak_bytes),
            "waves": sum(plan.cliques.waves() for plan in trees),
            "trees": len(trees),
            "regions": sum(len((plan.inner or plan).subtrees) for plan in trees),
            "nested": sum(plan.inner is not None for plan in trees),
            "slices": max(subtree.slices for plan in trees for subtree in plan.subtrees),
            "actors": len({task.actor for schedule in schedules for task in schedule.tasks}),
            "predicted_seconds": self._plan.seconds,
        }

    @property
    def reductions(self) -> dict[str, int]:
        """What was reduced before the search, and how often."""
        plan, tables = self._plan, self._pipeline.expansion.arrays
        left, observed = plan.reduced.domain.sizes, self._findings.states >= 0
        counts = {
            "findings cut out": int(np.count_nonzero(plan.reduced.given)),
            "states ruled out": int((tables.cardinalities - left)[~observed].sum()),
            "barren variables": tables.factor_count - plan.graph.kept_count,
        }
        if isinstance(plan, Forest) and plan.factorised:
            counts |= {name: counts.get(name, 0) + count for name, count in plan.factorised.applied.items()}
            counts["gates in signed form"] = max(member.excerpt.signed_gates for member in plan.members)
        return {name: count for name, count in counts.items() if count}

    def to_dict(self) -> dict[str, Any]:
        tree = [clique._asdict() | {"variables": list(clique.variables)} for clique in self.cliques]
        return self.summary() | {"reductions": self.reductions, "tree": tree}

    def searched_model(self, divided: bool = True) -> Model:
        """The model with this plan, which an `.rjt` file keeps and later calibrators start from.

        Unless `divided`, it has the trees alone, and each calibrator divides them for itself.

        >>> save(calibrator.plan().searched_model(), "asia.rjt")
        """
        pipeline, plan, model = self._pipeline, self._plan, copy.copy(self._pipeline.model)
        if not isinstance(plan.graph.kept, slice):  # A query left some of the model out.
            plan = pipeline.plan(Query(), self._findings)
        evidence, trees = pipeline.encoder.decode(self._findings.states, {}), trees_of(plan)
        if isinstance(plan, Forest):
            merges, forest, grouping = None, tuple(tree.searched.merges for tree in trees), plan.grouping()
        else:
            merges, forest, grouping = restricted(plan.searched.merges, range(plan.graph.model_leaves)), (), None
        as_given = bool(model.stored_search and model.stored_search.chains_as_given)
        # An order, or an actor a clique, is asked for anew on each run.
        divided = divided and pipeline.options.order is None and pipeline.options.placement == "packed"
        divisions = tuple(stored_division(tree) for tree in trees if divided and not tree.is_direct)
        model.stored_search = StoredSearch(merges, evidence, forest, as_given, divisions, grouping)
        return model

    def plot(self) -> Any:
        """A matplotlib figure of the tree."""
        from rayjt.report.figures import plan_figure

        return plan_figure(self.to_dict())

    def _repr_html_(self) -> str:
        from rayjt.report.notebook import plan_html

        return plan_html(self.to_dict())

    def __repr__(self) -> str:
        return f"<Plan: {', '.join(f'{name}={value:.4g}' for name, value in self.summary().items())}>"

    def _schedules(self) -> list[Schedule]:
        return self._pipeline.job(lambda: [plan.schedule for plan in self._trees])

    def _names(self) -> list[dict[int, str]]:
        """For each tree, the name of the model's variable behind each of its own that has one."""
        names = dict(enumerate(self._pipeline.model.variables))
        if not (isinstance(self._plan, Forest) and self._plan.factorised):
            return [names]
        behind = {
            own: names[origin] for own, origin in enumerate(self._plan.factorised.origins.tolist()) if origin in names
        }
        excerpts = (member.excerpt.variables.tolist() for member in self._plan.members)
        return [{own: behind[v] for own, v in enumerate(variables) if v in behind} for variables in excerpts]
