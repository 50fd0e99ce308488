"""From a tree to a list of steps, forward and then back, with a place in the arena for every table."""

from typing import NamedTuple

import numpy as np

from rayjt.jit import allocating, entry, helper
from rayjt.kernel.program import STEP, TABLE
from rayjt.plan.lower.arena import place
from rayjt.plan.outputs import Outputs
from rayjt.plan.search.tree import Tree

#: The step back to a leaf, which only an output would need, costs about this share of the step forward from it.
_LEAF_GRADIENT = 0.7


class Steps(NamedTuple):
    """A program before its loops are chosen. A node's table has the node's number."""

    tables: np.ndarray
    variables: np.ndarray
    steps: np.ndarray
    #: The table that each leaf is loaded into, and that holds each output.
    loaded: np.ndarray
    results: np.ndarray
    forward: int
    #: How many of the first steps sum before the others maximise. Without anchors, more than there are steps.
    sums: int
    unit: int
    total: int
    arena_size: int


class Listing(NamedTuple):
    """Tables and steps so far; `counts` holds how many of each."""

    tables: np.ndarray
    steps: np.ndarray
    counts: np.ndarray


#: How far a program goes: forward only; `inward` to its outputs; forward and then back as far as its outputs need; back
#: to every table; that far while keeping the tables that are messages and their gradients; or every leaf's gradient.
FORWARD, INWARD, NEEDED, COMPLETE, EVERY_MESSAGE, EVERY_LEAF = range(6)


def list_steps(
    tree: Tree,
    sizes: np.ndarray,
    rank: np.ndarray,
    outputs: Outputs,
    is_message: np.ndarray,
    is_top: bool,
    reach: int,
) -> Steps:
    """A node that `is_message` gets a gradient, for the caller to read. Unless the tree `is_top`, the caller fills
    the root's gradient. A FORWARD program keeps every table, for `kernel.draw`."""
    room = 5 * (len(tree.merges) + 1) + len(outputs.leaf) + 3
    listing = Listing(np.empty(room, TABLE), np.empty(room, STEP), np.zeros(2, np.int64))
    return Steps(*_list(listing, tree, sizes, rank, outputs, is_message, is_top, reach))


@entry
def _list(
    listing: Listing,
    tree: Tree,
    sizes: np.ndarray,
    rank: np.ndarray,
    outputs: Outputs,
    is_message: np.ndarray,
    is_top: bool,
    reach: int,
) -> tuple:
    leaves, root, used = len(tree.merges) + 1, len(tree.first) - 1, len(tree.variables)
    variables = np.zeros(used + len(outputs.variables), np.int64)
    loaded, results = np.zeros(leaves, np.int64), np.zeros(len(outputs.leaf), np.int64)
    for node in range(root + 1):
        _sort_by_rank(tree.variables, tree.own[node], tree.last[node], rank, variables)
        _add_table(listing, tree.first[node], tree.last[node], int(tree.entries[node]))
    unit = _add_table(listing, used, used, 1)
    for leaf in range(leaves):
        loaded[leaf] = leaf
        if tree.own[leaf] < tree.first[leaf]:
            loaded[leaf] = _add_table(listing, tree.own[leaf], tree.last[leaf], int(tree.work[leaf]))
            _add_step(listing, leaf, loaded[leaf], unit)
    _add_merges(listing, tree, False)
    sums = listing.counts[1]
    _add_merges(listing, tree, True)
    forward, total = listing.counts[1], root
    if reach != FORWARD:
        listing.tables[root]["gradient"] = unit if is_top else _add_like(listing, root)
        total = _add_like(listing, unit)
        _add_step(listing, total, root, listing.tables[root]["gradient"])
        for output in range(len(results)):
            first, size = used, 1
            for variable in outputs.variables[outputs.start[output] : outputs.start[output + 1]]:
                if variable < len(tree.rank) and tree.rank[variable]:
                    variables[used], used, size = variable, used + 1, size * sizes[variable]
            results[output] = _add_table(listing, first, used, size) if used > first else total
        _list_backward(listing, tree, variables, len(sizes), outputs.leaf, loaded, results, is_message, reach)
    tables, steps = listing.tables[: listing.counts[0]], listing.steps[: listing.counts[1]]
    last_use = np.zeros(len(tables), np.int64)
    for number in range(len(steps) if reach != FORWARD else 0):
        last_use[steps[number]["x"]] = last_use[steps[number]["y"]] = number + 1
    # What the caller reads afterwards must stay.
    last_use[unit] = last_use[root] = 0
    for node in range(root + 1 if reach != FORWARD else 0):
        if is_message[node]:
            last_use[tables[node]["gradient"]] = 0
            last_use[node] *= reach != EVERY_MESSAGE
    sums = sums if tree.maximises[root] else len(steps) + 1
    return tables, variables, steps, loaded, results, forward, sums, unit, total, place(tables, steps, last_use)


