"""Random graphs, and a literal forward pass over their vertices, for every mode."""

import math

import networkx as nx
import numpy as np

from tests.reference.exact_answers import ACTIVATIONS, MIDPOINTS, scores, spacing_retention
from tests.reference.twin import Dice, Neuron, tick


def random_graph(rng, hidden, activations=("relu", "tanh", "sigmoid", "softplus")):
    """`hidden` vertices, each a shallow network, a dense layer or a read-out, on any of those before it."""
    graph = nx.DiGraph()
    for source in range(rng.integers(1, 3) if hidden > 1 else 1):
        graph.add_node(f"x{source}", size=int(rng.integers(1, 4)))
    for number in range(hidden + 1):
        inputs = [vertex for vertex in graph if not graph.succ[vertex] and (number == hidden or rng.random() < 0.7)]
        inputs += [vertex for vertex in graph if vertex not in inputs and hidden > 1 and rng.random() < 0.3]
        inputs = rng.permutation(inputs or list(graph)[-1:]).tolist()
        width, units = sum(graph.nodes[vertex]["size"] for vertex in inputs), int(rng.integers(2, 10))
        units = min(units, 3) if number == hidden else units
        data = {"w": rng.normal(size=(width, units)) / width**0.5, "b": rng.normal(0.2, 0.4, units), "size": units}
        if number == 0 or (number < hidden and rng.random() < 0.85):
            data["activation"] = str(rng.choice(activations))
            if hidden > 1 and rng.random() < 0.5:
                data |= {"a": rng.normal(size=(units, 2)), "size": 2}
        graph.add_node(f"v{number}", inputs=inputs, **data)
        graph.add_edges_from((vertex, f"v{number}") for vertex in inputs)
    return graph


class GraphTwin:
    """One replicate of a scenario on `graph`, under `spacing`, with a schedule named "plan"."""

    def __init__(self, scenario, graph, replicate):
        self.scenario, self.graph, self.dice = scenario, graph, Dice(scenario.seed, replicate)
        self.forgetting, self.layer = scenario.forgetting, {}
        for vertex, data in graph.nodes.items():
            self.layer[vertex] = max(map(self.layer.get, graph.pred[vertex]), default=0) + ("activation" in data)
        self.firing = [vertex for vertex in sorted(graph, key=self.layer.get) if "activation" in graph.nodes[vertex]]
        self.owners = np.array([vertex for vertex in self.firing for _ in graph.nodes[vertex]["b"]])
        self.layers = np.array([self.layer[vertex] for vertex in self.owners])
        self.neurons = [Neuron(scenario, self.dice, unit, 0, False) for unit in range(len(self.owners))]
        for neuron in self.neurons:
            neuron.start_intact()
        self.sessions = [[] for _ in self.neurons]
        # The address of a bias mask: the neurons come first, and then all other units in the order of evaluation.
        self.first_unit, count = {}, len(self.neurons)
        for stage in scenario.network.stages:
            self.first_unit.setdefault(stage.vertex, np.argmax(self.owners == stage.vertex) if stage.forgets else count)
            count += 0 if stage.forgets else stage.size

    def retention(self, now):
        keys = self.forgetting.stability, None, self.scenario.reinforcement.gain
        return np.array([spacing_retention(now, own, *keys, intact=True) for own in self.sessions])

    def presence(self, now):
        if self.forgetting.mode == "deterministic":
            return self.retention(now)
        return np.array([neuron.retained(now) for neuron in self.neurons], float)

    def bias(self, vertex, now):
        b, forgetting = self.graph.nodes[vertex]["b"], self.forgetting
        if now is None or not forgetting.compensate_bias:
            return b
        p, below = self.retention(now), range(1, self.layer[vertex] + (vertex not in self.firing))
        factor = math.prod(p[self.layers == layer].mean() for layer in below)
        if forgetting.mode == "deterministic":
            return b * factor ** (1 + ({"a", "w"} <= set(forgetting.decays)))
        when, first = tick(now) * (forgetting.mode == "independent"), int(self.first_unit[vertex])
        return b * [self.dice.uniform("bias", first + unit, when) <= factor for unit in range(len(b))]

    def forward(self, now=None):
        """What each vertex gives, and who fires as [example, neuron]. Without a time, the network is intact."""
        kept, noise = np.ones(len(self.neurons)), np.zeros(len(self.neurons))
        if now is not None:
            kept = self.presence(now)
            noise += [self.forgetting.noise * self.dice.normal("noise", unit, tick(now)) for unit in range(len(kept))]
        given, sent, fired, columns = {}, {}, {}, iter(self.scenario.task.x.T)
        for vertex, data in self.graph.nodes.items():
            if "w" not in data:
                given[vertex] = sent[vertex] = np.column_stack([next(columns) for _ in range(data["size"])])
                continue
            drive, bias = np.hstack([sent[source] for source in data["inputs"]]) @ data["w"], self.bias(vertex, now)
            if "activation" not in data:
                given[vertex] = sent[vertex] = drive + bias
                continue
            own = self.owners == vertex
            a, w, b = (kept[own] if name in self.forgetting.decays else 1 for name in "awb")
            given[vertex] = a * ACTIVATIONS[data["activation"]](w * drive + b * bias)
            fired[vertex] = given[vertex] > MIDPOINTS[data["activation"]]
            sent[vertex] = given[vertex] + noise[own] * (a if self.forgetting.mode == "deterministic" else 1)
            if "a" in data:
                given[vertex] = sent[vertex] = sent[vertex] @ data["a"]
        return given, np.hstack([fired[vertex] for vertex in self.firing])

    def run(self):
        """Rows of metrics at each probe: for the whole network, for each layer and for each item."""
        plan, items, sink = self.scenario.schedules["plan"], np.array(self.scenario.task.item), list(self.graph)[-1]
        (intact, pattern), rows = self.forward(), {"all": [], "layer": [], "item": []}
        for now, is_probe in sorted(
            [(at, False) for at in plan.times] + [(at, True) for at in self.scenario.probes.times]
        ):
            (values, as_it_stands), kept = self.forward(now), self.presence(now)
            if not is_probe:
                fired = pattern if self.scenario.reinforcement.practice == "study" else as_it_stands
                for unit, examples in enumerate(fired[np.isin(items, plan.items)].sum(0)):
                    if examples:
                        self.neurons[unit].practise(now, int(examples))
                        self.sessions[unit].append(now)
                continue
            groups = [("all", np.ones(len(kept), bool), values[sink], intact[sink])]
            for layer in np.unique(self.layers):
                signals = (np.hstack([of[v] for v in self.firing if self.layer[v] == layer]) for of in (values, intact))
                groups.append(("layer", self.layers == layer, *signals))
            for own in (items == item for item in dict.fromkeys(items)):
                groups.append(("item", pattern[own].any(0), values[sink][own], intact[sink][own]))
            for level, members, outputs, targets in groups:
                found = {"retained": kept, "firings": np.array([neuron.firings for neuron in self.neurons])}
                means = {name: each[members].mean() if members.any() else np.nan for name, each in found.items()}
                rows[level].append(scores(outputs, targets) | means)
        return rows
