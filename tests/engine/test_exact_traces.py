"""Means and spreads of traces against exact answers."""

import math
from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import neurosim as ns
from tests.reference.exact_answers import count_retention, curve, spacing_retention
from tests.support.builders import assert_mean, assert_mean_and_variance, figures, paths, traces

ITEMS, NEURONS, STABILITY = 3, 5, 4
SESSIONS, PROBES = [0.5, 2, 2, 6, 9], [0, 0.5, 1, 2, 5, 6, 8, 12, 30]
RULES = {
    "spacing": (spacing_retention, {"gain": 1.5, "recruit": 0.7}),
    "reset": (spacing_retention, {}),
    "count": (count_retention, {"boost": 0.4}),
}


def run(changes, replicates=10_000):
    return ns.run(traces(changes), replicates=replicates)


def assert_share(samples, chance, trials):
    chance = np.asarray(chance)
    assert_mean_and_variance(samples, chance, chance * (1 - chance) / trials)


@pytest.mark.parametrize(
    ("mode", "practice"), [("bernoulli", "study"), ("independent", "study"), ("bernoulli", "recall")]
)
@pytest.mark.parametrize("exponent", [None, 0.6], ids=["exponential", "power"])
@pytest.mark.parametrize("rule", RULES)
def test_every_rule_curve_and_mode(rule, exponent, mode, practice):
    retention, parameters = RULES[rule]
    result = run(
        {
            "forgetting": {"stability": STABILITY, "mode": mode}
            | ({"curve": "power", "exponent": exponent} if exponent else {}),
            "reinforcement": {"rule": rule, "practice": practice, **parameters},
            "schedules.plan.times": SESSIONS,
            "probes.times": PROBES,
        }
    )
    p = [retention(time, SESSIONS, STABILITY, exponent, study=practice == "study", **parameters) for time in PROBES]
    assert_share(paths(result, "retained"), p, ITEMS * NEURONS)
    assert_share(paths(result, "recall"), stats.binom.sf(1, NEURONS, p), ITEMS)
    assert set(result.checks["verdict"]) <= {"holds", "not applicable"}


@pytest.mark.parametrize("mode", ["bernoulli", "independent"])
def test_the_modes_differ_in_their_paths(mode):
    changes = {"network": {"neurons": 1}, "forgetting.mode": mode, "schedules.plan.times": [0], "probes.times": [2, 3]}
    early, late = paths(run(changes | {"reinforcement.recruit": 1}), "retained").T
    both = curve(3, STABILITY) * (curve(2, STABILITY) if mode == "independent" else 1)
    assert_share(early * late, both, 1)
    assert (late > early).any() == (mode == "independent")


@pytest.mark.parametrize("sessions", [[1, 2, 3], [3, 3, 3]])
def test_eq_15_has_no_spacing_effect(sessions):
    changes = {"reinforcement": {"rule": "count", "boost": 0.5}, "forgetting.stability": 1, "probes.times": [6]}
    assert_share(paths(run(changes | {"schedules.plan.times": [0, *sessions]}), "retained"), 0.01110899654, 15)


def test_eq_15_is_capped_at_one():
    changes = {"reinforcement": {"rule": "count", "boost": 0.5}, "forgetting.stability": 1}
    result = run(changes | {"schedules.plan.times": [0, 1, 1, 1], "probes.times": [1, 1.499, 1.5 + math.log(2)]})
    assert_share(paths(result, "retained"), [1, 1, 0.5], 15)


@pytest.mark.parametrize("forgetting", [{}, {"curve": "power", "exponent": 0.3}, {"curve": "power", "exponent": 5}])
def test_half_are_left_after_a_half_life(forgetting):
    changes = {"forgetting": {"half_life": "2 years", **forgetting}, "reinforcement": {}, "schedules": {}}
    assert_share(paths(run(changes | {"probes.times": [0, 730.5]}), "retained"), [1, 0.5], 15)


