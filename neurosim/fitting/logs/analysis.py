"""A review log, described in pandas."""

from typing import TYPE_CHECKING, Literal

import pandas as pd

from neurosim.errors import refusal, require_count
from neurosim.fitting.logs import tables as log_tables
from neurosim.fitting.logs.reading import read_log
from neurosim.io.sources import Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        self._log = read_log(reviews)

    def forgetting_curve(self, review: int = 1) -> pd.DataFrame:
        """Recall by interval at each item's first review, or another: `interval`, `n`, `recall` and its 95% band.

        All of its items have had as many reviews. In `retention` they have not, and the stronger ones wait longer.
        """
        require_count("review", review, 1, 10**9)
        rows = log_tables.are_reviews(self._log) & (log_tables.review_numbers(self._log) == review)
        return log_tables.by_interval(self._log, rows)

    def retention(self, by: Literal["interval", "review", "learner"] = "interval") -> pd.DataFrame:
        """The share recalled, with its 95% band: by the interval before, repeats included; by review; or by learner."""
        if by == "learner" and self._log.learners is not None:
            return log_tables.by_learner(self._log)
        if by not in ("interval", "review"):
            raise refusal("by", by, 'should be "interval" or "review", or "learner" in a log that has learners.')
        if by == "review":
            return log_tables.by_review(self._log)
        return log_tables.by_interval(self._log, self._log.elapsed >= 0)

    def workload(self) -> pd.DataFrame:
        """For each `day`, idle ones too: `new` items, `reviews`, `repeats`, their `total`, and `fails`."""
        return log_tables.workload(self._log)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A panel for each of the four tables, or on your own `ax` the forgetting curve."""
        from neurosim.fitting.plots import plot_log  # matplotlib is slow to import

        return plot_log(self.forgetting_curve(), self.retention(), self.retention("review"), self.workload(), ax)

    def __repr__(self) -> str:
        return f"<LogAnalysis of {len(self._log.logged):,} reviews of {self._log.names.nunique():,} items>"
