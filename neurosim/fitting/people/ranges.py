"""The share of some items that a real person will recall, and how far off that may be."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, gammaln

from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array
from neurosim.fitting.parameters import Family, Values
from neurosim.fitting.people.predictor import FIRST_RATE, Predictor, Readings, sampled
from neurosim.fitting.search import LocalOptimum
from neurosim.runs.statistics import CONFIDENCE
from neurosim.scenario.histories import Histories

_STEP = 0.02  # of finite differences
_ROWS_FOR_SLOPES, _READINGS_FOR_SLOPES = 30_000, 300  # in a sample of a long log, at the least
_MORE_FORM = 1.2  # of its variance, which the filter puts a little too low. Set on simulated people
_FORM_OF_A_CLASS = 0.4
"""The sd of what moves a whole class at once, such as a lesson, and so does not average out over its learners."""


class RecallRange(NamedTuple):
    """The share that will be recalled, and the range that holds it 95% of the time."""

    recall: float
    low: float
    high: float

    @property
    def decimals(self) -> int:
        """The fewest with which the ends differ, in per cent."""
        return next((count for count in range(4) if f"{self.low:.{count}%}" != f"{self.high:.{count}%}"), 0)

    def in_words(self, name: str = "95% range: ") -> str:
        recall, low, high = (f"{share:.{self.decimals}%}" for share in self)
        return f"{recall} ({name}{low} to {high})"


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


def threshold_for(recall: float, family: Family, values: Values, histories: Histories, readings: Readings) -> float:
    """The threshold, within a `spread` of the one in `values`, under which the `readings` have that mean recall."""
    thresholds = values["threshold"] + values["spread"] * np.array([1, 0.3, 0, -0.3, -1])
    sets = [values | {"threshold": own} for own in thresholds]
    recalls = Predictor(family, histories, readings).in_order(sets)[:, -len(readings[0]) :].mean(1)
    return float(np.interp(recall, np.maximum.accumulate(recalls), thresholds))


def _slopes(predictor: Predictor, values: Values, readings: Readings) -> Array:
    """Of the mean chance of the readings, in each parameter that moves. Each takes a pass, so a long log is sampled."""
    family, rows, items = predictor.family, predictor.histories, readings[0]
    if not (kept := sampled(rows, _ROWS_FOR_SLOPES)).all():
        sample = rows.where(kept | np.isin(rows.item, items[:: max(1, len(items) // _READINGS_FOR_SLOPES)]))
        own = np.isin(items, sample.item)
        items, ticks = items[own], np.broadcast_to(readings[1], len(own))[own]
        predictor, values = Predictor(family, sample, (items, ticks)), values | {FIRST_RATE: predictor.first_rate}
    scales = {name: family.search(name) for name in family.moving}
    shifted = [values | {name: own.from_search(own.to_search(values[name]) + _STEP)} for name, own in scales.items()]
    chances = predictor.in_order([values, *shifted])[:, -len(items) :]
    return np.asarray((chances[1:] - chances[0]).mean(1) / _STEP)


@serial_blas()
def share_forecast(family: Family, optimum: LocalOptimum, histories: Histories, readings: Readings) -> ShareForecast:
    """With no review between the log's end and each reading."""
    predictor, values, count = Predictor(family, histories, readings), optimum.values, len(readings[0])
    chances, tracked = predictor.track(values)
    if not values.get("form"):  # a real person has form, also where the fit was told to leave it out
        _, tracked = predictor.track(values | {"form": 1.0})
    (from_form, slope), slopes = tracked.count_sums, _slopes(predictor, values, readings)
    from_form = _MORE_FORM * from_form + tracked.count_by_item**2 @ tracked.variance
    from_form += (_FORM_OF_A_CLASS * slope) ** 2 * histories.repeats_count
    from_parameters = float(slopes @ optimum.covariance @ slopes)
    return ShareForecast(chances[predictor.asked], from_form / count**2, from_parameters, slope / count)
