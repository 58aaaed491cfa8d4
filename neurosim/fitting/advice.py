"""The plans that a learner can set in Anki, what each costs and gives, and the best in the time that they have."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd

from neurosim.api.running import run
from neurosim.errors import refusal
from neurosim.fitting.going_on import AS_NOW, Horizon, Moment
from neurosim.fitting.logs.reading import Log
from neurosim.fitting.people.ranges import RecallRange
from neurosim.io.dates import is_date, midnight_tick
from neurosim.io.durations import DAY, ticks
from neurosim.reports.console import Printer, new_table, one_line
from neurosim.reports.ranges import recall_ranges
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.settings import checked
from neurosim.scenario.tables.network_kinds import SECONDS, Traces

_NO_HOLIDAY = "as now, no holiday"
_IN_A_SEARCH = 30
_ITEMS_IN_A_RUN = 60_000
_SLIGHT_RECALL, _SLIGHT_TIME = 0.005, 0.1  # differences that are not worth more time, or a change of habits
_RETENTIONS = 0.7, 0.8, 0.85, 0.9, 0.95
_RELAXED, _KEEN = 0.8, 0.95
_MOST_NEW = 200
_TIME_FOR_NEW = 0.8  # of the days to study on: the last new cards need some reviews too
_WORDS = {"retention": "retention {:.0%}", "new_per_day": "{} new a day", "daily_minutes": "stop at {:g} min"}
_STEPS = {
    "retention": "set the desired retention to {:.0%}",
    "new_per_day": "limit new cards to {} a day in all",
    "daily_minutes": "stop each day at {:g} min",
}


class Advice:
    """What `ReviewFit.advise` gives: the `plans`, the name of the `best`, and the `cards` to review today."""

    def __init__(
        self,
        horizon: Horizon,
        minutes: float | None,
        holiday: Sequence[Moment] | None,
        going_on: Callable[[Mapping[str, Any], Mapping[str, Any]], Scenario],
        cards: pd.DataFrame,
    ) -> None:
        if minutes is not None and not (isinstance(minutes, Real) and 0 < minutes <= 1440):
            raise refusal("minutes", minutes, "should be the minutes that you have in a day: above 0, up to 1440.")
        self._horizon, log, end, days = horizon, horizon.log, horizon.days, math.ceil(horizon.days)
        self._away = away = _days_away(horizon, holiday)
        self._changes = changes = _plans(log, days - len(away), minutes)
        usual = {"kind": "anki", "until": min(days - 0.5, end)}  # the last sitting is on the eve
        schedules = {name: usual | {"skip_days": list(away)} | own for name, own in changes.items()}
        times = sorted({end, *(day for day in (away.stop - 0.5, away.stop + 0.5) if away and day < end)})
        replicates = int(np.clip(_ITEMS_IN_A_RUN // max(log.in_use.sum() + log.not_started, 1), 20, 200))
        keys = {"probes": {"times": times, "metrics": ["recall", "minutes", "seen"]}, "replicates": replicates}
        self.result = run(going_on(schedules | ({_NO_HOLIDAY: usual} if away else {}), keys))
        """The run of all plans. Its `scenario` has each as a schedule."""
        summary = self.result.summary
        means = summary.groupby(["metric", "schedule"])["mean"].last()
        table = recall_ranges(self.result._leaderboard, AS_NOW).loc[summary["schedule"].unique()].rename_axis("plan")
        table.insert(0, "minutes", means["minutes"][table.index] / (days - len(away) * (table.index != _NO_HOLIDAY)))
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
        ids = self.cards["item"].head(_IN_A_SEARCH).astype(str)
        are_ankis = len(ids) and (self._horizon.log.collection or ids.str.fullmatch("[0-9]{13}").all())
        return f"cid:{','.join(ids)}" if are_ankis else ""

    def __repr__(self) -> str:
        return f"<Advice for {self.minutes:g} minutes a day: {self.best}>\n{self.plans.round(3)}"

    def _gap(self, plan: str, sign: int = 1) -> str:
        low, gap, high = sorted(sign * 100 * self.plans.loc[plan].filter(like="gap"))
        return f"{gap:+z.1f} points ({low:+z.1f} to {high:+z.1f})"

    def _answer(self) -> str:
        changes, minutes, log = self._changes[self.best], self.plans["minutes"].map(_minutes), self._horizon.log
        steps = ["turn FSRS on"] * ("retention" in changes and not (log.collection and log.collection.fsrs))
        steps += [_STEPS[key].format(value) for key, value in changes.items()]
        words = f"With {self.minutes:g} min a day"
        if self.plans["minutes"][needed := self.needed] > self.minutes:
            aim = "keep up" + " and take in the new cards" * bool(log.not_started)
            words = f"{self.minutes:g} min a day is too little to {aim}: that needs {minutes[needed]} min"
            words += f" ({needed}). The best within it"
        recall = RecallRange._make(self.plans.loc[self.best].filter(RecallRange._fields)).in_words()
        words += f": {', '.join(steps) or 'go on as now'}. That takes {minutes[self.best]} min a day"
        against = f", {self._gap(self.best)} against going on as now, which needs {minutes[AS_NOW]} min" * bool(steps)
        return f"{words}, and your recall on {log.when(self._horizon.end, hour=False)} is {recall}{against}."

    def _assumptions(self, exam: object, minutes: object) -> Iterator[str]:
        """What was not given, and what the log does not say."""
        log, network = self._horizon.log, cast(Traces, self.result.scenario.network)
        if exam is None:
            yield f"an exam in {self._horizon.days:g} days (--exam)"
        if minutes is None:
            yield "as many minutes as going on as now takes (--minutes)"
        if not log.collection or log.collection.scheduler is None:
            yield "Anki's default options (SM-2, 200 reviews a day) and due dates to match, as the log has no settings"
        if not log.collection:
            yield "no new cards"
        kinds = dict(zip(SECONDS, ("a new card", "a pass", "a fail"), strict=True))
        if guessed := [f"{getattr(network, key):g} s for {kinds[key]}" for key in kinds if key not in network.given()]:
            yield f"{', '.join(guessed)}, as the log has no such times"

    def _print(self, console: Printer, notes: list[str], as_page: bool = False) -> None:
        """All but the `search`. It names some cards, but holds none of their reviews: a page is passed on."""
        self._horizon.print_age(console)
        console.print(f"{self._answer()}\n", style="answer" if as_page else "bold")
        self._print_plans(console)
        for note in filter(None, notes):
            console.print(note, style="yellow")
        if self.cards.empty:
            return
        console.print(f"\nMost worth reviewing on {self._horizon.log.when(self._horizon.now, False)}", style="bold")
        table = new_table("card", "recall now", "points gained")
        for row in self.cards.head(_IN_A_SEARCH if as_page else 5).to_dict("records"):
            name = one_line(row.get("text") or row["item"], 300 if as_page else 48)
            table.add_row(name, f"{row['recall']:.0%}", f"{100 * row['gain']:+.0f}")
        console.print(table)
        search = f" The best {min(len(self.cards), _IN_A_SEARCH)}, to search for in Anki:" * bool(self.search)
        console.print(f"The gain is in the card's recall at the exam, if it gets no other review.{search}", style="dim")

    def _print_plans(self, console: Printer) -> None:
        log, now, plans, away = self._horizon.log, self._horizon.now, self.plans, self._away
        unseen = bool(plans["seen"].min() < 1)
        table = new_table("plan", "min a day", "recall", "95% range", *["seen"] * unseen)
        for name, row in plans.iterrows():
            decimals = RecallRange(row.recall, row.low, row.high).decimals
            ends = f"{100 * row.low:.{decimals}f}-{row.high:.{decimals}%}"
            figures = _minutes(row.minutes), f"{row.recall:.1%}", ends, *[f"{row.seen:.0%}"] * unseen
            table.add_row(f"{name}{' (best)' * (name == self.best)}", *figures)
        console.print(table)
        if away:
            spent = self.result.summary.query(f"schedule == '{AS_NOW}' and metric == 'minutes'")
            back = "".join(f", and the first day back takes {_minutes(own)} min" for own in spent["mean"].diff()[1:-1])
            price = f"Going on as now, that changes your recall at the exam by {self._gap(_NO_HOLIDAY, -1)}"
            console.print(f"The plans take {len(away)} day{'s' * (len(away) > 1)} off. {price}{back}.")
        new = f", of which {log.not_started:,} are new and count as forgotten until seen" * bool(log.not_started)
        start = f"The plans start on {log.when(now, hour=False)}{', at the last review' * (now == log.end)}."
        cards = log.in_use.sum() + log.not_started
        console.print(f"Recall is at the exam, of {cards:,} cards{new}. {start}", style="dim")
        recent = log.in_use[log.logged.item] & (log.logged.tick > log.end - 30 * DAY)
        if "seconds" in log.details and recent.any() and np.ptp(log.logged.tick) > 30 * DAY:
            days = len(np.unique((log.logged.tick[recent] - log.day_start) // DAY))
            real = f"{_minutes(log.details['seconds'][recent].sum() / 60 / days)} min a day of study ({days} of them)"
            real += f", with {(recent & log.first_views).sum():,} new cards"
            console.print(f'The log\'s last 30 days took {real}. "As now" is all that Anki will show.', style="dim")
        if plans["minutes"][self.best] < self.minutes / 2:
            more = "A last pass through all cards often gains more: see neurosim fit --exam."
            console.print(f"You have time to spare. {more}")


def _minutes(minutes: float) -> str:
    return f"{minutes:.1f}" if minutes < 99.95 else f"{minutes:,.0f}"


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


def _days_away(horizon: Horizon, holiday: Sequence[Moment] | None) -> range:
    """From the first and the last day of a holiday. Each is a date in the learner's calendar, or a time from `now`."""
    if holiday is None:
        return range(0)
    if np.array(holiday, object).shape != (2,):
        raise refusal("holiday", holiday, "should be its first and its last day, such as (10, 24).")
    log, days = horizon.log, math.ceil(horizon.days)

    def day(moment: Moment) -> int:
        if not (log.dated and is_date(moment)):
            return int(checked("holiday", moment, ticks, "day")) // DAY
        return (midnight_tick("holiday", moment) - midnight_tick("now", log.date(horizon.now).date())) // DAY

    away = range(max(day(holiday[0]), 0), min(day(holiday[1]) + 1, days))
    if not 0 < len(away) < days:
        problem = f"should take some of the {days:,} days to the exam, but not all. Give its first and its last day."
        raise refusal("holiday", " to ".join(map(str, holiday)), problem)
    return away
