"""The kernel of adaptive schedules.

Only a few lanes are due at any time, and vectors need them side by side. So due lanes are copied to the *slots* of a
gather buffer, one strip wide, and reviewed there again and again. When an item has no review left, it is copied back,
and its slot goes to the next due item.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from neurosim.compiled.expressions import Expression
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import WIDTH, Array, convert, load, pointer, store
from neurosim.engine.adaptive.deciding import SECONDS, Cards, Steps, next_due
from neurosim.engine.adaptive.read_ahead import Tallies, add_to_sums, note_margins
from neurosim.engine.neurons.lanes import STRIP, Session, State, practise_strip, redraw_strip
from neurosim.engine.traces.person import Person
from neurosim.engine.traces.traces import answer, answer_seconds, draw_luck, drift_lanes
from neurosim.laws.law import CompiledLaw
from neurosim.laws.schedulers import MOST_REVIEWS, Policy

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
    life_key: int
    prices: Array  # as `answer_seconds` takes them; empty if no time is kept
    reading_key: int | None  # in the `independent` mode
    person: Person | None  # a kernel holds no code for what is None
    steps: Steps | None
    tallies: Tallies | None = None


class Copies(NamedTuple):
    """Rows to copy between the cards and the buffer, as [pair of rows, address]: to, from, to, from.

    With addresses, one loop serves every array, which makes much less to compile.
    """

    single: Array  # rows of 4-byte numbers
    double: Array


def copies(arrays: Iterable[tuple[Array, Array]]) -> Copies:
    """From the second array of each pair to the first. They must outlive the result."""
    addresses: dict[int, list[int]] = {4: [], 8: []}
    for target, source in arrays:
        for rows in zip(np.atleast_2d(target), np.atleast_2d(source), strict=True) if source.size else ():
            addresses[source.itemsize] += [row.ctypes.data for row in rows]
    # An odd row out is copied twice.
    return Copies(*(np.array(own + own[: len(own) % 4], np.intp).reshape(-1, 4) for own in addresses.values()))


@inline
def _copy_rows(pairs: Array, kind: type, places: Array, origins: Array) -> None:
    for pair in range(len(pairs)):
        first, first_source = pointer(pairs[pair, 0], kind), pointer(pairs[pair, 1], kind)
        second, second_source = pointer(pairs[pair, 2], kind), pointer(pairs[pair, 3], kind)
        for index in range(len(places)):
            place, origin = places[index], origins[index]
            first[place], second[place] = first_source[origin], second_source[origin]


@inline
def _copy(rows: Copies, places: Array, origins: Array) -> None:
    _copy_rows(rows.single, np.uint32, places, origins)
    _copy_rows(rows.double, np.uint64, places, origins)


@inline
def _redraw(key: int | None, state: State, law: CompiledLaw, used: int, now: Array) -> None:
    if key is not None:
        redraw_strip(state, law, key, 0, used, now)


@inline
def _review_buffer(
    buffer: Cards, slots: Slots, law: CompiledLaw, formula: Expression, rules: Rules, used: int, floor: int
) -> None:
    """Each gathered card is read, given its next review, and practised whatever the outcome."""
    state = buffer.state
    for slot in range(0, used, WIDTH):
        store(slots.now, slot, np.maximum(load(buffer.due, slot), floor))
    _redraw(rules.reading_key, state, law, used, slots.now)
    draw_luck(state, buffer.readers, 0, used, slots.now)
    for slot in range(0, used, WIDTH):
        store(slots.grades, slot, answer(rules.person, state, buffer.readers, slot, load(slots.now, slot))[0])
    for slot in range(0, used, WIDTH):
        now, taken = load(slots.now, slot), load(slots.taken, slot) > 0
        given = convert(load(slots.grades, slot), np.float64)
        if len(rules.prices):
            seconds = buffer.known[SECONDS]
            store(seconds, slot, load(seconds, slot) + answer_seconds(rules.prices, load(state.sessions, slot), given))
        store(buffer.due, slot, next_due(rules.steps, buffer, rules.policy, formula, slot, now, given, taken))
    practise_strip(state, law, rules.life_key, (0, used), Session(slots.now, slots.taken, rules.practice))
    if buffer.readers.drifts:
        for slot in range(0, used, WIDTH):
            drift_lanes(state, buffer.readers, slot, load(slots.taken, slot) > 0, False)


@kernel
def review(
    buffer: Cards, inward: Copies, outward: Copies, slots: Slots, law: CompiledLaw, formula: Expression, rules: Rules,
    queue: Array, floor: int, horizon: int, outcomes: Array,
) -> int:  # fmt: skip
    """Review the lanes in `queue` when they are due, from `floor` to `horizon`. Gives the most sessions of any.

    If `outcomes` is not empty, each lane is reviewed just once, and its grade goes there.
    """
    served, free, used, most = 0, STRIP, 0, 0
    for slot in range(STRIP):
        slots.free[slot] = slot
    rounds = _ROUNDS_IN_AN_EVENT + len(queue) // STRIP
    for number in range(1, rounds + 1):
        coming = np.minimum(free, len(queue) - served)
        places, lanes = slots.free[:coming], queue[served:]
        _copy(inward, places, lanes)
        for index in range(coming):
            slots.lane[places[index]], slots.taken[places[index]] = lanes[index], 1
        if coming:
            used = np.maximum(used, (np.int64(places[coming - 1]) // WIDTH + 1) * WIDTH)
        elif free == STRIP:
            break
        _review_buffer(buffer, slots, law, formula, rules, used, floor)
        note_margins(rules.tallies, rules.person, buffer, slots.lane, slots.taken[:used], slots.leaving)
        if len(outcomes):
            for slot in range(coming):
                outcomes[served + slot] = slots.grades[slot]
        served += coming
        stays_until = horizon if number < rounds and not len(outcomes) else -1
        # No branches here: the processor could not predict whether a card leaves.
        leaving, free, last = 0, 0, 0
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
        add_to_sums(rules.tallies, buffer, slots.lane, slots.leaving[:leaving])
        _copy(outward, slots.sources[:leaving], slots.leaving)
        if most > MOST_REVIEWS + 1:
            slots.taken[:] = 0
            break
    return most
