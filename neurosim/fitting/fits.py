"""`fit`, and what it gives back for a study table and for a review log."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.traces.filtering import Filter
from neurosim.errors import InputError, refusal
from neurosim.fitting import going_on, reviews, studies, study_tables
from neurosim.fitting.going_on import Moment
from neurosim.fitting.intervals import estimates
from neurosim.fitting.logs.reading import Log, in_words, open_table, read_log
from neurosim.fitting.logs.tables import recall_by
from neurosim.fitting.parameters import Family, family
from neurosim.fitting.printing import Findings, notebook_view
from neurosim.fitting.search import LocalOptimum, Problem
from neurosim.io.columns import Layout
from neurosim.io.durations import TICKS
from neurosim.io.sources import Source
from neurosim.io.tables import Table
from neurosim.scenario.histories import Histories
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

    _optima: list[LocalOptimum]

    def __init__(self, source: str, memories: Family) -> None:
        self._family = memories
        self.source = source if source == "The table" else Path(source).name

    @property
    @abstractmethod
    def _problem(self) -> Problem:
        """What the search is given. It holds functions, which cannot be pickled, so it is made when needed."""

    @property
    def parameters(self) -> dict[str, float]:
        """Each parameter's value, fitted or held. The stability is in days."""
        return dict(self._optima[0].values)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """By parameter: `value`, its 95% interval, and "fitted", "not determined", "on a bound" or "fixed"."""
        return estimates(self._problem, self._optima)

    @cached_property
    def scenario(self) -> Scenario:
        """The fitted memory, on 50 new items. Its three schedules are an example: `replace` them with yours."""
        title = f"Five sessions, three ways, on the memory fitted to {self.source.replace('The table', 'a table')}"
        return self._family.scenario(self.parameters).replace({"title": title})

    def predict(self, table: Source, **layout: Any) -> Array:
        """The chance of recall for each row of a study table or a review log, in the table's order.

        A review is predicted from its item's earlier rows only. A row that `read_reviews` drops gets NaN, and one that
        was logged twice the same chance twice. It takes `columns`, `date_format` and `encoding`, as `fit` does.
        """
        opened = open_table(table, Layout(**layout), study_tables.STUDY_COLUMNS)
        if study_tables.is_study(opened):
            return study_tables.read_conditions(opened).chances(self._family, self.parameters)
        if self._family.law(self.parameters).counts:
            raise InputError('A fit under rule = "count" predicts study tables only. Fit with rule = "spacing".')
        log = read_log(opened)
        log.require_reviews()
        chances = self._chances(log.histories)[log.histories.real]
        # An old item's past may have been judged by its later rows, which must not help to predict its first.
        chances[log.logged.first & ~log.first_views & np.isnan(log.elapsed)] = self._review_rate
        return np.where(log.places < 0, np.nan, chances[log.places])

    def _chances(self, histories: Histories) -> Array:
        return reviews.chances(self._family, self.parameters, self._first_rate, Filter(histories)).astype(np.float64)

    @property
    @abstractmethod
    def scores(self) -> pd.DataFrame:
        """The error of the `model` and of a `constant`, on the rows that were `fitted` and on rows `held out`."""

    @abstractmethod
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The data against the model. Unless you give `ax`, a study also gets a panel of residuals."""

    @property
    @abstractmethod
    def _size(self) -> str:
        """How much it was fitted to, in words."""

    @property
    def _subject(self) -> str:
        return f"Fitted to {self.source}: {self._size}"

    @property
    @abstractmethod
    def _findings(self) -> Findings:
        """All that is printed of it."""

    def _repr_html_(self) -> str:
        return notebook_view(self._subject, self.parameters)

    def __repr__(self) -> str:
        values = (f"{name} {value:.3g}" + " days" * (name == "stability") for name, value in self.parameters.items())
        return f"<{type(self).__name__} to {self._size}: {', '.join(values)}>"


def _scores(fitted: tuple[float, ...], held_out: tuple[float, ...]) -> pd.DataFrame:
    return pd.DataFrame([fitted, held_out], ["fitted", "held out"], ["n", "model", "constant"])


class StudyFit(Fit):
    """The fit to a study table. Its `scores` are root mean square errors, as shares.

    >>> table = pd.DataFrame({"practice_days": 0, "test_day": [1, 7, 30], "recall": [0.8, 0.5, 0.2]})
    >>> fit(table, free=["stability"]).residuals.columns.tolist()
    ['practice_days', 'test_day', 'recall', 'predicted', 'residual']
    """

    def __init__(self, memories: Family, table: Table) -> None:
        self._study = study_tables.read_study(table)
        super().__init__(table.source, memories)
        self._optima = studies.fit_study(self._problem)

    @property
    def _problem(self) -> Problem:
        return studies.study_problem(self._family, self._study)

    @property
    def _findings(self) -> Findings:
        return Findings(self._subject, self.estimates, self.scores, residuals=self.residuals)

    @property
    def _size(self) -> str:
        return f"{len(self._study.table):,} rows"

    @cached_property
    def residuals(self) -> pd.DataFrame:
        """The table, with the model's `predicted` recall and the `residual`, which is the people's less that."""
        rows, predicted = self._study.table, self._study.conditions.chances(self._family, self.parameters)
        return rows.assign(predicted=predicted, residual=rows["recall"] - predicted)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A condition is held out by fitting to all the others."""
        problem = self._problem
        recall, weights = problem.observed, problem.weights
        fitted = self.residuals["predicted"].to_numpy(), np.average(recall, weights=weights)
        held_out = studies.held_out_shares(problem, self._study, self.parameters).to_numpy().T

        def errors(both: Iterable[Any]) -> tuple[float, ...]:
            return len(recall), *(np.sqrt(np.average((shares - recall) ** 2, weights=weights)) for shares in both)

        return _scores(errors(fitted), errors(held_out))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from neurosim.fitting.plots import plot_residuals  # matplotlib is slow to import

        return plot_residuals(self.residuals, ax)


