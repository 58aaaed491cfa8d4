"""The neurons of a block of replicates, as Python sees them. `lanes` has their layout and their kernels."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from neurosim.compiled.draws import stream
from neurosim.compiled.vectors import WIDE, WIDTH, Array, aligned_empty, aligned_zeros, padded
from neurosim.engine.neurons import lanes
from neurosim.engine.neurons.lanes import SCRATCH_ROWS, STRIP, Session, State, is_retained
from neurosim.laws.law import RECALL, Law

BYTES_PER_LANE, BYTES_PER_NEURON = 48, 16


class Population:
    """Stabilities are `initial`, broadcast to `shape`: [row, replicate, unit]. Neurons start `intact` or blank."""

    def __init__(
        self,
        law: Law,
        independent: bool,
        seed: int,
        initial: Array,
        shape: tuple[int, int, int],
        replicates: Array,
        intact: bool,
        drawn: Mapping[str, Array],
    ) -> None:
        self.law, self.independent, self.replicates, self.intact = law, independent, replicates, intact
        self.initial, self.shape = initial, shape[1:]
        self.relearns = True
        """Whether lost neurons have fired in every session so far."""
        self.drawn = drawn
        """By dotted key, the parameters that differ between replicates, as [replicate, 1]."""
        self.lanes = padded(self.shape[0] * self.shape[1])
        self.life_key, self.reading_key = stream(seed, "life"), stream(seed, "reading")
        self._life = (aligned_empty if intact else aligned_zeros)((shape[0], self.lanes), np.float32)
        self._clock = self.spread(0, np.int64)
        self._constants = law.constants(self.shape)
        if intact:
            units = np.arange(padded(self.shape[1]), dtype=np.uint32)
            stabilities, draws = (
                aligned_zeros((initial.shape[1], len(units)), np.float32),
                aligned_empty((4, padded(len(units), WIDE)), np.float32),
            )
            stabilities[:, : self.shape[1]] = initial[0]
            self._life[0, -WIDTH:] = 0
            key, life = stream(seed, "first life"), self.unpadded(self._life[0])
            lanes.draw_first_lives(law.compiled, self._constants, key, replicates, units, stabilities, draws, life)
            law.raise_any_fault(self._constants)

    @cached_property
    def state(self) -> State:
        """Made when first needed: a network that is never practised needs only its lives."""
        self._clock = aligned_zeros((self.lanes,), np.int64)
        own = np.broadcast_to(self.initial, (len(self._life), *self.initial.shape[1:]))
        alike = own.shape[1] == 1 and (own == own[..., :1]).all()
        initial = np.repeat(own[:, 0, :1], WIDTH, 1).astype(np.float32) if alike else self.spread(own, np.float32)
        state = State(
            replicate=self.spread(self.replicates[:, None], np.uint32),
            unit=self.spread(np.arange(self.shape[1]), np.uint32),
            sessions=aligned_empty((self.lanes,), np.int32),
            clock=self._clock,
            born=aligned_zeros((self.lanes if self.law.counts else 0,), np.int64),
            firings=aligned_zeros((1, self.lanes), np.int32),
            stability=aligned_empty(self._life.shape, np.float32),
            life=self._life,
            initial=initial,
            constants=self._constants,
            scratch=aligned_empty((SCRATCH_ROWS, STRIP), np.float32),
        )
        state.sessions.fill(self.intact)
        state.stability.reshape(len(self._life), -1, initial.shape[1])[...] = initial[:, None] if self.intact else 0
        return state

    def spread(self, values: Array | int, dtype: type) -> Array:
        """Lay out over the lanes what broadcasts to [..., replicate, unit]. One number fills a single vector."""
        if isinstance(values, int):
            return np.array([values], dtype).repeat(WIDTH)
        spread = aligned_empty((*values.shape[:-2], self.lanes), dtype)
        spread[..., -WIDTH:] = 0
        self.unpadded(spread)[...] = values
        return spread

    def unpadded(self, spread: Array) -> Array:
        """A view of [..., lane] as [..., replicate, unit]."""
        return spread[..., : self.shape[0] * self.shape[1]].reshape(*spread.shape[:-1], *self.shape)

    def prepare_for(self, practice: int) -> None:
        """In a recall only retained neurons fire, so each needs a count of its own. This replaces `state`."""
        if practice == RECALL and self.relearns:
            firings = aligned_empty(self._life.shape, np.int32)
            firings[:] = self.state.firings
            self.state, self.relearns = self.state._replace(firings=firings), False

    def practise(self, now: Array | int, fired: Array | int, practice: int, law: Law | None = None) -> None:
        """A session, under this `law` if one is given. `now` and `fired` broadcast to [replicate, unit]."""
        self.prepare_for(practice)
        self.observe(now)
        state = self.state._replace(constants=law.constants(self.shape)) if law else self.state
        law = law or self.law
        fired = np.atleast_1d(fired) if law.is_checked else fired  # so that no check fails in the padding
        session = Session(self.spread(now, np.int64), self.spread(fired, np.int32), practice)
        lanes.practise(state, law.compiled, self.life_key, session)
        law.raise_any_fault(state.constants)

    def observe(self, now: Array | int) -> None:
        """Prepare `life` for a reading. With independent neurons it holds for that instant alone."""
        if self.independent:
            lanes.redraw(self.state, self.law.compiled, self.reading_key, self.spread(now, np.int64))
            self.law.raise_any_fault(self._constants)

    def survivals(self, probes: Array) -> Array:
        """At how many of these ticks each unit's first neuron is retained, which is always the first so many."""
        self.observe(int(probes[0]))
        counts, ages = aligned_empty((self.lanes,), np.int32), aligned_empty((len(probes) * WIDTH,), np.float32)
        lanes.count_survivals(self._life[0], self._clock, probes, ages, counts)
        return self.unpadded(counts)

    def retained(self, now: Array | int) -> Array:
        """Who is retained, as [row, replicate, unit]. Each replicate may be read at a time of its own."""
        self.observe(now)
        age = (now - self.unpadded(self.state.clock)).astype(np.float32)
        return np.asarray(is_retained(self.unpadded(self._life), age))
