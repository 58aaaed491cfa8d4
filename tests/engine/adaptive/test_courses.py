"""Adaptive schedules, and the courses that they run in."""

import gc

import numpy as np
import pytest

import neurosim as ns
from neurosim.engine.neurons.population import Population
from tests.reference.twin_course import FSRSCard, run_course
from tests.support.builders import assert_same_run, figures, layered, paths, refusal_of, traces

METRICS = ["recall", "practices", "backlog"]
SCHEDULERS = [{"kind": "leitner", "first": 0.5, "factor": 3}, {"kind": "sm2"}, {"kind": "fsrs"}]
COURSES = [
    {},
    {"new_per_day": 2, "skip_weekdays": [5, 6]},
    {"new_per_day": 3, "daily_limit": 2, "skip_days": [2, 3, 20]},
]


def course(plan, changes=None):
    keys = {"network.items": 7, "schedules.plan": plan, "probes.times": [0, 1, 5.5, 13, 40], "probes.metrics": METRICS}
    return traces(keys | (changes or {}))


def assert_like_twin(scenario):
    result = ns.run(scenario, replicates=90)
    for replicate in (0, 89):
        log, rows = run_course(scenario, replicate)
        assert not all(passed for *_, passed in log) and any(passed for *_, passed in log)
        assert (
            list(ns.review_log(scenario, replicate)[["item", "time", "recalled"]].itertuples(index=False, name=None))
            == log
        )
        np.testing.assert_allclose(result.trajectories.query("replicate == @replicate")[METRICS], rows)


@pytest.mark.parametrize("keys", COURSES)
@pytest.mark.parametrize("scheduler", [*SCHEDULERS, {"kind": "sm2", "pass_grade": 5, "fail_grade": 0}])
def test_each_scheduler_agrees_with_its_twin(scheduler, keys):
    assert_like_twin(course(scheduler | keys))


@pytest.mark.parametrize(
    "changes",
    [
        {"forgetting.mode": "independent"},
        {"reinforcement.practice": "recall"},
        {"reinforcement.rule": "count", "reinforcement.boost": 0.4},
        {"network.spread": 1.2, "network.softness": 0.5, "network.drift": 0.3, "network.minimum": 0},
    ],
)
def test_reviews_agree_with_the_twin_under_every_mode_and_rule(changes):
    assert_like_twin(course(SCHEDULERS[0], changes))


@pytest.mark.parametrize("seed", range(4))
def test_fsrs_intervals_are_those_of_the_fsrs_package(seed):
    rng = np.random.default_rng(seed)
    weights = np.array(ns.FSRS().weights) * (rng.uniform(1, 1.3, 21) if seed else 1)
    plan = ns.FSRS(weights=weights, retention=rng.uniform(0.7, 0.95))
    coin = {"network.items": 60, "network.softness": 10, "network.minimum": 0, "network.threshold": -10}
    log = ns.review_log(course(plan, coin | {"probes.times": [3000]}))
    assert len(log) > 500 and 0.5 < log["recalled"].mean() < 0.9
    for _, history in log.groupby("item"):
        card = FSRSCard(plan)
        expected = [
            card.interval(time, passed) for time, passed in zip(history["time"], history["recalled"], strict=True)
        ]
        assert np.diff(history["time"]).tolist() == expected[:-1]


@pytest.mark.parametrize("keys", COURSES)
@pytest.mark.parametrize(
    "changes", [{}, {"forgetting.stability": np.linspace(2, 9, 35)}, {"reinforcement.rule": "reset"}]
)
def test_target_reviews_when_exact_recall_has_fallen_to_it(keys, changes):
    scenario = course({"kind": "target", "recall": 0.7, "shortest": "1 hour"} | keys, changes)
    log = ns.review_log(scenario)
    assert log[["item", "time"]].equals(ns.review_log(scenario, replicate=1)[["item", "time"]])
    for item in (0, 6):
        times = log.loc[log["item"] == item, "time"].to_numpy()
        exact = {"forgetting.mode": "deterministic", "schedules.plan": {"times": times}, "probes.by": ["item"]}
        result = ns.run(scenario.replace(exact | {"probes.times": times[1:] - 1e-8}))
        recall = result.summary_by("item").query("item == @item and metric == 'recall'")["mean"].to_numpy()
        assert len(recall) >= 2 and (recall < 0.701).all()
        assert keys or (recall >= 0.7).all()  # a course can only delay a review


def test_target_keeps_to_the_shortest_interval_when_it_cannot_be_met():
    log = ns.review_log(course({"kind": "target", "recall": 0.999999}))
    assert log.query("item == 0")["time"].tolist()[:4] == [0, 1, 2, 3]


