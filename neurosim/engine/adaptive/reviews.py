"""The kernel of adaptive schedules.

Only a few lanes are due at any time, and vectors need them side by side. So due lanes are copied to a *desk*, one strip
wide, and reviewed there again and again. One that is due no more goes back, and the next in the queue takes its seat.
"""

from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import WIDTH, Array, Lanes, convert, load, splat, store
from neurosim.engine.neurons.lanes import STRIP, State, practise_strip, redraw_strip
from neurosim.engine.traces.traces import Readers, count_retained, drift_lanes, is_recalled
from neurosim.io.durations import DAY
from neurosim.laws import schedulers
from neurosim.laws.rules import Law
from neurosim.laws.schedulers import MOST_REVIEWS, Policy
from neurosim.scenario.schedules.calendars import NEVER

_ROUNDS_IN_AN_EVENT = 20_000  # a fraction of a second, so that Ctrl-C is heard


class Cards(NamedTuple):
    """Lanes, with what the scheduler knows of each."""

    state: State
    readers: Readers
    due: Array
    memo: Array  # [row, lane]


class Seats(NamedTuple):
    """An entry for each place at the desk."""

    lane: Array  # where its card came from
    taken: Array  # 1 or 0
    now: Array
    passed: Array
    free: Array  # lists of seats, and of their lanes
    leaving: Array
    homes: Array


class Rules(NamedTuple):
    law: Law
    policy: Policy
    independent: bool
    life_key: int
    reading_key: int


@inline
def _copy_row(target: Array, places: Array, source: Array, origins: Array) -> None:
    for index in range(len(places)):
        target[places[index]] = source[origins[index]]


@inline
def _copy_rows(target: Array, places: Array, source: Array, origins: Array) -> None:
    for row in range(len(target)):
        _copy_row(target[row], places, source[row], origins)


@inline
def _move(target: Cards, places: Array, source: Cards, origins: Array) -> None:
    """Copy all that a review changes."""
    new, old = target.state, source.state
    _copy_row(target.due, places, source.due, origins)
    _copy_row(new.clock, places, old.clock, origins)
    _copy_row(new.sessions, places, old.sessions, origins)
    _copy_rows(target.memo, places, source.memo, origins)
    _copy_rows(new.firings, places, old.firings, origins)
    _copy_rows(new.stability, places, old.stability, origins)
    _copy_rows(new.life, places, old.life, origins)
    if len(new.born):
        _copy_row(new.born, places, old.born, origins)
    if len(target.readers.ease):
        _copy_row(target.readers.ease, places, source.readers.ease, origins)


@inline
def _seat(desk: Cards, seats: Seats, places: Array, cards: Cards, lanes: Array) -> None:
    _move(desk, places, cards, lanes)
    _copy_row(desk.state.replicate, places, cards.state.replicate, lanes)
    _copy_row(desk.state.unit, places, cards.state.unit, lanes)
    if desk.state.initial.shape[1] > WIDTH:
        _copy_rows(desk.state.initial, places, cards.state.initial, lanes)
    for index in range(len(places)):
        seats.lane[places[index]], seats.taken[places[index]] = lanes[index], 1


@inline
def _next_interval(desk: Cards, policy: Policy, seat: int, now: Lanes, passed: Lanes) -> Lanes:
    """In ticks, before the cap. Updates the memo."""
    memo, numbers = desk.memo, policy.numbers
    if policy.scheduler == schedulers.LEITNER:
        interval = np.minimum(schedulers.leitner(numbers[0], numbers[1], load(memo, seat), passed), policy.longest)
        store(memo, seat, interval)
        return interval
    if policy.scheduler == schedulers.SM2:
        days, ease, streak = schedulers.sm2(numbers, load(memo, seat), load(memo[1], seat), load(memo[2], seat), passed)
        store(memo, seat, np.minimum(days, policy.longest / DAY))
        store(memo[1], seat, ease)
        store(memo[2], seat, streak)
        return days * DAY
    if policy.scheduler == schedulers.FSRS:
        gap = np.floor(convert(now - load(desk.state.clock, seat), np.float64) / DAY)
        days, stability, difficulty = schedulers.fsrs(numbers, load(memo, seat), load(memo[1], seat), gap, passed)
        store(memo, seat, stability)
        store(memo[1], seat, difficulty)
        return days * DAY
    if policy.scheduler == schedulers.PLANNED:
        held = load(memo, seat)
        for place in range(seat, seat + WIDTH):
            review = int(min(memo[0, place], policy.stride - 1))
            memo[0, place] = numbers[(desk.state.unit[place] * policy.stride + review) % len(numbers)]
        interval = load(memo, seat)
        store(memo, seat, held + 1)
        return interval
    return splat(policy.longest)  # Python sets the real one


@kernel
def advise(cards: Cards, policy: Policy, now: Array, passed: Array, intervals: Array) -> None:
    """Tell the scheduler of a review in every lane, without holding it."""
    for lane in range(0, len(intervals), WIDTH):
        store(intervals, lane, _next_interval(cards, policy, lane, load(now, lane), load(passed, lane) > 0))


