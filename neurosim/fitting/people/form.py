"""What rows of different items share: a learner's form and ability, and an item's easiness for all learners.

Each is normal and is added to the margin. A Kalman filter takes the rows in order of time, and moves each chance
that the filter of its item gave along that chance's slope.
"""

import math
from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import Array
from neurosim.engine.traces.filtering import Predictions
from neurosim.io.durations import DAY
from neurosim.laws.read_out import FORM_DAYS, FORM_SDS
from neurosim.scenario.histories import Histories

SLOW_FORM, FAST_FORM, ABILITY = range(3)  # a learner's states
_CERTAINTY = 1e-6


class Tracked(NamedTuple):
    """The chances in order of time, and the posterior of the random effects as of each learner's latest row.

    The count of passes among the rows that are *asked* about is followed as a linear function of those effects.
    """

    chances: Array
    learners: Array  # [learner, state]
    covariance: Array  # [learner, state, state]
    easiness: Array
    variance: Array  # of the easiness
    count_with_states: Array  # [learner, state]: the count's covariance with them
    count_by_item: Array  # its slope in each easiness
    count_sums: Array  # its variance from the learners' states, and its slope in the margin


class Rows(NamedTuple):
    """In order of time."""

    learner: Array
    item: Array
    passed: Array
    informs: Array
    asked: Array
    kept: Array  # [state, row]: how much of each part of form lasts from the learner's row before
    starts: Array  # of the groups of rows at one instant, which do not see each other's outcomes


def in_time(histories: Histories, asked: Array) -> tuple[Array, Rows]:
    """The order of time, and the rows in it. Of those at one instant, the ones that are `asked` about come last."""
    instants, count = 2 * histories.tick + asked, len(asked)
    order = np.argsort(instants)  # with the sort below, twice as quick as a stable one
    opens = np.diff(instants[order], prepend=instants.min() - 1) != 0
    order = np.sort(opens.cumsum() * count + order) % count
    learner, item = [np.zeros(count, np.uint32)] * 2  # Numba checks a signed index for wrapping
    if histories.pairs:
        learner, item = (numbers.astype(np.uint32)[histories.item[order]] for numbers in histories.pairs)
    by_learner, days = np.argsort(learner, kind="stable"), np.zeros(count, np.float32)
    days[by_learner[1:]] = np.diff(histories.tick[order][by_learner]).clip(0) / DAY
    kept = np.exp(-np.minimum(days / np.array(FORM_DAYS, np.float32)[:, None], 30))
    passed, informs = histories.recalled[order], (histories.known & histories.counts)[order]
    starts = np.append(np.flatnonzero(opens), count).astype(np.uint32)
    return order, Rows(learner, item, passed, informs, asked[order], kept, starts)


def track(rows: Rows, predictions: Predictions, form: float, ability: float, easiness: Array) -> Tracked:
    """`easiness` is [mean or variance, item], before the first row. A lasting slope is here one in the margin."""
    states, variances = (int(rows.learner.max()) + 1, 3), np.square([*np.multiply(FORM_SDS, form), ability])
    prior = np.zeros(states), np.tile(np.diag(variances), (states[0], 1, 1)), *easiness.copy()
    count = np.zeros(states), np.zeros(easiness.shape[1]), np.zeros(2)
    _track(rows, predictions, variances, tracked := Tracked._make([np.empty(len(rows.item)), *prior, *count]))
    return tracked


@inline
def _let_time_pass(rows: Rows, row: int, variances: Array, tracked: Tracked) -> None:
    who = rows.learner[row]
    for state in (SLOW_FORM, FAST_FORM):
        kept = np.float64(rows.kept[state, row])
        tracked.learners[who, state] *= kept
        tracked.count_with_states[who, state] *= kept
        for other in range(3):
            tracked.covariance[who, state, other] *= kept
            tracked.covariance[who, other, state] *= kept
        tracked.covariance[who, state, state] += variances[state] * (1 - kept * kept)


