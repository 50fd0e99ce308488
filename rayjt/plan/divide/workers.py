"""How many workers some work can use. The driver starts one task at a time, so more than that would be slower."""

import math

from rayjt.plan.costs import ENTRY_BYTES, REFERENCE_SHARE
from rayjt.plan.divide.candidates import longest_lifetime
from rayjt.plan.divide.subtrees import Subtree
from rayjt.plan.resources import Machines


def useful_workers(seconds: float, machines: Machines) -> int:
    """On w workers some work takes its time over w, plus w times the driver's for a task: least at a square root."""
    return max(int(math.sqrt(seconds / machines.transfers.task_seconds)), 1)


def useful_shards(seconds: float, machines: Machines) -> int:
    """`useful_workers` for a subtree with two phases, in each of which every shard may hear from every other."""
    most = useful_workers(seconds / 2, machines)
    return useful_workers(seconds / 2 / (1 + 2 * REFERENCE_SHARE * most), machines)


def useful_nodes(uncut: Subtree, machines: Machines) -> Machines:
    """Without the nodes that a tree has no use for, by their cores or by their memory.

    Workers must exchange messages whenever the variables that tell their shares apart are eliminated. So the longest
    path through the tree takes about one round of tasks for each lifetime of a variable.
    """
    if machines.node_count == 1:
        return machines
    tree, lifetime = uncut.tree, uncut.tree.seconds * longest_lifetime(uncut)
    path = tree.times.tolist()
    for node, (a, b) in enumerate(tree.merges.tolist(), len(tree.merges) + 1):
        path[node] += max(path[a], path[b])
    workers = 2 * useful_workers(tree.seconds * min(lifetime / path[-1], 1) if path[-1] else 0.0, machines)
    nodes = max(workers / machines.workers * machines.node_count, ENTRY_BYTES * tree.stored / machines.memory)
    return machines.on_first_nodes(math.ceil(min(nodes, machines.node_count)))
