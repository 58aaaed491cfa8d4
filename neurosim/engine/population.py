"""The state of a block's neurons, one array a field, and the kernels that change it.

A *unit* is a set of neurons that are always practised together: an item's trace, or one neuron of a network. A *lane*
is one unit in one replicate, and a unit's neurons are the *rows* of its lane. A neuron does not toss a coin at each
step: each practice draws its `life`, and it is retained for as long as that exceeds the age of its lane's clock.
"""

from typing import NamedTuple

import numpy as np

from neurosim.compiled.draws import next_word, stream, uniform
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import WIDTH, Array, Lanes, aligned_zeros, any_lane, convert, load, padded, splat, store
from neurosim.description.curves import aged, hazard, lifetime
from neurosim.description.rules import Law, return_chance, strengthened, surplus

BYTES_PER_LANE, BYTES_PER_NEURON = 48, 16
_INSTANT = 1e-30  # the shortest life: a neuron is retained at the tick of its practice


class State(NamedTuple):
    """Durations are in ticks. `life` counts from the last practice, so that float32 serves at any time."""

    replicate: Array  # [lane]
    unit: Array
    sessions: Array  # practices so far, which number the draws
    clock: Array  # the tick of the last practice
    born: Array  # the tick of the first; kept under `count` alone
    firings: Array  # [row, lane]
    stability: Array  # 0 while idle
    life: Array
    initial: Array  # the stability at recruitment; one vector wide if all lanes have the same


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
def _surplus(law: Law, firings: Lanes, since_born: Lanes, initial: Lanes) -> Lanes:
    # In float64, since boosts and hazard both grow without bound and only their difference matters.
    wide = surplus(law, convert(firings, np.float64), convert(since_born, np.float64), convert(initial, np.float64))
    return convert(wide, np.float32)


@inline
def _drawn_life(law: Law, u: Lanes, chance: Lanes, head_start: Lanes, stability: Lanes) -> Lanes:
    """One draw settles both whether a neuron is retained, with `chance`, and for how long."""
    life = lifetime(head_start - np.log(u / chance), stability, law.exponent)
    return np.where(u < chance, np.maximum(life, _INSTANT), 0)


@inline
def practise_lanes(state: State, law: Law, key: int, lane: int, now: Lanes, fired: Lanes) -> None:
    """Apply the rule to a vector of lanes. `fired` counts the examples that each fires on; 0 leaves it alone."""
    replicate, unit, sessions = load(state.replicate, lane), load(state.unit, lane), load(state.sessions, lane)
    due, first, clock = fired > 0, sessions == 0, load(state.clock, lane)
    age, studied = age_at(now, clock), first | law.relearns
    recruit = np.where(studied, splat(np.float32(law.recruit)), 0)
    born = clock
    if law.counts:
        born = np.where(first, now, load(state.born, lane))
        store(state.born, lane, born)
        fired = np.where(first, 0, fired)
    words = unit, unit, unit, unit
    for row in range(len(state.life)):
        words = next_word(words, row, key, replicate, unit, sessions)
        at, initial = row * len(state.clock) + lane, fetch(state.initial[row], lane)
        old_life, old_stability, old_firings = load(state.life, at), load(state.stability, at), load(state.firings, at)
        retained = is_retained(old_life, age)
        firings = old_firings + np.where(retained | studied, fired, 0)
        chance = np.where(retained, 1, recruit)
        if law.counts:
            before, after = _surplus(law, old_firings, now - born, initial), _surplus(law, firings, now - born, initial)
            chance = np.where(retained, 1, chance * return_chance(before, after))
            stability = initial
            rest = aged(initial, age_at(now, born), law.exponent)
            life = _drawn_life(law, uniform(words[0]), chance, np.maximum(after, 0), rest)
        else:
            stability = np.where(retained, strengthened(law, old_stability, age), initial)
            life = _drawn_life(law, uniform(words[0]), chance, 0, stability)
            stability = np.where(life > 0, stability, 0)
        store(state.life, at, np.where(due, life, old_life))
        store(state.stability, at, np.where(due, stability, old_stability))
        store(state.firings, at, firings)
    store(state.clock, lane, np.where(due, now, clock))
    store(state.sessions, lane, np.where(due, sessions + 1, sessions))


@inline
def redraw_lanes(state: State, law: Law, key: int, lane: int, now: Lanes) -> None:
    """`independent` mode: settle afresh who is retained at this instant, as a life that is endless or nil."""
    replicate, unit, age = load(state.replicate, lane), load(state.unit, lane), age_at(now, load(state.clock, lane))
    words = unit, unit, unit, unit
    for row in range(len(state.life)):
        words = next_word(words, row, key, replicate, unit, now)
        at = row * len(state.clock) + lane
        stability = load(state.stability, at)
        if law.counts:
            log_retention = _surplus(law, load(state.firings, at), now - load(state.born, lane), stability)
        else:
            log_retention = -hazard(age, stability, law.exponent)
        retained = (stability > 0) & (np.log(uniform(words[0])) < log_retention)
        store(state.life, at, np.where(retained, splat(np.float32(np.inf)), 0))


