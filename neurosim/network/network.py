"""Networks with weights, held as networkx graphs."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, prefixed, refusal
from neurosim.io.arrays import finite_array, require_order
from neurosim.laws.activations import ACTIVATIONS, LINEAR, activate
from neurosim.network.conversion import require_same_outputs, sklearn_graph, torch_graph
from neurosim.network.files import graph_from_layers, read_graph, write_graph
from neurosim.network.validation import check_structure, checked_copy

if TYPE_CHECKING:
    Graph: TypeAlias = nx.DiGraph[Any]
else:
    Graph = nx.DiGraph


@dataclass(frozen=True)
class Stage:
    """One step of the forward pass: σ(inputs·w + b), or some of the network's inputs.

    A dense layer is one stage. A shallow network is two: its neurons, and their linear read-out.
    """

    vertex: Hashable
    layer: int  # 0 for inputs
    sources: tuple[int, ...]  # the stages whose values, side by side, are this one's inputs
    w: Array
    b: Array
    activation: int

    @property
    def size(self) -> int:
        return len(self.b)

    @property
    def forgets(self) -> bool:
        return self.activation != LINEAR

    def blocks(self, stages: Sequence["Stage"]) -> Iterator[tuple[int, Array]]:
        """Each source, with its rows of `w`."""
        taken = 0
        for source in self.sources:
            yield source, self.w[taken : (taken := taken + stages[source].size)]


class Network:
    """A trained network whose neurons can forget.

    `graph` is a connected DAG with one sink. A vertex without in-edges stands for `size` inputs (default 1). Any other
    has weights `w` (inputs, units) and biases `b`. With an `activation` it is a layer of neurons, with weights `a` as
    well it is a shallow network, and without an activation it is a linear read-out, which does not forget. A vertex
    takes its predecessors' outputs in the order of the graph's nodes, or in that of its own list `inputs`.

    >>> network = Network.from_arrays([[[1.0, -2.0]], [[2.0], [-1.0]]], [[0.5, 1.0], [0.0]])
    >>> network.layers, network.predict([[0.5]]).tolist()
    ((2,), [[2.0]])
    """

    def __init__(self, graph: Graph) -> None:
        check_structure(graph)
        weights = [np.asarray(data["w"]).dtype for _, data in graph.nodes.items() if hasattr(data.get("w"), "dtype")]
        single = bool(weights) and all(dtype.kind == "f" and dtype.itemsize <= 4 for dtype in weights)
        self.dtype: np.dtype[np.floating[Any]] = np.dtype(np.float32 if single else np.float64)
        """The precision of every computation: that of the weights."""
        self.graph: Graph = nx.freeze(checked_copy(graph, self.dtype))
        self.stages = _stages(self.graph, self.dtype)
        by_layer = groupby((stage for stage in self.stages if stage.forgets), lambda stage: stage.layer)
        self.layers = tuple(sum(stage.size for stage in stages) for _, stages in by_layer)
        """The number of neurons in each layer that forgets."""
        if not self.layers or self.stages[-1].forgets:
            raise InputError(
                "The network needs a layer of neurons, and a linear read-out as its last vertex: "
                "at least w0, b0, w1 and b1."
            )
        self.inputs = sum(stage.size for stage in self.stages if not stage.sources)
        self.outputs = self.stages[-1].size
        self.classes = _checked_classes(graph.graph.get("classes"), self.outputs)
        """The label of each output, if the network is a classifier that has them."""
        self.columns: tuple[str, ...] = tuple(map(str, graph.graph.get("columns", ())))
        """The names of the inputs, if it was fitted to a table."""
        self._scaling = _checked_scaling(graph.graph.get("scaling"), self.inputs)
        self.graph.graph.update(classes=self.classes, columns=self.columns, scaling=self._scaling)

    @classmethod
    def from_arrays(
        cls,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike] | None = None,
        activation: str | Sequence[str] = "relu",
        classes: ArrayLike | None = None,
    ) -> Self:
        """A stack of dense layers. Each w is (inputs, outputs), and the last is the read-out."""
        return cls(graph_from_layers(weights, biases, activation, classes=classes))

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """A fitted `MLPClassifier` or `MLPRegressor`, alone or in a pipeline after scalers, which join the weights.

        A classifier keeps its labels, and its outputs are the logits. A binary one has two: 0 and its logit.
        """
        return cls(sklearn_graph(model))

    @classmethod
    def from_torch(cls, model: Any, classes: ArrayLike | None = None) -> Self:
        """A PyTorch module that is a stack of dense layers, as in evaluation. `TorchModule` runs any other.

        `classes` labels the outputs. Two labels make a single output the logit of a binary classifier.
        """
        network = cls(torch_graph(model, classes))
        require_same_outputs(model, network)
        return network

    def _behind_scaler(self, x: Array) -> tuple["Network", Array]:
        """The network without a scaler that has joined its first weights, and `x` as that scaler passes it on."""
        source, first = self.stages[:2]
        if self._scaling is None or first.sources != (0,) or self.graph.out_degree(source.vertex) > 1:
            return self, x
        factor, shift = self._scaling
        graph: Graph = nx.DiGraph(self.graph)
        w = first.w / factor[:, None]
        graph.nodes[first.vertex].update(w=w.astype(self.dtype), b=(first.b - shift @ w).astype(self.dtype))
        graph.graph["scaling"] = None
        return Network(graph), self.values(x)[0] * factor + shift

    @classmethod
    def load(cls, path: str | Path, activation: str | Sequence[str] | None = None) -> Self:
        """Read what `save` wrote, or an npz file of w0, b0, w1, b1 and so on, whose activation defaults to ReLU."""
        with prefixed(f"In the network {path}: "):
            return cls(read_graph(Path(path), activation))

    def save(self, path: str | Path) -> None:
        """Write the network as an npz file."""
        try:
            write_graph(self.graph, Path(path))
        except OSError as error:
            raise refusal("path", str(path), f"cannot be written: {error.strerror}. Check its folder.") from None

    def predict(self, x: ArrayLike) -> Array:
        """The intact network's outputs, a row for each row of `x`."""
        return self.values(x)[-1]

    def classify(self, x: ArrayLike) -> Array:
        """The label of the largest output for each row of `x`, or without labels its number."""
        if self.outputs == 1:
            raise InputError("A network with one output has no classes. Use `predict`.")
        numbers = np.asarray(self.predict(x).argmax(1))
        return numbers if self.classes is None else self.classes[numbers]

    def values(self, x: ArrayLike) -> list[Array]:
        """The values of every stage of the intact network, each as (examples, units)."""
        require_order(getattr(x, "columns", ()), self.columns)
        examples = as_rows("task.x", x, self.inputs, self.dtype)
        values: list[Array] = []
        taken = 0
        for stage in self.stages:
            if stage.sources:
                below = [values[source] for source in stage.sources]
                with np.errstate(all="ignore"):
                    z = (np.hstack(below) if len(below) > 1 else below[0]) @ stage.w + stage.b
                    values.append(activate(stage.activation, z))
            else:
                values.append(examples[:, taken : (taken := taken + stage.size)])
        return values

    def __repr__(self) -> str:
        return f"<Network {'-'.join(map(str, (self.inputs, *self.layers, self.outputs)))}, {self.dtype}>"


