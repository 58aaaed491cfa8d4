"""What a network's graph must be: a connected DAG with one sink, whose vertices have weights that fit."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal, suggest
from neurosim.io.arrays import finite_array
from neurosim.laws.activations import ACTIVATIONS

# A vertex may carry attributes of the user's own, but these would be silently ignored.
_MISNAMED = {name: name for name in ("w", "b", "a", "activation")} | {
    "weights": "w", "bias": "b", "biases": "b", "act": "activation", "activations": "activation", "sigma": "activation",
}  # fmt: skip


def check_structure(graph: nx.DiGraph[Any]) -> None:
    """Refuse a graph that is not a connected DAG with one sink (Def. 2.6)."""
    if not isinstance(graph, nx.DiGraph) or graph.is_multigraph() or not graph.number_of_edges():
        raise refusal("network", graph, "should be a networkx DiGraph with at least one edge.")
    if not nx.is_directed_acyclic_graph(graph):
        cycle = " -> ".join(repr(edge[0]) for edge in (*nx.find_cycle(graph), nx.find_cycle(graph)[0]))
        raise InputError(f"The network's graph has a cycle, {cycle}. Remove one of those edges.")
    if not nx.is_weakly_connected(graph):
        apart = min(map(list, nx.weakly_connected_components(graph)), key=len)[:5]
        raise InputError(f"The network's graph is not connected: {apart} stand apart. Join them or remove them.")
    if len(sinks := [vertex for vertex in graph if not graph.succ[vertex]]) > 1:
        raise InputError(f"The network's graph has several ends, {sinks[:5]}. Lead them into one output vertex.")


def ordered_inputs(graph: nx.DiGraph[Any]) -> dict[Hashable, list[Hashable]]:
    """Each vertex but the sources, in order of evaluation, with its predecessors in the order that it takes them."""
    position = {vertex: index for index, vertex in enumerate(graph)}
    inputs = {}
    for vertex in nx.topological_sort(graph):
        if below := sorted(graph.pred[vertex], key=position.__getitem__):
            inputs[vertex] = listed = list(graph.nodes[vertex].get("inputs", below))
            if len(listed) != len(below) or set(listed) != set(below):
                raise refusal(f"{vertex}: inputs", listed, f"should list its predecessors, {below}.")
    return inputs


def checked_copy(original: nx.DiGraph[Any], dtype: np.dtype[Any]) -> nx.DiGraph[Any]:
    """A copy in which every vertex has its `size` and its `inputs`, and arrays that nobody else can change."""
    graph: nx.DiGraph[Any] = nx.DiGraph()
    graph.add_nodes_from(original.nodes(data=True))
    graph.add_edges_from(original.edges)
    for source, target, weight in original.edges(data="weight", default=1):
        if np.any(weight != 1):
            raise refusal(f"{source} -> {target}: weight", weight, f"has no effect. Put it in the `w` of {target!r}.")
    inputs = ordered_inputs(graph)
    for vertex in nx.topological_sort(graph):
        data = graph.nodes[vertex]
        for name in data:
            if (meant := _MISNAMED.get(str(name).lower(), name)) != name:
                raise refusal(f"{vertex}: {name}", data[name], f"has no effect. Name it `{meant}`.")
        if vertex in inputs:
            data["inputs"] = inputs[vertex]
            _check_weights(vertex, data, sum(graph.nodes[source]["size"] for source in inputs[vertex]), dtype)
        elif "w" in data:
            raise InputError(f"The vertex {vertex!r} has weights but no in-edge. Join its inputs to it.")
        elif not isinstance(size := data.setdefault("size", 1), int | np.integer) or size < 1:
            raise refusal(f"{vertex}: size", size, "should be the number of inputs that the vertex stands for.")
    return graph


def _check_weights(vertex: Hashable, data: dict[str, Any], inputs: int, dtype: np.dtype[Any]) -> None:
    if "w" not in data:
        raise InputError(f"The vertex {vertex!r} has in-edges but no weights. Give it `w`, of shape ({inputs}, units).")
    activation = data.get("activation")
    if (activation is not None or "a" in data) and activation not in ACTIVATIONS:
        raise refusal(f"{vertex}: activation", activation, f"unknown. {suggest(activation, ACTIVATIONS)}")

    def matrix(name: str, rows: int, reason: str) -> Array:
        array = finite_array(f"{vertex}: {name}", data[name], dtype)
        if array.ndim < 2:
            array = array.reshape((1, -1) if rows == 1 else (-1, 1))
        if array.ndim != 2 or len(array) != rows:
            raise InputError(
                f"{vertex}: {name} has the shape {np.shape(data[name])}, but {reason}. "
                f"It should be ({rows}, outputs); transpose it if it is (outputs, inputs)."
            )
        return array

    data["w"] = matrix("w", inputs, f"the layer below gives {inputs} values")
    units = data["w"].shape[1]
    data["b"] = finite_array(f"{vertex}: b", data.get("b", np.zeros(units)), dtype).reshape(-1)
    if len(data["b"]) != units:
        raise InputError(f"{vertex}: b has {len(data['b'])} values, but w has {units} columns. Give one for each.")
    if "a" in data:
        data["a"] = matrix("a", units, f"the vertex has {units} neurons")
    data["size"] = data.get("a", data["w"]).shape[1]
