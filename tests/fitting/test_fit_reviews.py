"""The fit to review logs, and its predictions."""

import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from neurosim.engine.traces import filtering
from neurosim.fitting import reviews, search
from neurosim.fitting.people import predictor
from tests.reference.particles import particle_chances
from tests.support.builders import STANDARD_ERRORS
from tests.support.learners import QUICK, SLOW, dated_log, keys, log_loss, simulated_log


@pytest.fixture(scope="module")
def fitted():
    return ns.fit(dated_log())


@pytest.mark.parametrize("person", [SLOW, QUICK])
def test_the_filter_agrees_with_particles_past_the_merging_of_cohorts(person):
    days = np.cumsum([0, 0.01, 1, 3, 9, 0.01, 1, 2, 5, 14, 40, 1, 1, 3, 7, 20, 60, 2, 30])
    outcomes = np.array([letter == "+" for letter in "-+++-+++++--++++-++"])
    assert len(days) > filtering.COHORTS + 5
    held = ns.fit(simulated_log(person, 50), free=[], changes=keys(person))
    table = pd.DataFrame({"item": "a", "time": days, "recalled": outcomes})
    predicted = held.predict(table)
    assert np.ptp(predicted[1:]) > 0.3
    assert predicted == pytest.approx(particle_chances(person, table), abs=0.03)


@pytest.mark.parametrize("person", [SLOW, QUICK])
def test_people_far_from_the_preset_are_recovered_and_better_predicted(person):
    log, fresh = simulated_log(person, 1000), simulated_log(person, 2000, seed=2)
    fitted, later = ns.fit(log), (fresh["time"] > 0).to_numpy()
    table = fitted.estimates.drop("form").assign(true=pd.Series(person))
    assert fitted.parameters["form"] < 0.4  # they have none
    assert table["true"].between(table["ci_low"], table["ci_high"]).all()
    assert (table["ci_high"] / table["ci_low"])[["threshold", "spread"]].max() < 3
    memories = fitted, ns.fit(log, free=[]), ns.fit(log, free=[], changes=keys(person))
    chances = [one.predict(fresh) for one in memories]
    own, preset, true = (log_loss(one[later], fresh["recalled"][later]) for one in chances)
    assert own < preset - 0.015 and own < true + 0.001
    rows = fresh.assign(chance=chances[0])[later]
    groups = rows.groupby(pd.qcut(rows["chance"], 8, duplicates="drop"))
    means = groups[["chance", "recalled"]].mean()
    errors = np.sqrt(means["chance"] * (1 - means["chance"]) / groups.size())
    assert ((means["chance"] - means["recalled"]).abs() < STANDARD_ERRORS * errors).all()


def test_without_form_a_prediction_rests_on_earlier_rows_of_its_own_item():
    log, fitted = dated_log(), ns.fit(dated_log(), changes={"network.form": 0})
    whole, cut = fitted.predict(log), len(log) // 2
    flipped = log.assign(recalled=log["recalled"] ^ ((log.index >= cut) | (log["item"] != log["item"][cut])))
    own = (log["item"] == log["item"][cut]).to_numpy()
    changed = fitted.predict(flipped) != whole
    assert not changed[own & (log.index <= cut)].any() and changed[own & (log.index > cut)].all()
    first = ~log["item"].duplicated()
    assert whole[first] == pytest.approx(log["recalled"][first].mean(), abs=1e-3)


def test_predictions_keep_the_order_of_the_table(fitted):
    log = dated_log()
    order = np.random.default_rng(0).permutation([*range(len(log)), 3, 200])
    assert (fitted.predict(log.iloc[order]) == fitted.predict(log)[order]).all()
    assert ns.fit(log.iloc[order]).parameters == fitted.parameters
    rated = pd.DataFrame({"card_id": 1, "review_time": log["time"][[0, 100, 200]], "review_rating": [3, 0, 3]})
    assert np.isnan(fitted.predict(rated)).tolist() == [False, True, False]


@pytest.mark.parametrize("changes", [{}, {"forgetting.exponent": 0.01}, {"forgetting.curve": "exponential"}])
def test_extreme_histories_give_chances(changes):
    held, rng = ns.fit(dated_log(), free=[], changes=changes), np.random.default_rng(0)
    for outcomes in (np.ones(1000, bool), np.arange(100) >= 50, rng.random(30) < 0.5):
        gaps = rng.choice([0, 1e-9, 1, 1e6 if len(outcomes) < 50 else 1e3], len(outcomes))
        chances = held.predict(pd.DataFrame({"item": 0, "time": np.cumsum(gaps), "recalled": outcomes}))
        assert ((chances > 0) & (chances < 1)).all()


