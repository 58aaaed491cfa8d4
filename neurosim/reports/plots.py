"""Plots of a run's summary."""

import math
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from neurosim.description.durations import unit_name
from neurosim.description.scenario import Scenario
from neurosim.description.sweep import described
from neurosim.engine.plan import NO_SCHEDULE
from neurosim.reports.marks import LABELS, Band, Painter, line_keys
from neurosim.runs.study import Study
from neurosim.runs.tables import COSTS

_MOST_LEGEND_ENTRIES = 20
_MOST_ACROSS, _MOST_DOWN = 5, 4
_LONGEST_NAME = 60


def new_axes(managed: bool, size: tuple[float, float] = (7, 4.2)) -> Axes:
    return new_figure(managed, *size).add_subplot()


def new_figure(managed: bool, width: float, height: float) -> Figure:
    """A `managed` figure is known to pyplot, so notebooks show it."""
    if not managed:
        return Figure(figsize=(width, height), layout="constrained")
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def _new_panels(managed: bool, below: int) -> list[Axes]:
    """Axes on a new figure, with lower ones `below`."""
    figure = new_figure(managed, 7, 4.2 + 1.3 * below)
    return list(figure.subplots(1 + below, sharex=True, squeeze=False, height_ratios=[2.6] + [1] * below).flat)


def plot_summary(
    summary: pd.DataFrame,
    study: Study,
    metric: str | None = None,
    band: Band = "ci",
    axes: Axes | None = None,
    managed: bool = True,
    titled: bool = True,
) -> Axes:
    """A line with its band for each schedule, and for each layer or item if the summary has them, with their costs."""
    tables = {str(name): rows for name, rows in summary.groupby("metric", sort=False)}
    metric, painter, title = metric or next(iter(tables)), Painter(study, band), study.scenario.title * titled
    swept = [key for key in study.sweep if tables[metric][key].nunique() > 1]
    if swept and not axes:
        return _plot_facets(tables[metric], swept, painter, metric, title, managed)
    costs = [name for name in COSTS if name in tables and metric not in COSTS]
    panels = [axes] if axes else _new_panels(managed, len(costs))
    painter.draw(panels[0], tables[metric], metric, swept)
    lines, labels = list(painter.lines.values()), list(map(_short, painter.lines))
    for panel, cost in zip(panels[1:], costs, strict=False):
        painter.draw(panel, tables[cost], cost, swept)
        panel.set_ylim(bottom=0)
    for cost in costs if axes else ():
        last = tables[cost].groupby(line_keys(summary, swept), sort=False)["mean"].last()
        if len(last) == len(labels):  # else only some cells measured it
            labels = [f"{label}, {cost} {round(value, 1):g}" for label, value in zip(labels, last, strict=True)]
    if painter.key:
        _key_above(panels[0], painter.key)
    if list(painter.lines) != [NO_SCHEDULE]:
        shown, crowded = slice(_MOST_LEGEND_ENTRIES), len(lines) > 6
        style: dict[str, Any] = {"ncols": 2, "fontsize": "small"} if crowded else {}
        _as_text(panels[0].legend(lines[shown], labels[shown], loc="best", frameon=False, **style))
    if title:
        panels[0].set_title(title, pad=24 if painter.key else None, parse_math=False)
    panels[-1].set_xlabel(_time_label(summary, study.scenario))
    return panels[0]


def _key_above(axes: Axes, key: dict[str, Artist]) -> None:
    style: dict[str, Any] = {"fontsize": "small", "frameon": False, "handlelength": 1.4, "columnspacing": 1.2}
    legend = Legend(
        axes, list(key.values()), list(key), loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=4, **style
    )
    axes.add_artist(legend).set_clip_on(False)


def _as_text(legend: Legend) -> None:
    """Users' names are text, whatever signs they hold."""
    for text in legend.get_texts():
        text.set_parse_math(False)


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def _time_label(rows: pd.DataFrame, scenario: Scenario) -> str:
    units = rows["time_unit"].unique() if "time_unit" in rows else [scenario.time_unit]
    return f"Time ({' or '.join(f'{unit_name(unit)}s' for unit in units)})"


def _spread(values: list[Any], most: int) -> list[Any]:
    return [values[at] for at in np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]


def _plot_facets(
    rows: pd.DataFrame, swept: list[str], painter: Painter, metric: str, title: str, managed: bool
) -> Axes:
    """The first key runs across and the others down; a single key wraps. Of too many values, some are spread out."""
    cells = rows.groupby(swept, sort=False)
    labels = list(rows[swept].drop_duplicates().itertuples(index=False, name=None))
    if len(swept) == 1:
        shown = _spread(labels, _MOST_ACROSS * _MOST_DOWN)
        across = math.ceil(len(shown) / math.ceil(len(shown) / _MOST_ACROSS))
    else:
        firsts = _spread(list(dict.fromkeys(label[0] for label in labels)), _MOST_ACROSS)
        others = _spread(list(dict.fromkeys(label[1:] for label in labels)), _MOST_DOWN)
        shown, across = [(first, *other) for other in others for first in firsts], len(firsts)
    down = math.ceil(len(shown) / across)
    figure = new_figure(managed, max(7, 0.7 + 2.5 * across), 1.4 + (1.8 + 0.15 * len(swept)) * down)
    panels = list(figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).flat)
    for place, (panel, label) in enumerate(zip(panels, shown, strict=False)):
        if label in labels:
            painter.draw(panel, cells.get_group(label), metric, [])
        cell = "\n".join(_short(described({key: value})) for key, value in zip(swept, label, strict=True))
        panel.set_title(cell, fontsize="small", parse_math=False)
        panel.set_ylabel("" if place % across else LABELS[metric])
        if place + across >= len(shown):
            panel.set_xlabel(_time_label(rows, painter.study.scenario))
            panel.tick_params(labelbottom=True)
    for panel in panels[len(shown) :]:
        panel.remove()
    note = f"{len(shown)} of {len(labels):,} cells; `where` chooses others" if len(shown) < len(labels) else ""
    figure.suptitle("\n".join(filter(None, [title, note])), parse_math=False)
    named = [(name, line) for name, line in painter.lines.items() if name != NO_SCHEDULE][:_MOST_LEGEND_ENTRIES]
    if entries := [*named, *painter.key.items()]:
        marks, names = [mark for _, mark in entries], [_short(name) for name, _ in entries]
        _as_text(figure.legend(marks, names, loc="outside lower center", frameon=False, ncols=max(3, across + 1)))
    return cast(Axes, panels[0])