@inline
def _review_desk(desk: Cards, seats: Seats, rules: Rules, used: int, floor: int) -> None:
    """Each seated card is read, given its next review, and practised whatever the outcome."""
    state = desk.state
    for seat in range(0, used, WIDTH):
        store(seats.now, seat, np.maximum(load(desk.due, seat), floor))
    if rules.independent:
        redraw_strip(state, rules.law, rules.reading_key, 0, used, seats.now)
    for seat in range(0, used, WIDTH):
        now = load(seats.now, seat)
        passed = is_recalled(state, desk.readers, seat, now, count_retained(state, seat, now))
        store(seats.passed, seat, convert(passed, np.int32))
    for seat in range(0, used, WIDTH):
        now, passed = load(seats.now, seat), load(seats.passed, seat) > 0
        interval = np.minimum(_next_interval(desk, rules.policy, seat, now, passed), rules.policy.longest)
        store(desk.due, seat, now + convert(np.rint(interval), np.int64))
    practise_strip(state, rules.law, rules.life_key, 0, used, seats.now, seats.taken)
    rho = desk.readers.read_out.persistence
    if rho < 1:
        for seat in range(0, used, WIDTH):
            drift_lanes(state, desk.readers, rho, seat, load(seats.taken, seat) > 0)


@kernel
def review(cards: Cards, desk: Cards, seats: Seats, rules: Rules, queue: Array, span: Array, outcomes: Array) -> int:
    """Review the lanes in `queue` when they are due, from span[0] up to span[1]. Gives the most sessions of any.

    If `outcomes` is not empty, each lane is reviewed just once, and its outcome goes there.
    """
    floor, horizon = span[0], span[1] if not len(outcomes) else -1
    served, free, used, most = 0, STRIP, 0, 0
    for seat in range(STRIP):
        seats.free[seat] = seat
    rounds = _ROUNDS_IN_AN_EVENT + len(queue) // STRIP
    for number in range(1, rounds + 1):
        coming = min(free, len(queue) - served)
        _seat(desk, seats, seats.free[:coming], cards, queue[served : served + coming])
        if coming:
            used = max(used, (int(seats.free[coming - 1]) // WIDTH + 1) * WIDTH)
        elif free == STRIP:
            break
        _review_desk(desk, seats, rules, used, floor)
        if len(outcomes):
            for seat in range(coming):
                outcomes[served + seat] = seats.passed[seat]
        served += coming
        # No branches here: whether a card leaves is a coin toss to the processor.
        leaving, free, last = 0, 0, 0
        stays_until = horizon if number < rounds else -1
        for seat in range(used):
            stays = seats.taken[seat] & (desk.due[seat] <= stays_until)
            seats.leaving[np.uintp(leaving)] = seats.free[np.uintp(free)] = seat
            leaving += seats.taken[seat] - stays
            free += 1 - stays
            seats.taken[seat], last = stays, seat + 1 if stays else last
        for seat in range(used, STRIP):
            seats.free[np.uintp(free + seat - used)] = seat
        free, used = free + STRIP - used, (last + WIDTH - 1) // WIDTH * WIDTH
        for index in range(leaving):
            seats.homes[index] = seats.lane[seats.leaving[index]]
            most = max(most, desk.state.sessions[seats.leaving[index]])
        _move(cards, seats.homes[:leaving], desk, seats.leaving[:leaving])
        if most > MOST_REVIEWS + 1:
            seats.taken[:] = 0
            break
    return most


@kernel
def choose(due: Array, sessions: Array, items: int, horizon: int, limit: int, queue: Array) -> int:
    """List the lanes that are due by `horizon`, and give their number.

    Within a replicate's `limit`, the reviews that are overdue by the most days go first, and then the lower items.
    """
    count = 0
    for first in range(0, len(due), items):
        start = count
        for lane in range(np.uintp(first), np.uintp(first + items)):
            queue[np.uintp(count)] = lane
            count += due[lane] <= horizon
        if count - start > limit:
            count = start + _keep_most_overdue(due, sessions, horizon, limit, queue[start:count])
    return count


@inline
def _keep_most_overdue(due: Array, sessions: Array, now: int, limit: int, lanes: Array) -> int:
    earliest = NEVER
    for lane in lanes:
        earliest = min(earliest, due[lane])
    # Bisect for the fewest days overdue at which all still fit. What room is left goes to those a day less so.
    low, high, room = 0, (now - earliest) // DAY + 1, limit
    while low < high:
        middle, waiting = (low + high) // 2, 0
        for lane in lanes:
            waiting += (due[lane] <= now - middle * DAY) & (sessions[lane] > 0)
        low, high, room = (low, middle, limit - waiting) if waiting <= limit else (middle + 1, high, room)
    kept = 0
    for lane in lanes:
        sure = (sessions[lane] == 0) | (due[lane] <= now - high * DAY)
        next_in_line = (not sure) & (due[lane] <= now - (high - 1) * DAY) & (room > 0)
        lanes[np.uintp(kept)] = lane
        kept, room = kept + (sure | next_in_line), room - next_in_line
    return kept
