"""The live `Simulation`, its neurons, and `replay`."""

import networkx as nx
import numpy as np
import pytest
import simpy
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import neurosim as ns
from tests.support.builders import layered, paths, refusal_of, traces

SURE = {"reinforcement.recruit": 1}
VARIANTS = {
    "spacing": {"forgetting.curve": "power", "forgetting.exponent": 0.8},
    "count": {"reinforcement": {"rule": "count", "boost": 0.3}},
    "recall": {"reinforcement": {"rule": "reset", "practice": "recall"}},
    "poisson": {"schedules.plan": {"kind": "poisson", "rate": 0.7}, "forgetting.hardwired": 0.25},
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("build", "neurons"), [(traces, 15), (layered, 7)])
def test_a_replay_adds_up_to_its_trajectory(build, neurons, variant):
    scenario = build(VARIANTS[variant] | {"probes": {"every": 0.5, "until": 14}, "schedules.other": {"times": [1]}})
    result = ns.run(scenario)
    for replicate, schedule in [(0, "plan"), (13, "plan"), (7, "other")]:
        events = ns.replay(scenario, replicate=replicate, schedule=schedule)
        change = events["event"].map({"learned": 1, "reinforced": 0, "lost": -1})
        totals = [change[events["time"] <= time].sum() for time in result.summary["time"].unique()]
        assert_allclose(totals, paths(result, "retained", schedule)[replicate] * neurons)
        assert events["time"].is_monotonic_increasing and events["time"].max() <= 14
        assert (change.groupby(events["neuron"]).cumsum() == (events["event"] != "lost")).all()


def test_a_network_is_learned_at_time_zero():
    events = ns.replay(layered({"schedules.plan.times": [1]})).query("time == 0")
    assert events["neuron"].tolist() == list(range(7)) and set(events["event"]) == {"learned"}
    assert events["layer"].tolist() == [1, 1, 1, 1, 2, 2, 2]


def test_the_log_follows_the_spacing_rule():
    events = ns.replay(traces({"network.items": 30})).query("event != 'lost'")
    grown = events.groupby("neuron")[["time", "stability"]].diff()[events["event"] == "reinforced"]
    assert len(grown) > 20
    assert_allclose(grown["stability"], 1.5 * grown["time"], rtol=1e-6)
    assert_allclose(events.query("event == 'learned'")["stability"], 4, rtol=1e-6)


@pytest.mark.parametrize("build", [traces, layered])
def test_practice_by_hand_equals_the_same_schedule(build):
    sim = ns.Simulation(build({"schedules.plan.times": [0]}), replicate=3)

    def tutor():
        for gap in (2.5, "3.5 days"):
            yield sim.env.timeout(gap)
            sim.practice()

    sim.env.process(tutor())
    assert_frame_equal(sim.run().events, ns.replay(build({"schedules.plan.times": [0, 2.5, 6]}), replicate=3))


def test_a_probe_sees_a_users_practice_at_its_instant():
    sim = ns.Simulation(traces({"schedules.plan.times": [0], "probes": {"times": [0.3], "metrics": "practices"}}))

    def tutor():
        yield sim.env.timeout(0.1)
        yield sim.env.timeout(0.2)
        yield sim.env.timeout(0)
        sim.practice()

    sim.env.process(tutor())
    assert sim.run().trajectory.to_numpy().tolist() == [[0.3, 2]]


def test_stepping_gives_what_one_run_gives():
    whole, stepped = ns.Simulation(traces()).run(), ns.Simulation(traces())
    assert isinstance(stepped.env, simpy.Environment) and stepped.trajectory.empty
    stepped.env.run(until=2)
    assert (stepped.env.now, len(stepped.trajectory), stepped.measure("practices")) == (2, 3, 2)
    while stepped.env.peek() <= 12:
        stepped.env.step()
    assert_frame_equal(stepped.events, whole.events)
    assert_frame_equal(stepped.trajectory, whole.trajectory)


