"""Networks with weights against exact answers."""

import math
from itertools import product

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import neurosim as ns
from tests.reference.exact_answers import ACTIVATIONS, forward, scores, spacing_retention
from tests.support.builders import assert_mean, assert_mean_and_variance, figures, layered, paths, random_layers

SCORED = ["output", "error", "max_error", "recall"]
UNPRACTISED = {"reinforcement": {}, "schedules": {}}


def assert_distribution(samples, values, chances, tolerance):
    """Each row of `samples` is a row of `values`, and each of those comes up with its chance."""
    close = np.abs(samples[:, None] - values).max(2) <= tolerance
    assert close.any(1).all()
    alike = (np.abs(values[:, None] - values).max(2) <= tolerance) @ chances
    assert_mean(close, alike, alike * (1 - alike))
    mean = chances @ values
    assert_mean_and_variance(samples, mean, chances @ (values - mean) ** 2)


@pytest.mark.parametrize(
    ("dtype", "mode"), [(np.float32, "bernoulli"), (np.float64, "bernoulli"), (np.float64, "independent")]
)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_pattern_of_loss_of_a_deep_network(activation, dtype, mode):
    sizes, stabilities = (2, 3, 2, 2), [3, 5]
    changes = {"forgetting": {"stability": stabilities, "mode": mode}, "probes": {"times": [1.5, 3], "metrics": SCORED}}
    scenario = layered(UNPRACTISED | changes, sizes, activation, dtype)
    table = ns.run(scenario, replicates=4000).trajectories
    layers, patterns = random_layers(sizes, dtype), np.array(list(product([0, 1], repeat=5)))
    outputs = [forward(*layers, activation, scenario.task.x, pattern)[-1] for pattern in patterns]
    values = np.array([list(scores(output, outputs[-1]).values()) for output in outputs])
    tolerance = (1e-5 if dtype == np.float32 else 1e-12) * np.abs(values).max()
    for time, rows in table.groupby("time"):
        p = np.exp(-time / np.repeat(stabilities, sizes[1:-1]))
        assert_distribution(rows[SCORED].to_numpy(), values, np.where(patterns, p, 1 - p).prod(1), tolerance)


@pytest.mark.parametrize("mode", ["bernoulli", "independent"])
@pytest.mark.parametrize(("noise", "variance"), [(0, 1.5225), (0.1, 1.575), (1, 6.7725)])
def test_eq_124_to_127(noise, variance, mode):
    network = ns.Network.from_arrays([[[1, 2, -1]], [[2], [-1], [0.5]]], [[0, -0.5, 3], [0]])
    forgetting, probes = {"stability": 1, "noise": noise, "mode": mode}, {"times": [-math.log(0.7)]}
    result = ns.run(
        ns.Scenario(network=network, task={"x": [[1]]}, forgetting=forgetting, probes=probes, seed=1),
        replicates=100_000,
    )
    assert_mean_and_variance(paths(result, "output"), 1.05, variance)
    assert (result.checks.query("claim.str.contains('124')")["verdict"] == "holds").sum() == 2


def two_sided(**keys):
    """r(x) + r(−x), with one item on each side."""
    network = ns.Network.from_arrays([[[1, -1]], [[1], [1]]])
    task = {"x": [[0.5], [-0.5]], "item": ["right", "left"], "tolerance": 0.1}
    return ns.Scenario(network=network, task=task, forgetting={"stability": 1}, seed=1, replicates=10_000, **keys)


def test_practice_keeps_up_only_the_neurons_that_fire():
    scenario = two_sided(
        reinforcement={"rule": "count", "boost": 0.5},
        schedules={"one side": {"times": [0, 0, 0, 0], "items": ["right"]}},
        probes={"times": [2], "by": "item", "metrics": ["retained", "recall", "firings", "practices"]},
    )
    table, p = ns.run(scenario).trajectories_by("item"), np.array([1, 0.1353352832])
    assert table[["item", "firings", "practices"]].drop_duplicates().to_numpy().tolist() == [
        ["right", 4, 4],
        ["left", 0, 0],
    ]
    for metric in ("retained", "recall"):
        assert_mean_and_variance(table[metric].to_numpy().reshape(-1, 2), p, p * (1 - p))


@pytest.mark.parametrize("practice", ["study", "recall"])
def test_the_exact_sum_for_neurons_that_start_intact(practice):
    rule = {"gain": 2} | ({"recruit": 0.6} if practice == "study" else {})
    sessions, times = [0.5, 1, 2.5], [0, 0.7, 2.5, 5]
    scenario = two_sided(
        reinforcement={"practice": practice, **rule}, schedules={"plan": {"times": sessions}}, probes={"times": times}
    )
    p = np.array([spacing_retention(t, sessions, 1, study=practice == "study", intact=True, **rule) for t in times])
    assert_mean_and_variance(paths(ns.run(scenario), "retained"), p, p * (1 - p) / 2)


