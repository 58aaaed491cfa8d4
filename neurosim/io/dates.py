"""Dates as people write them, in a column or as an argument. All dates of a column have one format."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neurosim.compiled.vectors import Array
from neurosim.errors import refusal
from neurosim.io.durations import DAY, TICKS

Refuse = Callable[[Any, str], None]
"""Raises the problem for the first row that is flagged, if any is."""

COMPACT = r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[T_ ]?([0-2]\d)([0-5]\d)([0-5]\d)?)?"
_NOT_A_DATE = "is not a date. Write it like 2024-03-30 or 2024-03-30T10:00+01:00."
_NO_ZONE = "has no zone that is known by that name alone. Write an offset such as +01:00."
_PARTS = (
    r"(?i)^(?P<day>.*?)(?:[\pZT,_]+(?:at )?(?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:[.,]\d+)?))?"
    r"\pZ?(?P<half>[ap]\.?m\b\.?)?(?P<zone>.*?)(?P<year> \d{4})?)?$"
)
_FORMATS = (
    "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d",
    "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%y %b %d",
    "%Y %m", "%m %Y", "%b %Y",
)  # fmt: skip
_WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_WEEKDAY = rf"\b({'|'.join(_WEEKDAYS)})(?:s|r|rs|day|sday|nesday|rsday|urday)?\b"
_MONTH = "january|february|march|april|june|july|august|september|sept|october|november|december"
_ZONES = {  # hours ahead of UTC. CST and IST each stand for several zones.
    "": 0, "z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3,
    "msk": 3, "hkt": 8, "sgt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13,
    "edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8,
}  # fmt: skip


def read_dates(cells: "pd.Series[Any]", refuse: Refuse, date_format: str | None = None, note: str = "") -> Array:
    """Microseconds since 1970. A time without a zone is in the one that the `note` names, or else in UTC."""
    usual = np.nan_to_num(_hours_ahead(note))
    if re.fullmatch(r"[ci]st|[a-z]{4,}/[a-z_]{4,}", note):
        raise refusal("the zone in the header", note, _NO_ZONE)
    if pd.api.types.is_datetime64_any_dtype(cells) and not usual:
        refuse(cells.isna(), _NOT_A_DATE)
        return _ticks(cells)
    cells = cells.astype(str).fillna("")
    if date_format and not re.search("%[Yy]", str(date_format)):
        raise refusal("date_format", date_format, 'should be "serial", or codes with a year such as "%d/%m/%Y".')
    if date_format and re.search("%[HI]", date_format):
        refuse((moments := _parsed(cells, date_format)).isna(), f"is not a date of the form {date_format}.")
        return np.asarray(_ticks(moments) - round(usual * TICKS["hour"] * ("%z" not in date_format.lower())))
    texts = pa.array(cells, pa.large_string())
    for zone in () if date_format or usual else ("UTC", None):
        with suppress(pa.ArrowInvalid):  # ISO 8601 is the usual case, and Arrow is quick at it but slow to give up
            texts[:100].cast(pa.timestamp("us", zone))
            return np.asarray(texts.cast(pa.timestamp("us", zone)).cast(pa.int64()))
    if not date_format and re.match(COMPACT, cells.iloc[0]):
        texts = pc.replace_substring_regex(texts, f"^{COMPACT}", r"\1-\2-\3 \4:\5:\6")
        texts = pc.replace_substring_regex(texts, " ::$|:$", "")
    texts = pc.replace_substring_regex(texts, r"(?i)(\pZ\d\d?)(\pZ?[ap]\.?m\b)", r"\1:00\2")  # 10 AM
    parts = pa.table({"parts": pc.extract_regex(texts, _PARTS)}).flatten().to_pandas().fillna("")
    day, hour, minute, second, half, zone, year = (column for _, column in parts.items())
    codes, days = pd.factorize(day + year)
    midnights = _midnights(pd.Series(days), lambda bad, problem: refuse(np.asarray(bad)[codes], problem), date_format)
    hours, minutes, seconds = (
        _each(part, lambda text: float(text.replace(",", ".") or 0)) for part in (hour, minute, second)
    )
    noon = _each(half, lambda text: {"a": 0, "p": 12}.get(text[:1].lower(), np.nan))
    refuse((hours > np.where(np.isnan(noon), 23, 12)) | (minutes > 59) | (seconds >= 61), _NOT_A_DATE)
    offsets = _each(zone, lambda name: _hours_ahead(name) if name else usual)
    refuse(np.isnan(offsets), _NO_ZONE)
    hours = np.where(np.isnan(noon), hours, hours % 12 + noon) - offsets
    return np.asarray(midnights[codes] + np.rint((hours * 3600 + minutes * 60 + seconds) * 1e6).astype(np.int64))


def _each(texts: "pd.Series[str]", meaning: Callable[[str], float]) -> Array:
    codes, distinct = pd.factorize(texts)
    return np.array([meaning(text) for text in distinct], np.float64)[codes]


def _ticks(moments: "pd.Series[Any]") -> Array:
    return np.asarray(pd.to_datetime(moments, utc=True).dt.as_unit("us").astype(np.int64))


def _parsed(texts: "pd.Series[str]", form: str) -> "pd.Series[Any]":
    try:
        return pd.to_datetime(texts.mask(texts.isin(["now", "today"])), format=form, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise refusal("date_format", form, f"{error}. Write it like %d/%m/%Y %H:%M.") from None


def _hours_ahead(zone: str) -> float:
    zone = zone.strip().lower().replace("−", "-")
    if offset := re.fullmatch(r"(?:utc|gmt)? ?([-+])([01]?\d):?([0-5]\d)?(?: ?[(\[a-z].*)?", zone):
        return int(offset[1] + "1") * (int(offset[2]) + int(offset[3] or 0) / 60)
    return _ZONES.get(zone.strip("()"), np.nan)


def _midnights(days: "pd.Series[str]", refuse: Refuse, date_format: str | None) -> Array:
    """Days without a time, by the one format that fits them all."""
    if date_format:
        refuse((moments := _parsed(days, date_format)).isna(), f"is not a date of the form {date_format}.")
        return _ticks(moments)
    days = days.str.lower()
    weekday = days.str.extract(_WEEKDAY)[0].map({name: number for number, name in enumerate(_WEEKDAYS)})
    days = days.str.replace(rf"{_WEEKDAY}|(?<=\d)(st|nd|rd|th)\b|\bof\b", "", regex=True).str.strip(" ,.()日")
    words = days.str.replace(_MONTH, lambda name: name[0][:3], regex=True).str.findall(r"\d+|[a-z]+").str.join(" ")
    readings = {form: _parsed(words, form) for form in _FORMATS}
    refuse(pd.DataFrame(readings).isna().all(axis=1), _NOT_A_DATE)
    fits = {
        form: found.notna() & (weekday.isna() | (found.dt.day_of_week == weekday)) for form, found in readings.items()
    }
    refuse(~pd.DataFrame(fits).any(axis=1), "is not on that day of the week. Correct it.")
    marks = days.str.replace(r"[\w\s,]", "", regex=True).str[:1].where(~words.str.contains("[a-z]"), "")
    likeliest = max(fits, key=lambda form: fits[form].sum())
    problem = "is not written like the other dates, which may have the day or the month first. Write all as 2024-03-30."
    refuse(~fits[likeliest] | (marks != marks[0]), problem)
    readings = {form: found for form, found in readings.items() if fits[form].all()}
    if marks[0] == "." and any(form.startswith("%d") for form in readings):  # nobody writes 03.30.2024
        readings = {form: found for form, found in readings.items() if not form.startswith("%m")}
    # The year is usually last. Its days, taken for years, would scatter 15/03/24 and 16/03/24 over a longer time.
    spans = {form: np.ptp(_ticks(found)) - ("%b %y" in form) for form, found in readings.items()}
    first, *others = (found for form, found in readings.items() if form[1] != "y" or spans[form] == min(spans.values()))
    for other in others:
        row = int(np.argmax(first != other))
        both = f"{first.iloc[row]:%Y-%m-%d} or {other.iloc[row]:%Y-%m-%d}"
        order = "the day or the month" if first.dt.year.equals(other.dt.year) else "the year or the day"
        fix = 'Write dates as 2024-03-30, or give a table\'s `date_format`, such as "%d/%m/%Y".'
        refuse(first != other, f"may have {order} first, so it is ambiguous: {both}. {fix}")
    return _ticks(first)


def serial_ticks(days: Array) -> Array:
    """A spreadsheet's serial dates, which count days from 30 December 1899, to the millisecond."""
    return np.asarray(np.rint((days - 25_569) * (DAY // 1000)).astype(np.int64) * TICKS["millisecond"])


def is_today(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() in ("today", "now")


def is_date(value: object) -> bool:
    """Whether it is meant as a date, and not as a duration."""
    if isinstance(value, date) or is_today(value):
        return True
    if re.fullmatch(rf"(\d\d?\w* )?({_WEEKDAY}|({_MONTH}|may))( \d\d?[a-z]*)?", str(value).lower()):
        return True  # "Friday" and "1 March" lack a year, and are refused with the form of a date
    return not isinstance(value, timedelta) and any(str(value).count(mark) > 1 for mark in "-/. ")


def date_tick(key: str, moment: object) -> int:
    """Microseconds since 1970, in UTC. "today" is the present moment."""

    def refuse(bad: Any, problem: str) -> None:
        if bad.any():
            raise refusal(key, moment, problem)

    given = datetime.now(UTC) if is_today(moment) else moment.strip() if isinstance(moment, str) else moment
    return int(read_dates(pd.Series([given]), refuse)[0])


def midnight_tick(key: str, day: object) -> int:
    """The tick at which a day begins. "today" is the user's local date."""
    if (tick := date_tick(key, date.today() if is_today(day) else day)) % DAY:
        raise refusal(key, day, "should be a day with no time, such as 2027-03-30.")
    return tick
