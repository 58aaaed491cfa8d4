"""A network in which every synapse is a SimPy process. It shares with the engine only the addresses of the draws."""

import math

import numpy as np
import simpy

from tests.reference.exact_answers import ACTIVATIONS, MIDPOINTS, scores
from tests.reference.twin import Dice


class Synapse:
    """Under the exponential curve and `spacing`."""

    def __init__(self, twin, number, neuron):
        self.twin, self.number, self.neuron = twin, number, neuron
        self.retained, self.sessions, self.last = True, 1, 0.0
        self.stability = twin.scenario.forgetting.stability
        group, word = divmod(twin.dice.replicate, 4)
        self.process = twin.env.process(self.live(Dice(twin.dice.seed, group).uniform("first life", number, 0, word)))

    def live(self, level):
        try:
            yield self.twin.env.timeout(-self.stability * math.log(level))
        except simpy.Interrupt:
            return
        self.retained = False
        self.twin.losses.append((self.twin.env.now, self.number))

    def reinforce(self):
        env, rules = self.twin.env, self.twin.scenario.reinforcement
        if not self.retained and rules.practice == "recall":
            return
        level = self.twin.dice.uniform("life", self.number, self.sessions)
        if self.retained:
            self.process.interrupt()
            self.stability += rules.gain * (env.now - self.last)
        else:
            level, self.stability = level / rules.recruit, self.twin.scenario.forgetting.stability
        self.retained, self.sessions, self.last = level < 1, self.sessions + 1, env.now
        if self.retained:
            self.process = env.process(self.live(level))


class SynapseTwin:
    """One replicate of a scenario whose schedule is named "plan"."""

    def __init__(self, scenario, replicate):
        self.scenario, self.stages, self.dice = scenario, scenario.network.stages, Dice(scenario.seed, replicate)
        self.env, self.losses, self.rows, self.synapses = simpy.Environment(), [], [], {}
        for source, below in enumerate(self.stages):
            for target, above in enumerate(self.stages):
                for unit in range(above.size if below.forgets and source in above.sources else 0):
                    for neuron in range(below.size):
                        synapse = Synapse(self, len(self.synapses), (source, neuron))
                        self.synapses[source, neuron, target, unit] = synapse

    def forward(self, intact=False):
        values, columns = [], iter(self.scenario.task.x.T)
        for target, stage in enumerate(self.stages):
            if not stage.sources:
                values.append(np.column_stack([next(columns) for _ in range(stage.size)]))
                continue
            inputs = [(source, k) for source in stage.sources for k in range(self.stages[source].size)]
            w = stage.w.copy()
            for row, unit in np.ndindex(w.shape):
                synapse = self.synapses.get((*inputs[row], target, unit))
                w[row, unit] *= intact or synapse is None or synapse.retained
            z = np.hstack([values[source] for source in stage.sources]) @ w + stage.b
            values.append(ACTIVATIONS[self.activation(target)](z) if stage.forgets else z)
        return values

    def activation(self, stage):
        return self.scenario.network.graph.nodes[self.stages[stage].vertex]["activation"]

    def session(self, time):
        yield self.env.timeout(time)
        values = self.forward(intact=self.scenario.reinforcement.practice == "study")
        shown = np.isin(self.scenario.task.item, self.scenario.schedules["plan"].items)
        for synapse in self.synapses.values():
            stage, neuron = synapse.neuron
            if (values[stage][shown, neuron] > MIDPOINTS[self.activation(stage)]).any():
                synapse.reinforce()

    def probe(self, time):
        yield self.env.timeout(time)
        retained = np.mean([synapse.retained for synapse in self.synapses.values()])
        self.rows.append(scores(self.forward()[-1], self.forward(intact=True)[-1]) | {"retained": retained})

    def run(self):
        for time in self.scenario.schedules["plan"].times:
            self.env.process(self.session(time))
        self.env.run(self.env.all_of([self.env.process(self.probe(time)) for time in self.scenario.probes.times]))
        return self
