"""Tables that describe a review log, real or simulated, with no model in them."""

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import refusal, require_count
from neurosim.fitting.logs.reading import read_log
from neurosim.io.durations import DAY
from neurosim.io.sources import Source
from neurosim.runs.statistics import t_quantile, wilson_interval
from neurosim.scenario.histories import SITTING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def recall_by(groups: Array, recalled: Array, items: Array, **means: Array) -> pd.DataFrame:
    """For each group: the mean of each of `means`, `n`, and the share recalled, with its 95% interval.

    Reviews of one item go together, so they count as no more trials than the spread between items bears out.
    """
    rows = pd.DataFrame(means | {"recall": recalled}).astype(np.float64).groupby(groups)
    table, counts = rows.mean(), rows.size().to_numpy()
    share, by_item = table["recall"].to_numpy(), pd.Series(recalled - rows["recall"].transform("mean").to_numpy())
    squares = (by_item.groupby([groups, items], sort=False).sum() ** 2).groupby(level=0).agg(["sum", "size"])
    spread, distinct = squares.to_numpy(float).T
    trials = np.divide(share * (1 - share) * counts**2, spread, out=distinct.copy(), where=spread > 1e-9)
    quantile = t_quantile(np.where(distinct < counts, np.maximum(distinct - 1, 1), np.inf))
    low, high = np.clip(wilson_interval(share, np.minimum(trials, counts), quantile), 0, 1)
    table.insert(len(means), "n", counts)
    return table.assign(ci_low=low, ci_high=high).reset_index(drop=True)


class LogAnalysis:
    """Tables of a real log, in any form that `read_reviews` takes, or of a simulated one from `review_log`.

    A *review* comes 6 hours or more after the item's last, and a *repeat* sooner. Intervals are in days. An item that
    is older than the log is not new, and its reviews have no number. In a class, repeats count as reviews too.

    >>> import neurosim as ns
    >>> log = LogAnalysis(ns.review_log("spacing", schedule="weekly"))
    >>> log.retention(by="review")[["review", "interval", "n"]].iloc[0].tolist()
    [1.0, 7.0, 50.0]
    """

    def __init__(self, reviews: Source) -> None:
        self._log = log = read_log(reviews)
        rows = log.logged
        self._are_reviews = rows.counts & ~rows.first & log.answered
        so_far = np.cumsum(self._are_reviews)
        # Each review's number among its item's; 0 in other rows, and if the log missed some.
        self._numbers = (so_far - so_far[rows.first][rows.item]) * (self._are_reviews & ~log.old[rows.item])
        # What an outcome goes together with: its item, or in a class its learner.
        self._clusters = rows.pairs.learner[rows.item] if rows.pairs and rows.repeats_count else rows.item

    def _by_interval(self, rows: Array) -> pd.DataFrame:
        """In bins that double in width, centred on 1, 2, 4, ... days; below 6 hours each is eight times the last."""
        days = self._log.elapsed[rows]
        doublings = np.log2(np.maximum(days, 1e-4))
        bins = np.where(days >= SITTING / DAY, np.rint(doublings), np.floor(doublings / 3) * 3)
        return recall_by(bins, self._log.logged.recalled[rows], self._clusters[rows], interval=days)

    def forgetting_curve(self, review: int = 1) -> pd.DataFrame:
        """Recall by interval at each item's first review, or another: `interval`, `n`, `recall` and its 95% band.

        All of its items have had as many reviews. In `retention` they have not, and the stronger ones wait longer.
        """
        require_count("review", review, 1, 10**9)
        return self._by_interval(self._numbers == review)

    def retention(self, by: Literal["interval", "review", "learner"] = "interval") -> pd.DataFrame:
        """The share recalled, with its 95% band: by the interval before, repeats included; by review; or by learner."""
        log, logged = self._log, self._log.logged
        if by == "interval":
            return self._by_interval((log.elapsed >= 0) & log.answered)
        if by == "review":
            rows = self._numbers > 0
            numbers, days = self._numbers[rows], logged.gap[rows] / DAY
            table = recall_by(numbers, logged.recalled[rows], self._clusters[rows], review=numbers, interval=days)
            return table.astype({"review": np.int64})
        if by != "learner" or log.learners is None:
            raise refusal("by", by, 'should be "interval" or "review", or "learner" in a log that has learners.')
        rows = self._are_reviews
        items, days = logged.item[rows], logged.gap[rows] / DAY
        groups, names = pd.factorize(log.learner_names[items], sort=True)
        table = recall_by(groups, logged.recalled[rows], items, interval=days)
        table.insert(0, "learner", names)
        return table

    def workload(self) -> pd.DataFrame:
        """For each `day`, idle ones too: `new` items, `reviews`, `repeats`, their `total`, and `fails`."""
        log, start = self._log, self._log.day_start
        days, new, repeats = (log.logged.tick - start) // DAY, log.first_views, log.elapsed < SITTING / DAY
        kinds, fails = {"new": new, "reviews": ~new & ~repeats, "repeats": repeats}, ~log.logged.recalled & log.answered
        counts = pd.DataFrame(kinds | {"total": True, "fails": fails & ~new}).groupby(days).sum()
        counts = counts.reindex(np.arange(days.min(), days.max() + 1), fill_value=0)
        counts.index = log.times(counts.index.to_numpy() * DAY + start)
        return counts.rename_axis("day").reset_index()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A panel for each of the four tables, or on your own `ax` the forgetting curve."""
        from neurosim.fitting.plots import plot_log  # matplotlib is slow to import

        return plot_log(self.forgetting_curve(), self.retention(), self.retention("review"), self.workload(), ax)

    def __repr__(self) -> str:
        return f"<LogAnalysis of {len(self._log.logged):,} reviews of {self._log.names.nunique():,} items>"
