"""Matplotlib figures of models, plans, posteriors, learning results and scaling runs."""

import math
from collections.abc import Sequence
from typing import Any

from rayjt.report import charts, networks
from rayjt.report.colours import ACCENT, GREY, WARNING
from rayjt.report.extras import require
from rayjt.report.facts import Record, evidence_kind
from rayjt.report.text import printable, shortened

_MOST_BARS = 120
_BARS_A_COLUMN = 40
_LINE_STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 0.7, "alpha": 0.8},
    "measured": {"marker": "o"},
    "predicted": {"marker": "o", "linestyle": "--", "markerfacecolor": "white"},
    "guide": {"linestyle": ":"},
}


def model_figure(model: Record) -> Any:
    return _network_figure(networks.model_network(model), model["name"])


def plan_figure(plan: Record) -> Any:
    return _network_figure(networks.tree_network(plan), "Junction tree")


def posterior_figure(posterior: Record, variables: Sequence[str] | None = None) -> Any:
    """A bar a state: of the named variables, or else of as many as fit, the unobserved ones first."""
    marginals, evidence = posterior["marginals"], posterior["evidence"]
    names = [variables] if isinstance(variables, str) else variables or sorted(marginals, key=evidence.__contains__)
    bars = [(variable, state, chance) for variable in names for state, chance in marginals[variable].items()]
    shown = bars if variables else bars[:_MOST_BARS]
    columns = min(math.ceil(len(shown) / _BARS_A_COLUMN), 3)
    rows = math.ceil(len(shown) / columns)
    figure = _figure(5 * columns, 0.22 * rows + 1)
    for number, axes in enumerate(figure.subplots(1, columns, squeeze=False)[0]):
        part = shown[number * rows : (number + 1) * rows]
        colours = [GREY if evidence_kind(evidence, variable) else ACCENT for variable, _, _ in part]
        axes.barh(range(len(part)), [chance for _, _, chance in part], color=colours)
        labels = [f"{_label(variable)} = {_label(state)}" for variable, state, _ in part]
        axes.set_yticks(range(len(part)), labels, parse_math=False, fontsize=8)
        axes.set(xlim=(0, 1), ylim=(rows - 0.4, -0.6), xlabel="Probability")
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("Posterior" + (f": {len(shown)} of {len(bars):,} states" if len(shown) < len(bars) else ""))
    return figure


def learning_figure(result: Record) -> Any:
    """The weighted graph, the heat map, the distribution of sizes and the trace of the score."""
    figure = _figure(12, 9)
    (graph, heat_map), (sizes, trace) = figure.subplots(2, 2, height_ratios=(3, 2))
    _draw_network(graph, networks.weighted_network(result), "Edges, by probability", 0.5)
    _draw_heat_map(heat_map, charts.edge_heat_map(result))
    _draw_chart(sizes, charts.sizes_chart(result))
    _draw_chart(trace, charts.trace_charts(result)[0])
    return _marked(figure, result)


def sizes_figure(result: Record) -> Any:
    return _marked(_chart_figure([charts.sizes_chart(result)]), result)


def graph_figure(result: Record, which: str = "graph") -> Any:
    """The most probable graph, or with `which="median_graph"` the edges more probable than not."""
    title = {"graph": "Most probable graph", "median_graph": "Median graph"}[which]
    return _marked(_network_figure(networks.selected_network(result, which), title), result)


def scaling_figure(scaling: Record) -> Any:
    figure = _chart_figure(charts.scaling_charts(scaling))
    figure.suptitle(f"{scaling['kind'].capitalize()} scaling of {printable(scaling['model'])}", parse_math=False)
    return figure


def _figure(width: float, height: float) -> Any:
    """A figure that pyplot does not hold on to, and that a notebook shows even before pyplot is imported."""
    require("matplotlib")
    from rayjt.report.canvas import ShownFigure

    return ShownFigure(figsize=(width, height), layout="constrained")


def _marked(figure: Any, result: Record) -> Any:
    if not result["converged"]:
        figure.suptitle("NOT CONVERGED: this is not yet the posterior", color=WARNING, fontweight="bold")
    return figure


def _network_figure(network: networks.Network, title: str) -> Any:
    figure = _figure(9, 9 * network.height / networks.WIDTH + 1)
    axes = figure.subplots()
    _draw_network(axes, network, title, 0.7)
    figure.supxlabel(network.note, fontsize=7, color=GREY)
    return figure


def _draw_network(axes: Any, network: networks.Network, title: str, points_a_unit: float) -> None:
    from matplotlib.collections import LineCollection, PolyCollection

    dots, links = network.dots, network.links
    if links:
        segments = [(dots[link.source][:2], dots[link.target][:2]) for link in links]
        widths = [network.link_width(link) * points_a_unit for link in links]
        styles = ["--" if link.dashed else "-" for link in links]
        axes.add_collection(LineCollection(segments, linewidths=widths, linestyles=styles, colors=GREY, zorder=1))
    if network.directed:
        axes.add_collection(PolyCollection([network.arrowhead(link) for link in links], color=GREY))
    areas = [(2 * dot.radius * points_a_unit) ** 2 for dot in dots]
    axes.scatter([dot.x for dot in dots], [dot.y for dot in dots], areas, [dot.colour for dot in dots], linewidths=0)
    for dot in dots if len(dots) <= 150 else ():
        size = max(network.label_size * points_a_unit, 5)
        axes.text(dot.x, dot.y - dot.radius - 5, _label(dot.label), ha="center", fontsize=size, parse_math=False)
    axes.set(xlim=(0, networks.WIDTH), ylim=(network.height, 0), aspect="equal")
    axes.set_title(printable(title), parse_math=False)
    axes.set_axis_off()


def _chart_figure(pictures: Sequence[charts.Chart]) -> Any:
    figure = _figure(5.5 * len(pictures), 3.8)
    for axes, chart in zip(figure.subplots(1, len(pictures), squeeze=False)[0], pictures):
        _draw_chart(axes, chart)
    return figure


def _draw_chart(axes: Any, chart: charts.Chart) -> None:
    for series in chart.series:
        if series.style == "bars":
            axes.bar(series.x, series.y, series.bar_width, color=series.colour)
            axes.xaxis.get_major_locator().set_params(integer=True)
        else:
            axes.plot(series.x, series.y, color=series.colour, label=series.name, **_LINE_STYLES[series.style])
    for name in chart.doubling:
        getattr(axes, f"set_{name}scale")("log", base=2)
        getattr(axes, f"{name}axis").set_major_formatter("{x:g}")
    if chart.from_zero:
        axes.set_ylim(bottom=0)
    if any(series.name for series in chart.series):
        axes.legend(frameon=False)
    axes.set(title=chart.title, xlabel=chart.x_label)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_heat_map(axes: Any, heat_map: charts.HeatMap) -> None:
    image = axes.imshow(heat_map.cells, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    axes.figure.colorbar(image, ax=axes, shrink=0.7)
    labels = [_label(group[0]) for group in heat_map.groups] if len(heat_map.groups) <= 40 else []
    axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=7, parse_math=False)
    axes.set_yticks(range(len(labels)), labels, fontsize=7, parse_math=False)
    axes.set_title("Edge probabilities")


def _label(text: str) -> str:
    return shortened(printable(text), 28)