@pytest.mark.parametrize("mode", ["bernoulli", "independent"])
def test_hardwired_neurons_are_a_floor(mode):
    forgetting = {"stability": 1, "hardwired": 0.3, "mode": mode}
    changes = {"network": {"neurons": 10}, "forgetting": forgetting, "reinforcement": {}, "schedules": {}}
    result, p = run(changes | {"probes.times": [2, "1000 years"]}), np.array([math.exp(-2), 0])
    assert_mean_and_variance(paths(result, "retained"), [0.3947346983, 0.3], 7 * p * (1 - p) / 100)


def test_an_infinite_stability_never_forgets():
    result = run({"forgetting.stability": "inf", "reinforcement.recruit": 1, "probes.times": ["99000 years"]}, 50)
    assert (paths(result, "retained") == 1).all()


def test_each_neuron_may_have_its_own_stability():
    changes = {"network": {"items": 2, "neurons": 2}, "forgetting.stability": np.array([1, 1, 1, 10.0])}
    result = run(changes | {"reinforcement": {}, "schedules": {}, "probes": {"times": [5], "by": "item"}})
    p = np.exp([[-5, -5], [-5, -0.5]])
    by_item = result.trajectories_by("item")["retained"].to_numpy().reshape(-1, 2)
    assert_mean_and_variance(by_item, p.mean(1), (p * (1 - p)).sum(1) / 4)


def test_a_schedule_practises_only_the_items_that_it_names():
    names = {"network.items": ["cat", "007", "7"], "schedules.plan.items": ["007"]}
    table = run(names | {"probes.times": [12], "probes.by": "item"}).trajectories_by("item")
    p = spacing_retention(12, [0, 2, 6], STABILITY, gain=1.5, recruit=0.7)
    assert table["item"].unique().tolist() == ["cat", "007", "7"]
    assert_share(table["retained"].to_numpy().reshape(-1, 3), [0, p, 0], NEURONS)


def chance_of_recall(p, threshold=1, minimum=1, spread=0, softness=0):
    ease, weights = np.polynomial.hermite_e.hermegauss(80)
    margins = np.arange(NEURONS + 1) - threshold + 0.5
    if softness:
        given = expit((margins[:, None] + spread * ease) / softness) @ weights / weights.sum()
    else:
        given = stats.norm.cdf(margins / spread) if spread else margins > 0
    return (stats.binom.pmf(np.arange(NEURONS + 1), NEURONS, p) * given)[minimum:].sum()


@pytest.mark.parametrize(
    "read_out",
    [
        {},
        {"threshold": 3},
        {"threshold": 3.4},
        {"threshold": 3.5},
        {"minimum": 4},
        {"threshold": 3, "spread": 2},
        {"threshold": 3, "softness": 0.8},
        {"threshold": 2, "softness": 0.8, "minimum": 0},
        {"threshold": 3.63, "spread": 2.31, "softness": 0.45, "minimum": 2},
    ],
    ids=str,
)
def test_the_read_out(read_out):
    times = [0, 2, 5, 200]
    network = {"items": ITEMS, "neurons": NEURONS, **read_out}
    result = run({"network": network, "reinforcement": {}, "schedules": {}, "probes.times": times})
    assert_share(paths(result, "recall"), [chance_of_recall(curve(t, STABILITY), **read_out) for t in times], ITEMS)


@pytest.mark.parametrize("drift", [0, 0.3, 1])
def test_ease_moves_only_at_a_practice(drift):
    """Here an item is recalled when its ease is positive, and two normals agree in sign as Sheppard's formula says."""
    network = {"neurons": 1, "threshold": 1.5, "spread": 1, "drift": drift}
    changes = {"network": network, "forgetting.stability": "inf", "reinforcement.recruit": 1}
    recalled = paths(run(changes | {"probes.times": [0, 1, 2, 6]}), "recall")
    agreement = 0.5 + np.arcsin((1 - drift) ** np.array([0, 0, 1, 2])) / np.pi
    assert_share(recalled, 0.5, 1)
    assert_share(recalled == recalled[:, :1], agreement, 1)


def test_luck_is_fresh_at_each_reading():
    changes = {"network": {"neurons": 1, "threshold": 1.5, "softness": 1}, "forgetting.stability": "inf"}
    recalled = paths(run(changes | {"reinforcement.recruit": 1, "probes.times": [1, "86400000001 us"]}), "recall")
    assert_share(recalled.prod(1), 0.25, 1)


