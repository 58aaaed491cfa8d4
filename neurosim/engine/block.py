"""A block of replicates on one clock. Its schedule and its probes are SimPy processes."""

from collections.abc import Callable, Generator
from typing import TypeAlias

import numpy as np
from simpy import Event

from neurosim.compiled.draws import exponentials, stream
from neurosim.compiled.vectors import Array
from neurosim.description.durations import LAST_TICK
from neurosim.description.schedules import Arrivals, Sessions
from neurosim.engine.clock import Clock, Rank
from neurosim.engine.memory import Scores
from neurosim.engine.plan import Plan

Process: TypeAlias = Generator[Event, None, None]


class Block:
    """Events are kept fat: one reads every probe up to the next practice, or practises up to the next probe."""

    def __init__(self, plan: Plan, schedule: str, replicates: range) -> None:
        self.plan, self.replicates = plan, replicates
        self.clock = Clock(plan.unit)
        self.memory = plan.model.start(replicates)
        self.window = self.memory.window
        self.scores: Scores = {
            (level, metric): np.empty((len(replicates), len(plan.probes), len(plan.groups(level))))
            for level, metrics in plan.metrics.items()
            for metric in metrics
        }
        self.probed = 0
        timetable = plan.timetables[schedule]
        self.clock.process(self._arrivals(timetable) if isinstance(timetable, Arrivals) else self._sessions(timetable))
        self.clock.process(self._probes())

    def run(self, cancelled: Callable[[], bool] = bool) -> Scores:
        """Step the clock through the last probe."""
        while self.probed < len(self.plan.probes) and not cancelled():
            self.clock.step()
        return self.scores

    def practise(self, now: Array | int, items: Array) -> None:
        self.memory.practise(now, items)

    def _probes(self) -> Process:
        probes = self.plan.probes
        while (first := self.probed) < len(probes):
            yield self.clock.at(int(probes[first]), Rank.PROBE)
            last = max(first + 1, min(first + self.window, int(probes.searchsorted(self.clock.next_tick))))
            self.memory.read(probes[first:last], {key: out[:, first:last] for key, out in self.scores.items()})
            self.probed = last

    def _sessions(self, sessions: Sessions) -> Process:
        for tick in sessions.ticks.tolist():
            yield self.clock.at(tick, Rank.PRACTICE)
            self.practise(tick, sessions.items)

    def _arrivals(self, arrivals: Arrivals) -> Process:
        """Each event gives one session to every replicate that has one due by the next probe, at its own time."""
        key, replicates = stream(self.plan.model.dynamics.seed, "arrivals"), np.array(self.replicates)[:, None]
        due, held = np.full(replicates.shape, arrivals.start), np.zeros(replicates.shape, np.int64)

        def advance(who: Array) -> None:
            gaps = exponentials(key, replicates, 0, held).astype(np.float64) * arrivals.mean_gap
            due[who] += np.rint(np.minimum(gaps, LAST_TICK + 1e9)).astype(np.int64)[who]
            held[who] += 1

        if not self.plan.model.starts_blank:
            advance(held == 0)
        while (tick := int(due.min())) <= arrivals.until:
            yield self.clock.at(tick, Rank.PRACTICE)
            next_probe = self.plan.probes[min(self.probed, len(self.plan.probes) - 1)]
            who = due <= min(max(tick, next_probe), arrivals.until)
            self.practise(np.where(who, due, tick), who & arrivals.items)
            advance(who)


def simulate(plan: Plan, schedule: str, replicates: range, cancelled: Callable[[], bool] = bool) -> Scores:
    """The metrics of some replicates at every probe."""
    if plan.is_random(schedule):
        return Block(plan, schedule, replicates).run(cancelled)
    first = Block(plan, schedule, replicates[:1]).run(cancelled)
    return {key: np.repeat(values, len(replicates), axis=0) for key, values in first.items()}
