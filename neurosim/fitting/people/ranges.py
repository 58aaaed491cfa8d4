"""The share of some items that a real person will recall, and how far off that may be."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, gammaln

from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array
from neurosim.fitting.parameters import Family, Values
from neurosim.fitting.people.predictor import Predictor, first_view_rate
from neurosim.fitting.search import LocalOptimum
from neurosim.runs.statistics import CONFIDENCE
from neurosim.scenario.histories import Histories

_STEP = 0.02  # of finite differences
_FORM_OF_A_CLASS = 0.4
"""The sd of what moves a whole class at once, such as a lesson, and so does not average out over its learners."""


class RecallRange(NamedTuple):
    """The share that will be recalled, and the range that holds it 95% of the time."""

    recall: float
    low: float
    high: float


class ShareForecast(NamedTuple):
    """The `chances` of some readings, and the variance that form and the parameters each give their mean."""

    chances: Array
    from_form: float
    from_parameters: float
    slope: float
    """Of the mean, in the margin."""

    def range(self) -> RecallRange:
        """From the beta-binomial distribution with the mean and the variance of the count of passes."""
        count, mean = len(self.chances), float(self.chances.mean())
        variance = self.from_form + self.from_parameters + self.chances @ (1 - self.chances) / count**2
        passes = np.arange(count + 1)
        correlation = (count * variance / (mean * (1 - mean)) - 1) / max(count - 1, 1)
        size = 1 / np.clip(correlation, 1e-7, 0.9) - 1
        logs = betaln(passes + size * mean, count - passes + size * (1 - mean))
        logs -= gammaln(passes + 1) + gammaln(count - passes + 1)
        below = np.cumsum(np.exp(logs - logs.max()))
        low, high = below.searchsorted(below[-1] * (1 + CONFIDENCE * np.array([-1, 1])) / 2) / count
        return RecallRange(mean, min(float(low), mean), max(float(high), mean))


def with_readings(histories: Histories, items: Array, ticks: Array | int) -> tuple[Histories, Array]:
    """One more row, without an outcome, for each of the `items`, which are in order. Also says which rows those are."""
    ends = histories.item.searchsorted(items, "right")
    silent = np.zeros(len(histories), np.bool_) if histories.silent is None else histories.silent
    rows = replace(histories, silent=silent).inserted(ends, item=items, tick=ticks, silent=True)
    return rows, np.insert(np.zeros(len(histories), np.bool_), ends, True)


def threshold_for(
    recall: float, family: Family, values: Values, histories: Histories, items: Array, tick: int
) -> float:
    """The threshold, within a `spread` of the one in `values`, under which the `items` have that mean recall."""
    rows, asked = with_readings(histories, items, tick)
    predictor = Predictor(family, rows, first_view_rate(histories), asked)
    thresholds = values["threshold"] + values["spread"] * np.array([1, 0.3, 0, -0.3, -1])
    recalls = predictor.in_order([values | {"threshold": own} for own in thresholds])[:, -len(items) :].mean(1)
    return float(np.interp(recall, np.maximum.accumulate(recalls), thresholds))


@serial_blas()
def share_forecast(
    family: Family, optimum: LocalOptimum, histories: Histories, items: Array, ticks: Array | int
) -> ShareForecast:
    """Of each of the `items` at its tick, with no review between the log's end and then."""
    rows, asked = with_readings(histories, items, ticks)
    predictor, values, count = Predictor(family, rows, first_view_rate(histories), asked), optimum.values, len(items)
    # A real person has form, also where the fit was told to leave it out.
    tracked = predictor.track(values | {"form": values.get("form") or 1.0})
    scales = {name: family.search(name) for name in family.moving}
    shifted = [values | {name: own.from_search(own.to_search(values[name]) + _STEP)} for name, own in scales.items()]
    chances = predictor.in_order([values, *shifted])[:, -count:]
    slopes = (chances[1:] - chances[0]).mean(1) / _STEP
    from_parameters = float(slopes @ optimum.covariance @ slopes)
    from_form = tracked.variance + (_FORM_OF_A_CLASS * tracked.slope) ** 2 * histories.repeats_count
    return ShareForecast(chances[0].copy(), from_form / count**2, from_parameters, tracked.slope / count)
