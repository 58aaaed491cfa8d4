"""`plan` against exhaustive searches and simulations."""

from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import neurosim as ns
from benchmarks.plans import most_retention
from neurosim.engine.neurons.exact import ExactRetention
from neurosim.engine.plan import make_plan
from neurosim.io.durations import DAY
from tests.support.builders import layered, refusal_of

LESSONS, SLOTS, EXAM = {"a": 0, "b": 4, "c": 9}, [2, 5, 6, 12, 27], 40
HISTORY = {"cat": "30- 20+ 9+ 2-", "dog": "15- 14+ 6+", "eel": "3-"}
DRAWN = {"distribution": "normal", "mean": 3.6, "sd": 0.5}


def memory(preset="flashcards", changes=None):
    return ns.Scenario(preset=preset, seed=1, probes={"times": [1]}).replace(changes or {})


def subsets(slots):
    return [own for size in range(len(slots) + 1) for own in combinations(slots, size)]


def recall_after_each_subset(scenario, slots):
    """Each lesson with each set of slots is an item of one exact run."""
    times = {f"{item}{own}": [start, *own] for item, start in LESSONS.items() for own in subsets(slots)}
    keys = {"network.items": list(times), "forgetting.mode": "deterministic", "schedules.all.item_times": times}
    run = ns.run(scenario.replace(keys | {"probes": {"times": [EXAM], "metrics": ["recall"], "by": ["item"]}}))
    return run.summary_by("item").set_index("item")["mean"].to_dict()


def exhaustive(scenario, per_slot):
    recall = recall_after_each_subset(scenario, SLOTS)
    taught = [[item for item, start in LESSONS.items() if start < slot] for slot in SLOTS]
    options = [[own for size in range(per_slot + 1) for own in combinations(items, size)] for items in taught]

    def score(plan):
        held = {item: tuple(slot for slot, own in zip(SLOTS, plan, strict=True) if item in own) for item in LESSONS}
        return sum(recall[f"{item}{own}"] for item, own in held.items()) / len(LESSONS)

    return max(map(score, product(*options)))


@pytest.mark.parametrize(
    ("scenario", "per_slot"),
    [
        (memory("lab"), 1),
        (memory("facts"), 2),
        (memory("facts", {"reinforcement.practice": "recall"}), 1),
        (memory("lab", {"network.threshold": 7, "reinforcement.recruit": 0.35}), 1),
        (memory("flashcards", {"forgetting.hardwired": 0.25}), 1),
        (memory("lab", {"reinforcement": {"rule": "count", "boost": 0.2}}), 1),
    ],
)
def test_it_finds_what_an_exhaustive_search_does(scenario, per_slot):
    best = ns.plan(scenario, lessons=LESSONS, slots=SLOTS, per_slot=per_slot, exam=EXAM)
    assert best.recall == pytest.approx(exhaustive(scenario, per_slot), abs=3e-4)
    assert best.table.groupby("time").size().max() <= per_slot and not best.table.duplicated().any()
    assert (best.table["time"] > best.table["item"].map(LESSONS)).all()


@pytest.mark.parametrize("changes", [{}, {"reinforcement.retrieval": 2, "reinforcement.practice": "review"}])
def test_the_recall_after_a_history_is_that_of_a_simulation(changes):
    scenario = memory(changes=changes | {"network.history": HISTORY})
    best = ns.plan(scenario, {"new": 3}, slots=[0, 5, 12, 20], per_slot=2, exam=30)
    simulated = ns.run(best.scenario, replicates=30_000).summary.query("metric == 'recall'")["mean"]
    assert best.exact and best.comparison["recall"].to_numpy() == pytest.approx(simulated.to_numpy(), abs=0.005)
    assert best.comparison["gain"].min() == 0 and set(best.table["item"]) <= {*HISTORY, "new"}


