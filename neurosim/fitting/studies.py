"""Study tables, where a row is a group's recall after set practices, and their fit by the exact p(t)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.neurons.exact import ExactRetention
from neurosim.errors import InputError, refusal, suggest
from neurosim.fitting.parameters import Family, Values, family
from neurosim.fitting.search import LocalOptimum, Problem, search
from neurosim.io.durations import TICKS
from neurosim.laws.law import RECALL, STUDY
from neurosim.laws.named import Search
from neurosim.laws.read_out import ReadOut, recall_by_count, recall_chance
from neurosim.scenario.scenario import Scenario

_MOST_TERMS = 10**6
_MOST_FOLDS = 40
_USUAL_MISS = 0.03  # only sets the scale of the search's tolerance
_OF_EXPERIMENTS = ("stability", "threshold")  # they stand for the material and the people
_OF_RETRIEVAL = ("retrieval", "ceiling", "refractory")
_recall_by_count = lru_cache(4096)(recall_by_count)  # most steps of a search leave the read-out as it is


@dataclass(frozen=True)
class Experiments(Family):
    """Several experiments share all parameters but those that are named after one, as in `stability[hopper]`."""

    names: list[str]

    def search(self, name: str) -> Search:
        return super().search(name.partition("[")[0])

    def scenario(self, values: Values) -> Scenario:
        """That of the first."""
        return super().scenario(self.values_in(self.names[0], values))

    @staticmethod
    def values_in(experiment: str, values: Values) -> Values:
        own = {name.removesuffix(f"[{experiment}]"): value for name, value in values.items()}
        return {name: value for name, value in own.items() if "[" not in name}


@dataclass(frozen=True)
class Conditions:
    """A row for each."""

    ticks: Array
    """Of its practices, in order, with −1 after the last; and then that of its test."""
    practices: Array
    """The kind of each of those, or −1 for the preset's."""
    experiment: Array
    """Its name, or "" if the table has none."""

    def where(self, rows: Array) -> "Conditions":
        return Conditions(self.ticks[rows], self.practices[rows], self.experiment[rows])

    @cached_property
    def _distinct(self) -> tuple["Conditions", Array]:
        keys = np.column_stack([self.ticks, self.practices, pd.factorize(self.experiment)[0]])
        _, first, rows = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return self.where(first), rows

    @cached_property
    def experiments(self) -> dict[str, Array]:
        """The rows of each."""
        return {name: np.flatnonzero(self.experiment == name) for name in dict.fromkeys(self.experiment.tolist())}

    def kinds(self, default: int) -> Array:
        return np.where(self.practices < 0, default, self.practices)

    def later_kinds(self, default: int) -> Array:
        """Of all practices but the first, which has nothing to retrieve."""
        return np.asarray(self.kinds(default)[:, 1:][self.ticks[:, 1:-1] >= 0])

    @property
    def groups(self) -> Array:
        """Equal conditions share a number."""
        return self._distinct[1]

    def chances(self, family: Family, sets: list[Values]) -> Array:
        """As [set of values, row]."""
        distinct, rows = self._distinct
        stacked: dict[str, Any] = {name: np.array([[values[name]] for values in sets]) for name in sets[0]}
        law, shape = family.law(stacked), (len(sets), len(distinct.ticks))
        if law.counts and len(np.unique(distinct.later_kinds(law.practice) == RECALL)) > 1:
            raise InputError('Under rule = "count" all practices are recall or none is. Use rule = "spacing".')
        initial, by_count = np.empty(shape), np.empty((*shape, family.traces.neurons + 1))
        for name, own in distinct.experiments.items():
            if isinstance(family, Experiments) and name not in family.names:
                raise refusal("experiment", name, f"should be one of those fitted. {suggest(name, family.names)}")
            its = Experiments.values_in(name, stacked)
            read_outs = map(ReadOut._make, np.hstack(np.broadcast_arrays(*family.read_out(its))).tolist())
            initial[:, own] = its["stability"] * TICKS["day"]
            by_count[:, own] = [[_recall_by_count(read_out, family.traces.neurons)] for read_out in read_outs]
        exact = ExactRetention(law, initial, intact=False)
        retention = exact.after(distinct.ticks[:, :-1], distinct.kinds(law.practice), distinct.ticks[:, -1])
        return np.asarray(recall_chance(by_count, retention[None])[:, rows])


