"""Networks on any connected DAG, against a twin that masks each neuron and evaluates the graph as it is written."""

import networkx as nx
import numpy as np
import pytest

import neurosim as ns
from tests.support.builders import assert_mean_and_variance, assert_same_run, paths, refusal_of
from tests.support.tangled_graph import ITEMS, RULES, TIMES, X, masks_of, scenario, tangle

SIGMA = {
    "relu": lambda z: np.maximum(z, 0), "tanh": np.tanh, "sigmoid": lambda z: 1 / (1 + np.exp(-z)), None: lambda z: z,
}  # fmt: skip


def twin(graph, x, masks):
    """The output, and whether each vertex's neurons fire on each example."""
    values, fired = {"pair": x[:, :2], ("x", 1): x[:, 2:3], 7: x[:, 3:]}, {}
    for name in nx.topological_sort(graph):
        if "w" in (data := graph.nodes[name]):
            z = np.hstack([values[source] for source in data["inputs"]]) @ data["w"] + data["b"]
            mask = masks.get(name, 1)
            fired[name], neurons = (z > 0) & (mask > 0), SIGMA[data["activation"]](z) * mask
            values[name] = neurons @ data["a"] if "a" in data else neurons
    return values["top"], fired


def test_the_intact_network_is_its_graph():
    network = ns.Network(tangle())
    assert (network.inputs, network.layers, network.outputs) == (4, (16, 3, 8, 4), 2)
    np.testing.assert_allclose(network.predict(X), twin(tangle(), X, {})[0])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("mode", "practice"),
    [("bernoulli", "study"), ("bernoulli", "recall"), ("independent", "study"), ("deterministic", "study")],
)
def test_every_probe_of_a_run_is_the_masked_graph(mode, practice, rule):
    graph = tangle()
    tested = scenario(graph, {"forgetting.mode": mode, "reinforcement": RULES[rule] | {"practice": practice}})
    trajectories, intact = ns.run(tested).trajectories.set_index(["replicate", "time"]), twin(graph, X, {})[0]
    assert trajectories["error"].nunique() >= len(TIMES) - 2
    for replicate in (0, 4):
        simulation = ns.Simulation(tested, replicate)
        for time in TIMES:
            masks = masks_of(simulation.run(time))
            output = twin(graph, X, masks)[0]
            expected = {
                "output": output.mean(),
                "error": np.sqrt(np.mean((output - intact) ** 2)),
                "max_error": np.abs(output - intact).max(),
                "recall": np.mean(output.argmax(1) == intact.argmax(1)),
                "retained": np.concatenate(list(masks.values())).mean(),
            }
            assert trajectories.loc[replicate, time][list(expected)].to_dict() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("practice", ["study", "recall"])
def test_neurons_fire_as_in_the_intact_or_the_masked_graph(practice):
    simulation = ns.Simulation(scenario(tangle(), {"reinforcement.practice": practice})).run(2)
    masks = masks_of(simulation) if practice == "recall" else {}
    assert practice == "study" or not np.concatenate(list(masks.values())).all()
    fired = twin(tangle(), X[ITEMS == "b"], masks)[1]
    for name in masks_of(simulation):
        assert [neuron.firings for neuron in simulation.graph.nodes[name]["neurons"]] == fired[name].sum(0).tolist()


def test_each_layer_forgets_at_its_own_rate_and_is_measured_apart():
    tested = scenario(tangle(), {"forgetting.stability": ["inf", 1e-9, "inf", "inf"], "probes.by": ["layer"]})
    lost = [name for name, mask in masks_of(ns.Simulation(tested).run(1)).items() if not mask.any()]
    assert lost == ["join"]
    errors = ns.run(tested).summary_by("layer").query("time == 1 and metric == 'error'")["mean"].tolist()
    output, intact = twin(tangle(), X, {"join": 0})[0], twin(tangle(), X, {})[0]
    assert errors[0] < 1e-12 and errors[3] == pytest.approx(np.sqrt(np.mean((output - intact) ** 2)))


def test_noise_passes_through_shallow_vertices_and_skip_edges():
    graph = nx.DiGraph([("x", "g"), ("g", "h"), ("g", "f"), ("h", "f")])
    graph.nodes["g"].update(w=[[1, 1]], a=[2, -1], activation="relu")
    graph.nodes["h"].update(w=[[1]], b=[100], a=[3], activation="relu")
    graph.nodes["f"].update(w=[1, 1])
    forgetting, probes = {"stability": "inf", "noise": 0.1}, {"times": [1], "metrics": ["output"]}
    result = ns.run(ns.Scenario(seed=1, network=graph, task={"x": [1]}, forgetting=forgetting, probes=probes))
    # f = 4g + 300 + 3δ₃, where g = 1 + 2δ₁ − δ₂.
    assert_mean_and_variance(paths(result, "output"), 304, (16 * 5 + 9) * 0.1**2)


def test_a_saved_network_keeps_its_names_its_order_and_its_runs(tmp_path):
    network = ns.Network(tangle())
    network.save(tmp_path / "net.npz")
    loaded = ns.Network.load(tmp_path / "net.npz")
    assert list(loaded.graph.nodes("inputs")) == list(network.graph.nodes("inputs"))
    assert_same_run(ns.run(scenario(network)), ns.run(scenario({"path": tmp_path / "net.npz"})))


def test_vertices_with_numpy_names_stay_apart_in_a_file(tmp_path):
    graph = nx.DiGraph([(np.int64(0), "0"), ("0", np.int64(1))])
    graph.nodes["0"].update(w=[2], activation="relu")
    graph.nodes[1].update(w=[3])
    ns.Network(graph).save(tmp_path / "net.npz")
    loaded = ns.Network.load(tmp_path / "net.npz")
    assert list(loaded.graph) == [0, "0", 1] and loaded.predict([1]).item() == 6


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda graph: graph.add_edge("top", "mix"), "cycle"),
        (lambda graph: graph.add_edge("far", "away"), "not connected"),
        (lambda graph: graph.remove_edge("late", "top"), "several ends"),
        (lambda graph: graph.nodes["join"].update(inputs=["dense", "dense"]), "should list its predecessors"),
        (lambda graph: graph.nodes["join"].pop("w"), "no weights"),
        (lambda graph: graph.nodes["join"].update(a=np.ones((2, 1))), "has 3 neurons"),
        (lambda graph: graph.nodes["top"].pop("a"), "linear read-out"),
    ],
)
def test_a_graph_that_cannot_work_is_refused(spoil, message):
    spoil(graph := tangle())
    with pytest.raises(ns.InputError, match=message):
        ns.Network(graph)


def test_weights_that_a_graph_holds_under_other_names_are_refused():
    graph = nx.DiGraph([("x", "f")])
    graph.nodes["f"].update(w=[[1]], a=[1], activation="relu", colour="red")
    ns.Network(graph)
    graph.nodes["f"]["bias"] = [-1]
    assert "Name it `b`" in refusal_of(ns.Network, graph)
    graph.edges["x", "f"]["weight"] = 3
    assert "x -> f: weight" in refusal_of(ns.Network, graph)
