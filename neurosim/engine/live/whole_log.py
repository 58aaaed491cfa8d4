"""What lets a selection of an event log's rows be held against the log that it came from."""

from typing import Any, Self

import pandas as pd


class WholeLog(str):
    """Goes in `DataFrame.attrs`, which pandas hands on to selections. To a file or a pickle it is only a short text."""

    events: pd.DataFrame

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def remembered(events: pd.DataFrame) -> pd.DataFrame:
    whole = WholeLog("neurosim event log")
    whole.events = events.copy(deep=False)
    events.attrs["source"] = whole
    return events
