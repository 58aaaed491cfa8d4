"""Plots of a run's summary."""

from typing import Literal

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from neurosim.description.scenario import Scenario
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


def new_axes(managed: bool) -> Axes:
    return _new_panels(managed, 0)[0]


def _new_panels(managed: bool, below: int) -> list[Axes]:
    """Axes on a new figure, with lower ones `below`. A `managed` figure is known to pyplot, so notebooks show it."""
    size = 7, 4.2 + 1.3 * below
    if managed:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=size, layout="constrained")
    else:
        figure = Figure(figsize=size, layout="constrained")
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
    costs = [name for name in COSTS if name in tables and metric not in COSTS]
    panels = [axes] if axes else _new_panels(managed, len(costs))
    lines = _draw(panels[0], tables[metric], metric, band)
    labels = [str(line.get_label()) for line in lines]
    for panel, cost in zip(panels[1:], costs, strict=False):
        _draw(panel, tables[cost], cost, band)
        panel.set_ylim(bottom=0)
    for cost in costs if axes else ():
        last = tables[cost].loc[tables[cost]["time"] == summary["time"].max(), "mean"]
        labels = [f"{label}, {cost} {round(value, 1):g}" for label, value in zip(labels, last, strict=True)]
    shown = slice(_MOST_LEGEND_ENTRIES)
    legend = panels[0].legend(lines[shown], labels[shown], title=_BANDS[band], title_fontsize="small", frameon=False)
    for text in (*legend.get_texts(), panels[0].set_title(scenario.title, wrap=False)):
        text.set_parse_math(False)  # users' names are text, whatever signs they hold
    panels[-1].set_xlabel(f"Time ({scenario.time_unit}s)")
    return panels[0]


def _draw(axes: Axes, rows: pd.DataFrame, metric: str, band: Band) -> list[Line2D]:
    keys = [name for name in ("schedule", "layer", "item") if name in rows]
    lines, several = [], rows["schedule"].nunique() > 1
    for names, curve in rows.groupby(keys, sort=False):
        mean = curve["mean"]
        low, high = (curve["ci_low"], curve["ci_high"]) if band == "ci" else (mean - curve["sd"], mean + curve["sd"])
        lines += axes.plot(curve["time"], mean, marker="o" if len(curve) <= _MOST_MARKED_PROBES else "", markersize=3)
        axes.fill_between(curve["time"], low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
        parts = [str(name) if key == "schedule" else f"{key} {name}" for key, name in zip(keys, names, strict=True)]
        lines[-1].set_label(", ".join(parts[1:] if len(parts) > 1 and not several else parts))
    axes.set_ylabel(_LABELS[metric])
    if metric in SHARES:
        axes.set_ylim(-0.02, 1.02)
    axes.spines[["top", "right"]].set_visible(False)
    return lines
