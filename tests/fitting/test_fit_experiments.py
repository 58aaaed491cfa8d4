"""Study tables with kinds of practice, and with several experiments."""

import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from tests.support import ROOT
from tests.support.builders import figures, refusal_of

TESTING, CEPEDA = (pd.read_csv(ROOT / f"analysis/data/{name}.csv") for name in ("testing_effect", "cepeda2008"))
FOUR = pd.concat([CEPEDA.assign(experiment="cepeda2008"), TESTING], ignore_index=True)
OWN = {  # the stability and threshold that go with `facts`, and the error that they leave
    "cepeda2008": (10.5, 5.45, 0.037),
    "roediger2006_1": (8.17, 7.12, 0.068),
    "roediger2006_2": (9.13, 7.29, 0.030),
    "hopper": (3.66, 7.71, 0.066),
}


@pytest.fixture(scope="module")
def fitted():
    return ns.fit(FOUR)


def test_the_preset_with_each_experiments_own_values_follows_it():
    own = ns.fit(FOUR, free=["stability", "threshold"]).experiments
    expected = np.array(list(OWN.values()))
    assert own.index.tolist() == list(OWN)
    assert own[["stability", "threshold"]].to_numpy() == pytest.approx(expected[:, :2], rel=0.03)
    assert own["rmse"].to_numpy() == pytest.approx(expected[:, 2], abs=0.003)


@pytest.mark.parametrize("with_cepeda", [True, False])
def test_a_default_fit_does_as_well_and_stays_plausible(fitted, with_cepeda):
    fitted = fitted if with_cepeda else ns.fit(TESTING)
    assert all(error < OWN[name][2] + 0.003 for name, error in fitted.experiments["rmse"].items())
    assert 0.3 < fitted.parameters["exponent"] < 0.6 and fitted.experiments["stability"].between(1, 30).all()


def test_the_preset_gives_way_to_people_who_gain_little_by_tests():
    table = TESTING.drop(columns="experiment")
    table["recall"] = ns.fit(table, free=[], changes={"reinforcement.retrieval": 0.3}).predict(table)
    assert ns.fit(table).parameters["retrieval"] < 1


def test_a_log_of_single_trials_shows_the_testing_effect():
    rows = []
    for item in range(200):
        kind, fifths = ("recall", 3) if item % 2 else ("study", 2)
        rows += [(item, 0, None, "study"), (item, 0.01, item % 10 < 7 if item % 2 else None, kind)]
        rows.append((item, 7, item % 5 < fifths, "recall"))
    scenario = ns.fit(log := pd.DataFrame(rows, columns=["item", "time", "recalled", "practice"])).scenario
    schedules = {kind: {"times": [0, 0.01], "practice": ["study", kind]} for kind in ("study", "recall")}
    result = ns.run(scenario.replace({"schedules": schedules, "probes": {"times": [7]}}), replicates=100)
    restudied, tested = result.summary.query("metric == 'recall'")["mean"]
    assert tested > restudied + 0.1
    assert ns.fit(log, free=["retrieval"]).scenario.reinforcement.practice == "review"


def test_predictions_follow_the_experiment_and_agree_with_a_simulation(fitted):
    assert fitted.predict(FOUR[::-1])[::-1] == pytest.approx(fitted.residuals["predicted"].to_numpy())
    row = pd.DataFrame({"practice_days": ["2 0 1"], "practices": "review study recall", "test_day": 60})
    schedule = {"times": [0, 1, 2], "practice": ["study", "recall", "review"]}
    scenario = fitted.scenario.replace({"schedules": {"own": schedule}, "probes": {"times": [60]}})
    assert figures(ns.run(scenario), "recall") == pytest.approx(
        fitted.predict(row.assign(experiment="cepeda2008")), abs=0.01
    )
    assert "one of those fitted" in refusal_of(lambda: fitted.predict(row))


def test_a_small_table_fits_only_its_own_values():
    fitted = ns.fit(TESTING.query("experiment == 'hopper'"))
    assert fitted.estimates.query("status != 'fixed'").index.tolist() == ["stability", "threshold"]


def test_retrieval_needs_a_test_in_the_table():
    assert "no recall or review" in refusal_of(lambda: ns.fit(CEPEDA, free=["retrieval"]))
    assert "retrieval" not in ns.fit(CEPEDA, free=["gain"]).parameters


def test_facts_gives_the_order_of_bahrick_1993_without_fitting():
    def recall(sessions, gap):
        schedule = {"kind": "uniform", "sessions": sessions, "gap": gap}
        keys = {"schedules": {"own": schedule}, "probes": {"times": [(sessions - 1) * gap + 5 * 365.25]}}
        return figures(ns.run(ns.Scenario(preset="facts", forgetting={"mode": "deterministic"}, **keys)), "recall")[0]

    assert [recall(13, 56), recall(26, 14), recall(13, 14)] == pytest.approx([0.84, 0.82, 0.63], abs=0.01)
