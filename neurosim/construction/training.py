"""Training a network of a given shape on a function or a task."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

import networkx as nx
import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.construction.functions import TARGETS, GFunction
from neurosim.construction.graphs import graph_from_edges, layered_graph, sources, tree_graph
from neurosim.construction.loss import Loss, minimise
from neurosim.errors import InputError, prefixed, refusal, require_memory
from neurosim.laws.activations import ACTIVATIONS, activate
from neurosim.network.network import Graph, Network
from neurosim.network.validation import check_structure, ordered_inputs
from neurosim.scenario.keys import refuse_void_keys
from neurosim.scenario.tables.constructed_kinds import ShapeName, TargetName, Trained
from neurosim.scenario.tables.task import Examples, Task

_MOST_SEPARATE_INPUTS = 16  # more, if all are joined alike, share one vertex


def train(target: TargetName | GFunction | Task, shape: ShapeName | Graph = "shallow", **keys: Any) -> Network:
    """A network trained on a bundled function, a `GFunction` or a `Task`. `keys` are those of `Trained`.

    `shape` may be any connected DAG. Its sources take the inputs in the order of its nodes, and each other vertex
    becomes a shallow network.

    >>> network = train("sine", units=4, examples=100)
    >>> network, network.predict([0.5]).round(2).item()
    (<Network 1-4-1, float64>, 1.0)
    """
    graph = shape if isinstance(shape, nx.DiGraph) else None
    if graph is not None:
        check_structure(graph)
        for key in sorted(keys.keys() & {"edges", "inputs"}):
            raise refusal(key, keys[key], "has no effect: the graph gives its own. Remove it.")
        number = {vertex: index for index, vertex in enumerate(graph)}
        keys |= {"edges": [(number[below], number[above]) for below, above in graph.edges]}
    name = None if isinstance(target, GFunction | Task) else target
    table = Trained(target=name, shape="graph" if isinstance(shape, nx.DiGraph) else shape, **keys)
    refuse_void_keys({"network": table.given() | ({"target": target} if isinstance(target, GFunction) else {})})
    if isinstance(target, Task):
        examples = target.examples()
    else:
        examples = sample(target if isinstance(target, GFunction) else TARGETS[target], table, "examples")
    return trained(table, examples) if graph is None else _fit(table, examples, graph)


def sample(function: GFunction, table: Trained, key: Literal["examples", "held_out"]) -> Examples:
    """As many points of the function as that key of the table asks for. Each key has points of its own."""
    seed = np.random.SeedSequence(table.seed, spawn_key=[int(key == "held_out")])
    with prefixed(f"network.{key}: "):
        return function.task(getattr(table, key), seed).examples()


@dataclass(frozen=True)
class _Order:
    """All that decides a trained network. The examples are compared by their digests."""

    table: Trained
    digests: tuple[object, ...]
    examples: Examples = field(compare=False)


def trained(table: Trained, examples: Examples) -> Network:
    """The network that the table asks for. The last few are kept, so a process trains each once."""
    arrays = [array for array in (examples.x, examples.y) if array is not None]
    digests = [(array.shape, array.dtype, hashlib.sha256(array.tobytes()).digest()) for array in arrays]
    return _fit_once(_Order(table, tuple(digests), examples))


@lru_cache(maxsize=32)
def _fit_once(order: _Order) -> Network:
    return _fit(order.table, order.examples, None)


def _fit(table: Trained, examples: Examples, graph: Graph | None) -> Network:
    labels = np.unique(examples.y) if examples.y is not None and examples.y.dtype.kind == "U" else None
    if labels is not None and table.classify is False:
        raise refusal("network.classify", False, "task.y is text, which can only be class labels. Remove it.")
    examples = replace(examples, y=examples.numeric_y(labels))
    x, y, classify = _arrays(examples, labels is not None or table.classify)
    # Train on standard scales, and fold them into the weights afterwards. A shallow network has no bias to take up
    # the mean of y, so where that dwarfs the rest, one of its neurons is kept back to hold it.
    dense, far_off = table.shape == "dense", (np.abs(y.mean(0)) > 3 * y.std(0)).any()
    centred = not classify and (dense or bool(far_off and table.units > 1))
    graph = _blank(table, graph, x.shape, y.shape[1], kept_back=centred and not dense)
    x_centre, y_centre = x.mean(0), y.mean(0) * centred
    x_scale, y_scale = 2 * _spread(x, x_centre), np.ones(y.shape[1]) if classify else _spread(y, y_centre)
    loss = Loss(Network(graph), (x - x_centre) / x_scale, (y - y_centre) / y_scale, classify, table.weight_decay)
    vector = minimise(loss, table.starts, table.steps, np.random.SeedSequence(table.seed, spawn_key=[2]))
    for index in loss.places:
        w, b = loss.weights(vector, index)
        graph.nodes[loss.stages[index].vertex].update({"w": w, "b": b} if b.size else {"a": w})
    _take_raw_inputs(graph, x_centre, x_scale)
    _give_raw_outputs(graph.nodes[loss.stages[-1].vertex], y_centre, y_scale)
    graph.graph["classes"] = labels
    return Network(graph)


def _arrays(examples: Examples, classify: bool | None) -> tuple[Array, Array, bool]:
    """The inputs and the targets as rows, with classes as one-hot rows, and whether they are classes."""
    if examples.y is None:
        raise InputError("task.y is missing. Training needs targets: add them to the task, or name a network.target.")
    examples.grouped(len(np.atleast_1d(examples.x)))
    x, y = (array.reshape(len(examples.y), -1).astype(np.float64) for array in (examples.x, examples.y))
    values = np.unique(y)
    numbered = y.shape[1] == 1 and len(values) > 1 and np.array_equal(values, np.arange(len(values)))
    if classify and not numbered:
        raise refusal("task.y", values[:10].tolist(), "number the classes 0, 1, 2 and so on, with examples of each.")
    if classify or (classify is None and numbered and 2 * len(values) <= len(y)):
        require_memory(40 * len(y) * len(values), f"task.y has {len(values):,} classes", "Set classify = false.")
        return x, (y == values).astype(np.float64), True
    return x, y, False


def _spread(values: Array, centre: Array) -> Array:
    """The RMS distance of each column from its centre, or for a constant column its size."""
    largest = np.where(values.any(0), np.abs(values).max(0), 1)
    share = np.sqrt(np.mean(((values - centre) / largest) ** 2, axis=0))
    return np.where(share > 1e-12, share * largest, largest)


def _shape(table: Trained, inputs: int) -> Graph:
    if table.shape == "tree":
        return tree_graph(inputs, table.arity)
    if table.edges is not None:
        return graph_from_edges(table.edges, table.inputs)
    widths = table.widths or ()
    if table.shape == "dense":
        graph: Graph = nx.path_graph(["x", *(f"layer {number + 1}" for number in range(len(widths))), "f"], nx.DiGraph)
    else:
        with prefixed("network."):
            if inputs <= _MOST_SEPARATE_INPUTS:
                return layered_graph(inputs, widths)
            graph = nx.relabel_nodes(layered_graph(1, widths), {"x1": "x"})
    graph.nodes["x"]["size"] = inputs
    return graph


def _blank(table: Trained, given: Graph | None, x_shape: tuple[int, ...], outputs: int, kept_back: bool) -> Graph:
    """The graph with weights of the right shapes, all zero."""
    count, inputs = x_shape
    shape = _shape(table, inputs) if given is None else given
    graph: Graph = nx.DiGraph()
    graph.add_nodes_from(
        (vertex, {"size": 1 if shape.pred[vertex] else data.get("size", 1)}) for vertex, data in shape.nodes.items()
    )
    graph.add_edges_from(shape.edges)
    if (taken := sum(graph.nodes[vertex]["size"] for vertex in sources(graph))) != inputs:
        problem = f"has {taken} inputs, but what it learns has {inputs}. Give it a source for each."
        raise InputError(f"network.edges: the graph with the sources {sources(graph)[:10]} {problem}")
    widths = iter([*(table.widths or ()), outputs])
    sizes = f"network.{'widths' if table.shape == 'dense' else 'units'} with {count:,} examples"
    needed = 0
    for vertex, below in ordered_inputs(shape).items():
        data, rows = graph.nodes[vertex], sum(graph.nodes[source]["size"] for source in below)
        units = next(widths) if table.shape == "dense" else table.units - (kept_back and not graph.succ[vertex])
        needed += 400 * (rows + outputs) * units + 32 * (rows + units) * count  # L-BFGS keeps many copies
        require_memory(needed, sizes, "Use a smaller network, or fewer examples.")
        data |= {"inputs": below, "w": np.zeros((rows, units)), "size": units}
        if table.shape != "dense":
            data["size"] = 1 if graph.succ[vertex] else outputs
            data["a"] = np.zeros((units, data["size"]))
        data["activation"] = table.activation if "a" in data or graph.succ[vertex] else None
    return graph


def _take_raw_inputs(graph: Graph, centre: Array, scale: Array) -> None:
    """Change the weights that were trained on (x − centre)/scale into those for x itself."""
    bounds = np.cumsum([graph.nodes[vertex]["size"] for vertex in sources(graph)])[:-1]
    scales = dict(zip(sources(graph), np.split(np.array([centre, scale]), bounds, axis=1), strict=True))
    for data in graph.nodes.values():
        if "w" in data:
            parts = [
                scales.get(source, np.repeat([[0], [1]], graph.nodes[source]["size"], 1)) for source in data["inputs"]
            ]
            centres, factors = np.hstack(parts)
            data["w"] = data["w"] / factors[:, None]
            data["b"] = data["b"] - centres @ data["w"]


def _give_raw_outputs(sink: dict[str, Any], centre: Array, scale: Array) -> None:
    """Change the weights that were trained for (y − centre)/scale into those for y itself."""
    if "a" not in sink:
        sink |= {"w": sink["w"] * scale, "b": sink["b"] * scale + centre}
        return
    sink["a"] = sink["a"] * scale
    if centre.any():
        steady = activate(ACTIVATIONS.index(sink["activation"]), np.ones(1))
        sink["w"], sink["b"] = np.pad(sink["w"], [(0, 0), (0, 1)]), np.append(sink["b"], 1)
        sink["a"] = np.vstack([sink["a"], centre / steady])
