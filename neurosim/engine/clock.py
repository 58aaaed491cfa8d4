"""A SimPy environment that counts whole ticks and settles ties by rank."""

from collections.abc import Generator
from enum import IntEnum
from typing import Any, TypeAlias

import simpy
from simpy.events import NORMAL, Event, EventPriority, Timeout

from neurosim.errors import refusal
from neurosim.io.durations import LAST_TICK, TICKS, ticks
from neurosim.scenario.settings import checked

Process: TypeAlias = Generator[Event, None, None]


class Rank(IntEnum):
    """The order of events at one instant. SimPy's own priorities, 0 and 1, put users' events after the practices."""

    LOSS = -3
    LESION = -2
    PRACTICE = -1
    PROBE = 2
    PAUSE = 3


class Clock(simpy.Environment):
    """`now`, `timeout` and `run` speak the scenario's unit of time, and the queue underneath counts microseconds."""

    def __init__(self, unit: str) -> None:
        super().__init__()
        self.unit = unit

    @property
    def tick(self) -> int:
        return int(super().now)

    @property
    def next_tick(self) -> int:
        """When the next event is due, or past the end of time if there is none."""
        return int(min(super().peek(), LAST_TICK + 1))

    @property
    def now(self) -> float:
        return self.tick / TICKS[self.unit]

    def peek(self) -> float:
        return super().peek() / TICKS[self.unit]

    def at(self, tick: int, rank: Rank) -> Event:
        """An event that happens at exactly this tick."""
        event = Event(self)
        event._ok, event._value = True, None  # triggered from the start, like SimPy's own Timeout
        super().schedule(event, EventPriority(rank), tick - self.tick)
        return event

    def schedule(self, event: Event, priority: EventPriority = NORMAL, delay: float = 0) -> None:
        super().schedule(event, priority, checked("delay", delay, ticks, self.unit) if delay else 0)

    def timeout(self, delay: float | str = 0, value: Any = None) -> Timeout:
        """An event after `delay`: a number in the scenario's unit, or text such as "20 min"."""
        return Timeout(self, checked("delay", delay, ticks, self.unit) / TICKS[self.unit], value)

    def run(self, until: float | str | Event | None = None) -> Any:
        """As in SimPy, but everything that happens at the time `until` is included."""
        if until is None or isinstance(until, Event):
            return super().run(until)
        if (tick := checked("until", until, ticks, self.unit)) < self.tick:
            raise refusal("until", until, f"the clock is already at {self.now:g}. Give a later time.")
        return super().run(self.at(tick, Rank.PAUSE))
