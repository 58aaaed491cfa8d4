"""Vesicles (section 8.3): against exact values, and against a twin that draws every input of every unit."""

import math

import numpy as np
import pytest
from scipy.stats import binom, chisquare

import neurosim as ns
from tests.support.builders import assert_mean, assert_mean_and_variance, assert_same_run, paths, refusal_of, traces


def vesicles(chances=(0.4,), replicates=20_000, **network):
    """Probed when the inputs are on with each of these falling chances."""
    return ns.Scenario(
        seed=1,
        replicates=replicates,
        network={"kind": "vesicles"} | network,
        forgetting={"stability": 1},
        probes={"times": [-math.log(chance) for chance in chances]},
    )


def recall(*arguments, **network):
    result = ns.run(vesicles(*arguments, **network))
    assert "holds" in (verdicts := set(result.checks["verdict"])) and "violated" not in verdicts
    return paths(result, "recall")


@pytest.mark.parametrize(
    ("network", "chance", "expected"),
    [
        ({"inputs": 4}, 0.4, 0.5248),
        ({"inputs": 5}, 0.4, 0.31744),
        ({"inputs": 1, "depth": 5}, 0.4, 0.4),
        ({"inputs": 2}, 0.4, 0.64),
        ({"inputs": 10}, 0.45, 0.4955954083),
        ({"inputs": 10, "depth": 2}, 0.45, 0.6121608359),
        ({"inputs": 3, "depth": 2}, 0.4, 0.284483584),
        ({"inputs": 3, "depth": 2, "wiring": "sampled"}, 0.4, 0.352),
        ({"inputs": 3, "width": 2, "combine": "any"}, 0.4, 0.580096),
        ({"inputs": 5, "combine": "share"}, math.exp(-0.6931471806), 0.5),
        ({"inputs": 5, "width": 10, "combine": "any"}, math.exp(-1.554473913), 0.5),
        ({"inputs": 5, "width": 100, "combine": "any"}, math.exp(-2.377974194), 0.5),
    ],
)
def test_reference_values(network, chance, expected):
    assert ns.Vesicles(**network).recall(chance) == pytest.approx(expected, abs=1e-9)
    assert_mean(recall([chance], **network), expected, expected * (1 - expected))


def test_the_count_of_two_vesicles_is_binomial_in_their_number():
    counts = np.rint(2 * recall(inputs=3, width=2))
    expected = np.array([0.419904, 0.456192, 0.123904])
    assert_mean(counts == [0, 1, 2], expected, expected * (1 - expected))


@pytest.mark.parametrize(
    ("inputs", "point"), [(3, 0.5), (101, 0.5), (4, (5 - 13**0.5) / 6), (10, 0.4214127233), (100, 0.4943047)]
)
def test_depth_tips_either_way_at_the_tipping_point(inputs, point):
    assert ns.Vesicles(inputs=inputs).tipping_point == pytest.approx(point, abs=1e-10)
    assert recall([point + 1e-6, point - 1e-6], 10, inputs=inputs, depth=80, width=9).mean(0).tolist() == [1, 0]


@pytest.mark.parametrize("network", [{"inputs": 1}, {"inputs": 2}, {"inputs": 5, "threshold": 5}])
def test_one_input_or_all_leave_no_tipping_point(network):
    assert ns.Vesicles(**network).tipping_point is None


@pytest.mark.parametrize("curve", [{}, {"forgetting.curve": "power", "forgetting.exponent": 0.3}])
def test_any_depth_is_poised_at_the_half_life(curve):
    result = ns.run(ns.load("vesicles", {"network.depth": 200, "network.inputs": 101, "probes.times": [30]} | curve))
    assert_mean_and_variance(paths(result, "recall"), 0.5, 0.25 / 100)


@pytest.mark.parametrize("width", [1, 7, 79, 81, 130, 5000, 10**9])
def test_counts_follow_the_binomial_distribution(width):
    chances = [0.999, 0.7, 0.5, 0.32, 0.01, 45 / max(width, 9000)]
    for counts, chance in zip(np.rint(width * recall(chances, inputs=1, width=width)).T, chances, strict=True):
        cuts = np.unique(binom.ppf(np.linspace(0.002, 0.998, 60), width, chance))
        cuts = cuts[binom.sf(cuts, width, chance) > 5e-4]
        expected = np.diff([0, *binom.cdf(cuts, width, chance), 1]) * len(counts)
        found = np.bincount(np.searchsorted(cuts, counts), minlength=len(expected))
        assert chisquare(found, expected).pvalue > 1e-5 or (len(cuts) == 0 and counts.mean() > 0.99 * width)


