"""The small networks on which the paper's claims are shown to hold or to fail."""

import math

import networkx as nx
import numpy as np

import neurosim as ns

ALL = ["a", "w", "b"]


def stabilities(*retentions):
    """Those that leave each layer with this retention at time 1."""
    return [-1 / math.log(p) if p < 1 else "inf" for p in retentions]


def forgets(network, retentions, x=1.0, y=None, times=(1,), replicates=20_000, by=(), **forgetting):
    """A scenario whose layers have these retentions at time 1."""
    return ns.Scenario(
        seed=1,
        replicates=replicates,
        network=network,
        task={"x": np.atleast_1d(x), "y": y},
        forgetting={"stability": stabilities(*retentions)} | forgetting,
        probes={"times": times, "metrics": ["output", "error", "max_error", "retained"], "by": by},
    )


def scales(network, retentions, decays=("a",), **keys):
    """The same, in the deterministic mode."""
    return forgets(network, retentions, replicates=1, mode="deterministic", decays=decays, **keys)


def shallow(a, w, b, activation="relu"):
    return ns.Network.from_arrays([[w], np.transpose([a])], [b, [0.0]], activation)


def net_a():
    return shallow([2.0, -1.0], [1.0, -2.0], [0.5, 1.0], "sigmoid")


def chain(weights, biases):
    """One ReLU in each layer. The last weight is the read-out's."""
    return ns.Network.from_arrays([[[float(w)]] for w in weights], [[float(b)] for b in (*biases, 0)])


def pair(bias):
    """r(u + v + bias), where u and v are the masks of the first layer."""
    return ns.Network.from_arrays([[[1.0, 1.0]], [[1.0], [1.0]], [[1.0]]], [[0.0, 0.0], [bias], [0.0]])


def two_pairs():
    """r((u + v)(p + q)/4 − ¼), where p and q are the masks of the second layer."""
    weights = [np.ones((1, 2)), np.ones((2, 2)), np.full((2, 1), 0.25), np.ones((1, 1))]
    return ns.Network.from_arrays(weights, [[0.0, 0.0], [0.0, 0.0], [-0.25], [0.0]])


def with_skip(weight=1.0):
    """r(r(x) + weight·x)."""
    graph = nx.DiGraph([("x", "g"), ("x", "f"), ("g", "f")])
    graph.add_node("g", w=[[1.0]], a=[[1.0]], activation="relu")
    graph.add_node("f", w=[[1.0], [weight]], a=[[1.0]], activation="relu", inputs=["g", "x"])
    return ns.Network(graph)


def verdicts(checks, claim):
    return set(checks.loc[checks["claim"].str.contains(claim, regex=False), "verdict"])
