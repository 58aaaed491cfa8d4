"""What a check may look at: one schedule's summary, and the exact retention that the scenario implies."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.description.schedules import Sessions
from neurosim.engine.exact import ExactRetention
from neurosim.engine.plan import Plan
from neurosim.theory.allowances import mean_allowance, variance_allowance

_MOST_TERMS = 10**9
_MOST_VALUES = 2 * 10**7
_TERMS_AT_ONCE = 2**18


class NotApplicable(Exception):
    """A hypothesis of the claim does not hold for this run. The message says which."""


@dataclass(frozen=True)
class Comparison:
    """At each probe: what was seen, what the claim expects, and how far it may stray."""

    metric: str
    observed: Array
    relation: Literal["=", "<=", ">="]
    expected: Array
    allowed: Array
    checked: Array | slice = field(default_factory=lambda: slice(None))
    """Which probes the claim speaks of."""
    possible: tuple[float, float] = (-np.inf, np.inf)
    """The least and the most that any run of this network could show."""

    @property
    def can_fail(self) -> Array:
        """Whether something possible lies outside the allowance."""
        below, above = self.expected - self.allowed > self.possible[0], self.expected + self.allowed < self.possible[1]
        return np.asarray({"=": below | above, "<=": above, ">=": below}[self.relation])

    @property
    def strain(self) -> Array:
        """The share of the allowance that is used up. It is negative on the right side of a bound."""
        gap = self.observed - self.expected
        excess = {"=": np.abs(gap), "<=": gap, ">=": -gap}[self.relation]
        with np.errstate(over="ignore"):
            return np.asarray(excess / np.maximum(self.allowed, np.finfo(float).tiny ** 0.5))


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

    @property
    def is_deterministic(self) -> bool:
        return self.plan.model.dynamics.mode == "deterministic"

    def measured(self, metric: str, figure: str = "mean") -> Array:
        if metric not in self._rows:
            raise NotApplicable(f'"{metric}" is not among probes.metrics')
        return np.asarray(self.summary[figure].to_numpy()[self._rows[metric]], np.float64)

    @cached_property
    def _rows(self) -> dict[Hashable, Array]:
        return {metric: np.asarray(rows) for metric, rows in self.summary.groupby("metric").indices.items()}

    def some_probes(self, most: int) -> Array:
        """The positions of evenly spread probes, for a claim that would cost as much as the run to test at all."""
        count = len(self.plan.probes)
        return np.linspace(0, count - 1, min(most, count)).round().astype(np.intp)

    @cached_property
    def sessions(self) -> Sessions:
        """Those up to the last probe."""
        timetable = self.plan.timetables[self.schedule]
        if self.plan.model.past:
            raise NotApplicable("the items start from a history of passes and fails")
        if not isinstance(timetable, Sessions):
            raise NotApplicable("the times of the sessions are random, or differ by item")
        return Sessions(timetable.items, timetable.ticks[timetable.ticks <= self.plan.probes[-1]])

    @cached_property
    def retention(self) -> tuple[Array, Array]:
        """The exact p(t) as [probe, class], and each neuron's class. Neurons of a class have one S and fire alike."""
        model, sessions, probes = self.plan.model, self.sessions.ticks, self.plan.probes
        law, initial = model.dynamics.law, model.dynamics.initial
        if len(sessions) and not law.relearns and (len(model.layers) > 1 or model.learns):
            raise NotApplicable("under recall practice, who fires depends on the losses below")
        fired = np.broadcast_to(model.firing_pattern(self.sessions.items) if len(sessions) else 0, initial.shape)
        stability_class, stabilities = pd.factorize(initial.T.ravel())
        classes, codes = pd.factorize(fired.T.ravel().astype(np.int64) * len(stabilities) + stability_class)
        terms = len(codes) * (1 + len(sessions) if law.gain else 1)
        if terms * (len(sessions) + len(probes)) > _MOST_TERMS or len(codes) * len(probes) > _MOST_VALUES:
            raise NotApplicable("the exact p(t) is too large a sum")
        exact = ExactRetention(law, stabilities[codes % len(stabilities)], intact=not model.starts_blank)
        return np.vstack(list(_follow(exact, sessions, codes // len(stabilities), probes))), classes


def _follow(exact: ExactRetention, sessions: Array, fired: Array, probes: Array) -> Iterator[Array]:
    for held, between in enumerate(np.split(probes, probes.searchsorted(sessions))):
        if held:
            exact.practise(sessions[held - 1], fired)
        step = max(1, _TERMS_AT_ONCE // exact.mass.size)
        for first in range(0, len(between), step):
            yield exact.at(between[first : first + step, None])


@dataclass(frozen=True)
class IndependentSum:
    """A metric that is a sum of independent terms, none further than `step` from its mean, within `possible`."""

    metric: str
    mean: Array
    variance: Array
    fourth_moment: Array
    step: float
    possible: tuple[float, float]
    rounding: Array | float

    @property
    def span(self) -> float:
        return self.possible[1] - self.possible[0]

    def compare_mean(self, evidence: Evidence) -> Comparison:
        allowed = mean_allowance(self.variance, self.step, evidence.n, evidence.risk) + self.rounding
        return Comparison(self.metric, evidence.measured(self.metric), "=", self.mean, allowed, possible=self.possible)

    def compare_variance(self, evidence: Evidence) -> Comparison:
        """The observed figure is the mean squared distance from the exact mean."""
        n, sd = evidence.n, evidence.measured(self.metric, "sd")
        if n < 2:
            raise NotApplicable("one replicate has no variance")
        observed = sd**2 * (n - 1) / n + (evidence.measured(self.metric) - self.mean) ** 2
        allowed = variance_allowance(self.variance, self.fourth_moment, self.step, self.span, n, evidence.risk)
        rounding = self.rounding * (2 * np.sqrt(self.variance + allowed) + self.rounding)
        return Comparison(self.metric, observed, "=", self.variance, allowed + rounding, possible=(0, self.span**2))
