"""From the end of a review log onward: the time ahead, and a scenario with the learner's own decks, pace and Anki."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal, suggest
from neurosim.fitting.logs.anki_collection import Collection, DeckOptions
from neurosim.fitting.logs.columns import read_rows
from neurosim.fitting.logs.reading import Log, in_words
from neurosim.fitting.parameters import PARAMETERS, Family, dotted_key
from neurosim.fitting.people.form import SLOW_FORM, Tracked
from neurosim.fitting.people.predictor import Readings
from neurosim.fitting.people.ranges import ShareForecast
from neurosim.fitting.search import LocalOptimum
from neurosim.io.dates import date_tick, is_date, is_today
from neurosim.io.durations import DAY, TICKS, ticks
from neurosim.io.tables import Table
from neurosim.laws.read_out import FORM_DAYS, FORM_SDS
from neurosim.laws.schedulers import EASY, HARD
from neurosim.reports.console import Printer
from neurosim.scenario.histories import Histories
from neurosim.scenario.keys import plain
from neurosim.scenario.settings import as_list, checked
from neurosim.scenario.tables.network_kinds import SECONDS

Moment: TypeAlias = date | str | float
NO_REVIEWS, AS_NOW = "no reviews", "as now"
_LIFETIME = 100 * TICKS["year"]
_RECENT, _ENOUGH, _FEWEST = 30 * DAY, 200, 10  # the reviews of one kind that the learner's pace is judged by
_RENAMED = {"learning_steps": "steps", "reviews_per_day": "daily_limit", "maximum_interval": "longest"}


def in_decks(log: Log, decks: Iterable[str] | str | None) -> Log:
    """The log with only these decks and their subdecks in use. Case does not count, as in Anki."""
    if decks is None:
        return log
    wanted, collection = list(map(str, as_list(decks))), log.collection
    homes = log.details.get("deck", pd.Series("", log.details.index))[log.logged.last].astype(str).fillna("")
    leaves = {*homes, *(collection.decks if collection else ())} - {""}
    known = sorted(
        {"::".join(name.split("::")[: depth + 1]) for name in leaves for depth in range(name.count("::") + 1)}
    )
    chosen: set[str] = set()
    for name in wanted or [""]:
        if not (tree := {own for own in known if f"{own}::".casefold().startswith(f"{name.strip()}::".casefold())}):
            fix = suggest(name, known) if known else "It names none: give a collection, or a column `deck`."
            raise refusal("decks", name, f"is not a deck of {log.source}. {fix}")
        chosen |= tree
    if collection:
        cards, options = collection.cards, {name: own for name, own in collection.decks.items() if name in chosen}
        collection = replace(collection, cards=cards[cards["deck"].isin(chosen)], decks=options)
    status = np.where(homes.isin(chosen), log.about.get("status", ""), "in other decks")
    return replace(log, about=log.about.assign(status=status), collection=collection)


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
    own = _routine(log, now, schedules)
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


def _routine(log: Log, now: int, schedules: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys. A collection's new cards join the items if some schedule takes them in a few a day."""
    tables = {name: plain(own) for name, own in schedules.items()}
    keys = [own for own in tables.values() if isinstance(own, dict)]
    items, ankis = log.names[log.in_use], [own for own in keys if own.get("kind") == "anki"]
    waiting, collection = items[:0], log.collection
    if collection and (ankis or any(own.get("new_per_day") for own in keys)):
        active = collection.cards.index[collection.cards["status"] == "active"]
        waiting = active.difference(collection.new_cards).append(collection.new_cards).difference(items, sort=False)
    settings = _anki_keys(log, now) if ankis else {}
    for own in ankis:
        own |= {key: value for key, value in settings.items() if own.get(key) is None}
    everything = list(map(str, items.append(waiting))) if len(waiting) else None
    return {"network.items": everything, "schedules": tables} | _pace(log)


def _pace(log: Log) -> dict[str, Any]:
    """How long answers take, and how first views go."""
    rows, first, found = log.logged, log.first_views & log.answered, {}

    def recent(kind: Array) -> Array:
        """Those of the log's last month, or enough of the last. Items out of use count only if few others do."""
        own = kind & log.in_use[rows.item]
        places = np.flatnonzero(own if own.sum() >= _FEWEST else kind)
        count = max(_ENOUGH, int((rows.tick[places] > log.end - _RECENT).sum()))
        return np.asarray(places[np.argsort(rows.tick[places], kind="stable")][-count:])

    seconds = np.asarray(log.details.get("seconds", np.zeros(len(rows))))
    for key, kind in zip(SECONDS, (first, ~first & rows.recalled, ~first & ~rows.recalled), strict=True):
        if len(own := recent(kind & (seconds > 0))):
            found[key] = round(float(np.clip(seconds[own].mean(), 0.01, 86400)), 2)
    counts = np.bincount(rows.grades[recent(first)], minlength=EASY + 1)
    if passes := counts[HARD:].sum():
        found |= {"first_pass": passes / counts.sum(), "first_grades": (counts[HARD:] / passes).round(4).tolist()}
    return {f"network.{key}": value for key, value in found.items()}


def _anki_keys(log: Log, now: int) -> dict[str, Any]:
    collection, hour = log.collection, TICKS["hour"]
    if not collection or collection.scheduler is None:
        return {"rollover": log.day_start // hour} if log.dated and log.zone is UTC else {}  # their zone is unknown
    cards = collection.cards[collection.cards["status"] == "active"]
    homes = cards.index.astype(str).groupby(cards["deck"])  # type: ignore[attr-defined]
    decks = {
        name: deck_keys(options) | {"items": list(homes.get(name, ()))}
        for name, options in collection.decks.items()
        if any(f"{home}::".startswith(f"{name}::") for home in homes)
    }
    rollover = (collection.day_zero + collection.utc_offset) % DAY / hour
    return {"fsrs": collection.fsrs or None, "rollover": rollover, "decks": decks, "cards": _cards(collection, now)}


def deck_keys(options: DeckOptions) -> dict[str, Any]:
    """Those that are not Anki's defaults."""
    keys = {key: value for key, value in options._asdict().items() if value != DeckOptions._field_defaults[key]}
    for key, value in keys.items():
        if key.endswith("_steps"):
            keys[key] = [f"{minutes:g} min" for minutes in value if minutes > 0]
        elif key.endswith("_interval"):
            keys[key] = f"{value} days" if key == "maximum_interval" else max(value, 1)
    return {_RENAMED.get(key, key): value for key, value in keys.items()}


def _cards(collection: Collection, now: int) -> dict[str, str]:
    cards = collection.cards.query("status == 'active' and state != 'new'")
    days = (cards["due"] - collection.day_zero) // DAY - (now - collection.day_zero) // DAY
    lowest = {"steps_left": 1, "interval": 1, "ease": 1.3, "stability": 0.001, "difficulty": 1}
    texts = "due " + days.fillna(0).clip(-1e5, 1e5).map("{:g}".format).astype(str)
    for field, least in lowest.items():
        if len(known := cards[field].dropna()):
            texts += known.clip(lower=least).map(f" {field} {{:g}}".format).reindex(cards.index, fill_value="")
    return dict(zip(map(str, cards.index), texts, strict=True))
