"""Networks in which synapses forget: each outgoing weight of a neuron is a unit of the population.

Synapses are numbered by the stage that they leave, the stage that they enter, their target and then their source. As
in `forward.py`, the pass walks the probes from last to first, so that each unit's live inputs are a growing prefix.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import (
    CACHE_LINE,
    TILE_BYTES,
    Array,
    Lanes,
    aligned_empty,
    full_like,
    load_lines,
    multiply_add,
    store,
)
from neurosim.engine.dynamics import Dynamics
from neurosim.engine.model import Memory
from neurosim.engine.networks.forward import GROWING, STEADY, Circuit, sort_by_survival
from neurosim.engine.networks.weighted import WeightedMemory, WeightedModel
from neurosim.engine.neurons.population import BYTES_PER_LANE, BYTES_PER_NEURON
from neurosim.errors import InputError, require_memory
from neurosim.laws.activations import activate
from neurosim.network.network import Network
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.tables.task import Examples

_SYNAPSES_IN_A_BLOCK = 2**19
_LINES = (0,) * max(2, TILE_BYTES // CACHE_LINE)  # of a tile; with one, finding a synapse costs more than using it
_WIRING = np.dtype([("synapse", np.intp), ("row", np.intp)])


class _SynapseScratch(NamedTuple):
    """A row is the weights of one edge into one unit."""

    wiring: Array  # for each edge its first synapse, or -1 if it does not forget, and its first row
    order: Array  # [weight]: within each row, the longest-lived input first
    live: Array  # [row, probe], with a 0 after the last probe
    sums: Array  # [unit, example]
    values: Array


@inline
def _load(array: Array, index: Any) -> Lanes:
    return load_lines(array, index, _LINES)


@inline
def _add_row(weights: Array, inputs: Array, values: Array, sums: Array) -> None:
    """sums += Σ weights[i]·values[i], over the listed inputs. Two sums keep the processor's adders busy."""
    tile, sum_a, odd = len(sums), _load(sums, 0), len(inputs) & 1
    # An even list starts by adding nothing, which costs less than a mispredicted branch.
    first = inputs[0] if len(inputs) else np.uint32(0)
    sum_b = _load(values, first * tile) * (weights[first] if odd else 0)
    for at in range(odd, len(inputs), 2):
        a, b = inputs[np.uintp(at)], inputs[np.uintp(at + 1)]
        sum_a = multiply_add(weights[a], _load(values, a * tile), sum_a)
        sum_b = multiply_add(weights[b], _load(values, b * tile), sum_b)
    store(sums, 0, sum_a + sum_b)


@kernel
def _sort_rows(circuit: Circuit, work: _SynapseScratch, probes_alive: Array) -> None:
    for stage in circuit.stages:
        for index in range(stage.first_edge, stage.last_edge if stage.depth > STEADY else 0):
            edge, wired = circuit.edges[index], work.wiring[index]
            size = circuit.stages[edge.source].size
            for unit in range(stage.size):
                alive = probes_alive[wired.synapse + unit * size :][: size if wired.synapse >= 0 else 0]
                sort_by_survival(alive, work.order[edge.weights + unit * size :][:size], work.live[wired.row + unit])


@kernel
def _evaluate_stages(circuit: Circuit, work: _SynapseScratch, intact: Array, probe: int) -> None:
    """Bring one tile's values from the next probe back to this one."""
    for stage in circuit.stages:
        if stage.depth <= STEADY:
            continue
        sums, grows = work.sums[stage.start :], stage.depth == GROWING and probe + 2 < work.live.shape[1]
        for unit in range(stage.size):
            if not grows:
                store(sums[unit], 0, full_like(_load(sums, 0), circuit.bias[0, stage.start + unit]))
            for index in range(stage.first_edge, stage.last_edge):
                edge, live = circuit.edges[index], work.live[work.wiring[index].row + unit]
                source = circuit.stages[edge.source]
                below = intact[source.start :] if source.depth <= STEADY else work.values[source.start :]
                first = edge.weights + unit * source.size
                inputs = work.order[first + (live[probe + 1] if grows else 0) : first + live[probe]]
                _add_row(circuit.weights[first:], inputs, below, sums[unit])
            store(work.values[stage.start + unit], 0, activate(stage.activation, _load(sums[unit], 0)))


