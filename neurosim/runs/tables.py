"""The long tables of a run: its summary and its trajectories."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.description.durations import TICKS
from neurosim.description.schedules import Sessions
from neurosim.engine.memory import Level
from neurosim.engine.plan import Plan
from neurosim.runs.blocks import Finished
from neurosim.runs.statistics import Moments, mean_interval, share_interval

SHARES = ("recall", "retained")
COSTS = ("practices", "backlog")


def _labels(names: Sequence[int | str], positions: Array) -> Any:
    """A column of names: whole numbers as they are, and text as text."""
    return pd.Index(names).take(positions)


def _grid(plan: Plan, level: Level, outer: int, inner: int) -> dict[str, Any]:
    """The columns `time` and any `layer` or `item`, for rows in the order [outer, probe, group, inner]."""
    groups = plan.groups(level)
    columns = {"time": np.tile(np.repeat(plan.probes / TICKS[plan.unit], len(groups) * inner), outer)}
    if level != "all":
        columns[level] = _labels(groups, np.tile(np.repeat(np.arange(len(groups)), inner), outer * len(plan.probes)))
    return columns


def independent_parts(plan: Plan, schedule: str, level: Level, metric: str) -> Array | int:
    """Over how many separately drawn things a share is counted, in one replicate of a schedule."""
    # Neurons that share random session times do not vary apart.
    together = not isinstance(plan.timetables[schedule], Sessions)
    return 1 if together else plan.model.independent_parts(level, metric)


class Summary:
    """Takes each schedule's blocks in the order of their replicates, and keeps only their moments."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.moments: dict[tuple[str, str, str], Moments] = {}

    def add(self, block: Finished) -> None:
        for (level, metric), moments in block.moments.items():
            key = block.job.schedule, level, metric
            self.moments[key] = self.moments[key].merged(moments) if key in self.moments else moments

    def table(self, level: Level) -> pd.DataFrame:
        schedules, metrics = list(self.plan.timetables), self.plan.metrics[level]
        figures = np.array([[self._figures(name, level, metric) for metric in metrics] for name in schedules])
        n, *rest = figures.transpose(2, 0, 3, 4, 1).reshape(5, -1)
        columns = {
            "schedule": _labels(schedules, np.repeat(np.arange(len(schedules)), len(n) // len(schedules))),
            **_grid(self.plan, level, len(schedules), len(metrics)),
            "metric": _labels(metrics, np.arange(len(n)) % len(metrics)),
            "n": n.astype(np.int64),
        }
        return pd.DataFrame(columns | dict(zip(("mean", "sd", "ci_low", "ci_high"), rest, strict=True)), copy=False)

    def _figures(self, schedule: str, level: Level, metric: str) -> list[Array]:
        moments = self.moments[schedule, level, metric]
        if not self.plan.is_random(schedule):
            interval = moments.mean, moments.mean
        elif metric in SHARES:
            interval = share_interval(moments, independent_parts(self.plan, schedule, level, metric))
        else:
            interval = mean_interval(moments)
        return [np.full_like(moments.mean, moments.n), moments.mean, moments.sd, *interval]


def trajectories(plan: Plan, level: Level, blocks: Sequence[Finished]) -> pd.DataFrame:
    """A row for each replicate, probe and group of these blocks."""
    schedules = list(plan.timetables)
    rows = len(plan.probes) * len(plan.groups(level))
    replicates = np.concatenate([np.arange(block.job.replicates.start, block.job.replicates.stop) for block in blocks])
    codes = np.array([schedules.index(block.job.schedule) for block in blocks], np.min_scalar_type(-len(schedules)))
    codes = np.repeat(codes, [len(block.job.replicates) * rows for block in blocks])
    columns = {
        "schedule": pd.Categorical.from_codes(codes, pd.Index(schedules), validate=False),
        "replicate": np.repeat(replicates, rows),
        **_grid(plan, level, len(replicates), 1),
    }
    for metric in plan.metrics[level]:
        columns[metric] = np.concatenate([block.scores[level, metric].reshape(-1) for block in blocks])
    return pd.DataFrame(columns, copy=False)
