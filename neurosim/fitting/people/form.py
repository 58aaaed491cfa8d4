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


class Effects(NamedTuple):
    """The posterior of the random effects, as of each learner's latest row."""

    learners: Array  # [learner, state]
    covariance: Array  # [learner, state, state]
    easiness: Array
    variance: Array  # of the easiness


class _Rows(NamedTuple):
    """In order of time."""

    place: Array  # among the `Predictions`
    learner: Array
    item: Array
    passed: Array
    informs: Array
    asked: Array
    kept: Array  # [row, state]: how much of each part of form lasts from the learner's row before
    starts: Array  # of the groups of rows at one instant, which do not see each other's outcomes


class _Asked(NamedTuple):
    """The count of passes among the rows that are asked about, as a linear function of what is shared."""

    with_states: Array  # [learner, state]: its covariance with them
    by_item: Array  # its slope in each easiness
    sums: Array  # its variance from the learners' states, and its slope in the margin


class Tracked(NamedTuple):
    chances: Array
    """In order of time."""
    effects: Effects
    variance: float
    """Of the count of passes among the rows that were asked about, from the doubt about what they share."""
    slope: float
    """Of that count, in the margin."""


class Timeline:
    """The rows of a log in order of time. Those that are `asked` about come last, and have no outcome."""

    def __init__(self, histories: Histories, places: Array, asked: Array) -> None:
        self.order = order = np.argsort(2 * histories.tick + asked, kind="stable")
        ticks, own = histories.tick[order], histories.item[order]
        learner, item = [np.zeros(len(own), np.uint32)] * 2  # Numba checks a signed index for wrapping
        if histories.pairs:
            learner, item = (numbers.astype(np.uint32)[own] for numbers in histories.pairs)
        by_learner, days = np.argsort(learner, kind="stable"), np.zeros(len(own), np.float32)
        days[by_learner[1:]] = np.diff(ticks[by_learner]).clip(0) / DAY
        kept = np.exp(-np.minimum(days[:, None] / np.array(FORM_DAYS, np.float32), 30))
        starts = np.flatnonzero(np.r_[True, np.diff(2 * ticks + asked[order]), True]).astype(np.uint32)
        informs = histories.known & histories.counts
        columns = (column[order] for column in (histories.recalled, informs, asked))
        self._rows = _Rows._make([places[order].astype(np.uint32), learner, item, *columns, kept, starts])
        self._shape = tuple(int(numbers.max()) + 1 for numbers in histories.pairs or (learner, item))

    def track(
        self, predictions: Predictions, spread: float, form: float, ability: float, easiness: tuple[Array, Array]
    ) -> Tracked:
        """`easiness` has each item's mean and variance before the first row."""
        (learners, items), variances = self._shape, np.square([*np.multiply(FORM_SDS, form), ability])
        known = (np.zeros(items) + part for part in easiness)
        effects = Effects(np.zeros((learners, 3)), np.tile(np.diag(variances), (learners, 1, 1)), *known)
        asked, chances = _Asked(np.zeros((learners, 3)), np.zeros(items), np.zeros(2)), np.empty(len(self.order))
        if spread:
            predictions = predictions._replace(lasting_slope=predictions.lasting_slope / np.float32(spread))
        else:  # an item has no ease to take up what lasts
            predictions = predictions._replace(lasting_slope=predictions.slope)
        _track(self._rows, predictions, variances, effects, asked, chances)
        return Tracked(chances, effects, asked.sums[0] + asked.by_item**2 @ effects.variance, asked.sums[1])


@inline
def _let_time_pass(rows: _Rows, row: int, variances: Array, effects: Effects, asked: _Asked) -> None:
    who = rows.learner[row]
    for state in (SLOW_FORM, FAST_FORM):
        kept = np.float64(rows.kept[row, state])
        effects.learners[who, state] *= kept
        asked.with_states[who, state] *= kept
        for other in range(3):
            effects.covariance[who, state, other] *= kept
            effects.covariance[who, other, state] *= kept
        effects.covariance[who, state, state] += variances[state] * (1 - kept * kept)


