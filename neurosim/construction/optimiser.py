"""Minimising a training loss with SciPy, from several random starts."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from neurosim.compiled.vectors import Array
from neurosim.construction.loss import Loss

_MOST_NEWTON_PARAMETERS, _MOST_PRODUCTS_IN_A_NEWTON_STEP = 400, 10**9
_NEWTON_STEPS = 100
_GRADIENT_STEPS, _PRODUCTS_IN_A_DESCENT = (500, 4000), 10**10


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
    with threadpool_limits(1, "blas"):
        best = min((descend(generator.normal(0, spreads), first_steps) for _ in range(starts)), key=lambda fit: fit.fun)
        return np.asarray((descend(best.x, steps - first_steps) if steps > first_steps else best).x)
