"""Simulated learners who have form, give grades, and know some items at first view."""

import numpy as np
import pytest
from scipy.special import expit

import neurosim as ns
from neurosim.engine.traces.person import daily_form
from tests.support.builders import assert_mean, figures, paths, refusal_of, traces

SOFT = {"network.items": 40, "network.spread": 1, "network.softness": 0.5}


def test_form_has_the_sd_and_the_memory_of_its_two_processes():
    form = daily_form(2, None, 1, range(4000), 128).astype(np.float64)
    for lag, covariance in (0, 0.61), (1, 0.36 * np.exp(-1 / 60)), (60, 0.36 / np.e):
        products = form[:, 30] * form[:, 30 + lag]
        assert_mean(products, 4 * covariance, products.var())
    assert_mean(daily_form(1, 3.0, 1, range(4000), 64)[:, 60], 3 / np.e, 0.61)


def test_form_is_shared_by_the_items_and_leaves_recall_exact():
    scenario = traces(SOFT | {"network.form": 2, "replicates": 1500, "probes.times": [1, 7, 9]})
    recall = paths(result := ns.run(scenario), "recall")
    assert_mean(
        recall, figures(ns.run(scenario.replace({"forgetting.mode": "deterministic"})), "recall"), recall.var(0)
    )
    without = ns.run(scenario.replace({"network.form": None}))
    assert (recall.var(0) > 3 * paths(without, "recall").var(0)).all()
    assert (paths(result, "retained") == paths(without, "retained")).all()


def test_form_is_the_same_under_any_probes_and_in_any_block():
    scenario = traces(SOFT | {"network.form": 1, "schedules.plan": {"kind": "sm2"}, "probes.times": [200]})
    daily = ns.run(scenario.replace({"probes.times": range(201)}), replicates=600)
    assert (paths(daily, "recall")[:5, -1:] == paths(ns.run(scenario, replicates=5), "recall")).all()
    assert len(ns.review_log(scenario, 599)) / 40 == paths(daily, "practices")[599, -1]


def test_form_starts_from_where_a_history_left_it():
    keys = SOFT | {"network.items": None, "network.history": {"cat": "9- 2+"}, "network.form": 1, "replicates": 200}
    keys["network.neurons"] = 8  # as in the other tests with a history, since the filter compiles for each number
    now = {"distribution": "normal", "mean": -30, "sd": 1}
    low, high = (figures(ns.run(traces(keys | {"network.form_now": start})), "recall") for start in (now, 30))
    assert low.max() == 0 and high[0] > 0.9


def test_grades_follow_the_margin():
    sure = {"network.items": 4000, "forgetting.stability": "inf", "reinforcement.recruit": 1}
    grades = ns.review_log(traces(sure | {"network.grade_cuts": [2, 5]})).query("time > 0")["grade"].to_numpy()
    chances = expit((5 - 1.5 - np.array([-np.inf, 2, 5])) / 1.5)
    assert_mean(grades[:, None] > [1, 2, 3], chances, chances * (1 - chances))


@pytest.mark.parametrize("plan", [{"times": [0, 2]}, {"kind": "leitner"}])
def test_first_views_pass_at_the_given_rate_and_say_which_items_are_easy(plan):
    keys = {"network.items": 4000, "network.spread": 2, "network.first_pass": 0.3, "schedules.plan": plan}
    scenario = traces(keys | {"network.first_grades": [1, 2, 1]})
    by_item = ns.review_log(scenario).groupby("item")["grade"]
    first, second, shares = by_item.nth(0).to_numpy(), by_item.nth(1).to_numpy(), np.array([0.7, 0.075, 0.15, 0.075])
    assert_mean(first[:, None] == [1, 2, 3, 4], shares, shares * (1 - shares))
    assert (second[first > 1] > 1).mean() > (second[first == 1] > 1).mean() + 0.2
    assert figures(ns.run(scenario.replace({"schedules.plan": {"times": [9]}}), replicates=2), "recall")[0] == 0


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [("grade_cuts", [6, 1], "Swap"), ("first_grades", [1, 1, 1], "first_pass"), ("form_now", 1, "history")],
)
def test_keys_that_cannot_work_are_refused(key, value, words):
    assert words in refusal_of(traces, {f"network.{key}": value})
