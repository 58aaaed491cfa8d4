"""A run's chart, laid out for `chart.html`.

Every stored run has a report, and matplotlib would take longer to load and to draw than many runs take. Places are in
percent of a panel, so it fills any screen while its text keeps its size.
"""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.reports.charts import Chart, MeanCurve, Panel
from neurosim.runs.tables import COSTS, SHARES

# Matplotlib's, so that a report and `plot` agree.
_COLOURS = "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #7f7f7f #bcbd22 #17becf".split()  # noqa: SIM905
_MOST_STRETCHES = 500  # of a line, about one for each two pixels
_MARGIN = 2  # percent


class _Axis:
    """Puts the range of some values at the percentages from `start` to `stop`."""

    def __init__(self, values: list[Array], start: float, stop: float) -> None:
        known = np.concatenate([[], *values])
        known = known[np.isfinite(known)]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
        if high - low <= max(1e-6 * abs(high), 1e-300):  # flat, but for rounding
            low, high = (low - abs(low) / 10, high + abs(high) / 10) if abs(high) > 1e-290 else (0, 1)
        self.low, self.high, self.start, self.stop = low, high, start, stop

    def __call__(self, values: Array) -> list[float]:
        share = np.clip((values / 2 - self.low / 2) / (self.high / 2 - self.low / 2), 0, 1)  # halves cannot overflow
        return list((self.start + share * (self.stop - self.start)).round(2).tolist())

    def ticks(self, most: int, form: str = ",.12g") -> list[tuple[float, str]]:
        """Round values, each as its place and its text."""
        rough = self.high / most - self.low / most
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= rough * (1 - 1e-9))
        values = step * np.arange(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return list(zip(self(values), (format(value, form) for value in values), strict=True))


def laid_out(chart: Chart) -> dict[str, Any]:
    colours: dict[str | None, str] = {None: "currentColor", **dict(zip(chart.names, cycle(_COLOURS)))}
    times = [curve.time for curve in chart.curves] + [row for panel in chart.panels for row, *_ in panel.practices]
    across = _Axis(times, _MARGIN, 100 - _MARGIN)
    ups = {metric: _upward(chart, metric) for metric in {panel.metric for panel in chart.panels}}
    panels = [_panel(panel, across, ups[panel.metric]) for panel in chart.panels]
    return vars(chart) | {"colours": colours, "ticks": across.ticks(4 if chart.across else 7), "panels": panels}


def _upward(chart: Chart, metric: str) -> _Axis:
    """All panels of a metric share it."""
    curves = [curve for panel in chart.panels if panel.metric == metric for curve in panel.curves]
    values = [part for curve in curves for part in (curve.mean, curve.low, curve.high)]
    if metric in COSTS:
        return _Axis([np.zeros(1), *values], 100, _MARGIN)
    return _Axis([np.array([0, 1])] if metric in SHARES else values, 100 * (1 - chart.strip) - _MARGIN, _MARGIN)


def _panel(panel: Panel, across: _Axis, up: _Axis) -> dict[str, Any]:
    return vars(panel) | {
        "ticks": up.ticks(5, ".0%") if panel.metric in SHARES else up.ticks(3 if panel.metric in COSTS else 6, ".8g"),
        "curves": [_curve(curve, across, up) for curve in panel.curves],
        "practices": [(across(times), name, round(100 - 100 * height, 2)) for times, name, height in panel.practices],
    }


def _curve(curve: MeanCurve, across: _Axis, up: _Axis) -> dict[str, Any]:
    def points(time: Array, values: Array) -> list[tuple[float, float]]:
        kept = _telling(values)
        return list(zip(across(time[kept]), up(values[kept]), strict=True))

    means = points(curve.time, curve.mean)
    low, high = (points(curve.time, ends) if curve.has_band else [] for ends in (curve.low, curve.high))
    paths = {
        "band": "" if curve.barred else _path(low + high[::-1]),
        "bars": "".join(map(_path, zip(low, high, strict=False))) if curve.barred else "",
        "line": "" if curve.dotted else _path(means),
        "exact" if curve.dotted else "exact dashed": _path(points(*curve.exact)) if curve.exact else "",
    }
    return {"name": curve.name, "dots": means if curve.marked else [], "paths": paths}


def _path(points: Sequence[tuple[float, float]]) -> str:
    return "M" + " ".join(f"{x:g},{y:g}" for x, y in points) if points else ""


def _telling(values: Array) -> Array:
    """The positions of the finite values. Of more than a screen can show, the least and the most of each stretch."""
    finite = np.flatnonzero(np.isfinite(values))
    if len(finite) <= 2 * _MOST_STRETCHES:
        return finite
    length = math.ceil(len(finite) / _MOST_STRETCHES)
    stretches = np.pad(finite, (0, -len(finite) % length), "edge").reshape(-1, length)
    ends = np.column_stack([values[stretches].argmin(1), values[stretches].argmax(1)])
    return np.union1d(np.take_along_axis(stretches, ends, 1), finite[[0, -1]])
