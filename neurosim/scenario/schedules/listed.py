"""Schedules that list their times: for all items or for each, in the scenario or in a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PlainValidator, model_validator

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, prefixed
from neurosim.io.columns import HOW_TO_NAME, ITEM, LEARNER, PRACTICE, REMARKS, Column, Layout
from neurosim.io.dates import date_tick
from neurosim.io.durations import as_written, exact_ticks
from neurosim.io.sources import Source
from neurosim.io.tables import Table, read_table
from neurosim.io.times import WHEN, has_units, read_times
from neurosim.scenario.schedules.series import EACH_PRACTICE, ForItems, Frame, Practices, Sessions, Timetable
from neurosim.scenario.settings import ByItem, FilePath, Filled, Key, ListOf
from neurosim.scenario.tables.probes import MOST_TIMES


def _is_dated(time: object) -> bool:
    return isinstance(time, date) or (isinstance(time, str) and bool(re.match(r"\d{4}-\d\d-\d\d", time)))


Moment = Annotated[float | str, PlainValidator(lambda time: str(time) if _is_dated(time) else as_written(time))]
"""A duration, or a date with the year first."""
Moments = Annotated[ListOf[Moment], Field(max_length=MOST_TIMES)]
TimesByItem = Annotated[ByItem[Annotated[Moments, Filled]], Filled]


@dataclass(frozen=True)
class ItemSessions(Timetable):
    """Known ticks for each item: item k's are `ticks[bounds[k]:bounds[k + 1]]`, in order."""

    ticks: Array
    bounds: Array
    practices: Array

    @property
    def owners(self) -> Array:
        """The item of each tick."""
        return np.repeat(np.arange(len(self.items)), np.diff(self.bounds))


class Fixed(ForItems):
    """Sessions at the times listed, in any order. A time listed twice is two sessions.

    `item_times` has a list for each item instead. A file (`path`) or a DataFrame (`table`) may give either, in the
    column `time` and optionally `item` and `practice`. Dates count from the scenario's `date`, or else from
    the first of their days.

    >>> Fixed(table=pd.DataFrame({"item": ["cat", "dog", "cat"], "time": [0, 1, 7]})).item_times
    {'cat': (0.0, 7.0), 'dog': (1.0,)}
    """

    kind: Literal["fixed"] = "fixed"
    times: Moments | None = Key(
        None, "a list of the times or dates of the sessions, such as [0, 1, 7], or [] for no practice."
    )
    item_times: TimesByItem | None = Key(None, "a table with a list of times for each item, in place of `times`.")
    practice: Practices | ByItem[Practices] | None = Key(
        None, f"{EACH_PRACTICE} With `item_times` it may be a table of those by item."
    )
    path: FilePath | None = Key(None, "a table with the column `time`, and `item` if items differ.")
    table: pd.DataFrame | None = Key(None, "a DataFrame with the columns of such a file.")
    columns: dict[str, str] | None = Key(None, 'your own headers by role, as in {item = "kanji"}.')
    date_format: str | None = Key(None, 'the form of the table\'s dates, such as "%d/%m/%Y".')
    encoding: str | None = Key(None, 'the encoding of the file, such as "cp1251".')

    exclusive_keys = (
        *(("times", other) for other in ("item_times", "path", "table")),
        *(("item_times", other) for other in ("items", "path", "table")),
        ("path", "table"),
    )

    @model_validator(mode="before")
    @classmethod
    def _read_table(cls, keys: Any) -> Any:
        """The times are read at once, so the scenario no longer needs the file."""
        if not isinstance(keys, Mapping):
            return keys
        keys = dict(keys)
        sources = [key for key in ("path", "table") if isinstance(keys.get(key), str | Path | pd.DataFrame)]
        if len(sources) == 1 and keys.get("times") is None and keys.get("item_times") is None:
            with prefixed(f"{sources[0]}: "):
                found = times_in(keys.pop(sources[0]), Layout(*(keys.pop(key, None) for key in vars(Layout()))))
            if "practice" in found and keys.get("practice"):
                raise InputError("practice conflicts with the table's column `practice`. Keep one of them.")
            keys |= found
        return keys

    def dates(self) -> set[str]:
        lists = (self.item_times or {"": self.times or ()}).values()
        return {str(time) for time in set().union(*lists) if _is_dated(time)}

    def _tick(self, frame: Frame, key: str, time: float | str) -> int:
        if not _is_dated(time):
            return frame.ticks(key, time)
        tick = date_tick(f"{frame.place}.{key}", time)
        if frame.horizon is None:
            return 0
        if not frame.date or (tick := tick - date_tick("date", frame.date)) < 0:
            raise frame.refuse(key, time, "needs the scenario's `date`, that of time 0, at or before it. Set that.")
        return tick

    def named_items(self) -> Sequence[int | str]:
        return list(self.item_times or super().named_items())

    def timetable(self, frame: Frame) -> Timetable:
        for key in vars(Layout()).keys() & self.given().keys():
            raise frame.refuse(key, getattr(self, key), "has no effect without `path` or `table`. Give both at once.")
        if self.item_times is None:
            if self.times is None:
                raise InputError(f"{frame.place}.times is missing. List them, such as [0, 1, 7], or give a `kind`.")
            ticks = np.array([self._tick(frame, "times", time) for time in self.times], np.int64)
            order = np.argsort(ticks, kind="stable")
            return Sessions(self._chosen(frame), ticks[order], self._practices(frame, {None: self.times})[order])
        if self.items is not None:
            raise frame.refuse("items", list(self.items), "conflicts with the times given for each item. Remove it.")
        owners = np.repeat(frame.positions("item_times", self.item_times), list(map(len, self.item_times.values())))
        distinct = {time: self._tick(frame, "item_times", time) for time in set().union(*self.item_times.values())}
        ticks = np.array([distinct[time] for times in self.item_times.values() for time in times])
        counts = np.bincount(owners, minlength=len(frame.items))
        order, practices = np.lexsort((ticks, owners)), self._practices(frame, self.item_times)
        return ItemSessions(counts > 0, ticks[order], np.cumsum([0, *counts]), practices[order])

    def _practices(self, frame: Frame, times: Mapping[Any, Sequence[object]]) -> Array:
        """The kind of each session, as they are listed."""
        if not isinstance(given := self.practice, dict):
            if not given or len(given) == 1:
                return frame.practices(given, sum(map(len, times.values())))
            given = dict.fromkeys(times, given)
        for name in given.keys() - times.keys():
            raise frame.refuse("practice", name, "has no list in `item_times`. Name only the items that have one.")
        return np.concatenate([frame.practices(given.get(name), len(own)) for name, own in times.items()])


