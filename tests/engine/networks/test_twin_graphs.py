"""Each kernel of the forward pass agrees with a literal one, on random graphs."""

from importlib import import_module
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import neurosim as ns
from neurosim.compiled.vectors import TILE_BYTES
from tests.reference.twin_graph import GraphTwin, random_graph

METRICS = ["recall", "retained", "firings", "output", "error", "max_error"]
DISTURBED = {"forgetting.noise": 0.2, "forgetting.compensate_bias": True}
WAYS = {
    "plain": {},
    "disturbed": DISTURBED,
    "independent": DISTURBED | {"forgetting.mode": "independent"},
    "recall": {"forgetting.noise": 0.2, "reinforcement.practice": "recall"},
}
REPLICATES = 67


def assert_like_twin(kernel, hidden, examples, changes, levels, monkeypatch):
    module, name = kernel.split(".")
    module = import_module(f"neurosim.engine.networks.{module}")
    monkeypatch.setattr(module, name, watched := Mock(wraps=getattr(module, name)))
    rng = np.random.default_rng([hidden, examples, len(changes)])
    network = ns.Network(graph := random_graph(rng, hidden))
    scenario = ns.Scenario(
        seed=1,
        network=network,
        task={"x": rng.normal(size=(examples, network.inputs)), "item": ["a", *rng.choice(["a", "b"], examples - 1)]},
        forgetting={"stability": 6},
        reinforcement={"gain": 1.5},
        schedules={"plan": {"times": [1, 3.5], "items": ["a"]}},
        probes={"times": [0, 0.5, 2, 3, 5, 9], "metrics": METRICS, "by": levels},
    ).replace(changes)
    result, rows = ns.run(scenario, replicates=REPLICATES), GraphTwin(scenario, graph, REPLICATES - 1).run()
    assert watched.called
    tolerance = 1e-5 if scenario.forgetting.noise else 1e-10
    for level in ("all", *levels):
        found = result.trajectories if level == "all" else result.trajectories_by(level)
        found = found[found["replicate"] == REPLICATES - 1].filter(METRICS)
        assert_allclose(found, pd.DataFrame(rows[level])[found.columns], tolerance, tolerance, err_msg=level)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("examples", [1, 4, 13, 64, 65, 200])
def test_deep_graphs(examples, way, monkeypatch):
    kernel = "across_replicates._forward" if 64 * examples <= TILE_BYTES else "forward._forward"
    assert_like_twin(kernel, 4, examples, WAYS[way], ["layer", "item"], monkeypatch)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("examples", [1, 65])
def test_shallow_networks(examples, way, monkeypatch):
    kernel = "shallow._add_up" if way == "plain" else "shallow._add_up_once"
    assert_like_twin(kernel, 1, examples, WAYS[way], ["item"], monkeypatch)


@pytest.mark.parametrize("examples", [1, 65])
def test_shallow_networks_that_are_scored_as_they_are_summed(examples, monkeypatch):
    monkeypatch.setattr("neurosim.engine.networks.shallow._CACHED_BYTES", 0)  # so that the replicates take many turns
    assert_like_twin("shallow._add_up_and_score", 1, examples, {}, [], monkeypatch)


@pytest.mark.parametrize("decays", ["a", "wb", "awb"])
@pytest.mark.parametrize("examples", [1, 65])
def test_deterministic_graphs(examples, decays, monkeypatch):
    changes = DISTURBED | {"forgetting.mode": "deterministic", "forgetting.decays": list(decays)}
    assert_like_twin("deterministic._forward", 4, examples, changes, ["layer", "item"], monkeypatch)
