"""A plan in a checkpoint: its tree and its division. Who runs what is worked out anew, for the workers at hand."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from rayjt import jit
from rayjt.model.errors import InputError, TooLarge
from rayjt.plan.divide.schedule import Schedule, schedule
from rayjt.plan.divide.slicing import resliced
from rayjt.plan.divide.subtrees import Subtree
from rayjt.plan.hypergraph import NO_VARIABLES, Hypergraph
from rayjt.plan.journal import Journal, digest
from rayjt.plan.plan import Plan
from rayjt.plan.reduce.reduced_model import ReducedModel
from rayjt.plan.resources import Machines, Resources
from rayjt.plan.search.stored import is_tree
from rayjt.plan.search.tree import Tree, tree_of
from rayjt.report.text import format_size

#: Each try to fit a division into less memory keeps this share of a node's workers.
_FEWER_WORKERS = 0.9


def plan_name(reduced: ReducedModel) -> str:
    """The name of a plan's record. Those of its passes begin with it and a slash."""
    return f"plan {digest(*reduced.hypergraph)}"


class SavedPlan:
    """The record of one reduced model's plan, which need not exist yet."""

    def __init__(self, journal: Journal, reduced: ReducedModel) -> None:
        self._journal, self._reduced, self._name = journal, reduced, plan_name(reduced)
        self._record = journal.get(self._name)
        self.tree = self._record and _checked_tree(reduced.hypergraph, self._record["merges"])

    def plan(self, resources: Resources) -> Plan | None:
        """The saved plan. While no result depends on its division, other machines get a new one instead."""
        if not self._record:
            return None
        machines, actor_each = resources.machines, resources.most_actors is not None
        subtrees = subtrees_from(self._record["subtrees"], self._reduced.hypergraph)
        if self._journal.names(f"{self._name}/"):
            placed = fitted(subtrees, machines, actor_each)
        else:
            placed = schedule(subtrees, machines, actor_each)
            if self._record["workers"] != machines.workers or placed.peak_bytes > machines.memory or actor_each:
                return None
        return Plan(self._reduced, self.tree, machines, subtrees, placed)

    def keep(self, plan: Plan) -> None:
        if not plan.is_direct:
            division = {"workers": plan.machines.workers, "subtrees": subtree_records(plan.subtrees)}
            self._journal.put(self._name, {"merges": plan.searched.merges, **division})
            self._journal.sync()


def redivided(plan: Plan, subtrees: list[Subtree], legs: Sequence[int]) -> Plan:
    """The plan in these subtrees and legs. Raises `TooLarge` if they do not fit its machines."""
    placed = fitted(subtrees, plan.machines, plan.schedule.actor_each, legs)
    return Plan(plan.reduced, plan.searched, plan.machines, subtrees, placed)


def fitted(subtrees: Sequence[Subtree], machines: Machines, actor_each: bool, legs: Sequence[int] = ()) -> Schedule:
    """A schedule of this very division, on as many of the workers as their memory allows."""
    while (placed := schedule(subtrees, machines, actor_each, legs)).peak_bytes > machines.memory:
        most = int(_FEWER_WORKERS * machines.workers_per_node)
        if not most:
            raise TooLarge(
                f"To go on from its checkpoint the job needs {format_size(placed.peak_bytes)} of memory, and the "
                f"budget is {format_size(machines.memory)}. Raise --memory, or name another file to start again."
            )
        counts = Counter(machines.nodes)
        machines = machines._replace(nodes=tuple(n for core in range(most) for n in counts if core < counts[n]))
    return placed


def subtree_records(subtrees: Sequence[Subtree]) -> list[dict[str, Any]]:
    return [
        {
            "sources": subtree.sources,
            "names": subtree.names,
            "scope_start": subtree.hypergraph.start,
            "scopes": subtree.hypergraph.variables,
            "anchors": subtree.hypergraph.anchors,
            "kept": subtree.kept,
            "merges": subtree.tree.merges,
            "sliced": list(subtree.sliced),
            "shards": subtree.shards,
        }
        for subtree in subtrees
    ]


def subtrees_from(records: Sequence[dict[str, Any]], whole: Hypergraph) -> list[Subtree]:
    subtrees = []
    for record in records:
        names, kept = record["names"], record["kept"]
        hypergraph = Hypergraph(whole.sizes[names], record["scope_start"], record["scopes"], record["anchors"])
        subtree = Subtree(record["sources"], names, hypergraph, kept, _checked_tree(hypergraph, record["merges"], kept))
        subtrees.append(resliced(subtree, tuple(record["sliced"]))._replace(shards=record["shards"]))
    return subtrees


def _checked_tree(hypergraph: Hypergraph, merges: np.ndarray, kept: np.ndarray = NO_VARIABLES) -> Tree:
    """Compiled code checks no index."""
    jit.expect(math.inf)
    sizes, start, variables, anchors = hypergraph
    if not (
        is_tree(merges, len(anchors))
        and len(start) == len(anchors) + 1
        and np.all(np.diff(start, prepend=0, append=len(variables)) >= 0)
        and all(np.all((numbers >= 0) & (numbers < len(sizes))) for numbers in (variables, kept))
    ):
        raise InputError("The checkpoint's tree does not fit the model: the file is damaged.")
    return tree_of(hypergraph, merges, kept)