@dataclass(frozen=True)
class StudyTable:
    source: str
    table: pd.DataFrame
    """`practice_days`, `test_day` and `recall`, and any of `experiment`, `condition`, `practices` and `n`."""
    conditions: Conditions


def study_family(
    conditions: Conditions, preset: str | None, free: Iterable[str] | None, changes: Mapping[str, Any]
) -> Family:
    """Tests and several experiments call for `facts`. A table too small for all of it fits an experiment's own."""
    names = list(conditions.experiments)
    preset = preset or ("facts" if len(names) > 1 or conditions.later_kinds(STUDY).any() else "lab")
    found = family(preset, free, changes, None)
    moving, own = found.free, [name for name in _OF_EXPERIMENTS if name in found.moving]
    if not conditions.later_kinds(found.law({}).practice).any():
        for name in _OF_RETRIEVAL:
            if (named := free is not None and name in moving) or changes.get(f"reinforcement.{name}"):
                problem = "has no effect: the table has no recall or review. Remove it."
                raise refusal("free" if named else "changes", name, problem)
        moving = [name for name in moving if name not in _OF_RETRIEVAL]
    if free is None and preset == "facts":
        moving = [name for name in moving if name not in ("spread", "softness")]  # large ones give false optima
        if conditions.groups.max() + 1 < len(moving) + len(own) * (len(names) - 1) + 2:
            moving = own or moving
    if len(names) == 1 or not own:
        return replace(found, free=moving)

    def copies(name: str) -> list[str]:
        return [f"{name}[{experiment}]" for experiment in names] if name in own else [name]

    values = {copy: value for name, value in found.values.items() for copy in copies(name)}
    return Experiments(found.base, values, [copy for name in moving for copy in copies(name)], names)


def study_problem(family: Family, study: StudyTable, by_default: bool) -> Problem:
    """Least squares, or with counts the binomial likelihood.

    Few tables determine `facts`. So what it frees `by_default` leans on the studies behind it, but for a table's own.
    """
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

    def predict(sets: list[Values]) -> Array:
        chances = study.conditions.chances(family, sets)
        return 1e-9 + (1 - 2e-9) * chances if counted else chances

    weights = study.table["n"].to_numpy() if counted else np.full(len(recall), _USUAL_MISS**-2)
    leans = [by_default and name.partition("[")[0] not in _OF_EXPERIMENTS for name in family.moving]
    scale = np.where(leans, 0.2, 2) if family.base.preset == "facts" else 100
    return Problem(family, predict, recall, weights, counted, scale, difference_step=1e-6, tolerance=1e-6)


def fit_study(problem: Problem) -> list[LocalOptimum]:
    """Far from the data the curves are flat, so the search also starts at other time scales."""
    start, own = problem.family.values, [name for name in problem.family.free if name.partition("[")[0] == "stability"]
    factors = (1, 1e-4, 1e-2, 30) if own else (1,)
    return search([problem], [start | {name: start[name] * factor for name in own} for factor in factors])[0]


def held_out_shares(problem: Problem, study: StudyTable, fitted: Values) -> Array:
    """Each row's recall under the model, and under a constant, when its condition is left out of the fit.

    Beyond 40 conditions, every 40th is left out at a time.
    """
    folds = study.conditions.groups % _MOST_FOLDS
    if not folds.any():
        return np.full((2, len(folds)), np.nan)
    rests = [replace(problem, weights=problem.weights * (folds != fold)) for fold in range(folds.max() + 1)]
    chances = problem.predict([optima[0].values for optima in search(rests, [fitted])])
    means = np.array([np.average(rest.observed, weights=rest.weights) for rest in rests])
    return np.array([chances[folds, np.arange(len(folds))], means[folds]])
