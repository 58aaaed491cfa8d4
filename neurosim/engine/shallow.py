"""The forward pass of a shallow network with few outputs, which is a plain sum over the neurons that are left.

Each neuron's share of the outputs is known in advance. It goes into the bucket of the last probe that the neuron
survives, and a running sum over the buckets gives every probe: no sorting, and no branch to mispredict.
"""

from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import (
    WIDTH,
    Array,
    aligned_empty,
    aligned_zeros,
    full_like,
    load,
    multiply_add,
    padded,
    store,
)
from neurosim.description.network import Network

_MOST_OUTPUTS = 3  # with more, `forward` gains by reusing each neuron's values
_MOST_COLUMNS = 256  # unless the examples are too few to fill its tiles
_ABREAST = 4  # replicates that share each load of a neuron


class Shares(NamedTuple):
    """Columns are [output, example], flattened, padded and cut into slabs of one vector."""

    neurons: Array  # [slab, neuron, column]
    rest: Array  # [slab, 2, column]: the outputs with no neuron, and with all of them
    shape: tuple[int, int]


def shares_of(network: Network, values: list[Array]) -> Shares | None:
    """None unless the network is one layer of neurons and a read-out that this pass suits."""
    examples, outputs = values[-1].shape
    if len(network.stages) != 3 or not network.stages[1].forgets or network.stages[2].sources != (1,):
        return None
    if outputs > _MOST_OUTPUTS and outputs * examples > _MOST_COLUMNS:
        return None
    read_out, slabs = network.stages[2], padded(outputs * examples) // WIDTH

    def in_slabs(rows: Array) -> Array:
        flat = np.zeros((len(rows), slabs * WIDTH), network.dtype)
        flat[:, : outputs * examples] = rows.reshape(len(rows), -1)
        cut = aligned_empty((slabs, len(rows), WIDTH), network.dtype)
        cut[...] = flat.reshape(len(rows), slabs, WIDTH).transpose(1, 0, 2)
        return cut

    rest = np.stack([np.broadcast_to(read_out.b[:, None], (outputs, examples)), values[-1].T])
    return Shares(in_slabs(read_out.w[:, :, None] * values[1].T[:, None]), in_slabs(rest), (outputs, examples))


@kernel
def _add_up(shares: Shares, survivals: Array, fewest: Array, buckets: Array, out: Array) -> None:
    replicates, probes, _ = out.shape
    for slab in range(len(shares.neurons)):
        rows, bare, intact = shares.neurons[slab], load(shares.rest[slab, 0], 0), load(shares.rest[slab, 1], 0)
        for first in range(0, replicates, _ABREAST):
            for neuron in range(len(rows)):
                share = load(rows[neuron], 0)
                for step in range(_ABREAST):
                    at = survivals[min(first + step, replicates - 1), neuron] * WIDTH
                    store(buckets[step], at, load(buckets[step], at) + share)
            for step in range(_ABREAST):
                replicate, running = min(first + step, replicates - 1), bare
                intact_for = fewest[replicate]
                for probe in range(probes - 1, -1, -1):
                    running += load(buckets[step, probe + 1], 0)
                    store(buckets[step, probe + 1], 0, full_like(running, 0))
                    # With nothing lost, give the intact values themselves, so that the error is exactly 0.
                    store(out[replicate, probe], slab * WIDTH, intact if probe < intact_for else running)


@kernel
def _add_up_once(shares: Shares, survivals: Array, fewest: Array, out: Array) -> None:
    """For one probe the sums fit in registers."""
    last = len(out) - 1
    for slab in range(len(shares.neurons)):
        rows, bare, intact = shares.neurons[slab], load(shares.rest[slab, 0], 0), load(shares.rest[slab, 1], 0)
        for first in range(0, len(out), _ABREAST):
            a, b, c, d = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
            in_a, in_b, in_c, in_d = survivals[a], survivals[b], survivals[c], survivals[d]
            sum_a, sum_b, sum_c, sum_d = bare, bare, bare, bare
            for neuron in range(len(rows)):
                share = load(rows, neuron * WIDTH)
                sum_a, sum_b = multiply_add(in_a[neuron], share, sum_a), multiply_add(in_b[neuron], share, sum_b)
                sum_c, sum_d = multiply_add(in_c[neuron], share, sum_c), multiply_add(in_d[neuron], share, sum_d)
            for replicate, total in ((a, sum_a), (b, sum_b), (c, sum_c), (d, sum_d)):
                store(out[replicate, 0], slab * WIDTH, intact if fewest[replicate] else total)


def shallow_outputs(shares: Shares, survivals: Array, probes: int) -> Array:
    """As [replicate, probe, output, example]. `survivals[replicate, neuron]` counts the probes that each survives."""
    out = aligned_empty((len(survivals), probes, len(shares.neurons) * WIDTH), shares.neurons.dtype)
    fewest = survivals.min(1)
    if probes == 1:
        _add_up_once(shares, survivals.astype(out.dtype), fewest, out)
    else:
        _add_up(shares, survivals, fewest, aligned_zeros((_ABREAST, probes + 1, WIDTH), out.dtype), out)
    return out[..., : shares.shape[0] * shares.shape[1]].reshape(*out.shape[:2], *shares.shape)
