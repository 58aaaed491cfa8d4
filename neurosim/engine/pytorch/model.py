"""Any PyTorch module on the engine. Its neurons are lost, practised and scored as those of any network."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from neurosim.compiled.vectors import Array, aligned_empty
from neurosim.engine.dynamics import Dynamics
from neurosim.engine.model import Memory, Scores
from neurosim.engine.networks.scoring import SCORED
from neurosim.engine.networks.task_model import TaskMemory, TaskModel
from neurosim.errors import InputError, refusal
from neurosim.network.network import Graph
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.settings import python_object
from neurosim.scenario.tables.task import Examples, Task
from neurosim.scenario.tables.torch_module import TorchModule

_VALUES_IN_A_PROBE = 2**22  # of a block, in its largest tensor; more would leave too few blocks to share out
_VALUES_IN_AN_EVENT = 2**25  # about a second, so that Ctrl-C is heard
_MOST_OUTPUTS = 2**23
_IGNORED = -100  # as a target, in PyTorch's losses
_MOST_REPLICATES_IN_A_BLOCK = 64


class ModuleModel(TaskModel):
    nbytes = 2**30  # unknown, and likely large

    def __init__(self, scenario: Scenario, source: TorchModule, dynamics: Callable[[list[int]], Dynamics]) -> None:
        """`dynamics` takes the sizes of the layers, which are known only once the module has run."""
        forgetting = scenario.forgetting
        if scenario.learning:
            raise InputError(
                "[learning] trains dense networks only, and no TorchModule. Remove it; or, if the module is a plain "
                "stack of Linear layers, give `Network.from_torch(module)` as the network."
            )
        if forgetting.compensate_bias:
            problem = "needs to know every bias above a loss, and a module does not say. Use `Network.from_torch`."
            raise refusal("forgetting.compensate_bias", True, problem)
        if forgetting.unit == "synapse":
            problem = "needs to know every weight, and a TorchModule does not say. Use `Network.from_torch`."
            raise refusal("forgetting.unit", "synapse", problem)
        module = python_object("network.module", source.module, "module")
        from neurosim.engine.pytorch.passes import ModulePass  # PyTorch is an extra

        examples = (scenario.task or Task()).examples()
        self.forward: ModulePass = ModulePass(module, source, examples)
        self.layers = sizes = [layer.size for layer in self.forward.layers]
        intact, fired = self.forward.intact()
        examples, scored = _by_position(examples, intact.shape, self.forward.x.output, hasattr(module, "generate"))
        intact = intact[scored]
        super().__init__(scenario, dynamics(sizes), examples, intact, scored)
        if not self.forward.knows_outputs:
            self._missing["recall"] = "it is unclear which axis of the module's output has the classes. Return one row."
        self.offer_metrics(by_layer=("retained", "firings"))
        self.intact = intact[self.score_order].T
        self.firings_by_item = np.add.reduceat(fired[self.order], self.bounds[:-1], dtype=np.float64)
        self.bias = np.concatenate([self._bias(index) for index in range(len(sizes))])
        mortal = np.logical_or.reduceat(np.isfinite(self.dynamics.initial[0]), np.cumsum([0, *sizes[:-1]]))
        said = [own.practice for own in scenario.schedules.values()]
        self._masks = masks = not (self.dynamics.scales or self.noise or any(said)) and self.dynamics.law.relearns
        if masks:
            self.why_no_recall = "must be known when a module is loaded. Give it as a schedule's `practice` too."
        self.forward.prepare(np.flatnonzero(mortal | bool(self.noise)).tolist(), self.order, scored, masks)
        self.values = self.forward.largest * len(scored)
        """How large a value one replicate has at one probe."""
        scale = self.forward.at_once / 2**20
        self.block_size = int(np.clip(scale * _VALUES_IN_A_PROBE // self.values, 1, _MOST_REPLICATES_IN_A_BLOCK))
        affordable = min(scale * _VALUES_IN_AN_EVENT // self.values, _MOST_OUTPUTS // intact.size)
        self.window = max(1, int(affordable) // self.block_size)

    def expose_all(self) -> None:
        if len((forward := self.forward).changing) < len(self.layers):
            forward.prepare(range(len(self.layers)), np.arange(len(self.order)), forward.scored, self._masks)

    def _bias(self, index: int) -> Array:
        layer, bias = self.forward.layers[index], self.forward.bias(index)
        if self.decays[index] == {"a"} and not self.bias_drop:
            return np.zeros(layer.size)
        if bias is None or bias.size not in (1, layer.size):
            problem = f'{layer.name!r} has no w and b of its own. Name a linear or convolutional layer, or use "a".'
            if self.bias_drop:
                raise refusal("forgetting.bias_drop", self.bias_drop, problem.replace(', or use "a"', ""))
            raise refusal("forgetting.decays", sorted(self.decays[index]), problem)
        return np.broadcast_to(bias, layer.size)

    def start(self, replicates: range) -> Memory:
        return ModuleMemory(self, replicates)

    def graph(self) -> Graph:
        """The forgetting layers, in the order in which they run."""
        graph: Graph = nx.DiGraph()
        ends = np.cumsum(self.layers).tolist()
        graph.add_node("(input)", neurons=range(0), layer=0)
        for index in self.forward.order:
            layer = self.forward.layers[index]
            graph.add_node(layer.name, neurons=range(ends[index] - layer.size, ends[index]), layer=index + 1)
        graph.add_node("(output)", neurons=range(0), layer=len(ends))
        nx.add_path(graph, list(graph))
        return graph


def _by_position(examples: Examples, shape: tuple[int, ...], layout: Any, generates: bool) -> tuple[Examples, Array]:
    """For outputs as [example, position, output]: the examples with `y` in that form, and the positions that count."""
    y, mask, scored = examples.y, examples.attention_mask, np.ones(shape[:2], bool)
    if shape[1] == 1:
        return examples, scored
    if mask is not None and mask.shape == scored.shape:
        scored &= mask > 0
    if y is None or y.dtype.kind == "U":
        return examples, scored
    if len(y) != shape[0] or y.size not in (scored.size, scored.size * shape[2]):
        raise InputError(
            f"task.y has the shape {y.shape}, but the module gives {shape[2]:,} outputs at {shape[1]} positions "
            f"of {shape[0]} examples. Give a target for each position, and {_IGNORED} where there is none."
        )
    if y.size > scored.size or shape[2] == 1:
        axis = layout.axis + (layout.axis < layout.batch_axis)  # `y` has its examples first
        y = y.reshape(len(y), shape[2], -1).mT if axis == 1 else np.moveaxis(y, min(axis, y.ndim - 1), -1)
        return replace(examples, y=y.reshape(shape)), scored
    scored &= (y := y.reshape(scored.shape)) != _IGNORED
    if generates and y.shape == examples.x.shape and scored.any() and (y == examples.x)[scored].all():
        fix = "Give x=ids[:, :-1], y=ids[:, 1:]."
        raise InputError(f"task.y repeats task.x, but a position predicts the next token. {fix}")
    return replace(examples, y=y), scored


class ModuleMemory(TaskMemory):
    model: ModuleModel

    def window(self) -> int:
        return self.model.window if self.only_losses else 1

    def _gates(self, retention: Array, now: Array | int) -> tuple[Array, Array | None]:
        """The factor and the shift of each neuron's value z. With z = w·x + b, it becomes a(w(z − b) + b·b) + δ."""
        model, dtype = self.model, self.model.forward.dtype
        if not model.dynamics.scales:
            return retention.astype(dtype), self.noise(now) if model.noise else None
        a, w, b, drop = self.scaling(retention, now)
        shifts = a * ((b - w) * model.bias - drop + (self.noise(now) if model.noise else 0))
        return (a * w).astype(dtype), shifts.astype(dtype) if shifts.any() else None

    def fired_as_it_stands(self, now: Array | int, items: Array) -> Array:
        fired = np.broadcast_to(self.model.firing_pattern(items), self.population.shape).astype(np.int32)
        if self.model.forward.changing:
            self.model.forward.firings(*self._gates(self.population.retained(now)[0], now), self.shown(items), fired)
        return fired

    def _distinct_outputs(self, masks: Array, probes: Array) -> tuple[Array, Array]:
        """The outputs of each distinct network, and which of them each replicate has at each probe."""
        model = self.model
        if self.only_losses:
            masks = (masks[:, None] > np.arange(len(probes))[:, None]).reshape(-1, masks.shape[1])
        factors, shifts = self._gates(masks, int(probes[0]))
        # Compute each distinct network once. The intact one is known, so that its error is exactly 0.
        distinct = copies = np.arange(len(factors))
        if shifts is None:
            rows = np.ascontiguousarray(np.vstack([np.ones_like(factors[:1]), factors]))
            whole = rows.view(f"V{rows[0].nbytes}").ravel()
            _, distinct, copies = np.unique(whole, return_index=True, return_inverse=True)
            distinct, copies = distinct - 1, copies[1:]
        damaged = distinct[distinct >= 0]
        outputs = aligned_empty((len(damaged) + 1, 1, *model.intact.shape), model.intact.dtype)
        outputs[-1] = model.intact
        if len(damaged):
            model.forward.outputs(factors[damaged], None if shifts is None else shifts[damaged], outputs[:-1, 0])
        return outputs, np.where(distinct >= 0, np.cumsum(distinct >= 0) - 1, -1)[copies]

    def output_values(self, masks: Array, probes: Array) -> Array:
        outputs, places = self._distinct_outputs(masks, probes)
        return np.asarray(outputs[places, 0])

    def read_outputs(self, masks: Array, probes: Array, scores: Scores) -> None:
        outputs, places = self._distinct_outputs(masks, probes)
        found = {key: np.empty((len(outputs), 1, out.shape[2])) for key, out in scores.items() if key[1] in SCORED}
        self.score_outputs(outputs, slice(None), found)
        for key, figures in found.items():
            scores[key][...] = figures[places].reshape(scores[key].shape)
