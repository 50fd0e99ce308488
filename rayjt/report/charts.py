"""Charts and heat maps as plain numbers, for SVG and matplotlib to draw alike."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from rayjt.report.colours import ACCENT, GREY, categorical
from rayjt.report.facts import Record
from rayjt.report.layout import adjacency

_MOST_BARS = 100
_MOST_CELLS = 100


class Series(NamedTuple):
    """Predicted points are hollow, on a dashed line. A guide is a dotted line with no points."""

    x: Sequence[float]
    y: Sequence[float]
    style: Literal["bars", "line", "measured", "predicted", "guide"]
    colour: str
    name: str = ""

    @property
    def bar_width(self) -> float:
        return 0.85 * (self.x[1] - self.x[0] if len(self.x) > 1 else 1)


class Chart(NamedTuple):
    """An axis named in `doubling`, "x" or "y", is logarithmic in base 2."""

    title: str
    x_label: str
    series: list[Series]
    doubling: str = ""
    from_zero: bool = False


class HeatMap(NamedTuple):
    """Cell (i, j) holds the greatest probability of an edge between `groups[i]` and `groups[j]`."""

    groups: list[list[str]]
    cells: np.ndarray
    note: str


def sizes_chart(result: Record) -> Chart:
    """The distribution of the number of edges, over the range that holds nearly all of it."""
    chances = np.asarray(result["size_distribution"], dtype=float)
    seen = np.flatnonzero(chances >= chances.max() * 1e-3)
    step = math.ceil((seen[-1] + 1 - seen[0]) / _MOST_BARS)
    starts = np.arange(seen[0], seen[-1] + 1, step)
    heights = np.add.reduceat(chances[: seen[-1] + 1], starts)
    label = "Number of edges" + (f", in bins of {step}" if step > 1 else "")
    bars = Series((starts + (step - 1) / 2).tolist(), heights.tolist(), "bars", ACCENT)
    return Chart("Probability of each graph size", label, [bars], from_zero=True)


def trace_charts(result: Record) -> list[Chart]:
    """A chart a traced quantity, with a line a chain."""
    charts = []
    for key, title in (("log_score", "Log score"), ("size", "Number of edges")):
        chains = enumerate(result["diagnostics"]["traces"][key])
        lines = [Series(np.linspace(0, 100, len(y)).tolist(), list(y), "line", categorical(n)) for n, y in chains]
        charts.append(Chart(f"{title}, by chain", "Per cent of the run after burn-in", lines))
    return charts


def scaling_charts(scaling: Record) -> list[Chart]:
    rows = sorted(scaling["rows"], key=lambda row: row["workers"])
    workers = [row["workers"] for row in rows]
    base = rows[0]["speedup"] / rows[0]["efficiency"] / workers[0]

    def series(key: str, ideal: list[float]) -> list[Series]:
        values = [row[key] for row in rows]
        measured = [number for number, row in enumerate(rows) if not row["predicted"]]
        found = [Series(workers, ideal, "guide", GREY, "ideal")]
        if len(measured) < len(rows):
            found.append(Series(workers, values, "predicted", categorical(1), "predicted"))
        if measured:
            x, y = [workers[number] for number in measured], [values[number] for number in measured]
            found.append(Series(x, y, "measured", ACCENT, "measured"))
        return found

    return [
        Chart("Speed-up", "Workers", series("speedup", [base * count for count in workers]), doubling="xy"),
        Chart("Efficiency", "Workers", series("efficiency", [1.0] * len(rows)), doubling="x", from_zero=True),
    ]


def edge_heat_map(result: Record) -> HeatMap:
    """Many variables are ordered so that neighbours are close, and pooled so that a single edge still shows."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    names, matrix = list(result["variables"]), np.array(result["edge_probability"], dtype=float)
    np.fill_diagonal(matrix, 0)
    order, note = np.arange(len(names)), "Darker is more probable."
    if len(names) > 20:
        order = reverse_cuthill_mckee(adjacency(len(names), np.argwhere(matrix >= 0.5).tolist()), symmetric_mode=True)
        note += " Neighbours are placed close together."
    step = math.ceil(len(names) / _MOST_CELLS)
    if step > 1:
        note += f" A cell is the strongest edge between two groups of {step} variables."
    starts = np.arange(0, len(names), step)
    cells = np.maximum.reduceat(np.maximum.reduceat(matrix[np.ix_(order, order)], starts), starts, axis=1)
    return HeatMap([[names[v] for v in order[start : start + step]] for start in starts], cells, note)
