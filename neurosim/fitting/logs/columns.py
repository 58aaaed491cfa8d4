"""The columns of a review log, and the values in them, row by row as in the source."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError
from neurosim.io.columns import HOW_TO_NAME, ITEM_OR_TOPIC, LEARNER, PRACTICE, Column
from neurosim.io.durations import DAY, TICKS
from neurosim.io.sources import NOTES
from neurosim.io.tables import ABSENT, Table
from neurosim.io.times import ROUNDED, WHEN, duration_ticks, read_times

_NUMBER = r"^[-+\d.,e]+$"
_ANSWER_TIMES = "answer_time response_time rt duration latency"
LOG_COLUMNS = (
    ITEM_OR_TOPIC,
    *WHEN,
    Column("recalled", "correct is_correct remembered passed success outcome", optional=True),
    Column("grade", "review_rating rating", optional=True),
    LEARNER,
    Column("seconds", optional=True, unit="second", only_with_unit=_ANSWER_TIMES, holds=_NUMBER),
    Column("deck", optional=True, identifies=True),
    PRACTICE,
    *(Column(role, optional=True) for role in ("status", "text", "first_view", "review_state")),
    Column("elapsed_days", optional=True, holds=_NUMBER),
)
FORMATS = {
    "anki": {"item": "cid", "time": "id", "grade": "ease", "seconds": "time (ms)"},
    "fsrs": {"item": "card_id", "time": "review_time", "grade": "review_rating", "seconds": "review_duration (ms)"},
    # As written by build_parquet.py in open-spaced-repetition/anki-revlogs-dataset-builder.
    "srs-benchmark": {"item": "card_id", "time": "day_offset (days)", "grade": "rating", "seconds": "duration (ms)"},
}
"""The headers of each program's logs. The first three tell which it is."""
_MORE_COLUMNS = {
    "anki": (Column("type"), Column("factor"), Column("lastivl", optional=True)),
    "srs-benchmark": (Column("elapsed_seconds", optional=True),),
}
_MANUAL = "see the manual: docs/tables.md#class-sheets"
_NEEDED = (
    "It has no `{0}`.\nA review log needs item, time and recalled, in one row for each answer. If a column is `{0}` "
    f"by another name, say which {HOW_TO_NAME.replace('{1}', 'NAME')}.\nFor a sheet with a column for each quiz, or "
    f"with marks, {_MANUAL}.\nA study table needs practice_days, test_day (or retention_interval) and recall, in one "
    "row for each condition. Name its columns in the same way, as in --column practice_days=NAME."
)
_NO_OUTCOME = (
    "is neither a pass nor a fail. If no answer was given, write `absent` or remove the row. If the item was only "
    "shown, write `study` in a column `practice` (or give --column practice=NAME)."
)
_WHOLE = "0|-?[1-9][0-9]{0,17}"
_ROUNDED = "[0-9][.,][0-9]{1,9}[eE][+]?[0-9]{2}"


@dataclass(frozen=True)
class ReviewRows:
    table: Table
    """With its columns under their roles."""
    format: str | None
    item: pd.Categorical
    history: Array
    """Numbers the pairs of learner and item, in order."""
    ticks: Array
    dated: bool
    ratings: Array
    """1 for a fail and 2 to 4 for a pass; 0 for a row that was set by hand, and −1 for a row without an outcome."""
    absent: Array
    details: pd.DataFrame


def read_rows(table: Table, unit: str | None, outcomes: bool = True) -> ReviewRows:
    """Without `outcomes`, the rows are only asked about, and their ratings are −1."""
    kind = next((kind for kind, headers in FORMATS.items() if all(map(table.find, [*headers.values()][:3]))), None)
    unit = unit or table.cells.attrs.get("time_unit")
    columns = [_learner_column(table) if column is LEARNER else column for column in LOG_COLUMNS]
    table = table.with_roles([*columns, *_MORE_COLUMNS.get(kind or "", ())], FORMATS.get(kind or ""))
    needed = [["item"], ["time", "date"]]
    for roles in [*needed, ["recalled", "grade"]] if outcomes else needed:
        if not any(role in table for role in roles):
            raise table.lacks(roles[0], fix=_NEEDED.format(roles[0]))
    if kind and "date" in table:
        table = table.with_role("date", None)
    if "recalled" in table and "grade" in table and "grade" not in (table.layout.columns or {}):
        grades = table.cells["grade"][~table.gaps("grade")].drop_duplicates().astype(str)
        table = table if grades.str.fullmatch(r"[0-4](\.0)?").all() else table.with_role("grade", None)
    table, dates = read_times(table, unit)
    item, details = _identifiers(table, "item"), pd.DataFrame(index=range(len(table.cells)))
    history, ticks = item.codes.astype(np.int64), duration_ticks(table, "time", unit) if dates is None else dates
    if "learner" in table:
        details["learner"] = learner = _identifiers(table, "learner")
        history = pd.factorize(learner.codes.astype(np.int64) * len(item.categories) + history, sort=True)[0]
    if kind == "srs-benchmark":
        ticks = _within_days(table, history, ticks)
    if "seconds" in table:
        seconds = table.numbers("seconds", optional=True) * TICKS[table.unit("seconds")] / TICKS["second"]
        details["seconds"] = np.where(seconds >= 0, seconds, np.nan)
    if "deck" in table:
        details["deck"] = table.names("deck", optional=True)
    if "practice" in table:
        details["practice"] = table.practices()
    absent = np.any([table.says(role, ABSENT) for role in ("recalled", "grade") if role in table], axis=0)
    ratings = _ratings(table, details, absent, kind) if outcomes else np.full(len(ticks), -1)
    return ReviewRows(table, kind, item, history, ticks, dates is not None, ratings, absent, details)


