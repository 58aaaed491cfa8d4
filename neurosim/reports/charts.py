"""What a plot of a run shows. `plots` draws it with matplotlib, and `svg` for a page."""

import math
from typing import Any, Literal

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.plan import NO_SCHEDULE, Plan
from neurosim.io.durations import TICKS, unit_name
from neurosim.reports.console import one_line
from neurosim.runs.study import Study
from neurosim.runs.tables import COSTS
from neurosim.scenario.schedules.listed import ItemSessions
from neurosim.scenario.schedules.series import Sessions
from neurosim.scenario.sweep import described
from neurosim.theory.curves import exact_curve

Band = Literal["ci", "sd", "quantiles"]

_LABELS = {
    "recall": "Recall", "retained": "Share retained", "output": "Mean output", "error": "RMS error",
    "max_error": "Largest error", "firings": "Mean firings", "practices": "Practices per item",
    "backlog": "Items overdue", "minutes": "Minutes so far", "seen": "Items seen",
}  # fmt: skip
BANDS = {"ci": "95% interval of the mean", "sd": "spread of runs (± 1 s.d.)", "quantiles": "middle 90% of runs"}
MIDDLE = 0.05, 0.95
"""The quantiles of that band, which take the place of the interval in the summary that is drawn."""
_ROW = 0.035  # the share of a panel's height that the practices of one schedule take
_MOST_MARKED_PROBES = 25
_MOST_DOTS = 80
_MOST_LINES_WITH_THEORY = 8
_MOST_MARKED_PRACTICES = 200
_MOST_LEGEND_ENTRIES = 20
_MOST_ACROSS, _MOST_DOWN = 5, 4


class MeanCurve:
    """Simulated means and their band. Curves of one name have one colour."""

    def __init__(self, name: str, rows: pd.DataFrame, band: Band, exact: tuple[Array, Array] | None) -> None:
        columns: list[Array] = [rows[key].to_numpy() for key in ("time", "mean", "sd", "ci_low", "ci_high")]
        time, mean, sd, low, high = columns
        self.name, self.time, self.mean, self.exact = name, time, mean, exact
        self.low, self.high = (mean - sd, mean + sd) if band == "sd" else (low, high)
        self.has_band = bool((self.high > self.low).any())
        # Beside an exact curve, the probes are not joined: straight lines would cut across its jumps.
        self.dotted = exact is not None and len(time) <= _MOST_DOTS
        self.marked = self.dotted or len(time) <= _MOST_MARKED_PROBES
        self.barred = self.dotted or len(time) == 1  # whether the band is a bar at each probe


class Panel:
    """A curve for each schedule, layer or item, and for each value of the `swept` keys."""

    def __init__(self, rows: pd.DataFrame, study: Study, metric: str, band: Band, swept: list[str], title: str) -> None:
        self.metric, self.label, self.title = metric, _LABELS.get(metric, metric), title
        keys = [name for name in ("schedule", *swept, "layer", "item") if name in rows]
        groups, whole = rows.groupby(keys, sort=False), keys[-1] not in ("layer", "item")
        schedules = rows["schedule"].nunique()
        theory = metric not in COSTS and (groups.ngroups if whole else schedules) <= _MOST_LINES_WITH_THEORY
        self.curves, strip = list[MeanCurve](), dict[str, tuple[Array, str | None]]()
        for labels, own in groups:
            schedule, parts = str(labels[0]), [f"{key} {label}" for key, label in zip(keys, labels, strict=True)][1:]
            name = ", ".join(parts if parts and schedules == 1 else [schedule, *parts])
            plan = study.known_plan(study.position({key: own[key].iloc[0] for key in study.sweep})) if theory else None
            exact = exact_curve(plan, schedule, metric) if plan and whole and plan.is_random(schedule) else None
            self.curves.append(MeanCurve(name, own, band, exact))
            if plan and len(times := _practice_times(plan, schedule)):
                strip[name if whole else schedule] = times, name if whole else None
        self.practices = [(*marks, _ROW * (row + 0.7)) for row, marks in enumerate(reversed(strip.values()))]
        """Rows of times below the curves, each with its curve's name, or None if it is of several, and its height."""


