"""Learning steps, grades in the schedulers, and what a course costs in minutes."""

import json
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import fsrs
import numpy as np
import pytest

import neurosim as ns
from neurosim.runs.study import Plans
from tests.support.builders import assert_same_run, figures, paths, refusal_of, traces

STEPS = {"steps": ["1 min", "10 min"]}
PERSON = {"network.first_pass": 0.4, "network.first_grades": [1, 2, 1], "network.grade_cuts": [0.5, 3]}
KINDS = [
    {"kind": "leitner"},
    {"kind": "sm2"},
    {"kind": "fsrs"},
    {"kind": "target", "recall": 0.6},
    {"kind": "function", "function": lambda past: 2.0**past.streak},
]


def course(plan, changes=None):
    keys = {"network.items": 30, "network.softness": 1, "schedules.plan": plan, "probes.times": [0, 3, 20.5, 60]}
    return traces(keys | PERSON | (changes or {}))


def minutes_of(log):
    return np.where(~log.duplicated("item"), 20, np.where(log["recalled"], 10, 15)) / 60


@pytest.mark.parametrize("steps", [(), (1, 10), (5,), (2, 30, 2880)])
def test_fsrs_agrees_with_its_package_on_all_grades_and_steps(steps):
    log = ns.review_log(course({"kind": "fsrs", "steps": [f"{step} min" for step in steps]}))
    delays = [timedelta(minutes=step) for step in steps]
    scheduler = fsrs.Scheduler(learning_steps=delays, relearning_steps=delays, enable_fuzzing=False)
    assert set(log["grade"]) == {1, 2, 3, 4}
    for _, rows in log.groupby("item"):
        card = fsrs.Card(card_id=1, due=(start := datetime(2020, 1, 1, tzinfo=UTC)))
        for time, grade in zip(rows["time"][:15], rows["grade"], strict=False):  # after so many tries ours waits a day
            assert (card.due - start) / timedelta(days=1) == pytest.approx(time, abs=1e-9)
            card, _ = scheduler.review_card(card, fsrs.Rating(grade), card.due)


