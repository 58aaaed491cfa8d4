"""Parameters that differ between replicates, items or neurons."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import neurosim as ns
from tests.support.builders import (
    assert_mean,
    assert_mean_and_variance,
    assert_same_run,
    layered,
    paths,
    refusal_of,
    traces,
)


def lognormal(median, sigma=0.8, **more):
    return {"distribution": "lognormal", "median": median, "sigma": sigma, **more}


def uniform(low, high):
    return {"distribution": "uniform", "low": low, "high": high}


LAW = {
    "forgetting": {
        "curve": "power",
        "half_life": lognormal("6 days"),
        "exponent": lognormal(0.7, 0.3),
        "hardwired": 0.25,
    },
    "reinforcement.gain": uniform(0, 6),
    "reinforcement.recruit": {"distribution": "beta", "a": 5, "b": 2},
}
READ_OUT = {
    "network.threshold": {"distribution": "normal", "mean": 3, "sd": 1},
    "network.spread": uniform(0, 2),
    "network.softness": uniform(0, 1),
}
DRIFT = {"network.drift": uniform(0, 0.5)}
VESICLES = {"network": {"kind": "vesicles", "inputs": 3, "width": 50}, "forgetting": {"stability": lognormal(4)}}
CASES = {
    "traces": lambda: traces(LAW | READ_OUT | DRIFT | {"network.items": 7}),
    "reviews": lambda: traces(LAW | READ_OUT | DRIFT | {"schedules.plan": {"kind": "leitner"}}),
    "scaled traces": lambda: traces(LAW | READ_OUT | {"forgetting": LAW["forgetting"] | {"mode": "deterministic"}}),
    "count": lambda: traces({"reinforcement": {"rule": "count", "boost": uniform(0, 1)}}),
    "network": lambda: layered(LAW),
    "scaled network": lambda: layered({"forgetting.mode": "deterministic", "reinforcement.gain": uniform(0, 6)}),
    "vesicles": lambda: ns.Scenario(seed=1, probes={"times": [1, 3]}, **VESICLES),
    "formula": lambda: traces(
        {"forgetting.curve": "exp(-(age / stability) ** shape)", "parameters.shape": uniform(0.4, 2)}
    ),
}


@pytest.mark.parametrize("build", CASES.values(), ids=CASES)
def test_each_replicate_is_that_of_a_scenario_with_its_draws(build):
    result = ns.run(scenario := build(), replicates=37)
    assert (result.checks["verdict"] == "not applicable").all()
    assert result.draws.drop(columns="replicate").nunique().min() == 37
    for k in (0, 5, 36):
        plain = ns.run(scenario.replace(result.draws.iloc[k].drop("replicate").to_dict()), replicates=k + 1)
        ours, theirs = (own.trajectories.query(f"replicate == {k}").select_dtypes(float) for own in (result, plain))
        assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


def test_draws_follow_their_distributions_apart_from_each_other():
    draws = ns.run(traces(LAW | READ_OUT), replicates=4000).draws
    laws = {"forgetting.half_life": stats.lognorm(0.8, scale=6), "reinforcement.gain": stats.uniform(0, 6)}
    laws |= {"reinforcement.recruit": stats.beta(5, 2), "network.threshold": stats.norm(3, 1)}
    assert min(stats.kstest(draws[key], law.cdf).pvalue for key, law in laws.items()) > 1e-3
    assert np.abs(draws.corr("spearman") - np.eye(draws.shape[1])).to_numpy().max() < 0.07


@pytest.mark.parametrize(("per", "sharing"), [("replicate", 15), ("item", 5), ("neuron", 1)])
def test_the_spread_of_runs_shows_who_shares_a_stability(per, sharing):
    once = {"schedules.plan.times": [0], "reinforcement.recruit": 1, "probes.times": [1, 4, 12]}
    result = ns.run(traces(once | {"forgetting.stability": lognormal(4, per=per)}), replicates=20_000)
    z, weights = np.polynomial.hermite_e.hermegauss(60)
    p = np.exp(-np.outer([1, 4, 12], 1 / (4 * np.exp(0.8 * z))))
    mean, square = p @ weights / weights.sum(), p**2 @ weights / weights.sum()
    variance = (mean * (1 - mean) + (sharing - 1) * (square - mean**2)) / 15
    assert_mean_and_variance(paths(result, "retained"), mean, variance)


def test_a_networks_neurons_each_draw_a_stability_that_a_replay_shows():
    scenario = layered({"forgetting.stability": lognormal(4, per="neuron")}, sizes=(2, 300, 2))
    first = [ns.replay(scenario, k).query("event == 'learned' and time == 0")["stability"] for k in (0, 1)]
    assert first[0].nunique() == 300 and not np.isin(first[0], first[1]).any()
    assert_mean(np.log(np.concatenate(first)), np.log(4), 0.8**2)


def test_draws_depend_on_the_seed_and_the_replicate_alone():
    scenario = traces(LAW | {"network.items": 30_000, "schedules.copy": {"times": [0, 2, 6]}, "probes.times": [12]})
    few, more = ns.run(scenario, replicates=5, workers=1), ns.run(scenario, replicates=11)
    assert few.draws.equals(more.draws.head(5)) and np.array_equal(paths(few, "retained"), paths(more, "retained")[:5])
    assert not more.compare("plan", "copy")[["difference", "ci_low", "ci_high"]].to_numpy().any()


def test_a_table_gives_each_replicate_its_row(tmp_path):
    drawn = ns.run(traces(LAW | READ_OUT), replicates=33)
    plain = traces({"forgetting.curve": "power", "forgetting.exponent": 1, "forgetting.hardwired": 0.25})
    assert_same_run(stored := ns.run(plain, draws=drawn.draws, out=tmp_path / "run"), drawn)
    assert stored.scenario.replicates == 33 and ns.read_result(tmp_path / "run").draws.equals(drawn.draws)
    assert_same_run(ns.run(tmp_path / "run/scenario.toml", out=tmp_path / "run"), drawn)


def test_a_table_may_be_a_file_with_durations(tmp_path):
    (tmp_path / "sets.csv").write_text("Forgetting.Stability;reinforcement.gain\n12 hours;1,5\n1 week;2\n")
    text = 'preset = "lab"\ndraws = "sets.csv"\nschedules.a.times = [0, 1]\nprobes.times = [2]'
    (tmp_path / "scenario.toml").write_text(text)
    assert ns.run(tmp_path / "scenario.toml").draws.to_numpy().tolist() == [[0, 0.5, 1.5], [1, 7, 2]]


GAINS = pd.DataFrame({"reinforcement.gain": [1.0, 2.0]})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"reinforcement.gain": {"distribution": "normal", "mean": 4, "sd": 1}},
            "below 0, which this key cannot take. Use a lognormal",
        ),
        ({"reinforcement.recruit": lognormal(0.5)}, "above 1, which this key cannot take. Use a beta"),
        ({"forgetting.stability": uniform(-1, 3)}, "below 0"),
        ({"reinforcement.gain": uniform(3, 1)}, "at least `low`"),
        ({"reinforcement.gain": lognormal(2, per="item")}, "cannot differ by item"),
        ({"reinforcement.gain": lognormal("2 days")}, "is not a duration"),
        ({"reinforcement.gain": {"distribution": "lognormal", "mean": 1, "sd": 1}}, "takes `median` and `sigma`"),
        ({"reinforcement.gain": {"distribution": "lognormel"}}, "Did you mean 'lognormal'?"),
        ({"reinforcement.gain": uniform(1, 2), "schedules.plan": {"kind": "target"}}, "drawn parameters"),
        ({"draws": GAINS, "replicates": 3}, "only 2 rows"),
        ({"draws": -GAINS}, "row 0: reinforcement.gain = -1.0: should be at least 0"),
        ({"draws": GAINS.set_axis(["gain"], axis=1)}, "cannot be drawn"),
        ({"draws": GAINS.set_axis(["reinforcement.boost"], axis=1)}, "has no effect"),
    ],
)
def test_bad_draws_are_refused(changes, words):
    assert words in refusal_of(lambda: ns.run(traces(changes)))


def test_what_a_table_overrides_cannot_be_set():
    assert "Remove that column" in refusal_of(traces({"draws": GAINS}).replace, {"reinforcement.gain": 3})


def test_a_table_overrules_no_other_input_in_silence():
    spans = pd.DataFrame({"forgetting.stability": [1.0, 2]})
    assert "Remove that column" in refusal_of(traces({"draws": spans}).replace, {"forgetting.half_life": 3})
    for key in ("forgetting.stability", "forgetting.half_life"):
        assert "Remove that column" in refusal_of(ns.run, traces({"sweep": {key: [3, 4]}}), draws=spans)
    assert "has both" in refusal_of(ns.run, traces(), draws=spans.assign(**{"forgetting.half_life": 1}))
    assert "without practice" in refusal_of(ns.run, traces({"schedules": {}, "reinforcement": {}}), draws=GAINS)
    assert "per" in refusal_of(ns.run, layered({"forgetting.stability": lognormal(4, per="item")}))


def test_a_column_that_fits_two_parameters_is_refused():
    own = {"forgetting.curve": "exp(-(A * age / stability) ** a)", "parameters": {"A": 1, "a": 0.5}}
    assert "['A', 'a']" in refusal_of(traces, own | {"draws": pd.DataFrame({"parameters.A": [1.0, 2]})})
