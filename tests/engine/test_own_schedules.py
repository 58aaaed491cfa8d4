"""Users' own schedules: times for each item, a function, or a SimPy process."""

import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from tests.support.builders import assert_same_run, layered, paths, refusal_of, traces

TIMES = {"0": [0, 3, 3, 9], "2": [6.5, 1]}
LONGER = {"probes.times": [0, 1, 7, 40], "probes.metrics": ["recall", "retained", "practices"]}


@pytest.mark.parametrize("mode", ["bernoulli", "independent", "deterministic"])
def test_each_trace_follows_its_own_times(mode):
    scenario = traces({"probes.by": ["item"], "forgetting.mode": mode})
    found = ns.run(scenario.replace({"schedules.plan": {"item_times": TIMES}})).trajectories_by("item")
    for item, times in (TIMES | {"1": [99]}).items():
        alone = ns.run(scenario.replace({"schedules.plan.times": times})).trajectories_by("item")
        pd.testing.assert_frame_equal(found.query(f"item == {item}"), alone.query(f"item == {item}"))


def test_items_of_a_network_that_meet_at_one_time_share_a_session():
    def by_hand(learner):
        for wait, items in [(0, "a"), (2, "ab"), (0, "b"), (3, "a")]:
            yield learner.env.timeout(wait)
            learner.practice(list(items))

    listed = layered({"schedules.plan": {"item_times": {"a": [0, 2, 5], "b": [2, 2]}}})
    assert ns.run(listed).trajectories.equals(ns.run(layered({"schedules.plan": {"process": by_hand}})).trajectories)


@pytest.mark.parametrize(
    "text",
    [
        "item,time\n0,0\n2,6.5\n0,3\n0,3\n2,1\n0,9\n",
        "\ufeffMy plan\n\nTime;Item;note\r\n0;0;\r\n6,5;2;x\r\n3;0;\r\n3;0;\r\n1;2;\r\n9;0;\r\n",
        "item,time\n0,0\n2,156 hours\n0,3\n0,3 days\n2,1\n0,9\n",
    ],
)
def test_times_come_from_a_csv_file(tmp_path, text):
    (tmp_path / "plan.csv").write_text(text, encoding="utf-8", newline="")
    expected = ns.run(traces({"schedules.plan": {"item_times": TIMES}}))
    stored = ns.run(traces({"schedules.plan": {"path": tmp_path / "plan.csv"}}), out=tmp_path / "run")
    (tmp_path / "plan.csv").unlink()
    assert_same_run(stored, expected)
    assert_same_run(ns.run(tmp_path / "run/scenario.toml"), expected)


def test_a_table_without_items_is_a_list_of_times():
    assert_same_run(ns.run(traces({"schedules.plan": {"table": pd.DataFrame({"Time": [6, 0, 2]})}})), ns.run(traces()))


@pytest.mark.parametrize("course", [{}, {"daily_limit": 1, "new_per_day": 2, "skip_weekdays": [3]}])
@pytest.mark.parametrize(
    "function", [lambda h: 2.0**h.streak, lambda h: np.where(h.recalled & (h.reviews > 0), 2 * h.interval, 1)]
)
def test_a_function_can_be_leitner(function, course):
    own, built_in = ({"function": function} | course, {"kind": "leitner"} | course)
    assert_same_run(*(ns.run(traces(LONGER | {"schedules.plan": plan}), workers=2) for plan in (own, built_in)))


def test_a_function_sees_the_history_of_the_review_log():
    seen = []

    def watch(history):
        seen.append(pd.DataFrame(history._asdict()))
        return 1.5 + history.item

    log = ns.review_log(traces(LONGER | {"schedules.plan": {"function": watch}}))
    history = pd.concat(seen).sort_values(["time", "item"], ignore_index=True)
    pd.testing.assert_frame_equal(history[["item", "time", "recalled"]], log)
    by_item = log.groupby("item")
    assert (history["reviews"] == by_item.cumcount()).all()
    assert (history["elapsed"] == by_item["time"].diff().fillna(0)).all()
    assert (history["lapses"] == (~log["recalled"]).groupby(log["item"]).cumsum() - 1).all()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda h: np.nan, "returned nan"),
        (lambda h: -1, "returned -1"),
        (lambda h: h.elapsed, "returned 0"),
        (lambda h: 1e-15, "positive"),
        (lambda h: None, "returned None"),
        (lambda h: "soon", "returned 'soon'"),
        (lambda h: [1, 2], "one for each"),
        (lambda h: 1 / 0, "ZeroDivisionError"),
        (lambda h: 2 if h.recalled else 1, "np.where"),
        ("os.system", "no code runs from a file"),
    ],
)
def test_a_faulty_function_gets_a_clear_error(function, words):
    message = refusal_of(ns.run, traces({"schedules.plan": {"function": function}}))
    assert "schedules.plan.function" in message and words in message


