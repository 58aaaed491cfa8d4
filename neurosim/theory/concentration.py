"""How far a right run may stray. These are inequalities, not approximations, so they hold for any sample size."""

import numpy as np

from neurosim.compiled.vectors import Array

FALSE_ALARM = 5e-5
"""The most that the chance can be of any "violated" in a right run, over all of its checks and probes."""
DRAW_ROUNDING = 1e-5
"""How far lifetimes in float32 may move a retention."""


def bernstein(variance: Array, step: Array | float, risk: float) -> Array:
    """A sum of independent terms strays further than this from its mean, either way, with a chance below `risk`.

    `variance` is the sum's, and no term lies further than `step` from its own mean. Normal terms may be among them.
    """
    log_odds = np.log(2 / risk)
    skew = step * log_odds / 3
    return np.asarray(skew + np.sqrt(skew**2 + 2 * variance * log_odds))


def mean_allowance(variance: Array, step: Array | float, n: int, risk: float) -> Array:
    """For the mean of n replicates of such a sum."""
    return bernstein(variance / n, step / n, risk)


def variance_allowance(variance: Array, fourth_moment: Array, step: float, span: float, n: int, risk: float) -> Array:
    """For the mean squared distance of n replicates from the true mean, which none can be more than `span` from."""
    # Above, Bernstein's bound applies once no replicate is further out than `reach`.
    reach = np.minimum(bernstein(variance, step, risk / (3 * n)), span)
    above = bernstein(np.maximum(fourth_moment - variance**2, 0) / n, reach**2 / n, 2 * risk / 3)
    # Below, a mean of non-negative terms has a normal tail (Maurer 2003).
    below = np.sqrt(2 * fourth_moment * np.log(3 / risk) / n)
    return np.asarray(np.maximum(above, below))


def sample_allowance(sd: Array, span: float, n: int, risk: float) -> Array:
    """For the mean of n replicates that all lie within `span` of each other (Maurer & Pontil 2009, Thm 4)."""
    if n < 2:
        return np.full(len(sd), np.inf)
    log_odds = np.log(4 / risk)
    return np.asarray(sd * np.sqrt(2 * log_odds / n) + 7 * span * log_odds / (3 * (n - 1)))
