"""The forward pass of a shallow network with few outputs, which is a plain sum over the neurons that are left.

Each neuron's share of the outputs is known in advance. It goes into the bucket of the last probe that the neuron
survives, and a running sum over the buckets gives every probe: no sorting, and no branch to mispredict.
"""

import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import (
    CACHE_LINE,
    TILE_BYTES,
    Array,
    aligned_empty,
    aligned_zeros,
    full_like,
    load_lines,
    multiply_add,
    padded,
    store,
)
from neurosim.engine.networks.scoring import SCORED, Targets, from_sums, score_sums
from neurosim.network.network import Network

_WIDE_TILES = TILE_BYTES > CACHE_LINE
_MOST_OUTPUTS = 1 if _WIDE_TILES else 3  # with more, `forward` gains by reusing each neuron's values
_MOST_COLUMNS = 256  # unless the examples are too few to fill its tiles
_MOST_BYTES = 2**21 if _WIDE_TILES else 2**22  # of shares, which are read again for every few replicates
_CACHED_BYTES = 2**17  # of outputs
_TOGETHER = 4  # replicates that share each load of a neuron


class Shares(NamedTuple):
    """Columns are [output, example], flattened, padded and cut into slabs of one vector."""

    neurons: Array  # [slab, neuron, column]
    rest: Array  # [slab, 2, column]: the outputs with no neuron, and with all of them
    shape: tuple[int, int]
    lines: tuple[int, ...]  # the cache lines of a slab, as `load_lines` takes them


def shares_of(network: Network, values: list[Array]) -> Shares | None:
    """None unless the network is one layer of neurons and a read-out that this pass suits."""
    examples, outputs = values[-1].shape
    if len(network.stages) != 3 or not network.stages[1].forgets or network.stages[2].sources != (1,):
        return None
    if (outputs > _MOST_OUTPUTS and outputs * examples > _MOST_COLUMNS) or outputs * values[1].nbytes > _MOST_BYTES:
        return None
    read_out, size = network.stages[2], outputs * examples * network.dtype.itemsize
    # A pass over the neurons costs about one more than the cache lines of its slab.
    choices = [(math.ceil(size / (lines * CACHE_LINE)), lines) for lines in (1, 2, 4)[: 2 + _WIDE_TILES]]
    slabs, lines = min(choices, key=lambda choice: choice[0] * (choice[1] + 1))
    width = lines * CACHE_LINE // network.dtype.itemsize

    def in_slabs(rows: Array) -> Array:
        flat = np.zeros((len(rows), slabs * width), network.dtype)
        flat[:, : outputs * examples] = rows.reshape(len(rows), -1)
        cut = aligned_empty((slabs, len(rows), width), network.dtype)
        cut[...] = flat.reshape(len(rows), slabs, width).transpose(1, 0, 2)
        return cut

    rest = np.stack([np.broadcast_to(read_out.b[:, None], (outputs, examples)), values[-1].T])
    shares = read_out.w[:, :, None] * values[1].T[:, None]
    return Shares(in_slabs(shares), in_slabs(rest), (outputs, examples), (0,) * lines)


@inline
def _group(first: int, replicates: int) -> tuple[int, int, int, int]:
    """Past the end the last replicate repeats, and stores the same result again."""
    return first, min(first + 1, replicates - 1), min(first + 2, replicates - 1), min(first + 3, replicates - 1)


@kernel
def _add_up(shares: Shares, probes_alive: Array, fewest: Array, buckets: Array, out: Array) -> None:
    lines, probes = shares.lines, out.shape[1]
    width = len(lines) * CACHE_LINE // out.itemsize
    of_a, of_b, of_c, of_d = buckets[0], buckets[1], buckets[2], buckets[3]
    for slab in range(len(shares.neurons)):
        rows, rest = shares.neurons[slab], shares.rest[slab]
        bare, intact = load_lines(rest[0], 0, lines), load_lines(rest[1], 0, lines)
        for first in range(0, len(out), _TOGETHER):
            a, b, c, d = group = _group(first, len(out))
            in_a, in_b, in_c, in_d = probes_alive[a], probes_alive[b], probes_alive[c], probes_alive[d]
            for neuron in range(len(rows)):
                share = load_lines(rows, neuron * width, lines)
                at_a, at_b = in_a[neuron] * width, in_b[neuron] * width
                at_c, at_d = in_c[neuron] * width, in_d[neuron] * width
                # Two loads come before their stores, so that neither waits on one. Four would spill AVX2's registers.
                sum_a, sum_b = load_lines(of_a, at_a, lines) + share, load_lines(of_b, at_b, lines) + share
                store(of_a, at_a, sum_a)
                store(of_b, at_b, sum_b)
                sum_c, sum_d = load_lines(of_c, at_c, lines) + share, load_lines(of_d, at_d, lines) + share
                store(of_c, at_c, sum_c)
                store(of_d, at_d, sum_d)
            for step in range(_TOGETHER):
                replicate, running = group[step], bare
                intact_for = fewest[replicate]
                for probe in range(probes - 1, -1, -1):
                    running += load_lines(buckets[step, probe + 1], 0, lines)
                    store(buckets[step, probe + 1], 0, full_like(running, 0))
                    # With nothing lost, give the intact values themselves, so that the error is exactly 0.
                    store(out[replicate, probe], slab * width, intact if probe < intact_for else running)


