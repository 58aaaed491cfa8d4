"""`plan`: which items to review in which slot, under a budget, for an exam."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.live.simulation import seeded
from neurosim.engine.plan import Plan, make_plan
from neurosim.engine.traces.traces import TraceModel
from neurosim.errors import InputError
from neurosim.io.columns import PRACTICES, Layout
from neurosim.io.durations import TICKS, Duration
from neurosim.io.sources import Source
from neurosim.planning.allocation import best_choice, by_priority
from neurosim.planning.item_recall import ItemRecall
from neurosim.planning.scores import exact_scores, scores_table, simulated_scores
from neurosim.planning.syllabus import Syllabus, syllabus_of
from neurosim.reports.console import Printer, new_table
from neurosim.reports.wording import dated, listed
from neurosim.scenario.loading import as_scenario
from neurosim.scenario.presets import PRESETS
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.schedules.calendars import NEVER
from neurosim.scenario.schedules.listed import ItemSessions
from neurosim.scenario.unused_keys import refuse_unused_retrieval

_MOST_TERMS = 10**9  # of cohorts, in one sweep over the slots
_MOST_PATTERNS, _MOST_PATTERNS_A_CHOICE, _TERMS_FOR_PATTERNS = 60_000, 200, 2 * 10**7
_FEW_CHOICES = 300  # of an item and a slot. Beyond them, the search takes a history roughly
_SHOWN_SLOTS, _SHOWN_ITEMS = 40, 6


@dataclass(frozen=True)
class ReviewPlan:
    """The best reviews that `plan` found, and how they compare with rules of thumb.

    >>> plan("spacing", {"verbs": 0, "nouns": 7}, slots=[3, 10, 17], exam=30).comparison.index.tolist()
    ['best', 'in turn', 'weakest first', 'latest lesson', 'no reviews']
    """

    table: pd.DataFrame = field(repr=False)
    """The reviews alone: `time` and `item`, and their `date` if time 0 has one."""
    recall: float
    """At the exam, as a mean over the items."""
    exact: bool
    """If not, learners differ: the plan is for the median one, and `recall` is from a simulation of them all."""
    comparison: pd.DataFrame = field(repr=False)
    """By schedule: its number of reviews, its recall, and the gain of the best over it, each with its 95% interval."""
    scenario: Scenario = field(repr=False)
    """Those schedules with their lessons, probed at the exam and ready to run."""

    def _repr_html_(self) -> str:
        from neurosim.reports.page import Page  # slow to import, and needed only in a notebook

        print_plan(self, page := Page(self.scenario.title))
        return page.html(whole=False)


def print_plan(best: ReviewPlan, console: Printer) -> None:
    scenario, reviews, unit = best.scenario, best.table, best.scenario.time_unit
    how = "" if best.exact else f" (simulated, seed {scenario.seed}; ± 95% intervals)"
    exam = scenario.probes.ticks(unit)[-1]
    day = scenario.date and f"on {dated([pd.Timestamp(scenario.date) + pd.Timedelta(exam, 'us')])}"
    when = day or f"at {unit} {exam / TICKS[unit]:.6g}"
    console.print(f"With these reviews, recall {when} is {best.recall:.1%}{how}.\n", style="bold")
    table, slots = new_table("date" if "date" in reviews else unit, "review"), list(reviews.groupby("time"))
    table.columns[-1].justify = "left"
    for _, rows in slots[:_SHOWN_SLOTS]:
        when = dated(rows["date"].tolist()[:1]) if "date" in rows else listed(rows["time"].tolist()[:1])
        more = f" and {len(rows) - _SHOWN_ITEMS:,} more" * (len(rows) > _SHOWN_ITEMS)
        table.add_row(when, ", ".join(map(str, rows["item"][:_SHOWN_ITEMS])) + more)
    console.print(table)
    console.print(f"There are {len(slots) - _SHOWN_SLOTS:,} more slots.\n" * (len(slots) > _SHOWN_SLOTS))
    console.print(scores_table(best.comparison, "reviews", "{:,}".format))
    if len(tied := best.comparison.query("gain_low < 0 < gain_high").index):
        console.print(f"The simulation cannot tell the best from: {', '.join(tied)}.")


class _Choices:
    """The sessions and the recall that come of reviewing items in the flagged slots, beside their lessons."""

    def __init__(self, syllabus: Syllabus, prepared: Plan) -> None:
        model, lessons = prepared.model, prepared.timetables["no reviews"]
        assert isinstance(model, TraceModel)
        self.syllabus, self.recall, self.practice = syllabus, ItemRecall(model), model.dynamics.law.practice
        counts = np.diff(lessons.bounds) if isinstance(lessons, ItemSessions) else np.zeros(len(model.items), int)
        self.lessons, self.kinds = np.full((2, len(counts), counts.max()), NEVER)
        if isinstance(lessons, ItemSessions):
            held = np.arange(counts.max()) < counts[:, None]
            self.lessons[held], self.kinds[held] = lessons.ticks, lessons.practices
        self.earlier = np.where(self.recall.is_old, model.initial_state.ticks if model.initial_state else 0, -NEVER)
        self.allowed = self.recall.is_old[:, None] | (self.lessons.min(1, initial=NEVER)[:, None] < syllabus.slots)

    def sessions(self, items: Array, chosen: Array, until: int) -> tuple[Array, Array]:
        """Their ticks, with −1 after an item's last, and their kinds."""
        ticks = np.hstack([self.lessons[items], np.where(chosen, self.syllabus.slots, NEVER)])
        order = np.argsort(ticks, kind="stable")[:, : (ticks <= until).sum(1).max()]
        kinds = np.hstack([self.kinds[items], np.full(chosen.shape, self.practice)])
        ticks = np.take_along_axis(ticks, order, 1)
        return np.where(ticks <= until, ticks, -1), np.take_along_axis(kinds, order, 1)

    def score(self, items: Array, chosen: Array, rough: bool = False, now: int | None = None) -> Array:
        now = self.syllabus.exam if now is None else now
        return self.recall(items, *self.sessions(items, chosen, now), now, rough)

    @cached_property
    def compared(self) -> dict[str, Array]:
        """The best choice, and those of the rules of thumb."""
        slots, room, allowed = self.syllabus.slots, self.syllabus.room, self.allowed
        items = np.arange(len(allowed))
        each = np.minimum(room, allowed.sum(0)).sum() / len(items) + self.lessons.shape[1]
        terms = 1 + (each + 12 * self.recall.is_old.mean()) * each * len(self.recall.initial)  # to score a pattern
        if allowed.sum() * terms > _MOST_TERMS:
            raise InputError(f"{len(items):,} items in {len(slots):,} such slots are too many to plan. Give fewer.")
        rough = allowed.size > _FEW_CHOICES

        def last_seen(chosen: Array, slot: int) -> Array:
            ticks = np.hstack([self.lessons, np.where(chosen, slots, NEVER)])
            return np.asarray(np.maximum(np.where(ticks <= slots[slot], ticks, -NEVER).max(1), self.earlier))

        rules = {
            "in turn": last_seen,
            "weakest first": lambda chosen, slot: self.score(items, chosen, rough, int(slots[slot])),
            "latest lesson": lambda chosen, slot: -last_seen(np.zeros_like(chosen), slot),
        }
        if not self.lessons.size or np.ptp(self.lessons[self.lessons < NEVER]) == 0:
            del rules["latest lesson"]
        choices = {name: by_priority(rule, allowed, room) for name, rule in rules.items()}
        effort = min(_MOST_PATTERNS, int(_TERMS_FOR_PATTERNS / terms), _MOST_PATTERNS_A_CHOICE * int(allowed.sum()))
        effort //= 10 if self.recall.is_old.any() and not rough else 1  # an exact history is slow to score
        best = best_choice(partial(self.score, rough=rough), choices.values(), allowed, room, effort)
        return {"best": best, **choices, "no reviews": np.zeros_like(allowed)}

    def schedule(self, chosen: Array, names: list[Any], unit: int) -> dict[str, Any]:
        ticks, kinds = self.sessions(np.arange(len(names)), chosen, self.syllabus.exam)
        rows = {name: (own[own >= 0], its[own >= 0]) for name, own, its in zip(names, ticks, kinds, strict=True)}
        keys: dict[str, Any] = {
            "item_times": {name: (own / unit).tolist() for name, (own, _) in rows.items() if len(own)}
        }
        if (kinds[ticks >= 0] != self.practice).any():
            keys["practice"] = {name: [PRACTICES[kind] for kind in its] for name, (_, its) in rows.items() if len(its)}
        return keys if keys["item_times"] else {"times": []}


