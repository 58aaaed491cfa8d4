"""Counter-based random draws: Philox4x32-10 (Salmon, Moraes, Dror & Shaw, SC 2011).

A draw is a pure function of (stream, replicate, unit, when). So it cannot depend on the order of the work, and one
decision never moves another's numbers. `when` is a practice's number, or a tick for what is fresh at each reading.
"""

import hashlib
import math
from functools import partial
from typing import TypeAlias

import numpy as np

from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import (
    WIDTH,
    Array,
    Lanes,
    aligned_empty,
    convert,
    fused,
    high_product,
    load,
    padded,
    polynomial,
    reinterpret,
    store,
    swapped,
)

Words: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]

_UNIFORM, _EXPONENTIAL, _NORMAL, _LOGNORMAL = range(4)
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(6))


def stream(seed: int, name: str) -> int:
    """The key of the draws for one kind of decision. Hashed, so that neighbouring seeds share nothing."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{name}".encode()).digest()[:8]) >> 2


@inline
def _round(words: Words, key: int, number: int) -> Words:
    a, b, c, d = words
    low_key, high_key = key + number * 0x9E3779B9, (key >> 32) + number * 0xBB67AE85
    first, second = 0xD2511F53, 0xCD9E8D57
    return high_product(c, second) ^ (b ^ low_key), c * second, high_product(a, first) ^ (d ^ high_key), a * first


@inline
def _five_rounds(words: Words, key: int, first: int) -> Words:
    """LLVM would leave a loop as it is. Written out, it drops the work for words that are not used."""
    words = _round(_round(words, key, first), key, first + 1)
    return _round(_round(_round(words, key, first + 2), key, first + 3), key, first + 4)


@inline
def draw(key: int, replicate: Lanes, unit: Lanes, when: Lanes) -> Words:
    """Four random words a lane. For four more, add 1 to the key."""
    # Two of the words are kept `swapped`, since each round combines them with a `high_product` of the other two.
    when = convert(when, np.uint64)
    low, high = convert(when, np.uint32), convert(when >> 32, np.uint32)
    words = convert(replicate, np.uint32), swapped(convert(unit, np.uint32)), low, swapped(high)
    a, b, c, d = _five_rounds(_five_rounds(words, key, 0), key, 5)
    return a, swapped(b), c, swapped(d)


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
