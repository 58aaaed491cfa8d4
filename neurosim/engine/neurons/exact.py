"""The exact retention p(t) of neurons under known practices."""

from copy import copy
from typing import Self

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.laws.curves import hazard
from neurosim.laws.rules import Law, strengthened, surplus

MOST_EXACT_SESSIONS = 5000  # the cost grows with their square
_COHORTS_AT_ONCE = 2**15
_BY_LANE = ("initial", "learned", "clock", "born", "firings")


def without_repeats(values: Array, axes: tuple[int, ...]) -> Array:
    """Cut each of these axes to length 1 if nothing varies along it, so that what is alike is worked out once."""
    for axis in axes:
        values = values.take([0], axis) if (values == values.take([0], axis)).all() else values
    return values


class ExactRetention:
    """The law of one neuron in each lane, carried from practice to practice. Times are in ticks.

    Under `spacing` a neuron's stability depends only on when it was last recruited. So each lane keeps a *cohort* for
    every practice: the probability that the neuron was recruited then and is still retained, and its stability.
    """

    def __init__(self, law: Law, initial: Array, intact: bool) -> None:
        self.law, self.initial = law, initial.astype(np.float64)[..., None]
        self.mass: Array = np.full(self.initial.shape, float(intact))  # [..., cohort], as of `clock`
        self.stability = self.initial
        self.learned = np.full(self.initial.shape, intact)
        self.clock = self.born = self.firings = np.zeros(self.initial.shape, np.int64)

    def at(self, now: Array | int) -> Array:
        """p(now), for a time that is no earlier than the last practice."""
        return np.asarray(np.minimum(self._surviving(np.asarray(now)[..., None]).sum(-1), 1))

    def times_at_once(self) -> int:
        """For how many times one call of `at` can work out p within the cache."""
        return max(1, _COHORTS_AT_ONCE // self.mass.size)

    def mean_stability(self) -> Array:
        """The mean S of the neuron just after the last practice, if it was retained then."""
        grown = np.where(np.isfinite(self.stability), self.stability - np.minimum(self.initial, 1e300), 0)
        return np.asarray(self.initial[..., 0] + (self.mass * grown).sum(-1) / np.maximum(self.mass.sum(-1), 1e-300))

    def _surviving(self, now: Array) -> Array:
        if self.law.counts:
            return np.asarray(self.mass * np.exp(self._log_cap(now) - self._log_cap(self.clock)))
        return np.asarray(self.mass * np.exp(-hazard(now - self.clock, self.stability, self.law.exponent)))

    def _log_cap(self, now: Array) -> Array:
        return np.asarray(np.minimum(surplus(self.law, self.firings, now - self.born, self.initial), 0))

    def practise(self, now: Array | int, fired: Array | int) -> None:
        """A session. `fired` counts the examples that each lane's neuron fires on, if it fires at all."""
        fired = np.asarray(fired, np.int64)[..., None]
        due = fired > 0
        now = np.where(due, np.asarray(now)[..., None], self.clock)
        first, mass = due & ~self.learned, self._surviving(now)
        studied = first | (due & self.law.relearns)
        if self.law.counts:
            self.born, self.firings = np.where(first, now, self.born), self.firings + np.where(first, 0, fired)
            self.mass = np.where(studied, np.exp(self._log_cap(now)), mass)
        else:
            recruited = studied * self.law.recruit * np.maximum(1 - mass.sum(-1, keepdims=True), 0)
            if self.law.gain:
                grown = strengthened(self.law, self.stability, now - self.clock)
                self.mass = np.concatenate([mass, recruited], axis=-1)
                self.stability = np.concatenate([grown, np.broadcast_to(self.initial, recruited.shape)], axis=-1)
            else:  # all cohorts have one stability
                self.mass = mass + recruited
        self.clock, self.learned = now, self.learned | due

    def take(self, lanes: Array) -> Self:
        """A copy with just these positions along the last axis of the lanes."""
        part = copy(self)
        for name in (*_BY_LANE, "mass", "stability"):
            setattr(part, name, getattr(self, name)[..., lanes, :])
        return part

    def put(self, lanes: Array, part: Self) -> None:
        """Write back what `take` gave, keeping no more cohorts than the fullest lane has."""
        order = np.argsort(part.mass == 0, axis=-1, kind="stable")
        width = max(np.count_nonzero(part.mass, axis=-1).max(), self.mass.shape[-1])
        for name, filler in {"mass": 0.0, "stability": 1.0}.items():
            whole = getattr(self, name)
            whole = np.concatenate([whole, np.full((*whole.shape[:-1], width - whole.shape[-1]), filler)], axis=-1)
            whole[..., lanes, :] = np.take_along_axis(getattr(part, name), order, axis=-1)[..., :width]
            setattr(self, name, whole)
        for name in _BY_LANE:
            setattr(self, name, getattr(self, name).copy())
            getattr(self, name)[..., lanes, :] = getattr(part, name)
