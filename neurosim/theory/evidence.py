"""What a check may look at: one schedule's summary, and the exact retention that the scenario implies."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.description.schedules import Sessions
from neurosim.engine.exact import ExactRetention
from neurosim.engine.plan import Plan

_MOST_TERMS = 10**9


class NotApplicable(Exception):
    """A hypothesis of the claim does not hold for this run. The message says which."""


@dataclass(frozen=True)
class Comparison:
    """At each probe: what was seen, what the claim expects, and how far apart they may be."""

    observed: Array
    expected: Array
    allowed: Array


@dataclass(frozen=True)
class Evidence:
    plan: Plan
    schedule: str
    summary: pd.DataFrame
    risk: float
    """The chance of a false alarm that one check may spend at one probe."""

    @property
    def n(self) -> int:
        return int(self.summary["n"].iloc[0])

    def measured(self, metric: str, figure: str = "mean") -> Array:
        rows = self.summary[self.summary["metric"] == metric]
        if rows.empty:
            raise NotApplicable(f'"{metric}" is not among probes.metrics')
        return rows[figure].to_numpy()

    @cached_property
    def retention(self) -> tuple[Array, Array]:
        """The exact p(t) as [probe, class], and each neuron's class. Neurons of a class have one S and fire alike."""
        model, timetable = self.plan.model, self.plan.timetables[self.schedule]
        law, initial = model.dynamics.law, model.dynamics.initial
        if not isinstance(timetable, Sessions):
            raise NotApplicable("the times of the sessions are random")
        sessions = timetable.ticks[timetable.ticks <= self.plan.probes[-1]]
        if len(sessions) and not law.relearns and len(model.layers) > 1:
            raise NotApplicable("under recall practice, who fires depends on the losses below")
        fired = np.broadcast_to(model.firing_pattern(timetable.items), initial.shape)
        stability_class, stabilities = pd.factorize(initial.T.ravel())
        classes, codes = pd.factorize(fired.T.ravel().astype(np.int64) * len(stabilities) + stability_class)
        cohorts = len(sessions) if law.gain else 1
        if len(codes) * max(cohorts, 1) * (len(sessions) + len(self.plan.probes)) > _MOST_TERMS:
            raise NotApplicable(f"the exact sum has more than {_MOST_TERMS:,} terms")
        exact = ExactRetention(law, stabilities[codes % len(stabilities)], intact=not model.starts_blank)
        return np.array(list(_follow(exact, sessions, codes // len(stabilities), self.plan.probes))), classes

    def sum_over_classes(self, values: Array) -> Array:
        """Add up a number for each neuron within each class."""
        return np.bincount(self.retention[1], values)


def _follow(exact: ExactRetention, sessions: Array, fired: Array, probes: Array) -> Iterator[Array]:
    held = 0
    for probe in probes:
        while held < len(sessions) and sessions[held] <= probe:
            exact.practise(sessions[held], fired)
            held += 1
        yield exact.at(probe)
