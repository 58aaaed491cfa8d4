"""Intervals that are decided in Python: by the user's function, or by the model's own exact recall."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.adaptive.course import Course
from neurosim.engine.neurons.exact import MOST_EXACT_SESSIONS, ExactRetention, without_repeats
from neurosim.engine.traces.traces import TraceMemory, TraceModel
from neurosim.errors import InputError
from neurosim.io.durations import TICKS
from neurosim.laws import schedulers
from neurosim.laws.intervals import History, streak_and_lapses
from neurosim.laws.law import EARLIER_SESSIONS, REVIEW
from neurosim.laws.read_out import recall_chance
from neurosim.scenario.schedules.adaptive import Goal, Reviews
from neurosim.scenario.schedules.calendars import NEVER

_STEPS_IN_A_DOUBLING = 4096  # intervals come from a grid, so that every processor finds the same ones


class FunctionScheduler:
    """Keeps each lane's history, and checks what the function makes of it."""

    def __init__(self, function: Callable[[History], Any], reviews: Reviews, lanes: int) -> None:
        self.function, self.reviews = function, reviews
        self.practices, self.last, self.streak, self.lapses = np.zeros((4, lanes), np.int64)
        self.interval = np.zeros(lanes)
        if reviews.scheduler_state is not None:
            for field, known in zip(self.state, reviews.scheduler_state, strict=False):
                field[:] = np.resize(known, lanes)

    @property
    def state(self) -> tuple[Array, ...]:
        return self.practices, self.last, self.streak, self.lapses, self.interval

    def __call__(self, lanes: Array, ticks: Array, recalled: Array) -> Array:
        lanes, unit, key = lanes.astype(np.intp), TICKS[self.reviews.unit], f"{self.reviews.place}.function"
        reviews = self.practices[lanes]
        streak, lapses = streak_and_lapses(reviews, self.streak[lanes], self.lapses[lanes], recalled)
        elapsed = np.where(reviews > 0, ticks - self.last[lanes], 0) / unit
        self.practices[lanes], self.last[lanes] = reviews + 1, ticks
        self.streak[lanes], self.lapses[lanes] = streak, lapses
        items = lanes % len(self.reviews.arrivals)
        history = History(items, ticks / unit, reviews, recalled.copy(), elapsed, self.interval[lanes], streak, lapses)
        try:
            with np.errstate(over="ignore"):  # an endless interval is capped like any other
                answer = self.function(history)
        except Exception as error:
            raise InputError(f"{key} raised {error!r}. It gets a `History` of arrays: use np.where, not if.") from error
        try:
            intervals = np.broadcast_to(np.asarray(answer).astype(np.float64, casting="same_kind"), lanes.shape)
        except (TypeError, ValueError):
            raise InputError(f"{key} returned {answer!r:.80}. Return a number, or one for each of the items.") from None
        intervals = np.minimum(intervals, self.reviews.policy.longest / unit)
        if not (good := intervals * unit >= 0.5).all():
            bad = int(np.argmin(good))
            situation = ", ".join(f"{name}={values[bad]}" for name, values in history._asdict().items())
            raise InputError(f"{key} returned {intervals[bad]} for {situation}. An interval must be a positive number.")
        self.interval[lanes] = intervals
        return intervals * unit


class _TargetScheduler:
    """Follows each item's exact retention, and records the intervals after which its recall falls to the goal."""

    def __init__(self, goal: Goal, reviews: Reviews, model: TraceModel) -> None:
        initial = without_repeats(model.dynamics.initial, axes=(0,))
        self.exact = ExactRetention(model.dynamics.law, initial, intact=False)
        self.practice = REVIEW  # as a history's sessions are
        self.by_count = model.recall_by_count
        self.goal, self.reviews = goal, reviews
        self.intervals: list[list[float]] = [[] for _ in model.items.names]

    def __call__(self, items: Array, ticks: Array, _: Array) -> Array:
        exact = self.exact.take(items)
        exact.practise(ticks, 1, self.practice)
        self.exact.put(items, exact)

        def interval(step: Array) -> Array:
            return np.asarray(
                np.minimum(self.goal.shortest * 2 ** (step / _STEPS_IN_A_DOUBLING), self.reviews.policy.longest)
            )

        doublings = max(np.log2(self.reviews.policy.longest / self.goal.shortest), 0)
        step = np.zeros(len(items))  # becomes the last at which recall is still at the goal
        for bit in range(int(doublings * _STEPS_IN_A_DOUBLING + 1).bit_length())[::-1]:
            chance = recall_chance(self.by_count, exact.at(ticks + interval(step + 2**bit).astype(np.int64)))
            step += np.where(chance >= self.goal.recall, 2**bit, 0)
        found = np.rint(interval(step))
        for item, value in zip(items.tolist(), found.tolist(), strict=True):
            self.intervals[item].append(value)
        if max(len(self.intervals[item]) for item in items.tolist()) > MOST_EXACT_SESSIONS:
            raise InputError(
                f"{self.reviews.place} reviews one item more than {MOST_EXACT_SESSIONS:,} times. "
                "Lower its `recall`, or raise `shortest`."
            )
        return found


def planned(reviews: Reviews, goal: Goal, model: TraceModel, horizon: int) -> Reviews:
    """Outcomes play no part in a `target` schedule, so one rehearsal gives every replicate's intervals."""
    calendar = reviews.calendar
    rehearsed = replace(reviews, steps=0 * reviews.steps, quotas=(), daily_seconds=0)  # those depend on outcomes
    differ_in_time = model.initial_state or reviews.daily_limit or calendar.skipped_days or calendar.skipped_weekdays
    alike = not differ_in_time and without_repeats(model.dynamics.initial, axes=(1,)).shape[1] == 1
    if alike:  # the first stands for all
        first = np.arange(len(model.items)) == 0
        rehearsed = replace(rehearsed, arrivals=np.where(first, reviews.arrivals.min(), NEVER))
    decider = _TargetScheduler(goal, reviews, model)
    if model.initial_state:
        decider.exact.law = decider.exact.law.with_values({EARLIER_SESSIONS: 0})  # it goes through them itself
        decider.exact.clock = decider.exact.clock + model.initial_state.histories.tick.min()
        reviews = model.initial_state.resume(
            reviews, model.initial_state.histories, lambda step: decider(step.item, step.tick, step.recalled)
        )
        rehearsed = replace(rehearsed, arrivals=reviews.arrivals)
        decider.intervals = [[] for _ in model.items.names]
    decider.practice = reviews.practice
    Course(TraceMemory(model, range(1)), rehearsed, decider).hold_all(horizon)
    rows = decider.intervals[: 1 if alike else None]
    table = np.full((len(rows), 1 + max(map(len, rows))), np.inf)
    for row, intervals in zip(table, rows, strict=True):
        row[: len(intervals)] = intervals
    policy = reviews.policy._replace(scheduler=schedulers.PLANNED, numbers=table.ravel(), stride=table.shape[1])
    return replace(reviews, policy=policy, decider=None)
