"""Practice schedules: the `[schedules.NAME]` tables of a scenario, and the timetables that they come to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.errors import refusal
from neurosim.io.columns import PRACTICES, Practice
from neurosim.io.durations import LAST_TICK, TICKS, Duration, exact_ticks, multiples, ticks
from neurosim.laws.law import STUDY
from neurosim.scenario.items import Items
from neurosim.scenario.settings import Code, Count, ItemName, Key, Number, Settings, Some, checked, python_object
from neurosim.scenario.tables.probes import MOST_TIMES

Practices = Some[Practice]
EACH_PRACTICE = "'study', 'recall' or 'review', or a list with one for each session."


@dataclass(frozen=True)
class Timetable:
    """A schedule as the engine takes it, in ticks. `items` flags those that it practises."""

    items: Array

    def kinds(self) -> list[int]:
        """The kinds of practice that it is known to hold."""
        own = vars(self)
        return list(np.unique(own["practices"] if "practices" in own else own["practice"]).tolist())


@dataclass(frozen=True)
class Sessions(Timetable):
    """Practices at known ticks, in order, and the kind of each."""

    ticks: Array
    practices: Array


@dataclass(frozen=True)
class Arrivals(Timetable):
    """Practices at the ticks of a Poisson process, which differ from one replicate to the next."""

    start: int
    until: int
    mean_gap: float
    practice: int


@dataclass(frozen=True)
class Script(Timetable):
    """Practices that the user's SimPy process holds."""

    place: str
    function: Code
    practice: int
    batch: bool


@dataclass(frozen=True)
class Frame:
    """What a schedule needs to know of the scenario around it."""

    place: str
    unit: str
    items: Items
    horizon: int | None  # the last probe; None while a scenario is only being checked
    date: str | None = None  # of time 0
    has_history: bool = False
    practice: int = STUDY  # of a session whose schedule does not say

    def ticks(self, key: str, duration: object) -> int:
        return checked(f"{self.place}.{key}", duration, ticks, self.unit)

    def positions(self, key: str, names: Iterable[object]) -> list[int]:
        return [checked(f"{self.place}.{key}", name, self.items.position) for name in names]

    def python_object(self, key: str, given: Code | str) -> Code:
        return cast(Code, given) if self.horizon is None else python_object(f"{self.place}.{key}", given)

    def practices(self, given: Sequence[Practice] | None, sessions: int) -> Array:
        """The kind of each session, from one for all or a list with one for each."""
        if given and len(given) not in (1, sessions):
            problem = f"lists {len(given):,} kinds for {sessions:,} sessions. Give one for each, or one for all."
            raise self.refuse("practice", list(given), problem)
        return np.full(sessions, [PRACTICES.index(name) for name in given] if given else self.practice, np.int8)

    def one_practice(self, given: Practice | None) -> int:
        return PRACTICES.index(given) if given else self.practice

    def refuse(self, key: str, value: object, problem: str) -> Exception:
        return refusal(f"{self.place}.{key}", value, problem)


class BaseSchedule(Settings):
    """The base of every kind of schedule."""

    def timetable(self, frame: Frame) -> Timetable:
        raise NotImplementedError

    def named_items(self) -> Sequence[int | str]:
        return ()

    def check(self, place: str, unit: str) -> None:
        """Refuse what is wrong whatever the network."""
        self.timetable(Frame(place, unit, Items(self.named_items() or [0]), horizon=None))


class ForItems(BaseSchedule):
    items: Some[ItemName] | None = Key(None, "a list of the items to practise. Without it, all are.")

    def named_items(self) -> Sequence[int | str]:
        return self.items or ()

    def _chosen(self, frame: Frame) -> Array:
        return checked(f"{frame.place}.items", self.items, frame.items.choose)


class _Series(ForItems):
    sessions: Count = Key(..., "the number of sessions.", ge=1, le=MOST_TIMES)
    start: Duration = Key(0.0, "the time of the first session.")
    practice: Practices | None = Key(None, EACH_PRACTICE)

    def _sessions(self, frame: Frame, offsets: Array) -> Sessions:
        ticks = frame.ticks("start", self.start) + offsets
        return Sessions(self._chosen(frame), ticks, frame.practices(self.practice, self.sessions))

    def _require_in_time(self, frame: Frame, length: float, *gaps: str) -> None:
        if not frame.ticks("start", self.start) + length <= LAST_TICK:
            given = " and ".join(f"{key} = {getattr(self, key)!r}" for key in gaps)
            problem = f"with {given}, the last would come after 100,000 years. Give fewer, or shorter gaps."
            raise frame.refuse("sessions", self.sessions, problem)