class ReviewFit(Fit):
    """The fit to a review log. Its `scores` are log losses, on reviews 6 hours or more after the item's last.

    >>> import neurosim as ns
    >>> fit(ns.review_log("schedulers", schedule="sm2")).at_risk().columns.tolist()
    ['item', 'recall', 'reviews', 'days_since']
    """

    def __init__(self, memories: Family, log: Log) -> None:
        reviews.require_enough(log.histories, log.source)
        self._log, self._first_rate = log, reviews.first_view_rate(log.histories)
        self._review_rate = float(log.histories.recalled[log.histories.scored].mean())
        self.counts = {"reviews": int((log.logged.tick >= log.logged.since).sum()), "items": len(log.names)}
        self.not_started = log.not_started
        """How many cards of a collection are still to be studied. `at_risk` and `going_on` omit them."""
        self.dropped = log.dropped
        """The rows that did not count, by reason."""
        self.left_out = log.left_out
        """How many items are deleted, suspended or reset. They were fitted, but `at_risk` and `going_on` omit them."""
        super().__init__(log.source, memories)
        self._optima = reviews.fit_reviews(self._problem, log.histories)

    @property
    def _problem(self) -> Problem:
        return reviews.review_problem(self._family, self._log.histories)

    @property
    def _findings(self) -> Findings:
        log = self._log
        notes = (f"Rows dropped: {in_words(self.dropped)}.",) * bool(self.dropped)
        if earlier := len(log.logged) - self.counts["reviews"]:
            notes += (
                f"Kept as history, but not fitted: {earlier:,} reviews before {going_on.when(log, log.logged.since)}.",
            )
        if log.old.any():
            notes += (f"Items that were learned before the log begins, and are given a usual past: {log.old.sum():,}.",)
        calibration = self.calibration(held_out=bool(self.scores["n"]["held out"]))
        return Findings(self._subject, self.estimates, self.scores, calibration=calibration, notes=notes)

    @property
    def _size(self) -> str:
        return "{reviews:,} reviews of {items:,} items".format_map(self.counts)

    @cached_property
    def _held_out(self) -> pd.DataFrame:
        rows = reviews.held_out_chances(self._family, self._log.histories)
        return rows.assign(recalled=self._log.histories.recalled[rows["row"]])

    @cached_property
    def _fitted(self) -> pd.DataFrame:
        rows = self._log.histories
        recalled = rows.recalled[rows.scored]
        return pd.DataFrame(
            {"model": self._chances(rows)[rows.scored], "constant": recalled.mean(), "recalled": recalled}
        )

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The reviews are cut by time into six parts, and each but the first is predicted by a fit to all before it."""

        def losses(rows: pd.DataFrame) -> tuple[float, ...]:
            model, constant, recalled = (rows[name].to_numpy() for name in ("model", "constant", "recalled"))
            return len(rows), *(reviews.log_loss(p, recalled) if len(rows) else np.nan for p in (model, constant))

        return _scores(losses(self._fitted), losses(self._held_out))

    def calibration(self, held_out: bool = True) -> pd.DataFrame:
        """In ten groups of about equal size: the mean chance `predicted`, `n`, and the `recall` seen, with its band."""
        rows, histories = self._held_out if held_out else self._fitted, self._log.histories
        chances = rows["model"].to_numpy()
        groups = np.sort(chances).searchsorted(chances) * 10 // max(len(rows), 1)
        return recall_by(
            groups,
            rows["recalled"].to_numpy(),
            histories.item[rows["row"] if held_out else histories.scored],
            predicted=chances,
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from neurosim.fitting.plots import plot_calibration  # matplotlib is slow to import

        return plot_calibration({"Fitted reviews": self.calibration(False), "Held-out reviews": self.calibration()}, ax)

    def at_risk(self, now: Moment | None = None, exam: Moment | None = None) -> pd.DataFrame:
        """Each item's chance of `recall`, lowest first: at `now`, or at an `exam` with no reviews before it.

        `now` is a date, "today", or by default the last review. Items have their `text` if the log has it.
        """
        log, tick = self._log, going_on.tick_of_now(self._log, now)
        rows = going_on.with_a_reading(log.histories, tick if exam is None else going_on.tick_of_exam(log, tick, exam))
        table = pd.DataFrame({"item": log.names, "recall": self._chances(rows)[rows.last]})
        table = table.assign(reviews=np.bincount(log.logged.item), days_since=rows.gap[rows.last] / TICKS["day"])
        return table.join(log.about.filter(["text"]))[log.in_use].sort_values(
            "recall", kind="stable", ignore_index=True
        )

    def going_on(self, exam: Moment, schedules: Mapping[str, Any] | None = None, now: Moment | None = None) -> Scenario:
        """A scenario that starts at `now` with the log's items, as their reviews have left them, and ends at `exam`.

        `exam` is a duration from now, or a date. Without `schedules`, it compares five usual ones.
        """
        tick = going_on.tick_of_now(self._log, now)
        end = going_on.tick_of_exam(self._log, tick, exam)
        scenario = going_on.continued(self.scenario, self._log, tick, end, schedules)
        return scenario.replace({"network.familiarity": self.parameters.get("familiarity")})


def fit(
    table: Source,
    preset: Literal["lab", "flashcards"] | None = None,
    free: Iterable[str] | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    since: Moment | None = None,
    columns: Mapping[str, str | None] | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
) -> StudyFit | ReviewFit:
    """Fit traces to a study table (`practice_days`, `test_day`, `recall`) or to a log that `read_reviews` takes.

    A study starts from `lab` and a log from `flashcards`, with the parameters free that the preset was fitted on.
    `changes` maps dotted keys to values, such as another curve or rule. A parameter given there is held, unless
    `free` names it. With `since`, a date or a day of the log, only the reviews from then on are fitted and scored;
    the earlier ones still count as history. `columns`, `date_format` and `encoding` are as for `read_reviews`.

    >>> table = pd.DataFrame({"practice_days": 0, "test_day": [1, 7, 30], "recall": [0.8, 0.5, 0.2]})
    >>> round(fit(table, free=["stability"]).parameters["stability"], 1)
    2.3
    """
    opened = open_table(table, Layout(columns, date_format, encoding), study_tables.STUDY_COLUMNS)
    if study_tables.is_study(opened):
        if since is not None:
            raise refusal("since", since, f"has no effect: {opened.source} is a study table. Remove it.")
        return StudyFit(family(preset or "lab", free, changes or {}, first_views=None), opened)
    log = read_log(opened)
    log.require_one_learner()
    log.require_reviews()
    del opened  # a long log's text is large
    if since is not None:
        log = replace(log, logged=replace(log.logged, since=going_on.tick_of_since(log, since)))
    first_views = log.logged.recalled[log.first_views]
    return ReviewFit(family(preset or "flashcards", free, changes or {}, first_views), log)
