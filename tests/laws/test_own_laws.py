"""Users' own curves, rules and schedulers: against the literal twin, the exact p(t) and the built-in ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import neurosim as ns
from neurosim.engine.neurons import lanes
from neurosim.laws.named import CURVES, NamedCurve
from tests.reference import twin
from tests.support.builders import WEIBULL, assert_mean, assert_same_run, figures, layered, paths, refusal_of, traces
from tests.support.every_key import INTERVAL

# Each distinct law is a kernel to compile, so the tests share these few.
TWO_PHASE = {
    "forgetting.curve": "floor + (1 - floor) * (0.5 * exp(-age / fast) + 0.5 * exp(-age / stability))",
    "parameters.floor": 0.2,
    "parameters.fast": 0.5,
}
CASCADE = TWO_PHASE | {
    "reinforcement.rule": "minimum(stability * (1 + gain * sqrt(age / stability)), initial * 3 ** sessions - drop)",
    "reinforcement.recruit": "clip(0.4 + 0.1 * sessions, 0, 1) - slip * age",
    "parameters.drop": 0,
    "parameters.slip": 0.02,
}
COUNT = {"reinforcement": {"rule": "count", "boost": 0.3}}
LAWS = {
    "weibull": WEIBULL,
    "two phases and a cascade": CASCADE,
    "count": WEIBULL | COUNT,
    "hardwired": CASCADE | {"forgetting.hardwired": 0.2},
    "recall": CASCADE | {"reinforcement.practice": "recall", "parameters.fast": 3},
    "independent": WEIBULL | {"forgetting.mode": "independent", "reinforcement": {"rule": "reset"}},
}


def intact(changes):
    """A wide layer that is never practised, whose kernel is the quickest to compile."""
    return layered(changes | {"schedules": {}, "reinforcement": {}, "probes.metrics": "retained"}, sizes=(2, 203, 2))


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_each_replicate_is_the_twins(law):
    scenario = traces(law | {"probes.by": "item", "probes.metrics": ["retained", "recall", "firings"]})
    found = ns.run(scenario).trajectories_by("item")
    expected = pd.DataFrame([row for k in range(20) for row in twin.run_traces(scenario, k)])
    expected = expected.sort_values(["replicate", "time", "item"])
    assert 0.2 < found["retained"].mean() < 0.9
    assert_allclose(found[["retained", "recall", "firings"]], expected[["retained", "recall", "firings"]])


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_the_check_against_the_exact_retention_holds(law):
    result = ns.run(traces(law | {"network.items": 200}), replicates=500)
    assert result.checks["verdict"].tolist() == ["holds"]
    assert result.checks["allowed"].item() < 0.005


@pytest.mark.parametrize(
    ("law", "curve"),
    [
        (WEIBULL, lambda t: np.exp(-((t / 4) ** 0.6))),
        (TWO_PHASE, lambda t: 0.2 + 0.4 * (np.exp(-2 * t) + np.exp(-t / 4))),
        (
            TWO_PHASE | {"forgetting.curve": "floor + (1 - floor) * exp(-age / stability / fast)"},
            lambda t: 0.2 + 0.8 * np.exp(-t / 2),
        ),
    ],
)
def test_an_intact_network_follows_the_curve(law, curve):
    times = np.array([0, 1e-4, 0.01, 1, 5, 30, 1e5])
    scenario, p = intact(law | {"probes.times": times}), curve(times)
    assert_mean(paths(ns.run(scenario, replicates=2000), "retained"), p, p * (1 - p) / 203)
    assert_allclose(figures(ns.run(scenario.replace({"forgetting.mode": "deterministic"})), "retained"), p)


def test_a_formula_is_in_the_scenarios_unit_of_time():
    in_hours = {"time_unit": "hour", "forgetting.stability": 96, "parameters.fast": "12 hours"}
    in_hours |= {"schedules.plan.times": [0, 48, 144], "probes.times": [0, 24, 48, 120, 288]}
    days, hours = (
        paths(ns.run(traces(CASCADE | {"parameters.slip": 0}).replace(changes)), "retained")
        for changes in ({}, in_hours)
    )
    assert np.array_equal(days, hours)


def test_a_half_life_is_found_for_any_curve_of_age_over_stability():
    scenario = traces(WEIBULL | {"forgetting.half_life": 2, "forgetting.mode": "deterministic"})
    found = ns.run(scenario.replace({"schedules.plan.times": [0], "reinforcement.recruit": 1}))
    assert figures(found, "retained")[2] == pytest.approx(0.5)


def test_a_new_value_compiles_nothing_and_a_new_formula_is_never_taken_for_an_old_one():
    first = figures(ns.run(traces(WEIBULL)), "retained")
    compiled = len(lanes.practise.signatures)
    second = figures(ns.run(traces(WEIBULL | {"parameters.shape": 2, "reinforcement.gain": 0.1})), "retained")
    assert len(lanes.practise.signatures) == compiled and not np.array_equal(first, second)
    edited = {"forgetting.curve": "exp(-(age * stability) ** shape)", "forgetting.stability": 0.25}
    found = [figures(ns.run(intact(law), replicates=300), "retained")[2] for law in (WEIBULL, WEIBULL | edited)]
    assert found == pytest.approx([np.exp(-(0.5**0.6))] * 2, abs=0.01)


@pytest.mark.parametrize("mode", ["bernoulli", "deterministic"])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"parameters.drop": 13}, ["reinforcement.rule", "gives -1 at age = 2,", "drop = 13", "a positive stability"]),
        ({"parameters.slip": 0.2}, ["reinforcement.recruit", "gives -0.2 at age = 4, sessions = 2", "from 0 to 1"]),
    ],
)
def test_a_law_that_fails_during_a_run_is_an_error(changes, words, mode):
    scenario = traces(CASCADE | changes | {"forgetting.mode": mode})
    message = refusal_of(ns.run, scenario)
    assert all(word in message for word in words), message
    ns.run(scenario.replace({"schedules.plan.times": [0]}))  # no neuron comes to those values


def test_an_own_law_is_swept_stored_and_extended(tmp_path):
    scenario = traces(CASCADE | {"sweep": {"parameters.fast": [0.5, 1.5]}})
    ns.run(scenario, out=tmp_path)
    assert_same_run(ns.run(tmp_path / "scenario.toml", replicates=50, out=tmp_path), ns.run(scenario, replicates=50))
    assert "parameters.fast" in refusal_of(ns.run, scenario.replace({"parameters.fast": 3}), out=tmp_path)


def test_a_fit_recovers_the_parameter_of_a_formula():
    gaps, delays = (grid.ravel() for grid in np.meshgrid([1, 4, 15], [1, 3, 10, 40]))
    truth = {"preset": "lab", "forgetting": {"curve": WEIBULL["forgetting.curve"], "mode": "deterministic"}}
    recall = [
        figures(
            ns.run(
                ns.Scenario(
                    **truth,
                    parameters={"shape": 0.45},
                    schedules={"a": {"times": [0, gap]}},
                    probes={"times": [gap + delay]},
                )
            ),
            "recall",
        )[0]
        for gap, delay in zip(gaps, delays, strict=True)
    ]
    table = pd.DataFrame({"practice_days": [f"0 {gap}" for gap in gaps], "test_day": gaps + delays, "recall": recall})
    fitted = ns.fit(table, changes=WEIBULL | {"forgetting.stability": 2}, free=["stability", "shape"])
    assert fitted.estimates.loc[["stability", "shape"], "value"].tolist() == pytest.approx([5.35, 0.45], rel=1e-3)
    assert fitted.scenario.parameters == {"shape": fitted.parameters["shape"]}


def test_the_filter_predicts_a_rule_under_which_old_neurons_are_weaker_than_new_ones():
    law = {"reinforcement.rule": "stability * 0.2", "reinforcement.recruit": 0.95, "forgetting.stability": 30}
    changes = law | {"network.items": 20_000, "schedules.plan.times": [0, 1, 12], "probes.times": [12]}
    log = ns.review_log(traces(changes | {"network.neurons": 8, "network.threshold": 2}))
    held = law | {"forgetting.curve": "exponential", "network.threshold": 2, "network.spread": 0, "network.softness": 0}
    last = (log["time"] == 12).to_numpy()
    predicted, seen = ns.fit(log, changes=held, free=[]).predict(log)[last].mean(), log["recalled"][last].mean()
    assert 0.3 < seen < 0.9 and predicted == pytest.approx(seen, abs=0.012)


def its_function(h):
    passed = 1.5**h.streak + h.elapsed / 4 + h.interval / 8
    return np.where(h.recalled & (h.reviews > 0), passed, 1 + h.lapses + h.item / 9 + h.time / 99)


@pytest.mark.parametrize("changes", [{}, {"network.history": {0: "9- 5+ 2+", 2: "3- 1-"}}])
def test_a_formula_schedules_as_its_function_does(changes):
    schedules = {"formula": {"interval": INTERVAL}, "function": {"function": its_function}}
    result = ns.run(traces(changes | {"schedules": schedules, "parameters.base": 1.5, "probes.times": [10, 60]}))
    assert paths(result, "practices", "formula").std() > 0.5
    for metric in ("practices", "retained"):
        assert np.array_equal(paths(result, metric, "formula"), paths(result, metric, "function"))


def test_an_interval_that_is_not_positive_is_an_error():
    message = refusal_of(ns.run, traces({"schedules.plan": {"interval": INTERVAL}, "parameters.base": -2}))
    assert message.startswith("schedules.plan.interval = ") and "streak = 1" in message and "base = -2" in message


def test_a_built_in_curve_needs_no_inverse(monkeypatch):
    monkeypatch.setitem(CURVES, "root", NamedCurve("sqrt(age / stability)"))
    result = ns.run(intact({"forgetting.curve": "root"}), replicates=400)
    assert_allclose(figures(result, "retained").ravel(), np.exp(-np.sqrt(np.array([0, 1, 2, 5, 12]) / 4)), atol=0.01)