def test_the_clock_goes_on_past_the_last_probe():
    sim = ns.Simulation(traces()).run(until="10 years")
    assert sim.env.now == 3652.5 and sim.measure("retained") == 0
    assert sim.events.groupby("neuron")["event"].last().eq("lost").all()


def test_a_neuron_shows_its_state():
    sim = ns.Simulation(traces(SURE | {"schedules.plan.times": [1, 1.001]}))
    neuron = sim.neurons[7]
    assert (neuron.retained, neuron.firings, neuron.last_reinforced, neuron.vertex) == (False, 0, None, 1)
    sim.run(until=1.001)
    assert (neuron.retained, neuron.firings, neuron.last_reinforced) == (True, 2, 1.001)
    assert neuron.stability == pytest.approx(4.0015)
    sim.run(until=9)
    assert np.mean([neuron.retained for neuron in sim.neurons]) == pytest.approx(sim.measure("retained"))


def test_a_lost_neuron_is_not_reinforced_by_recall():
    changes = {"reinforcement": {"rule": "reset", "practice": "recall"}, "schedules.plan.times": [0, 3]}
    states = {(n.retained, n.firings, n.last_reinforced) for n in ns.Simulation(traces(changes)).run(until=3).neurons}
    assert states == {(True, 2, 3), (False, 1, 0)}


def test_practice_takes_named_items():
    sim = ns.Simulation(traces(SURE | {"network.items": ["cat", "dog", "eel"], "schedules.plan.times": [50]}))
    sim.practice("dog")
    assert set(sim.events["item"]) == {"dog"}
    assert [neuron.retained for neuron in sim.neurons] == [False] * 5 + [True] * 5 + [False] * 5
    assert sim.graph.nodes["dog"]["neurons"] == sim.neurons[5:10]


def test_a_process_can_wait_for_a_loss():
    sim, woken = ns.Simulation(traces(SURE | {"schedules.plan.times": [0], "probes.times": [100]})), []

    def guardian(neuron):
        for _ in range(3):
            yield neuron.lost
            woken.append((sim.env.now, neuron.retained))
            sim.practice(neuron.vertex)

    sim.env.process(guardian(sim.neurons[0]))
    losses = sim.run().events.query("neuron == 0 and event == 'lost'")["time"]
    assert len(woken) == 3 and woken == [(time, False) for time in losses[:3]]


def test_the_graph_holds_the_neurons():
    sim = ns.Simulation(layered())
    assert [len(sim.graph.nodes[vertex]["neurons"]) for vertex in nx.topological_sort(sim.graph)] == [0, 4, 3, 0]
    assert ns.Simulation(layered()).neurons[0] is not sim.neurons[0]


def test_an_error_in_a_users_process_arrives_as_it_was_raised():
    sim = ns.Simulation(traces())

    def mistaken():
        yield sim.env.timeout(1)
        sim.practice("cat")

    sim.env.process(mistaken())
    assert "there is no item 'cat'" in refusal_of(sim.run)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: ns.Simulation(traces()).env.timeout(float("nan")), "delay = nan"),
        (lambda: ns.Simulation(traces()).env.timeout(-1), "delay = -1"),
        (lambda: ns.Simulation(traces()).run(5).run(3), "already at 5"),
        (lambda: ns.Simulation(traces()).measure("recal"), "Did you mean 'recall'"),
        (lambda: ns.Simulation("ebbinghaus").practice(), "reinforcement.gain is missing"),
        (lambda: ns.Simulation(traces({"forgetting.mode": "independent"})).neurons[0].lost, "bernoulli"),
        (lambda: ns.replay(traces({"forgetting.mode": "independent"})), "bernoulli"),
        (lambda: ns.replay(traces({"seed": None})), "seed is missing"),
        (lambda: ns.replay(traces(), replicate=-1), "replicate = -1"),
        (lambda: ns.replay(traces(), schedule="plam"), "Did you mean 'plan'"),
        (lambda: ns.replay(traces(), schedule=["plan"]), "schedule = ['plan']"),
    ],
)
def test_mistakes(mistake, words):
    assert words in refusal_of(mistake)
