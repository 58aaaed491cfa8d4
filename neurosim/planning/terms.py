"""The arguments of `optimize`, as durations or dates, turned into a window to search."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import refusal, require_count
from neurosim.io.dates import COMPACT, is_date, midnight_tick
from neurosim.io.durations import DAY, TICKS, Duration, ticks
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.settings import checked

MOST_SESSIONS = 100
_LAST_DATE = 2_932_896 * DAY  # 31 December 9999


@dataclass(frozen=True)
class Window:
    """So many sessions from `start` to `last`, after the `fixed` ones and at least `gap` apart."""

    sessions: int
    last: int
    gap: int
    unit: int
    """Ticks in the scenario's time unit, to which times are rounded."""
    start: int
    fixed: tuple[int, ...]
    exam: int
    origin: int | None
    """Time 0 in microseconds since 1970, if it has a date."""
    grain: int = 1
    """Every time is a multiple of this, as `first`, `last` and `gap` are."""

    @property
    def first(self) -> int:
        return max(self.start, self.fixed[-1] + self.gap) if self.fixed else self.start

    @property
    def slack(self) -> int:
        return self.last - self.first - (self.sessions - 1) * self.gap

    @property
    def packed(self) -> Array:
        return self.first + np.arange(self.sessions) * self.gap

    @property
    def massed(self) -> Array:
        """As late and as close together as the limits allow."""
        return self.packed + self.slack

    @property
    def uniform(self) -> Array:
        """Even gaps up to `last`, the one from the last fixed session too if `start` allows."""
        first = self.fixed[-1] + (self.last - self.fixed[-1]) / self.sessions if self.fixed else 0
        return self.fit(np.linspace(self.last, max(first, self.start), self.sessions)[::-1])

    def whole(self, times: Array) -> Array:
        """With the fixed sessions in front."""
        fixed = np.broadcast_to(np.array(self.fixed, np.int64), (*times.shape[:-1], len(self.fixed)))
        return np.concatenate([fixed, times], axis=-1)

    def fit(self, times: Array) -> Array:
        """Valid times near these, in multiples of `grain`."""
        delays = np.clip(np.rint(times / self.grain).astype(np.int64) * self.grain - self.packed, 0, self.slack)
        return np.asarray(self.packed + np.maximum.accumulate(delays, axis=-1))

    def shared_out(self, parts: Array) -> Array:
        """The times that leave slack before, between and after the sessions in these proportions."""
        shares = np.cumsum(parts + 1e-300, axis=-1)
        return np.asarray(self.packed + self.slack * (shares[..., :-1] / shares[..., -1:]))

    def dates(self, times: Iterable[int]) -> list[pd.Timestamp] | None:
        return None if self.origin is None else [pd.Timestamp(self.origin + time, unit="us") for time in times]

    def bounds(self, times: Array) -> tuple[str, ...]:
        gaps = np.diff([*self.fixed[-1:], *times])
        touched = {"start": times[0] == self.start, "lead": times[-1] == self.last, "min_gap": self.gap in gaps}
        return tuple(name for name, touches in touched.items() if touches)


def is_dated(moment: object, unit: str) -> bool:
    """20270304 is a date, unless it counts a unit so short that it may be meant."""
    return is_date(moment) or (TICKS[unit] >= TICKS["hour"] and bool(re.fullmatch(COMPACT, str(moment))))


def window_of(
    scenario: Scenario, sessions: int, exam: object, lead: Duration, min_gap: Duration, start: object, after: object
) -> Window:
    """Durations count from `start`. Time 0 is that too, unless a fixed session has an earlier date."""
    require_count("sessions", sessions, 1, MOST_SESSIONS)
    unit, origin = scenario.time_unit, None if start is None else midnight_tick("start", start)

    def since_start(key: str, moment: object) -> int:
        if not is_dated(moment, unit):
            return checked(key, moment, ticks, unit)
        if origin is None:
            raise refusal(key, moment, "is a date. Give `start` too: the first day on which a session may be.")
        return midnight_tick(key, moment) - origin

    given = list(after) if isinstance(after, Iterable) and not isinstance(after, str) else [after] * (after is not None)
    if len(given) > MOST_SESSIONS:
        raise refusal("after", given, f"has too many sessions. Give at most {MOST_SESSIONS}.")
    fixed, exam_tick = sorted(since_start("after", moment) for moment in given), since_start("exam", exam)
    if is_dated(exam, unit) and exam_tick <= 0:
        raise refusal("exam", exam, f"should come after start = {start}.")
    lead_ticks, gap = checked("lead", lead, ticks, unit), checked("min_gap", min_gap, ticks, unit)
    if origin is not None and origin + exam_tick > _LAST_DATE:
        raise refusal("exam", exam, "lies beyond the year 9999. Give an earlier one, or a date such as 2027-03-30.")
    if lead_ticks > exam_tick:
        raise refusal("lead", lead, f"leaves no time before the exam at {exam}. Give a shorter one.")
    early = -min([0, *fixed])
    if early and getattr(scenario.network, "history", None):
        raise refusal("after", given, f"begins before start = {start}. Put past sessions in network.history.")
    window = Window(
        sessions=int(sessions),
        last=early + exam_tick - lead_ticks,
        gap=gap if sessions + len(fixed) > 1 else 0,
        unit=TICKS[unit],
        start=early,
        fixed=tuple(early + tick for tick in fixed),
        exam=early + exam_tick,
        origin=None if origin is None else origin - early,
    )
    limits = f"before the exam at {exam}, with lead = {lead} and min_gap = {min_gap}"
    if window.first > window.last:
        raise refusal("after", given, f"leaves no room for a session {limits}. Give earlier ones, or shorten those.")
    if window.slack < 0:
        room = (window.last - window.first) // gap + 1
        raise refusal("sessions", sessions, f"only {room} fit {limits}. Give fewer, or shorten those.")
    in_days = origin is not None and not (window.first % DAY or window.last % DAY or window.gap % DAY)
    return replace(window, grain=DAY) if in_days else window
