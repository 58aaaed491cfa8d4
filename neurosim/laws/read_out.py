"""How the retained neurons of a trace make recall: K ≥ minimum, and K + spread·z + softness·L > threshold − ½."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, ndtr, xlog1py, xlogy

from neurosim.compiled.vectors import Array, Lanes

FORM_SDS, FORM_DAYS = (0.6, 0.5), (60.0, 0.1)
"""Form is the sum of a slow and a fast Ornstein-Uhlenbeck process, with these sds and time constants."""


class Evidence(NamedTuple):
    """What a logged pass says of its margin m, beyond being one. The defaults are pooled over people."""

    hard_below: float = 1.0
    grade_noise: float = 1.5
    """A pass is above Hard with chance logistic((m − hard_below) / grade_noise)."""
    slowness: float = 0.6
    quickening: float = 0.14
    """The log of its answer time, over the learner's usual, is slowness − quickening·m, with some scatter."""


class ReadOut(NamedTuple):
    minimum: int
    threshold: float
    spread: float
    softness: float
    persistence: float  # ρ = 1 − drift


def margin(read_out: ReadOut, retained: Lanes) -> Lanes:
    """By how much an item of average ease and luck clears the threshold."""
    return retained - (read_out.threshold - 0.5)


def recall_by_count(read_out: ReadOut, neurons: int, form: float = 0) -> Array:
    """The chance of recall with 0, 1, ... `neurons` retained, over ease, form and luck. Drift leaves ease N(0, 1)."""
    counts, softness = np.arange(neurons + 1), read_out.softness
    spread = np.hypot(read_out.spread, form * np.hypot(*FORM_SDS))
    lead, grid = margin(read_out, counts)[:, None], np.arange(-40, 40.1, 0.25)
    # Sum over the narrower of the two on a grid. The other then keeps the summand smooth, and the sum exact.
    if softness > spread:
        weights, chances = np.exp(-(grid**2) / 2), expit((lead + spread * grid) / softness)
    elif spread:
        weights, chances = expit(grid) * expit(-grid), ndtr((lead + softness * grid) / spread)
    else:
        weights, chances = np.ones(1), lead > 0
    return np.asarray((counts >= read_out.minimum) * (chances @ weights) / weights.sum())


def recall_chance(by_count: Array, retention: Array) -> Array:
    """The chance that an item is recalled, from its neurons' p as [neuron, ...]. One row stands for all alike."""
    neurons = by_count.shape[-1] - 1
    if len(retention) == 1:
        k, p = np.arange(neurons + 1), retention[0][..., None]
        ways = gammaln(neurons + 1) - gammaln(k + 1) - gammaln(neurons - k + 1)
        binomial = np.exp(ways + xlogy(k, p) + xlog1py(neurons - k, -p))
        total = binomial @ by_count if by_count.ndim == 1 else (binomial * by_count).sum(-1)
        return np.asarray(np.minimum(total / binomial.sum(-1), 1))
    for p in retention[..., None]:  # average over one neuron at a time
        by_count = (1 - p) * by_count[..., :-1] + p * by_count[..., 1:]
    return by_count[..., 0]


GRADE_NOISE = 1.5
"""A simulated pass is above a grade's cut with chance logistic((margin − cut) / GRADE_NOISE)."""


def cut_for(share: float, margins: Array, weights: Array, noise: float = GRADE_NOISE) -> float:
    """The cut that this share of the weighted margins clears, given logistic noise of that scale."""
    low, high = margins.min() - 40 * noise, margins.max() + 40 * noise
    for _ in range(30 if 0 < share < 1 else 0):
        cut = (low + high) / 2
        low, high = (cut, high) if weights @ expit((margins - cut) / noise) > share * weights.sum() else (low, cut)
    return float(low) if 0 < share < 1 else -np.inf if share else np.inf
