"""Study tables, where a row is a group's recall after set practices, and their fit by the exact p(t)."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.neurons.exact import ExactRetention
from neurosim.errors import InputError
from neurosim.fitting.parameters import Family, Values
from neurosim.fitting.search import LocalOptimum, Problem, search
from neurosim.io.durations import TICKS
from neurosim.laws.read_out import recall_by_count, recall_chance

_MOST_TERMS = 10**6
_MOST_FOLDS = 40
_USUAL_MISS = 0.03  # only sets the scale of the search's tolerance


@dataclass(frozen=True)
class Conditions:
    """A row for each: the ticks of its practices, in order, with −1 after the last; and then that of its test."""

    ticks: Array

    @cached_property
    def _distinct(self) -> tuple[Array, Array]:
        distinct, rows = np.unique(self.ticks, axis=0, return_inverse=True)
        return distinct, rows

    @property
    def groups(self) -> Array:
        """Equal conditions share a number."""
        return self._distinct[1]

    def chances(self, family: Family, values: Values) -> Array:
        distinct, rows = self._distinct
        initial = np.full(len(distinct), values["stability"] * TICKS["day"])
        exact = ExactRetention(family.law(values), initial, intact=False)
        for practices in distinct.T[:-1]:
            exact.practise(practices, practices >= 0, exact.law.practice)
        by_count = recall_by_count(family.read_out(values), family.traces.neurons)
        return np.asarray(recall_chance(by_count, exact.at(distinct[:, -1])[None])[rows])


@dataclass(frozen=True)
class StudyTable:
    source: str
    table: pd.DataFrame
    """`practice_days`, `test_day` and `recall`, with `condition` and `n` if they were given."""
    conditions: Conditions


def study_problem(family: Family, study: StudyTable) -> Problem:
    """Least squares, or with counts the binomial likelihood."""
    recall, counted = study.table["recall"].to_numpy(), "n" in study.table
    distinct = study.conditions.groups.max() + 1
    if distinct < len(family.free) + 2 and family.free:
        raise InputError(
            f"{study.source} has too little data to fit: {len(family.free)} free parameters need "
            f"{len(family.free) + 2} different conditions, and it has {distinct}. Add rows, or name fewer in `free`."
        )
    if family.free and np.ptp(recall) == 0:
        raise InputError(f"{study.source} has a recall of {recall[0]:g} in every row. A fit needs some forgetting.")
    if distinct * study.conditions.ticks.shape[1] ** 2 > _MOST_TERMS:
        raise InputError(f"{study.source} has too many conditions with that many practices. Fit a review log instead.")

    def predict(values: Values) -> Array:
        chances = study.conditions.chances(family, values)
        return 1e-9 + (1 - 2e-9) * chances if counted else chances

    weights = study.table["n"].to_numpy() if counted else np.full(len(recall), _USUAL_MISS**-2)
    return Problem(family, predict, recall, weights, counted, prior_scale=100, difference_step=1e-6, tolerance=1e-6)


def fit_study(problem: Problem) -> list[LocalOptimum]:
    """Far from the data the curves are flat, so the search also starts at other time scales."""
    start, factors = problem.family.values, (1, 1e-4, 1e-2, 30) if "stability" in problem.family.free else (1,)
    return search(problem, [start | {"stability": start["stability"] * factor} for factor in factors])


def held_out_shares(problem: Problem, study: StudyTable, fitted: Values) -> pd.DataFrame:
    """Each row's recall under the `model`, and under a `constant`, when its condition is left out of the fit.

    Beyond 40 conditions, every 40th is left out at a time.
    """
    folds, predicted = study.conditions.groups % _MOST_FOLDS, np.full((len(problem.observed), 2), np.nan)
    # Every fold takes its first slopes at the same place.
    remembered = lru_cache(32)(lambda pairs: problem.predict(dict(pairs)))
    shared = replace(problem, predict=lambda values: remembered(tuple(values.items())))
    for fold in range(folds.max() + 1 if folds.any() else 0):
        rest, out = shared.on_rows(folds != fold), folds == fold
        predicted[out, 0] = shared.predict(search(rest, [fitted])[0].values)[out]
        predicted[out, 1] = np.average(rest.observed, weights=rest.weights)
    return pd.DataFrame(predicted, columns=["model", "constant"])
