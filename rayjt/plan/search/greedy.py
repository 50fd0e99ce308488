"""Greedy elimination orders by weighted minimum fill, with each variable's fill kept exact as edges come and go.

The planner and the graph functions both eliminate with this, each under a `Rule` of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from rayjt.jit import allocating, entry, helper, inlined
from rayjt.kernel.elements import fetch, put
from rayjt.model.errors import TooLarge
from rayjt.plan.hypergraph import Hypergraph
from rayjt.plan.search.heap import new_heap, pop, set_key
from rayjt.plan.search.stopping import stoppable

#: No search recovers from a greedy clique of more than 2 to this power entries.
HOPELESS_BITS = 120
_DONE, _OUT_OF_ROOM, _HOPELESS = range(3)
#: A fill below this is rounding, not an edge. As a weight, it makes a term matter only in ties.
_SLIGHT = 1e-3
#: Puts a variable behind all that the advancing front has reached.
_FAR = 1e9
#: For each variable, an order looks at up to the square of its width in neighbours. So only a graph that is too wide
#: in many places looks at this many, and this many more for each axis of a table.
_PATIENCE, _AXIS_PATIENCE = 200_000_000, 400
#: A look counts this many times when it is to join two hubs, of over `HOPELESS_BITS` each. A narrow graph has few.
_HUB_LOOKS = 20
#: What an order may take for each axis of a table, if the graph fills up.
_DENSE_AXIS_SECONDS = 2e-6


class Rule(NamedTuple):
    """Next comes the variable with the least `fill_weights[v] * fill + degree_weight * degree`.

    Its degree adds up the `weights` of its neighbours, and its fill the products of those of the pairs not yet joined.
    """

    weights: np.ndarray
    fill_weights: np.ndarray
    degree_weight: float
    #: The variables that must wait until all the others are gone.
    last: np.ndarray
    #: Whether to keep to one advancing front, which suits grids and time slices.
    sweep: bool = False
    #: It gives up at a variable whose degree is above this. If that is finite, it also does once out of patience.
    most_degree: float = math.inf


class FillGraph(NamedTuple):
    """Neighbours as linked lists of half-edges, numbered from 1, and the edges again in a hash table."""

    head: np.ndarray
    following: np.ndarray
    neighbour: np.ndarray
    edges: np.ndarray
    weight: np.ndarray
    #: The weight of a variable's neighbours, and of the pairs of them that are not joined.
    degree: np.ndarray
    fill: np.ndarray
    eliminated: np.ndarray
    #: The variables whose fill has changed are `changed[1:changed[0] + 1]`.
    changed: np.ndarray
    is_changed: np.ndarray


def greedy_order(
    hypergraph: Hypergraph,
    last: np.ndarray,
    jitter: np.ndarray | None = None,
    sweep: bool = False,
    most_bits: float = HOPELESS_BITS,
) -> np.ndarray | None:
    """An order that keeps tables small, or None at a clique of over 2^`most_bits`. `jitter` multiplies each fill."""
    bits = np.log2(hypergraph.sizes)
    rule = Rule(bits, np.ones(len(bits)) if jitter is None else jitter, _SLIGHT, last, sweep, float(most_bits))
    is_done, order = order_by(hypergraph.start, hypergraph.variables, rule)
    return order if is_done else None


def order_by(start: np.ndarray, members: np.ndarray, rule: Rule) -> tuple[bool, np.ndarray]:
    """Whether an order was found, and the order, for the graph that joins each of `members[start[i]:start[i + 1]]`."""
    return stoppable(_DENSE_AXIS_SECONDS * len(members), _order_by, start, members, rule)


@entry
def _order_by(start: np.ndarray, members: np.ndarray, rule: Rule, stop: np.ndarray) -> tuple[bool, np.ndarray]:
    return eliminate(start, members, rule, stop)


@allocating
def eliminate(start: np.ndarray, members: np.ndarray, rule: Rule, stop: np.ndarray) -> tuple[bool, np.ndarray]:
    """`order_by` for compiled code. It gives up once `stop[0]` is set."""
    room = 16
    while room <= 4 * len(members) + 16:
        room *= 2
    while True:
        outcome, order = _eliminate(start, members, rule, room, stop)
        if outcome != _OUT_OF_ROOM:
            return outcome == _DONE, order
        room *= 4


class TooDense(TooLarge):
    """No tree was found at all. A caller whose question made it so can say that instead."""


def hopeless() -> TooDense:
    return TooDense(
        "The model is too densely connected for exact inference: the search was heading for cliques of over "
        f"2^{HOPELESS_BITS} entries, and would need more memory and time than any machine has. Observing more "
        "variables narrows it."
    )


@allocating
def _eliminate(
    start: np.ndarray, members: np.ndarray, rule: Rule, room: int, stop: np.ndarray
) -> tuple[int, np.ndarray]:
    bits, count = rule.weights, len(rule.weights)
    graph = FillGraph(
        np.zeros(count, np.int64),
        np.zeros(room, np.int64),
        np.zeros(room, np.int64),
        np.zeros(room, np.int64),
        bits,
        np.zeros(count),
        np.zeros(count),
        np.zeros(count, np.int64),
        np.zeros(count + 1, np.int64),
        np.zeros(count, np.int64),
    )
    order, clique, reached = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count, np.int64)
    heap, done = new_heap(count), 0
    patience = _PATIENCE + _AXIS_PATIENCE * len(members) if rule.most_degree < np.inf else np.inf
    for table in range(len(start) - 1):
        looked = _complete(graph, members[start[table] : start[table + 1]])
        patience -= looked
        if looked < 0 or stop[0] or patience < 0:
            return (_OUT_OF_ROOM if looked < 0 else _HOPELESS), order
    for variable in members:
        _note_change(graph, variable)
    is_last_block = False
    while True:
        for other in graph.changed[1 : graph.changed[0] + 1]:
            graph.is_changed[other] = 0
            if not graph.eliminated[other] and (is_last_block or not rule.last[other]):
                key = graph.fill[other] * rule.fill_weights[other] + rule.degree_weight * graph.degree[other]
                if rule.sweep and graph.fill[other] > _SLIGHT:
                    key += _SLIGHT * reached[other] / count if reached[other] else _FAR
                set_key(heap, other, key)
        graph.changed[0] = 0
        if heap.items[0] == 0:
            if is_last_block:
                return _DONE, order[:done]
            is_last_block = True
            for variable in members:
                if rule.last[variable]:
                    _note_change(graph, variable)
            continue
        variable = order[done] = pop(heap)
        done += 1
        size, adds_edges = _list_neighbours(graph, variable, clique), graph.fill[variable] > _SLIGHT
        if graph.degree[variable] > rule.most_degree or stop[0] or patience < 0:
            return _HOPELESS, order
        looked = _complete(graph, clique[:size]) if adds_edges else 0
        if looked < 0:
            return _OUT_OF_ROOM, order
        patience -= looked
        graph.eliminated[variable] = 1
        for other in clique[:size]:
            graph.degree[other] -= bits[variable]
            graph.fill[other] -= bits[variable] * (graph.degree[other] + bits[other] - graph.degree[variable])
            if adds_edges and not reached[other]:
                reached[other] = done
            _note_change(graph, other)


@inlined
def _note_change(graph: FillGraph, variable: int) -> None:
    if not fetch(graph.is_changed, variable):
        put(graph.is_changed, variable, 1)
        graph.changed[0] += 1
        put(graph.changed, graph.changed[0], variable)


@inlined
def _slot(edges: np.ndarray, a: int, b: int) -> int:
    """The slot of the hash table that holds this edge, or else the empty one where it belongs."""
    low, high = min(a, b), max(a, b)
    slot = ((low * 2654435761 + high * 2246822519) >> 11) & (len(edges) - 1)
    while fetch(edges, slot) != 0 and fetch(edges, slot) != (low << 32) + high:
        slot = (slot + 1) & (len(edges) - 1)
    return slot


@helper
def _list_neighbours(graph: FillGraph, variable: int, listed: np.ndarray) -> int:
    count, link = 0, graph.head[variable]
    while link:
        put(listed, count, fetch(graph.neighbour, link))
        count += 1 - fetch(graph.eliminated, fetch(graph.neighbour, link))
        link = fetch(graph.following, link)
    return count


@helper
def _complete(graph: FillGraph, variables: np.ndarray) -> int:
    """Join every pair. Returns how many neighbours that looked at, or -1 if there is no room for an edge."""
    looked = 0
    for first in range(len(variables)):
        for second in range(first):
            a, b = variables[first], variables[second]
            slot = _slot(graph.edges, a, b)
            if fetch(graph.edges, slot) == 0:
                if graph.following[0] + 3 > len(graph.following):
                    return -1
                looked += _join(graph, a, b)
                put(graph.edges, slot, (min(a, b) << 32) + max(a, b))
    return looked


@inlined
def _join(graph: FillGraph, a: int, b: int) -> int:
    if graph.degree[a] > graph.degree[b]:
        a, b = b, a
    shared, looked, link, previous = 0.0, 0, graph.head[a], 0
    while link:
        other, following = fetch(graph.neighbour, link), fetch(graph.following, link)
        if previous and fetch(graph.eliminated, other):
            put(graph.following, previous, following)
        else:
            if not fetch(graph.eliminated, other) and fetch(graph.edges, _slot(graph.edges, other, b)):
                shared += graph.weight[other]
                graph.fill[other] -= graph.weight[a] * graph.weight[b]
                _note_change(graph, other)
            previous = link
        link, looked = following, looked + 1
    looked *= _HUB_LOOKS if graph.degree[a] > HOPELESS_BITS else 1
    for end, other in ((a, b), (b, a)):
        graph.fill[end] += graph.weight[other] * (graph.degree[end] - shared)
        graph.degree[end] += graph.weight[other]
        # Half-edge 0 is never used, so its slot counts the others.
        link = graph.following[0] = graph.following[0] + 1
        graph.neighbour[link], graph.following[link], graph.head[end] = other, graph.head[end], link
    return looked
