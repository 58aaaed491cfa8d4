"""Synapses as the unit that forgets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import neurosim as ns
from neurosim.api.vertices import of_result
from tests.reference.twin_graph import random_graph
from tests.reference.twin_synapses import SynapseTwin
from tests.support.builders import (
    assert_mean_and_variance,
    assert_same_run,
    assert_same_table,
    figures,
    layered,
    paths,
    refusal_of,
    traces,
)

SYNAPSES = {"forgetting.unit": "synapse"}
METRICS = ["recall", "retained", "output", "error", "max_error"]
UNPRACTISED = {"schedules": {}, "reinforcement": {}}


def synaptic(changes=None, **keys):
    """4 and 3 neurons, with 12 and 6 synapses."""
    return layered(SYNAPSES | (changes or {}), **keys)


def masks_of(scenario):
    """`reading.retained` at the last probe."""
    seen = {}

    def watch(reading):
        seen.update(zip(reading.replicates, reading.retained, strict=True))
        return reading.retained.mean(1)

    ns.run(scenario.replace({"probes.metrics": [watch]}), workers=1)
    return np.array([seen[replicate] for replicate in range(scenario.replicates)])


@pytest.mark.parametrize("mode", ["bernoulli", "independent"])
def test_a_neurons_synapses_are_lost_one_by_one(mode):
    """One neuron at 2 feeds three outputs. Lost as a whole, it would give the variance of (Σ terms)², not Σ terms²."""
    terms = 2 * np.array([1.0, 2.0, 4.0]) / 3
    scenario = ns.Scenario(
        network=ns.Network.from_arrays([[[2.0]], [[1.0, 2.0, 4.0]]]),
        task={"x": [[1.0]]},
        forgetting={"stability": 4, "unit": "synapse", "mode": mode},
        probes={"times": [0, 1, 3, 9], "metrics": ["output", "retained"]},
    )
    result, p = ns.run(scenario, replicates=20_000, seed=1), np.exp(-np.array([0, 1, 3, 9]) / 4)
    assert_mean_and_variance(paths(result, "output"), p * terms.sum(), p * (1 - p) * (terms**2).sum())
    assert_mean_and_variance(paths(result, "retained"), p, p * (1 - p) / 3)


@pytest.mark.parametrize("practice", [{"recruit": 0.6}, {"practice": "recall"}])
@pytest.mark.parametrize(("hidden", "examples"), [(1, 5), (4, 2), (5, 70)])
def test_it_agrees_with_a_simpy_process_for_each_synapse(hidden, examples, practice):
    rng = np.random.default_rng([hidden, examples])
    network = ns.Network(random_graph(rng, hidden))
    scenario = ns.Scenario(
        seed=1,
        replicates=7,
        network=network,
        task={"x": rng.normal(size=(examples, network.inputs)), "item": ["a", *rng.choice(["a", "b"], examples - 1)]},
        forgetting={"stability": 6, "unit": "synapse"},
        reinforcement={"gain": 1.5} | practice,
        schedules={"plan": {"times": [1, 3.5], "items": ["a"]}},
        probes={"times": [0, 0.001, 0.5, 2, 3, 5, 6, 9], "metrics": METRICS},
    )
    twin, found = SynapseTwin(scenario, 6).run(), ns.run(scenario).trajectories.query("replicate == 6")
    assert_allclose(found[METRICS], pd.DataFrame(twin.rows)[METRICS], 1e-10, 1e-10)
    assert found["error"].iloc[0] == 0 < found["error"].iloc[-1]
    losses = ns.replay(scenario, 6).query("event == 'lost'")
    assert_allclose(losses[["time", "neuron"]], twin.losses, rtol=1e-5, atol=1e-5)


def test_the_promises_of_time_and_chance():
    scenario = synaptic({"replicates": 5000, "schedules.copy": {"times": [0, 2, 6]}})
    result = ns.run(scenario, workers=1)
    assert_same_run(result, ns.run(scenario, workers=2))
    assert np.array_equal(paths(result, "error", "copy"), paths(result, "error", "plan"))
    fewer = ns.run(scenario.replace({"probes.times": [5], "probes.metrics": ["retained", "error"]}), replicates=3)
    assert np.array_equal(paths(fewer, "retained")[:, 0], paths(result, "retained")[:3, 3])
    assert_allclose(paths(fewer, "error")[:, 0], paths(result, "error")[:3, 3], 1e-12)
    assert_allclose(ns.Simulation(scenario, 4999).run().trajectory["error"], paths(result, "error")[4999], 1e-12)


def test_synapses_take_the_stability_of_their_neuron():
    endless = ["inf", 1e-3, 1e-3, 1e-3, 1e-3, "inf", 1e-3]
    masks = masks_of(synaptic(UNPRACTISED | {"forgetting.stability": endless}))
    assert (masks == [1, 0, 0, 0] * 3 + [0, 1, 0] * 2).all()
    drawn = {"distribution": "lognormal", "median": 12, "sigma": 10, "per": "neuron"}
    masks = masks_of(synaptic(UNPRACTISED | {"forgetting.stability": drawn, "replicates": 2000}))
    same_neuron, same_target = np.corrcoef(masks[:, [0, 4, 1]].T)[0, 1:]
    assert same_neuron > 0.8 and abs(same_target) < 0.1


def test_a_users_metric_sees_the_masks_that_made_the_outputs():
    scenario = synaptic()
    masks, (_, first, second, last) = masks_of(scenario), scenario.network.stages
    below = np.maximum(scenario.task.x @ first.w + first.b, 0)
    hidden = np.maximum(below @ (second.w * masks[:, :12].reshape(-1, 3, 4).mT) + second.b, 0)
    outputs = hidden @ (last.w * masks[:, 12:].reshape(-1, 2, 3).mT) + last.b

    def first_output(reading):
        return reading.outputs[:, 0, 0]

    found = paths(ns.run(scenario.replace({"probes.metrics": [first_output]})), "first_output")
    assert_allclose(found[:, -1], outputs[:, 0, 0], 1e-12)


def test_checks_layers_logs_and_drawings_count_synapses():
    changes = {"forgetting.stability": [4, 9], "probes.by": ["layer", "item"], "probes.events": [3], "replicates": 4000}
    result = ns.run(scenario := synaptic(changes))
    verdicts = result.checks.set_index("claim")
    assert verdicts["verdict"].iloc[0] == "holds"
    assert set(verdicts["reason"].iloc[1:]) == {"synapses are lost, not neurons"}
    layers = result.summary_by("layer").query("metric == 'retained' and time == 12")["mean"].to_numpy()
    assert_allclose(layers @ [12 / 18, 6 / 18], figures(result, "retained")[-1])
    for exact, tolerance in [(False, 1e-12), (True, 0.02)]:
        drawn = dict(of_result(result, None, None, exact).graph.nodes("retention"))
        assert_allclose([share for share in drawn.values() if share is not None], layers, atol=tolerance)
    log = ns.replay(scenario, 3)
    assert log.groupby("layer")["neuron"].nunique().tolist() == [12, 6]
    assert (log["event"] == "learned").sum() - (log["event"] == "lost").sum() == round(
        18 * paths(result, "retained")[3, -1]
    )
    ordered = log.sort_values(["neuron", "time"], kind="stable", ignore_index=True)
    assert_same_table(result.events[["time", "neuron", "firings"]], ordered[["time", "neuron", "firings"]])
    assert ns.rank_layers(scenario, replicates=20).table.sort_values("layer")["neurons"].tolist() == [4, 3]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"forgetting.noise": 0.1}, "forgetting.noise"),
        ({"forgetting.compensate_bias": True}, "forgetting.compensate_bias"),
        ({"forgetting.mode": "deterministic"}, "deterministic"),
        ({"learning": {"steps": 1, "rate": 0.1}}, "[learning]"),
        ({"forgetting.contagion": 0.1}, "forgetting.contagion"),
        ({"lesions.stroke": {"time": 1, "share": 0.5}}, "lesions.stroke"),
    ],
)
def test_what_is_not_built_is_refused_by_name(changes, words):
    message = refusal_of(lambda: ns.run(synaptic(changes)))
    assert "forgetting.unit" in message and words in message


def test_a_batch_process_reads_and_practises_synapses_but_strikes_none():
    def thrice(batch):
        for gap in (0, 2, 4):
            yield batch.env.timeout(gap)
            assert batch.retained.shape[1] == 18
            batch.practice()

    def storm(batch):
        yield batch.env.timeout(1)
        batch.lesion(batch.retained)

    practised = ns.run(synaptic({"schedules.plan": ns.Process(process=thrice, batch=True)}))
    assert_same_table(practised.trajectories, ns.run(synaptic()).trajectories)
    assert "forgetting.unit" in refusal_of(ns.run, synaptic({"schedules.plan": ns.Process(process=storm, batch=True)}))
    assert "forgetting.unit" in refusal_of(ns.Simulation(synaptic()).neurons[0].lesion)


def test_only_networks_with_weights_have_synapses():
    assert "traces have no weights" in refusal_of(traces, SYNAPSES)
    assert "forgetting.unit" in refusal_of(ns.load("vesicles").replace, SYNAPSES)
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.ReLU(), torch.nn.Linear(4, 2))
    assert "from_torch" in refusal_of(ns.run, synaptic({"network": {"module": module, "layers": ["1"]}}))
