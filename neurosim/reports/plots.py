"""Drawing with matplotlib: new figures, a run's chart, and a figure as an image for a page."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any, cast

import matplotlib as mpl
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
from neurosim.reports.charts import Chart, MeanCurve
from neurosim.runs.tables import COSTS, SHARES

_GREY = "0.3"
_LETTERS_IN_AN_INCH = 10
_LEGEND_ROW = 0.22  # inches
_OUTSIDE: dict[str, Any] = {"frameon": False, "columnspacing": 1.2, "loc": "outside lower center"}
_ABOVE: dict[str, Any] = _OUTSIDE | {"loc": "lower center", "bbox_to_anchor": (0.5, 0.98)}
_WIDTH, _LEAST_HEIGHT = 3.8, 3.1  # inches: a phone shows an image at its size; a wider screen enlarges it
_MOST_POINTS_AS_VECTORS = 10_000
_NOT_IN_XML = bytes(set(range(32)) - set(b"\t\n\r"))  # one of these in a name would blank the plot


def new_axes(managed: bool, size: tuple[float, float] = (7, 4.2)) -> Axes:
    return new_figure(managed, *size).add_subplot()


def new_figure(managed: bool, width: float, height: float) -> Figure:
    """A `managed` figure is known to pyplot, so notebooks show it."""
    if not managed:
        return Figure(figsize=(width, height), layout="constrained")
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def data_address(axes: Axes) -> str:
    """SVG, unless the figure has so many points that pixels are smaller. Equal figures give equal bytes."""
    figure = cast(Figure, axes.get_figure(root=True))
    figure.set_size_inches(_WIDTH, max(_LEAST_HEIGHT, _WIDTH * figure.get_figheight() / figure.get_figwidth()))
    points = sum(len(line.get_path()) for panel in figure.axes for line in panel.lines)
    image, as_vectors = io.BytesIO(), points <= _MOST_POINTS_AS_VECTORS
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "neurosim"}), warnings.catch_warnings():
        if as_vectors:
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text, and has more fonts
            figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        else:
            figure.savefig(image, format="png", dpi=240)
    data = image.getvalue().translate(None, _NOT_IN_XML if as_vectors else b"")
    return f"data:image/{'svg+xml' if as_vectors else 'png'};base64,{base64.b64encode(data).decode()}"


def plot_chart(chart: Chart, title: str, axes: Axes | None) -> Axes:
    """On the user's `axes` there is no room for the costs, so the legend gives them, and it stays within."""
    if chart.across:
        return _plot_facets(chart, title)
    labels, key = chart.legend, _key(chart)
    if axes:
        lines, places, rows_above = _draw_panels(chart, [axes]), [axes], int(bool(key))
        for panel in chart.panels[1:]:
            costs = {curve.name: f", {panel.metric} {round(curve.mean[-1], 1):g}" for curve in panel.curves}
            labels = {name: label + costs.get(name, "") for name, label in labels.items()}
        if key:  # in one row, and as a second legend
            second = Legend(axes, list(key.values()), list(key), ncols=4, fontsize="small", handlelength=1.4, **_ABOVE)
            axes.add_artist(second).set_clip_on(False)
        style: dict[str, Any] = {"ncols": 2, "fontsize": "small"} if len(labels) > 6 else {}
        if labels:
            _as_text(axes.legend(lines, labels.values(), loc="best", edgecolor="none", **style))
    else:
        figure = new_figure(True, 7, 4.2 + 1.3 * (below := len(chart.panels) - 1))
        places = list(figure.subplots(1 + below, sharex=True, squeeze=False, height_ratios=[2.6] + [1] * below).flat)
        rows_above = _legend_outside(places[0], _draw_panels(chart, places), list(labels.values()))
        _legend_outside(figure, list(key.values()), list(key))
    for place in places[1:]:
        place.set_ylim(bottom=0)
    if title:
        title = _wrapped(title, places[0].bbox.width / places[0].figure.dpi)
        places[0].set_title(title, pad=8 + 72 * _LEGEND_ROW * rows_above, parse_math=False)
    places[-1].set_xlabel(chart.time_label)
    return places[0]


def _plot_facets(chart: Chart, title: str) -> Axes:
    across, count, key = chart.across, len(chart.panels), _key(chart)
    down, keys = math.ceil(count / across), len(chart.panels[0].title.splitlines())
    figure = new_figure(True, max(7, 0.7 + 2.5 * across), 1.2 + (1.8 + 0.15 * keys) * down)
    places: list[Axes] = list(figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).flat)
    lines = _draw_panels(chart, places)
    for number, (place, panel) in enumerate(zip(places, chart.panels, strict=False)):
        place.set_title(panel.title, fontsize="small", parse_math=False)
        if number % across:
            place.set_ylabel("")
        if number + across >= count:
            place.set_xlabel(chart.time_label)
            place.tick_params(labelbottom=True)
    for place in places[count:]:
        place.remove()
    figure.suptitle("\n".join(filter(None, [_wrapped(title, figure.get_figwidth()), chart.note])), parse_math=False)
    _legend_outside(figure, [*lines, *key.values()], [*chart.legend.values(), *key])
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
    _as_text(owner.legend(marks, labels, ncols=across, **(_OUTSIDE if owner is figure else _ABOVE)))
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


def _as_text(legend: Legend) -> None:
    """Users' names are text, whatever signs they hold."""
    for text in legend.get_texts():
        text.set_parse_math(False)


def _draw_panels(chart: Chart, places: list[Axes]) -> list[Line2D]:
    """Gives the first line of each name in the legend."""
    lines: dict[str, Line2D] = {}
    for axes, panel in zip(places, chart.panels, strict=False):
        for curve in panel.curves:
            _draw_curve(axes, curve, lines)
        for times, name, height in panel.practices:
            colour = _GREY if name is None else lines[name].get_color()
            place: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "gid": "practices"}
            axes.scatter(times, np.full(len(times), height), s=16, marker="^", color=colour, linewidths=0, **place)
        axes.set_ylabel(panel.label, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        if panel.metric in SHARES:
            axes.set(ylim=(-0.02 - 1.04 * chart.strip / (1 - chart.strip), 1.02), yticks=np.linspace(0, 1, 6))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        elif panel.metric not in COSTS and chart.strip:
            axes.margins(y=0.05 + chart.strip / (1 - 2 * chart.strip))
    return [lines[name] for name in chart.legend]


def _draw_curve(axes: Axes, curve: MeanCurve, lines: dict[str, Line2D]) -> None:
    style: dict[str, Any] = {"marker": "o" * curve.marked, "markersize": 3, "linestyle": "-" * (not curve.dotted)}
    if curve.name in lines:
        style["color"] = lines[curve.name].get_color()
    elif any(line.axes is not axes for line in lines.values()):
        style["color"] = f"C{len(lines)}"  # a new name in a later panel
    (line,) = axes.plot(curve.time, curve.mean, **style)
    line.set_label(curve.name)
    colour = lines.setdefault(curve.name, line).get_color()
    if curve.has_band and curve.barred:
        axes.vlines(curve.time, curve.low, curve.high, color=colour, alpha=0.25, linewidth=4)
    elif curve.has_band:
        axes.fill_between(curve.time, curve.low, curve.high, color=colour, alpha=0.25, linewidth=0)
    if curve.exact:
        style = _exact_style(curve.dotted) | {"color": colour if curve.dotted else "black"}
        axes.add_collection(LineCollection([np.column_stack(curve.exact)], zorder=3, gid="exact", **style))
