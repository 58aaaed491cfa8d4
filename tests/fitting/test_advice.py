"""Advice for a learner: the plans, the one recommended, a holiday, and the cards to review today."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from tests.support.anki import FILES
from tests.support.learners import dated_log

COLLECTION = FILES / "fsrs.colpkg"


@cache
def fitted():
    return ns.fit(COLLECTION, free=[])


def test_a_row_is_what_its_schedule_gives_when_run_alone():
    advice = fitted().advise(exam=20, minutes=30)
    scenario = fitted().going_on(20, {"mine": {"kind": "anki", "retention": 0.8, "until": 19.5}})
    result = ns.run(scenario, replicates=advice.result.scenario.replicates)
    last = result.trajectories.query("time == 20")
    row = advice.plans.loc["retention 80%"]
    assert row["minutes"] == pytest.approx(last["minutes"].mean() / 20)
    assert row["recall"] == pytest.approx(last["recall"].mean(), abs=0.01)
    assert 0.9 < last["recall"].between(row["low"], row["high"]).mean() < 1
    ladder = advice.plans.loc[[f"retention {share}%" for share in (70, 80, 90, 95)]]
    assert ladder["minutes"].is_monotonic_increasing and ladder["recall"].is_monotonic_increasing
    assert advice.plans["seen"]["0 new a day"] == pytest.approx(1 - fitted().not_started / len(scenario.network.items))
    assert advice.plans["fits"].all() and advice.plans["recall"][advice.best] > advice.plans["recall"].max() - 0.005


def test_too_few_minutes_are_an_answer(command):
    advice = fitted().advise(exam=20, minutes=1)
    plans = advice.plans
    assert plans["minutes"][advice.best] <= 1 < plans["minutes"][advice.needed]
    assert plans["seen"][advice.needed] == plans["seen"].max() and not plans["fits"]["as now"]
    assert plans["recall"][advice.best] > plans.query("fits")["recall"].max() - 0.005
    status, out, _ = command("advise", str(COLLECTION), "--exam", "20", "--minutes", "1")
    assert status == 0 and re.search(r"\n1 min a day is too little .* needs \d.*The best within it: ", out)
    assert "as now, which needs" in out and "Assumed" not in out and len(out.splitlines()) < 36


def test_a_holiday_by_dates_or_by_days():
    advice = fitted().advise(exam=20, holiday=(10, 30))
    plans, spent = advice.plans, advice.result.summary.query("metric == 'minutes'").set_index("schedule")["mean"]
    assert plans["gap_low"]["as now, no holiday"] > 0 and advice.best != "as now, no holiday"
    assert plans["minutes"]["as now"] == pytest.approx(spent["as now"].iloc[-1] / 10)
    today = pd.Timestamp(advice.result.scenario.date).date()
    dates = [str(today + pd.Timedelta(days=days)) for days in (10, 12)]
    assert list(fitted().advise(20, decks="Spanish", holiday=dates).result.scenario.schedules["as now"].skip_days) == [
        10,
        11,
        12,
    ]


def test_the_gain_of_a_card_is_that_of_a_simulated_review():
    fit = ns.fit(dated_log(), free=[])
    cards = fit.advise(exam=30).cards.set_index("item")
    scenario = fit.going_on(30, {"none": {"times": []}, "today": {"times": [0]}})
    result = ns.run(scenario.replace({"probes": {"times": [30], "by": ["item"]}}), replicates=4000)
    recall = (
        result.summary_by("item").query("metric == 'recall'").pivot(index="item", columns="schedule", values="mean")
    )
    assert np.abs((recall["today"] - recall["none"])[cards.index.astype(str)].to_numpy() - cards["gain"]).max() < 0.04
    assert cards["gain"].is_monotonic_decreasing and not cards["recall"].is_monotonic_increasing
    last = dated_log().groupby("item")["time"].max()
    assert set(cards.index) == set(last.index[last <= last.max() - pd.Timedelta("6h")])


def test_the_command_on_one_deck_with_a_report(command):
    before = COLLECTION.read_bytes()
    options = "--deck", "spanish", "--exam", "20", "--holiday", "3,9", "--report", "me.html"
    status, out, _ = command("advise", str(COLLECTION), *options)
    page, reviews = Path("me.html").read_text("utf-8"), ns.read_reviews(COLLECTION)
    assert status == 0 and COLLECTION.read_bytes() == before
    for words in (
        out.splitlines()[0],
        "take 7 days off",
        "first day back",
        "(--minutes)",
        "last 30 days took",
        "retention 80%",
    ):
        assert words in out and words in page
    search = re.search("^cid:([0-9,]+)$", out, re.MULTILINE)
    spanish = reviews[reviews["deck"].str.startswith("Spanish") & (reviews["status"] == "active")]
    assert search[0] in page and set(map(int, search[1].split(","))) <= set(spanish["item"])
    assert not any(history in page for history in fitted().going_on(20).network.history.values() if " " in history)


def test_a_few_seconds_a_day_are_not_worth_a_lower_retention():
    advice = fitted().advise(exam=10, minutes=20, decks=["Spanish"])
    assert advice.best == "as now" and advice.plans["minutes"].min() < advice.plans["minutes"]["as now"] / 1.1


def test_plans_that_do_the_same_have_no_gap():
    plans = fitted().advise(exam=2, decks=["Spanish"]).plans
    assert plans["minutes"].nunique() == 1 and not plans.filter(like="gap").to_numpy().any()


def test_a_deck_that_is_all_new():
    advice = fitted().advise(exam=20, decks=["Not started"])
    assert advice.cards.empty and not advice.search and advice.plans["seen"][advice.best] == 1
    assert advice.plans.loc["0 new a day", ["minutes", "recall", "seen"]].tolist() == [0, 0, 0]


def test_an_old_log_goes_on_from_today_to_a_date_that_is_to_come(command):
    today = pd.Timestamp.now("UTC")
    advice = fitted().advise(exam=f"{today + pd.Timedelta(days=9):%F}", decks=["Spanish"])
    assert abs(pd.Timestamp(advice.result.scenario.date) - today) < pd.Timedelta("1 min")
    dated_log().to_csv("log.csv")
    past = f"{dated_log()['time'].max() + pd.Timedelta(days=9):%F}"
    status, out, _ = command("advise", "log.csv", "--exam", past, "--minutes", "20 min")
    assert status == 0 and re.match("The log ended .*\nWith 20 min a day", out) and "time to spare" in out


def test_a_plain_table_says_what_was_assumed(command):
    dated_log().to_csv("log.csv")
    status, out, _ = command("advise", "log.csv")
    assert status == 0 and "cid:" not in out and "seen" not in out
    for words in ("an exam in 90 days", "Anki's default options", "no new cards", "10 s for a pass"):
        assert words in out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"decks": ["Spansh"]}, "is not a deck.*Spanish"),
        ({"minutes": 0}, "minutes that you have"),
        ({"minutes": float("nan")}, "minutes that you have"),
        ({"holiday": (9, 3)}, "should take some of the 90 days"),
        ({"holiday": (0, 200)}, "but not all"),
        ({"holiday": 7}, "first and its last day"),
        ({"exam": "2001-01-01"}, "should come after now"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises(ns.InputError, match=words):
        fitted().advise(**options)


def test_a_class_and_a_study_get_no_advice(command):
    log = dated_log()
    pd.concat([log.assign(learner="a"), log.assign(learner="b")]).to_csv("class.csv")
    pd.DataFrame({"practice_days": 0, "test_day": range(1, 9), "recall": np.linspace(0.9, 0.2, 8)}).to_csv("study.csv")
    for file, words in (("class.csv", "is of a class"), ("study.csv", "is a study table")):
        status, _, errors = command("advise", file)
        assert status == 2 and words in errors


def test_a_fit_for_an_exam_has_the_row_as_now_on_the_same_cards(command):
    scenario = fitted().going_on(20)
    items = ns.run(scenario.replace({"probes.by": ["item"]}), replicates=2).summary_by("item")["item"]
    assert set(scenario.schedules["as now"].cards) == set(scenario.network.history) == set(items)
    status, out, _ = command("fit", str(COLLECTION), "--free", "gain", "--exam", "20")
    assert status == 0 and "\nas now " in out and "run: neurosim advise" in out
