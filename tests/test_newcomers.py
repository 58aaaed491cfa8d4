"""Ordinary mistakes, and features used together, that could give wrong numbers without a word."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from builders import assert_same_run, layered, refusal_of, traces

import neurosim as ns

STUDY = pd.DataFrame({"practice_days": "0", "test_day": [1, 2, 4, 8, 16, 32], "recall": np.linspace(0.9, 0.3, 6)})


def test_ranking_layers_takes_one_cell_of_a_sweep():
    assert "this takes one" in refusal_of(ns.rank_layers, layered({"sweep": {"forgetting.half_life": [1, 9]}}))


def test_a_half_life_that_a_fit_holds_is_that_of_its_result():
    held = {"forgetting.half_life": 3}
    assert "while the exponent is fitted" in refusal_of(ns.fit, STUDY, changes=held)
    found = ns.fit(STUDY, changes=held | {"forgetting.exponent": 0.7}).parameters
    assert (1 + 3 / found["stability"]) ** -found["exponent"] == pytest.approx(0.5)


def test_a_folder_is_extended_to_a_precision_and_on_to_more_replicates(tmp_path):
    ns.run(traces(), replicates=20, out=tmp_path)
    for precision in (0.1, 0.02):
        count = ns.run(traces(), precision=precision, out=tmp_path).scenario.replicates
        assert ns.read_result(tmp_path).precision.widest <= precision
    assert "replicates" in refusal_of(ns.run, traces(), precision=0.01, max_replicates=50, out=tmp_path)
    ns.run(traces(), replicates=count + 5, out=tmp_path)
    assert ns.read_result(tmp_path).precision is None
    assert_same_run(ns.read_result(tmp_path), ns.run(traces(), replicates=count + 5))


def test_weights_that_a_graph_holds_under_other_names_are_refused():
    graph = nx.DiGraph([("x", "f")])
    graph.nodes["f"].update(w=[[1]], a=[1], activation="relu", colour="red")
    ns.Network(graph)
    graph.nodes["f"]["bias"] = [-1]
    assert "Name it `b`" in refusal_of(ns.Network, graph)
    graph.edges["x", "f"]["weight"] = 3
    assert "x -> f: weight" in refusal_of(ns.Network, graph)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_columns_in_another_order_than_a_model_was_fitted_with_are_refused(tmp_path):
    classifier = pytest.importorskip("sklearn.neural_network").MLPClassifier([3], max_iter=2, random_state=0)
    x = pd.DataFrame({"Petal width": [0.0, 1, 2, 3], "age": [3.0, 1, 0, 2]})
    ns.Network.from_sklearn(classifier.fit(x, [0, 1, 0, 1])).save(tmp_path / "net.npz")
    network, swapped = ns.Network.load(tmp_path / "net.npz"), x[x.columns[::-1]]
    assert (network.classify(x) == classifier.predict(x)).all()
    assert "fitted with 'Petal width'" in refusal_of(network.predict, swapped)
    for key in ("x", "table"):
        ns.run(layered({"network": network, "task": {key: x}}), replicates=2)
        assert "fitted with" in refusal_of(ns.run, layered({"network": network, "task": {key: swapped}}))


def test_what_holds_a_scenario_is_told_from_one():
    assert "Give its `.scenario`" in refusal_of(ns.run, ns.run(traces(), replicates=2))


def test_a_fitted_memory_is_the_same_in_another_unit_of_time():
    keys = {"schedules": {"once": {"times": [0]}}, "probes": {"times": ["9 days"]}, "replicates": 20}
    scenario = ns.fit(STUDY).scenario.replace(keys)
    days, hours = (ns.run(scenario.replace({"time_unit": unit})).summary["mean"] for unit in ("day", "hour"))
    assert days.equals(hours)


def test_lives_are_not_watched_past_the_end_of_their_log():
    scenario = traces({"probes": {"times": [5], "events": True}, "replicates": 2})
    result = ns.run(scenario)
    for events in result.events.query("replicate == 1"), ns.replay(scenario):
        assert ns.lifetimes(events, until=5)["duration"].max() <= 5
        assert "the log ends at 5" in refusal_of(ns.lifetimes, events, until=365)
    assert "as a number" in refusal_of(ns.lifetimes, result.events, until="5 days")
    assert "Give `result.events`" in refusal_of(ns.lifetimes, result, until=5)


def test_a_run_to_a_precision_reaches_the_replicates_whose_events_it_records():
    result = ns.run(traces({"probes.events": [0, 150]}), precision=0.5)
    assert result.events["replicate"].unique().tolist() == [0, 150]


def test_a_fit_is_not_taken_for_the_preset_that_it_started_from():
    assert "own keys win: forgetting.stability" in refusal_of(ns.fit(STUDY).scenario.replace, {"preset": "lab"})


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
