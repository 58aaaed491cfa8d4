"""The days on which a course is open. Day d runs from time d to time d + 1, in days."""

from dataclasses import dataclass

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.io.durations import DAY

NEVER = 2**63 - 1


@dataclass(frozen=True)
class Calendar:
    """A course runs from `start` to `until`. Its *sittings* are at the time of day at which it started."""

    start: int
    until: int
    skipped_days: frozenset[int]
    skipped_weekdays: frozenset[int]

    def _is_skipped(self, day: int) -> bool:
        return day in self.skipped_days or day % 7 in self.skipped_weekdays

    def opening(self, tick: int) -> int:
        """This tick if the course is open then, and else the next sitting. A break lasts until a sitting ends it."""
        closed = self._is_skipped(tick // DAY) or self._is_skipped(self.last_sitting(tick) // DAY)
        return self.sitting(tick) if closed else tick

    def sitting(self, tick: int) -> int:
        """The first sitting on an open day, from this tick on."""
        tick += (self.start - tick) % DAY
        while self._is_skipped(tick // DAY):
            tick += DAY
        return tick

    def last_sitting(self, tick: int) -> int:
        """The latest sitting up to this tick, held or skipped."""
        return tick - (tick - self.start) % DAY

    def closing(self, tick: int, horizon: int) -> int:
        """How far the course stays open from an open tick, at most to `horizon`."""
        tomorrow = tick // DAY + 1
        breaks = [tomorrow + (weekday - tomorrow) % 7 for weekday in self.skipped_weekdays]
        breaks += [day for day in self.skipped_days if day >= tomorrow]
        return min(horizon, self.until, *(day * DAY - 1 for day in breaks))

    def sittings(self, count: int) -> Array:
        """The first so many."""
        found = [self.sitting(self.start)]
        while len(found) < count:
            found.append(self.sitting(found[-1] + DAY))
        return np.array(found)
