"""The boxes of a directed acyclic graph in layers, with parents above their children.

fast-sugiyama chooses the layers and orders each to keep crossings few. It knows nothing of sizes or of a page's shape,
so here its result is narrowed, wide layers are staggered over several rows, and a very deep graph is folded in columns.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rayjt.report.drawing import Point
from rayjt.report.layout import packed

Edge = tuple[int, int]
#: The room between boxes side by side, between layers, and between the rows of one layer.
GAP, _LAYER_GAP, _ROW_GAP = 18, 40, 14
#: Layers are parted by at least this share of their width, or arrows across them would lie flat and merge.
_FLATTEST = 0.04
#: The width over the height to aim for, and the boxes that a row may hold in any case.
_ASPECT, _SHORT_ROW = 2.4, 7
#: A picture is at most this many times as wide as its fullest layer.
_LEEWAY = 1.5
#: A graph this many times as high as wide is folded, if it is higher than the second number.
_TOO_NARROW, _TOO_HIGH = 3, 2500
#: The layers that make edges shortest take cubic time to find: 0.03 s for 600 edges, and a minute for 4,000.
_MOST_EDGES_TO_SHORTEN = 700
#: An edge needs a bend in each layer that it passes. Past this many for each box, the longest edges are drawn straight.
_BENDS_A_BOX = 20


class Layout(NamedTuple):
    """`centres` is shaped (boxes, 2). An edge that is not straight has `bends`."""

    centres: np.ndarray
    bends: dict[Edge, list[Point]]


class _Part(NamedTuple):
    """A connected component, whose top left corner is at the origin."""

    centres: dict[int, Point]
    bends: dict[Edge, list[Point]]
    size: Point


def layered(width: float, heights: np.ndarray, edges: Sequence[Edge]) -> Layout:
    """Boxes of one width and these heights, no two of which overlap."""
    from fast_sugiyama import from_edges

    guiding = _without_longest(len(heights), edges)
    # The library numbers its bends after the vertices that it is given, so those must be 0, 1, 2, ...
    linked = sorted({vertex for edge in guiding for vertex in edge})
    number = {vertex: place for place, vertex in enumerate(linked)}
    is_small = len(guiding) == len(edges) <= _MOST_EDGES_TO_SHORTEN
    options: dict[str, Any] = {
        "ranking_type": "minimize" if is_small else "up",
        "transpose": is_small,
        "check_layout": False,
    }
    numbered = [(number[parent], number[child]) for parent, child in guiding]
    components: Any = from_edges(numbered, vertex_spacing=round(width + GAP), **options) if guiding else []
    parts = [_component(spots, links, linked, width, heights) for spots, _, _, links in components]
    parts.sort(key=lambda part: (-len(part.centres), min(part.centres)))
    loose = ((vertex, height) for vertex, height in enumerate(heights.tolist()) if vertex not in number)
    parts += [_Part({vertex: (width / 2, height / 2)}, {}, (width, height)) for vertex, height in loose]
    layout = Layout(np.zeros((len(heights), 2)), {})
    for part, (left, top) in zip(parts, packed([np.add(part.size, _LAYER_GAP) for part in parts])):
        layout.centres[list(part.centres)] = np.add(list(part.centres.values()), (left, top))
        layout.bends.update({edge: [(x + left, y + top) for x, y in bends] for edge, bends in part.bends.items()})
    return layout


def _without_longest(count: int, edges: Sequence[Edge]) -> Sequence[Edge]:
    """Every vertex keeps an edge from its deepest parent, so it stays below all its parents."""
    from graphlib import TopologicalSorter

    parents: dict[int, list[int]] = {vertex: [] for vertex in range(count)}
    for parent, child in edges:
        parents[child].append(parent)
    depths = [0] * count
    for vertex in TopologicalSorter(parents).static_order():
        depths[vertex] = max((depths[parent] + 1 for parent in parents[vertex]), default=0)
    bends = np.array([depths[child] - depths[parent] - 1 for parent, child in edges], int)
    shortest = np.argsort(bends, kind="stable")
    return [edges[at] for at in np.sort(shortest[bends[shortest].cumsum() <= _BENDS_A_BOX * count])]


def _component(
    spots: Sequence[tuple[int, Point]], links: Sequence[Edge], linked: list[int], width: float, heights: np.ndarray
) -> _Part:
    """From the library's `spots` and `links`, in which y runs upwards and numbers past those of `linked` are bends."""
    by_height = defaultdict(list)
    for spot, (x, y) in spots:
        by_height[-y].append((x, spot))
    layers = [sorted(by_height[y]) for y in sorted(by_height)]
    box_heights = {spot: float(heights[linked[spot]]) for spot, _ in spots if spot < len(linked)}
    area = (width + GAP) * sum(height + _LAYER_GAP for height in box_heights.values())
    widest = max(sum(_room(spot, box_heights, width) for _, spot in layer) for layer in layers)
    row_length = max(_SHORT_ROW, round(min(math.sqrt(_ASPECT * area), _LEEWAY * widest) / (width + GAP)))
    left, right = min(x for _, (x, _) in spots), max(x for _, (x, _) in spots)
    squeeze = min(1, (row_length - 1) * (width + GAP) / (right - left or 1))
    wanted = [[((x - left) * squeeze + (width + GAP) / 2, spot) for x, spot in layer] for layer in layers]
    points, size, column_of = _stacked([_layer(layer, box_heights, width, row_length) for layer in wanted], width)
    following = dict(links)
    bends = {}
    for start, spot in links:
        if start in box_heights and spot not in box_heights:
            passed: list[Point] = []
            while spot not in box_heights:
                passed += points.get(spot, ())
                spot = following[spot]
            if column_of[start] == column_of[spot]:
                bends[linked[start], linked[spot]] = passed
    return _Part({linked[spot]: points[spot][0] for spot in box_heights}, bends, size)


