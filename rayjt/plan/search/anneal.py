"""Simulated annealing on a contraction tree (Kalachev, Panteleev and Yung 2021).

A move is a rotation. It changes one table and two steps, and is judged on their cost alone.

          top                top
          / \\                / \\
      inner  c     ->    inner  b
       / \\                / \\
      a   b              a   c
"""

import functools
from typing import NamedTuple

import numpy as np

from rayjt.jit import allocating, entry, helper, inlined
from rayjt.kernel.elements import fetch, put
from rayjt.plan.costs import MOVE_SECONDS, MOVE_VARIABLE_SECONDS
from rayjt.plan.hypergraph import NO_VARIABLES, Hypergraph
from rayjt.plan.search.stopping import stoppable
from rayjt.plan.search.tree import Tree, in_postorder, tree_of

#: What writing one entry costs, in multiply-adds.
_ENTRY_COST = 3.0
#: Temperatures are in bits of local cost. A run falls through this many of them, each with this many thresholds.
_COLDEST, _TEMPERATURES, _DRAWS = 0.08, 32, 256
#: The first temperature, for runs of over so many sweeps: a short one has no time to recover from much heat.
_HOTTEST = ((3000, 0.9), (1000, 0.65), (100, 0.5), (-1, 0.2))
#: One long run in so many starts this much cooler, since heat only melts the tree of a dense model.
_COOL_PERIOD, _COOLER = 4, 0.4
#: How many more variables than the widest table a table may gain.
_HEADROOM = 8
#: A run of up to this many sweeps is *brief*, and keeps its moves for where the cost is. A subtree stays as it is if
#: each step shrinks a table or has no more than the first work. A step that is lighter than both the second work and
#: the average moves in only one sweep of so many.
_BRIEF_SWEEPS, _TRIVIAL_WORK, _LIGHT_WORK, _LIGHT_PERIOD = 250, 16, 512, 4
#: The tables of this many steps stay in the cache. A larger tree is taken so many at a time, for a *stride* of sweeps.
_CACHED_SITES, _LONGEST_STRIDE, _FEWEST_STRIDES = 2048, 32, 16
#: Two primes that scatter neighbouring seeds over 32 bits.
_SEED_MULTIPLIER, _SEED_MODULUS = 2654435761, 4294967291


class Nodes(NamedTuple):
    """A tree that can change. Node n is over the `width[n]` variables from `variables[n * room]` on."""

    left: np.ndarray
    right: np.ndarray
    movable: np.ndarray
    maximises: np.ndarray
    width: np.ndarray
    variables: np.ndarray
    room: int
    entries: np.ndarray
    work: np.ndarray


def anneal(
    hypergraph: Hypergraph, tree: Tree, seconds: float, seed: int, kept: np.ndarray = NO_VARIABLES, heat: float = 1.0
) -> Tree:
    """The best tree seen in as many moves as the cost model fits into `seconds`, from `heat` times the usual start."""
    sweeps = seconds / sweep_seconds(tree)
    hottest = next(temperature for least, temperature in _HOTTEST if sweeps > least)
    if sweeps > _BRIEF_SWEEPS and seed % _COOL_PERIOD == _COOL_PERIOD - 1:
        hottest *= _COOLER
    sizes, moves = hypergraph.sizes.astype(np.float64), int(sweeps * len(tree.merges))
    merges = stoppable(
        seconds, _anneal, tree, sizes, _tolerances(max(heat * hottest, _COLDEST)), moves, sweeps <= _BRIEF_SWEEPS, seed
    )
    return tree_of(hypergraph, merges, kept)


def sweep_seconds(tree: Tree) -> float:
    """One move for each step."""
    inner = tree.last[-1] - tree.last[len(tree.merges)]
    return float(MOVE_SECONDS * (len(tree.merges) + 1) + MOVE_VARIABLE_SECONDS * inner)


@functools.cache
def _tolerances(hottest: float) -> np.ndarray:
    """For each temperature, equally likely values of the largest ratio of new cost to old that is accepted."""
    quantiles = (np.arange(_DRAWS) + 0.5) / _DRAWS
    return (quantiles ** -np.geomspace(hottest, _COLDEST, _TEMPERATURES)[:, None]).ravel()


