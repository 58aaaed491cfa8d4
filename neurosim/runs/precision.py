"""Running until precise: how wide a run's intervals are, and how many replicates to try next."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from neurosim.runs.compare.comparison import Comparer
from neurosim.scenario.scenario import Scenario

FIRST_REPLICATES = 100
_MOST_GROWTH = 10  # a guess from few replicates is rough
_SPARE = 1.05  # so that one more round is seldom needed


class Precision(NamedTuple):
    """How far the 95% intervals of a run's first metric reach, over all means and paired differences at all probes."""

    metric: str
    asked: float
    widest: float

    @property
    def reached(self) -> bool:
        return self.widest <= self.asked


def precision_of(comparer: Comparer, asked: float) -> Precision:
    """In a sweep, the differences are those between the schedules of each cell."""
    study, metric = comparer.study, comparer.summary["metric"].iloc[0]
    rows = comparer.summary[comparer.summary["metric"] == metric]
    means = rows[["mean", "ci_low", "ci_high"]].to_numpy().T
    pairs = (
        comparer.figures(study.job(cell, first), study.job(cell, second), [metric])[0]
        for cell, schedules in enumerate(study.schedules)
        if metric in study.family_plan(cell).metrics["all"]
        for first, second in combinations(schedules, 2)
    )
    widest = np.max([np.max([centre - low, high - centre]) for centre, low, high in (means, *pairs)])
    return Precision(metric, asked, math.inf if np.isnan(widest) else float(widest))  # a mean without an interval


def first_replicates(scenario: Scenario, stored: int) -> int:
    """No fewer than a folder holds, or than it takes to reach each replicate whose events are asked for."""
    listed = [events for cell in scenario._unlike_cells() if isinstance(events := cell.probes.events, tuple)]
    last = max((number for events in listed for number in events), default=0)
    return min(max(FIRST_REPLICATES, stored, last + 1), scenario.max_replicates)


def more_replicates(replicates: int, widest: float, asked: float) -> int:
    """Intervals shrink as 1/√n. The number is rounded up to two digits."""
    wanted = replicates * min(_MOST_GROWTH, _SPARE * min(_MOST_GROWTH, widest / asked) ** 2)
    step: int = 10 ** max(0, len(str(int(wanted))) - 2)
    return math.ceil(wanted / step) * step
