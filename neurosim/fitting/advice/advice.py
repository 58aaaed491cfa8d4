"""The plans that a learner can set in Anki, what each costs and gives, and the best in the time that they have."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from neurosim.api.running import run
from neurosim.errors import refusal
from neurosim.fitting.going_on import AS_NOW, Moment
from neurosim.fitting.logs.reading import Log
from neurosim.io.dates import is_date, midnight_tick
from neurosim.io.durations import DAY, ticks
from neurosim.reports.ranges import recall_ranges
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.settings import checked

NO_HOLIDAY = "as now, no holiday"
IN_A_SEARCH = 30
_ITEMS_IN_A_RUN = 60_000
_SLIGHT_RECALL, _SLIGHT_TIME = 0.005, 0.1  # differences that are not worth more time, or a change of habits
_RETENTIONS = 0.7, 0.8, 0.85, 0.9, 0.95
_RELAXED, _KEEN = 0.8, 0.95
_MOST_NEW = 200
_TIME_FOR_NEW = 0.8  # of the days to study on: the last new cards need some reviews too
_WORDS = {"retention": "retention {:.0%}", "new_per_day": "{} new a day", "daily_minutes": "stop at {:g} min"}


class Advice:
    """What `ReviewFit.advise` gives: the `plans`, the name of the `best`, and the `cards` to review today."""

    def __init__(
        self,
        log: Log,
        now: int,
        exam: int,
        minutes: float | None,
        holiday: Sequence[Moment] | None,
        going_on: Callable[[Mapping[str, Any], Mapping[str, Any]], Scenario],
        cards: pd.DataFrame,
    ) -> None:
        if minutes is not None and not (isinstance(minutes, Real) and 0 < minutes <= 1440):
            raise refusal("minutes", minutes, "should be the minutes that you have in a day: above 0, up to 1440.")
        self._log, self._now, self._exam, end = log, now, exam, (exam - now) / DAY
        days = math.ceil(end)
        self._away = away = _days_away(log, now, days, holiday)
        self._changes = changes = _plans(log, days - len(away), minutes)
        usual = {"kind": "anki", "until": min(days - 0.5, end)}  # the last sitting is on the eve
        schedules = {name: usual | {"skip_days": list(away)} | own for name, own in changes.items()}
        times = sorted({end, *(day for day in (away.stop - 0.5, away.stop + 0.5) if away and day < end)})
        replicates = int(np.clip(_ITEMS_IN_A_RUN // max(log.in_use.sum() + log.not_started, 1), 20, 200))
        keys = {"probes": {"times": times, "metrics": ["recall", "minutes", "seen"]}, "replicates": replicates}
        self.result = run(going_on(schedules | ({NO_HOLIDAY: usual} if away else {}), keys))
        """The run of all plans. Its `scenario` has each as a schedule."""
        summary = self.result.summary
        means = summary.groupby(["metric", "schedule"])["mean"].last()
        table = recall_ranges(self.result._leaderboard, AS_NOW).loc[summary["schedule"].unique()].rename_axis("plan")
        table.insert(0, "minutes", means["minutes"][table.index] / (days - len(away) * (table.index != NO_HOLIDAY)))
        self.minutes = math.ceil(table["minutes"][AS_NOW]) if minutes is None else minutes
        """The minutes a day that were given, or else those of going on as now, rounded up."""
        stops = table.index.isin([name for name, own in changes.items() if "daily_minutes" in own])
        self.plans = table.assign(seen=means["seen"], fits=stops | (table["minutes"] <= self.minutes))
        """By plan: the mean `minutes` on a day of study; `recall` at the exam, with its 95% range from `low` to `high`;
        the `gap` in recall from going on as now, with its range; the share `seen`; and whether it `fits` the time."""
        fitting = self.plans.loc[list(changes)].query("fits")
        costs = fitting["minutes"][fitting["recall"] >= fitting["recall"].max() - _SLIGHT_RECALL]
        self.best = str(costs.index[costs <= costs.min() + _SLIGHT_TIME * self.minutes][0])  # simpler plans come first
        """The quickest of the plans that fit and recall about as much as any."""
        self.cards = cards
        """Each card's `recall` now, and the `gain` in its recall at the exam from one review now; highest first."""

    @property
    def needed(self) -> str:
        """The quickest plan that never stops early, and reaches as many of the cards as any."""
        table = self.plans.loc[[name for name, own in self._changes.items() if "daily_minutes" not in own]]
        return str(table["minutes"][table["seen"] >= table["seen"].max() - _SLIGHT_RECALL].idxmin())

    @property
    def search(self) -> str:
        """The first 30 `cards`, for the search box of Anki's browser. Empty if the items are not Anki's ids."""
        ids = self.cards["item"].head(IN_A_SEARCH).astype(str)
        are_ankis = len(ids) and (self._log.collection or ids.str.fullmatch("[0-9]{13}").all())
        return f"cid:{','.join(ids)}" if are_ankis else ""

    def __repr__(self) -> str:
        return f"<Advice for {self.minutes:g} minutes a day: {self.best}>\n{self.plans.round(3)}"


def _plans(log: Log, days: int, minutes: float | None) -> dict[str, dict[str, Any]]:
    """By name, the keys in which each differs from Anki as it is set. `days` counts those to study on."""
    collection = log.collection
    present = {deck.retention for deck in collection.decks.values()} if collection and collection.fsrs else None
    changes: list[dict[str, Any]] = [{}, *({"retention": own} for own in _RETENTIONS if {own} != present)]
    enough = min(math.ceil(log.not_started / (_TIME_FOR_NEW * days)), log.not_started, _MOST_NEW)
    every_card = {"new_per_day": enough} if enough else {}
    if enough:
        changes += [{"new_per_day": count} for count in sorted({0, enough // 2, enough})]
        changes.append({"retention": _RELAXED} | every_card)
    if minutes:
        limited = changes[0], {"retention": _RELAXED} | every_card, {"retention": _KEEN} | every_card
        changes += [own | {"daily_minutes": minutes} for own in limited]
    return {", ".join(_WORDS[key].format(value) for key, value in own.items()) or AS_NOW: own for own in changes}


def _days_away(log: Log, now: int, days: int, holiday: Sequence[Moment] | None) -> range:
    """From the first and the last day of a holiday. Each is a date in the learner's calendar, or a time from `now`."""
    if holiday is None:
        return range(0)
    if np.array(holiday, object).shape != (2,):
        raise refusal("holiday", holiday, "should be its first and its last day, such as (10, 24).")

    def day(moment: Moment) -> int:
        if not (log.dated and is_date(moment)):
            return int(checked("holiday", moment, ticks, "day")) // DAY
        today = log.times(np.array([now]))[0].tz_convert(log.zone).date()
        return (midnight_tick("holiday", moment) - midnight_tick("now", today)) // DAY

    away = range(max(day(holiday[0]), 0), min(day(holiday[1]) + 1, days))
    if not 0 < len(away) < days:
        problem = f"should take some of the {days:,} days to the exam, but not all. Give its first and its last day."
        raise refusal("holiday", " to ".join(map(str, holiday)), problem)
    return away
