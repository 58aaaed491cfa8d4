"""The adaptive schedulers, from their published formulas: an item's next interval after a grade.

Each keeps a few numbers for every item, its *state*, which are all 0 before its first study.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import inline
from neurosim.compiled.vectors import Array, Lanes

MOST_REVIEWS = 20_000
"""The limit on the reviews of one item: every day for 54 years."""
LEITNER, FORMULA, SM2, FSRS, PLANNED, EXTERNAL, ANKI = range(7)
STATE_ROWS = {LEITNER: 1, FORMULA: 4, SM2: 3, FSRS: 2, PLANNED: 1, EXTERNAL: 0, ANKI: 4}

FSRS_WEIGHTS = (
    0.212, 1.2931, 2.3065, 8.2956, 6.4133, 0.8334, 3.0194, 0.001, 1.8722, 0.1666, 0.796,
    1.4835, 0.0614, 0.2629, 1.6483, 0.6014, 1.8729, 0.5425, 0.0912, 0.0658, 0.1542,
)  # fmt: skip
"""The defaults of FSRS-6, as in open-spaced-repetition/py-fsrs 6."""
AGAIN, HARD, GOOD, EASY = range(1, 5)


class Policy(NamedTuple):
    """A scheduler, as the kernel takes it."""

    scheduler: int
    numbers: Array  # its parameters; for PLANNED, the intervals as [item, review], flattened
    longest: float  # the cap on intervals, in ticks
    stride: int = 0  # for PLANNED, the numbers that each item has


def sm2_ease_step(grade: int) -> int:
    """What a grade from 0 to 5 adds to the ease, in hundredths: 0.1 − (5 − q)(0.08 + 0.02(5 − q))."""
    return 10 - (5 - grade) * (8 + 2 * (5 - grade))


@inline
def by_grade(grade: Lanes, again: float, hard: float, good: float, easy: float) -> Lanes:
    return np.where(
        grade == GOOD, good, np.where(grade == AGAIN, again, np.where(grade == HARD, hard, 0 * grade + easy))
    )


@inline
def sm2(steps: Array, days: Lanes, ease: Lanes, streak: Lanes, grade: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Woźniak (1990): 1 day, 6 days, and then the last interval times the ease. A fail starts the series again."""
    later = np.where(streak == 1, 6, np.ceil(days * ease / 100))
    changed = np.maximum(ease + by_grade(grade, steps[0], steps[1], steps[2], steps[3]), 130)
    goes_on = (grade > AGAIN) & (streak > 0)
    return np.where(goes_on, later, 1), np.where(streak > 0, changed, 250), np.where(goes_on, streak + 1, 1)


def fsrs6_weights(weights: Sequence[float]) -> tuple[float, ...]:
    """Those of FSRS-4.5 or FSRS-5 as Anki runs them under FSRS-6: with the older curve, whose decay is 0.5."""
    w = list(weights)
    if len(w) == 17:  # its first difficulty was linear in the grade, and its steps were not damped
        w[4:7] = w[4] + 2 * w[5], math.log(1 + 3 * w[5]) / 3, w[6] + 0.5
    elif len(w) not in (19, 21):
        raise ValueError(f"has {len(w)} numbers. Give the 17, 19 or 21 weights of FSRS, with points as decimal marks.")
    return (*w, *(0.0, 0.0, 0.0, 0.5)[len(w) - 17 :])


def fsrs_numbers(weights: tuple[float, ...], retention: float) -> Array:
    """The 21 weights, and after them what `fsrs` would otherwise work out anew for each review."""
    w = weights
    factor = 0.9 ** (-1 / w[20]) - 1  # makes recall 90% when the gap equals the stability
    days_per_stability = (retention ** (-1 / w[20]) - 1) / factor
    first_difficulties = [w[4] - math.exp(w[5] * (grade - 1)) + 1 for grade in range(AGAIN, EASY + 1)]
    same_day = [math.exp(w[17] * (grade - GOOD + w[18])) for grade in range(AGAIN, EASY + 1)]
    return np.array([*w, factor, days_per_stability, math.exp(w[8]), *first_difficulties, *same_day])


@inline
def fsrs(w: Array, stability: Lanes, difficulty: Lanes, gap: Lanes, grade: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """FSRS-6. `gap` is in whole days. Gives the days to the next review, the stability and the difficulty."""
    factor, days_per_stability, growth, easiest, lapse = w[21], w[22], w[23], w[27], w[30]
    new, held, passed, same_day = stability == 0, np.maximum(stability, 0.001), grade > AGAIN, gap < 1
    forgotten, lapsed = -np.expm1(-w[20] * np.log1p(factor * gap / held)), ~(passed | same_day)
    # A lapse and a pass each take a log, an exp and an expm1. One of each serves both.
    logarithm = np.log(np.where(lapsed, difficulty, held))
    damping = np.where(same_day, -w[19] * logarithm, -w[9] * logarithm)
    damping = np.exp(np.where(lapsed, w[14] * forgotten - w[12] * logarithm, damping))
    rise = np.expm1(np.where(lapsed, w[13] * np.log1p(held), w[10] * forgotten))
    gain = growth * (11 - difficulty) * damping * rise * by_grade(grade, 1.0, w[15], 1.0, w[16])
    brief = by_grade(grade, w[28], w[29], w[30], w[31]) * damping
    later = np.where(passed, held * (1 + gain), np.minimum(w[11] * damping * rise, held / lapse))
    stability = np.where(same_day, held * np.where(passed, np.maximum(brief, 1), brief), later)
    stability = np.maximum(np.where(new, by_grade(grade, w[0], w[1], w[2], w[3]), stability), 0.001)
    reverted = w[7] * easiest + (1 - w[7]) * (difficulty + (GOOD - grade) * w[6] * (10 - difficulty) / 9)
    difficulty = np.where(new, by_grade(grade, w[24], w[25], w[26], w[27]), reverted)
    return np.maximum(np.rint(stability * days_per_stability), 1), stability, np.minimum(np.maximum(difficulty, 1), 10)
