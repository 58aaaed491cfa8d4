"""What the checks of a network with weights share: its gates over time, and how far its metrics may stray."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.networks.weighted import WeightedModel
from neurosim.laws.activations import ACTIVATIONS, RELU
from neurosim.theory.concentration import DRAW_ROUNDING, mean_allowance, sample_allowance
from neurosim.theory.evidence import Evidence, IndependentSum
from neurosim.theory.interval_bounds import IntervalBounds
from neurosim.theory.retention import NotApplicable, assume

SIZES = ("output", "error", "max_error")
"""The metrics that move no further than the largest change in an output."""
_ALIKE = 1e-12
_SAME = 2e-15  # for neurons, which may cancel one another and so magnify any difference


@dataclass(frozen=True)
class NetworkEvidence(Evidence):
    model: WeightedModel
    bounds: IntervalBounds

    def assume_no_noise(self) -> None:
        assume(not self.model.noise, "there is noise, which never fades")

    def assume_one_layer(self) -> None:
        assume(len(self.model.layers) == 1, f"the network has {len(self.model.layers)} layers of neurons, not one")

    @cached_property
    def followed(self) -> Array:
        """The factor of a bias that follows the lowest 0, 1, 2 and so on layers, as [probe, layers]."""
        p, classes = self.retention
        layers = zip(np.split(classes, np.cumsum(self.model.layers)[:-1]), self.model.decays, strict=True)
        kept = [
            (p @ np.bincount(own, minlength=p.shape[1]) / len(own)) ** (2 if {"a", "w"} <= decays else 1)
            for own, decays in layers
        ]
        return np.cumprod([np.ones(len(p)), *kept], axis=0).T

    @cached_property
    def gates(self) -> Array:
        """The mean of each class of gates, as [probe, class]."""
        return np.hstack([self.retention[0], self.followed])

    def by_class(self, values: Array) -> Array:
        """Add up a number for each gate within each class."""
        p, classes = self.retention
        followed = np.repeat(self.bounds.followed_layers, [stage.size for stage in self.bounds.stages])
        return np.bincount(np.concatenate([classes, p.shape[1] + followed]), values, self.gates.shape[1])

    def common_retention(self, index: int) -> Array:
        """The one φ(t) of a stage's neurons."""
        p, classes = self.retention
        own = p[:, np.unique(classes[self.model.units[index]])]
        if not _alike(own, own[:, :1], _SAME):
            raise NotApplicable(f"the neurons of layer {self.bounds.stages[index].layer} do not all forget alike")
        return own[:, 0]

    @cached_property
    def factors(self) -> list[Array]:
        """For each stage, the one number that scales what it passes on, if each mask is replaced by its mean."""
        self.assume_no_noise()
        stages, one = self.bounds.stages, np.ones(len(self.plan.probes))
        factors: list[Array] = []
        for index, stage in enumerate(stages):
            p, decays = self.common_retention(index) if stage.forgets else one, self.bounds.decays(index)
            a, w, b = (p if name in decays else one for name in "awb")
            place = f"layer {stage.layer}" if stage.forgets else "the read-out"
            paths = [w * factors[source] for source, weights in stage.blocks(stages) if weights.any()]
            bias = [b * self.followed[:, self.bounds.followed_layers[index]]] if stage.b.any() else []
            factor = [*paths, *bias, one][0]
            if not all(_alike(path, factor) for path in paths):
                raise NotApplicable(f"the paths into {place} have lost different shares of their signal")
            if stage.forgets and stage.activation != RELU and any((part < 1).any() for part in (factor, *bias)):
                raise NotApplicable(f"{place} is {ACTIVATIONS[stage.activation]}, not ReLU")
            if bias and not _alike(bias[0], factor):
                hint = "" if self.model.compensates or not _alike(w, b) else ": compensate_bias is off"
                raise NotApplicable(f"the biases of {place} do not shrink with its input{hint}")
            factors.append(a * factor)
        return factors

    @cached_property
    def sizes(self) -> list[str]:
        """Those of `SIZES` that were measured."""
        if not (found := [metric for metric in SIZES if metric in self.figures]):
            raise NotApplicable('none of "output", "error" and "max_error" is among probes.metrics')
        return found

    @cached_property
    def targets(self) -> Array:
        return self.model.targets.values[:, : len(self.model.values[0])].T.astype(np.float64)

    def score(self, metric: str, outputs: Array | float) -> float:
        """What a metric would be for these outputs, as [example, output]."""
        if metric == "output":
            return float(np.mean(outputs, dtype=np.float64))
        misses = np.abs(outputs - self.targets)
        return float(misses.max() if metric == "max_error" else np.sqrt(np.mean(misses**2)))

    def intact(self, metric: str) -> float:
        return self.score(metric, self.model.values[-1])

    def rounding(self, metric: str, of_outputs: Array | float, size: Array | float) -> Array:
        """At each probe, that of a metric of outputs which are this large and have this rounding themselves."""
        size = size + (0 if metric == "output" else np.abs(self.targets).max())
        underflow = np.full(len(self.plan.probes), float(np.finfo(self.model.network.dtype).tiny) ** 0.5)
        relative = self.bounds.relative_rounding(self.targets.size / 16) + _ALIKE * len(self.bounds.stages)
        return np.asarray(of_outputs + relative * size + underflow)

    def margin(self, metric: str) -> Array:
        """How far the measured mean of one of `SIZES` may be from the true one, in any network without noise."""
        bounds = self.bounds
        rounding = self.rounding(metric, bounds.rounding, bounds.limits[-1].size.max())
        if self.model.dynamics.scales:
            return rounding
        # Masks are independent and each has a bounded effect, so Bernstein's bound holds in Freedman's form. In a deep
        # network the sensitivities are loose, and the sample's own spread may give less.
        sensitivities, risk = bounds.sensitivities, self.risk / (2 * len(SIZES))
        variance = self.gates * (1 - self.gates) @ self.by_class(sensitivities**2)
        by_sensitivity = mean_allowance(variance, sensitivities.max(), self.n, risk)
        by_sample = sample_allowance(self.measured(metric, "sd"), bounds.span, self.n, risk)
        return np.asarray(np.minimum(by_sensitivity, by_sample) + rounding + DRAW_ROUNDING * sensitivities.sum())

    @cached_property
    def independent_sum(self) -> IndependentSum:
        """`output` of a shallow network: a constant, a term for each neuron and masked bias, and noise (Eq. 124)."""
        model, bounds, stages = self.model, self.bounds, self.bounds.stages
        self.assume_one_layer()
        self.measured("output")  # to refuse before the work
        reach = [np.zeros(stage.size) for stage in stages]  # how much each unit's value moves `output`
        reach[-1] += 1 / stages[-1].size
        for stage, own in zip(stages[::-1], reach[::-1], strict=True):
            for source, weights in stage.blocks(stages):
                reach[source] += weights @ own
        terms = bounds.gates(
            [own * values.mean(0, dtype=np.float64) for own, values in zip(reach, model.values, strict=True)],
            [reach[index] * stage.b * bounds.followed_layers[index] for index, stage in enumerate(stages)],
        )
        a, p = np.concatenate([reach[index] for index in model.neuron_stages]), self.gates
        spread, intact = p * (1 - p), self.intact("output")
        mean = intact - (1 - p) @ self.by_class(terms)
        variance = spread @ self.by_class(terms**2) + model.noise**2 * (a @ a)
        fourth_moment = 3 * variance**2 + spread * (1 - 6 * spread) @ self.by_class(terms**4)
        ends = intact - np.maximum(terms, 0).sum(), intact - np.minimum(terms, 0).sum()
        possible = (-np.inf, np.inf) if model.noise else ends
        size = bounds.limits[-1].size.max() + 10 * model.noise * np.abs(a).sum()
        rounding = self.rounding("output", bounds.rounding, size) + DRAW_ROUNDING * np.abs(terms).sum()
        return IndependentSum("output", mean, variance, fourth_moment, float(np.abs(terms).max()), possible, rounding)


def _alike(first: Array, second: Array, within: float = _ALIKE) -> bool:
    return bool((np.abs(first - second) <= within * second + 1e-290).all())
