"""What a plot of a run shows. `plots` draws it with matplotlib, and `svg` for a page."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.plan import NO_SCHEDULE, Plan
from neurosim.io.durations import TICKS, unit_name
from neurosim.reports.wording import shortened
from neurosim.runs.study import Study
from neurosim.runs.tables import COSTS
from neurosim.scenario.schedules.listed import ItemSessions
from neurosim.scenario.schedules.series import Sessions
from neurosim.scenario.sweep import described
from neurosim.theory.curves import exact_curve

Band = Literal["ci", "sd", "quantiles"]

LABELS = {
    "recall": "Recall", "retained": "Share retained", "output": "Mean output", "error": "RMS error",
    "max_error": "Largest error", "firings": "Mean firings", "practices": "Practices per item",
    "backlog": "Items overdue", "minutes": "Minutes so far", "seen": "Items seen",
}  # fmt: skip
ROW = 0.035
"""The share of a panel's height that the practices of one schedule take."""
BANDS = {"ci": "95% interval of the mean", "sd": "spread of runs (± 1 s.d.)", "quantiles": "middle 90% of runs"}
MIDDLE = 0.05, 0.95
"""The quantiles of that band, which take the place of the interval in the summary that is drawn."""
_MOST_MARKED_PROBES = 25
_MOST_DOTS = 80
_MOST_LINES_WITH_THEORY = 8
_MOST_MARKED_PRACTICES = 200
_MOST_LEGEND_ENTRIES = 20
_MOST_ACROSS, _MOST_DOWN = 5, 4


@dataclass(frozen=True)
class MeanCurve:
    """Simulated means and their band. Curves of one name have one colour."""

    name: str
    time: Array
    mean: Array
    low: Array
    high: Array
    exact: tuple[Array, Array] | None

    @property
    def dotted(self) -> bool:
        """Beside an exact curve, the probes are not joined: straight lines would cut across its jumps."""
        return self.exact is not None and len(self.time) <= _MOST_DOTS

    @property
    def marked(self) -> bool:
        return self.dotted or len(self.time) <= _MOST_MARKED_PROBES

    @property
    def has_band(self) -> bool:
        return bool((self.high > self.low).any())

    @property
    def barred(self) -> bool:
        """Whether the band is a bar at each probe."""
        return self.dotted or len(self.time) == 1


@dataclass(frozen=True)
class Panel:
    metric: str
    title: str
    curves: list[MeanCurve] = field(default_factory=list)
    practices: list[tuple[Array, str | None]] = field(default_factory=list)
    """Rows of times, for a strip below the curves. Each has its curve's name, or None if it is that of several."""


@dataclass(frozen=True)
class Chart:
    """A metric with its costs below it, or if `across` is set, so many cells of a sweep in each row."""

    panels: list[Panel]
    band: Band
    time_label: str
    across: int = 0
    note: str = ""

    @property
    def curves(self) -> list[MeanCurve]:
        return [curve for panel in self.panels for curve in panel.curves]

    @property
    def legend(self) -> dict[str, str]:
        """The names of the curves, each as it is shown."""
        names = list(dict.fromkeys(curve.name for curve in self.curves if curve.name != NO_SCHEDULE))
        return {name: shortened(name) for name in names[:_MOST_LEGEND_ENTRIES]}

    @property
    def key(self) -> dict[str, str]:
        """Each kind of mark that is used, with what it means."""
        used = {
            "dots": any(curve.dotted for curve in self.curves) and "simulated",
            "band": any(curve.has_band for curve in self.curves) and BANDS[self.band],
            "exact": any(curve.exact for curve in self.curves) and "exact",
            "practice": any(panel.practices for panel in self.panels) and "practice",
        }
        return {mark: meaning for mark, meaning in used.items() if meaning}

    @property
    def strip(self) -> float:
        """The share of a panel's height that is kept for practices."""
        rows = max(len(panel.practices) for panel in self.panels)
        return ROW * (rows + 0.5) if rows else 0


def chart_of(
    summary: pd.DataFrame, study: Study, metric: str | None = None, band: Band = "ci", facets: bool = True
) -> Chart:
    """A curve for each schedule, layer or item. The cells of a sweep get `facets`, or else a curve each."""
    tables = {str(name): rows for name, rows in summary.groupby("metric", sort=False)}
    metric = metric or next(iter(tables))
    units = summary["time_unit"].unique() if "time_unit" in summary else [study.scenario.time_unit]
    time_label = f"Time ({' or '.join(f'{unit_name(unit)}s' for unit in units)})"
    swept = [key for key in study.sweep if tables[metric][key].nunique() > 1]
    if not (swept and facets):
        costs = [name for name in COSTS if name in tables and tables[name]["mean"].any()]
        metrics = [metric, *(() if metric in COSTS else costs)]
        return Chart([_panel(tables[name], study, name, band, swept) for name in metrics], band, time_label)
    cells = tables[metric].groupby(swept, sort=False)
    labels = list(tables[metric][swept].drop_duplicates().itertuples(index=False, name=None))
    (shown, across), panels = _grid(labels), []
    for label in shown:
        title = "\n".join(shortened(described({key: value})) for key, value in zip(swept, label, strict=True))
        found = label in labels
        panels.append(_panel(cells.get_group(label), study, metric, band, [], title) if found else Panel(metric, title))
    note = f"{len(shown)} of {len(labels):,} cells; `where` chooses others" if len(shown) < len(labels) else ""
    return Chart(panels, band, time_label, across, note)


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


def _panel(rows: pd.DataFrame, study: Study, metric: str, band: Band, swept: list[str], title: str = "") -> Panel:
    keys = [name for name in ("schedule", *swept, "layer", "item") if name in rows]
    groups, whole = rows.groupby(keys, sort=False), keys[-1] not in ("layer", "item")
    schedules = rows["schedule"].nunique()
    with_theory = metric not in COSTS and (groups.ngroups if whole else schedules) <= _MOST_LINES_WITH_THEORY
    curves, practices = [], dict[str, tuple[Array, str | None]]()
    for labels, own in groups:
        parts = [str(label) if key == "schedule" else f"{key} {label}" for key, label in zip(keys, labels, strict=True)]
        name, schedule = ", ".join(parts[1:] if len(parts) > 1 and schedules == 1 else parts), parts[0]
        plan = study.known_plan(study.position({key: own[key].iloc[0] for key in study.sweep})) if with_theory else None
        exact = exact_curve(plan, schedule, metric) if plan and whole and plan.is_random(schedule) else None
        time, mean, sd, low, high = (own[column].to_numpy() for column in ("time", "mean", "sd", "ci_low", "ci_high"))
        low, high = (mean - sd, mean + sd) if band == "sd" else (low, high)
        curves.append(MeanCurve(name, time, mean, low, high, exact))
        if plan and len(times := _practice_times(plan, schedule)):
            practices[name if whole else schedule] = times, name if whole else None
    return Panel(metric, title, curves, list(practices.values()))


def _practice_times(plan: Plan, schedule: str) -> Array:
    """The times to mark. There are none if they are random, or too many to tell apart."""
    timetable = plan.timetables[schedule]
    ticks = np.unique(timetable.ticks) if isinstance(timetable, Sessions | ItemSessions) else np.zeros(0)
    ticks = ticks[ticks <= plan.probes[-1]]
    return np.asarray(ticks[: 0 if len(ticks) > _MOST_MARKED_PRACTICES else None] / TICKS[plan.unit])