def test_sm2_takes_hard_as_3_and_easy_as_5():
    log = ns.review_log(course({"kind": "sm2"}, {"forgetting.stability": 500, "probes.times": [400]}))
    for _, rows in log.groupby("item"):
        ease, streak, days = 250, 1, [1]
        for grade in rows["grade"][1:-1]:
            streak = streak + 1 if grade > 1 else 1
            days.append({1: 1, 2: 6}.get(streak) or -(-days[-1] * ease // 100))
            ease = max(ease + {1: -32, 2: -14, 3: 0, 4: 10}[grade], 130)
        assert np.diff(rows["time"]).tolist() == days


@pytest.mark.parametrize("limit", [{}, {"daily_limit": 4}, {"daily_minutes": 5}])
@pytest.mark.parametrize("plan", KINDS)
def test_every_kind_holds_its_steps_within_the_sitting(plan, limit):
    scenario = course(plan | STEPS | limit | {"new_per_day": 3}, {"probes.metrics": ["practices", "minutes", "seen"]})
    log, result = ns.review_log(scenario, 2), ns.run(scenario.replace({"probes.times": range(61)}), replicates=3)
    for _, rows in log.groupby("item"):
        step, tries = 0, 0
        for grade, gap in zip(rows["grade"], np.diff(rows["time"]) * 1440, strict=False):
            step, tries = {1: 0, 2: step, 3: step + 1, 4: 2}[grade], tries + 1
            if step < 2 and tries < 15:
                assert gap == pytest.approx(10 if step else 5.5 if grade == 2 else 1)
            else:
                assert gap > 1200
                step, tries = min(step, 2), 0
    found = [paths(result, metric)[2, -1] for metric in ("practices", "minutes", "seen")]
    assert found == pytest.approx([len(log) / 30, minutes_of(log).sum(), log["item"].nunique() / 30])
    if "daily_limit" in limit:
        old = log[log["time"] >= log.groupby("item")["time"].transform("min") + 1]
        assert old.groupby(old["time"] // 1)["item"].nunique().max() == 4


@pytest.mark.parametrize("limit", [{}, {"daily_limit": 4}])
def test_steps_leave_the_intervals_of_a_formula_and_a_function_alike(limit):
    leitner = ns.run(course({"kind": "leitner"} | STEPS | limit))
    assert_same_run(ns.run(course(KINDS[-1] | STEPS | limit)), leitner)


@pytest.mark.parametrize(
    "plan", [{"times": [0, 1, 9]}, {"kind": "poisson", "rate": 0.2}, KINDS[2] | {"daily_limit": 5}]
)
def test_minutes_are_those_of_the_log_and_change_nothing(plan):
    timed = course(plan, {"probes.metrics": ["recall", "minutes"], "probes.by": ["item"]})
    result, log = ns.run(timed), ns.review_log(timed, 7)
    assert paths(result, "minutes")[7] == pytest.approx(
        [minutes_of(log)[log["time"] <= t].sum() for t in (0, 3, 20.5, 60)]
    )
    assert (paths(result, "recall") == paths(ns.run(course(plan)), "recall")).all()


@pytest.mark.parametrize("plan", [KINDS[0] | STEPS, KINDS[2] | STEPS | {"daily_minutes": 3}])
def test_a_replicate_with_steps_is_the_same_live(plan):
    scenario = course(plan, {"probes.metrics": ["recall", "minutes"], "probes.times": [0, "5 min", 3, 9.5]})
    live, result = ns.Simulation(scenario, replicate=19).run().trajectory, ns.run(scenario)
    assert all((live[metric] == paths(result, metric)[19]).all() for metric in ("recall", "minutes"))


def test_a_limit_in_minutes_holds_and_new_items_wait_for_the_reviews():
    scenario = course({"kind": "fsrs", "daily_minutes": 4, "new_per_day": 6}, {"network.items": 300})
    log, result = ns.review_log(scenario), ns.run(scenario)
    daily = np.bincount(log["time"].astype(int), minutes_of(log))
    assert daily.max() <= 4 + 1e-9 and daily[5:].min() > 3.6
    assert log.drop_duplicates("item").groupby("time").size().max() == 6
    assert list(result.trajectories)[3:] == ["recall", "retained", "seen", "practices", "minutes", "backlog"]
    with_steps = figures(ns.run(scenario.replace({"schedules.plan.steps": STEPS["steps"]})), "minutes")[-1]
    assert 0.9 < with_steps / (4 * 61) <= 1


def test_seen_is_shown_only_if_a_course_has_not_reached_all_its_items():
    slow, quick = (ns.run(course({"kind": "sm2", "new_per_day": count}, {"probes.times": [4]})) for count in (3, 6))
    assert figures(slow, "seen") == figures(slow, "seen", "ci_low") == 0.5 and "seen" not in quick.trajectories


def test_a_folder_from_before_seen_was_measured_opens_and_grows(tmp_path):
    scenario = course({"kind": "sm2", "new_per_day": 1}, {"probes.times": [4]})
    with patch("neurosim.runs.study.Plans", lambda *given: Plans(*given[:2], "seen")):
        old = ns.run(scenario, out=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps({key: manifest[key] for key in manifest.keys() - {"metrics"}}))
    assert_same_run(ns.read_result(tmp_path), old)
    assert ns.run(scenario, replicates=30, out=tmp_path).trajectories[:20].equals(old.trajectories)


@pytest.mark.parametrize(("keys", "words"), [({"steps": [0]}, "positive"), ({"daily_minutes": 0}, "daily_minutes")])
def test_what_cannot_work_is_refused(keys, words):
    assert words in refusal_of(course, {"kind": "sm2"} | keys)
