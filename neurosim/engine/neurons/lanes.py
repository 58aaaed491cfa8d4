"""The state of a block's neurons, one array a field, and the kernels that change it.

A *unit* is a set of neurons that are always practised together: an item's trace, or one neuron of a network. A *lane*
is one unit in one replicate, and a unit's neurons are the *rows* of its lane. A neuron does not toss a coin at each
step: each practice draws its `life`, and it is retained for as long as that exceeds the age of its lane's clock.

Kernels take lanes a *strip* at a time, in several short loops. One long loop would spill its registers and wait on
its own results, at half the speed.
"""

from typing import NamedTuple

import numpy as np

from neurosim.compiled.draws import Words, draw, uniform
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import TABLE, WIDTH, Array, Lanes, any_lane, convert, load, look_up, splat, store
from neurosim.laws.curves import aged, hazard, lifetime
from neurosim.laws.rules import Law, return_chance, strengthened, surplus

STRIP = 512
_INSTANT = 1e-30  # the shortest life: a neuron is retained at the tick of its practice
_AGE, _HEAD_START, _CURVE, SCRATCH_ROWS = 4, 5, 6, 7  # rows of the scratch array; the first four hold draws


class State(NamedTuple):
    """Durations are in ticks. `life` counts from the last practice, so that float32 serves at any time."""

    replicate: Array  # [lane]
    unit: Array
    sessions: Array  # practices so far, which number the draws
    clock: Array  # the tick of the last practice
    born: Array  # the tick of the first; kept under `count` alone
    firings: Array  # [row, lane]; one row serves all unless lost neurons stop firing
    stability: Array  # 0 while idle
    life: Array
    initial: Array  # the stability at recruitment; one vector wide if all lanes have the same
    scratch: Array  # [SCRATCH_ROWS, STRIP]


@inline
def fetch(array: Array, lane: int) -> Lanes:
    """Load from an array that has a value for each lane, or one vector for all of them."""
    return load(array, lane if array.size > WIDTH else 0)


@inline
def age_at(now: Lanes, clock: Lanes) -> Lanes:
    return convert(now - clock, np.float32)


@inline
def is_retained(life: Lanes, age: Lanes) -> Lanes:
    return life > age


