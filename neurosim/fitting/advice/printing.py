"""Advice as one screen, or as a page."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from neurosim.fitting.advice.advice import IN_A_SEARCH, NO_HOLIDAY, Advice
from neurosim.fitting.going_on import AS_NOW, print_age, when
from neurosim.fitting.logs.tables import day_start
from neurosim.io.durations import DAY
from neurosim.reports.console import Printer, new_table, one_line
from neurosim.reports.page import Page
from neurosim.scenario.tables.network_kinds import SECONDS, Traces

_STEPS = {
    "retention": "set the desired retention to {:.0%}",
    "new_per_day": "limit new cards to {} a day in all",
    "daily_minutes": "stop each day at {:g} min",
}


def _minutes(minutes: float) -> str:
    return f"{minutes:.1f}" if minutes < 99.95 else f"{minutes:,.0f}"


def _gap(advice: Advice, plan: str, sign: int = 1) -> str:
    low, gap, high = sorted(sign * 100 * advice.plans.loc[plan].filter(like="gap"))
    return f"{gap:+z.1f} points ({low:+z.1f} to {high:+z.1f})"


def answer(advice: Advice) -> str:
    changes, minutes, collection = advice._changes[advice.best], advice.plans["minutes"], advice._log.collection
    steps = ["turn FSRS on"] * ("retention" in changes and not (collection and collection.fsrs))
    steps += [_STEPS[key].format(value) for key, value in changes.items()]
    words = f"With {advice.minutes:g} min a day"
    if minutes[needed := advice.needed] > advice.minutes:
        aim = "keep up" + " and take in the new cards" * bool(advice._log.not_started)
        words = f"{advice.minutes:g} min a day is too little to {aim}: that needs {_minutes(minutes[needed])} min"
        words += f" ({needed}). The best within it"
    recall = "{recall:.0%} (95% range: {low:.0%} to {high:.0%})".format(**advice.plans.loc[advice.best])
    words += f": {', '.join(steps) or 'go on as now'}. That takes {_minutes(minutes[advice.best])} min a day"
    against = f", {_gap(advice, advice.best)} against going on as now, which needs {_minutes(minutes[AS_NOW])} min"
    return (
        f"{words}, and your recall on {when(advice._log, advice._exam, hour=False)} is {recall}{against * bool(steps)}."
    )


def assumptions(advice: Advice, exam: object, minutes: object) -> Iterator[str]:
    """What was not given, and what the log does not say."""
    log, network = advice._log, cast(Traces, advice.result.scenario.network)
    if exam is None:
        yield f"an exam in {(advice._exam - advice._now) // DAY} days (--exam)"
    if minutes is None:
        yield "as many minutes as going on as now takes (--minutes)"
    if not log.collection or log.collection.scheduler is None:
        yield "Anki's default options (SM-2, 200 reviews a day) and due dates to match, as the log has no settings"
    if not log.collection:
        yield "no new cards"
    kinds = dict(zip(SECONDS, ("a new card", "a pass", "a fail"), strict=True))
    if guessed := [f"{getattr(network, key):g} s for {kinds[key]}" for key in kinds if key not in network.given()]:
        yield f"{', '.join(guessed)}, as the log has no such times"


def print_plans(advice: Advice, notes: list[str], console: Printer) -> None:
    log, plans, away = advice._log, advice.plans, advice._away
    unseen = bool(plans["seen"].min() < 1)
    table = new_table("plan", "min a day", "recall", "95% range", *["seen"] * unseen)
    for name, row in plans.iterrows():
        figures = f"{row.recall:.1%}", f"{100 * row.low:.0f}-{row.high:.0%}", *[f"{row.seen:.0%}"] * unseen
        table.add_row(f"{name}{' (best)' * (name == advice.best)}", _minutes(row.minutes), *figures)
    console.print(table)
    if away:
        spent = advice.result.summary.query(f"schedule == '{AS_NOW}' and metric == 'minutes'")
        back = "".join(f", and the first day back takes {_minutes(own)} min" for own in spent["mean"].diff()[1:-1])
        price = f"Going on as now, that changes your recall at the exam by {_gap(advice, NO_HOLIDAY, -1)}"
        console.print(f"The plans take {len(away)} day{'s' * (len(away) > 1)} off. {price}{back}.")
    new = f", of which {log.not_started:,} are new and count as forgotten until seen" * bool(log.not_started)
    last = log.logged.tick.max()
    start = (
        f"The plans start on {when(log, advice._now, hour=False)}{', at the last review' * int(advice._now == last)}."
    )
    console.print(f"Recall is at the exam, of {log.in_use.sum() + log.not_started:,} cards{new}. {start}", style="dim")
    recent = log.in_use[log.logged.item] & (log.logged.tick > last - 30 * DAY)
    if "seconds" in log.details and recent.any() and np.ptp(log.logged.tick) > 30 * DAY:
        days = len(np.unique((log.logged.tick[recent] - day_start(log)) // DAY))
        real = f"{_minutes(log.details['seconds'][recent].sum() / 60 / days)} min a day of study ({days} of them)"
        new = f"with {(recent & log.first_views).sum():,} new cards"
        console.print(f'The log\'s last 30 days took {real}, {new}. "As now" is all that Anki will show.', style="dim")
    if plans["minutes"][advice.best] < advice.minutes / 2:
        console.print(
            "You have time to spare. A last pass through all cards often gains more: see neurosim fit --exam."
        )
    for note in filter(None, notes):
        console.print(note, style="yellow")


def print_cards(advice: Advice, console: Printer, most: int, width: int) -> None:
    if advice.cards.empty:
        return
    console.print(f"\nMost worth reviewing on {when(advice._log, advice._now, hour=False)}", style="bold")
    table = new_table("card", "recall now", "points gained")
    for row in advice.cards.head(most).to_dict("records"):
        table.add_row(
            one_line(row.get("text") or row["item"], width), f"{row['recall']:.0%}", f"{100 * row['gain']:+.0f}"
        )
    console.print(table)
    search = f" The best {min(len(advice.cards), IN_A_SEARCH)}, to search for in Anki:" * bool(advice.search)
    console.print(f"The gain is in the card's recall at the exam, if it gets no other review.{search}", style="dim")


def advice_report(advice: Advice, source: str, notes: list[str]) -> str:
    """It names some cards, but holds none of their reviews: a page is passed on."""
    page = Page(f"Advice from {source}")
    print_age(advice._log, advice._now, True, page)
    page.answer(answer(advice))
    print_plans(advice, notes, page)
    print_cards(advice, page, IN_A_SEARCH, width=300)
    if advice.search:
        page.code(advice.search)
    return page.html()