def memory_of(source: Any, lessons: object) -> Scenario:
    """A scenario, or with `lessons` also the name of a preset."""
    if lessons is None and isinstance(source, str | Path) and str(source).lower().endswith((".csv", ".tsv", ".xlsx")):
        raise InputError(f"{source} is a table, and not a scenario. Give it as the lessons: --lessons {source}")
    if not (isinstance(source, str) and source in PRESETS):
        return as_scenario(source)
    if lessons is None:
        raise InputError("There are no items to plan. Give `lessons`, or a scenario.")
    keys: dict[str, Any] = {"preset": source, "probes": {"times": [0]}}
    return Scenario(**keys)


def plan(
    scenario: Scenario | str | Path,
    lessons: Mapping[Any, Any] | Source | None = None,
    *,
    slots: Iterable[Duration | date] | Duration | date,
    exam: Duration | date,
    per_slot: int | Iterable[int] = 1,
    every: Duration | None = None,
    holidays: Iterable[tuple[Duration | date, Duration | date]] = (),
    seed: int | None = None,
    **layout: Any,
) -> ReviewPlan:
    """The items to review in each of the `slots`, at most `per_slot` at a time, that give the most recall at `exam`.

    `lessons` gives each item the time of its lesson, or a list of sessions that are fixed. It may be a table with
    `item` and `time`, for which `columns` and `encoding` are as in `fit`. Its items, with any that have a history, take
    the place of the scenario's. Without it, all others are taught at 0. A review follows its lesson.

    With `every`, the slots recur until the exam, but not from the first to the last day of any of the `holidays`.
    Any time may be a date, also in your `date_format`: time 0 is the scenario's `date`, or else the first day given.
    The scenario's own schedules and probes are not used, and a preset's name may stand for it.

    >>> best = plan("spacing", {"verbs": 0, "nouns": 7}, slots=[3, 10, 17], exam=30)
    >>> best.table["item"].tolist(), round(best.recall, 2)
    (['verbs', 'verbs', 'nouns'], 0.45)
    """
    (scenario := memory_of(scenario, lessons)).refuse_sweep()
    syllabus = syllabus_of(scenario, lessons, slots, every, holidays, per_slot, exam, Layout(**layout))
    scenario, unit = syllabus.scenario, TICKS[scenario.time_unit]
    prepared = make_plan(typical := scenario.typical(), 0)
    choices, names = _Choices(syllabus, prepared), list(prepared.model.items.names)
    schedules = {name: choices.schedule(chosen, names, unit) for name, chosen in choices.compared.items()}
    title = f"A plan of reviews for {len(names):,} items, against rules of thumb"
    scenario = scenario.replace({"schedules": schedules, "title": title})
    refuse_unused_retrieval(scenario)
    if exact := typical is syllabus.scenario and not getattr(typical.network, "form", 0):
        items = np.arange(len(names))
        scores = exact_scores({name: choices.score(items, own).mean() for name, own in choices.compared.items()})
    else:
        scores = simulated_scores(scenario := seeded(scenario, seed))
    scores.insert(0, "reviews", [chosen.sum() for chosen in choices.compared.values()])
    held, reviewed = np.nonzero(choices.compared["best"].T)
    as_given = {str(name): name for name in lessons} if isinstance(lessons, Mapping) else {}
    names = [as_given.get(str(name), name) for name in names]
    table = pd.DataFrame({"time": syllabus.slots[held] / unit, "item": [names[item] for item in reviewed]})
    if scenario.date:
        table["date"] = pd.Timestamp(scenario.date) + pd.to_timedelta(syllabus.slots[held], unit="us")
    return ReviewPlan(table, float(scores["recall"].iloc[0]), exact, scores, scenario)
