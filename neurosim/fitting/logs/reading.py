"""Review logs, in each format that users have: from a table's columns to the histories of its items."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal
from neurosim.fitting.logs import anki
from neurosim.fitting.logs.anki_collection import Collection
from neurosim.fitting.logs.columns import FORMATS, LOG_COLUMNS, ReviewRows, read_rows
from neurosim.fitting.logs.late_starts import Starts, read_starts, with_assumed_past
from neurosim.io.columns import HOW_TO_NAME, REMARKS, Column, Layout
from neurosim.io.durations import DAY, TICKS, unit_name
from neurosim.io.sources import Source
from neurosim.io.tables import Table, read_table
from neurosim.scenario.histories import Histories, Pairs
from neurosim.scenario.settings import checked

_OUT_OF_USE = ("deleted", "suspended", "reset", "in other decks")
_SECONDS = 0.3, 60  # beyond these, an answer time tells of a slip or a pause


@dataclass(frozen=True)
class Log:
    """The reviews that count. Ticks are since 1970 if the log is `dated`, and else since its own time 0.

    With learners, a history is that of one learner and one item, and the histories are in order of learner.
    """

    source: str
    names: "pd.Index[Any]"
    """For each history, the name of its item."""
    logged: Histories
    dated: bool
    dropped: dict[str, int]
    places: Array
    """For each row of the table, its review among the `logged`, or −1."""
    about: pd.DataFrame
    """For each history, its item's `status` and `text`, where the source has those."""
    details: pd.DataFrame
    """For each review, where the source has them: `learner`, `deck` and `practice` as categoricals, `grade` (1 to 4,
    or 0 for none) and `seconds` (or NaN)."""
    answered: Array
    """For each review, whether it has an outcome. A `study` row may have none, and is then not `recalled`."""
    unused: list[str]
    """The headers of the columns that were not used."""
    starts: Starts | None
    collection: Collection | None
    zone: tzinfo
    """The learner's own at the end of the log, or UTC if the source does not say."""

    @cached_property
    def histories(self) -> Histories:
        """As the model takes them: the `logged` rows, after an assumed past where an item is older than the log."""
        rows = replace(self.logged, pace=_pace(self.logged, self.details)) if "seconds" in self.details else self.logged
        return with_assumed_past(rows, *self.starts) if self.starts else rows

    @property
    def old(self) -> Array:
        """For each history, whether its item was learned before the log begins."""
        return self.starts.old if self.starts else np.zeros(len(self.names), np.bool_)

    @property
    def elapsed(self) -> Array:
        """For each logged review, the days since its item's last; NaN if there was none, or the log does not say."""
        days = self.logged.gap / TICKS["day"]
        days[self.logged.first] = self.starts.elapsed if self.starts else np.nan
        return days

    @property
    def first_views(self) -> Array:
        return np.asarray(self.logged.first & ~self.old[self.logged.item])

    @property
    def not_started(self) -> int:
        """The cards of a collection that are not suspended, and have no review that counts."""
        cards = self.collection.cards if self.collection else pd.DataFrame({"status": []})
        return int((cards["status"] == "active").drop(self.names, errors="ignore").sum())

    @cached_property
    def _status(self) -> "pd.Series[str]":
        return self.about.get("status", pd.Series("", self.about.index)).str.strip().str.lower()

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
        return pd.to_datetime(ticks.astype("M8[us]"), utc=True) if self.dated else pd.Index(ticks / TICKS["day"])

    @property
    def end(self) -> int:
        """The tick of the last review."""
        return int(self.logged.tick.max())

    def date(self, tick: int) -> pd.Timestamp:
        """In the learner's own time zone."""
        return pd.Timestamp(tick, unit="us", tz="UTC").tz_convert(self.zone)

    def when(self, tick: int, hour: bool = True) -> str:
        """A moment of the log's calendar, as a person writes it."""
        if not self.dated:
            return f"day {tick / DAY if hour else tick // DAY:g} of the log"
        moment = self.date(tick) if tick % DAY else self.date(tick).tz_convert("UTC")
        return moment.strftime("%Y-%m-%d %H:%M %Z" if hour and tick % DAY else "%Y-%m-%d")

    @property
    def day_start(self) -> int:
        """The tick at which a day starts. For dates it is the quietest hour, so that no evening is cut in two."""
        hours = np.bincount(self.logged.tick % DAY // TICKS["hour"], minlength=24)
        nearness = 2.0 ** -np.abs((np.arange(24)[:, None] - np.arange(24) + 11.5) % 24 - 12)
        return int(np.argmin(nearness.T @ hours)) * TICKS["hour"] if self.dated else 0

    @property
    def learners(self) -> "pd.Index[Any] | None":
        """The names of those whom `logged.pairs` numbers, if the source has learners."""
        return self.details["learner"].cat.categories if "learner" in self.details else None

    @property
    def learner_names(self) -> "pd.Index[Any]":
        """For each history, in a log that has learners."""
        assert self.learners is not None and self.logged.pairs
        return self.learners.take(self.logged.pairs.learner)

    @property
    def labels(self) -> "pd.Index[str]":
        """A text for each history: its item's name, in a class after its learner's."""
        names = self.names.astype(str)
        return pd.Index(self.learner_names.astype(str) + ": " + names) if self.logged.repeats_count else names


def open_table(source: Source, layout: Layout | None = None, columns: Iterable[Column] = ()) -> Table:
    """A review log, or a table with those other `columns`, in whatever file holds it."""
    layout = layout or Layout()
    if isinstance(source, str | PathLike) and anki.holds_anki(Path(source)):
        return replace(anki.read_revlog(Path(source)), layout=layout)
    usual = [Column(name) for headers in FORMATS.values() for name in headers.values()]
    return read_table(source, [*LOG_COLUMNS, *usual, *columns], layout)


def read_log(source: Source | Table, time_unit: str | None = None) -> Log:
    unit = None if time_unit is None else checked("time_unit", str(time_unit), unit_name)
    read = read_rows(source if isinstance(source, Table) else open_table(source), unit)
    table = read.table
    if read.dated and time_unit is not None:
        raise refusal("time_unit", time_unit, f"has no effect: the times of {table.source} are dates. Remove it.")
    # As `np.lexsort`, but several times as quick on a log that is in order of time.
    by_time, size = np.argsort(read.ticks, kind="stable"), len(read.ticks)
    order, same = _logged_twice(read, by_time[np.sort(read.history[by_time] * size + np.arange(size)) % size])
    ratings = read.ratings.astype(np.int8)[order]
    rows, rated = Histories(read.history[order], read.ticks[order], ratings > 1), ratings != 0
    reasons = {"logged twice": same, "absent": read.absent[order], "set by hand, with no rating": ~rated}
    if read.format == "anki":
        kinds, factors = (table.numbers(name)[order] for name in ("type", "factor"))
        reasons |= anki.rows_to_drop(rows.item, rated, kinds, factors)
    kept, dropped = np.ones(len(order), np.bool_), {}
    for reason, applies in reasons.items():
        dropped[reason], kept = int((applies & kept).sum()), kept & ~applies
    dropped = {reason: count for reason, count in dropped.items() if count}
    if not kept.any():
        raise InputError(f"{table.source} has no review that counts. Dropped: {in_words(dropped)}. Give another log.")
    originals = np.maximum.accumulate(np.arange(len(order)) * ~same)
    places = np.empty_like(order)
    places[order] = np.where(kept, np.cumsum(kept) - 1, -1)[originals]
    rows, sources = rows.where(kept), order[kept]
    names = read.item.categories[read.item.codes[sources[rows.first]]]
    details, answered = read.details.iloc[sources].reset_index(drop=True), ratings[kept] > 0
    if dropped and "learner" in details:
        details["learner"] = details["learner"].cat.remove_unused_categories()
    logged = _with_details(Histories(np.cumsum(rows.first) - 1, rows.tick, rows.recalled), details, answered, names)
    if (starts := read_starts(read, logged, sources)) is None and "elapsed_days" in table:
        table = table.with_role("elapsed_days", None)
    if isinstance(table, anki.Revlog) and table.collection:
        collection, about = table.collection, table.about(names)
        if "deck" in about:
            details["deck"] = pd.Categorical(about.pop("deck"))[logged.item]
    else:
        last = table.cells.filter(["status", "text"]).iloc[sources[rows.last]].reset_index(drop=True)
        collection, about = None, last.astype(str).where(last.notna(), "")
    return Log(
        table.source, names, logged, read.dated, dropped, places, about, details, answered, table.report_unused(),
        starts, collection, _zone(read, collection),
    )  # fmt: skip


def _with_details(rows: Histories, details: pd.DataFrame, answered: Array, names: "pd.Index[Any]") -> Histories:
    """What the model reads of a log beside its passes and fails."""
    more: dict[str, Any] = {"silent": None if answered.all() else ~answered}
    if "learner" in details:
        learner = details["learner"].cat.codes.to_numpy()
        more["pairs"] = Pairs(learner[rows.first].astype(np.int64), pd.factorize(names, sort=True)[0])
        more["repeats_count"] = bool(np.ptp(learner))
    if "grade" in details:
        more["grade"] = details["grade"].to_numpy(np.int8)
    if "practice" in details:
        more["practice"] = details["practice"].cat.codes.to_numpy()
    return replace(rows, **more)


def _pace(rows: Histories, details: pd.DataFrame) -> Array:
    """For spaced passes: the log of the answer time, less the learner's mean so far."""
    seconds, pace = details["seconds"].to_numpy(), np.full(len(rows), np.nan, np.float32)
    timed = np.flatnonzero(rows.recalled & rows.spaced & (seconds > 0))
    timed = timed[np.argsort(rows.tick[timed], kind="stable")]
    logs = pd.Series(np.log(seconds[timed].clip(*_SECONDS)))
    own = logs.groupby(rows.pairs.learner[rows.item[timed]] if rows.pairs else np.zeros_like(timed))
    pace[timed] = logs - own.cumsum() / (own.cumcount() + 1)
    return pace


def _zone(read: ReviewRows, collection: Collection | None) -> tzinfo:
    with suppress(ValueError):
        if collection:
            return timezone(timedelta(microseconds=collection.utc_offset))
        return datetime.fromisoformat(str(read.table.cells["time"].iloc[read.ticks.argmax()])).tzinfo or UTC
    return UTC


def _logged_twice(read: ReviewRows, order: Array) -> tuple[Array, Array]:
    """`order` with the rows of one item and time sorted, and which rows then equal the one before in every column."""
    table, same = read.table, np.zeros(len(order), np.bool_)
    tied = np.append(False, (np.diff(read.ticks[order]) == 0) & (np.diff(read.history[order]) == 0))
    if not tied.any():
        return order, same
    near = np.flatnonzero(tied | np.roll(tied, -1))
    rest = table.unused.iloc[order[near]].astype(str).fillna("").reset_index(drop=True)
    if read.format != "anki" and "learner" not in table and "learner" not in (table.layout.columns or {}):
        for header, cells in rest.drop(columns=REMARKS.among(rest.columns)).items():
            differs = tied[near] & (cells != cells.shift()).to_numpy() & (cells != "") & (cells.shift() != "")
            if differs.any() and table.unused[header].astype(str).nunique() <= len(order) / 2:
                problem = f"has rows of one item and time that differ in `{header}`. If that names the learner, say so"
                fix = f"{HOW_TO_NAME.format('learner', header)}. If there is one learner, leave the name empty."
                raise InputError(f"{table.source} {problem} {fix}")
    others = [pd.factorize(cells)[0] for _, cells in (*read.details.iloc[order[near]].items(), *rest.items())]
    keys = [np.cumsum(~tied)[near], read.ratings[order[near]], *others]
    within = np.lexsort(keys[::-1])
    order[near], same[near[1:]] = order[near][within], ~np.diff(np.array(keys)[:, within]).any(axis=0)
    return order, same


def in_words(dropped: dict[str, int]) -> str:
    return "; ".join(f"{count:,} {reason}" for reason, count in dropped.items())


def read_reviews(
    source: Source,
    time_unit: str | None = None,
    *,
    columns: Mapping[str, str | None] | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A review log as `item`, `time` (UTC) and `recalled`, in order of time. `attrs["dropped"]` counts rows by reason.

    It reads Anki's collection.anki2, its .colpkg and .apkg exports, and tables: of its revlog, in the columns of FSRS
    or srs-benchmark, or of item, time and recalled. Where the source has them, it also gives `learner`, `grade`,
    `seconds`, `deck`, `practice`, `first_view`, `elapsed_days`, `status` and `text`. `attrs["unused"]` lists the rest.

    Times that are plain numbers are in `time_unit`, by default days, and come back as days. `columns` maps roles to
    your own headers, as in {"item": "kanji"}. A `date_format` is like "%d/%m/%Y", and an `encoding` like "cp1251".

    >>> table = pd.DataFrame({"card_id": 7, "review_time": ["2024-03-30", "2024-04-02"], "review_rating": [3, 0]})
    >>> reviews = read_reviews(table)
    >>> reviews["recalled"].tolist(), reviews.attrs["dropped"]
    ([True], {'set by hand, with no rating': 1})
    """
    log = read_log(open_table(source, Layout(columns, date_format, encoding)), time_unit)
    order = log.places[log.places >= 0]  # that of the source, which saves a sort if its times only rise
    if (np.diff(log.logged.tick[order]) <= 0).any():
        order = np.argsort(log.logged.tick, kind="stable")
    rows, answered = log.logged.where(order), log.answered[order]
    recalled = rows.recalled if answered.all() else pd.arrays.BooleanArray(rows.recalled, ~answered)
    found: dict[Any, Any] = {"item": log.names[rows.item], "time": log.times(rows.tick), "recalled": recalled}
    for name, cells in log.details.items():
        found[name] = own = cells.array[order]
        if isinstance(own, pd.Categorical):
            found[name] = own.categories[own.codes]
        elif name == "grade" and not cells.all():
            found[name] = pd.arrays.IntegerArray(np.asarray(own), np.asarray(own == 0))
    if log.starts:  # so that any part of the table says which of its items are old
        found |= {"first_view": log.first_views[order], "elapsed_days": log.elapsed[order]}
    with ThreadPoolExecutor(2) as threads:  # texts take a while to repeat
        found |= zip(log.about, threads.map(lambda name: log.about[name].array[rows.item], log.about), strict=True)
    reviews = pd.DataFrame(found, copy=False)
    reviews.attrs = {"dropped": log.dropped, "unused": log.unused}
    return reviews
