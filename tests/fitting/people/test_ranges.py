"""Forecasts of a real person's future, and how often their ranges hold."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import neurosim as ns
from neurosim.fitting.parameters import POOLED
from neurosim.fitting.people import ranges
from neurosim.fitting.people.ranges import RecallRange, ShareForecast
from tests.support.learners import dated_log, next_reviews, with_form


@pytest.fixture(scope="module")
def fitted():
    return ns.fit(dated_log())


@pytest.fixture(scope="module")
def graded():
    log = with_form(POOLED, 600, 80, seed=1)[0]
    return log, ns.fit(log)


def test_ranges_hold_for_simulated_people_where_a_binomial_band_does_not():
    held = []
    for seed in range(30):
        earlier, following = next_reviews(with_form(POOLED, 600, 80, seed)[0].drop(columns=["grade", "seconds"]), 40)
        forecast, count = ns.fit(earlier).forecast(following), len(following)
        low, high = np.divide(binom.interval(0.95, count, forecast.recall), count)
        share = following["recalled"].mean()
        held.append((forecast.low <= share <= forecast.high, low <= share <= high, forecast.high - forecast.low))
    ours, binomial, width = np.mean(held, 0)
    assert ours >= 0.9 > binomial and width < 0.18


@pytest.mark.parametrize("count", [1, 10, 1000])
def test_with_no_other_doubt_the_range_is_the_binomial_one(count):
    found = ShareForecast(np.full(count, 0.8), 0, 0, 0).range()
    assert found == pytest.approx((0.8, *np.divide(binom.interval(0.95, count, 0.8), count)))


def test_a_narrow_range_is_shown_with_ends_that_differ():
    assert RecallRange(0.9486, 0.946, 0.9511).in_words() == "94.9% (95% range: 94.6% to 95.1%)"
    assert RecallRange(0.8, 0.751, 0.84).in_words("") == "80% (75% to 84%)"
    assert RecallRange(0, 0, 0).in_words("") == "0% (0% to 0%)"


@pytest.mark.parametrize("asked", [3, 600])
def test_slopes_from_a_sample_of_the_items_give_about_the_same_range(graded, monkeypatch, asked):
    rows = pd.DataFrame({"item": range(asked), "time": 120})
    whole = graded[1].forecast(rows)
    monkeypatch.setattr(ranges, "_ROWS_FOR_SLOPES", len(graded[0]) // 4)
    monkeypatch.setattr(ranges, "_READINGS_FOR_SLOPES", 30)
    sampled = graded[1].forecast(rows)
    assert sampled.recall == whole.recall and sampled == pytest.approx(whole, abs=0.015)


def test_a_backtest_is_the_forecast_of_a_fit_to_the_earlier_rows(fitted):
    test = fitted.backtest.iloc[2]
    earlier, following = next_reviews(dated_log(), test["start"])
    assert (test["n"], test["recalled"]) == (len(following), following["recalled"].mean())
    assert ns.fit(earlier).forecast(following) == pytest.approx(test[["forecast", "low", "high"]].tolist(), abs=3e-3)
    assert len(fitted.backtest) == 5


def test_the_replicates_of_going_on_carry_the_doubt_of_the_forecast(graded):
    (log, fitted), plans = graded, {"rest": {"times": []}, "target": {"kind": "target", "recall": 0.8}}
    forecast = fitted.forecast(pd.DataFrame({"item": range(600), "time": 120}))
    scenario = fitted.going_on(120 - log["time"].max(), plans)
    recall = ns.run(scenario).trajectories.query("schedule == 'rest'").groupby("replicate")["recall"].last()
    assert recall.quantile([0.025, 0.975]).tolist() == pytest.approx([forecast.low, forecast.high], abs=0.03)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"item": [1, 1], "time": "2025-01-01"}, "is there twice"),
        ({"item": [1, 400], "time": "2025-01-01"}, "has no review in the log"),
        ({"item": [1], "time": "2024-03-09"}, "before the last review"),
        ({"item": [1], "time": 30}, "its times as dates"),
        ({"item": [1]}, "time"),
    ],
)
def test_rows_that_cannot_be_forecast_are_refused(fitted, rows, message):
    with pytest.raises(ns.InputError, match=message):
        fitted.forecast(pd.DataFrame(rows))
