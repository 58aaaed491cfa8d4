"""The ways to go on that a learner can set in Anki, and the days on which they would study."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from neurosim.errors import refusal
from neurosim.fitting.going_on import AS_NOW, Moment, tick_of_exam
from neurosim.fitting.logs.reading import Log
from neurosim.io.dates import is_date, midnight_tick
from neurosim.io.durations import DAY

_RETENTIONS = 0.7, 0.8, 0.85, 0.9, 0.95, 0.97
_RELAXED, _KEEN = 0.8, 0.95
_MOST_NEW = 200
_TIME_FOR_NEW = 0.8  # of the days to study on: the last new cards need some reviews too
_WORDS = {"retention": "retention {:.0%}", "new_per_day": "{} new a day", "daily_minutes": "stop at {:g} min"}


def plans(log: Log, days: int, minutes: float | None) -> dict[str, dict[str, Any]]:
    """By name, the keys in which each differs from Anki as it is set. `days` counts those to study on."""
    collection = log.collection
    present = {deck.retention for deck in collection.decks.values()} if collection and collection.fsrs else None
    changes: list[dict[str, Any]] = [{}, *({"retention": own} for own in _RETENTIONS if {own} != present)]
    enough = min(math.ceil(log.not_started / (_TIME_FOR_NEW * days)), _MOST_NEW)
    every_card = {"new_per_day": enough} if enough else {}
    if enough:
        changes += [{"new_per_day": count} for count in sorted({0, enough // 2, enough})]
        changes.append({"retention": _RELAXED} | every_card)
    if minutes:
        limited = changes[0], {"retention": _RELAXED} | every_card, {"retention": _KEEN} | every_card
        changes += [own | {"daily_minutes": minutes} for own in limited]
    return {", ".join(_WORDS[key].format(value) for key, value in own.items()) or AS_NOW: own for own in changes}


def days_away(log: Log, now: int, days: int, holiday: Sequence[Moment] | None) -> range:
    """From the first and the last day of a holiday. Each is a date in the learner's calendar, or a time from `now`."""
    if holiday is None:
        return range(0)
    if np.array(holiday, object).shape != (2,):
        raise refusal("holiday", holiday, "should be its first and its last day, such as (10, 24).")

    def day(moment: Moment) -> int:
        if not (log.dated and is_date(moment)):
            return 0 if str(moment) == "0" else (tick_of_exam(log, now, moment, "holiday") - now) // DAY
        today = log.times(np.array([now]))[0].tz_convert(log.zone).date()
        return (midnight_tick("holiday", moment) - midnight_tick("now", today)) // DAY

    away = range(max(day(holiday[0]), 0), min(day(holiday[1]) + 1, days))
    if not 0 < len(away) < days:
        problem = f"should take some of the {days:,} days to the exam, but not all. Give its first and its last day."
        raise refusal("holiday", " to ".join(map(str, holiday)), problem)
    return away
