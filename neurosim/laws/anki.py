"""The intervals of Anki's scheduler, as its manual describes them and as it is seen to behave, without fuzz."""

from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import inline
from neurosim.compiled.vectors import Array, Lanes
from neurosim.laws.schedulers import AGAIN, EASY, GOOD, HARD, by_grade, fsrs

OPTIONS = (
    "fsrs", "graduating_interval", "easy_interval", "minimum_interval", "longest", "starting_ease", "easy_bonus",
    "hard_factor", "lapse_factor", "interval_factor",
)  # fmt: skip
"""A deck's numbers, with intervals in days. Those of `fsrs_numbers` follow them."""
_FSRS, _GRADUATING, _EASY, _MINIMUM, _LONGEST, _EASE, _BONUS, _HARD, _LAPSE, _FACTOR, _WEIGHTS = range(len(OPTIONS) + 1)


class Card(NamedTuple):
    interval: Lanes  # in days; in relearning, the one that will follow it
    ease: Lanes
    stability: Lanes
    difficulty: Lanes


@inline
def _whole(days: Lanes, least: Lanes) -> Lanes:
    return np.maximum(np.floor(days + 0.50001), least)  # a half rounds up, whatever the last bits of a product


@inline
def _by_ease(options: Array, card: Card, step: Lanes, late: Lanes, grade: Lanes) -> Card:
    days, ease, factor, one = card.interval, card.ease, options[_FACTOR], 0 * grade + 1
    hard = _whole(days * options[_HARD] * factor, days + 1 if options[_HARD] > 1 else one)
    good = _whole((days + late / 2) * ease * factor, hard + 1 if options[_HARD] > 1 else days + 1)
    easy = _whole((days + late) * ease * options[_BONUS] * factor, good + 1)
    passed = np.where(step < 0, np.where(grade == EASY, days + 1, days), np.where(grade == HARD, hard, good))
    passed = np.where((step == 0) & (grade == EASY), easy, passed)
    days = np.where(grade == AGAIN, _whole(days * options[_LAPSE], one * options[_MINIMUM]), passed)
    days = np.where(step > 0, np.where(grade == EASY, options[_EASY], one * options[_GRADUATING]), days)
    ease = np.where(step == 0, np.maximum(ease + by_grade(grade, -0.2, -0.15, 0.0, 0.15), 1.3), ease)
    return Card(days, np.where(step > 0, options[_EASE], ease), card.stability, card.difficulty)


@inline
def _by_fsrs(options: Array, card: Card, step: Lanes, gap: Lanes, grade: Lanes) -> Card:
    days = stability = difficulty = below = 0 * grade
    for button in range(AGAIN, EASY + 1):
        own = fsrs(options[_WEIGHTS:], card.stability, card.difficulty, gap, 0 * grade + button)
        # Easy gives at least a day more than Good, and in a review so does Good than Hard.
        below = np.where(((step == 0) & (button == GOOD)) | (button == EASY), np.maximum(own[0], below + 1), own[0])
        days, stability = np.where(grade == button, below, days), np.where(grade == button, own[1], stability)
        difficulty = np.where(grade == button, own[2], difficulty)
    return Card(days, card.ease, stability, difficulty)


@inline
def answered(options: Array, card: Card, step: Lanes, gap: Lanes, late: Lanes, grade: Lanes) -> Card:
    """After a grade at this `step`, `gap` days since the card's last answer and `late` days after it fell due."""
    card = _by_fsrs(options, card, step, gap, grade) if options[_FSRS] else _by_ease(options, card, step, late, grade)
    return Card(np.minimum(card.interval, options[_LONGEST]), card.ease, card.stability, card.difficulty)
