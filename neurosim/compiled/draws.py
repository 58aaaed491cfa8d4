"""Counter-based random draws: Philox4x32-10 (Salmon, Moraes, Dror & Shaw, SC 2011).

A draw is a pure function of (stream, replicate, unit, when). So it cannot depend on the order of the work, and one
decision never moves another's numbers. `when` is a practice's number, or a tick for what is fresh at each reading.
"""

import hashlib
import math
from functools import partial
from typing import TypeAlias

import numpy as np

from neurosim.compiled.elementary import polynomial
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import (
    WIDTH,
    Array,
    Lanes,
    aligned_empty,
    convert,
    fused,
    load,
    padded,
    reinterpret,
    store,
)

Words: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]

_UNIFORM, _EXPONENTIAL, _NORMAL, _LOGNORMAL = range(4)
_LOW = 0xFFFFFFFF
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(6))


def stream(seed: int, name: str) -> int:
    """The key of the draws for one kind of decision. Hashed, so that neighbouring seeds share nothing."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{name}".encode()).digest()[:8]) >> 2


@inline
def draw(key: int, replicate: Lanes, unit: Lanes, when: Lanes) -> Words:
    """Four random words a lane. For four more, add 1 to the key."""
    # 64-bit lanes hold the full products. Their upper halves carry litter, which the masks drop for free.
    when = convert(when, np.uint64)
    a, b, c, d = convert(replicate, np.uint64), convert(unit, np.uint64), when, when >> 32
    low_key, high_key = key, key >> 32
    for _ in range(10):
        first, second = (a & _LOW) * 0xD2511F53, (c & _LOW) * 0xCD9E8D57
        a, b, c, d = (second >> 32) ^ b ^ low_key, second, (first >> 32) ^ d ^ high_key, first
        low_key += 0x9E3779B9
        high_key += 0xBB67AE85
    return convert(a, np.uint32), convert(b, np.uint32), convert(c, np.uint32), convert(d, np.uint32)


@inline
def uniform(word: Lanes) -> Lanes:
    """A float32 strictly between 0 and 1."""
    whole = convert(reinterpret(word >> 1, np.int32), np.float32)
    return np.minimum(fused(2.0**-31, whole, 2.0**-32), 1 - 2.0**-24)


@inline
def logistic(word: Lanes) -> Lanes:
    u = uniform(word)
    return np.log(u / (1 - u))


@inline
def normal(words: Words) -> Lanes:
    """Box and Muller's transform, on half a turn."""
    angle = (uniform(words[1]) - 0.5) * math.pi
    return np.sqrt(-2 * np.log(uniform(words[0]))) * angle * polynomial(angle * angle, _SINE)


@kernel
def _fill(key: int, rows: Array, columns: Array, kind: int, sigma: float, out: Array) -> None:
    """The counter of out[i, j] is rows[:, i] + columns[:, j]."""
    for row in range(len(out)):
        for at in range(0, out.shape[1], WIDTH):  # the last vector runs into the next row, which comes later
            replicate, unit = load(columns[0], at) + rows[0, row], load(columns[1], at) + rows[1, row]
            words = draw(key, replicate, unit, load(columns[2], at) + rows[2, row])
            value = normal(words) if kind >= _NORMAL else uniform(words[0])
            if kind == _EXPONENTIAL:
                value = -np.log(value)
            store(out[row], at, np.exp(sigma * value) if kind == _LOGNORMAL else value)


def _sample(
    kind: int, key: int, replicate: Array | int, unit: Array | int, when: Array | int, sigma: float = 1
) -> Array:
    """Draws in float32, as [replicate, unit]. `when` is one for all, or one for each replicate."""
    count, units = max(np.size(replicate), np.size(when)), np.size(unit)
    by_replicate, by_unit = np.zeros((3, padded(count)), np.int64), np.zeros((3, padded(units)), np.int64)
    by_replicate[0, :count], by_unit[1, :units], by_replicate[2, :count] = map(np.ravel, (replicate, unit, when))
    if 2 * units >= WIDTH:
        _fill(key, by_replicate, by_unit, kind, float(sigma), out := aligned_empty((count, units), np.float32))
        return out
    _fill(key, by_unit, by_replicate, kind, float(sigma), out := aligned_empty((units, count), np.float32))
    return np.ascontiguousarray(out.T)


uniforms, exponentials, normals, lognormals = (partial(_sample, kind) for kind in range(4))
"""Each takes the other arguments of `_sample`. A lognormal has the median 1, and an exponential the mean 1."""
