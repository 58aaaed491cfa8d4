"""Means, spreads and confidence intervals that can be built up block by block."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from scipy.special import gammaincinv, stdtrit

from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import Array

CONFIDENCE = 0.95
_SKEWED = 1.5
_MANY_JUMPS = 100
_MOST_GROWTH = 10  # a guess from few replicates is rough
_SPARE = 1.05  # so that one more round is seldom needed


@kernel
def _add_rows(values: Array, before: int, mean: Array, squares: Array, cubes: Array) -> None:
    # Welford's update, under which equal values give a spread of exactly 0.
    for row in range(len(values)):
        weight = 1 / (before + row + 1)
        for column in range(len(cubes)):
            step = values[row, column] - mean[column]
            cubes[column] += step * (step * step * (1 - weight) * (1 - 2 * weight) - 3 * weight * squares[column])
        for column in range(len(mean)):
            step = values[row, column] - mean[column]
            mean[column] += step * weight
            squares[column] += step * (values[row, column] - mean[column])


class Moments:
    """Of the values in each column. Rows are added one by one, so it does not matter how they are cut up."""

    def __init__(self, shape: tuple[int, ...], cubes: bool = True) -> None:
        self.n, self.cubes = 0, np.zeros(shape if cubes else 0)
        self.mean, self.squares = np.zeros(shape), np.zeros(shape)  # the sum of squared distances from the mean

    def add(self, values: Array) -> None:
        rows = np.ascontiguousarray(values).reshape(len(values), -1)
        rows.flags.writeable = False  # one type for the kernel, whether the values were simulated or read from a file
        _add_rows(rows, self.n, *(own.reshape(-1) for own in (self.mean, self.squares, self.cubes)))
        self.n += len(values)

    @classmethod
    def side_by_side(cls, series: Sequence[Self]) -> Self:
        """From those of one n and one shape, [probe, group], to [probe, series, group]."""
        joined = copy(series[0])
        for name in ("mean", "squares", "cubes")[: 3 if joined.cubes.size else 2]:
            setattr(joined, name, np.array([getattr(own, name) for own in series]).swapaxes(0, 1))
        return joined

    @property
    def sd(self) -> Array:
        return np.sqrt(self.squares / (self.n - 1)) if self.n > 1 else np.full_like(self.mean, np.nan)


def t_quantile(freedom: Array | float) -> Array:
    return np.asarray(stdtrit(freedom, (1 + CONFIDENCE) / 2))


def unseen_share(n: int) -> float:
    """The share of replicates that may differ from the rest, when none of n did: about 3.7 in n."""
    return float(1 - ((1 - CONFIDENCE) / 2) ** (1 / n))


def mean_interval(moments: Moments, known_jump: float = 0) -> tuple[Array, Array]:
    """Student's interval, for moments as [probe, ...]. One replicate gives none.

    Where the spread comes from a few jumps, the interval is widened on their side, as in `paired_half_width`.
    Where no spread was seen, the replicates that might yet differ may do so by the whole range of the group's values
    at all probes, or by `known_jump`. If that is 0 too, nothing shows how far they might, and there is no interval.
    """
    n, mean, sd, t = moments.n, moments.mean, moments.sd, t_quantile(moments.n - 1)
    varies = sd > 1e-12 * np.abs(mean)  # by more than rounding
    jump = np.divide(moments.cubes, moments.squares, out=np.zeros_like(mean), where=varies)
    rare = (np.abs(jump) > _SKEWED * sd) & (_MANY_JUMPS * jump**2 > moments.squares)
    reach = np.where(varies, np.maximum(np.abs(jump), 2 * sd), 0)
    span = known_jump or np.fmax.reduce(mean + reach) - np.fmin.reduce(mean - reach)
    unseen = np.where((span > 1e-12 * np.abs(mean)) & (n > 1), unseen_share(n) * span, np.nan)
    below, above = (
        np.where(varies, t * np.hypot(sd / np.sqrt(n), t * jump * (rare & side) / n), unseen)
        for side in (jump < 0, jump > 0)
    )
    return mean - below, mean + above


def trusted_parts(mean: Array, sd: Array, n: int, parts: Array | int) -> Array:
    """For shares as [probe, ...]: `parts` where the spread bears out that so many things vary apart, and else 1."""
    limit = (2 + 6 * np.sqrt(2 / max(n - 1, 1))) * mean * (1 - mean) / parts  # far past what chance could give
    return np.where((sd > 0).any(0) & ~(sd**2 > limit + 1e-20).any(0), parts, 1)


def wilson_interval(share: Array, trials: Array, quantile: Array | float) -> tuple[Array, Array]:
    """For a share of so many trials."""
    weight = quantile**2 / trials
    centre = (share + weight / 2) / (1 + weight)
    half = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    low, high = _rare_bound(share, trials), 1 - _rare_bound(1 - share, trials)
    return np.minimum(centre - half, low), np.maximum(centre + half, high)


def share_interval(moments: Moments, parts: Array | int) -> tuple[Array, Array]:
    """Wilson's interval, which keeps its coverage near 0 and 1, for a mean of shares of `parts` independent things.

    The number of trials is the one that would give the observed spread (Korn & Graubard 1998). Where no spread was
    seen, it is the number of things drawn, and the mean can be off only by the replicates that might yet differ: up
    to about 3.7 in n, each of them by as much as there is room for.
    """
    share, n = np.clip(moments.mean, 0, 1), moments.n
    varies = moments.squares > 0
    trials = np.divide(share * (1 - share) * n * (n - 1), moments.squares, out=np.ones_like(share), where=varies)
    trials = np.where(varies & (trials > 0), trials, n * parts)
    low, high = wilson_interval(share, trials, np.where(varies, t_quantile(n - 1), t_quantile(np.inf)))
    unseen = np.where(varies, 1, unseen_share(n))
    return np.clip(low, share * (1 - unseen), share), np.clip(high, share, share + (1 - share) * unseen)


def _rare_bound(share: Array, trials: Array) -> Array:
    """After three events or fewer Wilson's lower bound is too high: use Poisson's (Brown, Cai & DasGupta 2001)."""
    events, bound = share * trials, share.copy()
    rare = (events > 0) & (events < 3.5)
    bound[rare] = gammaincinv(events[rare], 1 - CONFIDENCE) / trials[rare]
    return bound


def paired_half_width(differences: Moments, unseen_jump: Array | float) -> Array:
    """Student's, widened for rare differences. One pair gives none.

    A mean that is made of a few jumps may lack about t² of them by chance, as in Wilson's interval for a count of 0,
    and that is added in quadrature. The size of a jump is the third central moment over the second, which vanishes for
    normal differences. Where all the differences were alike, it is `unseen_jump`.
    """
    n, second, t = differences.n, differences.squares, t_quantile(differences.n - 1)
    varies = second > n * (1e-9 * differences.mean) ** 2  # by more than rounding
    jump = np.divide(np.abs(differences.cubes), second, out=np.zeros_like(second) + unseen_jump, where=varies)
    return np.asarray(t * np.hypot(np.sqrt(second / (n * max(n - 1, 1))), t * jump / n))


def more_replicates(replicates: int, widest: float, asked: float) -> int:
    """Intervals shrink as 1/√n. The number is rounded up to two digits."""
    wanted = replicates * min(_MOST_GROWTH, _SPARE * min(_MOST_GROWTH, widest / asked) ** 2)
    step: int = 10 ** max(0, len(str(int(wanted))) - 2)
    return math.ceil(wanted / step) * step
