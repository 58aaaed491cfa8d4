"""Which schedule did best in a run's first metric, and by how much."""

from functools import cached_property

import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.runs.compare.comparison import Comparer
from neurosim.runs.tables import COSTS

CellSchedule = tuple[int, str]
"""A cell and a schedule."""

_LOWER_IS_BETTER = ("error", "max_error", *COSTS)


class Leaderboard:
    """A paired difference reads both series in full, so the printout and the report share each one."""

    def __init__(self, comparer: Comparer) -> None:
        self._comparer, self.study, self.summary = comparer, comparer.study, comparer.summary
        self.metric: str = self.summary["metric"].iloc[0]
        self._gaps: dict[tuple[CellSchedule, CellSchedule, str], Array] = {}

    @cached_property
    def is_exact(self) -> bool:
        """Whether nothing in the run was random. The deterministic mode may still have noise or random times."""
        deterministic = all(cell.forgetting.mode == "deterministic" for cell in self.study.scenarios)
        return deterministic and bool((self.summary["ci_low"] == self.summary["ci_high"]).all())

    def at_the_end(self, cell: int | None = None) -> pd.DataFrame:
        """The metric's rows at the last probe of a cell, or of each cell, best first."""
        rows = self.summary
        if cell is not None:
            series = (self._comparer.rows[cell, schedule] for schedule in self.study.schedules[cell])
            rows = rows.iloc[[row for metrics in series for row in metrics.get(self.metric, ())]]
        rows, swept = rows[rows["metric"] == self.metric], list(self.study.sweep)
        last = rows[rows["time"] == (rows.groupby(swept)["time"].transform("max") if swept else rows["time"].max())]
        return last.sort_values("mean", ascending=self.metric in _LOWER_IS_BETTER, kind="stable")

    def gap(self, first: CellSchedule, second: CellSchedule, metric: str | None = None) -> Array:
        """The paired difference and its interval, as [probe, (mean, low, high)], at the probes that both have."""
        key = first, second, metric or self.metric
        if key not in self._gaps:
            jobs = self.study.job(*first), self.study.job(*second)
            self._gaps[key] = self._comparer.figures(*jobs, [key[2]])[0].T
        return self._gaps[key]