@kernel
def _add_up_once(shares: Shares, lines: tuple[int, ...], probes_alive: Array, fewest: Array, out: Array) -> None:
    """For one probe the sums fit in registers, if they take only so many `lines` of a slab at a time."""
    for column in range(0, out.shape[2], len(lines) * CACHE_LINE // out.itemsize):
        slab, at = divmod(column, shares.neurons.shape[2])
        rows, rest = shares.neurons[slab], shares.rest[slab]
        bare, intact = load_lines(rest[0], at, lines), load_lines(rest[1], at, lines)
        for first in range(0, len(out), _TOGETHER):
            a, b, c, d = _group(first, len(out))
            in_a, in_b, in_c, in_d = probes_alive[a], probes_alive[b], probes_alive[c], probes_alive[d]
            sum_a, sum_b, sum_c, sum_d = bare, bare, bare, bare
            for neuron in range(len(rows)):
                share = load_lines(rows[neuron], at, lines)
                sum_a, sum_b = multiply_add(in_a[neuron], share, sum_a), multiply_add(in_b[neuron], share, sum_b)
                sum_c, sum_d = multiply_add(in_c[neuron], share, sum_c), multiply_add(in_d[neuron], share, sum_d)
            for replicate, total in ((a, sum_a), (b, sum_b), (c, sum_c), (d, sum_d)):
                store(out[replicate, 0], column, intact if fewest[replicate] else total)


def shallow_outputs(shares: Shares, probes_alive: Array, probes: int) -> Array:
    """As [replicate, probe, output, example]. `probes_alive` is as `forward` takes it."""
    slabs, _, width = shares.neurons.shape
    out = aligned_empty((len(probes_alive), probes, slabs * width), shares.neurons.dtype)
    fewest = probes_alive.min(1)
    if probes == 1:
        _add_up_once(shares, shares.lines[: TILE_BYTES // CACHE_LINE], probes_alive.astype(out.dtype), fewest, out)
    else:
        _add_up(shares, probes_alive, fewest, aligned_zeros((_TOGETHER, probes + 1, width), out.dtype), out)
    return _by_output(shares, out)


def _by_output(shares: Shares, out: Array) -> Array:
    return out[..., : shares.shape[0] * shares.shape[1]].reshape(*out.shape[:2], *shares.shape)


@kernel
def _add_up_and_score(
    shares: Shares, probes_alive: Array, fewest: Array, work: tuple[Array, Array, Array], targets: Targets,
    bounds: Array, wanted: tuple[bool, ...], sums: Array,
) -> None:  # fmt: skip
    buckets, out, outputs = work
    for first in range(0, len(probes_alive), len(out)):
        count = min(len(out), len(probes_alive) - first)
        _add_up(shares, probes_alive[first:], fewest[first:], buckets, out[:count])
        score_sums(outputs[:count], 0, targets, bounds, wanted, sums[:, first:])


def shallow_scores(
    shares: Shares, probes_alive: Array, probes: int, targets: Targets, metrics: Container[str]
) -> dict[str, Array]:
    """`score` of `shallow_outputs` over all examples, a few replicates at a time so that those stay in the cache."""
    (slabs, _, width), dtype = shares.neurons.shape, shares.neurons.dtype
    count = padded(1 + _CACHED_BYTES // (probes * slabs * width * dtype.itemsize), _TOGETHER)
    out, bounds = aligned_empty((count, probes, slabs * width), dtype), np.array([0, shares.shape[1]])
    work = aligned_zeros((_TOGETHER, probes + 1, width), dtype), out, _by_output(shares, out)
    sums, wanted = np.empty((len(SCORED), len(probes_alive), probes, 1)), tuple(name in metrics for name in SCORED)
    _add_up_and_score(shares, probes_alive, probes_alive.min(1), work, targets, bounds, wanted, sums)
    return from_sums(sums, targets, bounds, metrics)
