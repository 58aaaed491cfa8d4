"""The dynamic forgetting network (N, φ, A) of section 8: practice trains each replicate's own weights."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from neurosim.compiled.vectors import Array, aligned_empty
from neurosim.description.activations import activate, derivative
from neurosim.description.durations import TICKS
from neurosim.description.learning import Learning
from neurosim.description.network import Network
from neurosim.description.sections import Forgetting
from neurosim.description.task import Examples
from neurosim.engine.memory import Dynamics, Memory
from neurosim.engine.serial_blas import serial_blas
from neurosim.engine.weighted import WeightedModel
from neurosim.engine.weighted_memory import WeightedMemory
from neurosim.errors import InputError, refusal

_WEIGHT_BYTES_IN_A_BLOCK = 2**24
_BYTES_IN_A_LESSON = 2**20  # so that its steps work within the cache
_MOST_REPLICATES_IN_A_BLOCK = 32


class Lesson:
    """One practice of several replicates at once, as a learning function gets it. Change `weights` and `biases`.

    >>> def sign_steps(lesson):
    ...     for array, slope in zip(lesson.weights + lesson.biases, lesson.gradient()):
    ...         array -= 0.01 * np.sign(slope)
    >>> Learning(function=sign_steps).steps is None
    True
    """

    def __init__(self, memory: "RelearningMemory", rows: Array | slice, examples: Array | slice, presence: Array):
        self._model = model = memory.model
        self.replicates: Array = memory.replicates[rows, 0]
        """Their numbers. The first axis of every array below runs over them, but for `x` and `y`."""
        self.time: Array = memory.practised_at[rows] / TICKS[model.unit]
        self.weights = [array[rows] for array in memory.weights]
        """For each layer and the read-out, as [replicate, input, unit]."""
        self.biases = [array[rows] for array in memory.biases]
        self._retention = presence[rows].astype(model.network.dtype)
        self.retained = np.split(self._retention, np.cumsum(model.layers)[:-1], axis=1)
        """For each layer, how much there is of each neuron: 1 or 0, or its p(t) when deterministic."""
        self.x: Array = model.x[examples]
        """The examples of the practised items, and in `y` their class numbers or their targets."""
        self.y: Array = model.y[examples]

    def predict(self) -> Array:
        """The outputs of the network as it stands, as [replicate, example, output]."""
        return self.values()[1][-1]

    def values(self) -> tuple[list[Array], list[Array]]:
        """For each stage of the network, what it computes and what it passes on."""
        model, taken = self._model, 0
        whole: list[Array] = []
        sent: list[Array] = []
        for index, stage in enumerate(model.network.stages):
            if stage.sources:
                place = model.places[index]
                sums = _side_by_side([sent[source] for source in stage.sources]) @ self.weights[place]
                sums += self.biases[place][:, None]
                whole.append(activate(stage.activation, sums))
            else:
                whole.append(self.x[:, taken : (taken := taken + stage.size)])
            sent.append(whole[-1] * self._retention[:, None, model.units[index]] if stage.forgets else whole[-1])
        return whole, sent

    def gradient(self) -> list[Array]:
        """That of the loss by each of `weights + biases`. It is 0 for the weights into and out of a lost neuron.

        The loss is the mean over the examples of the cross-entropy, or without classes of half the squared distance.
        """
        model, stages, (whole, sent) = self._model, self._model.network.stages, self.values()
        if self.y.ndim == 1:
            residual = softmax(sent[-1], axis=2)
            residual[:, np.arange(len(self.y)), self.y] -= 1
        else:
            residual = sent[-1] - self.y
        slopes = {len(stages) - 1: residual / len(self.y)}
        by_weights, by_biases = [], []
        for index, place in reversed(model.places.items()):
            stage, own, taken = stages[index], slopes.pop(index), 0
            if stage.forgets:
                own *= derivative(stage.activation, whole[index])
                own *= self._retention[:, None, model.units[index]]
            by_weights.append(_side_by_side([sent[source] for source in stage.sources]).mT @ own)
            # The read-out of a shallow network has no bias (Eq. 3).
            by_biases.append(np.full(len(self.y), stages[index - 1].vertex != stage.vertex, own.dtype) @ own)
            for source in stage.sources:
                block = self.weights[place][:, taken : (taken := taken + stages[source].size)]
                if source in model.places:
                    slopes[source] = own @ block.mT + slopes[source] if source in slopes else own @ block.mT
        return by_weights[::-1] + by_biases[::-1]


def _side_by_side(parts: list[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    rows = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(part, (*rows, part.shape[-1])) for part in parts], axis=-1)


class RelearningModel(WeightedModel):
    learns = True

    def __init__(
        self,
        network: Network,
        examples: Examples,
        tolerance: float | None,
        forgetting: Forgetting,
        dynamics: Dynamics,
        learning: Learning,
        unit: str,
    ) -> None:
        learning.check(forgetting, len(network.layers))
        super().__init__(network, examples, tolerance, forgetting, dynamics)
        self.learning, self.unit = learning, unit
        self.is_random = self.is_random or learning.function is not None  # which may treat each replicate apart
        weighted = [index for index, stage in enumerate(network.stages) if stage.sources]
        self.places = {index: place for place, index in enumerate(weighted)}
        """Where the weights of each stage that has any stand in a lesson's lists."""
        self.x = np.hstack([self.values[index] for index in range(len(self.values)) if index not in self.places])
        count, targets = len(self.x), self.targets
        self.y = targets.classes[:count].astype(np.intp) if self.has_classes else targets.values[:, :count].T.copy()
        self.x.flags.writeable = self.y.flags.writeable = False
        self.weight_bytes = sum(stage.w.nbytes for stage in network.stages)
        self.block_size = max(1, min(_WEIGHT_BYTES_IN_A_BLOCK // self.weight_bytes, _MOST_REPLICATES_IN_A_BLOCK))

    def start(self, replicates: range) -> Memory:
        return RelearningMemory(self, replicates)

    def lesson_size(self, examples: int) -> int:
        """Replicates in a lesson."""
        values = 3 * examples * (sum(self.layers) + self.network.outputs) * self.network.dtype.itemsize
        return max(1, _BYTES_IN_A_LESSON // (2 * self.weight_bytes + values))


class RelearningMemory(WeightedMemory):
    """NumPy multiplies each replicate's matrices by themselves, so no bit of it depends on the rest of its block."""

    model: RelearningModel

    def __init__(self, model: RelearningModel, replicates: range) -> None:
        super().__init__(model, replicates)
        self.window = 1
        stages = [model.network.stages[index] for index in model.places]
        self.weights = [np.repeat(stage.w[None], len(replicates), axis=0) for stage in stages]
        self.biases = [np.repeat(stage.b[None], len(replicates), axis=0) for stage in stages]
        self.practised_at = np.zeros(len(replicates), np.int64)

    def practise(self, now: Array | int, items: Array) -> None:
        """First the rule acts, and may bring neurons back. Then those that are there learn."""
        super().practise(now, items)
        # A replicate with no session in this event may have had one later than `now`.
        self.practised_at[:, None] = np.maximum(self.practised_at[:, None], now)
        presence = self.exact.at(self.practised_at[:, None]) if self.exact else self.population.retained(now)[0]
        presence, shown = np.broadcast_to(presence, self.population.shape), self.shown(items)
        # Some replicates may have no session, but those that have one are shown the same items.
        practising, examples = np.flatnonzero(shown.any(1)), np.flatnonzero(shown.any(0))
        step = self.model.lesson_size(len(examples))
        for first in range(0, len(practising), step):
            rows = practising[first : first + step]
            with serial_blas():
                self._keep(rows, self._taught(Lesson(self, rows, examples, presence)))

    def _taught(self, lesson: Lesson) -> Lesson:
        learning = self.model.learning
        if callable(learning.function):
            try:
                returned = learning.function(lesson)
            except Exception as error:
                raise InputError(f"learning.function raised {error!r}, at time {lesson.time[0]:g}.") from error
            if returned is not None:
                raise InputError("learning.function returned a value. Change `lesson.weights` and `.biases` instead.")
            return lesson
        assert learning.steps and learning.rate
        with np.errstate(all="ignore"):  # `_keep` reports an overflow
            for _ in range(learning.steps):
                for array, gradient in zip(lesson.weights + lesson.biases, lesson.gradient(), strict=True):
                    array -= learning.rate * gradient
        return lesson

    def _keep(self, rows: Array, lesson: Lesson) -> None:
        held, learned = self.weights + self.biases, [*lesson.weights, *lesson.biases]
        shapes = [(len(rows), *array.shape[1:]) for array in held]
        if list(map(np.shape, learned)) != shapes:
            raise InputError(f"learning.function changed the shapes of the weights and biases. Keep them {shapes}.")
        for array, new in zip(held, learned, strict=True):
            if not (np.abs(new) < np.finfo(array.dtype).max ** 0.25).all():
                rate, problem = self.model.learning.rate, f"makes the weights diverge, at time {lesson.time[0]:g}."
                if rate is None:
                    raise InputError(f"learning.function {problem} Take smaller steps.")
                raise refusal("learning.rate", rate, f"{problem} Lower it.")
            array[rows] = new

    def passes(self, presence: Array, probes: int, now: Array | int, wanted: Array) -> Iterator[tuple[slice, Array]]:
        step = self.model.lesson_size(len(self.model.x))
        for first in range(0, len(presence), step):
            rows = slice(first, first + step)
            with serial_blas(), np.errstate(all="ignore"):  # scoring reports an overflow
                values = Lesson(self, rows, slice(None), presence).values()[1]
            yield rows, _packed(values, self.model.units, wanted, len(presence[rows]))


def _packed(values: list[Array], units: list[slice], wanted: Array, replicates: int) -> Array:
    """From each stage's values as [replicate, example, unit], to the `wanted` units as `forward` gives them."""
    out = aligned_empty((replicates, 1, len(wanted), values[0].shape[-2]), values[0].dtype)
    for value, own in zip(values, units, strict=True):
        if (chosen := (own.start <= wanted[:, 0]) & (wanted[:, 0] < own.stop)).any():
            out[:, 0, chosen] = value.swapaxes(-1, -2)
    return out
