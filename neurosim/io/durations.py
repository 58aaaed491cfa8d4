"""Durations as users write them, and as the clock counts them: in whole ticks of a microsecond."""

import math
import re
from datetime import timedelta
from fractions import Fraction
from functools import lru_cache
from numbers import Real
from typing import Annotated

import numpy as np
from pydantic import PlainValidator

from neurosim.compiled.vectors import Array
from neurosim.errors import suggest

_SECOND = 10**6
DAY = 86_400 * _SECOND
_YEAR = 1461 * DAY // 4
TICKS = {
    "microsecond": 1,
    "millisecond": 1000,
    "second": _SECOND,
    "minute": 60 * _SECOND,
    "hour": 3600 * _SECOND,
    "day": DAY,
    "week": 7 * DAY,
    "month": _YEAR // 12,
    "year": _YEAR,
}
_SHORT_NAMES = {
    "us": "microsecond", "ms": "millisecond", "msec": "millisecond", "s": "second", "sec": "second", "min": "minute",
    "h": "hour", "hr": "hour", "d": "day", "w": "week", "wk": "week", "mo": "month", "y": "year", "yr": "year",
}  # fmt: skip
LAST_TICK = 100_000 * _YEAR
"""The end of time. Twice this still fits in an int64."""

_AMOUNT_AND_UNIT = re.compile(r"\s*([-+]?(?:inf(?:inity)?|nan|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))\s*([a-z]*)\s*")


@lru_cache(64)
def known_unit(text: str) -> str | None:
    """The full name of a unit, from its short or plural form."""
    names = (_SHORT_NAMES.get(form, form) for form in (text.lower(), text.lower().removesuffix("s")))
    return next((name for name in names if name in TICKS), None)


def unit_name(text: str) -> str:
    if (name := known_unit(text)) is None:
        raise ValueError(f"{text!r} is not a unit of time. {suggest(text, TICKS)}")
    return name


def _split(duration: object) -> tuple[float, str | None]:
    if isinstance(duration, np.timedelta64):
        return float(duration.astype("timedelta64[us]") / np.timedelta64(1, "us")), "microsecond"
    if isinstance(duration, timedelta):
        return duration / timedelta(microseconds=1), "microsecond"
    if isinstance(duration, Real) and not isinstance(duration, bool):
        try:
            return float(duration), None
        except OverflowError:
            raise ValueError("is too large for a duration. Give a smaller number.") from None
    if isinstance(duration, str) and (parts := _AMOUNT_AND_UNIT.fullmatch(duration.lower())):
        return float(parts[1]), unit_name(parts[2]) if parts[2] else None
    if isinstance(duration, str) and "," in duration:
        raise ValueError("is not a duration. Write decimals with a point, and a list in brackets: [0, 1.5, 7].")
    raise ValueError('is not a duration. Write a number, or a number and a unit, such as "20 min" or "1.5 years".')


def exact_ticks(duration: object, unit: str) -> Fraction:
    """A time or an interval in ticks, before rounding. `unit` is that of a bare number."""
    amount, own_unit = _split(duration)
    scale = TICKS[own_unit or unit]
    if not 0 <= amount * scale <= LAST_TICK:
        raise ValueError("is not a time. Give one from 0 to 100,000 years.")
    return _exactly(amount, scale)


@lru_cache(1024)
def _exactly(amount: float, scale: int) -> Fraction:
    return Fraction(repr(amount)) * scale  # the decimal that was typed, not its binary neighbour


def ticks(duration: object, unit: str) -> int:
    """A time or an interval, to the nearest tick."""
    return round(exact_ticks(duration, unit))


def multiples(gap: Fraction, count: int) -> Array:
    """0, gap, 2·gap and so on, each rounded on its own so that no error builds up."""
    steps = np.arange(count)
    return np.asarray(steps * int(gap) + np.rint(steps * float(gap % 1)).astype(np.int64))


def lifespan_ticks(duration: object, unit: str) -> float:
    """A stability or a half-life in ticks, which may be infinite."""
    amount, own_unit = _split(duration)
    span = amount * TICKS[own_unit or unit]
    if not span >= 0.5:
        raise ValueError('is not a positive duration. Give at least a microsecond, or "inf" never to forget.')
    return span if math.isinf(span) else float(round(span))


def as_written(duration: object) -> float | str:
    amount, unit = _split(duration)
    if unit is None:
        return amount
    return duration if isinstance(duration, str) else f"{amount:.0f} {unit}s"


Duration = Annotated[float | str, PlainValidator(as_written)]
"""A number in the scenario's `time_unit`, text such as "20 min", or a timedelta. Its range is checked later."""
