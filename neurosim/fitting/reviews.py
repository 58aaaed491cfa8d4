"""The fit to a review log, and its score on reviews that came later than those it was fitted to."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurosim.errors import InputError
from neurosim.fitting.parameters import Family, Values
from neurosim.fitting.people.predictor import FIRST_RATE, Predictor, first_view_rate, sampled
from neurosim.fitting.people.ranges import share_forecast
from neurosim.fitting.search import LocalOptimum, Problem, search
from neurosim.scenario.histories import Histories

FEWEST_REVIEWS = 20
_MINOR_WEIGHT = 0.1  # of first views and repeats, which draw on a short-term memory that the model lacks
_ROWS_IN_A_SKETCH, _ROWS_IN_A_FOLD = 30_000, 100_000
_ROWS_IN_ALL_STEPS = 2_000_000  # further steps on a long log creep along ridges, and hardly change a prediction
_FOLDS = 5
_ROUGH = 2  # the tolerance on a sample, whose optimum lies further than this from that of all rows


def usual_rate(histories: Histories) -> float:
    """The share of passes, as a constant would predict it: short of certain, if all have one outcome."""
    outcomes = histories.recalled[histories.scored]
    return float(np.clip(outcomes.sum(), 0.5, len(outcomes) - 0.5) / len(outcomes))


def is_enough(histories: Histories) -> bool:
    return bool(histories.scored.sum() >= FEWEST_REVIEWS)


def require_enough(histories: Histories, source: str) -> None:
    if not is_enough(histories):
        kind = "have an outcome" if histories.repeats_count else "came 6 hours or more after the item's last"
        raise InputError(
            f"{source} has too little data to fit: of its {histories.real.sum():,} reviews, {histories.scored.sum():,} "
            f"{kind}. A fit needs {FEWEST_REVIEWS} such reviews. Give a longer log, or simulate with a preset."
        )


def review_problem(predictor: Predictor) -> Problem:
    """Its rows are in order of time."""
    family, histories = predictor.family, predictor.histories
    weights = (np.where(histories.counts, 1, _MINOR_WEIGHT) * histories.fitted)[predictor.order]
    return Problem(
        family, predictor.in_order, histories.recalled[predictor.order], weights,
        binomial=True, prior_scale=1, difference_step=2e-3, tolerance=max(0.1, weights.sum() / 200_000),
        most_steps=max(3, _ROWS_IN_ALL_STEPS // len(histories)),
    )  # fmt: skip


def _thinned(histories: Histories, rows: int) -> Histories:
    kept = sampled(histories, rows)
    return sample if not kept.all() and is_enough(sample := histories.where(kept)) else histories


def fit_reviews(predictor: Predictor, start: Values | None = None, is_sample: bool = False) -> list[LocalOptimum]:
    """Without a `start`, a long log is first sketched on some of its items, which leaves few steps to take on all."""
    family, histories = predictor.family, predictor.histories
    if not start and (sample := _thinned(histories, max(_ROWS_IN_A_SKETCH, len(histories) // 6))) is not histories:
        start = fit_reviews(Predictor(family, sample), is_sample=True)[0].values
    problem = review_problem(predictor)
    return search([replace(problem, tolerance=_ROUGH) if is_sample else problem], [start or family.values])[0]


class Fold(NamedTuple):
    """A fit to the rows before the tick `start`, which is tested on those from there to the next fold."""

    start: int
    optimum: LocalOptimum
    first_rate: float
    usual_rate: float


def fit_folds(family: Family, histories: Histories) -> list[Fold]:
    """The scored rows are cut by time into six parts. A part has no fold if too little comes before it."""
    ticks, folds = np.sort(histories.tick[histories.scored]), list[Fold]()
    cuts = np.unique(ticks[len(ticks) - len(ticks) // (_FOLDS + 1) * np.arange(1, _FOLDS + 1)])
    for start in cuts.tolist():
        if is_enough(earlier := histories.where(histories.tick < start)):
            before = folds[-1].optimum.values if folds else None  # which saw no later row either
            sample = _thinned(earlier, _ROWS_IN_A_FOLD)
            optima = fit_reviews(Predictor(family, sample), before, is_sample=sample is not earlier)
            folds.append(Fold(start, optima[0], first_view_rate(earlier), usual_rate(earlier)))
    return folds


def held_out_chances(predictor: Predictor, folds: list[Fold]) -> pd.DataFrame:
    """Each `row` that a fold tests, with its chance under the `model` and under a `constant`."""
    rows, order = predictor.histories, predictor.order
    chances = predictor.in_order([fold.optimum.values | {FIRST_RATE: fold.first_rate} for fold in folds])
    numbers = np.searchsorted([fold.start for fold in folds], rows.tick[order], "right") - 1
    tested = np.flatnonzero(rows.scored[order] & (numbers >= 0))
    constant = np.array([fold.usual_rate for fold in folds])[numbers[tested]]
    return pd.DataFrame({"row": order[tested], "model": chances[numbers[tested], tested], "constant": constant})


def backtests(family: Family, histories: Histories, folds: list[Fold]) -> pd.DataFrame:
    """At the `start` of each fold, the forecast of each item's next review, beside the share that `recalled`."""
    histories, found = _thinned(histories, _ROWS_IN_A_FOLD), []
    for start, optimum, *_ in folds:
        before = histories.tick < start
        rows = np.flatnonzero(~before & np.roll(before, 1) & ~histories.first & histories.scored)
        if len(rows):
            readings = histories.item[rows], histories.tick[rows]
            ahead = share_forecast(family, optimum, histories.where(before), readings)
            found.append((start, len(rows), *ahead.range(), histories.recalled[rows].mean()))
    table = pd.DataFrame(found, columns=["start", "n", "forecast", "low", "high", "recalled"])
    return table.assign(held=table["recalled"].between(table["low"], table["high"]))
