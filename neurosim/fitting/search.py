"""The search for the best parameters, by damped Fisher scoring."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array
from neurosim.fitting.parameters import PARAMETERS, Family, Values

_MOST_STEPS, _MOST_TRIALS, _LONGEST_STEP = 200, 10, 1.5
_TAILS = 4  # the prior is Student's t, which gives way when a person is far from the preset
_NEAR = 10  # over a step that gains less log likelihood than this, the cost is close to a parabola


@dataclass(frozen=True)
class Problem:
    """Shares or outcomes, and the chances that a family of memories gives them."""

    family: Family
    predict: Callable[[Values], Array]
    observed: Array
    weights: Array
    binomial: bool
    """Whether a row's variance is p(1 − p) over its weight. If not, it is 1 over its weight."""
    prior_scale: float
    nudge: float
    """The step of finite differences."""
    tolerance: float
    """A step that expects to gain less log likelihood than this is the last."""
    threads: int = 1
    """More help only if `predict` releases the GIL."""

    @property
    def has_outcomes(self) -> bool:
        """Whether a row is one pass or fail, and not a share."""
        return bool(self.observed.dtype == np.bool_)

    def misfit(self, chances: Array) -> float:
        """The negative log likelihood."""
        observed = self.observed
        if not self.binomial:
            return float(self.weights @ (chances - observed) ** 2 / 2)
        if self.has_outcomes:
            return -float(self.weights @ np.log(np.where(observed, chances, 1 - chances), dtype=np.float64))
        return -float(self.weights @ (observed * np.log(chances) + (1 - observed) * np.log1p(-chances)))

    def scale(self, chances: Array) -> Array:
        """One over each row's standard deviation."""
        return np.sqrt(self.weights / (chances * (1 - chances) if self.binomial else 1))

    def on_rows(self, rows: Array) -> Self:
        def predict(values: Values) -> Array:
            return np.asarray(self.predict(values)[rows])

        return replace(self, predict=predict, observed=self.observed[rows], weights=self.weights[rows])


class Optimum(NamedTuple):
    values: Values
    cost: float


class Place(NamedTuple):
    """A point in the scales of the search, the chances that it gives the rows, and its cost with the prior's."""

    point: Array
    chances: Array
    cost: float


class Slopes(NamedTuple):
    """The rows' gradients at a `place`, as [parameter, row], times the `scale` of each row."""

    place: Place
    rows: Array
    scale: Array

    def pull(self, observed: Array, chances: Array) -> Array:
        return np.asarray(self.rows @ (self.scale * (observed - chances)))


class Landscape:
    """The cost of a problem over points that have a number for each `moving` parameter. The rest stay as `held`."""

    def __init__(self, problem: Problem, held: Values, moving: list[str]) -> None:
        self.problem, self.held, self.moving = problem, held, moving
        self.low = self.point({name: PARAMETERS[name].low for name in moving})
        self.high = self.point({name: PARAMETERS[name].high for name in moving})
        self.centre = self.point(problem.family.values)

    def point(self, values: Values) -> Array:
        return np.array([PARAMETERS[name].to_search(values[name]) for name in self.moving])

    def values(self, point: Array) -> Values:
        return self.held | {name: PARAMETERS[name].from_search(x) for name, x in zip(self.moving, point, strict=True)}

    def at(self, point: Array) -> Place:
        """The nearest place within the bounds."""
        point = np.clip(point, self.low, self.high)
        chances, away = self.problem.predict(self.values(point)), (point - self.centre) / self.problem.prior_scale
        prior = (_TAILS + 1) / 2 * float(np.log1p(away**2 / _TAILS).sum())
        return Place(point, chances, self.problem.misfit(chances) + prior)

    def prior_precision(self, point: Array) -> Array:
        return np.asarray((_TAILS + 1) / (_TAILS * self.problem.prior_scale**2 + (point - self.centre) ** 2))

    def slopes(self, place: Place, pinned: int | None = None) -> Slopes:
        problem, (point, chances, _) = self.problem, place
        rows, scale = np.zeros((len(point), len(chances))), problem.scale(chances)

        def fill(axis: int) -> None:
            nudge = problem.nudge if point[axis] + problem.nudge < self.high[axis] else -problem.nudge
            nudged = problem.predict(self.values(point + nudge * (np.arange(len(point)) == axis)))
            np.multiply((nudged - chances) / nudge, scale, out=rows[axis])

        with ThreadPoolExecutor(problem.threads) as pool:
            list((pool.map if problem.threads > 1 else map)(fill, set(range(len(point))) - {pinned}))
        return Slopes(place, rows, scale)

    def descend(self, place: Place, pinned: int | None = None) -> tuple[Place, Slopes]:
        """The lowest place that is reached without moving along the axis `pinned`, and the last slopes on the way."""
        damping, observed, earlier = 0.0, self.problem.observed, None
        for _ in range(_MOST_STEPS):
            point, slopes = place.point, self.slopes(place, pinned)
            pull, precision = slopes.pull(observed, place.chances), self.prior_precision(point)
            curvature = slopes.rows @ slopes.rows.T + np.diag(precision)
            if earlier and earlier.place.cost < place.cost + _NEAR:
                missed = earlier.pull(observed, place.chances) - pull
                curvature = _corrected(curvature, point - earlier.place.point, missed)
            pull, earlier = pull - precision * (point - self.centre), slopes
            loose = ~(((point <= self.low) & (pull < 0)) | ((point >= self.high) & (pull > 0)))
            if not (loose := loose & (np.arange(len(point)) != pinned)).any():
                break
            curvature, pull, step = curvature[np.ix_(loose, loose)], pull[loose], np.zeros(len(point))
            is_last = pull @ np.linalg.lstsq(curvature, pull)[0] / 2 < self.problem.tolerance
            for _ in range(_MOST_TRIALS):
                step[loose] = np.linalg.solve(curvature + damping * np.eye(len(pull)), pull)
                step /= max(1, np.abs(step).max() / _LONGEST_STEP)
                if (trial := self.at(point + step)).cost < place.cost or is_last:
                    break
                damping = max(4 * damping, pull @ step[loose] / (step @ step))  # enough to about halve the step
            if is_last or not trial.cost < place.cost:
                return min(place, trial, key=lambda own: own.cost), slopes
            place, damping = trial, damping / 10
        return place, slopes


def _corrected(curvature: Array, step: Array, missed: Array) -> Array:
    """Fisher's information is the curvature only if the model is right, and on real data its steps zigzag.

    Over the last `step` the pull changed by what it expects and what it `missed`. This BFGS update takes in both.
    """
    expected = curvature @ step
    seen = expected + missed
    if seen @ step <= 0.2 * expected @ step:
        return curvature
    new, old = (np.outer(change, change) / (change @ step) for change in (seen, expected))
    return np.asarray(curvature + new - old)


@serial_blas()
def search(problem: Problem, starts: list[Values]) -> list[Optimum]:
    """The optima that are reached from `starts`, with the best first. Of those that tie, that is the earliest."""
    family, optima = problem.family, []
    if family.steps_with_threshold:
        whole = range(max(family.traces.minimum, 1), family.traces.neurons + 1)
        starts = [start | {"threshold": float(threshold)} for threshold in whole for start in starts]
    for start in starts:
        landscape = Landscape(problem, start, family.moving)
        place, _ = landscape.descend(landscape.at(landscape.point(start)))
        optima.append(Optimum(landscape.values(place.point), place.cost))
    least = min(optimum.cost for optimum in optima)
    return sorted(optima, key=lambda optimum: optimum.cost > least + problem.tolerance)
