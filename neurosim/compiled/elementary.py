"""`np.log`, `np.log1p`, `np.exp`, `np.expm1` and `np.tanh` for vectors.

Numba would call the C library once a lane, which is slow and rounds differently from one system to the next. These
are Taylor series in explicitly fused multiply-adds, good to a few units in the last place of float32 or float64.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from neurosim.compiled.jit import inline
from neurosim.compiled.operators import Vector
from neurosim.compiled.pipeline import define_as
from neurosim.compiled.vectors import Lanes, convert, fused, polynomial, reinterpret

_LN2 = math.log(2)
_LN2_HEAD = 0.693359375  # few bits, so that its product with any exponent is exact
_LN2_TAIL = -2.1219444005469058e-4


class _Format(NamedTuple):
    real: Any
    whole: Any
    mantissa: int
    bias: int
    log_series: tuple[float, ...]  # log((1 + s) / (1 - s)) / s, in s²
    exp_series: tuple[float, ...]  # expm1(r) / r


def _format(real: Any, whole: Any, log_terms: int, exp_terms: int) -> _Format:
    log_series = tuple(2 / (2 * k + 1) for k in range(log_terms))
    exp_series = tuple(1 / math.factorial(k + 1) for k in range(exp_terms))
    return _Format(real, whole, np.finfo(real).nmant, np.finfo(real).maxexp - 1, log_series, exp_series)


_FORMATS = {32: _format(np.float32, np.int32, 4, 6), 64: _format(np.float64, np.int64, 10, 13)}


def _for_vectors(function: Any) -> Callable[[Callable[[_Format], Any]], None]:
    """Overload `function` with what the decorated builder makes for the vector's precision."""

    def register(build: Callable[[_Format], Any]) -> None:
        bodies = {bits: build(form) for bits, form in _FORMATS.items()}
        define_as(function, lambda x: bodies[x.dtype.bitwidth], (Vector,))

    return register


@inline
def _log_near_one(excess: Lanes, series: tuple[float, ...]) -> Lanes:
    s = excess / (2 + excess)
    return s * polynomial(s * s, series)


def _split_log(form: _Format) -> Any:
    """A function that gives n and m − 1, where x = m·2ⁿ with m in [√½, √2). Zero and infinity give a finite n."""
    real, whole, mantissa, *_ = form
    root_half = int(real(math.sqrt(0.5)).view(whole))

    @inline
    def split(x: Lanes) -> tuple[Lanes, Lanes]:
        bits = reinterpret(x, whole)
        n = (bits - root_half) >> mantissa
        return convert(n, real), reinterpret(bits - (n << mantissa), real) - 1

    return split


_LOG_SPLITS = {form: _split_log(form) for form in _FORMATS.values()}


@_for_vectors(np.log)
def _log(form: _Format) -> Any:
    split, series = _LOG_SPLITS[form], form.log_series

    def log(x: Lanes) -> Lanes:
        n, excess = split(x)
        return fused(_LN2, n, _log_near_one(excess, series))

    return log


@_for_vectors(np.log1p)
def _log1p(form: _Format) -> Any:
    split, series = _LOG_SPLITS[form], form.log_series

    def log1p(x: Lanes) -> Lanes:
        (n, excess), small = split(1 + x), np.abs(x) < 0.29  # a small x is its own excess, with no rounding
        return fused(_LN2, np.where(small, 0, n), _log_near_one(np.where(small, x, excess), series))

    return log1p


def _split_exp(form: _Format) -> Any:
    """A function that gives 2ⁿ and expm1(r), where x = n·ln 2 + r."""
    real, whole, mantissa, bias, _, series = form
    rounder = 1.5 * 2.0**mantissa + bias  # adding it leaves n + bias in the lowest bits

    @inline
    def split(x: Lanes) -> tuple[Lanes, Lanes]:
        shifted = fused(1 / _LN2, x, rounder)
        n = shifted - rounder
        r = fused(-_LN2_TAIL, n, fused(-_LN2_HEAD, n, x))
        return reinterpret(reinterpret(shifted, whole) << mantissa, real), r * polynomial(r, series)

    return split


_EXP_SPLITS = {form: _split_exp(form) for form in _FORMATS.values()}


@_for_vectors(np.exp)
def _exp(form: _Format) -> Any:
    split, limit = _EXP_SPLITS[form], form.bias * _LN2

    def exp(x: Lanes) -> Lanes:
        # At these two bounds the power of two is exactly 0 and infinity.
        power, rest = split(np.minimum(np.maximum(x, -limit), limit + _LN2))
        return power * (1 + rest)

    return exp


@_for_vectors(np.expm1)
def _expm1(form: _Format) -> Any:
    split, limit = _EXP_SPLITS[form], form.bias * _LN2

    def expm1(x: Lanes) -> Lanes:
        # Levels off near the largest finite number.
        power, rest = split(np.minimum(np.maximum(x, -limit), limit))
        return fused(power, rest, power - 1)

    return expm1


@_for_vectors(np.tanh)
def _tanh(_: _Format) -> Any:
    def tanh(x: Lanes) -> Lanes:
        grown = np.expm1(2 * x)
        return grown / (grown + 2)

    return tanh
