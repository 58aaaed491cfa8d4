"""What `fit` gives back for a review log, of one person or of a class."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal
from neurosim.fitting import going_on, reviews
from neurosim.fitting.fits import Fit, score_table
from neurosim.fitting.going_on import Horizon, Moment, in_decks
from neurosim.fitting.logs.analysis import recall_by
from neurosim.fitting.logs.reading import Log, open_table
from neurosim.fitting.parameters import Family
from neurosim.fitting.people.form import ABILITY, Tracked
from neurosim.fitting.people.predictor import FIRST_RATE, Predictor, Readings, as_read, grade_cuts
from neurosim.fitting.people.ranges import RecallRange, ShareForecast, share_forecast, threshold_for
from neurosim.fitting.search import Problem
from neurosim.io.columns import Layout
from neurosim.io.dates import date_tick, is_date
from neurosim.io.durations import DAY
from neurosim.io.sources import Source
from neurosim.laws.read_out import Evidence
from neurosim.scenario.histories import SITTING, Pairs
from neurosim.scenario.scenario import Scenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from neurosim.fitting.advice import Advice

_USUAL_EXAM = 90  # days
_FEW = 30  # with fewer fails or passes than this, the prior says more than the log


class ReviewFit(Fit):
    """The fit to a review log. Its `scores` are log losses, on reviews 6 hours or more after the item's last.

    In a class, every answer is scored.

    >>> import neurosim as ns
    >>> ns.fit(ns.review_log("schedulers", schedule="sm2")).at_risk().columns.tolist()
    ['item', 'recall', 'reviews', 'days_since']
    """

    def __init__(self, family: Family, log: Log) -> None:
        reviews.require_enough(log.histories, log.source)
        self._log, self._predictor = log, Predictor(family, log.histories)
        self._first_rate, self._review_rate = self._predictor.first_rate, reviews.usual_rate(log.histories)
        self.counts = {"reviews": int((log.logged.tick >= log.logged.since).sum()), "items": log.names.nunique()}
        if log.logged.repeats_count:
            self.counts["learners"] = log.details["learner"].nunique()
        self.not_started = log.not_started
        """How many cards of a collection are still to be studied. `at_risk` omits them."""
        self.dropped = log.dropped
        """The rows that did not count, by reason."""
        self.left_out = log.left_out
        """How many items are deleted, suspended or reset. They were fitted, but `at_risk` and `going_on` omit them."""
        size = "{reviews:,} reviews of {items:,} items" + " by {learners:,} learners" * ("learners" in self.counts)
        super().__init__(log.source, size.format_map(self.counts), family, reviews.fit_reviews(self._predictor))

    @property
    def _problem(self) -> Problem:
        return reviews.review_problem(self._predictor)

    @property
    def caution(self) -> str:
        """A sentence, if the log has so few fails or passes that the fit leans on its prior; else empty."""
        outcomes = self._log.histories.recalled[self._log.histories.scored]
        count, kind = min((int((~outcomes).sum()), "fail"), (int(outcomes.sum()), "pass"))
        if count >= _FEW or not self._family.free:
            return ""
        few = f"{count} {kind if count == 1 else {'fail': 'fails', 'pass': 'passes'}[kind]}"
        return f"With {few} in {len(outcomes):,} reviews, this fit leans on its prior, pooled over other people."

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}{'; it leans on its prior' * bool(self.caution)}>"

    @cached_property
    def _folds(self) -> list[reviews.Fold]:
        return reviews.fit_folds(self._family, self._log.histories)

    @cached_property
    def _held_out(self) -> pd.DataFrame:
        return reviews.held_out_chances(self._predictor, self._folds)

    @cached_property
    def _fitted(self) -> pd.DataFrame:
        rows, chances = np.flatnonzero(self._log.histories.scored), self._predictor.track(self.parameters)[0]
        return pd.DataFrame({"row": rows, "model": chances[rows], "constant": self._review_rate})

    @cached_property
    def _effects(self) -> Tracked:
        return self._predictor.track(self.parameters)[1]

    @cached_property
    def _grading(self) -> dict[str, Any]:
        return {"network.grade_cuts": grade_cuts(self._family, self.parameters, self._log.histories)}

    def _chances(self, log: Log) -> Array:
        """A learner whom the fit never saw meets the items as easy as it found them.

        For those that it saw, their own later rows would be in that, so the easiness is learned anew from the table.
        """
        own, rows = self._log, replace(log.histories, repeats_count=self._log.histories.repeats_count)
        easiness = None
        if own.learners is not None and "learners" in self.counts:
            pairs = rows.pairs or Pairs(np.zeros(len(log.names), np.int64), np.arange(len(log.names)))
            is_new = log.learners is None or ~log.learners.astype(str).isin(own.learners.astype(str))[pairs.learner]
            items = own.names.unique().sort_values().astype(str)
            known = np.where(is_new, items.get_indexer(log.names.astype(str)), -1)
            rows = replace(rows, pairs=Pairs(pairs.learner, np.where(known < 0, len(items) + pairs.item, known)))
            easiness = np.array([self._effects.easiness, self._effects.variance])
        return Predictor(self._family, rows).track(self.parameters | {FIRST_RATE: self._first_rate}, easiness)[0]

    def _of_a_class(self, by: str, column: str, values: Array) -> pd.DataFrame:
        log, rows = self._log, self._log.logged
        if "learners" not in self.counts:
            raise InputError(f"{log.source} has one learner. Fit a log with a `learner` column, or see `at_risk`.")
        assert rows.pairs and log.learners is not None
        names = log.learners if by == "learner" else log.names.unique().sort_values()
        numbers, outcomes = getattr(rows.pairs, by)[rows.item], np.where(log.answered, rows.recalled, np.nan)
        table = pd.DataFrame({by: names[numbers], column: values[numbers], "recall": outcomes})
        table = table.groupby([column, by]).agg(reviews=("recall", "size"), recall=("recall", "mean"))
        return table.reset_index()[[by, column, "reviews", "recall"]]

    @property
    def learners(self) -> pd.DataFrame:
        """Of a class: each `learner`'s `ability` in neurons, lowest first, with `reviews` and the `recall` in them."""
        return self._of_a_class("learner", "ability", self._effects.learners[:, ABILITY])

    @property
    def items(self) -> pd.DataFrame:
        """Of a class: each `item`'s `easiness` in neurons, lowest first, with `reviews` and the `recall` in them."""
        return self._of_a_class("item", "easiness", self._effects.easiness)

    @cached_property
    def backtest(self) -> pd.DataFrame:
        """How `forecast` did from the `start` of each held-out part, on the next review of each of `n` items.

        It has the `forecast` with its `low` and `high`, the share `recalled`, and whether the range `held` it.
        """
        table = reviews.backtests(self._family, self._log.histories, self._folds)
        return table.assign(start=self._log.times(table["start"].to_numpy(np.int64)))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The reviews are cut by time into six parts, and each but the first is predicted by a fit to all before it."""

        def losses(rows: pd.DataFrame) -> tuple[float, ...]:
            recalled = self._log.histories.recalled[rows["row"]]
            chances = (rows[name].where(recalled, 1 - rows[name]) for name in ("model", "constant"))
            return len(rows), *(-np.log(own).mean() for own in chances)

        return score_table(losses(self._fitted), losses(self._held_out))

    def calibration(self, held_out: bool = True) -> pd.DataFrame:
        """In ten groups of about equal size: the mean chance `predicted`, `n`, and the `recall` seen, with its band."""
        table, histories = self._held_out if held_out else self._fitted, self._log.histories
        rows, chances = table["row"].to_numpy(), table["model"].to_numpy()
        groups = np.sort(chances).searchsorted(chances) * 10 // max(len(rows), 1)
        return recall_by(groups, histories.recalled[rows], histories.item[rows], predicted=chances)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from neurosim.fitting.plots import plot_calibration  # matplotlib is slow to import

        return plot_calibration({"Fitted reviews": self.calibration(False), "Held-out reviews": self.calibration()}, ax)

    def _share_forecast(self, readings: Readings) -> ShareForecast:
        return share_forecast(self._family, self._optima[0], self._log.histories, readings)

    def forecast(self, rows: Source, **layout: Any) -> RecallRange:
        """The share of some items that will be recalled: `.recall`, and its 95% range from `.low` to `.high`.

        `rows` has `item` and `time`, and in a class `learner`. Each is an item's next review after the log's end.
        It takes `columns`, `date_format` and `encoding`, as `fit` does.
        """
        return self._share_forecast(going_on.readings(self._log, open_table(rows, Layout(**layout)))).range()

    def at_risk(
        self,
        now: Moment | None = None,
        exam: Moment | None = None,
        by: Literal["item", "learner"] = "item",
        decks: Iterable[str] | None = None,
    ) -> pd.DataFrame:
        """Each item's chance of `recall`, lowest first: at `now`, or at an `exam` with no reviews before it.

        `now` is a date, "today", or by default the last review. Items have their `text` if the log has it. In a class
        a row is the mean over the learners who have met the item, or `by` learner over the items that they have met.
        With `decks`, only the cards of those and of their subdecks are listed.
        """
        horizon = Horizon.at(in_decks(self._log, decks), now)
        if by != "item" and (by != "learner" or self._log.learners is None):
            raise refusal("by", by, 'should be "item", or "learner" in a log that has learners.')
        horizon = horizon if exam is None else horizon.until(exam)
        return self._at_risk(horizon, self._read_at(horizon.log, horizon.end)[0], by)

    @staticmethod
    def _at_risk(horizon: Horizon, chances: Array, by: str) -> pd.DataFrame:
        """The `chances` are of the items in use."""
        log, days = horizon.log, (horizon.end - horizon.log.logged.tick[horizon.log.logged.last]) / DAY
        table = pd.DataFrame({by: log.names if by == "item" else log.learner_names})
        table = table.assign(recall=0.0, reviews=np.bincount(log.logged.item), days_since=days)
        table = table.join(log.about.filter(["text"] * (by == "item")))[log.in_use].assign(recall=chances)
        if log.learners is not None:
            how = {"recall": "mean", "reviews": "sum", "days_since": "mean", "text": "first"}
            table = table.groupby(by, as_index=False).agg({name: how[name] for name in table.columns[1:]})
        return table.sort_values("recall", kind="stable", ignore_index=True)

    def going_on(
        self,
        exam: Moment,
        schedules: Mapping[str, Any] | None = None,
        now: Moment | None = None,
        decks: Iterable[str] | None = None,
    ) -> Scenario:
        """A scenario that starts at `now` with the log's items, as their reviews have left them, and ends at `exam`.

        `exam` is a duration from now, or a date. Without `schedules`, it compares the usual ones.
        Its replicates differ in form and in the parameters, so that their spread is the doubt about the real exam.
        With `decks`, it has only their cards. A schedule of kind "anki" gets its other keys from the collection.
        """
        return self._going_on(Horizon.at(in_decks(self._log, decks), now).until(exam), schedules, {})

    def _going_on(self, horizon: Horizon, schedules: Mapping[str, Any] | None, changes: Mapping[str, Any]) -> Scenario:
        log, values = horizon.log, self.parameters
        rows, begun = as_read(self._log.histories, values), bool(log.in_use.any())
        known = np.flatnonzero(log.in_use | (not begun)), horizon.end  # a deck that is all new is as doubtful as any
        unaided, optimum = self._share_forecast(known), self._optima[0]
        if "learners" in self.counts:  # a scenario has no ability or easiness, so its threshold makes up for them
            values = self._of_strangers
            values["threshold"] = threshold_for(unaided.chances.mean(), self._family, values, rows, known)
            optimum = optimum._replace(values=optimum.values | {"threshold": values["threshold"]})
        keys = going_on.continued(horizon, rows, schedules) | self._grading
        keys |= {f"network.{name}": values.get(name) for name in ("familiarity", *Evidence._fields * begun)}
        keys |= going_on.doubts(self._family, optimum, unaided)
        if begun and (form := values.get("form")):
            keys["network.form_now"] = going_on.form_now(self._effects, form, (horizon.now - log.end) / DAY)
        return self._family.scenario(values).replace({**keys, **changes})

    def advise(
        self,
        exam: Moment | None = None,
        minutes: float | None = None,
        decks: Iterable[str] | None = None,
        now: Moment | None = None,
        holiday: Sequence[Moment] | None = None,
    ) -> "Advice":
        """Ways to go on in Anki, the best of them in so many `minutes` a day, and the cards to review today.

        By default the `exam` is in 90 days, and there are as many minutes as going on as now takes. A `holiday` is its
        first and its last day, as dates or as days from `now`. That is by default the last review, or today if the
        exam is a date that is still to come.
        """
        from neurosim.fitting.advice import Advice  # which imports the simulator

        log, today = in_decks(self._log, decks), date_tick("now", "today")
        if now is None and log.dated and is_date(exam) and log.end < today < date_tick("exam", exam):
            now = "today"
        if "learners" in self.counts:
            raise InputError(f"{log.source} is of a class. Give one learner's rows, or see `neurosim plan`.")
        horizon = Horizon.at(log, now).until(_USUAL_EXAM if exam is None else exam)
        (recall, later), (unaided,) = self._read_at(log, horizon.now, horizon.end), self._read_at(log, horizon.end)
        cards = pd.DataFrame({"item": log.names})[log.in_use].assign(recall=recall, gain=later - unaided)
        rested = horizon.now - log.logged.tick[log.logged.last] >= SITTING
        cards = cards.join(log.about.filter(["text"]))[rested[log.in_use]]
        cards = cards.sort_values("gain", ascending=False, kind="stable", ignore_index=True)
        return Advice(horizon, minutes, holiday, partial(self._going_on, horizon), cards)

    def _read_at(self, log: Log, *ticks: int) -> Array:
        """As [tick, item in use]: the chance of recall, if each item is reviewed at each of them."""
        items = np.flatnonzero(log.in_use)
        readings = items.repeat(len(ticks)), np.tile(ticks, len(items))
        predictor = Predictor(self._family, self._log.histories, readings)
        return predictor.track(self.parameters)[0][predictor.asked].reshape(-1, len(ticks)).T
