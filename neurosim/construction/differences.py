"""Central differences, and the derivatives of the activations that they are divided by."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.laws.activations import ACTIVATIONS, activate


def central_difference(orders: Sequence[int]) -> tuple[Array, Array]:
    """Offsets and weights with Σ weight·f(x + h·offset) / h^|orders| = D^orders f(x) + O(h²)."""
    steps = list(product(*(range(order + 1) for order in orders)))
    weights = [(-1) ** sum(step) * math.prod(map(math.comb, orders, step)) for step in steps]
    return np.array(orders) / 2 - steps, np.array(weights, np.float64)


def taylor_coefficients(activation: str, bias: float, degree: int) -> Array:
    """σ⁽ᵏ⁾(b)/k! for k up to `degree`, of a smooth activation. Those that vanish by symmetry are exactly 0."""
    series = np.zeros(degree + 1)
    series[0] = activate(ACTIVATIONS.index(activation), np.array(float(bias)))
    sigmoid = taylor_coefficients("sigmoid", bias, degree) if activation == "softplus" else series
    for k in range(degree):
        # Each σ′ is known in terms of σ, and so is its series.
        square = series[: k + 1] @ series[k::-1]
        slope = {"exp": series[k], "sigmoid": series[k] - square, "tanh": (k == 0) - square, "softplus": sigmoid[k]}
        series[k + 1] = slope[activation] / (k + 1)
    return series
