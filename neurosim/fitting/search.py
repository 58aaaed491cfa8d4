"""The search for the best parameters, by damped Fisher scoring, and how well the data determine them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from neurosim.compiled.vectors import Array
from neurosim.fitting.parameters import PARAMETERS, Family, Parameter, Values
from neurosim.runs.statistics import CONFIDENCE

_MOST_STEPS, _LONGEST_STEP = 200, 1.5
_TAILS = 4  # the prior is Student's t, which gives way when a person is far from the preset
_WIDE_PRIOR = 5
_VAGUE = 1.4
"""A parameter whose interval reaches further, in the scale of the search, is not determined: 4 times either way."""


@dataclass(frozen=True)
class Problem:
    """Shares or outcomes, and the chances that a family of memories gives them."""

    family: Family
    predict: Callable[[Values], Array]
    observed: Array
    weights: Array | float
    binomial: bool
    """Whether a row's variance is p(1 − p) over its weight. If not, it is 1 over its weight."""
    prior_scale: float
    nudge: float
    """The step of finite differences."""
    tolerance: float
    """The search stops once it expects to gain less log likelihood than this."""


class BestFit(NamedTuple):
    values: Values
    cost: float
    moving: list[str]
    rivals: list[float]
    """Of a threshold that counts in whole numbers: those that fit about as well."""


def _cost(problem: Problem, chances: Array) -> float:
    observed, chances = problem.observed, chances.astype(np.float64)
    if not problem.binomial:
        return float(np.sum(problem.weights * (chances - observed) ** 2) / 2)
    if observed.dtype == np.bool_:
        return -float(np.sum(problem.weights * np.log(np.where(observed, chances, 1 - chances))))
    return -float(np.sum(problem.weights * (observed * np.log(chances) + (1 - observed) * np.log1p(-chances))))


class _Search:
    """A problem in the scales of the search, where a point has a number for each `moving` parameter."""

    def __init__(self, problem: Problem, start: Values, moving: list[str]) -> None:
        self.problem, self.start, self.moving = problem, start, moving
        self.low = self.point({name: PARAMETERS[name].low for name in moving})
        self.high = self.point({name: PARAMETERS[name].high for name in moving})
        self.centre = self.point(problem.family.values)

    def point(self, values: Values) -> Array:
        return np.array([PARAMETERS[name].to_search(values[name]) for name in self.moving])

    def values(self, point: Array) -> Values:
        return self.start | {name: PARAMETERS[name].from_search(x) for name, x in zip(self.moving, point, strict=True)}

    def evaluate(self, point: Array) -> tuple[Array, float]:
        chances, away = self.problem.predict(self.values(point)), (point - self.centre) / self.problem.prior_scale
        return chances, _cost(self.problem, chances) + (_TAILS + 1) / 2 * float(np.log1p(away**2 / _TAILS).sum())

    def prior_precision(self, point: Array) -> Array:
        return np.asarray((_TAILS + 1) / (_TAILS * self.problem.prior_scale**2 + (point - self.centre) ** 2))

    def slopes(self, point: Array, chances: Array) -> tuple[Array, Array]:
        """The rows' gradients as [parameter, row] and their residuals, both in units of their standard deviations."""
        problem = self.problem
        scale = np.sqrt(problem.weights / (chances * (1 - chances) if problem.binomial else 1))
        slopes = np.empty((len(point), len(chances)))
        for slope, direction, room in zip(slopes, np.eye(len(point)), self.high - point, strict=True):
            nudge = problem.nudge if room > problem.nudge else -problem.nudge
            slope[:] = (problem.predict(self.values(point + nudge * direction)) - chances) * (scale / nudge)
        return slopes, (problem.observed - chances) * scale

    def descend(self) -> BestFit:
        point, damping = np.clip(self.point(self.start), self.low, self.high), 1e-3
        chances, cost = self.evaluate(point)
        for _ in range(_MOST_STEPS if self.moving else 0):
            slopes, residuals = self.slopes(point, chances)
            precision = self.prior_precision(point)
            pull = slopes @ residuals - precision * (point - self.centre)
            loose = ~(((point <= self.low) & (pull < 0)) | ((point >= self.high) & (pull > 0)))
            information, pull = (slopes @ slopes.T + np.diag(precision))[np.ix_(loose, loose)], pull[loose]
            if not loose.any() or pull @ np.linalg.lstsq(information, pull)[0] / 2 < self.problem.tolerance:
                break
            while damping < 1e3:
                step = np.zeros(len(point))
                step[loose] = np.linalg.solve(information + damping * information.max() / 10 * np.eye(len(pull)), pull)
                trial = np.clip(point + step / max(1, np.abs(step).max() / _LONGEST_STEP), self.low, self.high)
                trial_chances, trial_cost = self.evaluate(trial)
                if trial_cost < cost:
                    point, chances, cost, damping = trial, trial_chances, trial_cost, max(damping / 10, 1e-12)
                    break
                damping *= 10
            else:
                break
        return BestFit(self.values(point), cost, self.moving, [])


