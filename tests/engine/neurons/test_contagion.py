"""Losses that spread along the graph."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neurosim as ns
from neurosim.api.vertices import of_result
from neurosim.engine.plan import make_plan
from neurosim.engine.simulate import simulate
from neurosim.runs.tables import independent_parts
from tests.reference.simpy_neurons import World, assert_same_events
from tests.support import tangled_graph
from tests.support.builders import assert_mean, layered, paths, refusal_of, traces
from tests.support.every_key import module

SPREADS = {"forgetting.contagion": 0.6, "lesions.a": {"time": 3, "share": 0.3, "permanent": False}}
ALONE = {"schedules": {}, "reinforcement": {}}


def test_the_second_layer_follows_the_closed_form():
    """Each of n feeders, lost at the rate λ, spares a neuron up to t with the chance (λe^−kt − ke^−λt) / (λ − k)."""
    changes = {"replicates": 4000, "forgetting.contagion": 0.6, "probes.by": "layer", "probes.metrics": "retained"}
    table = ns.run(layered(ALONE | changes)).trajectories_by("layer")
    time, own, k = np.array([0, 1, 2, 5, 12]), 1 / 4, 0.6 / 4
    p = np.exp(-own * time)
    q = p * ((own * np.exp(-k * time) - k * p) / (own - k)) ** 4
    for layer, expected in {1: p, 2: q}.items():
        found = table.query(f"layer == {layer}")["retained"].to_numpy().reshape(-1, 5)
        assert_mean(found, expected, expected * (1 - expected))


@pytest.mark.parametrize("rule", [{"gain": 1.5, "recruit": 0.7}, {"rule": "count", "boost": 0.1}])
def test_it_agrees_with_a_process_for_each_neuron(rule):
    changes = {"forgetting.stability": 9, "reinforcement": rule, "lesions.b": {"time": 1, "share": 0.1}}
    scenario = tangled_graph.scenario(tangled_graph.tangle(), SPREADS | changes)
    live = ns.Simulation(scenario)
    held = {vertex: [neuron.index for neuron in own] for vertex, own in live.graph.nodes("neurons")}
    feeders = [[k for below in live.graph.pred[neuron.vertex] for k in held[below]] for neuron in live.neurons]
    fired = [neuron.firings for neuron in live.run(until=2).neurons]
    for replicate in range(5):
        events = ns.replay(scenario, replicate)
        assert_same_events(events, World(scenario, replicate, fired, feeders).events([2, 6]))
        assert "contagion" in set(events["cause"])


@pytest.mark.parametrize(
    "changes",
    [
        {"schedules.plan": {"kind": "poisson", "rate": 0.7, "items": ["c"]}},
        {"reinforcement.practice": "recall"},
        {"forgetting.contagion": {"distribution": "uniform", "low": 0, "high": 2}},
    ],
)
def test_blocks_probes_and_logs_change_nothing(changes):
    scenario = layered(SPREADS | changes | {"probes.events": True}, sizes=(2, 4, 3, 3, 2))
    result, plan = ns.run(scenario), make_plan(scenario.replace({"probes": {"every": 0.25, "until": 12}}), 1)
    events = result.events.query("replicate == 13")
    retained = simulate(plan, "plan", range(13, 15))["all", "retained"][0, :, 0]
    assert_array_equal(retained[[0, 4, 8, 20, 48]], paths(result, "retained")[13])
    change = events["event"].map({"learned": 1, "reinforced": 0, "lost": -1}).astype(int)
    assert_allclose([change[events["time"] <= time].sum() for time in np.arange(49) / 4], 10 * retained)
    assert_array_equal(ns.replay(scenario, 13).sort_values("neuron", kind="stable")["time"], events["time"])


def test_each_replicate_may_have_its_own_rate():
    drawn = paths(ns.run(layered(), draws=pd.DataFrame({"forgetting.contagion": [0, 0, 0, 2.0]})), "retained")
    assert_array_equal(drawn[:3], paths(ns.run(layered()), "retained")[:3])
    assert_array_equal(drawn[3], paths(ns.run(layered({"forgetting.contagion": 2})), "retained")[3])


def test_the_rate_is_per_unit_of_time():
    scenario = layered(ALONE | {"forgetting": {"stability": "4 days", "contagion": 0.5}, "probes.times": ["2 days"]})
    in_weeks = scenario.replace({"time_unit": "week", "forgetting.contagion": 3.5})
    assert_array_equal(paths(ns.run(scenario), "retained"), paths(ns.run(in_weeks), "retained"))


def test_a_drawing_shows_the_damage_spread():
    changes = {"forgetting": {"stability": "inf", "contagion": 0.5}, "lesions.a": {"time": 1, "layer": 1}}
    result = ns.run(layered(ALONE | changes | {"replicates": 2000}, sizes=(2, 4, 3, 1, 2)))
    shown = [dict(of_result(result, time, None, False).graph.nodes("retention")) for time in (1, 3)]
    assert [shown[0][f"layer {k}"] for k in (1, 2, 3)] == [0, 1, 1]
    assert shown[1]["layer 2"] == pytest.approx(np.exp(-1), abs=0.03) and 0.5 < shown[1]["layer 3"] < 0.9
    assert "losses spread" in refusal_of(ns.draw, result, exact=True)


def test_it_spreads_through_a_module_in_the_order_of_its_layers():
    network = {"network": {"module": module(), "layers": ["1", "2"]}, "forgetting.contagion": 1e4}
    events = ns.replay(layered(ALONE | network))
    assert set(events.query("cause == 'contagion'")["layer"]) == {2}


def test_neurons_are_not_counted_as_independent_trials():
    apart, together = (layered({"forgetting.contagion": rate}) for rate in (0, 0.1))
    assert [independent_parts(make_plan(one, 1), "plan", "all", "retained") for one in (apart, together)] == [7, 1]
    assert set(ns.check(ns.run(together))["verdict"]) == {"not applicable"}


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: traces({"forgetting.contagion": 1}), "no neuron of a trace feeds another"),
        (lambda: ns.run(layered({"forgetting.contagion": 1}, sizes=(2, 4, 2))), "no neuron of this network feeds"),
        (lambda: ns.run(layered({"forgetting.contagion": 1, "forgetting.mode": "independent"})), "contagion needs"),
        (lambda: layered({"forgetting.contagion": -1}), "forgetting.contagion = -1"),
    ],
)
def test_mistakes(mistake, words):
    assert words in refusal_of(mistake)
