"""Networks, charts, heat maps and timelines as inline SVG. A hint shows when the pointer rests on a shape."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rayjt.report.charts import Chart, HeatMap, Series
from rayjt.report.colours import ACCENT, GREY, categorical
from rayjt.report.markup import Content, Markup, tag
from rayjt.report.networks import WIDTH, Link, Network
from rayjt.report.text import duration, listed, shortened
from rayjt.report.trace import Span

_DASHES = {"predicted": "6 4", "guide": "2 4"}
_MOST_SPANS = 4000


class _Axis(NamedTuple):
    """Maps the values from `low` to `high` onto the positions from `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float
    doubling: bool = False

    def at(self, value: float) -> float:
        low, high, value = map(math.log2 if self.doubling else float, (self.low, self.high, value))
        return self.start + (self.stop - self.start) * (value - low) / (high - low)

    def ticks(self) -> list[float]:
        if self.doubling:
            powers = range(math.ceil(math.log2(self.low)), math.floor(math.log2(self.high)) + 1)
            return [2.0**power for power in powers[:: len(powers) // 9 + 1]]
        rough = (self.high - self.low) / 6
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        return [step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def network_svg(network: Network) -> Markup:
    """In a crowded network the labels show once the reader has zoomed in."""
    dots, size = network.dots, network.label_size
    links = [_link(network, link) for link in network.links]
    shapes = [
        tag(
            "g",
            tag("title", dot.hint),
            tag("circle", cx=dot.x, cy=dot.y, r=dot.radius, fill=dot.colour),
            _text(shortened(dot.label, 28), dot.x, dot.y - dot.radius - size / 3) if dot.label else "",
            class_="dot",
        )
        for dot in sorted(dots, key=lambda dot: -dot.radius)
    ]
    drawing = tag("g", tag("g", links, stroke=GREY, fill=GREY), tag("g", shapes, font_size=size))
    return _svg(WIDTH, network.height, drawing, "network crowded" if size < 6 and len(dots) > 60 else "network")


def _link(network: Network, link: Link) -> Markup:
    path = f"M{_points([network.dots[link.source][:2], network.dots[link.target][:2]])}"
    return tag(
        "path",
        tag("title", link.hint) if link.hint else "",
        d=path + (f"M{_points(network.arrowhead(link))}Z" if network.directed else ""),
        stroke_width=network.link_width(link),
        opacity=0.45 + 0.55 * link.strength,
        stroke_dasharray="4 3" if link.dashed else None,
    )


def _points(points: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def chart_svg(chart: Chart) -> Markup:
    width, height = 500, 280
    drawn = [series for series in chart.series if len(series.x)]
    if not drawn:
        return _svg(width, 40, _text("Nothing was recorded.", width / 2, 24), "chart")
    xs, ys = [x for s in drawn for x in s.x], [y for s in drawn for y in s.y if math.isfinite(y)] or [0]
    is_bars = drawn[0].style == "bars"
    x_axis = _fitted([min(xs) - 2, max(xs) + 2] if is_bars else xs, 72, width - 12, "x" in chart.doubling)
    y_axis = _fitted(ys, height - 44, 10, "y" in chart.doubling)
    if chart.from_zero:
        y_axis = y_axis._replace(low=0)
    parts: list[Content] = [_text(chart.x_label, (x_axis.start + x_axis.stop) / 2, height - 6)]
    for tick in y_axis.ticks():
        y = y_axis.at(tick)
        parts += [_rule(x_axis.start, y, x_axis.stop, y), _text(f"{tick:,.9g}", x_axis.start - 6, y + 4, "end")]
    parts += [_text(f"{tick:,.9g}", x_axis.at(tick), height - 27) for tick in x_axis.ticks() if tick >= 0]
    parts += [(_bars if is_bars else _line)(series, x_axis, y_axis) for series in drawn]
    return _svg(width, height, parts, "chart")


def _fitted(values: Sequence[float], start: float, stop: float, doubling: bool) -> _Axis:
    low, high = min(values), max(values)
    if doubling:
        return _Axis(low / 1.2, high * 1.2, start, stop, True)
    margin = (high - low) * 0.04 if high - low > 1e-9 * abs(high) else max(abs(high) * 0.04, 0.1)
    return _Axis(low - margin, high + margin, start, stop)


def _bars(series: Series, x_axis: _Axis, y_axis: _Axis) -> Iterator[Markup]:
    width = x_axis.at(series.bar_width) - x_axis.at(0)
    for x, y in zip(series.x, series.y):
        hint, top = tag("title", f"{x:g}: {y:.3g}"), y_axis.at(y)
        yield tag("rect", hint, x=x_axis.at(x) - width / 2, y=top, width=width, height=y_axis.start - top, fill=ACCENT)


def _line(series: Series, x_axis: _Axis, y_axis: _Axis) -> Iterator[Markup]:
    points = [(x_axis.at(x), y_axis.at(y)) for x, y in zip(series.x, series.y) if math.isfinite(y)]
    is_trace = series.style == "line"
    yield tag(
        "polyline",
        points=_points(points),
        fill="none",
        stroke=series.colour,
        stroke_width=0.8 if is_trace else 2,
        opacity=0.75 if is_trace else 1,
        stroke_dasharray=_DASHES.get(series.style),
    )
    if series.style in ("measured", "predicted"):
        fill = series.colour if series.style == "measured" else "white"
        for x, y in points:
            yield tag("circle", tag("title", series.name), cx=x, cy=y, r=4, fill=fill, stroke=series.colour)


def heat_map_svg(heat_map: HeatMap) -> Markup:
    groups, labelled = heat_map.groups, len(heat_map.groups) <= 50
    margin = min(16, max(len(group[0]) for group in groups)) * 7.5 + 12 if labelled else 0
    side = (500 - margin) / len(groups)
    parts = [tag("rect", x=margin, y=margin, width=500 - margin, height=500 - margin, fill=GREY, opacity=0.1)]
    for row, column in zip(*(heat_map.cells >= 0.01).nonzero()):
        chance = float(heat_map.cells[row, column])
        hint = tag("title", f"{listed(groups[row], 24)} – {listed(groups[column], 24)}: {chance:.3f}")
        x, y = margin + column * side, margin + row * side
        parts.append(tag("rect", hint, x=x, y=y, width=side * 0.96, height=side * 0.96, fill=ACCENT, opacity=chance))
    for number, group in enumerate(groups if labelled else ()):
        name, middle = shortened(group[0], 16), margin + (number + 0.5) * side + 3
        parts.append(_text(name, margin - 6, middle, "end"))
        parts.append(tag("g", _text(name, 6 - margin, middle, "start"), transform="rotate(-90)"))
    return _svg(500, 500, tag("g", parts, font_size=min(12, side)), "chart")


def phase_colours(spans: Sequence[Span]) -> dict[str, str]:
    phases = dict.fromkeys(["collect", "distribute", *(span.phase for span in spans)])
    return {phase: categorical(number) for number, phase in enumerate(phases)}


def timeline_svg(spans: Sequence[Span]) -> Markup:
    """A row an actor. Each span has its phase's colour, and its wave's number where that fits."""
    actors = sorted({span.actor for span in spans}, key=lambda actor: (len(str(actor)), str(actor)))
    rows = {actor: row for row, actor in enumerate(actors)}
    pitch = min(26, 480 / len(rows))
    bottom, colours = 6 + pitch * len(rows), phase_colours(spans)
    axis = _Axis(0, max(span.stop for span in spans) or 1e-6, 80, WIDTH - 30)
    parts: list[Content] = []
    for tick in axis.ticks():
        parts += [_rule(axis.at(tick), 0, axis.at(tick), bottom), _text(duration(tick), axis.at(tick), bottom + 16)]
    for actor in actors[:: math.ceil(14 / pitch)]:
        parts.append(_text(f"actor {actor}", 72, 9 + (rows[actor] + 0.5) * pitch, "end"))
    for span in sorted(spans, key=lambda span: span.start - span.stop)[:_MOST_SPANS]:
        x, y = axis.at(span.start), 6 + rows[span.actor] * pitch
        width = max(axis.at(span.stop) - x - 0.5, 1)
        hint = f"{span.label}: {span.phase}, wave {span.wave}, node {span.node}, {duration(span.stop - span.start)}"
        box = tag("rect", x=x, y=y, width=width, height=pitch * 0.85, rx=2, fill=colours[span.phase])
        fits = pitch >= 16 and width >= 8 * len(str(span.wave)) + 4
        number = (
            tag("g", _text(str(span.wave), x + width / 2, y + pitch * 0.43 + 4), class_="on-colour") if fits else ""
        )
        parts.append(tag("g", tag("title", hint), box, number))
    if len(spans) > _MOST_SPANS:
        parts.append(_text(f"The longest {_MOST_SPANS:,} of {len(spans):,} spans", 80, bottom + 32, "start"))
    return _svg(WIDTH, bottom + 36, parts, "chart")


def _svg(width: float, height: float, content: Content, kind: str) -> Markup:
    return tag("svg", content, viewBox=f"0 0 {width} {height:.0f}", role="img", class_=kind)


def _text(text: str, x: float, y: float, anchor: str = "middle") -> Markup:
    return tag("text", text, x=x, y=y, text_anchor=anchor)


def _rule(x1: float, y1: float, x2: float, y2: float) -> Markup:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=GREY, opacity=0.25)
