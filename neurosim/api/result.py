"""What a run gives back."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from neurosim.engine.live.whole_log import remembered
from neurosim.engine.model import Level
from neurosim.errors import printable, refusal, suggest
from neurosim.reports.charts import BANDS, MIDDLE, Band, Chart
from neurosim.reports.leaderboard import Leaderboard
from neurosim.runs.collect import Precision, Progress, Summaries
from neurosim.runs.comparison import Side
from neurosim.runs.stores import Store, checked_quantiles
from neurosim.runs.tables import COSTS, table_name
from neurosim.scenario.sweep import chosen
from neurosim.theory.checks import check_study

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result:
    """The tables of a run, in pandas. Times are in the scenario's unit, and any swept keys are the first columns.

    >>> import neurosim as ns
    >>> ns.run("spacing", replicates=100).summary.columns.tolist()
    ['schedule', 'time', 'metric', 'n', 'mean', 'sd', 'ci_low', 'ci_high']
    """

    def __init__(
        self, store: Store, summaries: Summaries, precision: Precision | None, checks: pd.DataFrame | None = None
    ) -> None:
        scenario, replicates = store.study.scenario, store.study.replicates[0]
        self.scenario = scenario.replace({"replicates": replicates}) if scenario.precision else scenario
        """The scenario as it ran, with its seed and its number of replicates."""
        self.precision = precision
        """If a precision was asked for: its `metric`, the half-widths `asked` and `widest`, and whether `reached`."""
        self._store, self._summaries, self._checks = store, summaries, checks
        self._leaderboard = Leaderboard(store, summaries["all"].copy())

    @property
    def seed(self) -> int:
        """The seed that reproduces the run, also if none was given."""
        assert self.scenario.seed is not None
        return self.scenario.seed

    @property
    def summary(self) -> pd.DataFrame:
        """For each schedule, time and metric: n, mean, the sd of runs, and the 95% interval of the mean."""
        return self._summaries["all"]

    @cached_property
    def trajectories(self) -> pd.DataFrame:
        """For each schedule, replicate and time: a column for each metric."""
        return self._store.table("trajectories")

    @cached_property
    def draws(self) -> pd.DataFrame:
        """For each replicate: a column for each dotted key that it drew, or took from the table `draws`."""
        study, tables = self._store.study, []
        for labels, cell, count in zip(study.labels, study.scenarios, study.replicates, strict=True):
            assert cell.seed is not None
            drawn = cell._drawn().by_replicate(cell.seed, range(count))
            front = {f"sweep.{key}" if key in drawn else key: label for key, label in labels.items()}
            tables.append(pd.DataFrame(front | {"replicate": np.arange(count)} | drawn))
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def checks(self) -> pd.DataFrame:
        """For each claim and schedule: "holds", "violated" or "not applicable", why, and the figures."""
        own = self._leaderboard
        return check_study(own.study, own.summary, own.rows) if self._checks is None else self._checks

    @cached_property
    def events(self) -> pd.DataFrame:
        """For each replicate that `probes.events` names: every neuron's events, with the columns of `replay`."""
        table = self._store.table("events")
        table.attrs = self._store.study.attributes_of_events
        return remembered(table)

    def compare(self, first: Side, second: Side) -> pd.DataFrame:
        """For each time and metric: the mean of `first` minus that of `second`, and its 95% interval.

        Each is a schedule's name, or in a sweep a mapping with values for some swept keys, or for `schedule`. What is
        not named is held equal, and becomes a column. All ran on the same draws, so their replicates are compared in
        pairs, which narrows the interval.

        >>> import neurosim as ns
        >>> gains = ns.run("spacing").compare("weekly", "crammed").query("metric == 'recall' and time == 365")
        >>> gains[["difference", "ci_low", "ci_high"]].round(2).to_numpy().tolist()
        [[0.26, 0.26, 0.26]]
        >>> gaps = ns.run("sweep", replicates=10).compare({"schedules.spaced.gap": 7}, {"schedules.spaced.gap": 1})
        >>> gaps.columns.tolist()
        ['forgetting.stability', 'schedule', 'time', 'metric', 'difference', 'ci_low', 'ci_high']
        """
        return self._leaderboard.compare(first, second)

    def quantiles(
        self,
        quantiles: Sequence[float] | float = (0.05, 0.5, 0.95),
        *,
        by: Literal["layer", "item"] | None = None,
        progress: Progress | None = None,
    ) -> pd.DataFrame:
        """For each schedule, time, metric and `quantile`: the `value` that such a share of the replicates lie below.

        >>> import neurosim as ns
        >>> ns.run("spacing", replicates=100).quantiles([0.05, 0.95]).columns.tolist()
        ['schedule', 'time', 'metric', 'quantile', 'value']
        """
        shares, summary = checked_quantiles(quantiles), self.summary_by(by) if by else self._leaderboard.summary
        values = self._store.quantiles(summary, by or "all", shares, progress)
        labels = summary.loc[summary.index.repeat(len(shares)), :"metric"].reset_index(drop=True)
        return labels.assign(quantile=np.tile(shares, len(summary)), value=values.ravel())

    def summary_by(self, level: Literal["layer", "item"]) -> pd.DataFrame:
        """`summary` for each layer or item, if `probes.by` asked for it."""
        return self._summaries[self._measured(level)]

    def trajectories_by(self, level: Literal["layer", "item"]) -> pd.DataFrame:
        """`trajectories` for each layer or item, if `probes.by` asked for it."""
        return self._store.table(table_name("trajectories", self._measured(level)))

    def _measured(self, level: Level) -> Level:
        if level not in self._summaries:
            raise refusal("by", level, 'was not measured. Run with "layer" or "item" in probes.by.')
        return level

    def plot(
        self,
        metric: str | None = None,
        *,
        by: Literal["layer", "item"] | None = None,
        band: Band = "ci",
        where: Mapping[str, object] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw a metric over time, by default the first. The `band` is the mean's `ci`, or runs' `sd` or `quantiles`.

        That of the quantiles holds the middle 90% of the replicates at each probe.

        Practices at known times are marked, and `retained` and the `recall` of traces have their exact curve too.
        The cost, if it was measured, is drawn in a panel below. On your own `ax` it is given in the legend.

        A sweep gets a panel for each cell, of which the first is returned, or on your own `ax` a line for each.
        `where` keeps the cells with these values of swept keys.
        """
        from neurosim.reports.plots import plot_chart  # matplotlib is slow to import

        summary = self.summary_by(by) if by else self.summary
        for key, label in chosen(self.scenario.sweep, where or {}).items():
            summary = summary[summary[key] == label]
        if summary.empty:
            raise refusal("by", by, "was not measured in these cells. Choose others.")
        measured = summary["metric"].unique().tolist()
        if metric is not None and metric not in measured:
            raise refusal("metric", metric, f"was not measured. {suggest(metric, measured)}")
        if band not in tuple(BANDS):
            raise refusal("band", band, 'should be "ci", "sd" or "quantiles".')
        if band == "quantiles":
            summary = summary[summary["metric"].isin([metric or measured[0], *COSTS])]
            low, high = self._store.quantiles(summary, by or "all", np.array(MIDDLE)).T
            summary = summary.assign(ci_low=low, ci_high=high)
        return plot_chart(Chart(summary, self._store.study, metric, band, facets=not ax), self.scenario.title, ax)

    def _repr_html_(self) -> str:
        from neurosim.reports.report import notebook_view  # slow to import, and needed only in a notebook

        return notebook_view(self)

    def __repr__(self) -> str:
        schedules = printable(", ".join(self.summary["schedule"].unique()))
        precise = f"; precision {'reached' if self.precision.reached else 'not reached'}" if self.precision else ""
        cells = f" in {len(self._store.study.labels):,} cells" if self.scenario.sweep else ""
        return f"<Result of {self.scenario.replicates:,} replicates of {schedules}{cells}; seed {self.seed}{precise}>"
