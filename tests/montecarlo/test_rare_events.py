"""`probability`, against tails that are known exactly."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

import neurosim as ns
from neurosim.montecarlo import rare_events
from tests.support.builders import assert_same_table, figures, layered, paths, random_layers, refusal_of, traces

UNPRACTISED = {"reinforcement": {}, "schedules": {}}
SIZES = (2, 6, 6, 1)


def asked(*arguments, **keywords):
    return ns.probability(*arguments, **keywords).iloc[0]


def assert_near(found, exact, method="tilted"):
    assert found["method"] == method and found["ci_low"] < found["probability"] < found["ci_high"]
    assert found["ci_high"] <= 1.1 * found["probability"] and found["probability"] == pytest.approx(exact, rel=0.2)


def every_error():
    """Who is lost in each state of a small deep network, and its largest error then."""
    (first, second, last), biases = random_layers(SIZES)
    x, lost = np.random.default_rng(1).normal(size=(6, 2)), np.array(list(product([0, 1], repeat=12)))
    hidden = np.maximum(x @ first + biases[0], 0) * (1 - lost[:, None, :6])
    outputs = (np.maximum(hidden @ second + biases[1], 0) * (1 - lost[:, None, 6:]) @ last)[..., 0]
    return lost, np.abs(outputs - outputs[0]).max(1)


@pytest.mark.parametrize(("key", "level"), [("below", 0.3), ("below", 0.06), ("above", 0.98)])
@pytest.mark.parametrize("metric", ["recall", "retained"])
def test_practised_traces_with_hard_items_and_luck_have_binomial_tails(metric, key, level):
    scenario = traces({"network.items": 40, "network.spread": 1.5, "network.softness": 0.5, "probes.times": [14]})
    mean = figures(ns.run(scenario.replace({"forgetting.mode": "deterministic"})), metric).item()
    counts = np.arange(41 if metric == "recall" else 201)
    past = counts / counts[-1] < level if key == "below" else counts / counts[-1] > level
    exact = stats.binom.pmf(counts, counts[-1], mean)[past].sum()
    assert_near(asked(scenario, metric, **{key: level}), exact, "tilted" if exact < 0.05 else "plain")


def test_intervals_cover_a_tail_of_one_in_ten_billion():
    scenario = traces(UNPRACTISED | {"network.items": 8})
    exact = stats.binom.cdf(11, 40, np.exp(-1 / 4))
    found = [asked(scenario, "retained", below=0.3, time=1, seed=seed) for seed in range(60)]
    assert exact < 1e-10 and 52 <= sum(own["ci_low"] <= exact <= own["ci_high"] for own in found) < 60


@pytest.mark.parametrize(("time", "mode"), [(0.3, "bernoulli"), (0.01, "independent")])
def test_a_deep_network_agrees_with_a_sum_over_all_its_states(time, mode):
    lost, errors = every_error()
    level, loss = 1.001 * errors[lost.sum(1) <= 2].max(), -np.expm1(-time / np.repeat([4, 12], 6))
    exact = np.where(lost, loss, 1 - loss).prod(1)[errors > level].sum()
    scenario = layered(UNPRACTISED | {"forgetting": {"stability": [4, 12], "mode": mode}}, SIZES)
    assert exact < 1e-3
    assert_near(asked(scenario, "max_error", above=level, time=time), exact)


@pytest.mark.parametrize("unit", ["neuron", "synapse"])
def test_tilted_and_plain_replicates_agree_after_practice_of_one_item(unit):
    changes = {"schedules.plan.items": ["a"], "reinforcement.recruit": 0.8, "probes.times": [6.5]}
    scenario = layered(changes | {"forgetting.unit": unit}, SIZES)
    errors = paths(ns.run(scenario, replicates=60_000), "error")
    level = 1.0001 * np.quantile(errors, 0.98)
    assert_near(asked(scenario, "error", above=level), (errors > level).mean())


def test_a_metric_of_ones_own_is_tilted_whatever_the_workers():
    def weakest(reading):
        return reading.retained.reshape(-1, 3, 5).sum(2).min(1)

    found = [ns.probability(traces(UNPRACTISED), weakest, below=1, time=0.2, workers=count) for count in (1, 2)]
    assert_near(found[0].iloc[0], 3 * (-np.expm1(-0.05)) ** 5)
    assert_same_table(*found)


def test_each_of_twenty_ways_to_fail_is_counted():
    def weakest(reading):
        return reading.retained.reshape(-1, 20, 4).sum(2).min(1)

    scenario = traces(UNPRACTISED | {"network.items": 20, "network.neurons": 4})
    assert_near(asked(scenario, weakest, below=1, time=0.04), 20 * (-np.expm1(-0.01)) ** 4)
    best = asked(scenario, lambda reading: reading.retained.reshape(-1, 20, 4).sum(2).max(1), above=3, time=18)
    assert_near(best, 20 * np.exp(-18))


def test_ways_to_fail_that_were_each_met_once_show_that_more_remain():
    untilted, cuts = rare_events.Proposal(true := np.full(80, 0.01), true), np.eye(20, dtype=bool).repeat(4, 1)
    assert rare_events.with_cut_sets(untilted, cuts, 1e-8) is None
    assert len(rare_events.with_cut_sets(untilted, cuts.repeat(3, 0), 1e-8).shares) == 21


@pytest.mark.parametrize(
    ("scenario", "metric", "why"),
    [
        (traces(), "recall", "not rare"),
        (traces({"schedules.plan": {"kind": "leitner"}}), "recall", "random"),
        (traces({"forgetting.stability": {"distribution": "uniform", "low": 2, "high": 6}}), "recall", "drawn"),
        (traces({"lesions": {"stroke": {"time": 1, "share": 0.5}}}), "recall", "lesions"),
        (layered({"forgetting.contagion": 0.5}), "retained", "spread"),
        (traces({"network.form": 1}), "recall", "network.form"),
        (layered({"forgetting.noise": 0.5}), "recall", "forgetting.noise"),
    ],
)
def test_plain_sampling_counts_the_replicates_of_a_run_and_says_why(scenario, metric, why):
    found = asked(scenario, metric, below=0.7)
    values = paths(ns.run(scenario, replicates=int(found["replicates"])), metric)[:, -1]
    interval = stats.binomtest(int((values < 0.7).sum()), len(values)).proportion_ci()
    assert found["method"] == "plain" and why in found["note"] and found["probability"] == (values < 0.7).mean()
    assert found[["ci_low", "ci_high"]].tolist() == pytest.approx(list(interval))


def test_without_a_hit_there_is_an_upper_bound():
    found = asked(traces(), "recall", below=0, max_replicates=5000)
    assert found.iloc[1:5].tolist() == [0, 0, pytest.approx(1 - 0.025 ** (1 / 5000)), 5000]
    assert "upper bound" in found["note"]


def test_degenerate_weights_are_reported_and_give_no_interval(monkeypatch):
    monkeypatch.setattr(rare_events._Tilted, "tune", lambda self: rare_events.Proposal(self.loss, 0 * self.loss + 0.95))
    found = asked(traces(UNPRACTISED | {"network.items": 20}), "retained", below=0.5, time=1, max_replicates=5000)
    assert found["method"] == "plain" and "degenerated" in found["note"] and found["ci_high"] > 1e-4


def test_a_deterministic_run_is_exact():
    found = asked(traces({"forgetting.mode": "deterministic"}), "retained", below=0.9)
    assert found.iloc[1:6].tolist() == [1, 1, 1, 1, "exact"]


@pytest.mark.parametrize(
    ("metric", "keywords", "words"),
    [
        ("recall", {}, "either `below` or `above`"),
        ("recall", {"below": 0.1, "above": 0.9}, "either"),
        ("recall", {"below": 50}, "0.5 for 50%"),
        ("recall", {"below": np.nan}, "a number"),
        ("recal", {"below": 0.5}, "Did you mean 'recall'"),
        ("error", {"above": 0.5}, "traces have no outputs"),
        ("recall", {"below": 0.5, "time": -1}, "time = -1"),
        ("recall", {"below": 0.5, "precision": 10}, "precision = 10"),
        ("recall", {"below": 0.5, "workers": 0}, "workers = 0"),
    ],
)
def test_bad_questions_are_refused(metric, keywords, words):
    assert words in refusal_of(ns.probability, traces(), metric, **keywords)
