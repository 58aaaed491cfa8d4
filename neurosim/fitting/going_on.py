"""From the end of a review log onward: each item's chance now, and a scenario that starts there."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from neurosim.errors import InputError, refusal
from neurosim.fitting.logs.columns import read_rows
from neurosim.fitting.logs.reading import Log, in_words
from neurosim.fitting.parameters import PARAMETERS, Family, dotted_key
from neurosim.fitting.people.form import SLOW_FORM, Tracked
from neurosim.fitting.people.predictor import Readings
from neurosim.fitting.people.ranges import ShareForecast
from neurosim.fitting.routine import routine
from neurosim.fitting.search import LocalOptimum
from neurosim.io.dates import date_tick, is_date, is_today
from neurosim.io.durations import DAY, TICKS, ticks
from neurosim.io.tables import Table
from neurosim.laws.read_out import FORM_DAYS, FORM_SDS
from neurosim.reports.console import Printer
from neurosim.scenario.histories import Histories
from neurosim.scenario.settings import checked

Moment: TypeAlias = date | str | float
NO_REVIEWS, AS_NOW = "no reviews", "as now"
_LIFETIME = 100 * TICKS["year"]


def _day_tick(key: str, moment: Moment, origin: int) -> int:
    """A number of days that reaches over a lifetime beyond `origin` is most likely a date without its dashes."""
    tick: int = checked(key, moment, ticks, "day")
    if (span := tick - origin) > _LIFETIME:
        problem = f"is {span / TICKS['year']:,.0f} years ahead. Give fewer days, or for a dated log a date: 2027-03-01."
        raise refusal(key, moment, problem)
    return tick


def tick_of_since(log: Log, since: Moment) -> int:
    """A date, or in a log without dates a day."""
    if (tick := date_tick("since", since) if log.dated else _day_tick("since", since, log.end)) > log.end:
        raise refusal("since", since, f"comes after the last review, on {log.when(log.end)}. Give an earlier time.")
    return tick


@dataclass(frozen=True)
class Horizon:
    """The time from `now` to an `end`, in ticks, for the items that a log has in use."""

    log: Log
    now: int
    end: int

    @classmethod
    def at(cls, log: Log, now: Moment | None) -> Self:
        """It ends where it starts, by default at the log's last review. "today" is the present moment."""
        if now is None:
            return cls(log, log.end, log.end)
        if is_today(now) and not log.dated:
            problem = f"needs a log with dates. This one ends on day {log.end / DAY:g}: give a later day."
            raise refusal("now", now, problem)
        if (tick := date_tick("now", now) if log.dated else _day_tick("now", now, log.end)) < log.end:
            raise refusal("now", now, f"comes before the last review, on {log.when(log.end)}. Give a later time.")
        return cls(log, tick, tick)

    def until(self, exam: Moment) -> Self:
        """The exam is a duration from now, or for a dated log also a date."""
        end = date_tick("exam", exam) if self.log.dated and is_date(exam) else self.now + _day_tick("exam", exam, 0)
        if end <= self.now:
            raise refusal("exam", exam, f"should come after now, which is {self.log.when(self.now)}.")
        return replace(self, end=end)

    @property
    def days(self) -> float:
        return (self.end - self.now) / DAY

    def print_age(self, console: Printer) -> None:
        """A warning, if `now` is the last review and that is long past."""
        if self.log.dated and self.now == self.log.end and (age := date_tick("now", "today") - self.now) > 2 * DAY:
            past = ", so the plans count on reviews on days that are past" * bool(self.days)
            console.print(f"The log ended {age // DAY:,} days ago{past}. For today, add --now today.", style="yellow")


def readings(log: Log, table: Table) -> Readings:
    """The histories that a table asks about, in order, and the tick of each."""
    read, end = read_rows(table, None if log.dated else "day", outcomes=False), log.end
    table, labels = read.table, pd.Index(np.asarray(read.item)).astype(str)
    if read.dated != log.dated:
        form = "dates" if log.dated else "days"
        raise InputError(f"{table.source} should give its times as {form}, as the log does.")
    if log.logged.repeats_count:
        if "learner" not in read.details:
            raise table.lacks("learner", "The fit is of a class. ")
        labels = pd.Index(np.asarray(read.details["learner"])).astype(str) + ": " + labels
    found = log.labels.get_indexer(labels)
    table.refuse("item", found < 0, "has no review in the log, so nothing is known of it. Leave it out.")
    table.refuse("item", labels.duplicated(), "is there twice, and one review would change the next. Give its first.")
    table.refuse("time", read.ticks < end, f"comes before the last review, on {log.when(end)}. Give a later time.")
    return np.sort(found), read.ticks[np.argsort(found)]


