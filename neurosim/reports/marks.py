"""What a plot of a run draws in one panel: the simulated means, their band, the exact curve and the practices."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from neurosim.compiled.vectors import Array
from neurosim.description.durations import TICKS
from neurosim.description.listed import ItemSessions
from neurosim.description.schedules import Sessions
from neurosim.engine.plan import Plan
from neurosim.runs.study import Study
from neurosim.runs.tables import COSTS, SHARES
from neurosim.theory.curves import exact_curve

Band = Literal["ci", "sd"]

LABELS = {
    "recall": "Recall", "retained": "Neurons retained", "output": "Mean output", "error": "RMS error",
    "max_error": "Largest error", "firings": "Firings per neuron", "practices": "Practices per item",
    "backlog": "Items overdue",
}  # fmt: skip
_BANDS = {"ci": "95% interval of the mean", "sd": "spread of runs (± 1 s.d.)"}
_MOST_MARKED_PROBES = 25
_MOST_DOTS = 80
_MOST_LINES_WITH_THEORY = 8
_MOST_MARKED_PRACTICES = 200
_ROW = 0.035  # of the panel's height, for the practices of one schedule
_GREY = "0.3"


class Painter:
    """Draws the panels of one figure. Lines of one name get one colour, and `key` explains each kind of mark used."""

    def __init__(self, study: Study, band: Band) -> None:
        self.study, self.band = study, band
        self.lines: dict[str, Line2D] = {}
        self._key: dict[str, Artist] = {}
        self._rows_of_practices = 0

    @property
    def key(self) -> dict[str, Artist]:
        order = ["simulated", _BANDS[self.band], "exact", "practice"]
        return {name: self._key[name] for name in order if name in self._key}

    def draw(self, axes: Axes, rows: pd.DataFrame, metric: str, swept: list[str]) -> None:
        """A line for each schedule, each value of the `swept` keys, and each layer or item."""
        keys, several = line_keys(rows, swept), rows["schedule"].nunique() > 1
        curves, whole = rows.groupby(keys, sort=False), keys[-1] not in ("layer", "item")
        with_theory = (
            metric not in COSTS and (curves.ngroups if whole else rows["schedule"].nunique()) <= _MOST_LINES_WITH_THEORY
        )
        practices: dict[object, tuple[Array, object]] = {}
        for names, curve in curves:
            parts = [str(name) if key == "schedule" else f"{key} {name}" for key, name in zip(keys, names, strict=True)]
            label, schedule = ", ".join(parts[1:] if len(parts) > 1 and not several else parts), str(names[0])
            plan = self._plan(curve) if with_theory else None
            exact = exact_curve(plan, schedule, metric) if plan and whole and plan.is_random(schedule) else None
            line = self._simulated(axes, curve, label, dotted=exact is not None and len(curve) <= _MOST_DOTS)
            if plan and exact:
                self._exact(axes, exact[0] / TICKS[plan.unit], exact[1], line)
            if plan and len(times := _practice_times(plan, schedule)):
                practices[names if whole else schedule] = times, line.get_color() if whole else _GREY
        axes.set_ylabel(LABELS[metric])
        axes.spines[["top", "right"]].set_visible(False)
        if metric in SHARES:
            axes.set_ylim(-0.02, 1.02)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        self._mark_practices(axes, list(practices.values())[:_MOST_LINES_WITH_THEORY], metric)

    def _plan(self, curve: pd.DataFrame) -> Plan | None:
        return self.study.known_plan(self.study.position({key: curve[key].iloc[0] for key in self.study.sweep}))

    def _simulated(self, axes: Axes, curve: pd.DataFrame, label: str, dotted: bool) -> Line2D:
        """Beside an exact curve, the probes are not joined: straight lines would cut across its jumps."""
        time, mean, sd, low, high = (curve[name].to_numpy() for name in ("time", "mean", "sd", "ci_low", "ci_high"))
        low, high = (low, high) if self.band == "ci" else (mean - sd, mean + sd)
        marker = "o" if dotted or len(curve) <= _MOST_MARKED_PROBES else ""
        colour = self.lines[label].get_color() if label in self.lines else None
        (line,) = axes.plot(time, mean, marker=marker, markersize=3, linestyle="" if dotted else "-", color=colour)
        if label not in self.lines and any(other.axes is not axes for other in self.lines.values()):
            line.set_color(f"C{len(self.lines)}")  # a new name in a later panel
        line.set_label(label)
        self.lines.setdefault(label, line)
        if (high > low).any():
            self._key[_BANDS[self.band]] = Patch(color=_GREY, alpha=0.25, linewidth=0)
            if dotted or len(curve) == 1:
                axes.vlines(time, low, high, color=line.get_color(), alpha=0.25, linewidth=4)
            else:
                axes.fill_between(time, low, high, color=line.get_color(), alpha=0.25, linewidth=0)
        if dotted:
            self._key["simulated"] = Line2D([], [], color=_GREY, marker="o", markersize=3, linestyle="")
        return line

    def _exact(self, axes: Axes, times: Array, values: Array, simulated: Line2D) -> None:
        over_dots = simulated.get_linestyle() == "None"
        style: dict[str, Any] = {"linewidth": 0.9, "linestyle": "-" if over_dots else "--"}
        colour, points = simulated.get_color() if over_dots else "black", np.column_stack([times, values])
        axes.add_collection(LineCollection([points], color=colour, zorder=3, gid="exact", **style))
        self._key["exact"] = Line2D([], [], color=_GREY, **style)

    def _mark_practices(self, axes: Axes, practices: list[tuple[Array, object]], metric: str) -> None:
        """A row of marks for each schedule, in a strip below the curves."""
        for row, (times, colour) in enumerate(reversed(practices)):
            height = np.full(len(times), _ROW * (row + 0.7))
            place: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "gid": "practices"}
            axes.scatter(times, height, s=16, marker="^", color=colour, linewidths=0, **place)
            self._key["practice"] = Line2D([], [], color=_GREY, marker="^", markersize=4, linestyle="")
        self._rows_of_practices = max(self._rows_of_practices, len(practices))  # panels may share their axes
        if metric in COSTS or not self._rows_of_practices:
            return
        strip = _ROW * (self._rows_of_practices + 0.5)
        if metric in SHARES:
            axes.set_ylim(bottom=-0.02 - 1.04 * strip / (1 - strip))
            axes.set_yticks(np.linspace(0, 1, 6))
        else:
            axes.margins(y=0.05 + strip / (1 - 2 * strip))


def line_keys(rows: pd.DataFrame, swept: list[str]) -> list[str]:
    return [name for name in ("schedule", *swept, "layer", "item") if name in rows]


def _practice_times(plan: Plan, schedule: str) -> Array:
    """None are given where they are random, or too many to tell apart."""
    timetable = plan.timetables[schedule]
    ticks = np.unique(timetable.ticks) if isinstance(timetable, Sessions | ItemSessions) else np.zeros(0)
    ticks = ticks[ticks <= plan.probes[-1]]
    return np.asarray(ticks[: 0 if len(ticks) > _MOST_MARKED_PRACTICES else None] / TICKS[plan.unit])
