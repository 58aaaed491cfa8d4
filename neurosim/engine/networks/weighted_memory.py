"""What a network with weights computes once neurons are lost."""

from collections.abc import Iterator

import numpy as np

from neurosim.compiled.draws import exponentials, stream
from neurosim.compiled.vectors import Array, padded
from neurosim.engine.model import Memory, Scores
from neurosim.engine.networks.across_replicates import forward_across_replicates
from neurosim.engine.networks.forward import forward, units_of
from neurosim.engine.networks.scoring import score
from neurosim.engine.networks.shallow import shallow_outputs, shallow_scores
from neurosim.engine.networks.task_memory import TaskMemory
from neurosim.engine.networks.weighted import WeightedModel
from neurosim.laws.activations import fires

_PRODUCTS_IN_AN_EVENT = 2 * 10**10  # a fraction of a second, so that Ctrl-C is heard
_LONGEST_WINDOW = 512
OUTPUT_BYTES = 2**22


class MaskedModel(WeightedModel):
    """Each neuron is whole or silent."""

    def start(self, replicates: range) -> Memory:
        return WeightedMemory(self, replicates)


class WeightedMemory(TaskMemory):
    model: WeightedModel

    def window(self) -> int:
        return self.affordable_probes(self.model.block_size) if self.only_losses else 1

    def affordable_probes(self, replicates: int = 1) -> int:
        return max(1, min(_LONGEST_WINDOW, _PRODUCTS_IN_AN_EVENT // (self.model.products * replicates)))

    def fired_as_it_stands(self, now: Array | int, items: Array) -> Array:
        model = self.model
        retained = self.population.retained(now)[0].astype(np.int32)
        intact = np.dot(items.astype(np.float64), model.firings_by_item)  # right for intact inputs and weights
        fired = np.broadcast_to(intact, (len(retained), model.circuit.neurons)).astype(np.int32, order="C")
        if changing := [index for index in model.neuron_stages if model.learns or index in model.changing]:
            shown, wanted = self.shown(items), units_of(model.circuit, changing)
            for rows, values in self.passes(retained, 1, now, wanted):
                first = 0
                for index in changing:
                    stage = model.network.stages[index]
                    firing = fires(
                        stage.activation, values[:, 0, first : (first := first + stage.size), : shown.shape[1]]
                    )
                    fired[rows, model.units[index]] = np.einsum("rne,re->rn", firing, shown[rows], dtype=np.int32)
        return np.asarray(fired[:, model.owners] * retained)

    def output_values(self, masks: Array, probes: Array) -> Array:
        return np.concatenate([values[:, 0] for _, values in self.passes(masks, 1, probes[0], self.model.output_units)])

    def read_outputs(self, masks: Array, probes: Array, scores: Scores) -> None:
        model, metrics = self.model, {metric for _, metric in scores}
        if model.shares and len(probes) > 1 and all(level == "all" for level, _ in scores):
            for metric, figures in shallow_scores(model.shares, masks, len(probes), model.targets, metrics).items():
                scores["all", metric][...] = figures
            return
        signals = model.signals if any(level == "layer" for level, _ in scores) else []
        wanted = np.vstack([model.output_units, *(units for units, _ in signals)]) if signals else model.output_units
        whole = model.bounds[[0, -1]]
        for rows, values in self.passes(masks, len(probes), probes[0], wanted):
            self.score_outputs(values, rows, scores)
            first_row = len(model.output_units)
            for layer, (units, intact) in enumerate(signals):
                for metric, figures in score(values, first_row, intact, whole, metrics - {"recall"}).items():
                    scores["layer", metric][rows, :, layer] = figures[..., 0]
                first_row += len(units)

    def passes(self, masks: Array, probes: int, now: Array | int, wanted: Array) -> Iterator[tuple[slice, Array]]:
        """The forward pass, for as many replicates at a time as keep its values in the cache."""
        model, circuit, biases = self.model, self.model.circuit, self._biases(now)
        examples = len(model.values[0])
        step = max(1, OUTPUT_BYTES // (probes * len(wanted) * padded(examples, 16) * circuit.intact.itemsize))
        step = padded(step, 64) if model.across_replicates else step
        for first in range(0, len(masks), step):
            rows = slice(first, first + step)
            bias = None if biases is None else biases[rows]
            if model.shares and wanted is model.output_units:
                values = shallow_outputs(model.shares, masks[rows], probes)
                if bias is not None:
                    values += (bias - model.network.stages[-1].b)[:, None, :, None]
                yield rows, values
            elif model.across_replicates:
                yield rows, forward_across_replicates(circuit, examples, masks[rows], probes, bias, wanted)
            else:
                yield rows, forward(circuit, masks[rows], probes, bias, wanted)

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