@inline
def age_at_loss(life: float) -> int:
    """The first whole age at which a neuron of this finite life is no longer retained."""
    # Ages round to float32, so the change comes midway to the float32 below.
    age = np.int64((int(life) + int(np.nextafter(np.float32(life), np.float32(0)))) // 2)
    while is_retained(np.float32(life), np.float32(age)):
        age += 1
    return int(age)


@inline
def _store_uniforms(rows: Array, at: int, words: Words) -> None:
    store(rows[0], at, uniform(words[0]))
    if len(rows) == 1:
        return
    store(rows[1], at, uniform(words[1]))
    store(rows[2], at, uniform(words[2]))
    store(rows[3], at, uniform(words[3]))


@inline
def _draw_rows(state: State, key: int, row: int, start: int, stop: int, when: Array) -> None:
    """Put the strip's uniform draws for `row` in `scratch[row % 4]`, in a loop over rows: one draw serves four."""
    for lane in range(start, stop if row % 4 == 0 else start, WIDTH):
        words = draw(key + row // 4, load(state.replicate, lane), load(state.unit, lane), fetch(when, lane))
        _store_uniforms(state.scratch[: 1 if len(state.life) == 1 else 4], lane - start, words)


@inline
def _surplus(law: Law, firings: Lanes, since_born: Lanes, initial: Lanes) -> Lanes:
    # In float64, since boosts and hazard both grow without bound and only their difference matters.
    wide = surplus(law, convert(firings, np.float64), convert(since_born, np.float64), convert(initial, np.float64))
    return convert(wide, np.float32)


@inline
def _counted(law: Law, sessions: Lanes, fired: Lanes) -> Lanes:
    """What a session adds to f. Under `count`, the one that teaches a blank trace adds nothing."""
    return np.where((sessions == 0) & law.counts, 0, fired)


# Each rule divides the draws by the chance of being retained after the session. A draw that is then below 1 is a
# neuron that is retained, and is again uniform, so it goes on to give that neuron's life.


@inline
def _space(state: State, law: Law, row: int, start: int, stop: int, fired: Array, draws: Array) -> None:
    life, stability, initial, ages = state.life[row], state.stability[row], state.initial[row], state.scratch[_AGE]
    odds = splat(np.float32(1 / law.recruit))
    for lane in range(start, stop, WIDTH):
        age, old, u = load(ages, lane - start), load(stability, lane), load(draws, lane - start)
        retained = is_retained(load(life, lane), age)
        idle_odds = odds if law.relearns else np.where(load(state.sessions, lane) == 0, odds, np.inf)
        u = np.where(retained, u, u * idle_odds)
        new = np.where(retained, strengthened(law, old, age), np.where(u < 1, fetch(initial, lane), 0))
        store(draws, lane - start, u)
        store(stability, lane, np.where(fetch(fired, lane) > 0, new, old))


@inline
def _count(state: State, law: Law, row: int, start: int, stop: int, now: Array, fired: Array, draws: Array) -> None:
    life, stability, scratch = state.life[row], state.stability[row], state.scratch
    for lane in range(start, stop, WIDTH):
        sessions, initial = load(state.sessions, lane), fetch(state.initial[row], lane)
        born = np.where(sessions == 0, fetch(now, lane), load(state.born, lane))
        firings, since_born = load(state.firings[row % len(state.firings)], lane), fetch(now, lane) - born
        after = _surplus(law, firings + _counted(law, sessions, fetch(fired, lane)), since_born, initial)
        chance = return_chance(_surplus(law, firings, since_born, initial), after)
        chance = np.where((sessions == 0) | law.relearns, chance, 0)
        retained, u = is_retained(load(life, lane), load(scratch[_AGE], lane - start)), load(draws, lane - start)
        store(draws, lane - start, np.where(retained, u, u / chance))
        store(scratch[_HEAD_START], lane - start, np.maximum(after, 0))
        store(scratch[_CURVE], lane - start, aged(initial, age_at(fetch(now, lane), born), law.exponent))
        store(stability, lane, np.where(fetch(fired, lane) > 0, initial, load(stability, lane)))
        store(state.born, lane, born)


@inline
def _lifetime(law: Law, until_hazard: Lanes, stability: Lanes) -> Lanes:
    return np.where(until_hazard > 0, np.maximum(lifetime(until_hazard, stability, law.exponent), _INSTANT), 0)


@inline
def practise_strip(state: State, law: Law, key: int, start: int, stop: int, now: Array, fired: Array) -> None:
    """A session for some lanes. `fired` counts the examples that each fires on, and 0 leaves it alone."""
    scratch = state.scratch
    for lane in range(start, stop, WIDTH):
        store(scratch[_AGE], lane - start, age_at(fetch(now, lane), load(state.clock, lane)))
    for row in range(len(state.life)):
        _draw_rows(state, key, row, start, stop, state.sessions)
        life, draws = state.life[row], scratch[row % 4]
        if law.counts:
            _count(state, law, row, start, stop, now, fired, draws)
        else:
            _space(state, law, row, start, stop, fired, draws)
        if len(state.firings) > 1 or row == len(state.life) - 1:
            firings = state.firings[row % len(state.firings)]
            for lane in range(start, stop, WIDTH):
                sessions, age = load(state.sessions, lane), load(scratch[_AGE], lane - start)
                fires = is_retained(load(life, lane), age) | (sessions == 0) | law.relearns
                store(
                    firings, lane, load(firings, lane) + np.where(fires, _counted(law, sessions, fetch(fired, lane)), 0)
                )
        for at in range(0, stop - start, WIDTH):
            spent = -np.log(load(draws, at))
            store(draws, at, np.where(spent > 0, spent + load(scratch[_HEAD_START], at), 0) if law.counts else spent)
        curve = scratch[_CURVE] if law.counts else state.stability[row, start:]
        for lane in range(start, stop, WIDTH):
            new = _lifetime(law, load(draws, lane - start), load(curve, lane - start))
            store(life, lane, np.where(fetch(fired, lane) > 0, new, load(life, lane)))
    for lane in range(start, stop, WIDTH):
        due = fetch(fired, lane) > 0
        store(state.clock, lane, np.where(due, fetch(now, lane), load(state.clock, lane)))
        store(state.sessions, lane, load(state.sessions, lane) + convert(due, np.int32))


@inline
def redraw_strip(state: State, law: Law, key: int, start: int, stop: int, now: Array) -> None:
    """`independent` mode: settle afresh who is retained at this instant, as a life that is endless or nil."""
    for row in range(len(state.life)):
        _draw_rows(state, key, row, start, stop, now)
        draws = state.scratch[row % 4]
        for lane in range(start, stop, WIDTH):
            stability = load(state.stability[row], lane)
            if law.counts:
                exponent = _surplus(
                    law, load(state.firings, lane), fetch(now, lane) - load(state.born, lane), stability
                )
            else:
                exponent = -hazard(age_at(fetch(now, lane), load(state.clock, lane)), stability, law.exponent)
            retained = (stability > 0) & (np.log(load(draws, lane - start)) < exponent)
            store(state.life[row], lane, np.where(retained, splat(np.float32(np.inf)), 0))


@kernel
def practise(state: State, law: Law, key: int, now: Array, fired: Array) -> None:
    for start in range(0, len(state.clock), STRIP):
        stop = min(start + STRIP, len(state.clock))
        while start < stop and not any_lane(fetch(fired, start) > 0):
            start += WIDTH
        while start < stop and not any_lane(fetch(fired, stop - WIDTH) > 0):
            stop -= WIDTH
        practise_strip(state, law, key, start, stop, now, fired)


@kernel
def redraw(state: State, law: Law, key: int, now: Array) -> None:
    for start in range(0, len(state.clock), STRIP):
        redraw_strip(state, law, key, start, min(start + STRIP, len(state.clock)), now)


@kernel
def draw_first_lives(law: Law, key: int, first: int, units: Array, initial: Array, draws: Array, life: Array) -> None:
    """Fill life[replicate, unit] for a network that starts intact. One draw serves four replicates."""
    for replicate in range(first, first + len(life)):
        for at in range(0, len(units) if replicate == first or replicate % 4 == 0 else 0, WIDTH):
            _store_uniforms(draws, at, draw(key, splat(replicate // 4), load(units, at), splat(0)))
        own = draws[replicate % 4]
        for at in range(0, len(units), WIDTH):
            store(own, at, -np.log(load(own, at)))
        for at in range(0, len(units), WIDTH):  # the last vector runs into the next replicate, which comes later
            store(life[replicate - first], at, _lifetime(law, load(own, at), load(initial, at)))


@kernel
def count_survivals(life: Array, clock: Array, probes: Array, ages: Array, survivals: Array) -> None:
    """For one row of lives: at how many of the probes each is retained. `ages` is room for a vector a probe."""
    searching = False
    for lane in range(0, len(life), WIDTH):
        since = fetch(clock, lane)
        if lane == 0 or any_lane(~(since == fetch(clock, lane - WIDTH))):
            first = clock[lane if clock.size > WIDTH else 0]
            if searching := len(probes) >= TABLE and not any_lane(~(since == first)):
                _tabulate(probes, first, ages)
            else:
                for probe in range(len(probes)):
                    store(ages, probe * WIDTH, age_at(probes[probe], since))
        lives = load(life, lane)
        store(survivals, lane, _search(lives, ages, len(probes)) if searching else _scan(lives, ages, len(probes)))


@inline
def _scan(lives: Lanes, ages: Array, probes: int) -> Lanes:
    count = splat(np.int32(0))
    for at in range(0, probes * WIDTH, WIDTH):
        count = np.where(is_retained(lives, load(ages, at)), count + 1, count)
    return count


@inline
def _tabulate(probes: Array, clock: int, ages: Array) -> None:
    """Lanes with one clock share their ages. Cut them into `TABLE` groups, with a table for each place in a group."""
    size = len(probes) // TABLE + 1
    for probe in range(size * TABLE):
        age = np.float32(probes[probe] - clock) if probe < len(probes) else np.inf
        ages[probe % size * TABLE + probe // size] = age


@inline
def _search(lives: Lanes, ages: Array, probes: int) -> Lanes:
    """Bisect for the first group that a life does not outlast, and count within it."""
    size, group, step = probes // TABLE + 1, splat(np.int32(0)), TABLE // 2
    while step:
        last = look_up(ages, (size - 1) * TABLE, group + (step - 1))
        group, step = np.where(is_retained(lives, last), group + step, group), step // 2
    count = group * size
    for place in range(size - 1):
        count = np.where(is_retained(lives, look_up(ages, place * TABLE, group)), count + 1, count)
    return count
