"""Drawing with matplotlib: new figures, and a run's chart."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from neurosim.errors import printable
from neurosim.reports.charts import LABELS, ROW, Chart, MeanCurve, Panel
from neurosim.runs.tables import COSTS, SHARES

_GREY = "0.3"
_LETTERS_IN_AN_INCH = 10
_LEGEND_ROW = 0.22  # inches
_ABOVE: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 0.98)}


def new_axes(managed: bool, size: tuple[float, float] = (7, 4.2)) -> Axes:
    return new_figure(managed, *size).add_subplot()


def new_figure(managed: bool, width: float, height: float) -> Figure:
    """A `managed` figure is known to pyplot, so notebooks show it."""
    if not managed:
        return Figure(figsize=(width, height), layout="constrained")
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def plot_chart(chart: Chart, title: str, axes: Axes | None) -> Axes:
    """On the user's `axes` there is no room for the costs, so the legend gives them, and it stays within."""
    if chart.across:
        return _plot_facets(chart, title)
    below, painter, labels = len(chart.panels) - 1, _Painter(chart), chart.legend
    if axes:
        places = [axes]
    else:
        figure = new_figure(True, 7, 4.2 + 1.3 * below)
        places = list(figure.subplots(1 + below, sharex=True, squeeze=False, height_ratios=[2.6] + [1] * below).flat)
    for place, panel in zip(places, chart.panels, strict=False):
        painter.draw(place, panel)
    for place in places[1:]:
        place.set_ylim(bottom=0)
    for panel in chart.panels[len(places) :]:
        costs = {curve.name: f", {panel.metric} {round(curve.mean[-1], 1):g}" for curve in panel.curves}
        labels = {name: label + costs.get(name, "") for name, label in labels.items()}
    lines, names, key = [painter.lines[name] for name in labels], list(labels.values()), _key(chart)
    if axes:
        if rows_above := int(bool(key)):
            _key_above(axes, key)
        style: dict[str, Any] = {"ncols": 2, "fontsize": "small"} if len(names) > 6 else {}
        if names:
            _as_text(axes.legend(lines, names, loc="best", edgecolor="none", **style))
    else:
        rows_above = _legend_outside(places[0], lines, names)
        _legend_outside(figure, list(key.values()), list(key))
    if title:
        title = _wrapped(title, places[0].bbox.width / places[0].figure.dpi)
        places[0].set_title(title, pad=8 + 72 * _LEGEND_ROW * rows_above, parse_math=False)
    places[-1].set_xlabel(chart.time_label)
    return places[0]


def _plot_facets(chart: Chart, title: str) -> Axes:
    across, count, painter = chart.across, len(chart.panels), _Painter(chart)
    down, keys = math.ceil(count / across), len(chart.panels[0].title.splitlines())
    figure = new_figure(True, max(7, 0.7 + 2.5 * across), 1.2 + (1.8 + 0.15 * keys) * down)
    places: list[Axes] = list(figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).flat)
    for number, (place, panel) in enumerate(zip(places, chart.panels, strict=False)):
        painter.draw(place, panel)
        place.set_title(panel.title, fontsize="small", parse_math=False)
        if number % across:
            place.set_ylabel("")
        if number + across >= count:
            place.set_xlabel(chart.time_label)
            place.tick_params(labelbottom=True)
    for place in places[count:]:
        place.remove()
    figure.suptitle("\n".join(filter(None, [_wrapped(title, figure.get_figwidth()), chart.note])), parse_math=False)
    entries = [*((label, painter.lines[name]) for name, label in chart.legend.items()), *_key(chart).items()]
    _legend_outside(figure, [mark for _, mark in entries], [label for label, _ in entries])
    return places[0]


def _wrapped(title: str, inches: float) -> str:
    width = max(30, int(inches * _LETTERS_IN_AN_INCH))
    return "\n".join(textwrap.fill(line, width) for line in printable(title).splitlines())


