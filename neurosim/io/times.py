"""The column that says when: dates, counts since 1970, or times from the table's own time 0."""

import re

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal
from neurosim.io.columns import HOW_TO_NAME, Column
from neurosim.io.dates import COMPACT, serial_ticks
from neurosim.io.durations import DAY, LAST_TICK, TICKS
from neurosim.io.sources import ROWS_TO_INSPECT
from neurosim.io.tables import Table

WHEN = (
    Column("time", "review_time when", optional=True, unit="", only_with_unit="t"),
    Column("date", "datetime timestamp review_date reviewed_at day days hours minutes", True, unit="", holds=r"\d"),
)
ROUNDED = "was rounded by a spreadsheet. Export the log again, and use it as it is."
_UNLIKE = "is not a time like the others. Correct it, or remove it."
_SERIAL_DATES = 32_874, 73_051  # the years 1990 to 2099
_EARLIEST, _LATEST = 10 * TICKS["year"], 130 * TICKS["year"]  # of a count since 1970
_TO_THE_HOUR = r"20\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d"
_NUMBER = r"[-+−]?(?:\d*[.,]?\d+|\d+\.)(?:[eE][-+]?\d+)?"


def _mostly(table: Table, column: str, pattern: str) -> bool:
    return bool(table.cells[column].iloc[:ROWS_TO_INSPECT].astype(str).str.fullmatch(pattern).mean() >= 0.5)


def has_units(table: Table, column: str) -> bool:
    """Whether any cell has a unit of its own, as in `20 min`."""
    unit = "[0-9.][ \t\xa0\u202f]*[A-Za-z]+$"  # with \d or \s, pandas would leave Arrow for Python's slower engine
    return table.cells[column].dtype.kind == "O" and bool(table.texts(column).str.contains(unit).any())


def read_times(table: Table, unit: str | None = None) -> tuple[Table, Array | None]:
    """The table with one column `time`, made of `time` and `date`, and its ticks since 1970 if it holds dates.

    `unit` is one that the user gave, which says that numbers are not dates.
    """
    if "time" not in table and "date" not in table:
        raise table.lacks("time")
    if "time" not in table:
        table = table.with_role("date", "time")
    elif "date" in table and _mostly(table, "time", r"\d\d?:\d\d.*"):
        day = table.texts("date").str.replace(r"[ T]00:00:00.*", "", regex=True)
        table = table.with_role("date", "time", day + " " + table.texts("time"))
    ticks = _dates(table, "time", unit)
    if "date" in table:
        if ticks is None and "time" not in (table.layout.columns or {}) and not _agree(table, unit):
            date, time = table.headers["date"], table.headers["time"]
            problem = f"has both `{date}` and `{time}`, and either may say when a row was"
            raise InputError(f"{table.source} {problem}. Say which {HOW_TO_NAME.format('time', date)}.")
        table = table.with_role("date", None)
    return table, ticks


def _agree(table: Table, unit: str | None) -> bool:
    """Whether `time` counts the same days as `date`."""
    times, dates = duration_ticks(table, "time", unit), _dates(table, "date", None)
    days = duration_ticks(table, "date", None) if dates is None else dates
    return bool(np.ptp(days - times) < DAY and np.ptp(days) > 0)


def _dates(table: Table, column: str, unit: str | None) -> Array | None:
    form = table.layout.date_format
    if form == "serial":
        days = table.numbers(column)
        table.refuse(column, (days < 61) | (days > 2_958_465), "is not a spreadsheet's date. Correct it.")
        return serial_ticks(days)
    if form or not (table.cells[column].dtype.kind == "m" or _mostly(table, column, _NUMBER + r"\s*[A-Za-z]*")):
        return table.instants(column)
    if unit or not _mostly(table, column, _NUMBER) or has_units(table, column):
        return None
    numbers, named = table.numbers(column), table.unit(column)
    usual = float(np.median(numbers))
    if not named and re.fullmatch(COMPACT, f"{numbers.min():.0f}"):
        return table.with_cells(column, table.texts(column).str.removesuffix(".0")).instants(column)
    if not named and _SERIAL_DATES[0] <= usual < _SERIAL_DATES[1] and numbers.min() > _SERIAL_DATES[0] / 2:
        fix = 'If it is, give date_format = "serial". If not, name the unit in the header: `time (days)`.'
        if "date" not in table.headers[column]:
            table.refuse(column, numbers > 0, f"may be a spreadsheet's serial date. {fix}")
        return serial_ticks(numbers)
    # Without a unit, the size of a count since 1970 tells seconds from milliseconds and smaller units.
    scale = TICKS[named] if named else 1e6 / 1000 ** int(np.log10(np.clip(usual, 1e8, 1e19) / 1e8) // 3)
    if (scale > TICKS["second"] or usual * scale < 2 * _EARLIEST) if named else usual <= 1e8:
        return None
    if not pd.api.types.is_numeric_dtype(table.cells[column]):
        table.refuse(column, table.texts(column).str.fullmatch("[0-9][.,][0-9]{1,6}[eE][+]?[0-9]{2}"), ROUNDED)
    problem = "is too large for days, and is no count since 1970. Name its unit in the header, or give a `date_format`."
    outside = (numbers < _EARLIEST / scale) | (numbers > _LATEST / scale)
    if not named and _mostly(table, column, _TO_THE_HOUR):
        table.refuse(column, numbers > 0, 'may be a date and an hour. If so, give date_format = "%Y%m%d%H".')
    table.refuse(column, outside, problem if outside.mean() > 0.5 else _UNLIKE)
    return np.asarray(np.rint(numbers * scale).astype(np.int64))


def duration_ticks(table: Table, column: str, unit: str | None) -> Array:
    """Timedeltas, or numbers in the unit that the user or the header names, and else in days."""
    cells = table.cells[column]
    if pd.api.types.is_timedelta64_dtype(cells):
        table.refuse(column, cells.isna(), "is empty. Fill it in, or remove the row.")
        return np.asarray(cells.dt.as_unit("us").astype(np.int64))
    named = table.units[column] if unit else table.unit(column)
    if unit and named and unit != named:
        raise refusal("time_unit", unit, f"is not the unit of the header `{table.headers[column]}`. Remove it.")
    ticks = table.numbers(column) * TICKS[unit or named or "day"]
    if not (unit or named) and ticks.min() > _SERIAL_DATES[1] * DAY:
        table.refuse(column, ticks > 0, "is centuries, in days. Name its unit in the header, or give a `date_format`.")
    table.refuse(column, np.abs(ticks) > LAST_TICK, _UNLIKE)
    return np.asarray(np.rint(ticks).astype(np.int64))