@helper
def _add_merges(listing: Listing, tree: Tree, maximising: bool) -> None:
    leaves = len(tree.merges) + 1
    for node in range(leaves, len(tree.first)):
        if tree.maximises[node] == maximising:
            _add_step(listing, node, tree.merges[node - leaves, 0], tree.merges[node - leaves, 1])


@helper
def _sort_by_rank(source: np.ndarray, first: int, last: int, rank: np.ndarray, target: np.ndarray) -> None:
    for end in range(first, last):
        spot = end
        while spot > first and rank[target[spot - 1]] > rank[source[end]]:
            target[spot] = target[spot - 1]
            spot -= 1
        target[spot] = source[end]


@helper
def _add_table(listing: Listing, first: int, last: int, size: int) -> int:
    table = listing.tables[listing.counts[0]]
    table["position"], table["size"], table["first"], table["last"], table["gradient"] = 0, size, first, last, -1
    listing.counts[0] += 1
    return int(listing.counts[0] - 1)


@helper
def _add_like(listing: Listing, number: int) -> int:
    table = listing.tables[number]
    return _add_table(listing, table["first"], table["last"], table["size"])


@helper
def _add_step(listing: Listing, out: int, x: int, y: int) -> None:
    step = listing.steps[listing.counts[1]]
    step["out"], step["x"], step["y"] = out, x, y
    listing.counts[1] += 1


@allocating
def _cheapest_nodes(tree: Tree, variable_count: int, is_message: np.ndarray) -> np.ndarray:
    """For each variable, the node that gives its marginal for the least extra work."""
    leaves, costs = len(tree.merges) + 1, np.zeros(len(tree.first))
    for node in range(leaves, len(costs)):
        for side in range(2):
            child = tree.merges[node - leaves, side]
            if child < leaves and not is_message[child] and tree.own[child] == tree.first[child]:
                costs[child] = _LEAF_GRADIENT * tree.work[node]
    cheapest = np.zeros(variable_count, np.int64)
    for node in range(len(costs)):
        costs[node] += tree.work[node] if tree.own[node] < tree.first[node] else tree.entries[node]
        for variable in tree.variables[tree.own[node] : tree.last[node]]:
            if cheapest[variable] == 0 or costs[node] < costs[cheapest[variable] - 1]:
                cheapest[variable] = node + 1
    return cheapest


@allocating
def _list_backward(
    listing: Listing,
    tree: Tree,
    variables: np.ndarray,
    variable_count: int,
    output_leaves: np.ndarray,
    loaded: np.ndarray,
    results: np.ndarray,
    is_message: np.ndarray,
    reach: int,
) -> None:
    leaves, nodes, tables = len(loaded), len(tree.first), listing.tables
    cheapest = _cheapest_nodes(tree, variable_count, is_message)
    # Each node's outputs as a linked list, numbered from 1.
    head, following, needed = np.zeros(nodes, np.int64), np.zeros(len(results), np.int64), np.zeros(nodes, np.int64)
    for output in range(len(results)):
        table = tables[results[output]]
        if table["last"] > table["first"]:
            single = table["last"] == table["first"] + 1
            node = cheapest[variables[table["first"]]] - 1 if single else output_leaves[output]
            following[output], head[node], needed[node] = head[node], output + 1, 1
    for node in range(nodes):
        # The error bound needs the gradient of every table that a step computes, a leaf that sums included.
        is_computed = node >= leaves or tree.own[node] < tree.first[node]
        needed[node] |= is_message[node] or (is_computed and reach >= COMPLETE)
        if node >= leaves:
            needed[node] |= needed[tree.merges[node - leaves, 0]] | needed[tree.merges[node - leaves, 1]]
    _add_outputs(listing, nodes - 1, head, following, loaded, results)
    for node in range(nodes - 1, leaves - 1, -1):
        a, b = tree.merges[node - leaves, 0], tree.merges[node - leaves, 1]
        # The smaller child goes first, so that the larger one's gradient can take over its place.
        for child, sibling in ((a, b), (b, a)) if tree.entries[a] < tree.entries[b] else ((b, a), (a, b)):
            if needed[child]:
                tables[child]["gradient"] = _add_like(listing, child)
                _add_step(listing, tables[child]["gradient"], tables[node]["gradient"], sibling)
                _add_outputs(listing, child, head, following, loaded, results)


@helper
def _add_outputs(
    listing: Listing, node: int, head: np.ndarray, following: np.ndarray, loaded: np.ndarray, results: np.ndarray
) -> None:
    link, table = head[node], loaded[node] if node < len(loaded) else node
    while link:
        _add_step(listing, results[link - 1], table, listing.tables[node]["gradient"])
        link = following[link - 1]
