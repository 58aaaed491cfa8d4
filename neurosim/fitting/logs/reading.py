"""Review logs, in each format that users have: from a table's columns to the histories of its items."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal
from neurosim.fitting.logs import anki
from neurosim.io.durations import LAST_TICK, TICKS, unit_name
from neurosim.io.tables import Table, find_column, read_table
from neurosim.scenario.histories import Histories
from neurosim.scenario.settings import checked

Source: TypeAlias = str | Path | pd.DataFrame

_ANKI, _FSRS, _PLAIN = ("cid", "id", "ease"), ("card_id", "review_time", "review_rating"), ("item", "time", "recalled")
_ABOUT_ITEMS = ("status", "text")
_OUT_OF_USE = ("deleted", "suspended")
_WHOLE = r"0|-?[1-9]\d{0,17}"
_ROUNDED = r"\d[.,]\d{1,9}[eE]\+?\d\d"


@dataclass(frozen=True)
class Log:
    """The reviews that count. Ticks are since 1970 if the log is `dated`, and else since its own time 0."""

    source: str
    names: "pd.Index[Any]"
    histories: Histories
    dated: bool
    dropped: dict[str, int]
    places: Array
    """For each row of the table, its review among the histories, or −1."""
    about: pd.DataFrame
    """For each item, its `status` and its `text`, where the source has those."""

    @cached_property
    def _status(self) -> "pd.Series[str]":
        return self.about.get("status", pd.Series("", self.about.index)).str.lower()

    @property
    def in_use(self) -> Array:
        """For each item, whether it is still being learned."""
        return ~self._status.isin(_OUT_OF_USE).to_numpy()

    @property
    def left_out(self) -> dict[str, int]:
        """How many items are not, by their status."""
        return {status: count for status in _OUT_OF_USE if (count := int((self._status == status).sum()))}

    def times(self, ticks: Array) -> "pd.Index[Any]":
        """As dates in UTC, or else as days."""
        return pd.to_datetime(ticks, unit="us", utc=True) if self.dated else pd.Index(ticks / TICKS["day"])


def open_table(source: Source) -> Table:
    """A review log or a study table, in whatever file holds it."""
    if not isinstance(source, str | PathLike | pd.DataFrame):
        raise refusal("table", source, "should be a path or a DataFrame.")
    revlog = None if isinstance(source, pd.DataFrame) else anki.read_revlog(Path(source))
    return revlog or read_table(source)


def _columns(table: Table) -> tuple[tuple[str, ...], list[str]]:
    for names in (_ANKI, _FSRS, _PLAIN):
        if all(found := [find_column(table.columns, name) for name in names]):
            return names, [str(column) for column in found]
    raise InputError(
        f"{table.source} has the columns {table.columns}. A review log needs item, time and recalled; or card_id, "
        "review_time and review_rating; or those of Anki's revlog. "
        "A study table needs practice_days, test_day and recall."
    )


def _items(table: Table, column: str) -> tuple[Array, "pd.Index[Any]"]:
    """Each row's item, among the names in order. Names are numbers if every one of them is written as such."""
    cells = table.cells[column]
    distinct = table.with_cells(column, cells.drop_duplicates())  # turning every row into text is slow
    codes, written = pd.factorize(distinct.names(column))
    codes, names = codes[pd.factorize(cells)[0]], pd.Index(written)
    if not pd.api.types.is_integer_dtype(names):
        rounded = np.asarray(names.str.fullmatch(_ROUNDED))
        table.refuse(column, rounded[codes], "was rounded by a spreadsheet. Export the log again, and use it as it is.")
        whole = names.str.removesuffix(".0")
        names = whole.astype(np.int64) if whole.is_unique and np.all(whole.str.fullmatch(_WHOLE)) else names
    order = names.argsort()
    return np.argsort(order)[codes], names[order]


