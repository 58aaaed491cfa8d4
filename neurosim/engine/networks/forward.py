"""The forward pass of a network that has lost neurons.

Between two practices neurons only die. So the pass sorts each stage's neurons by how many probes they survive, and
walks the probes from last to first: the live neurons are then a growing prefix, the dead cost nothing, and a stage
whose inputs never change adds each of them once. Examples go through in tiles of one wide vector.
"""

from typing import Any, NamedTuple

import numpy as np

from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import Array, aligned_empty, full_like, load_tile, multiply_add, padded, store
from neurosim.laws.activations import activate
from neurosim.network.network import Network

_STAGE = np.dtype([(name, np.intp) for name in ("start", "size", "activation", "first_edge", "last_edge", "depth")])
_EDGE = np.dtype([("source", np.intp), ("weights", np.intp)])
STEADY, GROWING = 1, 2  # depths: stages up to 1 see intact inputs, and those at 2 see only steady ones


class Circuit(NamedTuple):
    """A network and its examples, flattened for the kernel. Units are numbered with the neurons first."""

    neurons: int
    stages: Array
    edges: Array
    weights: Array  # for each edge a matrix, as [output, input]
    bias: Array  # [1, unit]
    intact: Array  # [tile, unit, example]


def depths(network: Network) -> list[int]:
    """For each stage, the most stages below it on any path."""
    found: list[int] = []
    for stage in network.stages:
        found.append(1 + max((found[source] for source in stage.sources), default=-1))
    return found


def compile_circuit(network: Network, values: list[Array], tile_bytes: int) -> Circuit:
    """`values` are those of the intact network on the examples."""
    stages = np.zeros(len(network.stages), _STAGE)
    stages["size"] = [stage.size for stage in network.stages]
    stages["activation"] = [stage.activation for stage in network.stages]
    stages["depth"] = depths(network)
    numbering = np.argsort([not stage.forgets for stage in network.stages], kind="stable")
    stages["start"][numbering] = np.cumsum(stages["size"][numbering]) - stages["size"][numbering]
    edges: list[tuple[int, int]] = []
    weights, offset = [], 0
    for stage, row in zip(network.stages, stages, strict=True):
        row["first_edge"], row["last_edge"] = len(edges), len(edges) + len(stage.sources)
        for source, block in stage.blocks(network.stages):
            edges.append((source, offset))
            weights.append(block.T.ravel())
            offset += block.size
    tile, examples = tile_bytes // network.dtype.itemsize, len(values[0])
    # Padding repeats the last example, so that it stays as finite as the real ones.
    rows = np.minimum(np.arange(padded(examples, tile)), examples - 1).reshape(-1, tile)
    intact = aligned_empty((len(rows), stages["size"].sum(), tile), network.dtype)
    for value, row in zip(values, stages, strict=True):
        intact[:, row["start"] : row["start"] + row["size"]] = value[rows].transpose(0, 2, 1)
    bias = np.concatenate([network.stages[index].b for index in numbering])[None]
    return Circuit(sum(network.layers), stages, np.array(edges, _EDGE), np.concatenate(weights), bias, intact)


class _ForwardScratch(NamedTuple):
    order: Array  # [replicate, unit]: within each stage, the longest-lived first
    live: Array  # [replicate, stage, probe], with a 0 after the last probe
    sums: Array  # [unit, example]
    values: Array


@inline
def sort_by_survival(probes_alive: Array, ranked: Array, live: Array) -> None:
    """A counting sort: list the longest-lived first, and count those alive at each probe. If none is given, all are."""
    probes = len(live) - 1
    live[:] = 0 if len(probes_alive) else len(ranked)
    for unit in range(0 if len(probes_alive) else len(ranked)):
        ranked[unit] = unit
    if len(probes_alive):
        for unit in range(len(ranked)):
            live[np.uintp(probes_alive[unit])] += 1
        ahead = 0
        for probe in range(probes, -1, -1):
            live[probe], ahead = ahead, ahead + live[probe]
        # Each count is now where its units begin, and placing them moves it on to where they end.
        for unit in range(len(ranked)):
            count = np.uintp(probes_alive[unit])
            ranked[np.uintp(live[count])] = unit
            live[count] += 1
        for probe in range(probes):
            live[probe] = live[probe + 1]
    live[probes] = 0


@kernel
def _sort_stages(circuit: Circuit, probes_alive: Array, order: Array, live: Array) -> None:
    for replicate in range(len(order)):
        for index, stage in enumerate(circuit.stages):
            own = slice(stage.start, stage.start + stage.size)  # past the neurons, it takes none of them
            sort_by_survival(probes_alive[replicate, own], order[replicate, own], live[replicate, index])


@inline
def multiply(weights: Array, width: int, values: Array, inputs: Array, sums: Array, outputs: Array) -> None:
    """sums[o] += Σ weights[o, i]·values[i], over the listed inputs and outputs."""
    tile, done = values.shape[1], 0
    while len(outputs) - done > 2:
        # Six sums stay in registers. Past the end the last output repeats, and stores the same result again.
        last = len(outputs) - 1
        a, b, c = outputs[done], outputs[done + 1], outputs[done + 2]
        d, e, f = outputs[min(done + 3, last)], outputs[min(done + 4, last)], outputs[min(done + 5, last)]
        sum_a, sum_b, sum_c = load_tile(sums, a * tile), load_tile(sums, b * tile), load_tile(sums, c * tile)
        sum_d, sum_e, sum_f = load_tile(sums, d * tile), load_tile(sums, e * tile), load_tile(sums, f * tile)
        to_a, to_b, to_c = weights[a * width :], weights[b * width :], weights[c * width :]
        to_d, to_e, to_f = weights[d * width :], weights[e * width :], weights[f * width :]
        for position in range(len(inputs)):
            i = inputs[position]
            value = load_tile(values, i * tile)
            sum_a, sum_b = multiply_add(to_a[i], value, sum_a), multiply_add(to_b[i], value, sum_b)
            sum_c, sum_d = multiply_add(to_c[i], value, sum_c), multiply_add(to_d[i], value, sum_d)
            sum_e, sum_f = multiply_add(to_e[i], value, sum_e), multiply_add(to_f[i], value, sum_f)
        store(sums, a * tile, sum_a)
        store(sums, b * tile, sum_b)
        store(sums, c * tile, sum_c)
        store(sums, d * tile, sum_d)
        store(sums, e * tile, sum_e)
        store(sums, f * tile, sum_f)
        done += 6
    for a in outputs[done:]:
        sum_a, to_a = load_tile(sums, a * tile), weights[a * width :]
        for position in range(len(inputs)):
            i = inputs[position]
            sum_a = multiply_add(to_a[i], load_tile(values, i * tile), sum_a)
        store(sums, a * tile, sum_a)