class _Layer(NamedTuple):
    """A box has its centre as its one point. A bend has two, where its edge enters and leaves the layer."""

    points: dict[int, list[Point]]
    height: float


def _layer(wanted: list[tuple[float, int]], heights: dict[int, float], width: float, row_length: int) -> _Layer:
    """Neighbours take turns among a wide layer's rows. Edges pass straight through such a layer, with no bends."""
    boxes = [(x, spot) for x, spot in wanted if spot in heights]
    count = math.ceil(len(boxes) / row_length)
    points: dict[int, list[Point]] = {}
    top = 0.0
    for row in [boxes[first::count] for first in range(count)] if count > 1 else [wanted]:
        bottom = top + max(heights.get(spot, 0) for _, spot in row)
        room = np.array([_room(spot, heights, width) for _, spot in row])
        for x, (_, spot) in zip(_spread(np.array([x for x, _ in row]), room, row_length * (width + GAP)).tolist(), row):
            points[spot] = [(x, (top + bottom) / 2)] if spot in heights else [(x, top), (x, bottom)]
        top = bottom + _ROW_GAP
    return _Layer(points, top - _ROW_GAP)


def _room(spot: int, heights: dict[int, float], width: float) -> float:
    return width + GAP if spot in heights else GAP / 3


def _spread(wanted: np.ndarray, room: np.ndarray, breadth: float) -> np.ndarray:
    """Centres near those wanted, each with its room: the mean of pushing all to the right, and all to the left."""
    tight = room.cumsum() - room / 2
    spare = breadth - room.sum()
    slack = np.clip(wanted - tight, min(0, spare / 2), max(spare, spare / 2))
    return tight + (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2


def _stacked(layers: list[_Layer], width: float) -> tuple[dict[int, list[Point]], Point, dict[int, int]]:
    """Each spot's points, the size of the whole, and each spot's column. Every other column runs upwards."""
    across = [x for layer in layers for (x, _), *_ in layer.points.values()]
    left, breadth = min(across) - width / 2, max(across) - min(across) + width
    gap = max(_LAYER_GAP, breadth * min(_FLATTEST, 1 / (2 * len(layers))))
    depth = sum(layer.height + gap for layer in layers)
    is_folded = depth > max(_TOO_HIGH, _TOO_NARROW * breadth)
    column_height = math.sqrt(depth * (breadth + _LAYER_GAP)) if is_folded else depth
    height = column_height + max(layer.height for layer in layers) if is_folded else depth - gap
    points, column_of, column, top = {}, {}, 0, 0.0
    for layer in layers:
        if top > column_height:
            column, top = column + 1, 0.0
        shift = column * (breadth + _LAYER_GAP) - left
        for spot, own in layer.points.items():
            points[spot] = [(x + shift, height - top - y if column % 2 else top + y) for x, y in own]
            column_of[spot] = column
        top += layer.height + gap
    return points, ((column + 1) * (breadth + _LAYER_GAP) - _LAYER_GAP, height), column_of
