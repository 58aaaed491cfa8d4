"""The exact recall of single items, each after sessions of its own."""

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.neurons.exact import ExactRetention, without_repeats
from neurosim.engine.traces.traces import TraceModel
from neurosim.io.durations import DAY
from neurosim.laws.law import EARLIER_SESSIONS
from neurosim.laws.read_out import recall_chance

_ITEMS_AT_ONCE = 2048


class ItemRecall:
    """A history leaves a chance for each bin of ease with each number of neurons retained, and the cohorts of those.

    A `rough` answer, for a large search, treats the neurons of such an item as independent of each other and its ease.
    """

    def __init__(self, model: TraceModel) -> None:
        self.by_count, self.past = model.recall_by_count, model.initial_state
        self.law = model.dynamics.law.with_values({EARLIER_SESSIONS: 0})
        self.initial = without_repeats(model.dynamics.initial, axes=(0,))
        self.is_old = np.zeros(len(model.items), bool) if self.past is None else self.past.items
        if past := self.past:
            self.place = np.cumsum(past.items) - 1
            self.counts, cohorts = np.split(past.beliefs.joint.astype(float), [len(self.by_count)], axis=2)
            self.counts /= self.counts.sum((1, 2), keepdims=True)
            self.stability = np.column_stack([past.beliefs.stability * DAY, np.full(len(cohorts), self.initial.min())])
            # The chances of each cohort, as [bin, item, cohort]. One more bin stands for a neuron that was lost.
            shares = (cohorts / np.maximum(cohorts.sum(2, keepdims=True), 1e-300)).transpose(1, 0, 2)
            self.mass = np.pad(shares, [(0, 1), (0, 0), (0, 1)])
            self.mass[-1, :, -1] = past.last_recruit(model.dynamics.law)[past.items]
            retained = (self.counts @ np.linspace(0, 1, len(self.by_count))).T
            weights = np.vstack([retained, 1 - retained.sum(0)])
            self.mean_mass = (weights[..., None] * self.mass).sum(0, keepdims=True)

    def __call__(self, items: Array, ticks: Array, practices: Array, now: int, rough: bool = False) -> Array:
        """The sessions are as `ExactRetention.after` takes them."""
        found = np.empty(len(items))
        for rows in np.array_split(np.arange(len(items)), 1 + len(items) // _ITEMS_AT_ONCE):
            if len(new := rows[~self.is_old[items[rows]]]):
                exact = ExactRetention(self.law, self.initial[:, items[new]], intact=False)
                found[new] = recall_chance(self.by_count, exact.after(ticks[new], practices[new], now))
            if len(old := rows[self.is_old[items[rows]]]):
                found[old] = self._with_history(items[old], ticks[old], practices[old], now, rough)
        return found

    def _with_history(self, items: Array, ticks: Array, practices: Array, now: int, rough: bool) -> Array:
        assert self.past
        places, grid, neurons = self.place[items], self.past.grid, len(self.by_count) - 1
        exact = ExactRetention(self.law, np.full(len(items), self.initial.min()), intact=True)
        mass = (self.mean_mass if rough else self.mass)[:, places]
        held = (mass > 1e-9).any((0, 1))
        exact.mass, exact.stability = mass[..., held], np.maximum(self.stability[places][:, held], 1)
        exact.clock, exact.sessions = self.past.ticks[items, None], 1 + self.past.sessions[items, None]
        retention, counts = exact.after(ticks, practices, now), self.counts[places]
        chances = [grid.chance.astype(float)]  # as [drifts, bin, neurons retained]; the last review drifts too
        for _ in range((drifts := 1 + (ticks >= 0).sum(1)).max()):
            chances.append(grid.moves.T @ chances[-1])
        by_count = np.array(chances)[drifts]
        if rough:
            return recall_chance((counts.sum(2)[:, None] @ by_count)[:, 0], retention)
        survivor = np.arange(neurons)[:, None, None, None] < np.arange(neurons + 1)  # [neuron, item, bin, K]
        each = np.where(survivor, retention[:-1].T[..., None], retention[-1][:, None, None])
        return np.asarray((counts * recall_chance(by_count[:, :, None], each)).sum((1, 2)))
