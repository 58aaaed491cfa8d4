"""An adaptive schedule at work on a block of traces: who is due, on which days, and how many at a time."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from neurosim.compiled.vectors import WIDTH, Array, aligned_zeros
from neurosim.engine.adaptive.deciding import PENDING, SECONDS, STEP, STEP_ROWS, Cards, Steps
from neurosim.engine.adaptive.limits import Limits
from neurosim.engine.adaptive.read_ahead import empty_tallies, pays, read_tallies, read_until_due
from neurosim.engine.adaptive.reviews import Copies, Rules, Slots, copies, review
from neurosim.engine.model import Scores
from neurosim.engine.neurons.lanes import STRIP
from neurosim.engine.traces.traces import TraceMemory
from neurosim.errors import InputError
from neurosim.io.durations import DAY
from neurosim.laws.formulas import UNIT, Formula
from neurosim.laws.intervals import INTERVAL, IntervalFormula
from neurosim.laws.schedulers import AGAIN, ANKI, MOST_REVIEWS, STATE_ROWS
from neurosim.laws.steps import NEW
from neurosim.scenario.schedules.adaptive import Reviews
from neurosim.scenario.schedules.calendars import NEVER

Decider: TypeAlias = Callable[[Array, Array, Array], Array]
"""From the lanes just reviewed, their ticks and their outcomes, to their next intervals in ticks."""


class Course:
    def __init__(self, memory: TraceMemory, reviews: Reviews, decider: Decider | None) -> None:
        self.memory, self.reviews, self.decider = memory, reviews, decider
        population, policy = memory.population, reviews.policy
        population.prepare_for(reviews.practice)
        has_steps = bool(reviews.steps.any() or reviews.daily_seconds or policy.scheduler == ANKI)
        rows = STATE_ROWS[policy.scheduler] + (STEP_ROWS if has_steps else memory.model.timed)
        known = aligned_zeros((rows, population.lanes), np.float64)
        if has_steps:
            known[STEP] = np.where(population.state.sessions > 0, 0, NEW)
        if memory.model.timed:
            memory.seconds = known[SECONDS]
        if reviews.scheduler_state is not None and decider is None:
            population.unpadded(known)[: len(reviews.scheduler_state)] = reviews.scheduler_state[:, None]
        own = None if reviews.formula is None else Formula(f"{reviews.place}.interval", reviews.formula, INTERVAL)
        values = dict(reviews.numbers) | ({**population.law.parameters, UNIT: population.law.unit} if own else {})
        self.formula = IntervalFormula(own, values, population.shape)
        due = population.spread(reviews.arrivals, np.int64)
        self.cards = Cards(population.state, memory.readers, due, known, self.formula.constants)
        self._due = population.unpadded(self.cards.due).reshape(-1)
        self._gathering = _gather_buffer(self.cards)
        types = (np.uint32, np.int32, np.int64, np.int32, np.uint32, np.uint32, np.uint32)
        self._slots = Slots(*(aligned_zeros((STRIP,), dtype) for dtype in types))
        reading_key = population.reading_key if population.independent else None
        steps = Steps(reviews.steps, getattr(reviews, "options", None), -1) if has_steps else None
        self._rules = Rules(
            reviews.practice, policy, population.life_key, memory.model.prices, reading_key, None, steps
        )
        self._limits = Limits(memory, reviews, self.cards, has_steps)
        self._resumes, self._sitting = reviews.calendar.start, -1
        self._in_steps = np.zeros(0, np.uint32)  # the lanes that the present sitting is not done with
        self.most_sessions = 0
        """Of any lane that the last `advance` reviewed."""
        memory.overdue = partial(_overdue, self.cards, reviews, bool(reviews.quotas or reviews.daily_seconds))

    @property
    def _is_watched(self) -> bool:
        """Whether Python sees each review."""
        return self.decider is not None or self.memory.log is not None or self.memory.stepwise

    def read_ahead(self, probes: Array, scores: Scores) -> bool:
        """From now on read these probes along with the reviews, if that pays and each item goes its own way."""
        memory, calendar = self.memory, self.reviews.calendar
        stops = self._is_watched or self.reviews.daily_limit or calendar.skipped_days or calendar.skipped_weekdays
        plain = memory.model.dynamics.losses_last and not memory.model.is_damaged
        if stops or not plain or not pays(probes, scores):
            return False
        tallies = empty_tallies(memory, probes, scores, calendar.start, calendar.until)
        read_until_due(tallies, memory.person(int(probes[-1])), self.cards)
        memory.read_ahead = partial(read_tallies, tallies, memory.model.traces.neurons)
        self._rules = self._rules._replace(tallies=tallies)
        return True

    def next_tick(self) -> int:
        """When the next review is held, or NEVER."""
        calendar = self.reviews.calendar
        if len(self._in_steps):
            tick = int(self._due[self._in_steps].min())
        elif (due := max(int(self._due.min()), self._resumes)) > calendar.until:
            return NEVER
        else:
            tick = calendar.sitting(due) if self.reviews.daily_limit else calendar.opening(due)
        return tick if tick <= calendar.until else NEVER

    def advance(self, tick: int, horizon: int) -> None:
        """From `next_tick`, hold reviews that come by `horizon`. It may leave some for the next call."""
        calendar, limit = self.reviews.calendar, self.reviews.daily_limit
        if len(lanes := self._in_steps):
            horizon = min(horizon, calendar.until, self._sitting + DAY - 1)
            self._hold(lanes[self._due.take(lanes) <= horizon], tick, horizon)
            self._in_steps = self._left_in_steps(lanes)
            return
        horizon = tick if limit else calendar.closing(tick, horizon)
        self._resumes, self._sitting = (tick + 1, tick) if limit else (tick, -1)
        for batch in self._limits.batches(horizon):
            self._hold(batch, tick, horizon)
            if limit and self._rules.steps:
                self._in_steps = np.append(self._in_steps, self._left_in_steps(batch))

    def _left_in_steps(self, lanes: Array) -> Array:
        due = self._due.take(lanes)
        return np.asarray(lanes[(due > self._sitting) & (due < self._sitting + DAY)])

    def _hold(self, queue: Array, tick: int, horizon: int) -> None:
        state, steps, known = self.cards.state, self._rules.steps, self.cards.known
        watched = self._is_watched
        queue = np.sort(queue) if watched else queue
        listed = queue if watched else queue[:0]
        ticks, grades = np.maximum(self._due.take(listed), tick), np.empty(len(listed), np.int32)
        told = np.isin(known[STEP][queue], (0, NEW)) if steps and self.decider else slice(None)
        law, rules = self.memory.population.law, self._rules
        if (person := self.memory.person(horizon)) or steps:
            rules = rules._replace(person=person, steps=steps and steps._replace(sitting=self._sitting))
        formulas = law.compiled, self.formula.expression
        most = review(*self._gathering, self._slots, *formulas, rules, queue, tick, horizon, grades)
        law.raise_any_fault(state.constants)
        self.formula.raise_any_fault()
        self.most_sessions = most
        if most > MOST_REVIEWS + 1:
            raise InputError(
                f"{self.reviews.place} reviews one item more than {MOST_REVIEWS:,} times. "
                "Make its intervals longer, or probe a shorter time."
            )
        if self.memory.log is not None:
            self.memory.log.append((queue, ticks, grades))
        if self.decider and len(lanes := queue[told]):
            intervals = np.minimum(self.decider(lanes, ticks[told], grades[told] > AGAIN), self.reviews.policy.longest)
            ticks, done = ticks[told], known[STEP][lanes] == 0 if steps else slice(None)
            if steps:
                known[PENDING][lanes], intervals = intervals, np.maximum(intervals, DAY * (self._sitting >= 0))
            self._due[lanes[done]] = (ticks + np.rint(intervals).astype(np.int64))[done]

    def hold_all(self, horizon: int) -> None:
        """Every review up to `horizon`, with no clock."""
        while (tick := self.next_tick()) <= horizon:
            self.advance(tick, horizon)

    def runaway(self, end: int) -> int | None:
        """The lane that was reviewed most, if at its present interval it would pass the limit on reviews by `end`."""
        state = self.cards.state
        lane = int(state.sessions[: len(self._due)].argmax())
        last, due = int(state.clock[lane]), int(self._due[lane])
        return lane if last + MOST_REVIEWS * (due - last) < min(end, self.reviews.calendar.until) else None


def _overdue(cards: Cards, reviews: Reviews, new_cards_wait: bool, now: int) -> Array:
    """The lanes whose review should have been held by now."""
    now = min(now, reviews.calendar.until)
    overdue = cards.due <= (reviews.calendar.last_sitting(now) if reviews.daily_limit else now)
    return overdue & (cards.known[STEP] < NEW) if new_cards_wait else overdue


def _gather_buffer(cards: Cards) -> tuple[Cards, Copies, Copies]:
    """With what is copied into it, and what is copied back."""
    pairs: list[tuple[Array, Array]] = []

    def narrowed(array: Array) -> Array:
        pairs.append((aligned_zeros((*array.shape[:-1], STRIP if array.shape[-1] else 0), array.dtype), array))
        return pairs[-1][0]

    def shared(rows: Array) -> Array:
        """What is the same in all lanes needs no copying."""
        alike = rows.shape[1] == WIDTH and not ((rows < rows[:, :1]) | (rows > rows[:, :1])).any()  # NaN is like NaN
        return rows if alike else narrowed(rows)

    state, readers, law = cards.state, cards.readers, cards.state.constants
    changing = ("sessions", "clock", "born", "firings", "stability", "life")
    state = state._replace(**{name: narrowed(getattr(state, name)) for name in changing})  # type: ignore[arg-type]
    ease, due, known = map(narrowed, (readers.ease, cards.due, cards.known))
    outward = copies((array, narrow) for narrow, array in pairs)
    law = law._replace(single=shared(law.single), double=shared(law.double))
    state = state._replace(
        replicate=narrowed(state.replicate), unit=narrowed(state.unit), initial=shared(state.initial), constants=law
    )
    readers = readers._replace(ease=ease, numbers=shared(readers.numbers))
    formula = cards.constants._replace(double=shared(cards.constants.double))
    return Cards(state, readers, due, known, formula), copies(pairs), outward
