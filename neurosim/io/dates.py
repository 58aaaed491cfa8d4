"""Dates, where an argument takes one in place of a duration."""

from datetime import UTC, date, datetime, timedelta

import pandas as pd

from neurosim.errors import refusal
from neurosim.io.durations import DAY
from neurosim.io.tables import Table


def is_today(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() in ("today", "now")


def is_date(value: object) -> bool:
    """Whether it is meant for one, and not for a duration."""
    if isinstance(value, date) or is_today(value):
        return True
    return not isinstance(value, timedelta) and any(str(value).count(mark) > 1 for mark in "-/. ")


def date_tick(key: str, moment: object) -> int:
    """Microseconds since 1970, in UTC. "today" is the present moment."""
    cells = pd.DataFrame({key: [datetime.now(UTC) if is_today(moment) else moment]})
    return int(Table("", cells).instants(key)[0])


def midnight_tick(key: str, day: object) -> int:
    """That of a day in the calendar. "today" is the one on the user's own."""
    if (tick := date_tick(key, date.today() if is_today(day) else day)) % DAY:
        raise refusal(key, day, "should be a day with no time, such as 2027-03-30.")
    return tick
