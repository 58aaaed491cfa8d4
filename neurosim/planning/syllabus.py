"""The arguments of `plan`, as durations, dates or a table, turned into ticks."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, prefixed, refusal, require_count
from neurosim.io.columns import ITEM_OR_TOPIC, Layout
from neurosim.io.dates import date_tick, is_today, midnight_tick
from neurosim.io.durations import DAY, TICKS, ticks
from neurosim.planning.terms import is_dated
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.schedules.listed import times_in
from neurosim.scenario.settings import as_list, checked
from neurosim.scenario.tables.network_kinds import Traces

MOST_SLOTS = 1000


@dataclass(frozen=True)
class Syllabus:
    scenario: Scenario
    """With the lessons' items and date, a probe at the exam, and the lessons as its one schedule."""
    slots: Array
    room: Array
    """The most reviews in each slot."""
    exam: int


def syllabus_of(
    scenario: Scenario, lessons: Any, slots: Any, every: Any, holidays: Any, per_slot: Any, exam: Any, layout: Layout
) -> Syllabus:
    network, unit = scenario.network, scenario.time_unit
    if not isinstance(network, Traces):
        raise InputError('A plan needs items with neurons of their own: network.kind = "traces". Use `optimize` here.')
    if scenario.lesions:
        raise InputError("A plan cannot allow for `lesions`, which leave no exact p(t). Remove them.")
    names, history = list(map(str, network.named_items().names)), network.history or {}
    if lessons is None:
        lessons = {name: 0 for name in names if name not in history}
    keys = _lessons(lessons, layout)
    taught: dict[str, Any] = {str(name): as_list(times) for name, times in keys["item_times"].items()}
    if not (items := list(dict.fromkeys([*history, *taught]))) or not all(taught.values()):
        raise InputError('lessons lacks a time. Give each item at least one, as in {"unit 1": 0, "unit 2": 7}.')
    exam = _by_format(exam, layout.date_format)
    given: dict[str, Any] = {
        "slots": _by_format(as_list(slots), layout.date_format),
        "exam": [exam],
        "lessons": [time for own in taught.values() for time in own],
    }
    tick_of = cache(lambda key, day: (midnight_tick if is_today(day) else date_tick)(key, day))
    dates = [tick_of(key, str(time)) for key, times in given.items() for time in times if is_dated(time, unit)]
    if dates and not scenario.date and (history or len(dates) == is_dated(exam, unit)):
        raise InputError("Dates need to know when time 0 is. Give the scenario a `date`, or give durations.")
    origin = date_tick("date", scenario.date) if scenario.date else min(dates, default=0) // DAY * DAY
    first_day = date_tick("date", scenario.date[:10]) if scenario.date else origin

    def tick(key: str, time: Any) -> int:
        # A day without an hour is one of the scenario's own calendar, at the hour of time 0.
        start = origin if ":" in (text := str(time)).removesuffix(" 00:00:00") else first_day
        if (found := tick_of(key, text) - start if is_dated(time, unit) else checked(key, time, ticks, unit)) < 0:
            raise refusal(key, time, f"comes before the scenario's date, {scenario.date}. Give a later one.")
        if key != "exam" and found > end:
            raise refusal(key, time, f"comes after the exam at {exam}. Remove it, or give a later exam.")
        return int(found)

    end = tick("exam", exam)
    times = [tick("slots", time) for time in given["slots"]]
    if not times:
        raise InputError("slots is empty. List the times at which there is room to review.")
    room: Any = as_list(per_slot)
    if len(room) not in (1, len(times)):
        raise InputError(
            f"There are {len(times):,} slots, and per_slot has {len(room):,} values. Give one for each, or one for all."
        )
    for places in room:
        require_count("per_slot", places, 0 if len(room) > 1 else 1, 10**9)
    step = end + 1 if every is None else checked("every", every, ticks, unit)
    if not step or sum(1 + (end - time) // step for time in times) > MOST_SLOTS:
        raise InputError(f"There are over {MOST_SLOTS:,} slots. Give fewer, or a longer `every`.")
    pairs = zip(times, np.resize(room, len(times)), strict=True)
    repeats = sorted((at, places) for time, places in pairs for at in range(time, max(end, time + 1), step))
    for days in _by_format(as_list(() if holidays is None else holidays), layout.date_format):
        holiday = _holiday(days, origin if dates or scenario.date else None, unit)
        repeats = [(at, places) for at, places in repeats if at not in holiday]
    if not repeats:
        raise InputError("The holidays take every slot. Give more slots, or shorter holidays.")
    times, room = np.array(repeats).T
    for twice in times[1:][np.diff(times) == 0].tolist():
        raise refusal("slots", twice / TICKS[unit], "is there twice. List it once, with a larger `per_slot`.")
    keys["item_times"] = {name: [tick("lessons", time) / TICKS[unit] for time in own] for name, own in taught.items()}
    changes: dict[str, Any] = {
        "schedules": {"no reviews": keys if taught else {"times": []}},
        "probes": {"times": [end / TICKS[unit]]},
    }
    changes |= {} if set(items) == set(names) else {"network.items": items}
    changes |= {"date": str(pd.Timestamp(origin, unit="us"))} if dates and not scenario.date else {}
    return Syllabus(scenario.replace(changes), times, room, end)


def _holiday(days: Any, origin: int | None, unit: str) -> range:
    """Its ticks. A date stands for that whole day of the calendar, whatever the hour of time 0."""

    def start_of(day: Any) -> int:
        if not is_dated(day, unit):
            return checked("holidays", day, ticks, unit)
        if origin is None:
            problem = "is a date, and no other time is. Give the scenario a `date`, or give a duration."
            raise refusal("holidays", day, problem)
        return (midnight_tick if is_today(day) else date_tick)("holidays", str(day)) // DAY * DAY - origin

    if len(ends := as_list(days)) != 2 or start_of(ends[0]) > start_of(ends[1]):
        raise refusal("holidays", days, 'should be a first and a last day, as in [("2027-02-15", "2027-02-19")].')
    return range(start_of(ends[0]), start_of(ends[1]) + DAY)


def _by_format(time: Any, date_format: str | None) -> Any:
    """A time, or each of a list, as a date if it is in that format, with or without the hour."""
    if isinstance(time, list | tuple):
        return [_by_format(own, date_format) for own in time]
    if date_format and isinstance(time, str):
        for form in (date_format, re.sub(r"[ T]%[HI].*", "", date_format)):
            with suppress(ValueError, re.error):
                return datetime.strptime(time.strip(), form)
    return time


def _lessons(lessons: Any, layout: Layout) -> dict[str, Any]:
    if isinstance(lessons, Mapping | pd.Series):
        for key, value in vars(layout).items():
            if value and not (key == "date_format" and "%y" in value.lower()):
                raise refusal(key, value, "has no effect without a table of lessons. Remove it.")
        return {"item_times": {name: _by_format(as_list(own), layout.date_format) for name, own in lessons.items()}}
    with prefixed("lessons: "):
        if "times" in (keys := times_in(lessons, layout, ITEM_OR_TOPIC)):
            raise InputError("the table has no column `item`. Name what each lesson teaches.")
    return keys
