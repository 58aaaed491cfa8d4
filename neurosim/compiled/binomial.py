"""The binomial distribution, for vectors of float64. A lane's result never depends on the other lanes."""

import numpy as np

from neurosim.compiled.draws import draw
from neurosim.compiled.jit import inline
from neurosim.compiled.vectors import Lanes, any_lane, convert, full_like

_LARGEST_MEAN_TO_INVERT = 40.0


@inline
def binomial(trials: int, chance: Lanes, key: int, replicate: Lanes, unit: Lanes, when: Lanes) -> Lanes:
    """A draw from Bin(trials, chance), at a cost that does not grow with `trials`. The counters are those of `draw`."""
    p = np.minimum(chance, 1 - chance)
    if not any_lane(p * trials > 2.0**-55):  # no draw is fine enough to matter
        return np.where(chance > 0.5, trials, full_like(p, 0))
    u, v = _uniforms(key, replicate, unit, when)
    pending = p * trials > _LARGEST_MEAN_TO_INVERT
    count = _inverted(trials, np.where(pending, 0, p), u)
    while any_lane(pending):
        proposal, accepted = _proposed(trials, p, u, v)
        count = np.where(pending & accepted, proposal, count)
        pending &= ~accepted
        key += 1
        u, v = _uniforms(key, replicate, unit, when)
    return np.where(chance > 0.5, trials - count, count)


@inline
def _uniforms(key: int, replicate: Lanes, unit: Lanes, when: Lanes) -> tuple[Lanes, Lanes]:
    words = draw(key, replicate, unit, when)
    return _fine_uniform(words[0], words[1]), _fine_uniform(words[2], words[3])


@inline
def _fine_uniform(high: Lanes, low: Lanes) -> Lanes:
    """52 random bits, strictly between 0 and 1."""
    return convert(high, np.float64) * 2.0**-32 + (convert(low >> 12, np.float64) + 0.5) * 2.0**-52


@inline
def _inverted(trials: int, p: Lanes, u: Lanes) -> Lanes:
    """Walk up the distribution until its mass passes u."""
    odds, term, count = p / (1 - p), np.exp(trials * np.log1p(-p)), full_like(p, 0)
    for k in range(trials):
        u -= term
        term *= odds * ((trials - k) / (k + 1))
        further = (u > 0) & (term > 1e-40)  # rounding may leave a little of u over
        if not any_lane(further):
            break
        count = np.where(further, count + 1, count)
    return count


@inline
def _proposed(trials: int, p: Lanes, u: Lanes, v: Lanes) -> tuple[Lanes, Lanes]:
    """One try of the transformed rejection BTRS (Hörmann 1993), whose constants these are."""
    sd, odds, edge = np.sqrt(trials * p * (1 - p)), p / (1 - p), 0.5 - np.abs(u - 0.5)
    b = 1.15 + 2.53 * sd
    a = -0.0873 + 0.0248 * b + 0.01 * p
    place = (2 * a / edge + b) * (u - 0.5) + trials * p + 0.5
    k, mode = _floor(np.minimum(np.maximum(place, 0), trials)), _floor((trials + 1) * p)
    rest, rest_of_mode = trials - k + 1, trials - mode + 1
    log_ratio = (
        (mode + 0.5) * np.log((mode + 1) / (odds * rest_of_mode))
        + (trials + 1) * np.log(rest_of_mode / rest)
        + (k + 0.5) * np.log(odds * rest / (k + 1))
        + (_stirling(mode + 1) + _stirling(rest_of_mode) - _stirling(k + 1) - _stirling(rest))
    )
    height = v * (2.83 + 5.1 / b) * sd / (a / (edge * edge) + b)
    return k, (place >= 0) & (place < trials + 1) & (np.log(height) <= log_ratio)


@inline
def _floor(x: Lanes) -> Lanes:
    return convert(convert(x, np.int32), np.float64)


@inline
def _stirling(x: Lanes) -> Lanes:
    """What Stirling's formula leaves out of log Γ(x)."""
    inverse = 1 / x
    return (1 / 12 - (1 / 360 - inverse * inverse * (1 / 1260)) * inverse * inverse) * inverse


@inline
def at_least(needed: int, trials: int, log_ways: float, chance: Lanes) -> Lanes:
    """P(Bin(trials, chance) ≥ needed). `log_ways` is log C(trials, needed)."""
    # Sum the tail that lies away from the mode, so that its terms only shrink.
    flipped, failures = chance * (trials + 1) > needed, trials - needed + 1
    p, k = np.where(flipped, 1 - chance, chance), np.where(flipped, failures, full_like(chance, needed))
    term = np.exp(log_ways + k * np.log(p) + (trials - k) * np.log1p(-p))
    term = np.where(flipped, term * (needed / failures), term)
    odds, tail, step = p / (1 - p), term, 0
    while any_lane(term > tail * 2.0**-55):
        up, down = needed + step, failures + step
        term *= odds * np.where(flipped, (trials - down) / (down + 1), full_like(p, (trials - up) / (up + 1)))
        tail += term
        step += 1
    tail = np.where(p > 0, tail, 0)
    return np.where(flipped, 1 - tail, tail)
