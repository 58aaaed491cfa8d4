"""Trained networks, from Python and from a scenario."""

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import approx_fprime

import neurosim as ns
from neurosim.construction.functions import TARGETS
from neurosim.construction.loss import Loss
from neurosim.engine.plan import make_plan
from tests.support.builders import figures
from tests.support.tangled_graph import X, tangle

SKIPPING = [["x3", "g"], ["x1", "g"], ["x1", "h"], ["x4", "h"], ["x2", "h"], ["g", "f"], ["h", "f"], ["x1", "f"]]


def scenario(task=None, **network):
    keys = {"kind": "trained", "starts": 1} | network
    return ns.Scenario(
        seed=1, replicates=4, network=keys, task=task, forgetting={"stability": 5}, probes={"times": [0, 5]}
    )


def rms(network, x, y):
    return np.sqrt(np.mean((network.predict(x) - np.reshape(y, (len(x), -1))) ** 2, axis=0))


@pytest.mark.parametrize("classify", [False, True])
def test_the_gradient_is_that_of_the_loss(classify):
    loss = Loss(ns.Network(tangle()), X, np.eye(2)[np.arange(len(X)) % 2], classify, decay=0.01)
    vector = np.random.default_rng(0).normal(0, 0.5, loss.size)
    numeric = approx_fprime(vector, lambda at: loss.value_and_gradient(at)[0])
    np.testing.assert_allclose(loss.value_and_gradient(vector)[1], numeric, atol=1e-5)


def test_the_gauss_newton_matrix_is_the_hessian_at_a_perfect_fit():
    network = ns.Network(tangle())
    loss = Loss(network, X, network.predict(X), classify=False, decay=0.01)
    vector = np.empty(loss.size)
    for index, (w, b) in loss.places.items():
        vector[w], vector[b] = network.stages[index].w.ravel(), network.stages[index].b[: b.stop - b.start]
    numeric = approx_fprime(vector, lambda at: loss.value_and_gradient(at)[1])
    np.testing.assert_allclose(loss.gauss_newton(vector), numeric, rtol=1e-4, atol=1e-4)


def test_the_matching_tree_beats_a_shallow_network_of_its_size_and_both_forget():
    errors = []
    for changes, parameters in [({}, 168), ({"network.shape": "shallow", "network.units": 17}, 170)]:
        tested = ns.load("tree", changes | {"replicates": 50, "network.starts": 1})
        vertices = make_plan(tested, 1).model.network.graph.nodes.values()
        assert sum(data[name].size for data in vertices if "w" in data for name in "wba") == parameters
        errors.append(figures(ns.run(tested), "error"))
    deep, shallow = errors
    assert deep[0] < shallow[0] / 5 and 0.16 < shallow[0] < 0.21
    assert deep[-1] > 0.5 and shallow[-1] > 0.5


def test_a_tree_that_pairs_the_wrong_inputs_gains_nothing():
    crossed = nx.relabel_nodes(ns.tree_graph(8), {"x2": "x5", "x5": "x2", "x4": "x7", "x7": "x4"})
    tested = scenario(target="tree", shape="graph", edges=list(crossed.edges), units=6, steps=40)
    assert figures(ns.run(tested), "error")[0] > 0.2


def test_a_list_of_edges_gives_any_graph():
    tested = scenario(target="crossed", shape="graph", edges=SKIPPING, units=5, examples=300)
    assert {tuple(edge) for edge in SKIPPING} == set(ns.Simulation(tested).graph.edges)
    assert figures(ns.run(tested), "error")[0] < 0.03


def test_the_network_follows_its_own_seed_and_is_trained_once():
    tested = scenario(target="sine", examples=50, steps=5)
    first = make_plan(tested, seed=1).model
    assert make_plan(tested.replace({"forgetting.stability": 9}), seed=2).model.network is first.network
    assert ns.train("sine", starts=1, examples=50, steps=5) is first.network
    afresh = ns.train(TARGETS["sine"], ns.layered_graph(1), starts=1, examples=50, steps=5)
    assert afresh is not first.network and afresh.predict([0.3]) == first.network.predict([0.3])
    assert make_plan(tested.replace({"network.seed": 1}), 1).model.network.predict([0.3]) != afresh.predict([0.3])


