"""The state of a block's neurons, one array a field, and the kernels that change it.

A *unit* is a set of neurons that are always practised together: an item's trace, or one neuron of a network. A *lane*
is one unit in one replicate, and a unit's neurons are the *rows* of its lane. A neuron does not toss a coin at each
step: each practice draws its `life`, and it is retained for as long as that exceeds the age of its lane's clock.

Kernels take lanes a *strip* at a time, in several short loops. One long loop would spill its registers and wait on
its own results, at half the speed. Loops that only compute `prefetch` what the next ones will load.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from neurosim.compiled.draws import Words, draw, uniform
from neurosim.compiled.expressions import Constants, Expression, evaluate
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import (
    CONVERTS_INT64,
    TABLE,
    WIDE,
    WIDTH,
    Array,
    Lanes,
    Place,
    any_lane,
    convert,
    fetch,
    fetch_wide,
    load,
    look_up,
    prefetch,
    reinterpret,
    splat,
    store,
)
from neurosim.laws.law import RECALL, REVIEW, STUDY, CompiledLaw, return_chance
from neurosim.laws.lifetimes import lifetime

STRIP = 512  # a power of two
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_FEWEST_TO_SEARCH = 20  # probes; fewer are as quickly scanned
DESTROYED = -np.inf  # the life of a neuron that a permanent lesion has struck
_AGE, _ODDS, _HEAD_START, SCRATCH_ROWS = range(4, 8)  # rows of the scratch array; the first four hold draws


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
    constants: Constants  # of the law
    scratch: Array  # [SCRATCH_ROWS, STRIP]


class Session(NamedTuple):
    """Both arrays are as `fetch` takes them."""

    now: Array
    fired: Array  # on how many examples each lane fires; 0 leaves it alone
    practice: int  # its kind


Strip: TypeAlias = tuple[int, int]  # the first lane, and the end


@inline
def age_at(now: Lanes, clock: Lanes) -> Lanes:
    age = now - clock
    if CONVERTS_INT64 or any_lane(~((age + 2**51) >> 52 == 0)):
        return convert(age, np.float32)
    # Up to 71 years, an age can be added into the lowest bits of a float64. That is much faster than a lane at a time.
    return convert(reinterpret(age + _ROUNDER_BITS, np.float64) - _ROUNDER, np.float32)


@inline
def is_retained(life: Lanes, age: Lanes) -> Lanes:
    return life > age


@inline
def count_retained(state: State, lane: Place, age: Lanes) -> Lanes:
    count = splat(np.int32(0))
    for row in range(len(state.life)):
        count = np.where(is_retained(load(state.life[row], lane), age), count + 1, count)
    return count


@inline
def age_at_loss(life: float) -> int:
    """The first whole age at which a neuron of this finite life is no longer retained."""
    # Ages round to float32, so the change comes midway to the float32 below.
    age = np.int64((int(life) + int(np.nextafter(np.float32(life), np.float32(0)))) // 2)
    while is_retained(np.float32(life), np.float32(age)):
        age += 1
    return int(age)


@inline
def _renew(life: Array, lane: int, due: Lanes, new: Lanes) -> None:
    old = load(life, lane)
    store(life, lane, np.where(due & (old > DESTROYED), new, old))


@inline
def _store_uniforms(rows: Array, at: int, words: Words) -> None:
    store(rows[0], at, uniform(words[0]))
    if len(rows) == 1:
        return
    store(rows[1], at, uniform(words[1]))
    store(rows[2], at, uniform(words[2]))
    store(rows[3], at, uniform(words[3]))


@inline
def draw_wide(state: State, key: int, lane: int, when: Array | int) -> Words:
    return draw(key, fetch_wide(state.replicate, lane), fetch_wide(state.unit, lane), fetch_wide(when, lane))


@inline
def _draw_rows(state: State, key: int, row: int, start: int, stop: int, when: Array) -> None:
    """Put the strip's uniform draws for `row` in `scratch[row % 4]`, in a loop over rows: one draw serves four."""
    for lane in range(start, stop if row % 4 == 0 else start, WIDE):
        words = draw_wide(state, key + row // 4, lane, when)
        _store_uniforms(state.scratch[: 1 if len(state.life) == 1 else 4], lane - start, words)


@inline
def _counted(law: CompiledLaw, sessions: Lanes, fired: Lanes) -> Lanes:
    """What a session adds to f. Under `count`, the one that teaches a blank trace adds nothing."""
    return np.where((sessions == 0) & (law.rule is None), 0, fired)


@inline
def _to_hazards(draws: Array, count: int) -> None:
    for at in range(0, count, WIDE):
        store(draws, at, -np.log(fetch_wide(draws, at)))


# Each transition divides a uniform draw by the chance of being retained after the session. A draw that is then below 1
# is a neuron that is retained, and is again uniform, so it goes on to give that neuron's life. A law has either a rule
# or a surplus, and Numba compiles nothing after the first line of the transition that it lacks.


@inline
def _restart(rule: Expression | None, state: State, law: CompiledLaw, row: int, strip: Strip, session: Session) -> None:
    """Retained neurons are strengthened, others may be recruited, and the clock restarts."""
    if rule is None:
        return
    (start, stop), (_, fired, practice), constants, scratch = strip, session, state.constants, state.scratch
    life, stability, draws = state.life[row], state.stability[row], scratch[row % 4]
    for lane in range(start, stop if row == 0 else start, WIDTH):  # the odds are the same in all rows
        age, sessions = load(scratch[_AGE], lane - start), load(state.sessions, lane)
        may_join, gap = (sessions == 0) | (practice != RECALL), np.where(sessions == 0, 0, age)
        matters = (fetch(fired, lane) > 0) & may_join & (count_retained(state, lane, age) < len(state.life))
        odds = evaluate(law.odds, constants, lane, (gap, sessions, practice == REVIEW, matters))
        store(scratch[_ODDS], lane - start, np.where(may_join, odds, np.inf))
    for lane in range(start, stop, WIDTH):
        age, old, u = load(scratch[_AGE], lane - start), load(stability, lane), load(draws, lane - start)
        sessions, initial = load(state.sessions, lane), fetch(state.initial[row], lane)
        retained, due = is_retained(load(life, lane), age), fetch(fired, lane) > 0
        grown = evaluate(rule, constants, lane, (age, old, initial, sessions, practice != STUDY, due & retained))
        u = np.where(retained, u, u * load(scratch[_ODDS], lane - start))
        store(draws, lane - start, u)
        store(stability, lane, np.where(due, np.where(retained, grown, np.where(u < 1, initial, 0)), old))
    _to_hazards(draws, stop - start)
    ahead = (row + 1) * len(life) if row + 1 < len(state.life) else STRIP  # the next row, or the next strip
    for lane in range(start, stop, WIDTH):
        prefetch(state.life, ahead + lane)
        prefetch(state.stability, ahead + lane)
        age = splat(np.float32(-0.0))  # LLVM drops an addition of this zero, and not of the other
        new = lifetime(law, constants, lane, load(draws, lane - start), load(stability, lane), age)
        _renew(life, lane, fetch(fired, lane) > 0, new)


@inline
def _surplus(surplus: Expression | None, state: State, lane: int, inputs: tuple[Lanes, ...], otherwise: Lanes) -> Lanes:
    if surplus is None:
        return otherwise
    # In float64, since boosts and hazard both grow without bound and only their difference matters.
    age, stability, firings = inputs
    found = evaluate(surplus, state.constants, lane, (convert(age, np.float64), stability, firings, stability > 0))
    return convert(found, np.float32)


@inline
def _count(
    surplus: Expression | None, state: State, law: CompiledLaw, row: int, strip: Strip, session: Session
) -> None:
    """Eq. 15: retained neurons stay, and so many lost ones return that p(t) is right. `firings` is already updated."""
    if surplus is None:
        return
    (start, stop), (now, fired, practice), scratch = strip, session, state.scratch
    life, stability, draws = state.life[row], state.stability[row], scratch[row % 4]
    for lane in range(start, stop, WIDTH):
        sessions, initial = load(state.sessions, lane), fetch(state.initial[row], lane)
        born = np.where(sessions == 0, fetch(now, lane), load(state.born, lane))
        firings, age = load(state.firings[row % len(state.firings)], lane), fetch(now, lane) - born
        earlier, u = firings - _counted(law, sessions, fetch(fired, lane)), load(draws, lane - start)
        after = _surplus(surplus, state, lane, (age, initial, firings), u)
        chance = return_chance(_surplus(surplus, state, lane, (age, initial, earlier), u), after)
        chance = np.where((sessions == 0) | (practice != RECALL), chance, 0)
        retained = is_retained(load(life, lane), load(scratch[_AGE], lane - start))
        store(draws, lane - start, np.where(retained, u, u / chance))
        store(scratch[_HEAD_START], lane - start, np.maximum(after, 0))
        store(stability, lane, np.where(fetch(fired, lane) > 0, initial, load(stability, lane)))
        store(state.born, lane, born)
    _to_hazards(draws, stop - start)
    for lane in range(start, stop, WIDTH):
        drawn, age = load(draws, lane - start), convert(fetch(now, lane) - load(state.born, lane), np.float64)
        drawn = np.where(drawn > 0, drawn + load(scratch[_HEAD_START], lane - start), 0)
        new = lifetime(law, state.constants, lane, drawn, fetch(state.initial[row], lane), age)
        _renew(life, lane, fetch(fired, lane) > 0, new)


@inline
def practise_strip(state: State, law: CompiledLaw, key: int, strip: Strip, session: Session) -> None:
    (start, stop), (now, fired, practice), ages = strip, session, state.scratch[_AGE]
    for lane in range(start, stop, WIDTH):
        store(ages, lane - start, age_at(fetch(now, lane), load(state.clock, lane)))
    for row in range(len(state.firings)):
        for lane in range(start, stop, WIDTH):
            sessions = load(state.sessions, lane)
            added = _counted(law, sessions, fetch(fired, lane))
            if practice == RECALL:
                fires = is_retained(load(state.life[row], lane), load(ages, lane - start)) | (sessions == 0)
                added = np.where(fires, added, 0)
            store(state.firings[row], lane, load(state.firings[row], lane) + added)
    for row in range(len(state.life)):
        _draw_rows(state, key, row, start, stop, state.sessions)
        _restart(law.rule, state, law, row, strip, session)
        _count(law.surplus, state, law, row, strip, session)
    for lane in range(start, stop, WIDTH):
        due = fetch(fired, lane) > 0
        prefetch(state.clock, lane + STRIP)
        prefetch(state.sessions, lane + STRIP)
        prefetch(state.firings, lane + STRIP)
        store(state.clock, lane, np.where(due, fetch(now, lane), load(state.clock, lane)))
        store(state.sessions, lane, load(state.sessions, lane) + convert(due, np.int32))


@inline
def redraw_strip(state: State, law: CompiledLaw, key: int, start: int, stop: int, now: Array) -> None:
    """`independent` mode: settle afresh who is retained at this instant, as a life that is endless or nil."""
    for row in range(len(state.life)):
        _draw_rows(state, key, row, start, stop, now)
        draws = state.scratch[row % 4]
        for lane in range(start, stop, WIDTH):
            stability, age = load(state.stability[row], lane), age_at(fetch(now, lane), load(state.clock, lane))
            log_chance = -evaluate(law.hazard, state.constants, lane, (age, stability, stability > 0))
            if law.rule is None:
                inputs = fetch(now, lane) - load(state.born, lane), stability, load(state.firings, lane)
                log_chance = _surplus(law.surplus, state, lane, inputs, log_chance)
            retained = np.log(load(draws, lane - start)) < log_chance
            new = np.where(retained & (stability > 0), splat(np.float32(np.inf)), 0)
            _renew(state.life[row], lane, stability >= 0, new)


@kernel
def practise(state: State, law: CompiledLaw, key: int, session: Session) -> None:
    for start in range(0, len(state.clock), STRIP):
        stop = np.minimum(start + STRIP, len(state.clock))
        while start < stop and not any_lane(fetch(session.fired, start) > 0):
            start += WIDTH
        while start < stop and not any_lane(fetch(session.fired, stop - WIDTH) > 0):
            stop -= WIDTH
        practise_strip(state, law, key, (start, stop), session)


@kernel
def redraw(state: State, law: CompiledLaw, key: int, now: Array) -> None:
    for start in range(0, len(state.clock), STRIP):
        redraw_strip(state, law, key, start, np.minimum(start + STRIP, len(state.clock)), now)


@kernel
def draw_first_lives(
    law: CompiledLaw, constants: Constants, key: int, replicates: Array, units: Array, initial: Array, draws: Array,
    life: Array,
) -> None:  # fmt: skip
    """Fill life[replicate, unit] for a network that starts intact. One draw serves four replicates.

    `initial` has a row for each replicate, or one for all, and is 0 past the last unit.
    """
    for index in range(len(life)):
        replicate, stabilities = replicates[index], initial[index if len(initial) > 1 else 0]
        fresh = index == 0 or replicate % 4 == 0 or replicate != replicates[index - 1] + 1
        for at in range(0, len(units) if fresh else 0, WIDTH):
            _store_uniforms(draws, at, draw(key, splat(replicate // 4), load(units, at), splat(0)))
        own = draws[replicate % 4]
        _to_hazards(own, len(units))
        for at in range(0, len(units), WIDTH):  # the last vector runs into the next replicate, which comes later
            lane, age = index * life.shape[1] + at, splat(np.float32(0))
            store(life[index], at, lifetime(law, constants, lane, load(own, at), load(stabilities, at), age))


@kernel
def count_survivals(life: Array, clock: Array, probes: Array, ages: Array, survivals: Array) -> None:
    """For one row of lives: at how many of the probes each is retained. `ages` is room for a vector a probe."""
    searching = False
    for lane in range(0, len(life), WIDTH):
        since = fetch(clock, lane)
        if lane == 0 or any_lane(~(since == fetch(clock, lane - WIDTH))):
            first = clock[lane if clock.size > WIDTH else 0]
            if searching := len(probes) >= _FEWEST_TO_SEARCH and not any_lane(~(since == first)):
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