def test_many_items_reach_the_linear_programme_over_every_set_of_slots():
    slots, copies, room = [10, 11, 13, 17, 22, 30, 37, 39], 200, 150
    recall, sets = recall_after_each_subset(memory(), slots), list(product(LESSONS, subsets(slots)))
    takes = [[slot in own for _, own in sets] for slot in slots]
    belongs = [[item == name for item, _ in sets] for name in LESSONS]
    bound = linprog([-recall[f"{item}{own}"] for item, own in sets], takes, [room] * 8, belongs, [copies] * 3)
    lessons = {f"{item}{copy}": start for copy in range(copies) for item, start in LESSONS.items()}
    best = ns.plan(memory(), lessons, slots=slots, per_slot=room, exam=EXAM)
    assert best.recall == pytest.approx(-bound.fun / len(lessons), abs=3e-4)
    assert best.table.groupby("time").size().max() <= room


def test_shares_that_are_only_rounded_overfill_no_slot():
    best = ns.plan(memory(), {item: 5 * item for item in range(9)}, slots=range(70), exam=80)
    assert best.table["time"].is_unique and best.comparison["gain"].iloc[1:].min() > 0


def test_the_benchmarks_bound_lies_just_above_the_best_pattern():
    dynamics = make_plan(memory(changes={"network.items": 1}), 0).model.dynamics
    days = np.array([(0, *own) for own in combinations(range(1, 60), 3)])
    exact = ExactRetention(dynamics.law, np.full(len(days), dynamics.initial.min()), intact=False)
    best = exact.after(days * DAY, dynamics.law.practice, 60 * DAY).max()
    assert best - 1e-12 <= most_retention(dynamics.law, dynamics.initial.min(), 0, np.full(60, 30))[90] < best + 0.02


def test_on_a_tight_budget_many_cards_beat_fsrs_at_equal_reviews():
    scenario = memory(changes={"network.items": 200, "replicates": 200})
    best = ns.plan(scenario, slots=range(1, 60), per_slot=5, exam=60)
    result = ns.run(best.scenario.replace({"schedules.fsrs": {"kind": "fsrs", "daily_limit": 5, "until": 59}}))
    differences = result.compare("best", "fsrs").set_index("metric")
    assert differences["ci_low"]["recall"] > 0 and differences["difference"]["practices"] == pytest.approx(0)


def test_learners_who_differ_are_scored_by_simulation():
    best = ns.plan(memory(changes={"network.threshold": DRAWN}), LESSONS, slots=SLOTS, exam=EXAM)
    median = ns.plan(memory(changes={"network.threshold": 3.6}), LESSONS, slots=SLOTS, exam=EXAM)
    assert best.table.equals(median.table) and not best.exact
    assert best.recall == ns.run(best.scenario).summary["mean"].iloc[0]


def test_a_rule_that_the_simulation_cannot_tell_from_the_best_is_named():
    best = ns.plan(memory(changes={"network.threshold": DRAWN}), LESSONS, slots=SLOTS, exam=EXAM)
    best.comparison[["gain_low", "gain_high"]] = 0.01, 0.02
    assert "cannot tell" not in best._repr_html_()
    best.comparison.loc["in turn", "gain_low"] = -0.01
    assert "cannot tell the best from: in turn." in best._repr_html_()


def test_dates_and_a_teachers_table_give_the_same_plan(command):
    plain = ns.plan("facts", {"=verbs": [0, 1], "nouns": 7}, slots=[4, 11, 18, 25], exam=32)
    Path("lessons.csv").write_text("Unit;Date\n=verbs;18.01.2027\nnouns;25.01.2027\n=verbs;19.01.2027\n")
    options = "--lessons lessons.csv --slots 2027-01-22 --every 7 --exam 2027-02-19 --out plan.csv"
    status, out, _ = command("plan", *options.split())
    assert status == 0 and f"{plain.recall:.1%}" in out and "Fri 2027-01-29" in out and "in turn" in out
    written = pd.read_csv("plan.csv", parse_dates=["date"])
    assert (written["date"] - pd.Timestamp("2027-01-18")).dt.days.tolist() == plain.table["time"].tolist()
    assert written["item"].tolist() == plain.table["item"].replace("=verbs", "'=verbs").tolist()
    assert command("plan", *options.split())[0] == 2


@pytest.mark.parametrize(("hour", "form"), [("", "%d/%m/%Y"), (" 00:00", "%d/%m/%Y %H:%M")])
def test_the_date_format_holds_for_slots_and_the_exam(hour, form):
    lessons, times = {"a": f"01/02/2027{hour}"}, {"slots": ["03/02/2027", "2027-02-05", 7], "exam": "01/03/2027"}
    for given in (lessons, pd.DataFrame(lessons.items(), columns=["item", "date"])):
        best = ns.plan("facts", given, date_format=form, **times)
        assert best.table["time"].tolist() == [2, 4, 7] and best.scenario.probes.times == (28,)