def form_now(effects: Tracked, form: float, days: float) -> dict[str, Any]:
    """What is known of one learner's slow form, so many `days` after their last review."""
    kept, usual = math.exp(-days / FORM_DAYS[SLOW_FORM]), (form * FORM_SDS[SLOW_FORM]) ** 2
    mean, variance = effects.learners[0, SLOW_FORM], effects.covariance[0, SLOW_FORM, SLOW_FORM]
    sd = math.sqrt(usual + kept**2 * (variance - usual))
    return {"distribution": "normal", "mean": round(kept * float(mean), 3), "sd": round(sd, 3)}


def doubts(family: Family, optimum: LocalOptimum, unaided: ShareForecast) -> dict[str, Any]:
    """Distributions for a scenario's keys, each with the fitted value as its median.

    The threshold carries what the parameters together leave open of the `unaided` recall at the exam, and any form
    that is not simulated. What more reviews add to that is as doubtful as the parameters of reinforcement are.
    """
    values, drawn = optimum.values, {}
    if family.free and unaided.slope:
        variance = unaided.from_parameters + unaided.from_form * ("ability" in values or not values["form"])
        sd = min(math.sqrt(variance) / unaided.slope, family.traces.neurons / 2)
        drawn["network.threshold"] = {"distribution": "normal", "mean": values["threshold"], "sd": round(sd, 3)}
    for name, variance in zip(family.moving, np.diag(optimum.covariance).tolist(), strict=True):
        value, key = values[name], dotted_key(name)
        if key.startswith("reinforcement.") and not PARAMETERS[name].is_duration:
            if family.search(name).scale == "logit":
                a, b = (round(1 / 3 + 1 / (variance * rest), 3) for rest in (1 - value, value))
                drawn[key] = {"distribution": "beta", "a": a, "b": b}
            else:
                drawn[key] = {"distribution": "lognormal", "median": value, "sigma": round(math.sqrt(variance), 3)}
    return drawn


def continued(horizon: Horizon, histories: Histories, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """The keys that make a fitted scenario go on from the log, under the `given` schedules or the usual ones."""
    log, now, days = horizon.log, horizon.now, horizon.days
    names, histories = log.labels[log.in_use].tolist(), histories.where(log.in_use[histories.item])
    if (schedules := given) is None:
        eve = max(days - 1, days / 2)
        schedules = {
            NO_REVIEWS: {"times": []},
            "all once, on the eve": {"times": [eve]},
            "leitner": {"kind": "leitner", "until": eve},
            "sm2": {"kind": "sm2", "until": eve},
            "fsrs": {"kind": "fsrs", "until": eve},
        } | ({} if log.logged.repeats_count else {AS_NOW: {"kind": "anki", "until": eve}})
        if anki := log.collection:  # without its new cards, so that all are compared on the same items
            log = replace(log, collection=replace(anki, cards=anki.cards[anki.cards.index.isin(log.names)]))
    own = routine(log, now, schedules)
    if not (count := len(own["network.items"] or names)):
        problem = f"{log.source} has no item to go on with: {in_words(log.left_out)}."
        raise InputError(f"{problem} Name other decks, or unsuspend the cards of the exam and export them again.")
    return {
        "title": f"Going on with {count:,} items: day 0 is {log.when(now)}, "
        f"and day {days:.6g} is the exam, on {log.when(horizon.end)}",
        "date": log.date(now) if log.dated else None,
        "replicates": int(np.clip(2800 / math.sqrt(count), 20, 1000)),
        "network.history": dict(zip(names, histories.written(now), strict=True)) if names else None,
        **own,
        "probes": {"every": max(1, int(np.ceil(days / 60))), "until": days},
    }
