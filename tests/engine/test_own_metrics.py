"""Metrics that users write."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import neurosim as ns
from tests.support.builders import assert_same_run, layered, paths, refusal_of, traces


def share_retained(reading):
    return reading.retained.mean(1)


def share_recalled(reading):
    return reading.recalled.mean(1)


def first_item(reading):
    return reading.retained[:, :5].mean(1)


def rms(reading):
    return np.sqrt(((reading.outputs - reading.y) ** 2).mean((1, 2)))


def accuracy(reading):
    return (reading.outputs.argmax(2) == reading.y).mean(1)


@pytest.mark.parametrize("mode", ["bernoulli", "independent", "deterministic"])
def test_a_reading_of_traces_has_what_the_built_in_metrics_count(mode):
    metrics = ["retained", "recall", share_retained, share_recalled, first_item]
    result = ns.run(
        traces({"forgetting.mode": mode, "network.softness": 1, "probes.metrics": metrics, "probes.by": "item"})
    )
    assert_allclose(paths(result, "share_retained"), paths(result, "retained"))
    assert_allclose(paths(result, "share_recalled"), paths(result, "recall"))
    assert_allclose(result.trajectories["first_item"], result.trajectories_by("item").query("item == 0")["retained"])


def as_module(scenario):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(2, 9), torch.nn.Tanh(), torch.nn.Linear(9, 2)).double()
    return scenario.replace({"network": {"module": layers, "layers": ["1"]}})


@pytest.mark.parametrize(
    "change",
    [
        lambda scenario: scenario,
        lambda scenario: scenario.replace({"forgetting.mode": "deterministic"}),
        lambda scenario: scenario.replace({"forgetting.noise": 0.1}),
        as_module,
    ],
)
def test_a_reading_of_a_network_has_its_outputs_in_the_tasks_order(change):
    errors = ns.run(change(layered({"task.y": np.arange(12.0).reshape(6, 2), "probes.metrics": ["error", rms]})))
    assert_allclose(paths(errors, "rms"), paths(errors, "error"))
    hits = ns.run(change(layered({"task.y": [0, 1, 1, 0, 0, 1], "probes.metrics": ["recall", accuracy]})))
    assert_allclose(paths(hits, "accuracy"), paths(hits, "recall"))


def test_it_is_compared_plotted_and_run_to_a_precision():
    result = ns.run(traces({"probes.metrics": [first_item], "schedules.once": {"times": [0]}}), precision=0.03)
    assert result.precision.metric == "first_item" and result.precision.reached and result.scenario.replicates > 100
    assert result.compare("plan", "once")["ci_low"].iloc[-1] > 0
    assert result.plot().get_ylabel() == "first_item"


def test_it_ranks_layers_whichever_way_it_moves():
    scenario = layered({"probes.metrics": [rms]})
    own, built_in = (ns.rank_layers(scenario, metric=metric) for metric in ("rms", "error"))
    assert_allclose(own.table["loss"], built_in.table["loss"])
    assert (own.label, ns.rank_layers(scenario, metric=share_retained).label) == (
        "Rise in rms",
        "Fall in share_retained",
    )


def test_a_folder_has_it_by_name_and_notices_when_it_changes(tmp_path):
    scenario = traces({"probes.metrics": ["recall", first_item]})
    ns.run(scenario, out=tmp_path)
    assert_same_run(ns.run(scenario, replicates=30, out=tmp_path), ns.run(scenario, replicates=30))
    assert ns.read_result(tmp_path).compare("plan", "plan")["metric"].unique().tolist() == ["recall", "first_item"]
    assert "no code runs from a file" in refusal_of(ns.run, tmp_path / "scenario.toml")
    assert ns.replay(ns.read_result(tmp_path).scenario, 3).equals(ns.replay(scenario, 3))
    assert "30 replicates" in ns.draw(ns.read_result(tmp_path)).get_xlabel()

    def changed(reading):
        return reading.retained[:, 5:].mean(1)

    changed.__name__ = "first_item"
    edited = scenario.replace({"probes.metrics": ["recall", changed]})
    assert "no longer gives" in refusal_of(ns.run, edited, replicates=40, out=tmp_path)


@pytest.mark.parametrize(
    ("metric", "words"),
    [
        (lambda reading: reading.retained.mean(), "a number for each of the 20 replicates"),
        (lambda reading: reading.outputs, "Traces have `recalled`"),
        (lambda reading: reading.retaned, "AttributeError"),
        (lambda reading: np.where(reading.replicates == 3, np.nan, 1), "nan in replicate 3 at time 0"),
    ],
)
def test_a_faulty_metric_is_named(metric, words):
    assert words in refusal_of(ns.run, traces({"probes.metrics": [metric]}))
