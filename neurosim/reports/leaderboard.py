"""Which schedule did best in a run's first metric, and by how much."""

from functools import cached_property

import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.runs.blocks import Series
from neurosim.runs.comparison import Comparer
from neurosim.runs.stores import Store
from neurosim.runs.tables import COSTS

_LOWER_IS_BETTER = ("error", "max_error", *COSTS)


class Leaderboard(Comparer):
    """A paired difference reads both series in full, so the printout and the report share each one."""

    def __init__(self, store: Store, summary: pd.DataFrame) -> None:
        super().__init__(store, summary)
        self.metric: str = self.summary["metric"].iloc[0]
        self._gaps: dict[tuple[Series, Series, str], Array] = {}

    @cached_property
    def is_exact(self) -> bool:
        """Whether nothing in the run was random. The deterministic mode may still have noise or random times."""
        deterministic = all(cell.forgetting.mode == "deterministic" for cell in self.study.scenarios)
        return deterministic and bool((self.summary["ci_low"] == self.summary["ci_high"]).all())

    def at_the_end(self, cell: int | None = None) -> pd.DataFrame:
        """The metric's rows at the last probe of a cell, or of each cell, best first."""
        rows = self.summary
        if cell is not None:
            series = (self.rows[cell, schedule] for schedule in self.study.schedules[cell])
            rows = rows.iloc[[row for metrics in series for row in metrics.get(self.metric, ())]]
        rows, swept = rows[rows["metric"] == self.metric], list(self.study.sweep)
        last = rows[rows["time"] == (rows.groupby(swept)["time"].transform("max") if swept else rows["time"].max())]
        return last.sort_values("mean", ascending=self.metric in _LOWER_IS_BETTER, kind="stable")

    def gap(self, first: Series, second: Series, metric: str | None = None) -> Array:
        """The paired difference and its interval, as [probe, (mean, low, high)], at the probes that both have."""
        key = first, second, metric or self.metric
        if key not in self._gaps:
            self._gaps[key] = self.figures(self.study.job(*first), self.study.job(*second), [key[2]])[0].T
        return self._gaps[key]