@inline
def sum_all_inputs(circuit: Circuit, stage: Any, every: Array, values: Array, sums: Array) -> None:
    """A stage's sums with no unit left out. `every` is 0, 1, 2 and so on."""
    for unit in range(stage.start, stage.start + stage.size):
        store(sums[unit], 0, full_like(load_tile(sums, 0), 0))
    for edge in circuit.edges[stage.first_edge : stage.last_edge]:
        source, weights = circuit.stages[edge.source], circuit.weights[edge.weights :]
        multiply(
            weights, source.size, values[source.start :], every[: source.size], sums[stage.start :], every[: stage.size]
        )


@inline
def _evaluate_stage(
    circuit: Circuit, work: _ForwardScratch, intact: Array, bias: Array, index: int, replicate: int, probe: int
) -> None:
    """Bring one stage's live values from the next probe back to this one."""
    stage, order, live = circuit.stages[index], work.order[replicate], work.live[replicate]
    sums, values, tile = work.sums[stage.start :], work.values[stage.start :], intact.shape[1]
    outputs = order[stage.start : stage.start + live[index, probe]]
    kept = live[index, probe + 1] if stage.depth == GROWING else 0  # sums that lack only the new inputs
    for unit in outputs[kept:]:
        store(sums, unit * tile, full_like(load_tile(sums, 0), 0))
    for edge in circuit.edges[stage.first_edge : stage.last_edge]:
        source = circuit.stages[edge.source]
        inputs = order[source.start : source.start + live[edge.source, probe]]
        below = intact[source.start :] if source.depth <= STEADY else work.values[source.start :]
        for fresh in range(2):
            some_inputs = inputs[0 if fresh else live[edge.source, probe + 1] :]
            some_outputs = outputs[kept:] if fresh else outputs[:kept]
            multiply(circuit.weights[edge.weights :], source.size, below, some_inputs, sums, some_outputs)
    own_bias = bias[stage.start + len(bias) - len(work.sums) :]
    for unit in outputs:
        store(values, unit * tile, activate(stage.activation, load_tile(sums, unit * tile) + own_bias[unit]))


@kernel
def _forward(
    circuit: Circuit,
    work: _ForwardScratch,
    probes_alive: Array,
    bias: Array,
    disturbed: bool,
    wanted: Array,
    out: Array,
) -> None:
    replicates, probes, _, examples = out.shape
    tile = circuit.intact.shape[2]
    for first in range(0, examples, tile):
        intact = circuit.intact[first // tile]
        for replicate in range(replicates):
            for probe in range(probes - 1, -1, -1):
                # With nothing lost, give the intact values themselves, so that the error is exactly 0.
                damaged = disturbed
                for index in range(len(circuit.stages)):
                    damaged |= work.live[replicate, index, probe] < circuit.stages[index].size
                for index in range(len(circuit.stages) if damaged else 0):
                    if circuit.stages[index].depth > STEADY:
                        _evaluate_stage(circuit, work, intact, bias[replicate % len(bias)], index, replicate, probe)
                for row in range(len(wanted)):
                    unit, steady = wanted[row]
                    value = load_tile(work.values if damaged and not steady else intact, unit * tile)
                    if unit < circuit.neurons and probes_alive[replicate, unit] <= probe:
                        value = full_like(value, 0)
                    store(out[replicate, probe, row], first, value)


def units_of(circuit: Circuit, stages: list[int]) -> Array:
    """The units of some stages, as `forward` takes them: each with whether its value is steady."""
    rows = circuit.stages[stages]
    units = np.concatenate([np.arange(row["start"], row["start"] + row["size"]) for row in rows])
    return np.column_stack([units, np.repeat(rows["depth"] <= STEADY, rows["size"])])


def forward(circuit: Circuit, probes_alive: Array, probes: int, bias: Array | None, wanted: Array) -> Array:
    """The values of the `wanted` units as [replicate, probe, unit, padded example], with 0 for a lost neuron.

    `probes_alive[replicate, neuron]` counts the probes that each survives. `bias[replicate, unit]` replaces the
    network's; it may leave out the first units, if they are steady.
    """
    tiles, units, tile = circuit.intact.shape
    replicates, dtype = len(probes_alive), circuit.intact.dtype
    work = _ForwardScratch(
        np.empty((replicates, units), np.uint32),
        np.empty((replicates, len(circuit.stages), probes + 1), np.int32),
        aligned_empty((units, tile), dtype),
        aligned_empty((units, tile), dtype),
    )
    out = aligned_empty((replicates, probes, len(wanted), tiles * tile), dtype)
    _sort_stages(circuit, probes_alive, work.order, work.live)
    _forward(circuit, work, probes_alive, circuit.bias if bias is None else bias, bias is not None, wanted, out)
    return out
