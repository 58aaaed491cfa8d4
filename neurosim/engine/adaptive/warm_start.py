"""Adaptive schedules that go on from a history: each scheduler starts with what it would have made of those reviews."""

from dataclasses import replace

import numpy as np

from neurosim.compiled.vectors import Array, aligned_zeros
from neurosim.engine.adaptive.course import Course
from neurosim.engine.adaptive.deciding import advise
from neurosim.engine.adaptive.python_schedulers import FunctionScheduler
from neurosim.engine.traces.initial_state import InitialState
from neurosim.engine.traces.traces import TraceMemory, TraceModel
from neurosim.io.durations import DAY
from neurosim.laws.schedulers import FSRS, STATE_ROWS
from neurosim.scenario.histories import SITTING, Histories
from neurosim.scenario.schedules.adaptive import Reviews


def resumed(reviews: Reviews, model: TraceModel, past: InitialState) -> Reviews:
    """Only FSRS with learning steps is shown the repeats within a sitting."""
    rows, items = past.histories, len(model.items)
    repeats = reviews.policy.scheduler == FSRS and reviews.steps.any()
    rows = rows.where((rows.first | rows.spaced | repeats) & reviews.items[rows.item])
    if not len(rows):
        return reviews
    if callable(reviews.decider):
        decider = FunctionScheduler(reviews.decider, reviews, items)
        reviews = past.resume(reviews, rows, lambda step: decider(step.item, step.tick, step.recalled))
        return replace(reviews, scheduler_state=np.array(decider.state, np.float64))
    course = Course(TraceMemory(model, range(1)), reviews, None)
    cards, before = course.cards, np.zeros(items, np.int64)
    now, elapsed, grades, intervals = (aligned_zeros(cards.due.shape, dtype) for dtype in (np.int64, *[float] * 3))

    def decide(step: Histories) -> Array:
        gaps = step.tick - before[step.item]
        if reviews.formula is None:  # the others count calendar days
            gaps = np.maximum((gaps + DAY // 2) // DAY, gaps >= SITTING) * DAY
        grades[:], grades[step.item], elapsed[step.item] = 0, step.grades, gaps
        now[step.item] = before[step.item] = step.tick
        advise(cards, reviews.policy, course.formula.expression, now, elapsed, grades, intervals)
        course.formula.raise_any_fault()
        return np.asarray(intervals[step.item])

    reviews = past.resume(reviews, rows, decide)
    return replace(reviews, scheduler_state=cards.known[: STATE_ROWS[reviews.policy.scheduler], :items])