@pytest.mark.parametrize("wiring", ["tree", "sampled"])
@pytest.mark.parametrize(("inputs", "threshold", "combine"), [(3, 2, "share"), (4, 2, "any"), (4, 3, "share")])
def test_agrees_with_a_draw_for_every_input(wiring, inputs, threshold, combine):
    chance, width, runs, rng = 0.2 if combine == "any" else 0.6, 4, 10_000, np.random.default_rng(0)
    on = rng.random((runs, width * inputs ** (3 if wiring == "tree" else 1))) < chance
    for layer in range(3):
        if layer and wiring == "sampled":
            on = np.take_along_axis(on, rng.integers(width, size=(runs, width * inputs)), axis=1)
        on = on.reshape(runs, -1, inputs).sum(2) >= threshold
    network = dict(depth=3, width=width, inputs=inputs, threshold=threshold, wiring=wiring, combine=combine)  # noqa: C408
    moments = ns.Vesicles(**network).moments(chance)
    assert moments[1] > 0.01
    assert_mean_and_variance(on.any(1) * 1.0 if combine == "any" else on.mean(1), *moments)
    assert_mean_and_variance(recall([chance], **network), *moments)


@pytest.mark.parametrize("inputs", [2, 31, 1000, 10**6])
def test_a_wide_layer_shows_eq_139_closely(inputs):
    chances = 0.5 + np.array([0.6, 0.1, -0.02, -0.6]) / inputs**0.5
    exact = binom.sf((inputs + 1) // 2 - 1, inputs, chances)
    assert recall(chances, 100, inputs=inputs, width=10**9).mean(0) == pytest.approx(exact, abs=1e-5)


def test_a_replicate_depends_on_neither_blocks_nor_probes():
    network = {"inputs": 5, "width": 300, "depth": 300, "wiring": "sampled"}
    whole = recall([0.6, 0.501, 0.5], 70, **network)
    assert whole[:, 2].std() > 0
    assert (recall([0.5], 37, **network)[:, 0] == whole[:37, 2]).all()
    live = ns.Simulation(vesicles([0.6, 0.501, 0.5], **network), replicate=69).run()
    assert live.trajectory["recall"].tolist() == whole[69].tolist()
    assert live.measure("recall") == whole[69, 2]
    assert (live.neurons, len(live.graph)) == ([], 300)


def test_probes_are_independent():
    first, second = recall([0.5, 0.5 - 1e-9], inputs=3).T
    assert_mean(first * second, 0.25, 0.1875)


def test_a_run_folder_holds_vesicles(tmp_path):
    result = ns.run("vesicles", replicates=50, out=tmp_path)
    assert_same_run(ns.read_result(tmp_path), result)
    assert_same_run(ns.run(tmp_path / "scenario.toml"), result)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("forgetting.mode", "bernoulli"),
        ("forgetting.mode", "independent"),
        ("forgetting.noise", 0.1),
        ("forgetting.hardwired", 0.5),
        ("forgetting.half_life", [1, 2, 3, 4]),
        ("reinforcement", {"rule": "reset"}),
        ("schedules", {"once": {"times": [1]}}),
        ("task", {"x": [1]}),
        ("preset", "lab"),
        ("probes.by", ["layer"]),
        ("network.neurons", 3),
        ("network.threshold", 6),
        ("network.depth", 10**9),
    ],
)
def test_keys_without_effect_are_refused_by_name(key, value):
    assert f"{key} = " in refusal_of(ns.load, "vesicles", {key: value})


def test_other_metrics_practice_and_replay_are_refused():
    assert "probes.metrics" in refusal_of(ns.run, ns.load("vesicles", {"probes.metrics": ["retained"]}))
    assert "An event log needs neurons" in refusal_of(ns.replay, "vesicles")
    assert "Practice needs neurons" in refusal_of(ns.Simulation("vesicles").practice)


def test_changing_to_vesicles_drops_what_they_do_not_use():
    scenario = traces({"forgetting.mode": "independent"}).replace({"network": ns.Vesicles(inputs=3)})
    assert ns.run(scenario).summary["schedule"].unique().tolist() == ["none"]
