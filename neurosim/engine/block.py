"""A block of replicates on one clock. Its probes are a SimPy process, and so is whatever practises it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.clock import Clock, Process, Rank
from neurosim.engine.model import Scores
from neurosim.engine.plan import Plan
from neurosim.engine.reading import Reading


class Block:
    """One event reads every probe up to the next session, or holds every session up to the next probe."""

    def __init__(self, plan: Plan, replicates: range) -> None:
        self.plan, self.replicates = plan, replicates
        self.clock = Clock(plan.unit)
        self.memory = plan.model.start(replicates)
        self.scores: Scores = {
            (level, metric): np.empty((len(replicates), len(plan.probes), len(plan.groups(level))))
            for level, metrics in plan.metrics.items()
            for metric in metrics
        }
        self.probed = 0
        self.clock.process(self._probes())

    def practise(self, now: Array | int, items: Array, practice: int) -> None:
        self.session(partial(self.memory.practise, now, items, practice))

    def session(self, practice: Callable[[], None]) -> None:
        """Every practice goes through here, so that a live block can watch."""
        practice()

    def horizon(self) -> int:
        """How far an event may run ahead of the clock: up to the next probe."""
        return max(self.clock.tick, int(self.plan.probes[min(self.probed, len(self.plan.probes) - 1)]))

    def window(self) -> int:
        """How many probes an event may read."""
        return self.memory.window()

    def read(self, probes: Array, scores: Scores) -> None:
        """Fill `scores` with the metrics at these ticks, between which nothing happens but losses."""
        own = {key[1]: out for key, out in scores.items() if key[1] in self.plan.own_metrics}
        if len(own) < len(scores):
            self.memory.read(probes, {key: out for key, out in scores.items() if key[1] not in own})
        for place, tick in enumerate(probes.tolist() if own else ()):
            reading = Reading(self.memory, self.replicates, tick)
            for name, out in own.items():
                out[:, place, 0] = reading._measure(name, self.plan.own_metrics[name])

    def _probes(self) -> Process:
        probes = self.plan.probes
        while (first := self.probed) < len(probes):
            yield self.clock.at(int(probes[first]), Rank.PROBE)
            last = max(first + 1, min(first + self.window(), int(probes.searchsorted(self.clock.next_tick))))
            self.read(probes[first:last], {key: out[:, first:last] for key, out in self.scores.items()})
            self.probed = last
