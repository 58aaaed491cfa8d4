"""The best times for sessions, against exhaustive searches and the study of Cepeda et al."""

from datetime import date
from itertools import combinations

import numpy as np
import pytest
from typer.testing import CliRunner

import neurosim as ns
from neurosim.cli.commands import app
from neurosim.engine.plan import make_plan
from neurosim.io.durations import TICKS
from neurosim.planning.search import ExactObjective
from tests.support.builders import figures, layered, refusal_of, traces

MODELS = {
    "lab": ns.load("cepeda2008"),
    "flashcards": ns.load("spacing"),
    "exponential": traces({"forgetting.stability": 10}),
    "recall practice": traces({"forgetting.stability": 30, "reinforcement.practice": "recall"}),
    "count": traces({"reinforcement": {"rule": "count", "boost": 1}}),
    "mixed neurons": traces({"forgetting.stability": [*range(2, 12), *range(2, 7)], "forgetting.hardwired": 0.2}),
}


@pytest.mark.parametrize("sessions", [1, 2, 3, 4])
@pytest.mark.parametrize("model", MODELS)
def test_no_schedule_on_a_grid_does_better(model, sessions):
    grid = np.array(list(combinations(np.arange(0, 21, 1 if sessions == 4 else 0.5), sessions)))
    grid = grid[(np.diff(grid) >= 1).all(1) & (grid[:, -1] <= 20)]
    exhaustive = ExactObjective(make_plan(MODELS[model], 0).model, 45 * TICKS["day"])(grid * TICKS["day"]).max()
    best = ns.optimize(MODELS[model], sessions, exam=45, lead=25)
    assert exhaustive - 1e-4 <= best.recall <= exhaustive + 0.002
    assert 0 <= best.times[0] <= best.times[-1] <= 20
    assert (np.diff(best.times) >= 1).all()
    assert min(best.gain.values()) >= 0


@pytest.mark.parametrize("model", MODELS)
def test_the_three_schedules_run_to_the_recall_that_was_promised(model):
    best = ns.optimize(MODELS[model], 3, exam="6 weeks", lead=14, min_gap="12 hours")
    assert best.table["times"].iloc[1:].tolist() == [[27, 27.5, 28], [0, 14, 28]]
    result = ns.run(best.scenario.replace({"probes.times": [42]}), replicates=3000)
    for name, promised in best.table["recall"].items():
        error = 5 * figures(result, "recall", "sd", name) / np.sqrt(3000) + 1e-3
        assert abs(figures(result, "recall", schedule=name) - promised) < error
    assert best.gain["uniform"] == pytest.approx(best.recall - best.table["recall"]["uniform"])


def test_it_says_which_bounds_the_answer_lies_on():
    assert ns.optimize("spacing", 3, exam=365, lead=200).bounds == ("lead",)
    assert ns.optimize("spacing", 3, exam=210, lead=200).bounds == ("start", "lead")
    crammed = ns.optimize("spacing", 3, exam=60)
    assert (crammed.times, crammed.bounds) == ([57, 58, 59], ("lead", "min_gap"))
    assert "lies on a bound" in crammed.notes[0]


def test_the_limits_are_a_day_whatever_the_unit():
    assert ns.optimize(ns.load("spacing", {"time_unit": "hour"}), 2, exam=240).times == [192, 216]


@pytest.mark.parametrize(
    "scenario", [traces({"forgetting.stability": "inf"}), layered({"reinforcement": {"rule": "count", "boost": 0.1}})]
)
def test_it_says_when_timing_cannot_matter(scenario):
    best = ns.optimize(scenario, 3, exam=20)
    assert best.notes[0].startswith("Timing cannot matter")
    assert not best.bounds


