"""Plots of a run's summary."""

from typing import Literal

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurosim.runs.tables import SHARES

Band = Literal["ci", "sd"]

_LABELS = {
    "recall": "Recall", "retained": "Share of neurons retained", "output": "Mean output", "error": "RMS error",
    "max_error": "Largest error", "firings": "Firings per neuron", "practices": "Practices per item",
}  # fmt: skip
_BANDS = {"ci": "Band: 95% interval of the mean", "sd": "Band: spread of runs (± 1 s.d.)"}
_MOST_MARKED_PROBES = 25
_MOST_LEGEND_ENTRIES = 15


def new_axes(managed: bool) -> Axes:
    """Axes on a figure of their own. A `managed` one is known to pyplot, so it shows in notebooks and windows."""
    if not managed:
        return Figure(figsize=(7, 4.2), layout="constrained").subplots()
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(7, 4.2), layout="constrained")[1]


def plot_summary(axes: Axes, summary: pd.DataFrame, metric: str, band: Band, unit: str, title: str) -> Axes:
    """A line with its band for each schedule, and for each layer or item if the summary has them."""
    rows = summary[summary["metric"] == metric]
    keys = [name for name in ("schedule", "layer", "item") if name in rows]
    lines, labels = [], []
    for names, curve in rows.groupby(keys, sort=False):
        mean = curve["mean"]
        low, high = (curve["ci_low"], curve["ci_high"]) if band == "ci" else (mean - curve["sd"], mean + curve["sd"])
        lines += axes.plot(curve["time"], mean, marker="o" if len(curve) <= _MOST_MARKED_PROBES else "", markersize=3)
        axes.fill_between(curve["time"], low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
        parts = [str(name) if key == "schedule" else f"{key} {name}" for key, name in zip(keys, names, strict=True)]
        labels.append(", ".join(parts[1:] if len(parts) > 1 and rows["schedule"].nunique() == 1 else parts))
        lines[-1].set_label(labels[-1])
    shown = slice(_MOST_LEGEND_ENTRIES)
    legend = axes.legend(lines[shown], labels[shown], title=_BANDS[band], title_fontsize="small", frameon=False)
    for text in (*legend.get_texts(), axes.set_title(title, wrap=False)):
        text.set_parse_math(False)  # users' names are text, whatever signs they hold
    axes.set(xlabel=f"Time ({unit}s)", ylabel=_LABELS[metric])
    if metric in SHARES:
        axes.set_ylim(-0.02, 1.02)
    axes.spines[["top", "right"]].set_visible(False)
    return axes
