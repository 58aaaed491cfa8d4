"""When a card is next due: what each scheduler makes of a grade, for a vector of lanes at a time."""

from typing import NamedTuple

import numpy as np

from neurosim.compiled.expressions import Constants, Expression, evaluate
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import WIDTH, Array, Lanes, any_lane, convert, load, splat, store
from neurosim.engine.neurons.lanes import State
from neurosim.engine.traces.traces import Readers
from neurosim.io.durations import DAY
from neurosim.laws import schedulers
from neurosim.laws.anki import Card, answered
from neurosim.laws.intervals import streak_and_lapses
from neurosim.laws.schedulers import AGAIN, Policy
from neurosim.laws.steps import MOST_TRIES, NEW, next_step

STEP_ROWS = 6
STEP, PRESET, LAG, PENDING, TRIES, SECONDS = range(-STEP_ROWS, 0)
"""A course with `Steps` has these rows after the scheduler's own: the card's step, the number of its deck's options,
the ticks from the last review that the scheduler saw to the last practice, the interval that follows the steps, the
answers in a row, and the time spent on it. A course that is only timed has just that last row."""


class Cards(NamedTuple):
    """Lanes, with what the scheduler knows of each."""

    state: State
    readers: Readers
    due: Array
    known: Array  # the scheduler's state, as [row, lane]
    constants: Constants  # of its formula


class Steps(NamedTuple):
    tables: Array  # a `step_table` for each preset
    anki: Array | None  # the options of each preset
    sitting: int  # the tick that all of today's reviews count from, or −1 in a course without sittings


@inline
def _update(row: Array, slot: int, values: Lanes, where: Lanes) -> None:
    store(row, slot, np.where(where, values, load(row, slot)))


@inline
def _next_interval(
    cards: Cards, policy: Policy, formula: Expression, slot: int, now: Lanes, elapsed: Lanes, grade: Lanes, told: Lanes
) -> Lanes:
    """In ticks, before the cap. Updates the scheduler's state in the lanes where it is `told` of the review."""
    known, numbers, passed = cards.known, policy.numbers, grade > AGAIN
    if policy.scheduler <= schedulers.FORMULA:
        # The rows are the last interval and, but for Leitner's, the reviews, the streak and the lapses.
        reviews = streak = lapses = last = load(known, slot)
        if policy.scheduler == schedulers.FORMULA:
            reviews = load(known[1], slot)
            streak, lapses = streak_and_lapses(reviews, load(known[2], slot), load(known[3], slot), passed)
            _update(known[1], slot, reviews + 1, told)
            _update(known[2], slot, streak, told)
            _update(known[3], slot, lapses, told)
        item = convert(load(cards.state.unit, slot), np.float64)
        history = item, now, reviews, passed, np.where(last > 0, elapsed, 0), last, streak, lapses, told
        interval = evaluate(formula, cards.constants, slot, history)
        interval = np.where(interval > 0, np.minimum(interval, policy.longest), policy.longest)  # else it has failed
        _update(known[0], slot, interval, told)
        return interval
    if policy.scheduler == schedulers.SM2:
        days, ease, streak = schedulers.sm2(
            numbers, load(known, slot), load(known[1], slot), load(known[2], slot), grade
        )
        _update(known[0], slot, np.minimum(days, policy.longest / DAY), told)
        _update(known[1], slot, ease, told)
        _update(known[2], slot, streak, told)
        return days * DAY
    if policy.scheduler == schedulers.FSRS:
        gap = np.floor(elapsed / DAY)
        days, stability, difficulty = schedulers.fsrs(numbers, load(known, slot), load(known[1], slot), gap, grade)
        _update(known[0], slot, stability, told)
        _update(known[1], slot, difficulty, told)
        return days * DAY
    if policy.scheduler == schedulers.PLANNED:
        held = load(known, slot)
        for place in range(slot, slot + WIDTH):
            review = np.minimum(np.int64(known[0, place]), policy.stride - 1)
            known[0, place] = numbers[(cards.state.unit[place] * policy.stride + review) % len(numbers)]
        interval = load(known, slot)
        store(known, slot, np.where(told, held + 1, held))
        return interval
    return splat(policy.longest)  # Python sets the real one


@kernel
def advise(
    cards: Cards, policy: Policy, formula: Expression, now: Array, elapsed: Array, grades: Array, intervals: Array
) -> None:
    """Tell the scheduler of a review without holding it, in the lanes whose grade is not 0."""
    for lane in range(0, len(intervals), WIDTH):
        when, gap, grade = load(now, lane), load(elapsed, lane), load(grades, lane)
        store(intervals, lane, _next_interval(cards, policy, formula, lane, when, gap, grade, grade > 0))


@inline
def _by_anki(
    options: Array | None, cards: Cards, policy: Policy, formula: Expression, slot: int, now: Lanes, elapsed: Lanes,
    grade: Lanes, told: Lanes,
) -> Lanes:  # fmt: skip
    """As `_next_interval`. A kernel holds either Anki's scheduler or all the others."""
    if options is None:
        return _next_interval(cards, policy, formula, slot, now, elapsed, grade, told)
    known, late = cards.known, np.maximum(np.floor(convert(now - load(cards.due, slot), np.float64) / DAY), 0)
    for preset in range(len(options)):
        own = told & (load(known[PRESET], slot) == preset)
        if any_lane(own):
            card = Card(load(known, slot), load(known[1], slot), load(known[2], slot), load(known[3], slot))
            card = answered(options[preset], card, load(known[STEP], slot), np.floor(elapsed / DAY), late, grade)
            for row in range(len(card)):
                _update(known[row], slot, card[row], own)
    return load(known, slot) * DAY


@inline
def next_due(
    steps: Steps | None, cards: Cards, policy: Policy, formula: Expression, slot: int, now: Lanes, grade: Lanes,
    taken: Lanes,
) -> Lanes:  # fmt: skip
    since = convert(now - load(cards.state.clock, slot), np.float64)
    if steps is None:
        interval = np.minimum(_next_interval(cards, policy, formula, slot, now, since, grade, taken), policy.longest)
        return now + convert(np.rint(interval), np.int64)
    known, when = cards.known, now if steps.sitting < 0 else splat(steps.sitting)
    step, lag, into_sitting = load(known[STEP], slot), load(known[LAG], slot), convert(now - when, np.float64)
    sees_steps = policy.scheduler == schedulers.FSRS or policy.scheduler == schedulers.ANKI
    told = taken & ((step == 0) | (step == NEW) | sees_steps)
    interval = _by_anki(steps.anki, cards, policy, formula, slot, when, since + lag - into_sitting, grade, told)
    _update(known[PENDING], slot, np.minimum(interval, policy.longest), told)
    after = delay = 0 * grade
    for preset in range(len(steps.tables)):
        own = load(known[PRESET], slot) == preset
        if any_lane(own):
            found = next_step(steps.tables[preset], step, grade)
            after, delay = np.where(own, found[0], after), np.where(own, found[1], delay)
    tries = load(known[TRIES], slot) + 1
    delay = np.where(tries < MOST_TRIES, delay, np.maximum(delay, DAY))
    soon = ~(after == 0) & (delay < DAY)
    delay = np.where(after == 0, load(known[PENDING], slot), delay)
    if steps.sitting >= 0:  # only a step stays within the sitting
        delay = np.where(soon, np.minimum(into_sitting + delay, DAY), np.maximum(delay, DAY))
    store(known[STEP], slot, after)
    store(known[LAG], slot, np.where(told, into_sitting, lag + since))
    store(known[TRIES], slot, np.where(soon, tries, 0))
    return when + convert(np.rint(delay), np.int64)