def assert_mixed_share(samples, first_moment, second_moment, trials):
    """For neurons that share a random retention with these two moments."""
    variance = second_moment - first_moment**2 + (first_moment - second_moment) / trials
    assert_mean_and_variance(samples, first_moment, variance)


@pytest.mark.parametrize("mode", ["bernoulli", "independent"])
def test_poisson_practice_under_reset(mode):
    times = np.array([0.2, 1, 3])
    changes = {"forgetting": {"stability": 1, "mode": mode}, "reinforcement": {"rule": "reset"}, "probes.times": times}
    result = run(changes | {"schedules.plan": {"kind": "poisson", "rate": 4}})
    moments = [(4 + alpha * np.exp(-(4 + alpha) * times)) / (4 + alpha) for alpha in (1, 2)]
    assert moments[0][1] == pytest.approx(0.8013475894)
    assert_mixed_share(paths(result, "retained"), *moments, ITEMS * NEURONS)


@pytest.mark.parametrize("mode", ["bernoulli", "independent"])
def test_poisson_practice_under_count(mode):
    changes = {"forgetting": {"stability": 1, "mode": mode}, "reinforcement": {"rule": "count", "boost": 0.5}}
    result = run(changes | {"schedules.plan": {"kind": "poisson", "rate": 1}, "probes.times": [2]})
    chances, uncapped = stats.poisson.pmf(np.arange(60), 2), np.exp(0.5 * np.arange(60) - 2)
    assert chances @ uncapped == pytest.approx(0.4953169300)
    moments = [chances @ np.minimum(uncapped, 1) ** power for power in (1, 2)]
    assert_mixed_share(paths(result, "retained"), *moments, ITEMS * NEURONS)


def test_poisson_sessions_come_between_start_and_until():
    schedule = {"kind": "poisson", "rate": 1.5, "start": 1, "until": 5}
    result = run({"schedules.plan": schedule, "probes": {"times": [0.5, 1, 3, 5, 9], "metrics": "practices"}})
    arrivals = 1.5 * np.array([0, 0, 2, 4, 4])
    assert_mean_and_variance(paths(result, "practices"), arrivals + np.array([0, 1, 1, 1, 1]), arrivals)


@pytest.mark.parametrize(("gap", "recall"), [(0.01, [0.25, 0.08]), (7, [0.83, 0.34])], ids=["crammed", "weekly"])
def test_what_the_flashcards_preset_predicts(gap, recall):
    schedules, probes = {"five": ns.Uniform(sessions=5, gap=gap)}, {"times": [30, "1 year"]}
    scenario = ns.Scenario(preset="flashcards", network={"items": 100}, schedules=schedules, probes=probes, seed=1)
    assert figures(ns.run(scenario), "recall") == pytest.approx(recall, abs=0.01)


def test_the_lab_preset():
    scenario = ns.Scenario(preset="lab", schedules={"twice": {"times": [0, 11]}}, probes={"times": [46]}, seed=1)
    p = stats.binom.sf(2, 8, spacing_retention(46, [0, 11], 5.35, 0.454, gain=4.25, recruit=0.6))
    assert_mean(paths(ns.run(scenario, replicates=50_000), "recall"), p, p * (1 - p))


@pytest.mark.parametrize(("rule", "gap", "exponent"), list(product(RULES, [0, 1e-9, 1e4, 1e6], [None, 0.01])))
def test_extreme_histories_stay_finite_and_never_rise_without_practice(rule, gap, exponent):
    sessions = 30 if gap == 1e6 else 1000
    changes = {
        "forgetting": {"stability": 4} | ({"curve": "power", "exponent": exponent} if exponent else {}),
        "reinforcement": {"rule": rule, **RULES[rule][1]},
        "schedules.plan": {"kind": "uniform", "sessions": sessions, "gap": gap},
        "probes.times": gap * (sessions - 1) + np.array([0, 1e-6, 1, 1e3, 1e6]),
    }
    result = run(changes, replicates=10)
    retained = paths(result, "retained")
    assert np.isfinite(result.summary[["mean", "sd", "ci_low", "ci_high"]]).all(axis=None)
    assert ((retained >= 0) & (retained <= 1)).all() and (np.diff(retained) <= 0).all()
