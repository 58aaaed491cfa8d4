"""Adaptive schedules, in which each item has a next review of its own, and the course that they run in."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field

from neurosim.compiled.vectors import Array
from neurosim.io.durations import DAY, LAST_TICK, TICKS, Duration, ticks
from neurosim.laws import schedulers
from neurosim.laws.intervals import INTERVAL
from neurosim.laws.law import RECALL, REVIEW
from neurosim.laws.schedulers import FSRS_WEIGHTS, Policy, fsrs6_weights, fsrs_numbers, sm2_ease_step
from neurosim.laws.steps import MOST_STEPS, step_table
from neurosim.scenario.schedules.calendars import NEVER, Calendar, weekday_number
from neurosim.scenario.schedules.series import ForItems, Frame, Timetable
from neurosim.scenario.settings import Code, Count, Key, ListOf, Number, Whole, as_list, checked


@dataclass(frozen=True)
class Goal:
    """Review when the exact chance of recall falls to `recall`, but no sooner than `shortest` ticks after the last."""

    recall: float
    shortest: int


class Quota(NamedTuple):
    """At `most` so many of some items in a sitting, counting the `new` ones, the `reviews`, or both."""

    items: Array
    most: int
    new: bool
    reviews: bool
    used: int = 0
    """Of the first sitting's, before time 0."""


def separate_quotas(items: Array, new: int | None, reviews: int | None) -> list[Quota]:
    """One on the new items and one on the reviews, for each of the two that has a limit."""
    limits = ((new, True), (reviews, False))
    return [Quota(items, most, new=of_new, reviews=not of_new) for most, of_new in limits if most is not None]


@dataclass(frozen=True)
class Reviews(Timetable):
    """Each item is first studied at its tick of `arrivals`. Then `policy`, or else `decider`, sets its reviews."""

    place: str
    unit: str
    arrivals: Array
    calendar: Calendar
    daily_limit: int | None
    """With one, all of a day's reviews are held in one sitting."""
    policy: Policy
    practice: int
    steps: Array
    """A `step_table` for each preset."""
    order: Array
    """Each item's place among the new ones."""
    quotas: tuple[Quota, ...]
    daily_seconds: float
    decider: Goal | Code | None = None
    formula: str | None = None
    """The user's own interval."""
    numbers: tuple[tuple[str, float], ...] = (("first", 0.0), ("factor", 0.0))
    """The values that it, or Leitner's formula, takes from the schedule's keys. All built-in ones share that kernel."""
    scheduler_state: Array | None = None
    """What the scheduler knows of each item from `network.history`, as [row, item]."""

    @property
    def waits(self) -> bool:
        """Whether new items may have to wait for the reviews."""
        return bool(self.daily_seconds) or any(quota.new and quota.reviews for quota in self.quotas)


def _words(given: Any) -> Any:
    """Let a list be pasted as text. Digits are then numbers."""
    if not isinstance(given, str):
        return as_list(given)
    return [int(word) if word.isdecimal() else word for word in re.findall(r"[^\s,;\[\]()]+", given)]


Weights = Annotated[tuple[Annotated[Number, Field(ge=0, le=100)], ...], BeforeValidator(_words)]
Delays = Annotated[ListOf[Duration], Field(max_length=MOST_STEPS)]


def checked_steps(frame: Frame, keys: Any) -> Array:
    """The `step_table` of a schedule or a deck."""
    rows, relearning = [], keys.steps if keys.relearning_steps is None else keys.relearning_steps
    for key, given in (("steps", keys.steps), ("relearning_steps", relearning)):
        rows.append([frame.ticks(key, step) for step in given])
        if 0 in rows[-1]:
            raise frame.refuse(key, list(given), 'should be positive durations, such as ["1 min", "10 min"].')
    return step_table(*rows)


def checked_fsrs(frame: Frame, given: tuple[float, ...], retention: float) -> Array:
    weights = checked(f"{frame.place}.weights", list(given), fsrs6_weights)
    if not 0.1 <= weights[20] <= 0.8 or max(given[4:]) > 10 or weights[7] > 1:
        problem = "are not those of FSRS, where w20 is from 0.1 to 0.8, w7 at most 1, and w4 on at most 10."
        raise frame.refuse("weights", list(given), problem)
    return fsrs_numbers(weights, retention)


