"""The training loss of a network on any DAG, and its minimisation from several random starts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array
from neurosim.laws.activations import activate, derivative
from neurosim.network.network import Network

_MOST_NEWTON_PARAMETERS, _MOST_PRODUCTS_IN_A_NEWTON_STEP = 400, 10**9
_NEWTON_STEPS = 100
_GRADIENT_STEPS, _PRODUCTS_IN_A_DESCENT = (500, 4000), 10**10


def _multiply(left: Array, right: Array, out: Array) -> None:
    """NumPy's matmul is slow at an outer product."""
    if len(right) == 1:
        np.multiply(left, right, out=out)
    else:
        np.matmul(left, right, out=out)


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
        self.compute_in(np.float64)

    def compute_in(self, dtype: type) -> None:
        """Make the working arrays once: fresh pages at every step would cost as much as the arithmetic."""
        self.x, self.y = self.x.astype(dtype), self.y.astype(dtype)
        self._at, count = np.empty(0), self.x.shape[1]
        self._values: list[Array] = [np.empty((stage.size, count), dtype) for stage in self.stages]
        self._slopes = {index: np.empty_like(self._values[index]) for index in self.places}
        taken = 0
        self._below: dict[int, Array] = {}
        for index, stage in enumerate(self.stages):
            if not stage.sources:
                self._values[index] = self.x[taken : (taken := taken + stage.size)]
            elif len(stage.sources) == 1:
                self._below[index] = self._values[stage.sources[0]]
            else:
                self._below[index] = np.empty((len(stage.w), count), dtype)

    def weights(self, vector: Array, index: int) -> tuple[Array, Array]:
        w, b = self.places[index]
        return vector[w].reshape(self.stages[index].w.shape), vector[b]

    def _forward(self, vector: Array) -> None:
        if np.array_equal(vector, self._at):
            return
        self._at, self._rounded = vector.copy(), vector.astype(self.x.dtype)
        for index in self.places:
            stage, values, (w, b) = self.stages[index], self._values[index], self.weights(self._rounded, index)
            if len(stage.sources) > 1:
                np.concatenate([self._values[source] for source in stage.sources], out=self._below[index])
            _multiply(w.T, self._below[index], values)
            if b.size:
                values += b[:, None]
            if stage.forgets:
                with np.errstate(over="ignore"):
                    values[:] = activate(stage.activation, values)

    def _backward(self, top: Array) -> Iterator[tuple[int, Array]]:
        """Each stage from the last, with the derivative of Σ top·outputs by its sums."""
        self._slopes[len(self.stages) - 1][:] = top
        reached = set()
        for index in reversed(self.places):
            stage, slope = self.stages[index], self._slopes[index]
            if stage.forgets:
                slope *= derivative(stage.activation, self._values[index])
            yield index, slope
            w, taken = self.weights(self._rounded, index)[0], 0
            for source in stage.sources:
                block = w[taken : (taken := taken + self.stages[source].size)]
                if source in reached:
                    self._slopes[source] += block @ slope
                elif source in self.places:
                    _multiply(block, slope, self._slopes[source])
                    reached.add(source)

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
            for index, slope in self._backward(output[:, None]):
                w, b = (jacobian[place] for place in self.places[index])
                np.multiply(self._below[index][:, None], slope, out=w.reshape(-1, *slope.shape))
                b[:] = slope[: len(b)]
            matrix += jacobian @ jacobian.T / count
        return matrix


def minimise(loss: Loss, starts: int, steps: int | None, seed: np.random.SeedSequence) -> Array:
    """Levenberg-Marquardt, as a trust region on JᵀJ, where its steps are cheap enough. Otherwise L-BFGS."""
    from scipy.optimize import minimize  # slow to import

    affordable = loss.size <= _MOST_NEWTON_PARAMETERS and loss.size**2 * loss.y.size <= _MOST_PRODUCTS_IN_A_NEWTON_STEP
    solver: dict[str, Any]
    options: Any
    if affordable and not loss.classify:
        solver, options = {"method": "trust-exact", "hess": loss.gauss_newton}, {"gtol": 1e-8}
        first_steps = steps = steps or _NEWTON_STEPS
    else:
        loss.compute_in(np.float32)  # twice as fast, and enough for gradients
        solver, options = {"method": "L-BFGS-B"}, {"maxfun": 10**7, "ftol": 1e-12, "gtol": 1e-6}
        steps = steps or int(np.clip(_PRODUCTS_IN_A_DESCENT / (loss.size * loss.x.shape[1]), *_GRADIENT_STEPS))
        first_steps = -(-steps // 4) if starts > 1 else steps  # only the best start takes the rest

    def descend(start: Array, count: int) -> Any:
        return minimize(loss.value_and_gradient, start, jac=True, options=options | {"maxiter": count}, **solver)

    spreads = np.full(loss.size, 0.5)
    for index, (w, _) in loss.places.items():
        spreads[w] = min(0.5, np.sqrt(2 / len(loss.stages[index].w)))
    generator = np.random.default_rng(seed)
    # Threaded products round differently with each number of cores, and training magnifies that.
    with serial_blas():
        best = min((descend(generator.normal(0, spreads), first_steps) for _ in range(starts)), key=lambda fit: fit.fun)
        return np.asarray((descend(best.x, steps - first_steps) if steps > first_steps else best).x)
