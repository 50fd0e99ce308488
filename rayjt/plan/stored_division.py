"""A division that is kept with a model, and whether it suits the machines at hand or a new one is worth making."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from rayjt.model.errors import TooLarge
from rayjt.model.stored_search import StoredDivision
from rayjt.plan import costs
from rayjt.plan.divide.schedule import schedule
from rayjt.plan.divide.slice_costs import slice_seconds
from rayjt.plan.divide.trials import Partition
from rayjt.plan.hypergraph import Hypergraph
from rayjt.plan.journal import digest
from rayjt.plan.plan import Plan
from rayjt.plan.resources import Machines, Resources
from rayjt.plan.search.tree import Tree
from rayjt.plan.subtree_records import subtree_records, subtrees_from

#: The default budget is a share of what is free, so it varies from run to run. This many times more buys little.
_LIKE_MEMORY = 1.25
#: A budget that holds all of a tree's tables this many times over has had no say in its division.
_AMPLE_MEMORY = 2
#: A new division could gain little on one that is within this factor of a perfect split.
_NEARLY_IDEAL = 1.2


def stored_division(plan: Plan) -> StoredDivision:
    machines = plan.machines
    return StoredDivision(
        digest(*plan.reduced.hypergraph),
        subtree_records(plan.subtrees),
        _workers_by_node(machines),
        _workers_by_node(machines._replace(nodes=plan.schedule.nodes)),
        float(machines.memory),
        not machines.transfers.is_in_process,
    )


def stored_or_new(
    divisions: Sequence[StoredDivision],
    hypergraph: Hypergraph,
    tree: Tree,
    resources: Resources,
    divide_anew: Callable[[], Partition],
) -> Partition:
    """The stored division of this hypergraph, if there is one that fits and a new one would not clearly beat it."""
    name, machines = digest(*hypergraph), resources.machines
    stored = next((division for division in divisions if division.hypergraph == name), None)
    if stored is None:
        return divide_anew()
    subtrees, used = subtrees_from(stored.subtrees, hypergraph), machines
    if stored.used_workers != stored.workers and min(stored.used_workers, default=0) > 0:
        used = machines.on_first_nodes(len(stored.used_workers)).with_at_most(max(stored.used_workers))
    old = Partition(subtrees, schedule(subtrees, used))
    price = old.schedule.price(machines)
    if not _may_run(old, price, resources):
        return divide_anew()
    work = min(tree.seconds, sum(subtree.slices * slice_seconds(subtree) for subtree in subtrees))
    if _is_for_like(stored, machines, tree) or price <= _NEARLY_IDEAL * work / machines.workers:
        return old
    try:
        new = divide_anew()
    except TooLarge:
        return old
    return new if new.schedule.price(machines) < price else old


def _may_run(division: Partition, price: float, resources: Resources) -> bool:
    """Whether it fits the budget and the time limit. A long job with a checkpoint needs messages that are small enough
    to be saved, which a stored division was not chosen for."""
    if division.outruns_checkpoint():
        return False
    return price < math.inf and division.schedule.seconds * resources.machines.workers <= resources.effort.limit


def _is_for_like(stored: StoredDivision, machines: Machines, tree: Tree) -> bool:
    """Whether these machines offer nothing that the stored division's did not."""
    useful_memory = min(machines.memory, _AMPLE_MEMORY * costs.ENTRY_BYTES * tree.stored)
    has_same_workers = (
        stored.workers == _workers_by_node(machines) and stored.on_ray != machines.transfers.is_in_process
    )
    return has_same_workers and useful_memory <= _LIKE_MEMORY * stored.memory


def _workers_by_node(machines: Machines) -> tuple[int, ...]:
    return tuple(sorted(Counter(machines.nodes).values()))
