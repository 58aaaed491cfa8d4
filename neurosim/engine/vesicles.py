"""Vesicles: given the layer below, a layer's units fire apart from each other, so its count is one binomial draw."""

import math
from typing import NamedTuple

import networkx as nx
import numpy as np

from neurosim.compiled.binomial import at_least, binomial
from neurosim.compiled.draws import stream
from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import WIDTH, Array, load, padded, splat, store
from neurosim.engine.dynamics import Dynamics
from neurosim.engine.model import Level, Memory, Model, Scores
from neurosim.errors import refusal
from neurosim.network.network import Graph
from neurosim.scenario.items import Items
from neurosim.scenario.tables.vesicles import FRESH_INPUTS, Vesicles

_REPLICATES_IN_A_BLOCK = 2**13
_DRAWS_IN_AN_EVENT = 2**19


class VesicleStack(NamedTuple):
    """The vesicles as kernels take them. In a tree only the top layer is drawn: the rest just set its chance."""

    width: int
    inputs: int
    needed: int
    log_ways: float
    summed_layers: int
    drawn_layers: int
    any_will_do: bool
    key: int


@kernel
def _first_chances(stack: VesicleStack, chances: Array) -> None:
    """From the chance that an input is on, to the chance that a vesicle of the lowest drawn layer fires."""
    for lane in range(0, len(chances), WIDTH):
        chance = load(chances, lane)
        # At the half-life an odd majority stays at ½, but depth would blow its rounding up to 0 or 1.
        poised = (np.abs(chance - 0.5) < 1e-15) & (2 * stack.needed == stack.inputs + 1)
        for _ in range(stack.summed_layers):
            chance = at_least(stack.needed, stack.inputs, stack.log_ways, chance)
        store(chances, lane, np.where(poised, 0.5, chance))


@kernel
def _read(stack: VesicleStack, replicates: Array, probes: Array, chances: Array, counts: Array, out: Array) -> None:
    for lane in range(0, len(out), WIDTH):
        for probe in range(len(probes)):
            chance = load(chances[probe], lane) if chances.shape[1] > 1 else splat(chances[probe, 0])
            for layer in range(stack.drawn_layers):
                who, now = load(replicates, lane), splat(probes[probe])
                count = binomial(stack.width, chance, stack.key, who, splat(np.int64(layer)), now)
                if layer + 1 < stack.drawn_layers:
                    chance = at_least(stack.needed, stack.inputs, stack.log_ways, count / stack.width)
            store(counts, 0, np.minimum(count, 1) if stack.any_will_do else count / stack.width)
            for offset in range(min(WIDTH, len(out) - lane)):
                out[lane + offset, probe, 0] = counts[offset]


class VesicleModel(Model):
    starts_blank = False
    layers = ()  # nothing here keeps a state, so nothing is a neuron
    items = Items(["all"])
    default_metrics = ("recall",)

    def __init__(self, vesicles: Vesicles, dynamics: Dynamics) -> None:
        self.vesicles, self.dynamics = vesicles, dynamics
        self.metrics = {"all": self.default_metrics}
        inputs, needed = vesicles.inputs, vesicles.needed
        drawn = vesicles.depth if vesicles.wiring == "sampled" else 1
        self.stack = VesicleStack(
            width=vesicles.width,
            inputs=inputs,
            needed=needed,
            log_ways=math.lgamma(inputs + 1) - math.lgamma(needed + 1) - math.lgamma(inputs - needed + 1),
            summed_layers=vesicles.depth - drawn + 1,
            drawn_layers=drawn,
            any_will_do=vesicles.combine == "any",
            key=stream(dynamics.seed, "vesicles"),
        )
        self.block_size = padded(max(1, _REPLICATES_IN_A_BLOCK // drawn), 32)

    def start(self, replicates: range) -> Memory:
        return VesicleMemory(self, replicates)

    def graph(self) -> Graph:
        """A vertex for each layer, from the first to the top."""
        graph: Graph = nx.path_graph(range(1, self.vesicles.depth + 1), nx.DiGraph)
        for layer, data in graph.nodes.items():
            data |= {"layer": layer, "size": self.vesicles.width, "neurons": range(0)}
        return graph

    def firing_pattern(self, items: Array) -> Array:
        return np.zeros(0)

    def independent_parts(self, level: Level, metric: str) -> int:
        return 1 if self.stack.any_will_do or self.stack.drawn_layers > 1 else self.vesicles.width

    def why_not(self, metric: str) -> str:
        return "vesicles only fire or stay silent."

    def require_neurons(self, feature: str) -> None:
        problem = f'{feature} needs neurons that keep a state, and {FRESH_INPUTS}. Use kind = "traces".'
        raise refusal("network.kind", "vesicles", problem)


class VesicleMemory(Memory):
    model: VesicleModel

    def __init__(self, model: VesicleModel, replicates: range) -> None:
        self.model, self.stack = model, model.stack
        dynamics = model.dynamics
        self.law, stability = dynamics.of_block(replicates, dynamics.drawn(replicates))
        self.stability = stability[0]
        self.replicates = np.resize(dynamics.addresses(replicates), padded(len(replicates)))

    def window(self) -> int:
        return max(1, _DRAWS_IN_AN_EVENT // (len(self.replicates) * self.stack.drawn_layers))

    def practise(self, now: Array | int, items: Array, practice: int) -> None:
        raise NotImplementedError("vesicles keep no state to practise")

    def read(self, probes: Array, scores: Scores) -> None:
        retention = self.law.retention(probes, self.stability).T  # [probe, replicate], or one column for all
        shape = len(probes), len(self.replicates) if retention.shape[1] > 1 else 1
        flat = np.ones(padded(math.prod(shape)))
        chances = flat[: math.prod(shape)].reshape(shape)
        chances[:, : retention.shape[1]] = retention
        _first_chances(self.stack, flat)
        _read(self.stack, self.replicates, probes, chances, np.empty(WIDTH), scores["all", "recall"])