@pytest.mark.parametrize("plan", [*SCHEDULERS, {"kind": "target", "recall": 0.8}])
def test_a_replicate_is_the_same_in_any_block_under_any_probes_and_live(plan):
    scenario = course(plan | COURSES[1], {"network.items": 130, "network.softness": 0.3})
    whole, few = ns.run(scenario, replicates=450, workers=2), ns.run(scenario, replicates=3)
    assert (paths(whole, "recall")[:3] == paths(few, "recall")).all()
    daily = ns.run(scenario.replace({"probes.times": range(41)}), replicates=450)
    assert (paths(daily, "recall")[:, -1] == paths(whole, "recall")[:, -1]).all()
    sim = ns.Simulation(scenario.replace({"probes.metrics": ["recall", "retained"]}), replicate=449).run()
    assert (sim.trajectory["recall"] == paths(whole, "recall")[449]).all()
    counts = sim.events["event"].value_counts()
    assert counts["learned"] - counts["lost"] == round(650 * sim.trajectory["retained"].iloc[-1])


def test_a_daily_limit_holds_and_the_backlog_shows():
    plan = {"kind": "fsrs", "new_per_day": 20, "daily_limit": 25, "skip_weekdays": [6]}
    scenario = course(plan, {"network.items": 300, "probes.metrics": None})
    log = ns.review_log(scenario)
    reviews = log[log.duplicated("item")].groupby("time").size()
    assert reviews.max() == 25 and not (reviews.index % 7 == 6).any()
    assert log.drop_duplicates("item").groupby("time").size().tolist() == [20] * 15
    assert figures(ns.run(scenario), "backlog")[-2] > 50


def test_a_course_starts_stops_and_takes_named_items_in_their_order():
    log = ns.review_log(course({"kind": "sm2", "items": [4, 1], "new_per_day": 1, "start": 2.5, "until": 9}))
    assert log.drop_duplicates("item")[["item", "time"]].to_numpy().tolist() == [[4, 2.5], [1, 3.5]]
    assert log["time"].max() <= 9


@pytest.mark.parametrize("plan", [{"kind": "leitner", "factor": 1e300}, {"kind": "sm2"}, {"kind": "fsrs"}])
def test_intervals_are_capped_so_that_no_history_overflows(plan):
    keys = {"forgetting.stability": "inf", "reinforcement.recruit": 1, "probes.times": ["100000 years"]}
    gaps = np.diff(ns.review_log(course(plan, keys)).query("item == 0")["time"])
    assert len(gaps) >= 1000 and gaps.max() == 36525 and gaps.min() >= 1


def test_a_schedule_equals_its_copy():
    scenario = course(SCHEDULERS[2])
    assert_same_run(ns.run(scenario), ns.run(scenario, workers=1))
    both = ns.run(scenario.replace({"schedules.copy": SCHEDULERS[2]}))
    assert (paths(both, "recall", "plan") == paths(both, "recall", "copy")).all()


@pytest.mark.parametrize(
    ("plan", "changes", "words"),
    [
        ({"kind": "leitner"}, {"forgetting.mode": "deterministic"}, "deterministic"),
        ({"kind": "leitner", "first": 0}, {}, "schedules.plan.first"),
        ({"kind": "leitner", "first": "1 ms", "factor": 1}, {}, "20,000 times"),
        ({"kind": "fsrs", "weights": [1] * 20}, {}, "21 weights"),
        ({"kind": "fsrs", "weights": [1] * 21}, {}, "w20"),
        ({"kind": "fsrs", "retention": 90}, {}, "such as 0.9"),
        ({"kind": "sm2", "skip_weekdays": range(7)}, {}, "no day"),
        ({"kind": "sm2", "start": 5, "until": 2}, {}, "schedules.plan.until"),
        ({"kind": "uniform", "sessions": 2, "gap": 1, "daily_limit": 5}, {}, "daily_limit"),
    ],
)
def test_what_cannot_work_is_refused(plan, changes, words):
    assert words in refusal_of(lambda: ns.run(course(plan, changes)))


def test_networks_with_weights_have_no_passes_and_fails():
    assert "traces" in refusal_of(ns.run, layered({"schedules.plan": {"kind": "sm2"}}))
    assert "traces" in refusal_of(ns.review_log, layered())


def test_a_break_ends_at_one_time_for_all_replicates():
    scenario = course(ns.Leitner(start=0.75, first=0.125, factor=3, skip_weekdays=[0, 3]), {"network.items": 2})
    together = paths(ns.run(scenario, replicates=40), "practices")
    for replicate in range(0, 40, 8):
        times = ns.review_log(scenario, replicate)["time"]
        assert not ((times - 0.75) // 1 % 7).isin([0, 3]).any() and not (times // 1 % 7).isin([0, 3]).any()
        assert together[replicate].tolist() == [(times <= probe).sum() / 2 for probe in scenario.probes.times]


def test_a_finished_block_frees_its_neurons_at_once():
    """The command line seldom collects garbage, so a cycle would keep hundreds of blocks in memory."""

    def populations():
        return sum(type(one) is Population for one in gc.get_objects())

    ns.run(scenario := course({"kind": "leitner"}), replicates=2)
    gc.disable()
    try:
        before = populations()
        ns.run(scenario, replicates=2)
        assert populations() == before
    finally:
        gc.enable()
