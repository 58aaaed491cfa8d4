"""The summary, its intervals and its plot."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import neurosim as ns
from neurosim.runs.statistics import Moments, mean_interval, trusted_parts
from tests.support.builders import figures, layered, paths, refusal_of, traces

UNPRACTISED = {"reinforcement": {}, "schedules": {}}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("build", [traces, layered])
def test_a_summary_of_many_blocks_is_that_of_the_trajectories(build):
    result = ns.run(build({"schedules.other": {"times": [1]}, "probes.by": ["item", "layer"]}), replicates=1200)
    tables = [([], result.summary, result.trajectories)]
    tables += [([level], result.summary_by(level), result.trajectories_by(level)) for level in ("item", "layer")]
    for level, summary, trajectories in tables:
        keys = ["schedule", "time", *level]
        assert summary.columns.tolist() == [*keys, "metric", "n", "mean", "sd", "ci_low", "ci_high"]
        for metric, rows in summary.groupby("metric"):
            expected = trajectories.groupby(keys, sort=False)[metric].agg(["count", "mean", "std"])
            assert rows.set_index(keys).index.tolist() == expected.index.tolist()
            assert_allclose(rows[["n", "mean", "sd"]], expected, atol=1e-12)


def test_the_shape_of_the_trajectories():
    table = ns.run(traces(UNPRACTISED | {"probes.times": [3, 1, 3]}), replicates=2).trajectories
    assert table.columns.tolist() == ["schedule", "replicate", "time", "recall", "retained"]
    assert table.iloc[:, :3].to_numpy().tolist() == [["none", 0, 1], ["none", 0, 3], ["none", 1, 1], ["none", 1, 3]]


def test_the_interval_of_an_output_is_students():
    result = ns.run(layered(), replicates=12)
    low, high = stats.ttest_1samp(paths(result, "output")[:, -1], 0).confidence_interval()
    assert_allclose([figures(result, "output", bound)[-1] for bound in ("ci_low", "ci_high")], [low, high])


@pytest.mark.parametrize(("replicates", "neurons"), [(10, 1), (100, 1), (10, 8), (100, 8)])
def test_intervals_cover_a_known_mean_also_near_zero_and_one(replicates, neurons):
    """Items share no draws, so each is an experiment of its own."""
    p = np.array([0.9983, 0.983, 0.8, 0.5, 0.2, 0.017, 0.0017])
    changes = {"network": {"items": 1500, "neurons": neurons}, "forgetting.stability": 1, "replicates": replicates}
    probes = {"times": -np.log(p), "metrics": "retained", "by": "item"}
    table = ns.run(traces(UNPRACTISED | changes | {"probes": probes})).summary_by("item")
    low, high = (table[bound].to_numpy().reshape(len(p), -1) for bound in ("ci_low", "ci_high"))
    coverage = ((low <= p[:, None]) & (p[:, None] <= high)).mean(1)
    assert (low >= 0).all() and (high <= 1).all()
    assert coverage.min() > 0.92 and coverage[2:5].mean() < (0.995 if replicates == 10 else 0.965)


@pytest.mark.parametrize("build", [traces, layered])
def test_one_replicate_gives_no_band_of_zero_width(build):
    summary = ns.run(build(), replicates=1).summary.query(
        "time > 0 and metric in ['recall', 'retained', 'output', 'error']"
    )
    assert summary["sd"].isna().all() and not (summary["ci_low"] == summary["ci_high"]).any()


def test_a_plot_has_a_line_for_each_schedule_and_keeps_text_as_text():
    result = ns.run(traces({"title": r"$\oops{$", "schedules": {"_a": {"times": [0]}, "$5 or $": {"times": [1]}}}))
    axes = result.plot("retained", ax=Figure().subplots())
    axes.figure.draw_without_rendering()
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["_a, practices 1", "$5 or $, practices 1"]
    assert_allclose(axes.lines[1].get_ydata(), figures(result, "retained", schedule="$5 or $"))


def test_what_was_not_measured_is_refused():
    result = ns.run(traces())
    assert "probes.by" in refusal_of(result.summary_by, "item")
    assert "metric = 'firings'" in refusal_of(result.plot, "firings")


@pytest.mark.parametrize(("noise", "certain"), [(0, True), (1e-9, False)])
def test_an_intact_network_is_certain_at_time_0_unless_it_has_noise(noise, certain):
    changes = {"forgetting.noise": noise, "probes": {"times": [0, 1e-6]}, "sweep": {"seed": [1, 2]}, "replicates": 20}
    result = ns.run(layered(changes))
    for table in result.summary, result.compare({"seed": 1}, {"seed": 2}):
        rows = table.query("metric == 'recall'")
        assert ((rows["ci_low"] == rows["ci_high"]) == (certain & (rows["time"] == 0))).all()


def test_a_share_on_which_all_replicates_agree_is_off_by_no_more_than_unseen_ones_could_make_it():
    task = {"x": np.random.default_rng(1).normal(size=(40, 2)), "y": np.arange(40) % 2}
    changes = {"task": task, "forgetting.stability": 1e12, "probes": {"times": [1], "metrics": "recall"}}
    row = ns.run(layered(changes), replicates=200).summary.iloc[0]
    unseen = stats.binomtest(0, 200).proportion_ci().high
    assert row["sd"] == 0 and 0.2 < row["mean"] < 0.8
    assert_allclose([row["ci_low"], row["ci_high"]], row["mean"] * (1 - unseen) + np.array([0, unseen]))


def four_units(lost, times=(0, 1)):
    """An output of 100, from four neurons of which this share is lost at time 1."""
    network = ns.Network.from_arrays([np.ones((1, 4)), np.full((4, 1), 25.0)], [np.zeros(4), np.zeros(1)], "relu")
    keys = {"forgetting": {"stability": -1 / np.log1p(-lost)}, "probes": {"times": times, "metrics": "output"}}
    return ns.Scenario(seed=1, network=network, task={"x": [[1.0]]}, **keys)


@pytest.mark.parametrize("times", [[0, 1], [1]])
def test_precision_is_not_reached_by_replicates_that_agree_by_chance(times):
    results = [ns.run(four_units(0.002, times), precision=0.05, seed=seed) for seed in range(12)]
    assert any(np.ptp(paths(result, "output")[:100]) == 0 for result in results)
    last = [result.summary.iloc[-1] for result in results]
    assert all(result.precision.reached and result.scenario.replicates > 5000 for result in results)
    assert sum(row["ci_low"] <= 99.8 <= row["ci_high"] for row in last) >= 10


def test_a_mean_that_never_varied_has_no_interval_unless_it_is_certain():
    scenario = four_units(1e-9).replace({"sweep": {"seed": [1, 2]}})
    result = ns.run(scenario, precision=0.05, max_replicates=300)
    assert not result.precision.reached and result.scenario.replicates == 300
    for table in (result.summary[:2], result.compare({"seed": 1}, {"seed": 2})):
        np.testing.assert_array_equal(table["ci_high"] - table["ci_low"], [0, np.nan])
    assert ns.rank_layers(four_units(1e-9), replicates=5).table["ci_high"].isna().all()
    assert ns.run(four_units(0.1).replace({"forgetting.stability": "inf"}), precision=0.05).precision.widest == 0


def test_a_mean_that_varies_at_another_probe_may_be_off_by_that_much():
    result = ns.run(four_units(1e-4, times=[1e-4, 1e6]), replicates=100)
    assert_allclose(figures(result, "output", "ci_low")[0], 100 * 0.025 ** (1 / 100))


@pytest.mark.parametrize("jumps", [1, 3, 5, 10, 50])
def test_the_interval_of_a_mean_covers_however_few_replicates_differ(jumps):
    values = np.random.default_rng(0).binomial(1, [[0.5], [jumps / 200]], (200, 2, 2000)) * -25.0
    moments = Moments((2, 2000), cubes=True)
    moments.add(values)
    low, high = (end[1] for end in mean_interval(moments))
    assert_allclose(moments.cubes, ((values - values.mean(0)) ** 3).sum(0), atol=1e-6)
    assert np.mean((low <= -jumps / 8) & (-jumps / 8 <= high)) > 0.93


def test_neurons_count_as_separate_trials_only_if_the_spread_bears_it_out():
    """As [probe, group]: eight neurons that are lost apart, together, and not at all."""
    mean, sd = np.array([[1, 1, 1], [0.5, 0.5, 1]]), np.array([[0, 0, 0], [0.5 / np.sqrt(8), 0.5, 0]])
    assert trusted_parts(mean, sd, 100, 8).tolist() == [8, 1, 1]
