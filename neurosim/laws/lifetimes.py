"""The inverse of a forgetting curve: how long a neuron lives until its cumulative hazard reaches a drawn value.

A named curve has a closed form. For any other it is found by bisection. If the curve depends on age / stability
alone, the answers are tabulated once. Bisection then serves only the few cells where the curve bends sharply.
"""

from typing import Any

import numpy as np

from neurosim.compiled.expressions import Constants, Expression, evaluate
from neurosim.compiled.jit import inline
from neurosim.compiled.vectors import Array, Lanes, any_lane, convert, full_like, gather, reinterpret

_INSTANT = 1e-30  # the shortest life: a neuron is retained at the tick of its practice
_ENDLESS = 2.0**62  # ticks, which is past the end of time
_FACTORS = tuple(2.0**2.0**power for power in range(5, -21, -1))  # from half a tick to endless, to 1 part in a million
_FINE_FACTORS = tuple(2.0**2.0**power for power in range(7, -34, -1))

# The leading bits of a float32 hazard are the number of its cell: 512 cells for each doubling, from 2⁻¹⁶ to 2⁵.
_CELL_BITS = 14
_FIRST_CELL, _LAST_CELL = (int(np.float32(2.0**power).view(np.int32)) >> _CELL_BITS for power in (-16, 5))
_CELLS = _LAST_CELL - _FIRST_CELL + 1
_TOLERANCE = 3e-7  # of a cell's error in the retention, about that of a float32 draw
NO_TABLE = np.zeros((0, 3), np.float32)


@inline
def _bisect(
    hazard: Expression, constants: Any, lane: int, inputs: tuple[Lanes, ...], life: Lanes, factors: tuple[float, ...]
) -> Lanes:
    """Lengthen `life` by each factor in turn, as long as the hazard over it stays below the drawn one."""
    age, stability, drawn, matters = inputs
    goal = evaluate(hazard, constants, lane, (age, stability, matters)) + drawn
    for factor in factors:
        longer = life * factor
        life = np.where(evaluate(hazard, constants, lane, (age + longer, stability, matters)) < goal, longer, life)
    return life


def find_lifetimes(hazard: Expression, constants: list[Array], drawn: Array | float, stability: float) -> Array:
    """From age 0, in float64."""
    start = np.asarray(stability * 2.0**-128)
    lives = _bisect(hazard, constants, 0, (0.0, stability, drawn, True), start, _FINE_FACTORS)
    return np.where(lives < stability * 2.0**127, lives, np.inf)


def tabulate(hazard: Expression, constants: list[Array], stability: float) -> Array:
    """For each cell, the coefficients of a parabola that gives life / stability; or NaN where none is close enough."""
    edges = (np.arange(_FIRST_CELL, _LAST_CELL + 2, dtype=np.int32) << _CELL_BITS).view(np.float32).astype(np.float64)
    at_edges = find_lifetimes(hazard, constants, edges, stability) / stability
    middle = find_lifetimes(hazard, constants, edges[:-1] + np.diff(edges) / 2, stability) / stability
    left, right, places = at_edges[:-1], at_edges[1:], np.array([[0.2], [0.8]])
    with np.errstate(all="ignore"):
        table = np.column_stack([left, 4 * middle - 3 * left - right, 2 * (left + right) - 4 * middle])
        lives = stability * (table[:, 0] + places * (table[:, 1] + places * table[:, 2]))
        found = evaluate(hazard, constants, 0, (lives, stability, False))
        close = (np.abs(np.exp(-found) - np.exp(-edges[:-1] - places * np.diff(edges))) < _TOLERANCE).all(0)
        table[~close] = np.nan
        table[left == right, 0], table[left == right, 1:] = left[left == right], 0  # endless lives, or a jump
        table[[0, -1]] = np.nan  # these also take the hazards beyond the table
        return table.astype(np.float32)


@inline
def lifetime(law: Any, constants: Constants, lane: int, drawn: Lanes, stability: Lanes, age: Lanes) -> Lanes:
    """In a kernel: the time from `age` until the hazard has grown by `drawn`, or 0 if that is not positive."""
    life = _closed_form(law.lifetime, constants, lane, (drawn, stability, age))
    life = _searched(law.searched, law.table, constants, lane, (drawn, stability, age), life)
    return np.where(drawn > 0, np.maximum(life, _INSTANT), 0)


# Numba compiles nothing after `if argument is None: return` when it is. A law has one of these two expressions.


@inline
def _closed_form(inverse: Expression | None, constants: Constants, lane: int, inputs: tuple[Lanes, ...]) -> Lanes:
    if inverse is None:
        return inputs[0]
    return evaluate(inverse, constants, lane, inputs)


@inline
def _searched(
    hazard: Expression | None, table: Array, constants: Constants, lane: int, inputs: tuple[Lanes, ...], life: Lanes
) -> Lanes:
    if hazard is None:
        return life
    drawn, stability, age = inputs
    life, matters = full_like(drawn, np.nan), (drawn > 0) & (stability > 0)
    if len(table):
        bits = reinterpret(drawn, np.int32)
        cell = 3 * np.minimum(np.maximum((bits >> _CELL_BITS) - _FIRST_CELL, 0), _CELLS - 1)
        place = convert(bits & (2**_CELL_BITS - 1), np.float32) * 2.0**-_CELL_BITS
        life = stability * (gather(table, 0, cell) + place * (gather(table, 1, cell) + place * gather(table, 2, cell)))
        life = np.where(stability < np.inf, life, np.inf)
    if any_lane(matters & ~(life == life)):
        problem = age, stability, convert(drawn, age), matters
        found = _bisect(hazard, constants, lane, problem, full_like(age, 0.5), _FACTORS)
        life = np.where(life == life, life, convert(np.where(found < _ENDLESS, found, np.inf), np.float32))
    return life