class _Expected(NamedTuple):
    """A row's chance, and of its logit: the slopes in form and in what lasts, and the (co)variances."""

    chance: float
    slope: float
    lasting: float
    with_states: tuple[float, float, float]
    variance: float
    flattening: float  # by which that variance divides the logit


@inline
def _expect(rows: _Rows, row: int, predictions: Predictions, effects: Effects) -> _Expected:
    who, item, place = rows.learner[row], rows.item[row], rows.place[row]
    own = min(max(np.float64(predictions.chance[place]), _CERTAINTY), 1 - _CERTAINTY)
    scale, mean, covariance = 1 / (own * (1 - own)), effects.learners, effects.covariance
    slope, lasting = predictions.slope[place] * scale, predictions.lasting_slope[place] * scale
    slow = slope * (covariance[who, 0, 0] + covariance[who, 0, 1]) + lasting * covariance[who, 0, 2]
    fast = slope * (covariance[who, 1, 0] + covariance[who, 1, 1]) + lasting * covariance[who, 1, 2]
    ability = slope * (covariance[who, 2, 0] + covariance[who, 2, 1]) + lasting * covariance[who, 2, 2]
    variance = slope * (slow + fast) + lasting * (ability + lasting * effects.variance[item])
    shift = slope * (mean[who, SLOW_FORM] + mean[who, FAST_FORM])
    shift += lasting * (mean[who, ABILITY] + effects.easiness[item])
    # MacKay's approximation to the mean of a logistic function over a normal logit.
    flattening = math.sqrt(1 + math.pi / 8 * variance)
    chance = 1 / (1 + math.exp(-(math.log(own * own * scale) + shift) / flattening))
    chance = min(max(chance, _CERTAINTY), 1 - _CERTAINTY)
    return _Expected(chance, slope, lasting, (slow, fast, ability), variance, flattening)


@inline
def _learn(rows: _Rows, row: int, expected: _Expected, effects: Effects) -> None:
    who, item, noise = rows.learner[row], rows.item[row], expected.chance * (1 - expected.chance)
    gain = 1 / (1 + noise * expected.variance)
    surprise, with_item = gain * (rows.passed[row] - expected.chance), expected.lasting * effects.variance[item]
    for state in range(3):
        effects.learners[who, state] += expected.with_states[state] * surprise
        for other in range(3):
            shared = expected.with_states[state] * expected.with_states[other]
            effects.covariance[who, state, other] -= shared * noise * gain
    effects.easiness[item] += with_item * surprise
    effects.variance[item] -= with_item * with_item * noise * gain


@inline
def _add_to_count(rows: _Rows, row: int, expected: _Expected, asked: _Asked) -> None:
    who, weight = rows.learner[row], expected.chance * (1 - expected.chance) / expected.flattening
    for state in range(3):
        slope = weight * (expected.lasting if state == ABILITY else expected.slope)
        asked.sums[0] += slope * (2 * asked.with_states[who, state] + weight * expected.with_states[state])
        asked.with_states[who, state] += weight * expected.with_states[state]
    asked.by_item[rows.item[row]] += weight * expected.lasting
    asked.sums[1] += weight * expected.slope


@kernel
def _track(
    rows: _Rows, predictions: Predictions, variances: Array, effects: Effects, asked: _Asked, chances: Array
) -> None:
    for group in range(len(rows.starts) - 1):
        start, stop = rows.starts[group], rows.starts[group + 1]
        for row in range(start, stop):
            _let_time_pass(rows, row, variances, effects, asked)
            expected = _expect(rows, row, predictions, effects)
            chances[row] = expected.chance
            if rows.asked[row]:
                _add_to_count(rows, row, expected, asked)
        for row in range(start, stop):
            if rows.informs[row]:
                _learn(rows, row, _expect(rows, row, predictions, effects) if stop > start + 1 else expected, effects)