def as_rows(key: str, x: ArrayLike, inputs: int, dtype: DTypeLike = np.float64) -> Array:
    """Points as (examples, inputs). A flat list is one point, or with a single input a list of them."""
    rows = finite_array(key, x, dtype)
    if rows.ndim < 2:
        rows = rows.reshape((-1, 1) if inputs == 1 else (1, -1))
    if rows[0].size != inputs:
        raise InputError(
            f"{key} has the shape {rows.shape}, but the network takes {inputs} inputs. "
            "Give a row for each example and a column for each input."
        )
    return rows.reshape(-1, inputs)  # images, say


def _checked_classes(given: ArrayLike | None, outputs: int) -> Array | None:
    if given is None:
        return None
    classes = np.array(np.asarray(given).tolist())  # without Python objects, which only a pickle could store
    if classes.shape != (outputs,) or classes.dtype.kind not in "biufU" or len(set(classes)) < max(2, outputs):
        problem = f"should be a different number or text for each output, of which the network has {outputs}."
        raise refusal("classes", classes.tolist(), problem)
    classes.flags.writeable = False
    return classes


def _checked_scaling(given: ArrayLike | None, inputs: int) -> Array | None:
    scaling = None if given is None else finite_array("scaling", given, np.float64)
    if scaling is not None and (scaling.shape != (2, inputs) or not scaling[0].all()):
        raise InputError(f"scaling needs a row of {inputs} factors, none of them 0, and a row of as many shifts.")
    return scaling


def _stages(graph: Graph, dtype: np.dtype[Any]) -> tuple[Stage, ...]:
    """The stages in order of evaluation: by layer, and within a layer in the order of the graph's nodes."""
    layer: dict[Hashable, int] = {}
    for vertex in nx.topological_sort(graph):
        below = max((layer[source] for source in graph.pred[vertex]), default=0)
        layer[vertex] = below + (graph.nodes[vertex].get("activation") is not None and bool(graph.pred[vertex]))
    position = {vertex: index for index, vertex in enumerate(graph)}
    last_stage: dict[Hashable, int] = {}
    stages: list[Stage] = []
    for vertex in nx.lexicographical_topological_sort(
        graph, key=lambda vertex: (layer[vertex], bool(graph.pred[vertex]), position[vertex])
    ):
        data = graph.nodes[vertex]
        no_bias = np.zeros(data["size"], dtype)
        if not graph.pred[vertex]:
            stages.append(Stage(vertex, 0, (), np.zeros((0, data["size"]), dtype), no_bias, LINEAR))
        else:
            activation = ACTIVATIONS.index(data["activation"]) if data.get("activation") else LINEAR
            sources = tuple(last_stage[source] for source in data["inputs"])
            stages.append(Stage(vertex, layer[vertex], sources, data["w"], data["b"], activation))
            if "a" in data:
                stages.append(Stage(vertex, layer[vertex], (len(stages) - 1,), data["a"], no_bias, LINEAR))
        last_stage[vertex] = len(stages) - 1
    return tuple(stages)
