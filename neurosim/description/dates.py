"""Dates, where an argument takes one in place of a duration."""

from datetime import date, timedelta

import pandas as pd

from neurosim.description.tables import read_table
from neurosim.errors import InputError, refusal


def is_date(value: object) -> bool:
    """Whether it is meant for one, and not for a duration."""
    return isinstance(value, date) or (
        not isinstance(value, timedelta) and any(str(value).count(mark) > 1 for mark in "-/. ")
    )


def date_tick(key: str, moment: object) -> int:
    """Microseconds since 1970, in UTC."""
    try:
        return int(read_table(pd.DataFrame({key: [moment]})).instants(key)[0])
    except InputError:
        raise refusal(key, moment, "is not a date. Write it like 2024-03-30 or 2024-03-30T10:00+01:00.") from None