class CourseKeys(ForItems):
    start: Duration = Key(0.0, "the time of the first study.")
    until: Duration | None = Key(None, "the time after which nothing is reviewed.")
    new_per_day: Count | None = Key(None, "the items first studied on each day. Without it, all are.", ge=1)
    daily_limit: Count | None = Key(None, "the most reviews in a day, new items not counted.", ge=1)
    daily_minutes: Number | None = Key(None, "the most minutes of practice in a day.", gt=0, le=1440)
    steps: Delays = Key((), 'a list of the repeats that a new item must pass: ["1 min", "10 min"].')
    relearning_steps: Delays | None = Key(None, "a list of those after a fail. By default the `steps`.")
    skip_days: ListOf[Whole] = Key((), "a list of days without practice, counted from day 0.")
    skip_weekdays: Annotated[tuple[Annotated[Count, Field(ge=0, le=6)] | str, ...], BeforeValidator(_words)] = Key(
        (),
        'a list of the days of each week without practice: names such as "Sat", which follow the '
        "scenario's `date`, or numbers from 0 (that of day 0) to 6.",
    )
    longest: Duration = Key("100 years", "the cap on an interval.")
    practice: Literal["review", "recall"] | None = Key(
        None, "whether the answer is shown after each test (review) or not (recall)."
    )

    def _interval(self, frame: Frame, key: str) -> int:
        if (interval := frame.ticks(key, getattr(self, key))) < 1:
            raise frame.refuse(key, getattr(self, key), "should be a positive duration.")
        return interval

    def _weekdays(self, frame: Frame) -> tuple[frozenset[int], int]:
        """The skipped ones, and how far into its week time 0 is."""
        key, given = "skip_weekdays", list(self.skip_weekdays)
        names = [day for day in given if isinstance(day, str) and not day.isdecimal()]
        days = frozenset([checked(f"{frame.place}.{key}", name, weekday_number) for name in names] or map(int, given))
        if 0 < len(names) < len(given) or max(days, default=0) > 6:
            raise frame.refuse(key, given, "should be all names, or all numbers from 0 (that of day 0) to 6.")
        if len(days) == 7:
            raise frame.refuse(key, given, "leaves no day to practise on. Remove one.")
        if names and not frame.date and frame.has_history:
            raise frame.refuse(key, given, "needs the date on which the history ends. Give the scenario a `date`.")
        if not (names and frame.date):
            return days, 0
        date = datetime.fromisoformat(frame.date)
        return days, date.weekday() * DAY + (3600 * date.hour + 60 * date.minute + date.second) * TICKS["second"]

    def _course(self, frame: Frame, scheduler: int, parameters: ArrayLike = (), **own: Any) -> Reviews:
        """`own` has the fields of `Reviews` that only some schedulers set."""
        start = frame.ticks("start", self.start)
        until = LAST_TICK if self.until is None else frame.ticks("until", self.until)
        if until < start:
            raise frame.refuse("until", self.until, "comes before `start`. Give a later time.")
        calendar = Calendar(start, until, frozenset(self.skip_days), *self._weekdays(frame))
        chosen = self._chosen(frame)
        order = [frame.items.position(name) for name in dict.fromkeys(self.items)] if self.items else slice(None)
        places, arrivals = np.zeros(len(chosen), np.intp), np.full(len(chosen), NEVER)
        places[order] = np.arange(len(chosen[order]))
        days = places[order] // min(self.new_per_day or len(chosen), len(chosen))
        arrivals[order] = calendar.sittings(days[-1] + 1)[days]
        policy = Policy(scheduler, np.array(parameters, float), float(self._interval(frame, "longest")))
        limit = self.daily_limit and min(self.daily_limit, len(chosen))
        quotas = []
        if self.daily_minutes:  # new items may then have to wait, and must not come all at once afterwards
            quotas, limit = separate_quotas(chosen, self.new_per_day, limit), len(chosen)
        practice = RECALL if frame.one_practice(self.practice) == RECALL else REVIEW
        steps, daily_seconds = checked_steps(frame, self)[None], 60 * (self.daily_minutes or 0)
        timing = frame.place, frame.unit, arrivals, calendar, limit, policy
        return Reviews(chosen, *timing, practice, steps, places, tuple(quotas), daily_seconds, **own)


