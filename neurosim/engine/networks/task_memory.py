"""The state of any network that is probed on a task, and the metrics that need no forward pass."""

from abc import abstractmethod

import numpy as np

from neurosim.compiled.draws import normals, stream
from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import Array
from neurosim.engine.model import Level, Memory, Scores
from neurosim.engine.networks.scoring import SCORED, score
from neurosim.engine.networks.task_model import TaskModel
from neurosim.engine.neurons.exact import ExactRetention
from neurosim.laws.law import RECALL, curve_factors


@kernel
def _share_surviving(probes_alive: Array, members: Array, bounds: Array, tally: Array, out: Array) -> None:
    for replicate in range(out.shape[0]):
        for group in range(out.shape[2]):
            tally[:] = 0
            for neuron in members[bounds[group] : bounds[group + 1]]:
                tally[np.uintp(probes_alive[replicate, np.uintp(neuron)])] += 1
            alive = size = bounds[group + 1] - bounds[group]
            for probe in range(out.shape[1]):
                alive -= tally[probe]
                out[replicate, probe, group] = alive / size


@kernel
def _group_means(values: Array, members: Array, bounds: Array, out: Array) -> None:
    """An item on which no neuron fires has no mean, and gets NaN."""
    for replicate in range(len(out)):
        for group in range(out.shape[2]):
            total = 0.0
            for neuron in members[bounds[group] : bounds[group + 1]]:
                total += values[replicate, np.uintp(neuron)]
            out[replicate, 0, group] = total / (bounds[group + 1] - bounds[group])


class TaskMemory(Memory):
    """All but the forward pass."""

    model: TaskModel

    def __init__(self, model: TaskModel, replicates: range) -> None:
        self.model, dynamics = model, model.dynamics
        self.replicates = dynamics.addresses(replicates)[:, None]
        self.population = dynamics.population(replicates, intact=True)
        self.practices = np.zeros((len(replicates), len(model.items)))
        if model.compensates or dynamics.scales:
            initial = self.population.initial[0] + np.zeros(
                (len(replicates) if dynamics.draws or dynamics.stack else 1, sum(model.layers))
            )
            self.exact = ExactRetention(self.population.law, initial, intact=True)
        self.only_losses = dynamics.losses_last and not (model.noise or model.compensates)

    def practise(self, now: Array | int, items: Array, practice: int) -> None:
        fired = self.fired_as_it_stands(now, items) if practice == RECALL else self.model.firing_pattern(items)
        self.population.practise(now, fired, practice)
        if self.exact:
            self.exact.practise(now, fired, practice)
        self.practices += items

    def read(self, probes: Array, scores: Scores) -> None:
        masks = self.masks(probes)
        for (level, metric), out in scores.items():
            if metric == "retained":
                self.read_retained(masks, level, out)
            elif metric == "firings":
                out[...] = self.group_means(self.population.unpadded(self.population.state.firings)[0], level)
            elif metric == "practices":
                out[...] = (self.practices if level == "item" else self.practices.mean(1, keepdims=True))[:, None]
        if scored := {key: out for key, out in scores.items() if key[1] in SCORED}:
            self.read_outputs(masks, probes, scored)

    def outputs(self, now: int) -> Array:
        probes, model = np.array([now]), self.model
        found = self.output_values(self.masks(probes), probes)[..., : len(model.score_order)]
        return np.asarray(found.mT[:, np.argsort(model.score_order)])

    @abstractmethod
    def output_values(self, masks: Array, probes: Array) -> Array:
        """At one probe, as [replicate, output, example], in the order in which they are scored."""

    def masks(self, probes: Array) -> Array:
        """How much there is of each neuron, as [replicate, neuron]: the number of probes that it survives, or its p."""
        if self.exact and self.model.dynamics.scales:
            return self.exact.at(probes[0]) + np.zeros(self.population.shape)
        return self.population.survivals(probes)

    def read_retained(self, masks: Array, level: Level, out: Array) -> None:
        if self.model.dynamics.scales:
            out[...] = self.group_means(masks, level)
        else:
            _share_surviving(masks, *self.model.members(level), np.empty(out.shape[1] + 1, np.intp), out)

    def group_means(self, values: Array, level: Level) -> Array:
        """From [replicate, neuron] to [replicate, 1, group]."""
        members, bounds = self.model.members(level)
        _group_means(values, members, bounds, means := np.empty((len(values), 1, len(bounds) - 1)))
        return means

    def scaling(self, retention: Array, now: Array | int) -> list[Array]:
        """Deterministic mode: the factors of each neuron's a, w and b, and by how much its bias is lowered."""
        assert self.exact
        model, exact = self.model, self.exact
        found = {
            name: np.where(np.repeat([name in own for own in model.decays], model.layers), retention, 1)
            for name in "awb"
        }
        for name, curve in model.curves.items():
            age, stability = now - exact.clock[..., 0], exact.mean_stability()
            found[name][...] = curve_factors(curve, self.population.law, retention, age, stability)
        return [*found.values(), model.bias_drop * (1 - retention)]

    def noise(self, now: Array | int) -> Array:
        """The δ of Eq. 124, as [replicate, neuron]."""
        model = self.model
        draws = normals(stream(model.dynamics.seed, "noise"), self.replicates, np.arange(sum(model.layers)), now)
        return np.asarray(model.noise * draws.astype(model.targets.values.dtype, copy=False))

    def shown(self, items: Array) -> Array:
        """Which examples a practice presents, as [replicate, example]."""
        return np.repeat(np.broadcast_to(items, self.practices.shape), np.diff(self.model.bounds), axis=1)

    def score_outputs(self, outputs: Array, rows: slice, scores: Scores) -> None:
        """Fill these replicates' scores, but for those of layers. `outputs` is as `score` takes it."""
        model, metrics = self.model, {metric for _, metric in scores}
        for level in {level for level, _ in scores} - {"layer"}:
            bounds = model.score_bounds if level == "item" else model.score_bounds[[0, -1]]
            for metric, figures in score(outputs, 0, model.targets, bounds, metrics).items():
                scores[level, metric][rows] = figures

    @abstractmethod
    def fired_as_it_stands(self, now: Array | int, items: Array) -> Array:
        """On how many examples of the flagged items each neuron fires, as [replicate, neuron]."""

    @abstractmethod
    def read_outputs(self, masks: Array, probes: Array, scores: Scores) -> None:
        """Fill the scores that need the forward pass."""
