"""What the passes and fails of an item say of its neurons, and so of its next review.

For each bin of ease z the filter carries the joint chance of z and of the number K of neurons that were retained at
the last reading, and how many of those are expected in each *cohort*: recruited at one practice, and so of one
stability. Its one approximation is that, given z, the shares of the cohorts do not depend on K.
Each lane of a vector is an item. Times are in days.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neurosim.compiled.expressions import Constants, evaluate
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import (
    CACHE_LINE,
    WIDTH,
    Array,
    Lanes,
    aligned_zeros,
    any_lane,
    full_like,
    load,
    load_lines,
    multiply_add,
    padded,
    splat,
    store,
)
from neurosim.engine.traces.ease_grid import SHARPNESS, EaseGrid
from neurosim.io.durations import TICKS
from neurosim.laws.law import RECALL, STUDY, CompiledLaw, Law
from neurosim.scenario.histories import Histories

MOST_NEURONS = 32
COHORTS = 12
"""Beyond these, the two cohorts that are closest in age become one, so a long history costs the same for each row."""
_ROWS_AT_ONCE = 2  # that `_drift` takes as one long vector, so that no sum waits for its last addition
_LINES = (0,) * (_ROWS_AT_ONCE * WIDTH * 4 // CACHE_LINE)
_LEAST_SURVIVAL = 1e-6
_NEGLIGIBLE = 1e-18  # keeps sums off zero, and off the slow subnormal numbers
_NO_ANSWER, _FAIL, _PASS, _HARD, _GOOD, _EASY = range(-1, 5)  # a row's outcome


class Predictions(NamedTuple):
    """For each row, from its item's earlier rows."""

    chance: Array
    slope: Array
    """Of the chance, in something that is added to the margin in this row alone."""
    lasting_slope: Array
    """Of the chance, in the mean of z. It shrinks as the item's own rows tell its ease."""


class Posterior(NamedTuple):
    """What is known of items at their last reading. The last axis is the item."""

    joint: Array
    """[bin, K + cohort]: the chance of z and K, and after those, that of z times the expected neurons of a cohort."""
    stability: Array
    """[cohort], as the practice that follows the reading leaves it."""


class _Buffer(NamedTuple):
    """One vector of items. All is done in place, so that it stays in the processor's nearest cache."""

    joint: Array
    stability: Array
    age: Array  # of each cohort
    scratch: Array
    counts: tuple[float, ...]  # the values of K. A tuple's length is known to the compiler, which unrolls the loops


class _Columns(NamedTuple):
    gap: Array
    outcome: Array
    pace: Array  # NaN where the answer time says nothing
    practice: Array


