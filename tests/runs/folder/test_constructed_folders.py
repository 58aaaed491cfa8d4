"""A run folder holds a trained or constructed network itself, so that a rerun has the very same weights."""

import pytest

import neurosim as ns
from tests.support.builders import assert_same_run

SMALL = {"network.examples": 50, "network.starts": 1, "network.steps": 3}


@pytest.mark.parametrize(("name", "changes"), [("tree", SMALL), ("polynomial", {})])
def test_a_stored_run_reads_back_and_reruns(name, changes, tmp_path):
    scenario = ns.load(name, changes | {"replicates": 10})
    result = ns.run(scenario, out=tmp_path)
    stored = ns.read_result(tmp_path)
    assert stored.scenario.network.kind == "file"
    assert_same_run(result, stored)
    assert_same_run(result, ns.run(tmp_path / "scenario.toml"))
    with pytest.raises(ns.InputError, match=r"another run: inputs/network\.npz"):
        ns.run(scenario.replace({"network.activation": "sigmoid"}), out=tmp_path)
