"""Plots of fits and of review logs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, PercentFormatter

from neurosim.reports.console import one_line
from neurosim.reports.plots import new_figure

_SPANS = {
    "0": 0,
    "1 min": 1 / 1440,
    "10 min": 1 / 144,
    "1 h": 1 / 24,
    "1 day": 1,
    "1 wk": 7,
    "1 mo": 30.4,
    "1 yr": 365.25,
}
_FEWEST_IN_A_POINT, _MOST_COLOURS = 10, 10


def _panels(own: Axes | None, rows: int, columns: int, size: tuple[float, float]) -> list[Axes]:
    """The user's `own` axes get the first panel, and the others are left out."""
    panels = [own] if own else list(new_figure(True, *size).subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return panels


def _band(axes: Axes, table: pd.DataFrame, across: str) -> None:
    (line,) = axes.plot(table[across], table["recall"], marker="o", markersize=3)
    axes.fill_between(table[across], table["ci_low"], table["ci_high"], color=line.get_color(), alpha=0.2, linewidth=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))


def _against_the_model(axes: Axes, lowest: float) -> None:
    limits = max(lowest - 0.05, 0), 1.01
    axes.plot(limits, limits, color="0.6", linewidth=1, zorder=0)
    axes.set(xlim=limits, ylim=limits, xlabel="Predicted recall", ylabel="Observed recall", aspect="equal")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))


def _legend_below(axes: Axes, marks: Sequence[Artist], labels: list[str]) -> None:
    legend = axes.legend(marks, labels, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=2, fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)  # a user's names stay text


def _log_time(axes: Axes, days: "pd.Series[float]") -> None:
    if not (len(days) and days.max() > 8 * days.min()):
        axes.xaxis.set_major_formatter("{x:.3g} d")
        return
    axes.set_xscale("symlog", linthresh=1e-4)
    low, high = days.min() / 1.4 if days.min() else -2e-5, 1.4 * days.max()
    shown = {name: span for name, span in _SPANS.items() if low <= span <= high}
    axes.set_xticks(list(shown.values()), list(shown), fontsize="small")
    axes.set_xlim(low, high)
    axes.minorticks_off()


def plot_calibration(tables: dict[str, pd.DataFrame], own: Axes | None) -> Axes:
    (axes,) = _panels(own, 1, 1, (5.2, 5.2))
    tables = {label: table for label, table in tables.items() if len(table)}
    for table in tables.values():
        _band(axes, table, "predicted")
    _against_the_model(axes, min(table[["predicted", "ci_low"]].to_numpy().min() for table in tables.values()))
    _legend_below(axes, axes.lines[:-1], list(tables))
    axes.set_title("Calibration, with 95% bands")
    return axes


def plot_residuals(rows: pd.DataFrame, own: Axes | None) -> Axes:
    left, *others = _panels(own, 1, 2, (9.5, 4.4))
    practices = rows["practice_days"].str.split()
    delays = rows["test_day"] - practices.str[-1].astype(float)
    counts = practices.map(
        lambda own: f"{min(len(own), 6)}{' or more' * (len(own) >= 6)} practice{'s' * (len(own) > 1)}"
    )
    names = (own for _, own in rows.filter(["condition", "experiment", "practices"]).items())
    groups = rows.groupby(next((own for own in names if 1 < own.nunique() <= _MOST_COLOURS), counts).astype(str))
    for _, group in groups:
        left.plot(group["predicted"], group["recall"], "o", markersize=4)
        for right in others:
            right.plot(delays[group.index], 100 * group["residual"], "o", markersize=4)
    _against_the_model(left, rows[["predicted", "recall"]].to_numpy().min())
    _legend_below(left, left.lines[:-1], [one_line(name, 30) for name, _ in groups])
    for right in others:
        right.axhline(0, color="0.6", linewidth=1, zorder=0)
        right.set(xlabel="Time from the last practice to the test", ylabel="Observed less predicted (points)")
        _log_time(right, delays)
    return left


def plot_log(
    curve: pd.DataFrame, by_interval: pd.DataFrame, by_review: pd.DataFrame, workload: pd.DataFrame, own: Axes | None
) -> Axes:
    panels = _panels(own, 2, 2, (10, 7))
    titles = "Forgetting curve, at the first review", "Retention by interval", "Retention by review number"
    for axes, table, title in zip(panels, (curve, by_interval, by_review), titles, strict=False):
        across, shown = table.columns[0], table[table["n"] >= np.minimum(_FEWEST_IN_A_POINT, table["n"].max())]
        _band(axes, shown, across)
        axes.set(title=title, xlabel=across.capitalize(), ylabel="Recall, with its 95% band", ylim=(0, 1.02))
        if across == "interval":
            _log_time(axes, shown[across])
        else:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if own:
        return own
    kinds, axes = ["new", "reviews", "repeats"], panels[-1]
    axes.stackplot(workload["day"], workload[kinds].T, labels=kinds, step="mid", linewidth=0)
    axes.set(title="Workload", xlabel="Day", ylabel="Answers a day")
    axes.legend(frameon=False, loc="best")
    if not pd.api.types.is_numeric_dtype(workload["day"]):
        axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator(), show_offset=False))  # type: ignore[no-untyped-call]
    return panels[0]
