"""The deterministic mode (sections 2.1 and 7.1): no neuron is lost, and each is scaled by its exact retention."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import Array, aligned_empty, load_tile, multiply_add, store
from neurosim.engine.model import Memory, Scores
from neurosim.engine.networks.forward import STEADY, Circuit, sum_all_inputs
from neurosim.engine.networks.weighted import WeightedMemory, WeightedModel
from neurosim.laws.activations import activate


class _Factors(NamedTuple):
    """For each replicate and unit: value = a·σ(w·sum + bias), and the stages above get value + noise."""

    a: Array
    w: Array
    bias: Array
    noise: Array


@kernel
def _forward(circuit: Circuit, factors: _Factors, wanted: Array, every: Array, work: Array, out: Array) -> None:
    """Here `circuit.intact` holds the sums of the steady units, before their biases."""
    sums, values, outputs, tile = work[0], work[1], work[2], work.shape[2]
    for first in range(0, out.shape[3], tile):
        for replicate in range(len(out)):
            a, w = factors.a[replicate], factors.w[replicate]
            bias, noise = factors.bias[replicate], factors.noise[replicate]
            for stage in circuit.stages:
                found = circuit.intact[first // tile]
                if stage.depth > STEADY:
                    found = sums
                    sum_all_inputs(circuit, stage, every, outputs, sums)
                for unit in range(stage.start, stage.start + stage.size):
                    total = multiply_add(w[unit], load_tile(found, unit * tile), bias[unit])
                    value = a[unit] * activate(stage.activation, total)
                    store(outputs, unit * tile, value + noise[unit])
                    store(values, unit * tile, value)
            for row in range(len(wanted)):
                store(out[replicate, 0, row], first, load_tile(values, wanted[row, 0] * tile))


class ScaledModel(WeightedModel):
    def _circuit_values(self) -> list[Array]:
        """For a stage whose inputs never change, its sums before the bias."""
        sums = list(self.values)
        for index, stage in enumerate(self.network.stages):
            if stage.sources and index not in self.changing:
                sums[index] = np.hstack([self.values[source] for source in stage.sources]) @ stage.w
        return sums

    def start(self, replicates: range) -> Memory:
        return ScaledNetwork(self, replicates)


class ScaledNetwork(WeightedMemory):
    def window(self) -> int:
        assert self.exact
        if len(self.replicates) > 1 or self.model.noise:
            return 1
        return min(self.exact.times_at_once(), self.model.affordable_probes(1))

    def read(self, probes: Array, scores: Scores) -> None:
        if len(probes) > 1:
            # The probes of one replicate are read as so many replicates, each at a time of its own.
            probes, scores = probes[None, :, None], {key: out.swapaxes(0, 1) for key, out in scores.items()}
        super().read(probes, scores)

    def passes(self, masks: Array, probes: int, now: Array | int, wanted: Array) -> Iterator[tuple[slice, Array]]:
        model, circuit = self.model, self.model.circuit
        tiles, units, tile = circuit.intact.shape
        scaled = np.ones((4, len(masks), units), model.network.dtype)
        *factors, drop = self.scaling(masks, now)
        scaled[:3, :, : circuit.neurons] = factors
        scaled[2] *= circuit.bias * self.compensation(now) if model.compensates else circuit.bias
        scaled[2, :, : circuit.neurons] -= drop
        scaled[3] = 0
        if model.noise:
            scaled[3, :, : circuit.neurons] = scaled[0, :, : circuit.neurons] * self.noise(now)
        every, work = np.arange(units, dtype=np.uint32), aligned_empty((3, units, tile), scaled.dtype)
        for rows in self.parts(len(masks), len(wanted)):
            some = _Factors(*scaled[:, rows])
            out = aligned_empty((len(some.a), 1, len(wanted), tiles * tile), scaled.dtype)
            _forward(circuit, some, wanted, every, work, out)
            yield rows, out