@kernel
def _forward(
    circuit: Circuit, work: _SynapseScratch, probes_alive: Array, fewest: Array, wanted: Array, out: Array
) -> None:
    for replicate in range(len(out)):
        _sort_rows(circuit, work, probes_alive[replicate])
        for part, intact in enumerate(circuit.intact):
            for probe in range(out.shape[1] - 1, -1, -1):
                # With nothing lost, give the intact values themselves, so that the error is exactly 0.
                damaged = probe >= fewest[replicate]
                if damaged:
                    _evaluate_stages(circuit, work, intact, probe)
                for row in range(len(wanted)):
                    unit, steady = wanted[row]
                    value = _load(work.values if damaged and not steady else intact, unit * intact.shape[1])
                    store(out[replicate, probe, row], part * intact.shape[1], value)


class SynapseModel(WeightedModel):
    """Its `layers`, its population and the `neurons` of its graph count synapses."""

    why_not_the_memos = "synapses are lost, not neurons"
    tile_bytes = len(_LINES) * CACHE_LINE

    def __init__(self, scenario: Scenario, dynamics: Dynamics, network: Network, examples: Examples) -> None:
        super().__init__(scenario, dynamics, network, examples)
        self.shares, self.across_replicates = None, False
        stages, sources = self.circuit.stages, self.circuit.edges["source"]
        rows = np.repeat(stages["size"], stages["last_edge"] - stages["first_edge"])
        counts = rows * stages["size"][sources] * np.isin(sources, self.neuron_stages)
        total, edges = int(counts.sum()), np.argsort(sources, kind="stable")
        # One draw serves four replicates.
        self.block_size = min(self.block_size, max(_SYNAPSES_IN_A_BLOCK // total // 4 * 4, 4 if total < 2**21 else 1))
        needed = 2 * self.block_size * total * (BYTES_PER_LANE + BYTES_PER_NEURON)
        require_memory(needed, f"The network has {total:,} synapses", 'Use forgetting.unit = "neuron".')
        self.rows, self.wiring = int(rows.sum()), np.empty(len(rows), _WIRING)
        self.wiring["row"] = np.cumsum(rows) - rows
        self.wiring["synapse"][edges] = np.where(counts[edges], np.cumsum(counts[edges]) - counts[edges], -1)
        neurons = np.arange(sum(network.layers))
        self.owners = owners = np.concatenate([np.tile(neurons[self.units[sources[k]]], rows[k]) for k in edges])
        self._ends = np.cumsum(np.bincount(sources, counts, len(stages)), dtype=np.intp)
        layers = np.array([stage.layer for stage in network.stages])
        self.layers = np.bincount(layers[sources], counts)[1:].astype(np.intp).tolist()
        self.dynamics = replace(dynamics, initial=dynamics.initial.take(owners, 1), owners=owners)

    def forgetting_units(self, stage: int) -> range:
        return range(self._ends[stage - 1] if stage else 0, self._ends[stage])

    def require_lesions(self, feature: str, permanent: bool) -> None:
        raise InputError(f'{feature} acts on neurons, and cannot go with forgetting.unit = "synapse". Remove one.')

    def start(self, replicates: range) -> Memory:
        return SynapseMemory(self, replicates)


class SynapseMemory(WeightedMemory):
    model: SynapseModel

    def passes(self, masks: Array, probes: int, now: Array | int, wanted: Array) -> Iterator[tuple[slice, Array]]:
        model, circuit = self.model, self.model.circuit
        (tiles, units, tile), dtype = circuit.intact.shape, circuit.intact.dtype
        order, live = np.empty(len(circuit.weights), np.uint32), np.empty((model.rows, probes + 1), np.int32)
        work = _SynapseScratch(model.wiring, order, live, *aligned_empty((2, units, tile), dtype))
        for rows in self.parts(len(masks), probes * len(wanted)):
            some = masks[rows]
            out = aligned_empty((len(some), probes, len(wanted), tiles * tile), dtype)
            _forward(circuit, work, some, some.min(1), wanted, out)
            yield rows, out
