"""The forward pass for a task with too few examples to fill a vector: replicates go side by side instead.

Each lane then has losses of its own, so every neuron is computed, and a lost one is masked.
"""

import numpy as np

from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import Array, aligned_empty, full_like, load_tile, padded, store
from neurosim.engine.networks.forward import STEADY, Circuit, sum_all_inputs
from neurosim.laws.activations import activate

FEW_EXAMPLES = 12  # blocks are then whole tiles of replicates, on any processor


def pays(circuit: Circuit, examples: int) -> bool:
    """It does about five times the arithmetic of `forward` for an example, but wastes no lane."""
    return bool(8 * examples <= circuit.intact.shape[2])


@kernel
def _forward(
    circuit: Circuit,
    probes_alive: Array,
    bias: Array,
    wanted: Array,
    every: Array,
    sums: Array,
    values: Array,
    out: Array,
) -> None:
    """`probes_alive` and `bias` are [tile, unit, replicate], and `out` is [tile, probe, unit, example, replicate]."""
    tiles, probes, _, examples, tile = out.shape
    first_biased = len(values) - bias.shape[1]
    for part in range(tiles):
        survived = probes_alive[part]
        fewest = load_tile(survived, 0)
        for neuron in range(circuit.neurons):
            fewest = np.minimum(fewest, load_tile(survived, neuron * tile))
        for probe in range(probes):
            for example in range(examples):
                intact = circuit.intact[example // tile, :, example % tile]
                for stage in circuit.stages:
                    if stage.depth > STEADY:
                        sum_all_inputs(circuit, stage, every, values, sums)
                    for unit in range(stage.start, stage.start + stage.size):
                        value = full_like(fewest, intact[unit])
                        if stage.depth > STEADY:
                            shift = full_like(fewest, circuit.bias[0, unit])
                            shift = load_tile(bias[part], (unit - first_biased) * tile) if bias.size else shift
                            value = activate(stage.activation, load_tile(sums, unit * tile) + shift)
                        if stage.start < circuit.neurons:
                            value = np.where(load_tile(survived, unit * tile) > probe, value, 0)
                        store(values, unit * tile, value)
                for row in range(len(wanted)):
                    # With nothing lost, give the intact values themselves, so that the error is exactly 0.
                    unit, undamaged = wanted[row, 0], (fewest > probe) & (bias.size == 0)
                    value = np.where(undamaged, intact[unit], load_tile(values, unit * tile))
                    store(out[part, probe, row, example], 0, value)


def forward_across_replicates(
    circuit: Circuit, examples: int, probes_alive: Array, probes: int, bias: Array | None, wanted: Array
) -> Array:
    """As `forward`."""
    _, units, tile = circuit.intact.shape
    replicates, dtype = len(probes_alive), circuit.intact.dtype
    tiles = padded(replicates, tile) // tile

    def in_tiles(rows: Array) -> Array:
        cut = aligned_empty((tiles, rows.shape[1], tile), dtype)
        cut[...] = rows.take(np.arange(tiles * tile), axis=0, mode="clip").reshape(tiles, tile, -1).swapaxes(1, 2)
        return cut

    sums, values = aligned_empty((2, units, tile), dtype)
    biases = aligned_empty((tiles, 0, tile), dtype) if bias is None else in_tiles(bias)
    found = aligned_empty((tiles, probes, len(wanted), examples, tile), dtype)
    _forward(circuit, in_tiles(probes_alive), biases, wanted, np.arange(units, dtype=np.uint32), sums, values, found)
    out = aligned_empty((tiles, tile, probes, len(wanted), examples), dtype)
    out[...] = np.moveaxis(found, -1, 1)
    return out.reshape(-1, *out.shape[2:])[:replicates]
