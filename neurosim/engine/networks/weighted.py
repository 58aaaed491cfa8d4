"""Networks with weights: their examples, who fires on what, and what they compute once neurons are lost."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from neurosim.compiled.draws import exponentials, stream
from neurosim.compiled.vectors import TILE_BYTES, Array, padded
from neurosim.engine.dynamics import Dynamics
from neurosim.engine.model import Memory, Scores
from neurosim.engine.networks.across_replicates import FEW_EXAMPLES, forward_across_replicates, pays
from neurosim.engine.networks.forward import STEADY, compile_circuit, depths, forward, units_of
from neurosim.engine.networks.scoring import Targets, pad_targets, score
from neurosim.engine.networks.shallow import shallow_outputs, shallow_scores, shares_of
from neurosim.engine.networks.task_model import TaskMemory, TaskModel
from neurosim.errors import require_memory
from neurosim.laws.activations import fires
from neurosim.network.network import Graph, Network
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.tables.task import Examples

_NEURONS_IN_A_BLOCK = 2**19
_PRODUCTS_IN_A_PROBE = 2 * 10**8  # of a block; more would leave too few blocks to share out
_PRODUCTS_IN_AN_EVENT = 2 * 10**10  # a fraction of a second, so that Ctrl-C is heard
_LONGEST_WINDOW = 512
_OUTPUT_BYTES = 2**22


class WeightedModel(TaskModel):
    """Here each neuron is whole or silent. Subclasses lose synapses, scale neurons, or learn."""

    tile_bytes = TILE_BYTES

    def __init__(self, scenario: Scenario, dynamics: Dynamics, network: Network, examples: Examples) -> None:
        self.network, self.layers, self.classes = network, network.layers, network.classes
        examples.require_inputs(network.inputs)
        count = max(1, examples.x.size // network.inputs)
        units = sum(stage.size for stage in network.stages)
        sizes = f"task.x has {count:,} examples and the network {units:,} units"
        needed = 4 * padded(count, TILE_BYTES // 4) * units * network.dtype.itemsize
        require_memory(needed, sizes, "Use fewer examples.")
        values = network.values(examples.x)
        super().__init__(scenario, dynamics, examples, values[-1])
        self.values = [value[self.order] for value in values] if len(self.items) > 1 else values
        self.changing = [index for index, depth in enumerate(depths(network)) if depth > STEADY]
        """The stages whose inputs can be lost."""
        self.circuit = compile_circuit(network, self._circuit_values(), self.tile_bytes)
        self.units = [slice(row["start"], row["start"] + row["size"]) for row in self.circuit.stages]
        """The numbers of each stage's units."""
        self.output_units = units_of(self.circuit, [-1])
        self.shares = shares_of(network, self.values)
        self.neuron_stages = [index for index, stage in enumerate(network.stages) if stage.forgets]
        self.across_replicates, few = pays(self.circuit, len(values[0])), len(values[0]) <= FEW_EXAMPLES
        weights = sum(network.stages[index].w.size for index in self.changing)
        self.products = weights * padded(len(values[0]), 1 if few else 64)
        size = min(_NEURONS_IN_A_BLOCK // sum(self.layers), _PRODUCTS_IN_A_PROBE // self.products, 4096)
        self.block_size = padded(max(size, 1), 64 if few else 1)

    def start(self, replicates: range) -> Memory:
        return WeightedMemory(self, replicates)

    def affordable_probes(self, replicates: int) -> int:
        return max(1, min(_LONGEST_WINDOW, _PRODUCTS_IN_AN_EVENT // (self.products * replicates)))

    def _circuit_values(self) -> list[Array]:
        return self.values

    @property
    def nbytes(self) -> int:
        arrays = [*self.values, *(stage.w for stage in self.network.stages)]
        return super().nbytes + 2 * sum(array.nbytes for array in arrays)

    def forgetting_units(self, stage: int) -> range:
        """Those of the population that belong to a stage."""
        return range(self.circuit.neurons)[self.units[stage]] or range(0)

    def graph(self) -> Graph:
        graph = self.network.graph.copy()
        for index, stage in enumerate(self.network.stages):
            graph.nodes[stage.vertex].setdefault("neurons", self.forgetting_units(index))
            graph.nodes[stage.vertex]["layer"] = stage.layer
        return graph

    @cached_property
    def firings_by_item(self) -> Array:  # type: ignore[override]
        fired = [fires(self.network.stages[index].activation, self.values[index]) for index in self.neuron_stages]
        return np.add.reduceat(np.hstack(fired), self.bounds[:-1], dtype=np.float64)

    @cached_property
    def signals(self) -> list[tuple[Array, Targets]]:
        """For each layer, the units that it passes upward, and their intact values."""
        stages = self.network.stages
        holds_neurons = {stage.vertex for stage in stages if stage.forgets}
        last = {stage.vertex: index for index, stage in enumerate(stages) if stage.vertex in holds_neurons}
        signals = []
        for layer in range(1, len(self.layers) + 1):
            chosen = [index for index in last.values() if stages[index].layer == layer]
            intact = np.hstack([self.values[index] for index in chosen])
            signals.append((units_of(self.circuit, chosen), pad_targets(intact, np.zeros(len(intact)), 0.0)))
        return signals


class WeightedMemory(TaskMemory):
    model: WeightedModel

    def window(self) -> int:
        return self.model.affordable_probes(self.model.block_size) if self.only_losses else 1

    def fired_as_it_stands(self, now: Array | int, items: Array) -> Array:
        model = self.model
        retained = self.population.retained(now)[0].astype(np.int32)
        intact = np.dot(items.astype(np.float64), model.firings_by_item)  # right for intact inputs and weights
        fired = np.broadcast_to(intact, (len(retained), model.circuit.neurons)).astype(np.int32, order="C")
        if changing := [index for index in model.neuron_stages if model.learns or index in model.changing]:
            shown, wanted = self.shown(items), units_of(model.circuit, changing)
            ends = np.cumsum([model.network.stages[index].size for index in changing])
            for rows, values in self.passes(retained, 1, now, wanted):
                for index, own in zip(changing, np.split(values[:, 0, :, : shown.shape[1]], ends[:-1], 1), strict=True):
                    firing = fires(model.network.stages[index].activation, own)
                    fired[rows, model.units[index]] = np.einsum("rne,re->rn", firing, shown[rows], dtype=np.int32)
        return np.asarray(fired[:, model.owners] * retained)

    def output_values(self, masks: Array, probes: Array) -> Array:
        return np.concatenate([values[:, 0] for _, values in self.passes(masks, 1, probes[0], self.model.output_units)])

    def read_outputs(self, masks: Array, probes: Array, scores: Scores) -> None:
        model, metrics = self.model, {metric for _, metric in scores}
        if model.shares and len(probes) > 1 and all(level == "all" for level, _ in scores):
            for metric, figures in shallow_scores(model.shares, masks, len(probes), model.targets, metrics).items():
                scores["all", metric][...] = figures
            return
        signals = model.signals if any(level == "layer" for level, _ in scores) else []
        wanted = np.vstack([model.output_units, *(units for units, _ in signals)]) if signals else model.output_units
        whole = model.bounds[[0, -1]]
        for rows, values in self.passes(masks, len(probes), probes[0], wanted):
            self.score_outputs(values, rows, scores)
            first_row = len(model.output_units)
            for layer, (units, intact) in enumerate(signals):
                for metric, figures in score(values, first_row, intact, whole, metrics - {"recall"}).items():
                    scores["layer", metric][rows, :, layer] = figures[..., 0]
                first_row += len(units)

    def parts(self, replicates: int, values: int) -> list[slice]:
        """As many replicates at a time as keep so many `values` of each example in the cache."""
        model = self.model
        step = max(1, _OUTPUT_BYTES // (values * padded(len(model.values[0]), 16) * model.network.dtype.itemsize))
        step = padded(step, 64) if model.across_replicates else step
        return [slice(first, first + step) for first in range(0, replicates, step)]

    def passes(self, masks: Array, probes: int, now: Array | int, wanted: Array) -> Iterator[tuple[slice, Array]]:
        """For each of the `parts`, the values of the `wanted` units as [replicate, probe, unit, padded example]."""
        model, circuit, biases = self.model, self.model.circuit, self._biases(now)
        for rows in self.parts(len(masks), probes * len(wanted)):
            bias = None if biases is None else biases[rows]
            if model.shares and wanted is model.output_units:
                values = shallow_outputs(model.shares, masks[rows], probes)
                if bias is not None:
                    values += (bias - model.network.stages[-1].b)[:, None, :, None]
                yield rows, values
            elif model.across_replicates:
                yield rows, forward_across_replicates(circuit, len(model.values[0]), masks[rows], probes, bias, wanted)
            else:
                yield rows, forward(circuit, masks[rows], probes, bias, wanted)

    def _biases(self, now: Array | int) -> Array | None:
        """Each replicate's own biases, if it has any, from the first unit on whose inputs can change."""
        model, stages = self.model, self.model.network.stages
        if not (model.noise or model.compensates):
            return None
        first = min(model.units[index].start for index in model.changing)
        bias = np.repeat(model.circuit.bias[:, first:], len(self.replicates), axis=0)
        if model.compensates:
            # A mask is on while its draw is below the factor, and the draw lasts as long as the neurons' losses do.
            key, when = stream(model.dynamics.seed, "bias"), now if self.population.independent else 0
            draws = exponentials(key, self.replicates, first + np.arange(bias.shape[1]), when)
            bias *= np.exp(-draws) <= self.compensation(now)[:, first:]
        if model.noise:
            # Noise on a neuron's output reaches the stages above as a shift of their biases.
            noise = self.noise(now)
            for index in model.changing:
                own = bias[:, model.units[index].start - first : model.units[index].stop - first]
                for source, weights in stages[index].blocks(stages):
                    if stages[source].forgets:
                        own += noise[:, model.units[source]] @ weights
        return bias

    def compensation(self, now: Array | int) -> Array:
        """The signal left below each unit, as [replicate, unit]: the product of the lower layers' mean retention."""
        assert self.exact
        model = self.model
        powers = [2 if {"a", "w"} <= decays else 1 for decays in model.decays]
        kept = np.cumprod(self.group_means(self.exact.at(now), "layer")[:, 0] ** powers, axis=1)
        factors = np.ones((len(kept), model.circuit.bias.shape[1]))
        for stage, own in zip(model.network.stages, model.units, strict=True):
            if below := stage.layer - stage.forgets:
                factors[:, own] = kept[:, below - 1, None]
        return factors
