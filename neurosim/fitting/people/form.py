"""What rows of different items share: a learner's form and ability, and an item's easiness for all learners.

Each is normal and is added to the margin. A Kalman filter takes the rows in order of time, and moves each chance
that the filter of its item gave along that chance's slope. Each row waits for the one before, so the lanes of a vector
are sets of parameters.
"""

import math
from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import CACHE_LINE, Array, Lanes, convert, gather, load_lines, store
from neurosim.engine.traces.filtering import Predictions
from neurosim.io.durations import DAY
from neurosim.laws.read_out import FORM_DAYS
from neurosim.scenario.histories import Histories

SLOW_FORM, FAST_FORM, ABILITY = range(3)  # a learner's states
SETS = CACHE_LINE // 8  # lanes
_CERTAINTY = 1e-6


class Tracked(NamedTuple):
    """The posterior of the random effects as of each learner's latest row. In the kernel, a last axis is the lane.

    The count of passes among the rows that are *asked* about is followed as a linear function of those effects.
    """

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


def track(rows: Rows, predictions: Predictions, sds: Array, easiness: Array, chances: Array) -> Tracked:
    """Fill the `chances`. They and the `predictions` are [set, row], and a lasting slope is here one in the margin.

    `sds` is [state, set], and `easiness` [mean or variance, item, set], before the first row.
    """
    own = np.arange(SETS).clip(max=len(chances) - 1)  # spare lanes repeat the last set
    variances, easiness = np.square(sds).take(own, -1), easiness.take(own, -1)
    states = np.zeros((int(rows.learner.max()) + 1, 3, SETS))
    covariance = np.tile(np.eye(3)[..., None] * variances, (len(states), 1, 1, 1))
    count = np.zeros_like(states), np.zeros_like(easiness[0]), np.zeros((2, SETS))
    tracked = Tracked._make([states, covariance, *easiness, *count])
    _track(rows, predictions, own * len(rows.item), variances, tracked, chances, np.empty(SETS))
    return tracked


@inline
def _get(array: Array, index: int) -> Lanes:
    return load_lines(array, index * SETS, (0,))


@inline
def _add(array: Array, index: int, value: Lanes) -> None:
    store(array, index * SETS, _get(array, index) + value)


@inline
def _scale(array: Array, index: int, factor: float) -> None:
    store(array, index * SETS, _get(array, index) * factor)


@inline
def _let_time_pass(rows: Rows, row: int, variances: Array, tracked: Tracked) -> None:
    who = rows.learner[row]
    for state in range(ABILITY):
        kept = np.float64(rows.kept[state, row])
        _scale(tracked.learners[who], state, kept)
        _scale(tracked.count_with_states[who], state, kept)
        for other in range(3):
            _scale(tracked.covariance[who, state], other, kept)
            _scale(tracked.covariance[who, other], state, kept)
        _add(tracked.covariance[who, state], state, _get(variances, state) * (1 - kept * kept))


@inline
def _in_logit(states: Array, slope: Lanes, lasting: Lanes) -> Lanes:
    """What the states of a learner, or their covariances with something, come to in a row's logit."""
    return slope * (_get(states, SLOW_FORM) + _get(states, FAST_FORM)) + lasting * _get(states, ABILITY)


class _Expected(NamedTuple):
    """A row's chance, and of its logit: the slopes in form and in what lasts, and the (co)variances."""

    chance: Lanes
    slope: Lanes
    lasting: Lanes
    with_states: tuple[Lanes, Lanes, Lanes]
    variance: Lanes
    flattening: Lanes  # by which that variance divides the logit


@inline
def _expect(rows: Rows, row: int, predictions: Predictions, places: Lanes, tracked: Tracked) -> _Expected:
    who, item = rows.learner[row], rows.item[row]
    own = convert(gather(predictions.chance, row, places), np.float64)
    own = np.minimum(np.maximum(own, _CERTAINTY), 1 - _CERTAINTY)
    scale, covariance = 1 / (own * (1 - own)), tracked.covariance[who]
    slope = convert(gather(predictions.slope, row, places), np.float64) * scale
    lasting = convert(gather(predictions.lasting_slope, row, places), np.float64) * scale
    slow, fast = _in_logit(covariance[SLOW_FORM], slope, lasting), _in_logit(covariance[FAST_FORM], slope, lasting)
    ability = _in_logit(covariance[ABILITY], slope, lasting)
    variance = slope * (slow + fast) + lasting * (ability + lasting * _get(tracked.variance, item))
    shift = _in_logit(tracked.learners[who], slope, lasting) + lasting * _get(tracked.easiness, item)
    # MacKay's approximation to the mean of a logistic function over a normal logit.
    flattening = np.sqrt(1 + math.pi / 8 * variance)
    chance = 1 / (1 + np.exp(-(np.log(own * own * scale) + shift) / flattening))
    chance = np.minimum(np.maximum(chance, _CERTAINTY), 1 - _CERTAINTY)
    return _Expected(chance, slope, lasting, (slow, fast, ability), variance, flattening)


@inline
def _learn(rows: Rows, row: int, expected: _Expected, tracked: Tracked) -> None:
    who, item, noise = rows.learner[row], rows.item[row], expected.chance * (1 - expected.chance)
    gain, with_item = 1 / (1 + noise * expected.variance), expected.lasting * _get(tracked.variance, item)
    surprise, shrinking = gain * (np.float64(rows.passed[row]) - expected.chance), -noise * gain
    for state in range(3):
        _add(tracked.learners[who], state, expected.with_states[state] * surprise)
        for other in range(3):
            shared = expected.with_states[state] * expected.with_states[other]
            _add(tracked.covariance[who, state], other, shared * shrinking)
    _add(tracked.easiness, item, with_item * surprise)
    _add(tracked.variance, item, with_item * with_item * shrinking)


@inline
def _add_to_count(rows: Rows, row: int, expected: _Expected, tracked: Tracked) -> None:
    weight = expected.chance * (1 - expected.chance) / expected.flattening
    with_states = tracked.count_with_states[rows.learner[row]]
    for state in range(3):
        slope, own = expected.lasting if state == ABILITY else expected.slope, weight * expected.with_states[state]
        _add(tracked.count_sums, 0, weight * slope * (2 * _get(with_states, state) + own))
        _add(with_states, state, own)
    _add(tracked.count_by_item, rows.item[row], weight * expected.lasting)
    _add(tracked.count_sums, 1, weight * expected.slope)


@kernel
def _track(
    rows: Rows, predictions: Predictions, firsts: Array, variances: Array, tracked: Tracked, chances: Array,
    scratch: Array,
) -> None:  # fmt: skip
    places = convert(_get(firsts, 0), np.int32)
    for group in range(len(rows.starts) - 1):
        start, stop = rows.starts[group], rows.starts[group + 1]
        for row in range(start, stop):
            _let_time_pass(rows, row, variances, tracked)
            expected = _expect(rows, row, predictions, places, tracked)
            store(scratch, 0, expected.chance)
            for lane in range(len(chances)):
                chances[lane, row] = scratch[lane]
            if rows.asked[row]:
                _add_to_count(rows, row, expected, tracked)
        for row in range(start, stop):
            if rows.informs[row]:
                if stop > start + 1:
                    expected = _expect(rows, row, predictions, places, tracked)
                _learn(rows, row, expected, tracked)
