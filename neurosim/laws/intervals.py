"""Schedulers that are a formula: from an item's history to the time until its next review."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from neurosim.compiled.expressions import Constants, Expression, Tree, compute, kernel_constants
from neurosim.compiled.jit import inline
from neurosim.compiled.vectors import Array, Lanes, by_lane
from neurosim.laws.formulas import MATTERS, Formula, Role, explaining, parse

_LEITNER = "where(recalled & (interval > 0), interval * factor, first)"


class History(NamedTuple):
    """What a scheduler knows of the items just practised. Each field is an array, with times in `time_unit`.

    >>> def careful(history):
    ...     return np.where(history.recalled, 2.5 * history.elapsed, 1)
    """

    item: Array
    """Its position among the items."""
    time: Array
    reviews: Array
    """Reviews so far, this one included: 0 at the first study."""
    recalled: Array
    """The outcome of this review."""
    elapsed: Array
    """The time since the review before; 0 at the first study."""
    interval: Array
    """The interval that was set last time; 0 at the first study."""
    streak: Array
    """Passes in a row, this one included."""
    lapses: Array
    """Fails so far, the first study not counted."""


INTERVAL = Role(History._fields, ("time", "elapsed", "interval"), "a positive interval", 1e-37, np.inf, True)


@inline
def streak_and_lapses(reviews: Lanes, streak: Lanes, lapses: Lanes, passed: Lanes) -> tuple[Lanes, Lanes]:
    """After one more outcome."""
    return np.where(passed & (reviews > 0), streak + 1, 0), np.where(~passed & (reviews > 0), lapses + 1, lapses)


@lru_cache(64)
def _translate(formula: Formula | None) -> tuple[Expression, list[Tree]]:
    constants: list[Tree] = []
    tree = formula.on_the_clock(0) if formula else parse(_LEITNER)
    return Expression(tree, (*INTERVAL.variables, MATTERS), constants), constants


class IntervalFormula:
    """A user's formula, or else Leitner's, as the kernel takes it for one block of this `shape`."""

    def __init__(self, formula: Formula | None, values: Mapping[str, Any], shape: tuple[int, ...]) -> None:
        self._formula, (self.expression, trees) = formula, _translate(formula)
        self.constants: Constants = kernel_constants(by_lane([compute(tree, values) for tree in trees], shape))

    def raise_any_fault(self) -> None:
        if self._formula:
            with explaining([self._formula]):
                self.constants.raise_any_fault()