def test_a_network_is_searched_by_simulation_and_scored_on_the_scenarios_own_draws():
    scenario = layered({"replicates": 1000, "forgetting.stability": 10, "reinforcement.gain": 5}, sizes=(2, 12, 4))
    best = ns.optimize(scenario, 2, exam=60, lead=25)
    assert not best.exact
    assert best.table["gain_low"]["massed"] > 0
    assert figures(ns.run(best.scenario), "recall")[-1] == pytest.approx(best.recall)
    rivals = {str(first): {"times": [first, 35]} for first in range(0, 35, 3)} | {"best": {"times": best.times}}
    summary = ns.run(scenario.replace({"schedules": rivals, "probes": {"times": [60]}}), replicates=5000).summary
    recalls = summary[summary["metric"] == "recall"]["mean"]
    assert recalls.iloc[-1] > recalls.max() - 0.015 > recalls.min()


@pytest.mark.parametrize(
    ("scenario", "keys", "words"),
    [
        ("spacing", {"sessions": 0}, "sessions = 0"),
        ("spacing", {"sessions": 11}, "only 10 fit"),
        ("spacing", {"lead": 11}, "lead = 11"),
        ("spacing", {"min_gap": -1}, "min_gap = -1"),
        ("spacing", {"exam": "soon"}, "exam = 'soon'"),
        ("vesicles", {}, "cannot be practised"),
        (layered(sizes=(2, 3, 1)), {}, "task.tolerance"),
    ],
)
def test_impossible_questions_are_refused(scenario, keys, words):
    assert words in refusal_of(ns.optimize, scenario, **{"sessions": 2, "exam": 10} | keys)


def test_the_command_prints_the_times_and_writes_a_scenario(tmp_path):
    out = tmp_path / "best.toml"
    command = ["optimize", "spacing", "--sessions", "3", "--exam", "30", "--lead", "1 week", "--out", str(out)]
    assert CliRunner().invoke(app, command).output.startswith("Practise at day 20, 21.25, 23.\n")
    assert ns.load(out) == ns.optimize("spacing", 3, exam=30, lead=7).scenario
    assert "already exists" in str(CliRunner().invoke(app, command).exception)


@pytest.mark.parametrize("model", ["lab", "flashcards", "exponential"])
def test_dates_are_the_best_whole_days(model):
    best = ns.optimize(MODELS[model], 4, exam=date(2028, 3, 21), lead=20, start="2028-02-10")
    grid = np.array(list(combinations(range(21), 4))) * TICKS["day"]
    recalls = ExactObjective(make_plan(best.scenario, 1).model, 40 * TICKS["day"])(grid)
    assert best.recall == pytest.approx(recalls.max(), rel=1e-4)
    assert [(day.date() - date(2028, 2, 10)).days for day in best.dates] == best.times


def test_dates_follow_a_duration_and_limits_shorter_than_a_day():
    best = ns.optimize(traces({"time_unit": "hour"}), 2, exam="1 day", lead=1, min_gap=1, start="2027-03-01")
    assert [day.hour + day.minute / 60 for day in best.dates] == pytest.approx(best.times, abs=1 / 60)
    assert best.times[-1] == 23


@pytest.mark.parametrize(
    ("exam", "start", "words"),
    [
        ("2027-03-01", None, "Give `start`"),
        ("2027-03-01", "2027-03-01", "should come after"),
        ("2027-03-01T10:00", "2027-02-01", "no time"),
        (30, "soon", "is not a date"),
    ],
)
def test_muddled_dates_are_refused(exam, start, words):
    assert words in refusal_of(ns.optimize, traces(), 2, exam, start=start)


@pytest.mark.parametrize("after", [[0], [5, 1.5]])
@pytest.mark.parametrize("model", MODELS)
def test_no_reviews_on_a_grid_do_better_after_fixed_sessions(model, after):
    reviews = combinations(np.arange(max(after) + 1, 20.1, 0.5), 2)
    grid = np.array([[*sorted(after), *times] for times in reviews if times[1] - times[0] >= 1])
    exhaustive = ExactObjective(make_plan(MODELS[model], 0).model, 45 * TICKS["day"])(grid * TICKS["day"]).max()
    best = ns.optimize(MODELS[model], 2, exam=45, lead=25, after=after)
    assert exhaustive - 1e-4 <= best.recall <= exhaustive + 0.002
    assert (np.diff([max(after), *best.times]) >= 1).all() and best.times[-1] <= 20
    assert best.table["times"]["uniform"] == [(max(after) + 20) / 2, 20]
    for name, times in best.table["times"].items():
        assert list(best.scenario.schedules[name].times) == [*sorted(after), *times]


