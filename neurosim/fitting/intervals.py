"""How well the data determine each parameter: its interval by profile likelihood, and its status."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array
from neurosim.fitting.parameters import PARAMETERS
from neurosim.fitting.search import Landscape, Optimum, Place, Problem
from neurosim.runs.statistics import CONFIDENCE

_WIDE_PRIOR = 5
_VAGUE = 1.4
"""A parameter whose interval reaches further, in the scale of the search, is not determined: 4 times either way."""
_SHORT = 0.25
"""As long as no parameter moves further, in the scale of the search, the cost is taken for a parabola."""
_CLOSE = 0.1
"""An end is interpolated from a place where the root of the cost's rise is within this share of its target."""
_WILD = 10
"""A guess that costs this many allowances may lie in another valley."""
_MOST_TRIALS = 15


def _dispersion(problem: Problem, optimum: Optimum) -> float:
    """By how much shares scatter more than their weights say. Counts are never taken to scatter less."""
    if problem.has_outcomes:
        return 1.0
    chances = problem.predict(optimum.values)
    residuals = (problem.observed - chances) * problem.scale(chances)
    scatter = float(residuals @ residuals) / max(len(residuals) - len(problem.family.free), 1)
    return max(scatter, 1.0 if problem.binomial else 1e-3)


def _allowance(problem: Problem, optimum: Optimum) -> float:
    """By how much the cost may rise within an interval."""
    freedom = np.inf if problem.binomial else len(problem.observed) - len(problem.family.free)
    return float(_dispersion(problem, optimum) * stdtrit(freedom, (1 + CONFIDENCE) / 2) ** 2 / 2)


class _Profiles:
    """The least cost at each value of one parameter, whatever the others are.

    The prior steadies a prediction, but says nothing of this person. So this takes a much wider one.
    """

    def __init__(self, problem: Problem, optimum: Optimum, allowance: float) -> None:
        problem = replace(problem, prior_scale=max(problem.prior_scale, _WIDE_PRIOR))
        landscape = Landscape(problem, optimum.values, problem.family.moving)
        self.best, slopes = landscape.descend(landscape.at(landscape.point(optimum.values)))
        self.landscape = Landscape(replace(problem, tolerance=allowance / 4), optimum.values, landscape.moving)
        prior = np.diag(landscape.prior_precision(self.best.point))
        self.covariance = np.linalg.inv(slopes.rows @ slopes.rows.T + prior)
        self.allowances = np.full(len(prior), allowance)
        if problem.has_outcomes:  # weights there say which rows matter, and not how sure they are
            sandwich = self.covariance @ ((slopes.rows * problem.weights) @ slopes.rows.T + prior) @ self.covariance
            self.allowances *= np.diag(sandwich) / np.diag(self.covariance)

    def _lowest(self, point: Array, move: Array, axis: int) -> Place:
        """The profile's place after `move` along the axis. For the other parameters, `move` is only a guess."""
        landscape, allowance, alone = self.landscape, self.allowances[axis], np.arange(len(point)) == axis
        # A parameter that hardly matters would be sent far off, to where it has no slope to come back by.
        guessed = landscape.at(point + np.where(alone, move, np.clip(move, -_VAGUE, _VAGUE)))
        if guessed.cost < self.best.cost + (1 - _CLOSE) ** 2 * allowance:  # well inside as it stands
            return guessed
        starts = [guessed]
        if guessed.cost > self.best.cost + _WILD * allowance:
            starts.append(landscape.at(point + alone * move))
        return min((landscape.descend(start, pinned=axis)[0] for start in starts), key=lambda place: place.cost)

    def end(self, axis: int, side: int) -> float:
        """Where the profile has risen by its allowance. The root of the rise is nearly straight, so secants find it."""
        landscape, best, allowance = self.landscape, self.best, self.allowances[axis]
        room = abs((landscape.high if side > 0 else landscape.low)[axis] - best.point[axis])
        course: Array = side * self.covariance[axis] / self.covariance[axis, axis]
        reach = min(np.sqrt(2 * allowance * self.covariance[axis, axis]), room)
        if reach * np.abs(course).max() < _SHORT:
            return float(best.point[axis] + side * reach)
        inside, inside_root, outside, outside_root, point = 0.0, 0.0, np.inf, np.inf, best.point
        reach = min(reach, 2 * _VAGUE)
        for _ in range(_MOST_TRIALS):
            place = self._lowest(point, (reach - inside) * course, axis)
            root = np.sqrt(max(place.cost - best.cost, 0) / allowance)
            guess = inside + (reach - inside) * (1 - inside_root) / max(root - inside_root, 1e-9)
            if abs(root - 1) < _CLOSE or (root < 1 and reach == room):
                reach = min(guess, 1.5 * reach, outside, room)
                break
            if root < 1:
                course, point = (place.point - point) / (reach - inside), place.point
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
def estimates(problem: Problem, optima: list[Optimum]) -> pd.DataFrame:
    """For each parameter of the first of `optima`: its value, its 95% interval, and its status."""
    best, allowance = optima[0], _allowance(problem, optima[0])
    rows = {name: (value, np.nan, np.nan, "fixed") for name, value in best.values.items()}
    profiles = _Profiles(problem, best, allowance)
    for axis, name in enumerate(problem.family.moving):
        parameter, value = PARAMETERS[name], best.values[name]
        low, high = ends = [profiles.end(axis, side) for side in (-1, 1)]
        is_vague = max(abs(end - parameter.to_search(value)) for end in ends) > _VAGUE
        status = "on a bound" if parameter.is_on_bound(value) else "not determined" if is_vague else "fitted"
        rows[name] = (value, min(parameter.from_search(low), value), max(parameter.from_search(high), value), status)
    if problem.family.steps_with_threshold:
        rivals = [found.values["threshold"] for found in optima if found.cost <= best.cost + allowance]
        low, high = min(rivals), max(rivals)
        rows["threshold"] = (best.values["threshold"], low, high, "fitted" if high - low <= 2 else "not determined")
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["value", "ci_low", "ci_high", "status"])
    return table.rename_axis("parameter")
