"""The deterministic mode, and biases that follow the lost signal."""

from itertools import product

import numpy as np
import pytest

import neurosim as ns
from tests.support.builders import (
    assert_mean,
    assert_same_run,
    figures,
    layered,
    paths,
    random_layers,
    refusal_of,
    traces,
)

RULES = [{}, {"reinforcement.rule": "reset"}, {"reinforcement.rule": "count", "reinforcement.boost": 0.3}]
UNPRACTISED = {"schedules": None, "reinforcement": None}
SCALED = {"forgetting.mode": "deterministic"}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"network.spread": 1.5, "network.softness": 0.2, "forgetting.curve": "power", "forgetting.exponent": 0.5},
        {"network.spread": 0.3, "network.softness": 1, "network.minimum": 0, "schedules.plan.items": [1]},
        {"forgetting.hardwired": 0.2, "network.threshold": 3},
    ],
)
def test_deterministic_traces_are_the_mean_of_random_ones(rule, variant):
    scenario = traces(rule | variant)
    exact, sampled = ns.run(scenario.replace(SCALED)), ns.run(scenario, replicates=20_000)
    for metric in ("recall", "retained"):
        mean = figures(exact, metric)
        assert_mean(paths(sampled, metric), mean, mean * (1 - mean) / 3)
    assert (exact.summary["sd"] == 0).all()
    assert (exact.summary["ci_low"] == exact.summary["ci_high"]).all()


@pytest.mark.parametrize("compensate", [False, True])
@pytest.mark.parametrize("decays", [["a"], ["w"], ["b"], ["a", "w", "b"], [["a", "w"], ["w", "b"]]])
def test_scaled_network_agrees_with_scaling_its_arrays(decays, compensate):
    keys = {"forgetting.stability": [4, 9], "forgetting.decays": decays, "forgetting.compensate_bias": compensate}
    scenario = layered(UNPRACTISED | SCALED | keys | {"probes.by": ["layer"]}, activation="tanh")
    by_layer = decays if isinstance(decays[0], list) else [decays] * 2
    weights, biases = random_layers((2, 4, 3, 2))
    outputs, signals = [], []
    for time in scenario.probes.times:
        values, kept = scenario.task.x, 1.0
        for w, b, stability, scaled in zip(weights, biases, [4, 9], by_layer, strict=False):
            p = np.exp(-time / stability)
            a_factor, w_factor, b_factor = (p if name in scaled else 1 for name in "awb")
            values = a_factor * np.tanh(values @ w * w_factor + b * b_factor * kept)
            kept *= p ** (1 + ({"a", "w"} <= set(scaled))) if compensate else 1
            signals.append(values.mean())
        outputs.append((values @ weights[-1] + biases[-1] * kept).mean())
    result = ns.run(scenario)
    np.testing.assert_allclose(figures(result, "output"), outputs, atol=1e-12)
    np.testing.assert_allclose(result.summary_by("layer").query("metric == 'output'")["mean"], signals, atol=1e-12)


def test_deterministic_noise_is_scaled_with_the_outgoing_weights():
    network = ns.Network.from_arrays([[[1.0, 2.0]], [[3.0], [4.0]]])
    keys = {"network": network, "task.item": None, "task.x": [[1.0]], "forgetting.noise": 0.1}
    result = ns.run(layered(UNPRACTISED | SCALED | keys), replicates=20_000)
    p = np.exp(-np.array([0, 1, 2, 5, 12]) / 4)
    assert_mean(paths(result, "output"), 11 * p, (0.5 * p) ** 2)
    np.testing.assert_allclose(figures(result, "output", "sd"), 0.5 * p, rtol=0.03)


def test_deterministic_under_random_sessions_keeps_each_replicates_own_times():
    keys = {"reinforcement.rule": "reset", "schedules.plan.kind": "poisson", "schedules.plan.rate": 1.0}
    result = ns.run(traces(keys | SCALED), replicates=5000)
    mean = (1 + 0.25 * np.exp(-1.25 * np.array([0, 1, 2, 5, 12]))) / 1.25
    assert_mean(paths(result, "retained"), mean, figures(result, "retained", "sd") ** 2)
    assert figures(result, "retained", "sd")[-1] > 0.1