def test_probes_use_points_that_training_never_saw():
    tested = scenario(target="sine", examples=3, held_out=3, weight_decay=0)
    assert figures(ns.run(tested), "error")[0] > 1e-3  # three points are fitted to rounding


def test_a_changed_task_file_is_learned_anew(tmp_path):
    x = np.linspace(-1, 1, 30)
    for y in (x**2, -x):
        np.savez(tmp_path / "task.npz", x=x, y=y)
        assert figures(ns.run(scenario({"path": tmp_path / "task.npz"}, steps=30)), "error")[0] < 0.02


@pytest.mark.parametrize(
    "keys",
    [
        {"shape": "shallow"},
        {"shape": "tree", "activation": "softplus"},
        {"shape": "layered", "widths": [2], "units": 4, "activation": "sigmoid"},
        {"shape": "dense", "widths": [24, 24], "activation": "relu"},
    ],
)
def test_columns_may_have_any_scale_and_offset(keys):
    u = np.random.default_rng(0).uniform(-1, 1, (150, 2))
    x = np.column_stack([np.full(len(u), 0.1), u * [1e4, 1e-3] + [1e6, 5]])
    y = np.column_stack([1e5 + 10 * np.sin(2 * u[:, 0]), 1e-6 * u[:, 0] * u[:, 1]])
    assert (rms(ns.train(ns.Task(x=x, y=y), starts=1, **keys), x, y) < 0.1 * y.std(0)).all()


def test_the_neuron_that_holds_a_far_off_mean_is_one_of_the_units():
    network = ns.train(ns.Task(x=[0, 1, 2], y=[100.5, 101, 100]), units=4, starts=1)
    assert network.layers == (4,) and network.predict([1]).item() == pytest.approx(101, abs=0.01)


def test_class_numbers_make_a_classifier_unless_told_otherwise():
    x = np.random.default_rng(0).uniform(-1, 1, (90, 20))
    task = {"x": x, "y": x[:, :3].argmax(1)}
    assert figures(ns.run(scenario(task, steps=60)), "recall")[0] == 1
    assert ns.train(ns.Task(**task), classify=False, units=2, starts=1, steps=1).outputs == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "network.target is missing"),
        ({"target": "tre"}, "network.target = 'tre'"),
        ({"target": "sine", "activation": "step"}, "network.activation"),
        ({"target": "sine", "arity": 3}, "network.arity = 3: has no effect"),
        ({"target": "sine", "edges": [["x1", "f"]]}, 'set shape = "graph"'),
        ({"target": "sine", "shape": "layered"}, "network.widths is missing"),
        ({"target": "sine", "units": 10**10}, "network.units.*GB"),
        ({"target": "sine", "examples": 10**12}, "GB"),
        ({"target": "sine", "held_out": 5, "task": {"x": [0]}}, "network.held_out = 5: has no effect"),
        ({"target": "tree", "shape": "graph", "edges": SKIPPING}, "has 4 inputs, but what it learns has 8"),
        ({"target": "bump", "shape": "graph", "edges": [["x1", "f"], ["x2", "g"]]}, "not connected"),
        ({"task": {"x": [1, 2]}}, "task.y is missing"),
        ({"task": {"x": [1, 2], "y": [1, 2, 3]}}, "task.y has 3 rows"),
        ({"task": {"x": [1, 2], "y": [1, 3]}, "classify": True}, "number the classes"),
        ({"task": {"x": [1, 2], "y": [1, 3]}, "examples": 5}, "network.examples = 5: has no effect"),
    ],
)
def test_bad_input_is_refused(keys, message):
    with pytest.raises(ns.InputError, match=message):
        ns.run(scenario(**keys))


def test_train_refuses_keys_without_effect():
    with pytest.raises(ns.InputError, match="arity = 3: has no effect"):
        ns.train("sine", arity=3)
    with pytest.raises(ns.InputError, match="the graph gives its own"):
        ns.train("bump", ns.tree_graph(2), inputs=["x2", "x1"])
