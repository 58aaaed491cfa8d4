"""A log with many learners."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from neurosim.fitting.parameters import POOLED
from tests.support.learners import QUICK, dated_log, log_loss, with_form


@pytest.fixture(scope="module")
def everyone():
    log, truth = with_form(POOLED, 24, 40, seed=1, learners=80, ability=2, easiness=1.5)
    return log.drop(columns=["grade", "seconds"]), truth


@pytest.fixture(scope="module")
def fitted(everyone):
    return ns.fit(everyone[0].query("learner < 50"))


def test_abilities_and_easiness_are_recovered(everyone, fitted):
    learners, items, (ability, easiness) = fitted.learners, fitted.items, everyone[1]
    assert learners["ability"].is_monotonic_increasing and learners["reviews"].sum() == fitted.counts["reviews"]
    assert np.corrcoef(learners["ability"], ability[learners["learner"]])[0, 1] > 0.85
    assert np.corrcoef(items["easiness"], easiness[items["item"]])[0, 1] > 0.85
    assert "of 24 items by 50 learners" in repr(fitted)


def test_intervals_allow_for_the_bias_in_ability_and_reach_a_form_of_none():
    log = with_form(QUICK, 24, 40, seed=2, learners=60, form=0, ability=1.5, easiness=1)[0]
    estimates = ns.fit(log.drop(columns=["grade", "seconds"])).estimates
    assert 1 < estimates.at["ability", "ci_low"] < 1.5 < estimates.at["ability", "value"]
    assert estimates.at["form", "ci_low"] == 0


def test_learners_who_were_never_seen_are_predicted_from_their_earlier_rows(everyone, fitted):
    unseen = everyone[0].query("learner >= 50").reset_index(drop=True)
    whole, later = fitted.predict(unseen), unseen.duplicated(["learner", "item"])
    alike = ns.fit(everyone[0].query("learner < 50"), changes={"network.ability": 0, "network.easiness": 0})
    own, plain = (log_loss(p[later], unseen["recalled"][later]) for p in (whole, alike.predict(unseen)))
    assert own < plain - 0.002
    assert (fitted.predict(unseen[:500]) == whole[:500]).all()
    one = unseen.query("learner == 50")
    assert (fitted.predict(one.drop(columns="learner")) == fitted.predict(one)).all()


def test_only_strangers_start_from_the_fitted_easiness(fitted):
    ends = fitted.items["item"].iloc[[0, -1]].tolist()
    rows = pd.DataFrame({"item": ends * 2, "time": [0, 0, 1, 1], "recalled": [None, None, True, True]})
    stranger, known = (fitted.predict(rows.assign(learner=name, practice="study"))[2:] for name in ("new", 3))
    assert stranger[1] > stranger[0] + 0.2 and known[0] == known[1]


def test_those_at_risk_are_the_weak_ones(everyone, fitted):
    learners, items = fitted.at_risk(exam=30, by="learner"), fitted.at_risk(exam=30)
    assert (len(learners), len(items)) == (50, 24)
    assert learners["recall"].mean() == pytest.approx(items["recall"].mean())
    assert np.corrcoef(learners["recall"], everyone[1][0][learners["learner"]])[0, 1] > 0.7
    rows = pd.DataFrame({"learner": learners["learner"][0], "item": range(24), "time": 90})
    weakest = fitted.at_risk(90, by="learner").set_index("learner")["recall"][rows["learner"][0]]
    assert fitted.forecast(rows).recall == pytest.approx(weakest)


def test_its_scenario_draws_learners_who_differ(fitted):
    draws = ns.run(fitted.scenario, replicates=300).draws["network.threshold"]
    assert draws.std() == pytest.approx(fitted.parameters["ability"], rel=0.15)
    assert fitted.scenario.network.spread > fitted.parameters["spread"]
    summary = ns.run(fitted.going_on(30, {"rest": {"times": []}}).typical()).summary.query("metric == 'recall'")
    assert summary["mean"].iloc[-1] == pytest.approx(fitted.at_risk(exam=30)["recall"].mean(), abs=0.005)


def test_reviews_within_one_sitting_count(everyone):
    log = everyone[0].query("learner < 10")
    fitted = ns.fit(log.assign(time=log["time"] / 1000), free=["stability"])
    assert fitted.scores["n"]["fitted"] == len(log) and fitted.parameters["stability"] < 0.01


def test_a_log_is_described_by_learner():
    log = pd.DataFrame({"learner": list("bbbaaa"), "item": 1, "time": [0, 0.01, 2] * 2})
    log = log.assign(recalled=[None, 0, 1, None, 1, 1], practice=["study", "review", "review"] * 2)
    analysis = ns.LogAnalysis(log)
    assert analysis.retention("learner")[["learner", "n", "recall"]].to_numpy().tolist() == [["a", 2, 1], ["b", 2, 0.5]]
    assert analysis.retention("review")["recall"].tolist() == [0.5, 1] and analysis.workload()["fails"].sum() == 1


def test_one_learner_is_no_class():
    fitted = ns.fit(dated_log(), free=["gain"])
    assert ns.fit(dated_log().assign(learner="me"), free=["gain"]).parameters == fitted.parameters
    for ask in (lambda: fitted.learners, lambda: fitted.at_risk(by="learner")):
        with pytest.raises(ns.InputError, match="learner"):
            ask()


def test_the_command_names_the_learners_at_risk(everyone, command):
    everyone[0].query("learner < 8").assign(mood=1).to_csv("class.csv")
    status, out, _ = command("fit", "class.csv", "--free", "ability", "--exam", "9", "--report", "class.html")
    assert status == 0 and "the class's recall" in out and "Learners at risk" in out
    assert "columns not used" in Path("class.html").read_text("utf-8")