def _ticks(table: Table, column: str, unit: str | None) -> tuple[Array, bool]:
    """The times, and whether they are dates. Numbers too large for days count seconds or less since 1970."""
    cells = table.cells[column]
    if pd.api.types.is_timedelta64_dtype(cells):
        table.refuse(column, cells.isna(), "is empty. Fill it in, or remove the row.")
        return cells.dt.as_unit("us").astype(np.int64).to_numpy(), False
    if not table.holds_numbers(column):
        return table.instants(column), True
    numbers = table.numbers(column)
    usual = float(np.median(numbers))
    if unit is None and 19_000_000 < usual < 21_000_000:  # as in 20240330
        return table.instants(column), True
    if dated := unit is None and usual > 1e8:
        if not pd.api.types.is_numeric_dtype(cells):
            problem = "was rounded by a spreadsheet. Export the log again, and use it as it is."
            table.refuse(column, cells.str.fullmatch(r"\d[.,]\d{1,6}[eE]\+?\d\d"), problem)
        ticks = numbers * 1e6 / 1000 ** int(np.log10(usual / 1e8) // 3)
        table.refuse(
            column, (ticks < 1e14) | (ticks > 1e17), "is not a time like the others. Correct it, or remove it."
        )
    else:
        ticks = numbers * TICKS[unit or "day"]
        table.refuse(column, np.abs(ticks) > LAST_TICK, "is not a time like the others. Correct it, or remove it.")
    return np.rint(ticks).astype(np.int64), dated


def read_log(source: Source | Table, time_unit: str | None = None) -> Log:
    table = source if isinstance(source, Table) else open_table(source)
    kind, (item, time, outcome) = _columns(table)
    unit = table.cells.attrs.get("time_unit") if time_unit is None else checked("time_unit", str(time_unit), unit_name)
    (items, names), (ticks, dated) = _items(table, item), _ticks(table, time, unit)
    if dated and time_unit is not None:
        raise refusal("time_unit", time_unit, f"has no effect: the times of {table.source} are dates. Remove it.")
    if kind == _PLAIN:
        ratings = np.where(table.flags(outcome), 3, 1)
    else:
        ratings = table.numbers(outcome)
        table.refuse(outcome, ~np.isin(ratings, range(5)), "is not a rating. Give 1 for a fail, and 2 to 4 for a pass.")
    order = np.lexsort((ratings, ticks, items))
    rows, rated = Histories(items, ticks, ratings > 1).where(order), ratings[order] > 0
    same = ~rows.first & (rows.gap == 0) & (np.diff(rows.recalled + 2 * rated, prepend=0) == 0)
    reasons = {"logged twice": same, "set by hand, with no rating": ~rated}
    if kind == _ANKI:
        kinds, factors = (table.numbers(table.require(name))[order] for name in ("type", "factor"))
        reasons |= anki.rows_to_drop(rows.item, rated, kinds, factors)
    kept, dropped = np.ones(len(order), np.bool_), {}
    for reason, applies in reasons.items():
        dropped[reason], kept = int((applies & kept).sum()), kept & ~applies
    dropped = {reason: count for reason, count in dropped.items() if count}
    if not kept.any():
        raise InputError(f"{table.source} has no review that counts. Dropped: {in_words(dropped)}. Give another log.")
    originals = np.maximum.accumulate(np.arange(len(order)) * ~same)
    places = np.where(kept, np.cumsum(kept) - 1, -1)[originals][np.argsort(order)]
    rows = rows.where(kept)
    histories = Histories(np.cumsum(rows.first) - 1, rows.tick, rows.recalled)
    about = _about_items(table, order[kept][rows.last])
    return Log(table.source, names[rows.item[rows.first]], histories, dated, dropped, places, about)


def _about_items(table: Table, last_rows: Array) -> pd.DataFrame:
    columns = {name: table.cells[name].iloc[last_rows].to_numpy(object) for name in _ABOUT_ITEMS if name in table.cells}
    about = pd.DataFrame(columns, range(len(last_rows)), dtype=object)
    return about.where(about.notna(), "").astype(str)


def in_words(dropped: dict[str, int]) -> str:
    return "; ".join(f"{count:,} {reason}" for reason, count in dropped.items())


def read_reviews(source: Source, time_unit: str | None = None) -> pd.DataFrame:
    """A review log as `item`, `time` (UTC) and `recalled`, in order of time. `attrs["dropped"]` counts rows by reason.

    It reads the FSRS CSV, Anki's collection.anki2, its .colpkg and .apkg exports, a CSV of its revlog, and a table of
    item, time and recalled. Times that are plain numbers are in `time_unit`, by default days, and come back as days.
    A collection also gives each card's `status` (active, suspended or deleted) and `text`, which a table may have too.

    >>> table = pd.DataFrame({"card_id": 7, "review_time": ["2024-03-30", "2024-04-02"], "review_rating": [3, 0]})
    >>> reviews = read_reviews(table)
    >>> reviews["recalled"].tolist(), reviews.attrs["dropped"]
    ([True], {'set by hand, with no rating': 1})
    """
    log = read_log(source, time_unit)
    rows = log.histories.where(np.argsort(log.histories.tick, kind="stable"))
    reviews = pd.DataFrame({"item": log.names[rows.item], "time": log.times(rows.tick), "recalled": rows.recalled})
    reviews = reviews.join(log.about.iloc[rows.item].reset_index(drop=True))
    reviews.attrs["dropped"] = log.dropped
    return reviews
