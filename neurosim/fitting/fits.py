"""What all fits have, and the fit to a study table."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal
from neurosim.fitting.intervals import estimates
from neurosim.fitting.logs.reading import Log, open_table, read_log
from neurosim.fitting.parameters import Family, Values, family, is_duration, with_unit
from neurosim.fitting.people.predictor import FIRST_RATE, Predictor
from neurosim.fitting.search import LocalOptimum, Problem, search
from neurosim.fitting.study_tables import STUDY_COLUMNS, Conditions, Experiments, is_study, read_conditions, read_study
from neurosim.io.columns import Layout
from neurosim.io.sources import Source
from neurosim.io.tables import Table
from neurosim.laws.law import STUDY
from neurosim.laws.read_out import FORM_SDS
from neurosim.reports.console import new_table
from neurosim.scenario.scenario import Scenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TERMS, _MOST_FOLDS = 10**6, 40
_USUAL_MISS = 0.03  # only sets the scale of the search's tolerance
_OF_EXPERIMENTS = ("stability", "threshold")  # they stand for the material and the people
_OF_RETRIEVAL = ("retrieval", "ceiling", "refractory")


class Fit(ABC):
    """A memory that was fitted to data: a `StudyFit` or a `ReviewFit`. Its tables are worked out when first asked for.

    >>> import neurosim as ns
    >>> fitted = ns.fit(ns.review_log("schedulers", schedule="sm2"))
    >>> ns.run(fitted.scenario, replicates=10).summary["schedule"].unique().tolist()
    ['crammed', 'daily', 'weekly']
    """

    _first_rate = _review_rate = 0.5  # a study says nothing of what people know before it

    def __init__(self, source: str, size: str, family: Family, optima: list[LocalOptimum]) -> None:
        self._size, self._family, self._optima = size, family, optima
        self.source = source if source == "The table" else Path(source).name

    @property
    @abstractmethod
    def _problem(self) -> Problem:
        """What the search is given. It holds functions, which cannot be pickled, so it is made when needed."""

    @property
    def parameters(self) -> dict[str, float]:
        """Each parameter's value, fitted or held. Durations are in days."""
        return dict(self._optima[0].values)

    @property
    def _of_strangers(self) -> dict[str, float]:
        """The parameters for an unknown learner and item, whose ability, form and easiness then widen the spread."""
        values = self.parameters
        form = values.pop("form", 0) * math.hypot(*FORM_SDS)
        spread = math.hypot(values["spread"], form, values.pop("ability", 0), values.pop("easiness", 0))
        return values | {"spread": spread}

    @property
    def _grading(self) -> dict[str, Any]:
        """The keys with which a simulated learner grades as this one does."""
        return {}

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """By parameter: `value`, its 95% interval, and "fitted", "not determined", "on a bound" or "fixed"."""
        return estimates(self._problem, self._optima)

    @cached_property
    def scenario(self) -> Scenario:
        """The fitted memory, on 50 new items. Its three schedules are an example: `replace` them with yours."""
        title = f"Five sessions, three ways, on the memory fitted to {self.source.replace('The table', 'a table')}"
        return self._family.scenario(self.parameters).replace({"title": title} | self._grading)

    def predict(self, table: Source, **layout: Any) -> Array:
        """The chance of recall for each row of a study table or a review log, in the table's order.

        A review is predicted from its item's earlier rows only. A row that `read_reviews` drops gets NaN, and one that
        was logged twice the same chance twice. It takes `columns`, `date_format` and `encoding`, as `fit` does.
        """
        opened = open_table(table, Layout(**layout), STUDY_COLUMNS)
        if is_study(opened):
            return read_conditions(opened.with_roles(STUDY_COLUMNS)).chances(self._family, [self._of_strangers]).ravel()
        if isinstance(self._family, Experiments):
            raise InputError("A fit to several experiments predicts study tables only. Fit one of them, or the log.")
        if self._family.law(self.parameters).counts:
            raise InputError('A fit under rule = "count" predicts study tables only. Fit with rule = "spacing".')
        log = read_log(opened)
        chances = self._chances(log)[log.histories.real]
        # An old item's past may have been judged by its later rows, which must not help to predict its first.
        chances[log.logged.first & ~log.first_views & np.isnan(log.elapsed)] = self._review_rate
        return np.where(log.places < 0, np.nan, chances[log.places])

    def _chances(self, log: Log) -> Array:
        return Predictor(self._family, log.histories).track(self.parameters | {FIRST_RATE: self._first_rate})[0]

    @property
    @abstractmethod
    def scores(self) -> pd.DataFrame:
        """The error of the `model` and of a `constant`, on the rows that were `fitted` and on rows `held out`."""

    @abstractmethod
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The data against the model. Unless you give `ax`, a study also gets a panel of residuals."""

    @property
    def _subject(self) -> str:
        return f"Fitted to {self.source}: {self._size}"

    def _repr_html_(self) -> str:
        """The values alone, since intervals and scores take further fits."""
        from neurosim.reports.page import Page  # which imports the simulator

        page, table = Page(self._subject), new_table("parameter", "value")
        for name, value in self.parameters.items():
            table.add_row(with_unit(name), f"{value:.3g}")
        page.print(table)
        page.print("`estimates` has their intervals, and `scores` says how well they predict.", style="dim")
        return page.html(whole=False)

    def __repr__(self) -> str:
        values = (f"{name} {value:.3g}" + " days" * is_duration(name) for name, value in self.parameters.items())
        return f"<{type(self).__name__} to {self._size}: {', '.join(values)}>"


def score_table(fitted: tuple[float, ...], held_out: tuple[float, ...]) -> pd.DataFrame:
    return pd.DataFrame([fitted, held_out], ["fitted", "held out"], ["n", "model", "constant"])


class StudyFit(Fit):
    """The fit to a study table. Its `scores` are root mean square errors, as shares.

    >>> import neurosim as ns
    >>> table = pd.DataFrame({"practice_days": 0, "test_day": [1, 7, 30], "recall": [0.8, 0.5, 0.2]})
    >>> ns.fit(table, free=["stability"]).residuals.columns.tolist()
    ['practice_days', 'test_day', 'recall', 'predicted', 'residual']
    """

    def __init__(
        self, table: Table, preset: str | None, free: Iterable[str] | None, changes: Mapping[str, Any]
    ) -> None:
        (self._rows, self._conditions), self._by_default = read_study(table), free is None
        self._family = _study_family(self._conditions, preset, free, changes)
        count, distinct, recall = len(self._family.free), self._conditions.groups.max() + 1, self._rows["recall"]
        if count and distinct < count + 2:
            raise InputError(
                f"{table.source} has too little data to fit: {count} free parameters need {count + 2} different "
                f"conditions, and it has {distinct}. Add rows, or name fewer in `free`."
            )
        if count and recall.nunique() == 1:
            raise InputError(f"{table.source} has a recall of {recall[0]:g} in every row. A fit needs some forgetting.")
        if distinct * self._conditions.ticks.shape[1] ** 2 > _MOST_TERMS:
            problem = "has too many conditions with that many practices. Fit a review log instead."
            raise InputError(f"{table.source} {problem}")
        # Far from the data the curves are flat, so the search also starts at other time scales.
        start, own = self._family.values, [name for name in self._family.free if name.partition("[")[0] == "stability"]
        factors = (1, 1e-4, 1e-2, 30) if own else (1,)
        starts = [start | {name: start[name] * factor for name in own} for factor in factors]
        super().__init__(table.source, f"{len(recall):,} rows", self._family, search([self._problem], starts)[0])

    @property
    def _problem(self) -> Problem:
        """Least squares, or with counts the binomial likelihood.

        Few tables determine `facts`. So what it frees by default leans on the studies behind it, but for a table's own.
        """
        family, recall, counted = self._family, self._rows["recall"].to_numpy(), "n" in self._rows

        def predict(sets: list[Values]) -> Array:
            chances = self._conditions.chances(family, sets)
            return 1e-9 + (1 - 2e-9) * chances if counted else chances

        weights = self._rows["n"].to_numpy() if counted else np.full(len(recall), _USUAL_MISS**-2)
        leans = [self._by_default and name.partition("[")[0] not in _OF_EXPERIMENTS for name in family.moving]
        scale = np.where(leans, 0.2, 2) if family.base.preset == "facts" else 100
        return Problem(family, predict, recall, weights, counted, scale, difference_step=1e-6, tolerance=1e-6)

    @cached_property
    def residuals(self) -> pd.DataFrame:
        """The table, with the model's `predicted` recall and the `residual`, which is the people's less that."""
        predicted = self._conditions.chances(self._family, [self.parameters])[0]
        return self._rows.assign(predicted=predicted, residual=self._rows["recall"] - predicted)

    @cached_property
    def experiments(self) -> pd.DataFrame:
        """For each: its `stability` and `threshold`, its `rows` and its `rmse`. The fit's `scenario` is the first's."""
        errors, rows = self.residuals["residual"].to_numpy(), {}
        for name, own in self._conditions.experiments.items():
            values = Experiments.values_in(name, self.parameters)
            rows[name] = values["stability"], values["threshold"], len(own), np.sqrt(np.mean(errors[own] ** 2))
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["stability", "threshold", "rows", "rmse"])
        return table.rename_axis("experiment")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A condition is held out by fitting to all the others."""
        problem, folds = self._problem, self._conditions.groups % _MOST_FOLDS  # of more, every 40th goes at a time
        recall, weights = problem.observed, problem.weights
        fitted, held_out = (self.residuals["predicted"].to_numpy(), np.average(recall, weights=weights)), [np.nan] * 2
        if folds.any():
            rests = [replace(problem, weights=weights * (folds != fold)) for fold in range(folds.max() + 1)]
            chances = problem.predict([optima[0].values for optima in search(rests, [self.parameters])])
            means = np.array([np.average(recall, weights=rest.weights) for rest in rests])
            held_out = [chances[folds, np.arange(len(folds))], means[folds]]

        def errors(both: Iterable[Any]) -> tuple[float, ...]:
            return len(recall), *(np.sqrt(np.average((shares - recall) ** 2, weights=weights)) for shares in both)

        return score_table(errors(fitted), errors(held_out))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from neurosim.fitting.plots import plot_residuals  # matplotlib is slow to import

        return plot_residuals(self.residuals, ax)


def _study_family(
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
