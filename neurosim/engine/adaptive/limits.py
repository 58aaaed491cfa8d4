"""Which of the cards that are due fit into a sitting, under the limits of their decks and a limit in minutes."""

from collections.abc import Iterator

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.adaptive.deciding import FAILS, STEP, Cards
from neurosim.engine.traces.traces import TraceMemory
from neurosim.io.durations import DAY
from neurosim.laws.steps import NEW
from neurosim.scenario.schedules.adaptive import Reviews

_DAY_BITS = 18  # a lane's place in the queue is one number: its replicate, whether it is new, its day and itself


class Limits:
    def __init__(self, memory: TraceMemory, reviews: Reviews, cards: Cards) -> None:
        self.memory, self.reviews, self.cards = memory, reviews, cards
        self._items, self._first = len(reviews.arrivals), reviews.calendar.sitting(reviews.calendar.start)
        self._allowed = np.zeros(memory.population.shape[0])  # the seconds that may have been spent by now

    def batches(self, lanes: Array, tick: int) -> Iterator[Array]:
        """The lanes to review: those overdue by the most days first, and new ones last. Hold each batch at once."""
        lanes = lanes.astype(np.int64)
        new, overdue = self.cards.known[STEP][lanes] == NEW, (tick - self.cards.due[lanes]) // DAY
        day = 2**_DAY_BITS - 1 - np.minimum(overdue, 2**_DAY_BITS - 1)
        lanes = np.sort(((lanes // self._items * 2 + new) << _DAY_BITS | day) << 32 | lanes) & 0xFFFFFFFF
        new, (replicates, items) = self.cards.known[STEP][lanes] == NEW, np.divmod(lanes, self._items)
        fits = np.ones(len(lanes), np.bool_)
        for quota in self.reviews.quotas:
            counted = np.flatnonzero(fits & quota.items[items] & (new & quota.new | ~new & quota.reviews))
            if (extra := len(counted) - max(quota.most - quota.used * (tick == self._first), 0)) > 0:
                own = replicates[counted]  # in order, so a lane fits unless the one a whole quota earlier is its fellow
                fits[counted[-extra:]] = own[-extra:] != own[:extra]
        yield from self._in_time(lanes[fits], new[fits]) if self.reviews.daily_seconds else [lanes[fits]]

    def _in_time(self, lanes: Array, new: Array) -> Iterator[Array]:
        """A card is begun if there is time to fail it and pass its steps. Any more is taken off the next sitting."""
        traces, known, spent = self.memory.model.traces, self.cards.known, self.memory.seconds().sum(1)
        self._allowed = np.minimum(self._allowed, spent) + self.reviews.daily_seconds
        learning, relearning = self.reviews.steps[:, :, 0].max(0) * traces.pass_seconds
        worst = np.where(new, traces.new_seconds + learning, max(traces.pass_seconds, traces.fail_seconds + relearning))
        room, replicates = self._allowed - spent + 1e-6, lanes // self._items
        while (fits := _running_total(worst, replicates) <= room[replicates]).any():
            fails = known[FAILS][batch := lanes[fits]]
            yield batch
            cost = np.where(known[FAILS][batch] > fails, traces.fail_seconds, traces.pass_seconds)
            cost = np.where(new[fits], traces.new_seconds, cost) + np.abs(known[STEP][batch]) * traces.pass_seconds
            room -= np.bincount(replicates[fits], cost, len(room))
            lanes, new, worst, replicates = lanes[~fits], new[~fits], worst[~fits], replicates[~fits]


def _running_total(costs: Array, replicates: Array) -> Array:
    """Within each replicate; those are in order."""
    total = np.cumsum(costs)
    return np.asarray(total - np.maximum.accumulate((total - costs) * (np.diff(replicates, prepend=-1) > 0)))