def _learner_column(table: Table) -> Column:
    """Subjects that are words, and share no item, are those of a school."""
    if "subject" in table and (items := ITEM_OR_TOPIC.among(map(str, table.cells))):
        subjects, names = table.cells[["subject", items[0]]].astype(str).drop_duplicates().T.to_numpy()
        if len({*names}) == len(names) and len({*subjects}) > 1 and not re.search(r"\d", str({*subjects})):
            return replace(LEARNER, others=LEARNER.others.removesuffix(" subject"))
    return LEARNER


def _identifiers(table: Table, column: str) -> pd.Categorical:
    """Names in order. They are numbers if every one of them is written as such."""
    found = table.names(column)
    names = found.categories
    if not pd.api.types.is_integer_dtype(names):
        table.refuse(column, np.asarray(names.str.fullmatch(_ROUNDED))[found.codes], ROUNDED)
        whole = names.str.removesuffix(".0")
        names = whole.astype(np.int64) if whole.is_unique and np.all(whole.str.fullmatch(_WHOLE)) else names
    order = names.argsort()
    return pd.Categorical.from_codes(np.argsort(order)[found.codes], names[order])


def _within_days(table: Table, history: Array, days: Array) -> Array:
    """srs-benchmark gives whole days. The order of its rows and the seconds between them give the time of day."""
    order = np.lexsort((days, history))
    history, ticks = history[order], days[order]
    if "elapsed_seconds" in table:
        gaps = pd.Series(table.numbers("elapsed_seconds")[order].clip(0, 1e10) * TICKS["second"]).astype(np.int64)
        since_first = gaps.groupby(history).cumsum()
        earliest_start = (-since_first + ticks).groupby(history).transform("max")
        ticks = np.minimum(earliest_start + since_first, ticks + DAY - TICKS["second"]).to_numpy()
    return np.asarray(ticks + pd.Series(ticks).groupby([history, ticks]).cumcount().to_numpy())[np.argsort(order)]


def _ratings(table: Table, details: pd.DataFrame, absent: Array, kind: str | None) -> Array:
    """From `recalled`, `grade` or both. The grades are also put among the `details`."""
    unanswered = absent | (np.asarray(details["practice"] == "study") if "practice" in details else False)
    outcomes = None
    if "recalled" in table:
        hint = f" If no answer was given, write `absent`. For marks, {_MANUAL}."
        outcomes = np.array([1, 3, -1])[table.flags("recalled", hint)]
        table.refuse("recalled", (outcomes < 0) & ~unanswered, _NO_OUTCOME)
    if "grade" not in table:
        return np.asarray(outcomes)
    grades = table.numbers("grade", optional=True)
    gaps, fix = np.isnan(grades), "Give 1 for a fail, and 2 to 4 for a pass"
    if outcomes is not None:
        fix += f", or leave the column out {HOW_TO_NAME.format('grade', '')}"
    else:
        table.refuse("grade", gaps & ~unanswered, _NO_OUTCOME)
    table.refuse("grade", ~(np.isin(grades, range(5)) | gaps), f"is not a rating. {fix}. For marks, {_MANUAL}.")
    details.insert(int("learner" in details), "grade", grades := np.where(gaps, 0, grades).astype(np.int64))
    if outcomes is not None:
        at_odds = (grades == 0) | ((grades > 1) != (outcomes > 1))
        table.refuse("grade", at_odds & ~gaps, f"is at odds with `recalled`. {fix}.")
        return np.asarray(np.where(gaps, outcomes, grades))
    # A 0 is Anki's mark for a date set by hand. Such rows are few and take no time, and most others are Good (3).
    zeros, ones, twos, threes, fours = np.bincount(grades[~gaps], minlength=5)
    timeless = "seconds" in details and not details["seconds"][grades == 0].any() and details["seconds"].any()
    usual = threes > ones + twos and zeros <= max(ones, 1)
    if 0 < zeros < len(grades) and not (fours or kind == "anki" or timeless or usual):
        problem = f"the ratings in `{table.headers['grade']}` look like 0 to {3 if twos or threes else 1}"
        raise InputError(f"{table.source}: {problem}. {fix}. If 0 marks rows that were set by hand, remove those.")
    if not kind:
        reading = f"`{table.headers['grade']}` is read as Anki's buttons: only 1 is a fail, and 2 to 4 are passes"
        NOTES.warning("%s: %s. If it holds marks or a school's grades, %s.", table.source, reading, _MANUAL)
    return np.where(gaps, -1, grades)