class Leitner(CourseKeys):
    """Boxes: a pass multiplies an item's interval by `factor`, and a fail sends it back to `first`.

    >>> Leitner(first=1, factor=2, new_per_day=20).kind
    'leitner'
    """

    kind: Literal["leitner"] = "leitner"
    first: Duration = Key("1 day", "the interval after the first study, and after a fail.")
    factor: Number = Key(2.0, "what a pass multiplies the interval by.", ge=1)

    def timetable(self, frame: Frame) -> Timetable:
        numbers = ("first", self._interval(frame, "first")), ("factor", self.factor)
        return self._course(frame, schedulers.LEITNER, numbers=numbers)


class SM2(CourseKeys):
    """SuperMemo 2: intervals grow by an ease, which each grade moves.

    >>> SM2(daily_limit=100).pass_grade
    4
    """

    kind: Literal["sm2"] = "sm2"
    pass_grade: Count = Key(4, "the grade that a pass, or Good, counts as, from 3 to 5.", ge=3, le=5)
    fail_grade: Count = Key(2, "the grade that a fail counts as, from 0 to 2.", ge=0, le=2)

    def timetable(self, frame: Frame) -> Timetable:
        grades = self.fail_grade, 3, self.pass_grade, 5
        return self._course(frame, schedulers.SM2, list(map(sm2_ease_step, grades)))


class FSRS(CourseKeys):
    """FSRS-6, without fuzz. If the learner gives no grades, a pass counts as Good and a fail as Again.

    >>> len(FSRS(retention=0.85).weights)
    21
    """

    kind: Literal["fsrs"] = "fsrs"
    retention: Number = Key(0.9, "the desired retention, as a share such as 0.9.", ge=0.01, lt=1)
    weights: Weights = Key(
        FSRS_WEIGHTS, "the 21 weights of FSRS-6, the 19 of FSRS-5 or the 17 of FSRS-4.5: a list, or text as in Anki."
    )

    def timetable(self, frame: Frame) -> Timetable:
        return self._course(frame, schedulers.FSRS, checked_fsrs(frame, self.weights, self.retention))


class Target(CourseKeys):
    """Review when the model's own exact chance of recall falls to a target, whatever the outcomes were.

    >>> Target(recall=0.8).shortest
    '1 day'
    """

    kind: Literal["target"] = "target"
    recall: Number = Key(0.9, "the chance of recall at which an item is reviewed, such as 0.9.", gt=0, lt=1)
    shortest: Duration = Key("1 day", "the interval when recall falls to the target sooner than that.")

    def timetable(self, frame: Frame) -> Timetable:
        return self._course(frame, schedulers.EXTERNAL, decider=Goal(self.recall, self._interval(frame, "shortest")))


class FormulaSchedule(CourseKeys):
    """Your own scheduler as a formula, which runs as fast as the built-in ones."""

    kind: Literal["formula"] = "formula"
    interval: str = Key(..., f"a formula for the time to the next review, of {', '.join(INTERVAL.variables)}.")

    def numbers(self, place: str, unit: str) -> dict[str, float]:
        """Its other keys that the formula may name."""
        found = {key: getattr(self, key) for key in ("new_per_day", "daily_limit") if getattr(self, key)}
        spans = {key: span for key in ("start", "until", "longest") if (span := getattr(self, key)) is not None}
        return found | {key: checked(f"{place}.{key}", span, ticks, unit) / TICKS[unit] for key, span in spans.items()}

    def timetable(self, frame: Frame) -> Timetable:
        numbers = tuple(self.numbers(frame.place, frame.unit).items())
        return self._course(frame, schedulers.FORMULA, formula=self.interval, numbers=numbers)


class Function(CourseKeys):
    """Your own scheduler: `function(history)` gives the next intervals, for arrays of items at a time.

    >>> Function(function=lambda history: 2.0**history.streak).kind
    'function'
    """

    kind: Literal["function"] = "function"
    function: Code | str = Key(..., "a Python function from a `History` to intervals.")

    def timetable(self, frame: Frame) -> Timetable:
        return self._course(frame, schedulers.EXTERNAL, decider=frame.python_object("function", self.function))
