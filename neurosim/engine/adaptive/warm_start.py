"""Adaptive schedules that go on from a history: each scheduler starts with what it would have made of those reviews."""

from dataclasses import replace

import numpy as np

from neurosim.compiled.vectors import Array, aligned_zeros
from neurosim.engine.adaptive.course import Course
from neurosim.engine.adaptive.python_schedulers import UsersDecider
from neurosim.engine.adaptive.reviews import advise
from neurosim.engine.traces.initial_state import Past
from neurosim.engine.traces.traces import TraceMemory, TraceModel
from neurosim.io.durations import DAY
from neurosim.scenario.histories import Histories
from neurosim.scenario.schedules.adaptive import Reviews


def resumed(reviews: Reviews, model: TraceModel, past: Past) -> Reviews:
    """The schedulers have no learning steps, so they are not shown the repeats within a sitting."""
    rows, items = past.histories, len(model.items)
    rows = rows.where((rows.first | rows.spaced) & reviews.items[rows.item])
    if not len(rows):
        return reviews
    if callable(reviews.decider):
        decider = UsersDecider(reviews.decider, reviews, items)
        reviews = past.resume(reviews, rows, lambda step: decider(step.item, step.tick, step.recalled))
        return replace(reviews, memo=np.array(decider.memo, np.float64))
    cards = Course(TraceMemory(model, range(1)), reviews, None).cards
    memo, before = cards.memo.copy(), np.zeros(items, np.int64)
    gaps, passed, intervals = (aligned_zeros(cards.due.shape, dtype) for dtype in (np.int64, np.int32, np.float64))
    cards.state.clock[:] = 0

    def decide(step: Histories) -> Array:
        gaps[step.item] = np.maximum((step.tick - before[step.item] + DAY // 2) // DAY, 1) * DAY  # calendar days
        cards.memo[:], passed[step.item], before[step.item] = memo, step.recalled, step.tick
        advise(cards, reviews.policy, gaps, passed, intervals)
        memo[:, step.item] = cards.memo[:, step.item]
        return np.asarray(intervals[step.item])

    return replace(past.resume(reviews, rows, decide), memo=memo[:, :items])
