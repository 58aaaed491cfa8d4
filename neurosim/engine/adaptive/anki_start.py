"""Where Anki's cards stand at time 0: as the schedule lists them, or else as Anki would have left their history."""

from dataclasses import replace

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.adaptive.deciding import LAG, PRESET, STEP, STEP_ROWS
from neurosim.engine.traces.initial_state import InitialState
from neurosim.io.durations import DAY
from neurosim.laws.anki import OPTIONS, Card, answered
from neurosim.laws.schedulers import AGAIN, GOOD
from neurosim.laws.steps import NEW, next_step
from neurosim.scenario.histories import Histories
from neurosim.scenario.schedules.anki import AnkiReviews
from neurosim.scenario.schedules.calendars import NEVER


def started(reviews: AnkiReviews, past: InitialState | None) -> AnkiReviews:
    cards, options, count = reviews.cards, reviews.options[reviews.presets], len(reviews.items)
    listed, given = cards["due"].notna().to_numpy(), cards[list(Card._fields)].to_numpy().T
    known, due = np.zeros((len(given) + STEP_ROWS, count)), np.zeros(count)
    known[STEP], known[PRESET], known[1] = NEW, reviews.presets, options[:, OPTIONS.index("starting_ease")]
    start, quotas = reviews.calendar.start, reviews.quotas
    sitting = start - (start - reviews.today) // DAY * DAY  # the time of a sitting, on Anki's day of time 0
    known[LAG] = np.nan_to_num((cards["interval"] - cards["due"]) * DAY - sitting)  # unless a history says when
    if past:
        rows, day = past.histories, (past.histories.tick - reviews.today) // DAY
        unknown = ~listed | (np.isnan(given[2:]).any(0) & (options[:, OPTIONS.index("fsrs")] > 0))
        _replay(reviews, rows.where(unknown[rows.item]), known, due)
        known[LAG, past.items] = (rows.tick - (sitting + day * DAY))[rows.last]
        if reviews.calendar.sitting(start) == sitting:  # what was done earlier that day counts towards its limits
            begun, seen = (np.isin(np.arange(count), rows.item[(day == 0) & own]) for own in (rows.first, ~rows.first))
            quotas = tuple(
                own._replace(used=int((own.items & np.where(begun, own.new, seen & own.reviews)).sum()))
                for own in quotas
            )
    known[: len(given)] = np.where(np.isnan(given), known[: len(given)], given)
    left = cards["steps_left"].fillna(0).to_numpy()
    known[STEP, listed], due[listed] = np.where(given[0] > 0, -left, left)[listed], np.floor(cards["due"][listed])
    new = reviews.items & (known[STEP] == NEW)
    arrivals = np.where(reviews.items, sitting + due.astype(np.int64) * DAY, NEVER)
    arrivals[new] = _first_days(reviews, new)[new]
    quotas = tuple(own for own in quotas if (own.items & (new | own.reviews)).sum() > max(own.most - own.used, 0))
    return replace(reviews, arrivals=arrivals, scheduler_state=known, quotas=quotas)


def _first_days(reviews: AnkiReviews, new: Array) -> Array:
    """The sitting at which each new card comes, if no limit on reviews holds it back."""
    waiting, days = np.flatnonzero(new), np.zeros(len(new))
    waiting = waiting[np.argsort(reviews.order[waiting], kind="stable")]
    for quota in (own for own in reviews.quotas if not own.reviews):
        own = waiting[quota.items[waiting] & (days[waiting] < np.inf)]
        # Each goes on the first day with room, among those that its subdeck allows.
        own = own[np.argsort(days[own], kind="stable")]
        days[own] = np.maximum(days[own], np.arange(len(own)) // quota.most if quota.most else np.inf)
    sittings = np.append(reviews.calendar.sittings(int(days[days < np.inf].max(initial=0)) + 1), NEVER)
    return np.asarray(sittings[np.minimum(days, len(sittings) - 1).astype(np.intp)])


def _replay(reviews: AnkiReviews, rows: Histories, known: Array, due: Array) -> None:
    """Take each card through its rows. The log may come from another scheduler, so reviews may be early."""
    day = (rows.tick - reviews.today) // DAY
    gaps, grades = np.where(rows.first, 0, np.diff(day, prepend=0)), rows.grades
    turn = rows.number * len(reviews.steps) + known[PRESET, rows.item].astype(np.intp)
    order = np.argsort(turn, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(turn[order])) + 1) if len(rows) else ():
        item, gap, grade, preset = rows.item[own], gaps[own], grades[own], turn[own[0]] % len(reviews.steps)
        step, card = known[STEP, item], Card(*known[: len(Card._fields), item])
        early = (step == 0) & (gap < card.interval) & (grade > AGAIN)
        grown = card._replace(interval=np.where(early, gap, card.interval))
        late = np.maximum(gap - card.interval, 0)
        with np.errstate(all="ignore"):  # a new card has no difficulty
            after = answered(reviews.options[preset], grown, step, gap, late, grade)
        floor = card.interval * (early & (grade >= GOOD) & (after.stability == 0))
        known[: len(card), item] = after._replace(interval=np.maximum(after.interval, floor))
        known[STEP, item], delay = next_step(reviews.steps[preset], step, grade)
        due[item] = day[own] + np.where(known[STEP, item] == 0, known[0, item], delay // DAY)
