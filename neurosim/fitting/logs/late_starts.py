"""Items that were learned before their log begins. Each gets the past that a scheduler would have given it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.fitting.logs.anki import LEARNING
from neurosim.fitting.logs.columns import ReviewRows
from neurosim.io.durations import DAY
from neurosim.scenario.histories import Histories

_GROWTH = 2.5  # of the interval with each pass: Anki's starting ease
_STATES = ("new", "learning", "review", "relearning")
_CODES = {word: code for words in (_STATES, "012345") for code, word in enumerate(words)}


class Starts(NamedTuple):
    """For each item, whether it is `old` at its first row, and if the log says so, the days `elapsed` before that."""

    old: Array
    elapsed: Array


def read_starts(read: ReviewRows, logged: Histories, sources: Array) -> Starts | None:
    """None if the table does not say. `sources` has its row for each of the `logged` ones."""
    table, firsts = read.table, sources[logged.first]
    elapsed = np.full(len(firsts), np.nan)
    if "elapsed_days" in table:
        elapsed = table.numbers("elapsed_days", optional=True)[firsts]
    if read.format == "anki":
        old = table.numbers("type")[firsts] != LEARNING
        if "lastivl" in table:  # the interval that was planned; a step's is negative
            elapsed = np.maximum(table.numbers("lastivl", optional=True)[firsts], 1)
    elif "first_view" in table:
        old = table.flags("first_view")[firsts] == 0
    elif "review_state" in table:
        written = table.names("review_state", optional=True)
        words = [str(word).lower().removeprefix("state.").removesuffix(".0") or "0" for word in written.categories]
        states = np.array([_CODES.get(word, -1) for word in words])[written.codes]
        table.refuse("review_state", states < 0, "is not a state. Give 0 to 3, or new, learning, review or relearning.")
        # The state of review is 2 in FSRS and 1 in Anki's export. It is the commoner one after gaps of a day or more.
        usual = np.bincount(states[sources[logged.gap >= DAY]], minlength=3)
        old = states[firsts] >= (1 if usual[1] > usual[2] and not set(words) & set(_STATES) else 2)
    elif read.format and "elapsed_days" in table:
        old = elapsed > 0
    else:
        return None
    return Starts(old, np.where(old & (elapsed >= 0), elapsed, np.nan))


def _likely_intervals(logged: Histories) -> Array:
    """For each item, the days that led up to its first row, judged by the wait that came after it."""
    first, alone, ticks = logged.first, logged.last[logged.first], logged.tick
    before_a_pass = (np.where(alone, ticks.max(), np.roll(ticks, -1)[first]) - ticks[first]) / _GROWTH
    # After a fail, or with no second row, the wait says little. But the item went unseen since the log began.
    unseen = np.where(alone | ~logged.recalled[first], ticks[first] - ticks.min(), 0)
    return np.asarray(np.maximum(before_a_pass, unseen) / DAY)


def with_assumed_past(logged: Histories, old: Array, elapsed: Array) -> Histories:
    """Before each `old` item's first row: passes at intervals that grow from about a day to the days `elapsed`."""
    if not old.any():
        return logged
    last = np.clip(np.where(np.isnan(elapsed), _likely_intervals(logged), elapsed), 1, 36_500)[old]
    counts = 1 + np.rint(np.log(last) / np.log(_GROWTH)).astype(np.int64)
    steps_back = np.repeat(np.cumsum(counts), counts) - np.arange(counts.sum())
    days_back = np.repeat(last, counts) * (1 - _GROWTH**-steps_back) / (1 - 1 / _GROWTH)
    before = np.repeat(np.flatnonzero(logged.first)[old], counts)
    ticks = logged.tick[before] - np.rint(days_back * DAY).astype(np.int64)
    rows = replace(logged, assumed=np.zeros(len(logged), np.bool_))
    return rows.inserted(before, item=logged.item[before], tick=ticks, recalled=True, assumed=True)
