"""What a network with weights computes once neurons are lost."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from neurosim.compiled.draws import exponentials, normals, stream
from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import Array, padded
from neurosim.engine.model import Level, Memory, Scores
from neurosim.engine.networks.across_replicates import forward_abreast
from neurosim.engine.networks.forward import forward, units_of
from neurosim.engine.networks.scoring import SCORED, score
from neurosim.engine.networks.shallow import shallow_outputs
from neurosim.engine.networks.task_model import TaskModel
from neurosim.engine.neurons.exact import ExactRetention
from neurosim.laws.activations import fires

if TYPE_CHECKING:
    from neurosim.engine.networks.weighted import WeightedModel

_PRODUCTS_IN_AN_EVENT = 2 * 10**10  # a fraction of a second, so that Ctrl-C is heard
_LONGEST_WINDOW = 512
OUTPUT_BYTES = 2**22


@kernel
def _share_surviving(survivals: Array, members: Array, bounds: Array, tally: Array, out: Array) -> None:
    for replicate in range(out.shape[0]):
        for group in range(out.shape[2]):
            tally[:] = 0
            for neuron in members[bounds[group] : bounds[group + 1]]:
                tally[np.uintp(survivals[replicate, np.uintp(neuron)])] += 1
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

    def __init__(self, model: TaskModel, replicates: range) -> None:
        self.model, dynamics = model, model.dynamics
        self.replicates = np.arange(replicates.start, replicates.stop)[:, None]
        self.population = dynamics.population(replicates, intact=True)
        self.practices = np.zeros((len(replicates), len(model.items)))
        if model.compensates or dynamics.mode == "deterministic":
            self.exact = ExactRetention(dynamics.law, dynamics.initial, intact=True)
        self.only_losses = dynamics.mode == "bernoulli" and not (model.noise or model.compensates)

    def practise(self, now: Array | int, items: Array) -> None:
        relearns = self.population.law.relearns
        fired = self.model.firing_pattern(items) if relearns else self.fired_as_it_stands(now, items)
        self.population.practise(now, fired)
        if self.exact:
            self.exact.practise(now, fired)
        self.practices += items

    def read(self, probes: Array, scores: Scores) -> None:
        presence = self.presence(probes)
        for (level, metric), out in scores.items():
            if metric == "retained":
                self.read_retained(presence, level, out)
            elif metric == "firings":
                out[...] = self.group_means(self.population.unpadded(self.population.state.firings)[0], level)
            elif metric == "practices":
                out[...] = (self.practices if level == "item" else self.practices.mean(1, keepdims=True))[:, None]
        if scored := {key: out for key, out in scores.items() if key[1] in SCORED}:
            self.read_outputs(presence, probes, scored)

    def presence(self, probes: Array) -> Array:
        """How much there is of each neuron, as [replicate, neuron]: the number of probes that it survives, or its p."""
        if self.exact and self.model.dynamics.mode == "deterministic":
            return self.exact.at(probes[0]) + np.zeros(self.population.shape)
        return self.population.survivals(probes)

    def read_retained(self, presence: Array, level: Level, out: Array) -> None:
        if self.model.dynamics.mode == "deterministic":
            out[...] = self.group_means(presence, level)
        else:
            _share_surviving(presence, *self.model.members(level), np.empty(out.shape[1] + 1, np.intp), out)

    def group_means(self, values: Array, level: Level) -> Array:
        """From [replicate, neuron] to [replicate, 1, group]."""
        members, bounds = self.model.members(level)
        _group_means(values, members, bounds, means := np.empty((len(values), 1, len(bounds) - 1)))
        return means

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
    def read_outputs(self, presence: Array, probes: Array, scores: Scores) -> None:
        """Fill the scores that need the forward pass."""


class WeightedMemory(TaskMemory):
    model: "WeightedModel"

    def window(self) -> int:
        return self.affordable_probes(self.model.block_size) if self.only_losses else 1

    def affordable_probes(self, replicates: int = 1) -> int:
        return max(1, min(_LONGEST_WINDOW, _PRODUCTS_IN_AN_EVENT // (self.model.products * replicates)))

    def fired_as_it_stands(self, now: Array | int, items: Array) -> Array:
        model = self.model
        survivals = self.population.retained(now)[0].astype(np.int32)
        fired = survivals * model.firing_pattern(items).astype(np.int32)  # right for intact inputs and weights
        if changing := [index for index in model.neuron_stages if model.learns or index in model.changing]:
            shown, wanted = self.shown(items), units_of(model.circuit, changing)
            for rows, values in self.passes(survivals, 1, now, wanted):
                first = 0
                for index in changing:
                    stage = model.network.stages[index]
                    firing = fires(
                        stage.activation, values[:, 0, first : (first := first + stage.size), : shown.shape[1]]
                    )
                    fired[rows, model.units[index]] = np.einsum("rne,re->rn", firing, shown[rows], dtype=np.int32)
        return np.asarray(fired)

    def read_outputs(self, presence: Array, probes: Array, scores: Scores) -> None:
        model, metrics = self.model, {metric for _, metric in scores}
        signals = model.signals if any(level == "layer" for level, _ in scores) else []
        wanted = np.vstack([model.output_units, *(units for units, _ in signals)]) if signals else model.output_units
        whole = model.bounds[[0, -1]]
        for rows, values in self.passes(presence, len(probes), probes[0], wanted):
            self.score_outputs(values, rows, scores)
            first_row = len(model.output_units)
            for layer, (units, intact) in enumerate(signals):
                for metric, figures in score(values, first_row, intact, whole, metrics - {"recall"}).items():
                    scores["layer", metric][rows, :, layer] = figures[..., 0]
                first_row += len(units)

    def passes(self, presence: Array, probes: int, now: Array | int, wanted: Array) -> Iterator[tuple[slice, Array]]:
        """The forward pass, for as many replicates at a time as keep its values in the cache."""
        model, circuit, biases = self.model, self.model.circuit, self._biases(now)
        examples = len(model.values[0])
        step = max(1, OUTPUT_BYTES // (probes * len(wanted) * padded(examples, 16) * circuit.intact.itemsize))
        step = padded(step, 64) if model.abreast else step
        for first in range(0, len(presence), step):
            rows = slice(first, first + step)
            bias = None if biases is None else biases[rows]
            if model.shares and wanted is model.output_units:
                values = shallow_outputs(model.shares, presence[rows], probes)
                if bias is not None:
                    values += (bias - model.network.stages[-1].b)[:, None, :, None]
                yield rows, values
            elif model.abreast:
                yield rows, forward_abreast(circuit, examples, presence[rows], probes, bias, wanted)
            else:
                yield rows, forward(circuit, presence[rows], probes, bias, wanted)

    def _biases(self, now: Array | int) -> Array | None:
        """Each replicate's own biases, if it has any, from the first unit on whose inputs can change."""
        model, stages = self.model, self.model.network.stages
        if not (model.noise or model.compensates):
            return None
        first = min(model.units[index].start for index in model.changing)
        bias = np.repeat(model.circuit.bias[:, first:], len(self.replicates), axis=0)
        if model.compensates:
            # A mask is on while its draw is below the factor, and the draw lasts as long as the neurons' losses do.
            key, when = stream(model.dynamics.seed, "bias"), now if self.population.independent else 0
            draws = exponentials(key, self.replicates, first + np.arange(bias.shape[1]), when)
            bias *= np.exp(-draws) <= self.compensation(now)[:, first:]
        if model.noise:
            # Noise on a neuron's output reaches the stages above as a shift of their biases.
            noise = self.noise(now)
            for index in model.changing:
                own = bias[:, model.units[index].start - first : model.units[index].stop - first]
                for source, weights in stages[index].blocks(stages):
                    if stages[source].forgets:
                        own += noise[:, model.units[source]] @ weights
        return bias

    def compensation(self, now: Array | int) -> Array:
        """The signal left below each unit, as [replicate, unit]: the product of the lower layers' mean retention."""
        assert self.exact
        model = self.model
        powers = [2 if {"a", "w"} <= decays else 1 for decays in model.decays]
        kept = np.cumprod(self.group_means(self.exact.at(now), "layer")[:, 0] ** powers, axis=1)
        factors = np.ones((len(kept), model.circuit.bias.shape[1]))
        for stage, own in zip(model.network.stages, model.units, strict=True):
            if below := stage.layer - stage.forgets:
                factors[:, own] = kept[:, below - 1, None]
        return factors
