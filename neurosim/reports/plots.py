"""Plots of a run's summary."""

import math
from typing import Any, Literal, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from neurosim.description.durations import unit_name
from neurosim.description.scenario import Scenario
from neurosim.description.sweep import described
from neurosim.runs.tables import COSTS, SHARES

Band = Literal["ci", "sd"]

_LABELS = {
    "recall": "Recall", "retained": "Share of neurons retained", "output": "Mean output", "error": "RMS error",
    "max_error": "Largest error", "firings": "Firings per neuron", "practices": "Practices per item",
    "backlog": "Items overdue",
}  # fmt: skip
_BANDS = {"ci": "Band: 95% interval of the mean", "sd": "Band: spread of runs (± 1 s.d.)"}
_MOST_MARKED_PROBES = 25
_MOST_LEGEND_ENTRIES = 15
_MOST_ACROSS, _MOST_DOWN = 5, 4


def new_axes(managed: bool) -> Axes:
    return _new_panels(managed, 0)[0]


def _new_figure(managed: bool, width: float, height: float) -> Figure:
    """A `managed` figure is known to pyplot, so notebooks show it."""
    if not managed:
        return Figure(figsize=(width, height), layout="constrained")
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def _new_panels(managed: bool, below: int) -> list[Axes]:
    """Axes on a new figure, with lower ones `below`."""
    figure = _new_figure(managed, 7, 4.2 + 1.3 * below)
    return list(figure.subplots(1 + below, sharex=True, squeeze=False, height_ratios=[2.6] + [1] * below).flat)


def plot_summary(
    summary: pd.DataFrame,
    scenario: Scenario,
    metric: str | None = None,
    band: Band = "ci",
    axes: Axes | None = None,
    managed: bool = True,
) -> Axes:
    """A line with its band for each schedule, and for each layer or item if the summary has them, with their costs."""
    tables = {str(name): rows for name, rows in summary.groupby("metric", sort=False)}
    metric = metric or next(iter(tables))
    swept = [key for key in scenario.sweep if tables[metric][key].nunique() > 1]
    if swept and not axes:
        return _plot_facets(tables[metric], swept, scenario, metric, band, managed)
    costs = [name for name in COSTS if name in tables and metric not in COSTS]
    panels = [axes] if axes else _new_panels(managed, len(costs))
    lines = _draw(panels[0], tables[metric], metric, band, swept)
    labels = [str(line.get_label()) for line in lines]
    for panel, cost in zip(panels[1:], costs, strict=False):
        _draw(panel, tables[cost], cost, band, swept)
        panel.set_ylim(bottom=0)
    for cost in costs if axes else ():
        last = tables[cost].groupby(_line_keys(summary, swept), sort=False)["mean"].last()
        if len(last) == len(labels):  # else only some cells measured it
            labels = [f"{label}, {cost} {round(value, 1):g}" for label, value in zip(labels, last, strict=True)]
    shown = slice(_MOST_LEGEND_ENTRIES)
    legend = panels[0].legend(lines[shown], labels[shown], title=_BANDS[band], title_fontsize="small", frameon=False)
    for text in (*legend.get_texts(), panels[0].set_title(scenario.title, wrap=False)):
        text.set_parse_math(False)  # users' names are text, whatever signs they hold
    panels[-1].set_xlabel(_time_label(summary, scenario))
    return panels[0]


def _time_label(rows: pd.DataFrame, scenario: Scenario) -> str:
    units = rows["time_unit"].unique() if "time_unit" in rows else [scenario.time_unit]
    return f"Time ({' or '.join(f'{unit_name(unit)}s' for unit in units)})"


def _spread(values: list[Any], most: int) -> list[Any]:
    return [values[at] for at in np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]


def _plot_facets(
    rows: pd.DataFrame, swept: list[str], scenario: Scenario, metric: str, band: Band, managed: bool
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
    figure = _new_figure(managed, max(7, 0.7 + 2.5 * across), 1.4 + (1.8 + 0.15 * len(swept)) * down)
    panels = list(figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).flat)
    legend: dict[str, Line2D] = {}
    for place, (panel, label) in enumerate(zip(panels, shown, strict=False)):
        if label in labels:
            _draw(panel, cells.get_group(label), metric, band, [], legend)
        title = "\n".join(described({key: value}) for key, value in zip(swept, label, strict=True))
        panel.set_title(title, fontsize="small", parse_math=False)
        panel.set_ylabel("" if place % across else _LABELS[metric])
        if place + across >= len(shown):
            panel.set_xlabel(_time_label(rows, scenario))
            panel.tick_params(labelbottom=True)
    for panel in panels[len(shown) :]:
        panel.remove()
    note = f"{len(shown)} of {len(labels):,} cells; `where` chooses others" if len(shown) < len(labels) else ""
    figure.suptitle("\n".join(filter(None, [scenario.title, note])), parse_math=False)
    names = list(legend)[:_MOST_LEGEND_ENTRIES]
    style: dict[str, Any] = {"title": _BANDS[band], "title_fontsize": "small", "frameon": False, "ncols": 5}
    for text in figure.legend([legend[name] for name in names], names, loc="outside lower center", **style).get_texts():
        text.set_parse_math(False)
    return cast(Axes, panels[0])


def _line_keys(rows: pd.DataFrame, swept: list[str]) -> list[str]:
    return [name for name in ("schedule", *swept, "layer", "item") if name in rows]


def _draw(
    axes: Axes, rows: pd.DataFrame, metric: str, band: Band, swept: list[str], like: dict[str, Line2D] | None = None
) -> list[Line2D]:
    """With `like`, a line takes the colour of that of its name there, or else joins them with a new one."""
    keys = _line_keys(rows, swept)
    lines, several = [], rows["schedule"].nunique() > 1
    for names, curve in rows.groupby(keys, sort=False):
        mean = curve["mean"]
        low, high = (curve["ci_low"], curve["ci_high"]) if band == "ci" else (mean - curve["sd"], mean + curve["sd"])
        parts = [str(name) if key == "schedule" else f"{key} {name}" for key, name in zip(keys, names, strict=True)]
        label = ", ".join(parts[1:] if len(parts) > 1 and not several else parts)
        lines += axes.plot(curve["time"], mean, marker="o" if len(curve) <= _MOST_MARKED_PROBES else "", markersize=3)
        lines[-1].set_label(label)
        if like is not None:
            lines[-1].set_color(f"C{list(like).index(label) if label in like else len(like)}")
            like.setdefault(label, lines[-1])
        axes.fill_between(curve["time"], low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    axes.set_ylabel(_LABELS[metric])
    if metric in SHARES:
        axes.set_ylim(-0.02, 1.02)
    axes.spines[["top", "right"]].set_visible(False)
    return lines
