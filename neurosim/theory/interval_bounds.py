"""Bounds on a network with weights that hold however much it has forgotten, on every example of its task.

A *gate* is a number between 0 and 1 that forgetting moves: a neuron's retention or mask, or the factor or mask of a
compensated bias. Arrays over gates list the neurons, and then the biases of every stage.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.networks.weighted import WeightedModel
from neurosim.laws.activations import EXP, SIGMOID, STEP, activate
from neurosim.theory.retention import NotApplicable

_STEEP = 1e100  # the slope of a step; finite, so that 0 times it is 0


class Limits(NamedTuple):
    """For each unit of a stage."""

    passed_on: Array  # [2, unit]: the least and the most that it passes on
    size: Array  # of σ(⟨w,x⟩ + b)
    weighted_sum: Array  # the size of ⟨w,x⟩
    slope: Array  # of σ, over the range of its argument
    steady: bool  # whether that argument never moves


class IntervalBounds:
    """Interval arithmetic, which every activation allows since none ever falls."""

    def __init__(self, model: WeightedModel) -> None:
        self.model, self.stages = model, model.network.stages
        self.eps = float(np.finfo(model.network.dtype).eps)
        fading = np.isfinite(model.dynamics.initial[0])
        self.fades = [
            fading[units] if stage.forgets else np.zeros(stage.size, bool)
            for stage, units in zip(self.stages, model.units, strict=True)
        ]
        """For each stage, which units can be forgotten."""
        self.followed_layers = [stage.layer - stage.forgets if model.compensates else 0 for stage in self.stages]
        """For each stage, how many layers its biases follow."""

    def decays(self, index: int) -> set[str]:
        """The parameters of a stage that forgetting moves."""
        return self.model.decays[self.stages[index].layer - 1] if self.fades[index].any() else set()

    def gates(self, of_neurons: Sequence[Array], of_biases: Sequence[Array]) -> Array:
        """From two arrays for each stage to one over the gates."""
        return np.concatenate([*(of_neurons[index] for index in self.model.neuron_stages), *of_biases])

    @cached_property
    def limits(self) -> list[Limits]:
        found: list[Limits] = []
        fading = (stage.layer for stage, fades in zip(self.stages, self.fades, strict=True) if fades.any())
        lowest_fading = min(fading, default=np.inf)
        with np.errstate(all="ignore"):
            for index, followed in enumerate(self.followed_layers):
                found.append(self._limits(index, found, followed >= lowest_fading))
        if not all(np.abs(limits.passed_on).max() < _STEEP for limits in found):
            raise NotApplicable("the bounds on the network's values overflow")
        return found

    def _limits(self, index: int, below: list[Limits], follows: bool) -> Limits:
        stage, values, decays = self.stages[index], self.model.values, self.decays(index)
        blocks = list(stage.blocks(self.stages))
        steady = all(below[source].steady and not self.decays(source) for source in stage.sources)
        if steady:
            total = sum(values[source] @ weights for source, weights in blocks) if blocks else values[index]
            weighted_sum = np.array([np.min(total, 0), np.max(total, 0)], np.float64)
        else:
            middle = sum(below[source].passed_on.mean(0) @ weights for source, weights in blocks)
            radius = sum(np.ptp(below[source].passed_on, axis=0) / 2 @ np.abs(weights) for source, weights in blocks)
            weighted_sum = np.array([middle - radius, middle + radius])
        bias = np.array([stage.b, stage.b], np.float64)
        argument = _down_to_zero(weighted_sum, "w" in decays) + _down_to_zero(bias, follows or "b" in decays)
        steady = steady and not follows and decays <= {"a"}
        value = np.array([values[index].min(0), values[index].max(0)], np.float64)
        value = value if steady else activate(stage.activation, argument)
        steepest = {SIGMOID: 0.25, STEP: _STEEP}.get(stage.activation, 1.0)
        slope = value[1] if stage.activation == EXP else np.full(stage.size, steepest)
        passed_on = _down_to_zero(value, self.fades[index] & ("a" in decays))
        return Limits(passed_on, np.abs(value).max(0), np.abs(weighted_sum).max(0), slope, steady)

    @property
    def span(self) -> float:
        """How far apart an output's values can be."""
        return float(np.ptp(self.limits[-1].passed_on, axis=0).max())

    @property
    def outputs(self) -> tuple[float, float]:
        """The least and the most that the mean of the outputs can be."""
        least, most = self.limits[-1].passed_on.mean(1)
        return least, most

    def gains(self, through_neurons: bool) -> list[Array]:
        """For each stage, the most that an output moves for each 1 that a unit's value does."""
        gains = [np.zeros(stage.size) for stage in self.stages]
        gains[-1] += 1
        for index, stage in reversed(list(enumerate(self.stages))):
            if through_neurons or not stage.forgets:
                own = np.minimum(gains[index] * self.limits[index].slope, _STEEP)
                for source, weights in stage.blocks(self.stages):
                    gains[source] += np.abs(weights).max(1) if stage is self.stages[-1] else np.abs(weights) @ own
        return gains

    @cached_property
    def sensitivities(self) -> Array:
        """The most that an output moves for each 1 that a gate does."""
        neurons, biases = [], []
        for index, (limits, gain) in enumerate(zip(self.limits, self.gains(through_neurons=True), strict=True)):
            bias = limits.slope * np.abs(self.stages[index].b)
            moved = {"a": limits.size, "w": limits.slope * limits.weighted_sum, "b": bias}
            neurons.append(gain * self.fades[index] * sum(moved[name] for name in sorted(self.decays(index))))
            biases.append(gain * bias * bool(self.followed_layers[index]))
        sensitivities = self.gates(neurons, biases)
        # A mask is either on or off, so it cannot do more than cross the whole range.
        return sensitivities if self.model.dynamics.scales else np.minimum(sensitivities, self.span)

    @cached_property
    def rounding(self) -> float:
        """How far rounding may move an output."""
        return self._rounding([limits.size for limits in self.limits])

    @cached_property
    def intact_rounding(self) -> float:
        """The same for the intact network, whose values are known."""
        return self._rounding([np.abs(values).max(0).astype(np.float64) for values in self.model.values])

    def _rounding(self, sizes: list[Array]) -> float:
        """A sum is rounded at the size of its terms, however much they cancel. Units' errors add in squares."""
        squares: list[Array] = []
        for stage, size in zip(self.stages, sizes, strict=True):
            blocks = [(source, np.abs(weights, dtype=np.float64)) for source, weights in stage.blocks(self.stages)]
            terms = np.abs(stage.b) + sum(sizes[source] @ weights for source, weights in blocks)
            own = (self.relative_rounding(len(stage.w)) * terms) ** 2
            slope = size if stage.activation == EXP else float(stage.activation != STEP)
            carried = sum(squares[source] @ weights**2 for source, weights in blocks)
            squares.append((own + carried) * slope**2 + (8 * self.eps * size) ** 2)
        return float(np.sqrt(squares[-1].max()))

    def relative_rounding(self, terms: float) -> float:
        return self.eps * (32 + terms / 4)


def _down_to_zero(interval: Array, shrinks: Array | bool) -> Array:
    """The interval of a value that may be multiplied by anything from 0 to 1."""
    return np.where(shrinks, [np.minimum(interval[0], 0), np.maximum(interval[1], 0)], interval)
