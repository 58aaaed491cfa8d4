"""Minimising a training loss, from several random starts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from neurosim.compiled.vectors import Array
from neurosim.construction.loss import Loss

_MOST_NEWTON_PARAMETERS, _MOST_PRODUCTS_IN_A_NEWTON_STEP = 400, 10**9
_NEWTON_STEPS = 100
_GRADIENT_STEPS, _PRODUCTS_IN_A_DESCENT = (500, 4000), 10**10
_MOST_DAMPING = 1e10  # past which a step no longer moves anything


class _Fit(NamedTuple):
    value: float
    vector: Array


def minimise(loss: Loss, starts: int, steps: int | None, seed: np.random.SeedSequence) -> Array:
    """Levenberg-Marquardt where its steps are cheap enough, and otherwise L-BFGS.

    Every start gets a heat, in float32, which is twice as fast. The leader takes the remaining steps alone.
    """
    descend: Callable[[Loss, Array, int], _Fit]
    finish: type
    affordable = loss.size <= _MOST_NEWTON_PARAMETERS and loss.size**2 * loss.y.size <= _MOST_PRODUCTS_IN_A_NEWTON_STEP
    if affordable and not loss.classify:
        descend, steps, finish = _levenberg_marquardt, steps or _NEWTON_STEPS, np.float64
        heat = -(-steps // 2)
    else:
        descend, finish = _lbfgs, np.float32
        steps = steps or int(np.clip(_PRODUCTS_IN_A_DESCENT / (loss.size * loss.x.shape[1]), *_GRADIENT_STEPS))
        heat = -(-steps // 4) if starts > 1 else steps
    spreads = np.full(loss.size, 0.5)
    for index, (w, _) in loss.places.items():
        spreads[w] = min(0.5, np.sqrt(2 / len(loss.stages[index].w)))
    loss.compute_in(np.float32)
    generator = np.random.default_rng(seed)
    # Threaded products round differently with each number of cores, and training magnifies that.
    with threadpool_limits(1, "blas"):
        fits = (descend(loss, generator.normal(0, spreads), heat) for _ in range(starts))
        leader = min(fits, key=lambda fit: fit.value)
        loss.compute_in(finish)
        return (descend(loss, leader.vector, steps - heat) if steps > heat else leader).vector


def _lbfgs(loss: Loss, vector: Array, steps: int) -> _Fit:
    from scipy.optimize import minimize  # slow to import

    options: Any = {"maxiter": steps, "maxfun": 10**7, "ftol": 1e-12, "gtol": 1e-6}
    found = minimize(loss.value_and_gradient, vector, jac=True, method="L-BFGS-B", options=options)
    return _Fit(found.fun, found.x)


def _levenberg_marquardt(loss: Loss, vector: Array, steps: int) -> _Fit:
    """Damped Gauss-Newton steps. SciPy's own solvers spend more on choosing a step than on JᵀJ."""
    from scipy.linalg.lapack import dposv  # slow to import

    (value, gradient), damping, identity = loss.value_and_gradient(vector), 0.1, np.eye(loss.size)
    for _ in range(steps):
        if np.abs(gradient).max() < 1e-9:
            break
        matrix, growth = loss.gauss_newton(vector), 2
        while True:
            *_, step, failed = dposv(matrix + damping * identity, -gradient)
            if not failed:
                new_value, new_gradient = loss.value_and_gradient(vector + step)
                if new_value < value:
                    break
            damping, growth = damping * growth, 2 * growth
            if damping > _MOST_DAMPING:
                return _Fit(value, vector)
        # The nearer the fall is to what the matrix foretold, the more the next step may trust it.
        gain = 2 * (value - new_value) / (step @ (damping * step - gradient))
        damping = max(damping * max(1 / 3, 1 - (2 * gain - 1) ** 3), 1e-15)
        vector, value, gradient = vector + step, new_value, new_gradient
    return _Fit(value, vector)