@pytest.mark.parametrize("mode", ["bernoulli", "independent"])
def test_bias_masks_give_the_mean_over_every_pattern(mode):
    keys = {"forgetting.mode": mode, "forgetting.compensate_bias": True, "forgetting.stability": [4, 9]}
    scenario = layered(UNPRACTISED | keys | {"probes.times": [3]}, sizes=(2, 2, 2, 1))
    (w0, w1, w2), (b0, b1, b2) = random_layers((2, 2, 2, 1))
    p1, p2 = np.exp(-3 / 4), np.exp(-3 / 9)
    masks = np.array(list(product([0, 1], repeat=7)))
    on = np.array([p1, p1, p1, p1, p2, p2, p1 * p2])
    chances = np.where(masks, on, 1 - on).prod(1)
    first = np.maximum(scenario.task.x @ w0 + b0, 0)
    outputs = np.array(
        [((np.maximum(first * m[:2] @ w1 + b1 * m[2:4], 0) * m[4:6]) @ w2 + b2 * m[6]).mean() for m in masks]
    )
    result = ns.run(scenario, replicates=20_000)
    assert_mean(paths(result, "output"), chances @ outputs, chances @ outputs**2 - (chances @ outputs) ** 2)
    assert (
        paths(result, "retained")
        == paths(ns.run(scenario.replace({"forgetting.compensate_bias": False}), replicates=20_000), "retained")
    ).all()


@pytest.mark.parametrize(("mode", "lasts"), [("bernoulli", True), ("independent", False)])
def test_a_bias_mask_lasts_as_the_neurons_do(mode, lasts):
    only_bias = ns.Network.from_arrays([[[1.0, 1.0], [1.0, 1.0]], [[0.0], [0.0]]], [[0.0, 0.0], [1.0]])
    keys = {"network": only_bias, "forgetting.mode": mode, "forgetting.compensate_bias": True}
    masks = paths(ns.run(layered(UNPRACTISED | keys), replicates=200), "output")
    assert (np.diff(masks) <= 0).all() == lasts


def test_a_live_deterministic_neuron_shows_its_retention():
    sim = ns.Simulation(traces(SCALED | {"schedules.plan.times": [0, 2], "reinforcement.recruit": 1})).run(until=2)
    assert sim.neurons[7].stability == pytest.approx(4 + 1.5 * 2 * np.exp(-0.5))
    expected = np.exp(-0.5) * np.exp(-1 / 7) + (1 - np.exp(-0.5)) * np.exp(-1 / 4)
    assert sim.run(until=3).neurons[7].retention == pytest.approx(expected) == sim.measure("retained")


@pytest.mark.parametrize(
    ("build", "changes", "key"),
    [
        (layered, {"forgetting.decays": ["w"]}, "forgetting.decays"),
        (layered, SCALED | {"forgetting.decays": []}, "forgetting.decays"),
        (layered, SCALED | {"forgetting.decays": ["c"]}, "forgetting.decays"),
        (layered, SCALED | {"forgetting.decays": [["a"]] * 3}, "forgetting.decays"),
        (layered, {"forgetting.compensate_bias": True, "reinforcement.practice": "recall"}, "compensate_bias"),
        (traces, {"forgetting.compensate_bias": True}, "forgetting.compensate_bias"),
        (traces, SCALED | {"schedules.plan.times": range(6000)}, "schedules.plan"),
    ],
)
def test_what_cannot_work_is_refused(build, changes, key):
    assert key in refusal_of(lambda: ns.run(build(changes)))


def test_threads_that_share_out_the_probes_change_nothing():
    large = {"task.item": None, "task.x": np.random.default_rng(0).normal(size=(2000, 2))}
    scenario = layered(SCALED | large, sizes=(2, 150, 150, 2))
    assert_same_run(ns.run(scenario, workers=1), ns.run(scenario, workers=2))
