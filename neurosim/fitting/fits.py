"""What all fits have, and the fit to a study table."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError
from neurosim.fitting import studies, study_tables
from neurosim.fitting.intervals import estimates
from neurosim.fitting.logs.reading import Log, open_table, read_log
from neurosim.fitting.parameters import Family, is_duration, with_unit
from neurosim.fitting.people.predictor import Predictor
from neurosim.fitting.search import LocalOptimum, Problem
from neurosim.io.columns import Layout
from neurosim.io.sources import Source
from neurosim.io.tables import Table
from neurosim.laws.read_out import FORM_SDS
from neurosim.reports.console import new_table
from neurosim.scenario.scenario import Scenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        opened = open_table(table, Layout(**layout), study_tables.STUDY_COLUMNS)
        if study_tables.is_study(opened):
            return study_tables.read_conditions(opened).chances(self._family, [self._of_strangers]).ravel()
        if isinstance(self._family, studies.Experiments):
            raise InputError("A fit to several experiments predicts study tables only. Fit one of them, or the log.")
        if self._family.law(self.parameters).counts:
            raise InputError('A fit under rule = "count" predicts study tables only. Fit with rule = "spacing".')
        log = read_log(opened)
        chances = self._chances(log)[log.histories.real]
        # An old item's past may have been judged by its later rows, which must not help to predict its first.
        chances[log.logged.first & ~log.first_views & np.isnan(log.elapsed)] = self._review_rate
        return np.where(log.places < 0, np.nan, chances[log.places])

    def _chances(self, log: Log) -> Array:
        return Predictor(self._family, log.histories, self._first_rate).chances(self.parameters)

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
        self._study, self._by_default = study_tables.read_study(table), free is None
        self._family = studies.study_family(self._study.conditions, preset, free, changes)
        size = f"{len(self._study.table):,} rows"
        super().__init__(table.source, size, self._family, studies.fit_study(self._problem))

    @property
    def _problem(self) -> Problem:
        return studies.study_problem(self._family, self._study, self._by_default)

    @cached_property
    def residuals(self) -> pd.DataFrame:
        """The table, with the model's `predicted` recall and the `residual`, which is the people's less that."""
        rows, predicted = self._study.table, self._study.conditions.chances(self._family, [self.parameters])[0]
        return rows.assign(predicted=predicted, residual=rows["recall"] - predicted)

    @cached_property
    def experiments(self) -> pd.DataFrame:
        """For each: its `stability` and `threshold`, its `rows` and its `rmse`. The fit's `scenario` is the first's."""
        errors, rows = self.residuals["residual"].to_numpy(), {}
        for name, own in self._study.conditions.experiments.items():
            values = studies.Experiments.values_in(name, self.parameters)
            rows[name] = values["stability"], values["threshold"], len(own), np.sqrt(np.mean(errors[own] ** 2))
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["stability", "threshold", "rows", "rmse"])
        return table.rename_axis("experiment")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A condition is held out by fitting to all the others."""
        problem = self._problem
        recall, weights = problem.observed, problem.weights
        fitted = self.residuals["predicted"].to_numpy(), np.average(recall, weights=weights)
        held_out = studies.held_out_shares(problem, self._study, self.parameters)

        def errors(both: Iterable[Any]) -> tuple[float, ...]:
            return len(recall), *(np.sqrt(np.average((shares - recall) ** 2, weights=weights)) for shares in both)

        return score_table(errors(fitted), errors(held_out))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from neurosim.fitting.plots import plot_residuals  # matplotlib is slow to import

        return plot_residuals(self.residuals, ax)
