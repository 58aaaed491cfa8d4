"""The accuracy of the vector log and exp, against NumPy in higher precision."""

from functools import cache

import numpy as np
import pytest

import neurosim.compiled.elementary  # noqa: F401  (teaches Numba these functions for vectors)
from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import WIDTH, load, store

FUNCTIONS = [np.log, np.log1p, np.exp, np.expm1, np.tanh]
COUNT = 2**14
ULPS = 10


@kernel
def _apply(x, out):
    for at in range(0, x.shape[1], WIDTH):
        store(out[0], at, np.log(load(x[0], at)))
        store(out[1], at, np.log1p(load(x[1], at)))
        store(out[2], at, np.exp(load(x[2], at)))
        store(out[3], at, np.expm1(load(x[3], at)))
        store(out[4], at, np.tanh(load(x[4], at)))


def applied(x):
    _apply(x, out := np.empty_like(x))
    return out


@cache
def samples(dtype):
    """Arguments over each function's whole range, tiny ones too, and what the kernel makes of them."""
    reach, half = 0.98 * float(np.log(np.finfo(dtype).max)), COUNT // 2
    wide, small = np.exp(np.linspace(-reach, reach, half)), np.geomspace(1e-30, 0.999, half) * np.resize([1, -1], half)
    near_one, signed = np.linspace(0.5, 2, half), np.linspace(-reach, reach, half // 2)
    signed = np.concatenate([signed, np.linspace(-3, 3, half // 2), small])
    x = np.array(
        [np.append(wide, near_one), np.concatenate([wide[::2], near_one[::2] - 1, small]), *[signed] * 3], dtype
    )
    return x, applied(x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_within_a_few_units_in_the_last_place(function, dtype):
    x, found = (rows[FUNCTIONS.index(function)] for rows in samples(dtype))
    exact = function(x.astype(np.longdouble))
    assert (np.abs(found - exact) / np.spacing(np.abs(exact).astype(dtype))).max() <= ULPS


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_limits_are_exact(dtype):
    arguments = [[1, 1, 1], [0, 0, 0], [-np.inf, 0, 1e6], [-np.inf, 0, -1e6], [-np.inf, 0, np.inf]]
    found = applied(np.array([np.resize(row, WIDTH) for row in arguments], dtype))[:, :3]
    assert found.tolist() == [[0, 0, 0], [0, 0, 0], [0, 1, np.inf], [-1, 0, -1], [-1, 0, 1]]