class Chart:
    """A metric with its costs below it. The cells of a sweep get `facets`, so many `across`, or else a curve each."""

    def __init__(
        self, summary: pd.DataFrame, study: Study, metric: str | None = None, band: Band = "ci", facets: bool = True
    ) -> None:
        tables = {str(name): rows for name, rows in summary.groupby("metric", sort=False)}
        rows = tables[metric := metric or next(iter(tables))]
        units = summary["time_unit"].unique() if "time_unit" in summary else [study.scenario.time_unit]
        self.time_label = f"Time ({' or '.join(f'{unit_name(unit)}s' for unit in units)})"
        swept = [key for key in study.sweep if rows[key].nunique() > 1]
        self.panels, self.across, self.note = list[Panel](), 0, ""
        if swept and facets:
            labels = list(rows[swept].drop_duplicates().itertuples(index=False, name=None))
            (shown, self.across), cells = _grid(labels), rows.groupby(swept, sort=False)
            for label in shown:
                title = "\n".join(one_line(described({key: value})) for key, value in zip(swept, label, strict=True))
                own = cells.get_group(label) if label in labels else rows[:0]
                self.panels.append(Panel(own, study, metric, band, [], title))
            if len(shown) < len(labels):
                self.note = f"{len(shown)} of {len(labels):,} cells; `where` chooses others"
        else:
            costs = [name for name in COSTS if metric not in COSTS and name in tables and tables[name]["mean"].any()]
            self.panels = [Panel(tables[name], study, name, band, swept, "") for name in (metric, *costs)]
        self.curves = [curve for panel in self.panels for curve in panel.curves]
        self.names = list(dict.fromkeys(curve.name for curve in self.curves))
        listed = [name for name in self.names if name != NO_SCHEDULE][:_MOST_LEGEND_ENTRIES]
        self.legend = {name: one_line(name) for name in listed}
        practices = max(len(panel.practices) for panel in self.panels)
        self.strip = _ROW * (practices + 0.5) if practices else 0
        """The share of a panel's height that is kept for practices."""
        used = {
            "dots": any(curve.dotted for curve in self.curves) and "simulated",
            "band": any(curve.has_band for curve in self.curves) and BANDS[band],
            "exact": any(curve.exact for curve in self.curves) and "exact",
            "practice": practices > 0 and "practice",
        }
        self.key = {mark: meaning for mark, meaning in used.items() if meaning}
        """Each kind of mark that is used, with what it means."""


def _grid(labels: list[tuple[Any, ...]]) -> tuple[list[tuple[Any, ...]], int]:
    """The first key runs across and the others down; a single key wraps. Of too many values, some are spread out."""
    if len(labels[0]) == 1:
        shown = _spread(labels, _MOST_ACROSS * _MOST_DOWN)
        return shown, math.ceil(len(shown) / math.ceil(len(shown) / _MOST_ACROSS))
    firsts = _spread(list(dict.fromkeys(label[0] for label in labels)), _MOST_ACROSS)
    others = _spread(list(dict.fromkeys(label[1:] for label in labels)), _MOST_DOWN)
    return [(first, *other) for other in others for first in firsts], len(firsts)


def _spread(values: list[Any], most: int) -> list[Any]:
    return [values[at] for at in np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]


def _practice_times(plan: Plan, schedule: str) -> Array:
    """The times to mark. There are none if they are random, or too many to tell apart."""
    timetable = plan.timetables[schedule]
    ticks = np.unique(timetable.ticks) if isinstance(timetable, Sessions | ItemSessions) else np.zeros(0)
    ticks = ticks[ticks <= plan.probes[-1]]
    return np.asarray(ticks[: 0 if len(ticks) > _MOST_MARKED_PRACTICES else None] / TICKS[plan.unit])
