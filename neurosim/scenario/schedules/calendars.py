"""The days on which a course is open. Day d runs from time d to time d + 1, in days."""

from dataclasses import dataclass

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.io.durations import DAY

NEVER = 2**63 - 1
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def weekday_number(name: str) -> int:
    """From 0 for Monday. The name may be cut to two letters or more."""
    start = name.strip().lower().rstrip(".")
    if len(found := [number for number, day in enumerate(_WEEKDAYS) if day.startswith(start)]) != 1 or len(start) < 2:
        raise ValueError('is not a day of the week. Give a name such as "Sat", or a number from 0 to 6.')
    return found[0]


@dataclass(frozen=True)
class Calendar:
    """A course runs from `start` to `until`. Its *sittings* are at the time of day at which it started."""

    start: int
    until: int
    skipped_days: frozenset[int]
    skipped_weekdays: frozenset[int]
    into_week: int = 0
    """The ticks from the start of weekday 0 to time 0."""

    def _is_skipped(self, tick: int) -> bool:
        return tick // DAY in self.skipped_days or (tick + self.into_week) // DAY % 7 in self.skipped_weekdays

    def opening(self, tick: int) -> int:
        """This tick if the course is open then, and else the next sitting. A break lasts until a sitting ends it."""
        closed = self._is_skipped(tick) or self._is_skipped(self.last_sitting(tick))
        return self.sitting(tick) if closed else tick

    def sitting(self, tick: int) -> int:
        """The first sitting on an open day, from this tick on."""
        tick += (self.start - tick) % DAY
        while self._is_skipped(tick):
            tick += DAY
        return tick

    def last_sitting(self, tick: int) -> int:
        """The latest sitting up to this tick, held or skipped."""
        return tick - (tick - self.start) % DAY

    def closing(self, tick: int, horizon: int) -> int:
        """How far the course stays open from an open tick, at most to `horizon`."""
        breaks = [tick + (weekday * DAY - self.into_week - tick) % (7 * DAY) for weekday in self.skipped_weekdays]
        breaks += [day * DAY for day in self.skipped_days if day * DAY > tick]
        return min(horizon, self.until, *(start - 1 for start in breaks))

    def sittings(self, count: int) -> Array:
        """The first so many."""
        found = [self.sitting(self.start)]
        while len(found) < count:
            found.append(self.sitting(found[-1] + DAY))
        return np.array(found)
