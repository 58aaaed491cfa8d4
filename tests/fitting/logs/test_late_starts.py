"""Logs that begin after their items were learned, and fits to the recent part of a log."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import neurosim as ns
from tests.support.anki import FILES
from tests.support.learners import QUICK, SLOW, dated_log, keys, simulated_log


@cache
def whole_log():
    log = simulated_log({}, 300, days=150, schedule={"kind": "sm2", "new_per_day": 3})
    return log.assign(number=log.groupby("item").cumcount(), gap=log.groupby("item")["time"].diff())


def recall(log):
    return ns.fit(log, free=[]).at_risk(exam=30).set_index("item")["recall"]


@cache
def recall_of_the_whole():
    return recall(whole_log()[PLAIN])


def as_fsrs(log, **columns):
    rating = 1 + 2 * log["recalled"]
    return pd.DataFrame({"card_id": log["item"], "review_time": log["time"], "review_rating": rating} | columns)


PLAIN = ["item", "time", "recalled"]
MARKED_BY = {
    "states of FSRS": lambda log: as_fsrs(log, review_state=np.where(log["number"], 2, 0)),
    "states without new": lambda log: as_fsrs(log, review_state=np.where(log["number"], 2, 1)),
    "states of Anki": lambda log: as_fsrs(log, review_state=np.where(log["number"], 1, 0)),
    "words": lambda log: log[PLAIN].assign(review_state=np.where(log["number"], "Review", "New")),
    "elapsed days": lambda log: as_fsrs(log, elapsed_days=log["gap"].fillna(-1)),
    "first views": lambda log: log[PLAIN].assign(first_view=log["number"] == 0),
}


@pytest.mark.parametrize("marks", MARKED_BY)
def test_a_log_that_is_cut_gives_about_the_recall_of_the_whole(marks):
    log = whole_log()
    cut, whole = MARKED_BY[marks](log[log["time"] > 70]), recall_of_the_whole()
    misses = (recall(cut) - whole).dropna()
    assert abs(misses.mean()) < 0.03 and misses.abs().mean() < 0.04
    assert ns.LogAnalysis(cut).workload()["new"].sum() == len(log.query("number == 0 and time > 70"))
    assert recall(MARKED_BY[marks](log)).equals(whole)


def test_old_cards_are_not_first_views(tmp_path):
    fitted, reviews = ns.fit(FILES / "cut_by_date.csv", free=[]), ns.read_reviews(FILES / "cut_by_date.csv")
    items = fitted.at_risk(exam=30)
    assert items["recall"].mean() == pytest.approx(0.75, abs=0.03)  # that of the uncut log; as new cards they have 0.53
    assert items["reviews"].sum() == fitted.counts["reviews"] == 222 and fitted.scores["n"]["fitted"] == 222 - 102
    reviews.to_csv(tmp_path / "saved.csv")
    assert_frame_equal(ns.fit(tmp_path / "saved.csv", free=[]).at_risk(exam=30), items)
    summary = ns.run(fitted.going_on(30, {"rest": {"times": []}}), replicates=300).summary
    assert summary.query("metric == 'recall'")["mean"].iloc[-1] == pytest.approx(items["recall"].mean(), abs=0.01)
    earlier = reviews["time"] < reviews["time"].median()
    np.testing.assert_allclose(fitted.predict(reviews[earlier]), fitted.predict(reviews)[earlier], rtol=1e-5)


def test_the_reviews_of_a_collection_may_be_cut():
    reviews = ns.read_reviews(FILES / "fsrs.colpkg")
    assert (recall(reviews[reviews["time"] > "2026-09-20"]) - recall(reviews)).abs().mean() < 0.04


def test_cards_with_no_learning_step_count():
    fitted = ns.fit(FILES / "no_learning_step.anki2", free=[])
    assert len(fitted.at_risk()) == len(fitted.going_on(30).network.history) == 149
    assert fitted.not_started == 1  # it was reset after its last review


def test_a_state_that_is_none_is_refused_and_days_alone_are_not_used():
    with pytest.raises(ns.InputError, match="is not a state"):
        ns.read_reviews(dated_log().assign(review_state="Ohio"))
    assert ns.read_reviews(dated_log().assign(elapsed_days=3)).attrs["unused"] == ["elapsed_days"]


def test_since_fits_the_recent_reviews_and_keeps_the_history():
    early, late = simulated_log(QUICK, 200, days=99), simulated_log(SLOW, 200, days=99)
    late = late.assign(item=late["item"] + 200, time=late["time"] + 100)
    log, options = pd.concat([early, late]), {"free": ["stability"], "changes": keys(SLOW | {"form": 0})}
    recent, alone, whole = ns.fit(log, since=100, **options), ns.fit(late, **options), ns.fit(log, **options)
    assert recent.parameters == pytest.approx(alone.parameters, rel=0.02) != whole.parameters
    np.testing.assert_allclose(recent.scores, alone.scores, rtol=0.02)
    assert recent.counts["reviews"] == len(late)
    assert_frame_equal(ns.fit(log, since=150, free=[]).at_risk(), ns.fit(log, free=[]).at_risk())


def test_since_on_the_command_line(command):
    dated_log().to_csv("log.csv")
    status, out, _ = command("fit", "log.csv", "--free", "gain", "--since", "2024-03-10")
    assert status == 0 and f"{(dated_log()['time'] < '2024-03-10').sum()} reviews before 2024-03-10" in out
    pd.DataFrame({"practice_days": 0, "test_day": [1, 7, 30], "recall": [0.8, 0.5, 0.2]}).to_csv("study.csv")
    for table, since, words in [
        ("log.csv", "2025-01-01", "after the last review"),
        ("log.csv", "30", "is not a date"),
        ("study.csv", "3", "has no effect"),
    ]:
        status, _, errors = command("fit", table, "--since", since)
        assert status == 2 and words in errors


def test_a_run_that_goes_on_has_no_new_items_but_those_added():
    network = {"history": {"old": "20- 19+ 15+ 5+", "weak": "30- 29-"}, "items": ["a", "old", "weak"]}
    scenario = ns.Scenario(
        preset="flashcards", seed=1, network=network, schedules={"twice": {"times": [1, 3]}}, probes={"times": [9]}
    )
    log = ns.LogAnalysis(ns.review_log(scenario))
    assert log.workload()[["new", "reviews"]].to_numpy().tolist() == [[1, 2], [0, 0], [0, 3]]
    assert log.retention()[["interval", "n"]].to_numpy().tolist() == [[2, 3], [6, 1], [30, 1]]
    assert log.forgetting_curve()["n"].tolist() == log.retention("review")["n"].tolist() == [1]
    old = ns.LogAnalysis(ns.review_log(scenario.replace({"network.items": None})))
    assert old.forgetting_curve().empty and len(old.plot().figure.axes) == 4