def test_held_out_scores_come_from_fits_to_earlier_reviews(fitted):
    log = dated_log()
    spaced = log[log["item"].duplicated()]
    size, losses = len(spaced) // 6, []
    for start in range(len(spaced) - 5 * size, len(spaced), size):
        test = spaced.iloc[start : start + size]
        earlier = log[log["time"] < test["time"].min()]
        losses.append(log_loss(ns.fit(earlier).predict(log)[test.index], test["recalled"]))
    scores = fitted.scores.loc["held out"]
    assert (scores["n"], scores["model"]) == pytest.approx((5 * size, np.mean(losses)), abs=2e-3)
    assert scores["model"] < scores["constant"]
    assert fitted.calibration()["n"].sum() == 5 * size and fitted.calibration(held_out=False)["n"].sum() == len(spaced)
    assert len(fitted.plot().lines) == 3


def test_a_long_log_that_is_fitted_in_samples_scores_alike(monkeypatch):
    log = simulated_log(SLOW, 1500, schedule={"kind": "leitner", "new_per_day": 15})
    whole = ns.fit(log)
    scores = whole.scores["model"]
    monkeypatch.setattr(reviews, "_ROWS_IN_A_SKETCH", len(log) // 10)
    monkeypatch.setattr(reviews, "_ROWS_IN_A_FOLD", len(log) // 4)
    sampled = ns.fit(log).scores["model"]
    assert sampled["fitted"] == pytest.approx(scores["fitted"], abs=5e-5)
    assert 0 < abs(sampled["held out"] - scores["held out"]) < 0.002
    monkeypatch.setattr(search, "_MANY_ROWS", len(log) // 5)
    assert 0.1 < ns.fit(log)._optima[0].cost - whole._optima[0].cost < 1  # it stops sooner, and loses next to nothing


def test_a_log_with_too_little_before_each_part_has_no_held_out_rows():
    fitted = ns.fit(pd.DataFrame({"item": [*range(20)] * 2, "time": [0] * 20 + [1] * 20, "recalled": [0, 1] * 20}))
    assert fitted.scores["n"].tolist() == [20, 0] and fitted.scores.loc["held out"].isna().sum() == 2
    assert fitted.backtest.empty and fitted.calibration().empty


def test_a_fit_does_not_depend_on_the_cores(fitted, monkeypatch):
    for cores in (1, 3):
        monkeypatch.setattr(predictor, "_THREADS", cores)
        assert ns.fit(dated_log()).parameters == fitted.parameters


def test_too_little_data_is_refused():
    log = dated_log()
    one_sitting = log.assign(time=log.index / 10_000)
    for table in (log.head(5), one_sitting):
        with pytest.raises(ns.InputError, match="too little data"):
            ns.fit(table)


def test_a_simulated_log_keeps_its_unit():
    days = simulated_log({}, 30)
    scenario = ns.Scenario(
        preset="flashcards", seed=1, time_unit="hour", network={"items": 30},
        schedules={"own": {"kind": "leitner"}}, probes={"times": ["150 days"]},
    )  # fmt: skip
    assert ns.fit(ns.review_log(scenario), free="gain").parameters == ns.fit(days, free="gain").parameters


def test_a_log_can_be_fitted_from_lab():
    estimates = ns.fit(dated_log(), preset="lab").estimates
    assert estimates.index[estimates["status"] != "fixed"].tolist() == ["stability", "exponent", "gain", "recruit"]


def test_log_analysis_counts_by_hand():
    days = [0, 0.01, 1, 5, 0, 1, 1.01, 5, 3, 7]
    log = pd.DataFrame({"item": list("aaaabbbbcc"), "time": days, "recalled": [0, 1, 1, 1, 0, 0, 1, 0, 1, 1]})
    analysis, columns = ns.LogAnalysis(log), ["interval", "n", "recall"]
    assert analysis.forgetting_curve()[columns].round(1).to_numpy().tolist() == [[1, 2, 0.5], [4, 1, 1]]
    assert analysis.forgetting_curve(review=2)[columns].round(1).to_numpy().tolist() == [[4, 2, 0.5]]
    assert analysis.retention()["n"].tolist() == [2, 2, 3]
    by_review = analysis.retention("review")
    assert by_review["recall"].tolist() == pytest.approx([2 / 3, 1 / 2])
    assert ((by_review["ci_low"] < 0.25) & (by_review["ci_high"] > 0.85)).all()
    workload = analysis.workload().set_index("day")
    assert workload["total"].tolist() == [3, 3, 0, 1, 0, 2, 0, 1]
    assert workload.loc[1].to_dict() == {"new": 0, "reviews": 2, "repeats": 1, "total": 3, "fails": 1}
    assert len(analysis.plot().figure.axes) == 4


def test_a_sitting_across_midnight_is_one_day_of_work():
    times = pd.date_range("2024-03-01T23:00Z", periods=3, freq="h").append(pd.DatetimeIndex(["2024-03-02T23:30Z"]))
    workload = ns.LogAnalysis(pd.DataFrame({"item": range(4), "time": times, "recalled": True})).workload()
    assert workload["total"].tolist() == [3, 1] and workload["day"].dt.day.tolist() == [1, 2]
