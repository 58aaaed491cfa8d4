"""Adaptive schedules that go on from a history: each scheduler starts with what it would have made of those reviews."""

from dataclasses import replace

import numpy as np

from neurosim.compiled.vectors import Array, aligned_zeros
from neurosim.engine.adaptive.course import Course
from neurosim.engine.adaptive.python_schedulers import FunctionScheduler
from neurosim.engine.adaptive.reviews import advise
from neurosim.engine.traces.initial_state import InitialState
from neurosim.engine.traces.traces import TraceMemory, TraceModel
from neurosim.io.durations import DAY
from neurosim.scenario.histories import Histories
from neurosim.scenario.schedules.adaptive import Reviews


def resumed(reviews: Reviews, model: TraceModel, past: InitialState) -> Reviews:
    """The schedulers have no learning steps, so they are not shown the repeats within a sitting."""
    rows, items = past.histories, len(model.items)
    rows = rows.where((rows.first | rows.spaced) & reviews.items[rows.item])
    if not len(rows):
        return reviews
    if callable(reviews.decider):
        decider = FunctionScheduler(reviews.decider, reviews, items)
        reviews = past.resume(reviews, rows, lambda step: decider(step.item, step.tick, step.recalled))
        return replace(reviews, scheduler_state=np.array(decider.state, np.float64))
    course = Course(TraceMemory(model, range(1)), reviews, None)
    cards, known, before = course.cards, course.cards.known.copy(), np.zeros(items, np.int64)
    now, outcomes, intervals = (aligned_zeros(cards.due.shape, dtype) for dtype in (np.int64, np.int32, np.float64))

    def decide(step: Histories) -> Array:
        gaps = step.tick - before[step.item]
        if reviews.formula is None:  # the others count calendar days
            gaps = np.maximum((gaps + DAY // 2) // DAY, 1) * DAY
        cards.known[:], outcomes[:], outcomes[step.item] = known, -1, step.recalled
        now[step.item], cards.state.clock[step.item], before[step.item] = step.tick, step.tick - gaps, step.tick
        advise(cards, reviews.policy, course.formula.expression, now, outcomes, intervals)
        course.formula.raise_any_fault()
        known[:, step.item] = cards.known[:, step.item]
        return np.asarray(intervals[step.item])

    return replace(past.resume(reviews, rows, decide), scheduler_state=known[:, :items])
