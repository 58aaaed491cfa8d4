"""The summary of a run, and the form of its long tables: each starts with the swept keys, and then has `schedule`."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.model import Level
from neurosim.engine.plan import Plan
from neurosim.io.durations import TICKS
from neurosim.laws.law import RECALL
from neurosim.runs.blocks import Finished, Job, Series
from neurosim.runs.statistics import Moments, mean_interval, share_interval, trusted_parts
from neurosim.runs.study import Study
from neurosim.scenario.schedules.series import Script, Sessions

SHARES = ("recall", "retained", "seen")
COSTS = ("practices", "minutes", "backlog")
_SCORES_AT_ONCE = 2**15  # whose intervals are worked out within the cache


def table_name(table: str, level: Level) -> str:
    return table if level == "all" else f"{table}_by_{level}"


def labelled_frame(blocks: Sequence[Mapping[str, Array]], labels: Sequence[Mapping[str, object]]) -> pd.DataFrame:
    """Blocks of rows with the same columns as one table, each with its labels in front."""
    owners = np.repeat(np.arange(len(blocks)), [len(block["time"]) for block in blocks])
    front = {name: column.array.take(owners) for name, column in pd.DataFrame(labels).items()}
    return pd.DataFrame(front | {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]})


def grid(study: Study, plan: Plan, level: Level, outer: int, inner: int) -> dict[str, Any]:
    """The columns `time` and any `layer` or `item`, for rows in the order [outer, probe, group, inner]."""
    groups = plan.groups(level)
    columns = {"time": np.tile(np.repeat(plan.probes / TICKS[plan.unit], len(groups) * inner), outer)}
    if level != "all":
        names = np.array(list(map(str, groups)), object) if level == "item" and study.layout.text_items else groups
        columns[level] = np.tile(np.repeat(names, inner), outer * len(plan.probes))
    return columns


def independent_parts(plan: Plan, schedule: str, level: Level, metric: str) -> Array | int:
    """The number of independent trials behind a share, in one replicate of a schedule."""
    # Neurons that share random session times or drawn parameters, or that pass on their losses, are not independent.
    model, listed = plan.model, plan.has_set_times(schedule)
    return 1 if model.dynamics.draws or model.links or not listed else model.independent_parts(level, metric)


def _beyond_chance(plan: Plan, schedule: str, metric: str) -> Array:
    """At which probes all replicates have the same value, by construction."""
    model, listed = plan.model, plan.has_set_times(schedule)
    if metric == "seen":
        timetable = plan.timetables[schedule]
        return np.full(len(plan.probes), not (isinstance(timetable, Script) or getattr(timetable, "waits", False)))
    if metric in COSTS:
        timetable = plan.timetables[schedule]
        idle = isinstance(timetable, Sessions) and not len(timetable.ticks)
        return np.asarray((plan.probes == 0) | idle | (listed and metric != "minutes"))
    if model.starts_blank or metric in SHARES:
        return plan.untouched
    if metric == "firings":
        at_once = (plan.probes == 0) & (not plan.may_strike_at_once)
        return np.asarray(at_once | (listed and RECALL not in plan.timetables[schedule].kinds()))
    unchanging = not (model.noise or model.lesions) and np.isinf(model.dynamics.initial[0]).all()
    return np.asarray(plan.untouched | (listed and unchanging))


class Summary:
    """Takes the blocks of each series in the order of their replicates, and keeps only their moments."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._moments: dict[Series, dict[tuple[Level, str], Moments]] = {}

    def count(self, job: Job) -> int:
        """The replicates so far in a job's series."""
        return next((moments.n for moments in self._moments.get(job.series, {}).values()), 0)

    def add(self, block: Finished) -> None:
        if block.job.series not in self._moments:
            self._moments[block.job.series] = {
                key: Moments(values.shape[1:], cubes=key[1] not in SHARES) for key, values in block.scores.items()
            }
        for key, moments in self._moments[block.job.series].items():
            moments.add(block.scores[key])

    def table(self, level: Level) -> pd.DataFrame:
        study = self.study
        measured = (list(cells) for own, cells in study.families if level in ("all", *own.probes.by))
        rows = {series: columns for cells in measured for series, columns in self._rows(cells, level)}
        in_order = [job.series for job in study.jobs() if job.series in rows]
        labels = [study.labels[cell] | {"schedule": schedule} for cell, schedule in in_order]
        return labelled_frame([rows[series] for series in in_order], labels)

    def _rows(self, family: list[int], level: Level) -> Iterator[tuple[Series, dict[str, Array]]]:
        plan = self.study.plans[family[0]]
        metrics, step = plan.metrics[level], max(1, _SCORES_AT_ONCE // plan.scores_in_a_replicate)
        front = grid(self.study, plan, level, 1, len(metrics))
        front["metric"] = np.resize(np.array(metrics, object), len(front["time"]))
        front["n"] = np.full(len(front["time"]), self.study.replicates[family[0]])
        for schedule, first in product(plan.timetables, range(0, len(family), step)):
            series = [(cell, schedule) for cell in family[first : first + step]]
            figures = np.array([self._figures(plan, series, level, metric) for metric in metrics])
            for own, columns in zip(series, figures.transpose(3, 1, 2, 4, 0).reshape(len(series), 4, -1), strict=True):
                yield own, front | dict(zip(("mean", "sd", "ci_low", "ci_high"), columns, strict=True))

    def _figures(self, plan: Plan, series: list[Series], level: Level, metric: str) -> list[Array]:
        """Each as [probe, series, group]."""
        moments, schedule = Moments.side_by_side([self._moments[own][level, metric] for own in series]), series[0][1]
        if not plan.is_random(schedule):
            return [moments.mean, moments.sd, moments.mean, moments.mean]
        if metric in SHARES:
            parts = independent_parts(plan, schedule, level, metric)
            ends = share_interval(moments, trusted_parts(moments.mean, moments.sd, moments.n, parts))
        else:
            ends = mean_interval(moments, known_jump=1 if metric in (*COSTS, "firings") else 0)
        # A user's function may itself be random, so the construction alone is not trusted.
        certain = _beyond_chance(plan, schedule, metric)[:, None, None] & (moments.squares == 0)
        return [moments.mean, moments.sd, *(np.where(certain, moments.mean, end) for end in ends)]
