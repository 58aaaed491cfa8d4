"""What a check may look at: one schedule's summary, and the exact retention that the scenario implies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.plan import Plan
from neurosim.engine.vesicles import VesicleModel
from neurosim.errors import InputError
from neurosim.theory.retention import NotApplicable, assume, known_sessions

_MOST_TERMS = 10**9
_ROUNDING = 1e-8


class Comparison(NamedTuple):
    """At each probe: what was seen, what the claim expects, and how far it may stray."""

    metric: str
    observed: Array
    relation: Literal["=", "<=", ">="]
    expected: Array
    allowed: Array
    checked: Array | slice = slice(None)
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

    def measured(self, metric: str, figure: str = "mean") -> Array:
        assume(metric in self.figures, f'"{metric}" is not among probes.metrics')
        return self.figures[metric][figure]

    @cached_property
    def sessions(self) -> Array:
        """The ticks at which anything is practised, up to the last probe."""
        ticks = known_sessions(self.plan, self.schedule).ticks
        return np.unique(ticks[ticks <= self.plan.probes[-1]])

    @cached_property
    def retention(self) -> tuple[Array, Array]:
        return self.exact()


class IndependentSum(NamedTuple):
    """A metric that is a sum of independent terms, none further than `step` from its mean, within `possible`."""

    metric: str
    mean: Array
    variance: Array
    fourth_moment: Array
    step: float
    possible: tuple[float, float]
    rounding: Array | float


@dataclass(frozen=True)
class VesicleEvidence(Evidence):
    model: VesicleModel

    @cached_property
    def independent_sum(self) -> IndependentSum:
        """`recall`: a layer's count is Bin(N, p̃), and p̃ is applied once for each layer."""
        vesicles, width, p = self.model.vesicles, self.model.stack.width, self.retention[0][:, 0]
        too_large = "the exact law of so many sampled vesicles is too large a sum"
        assume(vesicles.wiring != "sampled" or width * (width * vesicles.depth + 30 * len(p)) <= _MOST_TERMS, too_large)
        try:
            # Depth magnifies rounding near the tipping point, so the law is also taken just to either side.
            means, variances = vesicles.moments(np.minimum(np.outer([1 - _ROUNDING, 1, 1 + _ROUNDING], p), 1))
        except InputError:
            raise NotApplicable(too_large) from None
        step, rounding = 1 / self.model.independent_parts("all", "recall"), np.ptp(means, axis=0) + _ROUNDING
        fourth_moment = variances[1] * (3 * variances[1] + step**2)  # at most
        return IndependentSum("recall", means[1], variances[1], fourth_moment, step, (0, 1), rounding)
