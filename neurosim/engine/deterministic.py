"""The deterministic mode (sections 2.1 and 7.1): no neuron is lost, and each is scaled by its exact retention."""

from collections.abc import Iterator

import numpy as np

from neurosim.compiled.vectors import Array, aligned_empty
from neurosim.description.activations import activate
from neurosim.engine.weighted_memory import OUTPUT_BYTES, WeightedMemory


def packed(values: list[Array], units: list[slice], wanted: Array, replicates: int) -> Array:
    """From each stage's values as [replicate, example, unit], to the `wanted` units as `forward` gives them."""
    out = aligned_empty((replicates, 1, len(wanted), values[0].shape[-2]), values[0].dtype)
    for value, own in zip(values, units, strict=True):
        if (chosen := (own.start <= wanted[:, 0]) & (wanted[:, 0] < own.stop)).any():
            out[:, 0, chosen] = value.swapaxes(-1, -2)
    return out


class ScaledNetwork(WeightedMemory):
    """Every neuron takes part, so the forward pass is dense and BLAS serves it best."""

    def passes(self, presence: Array, probes: int, now: Array | int, wanted: Array) -> Iterator[tuple[slice, Array]]:
        model, dtype = self.model, self.model.network.dtype
        units, examples = model.circuit.bias.shape[1], len(model.values[0])
        bias = model.circuit.bias * self.compensation(now) if model.compensates else model.circuit.bias
        bias, retention = np.broadcast_to(bias.astype(dtype), (len(presence), units)), presence.astype(dtype)
        noise = self.noise(now) if model.noise else None
        step = max(1, OUTPUT_BYTES // (units * examples * dtype.itemsize))
        for first in range(0, len(presence), step):
            rows = slice(first, first + step)
            with np.errstate(all="ignore"):  # scoring reports an overflow
                values = self._values(retention[rows], bias[rows], None if noise is None else noise[rows])
            yield rows, packed(values, model.units, wanted, len(retention[rows]))

    def _values(self, retention: Array, bias: Array, noise: Array | None) -> list[Array]:
        """Each stage's values as [replicate, example, unit], without its own noise."""
        model = self.model
        values, sent = list(model.values), list(model.values)
        for index, (stage, own) in enumerate(zip(model.network.stages, model.units, strict=True)):
            decays, p = model.decays[stage.layer - 1] if stage.forgets else set(), retention[:, None, own]
            if decays - {"a"} or model.circuit.stages[index]["depth"] > 1:
                total = sum(sent[source] @ weights for source, weights in stage.blocks(model.network.stages))
                offset = bias[:, None, own] * p if "b" in decays else bias[:, None, own]
                values[index] = activate(stage.activation, (total * p if "w" in decays else total) + offset)
            outgoing = p if "a" in decays else 1
            sent[index] = values[index] = values[index] * p if "a" in decays else values[index]
            if noise is not None and stage.forgets:
                sent[index] = values[index] + outgoing * noise[:, None, own]
        return values
