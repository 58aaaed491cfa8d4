"""Schedules that list their times: for all items or for each, in the scenario or in a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, prefixed
from neurosim.io.durations import Duration, exact_ticks
from neurosim.io.tables import Table, read_table
from neurosim.scenario.schedules.series import ForItems, Frame, Sessions, Timetable
from neurosim.scenario.settings import FilePath, Filled, Listed, by_text, checked
from neurosim.scenario.tables.sections import MOST_TIMES, Times

TimesByItem = Annotated[dict[str, Times], BeforeValidator(by_text), Filled]


@dataclass(frozen=True)
class ItemSessions(Timetable):
    """Known ticks for each item: item k's are `ticks[bounds[k]:bounds[k + 1]]`, in order."""

    ticks: Array
    bounds: Array

    @property
    def owners(self) -> Array:
        """The item of each tick."""
        return np.repeat(np.arange(len(self.items)), np.diff(self.bounds))


class Fixed(ForItems):
    """Sessions at the times listed, in any order. A time listed twice is two sessions.

    `item_times` has a list for each item instead. A CSV file (`path`) or a DataFrame (`table`) may give either, in
    the column `time` and optionally `item`.

    >>> Fixed(table=pd.DataFrame({"item": ["cat", "dog", "cat"], "time": [0, 1, 7]})).item_times
    {'cat': (0.0, 7.0), 'dog': (1.0,)}
    """

    kind: Literal["fixed"] = "fixed"
    times: Annotated[tuple[Duration, ...], Listed, Field(max_length=MOST_TIMES)] | None = Field(
        None, description="a list of the times of the sessions, such as [0, 1, 7], or [] for no practice."
    )
    item_times: TimesByItem | None = Field(
        None, description="a table with a list of times for each item, in place of `times`."
    )
    path: FilePath | None = Field(None, description="a CSV file with the column `time`, and `item` if items differ.")
    table: pd.DataFrame | None = Field(None, description="a DataFrame with the columns of such a file.")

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
                keys |= _times_in(keys.pop(sources[0]))
        return keys

    def named_items(self) -> Sequence[int | str]:
        return list(self.item_times or super().named_items())

    def timetable(self, frame: Frame) -> Timetable:
        if self.item_times is None:
            if self.times is None:
                raise InputError(
                    f"{frame.place}.times is missing. List the times, such as [0, 1, 7], or give a `kind`."
                )
            ticks = np.array([frame.ticks("times", time) for time in self.times], np.int64)
            return Sessions(self._chosen(frame), np.sort(ticks))
        if self.items is not None:
            raise frame.refuse("items", list(self.items), "conflicts with the times given for each item. Remove it.")
        position = [checked(f"{frame.place}.item_times", name, frame.items.position) for name in self.item_times]
        owners = np.repeat(position, [len(times) for times in self.item_times.values()])
        distinct = {time: frame.ticks("item_times", time) for times in self.item_times.values() for time in set(times)}
        ticks = np.array([distinct[time] for times in self.item_times.values() for time in times])
        counts = np.bincount(owners, minlength=len(frame.items))
        return ItemSessions(counts > 0, ticks[np.lexsort((ticks, owners))], np.cumsum([0, *counts]))


def _times_in(source: str | Path | pd.DataFrame) -> dict[str, Any]:
    table = read_table(source, lambda names: "time" in names)
    if "time" not in table.columns:
        raise InputError(f"{table.source} has the columns {table.columns}. A schedule needs one named `time`.")
    times = _durations(table)
    if "item" not in table.columns:
        return {"times": times.tolist()}
    return {"item_times": {name: own.tolist() for name, own in times.groupby(table.names("item"), sort=False)}}


def _durations(table: Table) -> "pd.Series[Any]":
    """The column `time`. It is checked here, while a bad cell's row is still known."""
    cells = table.cells["time"]
    if pd.api.types.is_timedelta64_dtype(cells):
        times = cells.reset_index(drop=True)
    else:
        with_units = cells.astype(str).str.contains(r"[\d.]\s*[A-Za-z]+$").any()
        times = pd.Series(table.names("time") if with_units else table.numbers("time"))
    for row, time in times.drop_duplicates().items():
        try:
            exact_ticks(time, "microsecond")  # the least that a bare number can mean
        except ValueError as error:
            table.refuse("time", times.index == row, str(error))
    return times
