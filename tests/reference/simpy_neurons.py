"""A reference in which every neuron really is a SimPy process, which its neighbours and lesions interrupt.

A neuron sleeps until its own life ends, or until the losses below it have used up its resistance at their present
rate. Its own life comes from `twin.Neuron`, and it shares the addresses of its draws with the engine.
"""

import math

import numpy as np
import pandas as pd
import simpy

from tests.reference.twin import Dice, Neuron


class Agent:
    def __init__(self, world, number, unit, row):
        self.world, self.env, self.number = world, world.env, number
        self.own = Neuron(world.scenario, world.dice, unit, row, hardwired=False)
        self.feeders, self.fed = [], []
        self.retained = self.destroyed = False
        self.resistance = math.inf
        self.process = self.env.process(self.live())

    def live(self):
        while True:
            rate = self.world.scenario.forgetting.contagion * np.mean([not one.retained for one in self.feeders] or 0)
            waits = {"forgetting": self.own.lost_at - self.env.now, "contagion": math.inf}
            if rate:
                waits["contagion"] = self.resistance / rate
            cause, since, resistance = min(waits, key=waits.get), self.env.now, self.resistance
            try:
                yield self.env.timeout(waits[cause]) if self.retained else self.env.event()
                self.lose(cause)
            except simpy.Interrupt:
                if self.resistance == resistance:  # else a practice has just drawn a new one
                    self.resistance -= rate * (self.env.now - since)

    def note(self, event, cause=None):
        self.world.log.append((self.env.now, event, self.number, cause))
        self.retained = event != "lost"
        for agent in (self, *self.fed):
            if agent.process is not self.env.active_process:
                agent.process.interrupt()

    def lose(self, cause):
        self.own.lost_at = self.env.now
        self.note("lost", cause)

    def begin_life(self):
        self.resistance = -math.log(self.world.dice.uniform("contagion", self.own.unit, self.own.sessions))
        self.note("reinforced" if self.retained else "learned")

    def practise(self, examples):
        if not self.destroyed:
            self.own.practise(self.env.now, examples)
            if self.own.retained(self.env.now):
                self.begin_life()

    def strike(self, permanent):
        self.destroyed |= permanent
        if self.retained:
            self.lose("lesion")

    def scale_stability(self, factor):
        """What is left of its cumulative hazard carries over."""
        if self.retained:
            own, age = self.own, self.env.now - self.own.last
            left = own.curve(own.lost_at - own.last) / own.curve(age)
            own.stability *= factor
            own.lost_at = own.last + own.age_when_curve_is(left * own.curve(age))
            self.process.interrupt()


class World:
    """One replicate. `fired` has each unit's count of examples, and `feeders` the neurons that feed each neuron."""

    def __init__(self, scenario, replicate, fired, feeders=None):
        self.scenario, self.dice, self.env, self.log = scenario, Dice(scenario.seed, replicate), simpy.Environment(), []
        self.fired, rows = fired, 1 if feeders else scenario.network.neurons
        self.agents = [Agent(self, number, *divmod(number, rows)) for number in range(rows * len(fired))]
        for agent, below in zip(self.agents, feeders or (), strict=False):
            agent.feeders = [self.agents[number] for number in below]
            for feeder in agent.feeders:
                feeder.fed.append(agent)
            agent.own.start_intact()
            agent.begin_life()

    def lesion(self, name, lesion):
        yield self.env.timeout(lesion.time)
        for agent in self.agents:
            draw = self.dice.uniform(f"lesion {name}", agent.own.unit, 0, agent.own.row)
            if draw < lesion.share and (lesion.neurons is None or agent.number in lesion.neurons):
                agent.strike(lesion.permanent)

    def session(self, time):
        yield self.env.timeout(time)
        for agent in self.agents:
            if self.fired[agent.own.unit]:
                agent.practise(self.fired[agent.own.unit])

    def events(self, times):
        """The log up to the last probe, with sessions at these times, in the order of neuron and time."""
        for name, lesion in self.scenario.lesions.items():
            self.env.process(self.lesion(name, lesion))
        for time in times:
            self.env.process(self.session(time))
        self.env.run(until=max(self.scenario.probes.times) + 1e-9)
        log = pd.DataFrame(self.log, columns=["time", "event", "neuron", "cause"])
        return log.sort_values("neuron", kind="stable", ignore_index=True)


def assert_same_events(found, expected):
    found = found.sort_values("neuron", kind="stable", ignore_index=True)
    for column in ("neuron", "event", "cause"):
        assert found[column].astype(object).fillna("").tolist() == expected[column].astype(object).fillna("").tolist()
    np.testing.assert_allclose(found["time"], expected["time"], rtol=2e-5, atol=1e-5)