def test_a_network_is_searched_and_scored_with_its_fixed_sessions():
    scenario = layered({"replicates": 1000, "forgetting.stability": 10, "reinforcement.gain": 5}, sizes=(2, 12, 4))
    best = ns.optimize(scenario, 1, exam=60, lead=25, after=[3, 8, 15])
    rivals = {str(day): {"times": [3, 8, 15, day]} for day in (16, 20, 27, 35)} | {
        "best": {"times": [3, 8, 15, *best.times]}
    }
    recalls = ns.run(scenario.replace({"schedules": rivals, "probes": {"times": [60], "metrics": "recall"}})).summary
    assert best.recall == pytest.approx(recalls["mean"].iloc[-1])
    assert best.recall > recalls["mean"].max() - 0.015 > recalls["mean"].min()


def test_only_a_lesson_that_moved_late_points_to_after():
    def points(scenario, **keys):
        return any("--after 0" in note for note in ns.optimize(scenario, 3, **keys).notes)

    assert points("spacing", exam=60)
    assert not points("spacing", exam=60, after=[0])
    assert not points("spacing", exam=210, lead=200)
    assert not points(layered(), exam=20)


@pytest.mark.parametrize("exam", ["2027-03-19", 67])
def test_a_lesson_before_the_start_is_day_0_and_the_title_keeps_the_dates(exam):
    best = ns.optimize("spacing", 2, exam, lead=60, start="2027-01-11", after=[date(2027, 1, 1)])
    assert [(day.date() - date(2027, 1, 1)).days for day in best.dates] == best.times
    assert best.after == [0] and best.table["times"]["uniform"] == [10, 17] and best.times[0] >= 10
    assert best.scenario.title.endswith("day 0 is Fri 2027-01-01, and the exam (day 77) is Fri 2027-03-19")
    assert best.scenario.probes.ticks("day")[-1] == 77 * TICKS["day"]


@pytest.mark.parametrize(
    ("changes", "keys", "words"),
    [
        ({}, {"after": [9]}, "after = [9]: leaves no room"),
        ({}, {"after": 8}, "only 1 fit"),
        ({}, {"after": [-1]}, "after = -1"),
        ({}, {"after": "2027-01-01"}, "Give `start`"),
        ({}, {"after": [0] * 101}, "at most 100"),
        (
            {"network.items": None, "network.history": {"a": "3+"}},
            {"after": ["2027-01-01"], "start": "2027-01-02"},
            "Put past sessions in network.history",
        ),
        ({}, {"exam": "03/04/2027", "start": "2027-01-02"}, "exam = '03/04/2027': may have the day or the month first"),
    ],
)
def test_fixed_sessions_and_dates_that_cannot_be_are_refused(changes, keys, words):
    assert words in refusal_of(ns.optimize, traces(changes), **{"sessions": 2, "exam": 10} | keys)


def test_the_start_may_be_today():
    before = date.today()
    assert before <= ns.optimize(traces(), 1, exam=1, start="Today").dates[0].date() <= date.today()


@pytest.mark.parametrize("rule", [{"rule": "count", "boost": 0}, {"rule": "reset"}])
def test_timing_matters_to_a_network_that_relearns_under_any_rule(rule):
    scenario = ns.load("relearning", {"replicates": 3, "reinforcement": rule, "probes.by": None})
    best = ns.optimize(scenario, sessions=2, exam=180, lead=10)
    assert "lead" in best.bounds
    assert not any("cannot matter" in note for note in best.notes)