class _Even(_Series):
    kind: str
    gap: Duration

    def timetable(self, frame: Frame) -> Timetable:
        gap = checked(f"{frame.place}.gap", self.gap, exact_ticks, frame.unit)
        self._require_in_time(frame, float(gap) * (self.sessions - 1), "gap")
        return self._sessions(frame, multiples(gap, self.sessions))


class Massed(_Even):
    """Sessions back to back: cramming.

    >>> Massed(sessions=5, gap="15 min").start
    0.0
    """

    kind: Literal["massed"] = "massed"
    gap: Duration = Key(0.0, "the time from one session to the next.")


class Uniform(_Even):
    """Sessions at equal gaps.

    >>> Uniform(sessions=5, gap="1 week").kind
    'uniform'
    """

    kind: Literal["uniform"] = "uniform"
    gap: Duration = Key(..., "the time from one session to the next.")


class Expanding(_Series):
    """Sessions whose gaps grow by a factor: 0, 1, 3, 7, 15 for `first` 1 and `factor` 2.

    >>> Expanding(sessions=5, first=1).factor
    2.0
    """

    kind: Literal["expanding"] = "expanding"
    first: Duration = Key(..., "the gap after the first session.")
    factor: Number = Key(2.0, "the ratio of each gap to the one before.", gt=0)

    def timetable(self, frame: Frame) -> Timetable:
        with np.errstate(all="ignore"):
            offsets = np.cumsum([0, *frame.ticks("first", self.first) * self.factor ** np.arange(self.sessions - 1)])
        self._require_in_time(frame, offsets[-1], "first", "factor")
        return self._sessions(frame, np.rint(offsets).astype(np.int64))


class Poisson(ForItems):
    """Sessions at random times. Traces, which start blank, are also studied at `start`.

    >>> Poisson(rate=0.5, until=30).start
    0.0
    """

    kind: Literal["poisson"] = "poisson"
    rate: Number = Key(..., "the mean number of sessions in one `time_unit`.", gt=0)
    start: Duration = Key(0.0, "the time from which sessions arrive.")
    until: Duration | None = Key(None, "the time at which they stop. Without it, they go on.")
    practice: Practice | None = Key(None, "'study', 'recall' or 'review', for all its sessions.")

    def timetable(self, frame: Frame) -> Timetable:
        start = frame.ticks("start", self.start)
        until = LAST_TICK if self.until is None else frame.ticks("until", self.until)
        mean_gap = TICKS[frame.unit] / self.rate
        if until <= start:
            raise frame.refuse("until", self.until, "leaves no time for sessions. Give a time after `start`.")
        if mean_gap < 1000 or (min(until, frame.horizon or 0) - start) / mean_gap > MOST_TIMES:
            problem = f"too high. Keep to one session a millisecond, and {MOST_TIMES:,} up to the last probe."
            raise frame.refuse("rate", self.rate, problem)
        return Arrivals(self._chosen(frame), start, until, mean_gap, frame.one_practice(self.practice))


class Process(BaseSchedule):
    """Your own SimPy process: a generator function that gets each replicate's `Learner`.

    >>> def until_known(learner):
    ...     while learner.measure("recall") < 0.9:
    ...         learner.practice()
    ...         yield learner.env.timeout("1 day")
    >>> Process(process=until_known).kind
    'process'
    """

    kind: Literal["process"] = "process"
    process: Code | str = Key(..., "a Python generator function that takes a `Learner`.")
    batch: bool = Key(False, "whether it takes a `Batch` of many replicates instead, which is far faster.")
    practice: Practice | None = Key(None, "the kind of a session for which the process names none.")

    def timetable(self, frame: Frame) -> Timetable:
        function = frame.python_object("process", self.process)
        return Script(frame.items.choose(None), frame.place, function, frame.one_practice(self.practice), self.batch)