@pytest.mark.parametrize("start", ["2027-01-11T21:30-05:00", "2027-01-11T07:00+09:00"])
def test_days_are_those_of_the_scenarios_own_calendar(start):
    scenario, days = memory(changes={"date": start, "network.history": HISTORY}), ["2027-01-11", "2027-01-15"]
    table = ns.plan(scenario, slots=days, exam="2027-02-01").table
    assert table["date"].dt.strftime("%Y-%m-%d").tolist() == days and table["time"].tolist() == [0, 4]


def test_each_slot_may_have_its_own_room_and_lessons_their_own_kinds():
    lessons = pd.DataFrame({"item": [1, 1, 2], "time": [0, 1, 0], "practice": ["study", "recall", "study"]})
    best = ns.plan(memory("facts"), lessons, slots=[9, 3, 5], per_slot=[2, 0, 1], exam=30)
    assert best.table["time"].tolist() == [5, 9, 9]
    exact = ns.run(best.scenario.replace({"forgetting.mode": "deterministic"})).summary.query("metric == 'recall'")
    assert np.allclose(exact["mean"], best.comparison["recall"])


def test_slots_before_every_lesson_stay_empty():
    best = ns.plan(memory(), {0: 5, 1: 6}, slots=[1, 2], exam=9)
    assert best.table.empty and (best.comparison["gain"] == 0).all() and "no reviews" in best._repr_html_()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"scenario": layered()}, "traces"),
        ({"scenario": "sweep"}, "sweep"),
        ({"scenario": memory(changes={"lesions.stroke": {"time": 3, "share": 0.5}})}, "lesions"),
        ({"scenario": memory(changes={"reinforcement.retrieval": 2})}, "every session is study"),
        ({"slots": [3, 50]}, "slots = 50: comes after the exam"),
        ({"slots": [3, 3]}, "slots = 3.0: is there twice"),
        ({"slots": {3: 1, 8: 2}}, "slots"),
        ({"scenario": "facts", "lessons": None}, "no items"),
        ({"slots": []}, "empty"),
        ({"every": "1 s"}, "over 1,000 slots"),
        ({"per_slot": 0}, "per_slot"),
        ({"per_slot": [1, 2]}, "one for each"),
        ({"lessons": {"a": 99}}, "after the exam"),
        ({"lessons": {}}, "lacks a time"),
        ({"lessons": ["a", "b"]}, "lessons"),
        ({"lessons": pd.DataFrame({"time": [1]})}, "no column `item`"),
        ({"exam": "2027-03-01"}, "`date`"),
        ({"scenario": memory(changes={"network.items": 2000}), "lessons": None, "every": 1, "per_slot": 2000}, "many"),
    ],
)
def test_refusals(changes, words):
    arguments = {"scenario": memory(), "lessons": LESSONS, "slots": [3, 4.5, 7.25], "exam": EXAM} | changes
    assert words in refusal_of(lambda: ns.plan(**arguments))


def test_a_holiday_runs_from_midnight_to_midnight_whatever_the_hour_of_time_0():
    evening, keys = ns.load("spacing", {"date": "2027-02-01 19:30"}), {"slots": "2027-02-03 09:00", "every": 7}
    best = ns.plan(evening, {"cells": 0}, exam="2027-03-01", holidays=[("2027-02-10", "2027-02-16")], **keys)
    assert best.table["date"].dt.day.tolist() == [3, 17, 24]


def test_no_review_falls_in_a_holiday():
    keys = {"slots": "2027-01-08", "every": 7, "exam": "2027-02-08"}
    best = ns.plan("facts", {"cells": "2027-01-04"}, holidays=[("2027-01-15", "2027-01-22")], **keys)
    assert best.table["date"].dt.strftime("%d %b").tolist() == ["08 Jan", "29 Jan", "05 Feb"]
    with pytest.raises(ns.InputError, match="a first and a last day"):
        ns.plan("facts", {"cells": "2027-01-04"}, holidays=("2027-01-15", "2027-01-22"), **keys)
