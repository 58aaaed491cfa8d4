"""Lesions at set times."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import binom

import neurosim as ns
from tests.reference.simpy_neurons import World, assert_same_events
from tests.support.builders import assert_mean, assert_same_run, figures, layered, paths, refusal_of, traces
from tests.support.every_key import module

TWO = {"lesions": {"a": {"time": 2, "share": 0.4, "permanent": False}, "b": {"time": 3.5, "share": 0.3}}}
ENDLESS = {"forgetting.stability": "inf", "reinforcement": {"rule": "reset"}}
HISTORY = {"network": {"threshold": 4, "history": {"cat": "9+ 2+", "dog": "9- 4+"}}}
KINDS = {
    "set times": traces,
    "times by item": lambda: traces({"schedules.plan": {"item_times": {0: [0, 1, 2, 4], 1: [0, 3.5, 9], 2: [3]}}}),
    "poisson": lambda: traces({"schedules.plan": {"kind": "poisson", "rate": 1}}),
    "leitner": lambda: traces({"schedules.plan": {"kind": "leitner", "first": 0.5}}),
    "a daily limit": lambda: traces({"schedules.plan": {"kind": "sm2", "daily_limit": 2}}),
    "anki": lambda: traces({"schedules.plan": {"kind": "anki"}}),
    "steps": lambda: traces({"schedules.plan": {"kind": "leitner", "first": 1.9, "steps": ["2 hours", "5 hours"]}}),
    "a history": lambda: traces(HISTORY | {"schedules.plan": {"kind": "fsrs"}}),
    "count": lambda: traces({"reinforcement": {"rule": "count", "boost": 0.3}}),
    "network": layered,
    "recall": lambda: layered({"reinforcement.practice": "recall"}),
    "learning": lambda: layered({"learning": {"steps": 1, "rate": 0.1}, "task.y": np.ones((6, 2))}),
    "module": lambda: layered({"network": {"module": module(), "layers": ["1"]}}),
}


@pytest.mark.parametrize("mode", ["bernoulli", "independent"])
def test_recall_after_a_lesion_is_binomial(mode):
    changes = {"replicates": 3000, "forgetting.mode": mode, "reinforcement": {"rule": "reset"}}
    result = ns.run(traces(changes | {"lesions.stroke": {"time": 1, "share": 0.3}}))
    p = np.exp(-np.array([0, 1, 0, 3, 6]) / 4) * [1, 0.7, 0.7, 0.7, 0.7]
    assert_mean(paths(result, "retained"), p, p * (1 - p) / 15)
    assert_mean(paths(result, "recall"), recall := binom.sf(1, 5, p), recall * (1 - recall) / 3)


@pytest.mark.parametrize("build", [traces, layered])
@pytest.mark.parametrize("rule", [{"gain": 1.5, "recruit": 0.7}, {"rule": "count", "boost": 0.3}])
def test_it_agrees_with_a_process_for_each_neuron(build, rule):
    scenario = build(TWO | {"reinforcement": rule})
    fired = [1] * 3
    if build is layered:
        fired = (np.hstack(scenario.network.values(scenario.task.x)[1:-1]) > 0).sum(0).tolist()
    for replicate in range(4):
        world = World(scenario, replicate, fired, [()] * 7 if build is layered else None)
        assert_same_events(ns.replay(scenario, replicate), world.events([0, 2, 6]))


@pytest.mark.parametrize("kind", KINDS)
def test_logs_add_up_and_probes_change_nothing(kind):
    scenario = KINDS[kind]().replace(TWO | {"replicates": 6, "probes": {"times": [2, 12], "events": True}})
    result, often = ns.run(scenario), ns.run(scenario.replace({"probes": {"every": 0.5, "until": 12}}))
    assert_array_equal(paths(result, "recall"), paths(often, "recall")[:, [4, 24]])
    events, neurons = result.events, len(ns.Simulation(scenario).neurons)
    change = events["event"].map({"learned": 1, "reinforced": 0, "lost": -1}).astype(int)
    totals = [(change * (events["time"] <= time)).groupby(events["replicate"]).sum() for time in np.arange(25) / 2]
    assert_allclose(np.transpose(totals), paths(often, "retained") * neurons)
    assert set(events.query("cause == 'lesion'")["time"]) == {2, 3.5}
    assert (events["cause"].notna() == (events["event"] == "lost")).all()
    assert_same_events(ns.replay(scenario, 5), events.query("replicate == 5").astype({"cause": object}))


@pytest.mark.parametrize("kind", ["poisson", "leitner", "network"])
def test_a_lesion_that_strikes_nothing_changes_nothing(kind):
    plain, struck = (ns.run(KINDS[kind]().replace(keys)) for keys in ({}, {"lesions.a": {"time": 3, "share": 0}}))
    assert_array_equal(paths(plain, "retained"), paths(struck, "retained"))
    # A network's sums are taken in another order, since the lesion parts the probes.
    assert_frame_equal(plain.trajectories, struck.trajectories, check_exact=kind != "network")


@pytest.mark.parametrize(("permanent", "retained"), [(True, [0, 0, 0, 0, 0]), (False, [1, 1, 1, 1, 1])])
def test_a_lesion_comes_before_the_practice_of_its_instant(permanent, retained):
    lesions = {"lesions": {name: {"time": time, "permanent": permanent} for name, time in {"idle": 0, "b": 2}.items()}}
    assert figures(ns.run(traces(ENDLESS | lesions | {"forgetting.hardwired": 0.4})), "retained").tolist() == retained


@pytest.mark.parametrize(
    ("build", "keys", "struck"),
    [
        (traces, {"items": 1}, range(5, 10)),
        (traces, {"vertices": ["2"]}, range(10, 15)),
        (traces, {"neurons": [3, 14]}, [3, 14]),
        (layered, {"layer": 2}, [4, 5, 6]),
        (layered, {"vertices": "layer 1"}, range(4)),
    ],
)
def test_it_strikes_the_chosen_neurons(build, keys, struck):
    events = ns.replay(build(ENDLESS | {"lesions.a": {"time": 1} | keys}))
    assert events.query("event == 'lost'")["neuron"].tolist() == list(struck)


def test_an_items_neurons_are_those_that_fire_on_it():
    scenario = layered(ENDLESS | {"lesions.a": {"time": 1, "items": ["c"]}})
    fires = np.hstack(scenario.network.values(scenario.task.x)[1:-1])[2] > 0
    assert ns.replay(scenario).query("event == 'lost'")["neuron"].tolist() == np.flatnonzero(fires).tolist()


def test_a_layer_of_a_module_that_never_forgets_can_be_struck():
    scenario = KINDS["module"]().replace(ENDLESS | {"schedules.plan.times": [0], "probes.times": [1]})
    silenced = ns.run(scenario.replace({"forgetting.stability": 1e-6}), replicates=1).trajectories["error"].item()
    live = ns.Simulation(scenario)
    for neuron in live.neurons:
        neuron.lesion()
    struck = ns.run(scenario.replace({"lesions.a.time": 1}), replicates=1).trajectories["error"].item()
    assert silenced > 0 and [struck, live.measure("error")] == pytest.approx([silenced] * 2)


def test_lives_that_begin_and_end_at_one_instant():
    scenario = layered(ENDLESS | {"lesions.a": {"time": 0, "neurons": [1], "permanent": False}})
    lives = ns.lifetimes(ns.replay(scenario).sample(frac=1, random_state=0), until=12).query("neuron == 1")
    assert lives["duration"].tolist() == [0, 12] and lives["cause"].fillna("").tolist() == ["lesion", ""]


def test_a_rare_lesion_is_not_taken_for_certain():
    changes = {"schedules": {}, "reinforcement": {}, "lesions.a": {"time": 0, "share": 1e-6}}
    result = ns.run(layered(ENDLESS | changes))
    assert (figures(result, "retained") == 1).all() and (figures(result, "retained", "ci_low") < 1).all()


def test_nothing_exact_is_claimed():
    assert set(ns.check(ns.run(layered(TWO)))["verdict"]) == {"not applicable"}
    best = ns.optimize(traces(TWO | {"reinforcement": {"rule": "count", "boost": 1}}), sessions=1, exam=6)
    assert not best.exact and best.times[0] > 2


def test_a_late_lesion_stands_wherever_time_may_reach_it_or_the_caller_cuts_it_off():
    late = layered({"lesions.a.time": 13})
    assert ns.Simulation(late).run(until=13).measure("retained") == 0
    assert ns.first_passage(late, "retained", below=1e-9, until=14)["time"].le(13).all()
    assert "after the last probe" in refusal_of(ns.first_passage, late, "retained", below=0.5)
    assert "after the last probe" in refusal_of(ns.rank_layers, late)
    ns.run(late.replace({"sweep": {"lesions.a.time": [13, 12]}}))
    assert ns.rank_layers(late, time=5).table.equals(ns.rank_layers(layered(), time=5).table)
    assert not ns.optimize(traces({"lesions.a.time": 9}), sessions=1, exam=6).scenario.lesions


def test_a_sweep_of_lesions_is_paired_and_resumes(tmp_path):
    scenario = traces({"lesions.a": {"time": "2 days", "share": 0.1}, "sweep": {"lesions.a.share": [0.2, 0.6]}})
    ns.run(scenario, replicates=5, out=tmp_path / "run")
    result = ns.run(ns.load(tmp_path / "run/scenario.toml"), replicates=20, out=tmp_path / "run")
    assert_same_run(result, ns.run(scenario))
    small, large = result.trajectories["retained"].to_numpy().reshape(2, 20, 5)
    assert (large <= small).all() and (large[:, :2] == small[:, :2]).all() and large.sum() < small.sum()
    assert "lesions.a.time" in refusal_of(ns.run, scenario.replace({"lesions.a.time": 3}), out=tmp_path / "run")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lesions.a.layer": 3}, "lesions.a.layer = 3: this network has none of that number. Choose from 1 to 2"),
        ({"lesions.a.neurons": [7]}, "Choose from 0 to 6"),
        ({"lesions.a.vertices": ["layer 3"]}, "no vertex 'layer 3' has neurons"),
        ({"lesions.a.items": ["z"]}, "there is no item 'z'"),
        ({"lesions.a": {"time": 1, "layer": 1, "neurons": 2}}, "conflicts with `layer`"),
        ({"lesions.a": {"times": 1}}, "Did you mean 'time'"),
        ({"lesions.a.time": -1}, "lesions.a.time = -1"),
        ({"lesions.a.time": 13}, "has no effect: it is after the last probe"),
        ({"sweep": {"lesions.a.time": [13, 14]}}, "after the last probe"),
        ({"lesions.a.share": 25}, "lesions.a.share = 25"),
        ({"lesions": {"time": 1}}, "Write [lesions.NAME]"),
        ({"forgetting.mode": "deterministic"}, "[lesions.a] needs losses that last"),
        ({"forgetting.mode": "independent", "lesions.a.permanent": False}, "with permanent = false needs losses"),
        ({"forgetting.compensate_bias": True}, "which [lesions.a] breaks"),
        ({"network": {}, "schedules.plan": {"kind": "target"}}, "which lesions leave unknown"),
        ({"network": {"kind": "vesicles", "inputs": 3, "depth": 2}}, "[lesions.a] needs neurons that keep a state"),
    ],
)
def test_mistakes(changes, words):
    assert words in refusal_of(lambda: ns.run(layered({"lesions.a.time": 1}).replace(changes)))
