"""The arguments of `optimize`, as durations or dates, turned into a window to search."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import pandas as pd

from neurosim.errors import refusal, require_count
from neurosim.io.dates import COMPACT, is_date, midnight_tick
from neurosim.io.durations import DAY, TICKS, Duration, ticks
from neurosim.planning.search import Window
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.settings import checked

MOST_SESSIONS = 100
_LAST_DATE = 2_932_896 * DAY  # 31 December 9999


@dataclass(frozen=True)
class Term:
    """The time up to an exam, in ticks."""

    window: Window
    exam: int
    origin: int | None
    """Time 0 in microseconds since 1970, if it has a date."""

    def dates(self, times: Iterable[int]) -> list[pd.Timestamp] | None:
        return None if self.origin is None else [pd.Timestamp(self.origin + time, unit="us") for time in times]


def is_dated(moment: object, unit: str) -> bool:
    """20270304 is a date, unless it counts a unit so short that it may be meant."""
    return is_date(moment) or (TICKS[unit] >= TICKS["hour"] and bool(re.fullmatch(COMPACT, str(moment))))


def term_of(
    scenario: Scenario, sessions: int, exam: object, lead: Duration, min_gap: Duration, start: object, after: object
) -> Term:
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
    )
    limits = f"before the exam at {exam}, with lead = {lead} and min_gap = {min_gap}"
    if window.first > window.last:
        raise refusal("after", given, f"leaves no room for a session {limits}. Give earlier ones, or shorten those.")
    if window.slack < 0:
        room = (window.last - window.first) // gap + 1
        raise refusal("sessions", sessions, f"only {room} fit {limits}. Give fewer, or shorten those.")
    if origin is not None and not (window.first % DAY or window.last % DAY or window.gap % DAY):
        window = replace(window, grain=DAY)
    return Term(window, early + exam_tick, None if origin is None else origin - early)
