"""The order of a wide table's axes: the fastest are variables that the steps around it only carry along.

Along a chain of wide tables, each step joins one with a small table and touches only that one's few variables. If the
fastest axes of both wide tables are the same untouched variables, the *lanes*, the step is `kernel.streamed`, and so
are both its steps back. Lanes are kept for as long as they stay untouched. Then one tiled step changes them for those
that stay untouched longest, which is Belady's rule for a cache.
"""

import numpy as np

from rayjt.jit import entry, helper
from rayjt.kernel.elements import LANES
from rayjt.kernel.program import STREAM_SMALL
from rayjt.plan.costs import LEAST_WIDE
from rayjt.plan.search.tree import Tree

#: Lanes that leave at most an eighth of their vectors idle are enough; so are this many, whatever they leave.
_ENOUGH_LANES = 8 * LANES


@entry
def put_lanes_last(tree: Tree, sizes: np.ndarray, variables: np.ndarray) -> None:
    """Reorder the wide tables' parts of `variables`, which is `tree.variables` with each node's in some order.

    A variable that a step eliminates is never a lane of its input, so those stay first.
    """
    leaves, nodes = len(tree.merges) + 1, len(tree.first)
    #: For each axis, the work of the steps just below that carry its variable untouched.
    carried, by_variable = np.zeros(len(tree.variables)), np.zeros(len(sizes))
    for node in range(leaves, nodes):
        wide, small = _wide_first(tree, node)
        if min(tree.entries[node], tree.entries[wide]) >= LEAST_WIDE and tree.entries[small] <= STREAM_SMALL:
            for place in range(tree.first[wide], tree.last[wide]):
                by_variable[variables[place]] = carried[place] + tree.work[node]
            for variable in variables[tree.first[small] : tree.last[small]]:
                by_variable[variable] = 0.0
            for place in range(tree.first[node], tree.last[node]):
                carried[place] = by_variable[variables[place]]
    lanes, parents, marks = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64), np.zeros(len(sizes), np.int64)
    parents[-1] = nodes - 1
    for node in range(nodes - 1, leaves - 1, -1):
        parents[tree.merges[node - leaves, 0]] = parents[tree.merges[node - leaves, 1]] = node
        if tree.entries[node] < LEAST_WIDE:
            continue
        first, last, parent = tree.first[node], tree.last[node], parents[node]
        if not lanes[node]:
            for variable in variables[tree.first[parent] : tree.last[parent]]:
                marks[variable] = node
            lanes[node] = _choose(variables[first:last], carried[first:last], sizes, marks, node)
        goes_on = lanes[node] > 0
        for place in range(last - lanes[node], last):
            goes_on &= carried[place] > 0
        if goes_on:
            wide = _wide_first(tree, node)[0]
            own = slice(tree.first[wide], tree.last[wide])
            for variable in variables[last - lanes[node] : last]:
                _move_last(variables[own], carried[own], variable)
            lanes[wide] = lanes[node]


@helper
def _wide_first(tree: Tree, node: int) -> tuple[int, int]:
    a, b = tree.merges[node - len(tree.merges) - 1, 0], tree.merges[node - len(tree.merges) - 1, 1]
    return (a, b) if tree.entries[a] >= tree.entries[b] else (b, a)


@helper
def _choose(scope: np.ndarray, carried: np.ndarray, sizes: np.ndarray, marks: np.ndarray, mark: int) -> int:
    """Move the marked variables that are carried longest to the end of `scope`, and return how many make the lanes."""
    available = 1.0
    for place in range(len(scope)):
        available *= sizes[scope[place]] if carried[place] > 0 and marks[scope[place]] == mark else 1
    count, numbers = 0, 1
    while available >= LANES and numbers < min(available, _ENOUGH_LANES) and -numbers % LANES * 8 > numbers:
        best = -1
        for place in range(len(scope) - count):
            if marks[scope[place]] == mark and (best < 0 or carried[place] >= carried[best]):
                best = place
        count, numbers = count + 1, numbers * sizes[scope[best]]
        _move_last(scope[: len(scope) - count + 1], carried, scope[best])
    return count


@helper
def _move_last(scope: np.ndarray, carried: np.ndarray, variable: int) -> None:
    for place in range(len(scope) - 1):
        if scope[place] == variable:
            scope[place], scope[place + 1] = scope[place + 1], variable
            carried[place], carried[place + 1] = carried[place + 1], carried[place]
