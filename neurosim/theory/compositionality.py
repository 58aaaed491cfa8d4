"""Necessary conditions for f = h(g₁(x₁, x₂), g₂(x₃, x₄), ...) with smooth constituents (Theorem 2.2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from neurosim.compiled.vectors import Array
from neurosim.errors import refusal
from neurosim.network.network import as_rows
from neurosim.theory.sobolev import STEP, Function, difference, extrapolated, values_of

_POINTS = 256


@dataclass(frozen=True)
class Condition:
    """What should be 0, at each point, and the most that the error of its derivatives can explain."""

    residuals: Array
    allowed: float

    @property
    def violated(self) -> bool:
        return bool(np.abs(self.residuals).max() > self.allowed)


@dataclass(frozen=True)
class Compositionality:
    """A violated condition rules the pairing out. A zero residual proves nothing. Subscripts are derivatives."""

    equation_13: Condition
    """f₁₁₃f₁₄ − f₁₁₄f₁₃."""
    gradients: Condition
    """The stronger fᵢ₃f₄ − fᵢ₄f₃ for i = 1, 2, and fᵢ₁f₂ − fᵢ₂f₁ for i = 3, 4, as four columns."""

    @property
    def ruled_out(self) -> bool:
        return self.equation_13.violated or self.gradients.violated


def compositionality(
    function: Function, inputs: int = 4, pairs: Sequence[Sequence[int]] = ((0, 1), (2, 3)), x: ArrayLike | None = None
) -> Compositionality:
    """Test whether two `pairs` of columns can each enter `function` through one value, at `x` or all over [-1, 1]ⁿ.

    >>> found = compositionality(lambda x: x[:, 0] * x[:, 2] + x[:, 1] * x[:, 3])
    >>> found.equation_13.violated, found.ruled_out
    (False, True)
    """
    columns = [column for pair in pairs for column in pair]
    if list(map(len, pairs)) != [2, 2] or len(set(columns) & set(range(inputs))) != 4:
        raise refusal("pairs", pairs, f"should be two pairs of different columns, from 0 to {inputs - 1}.")
    asked = None if x is None else as_rows("x", x, inputs)
    # The error is judged on many points, even when few are asked for.
    generator = np.random.default_rng(0)
    points = generator.uniform(-1, 1, (_POINTS, inputs))
    if asked is not None:
        points = np.vstack([asked, asked[np.arange(_POINTS) % len(asked)] + STEP * points])
    coarse, fine = (_residuals(function, points, columns, step) for step in (STEP, STEP / 2))
    rounding = 1e-9 * float(np.ptp(values_of(function, points))) ** 2
    shown = slice(None if asked is None else len(asked))
    return Compositionality(
        *(
            Condition(extrapolated(wide, narrow)[shown], 10 * float(np.abs(wide - narrow).max()) + rounding)
            for wide, narrow in zip(coarse, fine, strict=True)
        )
    )


def _residuals(function: Function, x: Array, columns: list[int], step: float) -> tuple[Array, Array]:
    @cache
    def f(*subscripts: int) -> Array:
        orders = np.bincount([columns[subscript - 1] for subscript in subscripts], minlength=x.shape[1])
        return difference(function, x, orders.tolist(), step)

    gradients = [f(i, j) * f(k) - f(i, k) * f(j) for i, j, k in ((1, 3, 4), (2, 3, 4), (3, 1, 2), (4, 1, 2))]
    return f(1, 1, 3) * f(1, 4) - f(1, 1, 4) * f(1, 3), np.column_stack(gradients)
