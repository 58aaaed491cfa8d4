"""Sobolev norms on [-1, 1]ⁿ (Eq. 26) and mollifiers (Eq. 31 to 33).

A function takes points as (points, inputs) and gives a value for each, as a `GFunction` or `Network.predict` does.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations_with_replacement, product
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import quad
from scipy.stats import qmc

from neurosim.compiled.vectors import Array
from neurosim.construction.functions import bump
from neurosim.construction.polynomials import central_difference
from neurosim.errors import InputError, refusal, require_count
from neurosim.io.arrays import finite_array
from neurosim.network.network import as_rows

Function: TypeAlias = Callable[[Array], ArrayLike]

STEP = 2.0**-7
"""Of central differences. It is wide enough for some sample to straddle any kink."""
MOST_ORDER, MOST_INPUTS, MOST_MOLLIFIED_INPUTS = 4, 12, 3
_SAMPLES = 4096
_UNBOUNDED_GROWTH = 1.2  # as the step halves, a difference across a jump grows by 2^(1 − 1/p) in Lᵖ


def values_of(function: Function, x: Array) -> Array:
    values = finite_array("The function's value", function(x))
    if values.size != len(x):
        raise InputError(f"The function gave the shape {values.shape} for {len(x)} points. Give a number a point.")
    return values.reshape(-1)


def difference(function: Function, x: Array, orders: Sequence[int], step: float) -> Array:
    """D^orders f, averaged over a few steps around each point. So it serves for weak derivatives too."""
    offsets, weights = central_difference(orders)
    values = values_of(function, (x + step * offsets[:, None]).reshape(-1, x.shape[1]))
    return np.asarray(weights @ values.reshape(len(weights), -1) / step ** sum(orders))


def extrapolated(coarse: Array | float, fine: Array | float) -> Array:
    """From two results with errors of order h², at h and at h/2, the limit."""
    return np.asarray((4 * fine - coarse) / 3)


def multi_indices(inputs: int, order: int) -> list[list[int]]:
    """The C(n + m, n) derivatives of order at most m."""
    picks = combinations_with_replacement(range(inputs + 1), order)
    return [[pick.count(variable) for variable in range(inputs)] for pick in picks]


def sobolev_norm(function: Function, inputs: int, order: int, p: float = math.inf) -> float:
    """The sum of the Lᵖ norms of all derivatives up to `order`, from 4,096 points and the corners.

    The function is also read just outside the cube. With p ≥ 2, the norm is inf if a jump leaves a derivative
    undefined; a feature narrower than about 0.01 counts as one. In many dimensions, a supremum can be missed.

    >>> [round(sobolev_norm(np.abs, inputs=1, order=order), 6) for order in range(3)]
    [1.0, 2.0, inf]
    """
    require_count("inputs", inputs, 1, MOST_INPUTS)
    require_count("order", order, 0, MOST_ORDER)
    if not p >= 1:
        raise refusal("p", p, "should be at least 1, or inf.")
    x = 2 * qmc.Sobol(inputs, rng=0).random(_SAMPLES) - 1
    if p == math.inf:
        x = np.vstack([x, np.zeros(inputs), list(product([-1, 1], repeat=inputs))])

    def norm(values: Array) -> float:
        largest = np.abs(values).max()
        return float(largest and largest * np.linalg.norm(values / largest, p) * (2**inputs / len(x)) ** (1 / p))

    size, total = norm(values_of(function, x)), 0.0
    for orders in multi_indices(inputs, order):
        coarse, fine = (norm(difference(function, x, orders, step)) for step in (STEP, STEP / 2))
        rounding = 1e-15 * size * (4 / STEP) ** sum(orders)
        if max(coarse, fine) > _UNBOUNDED_GROWTH * min(coarse, fine) + rounding:
            return math.inf
        total += float(extrapolated(coarse, fine))
    return total


@cache
def mollifier_constant(inputs: int) -> float:
    """The c of Eq. 31, which makes the integral 1.

    >>> round(mollifier_constant(1), 9)
    2.252283621
    """
    require_count("inputs", inputs, 1, MOST_INPUTS)
    sphere = 2 * math.pi ** (inputs / 2) / math.gamma(inputs / 2)
    radial = quad(lambda r: float(bump(np.square(r))) * r ** (inputs - 1), 0, 1, epsabs=0, epsrel=1e-12)[0]
    return float(1 / (sphere * radial))


def mollifier(x: ArrayLike, epsilon: float = 1.0, inputs: int = 1) -> Array:
    """η_ε at each point (Eq. 32): smooth, 0 from the distance ε on, and with integral 1.

    >>> mollifier([0, 0.5], epsilon=0.5).round(4).tolist()
    [1.6571, 0.0]
    """
    _require_width(epsilon)
    scaled = as_rows("x", x, inputs) / epsilon
    return mollifier_constant(inputs) * bump((scaled**2).sum(1)) / epsilon**inputs


def mollify(function: Function, epsilon: float, inputs: int = 1) -> Callable[[ArrayLike], Array]:
    """f * η_ε (Lemma 3.2), by the midpoint rule on about 4,096 points of the ball's cube.

    >>> mollify(lambda x: np.abs(x) <= 1, epsilon=0.5)([0, 1, 1.5]).round(6).tolist()
    [1.0, 0.5, 0.0]
    """
    _require_width(epsilon)
    require_count("inputs", inputs, 1, MOST_MOLLIFIED_INPUTS)
    side = round(_SAMPLES ** (1 / inputs))
    shifts = np.array(list(product(epsilon * ((2 * np.arange(side) + 1) / side - 1), repeat=inputs)))
    weights = mollifier(shifts, epsilon, inputs)
    shifts, weights = shifts[weights > 0], weights[weights > 0] / weights.sum()

    def mollified(x: ArrayLike) -> Array:
        points = as_rows("x", x, inputs)
        parts = np.array_split(points, -(-len(points) // 256))
        values = (values_of(function, (part[:, None] - shifts).reshape(-1, inputs)) for part in parts)
        return np.concatenate([part.reshape(-1, len(weights)) @ weights for part in values])

    return mollified


def _require_width(epsilon: float) -> None:
    if not 0 < epsilon < math.inf:
        raise refusal("epsilon", epsilon, "should be a positive number.")
