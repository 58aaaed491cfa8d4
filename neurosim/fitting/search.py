"""The search for the best parameters, by damped Fisher scoring."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array
from neurosim.fitting.parameters import Family, Values
from neurosim.laws.formulas import FormulaError

_MOST_TRIALS, _LONGEST_STEP = 10, 1.5
_TAILS = 4  # the prior is Student's t, which gives way when a person is far from the preset
_NEAR = 10  # over a step that gains less log likelihood than this, the cost is close to a parabola


@dataclass(frozen=True)
class Problem:
    """What a fit needs: the observed shares or outcomes, and a function that predicts them from parameters."""

    family: Family
    predict: Callable[[Values], Array]
    observed: Array
    weights: Array
    binomial: bool
    """Whether a row's variance is p(1 − p) over its weight. If not, it is 1 over its weight."""
    prior_scale: Array | float
    difference_step: float
    """The step of finite differences."""
    tolerance: float
    """The search stops once a step is predicted to gain less log likelihood than this."""
    threads: int = 1
    """More threads help only if `predict` releases the GIL."""
    most_steps: int = 200

    @property
    def has_outcomes(self) -> bool:
        """Whether a row is one pass or fail, and not a share."""
        return bool(self.observed.dtype == np.bool_)

    def negative_log_likelihood(self, chances: Array) -> float:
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


class LocalOptimum(NamedTuple):
    values: Values
    cost: float
    covariance: Array
    """Of the transformed parameters that move, by Laplace's approximation."""


class Iterate(NamedTuple):
    """A point of the search, in transformed parameters, with its predictions and its negative log posterior."""

    point: Array
    chances: Array
    cost: float


class Jacobian(NamedTuple):
    """The derivatives of the predictions at an iterate, as [parameter, row], each times its row's `scale`."""

    iterate: Iterate
    rows: Array
    scale: Array

    def score(self, observed: Array, chances: Array) -> Array:
        """The gradient of the log likelihood."""
        return np.asarray(self.rows @ (self.scale * (observed - chances)))


class Objective:
    """The negative log posterior as a function of the `moving` parameters. The others keep their `held` values."""

    def __init__(self, problem: Problem, held: Values, moving: list[str]) -> None:
        self.problem, self.held, self.moving = problem, held, moving
        self.scales = {name: problem.family.search(name) for name in moving}
        self.low = self.point({name: self.scales[name].low for name in moving})
        self.high = self.point({name: self.scales[name].high for name in moving})
        self.centre = self.point(problem.family.values)

    def point(self, values: Values) -> Array:
        return np.array([self.scales[name].to_search(values[name]) for name in self.moving])

    def values(self, point: Array) -> Values:
        return self.held | {name: self.scales[name].from_search(x) for name, x in zip(self.moving, point, strict=True)}

    def at(self, point: Array, near: Iterate | None = None) -> Iterate:
        """Evaluate a point, clipped to the bounds. If a formula fails there, a step from `near` has endless cost."""
        point = np.clip(point, self.low, self.high)
        try:
            chances, away = self.problem.predict(self.values(point)), (point - self.centre) / self.problem.prior_scale
        except FormulaError:
            if near is None:
                raise
            return Iterate(point, near.chances, np.inf)
        prior = (_TAILS + 1) / 2 * float(np.log1p(away**2 / _TAILS).sum())
        return Iterate(point, chances, self.problem.negative_log_likelihood(chances) + prior)

    def prior_precision(self, point: Array) -> Array:
        return np.asarray((_TAILS + 1) / (_TAILS * self.problem.prior_scale**2 + (point - self.centre) ** 2))

    def jacobian(self, iterate: Iterate, pinned: int | None = None) -> Jacobian:
        problem, (point, chances, _) = self.problem, iterate
        rows, scale = np.zeros((len(point), len(chances))), problem.scale(chances)

        def fill(axis: int) -> None:
            step = problem.difference_step * (1 if point[axis] + problem.difference_step < self.high[axis] else -1)
            for signed in (step, -step):
                with suppress(FormulaError):
                    shifted = problem.predict(self.values(point + signed * (np.arange(len(point)) == axis)))
                    np.multiply((shifted - chances) / signed, scale, out=rows[axis])
                    return

        with ThreadPoolExecutor(problem.threads) as pool:
            list((pool.map if problem.threads > 1 else map)(fill, set(range(len(point))) - {pinned}))
        return Jacobian(iterate, rows, scale)

    def minimize(self, iterate: Iterate, pinned: int | None = None) -> tuple[Iterate, Jacobian]:
        """A local minimum, with the parameter `pinned` held fixed, and the last Jacobian that was computed."""
        damping, observed, earlier = 0.0, self.problem.observed, None
        for _ in range(self.problem.most_steps):
            point, jacobian = iterate.point, self.jacobian(iterate, pinned)
            score, precision = jacobian.score(observed, iterate.chances), self.prior_precision(point)
            curvature = jacobian.rows @ jacobian.rows.T + np.diag(precision)
            if earlier and earlier.iterate.cost < iterate.cost + _NEAR:
                missed = earlier.score(observed, iterate.chances) - score
                curvature = _bfgs_update(curvature, point - earlier.iterate.point, missed)
            score, earlier = score - precision * (point - self.centre), jacobian
            free = ~(((point <= self.low) & (score < 0)) | ((point >= self.high) & (score > 0)))
            if not (free := free & (np.arange(len(point)) != pinned)).any():
                break
            curvature, score, step = curvature[np.ix_(free, free)], score[free], np.zeros(len(point))
            is_last = score @ np.linalg.lstsq(curvature, score)[0] / 2 < self.problem.tolerance
            for _ in range(_MOST_TRIALS):
                step[free] = np.linalg.solve(curvature + damping * np.eye(len(score)), score)
                step /= max(1, np.abs(step).max() / _LONGEST_STEP)
                if (trial := self.at(point + step, iterate)).cost < iterate.cost or is_last:
                    break
                damping = max(4 * damping, score @ step[free] / (step @ step))  # enough to about halve the step
            if is_last or not trial.cost < iterate.cost:
                return min(iterate, trial, key=lambda own: own.cost), jacobian
            iterate, damping = trial, damping / 10
        return iterate, jacobian


def _bfgs_update(curvature: Array, step: Array, missed: Array) -> Array:
    """Fisher's information is the curvature only if the model is right, and on real data its steps zigzag.

    This corrects it with the observed change in the score over the last `step`: the expected change plus `missed`.
    """
    expected = curvature @ step
    seen = expected + missed
    if seen @ step <= 0.2 * expected @ step:
        return curvature
    new, old = (np.outer(change, change) / (change @ step) for change in (seen, expected))
    return np.asarray(curvature + new - old)


@serial_blas()
def search(problem: Problem, starts: list[Values]) -> list[LocalOptimum]:
    """The local optimum from each start, best first. A tie goes to the earlier start."""
    family, optima = problem.family, []
    if family.steps_with_threshold:
        whole = range(max(family.traces.minimum, 1), family.traces.neurons + 1)
        starts = [start | {"threshold": float(threshold)} for threshold in whole for start in starts]
    for start in starts:
        objective = Objective(problem, start, family.moving)
        iterate, jacobian = objective.minimize(objective.at(objective.point(start)))
        precision = jacobian.rows @ jacobian.rows.T + np.diag(objective.prior_precision(iterate.point))
        optima.append(LocalOptimum(objective.values(iterate.point), iterate.cost, np.linalg.pinv(precision)))
    least = min(optimum.cost for optimum in optima)
    return sorted(optima, key=lambda optimum: optimum.cost > least + problem.tolerance)