class Filter:
    """Histories, laid out for the kernel: the longest first, a vector of items at a time, a row of each at a time."""

    def __init__(self, histories: Histories) -> None:
        lengths = histories.number[histories.last] + 1
        order = np.argsort(-lengths, kind="stable")
        self._lanes = np.argsort(order)
        self._lengths = np.pad(lengths[order], (0, padded(len(order)) - len(order)))
        starts = np.cumsum([0, *self._lengths[::WIDTH]]) * WIDTH
        lanes = np.repeat(self._lanes, lengths)
        self.places = starts[lanes // WIDTH] + histories.number * WIDTH + lanes % WIDTH
        """Where each row is in the `Predictions`."""
        outcome = histories.recalled if histories.grade is None else histories.recalled * histories.grade.clip(_PASS)
        self._columns = _Columns(*(aligned_zeros((starts[-1],), np.float32) for _ in _Columns._fields))
        self._columns.pace.fill(np.nan)
        given = histories.gap / TICKS["day"], np.where(histories.answered, outcome, _NO_ANSWER), histories.pace
        for column, values in zip(self._columns, (*given, histories.practices), strict=True):
            column[self.places] = np.nan if values is None else values

    def run(self, law: Law, initial: float, grid: EaseGrid, keep: bool = False) -> tuple[Predictions, Posterior]:
        """With `keep`, the posterior is of each item that has rows, in order. Else it is empty."""
        kept = len(self._lengths) * keep
        bins, counts = grid.chance.shape
        shapes = (bins, padded(counts + COHORTS, _ROWS_AT_ONCE)), [COHORTS], [COHORTS], [_ROWS_AT_ONCE * bins + COHORTS]
        vectors = [aligned_zeros((*shape, WIDTH), np.float32) for shape in shapes]
        buffer = _Buffer._make([*vectors, tuple(np.arange(counts, dtype=np.float32))])
        posterior = Posterior(
            *(np.zeros((*shape, kept), np.float32) for shape in ((bins, counts + COHORTS), [COHORTS]))
        )
        predictions = Predictions(*np.empty((3, len(self._columns.gap)), np.float32))
        law, initial = replace(law, unit=law.unit / TICKS["day"]), float(initial)
        constants = law.constants()
        _filter(law.expressions, constants, initial, grid, buffer, self._lengths, self._columns, predictions, posterior)
        law.raise_any_fault(constants)
        return predictions, Posterior(*(part[..., self._lanes] for part in posterior)) if keep else posterior


@inline
def _get(rows: Array, row: int) -> Lanes:
    return load(rows, row * WIDTH)


@inline
def _set(rows: Array, row: int, value: Lanes) -> None:
    store(rows, row * WIDTH, value)


@inline
def _of_grade(outcome: Lanes, chances: Array, place: int) -> Lanes:
    """The chance of each lane's grade, given a pass; 1 if it has none."""
    hard, good, easy = chances.flat[3 * place], chances.flat[3 * place + 1], chances.flat[3 * place + 2]
    graded = np.where(outcome == _HARD, hard, np.where(outcome == _GOOD, good, splat(easy)))
    return np.where(outcome > _PASS, graded, 1)


@inline
def _first_view(grid: EaseGrid, buffer: _Buffer, outcome: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """No neuron is retained yet, so the outcome bears on the ease alone."""
    chance = lasting = zero = splat(np.float32(0))
    for z in range(len(grid.prior)):
        chance += grid.prior[z] * grid.first_chance[z]
        lasting += grid.prior[z] * grid.first_chance[z] * grid.centres[z]
    for z in range(len(grid.prior)):
        own = splat(grid.first_chance[z])
        for count in range(len(buffer.counts)):
            _set(buffer.joint[z], count, zero + _NEGLIGIBLE)
        passing = own / chance * _of_grade(outcome, grid.first_grades, z)
        evidence = np.where(outcome > _FAIL, passing, (1 - own) / (1 - chance))
        _set(buffer.joint[z], 0, grid.prior[z] * np.where(outcome == _NO_ANSWER, 1, evidence))
    return chance, zero, lasting


@inline
def _thin(chances: Array, counts: tuple[float, ...], gone: Lanes, joined: Lanes) -> None:
    """The chances of K, once each of the K neurons has `gone` with that chance, and then each idle one has `joined`.

    Either step is a Taylor shift of the generating function, by Horner's rule, and then a scaling.
    """
    neurons = len(counts) - 1
    for sweep in range(neurons):
        for count in range(neurons - 1, -1, -1):
            if count >= sweep:
                _set(chances, count, multiply_add(gone, _get(chances, count + 1), _get(chances, count)))
    power = 1 - gone
    for count in range(1, neurons + 1):
        _set(chances, count, _get(chances, count) * power)
        power *= 1 - gone
    for sweep in range(neurons):
        for count in range(1, neurons + 1):
            if count <= neurons - sweep:
                _set(chances, count, multiply_add(joined, _get(chances, count - 1), _get(chances, count)))
    power = 1 - joined
    for count in range(neurons - 1, -1, -1):
        _set(chances, count, _get(chances, count) * power)
        power *= 1 - joined


@inline
def _age_cohorts(
    law: CompiledLaw, constants: Constants, initial: float, buffer: _Buffer, old: int, columns: _Columns, place: int,
    number: int, real: Lanes,
) -> Lanes:  # fmt: skip
    """Open a cohort beside the `old` ones, and leave in the scratch the chance that each lasts through the gap.

    Gives the chance that an idle neuron joins and lasts. Rows past the end of an item's history are not `real`.
    """
    gap, retrieved = load(columns.gap, place), load(columns.practice, place) > STUDY
    _set(buffer.stability, old, splat(np.float32(initial)))
    _set(buffer.age, old, splat(np.float32(0)))
    for cohort in range(old + 1):
        stability = _get(buffer.stability, cohort)
        kept = np.exp(-evaluate(law.hazard, constants, 0, (gap, stability, real)))
        survives = real & (kept > _LEAST_SURVIVAL)
        grown = evaluate(law.rule, constants, 0, (gap, stability, initial, number, retrieved, survives))
        _set(buffer.scratch, cohort, np.where(real, np.maximum(kept, _LEAST_SURVIVAL), 1))
        _set(buffer.stability, cohort, np.where(real & (grown > 0), grown, stability))
        _set(buffer.age, cohort, _get(buffer.age, cohort) + gap)
    before = load(columns.practice, place - WIDTH)
    recruit = evaluate(law.recruit, constants, 0, (load(columns.gap, place - WIDTH), number - 1, before > STUDY, real))
    return np.where(real, np.where(before == RECALL, 0, recruit), 1) * _get(buffer.scratch, old)


@inline
def _forget(buffer: _Buffer, z: int, old: int, joined: Lanes) -> None:
    """Carry one bin's chances of K and its cohorts over the gap, and note how many neurons are then expected."""
    own, counts, left = buffer.joint[z], len(buffer.counts), splat(np.float32(0))
    held, idle = left + _NEGLIGIBLE, left
    for cohort in range(old):
        mass, survival = _get(own, counts + cohort), _get(buffer.scratch, cohort)
        held, left = held + mass, multiply_add(mass, survival, left)
        _set(own, counts + cohort, mass * survival)
    for count in range(counts - 1):
        idle = multiply_add(buffer.counts[counts - 1 - count], _get(own, count), idle)
    _set(own, counts + old, idle * joined)
    _set(buffer.scratch, COHORTS + z, multiply_add(idle, joined, left + _NEGLIGIBLE))
    # If an old neuron is likelier to last than an idle one is to join and last, it is as if it first had a chance to
    # go, and then the same chance to join as the rest. If it is less likely, the two kinds change places.
    gone = np.maximum(held - left, 0) / (held * np.maximum(1 - joined, 1e-9))
    weaker, joins = (left < 0.9999 * joined * held) & (held > 1e-12), joined
    if any_lane(weaker):
        joins = np.where(weaker, left / held, joined)
        gone = np.where(weaker, (1 - joined) / (1 - joins), gone)
        for count in range(counts // 2):
            few, many = _get(own, count), _get(own, counts - 1 - count)
            _set(own, count, np.where(weaker, many, few))
            _set(own, counts - 1 - count, np.where(weaker, few, many))
    _thin(own, buffer.counts, np.minimum(gone, 1), joins)


@inline
def _weigh(grid: EaseGrid, buffer: _Buffer, cohorts: int, outcome: Lanes, pace: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Bayes' rule for a reading. Gives its `Predictions`."""
    passes = fails = slope = ease = ease_of_passes = zero = splat(np.float32(0))
    counts, timed, pace = len(buffer.counts), pace == pace, pace * SHARPNESS
    any_graded, any_timed = any_lane(outcome > _PASS), any_lane(timed)
    for z in range(len(grid.prior)):
        own = buffer.joint[z]
        expected = own_passes = own_fails = zero
        for count in range(counts):
            chance, prior = grid.chance[z, count], _get(own, count)
            passing, failing = prior * chance, prior * (np.float32(1) - chance)
            own_passes, own_fails = own_passes + passing, own_fails + failing
            slope = multiply_add(grid.slope[z, count], prior, slope)
            if any_graded:
                passing *= _of_grade(outcome, grid.grades, z * counts + count)
            if any_timed:
                miss = pace - grid.pace[z, count]
                tail = multiply_add(miss, miss, 1)
                passing = np.where(timed, passing / (tail * tail * tail), passing)
            weight = np.where(outcome > _FAIL, passing, np.where(outcome == _FAIL, failing, prior))
            weight = np.maximum(weight, _NEGLIGIBLE)
            expected = multiply_add(buffer.counts[count], weight, expected)
            _set(own, count, weight)
        passes, fails = passes + own_passes, fails + own_fails
        ease += (own_passes + own_fails) * grid.centres[z]
        ease_of_passes += own_passes * grid.centres[z]
        scale = expected / _get(buffer.scratch, COHORTS + z)
        for cohort in range(counts, counts + cohorts):
            _set(own, cohort, np.maximum(_get(own, cohort) * scale, _NEGLIGIBLE))
    total = passes + fails
    return passes / total, slope / total, (ease_of_passes - ease * passes / total) / total


@inline
def _merge_closest(buffer: _Buffer, counts: int) -> None:
    """Free the last cohort's place. The choice rests on times alone, so the result is smooth in the parameters."""
    zero, masses = splat(np.float32(0)), buffer.scratch
    least, chosen = zero + np.inf, zero
    for cohort in range(COHORTS):
        mass = zero + _NEGLIGIBLE
        for z in range(len(buffer.joint)):
            mass += _get(buffer.joint[z], counts + cohort)
        _set(masses, cohort, mass)
    for cohort in range(COHORTS - 1):
        ratio = (_get(buffer.age, cohort) + 0.02) / (_get(buffer.age, cohort + 1) + 0.02)
        least, chosen = np.minimum(ratio, least), np.where(ratio < least, cohort, chosen)
    for cohort in range(COHORTS - 1):
        older, younger = chosen > cohort, chosen < cohort
        share = _get(masses, cohort + 1) / (_get(masses, cohort) + _get(masses, cohort + 1))
        share = np.where(older, 0, np.where(younger, 1, share))
        # Rates of loss add up, so it is they that are averaged.
        rate = (1 - share) / _get(buffer.stability, cohort) + share / _get(buffer.stability, cohort + 1)
        _set(buffer.stability, cohort, 1 / rate)
        _set(buffer.age, cohort, np.where(younger, _get(buffer.age, cohort + 1), _get(buffer.age, cohort)))
        for z in range(len(buffer.joint)):
            own, following = _get(buffer.joint[z], counts + cohort), _get(buffer.joint[z], counts + cohort + 1)
            _set(buffer.joint[z], counts + cohort, np.where(younger, 0, own) + np.where(older, 0, following))


@inline
def _drift(grid: EaseGrid, buffer: _Buffer, rows: int) -> None:
    """Move the ease as a practice does, and make the chances add up to 1."""
    bins, stride, zero = len(grid.prior), buffer.joint.shape[1], splat(np.float32(0))
    total = zero
    for z in range(bins):
        own = zero
        for count in range(len(buffer.counts)):
            own += _get(buffer.joint, z * stride + count)
        total += own
    scale = 1 / total
    for row in range(0, rows, _ROWS_AT_ONCE):
        for z in range(bins):
            for k in range(_ROWS_AT_ONCE):
                _set(buffer.scratch, z * _ROWS_AT_ONCE + k, _get(buffer.joint, z * stride + row + k) * scale)
        for z in range(bins):
            moved = full_like(load_lines(buffer.scratch, 0, _LINES), 0)
            for source in range(max(z - grid.reach, 0), min(z + grid.reach + 1, bins)):
                chances = load_lines(buffer.scratch, source * _ROWS_AT_ONCE * WIDTH, _LINES)
                moved = multiply_add(grid.moves[z, np.uintp(source)], chances, moved)
            _set(buffer.joint, z * stride + row, moved)


@inline
def _keep(buffer: _Buffer, slot: int, posterior: Posterior, lane: int, cohorts: int) -> None:
    for z in range(len(buffer.joint)):
        for row in range(len(buffer.counts) + cohorts):
            posterior.joint[z, row, lane] = buffer.joint[z, row, slot]
    for cohort in range(cohorts):
        posterior.stability[cohort, lane] = buffer.stability[cohort, slot]


@kernel
def _filter(
    law: CompiledLaw, constants: Constants, initial: float, grid: EaseGrid, buffer: _Buffer, lengths: Array,
    columns: _Columns, predictions: Predictions, posterior: Posterior,
) -> None:  # fmt: skip
    place, counts = 0, len(buffer.counts)
    for lane in range(0, len(lengths), WIDTH):
        cohorts = 0
        for number in range(lengths[lane]):
            outcome = load(columns.outcome, place)
            if number == 0:
                chance, slope, lasting = _first_view(grid, buffer, outcome)
            else:
                real = load(lengths, lane) > number
                joined = _age_cohorts(law, constants, initial, buffer, cohorts, columns, place, number, real)
                for z in range(len(grid.prior)):
                    _forget(buffer, z, cohorts, joined)
                cohorts += 1
                chance, slope, lasting = _weigh(grid, buffer, cohorts, outcome, load(columns.pace, place))
            store(predictions.chance, place, chance)
            store(predictions.slope, place, slope)
            store(predictions.lasting_slope, place, lasting)
            if cohorts == COHORTS:
                _merge_closest(buffer, counts)
                cohorts -= 1
            for slot in range(WIDTH if posterior.joint.size else 0):
                if lengths[lane + slot] == number + 1:
                    _keep(buffer, slot, posterior, lane + slot, cohorts)
            if number + 1 < lengths[lane]:
                _drift(grid, buffer, counts + cohorts)
            place += WIDTH
