"""What a run gives back."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import pandas as pd

from neurosim.description.scenario import Scenario
from neurosim.engine.memory import Level
from neurosim.errors import refusal, suggest
from neurosim.runs.precision import Precision

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result:
    """The tables of a run, in pandas. Times are in the scenario's unit.

    >>> import neurosim as ns
    >>> ns.run("spacing", replicates=100).summary.columns.tolist()
    ['schedule', 'time', 'metric', 'n', 'mean', 'sd', 'ci_low', 'ci_high']
    """

    def __init__(
        self,
        scenario: Scenario,
        summaries: dict[Level, pd.DataFrame],
        trajectories: Callable[[Level], pd.DataFrame],
        checks: Callable[[], pd.DataFrame],
        compare: Callable[[str, str], pd.DataFrame],
        precision: Precision | None,
    ) -> None:
        self.scenario = scenario
        """The scenario as it ran, with its seed and its number of replicates."""
        self.precision = precision
        """If a precision was asked for: its `metric`, the half-widths `asked` and `widest`, and whether `reached`."""
        self._summaries, self._trajectories, self._checks, self._compare = summaries, trajectories, checks, compare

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
        return self._trajectories("all")

    @cached_property
    def checks(self) -> pd.DataFrame:
        """For each claim and schedule: "holds", "violated" or "not applicable", why, and the figures."""
        return self._checks()

    def compare(self, first: str, second: str) -> pd.DataFrame:
        """For each time and metric: the mean of `first` minus that of `second`, and its 95% interval.

        The schedules ran on the same draws, so their replicates are compared in pairs, which narrows the interval.

        >>> import neurosim as ns
        >>> gains = ns.run("spacing").compare("weekly", "crammed").query("metric == 'recall' and time == 365")
        >>> gains[["difference", "ci_low", "ci_high"]].round(2).to_numpy().tolist()
        [[0.26, 0.26, 0.26]]
        """
        schedules = list(self.scenario.schedules) or self.summary["schedule"].unique().tolist()
        for key, name in {"first": first, "second": second}.items():
            if name not in schedules:
                raise refusal(key, name, f"is not a schedule of this run. {suggest(name, schedules)}")
        return self._compare(first, second)

    def summary_by(self, level: Literal["layer", "item"]) -> pd.DataFrame:
        """`summary` for each layer or item, if `probes.by` asked for it."""
        return self._summaries[self._measured(level)]

    def trajectories_by(self, level: Literal["layer", "item"]) -> pd.DataFrame:
        """`trajectories` for each layer or item, if `probes.by` asked for it."""
        return self._trajectories(self._measured(level))

    def _measured(self, level: Level) -> Level:
        if level not in self._summaries:
            raise refusal("by", level, 'was not measured. Run with "layer" or "item" in probes.by.')
        return level

    def plot(
        self,
        metric: str | None = None,
        *,
        by: Literal["layer", "item"] | None = None,
        band: Literal["ci", "sd"] = "ci",
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw a metric over time, by default the first. The band is the mean's interval, or the sd of runs.

        The cost, if it was measured, is drawn in a panel below. On your own `ax` it is given in the legend.
        """
        from neurosim.reports.plots import plot_summary  # matplotlib is slow to import

        summary = self.summary_by(by) if by else self.summary
        measured = summary["metric"].unique().tolist()
        if metric is not None and metric not in measured:
            raise refusal("metric", metric, f"was not measured. {suggest(metric, measured)}")
        if band not in ("ci", "sd"):
            raise refusal("band", band, 'should be "ci" or "sd".')
        return plot_summary(summary, self.scenario, metric, band, ax)

    def __repr__(self) -> str:
        schedules = ", ".join(self.summary["schedule"].unique())
        precise = f"; precision {'reached' if self.precision.reached else 'not reached'}" if self.precision else ""
        return f"<Result of {self.scenario.replicates:,} replicates of {schedules}; seed {self.seed}{precise}>"
