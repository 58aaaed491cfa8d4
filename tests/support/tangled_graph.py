"""A network on an irregular graph, with a task and a scenario for it."""

import networkx as nx
import numpy as np

import neurosim as ns

RULES = {
    "spacing": {"rule": "spacing", "gain": 1.5},
    "reset": {"rule": "reset"},
    "count": {"rule": "count", "boost": 0.1},
}

X = np.random.default_rng(1).normal(size=(7, 4))

ITEMS = np.array(list("abbabba"))

TIMES = [0, 1, 2, 3, 5, 6, 9]


def tangle(seed=0):
    """Shallow, dense and linear vertices, shared inputs, skip edges, and nodes and inputs out of order."""
    rng = np.random.default_rng(seed)
    graph, sizes = nx.DiGraph(), {"pair": 2, ("x", 1): 1, 7: 1}
    graph.add_node("top")
    graph.add_nodes_from((name, {"size": size}) for name, size in sizes.items())
    for name, inputs, units, activation, outputs in [
        ("mix", [7, "pair"], 2, None, None),
        ("late", ["mix", ("x", 1)], 4, "sigmoid", 1),
        ("left", [("x", 1), "pair"], 5, "tanh", 2),
        ("dense", ["pair", 7], 7, "relu", None),
        ("join", ["dense", "pair"], 3, "relu", 1),
        ("middle", ["left", "join", "dense"], 8, "tanh", None),
        ("top", ["middle", 7, "left", "late"], 4, "relu", 2),
    ]:
        w = rng.normal(size=(sum(sizes[source] for source in inputs), units))
        graph.add_node(name, w=w, b=rng.normal(size=units), activation=activation, inputs=inputs)
        if outputs:
            graph.nodes[name]["a"] = rng.normal(size=(units, outputs))
        graph.add_edges_from((source, name) for source in inputs)
        sizes[name] = outputs or units
    return graph


def masks_of(simulation):
    listed = simulation.graph.nodes("neurons")
    return {name: np.array([neuron.retention for neuron in neurons]) for name, neurons in listed if neurons}


def scenario(graph, changes=None):
    base = ns.Scenario(
        seed=1,
        replicates=5,
        network=graph,
        task={"x": X, "item": ITEMS},
        forgetting={"stability": [9, 5, 12, 20]},
        reinforcement=RULES["reset"],
        schedules={"plan": {"times": [2, 6], "items": ["b"]}},
        probes={"times": TIMES, "metrics": ["output", "error", "max_error", "recall", "retained"]},
    )
    return base.replace(changes or {})
