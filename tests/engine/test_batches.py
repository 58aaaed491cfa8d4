"""Batch processes, and acting on the neurons of a live run."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import neurosim as ns
from neurosim.engine.plan import make_plan
from neurosim.engine.simulate import simulate
from tests.reference.simpy_neurons import World, assert_same_events
from tests.support.builders import WEIBULL, assert_mean, layered, paths, refusal_of, traces

POWER = {"forgetting.curve": "power", "forgetting.exponent": 0.8}


def as_batch(process):
    return {"schedules.plan": ns.Process(process=process, batch=True)}


def at_one(action):
    """A batch process that studies everything at 0, and acts at 1."""

    def process(batch):
        batch.practice()
        yield batch.env.timeout(1)
        action(batch)

    return as_batch(process)


@pytest.mark.parametrize(
    "build",
    [
        traces,
        layered,
        lambda: traces({"forgetting.mode": "deterministic"}),
        lambda: layered({"learning": {"steps": 1, "rate": 0.1}, "task.y": [0, 1] * 3, "forgetting.contagion": 1}),
    ],
)
def test_a_batch_gives_what_each_learner_gives(build):
    def each(learner):
        while True:
            recall = learner.measure_items("recall")
            learner.practice(recall.index[recall < 0.9])
            yield learner.env.timeout(2)

    def together(batch):
        while True:
            batch.practice(batch.measure_items("recall") < 0.9)
            yield batch.env.timeout(2)

    scenario = build().replace({"replicates": 8})
    by_learner, by_batch = scenario.replace({"schedules.plan": {"process": each}}), scenario.replace(as_batch(together))
    assert_frame_equal(ns.run(by_batch).trajectories, ns.run(by_learner).trajectories, rtol=1e-12)


def test_a_storm_follows_its_closed_form_in_any_block():
    def storm(batch):
        for _ in range(2):
            batch.lesion(batch.retained & (batch.uniform(15) < 0.2))

    scenario = traces(at_one(storm) | {"replicates": 2000, "reinforcement.recruit": 1})
    retained, p = paths(ns.run(scenario), "retained"), np.exp(-np.array([0, 1, 2, 5, 12]) / 4) * [1, *[0.64] * 4]
    assert_mean(retained, p, p * (1 - p) / 15)
    assert_array_equal(simulate(make_plan(scenario, 1), "plan", range(7, 9))["all", "retained"][..., 0], retained[7:9])


@pytest.mark.parametrize(
    ("law", "hazard"),
    [({}, lambda ratio: ratio), (POWER, lambda ratio: 0.8 * np.log1p(ratio)), (WEIBULL, lambda ratio: ratio**0.6)],
)
def test_a_new_stability_changes_the_hazard_from_then_on(law, hazard):
    changes = law | {"replicates": 2000, "reinforcement.recruit": 1, "probes.times": [1, 2, 5, 12]}
    result = ns.run(traces(changes | at_one(lambda batch: batch.scale_stability(3))))
    p = np.exp(-hazard(1 / 4) - hazard(np.array([1, 2, 5, 12]) / 12) + hazard(1 / 12))
    assert_mean(paths(result, "retained"), p, p * (1 - p) / 15)


def test_a_batch_agrees_with_a_process_for_each_neuron():
    factors, struck = np.array([0.5, 1, 3, 2, 1, 0.3, 4]), np.arange(7) == 2

    def act(batch):
        yield batch.env.timeout(1)
        batch.scale_stability(factors)
        batch.lesion(struck)
        yield batch.env.timeout(2)
        batch.practice()

    def act_on_agents(world):
        yield world.env.timeout(1)
        for agent, factor in zip(world.agents, factors, strict=True):
            agent.scale_stability(factor)
        world.agents[2].strike(permanent=True)

    scenario = layered(POWER | as_batch(act) | {"forgetting.contagion": 0.4, "probes.events": True})
    fired = (np.hstack(scenario.network.values(scenario.task.x)[1:-1]) > 0).sum(0).tolist()
    for replicate, events in ns.run(scenario).events.groupby("replicate"):
        world = World(scenario, replicate, fired, [()] * 4 + [range(4)] * 3)
        world.env.process(act_on_agents(world))
        assert_same_events(events, world.events([3]))


def test_a_live_neuron_does_what_a_batch_does():
    def act(batch):
        batch.lesion(np.arange(15) == 3, permanent=False)
        batch.scale_stability(np.where(np.arange(15) == 6, 2.5, 1))

    sure = {"reinforcement.recruit": 1, "forgetting.stability": 8}
    sim, woken = ns.Simulation(traces(sure | {"schedules.plan.times": [0]})).run(until=1), []
    sim.neurons[3].lost.callbacks.append(lambda _: woken.append(sim.env.now))
    sim.neurons[6].lost.callbacks.append(lambda _: woken.append(sim.env.now))
    sim.neurons[3].lesion(permanent=False)
    sim.neurons[6].stability = "20 days"
    assert (sim.neurons[3].retained, sim.neurons[6].stability) == (False, pytest.approx(20))
    assert_frame_equal(sim.run().events, ns.replay(traces(sure | at_one(act))))
    assert woken == sim.run(until=1e3).events.query("neuron in (3, 6) and event == 'lost'")["time"].tolist()


def test_a_hardwired_neuron_can_be_made_to_forget():
    sim = ns.Simulation(layered({"forgetting.hardwired": 1, "schedules.plan.times": [0]})).run(until=1)
    sim.neurons[0].stability = 0.1
    assert sim.run().events.query("event == 'lost'")[["neuron", "cause"]].to_numpy().tolist() == [[0, "forgetting"]]


@pytest.mark.parametrize(
    ("changes", "name", "value", "words"),
    [
        ({}, "retained", False, "Neuron.retained cannot be set"),
        ({}, "stabilty", 3, "Neuron.stabilty cannot be set"),
        ({}, "layer", 2, "Neuron.layer cannot be set"),
        ({}, "stability", -1, "Neuron.stability = -1"),
        ({"lesions.a.time": 0}, "stability", 3, "is not retained"),
        ({"forgetting.mode": "deterministic"}, "stability", 3, "Neuron.stability needs losses that last"),
        ({"reinforcement": {"rule": "count", "boost": 1}}, "stability", 3, "keeps each stability fixed"),
    ],
)
def test_a_write_that_cannot_take_effect(changes, name, value, words):
    assert words in refusal_of(setattr, ns.Simulation(layered(changes)).run(until=0).neurons[0], name, value)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda batch: batch.lesion(np.ones((3, 14), bool)), "shape (3, 14), and this batch is (3, 15)"),
        (lambda batch: batch.lesion(batch.uniform(15)), "mask holds float64"),
        (lambda batch: batch.practice(batch.measure("recall") < 1), "`mask[:, None]` for a value by replicate"),
        (lambda batch: batch.scale_stability(0), "should all be above 0"),
        (lambda batch: batch.scale_stability(np.nan), "should all be above 0"),
        (lambda batch: batch.uniform((3, 15)), "should be a whole number"),
        (lambda batch: setattr(batch, "retained", 0), "batch.retained cannot be set"),
        (lambda batch: batch.retained.fill(0), "read-only"),
        (lambda batch: 1 / 0, "raised ZeroDivisionError('division by zero'), at time 1 in replicates 0 to 2"),
    ],
)
def test_mistakes(action, words):
    message = refusal_of(ns.run, traces(at_one(action) | {"replicates": 3}))
    assert words in message and "schedules.plan.process" in message
