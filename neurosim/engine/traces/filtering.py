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
    WIDTH,
    Array,
    Lanes,
    aligned_zeros,
    any_lane,
    load,
    multiply_add,
    padded,
    splat,
    store,
)
from neurosim.engine.traces.ease_grid import EaseGrid
from neurosim.io.durations import TICKS
from neurosim.laws.law import RECALL, STUDY, CompiledLaw, Law
from neurosim.scenario.histories import Histories

MOST_NEURONS = 32
COHORTS = 12
"""Beyond these, the two cohorts that are closest in age become one, so a long history costs the same for each row."""
_ABREAST = 4  # sums that `_drift` keeps going, so that none waits for its last addition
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


class _Desk(NamedTuple):
    """One vector of items. All is done in place, so that it stays in the processor's nearest cache."""

    joint: Array
    stability: Array
    age: Array  # of each cohort
    scratch: Array
    counts: tuple[float, ...]  # the values of K. A tuple's length is known to the compiler, which unrolls the loops


class _Memory(NamedTuple):
    constants: Constants  # of the law
    initial: float  # stability
    grid: EaseGrid


class _Columns(NamedTuple):
    gap: Array
    outcome: Array
    pace: Array  # NaN where the answer time says nothing
    practice: Array


class _Row(NamedTuple):
    """A review of each item. A vector of items has rows up to its longest history, so some are not `real`."""

    number: int
    place: int  # in the columns
    real: Lanes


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
        """Where each row is in the `predictions`."""
        outcome = histories.recalled if histories.grade is None else histories.recalled * histories.grade.clip(_PASS)
        self._columns = _Columns(*(aligned_zeros((starts[-1],), np.float32) for _ in _Columns._fields))
        self._columns.pace.fill(np.nan)
        given = histories.gap / TICKS["day"], np.where(histories.answered, outcome, _NO_ANSWER), histories.pace
        for column, values in zip(self._columns, (*given, histories.practices), strict=True):
            column[self.places] = np.nan if values is None else values

    def predictions(self, law: Law, initial: float, grid: EaseGrid) -> Predictions:
        return self._run(law, initial, grid, 0)[0]

    def beliefs(self, law: Law, initial: float, grid: EaseGrid) -> Posterior:
        """For each item that has rows, in order."""
        return Posterior(*(part[..., self._lanes] for part in self._run(law, initial, grid, len(self._lengths))[1]))

    def _run(self, law: Law, initial: float, grid: EaseGrid, kept: int) -> tuple[Predictions, Posterior]:
        bins, counts = grid.chance.shape
        joint, cohorts, scratch = (bins, counts + COHORTS), (COHORTS,), (max(_ABREAST * bins, COHORTS),)
        vectors = [aligned_zeros((*shape, WIDTH), np.float32) for shape in (joint, cohorts, cohorts, scratch)]
        desk = _Desk._make([*vectors, tuple(np.arange(counts, dtype=np.float32))])
        beliefs = Posterior(*(np.zeros((*shape, kept), np.float32) for shape in (joint, cohorts)))
        predictions = Predictions(*np.empty((3, len(self._columns.gap)), np.float32))
        law = replace(law, unit=law.unit / TICKS["day"])
        memory = _Memory(law.constants(), float(initial), grid)
        _filter(law.expressions, memory, desk, self._lengths, self._columns, predictions, beliefs)
        law.raise_any_fault(memory.constants)
        return predictions, beliefs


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
def _first_view(grid: EaseGrid, desk: _Desk, outcome: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """No neuron is retained yet, so the outcome bears on the ease alone."""
    chance = lasting = zero = splat(np.float32(0))
    for z in range(len(grid.prior)):
        chance += grid.prior[z] * grid.first_chance[z]
        lasting += grid.prior[z] * grid.first_chance[z] * grid.centres[z]
    for z in range(len(grid.prior)):
        own = splat(grid.first_chance[z])
        for count in range(len(desk.counts)):
            _set(desk.joint[z], count, zero + _NEGLIGIBLE)
        passing = own / chance * _of_grade(outcome, grid.first_grades, z)
        evidence = np.where(outcome > _FAIL, passing, (1 - own) / (1 - chance))
        _set(desk.joint[z], 0, grid.prior[z] * np.where(outcome == _NO_ANSWER, 1, evidence))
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
def _review(
    law: CompiledLaw, memory: _Memory, desk: _Desk, old: int, columns: _Columns, row: _Row
) -> tuple[Lanes, Lanes, Lanes]:
    """Recruit a cohort beside the `old` ones, let the gap pass, and weigh by the outcome. Gives `Predictions`."""
    (constants, initial, grid), (number, place, real) = memory, row
    gap, outcome, pace = load(columns.gap, place), load(columns.outcome, place), load(columns.pace, place)
    retrieved, before = load(columns.practice, place) > STUDY, load(columns.practice, place - WIDTH)
    zero, counts, survival = splat(np.float32(0)), len(desk.counts), desk.scratch
    _set(desk.stability, old, zero + initial)
    _set(desk.age, old, zero)
    for cohort in range(old + 1):
        stability = _get(desk.stability, cohort)
        kept = np.exp(-evaluate(law.hazard, constants, 0, (gap, stability, real)))
        survives = real & (kept > _LEAST_SURVIVAL)
        grown = evaluate(law.rule, constants, 0, (gap, stability, initial, number, retrieved, survives))
        _set(survival, cohort, np.where(real, np.maximum(kept, _LEAST_SURVIVAL), 1))
        _set(desk.stability, cohort, np.where(real & (grown > 0), grown, stability))
        _set(desk.age, cohort, _get(desk.age, cohort) + gap)
    recruit = evaluate(law.recruit, constants, 0, (load(columns.gap, place - WIDTH), number - 1, before > STUDY, real))
    joined = np.where(real, np.where(before == RECALL, 0, recruit), 1) * _get(survival, old)
    passes = fails = slope = ease = ease_of_passes = zero
    timed, pace = pace == pace, pace * grid.sharpness
    any_graded, any_timed = any_lane(outcome > _PASS), any_lane(timed)
    for z in range(len(grid.prior)):
        own, held, left, idle = desk.joint[z], zero + _NEGLIGIBLE, zero, zero
        for cohort in range(old):
            mass = _get(own, counts + cohort)
            held, left = held + mass, multiply_add(mass, _get(survival, cohort), left)
        for count in range(counts - 1):
            idle = multiply_add(desk.counts[counts - 1 - count], _get(own, count), idle)
        # If an old neuron is likelier to last than an idle one is to join and last, it is as if it first had a chance
        # to go, and then the same chance to join as the rest. If it is less likely, the two kinds change places.
        gone = np.maximum(held - left, 0) / (held * np.maximum(1 - joined, 1e-9))
        weaker, joins = (left < 0.9999 * joined * held) & (held > 1e-12), joined
        if any_lane(weaker):
            joins = np.where(weaker, left / held, joined)
            gone = np.where(weaker, (1 - joined) / (1 - joins), gone)
            for count in range(counts // 2):
                few, many = _get(own, count), _get(own, counts - 1 - count)
                _set(own, count, np.where(weaker, many, few))
                _set(own, counts - 1 - count, np.where(weaker, few, many))
        _thin(own, desk.counts, np.minimum(gone, 1), joins)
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
            expected = multiply_add(desk.counts[count], weight, expected)
            _set(own, count, weight)
        passes, fails = passes + own_passes, fails + own_fails
        ease += (own_passes + own_fails) * grid.centres[z]
        ease_of_passes += own_passes * grid.centres[z]
        scale = expected / multiply_add(idle, joined, left + _NEGLIGIBLE)
        for cohort in range(old):
            mass = _get(own, counts + cohort) * _get(survival, cohort) * scale
            _set(own, counts + cohort, np.maximum(mass, _NEGLIGIBLE))
        _set(own, counts + old, idle * joined * scale)
    total = passes + fails
    return passes / total, slope / total, (ease_of_passes - ease * passes / total) / total


@inline
def _merge_closest(desk: _Desk, counts: int) -> None:
    """Free the last cohort's place. The choice rests on times alone, so the result is smooth in the parameters."""
    zero, masses = splat(np.float32(0)), desk.scratch
    least, chosen = zero + np.inf, zero
    for cohort in range(COHORTS):
        mass = zero + _NEGLIGIBLE
        for z in range(len(desk.joint)):
            mass += _get(desk.joint[z], counts + cohort)
        _set(masses, cohort, mass)
    for cohort in range(COHORTS - 1):
        ratio = (_get(desk.age, cohort) + 0.02) / (_get(desk.age, cohort + 1) + 0.02)
        least, chosen = np.minimum(ratio, least), np.where(ratio < least, cohort, chosen)
    for cohort in range(COHORTS - 1):
        older, younger = chosen > cohort, chosen < cohort
        share = _get(masses, cohort + 1) / (_get(masses, cohort) + _get(masses, cohort + 1))
        share = np.where(older, 0, np.where(younger, 1, share))
        # Rates of loss add up, so it is they that are averaged.
        rate = (1 - share) / _get(desk.stability, cohort) + share / _get(desk.stability, cohort + 1)
        _set(desk.stability, cohort, 1 / rate)
        _set(desk.age, cohort, np.where(younger, _get(desk.age, cohort + 1), _get(desk.age, cohort)))
        for z in range(len(desk.joint)):
            own, following = _get(desk.joint[z], counts + cohort), _get(desk.joint[z], counts + cohort + 1)
            _set(desk.joint[z], counts + cohort, np.where(younger, 0, own) + np.where(older, 0, following))


@inline
def _drift(grid: EaseGrid, desk: _Desk, rows: int) -> None:
    """Move the ease as a practice does, and make the chances add up to 1."""
    bins, stride, zero = len(grid.prior), desk.joint.shape[1], splat(np.float32(0))
    total = zero
    for z in range(bins):
        own = zero
        for count in range(len(desk.counts)):
            own += _get(desk.joint, z * stride + count)
        total += own
    scale = 1 / total
    for row in range(0, rows, _ABREAST):
        for z in range(bins):
            for k in range(_ABREAST):
                _set(desk.scratch, z * _ABREAST + k, _get(desk.joint, z * stride + min(row + k, rows - 1)) * scale)
        for z in range(bins):
            first = second = third = fourth = zero
            for source in range(max(z - grid.reach, 0), min(z + grid.reach + 1, bins)):
                share, place = grid.moves[z, source], source * _ABREAST
                first = multiply_add(share, _get(desk.scratch, place), first)
                second = multiply_add(share, _get(desk.scratch, place + 1), second)
                third = multiply_add(share, _get(desk.scratch, place + 2), third)
                fourth = multiply_add(share, _get(desk.scratch, place + 3), fourth)
            _set(desk.joint, z * stride + row, first)
            _set(desk.joint, z * stride + min(row + 1, rows - 1), second)
            _set(desk.joint, z * stride + min(row + 2, rows - 1), third)
            _set(desk.joint, z * stride + min(row + 3, rows - 1), fourth)


@inline
def _keep(desk: _Desk, seat: int, beliefs: Posterior, lane: int, counts: int, cohorts: int) -> None:
    for z in range(len(desk.joint)):
        for row in range(counts + cohorts):
            beliefs.joint[z, row, lane] = desk.joint[z, row, seat]
    for cohort in range(cohorts):
        beliefs.stability[cohort, lane] = desk.stability[cohort, seat]


@kernel
def _filter(
    law: CompiledLaw, memory: _Memory, desk: _Desk, lengths: Array, columns: _Columns,
    predictions: Predictions, beliefs: Posterior,
) -> None:  # fmt: skip
    place, counts, grid = 0, len(desk.counts), memory.grid
    for lane in range(0, len(lengths), WIDTH):
        cohorts = 0
        for number in range(lengths[lane]):
            if number == 0:
                chance, slope, lasting = _first_view(grid, desk, load(columns.outcome, place))
            else:
                row = _Row(number, place, load(lengths, lane) > number)
                chance, slope, lasting = _review(law, memory, desk, cohorts, columns, row)
                cohorts += 1
            store(predictions.chance, place, chance)
            store(predictions.slope, place, slope)
            store(predictions.lasting_slope, place, lasting)
            if cohorts == COHORTS:
                _merge_closest(desk, counts)
                cohorts -= 1
            for seat in range(WIDTH if beliefs.joint.size else 0):
                if lengths[lane + seat] == number + 1:
                    _keep(desk, seat, beliefs, lane + seat, counts, cohorts)
            if number + 1 < lengths[lane]:
                _drift(grid, desk, counts + cohorts)
            place += WIDTH