@entry
def _anneal(
    tree: Tree, sizes: np.ndarray, tolerances: np.ndarray, moves: int, is_brief: bool, seed: int, stop: np.ndarray
) -> np.ndarray:
    nodes, leaves = _nodes_of(tree, is_brief), len(tree.merges) + 1
    sites, count = np.zeros(leaves, np.int64), 0
    for node in range(leaves, len(nodes.left)):
        sites[count] = node
        count += nodes.movable[node]
    best_left, best_right, best = np.zeros(len(nodes.left), np.int64), np.zeros(len(nodes.left), np.int64), np.inf
    for node in range(len(nodes.left)):
        best_left[node], best_right[node] = nodes.left[node], nodes.right[node]
    needed, present = np.zeros(len(sizes), np.int64), np.zeros(len(sizes), np.int64)
    fresh = np.zeros(2 * nodes.room, np.int64)
    sweeps, random, stamp = moves // count if count > 1 else 0, seed * _SEED_MULTIPLIER % _SEED_MODULUS + 1, 0
    stride = 1 if count <= _CACHED_SITES else min(sweeps // _FEWEST_STRIDES + 1, _LONGEST_STRIDE)
    # The last round only judges what the one before has left.
    for first in range(0, sweeps + stride, stride):
        cost = 0.0
        for node in sites[:count]:
            cost += fetch(nodes.work, node) + _ENTRY_COST * fetch(nodes.entries, node)
        if cost < best:
            best = cost
            for node in sites[:count]:
                best_left[node], best_right[node] = nodes.left[node], nodes.right[node]
        if stop[0]:
            break
        for start in range(0, count, _CACHED_SITES):
            for sweep in range(first, min(first + stride, sweeps)):
                row = sweep * _TEMPERATURES // (sweeps + 1) * _DRAWS
                light = min(_LIGHT_WORK, cost / count) if is_brief and sweep % _LIGHT_PERIOD else 0.0
                for node in sites[start : min(start + _CACHED_SITES, count)]:
                    if fetch(nodes.work, node) >= light:
                        random, stamp = _next_random(random), stamp + 1
                        tolerance = fetch(tolerances, row + (random >> 8) % _DRAWS)
                        _rotate(nodes, node, random, tolerance, sizes, needed, present, fresh, stamp)
    return in_postorder(best_left, best_right, leaves, len(nodes.left) - 1)


@inlined
def _next_random(random: int) -> int:
    """Marsaglia's xorshift generator for 32 bits."""
    random ^= (random << 13) & 0xFFFFFFFF
    random ^= random >> 17
    return random ^ ((random << 5) & 0xFFFFFFFF)


@allocating
def _nodes_of(tree: Tree, is_brief: bool) -> Nodes:
    count, leaves, room = len(tree.first), len(tree.merges) + 1, 0
    for node in range(count):
        room = max(room, tree.last[node] - tree.first[node] + _HEADROOM)
    nodes = Nodes(
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        tree.maximises.copy(),
        np.zeros(count, np.int64),
        np.zeros(count * room, np.int32),
        room,
        np.zeros(count),
        np.zeros(count),
    )
    for node in range(count):
        nodes.width[node] = tree.last[node] - tree.first[node]
        nodes.entries[node], nodes.work[node] = tree.entries[node], tree.work[node]
        _copy(tree.variables[tree.first[node] : tree.last[node]], nodes.variables, node * room)
        if node >= leaves:
            a, b = nodes.left[node], nodes.right[node] = tree.merges[node - leaves, 0], tree.merges[node - leaves, 1]
            # A table absorbed by a leaf that covers it is already in its best place: the two act as one leaf.
            larger = max(tree.entries[a], tree.entries[b])
            absorbs = tree.work[node] <= larger
            absorbs |= is_brief and (tree.entries[node] <= larger or tree.work[node] <= _TRIVIAL_WORK)
            nodes.movable[node] = nodes.movable[a] or nodes.movable[b] or not absorbs
    return nodes


@helper
def _copy(source: np.ndarray, target: np.ndarray, start: int) -> None:
    for place in range(len(source)):
        put(target, start + place, fetch(source, place))


@inlined
def _span(nodes: Nodes, node: int) -> range:
    return range(node * nodes.room, node * nodes.room + fetch(nodes.width, node))


@inlined
def _rotate(
    nodes: Nodes,
    top: int,
    random: int,
    tolerance: float,
    sizes: np.ndarray,
    needed: np.ndarray,
    present: np.ndarray,
    fresh: np.ndarray,
    stamp: int,
) -> None:
    """Try the move in the picture above. `random` chooses which child is `inner`, and which of its own is `a`.

    `needed` and `present` mark variables with this move's `stamp`, and `fresh` gathers those of the new table.
    """
    left, right = fetch(nodes.left, top), fetch(nodes.right, top)
    inner = left if fetch(nodes.movable, left) + (random & 1) > fetch(nodes.movable, right) else right
    if not fetch(nodes.movable, inner):
        return
    a = fetch(nodes.left, inner) if random & 2 else fetch(nodes.right, inner)
    b, c = fetch(nodes.left, inner) + fetch(nodes.right, inner) - a, left + right - inner
    top_work, inner_work, entries, width = fetch(nodes.entries, top), fetch(nodes.entries, a), 1.0, 0
    for place in _span(nodes, top):
        put(needed, fetch(nodes.variables, place), stamp)
    for place in _span(nodes, b):
        variable = fetch(nodes.variables, place)
        top_work *= 1.0 + (fetch(sizes, variable) - 1.0) * (fetch(needed, variable) != stamp)
        put(needed, variable, stamp)
    for place in _span(nodes, a):
        variable = fetch(nodes.variables, place)
        stays = fetch(needed, variable) == stamp
        put(present, variable, stamp)
        put(fresh, width, variable)
        entries, width = entries * (1.0 + (fetch(sizes, variable) - 1.0) * stays), width + stays
    for place in _span(nodes, c):
        variable = fetch(nodes.variables, place)
        # What c has and a lacks is in b or above, so it always stays.
        new = fetch(present, variable) != stamp
        size = 1.0 + (fetch(sizes, variable) - 1.0) * new
        put(fresh, width, variable)
        inner_work, entries, width = inner_work * size, entries * size, width + new
    before = fetch(nodes.work, top) + fetch(nodes.work, inner) + _ENTRY_COST * fetch(nodes.entries, inner)
    if top_work + inner_work + _ENTRY_COST * entries <= before * tolerance and width <= nodes.room:
        if nodes.maximises[top] and not nodes.maximises[inner] and nodes.work[inner] > nodes.entries[inner]:
            return  # The variables that `inner` sums out would reach a maximum.
        nodes.maximises[inner] = nodes.maximises[a] or nodes.maximises[c]
        nodes.left[top], nodes.right[top], nodes.work[top] = inner, b, top_work
        nodes.left[inner], nodes.right[inner], nodes.work[inner] = a, c, inner_work
        nodes.entries[inner], nodes.width[inner] = entries, width
        _copy(fresh[:width], nodes.variables, inner * nodes.room)