def _legend_outside(owner: Figure | Axes, marks: Sequence[Artist], labels: Sequence[str]) -> int:
    """Above some axes, or at the foot of a figure, which grows to hold it. Gives its rows."""
    if not labels:
        return 0
    figure = cast(Figure, owner.get_figure(root=True))
    widths = [0.5 + len(label) / _LETTERS_IN_AN_INCH for label in labels]
    room = figure.get_figwidth() - 0.8
    across = len(labels) if sum(widths) <= room else max(1, int(room / max(widths)))
    rows = math.ceil(len(labels) / across)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW * rows)
    place: dict[str, Any] = {"loc": "outside lower center"} if owner is figure else _ABOVE
    _as_text(owner.legend(marks, labels, frameon=False, ncols=across, columnspacing=1.2, **place))
    return rows


def _exact_style(over_dots: bool) -> dict[str, Any]:
    return {"linewidth": 0.9, "linestyle": "-" if over_dots else "--"}


def _key(chart: Chart) -> dict[str, Artist]:
    marks = {
        "dots": Line2D([], [], color=_GREY, marker="o", markersize=3, linestyle=""),
        "band": Patch(color=_GREY, alpha=0.25, linewidth=0),
        "exact": Line2D([], [], color=_GREY, **_exact_style("dots" in chart.key)),
        "practice": Line2D([], [], color=_GREY, marker="^", markersize=4, linestyle=""),
    }
    return {meaning: marks[mark] for mark, meaning in chart.key.items()}


def _key_above(axes: Axes, key: dict[str, Artist]) -> None:
    """In one row, and as a second legend."""
    style: dict[str, Any] = {"fontsize": "small", "frameon": False, "handlelength": 1.4, "columnspacing": 1.2}
    axes.add_artist(Legend(axes, list(key.values()), list(key), ncols=4, **_ABOVE, **style)).set_clip_on(False)


def _as_text(legend: Legend) -> None:
    """Users' names are text, whatever signs they hold."""
    for text in legend.get_texts():
        text.set_parse_math(False)


class _Painter:
    """Draws the panels of one chart, and keeps the first line of each name."""

    def __init__(self, chart: Chart) -> None:
        self.lines: dict[str, Line2D] = {}
        self._strip = chart.strip

    def draw(self, axes: Axes, panel: Panel) -> None:
        for curve in panel.curves:
            self._draw_curve(axes, curve)
        for row, (times, name) in enumerate(reversed(panel.practices)):
            colour = _GREY if name is None else self.lines[name].get_color()
            place: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "gid": "practices"}
            height = np.full(len(times), ROW * (row + 0.7))
            axes.scatter(times, height, s=16, marker="^", color=colour, linewidths=0, **place)
        axes.set_ylabel(LABELS.get(panel.metric, panel.metric), parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        if panel.metric in SHARES:
            axes.set(ylim=(-0.02 - 1.04 * self._strip / (1 - self._strip), 1.02), yticks=np.linspace(0, 1, 6))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        elif panel.metric not in COSTS and self._strip:
            axes.margins(y=0.05 + self._strip / (1 - 2 * self._strip))

    def _draw_curve(self, axes: Axes, curve: MeanCurve) -> None:
        style: dict[str, Any] = {"marker": "o" * curve.marked, "markersize": 3, "linestyle": "-" * (not curve.dotted)}
        if curve.name in self.lines:
            style["color"] = self.lines[curve.name].get_color()
        elif any(line.axes is not axes for line in self.lines.values()):
            style["color"] = f"C{len(self.lines)}"  # a new name in a later panel
        (line,) = axes.plot(curve.time, curve.mean, **style)
        line.set_label(curve.name)
        colour = self.lines.setdefault(curve.name, line).get_color()
        if curve.has_band and curve.barred:
            axes.vlines(curve.time, curve.low, curve.high, color=colour, alpha=0.25, linewidth=4)
        elif curve.has_band:
            axes.fill_between(curve.time, curve.low, curve.high, color=colour, alpha=0.25, linewidth=0)
        if curve.exact:
            style = _exact_style(curve.dotted) | {"color": colour if curve.dotted else "black"}
            axes.add_collection(LineCollection([np.column_stack(curve.exact)], zorder=3, gid="exact", **style))
