"""What a check may look at: one schedule's summary, and the exact retention that the scenario implies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.plan import Plan
from neurosim.theory.concentration import mean_allowance, variance_allowance
from neurosim.theory.retention import NotApplicable, known_sessions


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
    def used_share(self) -> Array:
        """The share of the allowance that is used up. It is negative on the right side of a bound."""
        gap = self.observed - self.expected
        excess = {"=": np.abs(gap), "<=": gap, ">=": -gap}[self.relation]
        with np.errstate(over="ignore"):
            return np.asarray(excess / np.maximum(self.allowed, np.finfo(float).tiny ** 0.5))


@dataclass(frozen=True)
class Evidence:
    plan: Plan
    """That of the cell's family. Its own numbers show only in `retention`."""
    schedule: str
    n: int
    figures: Mapping[str, Mapping[str, Array]]
    """For each metric, its "mean" and "sd" at each probe."""
    risk: float
    """The chance of a false alarm that one check may spend at one probe."""
    exact: Callable[[], tuple[Array, Array]]

    @property
    def is_deterministic(self) -> bool:
        return self.plan.model.dynamics.scales

    def measured(self, metric: str, figure: str = "mean") -> Array:
        if metric not in self.figures:
            raise NotApplicable(f'"{metric}" is not among probes.metrics')
        return self.figures[metric][figure]

    def some_probes(self, most: int) -> Array:
        """The positions of evenly spread probes, for a claim that would cost as much as the run to test at all."""
        count = len(self.plan.probes)
        return np.linspace(0, count - 1, min(most, count)).round().astype(np.intp)

    @cached_property
    def sessions(self) -> Array:
        """The ticks at which anything is practised, up to the last probe."""
        ticks = known_sessions(self.plan, self.schedule).ticks
        return np.unique(ticks[ticks <= self.plan.probes[-1]])

    @cached_property
    def retention(self) -> tuple[Array, Array]:
        return self.exact()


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
