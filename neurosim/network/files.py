"""Between a network's graph and its arrays, as lists or in an npz file.

A file holds `w0`, `b0`, `w1`, `b1` and so on, one pair for each vertex with weights. That alone is a stack of layers.
`Network.save` adds `a0` and so on for shallow vertices, and `graph`: a JSON list that describes every vertex.
Either form may have `classes`, the labels of the outputs, `columns`, the names of the inputs, and `scaling`, a scaler
that has joined the first weights.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal
from neurosim.io.arrays import finite_array, read_npz, write_npz

_OPTIONAL = ("classes", "scaling", "columns")


def graph_from_layers(
    weights: Sequence[ArrayLike], biases: Sequence[ArrayLike] | None, activation: str | Sequence[str], **extras: Any
) -> nx.DiGraph[Any]:
    """A path from `input` through `layer 1`, `layer 2` and so on to `output`. `extras` are the graph's attributes."""
    hidden = len(weights) - 1
    activations = [activation] * hidden if isinstance(activation, str) else list(activation)
    if hidden < 1:
        raise InputError("A network needs at least w0 for a layer of neurons and w1 for its read-out.")
    if len(activations) != hidden:
        raise refusal("network.activation", activation, f"give one, or one for each of the {hidden} hidden layers.")
    if biases is not None and len(biases) != len(weights):
        raise InputError(f"There are {len(weights)} weight matrices and {len(biases)} biases. Give one for each.")
    graph: nx.DiGraph[Any] = nx.DiGraph(**extras)
    first = finite_array("w0", weights[0])
    graph.add_node("input", size=len(first) if first.ndim > 1 else 1)
    for index, name in enumerate([*(f"layer {number + 1}" for number in range(hidden)), "output"]):
        graph.add_node(name, w=weights[index], activation=activations[index] if index < hidden else None)
        if biases is not None:
            graph.nodes[name]["b"] = biases[index]
    nx.add_path(graph, list(graph))
    return graph


def read_graph(path: Path, activation: str | Sequence[str] | None) -> nx.DiGraph[Any]:
    arrays = read_npz(path)
    extras = {name: arrays.pop(name) for name in _OPTIONAL if name in arrays}
    graph = (_described_graph if "graph" in arrays else _stacked_graph)(arrays, activation)
    graph.graph.update(extras, columns=np.ravel(extras.get("columns", ())))
    return graph


def _stacked_graph(arrays: dict[str, Array], activation: str | Sequence[str] | None) -> nx.DiGraph[Any]:
    count = max(2, sum(name.startswith("w") for name in arrays))
    if set(arrays) != {f"{letter}{index}" for letter in "wb" for index in range(count)}:
        expected = ", ".join(f"w{index}, b{index}" for index in range(count))
        raise InputError(f"it holds the arrays {', '.join(arrays)}. Save exactly {expected}; a bias may be all zeros.")
    weights, biases = ([arrays[f"{letter}{index}"] for index in range(count)] for letter in "wb")
    return graph_from_layers(weights, biases, activation or "relu")


def _described_graph(arrays: dict[str, Array], activation: str | Sequence[str] | None) -> nx.DiGraph[Any]:
    graph: nx.DiGraph[Any] = nx.DiGraph()
    try:
        vertices = json.loads(str(arrays["graph"]))
        names = [_hashable(vertex["name"]) for vertex in vertices]
        graph.add_nodes_from(names)
        for name, vertex in zip(names, vertices, strict=True):
            data = graph.nodes[name]
            if "inputs" not in vertex:
                data["size"] = vertex["size"]
                continue
            data |= {letter: arrays[f"{letter}{vertex['number']}"] for letter in vertex["arrays"]}
            data |= {"activation": vertex["activation"], "inputs": [names[index] for index in vertex["inputs"]]}
            graph.add_edges_from((source, name) for source in data["inputs"])
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"its `graph` is damaged ({error!r}). Save the network again.") from None
    saved = [data["activation"] for data in graph.nodes.values() if data.get("activation")]
    if activation and saved != ([activation] * len(saved) if isinstance(activation, str) else list(activation)):
        raise refusal(
            "network.activation", activation, f"the file was saved with {sorted(set(saved))}. Remove the key."
        )
    return graph


def write_graph(graph: nx.DiGraph[Any], path: Path) -> None:
    position = {name: index for index, name in enumerate(graph)}
    vertices: list[dict[str, Any]] = []
    extras = {name: graph.graph[name] for name in _OPTIONAL}
    arrays = {name: value for name, value in extras.items() if value is not None and len(value)}
    number = 0
    for name, data in graph.nodes.items():
        if not graph.pred[name]:
            vertices.append({"name": name, "size": int(data["size"])})
            continue
        letters = [letter for letter in "wba" if letter in data]
        arrays |= {f"{letter}{number}": data[letter] for letter in letters}
        inputs = [position[source] for source in data["inputs"]]
        vertices.append(
            {"name": name, "inputs": inputs, "activation": data.get("activation"), "number": number, "arrays": letters}
        )
        number += 1
    write_npz(path, arrays | {"graph": np.array(json.dumps(vertices, default=_plain_name))})


def _plain_name(name: object) -> object:
    """A name that JSON has no form for."""
    return name.item() if isinstance(name, np.generic) else str(name)


def _hashable(name: Any) -> Any:
    """JSON turns tuples into lists."""
    return tuple(map(_hashable, name)) if isinstance(name, list) else name
