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
from neurosim.laws.law import CompiledLaw, Law
from neurosim.scenario.histories import Histories

MOST_NEURONS = 32
COHORTS = 12
"""Beyond these, the two cohorts that are closest in age become one, so a long history costs the same for each row."""
_ABREAST = 4  # sums that `_drift` keeps going, so that none waits for its last addition
_LEAST_SURVIVAL = 1e-6
_NEGLIGIBLE = 1e-18  # keeps sums off zero, and off the slow subnormal numbers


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


class _Row(NamedTuple):
    """A review of each item. A vector of items has rows up to its longest history, so some are not `real`."""

    number: int
    gap: Lanes
    gap_before: Lanes
    passed: Lanes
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
        self._places = starts[lanes // WIDTH] + histories.number * WIDTH + lanes % WIDTH
        self._gaps, self._outcomes = (aligned_zeros((starts[-1],), np.float32) for _ in range(2))
        self._gaps[self._places], self._outcomes[self._places] = histories.gap / TICKS["day"], histories.recalled
        self._outcomes[self._places[histories.first & ~histories.real]] = -1  # a first view that nobody saw

    def chances(self, law: Law, initial: float, grid: EaseGrid) -> Array:
        """Each row's chance of recall, from its item's earlier rows."""
        return np.asarray(self._run(law, initial, grid, 0)[0].take(self._places))

    def beliefs(self, law: Law, initial: float, grid: EaseGrid) -> Posterior:
        """For each item that has rows, in order."""
        return Posterior(*(part[..., self._lanes] for part in self._run(law, initial, grid, len(self._lengths))[1]))

    def _run(self, law: Law, initial: float, grid: EaseGrid, kept: int) -> tuple[Array, Posterior]:
        bins, counts = grid.chance.shape
        joint, cohorts, scratch = (bins, counts + COHORTS), (COHORTS,), (max(_ABREAST * bins, COHORTS),)
        vectors = [aligned_zeros((*shape, WIDTH), np.float32) for shape in (joint, cohorts, cohorts, scratch)]
        desk = _Desk._make([*vectors, tuple(np.arange(counts, dtype=np.float32))])
        beliefs = Posterior(*(np.zeros((*shape, kept), np.float32) for shape in (joint, cohorts)))
        chances = np.empty_like(self._gaps)
        law = replace(law, unit=law.unit / TICKS["day"])
        memory = _Memory(law.constants(), float(initial), grid)
        _filter(law.expressions, memory, desk, self._lengths, self._gaps, self._outcomes, chances, beliefs)
        law.raise_any_fault(memory.constants)
        return chances, beliefs


@inline
def _get(rows: Array, row: int) -> Lanes:
    return load(rows, row * WIDTH)


@inline
def _set(rows: Array, row: int, value: Lanes) -> None:
    store(rows, row * WIDTH, value)


@inline
def _first_view(grid: EaseGrid, desk: _Desk, outcome: Lanes) -> Lanes:
    """No neuron is retained yet, so the outcome bears on the ease alone."""
    chance = splat(np.float32(0))
    for z in range(len(grid.prior)):
        chance += grid.prior[z] * grid.first_chance[z]
    for z in range(len(grid.prior)):
        own = splat(grid.first_chance[z])
        for count in range(len(desk.counts)):
            _set(desk.joint[z], count, splat(np.float32(_NEGLIGIBLE)))
        evidence = np.where(outcome > 0, own / chance, (1 - own) / (1 - chance))
        _set(desk.joint[z], 0, grid.prior[z] * np.where(outcome < 0, 1, evidence))
    return chance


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
def _review(law: CompiledLaw, memory: _Memory, desk: _Desk, old: int, row: _Row) -> Lanes:
    """Recruit a cohort beside the `old` ones, let the gap pass, and weigh by the outcome. Gives a pass's chance."""
    (constants, initial, grid), (number, gap, gap_before, passed, real) = memory, row
    zero, counts, survival = splat(np.float32(0)), len(desk.counts), desk.scratch
    _set(desk.stability, old, zero + initial)
    _set(desk.age, old, zero)
    for cohort in range(old + 1):
        stability = _get(desk.stability, cohort)
        kept = np.exp(-evaluate(law.hazard, constants, 0, (gap, stability, real)))
        survives = real & (kept > _LEAST_SURVIVAL)
        grown = evaluate(law.rule, constants, 0, (gap, stability, initial, number, True, survives))
        _set(survival, cohort, np.where(real, np.maximum(kept, _LEAST_SURVIVAL), 1))
        _set(desk.stability, cohort, np.where(real & (grown > 0), grown, stability))
        _set(desk.age, cohort, _get(desk.age, cohort) + gap)
    recruit = np.where(real, evaluate(law.recruit, constants, 0, (gap_before, number - 1, True, real)), 1)
    joined, passes, fails = recruit * _get(survival, old), zero, zero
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
        expected = zero
        for count in range(counts):
            chance, prior = grid.chance[z, count], _get(own, count)
            passing, failing = prior * chance, prior * (np.float32(1) - chance)
            weight = np.maximum(np.where(passed, passing, failing), _NEGLIGIBLE)
            passes, fails = passes + passing, fails + failing
            expected = multiply_add(desk.counts[count], weight, expected)
            _set(own, count, weight)
        scale = expected / multiply_add(idle, joined, left + _NEGLIGIBLE)
        for cohort in range(old):
            mass = _get(own, counts + cohort) * _get(survival, cohort) * scale
            _set(own, counts + cohort, np.maximum(mass, _NEGLIGIBLE))
        _set(own, counts + old, idle * joined * scale)
    return passes / (passes + fails)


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
    law: CompiledLaw, memory: _Memory, desk: _Desk, lengths: Array, gaps: Array, outcomes: Array,
    chances: Array, beliefs: Posterior,
) -> None:  # fmt: skip
    place, counts, grid = 0, len(desk.counts), memory.grid
    for lane in range(0, len(lengths), WIDTH):
        cohorts = 0
        for number in range(lengths[lane]):
            if number == 0:
                store(chances, place, _first_view(grid, desk, load(outcomes, place)))
            else:
                passed, real = load(outcomes, place) > 0, load(lengths, lane) > number
                row = _Row(number, load(gaps, place), load(gaps, place - WIDTH), passed, real)
                store(chances, place, _review(law, memory, desk, cohorts, row))
                cohorts += 1
            if cohorts == COHORTS:
                _merge_closest(desk, counts)
                cohorts -= 1
            for seat in range(WIDTH if beliefs.joint.size else 0):
                if lengths[lane + seat] == number + 1:
                    _keep(desk, seat, beliefs, lane + seat, counts, cohorts)
            if number + 1 < lengths[lane]:
                _drift(grid, desk, counts + cohorts)
            place += WIDTH
