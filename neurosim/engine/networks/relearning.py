"""The dynamic forgetting network (N, φ, A) of section 8: practice trains each replicate's own weights."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array
from neurosim.engine.dynamics import Dynamics
from neurosim.engine.model import Memory
from neurosim.engine.networks.gradients import Batch, batch_of, gradients, values
from neurosim.engine.networks.weighted import WeightedMemory, WeightedModel
from neurosim.errors import InputError, refusal
from neurosim.network.network import Network
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.tables.task import Examples

_WEIGHT_BYTES_IN_A_BLOCK = 2**24
_WEIGHT_BYTES_IN_A_LESSON = 2**18  # so that its steps work within the cache
_MOST_REPLICATES_IN_A_BLOCK = 32


class Lesson:
    """One practice of several replicates at once, as a learning function gets it. Change `weights` and `biases`.

    >>> def sign_steps(lesson):
    ...     for array, slope in zip(lesson.weights + lesson.biases, lesson.gradient()):
    ...         array -= 0.01 * np.sign(slope)
    >>> import neurosim as ns
    >>> ns.Learning(function=sign_steps).steps is None
    True
    """

    def __init__(self, memory: "RelearningMemory", rows: Array, examples: Array, masks: Array):
        self._model = memory.model
        self.replicates: Array = memory.replicates[rows, 0]
        """Their numbers. The first axis of every array below runs over them, but for `x` and `y`."""
        self.time: Array = memory.practised_at[rows] / self._model.dynamics.law.unit
        arrays = self._model.split(memory.parameters[rows])
        self.weights = arrays[: len(arrays) // 2]
        """For each layer and the read-out, as [replicate, input, unit]."""
        self.biases = arrays[len(arrays) // 2 :]
        self._retention = masks[rows]
        self.retained = np.split(self._retention, np.cumsum(self._model.layers)[:-1], axis=1)
        """For each layer, how much there is of each neuron: 1 or 0, or its p(t) when deterministic."""
        self.x: Array = self._model.x[examples]
        """The examples of the practised items, and in `y` their class numbers or their targets."""
        self.y: Array = self._model.y[examples]

    def predict(self) -> Array:
        """The outputs of the network as it stands, as [replicate, example, output]."""
        model = self._model
        outputs = values(model.circuit, self._parameters(), self._retention, self._examples(), model.output_units)
        return outputs[..., : len(self.x)].mT

    def gradient(self) -> list[Array]:
        """That of the loss by each of `weights + biases`. It is 0 for the weights into and out of a lost neuron.

        The loss is the mean over the examples of the cross-entropy, or without classes of half the squared distance.
        """
        return self._model.split(self._model.gradients(self._parameters(), self._retention, self._examples()))

    def _examples(self) -> Batch:
        """`x` and `y` as they stand: a function may have drawn a minibatch."""
        x, y = np.asarray(self.x, self._model.x.dtype), np.asarray(self.y)
        if (len(x), x.shape[1:], y.shape[1:]) != (max(1, len(y)), self._model.x.shape[1:], self._model.y.shape[1:]):
            raise InputError(f"lesson.x and lesson.y have the shapes {x.shape} and {y.shape}. Change only their rows.")
        return batch_of(x, y, self._model.network.outputs)

    def _parameters(self) -> Array:
        parameters = np.zeros((len(self._retention), len(self._model.parameters)), self._retention.dtype)
        places, arrays = self._model.split(parameters), [*self.weights, *self.biases]
        if list(map(np.shape, arrays)) != (shapes := [place.shape for place in places]):
            raise InputError(f"learning.function changed the shapes of the weights and biases. Keep them {shapes}.")
        for place, array in zip(places, arrays, strict=True):
            place[...] = array
        return parameters


class RelearningModel(WeightedModel):
    learns = True

    def __init__(self, scenario: Scenario, dynamics: Dynamics, network: Network, examples: Examples) -> None:
        assert scenario.learning
        self.learning = scenario.learning
        self.learning.check(scenario.forgetting, len(network.layers))
        examples.require_inputs(network.inputs)
        # Steps that suit scaled inputs would wreck the weights for raw ones.
        network, x = network._behind_scaler(examples.x)
        super().__init__(scenario, dynamics, network, replace(examples, x=x))
        self.is_random = self.is_random or self.learning.function is not None  # which may treat each replicate apart
        weighted = [index for index, stage in enumerate(network.stages) if stage.sources]
        self.x = np.hstack(self.values[: weighted[0]])
        count, targets = len(self.x), self.targets
        self.y = targets.classes[:count].astype(np.intp) if self.has_classes else targets.values[:, :count].T.copy()
        self.x.flags.writeable = self.y.flags.writeable = False
        self.batch = batch_of(self.x, self.y, network.outputs)
        weights = [network.stages[index].w for index in weighted]
        self.parameters = np.concatenate([*(w.ravel() for w in weights), self.circuit.bias[0]])
        """Those of the intact network, as `gradients.py` takes them."""
        ends = np.cumsum([w.size for w in weights]).tolist()
        self._places = [(end - w.size, end, w.shape) for w, end in zip(weights, ends, strict=True)]
        self._unbiased = np.zeros(len(self.parameters), bool)
        for index in weighted:
            start, stop = ends[-1] + self.units[index].start, ends[-1] + self.units[index].stop
            self._places.append((start, stop, (stop - start,)))
            # The read-out of a shallow network has no bias (Eq. 3).
            self._unbiased[start:stop] = network.stages[index - 1].vertex == network.stages[index].vertex
        self.block_size = max(1, min(_WEIGHT_BYTES_IN_A_BLOCK // self.parameters.nbytes, _MOST_REPLICATES_IN_A_BLOCK))

    def start(self, replicates: range) -> Memory:
        return RelearningMemory(self, replicates)

    def split(self, parameters: Array) -> list[Array]:
        """Views of the weights of each stage that has any, and then of their biases."""
        return [parameters[:, start:stop].reshape(-1, *shape) for start, stop, shape in self._places]

    def gradients(self, parameters: Array, retention: Array, batch: Batch) -> Array:
        found = gradients(self.circuit, parameters, retention, batch)
        found[:, self._unbiased] = 0
        return found


class RelearningMemory(WeightedMemory):
    model: RelearningModel

    def __init__(self, model: RelearningModel, replicates: range) -> None:
        super().__init__(model, replicates)
        self.parameters = np.tile(model.parameters, (len(replicates), 1))
        self.practised_at = np.zeros(len(replicates), np.int64)

    def _retention(self, masks: Array) -> Array:
        return np.array(np.broadcast_to(masks, self.population.shape), self.parameters.dtype, order="C")

    def practise(self, now: Array | int, items: Array, practice: int) -> None:
        """First the rule acts, and may bring neurons back. Then those that are there learn."""
        super().practise(now, items, practice)
        # A replicate with no session in this event may have had one later than `now`.
        self.practised_at[:, None] = np.maximum(self.practised_at[:, None], now)
        masks = self.exact.at(self.practised_at[:, None]) if self.exact else self.population.retained(now)[0]
        model, retention, shown = self.model, self._retention(masks), self.shown(items)
        # Some replicates may have no session, but those that have one are shown the same items.
        practising, examples = np.flatnonzero(shown.any(1)), np.flatnonzero(shown.any(0))
        if not len(examples):
            return
        batch = batch_of(model.x[examples], model.y[examples], model.network.outputs)
        step = max(1, _WEIGHT_BYTES_IN_A_LESSON // model.parameters.nbytes)
        for rows in np.split(practising, range(step, len(practising), step)):
            if callable(model.learning.function):
                self._keep(rows, _taught(model.learning.function, Lesson(self, rows, examples, retention)))
            else:
                self._keep(rows, self._descended(self.parameters[rows], retention[rows], batch))

    def _descended(self, parameters: Array, retention: Array, batch: Batch) -> Array:
        learning = self.model.learning
        assert learning.steps and learning.rate
        with np.errstate(all="ignore"):  # `_keep` reports an overflow
            for _ in range(learning.steps):
                slopes = self.model.gradients(parameters, retention, batch)
                parameters -= np.multiply(slopes, learning.rate, out=slopes)
        return parameters

    def _keep(self, rows: Array, parameters: Array) -> None:
        if not np.abs(parameters).max() < np.finfo(parameters.dtype).max ** 0.25:
            time = self.practised_at[rows[0]] / self.model.dynamics.law.unit
            problem = f"makes the weights diverge, at time {time:g}."
            if (rate := self.model.learning.rate) is None:
                raise InputError(f"learning.function {problem} Take smaller steps.")
            raise refusal("learning.rate", rate, f"{problem} Lower it.")
        self.parameters[rows] = parameters

    def passes(self, masks: Array, probes: int, now: Array | int, wanted: Array) -> Iterator[tuple[slice, Array]]:
        model, retention = self.model, self._retention(masks)
        for rows in self.parts(len(retention), len(wanted)):
            yield rows, values(model.circuit, self.parameters[rows], retention[rows], model.batch, wanted)[:, None]


def _taught(function: Callable[[Lesson], object], lesson: Lesson) -> Array:
    try:
        with serial_blas():
            returned = function(lesson)
    except Exception as error:
        raise InputError(f"learning.function raised {error!r}, at time {lesson.time[0]:g}.") from error
    if returned is not None:
        raise InputError("learning.function returned a value. Change `lesson.weights` and `.biases` instead.")
    with np.errstate(over="ignore"):  # which is then reported as divergence
        return lesson._parameters()
