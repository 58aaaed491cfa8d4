"""Networks with weights, made ready to simulate: their examples, their targets, and who fires on what."""

from functools import cached_property

import numpy as np

from neurosim.compiled.vectors import TILE_BYTES, Array, padded
from neurosim.engine.dynamics import Dynamics
from neurosim.engine.networks.across_replicates import FEW_EXAMPLES, pays
from neurosim.engine.networks.forward import STEADY, compile_circuit, depths, units_of
from neurosim.engine.networks.scoring import Targets, pad_targets
from neurosim.engine.networks.shallow import shares_of
from neurosim.engine.networks.task_model import TaskModel
from neurosim.errors import require_memory
from neurosim.laws.activations import fires
from neurosim.network.network import Graph, Network
from neurosim.scenario.tables.forgetting import Forgetting
from neurosim.scenario.tables.task import Examples

_NEURONS_IN_A_BLOCK = 2**19
_PRODUCTS_IN_A_PROBE = 2 * 10**8  # of a block; more would leave too few blocks to share out


class WeightedModel(TaskModel):
    tile_bytes = TILE_BYTES

    def __init__(
        self, network: Network, examples: Examples, tolerance: float | None, forgetting: Forgetting, dynamics: Dynamics
    ) -> None:
        self.network, self.layers, self.classes = network, network.layers, network.classes
        examples.require_inputs(network.inputs)
        count = max(1, examples.x.size // network.inputs)
        units = sum(stage.size for stage in network.stages)
        sizes = f"task.x has {count:,} examples and the network {units:,} units"
        require_memory(
            4 * padded(count, TILE_BYTES // 4) * units * network.dtype.itemsize, sizes, "Use fewer examples."
        )
        values = network.values(examples.x)
        super().__init__(values[-1], examples, tolerance, forgetting, dynamics)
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
    def firings_by_item(self) -> Array:
        fired = np.hstack(
            [fires(self.network.stages[index].activation, self.values[index]) for index in self.neuron_stages]
        )
        return np.add.reduceat(fired, self.bounds[:-1], dtype=np.float64)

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
