"""Networks with weights: who fires on what, and what the network computes once neurons are lost."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from neurosim.compiled.draws import normals, stream
from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import TILE_BYTES, Array, padded
from neurosim.description.activations import fires
from neurosim.description.arrays import finite_array
from neurosim.description.network import Graph, Network
from neurosim.description.task import Examples
from neurosim.engine.forward import compile_circuit, forward, units_of
from neurosim.engine.memory import Dynamics, Level, Memory, Model, Scores
from neurosim.engine.scoring import SCORED, Targets, pad_targets, score
from neurosim.engine.shallow import shallow_outputs, shares_of
from neurosim.errors import InputError, refusal, require_memory

_NEURONS_IN_A_BLOCK = 2**18
_PRODUCTS_IN_A_PROBE = 2 * 10**8  # of a block; more would leave too few blocks to share out
_PRODUCTS_IN_AN_EVENT = 2 * 10**10  # a fraction of a second, so that Ctrl-C is heard
_OUTPUT_BYTES = 2**22
_LONGEST_WINDOW = 512


class WeightedModel(Model):
    starts_blank = False

    def __init__(
        self, network: Network, examples: Examples, tolerance: float | None, noise: float, dynamics: Dynamics
    ) -> None:
        self.network, self.examples, self.dynamics, self.noise = network, examples, dynamics, noise
        self.layers = network.layers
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
        self.output_units = units_of(self.circuit, [-1])
        self.shares = None if noise else shares_of(network, self.values)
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
        self.products = weights * self.circuit.intact[:, 0].size
        self.block_size = max(
            1, min(_NEURONS_IN_A_BLOCK // sum(self.layers), _PRODUCTS_IN_A_PROBE // self.products, 4096)
        )

    def start(self, replicates: range) -> Memory:
        return WeightedMemory(self, replicates)

    def graph(self) -> Graph:
        graph = self.network.graph.copy()
        for stage, row in zip(self.network.stages, self.circuit.stages, strict=True):
            numbers = range(row["start"], row["start"] + row["size"]) if stage.forgets else range(0)
            graph.nodes[stage.vertex].setdefault("neurons", numbers)
            graph.nodes[stage.vertex]["layer"] = stage.layer
        return graph

    def why_not(self, metric: str) -> str:
        return self._missing[metric]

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


@kernel
def _share_surviving(survivals: Array, members: Array, bounds: Array, tally: Array, out: Array) -> None:
    for replicate in range(out.shape[0]):
        for group in range(out.shape[2]):
            tally[:] = 0
            for neuron in members[bounds[group] : bounds[group + 1]]:
                tally[np.uintp(survivals[replicate, np.uintp(neuron)])] += 1
            alive = size = bounds[group + 1] - bounds[group]
            for probe in range(out.shape[1]):
                alive -= tally[probe]
                out[replicate, probe, group] = alive / max(size, 1)


class WeightedMemory(Memory):
    def __init__(self, model: WeightedModel, replicates: range) -> None:
        self.model = model
        self.replicates = np.arange(replicates.start, replicates.stop)[:, None]
        self.population = model.dynamics.population(replicates, intact=True)
        self.practices = np.zeros((len(replicates), len(model.items)))
        affordable = _PRODUCTS_IN_AN_EVENT // (model.products * model.block_size)
        self.window = 1 if self.population.independent or model.noise else max(1, min(_LONGEST_WINDOW, affordable))

    def practise(self, now: Array | int, items: Array) -> None:
        relearns = self.population.law.relearns
        self.population.practise(
            now, self.model.firing_pattern(items) if relearns else self._fired_as_it_stands(now, items)
        )
        self.practices += items

    def _fired_as_it_stands(self, now: Array | int, items: Array) -> Array:
        model = self.model
        survivals = self.population.retained(now)[0].astype(np.int32)
        shown = np.repeat(np.broadcast_to(items, self.practices.shape), np.diff(model.bounds), axis=1)
        fired = np.empty(survivals.shape, np.int32)
        for rows, values in self._passes(survivals, 1, now, units_of(model.circuit, model.neuron_stages)):
            for stage in model.circuit.stages[model.neuron_stages]:
                neurons = slice(stage["start"], stage["start"] + stage["size"])
                firing = fires(stage["activation"], values[:, 0, neurons, : shown.shape[1]])
                fired[rows, neurons] = np.count_nonzero(firing & shown[rows, None], axis=2)
        return fired

    def _passes(self, survivals: Array, probes: int, now: Array | int, wanted: Array) -> Iterator[tuple[slice, Array]]:
        """The forward pass, for as many replicates at a time as keep its values in the cache."""
        circuit, bias = self.model.circuit, self._bias(now)
        step = max(1, _OUTPUT_BYTES // (probes * len(wanted) * circuit.intact[:, 0].nbytes))
        for first in range(0, len(survivals), step):
            rows = slice(first, first + step)
            if self.model.shares and wanted is self.model.output_units:
                yield rows, shallow_outputs(self.model.shares, survivals[rows], probes)
            else:
                yield rows, forward(circuit, survivals[rows], probes, None if bias is None else bias[rows], wanted)

    def _bias(self, now: Array | int) -> Array | None:
        """Noise on a neuron's output reaches the stages above as a shift of their biases."""
        model, circuit = self.model, self.model.circuit
        if not model.noise:
            return None
        bias = np.repeat(circuit.bias, len(self.replicates), axis=0)
        noise = np.zeros_like(bias)
        key = stream(model.dynamics.seed, "noise")
        noise[:, : circuit.neurons] = model.noise * normals(key, self.replicates, np.arange(circuit.neurons), now)
        units = [slice(row["start"], row["start"] + row["size"]) for row in circuit.stages]
        for stage, own in zip(model.network.stages, units, strict=True):
            if any(model.network.stages[source].forgets for source in stage.sources):
                bias[:, own] += np.hstack([noise[:, units[source]] for source in stage.sources]) @ stage.w
        return bias

    def read(self, probes: Array, scores: Scores) -> None:
        survivals = self.population.survivals(probes)
        for (level, metric), out in scores.items():
            if metric == "retained":
                _share_surviving(survivals, *self.model.members(level), np.empty(len(probes) + 1, np.intp), out)
            elif metric == "firings":
                members, bounds = self.model.members(level)
                firings = self.population.unpadded(self.population.state.firings)[0]
                running = np.pad(np.cumsum(firings[:, members], axis=1), [(0, 0), (1, 0)])
                out[...] = (np.diff(running[:, bounds]) / np.maximum(np.diff(bounds), 1))[:, None]
            elif metric == "practices":
                out[...] = (self.practices if level == "item" else self.practices.mean(1, keepdims=True))[:, None]
        if scored := {key: out for key, out in scores.items() if key[1] in SCORED}:
            self._score(survivals, probes, scored)

    def _score(self, survivals: Array, probes: Array, scores: Scores) -> None:
        model, metrics = self.model, {metric for _, metric in scores}
        levels = {level for level, _ in scores}
        signals = model.signals if "layer" in levels else []
        wanted = (
            np.concatenate([model.output_units, *(units for units, _ in signals)]) if signals else model.output_units
        )
        whole = model.bounds[[0, -1]]
        for rows, values in self._passes(survivals, len(probes), int(probes[0]), wanted):
            for level in levels - {"layer"}:
                found = score(values, 0, model.targets, model.bounds if level == "item" else whole, metrics)
                for metric, figures in found.items():
                    scores[level, metric][rows] = figures
            first_row = len(model.output_units)
            for layer, (units, intact) in enumerate(signals):
                for metric, figures in score(values, first_row, intact, whole, metrics - {"recall"}).items():
                    scores["layer", metric][rows, :, layer] = figures[..., 0]
                first_row += len(units)