def search(problem: Problem, starts: list[Values]) -> BestFit:
    """The best of the optima that are reached from `starts`."""
    family = problem.family
    moving = [name for name in family.free if name != "threshold" or not family.steps_with_threshold]
    if family.steps_with_threshold:
        whole = range(max(family.traces.minimum, 1), family.traces.neurons + 1)
        starts = [start | {"threshold": float(threshold)} for threshold in whole for start in starts]
    optima = [_Search(problem, start, moving).descend() for start in starts]
    least = min(optimum.cost for optimum in optima)
    best = next(optimum for optimum in optima if optimum.cost <= least + 10 * problem.tolerance)
    if not family.steps_with_threshold:
        return best
    allowed = _dispersion(problem, best) * stdtrit(_freedom(problem), (1 + CONFIDENCE) / 2) ** 2 / 2
    return best._replace(rivals=[found.values["threshold"] for found in optima if found.cost <= best.cost + allowed])


def _freedom(problem: Problem) -> float:
    return np.inf if problem.binomial else len(problem.observed) - len(problem.family.free)


def _dispersion(problem: Problem, optimum: BestFit) -> float:
    """By how much shares scatter more than their weights say. Counts are never taken to scatter less."""
    if problem.observed.dtype == np.bool_:
        return 1.0
    _, residuals = _Search(problem, optimum.values, []).slopes(np.zeros(0), problem.predict(optimum.values))
    scatter = float(residuals @ residuals) / max(len(residuals) - len(problem.family.free), 1)
    return max(scatter, 1.0 if problem.binomial else 1e-3)


def _margins(place: _Search, optimum: BestFit) -> Array:
    """The half-widths of intervals, in the scales of the search."""
    problem, point = place.problem, place.point(optimum.values)
    slopes, _ = place.slopes(point, problem.predict(optimum.values))
    prior = np.diag(place.prior_precision(point))
    information = variance = slopes @ slopes.T / _dispersion(problem, optimum)
    if problem.observed.dtype == np.bool_:  # weights there say which rows matter, and not how sure they are
        variance = (slopes * problem.weights) @ slopes.T
    inverse = np.linalg.inv(information + prior)
    errors = np.sqrt(np.abs(np.diag(inverse @ (variance + prior) @ inverse)))
    return np.asarray(errors * stdtrit(_freedom(problem), (1 + CONFIDENCE) / 2))


def _interval(parameter: Parameter, value: float, half: float) -> Array:
    position = parameter.to_search(value)
    if parameter.is_on_bound(value) and value <= 1:  # the scale runs off to infinity there, and the value does not
        ends = value + np.array([-half, half]) * (parameter.from_search(position + 1e-6) - value) / 1e-6
    else:
        ends = np.array([parameter.from_search(position + side * min(half, 100)) for side in (-1, 1)])
    return np.asarray(np.clip(ends, parameter.low, parameter.high))


def estimates(problem: Problem, optimum: BestFit) -> pd.DataFrame:
    """For each parameter: its value, its 95% interval, and its status.

    The prior steadies a prediction, but says nothing of this person. So intervals come from a much wider one.
    """
    place = _Search(replace(problem, prior_scale=max(problem.prior_scale, _WIDE_PRIOR)), optimum.values, optimum.moving)
    unaided = place.descend()
    rows = {name: (value, np.nan, np.nan, "fixed") for name, value in optimum.values.items()}
    for name, half in zip(optimum.moving, _margins(place, unaided), strict=True):
        value, (low, high) = optimum.values[name], _interval(PARAMETERS[name], unaided.values[name], half)
        status = (
            "on a bound" if PARAMETERS[name].is_on_bound(value) else "not determined" if half > _VAGUE else "fitted"
        )
        rows[name] = (value, min(low, value), max(high, value), status)
    if optimum.rivals:
        low, high = min(optimum.rivals), max(optimum.rivals)
        rows["threshold"] = (optimum.values["threshold"], low, high, "fitted" if high - low <= 2 else "not determined")
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["value", "ci_low", "ci_high", "status"])
    return table.rename_axis("parameter")


def on_rows(problem: Problem, rows: Array) -> Problem:
    """The same problem with only some of its rows."""
    weights = np.broadcast_to(problem.weights, rows.shape)[rows]
    return replace(
        problem, predict=lambda values: problem.predict(values)[rows], observed=problem.observed[rows], weights=weights
    )
