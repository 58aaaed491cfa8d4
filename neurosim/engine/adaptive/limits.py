"""Which cards are due, and which of them fit into a sitting under the limits on their number and on its minutes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import Array
from neurosim.engine.adaptive.deciding import SECONDS, STEP, Cards
from neurosim.engine.traces.traces import TraceMemory
from neurosim.io.durations import DAY
from neurosim.laws.steps import NEW
from neurosim.scenario.schedules.adaptive import Reviews, separate_quotas

_DIGIT_BITS = 8


class _Queue(NamedTuple):
    lanes: Array  # replicate after replicate
    bounds: Array  # where each replicate's lanes begin, and where the last one's end


class _Quotas(NamedTuple):
    counted: Array  # [quota, card]: the cards are the items as reviews, and then the items as new ones
    room: Array
    most_unsorted: int  # if no more cards than this are due, their order does not matter
    steps: Array  # of each lane; empty in a course without steps
    sessions: Array
    entries: Array  # room for two lists of one replicate's cards, each a rank and a card in one number
    tally: Array


@inline
def _highest_rank_first(entries: Array, spare: Array, highest: int, tally: Array) -> None:
    """A radix sort, which keeps the order of equals."""
    shift, mask = 32, len(tally) - 1
    while highest:
        tally[: np.minimum(highest, mask) + 1] = 0
        for place, entry in enumerate(entries):
            spare[place] = entry
            tally[np.uintp(entry >> shift & mask)] += 1
        ahead = 0
        for digit in range(np.minimum(highest, mask), -1, -1):
            tally[digit], ahead = ahead, ahead + tally[digit]
        for entry in spare[: len(entries)]:
            own = np.uintp(entry >> shift & mask)
            entries[np.uintp(tally[own])] = entry
            tally[own] += 1
        shift, highest = shift + _DIGIT_BITS, highest >> _DIGIT_BITS


@inline
def _within(quotas: _Quotas | None, due: Array, now: int, first: int, lanes: Array) -> int:
    """Order one replicate's lanes, with the most days overdue first and new ones last. Keep those that fit."""
    if quotas is None:
        return len(lanes)
    if len(lanes) <= quotas.most_unsorted:
        return len(lanes)
    items, entries, oldest = quotas.entries.shape[1], quotas.entries[0, : len(lanes)], 0
    for place, lane in enumerate(lanes):
        new = quotas.steps[lane] == NEW if len(quotas.steps) else quotas.sessions[lane] == 0
        overdue = np.int64(np.uint64(now - due[lane]) // np.uint64(DAY))
        entries[place], oldest = overdue << 32 | (lane - first + new * items), np.maximum(oldest, overdue)
    for place in range(len(entries)):
        entries[place] += (entries[place] & 0xFFFFFFFF < items) * (oldest + 1) << 32
    _highest_rank_first(entries, quotas.entries[1], 2 * oldest + 1, quotas.tally)
    for quota, room in enumerate(quotas.room):
        if len(entries) > room:
            counted, seen, kept = quotas.counted[quota], 0, 0
            for entry in entries:
                counts = counted[np.uint32(entry)]
                entries[np.uintp(kept)], seen = entry, seen + counts
                kept += (seen <= room) | (not counts)
            entries = entries[:kept]
    for place, entry in enumerate(entries):
        lanes[place] = first + np.uint32(entry) - (np.uint32(entry) >= items) * items
    return len(entries)


@kernel
def _list_due(due: Array, items: int, horizon: int, quotas: _Quotas | None, queue: _Queue) -> int:
    count = 0
    for replicate, first in enumerate(range(0, len(due), items)):
        start = count
        for lane in range(np.uintp(first), np.uintp(first + items)):
            queue.lanes[np.uintp(count)] = lane
            count += due[lane] <= horizon
        count = queue.bounds[replicate + 1] = start + _within(quotas, due, horizon, first, queue.lanes[start:count])
    return count


@kernel
def _next_batch(queue: _Queue, places: Array, steps: Array, longest: Array, room: Array, batch: Array) -> int:
    """From each replicate's place on, as many cards as fit in its `room` if each takes its longest."""
    count = 0
    for replicate, left in enumerate(room):
        for lane in queue.lanes[places[replicate] : queue.bounds[replicate + 1]]:
            left -= longest[np.uintp(steps[lane] == NEW)]
            if left < 0:
                break
            batch[count] = lane
            count += 1
            places[replicate] += 1
    return count


class Limits:
    def __init__(self, memory: TraceMemory, reviews: Reviews, cards: Cards, has_steps: bool) -> None:
        self.memory, self.reviews, self.known = memory, reviews, cards.known
        replicates, self._items = memory.population.shape
        self._due = cards.due[: replicates * self._items]
        self._queue = _Queue(np.empty(len(self._due), np.uint32), np.zeros(replicates + 1, np.intp))
        self._allowed = np.zeros(replicates)  # the seconds that may have been spent by now
        self._first_sitting = reviews.calendar.sitting(reviews.calendar.start)
        limit = reviews.daily_limit if (reviews.daily_limit or self._items) < self._items else None
        quotas = [*separate_quotas(np.ones(self._items, np.bool_), None, limit), *reviews.quotas]
        self._used = np.array([own.used for own in quotas], np.intp)
        self._quotas = None
        if quotas or reviews.daily_seconds:
            counted = np.array([np.append(own.items & own.reviews, own.items & own.new) for own in quotas], np.bool_)
            self._quotas = _Quotas(
                counted.reshape(len(quotas), 2 * self._items),
                np.array([own.most for own in quotas], np.intp),
                0 if reviews.daily_seconds else min(own.most - own.used for own in quotas),
                cards.known[STEP] if has_steps else np.zeros(0),
                cards.state.sessions,
                np.empty((2, self._items), np.int64),
                np.empty(2**_DIGIT_BITS, np.intp),
            )

    def batches(self, horizon: int) -> Iterator[Array]:
        """The lanes to review by `horizon`, which under a limit is the tick of a sitting. Hold each batch at once."""
        quotas = self._quotas
        if quotas and horizon == self._first_sitting:
            quotas = quotas._replace(room=quotas.room - self._used)
        count = _list_due(self._due, self._items, horizon, quotas, self._queue)
        yield from self._in_time(count) if self.reviews.daily_seconds else [self._queue.lanes[:count]]

    def _in_time(self, count: int) -> Iterator[Array]:
        """A card is begun if there is time to fail it and pass its steps. Any more is taken off the next sitting."""
        traces, steps, seconds = self.memory.model.traces, self.known[STEP], self.known[SECONDS]
        spent = self.memory.population.unpadded(seconds).sum(1)
        self._allowed = np.minimum(self._allowed, spent) + self.reviews.daily_seconds
        learning, relearning = self.reviews.steps[:, :, 0].max(0) * traces.pass_seconds
        longest = np.array([max(traces.pass_seconds, traces.fail_seconds + relearning), traces.new_seconds + learning])
        room, places, lanes = self._allowed - spent + 1e-6, self._queue.bounds[:-1].copy(), np.empty(count, np.uint32)
        while len(batch := lanes[: _next_batch(self._queue, places, steps, longest, room, lanes)]):
            before = seconds.take(batch)
            yield batch
            cost = seconds.take(batch) - before + np.abs(steps.take(batch)) * traces.pass_seconds
            room -= np.bincount(batch // self._items, cost, len(room))
