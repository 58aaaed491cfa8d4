"""Networks with weights, made ready to simulate: their examples, their targets, and who fires on what."""

from functools import cached_property

import numpy as np

from neurosim.compiled.vectors import TILE_BYTES, Array, padded
from neurosim.description.activations import fires
from neurosim.description.arrays import finite_array
from neurosim.description.network import Graph, Network
from neurosim.description.sections import Forgetting
from neurosim.description.task import Examples
from neurosim.engine.deterministic import ScaledNetwork
from neurosim.engine.forward import compile_circuit, units_of
from neurosim.engine.memory import Dynamics, Level, Memory, Model
from neurosim.engine.scoring import SCORED, Targets, pad_targets
from neurosim.engine.shallow import shares_of
from neurosim.engine.weighted_memory import WeightedMemory
from neurosim.errors import InputError, refusal, require_memory

_NEURONS_IN_A_BLOCK = 2**18
_PRODUCTS_IN_A_PROBE = 2 * 10**8  # of a block; more would leave too few blocks to share out


class WeightedModel(Model):
    starts_blank = False

    def __init__(
        self, network: Network, examples: Examples, tolerance: float | None, forgetting: Forgetting, dynamics: Dynamics
    ) -> None:
        self.network, self.examples, self.dynamics, self.layers = network, examples, dynamics, network.layers
        self.noise, self.compensates = forgetting.noise, forgetting.compensate_bias
        self.decays = forgetting.decays_in(len(self.layers))
        """For each layer, the parameters that its retention scales. A Bernoulli neuron's mask acts on "a"."""
        self.is_random = bool(self.noise) or dynamics.mode != "deterministic"
        count = max(1, examples.x.size // network.inputs)
        units = sum(stage.size for stage in network.stages)
        sizes = f"task.x has {count:,} examples and the network {units:,} units"
        require_memory(
            4 * padded(count, TILE_BYTES // 4) * units * network.dtype.itemsize, sizes, "Use fewer examples."
        )
        values = network.values(examples.x)
        finite_array("The intact network's output", values[-1])
        self.items, positions = examples.grouped(len(values[0]))
        # Each item's examples stand together, so that an item is a range.
        order = np.argsort(positions, kind="stable")
        self.values = [value[order] for value in values] if len(self.items) > 1 else values
        self.bounds = np.searchsorted(positions[order], np.arange(len(self.items) + 1))
        self.circuit = compile_circuit(network, self.values)
        self.units = [slice(row["start"], row["start"] + row["size"]) for row in self.circuit.stages]
        """The numbers of each stage's units."""
        self.output_units = units_of(self.circuit, [-1])
        self.shares = None if self.noise or self.compensates else shares_of(network, self.values)
        self.neuron_stages = [index for index, stage in enumerate(network.stages) if stage.forgets]
        self.targets, self._missing = _targets(self.values[-1], examples.y, order, tolerance)
        overall = [
            name for name in ("recall", "retained", *SCORED[:3], "firings", "practices") if name not in self._missing
        ]
        self.metrics = {"all": overall, "item": overall, "layer": ("retained", *SCORED[:3], "firings")}
        self.default_metrics = [name for name in overall if name in ("recall", "retained", "output", "error")]
        weights = sum(
            stage.w.size for stage, row in zip(network.stages, self.circuit.stages, strict=True) if row["depth"] > 1
        )
        self.products = weights * padded(len(values[0]), 64)
        self.block_size = max(
            1, min(_NEURONS_IN_A_BLOCK // sum(self.layers), _PRODUCTS_IN_A_PROBE // self.products, 4096)
        )

    def start(self, replicates: range) -> Memory:
        return (ScaledNetwork if self.dynamics.mode == "deterministic" else WeightedMemory)(self, replicates)

    def graph(self) -> Graph:
        graph = self.network.graph.copy()
        for stage, row in zip(self.network.stages, self.circuit.stages, strict=True):
            numbers = range(row["start"], row["start"] + row["size"]) if stage.forgets else range(0)
            graph.nodes[stage.vertex].setdefault("neurons", numbers)
            graph.nodes[stage.vertex]["layer"] = stage.layer
        return graph

    def why_not(self, metric: str) -> str:
        return self._missing.get(metric, "only traces have reviews that can wait.")

    @cached_property
    def firings_by_item(self) -> Array:
        """On how many of each item's examples each intact neuron fires, as [item, neuron]."""
        fired = np.hstack(
            [fires(self.network.stages[index].activation, self.values[index]) for index in self.neuron_stages]
        )
        return np.add.reduceat(fired, self.bounds[:-1], dtype=np.float64)

    def firing_pattern(self, items: Array) -> Array:
        return np.asarray(items @ self.firings_by_item)

    def members(self, level: Level) -> tuple[Array, Array]:
        """The neurons of each group, as a list of them all and the bounds of the groups in it."""
        if level == "item":
            items, neurons = np.nonzero(self.firings_by_item)
            return neurons.copy(), np.searchsorted(items, np.arange(len(self.items) + 1))
        return np.arange(sum(self.layers)), np.cumsum([0, *self.layers] if level == "layer" else [0, sum(self.layers)])

    def independent_parts(self, level: Level, metric: str) -> Array | int:
        return np.maximum(np.diff(self.members(level)[1]), 1) if metric == "retained" else 1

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


def _targets(intact: Array, y: Array | None, order: Array, tolerance: float | None) -> tuple[Targets, dict[str, str]]:
    """What the outputs should be, and the metrics that this leaves undefined, each with the reason."""
    outputs, missing = intact.shape[1], {}
    values, classes = intact, None
    if y is not None and outputs > 1 and y.size == len(y):
        classes = y.reshape(-1)[order]
        if (bad := (classes != np.rint(classes)) | (classes < 0) | (classes >= outputs)).any():
            problem = f"give class numbers from 0 to {outputs - 1}, or a column for each of the {outputs} outputs."
            raise refusal("task.y", classes[bad][0].item(), problem)
        missing = dict.fromkeys(("error", "max_error"), "task.y holds class numbers, which have no distance.")
    elif y is not None:
        if y.size != intact.size:
            raise InputError(
                f"task.y has the shape {y.shape}, but the network has {outputs} outputs. Give a column for each."
            )
        values = finite_array("task.y", y.reshape(intact.shape), intact.dtype)[order]
    if outputs > 1 and tolerance is not None:
        raise refusal(
            "task.tolerance", tolerance, "has no effect: several outputs are recalled by their argmax. Remove it."
        )
    if outputs == 1 and tolerance is None:
        missing["recall"] = "a single output counts as recalled within task.tolerance, which is not given."
    return pad_targets(values, values.argmax(1) if classes is None else classes, tolerance or 0.0), missing
