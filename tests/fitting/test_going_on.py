"""Runs that start from a history of reviews."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from neurosim.cli.terminal import scenario_text
from tests.support import ROOT
from tests.support.learners import SLOW, course, dated_log, keys, simulated_log


@pytest.fixture(scope="module")
def fitted():
    return ns.fit(dated_log())


def test_the_engine_starts_from_the_chances_of_the_filter(fitted):
    now = dated_log()["time"].max() + pd.Timedelta(days=3)
    scenario = fitted.going_on(40, {"rest": {"times": []}}, now)
    scenario = scenario.replace({"probes": {"times": [0, 40], "by": ["item"]}, "replicates": 3000})
    result = ns.run(scenario)
    simulated = result.summary_by("item").set_index(["metric", "time", "item"])["mean"].sort_index()
    for days in (0, 40):
        chances = fitted.at_risk(now + pd.Timedelta(days=days))
        assert chances["recall"].is_monotonic_increasing and np.ptp(chances["recall"]) > 0.1
        misses = simulated["recall", days][chances["item"].astype(str)].to_numpy() - chances["recall"]
        assert misses.abs().max() < 0.04 and abs(misses.mean()) < 0.006
    assert (simulated["practices"] == 0).all() and set(result.checks["verdict"]) == {"not applicable"}


@pytest.mark.parametrize(
    "schedule",
    [
        {"kind": "leitner"},
        {"kind": "sm2"},
        {"kind": "fsrs"},
        {"kind": "target", "recall": 0.7},
        {"kind": "function", "function": lambda history: 1 + history.streak**2 + history.lapses % 2},
    ],
    ids=lambda schedule: schedule["kind"],
)
def test_a_course_that_is_broken_off_goes_on_as_it_would_have(schedule):
    whole = ns.review_log(course(SLOW, 1500, days=120, schedule=schedule))
    before, after = whole[whole["time"] <= 30.5], whole[whole["time"] > 30.5]
    scenario = ns.fit(before, free=[], changes=keys(SLOW)).going_on(89.5, {"own": schedule}, now=30.5)
    resumed = ns.review_log(scenario).astype({"item": int})
    due, expected = (log.groupby("item")["time"].min() for log in (resumed, after))
    assert due.index.equals(expected.index) and due.to_numpy() + 30.5 == pytest.approx(expected, abs=0.02)
    assert len(resumed) == pytest.approx(len(after), rel=0.06)
    assert resumed["recalled"].mean() == pytest.approx(after["recalled"].mean(), abs=0.03)


def with_history(changes=None):
    network = {"history": {"old": "20- 19+ 15+ 5+", "weak": "30- 29-"}, "items": ["a", "old", "weak", "b"]}
    schedules = {"boxes": {"kind": "leitner", "new_per_day": 1}}
    scenario = ns.Scenario(preset="flashcards", seed=1, network=network, schedules=schedules, probes={"times": [0, 9]})
    return scenario.replace(changes or {})


def test_new_items_join_those_with_a_history():
    first = ns.review_log(with_history()).groupby("item")["time"].min()
    assert first.to_dict() == {"a": 0, "b": 1, "old": 3, "weak": 0}
    unscheduled = ns.review_log(with_history({"schedules": {}}))
    assert unscheduled["item"].tolist() == ["a", "b"]


def test_a_replicate_with_a_history_replays_and_is_stored(tmp_path):
    scenario = with_history()
    result = ns.run(scenario, replicates=9, out=tmp_path / "run")
    assert ns.read_result(tmp_path / "run").scenario.network == scenario.network
    events = ns.replay(scenario, replicate=7)
    retained = events["event"].map({"learned": 1, "reinforced": 0, "lost": -1}).sum() / 32
    row = result.trajectories.query("replicate == 7 and time == 9")
    assert retained == row["retained"].item() and events["time"].min() == 0


def test_the_best_times_take_the_history_into_account():
    scenario = with_history({"network.items": ["old"], "network.history": {"old": "90+ 80+ 50+ 9+"}, "replicates": 200})
    blank = scenario.replace({"network.history": None})
    assert ns.optimize(scenario, 1, 30, lead=20).recall > ns.optimize(blank, 1, 30, lead=20).recall + 0.3


def test_the_exam_may_be_a_date(fitted):
    scenario = fitted.going_on("2024-07-11", now="2024-07-01")
    assert scenario.probes.until == 10 and scenario == fitted.going_on("10 days", now=pd.Timestamp("2024-07-01"))
    for options, message in [
        ({"exam": "2024-04-01"}, "should come after now"),
        ({"exam": 9, "now": "2024-03-02"}, "before the last review"),
        ({"exam": 9, "now": "soon"}, "is not a date"),
        ({"exam": 20270301}, "exam = 20270301: is 55,497 years ahead"),
        ({"exam": "270301"}, "740 years ahead"),
    ]:
        with pytest.raises(ns.InputError, match=message):
            fitted.going_on(**options)


def test_now_may_be_today(fitted):
    since_the_log = (pd.Timestamp.now("UTC") - dated_log()["time"].max()) / pd.Timedelta(days=1)
    assert fitted.at_risk("today")["days_since"].min() == pytest.approx(since_the_log, abs=0.01)
    undated = ns.fit(simulated_log(SLOW, 50), free=[])
    for now, message in [("today", "needs a log with dates"), (20270301, "years ahead")]:
        with pytest.raises(ns.InputError, match=message):
            undated.at_risk(now)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network.history.old": "3 days ago"}, "history.old = '3 days ago': should list reviews"),
        ({"network.history.new": "3+"}, "there is no item 'new'"),
        ({"forgetting.mode": "independent"}, 'needs mode = "bernoulli"'),
        ({"forgetting.hardwired": 0.25}, "one finite stability"),
        ({"network.history": None, "network.familiarity": 1}, "has no effect"),
    ],
)
def test_a_history_that_cannot_be_followed_is_refused(changes, message):
    with pytest.raises(ns.InputError, match=message):
        ns.run(with_history(changes))


@pytest.mark.parametrize("name", ["study", "exam"])
def test_a_fit_that_0_2_0_wrote_opens_whole_and_gives_its_numbers(name):
    """`neurosim fit --out` of 0.2.0 wrote these from simulated data, and that release gave the means."""
    folder = ROOT / "tests/version-1/fits"
    written = tomllib.loads((folder / f"{name}.toml").read_text("utf-8"))
    result = ns.run(folder / f"{name}.toml", replicates=20)
    assert tomllib.loads(scenario_text(result.scenario)) == written | {"replicates": 20}
    means = result.summary.groupby(["schedule", "metric"])["mean"].last()
    expected = pd.read_csv(folder / "means.csv").query("fit == @name").set_index(["schedule", "metric"])["mean"]
    assert means[expected.index].tolist() == pytest.approx(expected.tolist(), rel=1e-6)