class _Expected(NamedTuple):
    """A row's chance, and of its logit: the slopes in form and in what lasts, and the (co)variances."""

    chance: float
    slope: float
    lasting: float
    with_states: tuple[float, float, float]
    variance: float
    flattening: float  # by which that variance divides the logit


@inline
def _expect(rows: Rows, row: int, predictions: Predictions, tracked: Tracked) -> _Expected:
    who, item = rows.learner[row], rows.item[row]
    own = min(max(np.float64(predictions.chance[row]), _CERTAINTY), 1 - _CERTAINTY)
    scale, mean, covariance = 1 / (own * (1 - own)), tracked.learners, tracked.covariance
    slope, lasting = predictions.slope[row] * scale, predictions.lasting_slope[row] * scale
    slow = slope * (covariance[who, 0, 0] + covariance[who, 0, 1]) + lasting * covariance[who, 0, 2]
    fast = slope * (covariance[who, 1, 0] + covariance[who, 1, 1]) + lasting * covariance[who, 1, 2]
    ability = slope * (covariance[who, 2, 0] + covariance[who, 2, 1]) + lasting * covariance[who, 2, 2]
    variance = slope * (slow + fast) + lasting * (ability + lasting * tracked.variance[item])
    shift = slope * (mean[who, SLOW_FORM] + mean[who, FAST_FORM])
    shift += lasting * (mean[who, ABILITY] + tracked.easiness[item])
    # MacKay's approximation to the mean of a logistic function over a normal logit.
    flattening = math.sqrt(1 + math.pi / 8 * variance)
    chance = 1 / (1 + math.exp(-(math.log(own * own * scale) + shift) / flattening))
    chance = min(max(chance, _CERTAINTY), 1 - _CERTAINTY)
    return _Expected(chance, slope, lasting, (slow, fast, ability), variance, flattening)


@inline
def _learn(rows: Rows, row: int, expected: _Expected, tracked: Tracked) -> None:
    who, item, noise = rows.learner[row], rows.item[row], expected.chance * (1 - expected.chance)
    gain = 1 / (1 + noise * expected.variance)
    surprise, with_item = gain * (rows.passed[row] - expected.chance), expected.lasting * tracked.variance[item]
    for state in range(3):
        tracked.learners[who, state] += expected.with_states[state] * surprise
        for other in range(3):
            shared = expected.with_states[state] * expected.with_states[other]
            tracked.covariance[who, state, other] -= shared * noise * gain
    tracked.easiness[item] += with_item * surprise
    tracked.variance[item] -= with_item * with_item * noise * gain


@inline
def _add_to_count(rows: Rows, row: int, expected: _Expected, tracked: Tracked) -> None:
    who, weight = rows.learner[row], expected.chance * (1 - expected.chance) / expected.flattening
    for state in range(3):
        slope = weight * (expected.lasting if state == ABILITY else expected.slope)
        with_state = weight * expected.with_states[state]
        tracked.count_sums[0] += slope * (2 * tracked.count_with_states[who, state] + with_state)
        tracked.count_with_states[who, state] += with_state
    tracked.count_by_item[rows.item[row]] += weight * expected.lasting
    tracked.count_sums[1] += weight * expected.slope


@kernel
def _track(rows: Rows, predictions: Predictions, variances: Array, tracked: Tracked) -> None:
    for group in range(len(rows.starts) - 1):
        start, stop = rows.starts[group], rows.starts[group + 1]
        for row in range(start, stop):
            _let_time_pass(rows, row, variances, tracked)
            expected = _expect(rows, row, predictions, tracked)
            tracked.chances[row] = expected.chance
            if rows.asked[row]:
                _add_to_count(rows, row, expected, tracked)
        for row in range(start, stop):
            if rows.informs[row]:
                _learn(rows, row, _expect(rows, row, predictions, tracked) if stop > start + 1 else expected, tracked)
