"""The kernel of adaptive schedules.

Only a few lanes are due at any time, and vectors need them side by side. So due lanes are copied to the *slots* of a
gather buffer, one strip wide, and reviewed there again and again. When an item has no review left, it is copied back,
and its slot goes to the next due item.
"""

from typing import NamedTuple

import numpy as np

from neurosim.compiled.expressions import Expression
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import WIDTH, Array, convert, load, store
from neurosim.engine.adaptive.deciding import FAILS, Cards, Steps, next_due
from neurosim.engine.neurons.lanes import STRIP, Session, practise_strip, redraw_strip
from neurosim.engine.traces.person import Person
from neurosim.engine.traces.traces import answer, count_retained, drift_lanes
from neurosim.io.durations import DAY
from neurosim.laws.law import CompiledLaw
from neurosim.laws.schedulers import AGAIN, MOST_REVIEWS, Policy
from neurosim.scenario.schedules.calendars import NEVER

_ROUNDS_IN_AN_EVENT = 20_000  # a fraction of a second, so that Ctrl-C is heard


class Slots(NamedTuple):
    """An entry for each slot of the gather buffer."""

    lane: Array  # where its card came from
    taken: Array  # 1 or 0
    now: Array
    grades: Array
    free: Array  # lists of slots, and of their lanes
    leaving: Array
    sources: Array


class Rules(NamedTuple):
    practice: int
    policy: Policy
    independent: bool
    life_key: int
    reading_key: int
    timed: bool
    person: Person | None  # a kernel holds no code for what is None
    steps: Steps | None


@inline
def _copy_row(target: Array, places: Array, source: Array, origins: Array) -> None:
    for index in range(len(places)):
        target[places[index]] = source[origins[index]]


@inline
def _copy_pair(targets: tuple[Array, Array], places: Array, sources: tuple[Array, Array], origins: Array) -> None:
    """Faster than two `_copy_row`, since each index is loaded once."""
    for index in range(len(places)):
        place, origin = places[index], origins[index]
        targets[0][place], targets[1][place] = sources[0][origin], sources[1][origin]


@inline
def _copy_rows(target: Array, places: Array, source: Array, origins: Array) -> None:
    for row in range(len(target)):
        _copy_row(target[row], places, source[row], origins)


@inline
def _copy_if_by_lane(target: Array, places: Array, source: Array, origins: Array) -> None:
    if target.shape[1] > WIDTH:
        _copy_rows(target, places, source, origins)


@inline
def _move(target: Cards, places: Array, source: Cards, origins: Array) -> None:
    """Copy all that a review changes."""
    new, old = target.state, source.state
    _copy_pair((target.due, new.clock), places, (source.due, old.clock), origins)
    _copy_row(new.sessions, places, old.sessions, origins)
    _copy_rows(target.known, places, source.known, origins)
    _copy_rows(new.firings, places, old.firings, origins)
    for row in range(len(new.life)):
        _copy_pair((new.stability[row], new.life[row]), places, (old.stability[row], old.life[row]), origins)
    if len(new.born):
        _copy_row(new.born, places, old.born, origins)
    if len(target.readers.ease):
        _copy_row(target.readers.ease, places, source.readers.ease, origins)


@inline
def _gather(buffer: Cards, slots: Slots, places: Array, cards: Cards, lanes: Array) -> None:
    _move(buffer, places, cards, lanes)
    _copy_pair((buffer.state.replicate, buffer.state.unit), places, (cards.state.replicate, cards.state.unit), lanes)
    _copy_if_by_lane(buffer.state.initial, places, cards.state.initial, lanes)
    _copy_if_by_lane(buffer.state.constants.single, places, cards.state.constants.single, lanes)
    _copy_if_by_lane(buffer.state.constants.double, places, cards.state.constants.double, lanes)
    _copy_if_by_lane(buffer.readers.numbers, places, cards.readers.numbers, lanes)
    _copy_if_by_lane(buffer.constants.double, places, cards.constants.double, lanes)
    for index in range(len(places)):
        slots.lane[places[index]], slots.taken[places[index]] = lanes[index], 1


