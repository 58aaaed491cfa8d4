"""How well the data determine each parameter: its interval by profile likelihood, and its status."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array
from neurosim.fitting.search import Iterate, LocalOptimum, Objective, Problem
from neurosim.runs.statistics import CONFIDENCE

_WIDE_PRIOR = 5
_VAGUE = 1.4
"""A parameter is "not determined" if its interval reaches this far on the transformed scale: a factor of 4."""
_SHORT = 0.25
"""If no transformed parameter moves further than this, the quadratic approximation (a Wald interval) is used."""
_MANY_ROWS = 100_000
"""So it is in a log with more rows than this, where each step of a profile takes long."""
_CLOSE = 0.1
"""The search for an end stops when the root of the cost's rise is within this share of its target."""
_WILD = 10
"""A guess that costs this many cutoffs may belong to another local minimum."""
_MOST_TRIALS = 15


def _dispersion(problem: Problem, optimum: LocalOptimum) -> float:
    """Pearson's estimate of overdispersion. For counts it is at least 1."""
    if problem.has_outcomes:
        return 1.0
    chances = problem.predict(optimum.values)
    residuals = (problem.observed - chances) * problem.scale(chances)
    scatter = float(residuals @ residuals) / max(len(residuals) - len(problem.family.free), 1)
    return max(scatter, 1.0 if problem.binomial else 1e-3)


def _cutoff(problem: Problem, optimum: LocalOptimum) -> float:
    """How far the cost rises from its minimum to the end of an interval."""
    freedom = np.inf if problem.binomial else len(problem.observed) - len(problem.family.free)
    return float(_dispersion(problem, optimum) * stdtrit(freedom, (1 + CONFIDENCE) / 2) ** 2 / 2)


class _Profiles:
    """Profile likelihoods: the least cost at each value of one parameter, over all the others.

    An interval should show what the data say, so the fit's prior is replaced by a much wider one.
    """

    def __init__(self, problem: Problem, optimum: LocalOptimum, cutoff: float) -> None:
        problem = replace(problem, prior_scale=np.maximum(problem.prior_scale, _WIDE_PRIOR))
        objective = Objective(problem, optimum.values, problem.family.moving)
        self.best, jacobian = objective.minimize(objective.at(objective.point(optimum.values)))
        self.objective = Objective(replace(problem, tolerance=cutoff / 4), optimum.values, objective.moving)
        prior = np.diag(objective.prior_precision(self.best.point))
        self.covariance = np.linalg.inv(jacobian.rows @ jacobian.rows.T + prior)
        self.cutoffs = np.full(len(prior), cutoff)
        if problem.has_outcomes:  # these weights give importance, not precision, so use the sandwich estimator
            sandwich = self.covariance @ ((jacobian.rows * problem.weights) @ jacobian.rows.T + prior) @ self.covariance
            self.cutoffs *= np.diag(sandwich) / np.diag(self.covariance)

    def _lowest(self, point: Array, move: Array, axis: int) -> Iterate:
        """The profile after `move` along the axis. For the other parameters, `move` is only a starting guess."""
        objective, cutoff, alone = self.objective, self.cutoffs[axis], np.arange(len(point)) == axis
        # Clipped, or a weakly determined parameter could land in a flat region that the search cannot leave.
        guessed = objective.at(point + np.where(alone, move, np.clip(move, -_VAGUE, _VAGUE)), self.best)
        if guessed.cost < self.best.cost + (1 - _CLOSE) ** 2 * cutoff:  # inside the interval even before minimising
            return guessed
        starts = [guessed]
        if guessed.cost > self.best.cost + _WILD * cutoff:
            starts.append(objective.at(point + alone * move, self.best))
        return min((objective.minimize(start, pinned=axis)[0] for start in starts), key=lambda iterate: iterate.cost)

    def end(self, axis: int, side: int) -> float:
        """Where the profile has risen by its cutoff. The root of the rise is nearly straight, so secants find it."""
        objective, best, cutoff = self.objective, self.best, self.cutoffs[axis]
        room = abs((objective.high if side > 0 else objective.low)[axis] - best.point[axis])
        direction: Array = side * self.covariance[axis] / self.covariance[axis, axis]
        reach = min(np.sqrt(2 * cutoff * self.covariance[axis, axis]), room)
        if reach * np.abs(direction).max() < _SHORT or len(best.chances) > _MANY_ROWS:
            return float(best.point[axis] + side * reach)
        inside, inside_root, outside, outside_root, point = 0.0, 0.0, np.inf, np.inf, best.point
        reach = min(reach, 2 * _VAGUE)
        for _ in range(_MOST_TRIALS):
            iterate = self._lowest(point, (reach - inside) * direction, axis)
            root = np.sqrt(max(iterate.cost - best.cost, 0) / cutoff)
            guess = inside + (reach - inside) * (1 - inside_root) / max(root - inside_root, 1e-9)
            if abs(root - 1) < _CLOSE or (root < 1 and reach == room):
                reach = min(guess, 1.5 * reach, outside, room)
                break
            if root < 1:
                direction, point = (iterate.point - point) / (reach - inside), iterate.point
                inside, inside_root = reach, root
            else:
                outside, outside_root = reach, root
            if np.isfinite(outside):
                share = (1 - inside_root) / (outside_root - inside_root)
                reach = inside + (outside - inside) * np.clip(share, 0.2, 0.8)
            else:
                reach = min(guess, 2.5 * reach, room)
        return float(best.point[axis] + side * reach)


@serial_blas()
def estimates(problem: Problem, optima: list[LocalOptimum]) -> pd.DataFrame:
    """For each parameter of the first of `optima`: its value, its 95% interval, and its status."""
    best, cutoff = optima[0], _cutoff(problem, optima[0])
    rows = {name: (value, np.nan, np.nan, "fixed") for name, value in best.values.items()}
    profiles = _Profiles(problem, best, cutoff)
    for axis, name in enumerate(problem.family.moving):
        parameter, value = problem.family.search(name), best.values[name]
        low, high = ends = [profiles.end(axis, side) for side in (-1, 1)]
        is_vague = max(abs(end - parameter.to_search(value)) for end in ends) > _VAGUE
        status = "on a bound" if parameter.is_on_bound(value) else "not determined" if is_vague else "fitted"
        rows[name] = (value, min(parameter.from_search(low), value), max(parameter.from_search(high), value), status)
    if problem.family.steps_with_threshold:
        plausible = [found.values["threshold"] for found in optima if found.cost <= best.cost + cutoff]
        low, high = min(plausible), max(plausible)
        rows["threshold"] = (best.values["threshold"], low, high, "fitted" if high - low <= 2 else "not determined")
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["value", "ci_low", "ci_high", "status"])
    return table.rename_axis("parameter")
