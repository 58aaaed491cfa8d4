"""Paired differences between two schedules of a run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.description.durations import TICKS
from neurosim.description.schedules import Sessions
from neurosim.engine.plan import Plan
from neurosim.runs.blocks import Finished
from neurosim.runs.statistics import Differences
from neurosim.runs.tables import SHARES, independent_parts

Pieces: TypeAlias = Callable[[str, Sequence[str]], Iterator[Sequence[Array]]]
"""From a schedule and some metrics to their values as [replicate, probe], a piece at a time. All are cut alike."""


def pieces_of(blocks: Sequence[Finished], schedule: str, metrics: Sequence[str]) -> Iterator[Sequence[Array]]:
    return ([block.scores["all", metric] for metric in metrics] for block in blocks if block.job.schedule == schedule)


@dataclass(frozen=True)
class Comparer:
    plan: Plan
    summary: pd.DataFrame
    pieces: Pieces

    def table(self, first: str, second: str) -> pd.DataFrame:
        metrics = self.plan.metrics["all"]
        figures = self.figures(first, second, metrics).transpose(1, 2, 0).reshape(3, -1)
        columns = {
            "time": np.repeat(self.plan.probes / TICKS[self.plan.unit], len(metrics)),
            "metric": pd.Index(metrics).take(np.tile(np.arange(len(metrics)), len(self.plan.probes))),
        }
        return pd.DataFrame(columns | dict(zip(("difference", "ci_low", "ci_high"), figures, strict=True)), copy=False)

    def figures(self, first: str, second: str, metrics: Sequence[str]) -> Array:
        """The mean difference and the ends of its interval, as [metric, figure, probe]."""
        found = {metric: Differences(len(self.plan.probes)) for metric in metrics}
        for ours, theirs in zip(self.pieces(first, metrics), self.pieces(second, metrics), strict=True):
            for differences, one, other in zip(found.values(), ours, theirs, strict=True):
                differences.add(one, other)
        certain = _certain(self.plan, first, second)
        return np.array([self._figures((first, second), metric, found[metric], certain) for metric in metrics])

    def _figures(self, pair: tuple[str, str], metric: str, differences: Differences, certain: Array) -> list[Array]:
        certain = certain & differences.all_alike  # a user's function may have dice of its own
        mean, half = differences.mean, np.where(certain, 0, differences.half_width(self._unseen_jump(pair, metric)))
        if metric in SHARES:
            return [mean, np.fmax(mean - half, -1), np.fmin(mean + half, 1)]
        return [mean, mean - half, mean + half]

    def _unseen_jump(self, pair: tuple[str, str], metric: str) -> Array | float:
        """How far a pair might differ from the rest, when none did: by one thing drawn, or by the spread of runs."""
        if metric in SHARES:
            return max(1 / int(np.min(independent_parts(self.plan, schedule, "all", metric))) for schedule in pair)
        # The summary's rows run over schedules, then probes, then metrics.
        schedules, metrics = list(self.plan.timetables), self.plan.metrics["all"]
        spreads = self.summary["sd"].to_numpy().reshape(len(schedules), -1, len(metrics))
        return np.asarray(spreads[list(map(schedules.index, pair)), :, metrics.index(metric)].max(0))


def _certain(plan: Plan, first: str, second: str) -> Array:
    """At which probes chance has no part in the difference: nothing is random, or the two have not yet parted."""
    one, other = plan.timetables[first], plan.timetables[second]
    if not (plan.is_random(first) or plan.is_random(second)) or _alike(one, other):
        return np.ones(len(plan.probes), bool)
    if not (isinstance(one, Sessions) and isinstance(other, Sessions)):
        return np.zeros(len(plan.probes), bool)
    shared = min(len(one.ticks), len(other.ticks)) if _alike(one.items, other.items) else 0
    shared = int(np.cumprod(one.ticks[:shared] == other.ticks[:shared]).sum())
    return np.asarray(plan.probes < min([*one.ticks[shared:][:1], *other.ticks[shared:][:1]], default=np.inf))


def _alike(one: object, other: object) -> bool:
    """Whether two timetables, or two parts of them, are equal but for their place in the scenario."""
    if type(one) is not type(other):
        return False
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_alike, one, other))
    if fields := getattr(one, "__dataclass_fields__", None):
        return all(_alike(getattr(one, name), getattr(other, name)) for name in fields if name != "place")
    return np.array_equal(np.asarray(one), np.asarray(other))
