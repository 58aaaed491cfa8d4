"""The search for the best parameters, by damped Fisher scoring.

A search is a generator: it yields the sets of values that it wants predictions for, and is sent those. So `in_step` can
run many side by side, and predict all their sets in one call.
"""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array
from neurosim.fitting.parameters import Family, Values
from neurosim.laws.formulas import FormulaError

Result = TypeVar("Result")
Searching: TypeAlias = Generator[list[Values], Array, Result]

_MOST_TRIALS, _LONGEST_STEP = 10, 1.5
_TAILS = 4  # the prior is Student's t, which gives way when a person is far from the preset
_NEAR = 10  # over a step that gains less log likelihood than this, the cost is close to a parabola
_PREDICTIONS_AT_ONCE = 2_000_000
_MANY_ROWS = 100_000
_SHORT_STEP = 30  # tolerances. If it gains within a tenth of what was expected, it leaves about one to gain


@dataclass(frozen=True)
class Problem:
    """What a fit needs: the observed shares or outcomes, and a function that predicts them as [set of values, row]."""

    family: Family
    predict: Callable[[list[Values]], Array]
    observed: Array
    weights: Array
    binomial: bool
    """Whether a row's variance is p(1 − p) over its weight. If not, it is 1 over its weight."""
    prior_scale: Array | float
    difference_step: float
    """The step of finite differences."""
    tolerance: float
    """The search stops once a step is predicted to gain less log likelihood than this."""
    most_steps: int = 200

    @property
    def has_outcomes(self) -> bool:
        """Whether a row is one pass or fail, and not a share."""
        return bool(self.observed.dtype == np.bool_)

    @property
    def is_long(self) -> bool:
        """Whether a Jacobian takes so long that the quadratic approximation is trusted where it can be."""
        return len(self.observed) > _MANY_ROWS

    def negative_log_likelihood(self, chances: Array) -> float:
        observed = self.observed
        if not self.binomial:
            return float(self.weights @ (chances - observed) ** 2 / 2)
        if self.has_outcomes:
            return -float(self.weights @ np.log(np.where(observed, chances, 1 - chances)))
        return -float(self.weights @ (observed * np.log(chances) + (1 - observed) * np.log1p(-chances)))

    def scale(self, chances: Array) -> Array:
        """One over each row's standard deviation."""
        return np.sqrt(self.weights / (chances * (1 - chances) if self.binomial else 1))

    def _predicted(self, sets: list[Values]) -> Array:
        """With NaN for the sets under which a user's formula fails."""
        try:
            return self.predict(sets)
        except FormulaError:
            if len(sets) == 1:
                return np.full((1, len(self.observed)), np.nan)
        return np.vstack([self._predicted(sets[: len(sets) // 2]), self._predicted(sets[len(sets) // 2 :])])

    @serial_blas()
    def in_step(self, searches: Iterable[Searching[Result]]) -> list[Result]:
        """Run each search to its end, as many at a time as memory allows."""
        room = max(1, _PREDICTIONS_AT_ONCE // (len(self.observed) * (len(self.family.free) + 1)))
        waiting, results = enumerate(searches), dict[int, Result]()
        answered: list[tuple[int, Searching[Result], Any]] = []
        while answered := answered + [(*new, None) for new in islice(waiting, room - len(answered))]:
            asking, sets = [], list[Values]()
            for number, search, chances in answered:
                try:
                    first, sets = len(sets), sets + search.send(chances)
                    asking.append((number, search, slice(first, len(sets))))
                except StopIteration as end:
                    results[number] = end.value
            chances = self._predicted(sets) if sets else np.empty(0)
            answered = [(number, search, chances[own]) for number, search, own in asking]
        return [results[number] for number in sorted(results)]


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
    curvature: Array
    """Of the cost: Fisher's information, and the prior's precision."""


class Objective:
    """The negative log posterior as a function of the moving parameters. The others keep their `held` values."""

    def __init__(self, problem: Problem, held: Values) -> None:
        self.problem, self.held = problem, held
        self.scales = {name: problem.family.search(name) for name in problem.family.moving}
        self.low = self.point({name: scale.low for name, scale in self.scales.items()})
        self.high = self.point({name: scale.high for name, scale in self.scales.items()})
        self.centre = self.point(problem.family.values)

    def point(self, values: Values) -> Array:
        return np.array([scale.to_search(values[name]) for name, scale in self.scales.items()])

    def values(self, point: Array) -> Values:
        pairs = zip(self.scales.items(), point, strict=True)
        return self.held | {name: scale.from_search(position) for (name, scale), position in pairs}

    def at(self, point: Array) -> Searching[Iterate]:
        """Evaluate a point, clipped to the bounds. Where a formula fails, the cost is endless."""
        point = np.clip(point, self.low, self.high)
        chances, away = (yield [self.values(point)])[0].copy(), (point - self.centre) / self.problem.prior_scale
        cost = self.problem.negative_log_likelihood(chances) + (_TAILS + 1) / 2 * np.log1p(away**2 / _TAILS).sum()
        return Iterate(point, chances, np.inf if np.isnan(cost) else float(cost))

    def prior_precision(self, point: Array) -> Array:
        return np.asarray((_TAILS + 1) / (_TAILS * self.problem.prior_scale**2 + (point - self.centre) ** 2))

    def jacobian(self, iterate: Iterate) -> Searching[Jacobian]:
        point, chances, _ = iterate
        steps = self.problem.difference_step * np.where(point + self.problem.difference_step < self.high, 1, -1)
        values, scale = self.values(point), self.problem.scale(chances)

        def shifted(steps: Array) -> list[Values]:
            return [values | {name: value} for name, value in self.values(point + steps).items() if name in self.scales]

        rows = yield shifted(steps)
        rows -= chances  # in place, since a long log's are large
        if (failed := np.isnan(rows[:, 0])).any():  # a formula may hold on the other side
            rows[failed] = np.nan_to_num(chances - (yield shifted(-steps))[failed])
        rows *= scale
        rows /= steps[:, None]
        return Jacobian(iterate, rows, scale, rows @ rows.T + np.diag(self.prior_precision(point)))

    def score(self, iterate: Iterate, jacobian: Jacobian) -> Array:
        """The gradient of the log posterior. With the Jacobian of another iterate, it is an approximation."""
        from_data = jacobian.rows @ (jacobian.scale * (self.problem.observed - iterate.chances))
        return np.asarray(from_data - self.prior_precision(iterate.point) * (iterate.point - self.centre))

    def unblocked(self, point: Array, score: Array) -> Array:
        """The parameters that are not pushed against a bound."""
        return np.asarray(~(((point <= self.low) & (score < 0)) | ((point >= self.high) & (score > 0))))

    def minimize(self) -> Searching[tuple[Iterate, Jacobian]]:
        """The local minimum below the held values, and the last Jacobian that was computed."""
        iterate, damping, earlier = (yield from self.at(self.point(self.held))), 0.0, None
        if iterate.cost == np.inf:
            self.problem.predict([self.held])  # which says how the formula fails
        if not self.scales:
            return iterate, Jacobian(iterate, np.empty(0), np.empty(0), np.empty((0, 0)))
        for _ in range(self.problem.most_steps):
            point, jacobian = iterate.point, (yield from self.jacobian(iterate))
            score, curvature = self.score(iterate, jacobian), jacobian.curvature
            if earlier and earlier.iterate.cost < iterate.cost + _NEAR:
                curvature = _bfgs_update(curvature, point - earlier.iterate.point, self.score(iterate, earlier) - score)
            if not (free := self.unblocked(point, score)).any():
                break
            curvature, score, step, earlier = curvature[free][:, free], score[free], np.zeros(len(point)), jacobian
            expected = score @ np.linalg.lstsq(curvature, score)[0] / 2
            is_last = expected < self.problem.tolerance
            for _ in range(_MOST_TRIALS):
                step[free] = np.linalg.solve(curvature + damping * np.eye(len(score)), score)
                step /= max(1, np.abs(step).max() / _LONGEST_STEP)
                if (trial := (yield from self.at(point + step))).cost < iterate.cost or is_last:
                    break
                damping = max(4 * damping, float(score @ step[free] / (step @ step)))  # about halves the step
            if self.problem.is_long and expected < _SHORT_STEP * self.problem.tolerance:
                is_last |= abs(iterate.cost - trial.cost - expected) < expected / 10
            if is_last or not trial.cost < iterate.cost:
                return min(iterate, trial, key=lambda own: own.cost), jacobian
            iterate, damping = trial, damping / 10
        return iterate, jacobian

    def optimum(self) -> Searching[LocalOptimum]:
        iterate, jacobian = yield from self.minimize()
        return LocalOptimum(self.values(iterate.point), iterate.cost, np.linalg.pinv(jacobian.curvature))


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


def search(problems: list[Problem], starts: list[Values]) -> list[list[LocalOptimum]]:
    """For each of some problems that differ in their weights alone: the local optimum from each start, best first.

    A tie goes to the earlier start.
    """
    family, tolerance = problems[0].family, problems[0].tolerance
    if family.steps_with_threshold:
        whole = range(max(family.traces.minimum, 1), family.traces.neurons + 1)
        starts = [start | {"threshold": float(threshold)} for threshold in whole for start in starts]
    optima = problems[0].in_step(Objective(problem, start).optimum() for problem in problems for start in starts)
    found = [optima[first : first + len(starts)] for first in range(0, len(optima), len(starts))]
    return [sorted(own, key=lambda optimum: optimum.cost > min(one.cost for one in own) + tolerance) for own in found]
