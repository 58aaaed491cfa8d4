"""The fit to a review log, and its score on reviews that came later than those it was fitted to."""

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.traces.ease_grid import FirstViews, ease_grid, pass_rate
from neurosim.engine.traces.filtering import Filter
from neurosim.errors import InputError
from neurosim.fitting.parameters import Family, Values
from neurosim.fitting.search import LocalOptimum, Problem, search
from neurosim.runs.blocks import available_cores
from neurosim.scenario.histories import Histories

FEWEST_REVIEWS, FEWEST_OF_AN_OUTCOME = 50, 5
_MINOR_WEIGHT = 0.1  # of first views and repeats, which draw on a short-term memory that the model lacks
_ROWS_IN_A_SKETCH, _ROWS_IN_A_FOLD = 30_000, 100_000
_FOLDS = 5


def chances(family: Family, values: Values, first_rate: float, rows: Filter) -> Array:
    first_views = FirstViews(first_rate, values.get("familiarity", 0.0))
    grid = ease_grid(family.read_out(values), family.traces.neurons, first_views)
    return rows.chances(family.law(values), values["stability"], grid)


def first_view_rate(histories: Histories) -> float:
    return pass_rate(histories.recalled[histories.first_view])


def log_loss(predicted: Array | float, recalled: Array) -> float:
    return -float(np.log(np.where(recalled, predicted, 1 - predicted)).mean(dtype=np.float64))


def is_enough(histories: Histories) -> bool:
    outcomes = histories.recalled[histories.scored]
    return len(outcomes) >= FEWEST_REVIEWS and min(outcomes.sum(), (~outcomes).sum()) >= FEWEST_OF_AN_OUTCOME


def require_enough(histories: Histories, source: str) -> None:
    if not is_enough(histories):
        outcomes = histories.recalled[histories.scored]
        raise InputError(
            f"{source} has too little data to fit: of its {histories.fitted.sum():,} reviews, {len(outcomes):,} came "
            f"6 hours or more after the item's last, with {outcomes.sum():,} passes and {(~outcomes).sum():,} fails. "
            f"A fit needs {FEWEST_REVIEWS} such reviews, with {FEWEST_OF_AN_OUTCOME} passes and {FEWEST_OF_AN_OUTCOME} "
            "fails. Give a longer log, or simulate with a preset."
        )


def review_problem(family: Family, histories: Histories) -> Problem:
    rows, rate = Filter(histories), first_view_rate(histories)
    weights = np.where(histories.spaced, 1, _MINOR_WEIGHT) * histories.fitted
    return Problem(
        family, lambda values: chances(family, values, rate, rows), histories.recalled, weights,
        binomial=True, prior_scale=1.5, difference_step=2e-3, tolerance=0.1, threads=available_cores(),
    )  # fmt: skip


def _thinned(histories: Histories, rows: int) -> Histories:
    """Every so many items, so that `rows` or more are left."""
    stride = int(histories.fitted.sum()) // rows
    sample = histories.where(np.cumsum(histories.first) % stride == 0) if stride > 1 else histories
    return sample if is_enough(sample) else histories


def fit_reviews(problem: Problem, histories: Histories) -> list[LocalOptimum]:
    """A long log is first sketched on some of its items, which leaves few steps to take on all of them."""
    start, sample = problem.family.values, _thinned(histories, _ROWS_IN_A_SKETCH)
    if sample is not histories:
        start = search(review_problem(problem.family, sample), [start])[0].values
    return search(problem, [start])


def held_out_chances(family: Family, histories: Histories) -> pd.DataFrame:
    """The spaced reviews are cut by time into six parts, and each but the first is predicted by a fit to all before it.

    Gives the `row`, its `fold`, and the chance under the `model` and under a `constant`. A part is left out if
    too little comes before it.
    """
    ticks = np.sort(histories.tick[histories.scored])
    cuts = np.unique(ticks[len(ticks) - len(ticks) // (_FOLDS + 1) * np.arange(1, _FOLDS + 1)])
    folds = cuts.searchsorted(histories.tick, "right")
    parts = [pd.DataFrame({"row": [], "fold": [], "model": [], "constant": []}).astype({"row": int, "fold": int})]
    everything = Filter(histories)
    for fold in range(1, len(cuts) + 1):
        if is_enough(earlier := histories.where(folds < fold)):
            sample = _thinned(earlier, _ROWS_IN_A_FOLD)
            values = fit_reviews(review_problem(family, sample), sample)[0].values
            rows = np.flatnonzero((folds == fold) & histories.scored)
            model = chances(family, values, first_view_rate(earlier), everything)[rows]
            constant = earlier.recalled[earlier.scored].mean()
            parts.append(pd.DataFrame({"row": rows, "fold": fold, "model": model.astype(float), "constant": constant}))
    return pd.concat(parts, ignore_index=True)