def test_under_recall_a_neuron_fires_only_if_the_one_below_is_there():
    scenario = ns.Scenario(
        network=ns.Network.from_arrays([[[1]], [[1]], [[1]]]),
        task={"x": [[1]]},
        forgetting={"stability": 2},
        reinforcement={"rule": "reset", "practice": "recall"},
        schedules={"plan": {"times": [1]}},
        probes={"times": [1.5], "by": "layer", "metrics": ["retained", "firings"]},
        seed=1,
    )
    table, p = ns.run(scenario, replicates=10_000).trajectories_by("layer"), np.exp([-0.5, -1])
    assert_mean_and_variance(table["firings"].to_numpy().reshape(-1, 2), p, p * (1 - p))


def test_a_network_starts_intact_and_ends_as_its_bias():
    result = ns.run(layered(UNPRACTISED | {"probes": {"times": [0, 1e4], "metrics": [*SCORED, "retained"]}}))
    assert (paths(result, "retained") == [1, 0]).all()
    assert (paths(result, "max_error")[:, 0] == 0).all() and (paths(result, "recall")[:, 0] == 1).all()
    assert_allclose(paths(result, "output")[:, 1], random_layers((2, 4, 3, 2))[1][-1].mean())


def test_a_hardwired_neuron_is_all_that_is_left():
    network = ns.Network.from_arrays([[[1, -2]], [[2], [-1]]], [[0.5, 1], [0]], "sigmoid")
    forgetting = {"stability": 1, "hardwired": 0.5}
    scenario = ns.Scenario(network=network, task={"x": [0.5]}, forgetting=forgetting, probes={"times": [0, 100]})
    assert_allclose(figures(ns.run(scenario, seed=1), "output"), [0.9621171573, 1.462117157])


def test_targets_are_values_or_class_numbers():
    scenario = layered(UNPRACTISED | {"probes.times": [0]})
    outputs = forward(*random_layers((2, 4, 3, 2)), "relu", scenario.task.x)[-1]
    assert_allclose(figures(ns.run(scenario.replace({"task.y": outputs + 0.25})), "error"), 0.25)
    classes = outputs.argmax(1) ^ np.array([1, 1, 0, 0, 0, 0])
    result = ns.run(scenario.replace({"task.y": classes}))
    assert_allclose(figures(result, "recall"), 4 / 6)
    assert "error" not in result.trajectories


@pytest.mark.parametrize(("dtype", "output"), [(np.float32, 0.0), (np.float64, 1.0)])
def test_the_precision_is_that_of_the_weights(dtype, output):
    """2²⁴ + 1 is not a float32."""
    weights, biases = [[[2**24, 1]], [[1], [0]], [[1]]], [[0, 0], [1], [-(2**24)]]
    network = ns.Network.from_arrays(*([np.array(part, dtype) for part in parts] for parts in (weights, biases)))
    forgetting = {"stability": ["inf", 1e-6, "inf"]}
    scenario = ns.Scenario(network=network, task={"x": [1]}, forgetting=forgetting, probes={"times": [0, 1]}, seed=1)
    assert figures(ns.run(scenario, replicates=3), "output").tolist() == [output, output]


def skipping_graph():
    """Two inputs, a shallow vertex, a dense layer, and edges that skip both. It is declared from the top down."""
    graph = nx.DiGraph()
    graph.add_node("out", w=[[1.0], [-2.0], [0.25]], b=[0.5], inputs=["dense", "shallow", "v"])
    graph.add_node("dense", w=[[1.5], [-1.0]], b=[0.1], activation="tanh", inputs=["shallow", "u"])
    graph.add_node("shallow", w=[[1.0, -1.0], [0.5, 2.0]], b=[0.0, 0.3], a=[[2.0], [-0.7]], activation="relu")
    graph.add_nodes_from("uv")
    graph.add_edges_from([("u", "shallow"), ("v", "shallow"), ("shallow", "dense"), ("u", "dense")])
    graph.add_edges_from([("dense", "out"), ("shallow", "out"), ("v", "out")])
    return graph


@pytest.mark.parametrize("saved", [False, True])
def test_the_graph_decides_the_order_of_evaluation(saved, tmp_path):
    def output(first, second, third, u=0.4, v=0.9):
        shallow = 2 * first * (u + 0.5 * v) - 0.7 * second * (2 * v - u + 0.3)
        return third * math.tanh(1.5 * shallow - u + 0.1) - 2 * shallow + 0.25 * v + 0.5

    network = ns.Network(skipping_graph())
    if saved:
        network.save(tmp_path / "net.npz")
        network = {"path": tmp_path / "net.npz"}
    scenario = ns.Scenario(network=network, task={"x": [[0.4, 0.9]]}, forgetting={"half_life": 1}, probes={"times": 1})
    values = np.array([[output(*pattern)] for pattern in product([0, 1], repeat=3)])
    assert_distribution(paths(ns.run(scenario, seed=1), "output"), values, np.full(8, 1 / 8), 1e-12)
