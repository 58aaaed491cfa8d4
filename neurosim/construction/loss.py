"""The training loss of a network on any DAG, with its gradient and its Gauss-Newton matrix."""

from collections.abc import Callable, Iterator

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.description.activations import RELU, SIGMOID, SOFTPLUS, TANH, activate
from neurosim.description.network import Network

_SLOPES: dict[int, Callable[[Array], Array]] = {  # σ′, from the value of σ
    RELU: lambda value: value > 0,
    SIGMOID: lambda value: value * (1 - value),
    TANH: lambda value: 1 - value * value,
    SOFTPLUS: lambda value: -np.expm1(-value),
}


class Loss:
    """Half the mean squared error, or with `classify` the cross-entropy, plus weight decay.

    `network` gives the structure alone: the parameters come as one vector. Values are held as [unit, example].
    """

    def __init__(self, network: Network, x: Array, y: Array, classify: bool, decay: float) -> None:
        self.stages, self.classify, self.decay = network.stages, classify, decay
        self.x, self.y = np.ascontiguousarray(x.T), np.ascontiguousarray(y.T)
        self.places: dict[int, tuple[slice, slice]] = {}
        """Where the w and the b of each stage lie in the vector. A shallow network's read-out has no b (Eq. 3)."""
        self.size = 0
        for index, stage in enumerate(self.stages):
            if stage.sources:
                biased = self.stages[index - 1].vertex != stage.vertex
                middle = self.size + stage.w.size
                self.places[index] = slice(self.size, middle), slice(middle, middle + biased * stage.size)
                self.size = middle + biased * stage.size
        self._at = np.empty(0)

    def use_float32(self) -> None:
        """Twice as fast, and accurate enough for a method that needs only gradients."""
        self.x, self.y = self.x.astype(np.float32), self.y.astype(np.float32)

    def weights(self, vector: Array, index: int) -> tuple[Array, Array]:
        w, b = self.places[index]
        return vector[w].reshape(self.stages[index].w.shape), vector[b]

    def _forward(self, vector: Array) -> None:
        if np.array_equal(vector, self._at):
            return
        self._at, self._values, self._below = vector.copy(), list[Array](), dict[int, Array]()
        self._rounded, taken = vector.astype(self.x.dtype), 0
        for index, stage in enumerate(self.stages):
            if not stage.sources:
                self._values.append(self.x[taken : (taken := taken + stage.size)])
                continue
            parts = [self._values[source] for source in stage.sources]
            self._below[index] = np.concatenate(parts) if len(parts) > 1 else parts[0]
            w, b = self.weights(self._rounded, index)
            z = w.T @ self._below[index] if len(w) > 1 else w.T * self._below[index]
            if b.size:
                z += b[:, None]
            with np.errstate(over="ignore"):
                self._values.append(activate(stage.activation, z))

    def _backward(self, top: Array) -> Iterator[tuple[int, Array]]:
        """Each stage from the last, with the derivative of Σ top·outputs by its sums."""
        slopes = {len(self.stages) - 1: top}
        for index in reversed(self.places):
            stage, slope = self.stages[index], slopes.pop(index)
            if stage.forgets:
                slope = slope * _SLOPES[stage.activation](self._values[index])
            yield index, slope
            w, taken = self.weights(self._rounded, index)[0], 0
            for source in stage.sources:
                block = w[taken : (taken := taken + self.stages[source].size)]
                if source in self.places:
                    passed = block * slope if stage.size == 1 else block @ slope
                    slopes[source] = slopes[source] + passed if source in slopes else passed

    def value_and_gradient(self, vector: Array) -> tuple[float, Array]:
        self._forward(vector)
        outputs, count = self._values[-1], self.x.shape[1]
        if self.classify:
            shifted = outputs - outputs.max(0)
            log_chances = shifted - np.log(np.exp(shifted).sum(0))
            total, residual = -np.vdot(self.y, log_chances), np.exp(log_chances) - self.y
        else:
            residual = outputs - self.y
            total = np.vdot(residual, residual) / 2
        gradient = self.decay * vector
        for index, slope in self._backward(residual / count):
            w, b = self.weights(gradient, index)
            w += self._below[index] @ slope.T
            if b.size:
                b += slope.sum(1)
        return float(total) / count + self.decay / 2 * float(vector @ vector), gradient

    def gauss_newton(self, vector: Array) -> Array:
        """JᵀJ, which stands in for the Hessian of the squared error."""
        self._forward(vector)
        outputs, count = self.y.shape
        matrix, jacobian = self.decay * np.eye(self.size), np.empty((self.size, count))
        for output in np.eye(outputs):
            for index, slope in self._backward(np.repeat(output[:, None], count, axis=1)):
                w, b = (jacobian[place] for place in self.places[index])
                np.multiply(self._below[index][:, None], slope, out=w.reshape(-1, *slope.shape))
                b[:] = slope[: len(b)]
            matrix += jacobian @ jacobian.T / count
        return matrix