@inline
def _review_buffer(
    buffer: Cards, slots: Slots, law: CompiledLaw, formula: Expression, rules: Rules, used: int, floor: int
) -> None:
    """Each gathered card is read, given its next review, and practised whatever the outcome."""
    state = buffer.state
    for slot in range(0, used, WIDTH):
        store(slots.now, slot, np.maximum(load(buffer.due, slot), floor))
    if rules.independent:
        redraw_strip(state, law, rules.reading_key, 0, used, slots.now)
    for slot in range(0, used, WIDTH):
        now = load(slots.now, slot)
        grade = answer(rules.person, state, buffer.readers, slot, now, count_retained(state, slot, now))
        store(slots.grades, slot, grade)
        if rules.timed:
            fails, failed = buffer.known[FAILS], (grade == AGAIN) & (load(state.sessions, slot) > 0)
            store(fails, slot, load(fails, slot) + convert(failed, np.float64))
    for slot in range(0, used, WIDTH):
        now, taken = load(slots.now, slot), load(slots.taken, slot) > 0
        given = convert(load(slots.grades, slot), np.float64)
        store(buffer.due, slot, next_due(rules.steps, buffer, rules.policy, formula, slot, now, given, taken))
    practise_strip(state, law, rules.life_key, (0, used), Session(slots.now, slots.taken, rules.practice))
    if buffer.readers.drifts:
        for slot in range(0, used, WIDTH):
            drift_lanes(state, buffer.readers, slot, load(slots.taken, slot) > 0, False)


@kernel
def review(
    cards: Cards, buffer: Cards, slots: Slots, law: CompiledLaw, formula: Expression, rules: Rules, queue: Array,
    span: Array, outcomes: Array,
) -> int:  # fmt: skip
    """Review the lanes in `queue` when they are due, from span[0] up to span[1]. Gives the most sessions of any.

    If `outcomes` is not empty, each lane is reviewed just once, and its grade goes there.
    """
    floor, horizon = span[0], span[1] if not len(outcomes) else -1
    served, free, used, most = 0, STRIP, 0, 0
    for slot in range(STRIP):
        slots.free[slot] = slot
    rounds = _ROUNDS_IN_AN_EVENT + len(queue) // STRIP
    for number in range(1, rounds + 1):
        coming = np.minimum(free, len(queue) - served)
        _gather(buffer, slots, slots.free[:coming], cards, queue[served : served + coming])
        if coming:
            used = np.maximum(used, (int(slots.free[coming - 1]) // WIDTH + 1) * WIDTH)
        elif free == STRIP:
            break
        _review_buffer(buffer, slots, law, formula, rules, used, floor)
        if len(outcomes):
            for slot in range(coming):
                outcomes[served + slot] = slots.grades[slot]
        served += coming
        # No branches here: the processor could not predict whether a card leaves.
        leaving, free, last = 0, 0, 0
        stays_until = horizon if number < rounds else -1
        for slot in range(used):
            stays = slots.taken[slot] & (buffer.due[slot] <= stays_until)
            slots.leaving[np.uintp(leaving)] = slots.free[np.uintp(free)] = slot
            leaving += slots.taken[slot] - stays
            free += 1 - stays
            slots.taken[slot], last = stays, slot + 1 if stays else last
        for slot in range(used, STRIP):
            slots.free[np.uintp(free + slot - used)] = slot
        free, used = free + STRIP - used, (last + WIDTH - 1) // WIDTH * WIDTH
        for index in range(leaving):
            slots.sources[index] = slots.lane[slots.leaving[index]]
            most = np.maximum(most, buffer.state.sessions[slots.leaving[index]])
        _move(cards, slots.sources[:leaving], buffer, slots.leaving[:leaving])
        if most > MOST_REVIEWS + 1:
            slots.taken[:] = 0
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
        earliest = np.minimum(earliest, due[lane])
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