@kernel
def _practise(state: State, law: Law, key: int, now: Array, fired: Array) -> None:
    for lane in range(0, len(state.clock), WIDTH):
        if any_lane(fetch(fired, lane) > 0):
            practise_lanes(state, law, key, lane, fetch(now, lane), fetch(fired, lane))


@kernel
def _redraw(state: State, law: Law, key: int, now: Array) -> None:
    for lane in range(0, len(state.clock), WIDTH):
        redraw_lanes(state, law, key, lane, fetch(now, lane))


@kernel
def _count_survivals(state: State, probes: Array, survivals: Array) -> None:
    for row in range(len(state.life)):
        for lane in range(0, len(state.clock), WIDTH):
            at = row * len(state.clock) + lane
            life, clock, count = load(state.life, at), load(state.clock, lane), splat(np.int32(0))
            for now in probes:
                count = np.where(is_retained(life, age_at(now, clock)), count + 1, count)
            store(survivals, at, count)


class Population:
    """The neurons of some replicates. `initial` is their stability as [row, unit]; they start blank."""

    def __init__(self, law: Law, independent: bool, seed: int, initial: Array, replicates: range) -> None:
        self.law, self.independent = law, independent
        self.shape = (len(replicates), initial.shape[1])
        self.lanes = padded(self.shape[0] * self.shape[1])
        self.life_key, self.reading_key = stream(seed, "life"), stream(seed, "reading")
        rows = len(initial)
        alike = bool((initial == initial[:, :1]).all())
        self.state = State(
            replicate=self.spread(np.arange(replicates.start, replicates.stop)[:, None], np.uint32),
            unit=self.spread(np.arange(self.shape[1]), np.uint32),
            sessions=aligned_zeros((self.lanes,), np.int32),
            clock=aligned_zeros((self.lanes,), np.int64),
            born=aligned_zeros((self.lanes if law.counts else 0,), np.int64),
            firings=aligned_zeros((rows, self.lanes), np.int32),
            stability=aligned_zeros((rows, self.lanes), np.float32),
            life=aligned_zeros((rows, self.lanes), np.float32),
            initial=np.repeat(initial[:, :1], WIDTH, 1) if alike else self.spread(initial[:, None], np.float32),
        )

    def spread(self, values: Array | int, dtype: type) -> Array:
        """Lay out over the lanes what broadcasts to [..., replicate, unit]. One number fills a single vector."""
        if isinstance(values, int):
            return np.full(WIDTH, values, dtype)
        lanes = aligned_zeros((*values.shape[:-2], self.lanes), dtype)
        self.unpadded(lanes)[...] = values
        return lanes

    def unpadded(self, lanes: Array) -> Array:
        """A view of [..., lane] as [..., replicate, unit]."""
        return lanes[..., : self.shape[0] * self.shape[1]].reshape(*lanes.shape[:-1], *self.shape)

    def start_intact(self) -> None:
        """Every neuron is retained at time 0, and has not fired."""
        law = self.law._replace(recruit=1.0)
        _practise(self.state, law, self.life_key, self.spread(0, np.int64), self.spread(1, np.int32))
        self.state.firings.fill(0)

    def practise(self, now: Array | int, fired: Array | int) -> None:
        """A session. Both arguments broadcast to [replicate, unit]."""
        self.observe(now)
        _practise(self.state, self.law, self.life_key, self.spread(now, np.int64), self.spread(fired, np.int32))

    def observe(self, now: Array | int) -> None:
        """Prepare `life` for a reading. With independent neurons it holds for that instant alone."""
        if self.independent:
            _redraw(self.state, self.law, self.reading_key, self.spread(now, np.int64))

    def survivals(self, probes: Array) -> Array:
        """At how many of these ticks each neuron is retained, as [row, replicate, unit]: always the first so many."""
        self.observe(int(probes[0]))
        counts = np.empty(self.state.life.shape, np.int32)
        _count_survivals(self.state, probes, counts)
        return self.unpadded(counts)

    def retained(self, now: Array | int) -> Array:
        """Who is retained, as [row, replicate, unit]. Each replicate may be read at a time of its own."""
        self.observe(now)
        age = (now - self.unpadded(self.state.clock)).astype(np.float32)
        return np.asarray(is_retained(self.unpadded(self.state.life), age))


def age_at_loss(life: float) -> int:
    """The first whole age at which a neuron of this finite life is no longer retained."""
    # Ages round to float32, so the change comes midway to the float32 below.
    life32 = np.float32(life)
    age = int((int(life32) + int(np.nextafter(life32, np.float32(0)))) // 2)
    while is_retained(life32, np.int64(age).astype(np.float32)):
        age += 1
    return age