def test_an_endless_interval_is_capped():
    keys = {"schedules.plan": {"function": lambda h: np.inf, "longest": 5}}
    assert ns.review_log(traces(keys)).query("item == 0")["time"].tolist() == [0, 5, 10]


def test_a_run_with_a_function_is_stored_under_its_name(tmp_path):
    def weekly(history):
        return 7

    result = ns.run(traces({"schedules.plan": {"function": weekly}}), out=tmp_path)
    stored = ns.read_result(tmp_path)
    assert_same_run(stored, result)
    assert stored.scenario.schedules["plan"].function.endswith("weekly")


def test_a_process_can_act_on_what_it_sees_and_on_its_own_draws():
    def forgotten_ones(learner):
        while True:
            recall = learner.measure_items("recall")
            learner.practice(recall.index[recall == 0])
            yield learner.env.timeout(learner.rng.integers(1, 4))

    scenario = traces(LONGER | {"schedules.plan": ns.Process(process=forgotten_ones)})
    result = ns.run(scenario, workers=2)
    assert_same_run(result, ns.run(scenario, workers=1))
    assert len(set(paths(result, "practices")[:, -1])) > 3
    assert not ns.review_log(scenario, 3)["recalled"].any()
    assert (ns.Simulation(scenario, replicate=3).run().trajectory["recall"] == paths(result, "recall")[3]).all()


def test_a_faulty_process_gets_a_clear_error():
    def raises(learner):
        yield learner.env.timeout(1)
        raise KeyError("lesson")

    def never_waits(learner):
        while True:
            learner.practice()
            yield learner.env.timeout(0)

    def waits_for_nan(learner):
        yield learner.env.timeout(np.nan)

    def spawns(learner):
        learner.env.process(raises(learner))
        yield learner.env.timeout(100)

    faults = {raises: "KeyError", never_waits: "Let time pass", waits_for_nan: "nan", print: "not a generator"}
    faults[spawns] = "KeyError"
    for process, words in faults.items():
        message = refusal_of(ns.run, traces({"schedules.plan": {"process": process}}))
        assert message.count("schedules.plan.process") == 1 and words in message


def test_tiny_intervals_are_refused_before_every_item_has_had_them(monkeypatch):
    monkeypatch.setattr("neurosim.engine.adaptive.course.MOST_REVIEWS", 1000)
    sizes = []

    def stuck_if_odd(history):
        sizes.append(len(history.item))
        return np.where(history.item % 2, 1e-6, 1)

    scenario = traces({"network.items": 40, "schedules.plan": ns.Function(function=stuck_if_odd)})
    assert "reviews one item more than" in refusal_of(ns.run, scenario)
    assert sum(sizes) < 200 * 20 * 20


def test_a_burst_of_tiny_intervals_that_ends_is_allowed():
    burst = ns.Function(function=lambda history: np.where(history.reviews < 150, 1e-6, 99))
    assert (paths(ns.run(traces({"schedules.plan": burst})), "practices")[:, -1] == 151).all()


@pytest.mark.parametrize("delay", [0, 1e-9])
def test_a_process_that_hardly_lets_time_pass_is_stopped(delay, monkeypatch):
    monkeypatch.setattr("neurosim.engine.learner._EVENTS_TO_MOVE_ON", 500)

    def waits(step):
        def process(learner):
            while True:
                yield learner.env.timeout(step)

        return traces({"schedules.plan": {"process": process}, "replicates": 1})

    assert "plan.process has hardly moved" in refusal_of(ns.run, waits(delay))
    assert not paths(ns.run(waits(0.01)), "practices").any()


@pytest.mark.parametrize("mode", ["bernoulli", "independent", "deterministic"])
def test_a_schedule_without_sessions_is_a_baseline(mode, tmp_path):
    changes = {"schedules.never.times": [], "forgetting.mode": mode, "probes.metrics": ["retained", "practices"]}
    result = ns.run(layered(changes), out=tmp_path)
    alone = ns.run(layered(changes).replace({"schedules": None, "reinforcement": None})).trajectories
    never = ns.read_result(tmp_path).trajectories.query("schedule == 'never'")
    assert never["retained"].tolist() == alone["retained"].tolist() and not never["practices"].any()
    assert "holds" in result.checks.query("schedule == 'never'")["verdict"].tolist()
    assert result.compare("plan", "never").query("metric == 'retained'")["difference"].iloc[-1] > 0
    blank = ns.run(traces(changes))
    assert not blank.summary.query("schedule == 'never'")["mean"].any() and "violated" not in set(
        blank.checks["verdict"]
    )
