"""Grades, answer times, kinds of practice and form: what each says, and that none is seen too early."""

import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from neurosim.fitting.parameters import POOLED
from tests.reference.particles import particle_chances
from tests.support.anki import FILES
from tests.support.learners import QUICK, SLOW, dated_log, keys, log_loss, with_form

PERSON = SLOW | {"spread": 2.0, "hard_below": 0.5, "grade_noise": 1.0, "slowness": 0.3, "quickening": 0.25}
ONE_ITEM = pd.DataFrame(
    {
        "item": "a",
        "time": np.cumsum([0, 0.01, 1, 3, 9, 20, 1, 2, 25, 14, 40, 1, 30, 60, 90]),
        "recalled": [None, True, True, True, True, False, None, True, True, True, False, True, True, True, True],
        "grade": [np.nan, 2, 2, 3, 2, 1, np.nan, 4, 4, 3, 1, 2, 3, 4, 3],
        "seconds": [9, 5, 20, 12, 30, 8, 4, 2, 3, 6, 9, 25, 5, 2, 7],
        "practice": ["study", *["review"] * 2, *["recall"] * 3, "study", *["review"] * 7, "recall"],
    }
)


@pytest.fixture(scope="module")
def log():
    return with_form(POOLED, 400, 150, seed=1, form=1.5)[0]


@pytest.fixture(scope="module")
def fitted(log):
    return ns.fit(log)


@pytest.fixture(scope="module")
def held(log):
    return ns.fit(log, free=[], changes=keys(PERSON))


@pytest.mark.parametrize("without", [[], ["grade"], ["seconds"], ["grade", "seconds"]])
def test_the_filter_agrees_with_particles(held, without):
    table = ONE_ITEM.drop(columns=without)
    predicted = held.predict(table)
    assert predicted[1:] == pytest.approx(particle_chances(PERSON, table, 40_000)[1:], abs=0.02)
    assert not without or np.abs(predicted - held.predict(ONE_ITEM)).max() > 0.05


def test_a_history_starts_where_the_filter_stands(log):
    table = pd.concat([log.assign(practice="review").query("item < 25"), ONE_ITEM.assign(item=99)])
    held = ns.fit(table, free=[], changes=keys(PERSON))
    scenario = held.going_on(20, {"rest": {"times": []}}).replace({"probes": {"times": [20], "by": ["item"]}})
    assert scenario.network.history["99"].startswith("296.01=s 296h 295hx")
    simulated = ns.run(scenario, replicates=4000).summary_by("item").query("metric == 'recall'").set_index("item")
    chances = held.at_risk(exam=20)
    assert simulated["mean"][chances["item"].astype(str)].to_numpy() == pytest.approx(chances["recall"], abs=0.035)


def test_each_kind_of_evidence_helps(log, fitted):
    fresh, formless = with_form(POOLED, 1500, 150, seed=2, form=1.5)[0], {"network.form": 0}
    later = fresh["item"].duplicated()
    fits = [ns.fit(log.drop(columns=gone), changes=formless) for gone in (["grade", "seconds"], "seconds", [])]
    losses = [log_loss(one.predict(fresh)[later], fresh["recalled"][later]) for one in (*fits, fitted)]
    assert (np.diff(losses) < 0).all()
    assert 1 < fitted.parameters["form"] < 2.2


def test_an_estimate_lies_inside_its_interval_where_the_prior_has_moved_it():
    table = ns.fit(FILES / "fsrs.colpkg").estimates.query("status != 'on a bound'")
    assert ((table["ci_low"] < table["value"]) & (table["value"] < table["ci_high"])).all()


def test_recruit_is_left_open_where_neurons_may_be_lost_within_hours():
    quick = ns.fit(with_form(QUICK, 500, 80, seed=1)[0]).estimates.loc["recruit"]
    slow = ns.fit(with_form(SLOW, 500, 80, seed=1)[0]).estimates.loc["recruit"]
    assert (quick["ci_high"], quick["status"]) == (1, "not determined")
    assert slow["ci_low"] < SLOW["recruit"] < slow["ci_high"] < 0.8


def test_a_fitted_scenario_has_the_form_and_the_grades_of_its_log():
    log = with_form(POOLED, 600, 150, seed=1, form=0)[0]  # in a long spell, the shares would not be their usual ones
    log = log.assign(grade=log["grade"].mask((log["grade"] == 4) & (log.index % 3 > 0), 3))
    fitted, doubling = ns.fit(log), {"kind": "formula", "interval": "where(recalled, maximum(2 * elapsed, 1), 1)"}
    course = {"network.items": 100, "schedules": {"own": doubling}, "probes": {"times": [110]}}
    simulated = pd.concat([ns.review_log(fitted.scenario.replace(course), k).query("time > 0") for k in range(12)])
    shares = [own.query("recalled")["grade"].value_counts(normalize=True).sort_index() for own in (simulated, log)]
    assert shares[0].tolist() == pytest.approx(shares[1].tolist(), abs=0.05)
    assert fitted.scenario.network.form == fitted.parameters["form"]


def test_a_bad_spell_lasts_into_the_scenario_and_fades(log):
    log = log.assign(recalled=log["recalled"] & ((log["time"] < 135) | (log.index % 2 == 0))).drop(columns="grade")
    fitted = ns.fit(log)
    scenario = fitted.going_on(90, {"rest": {"times": []}}, now=155).replace({"probes": {"times": [0, 90]}})
    assert scenario.network.form_now.mean < -1
    simulated = ns.run(scenario, replicates=600).summary.query("metric == 'recall'")["mean"].tolist()
    assert simulated == pytest.approx([fitted.at_risk(day)["recall"].mean() for day in (155, 245)], abs=0.025)


@pytest.mark.parametrize("times", ["apart", "by day"])
def test_no_prediction_sees_its_own_row_or_a_later_one(log, fitted, times):
    log = log.assign(time=log["time"] // 1) if times == "by day" else log
    whole, cut = fitted.predict(log), len(log) // 2
    changed = log.copy()
    changed.loc[cut:, ["recalled", "grade", "seconds"]] = True, 4, 0.5
    assert (fitted.predict(log[:cut]) == whole[:cut]).all()
    same = fitted.predict(changed) == whole
    assert same[: cut + 1].all() and not same[-100:].any()


@pytest.mark.parametrize("fails", [0, 2])
def test_a_fit_with_few_fails_leans_on_its_prior_and_says_so(command, fails):
    log = dated_log().head(150)
    log = log.assign(recalled=~log.index.isin([120, 140][:fails]))
    fitted = ns.fit(log)
    assert f"With {fails} fails" in fitted.caution and "prior" in repr(fitted)
    assert 0.85 < fitted.at_risk(exam=7)["recall"].mean() < 0.999
    log.to_csv("log.csv")
    status, out, _ = command("fit", "log.csv", "--free", "threshold,gain", "--exam", "9")
    assert status == 0 and "leans on its prior" in out


def test_a_fit_with_enough_fails_says_nothing_of_it(fitted):
    assert not fitted.caution


@pytest.mark.parametrize("text", ["3gx0", "3+x", "3gx2-", "3+q", "3x2"])
def test_a_history_with_other_marks_is_refused(text):
    with pytest.raises(ns.InputError, match="should list reviews"):
        ns.run(ns.Scenario(preset="flashcards", network={"history": {"cat": text}}, probes={"times": [1]}))
