"""How well the data determine each parameter: its interval by profile likelihood, and its status."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from neurosim.compiled.vectors import Array
from neurosim.fitting.search import Iterate, Jacobian, LocalOptimum, Objective, Problem, Searching
from neurosim.io.durations import DAY
from neurosim.runs.statistics import CONFIDENCE
from neurosim.scenario.histories import SITTING

_WIDE_PRIOR = 5
_VAGUE = 1.4
"""A parameter is "not determined" if its interval reaches this far on the transformed scale: a factor of 4."""
_ROWS_FOR_BIAS = {"form": 7000, "ability": 35_000, "easiness": 35_000}
"""The filter treats these approximately. At a value of 1, the bias may be the sampling error of so many rows."""
_ROWS_FOR_OTHER_BIAS = 50_000  # the same of its bins of ease and its cohorts
_CLOSE_IN_A_STUDY, _CLOSE_IN_A_LOG = 0.05, 0.3
"""An end is extrapolated from a point that is within this share of its own distance from the minimum."""
_MOST_STEPS, _MOST_TRIALS, _LONGEST_STEP = 40, 6, 6.0


def _cutoff(problem: Problem, optimum: LocalOptimum) -> float:
    """How far the cost rises from its minimum to the end of an interval."""
    dispersion, freedom = 1.0, len(problem.observed) - len(problem.family.free)
    if not problem.has_outcomes:  # Pearson's estimate, which for counts is at least 1
        chances = problem.predict([optimum.values])[0]
        residuals = (problem.observed - chances) * problem.scale(chances)
        dispersion = max(float(residuals @ residuals) / max(freedom, 1), 1.0 if problem.binomial else 1e-3)
    return float(dispersion * stdtrit(np.inf if problem.binomial else freedom, (1 + CONFIDENCE) / 2) ** 2 / 2)


def _step(
    objective: Objective, iterate: Iterate, jacobian: Jacobian, axis: int, side: int, target: float, longest: float
) -> Array:
    """By the quadratic approximation, the step that goes furthest along the axis for a cost of `target`.

    With no `side`, it only lowers the cost. It is damped until no parameter moves by more than `longest`.
    """
    point, score, damping = iterate.point, objective.score(iterate, jacobian), 0.0
    others = np.arange(len(point)) != axis
    while True:
        curvature, (down, along) = jacobian.curvature + damping * np.eye(len(point)), np.zeros((2, len(point)))
        sides = np.column_stack([score, -side * curvature[axis]])
        down[others], along[others] = np.linalg.solve(curvature[others][:, others], sides[others]).T
        along[axis] = side
        slope, bend, rise = -score @ along, along @ curvature @ along, target - iterate.cost + score @ down / 2
        step = down + along * (side and (np.sqrt(np.maximum(slope**2 + 2 * bend * rise, 0)) - slope) / bend)
        if (blocked := others & ~objective.unblocked(point, step)).any():
            others &= ~blocked
        elif np.abs(step).max() > longest:
            damping = max(2 * damping, 0.01 / longest**2)
        else:
            return step


def _end(
    objective: Objective, best: Iterate, jacobian: Jacobian, cutoff: float, axis: int, side: int
) -> Searching[float]:
    """The furthest that a parameter can go while the cost rises by `cutoff`, with all the others free.

    This is Venzon and Moolgavkar's method in a trust region: each step aims straight at that point. In a long
    log the first aim is taken, which gives Wald's interval.
    """
    iterate, target, longest, inside = best, best.cost + cutoff, _VAGUE, 0.0
    is_log = objective.problem.has_outcomes
    for _ in range(_MOST_STEPS):
        point, whole = iterate.point, _step(objective, iterate, jacobian, axis, side, target, np.inf)
        aim = np.clip(point + whole, objective.low, objective.high)
        here, end = side * (point - best.point)[axis], side * (aim - best.point)[axis]
        is_close = abs(end - here) <= here * (_CLOSE_IN_A_LOG if is_log else _CLOSE_IN_A_STUDY)
        if end == here or objective.problem.is_long or (is_close and np.abs(aim - point).max() < _LONGEST_STEP):
            break
        start = iterate
        for _ in range(_MOST_TRIALS):
            step = _step(objective, start, jacobian, axis, side, target, longest)
            iterate = yield from objective.at(point + step)
            rise = (iterate.cost - best.cost) / cutoff
            longest = (
                min(2 * longest, _LONGEST_STEP) if rise < 1.2 else 1e-6 + np.abs(step).max() * max(0.4, rise**-0.5)
            )
            if rise < 2:
                break
        # A log's Jacobian is dear, so a step that lands about where it aimed is taken at its word.
        if rise >= 2 or (is_log and 0.95 < rise < 1.5 and (iterate.point == aim).all()):
            break
        if rise < 1:
            inside = max(inside, side * (iterate.point - best.point)[axis])
        jacobian = yield from objective.jacobian(iterate)
    return float(best.point[axis] + side * max(end, inside))


def estimates(problem: Problem, optima: list[LocalOptimum]) -> pd.DataFrame:
    """For each parameter of the first of `optima`: its value, its 95% interval, and its status.

    An interval should show what the data say, so the fit's prior is replaced by a much wider one.
    """
    family, values, cutoff = problem.family, optima[0].values, _cutoff(problem, optima[0])
    objective = Objective(replace(problem, prior_scale=np.maximum(problem.prior_scale, _WIDE_PRIOR)), values)
    ((best, jacobian),) = problem.in_step([objective.minimize()])
    cutoffs = np.full(len(family.moving), cutoff)
    if problem.has_outcomes and family.moving:  # these weights give importance, not precision: a sandwich estimator
        covariance, prior = np.linalg.inv(jacobian.curvature), np.diag(objective.prior_precision(best.point))
        sandwich = covariance @ ((jacobian.rows * problem.weights) @ jacobian.rows.T + prior) @ covariance
        cutoffs *= np.diag(sandwich) / np.diag(covariance)
    ends = (_end(objective, best, jacobian, own, axis, side) for axis, own in enumerate(cutoffs) for side in (-1, 1))
    rows = {name: (value, np.nan, np.nan, "fixed") for name, value in values.items()}
    lows, highs = np.reshape(problem.in_step(ends), (-1, 2)).T
    if problem.has_outcomes:  # the wider prior moved the minimum, so the ends are laid around the estimate too
        bias = sum(values.get(name, 0) ** 2 / rows for name, rows in _ROWS_FOR_BIAS.items())
        stretch = np.sqrt(1 + (bias + 1 / _ROWS_FOR_OTHER_BIAS) * problem.weights.sum())
        least, most = np.sort([best.point, objective.point(values)], axis=0)
        lows = np.maximum(least - stretch * (best.point - lows), objective.low)
        highs = np.minimum(most + stretch * (highs - best.point), objective.high)
    for name, low, high in zip(family.moving, lows, highs, strict=True):
        scale, value = family.search(name), values[name]
        is_vague = max(abs(end - scale.to_search(value)) for end in (low, high)) > _VAGUE
        status = "on a bound" if scale.is_on_bound(value) else "not determined" if is_vague else "fitted"
        if scale.scale != "plain" and low <= scale.to_search(scale.low):
            low = -np.inf  # the search stops short of 0, but the data do not
        rows[name] = (value, min(scale.from_search(low), value), max(scale.from_search(high), value), status)
    if problem.has_outcomes and "recruit" in family.moving:
        _, shortest, _, status = rows["stability"]
        if status != "fitted" and shortest < SITTING / DAY:  # neurons lost within hours look like ones never recruited
            rows["recruit"] = (*rows["recruit"][:2], 1.0, "not determined")
    if family.steps_with_threshold:
        plausible = [found.values["threshold"] for found in optima if found.cost <= optima[0].cost + cutoff]
        low, high = min(plausible), max(plausible)
        rows["threshold"] = (values["threshold"], low, high, "fitted" if high - low <= 2 else "not determined")
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["value", "ci_low", "ci_high", "status"])
    return table.rename_axis("parameter")
