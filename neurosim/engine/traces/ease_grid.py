"""An item's ease z on a grid of bins, and the read-out as it looks from each bin."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from neurosim.compiled.vectors import Array
from neurosim.laws.read_out import Evidence, ReadOut, margin, recall_by_count

_BINS, _STEP = 17, 0.45
_CERTAINTY = 1e-6  # no outcome is quite impossible, so one slip cannot empty the filter
_LOGISTIC_VARIANCE = math.pi**2 / 3
# These matter little to predictions, so they are not fitted.
_EASY_ABOVE = 5.0  # how far the cut of Easy lies above that of Hard
_FIRST_HARD_BELOW = 3.0  # a first view has a cut of its own, on its logit
SHARPNESS = 1 / (0.4 * math.sqrt(5))  # log answer times scatter as 0.4 times Student's t with 5 degrees of freedom


class FirstViews(NamedTuple):
    """People know some items before they study them: a first view passes with chance logistic(a + familiarity·z)."""

    rate: float
    """The share that pass, which sets a."""
    familiarity: float


def pass_rate(outcomes: Array) -> float:
    """The share of passes, kept off 0 and 1."""
    return float((outcomes.sum() + 0.01) / (len(outcomes) + 0.02))


class EaseGrid(NamedTuple):
    centres: Array
    width: float  # over which z is still spread evenly within a bin
    reach: int  # the most bins that `moves` takes z by
    prior: Array
    first_chance: Array
    chance: Array  # of recall, as [bin, neurons retained]
    moves: Array  # the drift of one practice, as [to, from]
    slope: Array  # of `chance`, in the margin
    first_grades: Array  # the chances of Hard, Good and Easy in a pass, as [bin, grade]
    grades: Array  # as [bin, neurons retained, grade]
    pace: Array  # the log of the answer time that is expected, times `SHARPNESS`


def ease_grid(read_out: ReadOut, neurons: int, first_views: FirstViews, evidence: Evidence) -> EaseGrid:
    centres: Array
    prior: Array
    moves: Array
    if not read_out.spread:
        centres, width, prior, moves = np.zeros(1), 0.0, np.ones(1), np.ones((1, 1))
        chance = recall_by_count(read_out, neurons)[None]
    else:
        centres = _STEP * (np.arange(_BINS) - _BINS // 2)
        chance, width = _averaged_over_bins(read_out, neurons, centres)
        prior = np.exp(-(centres**2) / (2 - width**2 / 6))
        prior /= prior.sum()
        moves = _drift(prior, read_out.persistence)
    first_chance = _first_chance(prior, first_views.familiarity * centres, first_views.rate)
    first_chance, chance = (np.clip(values, _CERTAINTY, 1 - _CERTAINTY) for values in (first_chance, chance))
    reach = int(np.abs(np.subtract(*np.nonzero(moves > 1e-5))).max())
    lead = margin(read_out, np.arange(neurons + 1)) + read_out.spread * centres[:, None]
    # Luck and the width of a bin set the scale on which the chance rises.
    slope = chance * (1 - chance) / max(math.hypot(read_out.softness, read_out.spread * _STEP / 4), 0.25)
    first_grades = _grade_chances(logit(first_chance), _FIRST_HARD_BELOW, evidence.grade_noise)
    grades = _grade_chances(lead, evidence.hard_below, evidence.grade_noise)
    pace = (evidence.slowness - evidence.quickening * lead) * SHARPNESS
    tables = prior, first_chance, chance, moves, slope, first_grades, grades, pace
    return EaseGrid._make([centres, width, reach, *(np.ascontiguousarray(table, np.float32) for table in tables)])


def _grade_chances(lead: Array, cut: float, scale: float) -> Array:
    above_hard, above_good = expit((lead - cut) / scale), expit((lead - cut - _EASY_ABOVE) / scale)
    return np.maximum(np.stack([1 - above_hard, above_hard - above_good, above_good], -1), _CERTAINTY)


def _averaged_over_bins(read_out: ReadOut, neurons: int, centres: Array) -> tuple[Array, float]:
    """Without the average, a small softness makes the likelihood a staircase.

    The average acts like more luck, so the softness gives up that much variance, as far as it has any. What is left
    over is the width of z within a bin.
    """
    span, luck = max(read_out.spread, 1e-6) * _STEP, read_out.softness**2
    blur = span**2 / 12 / _LOGISTIC_VARIANCE
    softness = max(luck / math.sqrt(luck + blur), 1e-9)
    counts = np.arange(neurons + 1)
    lead = margin(read_out, counts) + read_out.spread * centres[:, None]
    integral = [softness * np.logaddexp(0, (lead + edge) / softness) for edge in (span / 2, -span / 2)]
    return (counts >= read_out.minimum) * (integral[0] - integral[1]) / span, _STEP * math.sqrt(blur / (luck + blur))


def _drift(prior: Array, persistence: float) -> Array:
    """A walk between neighbouring bins that keeps the prior, run until z is correlated by `persistence`."""
    root = np.sqrt(prior)
    symmetric = np.eye(_BINS, k=1) + np.eye(_BINS, k=-1)
    rates, modes = np.linalg.eigh(symmetric - np.diag(symmetric @ root / root))
    kept = max(persistence, 1e-9) ** (rates / rates[-2])  # the slowest mode that decays is z itself
    return np.asarray(np.maximum(root[:, None] * (modes * kept) @ modes.T / root, 0))


def _first_chance(prior: Array, leads: Array, rate: float) -> Array:
    offset = float(logit(rate))
    for _ in range(50):  # Newton's method, in logits, where the slope is at most 1
        chance = expit(offset + leads)
        mean = prior @ chance
        step = (logit(rate) - logit(mean)) * mean * (1 - mean) / (prior @ (chance * (1 - chance)))
        offset += float(np.clip(step, -3, 3))
        if abs(step) < 1e-7:
            break
    return np.asarray(expit(offset + leads))
