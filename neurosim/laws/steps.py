"""Learning steps: the short repeats that a new or a failed card must pass before it gets an interval."""

from collections.abc import Sequence

import numpy as np

from neurosim.compiled.jit import inline
from neurosim.compiled.vectors import Array, Lanes
from neurosim.io.durations import DAY
from neurosim.laws.schedulers import AGAIN, by_grade

NEW = np.inf
"""A card's `step` counts those that it has still to pass: upwards in learning, and downwards in relearning."""
MOST_STEPS = 12
MOST_TRIES = 15
"""A card that has had so many answers in a row waits a day at its step."""


def step_table(learning: Sequence[int], relearning: Sequence[int]) -> Array:
    """A row for each, in ticks: the number of steps, the delay after Hard at the first, and the steps."""
    table = np.zeros((2, 2 + MOST_STEPS))
    for row, steps in zip(table, (learning, relearning), strict=True):
        if steps:
            hard = np.mean(steps[:2]) if len(steps) > 1 else min(1.5 * steps[0], steps[0] + DAY)
            row[: 2 + len(steps)] = len(steps), round(hard / DAY) * DAY if hard > DAY else hard, *steps
    return table


@inline
def _climb(steps: Array, left: Lanes, grade: Lanes) -> tuple[Lanes, Lanes]:
    count = steps[0]
    left = np.minimum(left, count)
    left = np.maximum(np.where(grade == AGAIN, count, left - by_grade(grade, 0.0, 0.0, 1.0, count)), 0)
    delay = np.where(grade == AGAIN, steps[2], 0 * left + steps[1])
    for step in range(1, int(count)):
        delay = np.where(left == count - step, steps[2 + step], delay)
    return left, delay


@inline
def next_step(table: Array, step: Lanes, grade: Lanes) -> tuple[Lanes, Lanes]:
    """Again goes to the first step, Hard repeats one, Good goes on and Easy skips the rest. Also gives the delay."""
    learning, soon = _climb(table[0], np.abs(step), grade)
    relearning, later = _climb(table[1], np.abs(step), grade)
    return np.where(step > 0, learning, 0 - relearning), np.where(step > 0, soon, later)
