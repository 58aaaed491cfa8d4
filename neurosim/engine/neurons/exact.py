"""The exact retention p(t) of neurons under known practices."""

from copy import copy
from typing import Self

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.laws.law import RECALL, REVIEW, STUDY, Law

MOST_EXACT_SESSIONS = 5000  # the cost grows with their square
_COHORTS_AT_ONCE = 2**15
_COHORTS_WORTH_DROPPING = 2000  # fewer cost less to carry along than to copy the rest
_NEGLIGIBLE = 1e-30
_BY_LANE = ("initial", "sessions", "clock", "born", "firings")


def without_repeats(values: Array, axes: tuple[int, ...]) -> Array:
    """Cut each of these axes to length 1 if nothing varies along it, so that what is alike is worked out once."""
    for axis in axes:
        values = values.take([0], axis) if (values == values.take([0], axis)).all() else values
    return values


def _with_cohort(old: Array, new: Array) -> Array:
    return np.concatenate([old + np.zeros(new.shape), new], axis=-1)


class ExactRetention:
    """The law of one neuron in each lane, carried from practice to practice. Times are in ticks.

    Under any rule but `count`, a neuron's stability depends only on when it was last recruited. So each lane keeps a
    *cohort* for every practice: the chance that the neuron was recruited then and is still retained, and its stability.
    """

    def __init__(self, law: Law, initial: Array, intact: bool) -> None:
        self.law, self.initial = law.reshaped(lambda values: values[..., None]), initial.astype(np.float64)[..., None]
        self.mass: Array = np.full(self.initial.shape, float(intact))  # [..., cohort], as of `clock`
        self.stability = self.initial
        self.sessions = np.full(self.initial.shape, int(intact))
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
        return np.asarray(self.mass * np.exp(-self.law.hazard(now - self.clock, self.stability, self._held(self.mass))))

    def _held(self, mass: Array) -> Array | bool:
        """The cohorts in which a user's formula must give a proper value."""
        return self.law.is_checked and mass > _NEGLIGIBLE

    def _log_cap(self, now: Array) -> Array:
        return np.asarray(np.minimum(self.law.surplus(now - self.born, self.initial, self.firings), 0))

    def practise(self, now: Array | int, fired: Array | int, practice: Array | int) -> None:
        """A session of this kind. `fired` counts the examples that each lane's neuron fires on, if it fires at all."""
        fired, practice = np.asarray(fired, np.int64)[..., None], np.asarray(practice)[..., None]
        due = fired > 0
        now = np.where(due, np.asarray(now)[..., None], self.clock)
        law, age, first, mass = self.law, now - self.clock, due & (self.sessions == 0), self._surviving(now)
        studied = first | (due & (practice != RECALL))
        if law.counts:
            self.born, self.firings = np.where(first, now, self.born), self.firings + np.where(first, 0, fired)
            self.mass = np.where(studied, np.exp(self._log_cap(now)), mass)
        else:
            idle = studied * np.maximum(1 - mass.sum(-1, keepdims=True), 0)
            chance = law.recruit_chance(np.where(first, 0, age), self.sessions, practice == REVIEW, idle > 1e-12)
            recruited = np.fmax(chance, 0) * idle  # a formula may give NaN where nothing is idle
            if law.strengthens:
                changes = due & (mass > _NEGLIGIBLE)
                grown = law.strengthened(age, self.stability, self.initial, self.sessions, practice != STUDY, changes)
                grown = np.where(changes, grown, self.stability)
                self.mass = _with_cohort(mass, recruited)
                self.stability = _with_cohort(grown, self.initial + np.zeros(recruited.shape))
            else:  # all cohorts have one stability
                self.mass = mass + recruited
        self.clock, self.sessions = now, self.sessions + due

    def after(self, ticks: Array, practices: Array | int, now: Array | int) -> Array:
        """p(now), had each lane of the last axis these sessions: [lane, session], with −1 after its last."""
        counts, practices = (ticks >= 0).sum(1), np.broadcast_to(practices, ticks.shape)
        found, now = np.empty(self.mass.shape[:-1]), np.broadcast_to(now, counts.shape)
        exact, lanes = copy(self), np.arange(len(counts))
        for session in range(counts.max()):
            ended = counts[lanes] <= session
            if ended.mean() * exact.mass.size > _COHORTS_WORTH_DROPPING:  # the others go on alone
                found[..., lanes[ended]] = exact.take(ended).at(now[lanes[ended]])
                exact, lanes = exact.take(~ended), lanes[~ended]
            exact.practise(ticks[lanes, session], counts[lanes] > session, practices[lanes, session])
        found[..., lanes] = exact.at(now[lanes])
        return found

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
