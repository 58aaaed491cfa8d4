"""Quantiles over replicates, and their band in a plot."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import neurosim as ns
from neurosim.runs import stores
from tests.support.builders import assert_same_table, layered, paths, refusal_of

SHARES = [0, 0.05, 0.5, 1]


@pytest.mark.parametrize("by", [None, "item"])
def test_they_are_those_of_the_trajectories_in_each_cell(by):
    changes = {"schedules.other": {"times": [1]}, "probes.by": ["item"], "sweep": {"reinforcement.gain": [0, 2]}}
    result, keys = ns.run(layered(changes)), ["reinforcement.gain", "schedule", "time", *[by] * bool(by)]
    found, runs = result.quantiles(SHARES, by=by), result.trajectories_by(by) if by else result.trajectories
    assert found.columns.tolist() == [*keys, "metric", "quantile", "value"]
    for metric, rows in found.groupby("metric"):
        expected = runs.groupby(keys, sort=False)[metric].quantile(SHARES)
        assert rows.set_index([*keys, "quantile"]).index.tolist() == expected.index.tolist()
        assert_allclose(rows["value"], expected, atol=1e-12)


def test_a_stored_run_that_does_not_fit_in_memory_is_read_in_passes(tmp_path, monkeypatch):
    expected = ns.run(layered(), replicates=9000, out=tmp_path).quantiles()
    monkeypatch.setattr(stores, "memory_budget", lambda: 300_000)  # for two of the five probes at a time
    assert_same_table(ns.read_result(tmp_path).quantiles(), expected)


def test_the_band_holds_the_middle_of_the_runs():
    result = ns.run(layered())
    band = result.plot("error", band="quantiles", ax=Figure().subplots()).collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(band[band[:, 0] == 12, 1]), np.quantile(paths(result, "error")[:, -1], [0.05, 0.95]))


@pytest.mark.parametrize("shares", [[5, 95], [], "median", [np.nan]])
def test_what_is_no_share_is_refused(shares):
    assert "from 0 to 1" in refusal_of(ns.run(layered()).quantiles, shares)