def times_in(source: Source, layout: Layout, item: Column = ITEM) -> dict[str, Any]:
    """The keys of a `Fixed` that say what a table says."""
    columns = (item, *WHEN, LEARNER, PRACTICE)
    table, dates = read_times(read_table(source, columns, layout).with_roles(columns))
    times = _durations(table) if dates is None else pd.Series(pd.to_datetime(dates, unit="us")).astype(str)
    if "learner" in table:
        if "item" in table and table.cells.groupby("item", observed=True)["learner"].nunique().max() > 1:
            fix = f"Give the rows of one, or leave the column out {HOW_TO_NAME.format('learner', '')}."
            problem = f"has several of `{table.headers['learner']}`, and a schedule is one learner's"
            raise InputError(f"{table.source} {problem}. {fix}")
        table = table.with_role("learner", None)
    if "item" not in table and "item" not in (layout.columns or {}):
        for header, cells in table.unused.astype(str).fillna("").items():
            if REMARKS.rank(str(header)) is None and cells.nunique() > 1 and (cells != "").mean() > 0.5:
                fix = f"say so {HOW_TO_NAME.format('item', header)}. If sessions are for all items, name none."
                raise InputError(f"{table.source} has no column `item`. If `{header}` names the items, {fix}")
    table.report_unused()
    lists = {"item_times" if "item" in table else "times": times}
    if "practice" in table:
        lists["practice"] = pd.Series(table.practices()).astype(str)
    if "item" not in table:
        return {key: values.tolist() for key, values in lists.items()}
    items = pd.Series(table.names("item"))
    return {key: values.groupby(items, observed=True).agg(list).to_dict() for key, values in lists.items()}


def _durations(table: Table) -> "pd.Series[Any]":
    """The column `time`. It is checked here, while a bad cell's row is still known."""
    cells = table.cells["time"]
    if pd.api.types.is_timedelta64_dtype(cells):
        times = cells.reset_index(drop=True)
    else:
        times = pd.Series(table.texts("time").tolist() if has_units(table, "time") else table.numbers("time"))
        if unit := table.unit("time"):
            times = times.map(lambda time: f"{time} {unit}s" if str(time)[-1:].isdigit() else time)
    for row, time in times.drop_duplicates().items():
        try:
            exact_ticks(time, "microsecond")  # the least that a bare number can mean
        except ValueError as error:
            table.refuse("time", times.index == row, str(error))
    return times
