"""Study, recall and review, and what retrieval adds to a neuron's stability."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import neurosim as ns
from tests.reference import twin
from tests.support.builders import assert_same_run, figures, layered, random_layers, refusal_of, traces

RETRIEVAL = {"reinforcement.retrieval": 2, "reinforcement.ceiling": 9, "reinforcement.refractory": 0.5}
TIMES, KINDS = [6, 0.5, 2, 2, 9], ["study", "recall", "recall", "review", "recall"]
MIXED = RETRIEVAL | {"schedules.plan": {"times": TIMES, "practice": KINDS}}
BY_ITEM = {"item_times": {0: TIMES, 1: [0, 2], 2: [1, 2]}, "practice": {0: KINDS, 2: "recall"}}
METRICS = ["recall", "retained", "firings"]


def test_traces_agree_with_the_twin():
    scenario = traces(MIXED | {"forgetting.hardwired": 0.2, "probes.metrics": METRICS, "replicates": 5})
    rows = pd.DataFrame([row for replicate in range(5) for row in twin.run_traces(scenario, replicate)])
    assert_allclose(ns.run(scenario).trajectories[METRICS], rows.groupby(["replicate", "time"])[METRICS].mean())


def test_networks_agree_with_the_twin():
    scenario = layered(MIXED | {"probes.metrics": METRICS, "replicates": 5})
    rows = [row for k in range(5) for row in twin.run_layers(scenario, k, *random_layers((2, 4, 3, 2)), "relu")["all"]]
    assert_allclose(ns.run(scenario).trajectories[METRICS], pd.DataFrame(rows)[METRICS])


@pytest.mark.parametrize("schedule", [MIXED["schedules.plan"], BY_ITEM])
def test_mixed_sessions_stay_exact(schedule):
    scenario = traces(RETRIEVAL | {"schedules.plan": schedule, "replicates": 20_000})
    result, exact = ns.run(scenario), ns.run(scenario.replace({"forgetting.mode": "deterministic"}))
    assert_allclose(figures(result, "recall"), figures(exact, "recall"), atol=0.008)
    assert set(result.checks["verdict"]) == {"holds"}


def test_the_items_of_a_shallow_network_stay_exact_under_kinds_of_their_own():
    schedule = {"item_times": {"a": [1, 2, 4], "b": [2, 4]}, "practice": {"a": ["recall", "recall", "study"]}}
    result = ns.run(layered(RETRIEVAL | {"schedules.plan": schedule, "replicates": 5000}, sizes=(2, 12, 2)))
    assert result.checks["verdict"].iloc[0] == "holds"


def test_a_table_a_process_and_a_list_say_the_same():
    def by_hand(learner):
        for time, kind in sorted(zip(TIMES, KINDS, strict=True), key=lambda pair: pair[0]):
            yield learner.env.timeout(time - learner.env.now)
            learner.practice(kind=kind)

    listed = ns.run(traces(MIXED))
    table = pd.DataFrame({"time": TIMES, "Practice": [kind.title() for kind in KINDS]})
    assert_same_run(listed, ns.run(traces(RETRIEVAL | {"schedules.plan": {"table": table}})))
    assert listed.trajectories.equals(ns.run(traces(RETRIEVAL | {"schedules.plan": {"process": by_hand}})).trajectories)
    table = pd.DataFrame({"item": [2, 0, 2], "time": [1, 0, 2], "practice": ["study", "review", "recall"]})
    assert ns.Fixed(table=table).practice == {"0": ("review",), "2": ("study", "recall")}


def test_a_review_is_a_study_without_retrieval():
    assert_same_run(ns.run(traces()), ns.run(traces({"reinforcement.practice": "review"})))


def test_an_adaptive_schedule_holds_reviews():
    keys = RETRIEVAL | {"probes.metrics": ["retained"]}
    course = traces(keys | {"schedules.plan": {"kind": "leitner", "first": 2, "factor": 1}})
    listed = traces(keys | {"schedules.plan": {"kind": "uniform", "sessions": 7, "gap": 2, "practice": "review"}})
    for changes in ({}, {"schedules.plan.practice": "recall"}):
        assert ns.run(course.replace(changes)).trajectories.equals(ns.run(listed.replace(changes)).trajectories)
    assert "practice" not in ns.review_log(course)


def test_the_log_and_a_live_neuron_follow_each_kind():
    log = ns.review_log(traces(RETRIEVAL | {"schedules.plan": BY_ITEM}))
    assert log.query("item == 0")["practice"].tolist() == ["recall", "recall", "review", "study", "recall"]
    recorded = ns.run(traces(MIXED | {"probes.events": [3]})).events
    assert sorted(recorded["firings"]) == sorted(ns.replay(traces(MIXED), 3)["firings"])


def test_schedules_that_differ_in_kind_alone_differ_by_chance_from_then_on():
    schedules = {kind: {"times": [0, 2], "practice": ["study", kind]} for kind in ("study", "recall")}
    rows = ns.run(traces({"schedules": schedules})).compare("study", "recall").query("metric == 'retained'")
    assert (rows["ci_high"] > rows["ci_low"]).tolist() == [False, False, True, True, True]


def test_a_list_for_all_items_can_be_compared_with_lists_by_item():
    result = ns.run(traces({"schedules": {"all": {"times": [0, 2]}, "each": {"item_times": {0: [0, 2]}}}}))
    assert (result.compare("all", "each").query("metric == 'practices'")["difference"] > 0).all()


def test_the_bundled_scenario_crosses_over():
    recall = (
        ns.run("testing").summary.query("metric == 'recall'").pivot(index="time", columns="schedule", values="mean")
    )
    tested = recall["study once, test 3 times"] - recall["study 4 times"]
    assert tested.iloc[0] < -0.1 < 0.1 < tested.iloc[-1]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"reinforcement.ceiling": 3}, "has no effect"),
        ({"reinforcement.retrieval": 3}, "every session is study"),
        (RETRIEVAL | {"reinforcement.refractory": 0}, "positive"),
        ({"schedules.plan.practice": ["study", "recall"]}, "2 kinds for 3 sessions"),
        ({"schedules.plan.practice": "test"}, "schedules.plan.practice"),
        ({"schedules.plan.practice": {"cat": "study"}}, "item_times"),
        ({"schedules.plan": {"kind": "sm2", "practice": "study"}}, "review"),
        ({"schedules.plan.practice": "recall", "forgetting.mode": "independent"}, "losses that last"),
        ({"schedules.plan.practice": "recall", "reinforcement": {"rule": "count", "boost": 1}}, "all sessions"),
    ],
)
def test_refusals(changes, words):
    assert words in refusal_of(lambda: ns.run(traces(changes)))
