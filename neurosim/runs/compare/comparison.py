"""Paired differences between two series of a run: two schedules, or two cells of a sweep."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal
from neurosim.io.durations import TICKS
from neurosim.runs.blocks import Job
from neurosim.runs.compare.divergence import certain
from neurosim.runs.statistics import Differences, trusted_parts, unseen_share
from neurosim.runs.stores import Store
from neurosim.runs.study import RowsBySeries
from neurosim.runs.tables import SHARES, independent_parts, labelled_frame
from neurosim.scenario.sweep import Labels, chosen, described

Side: TypeAlias = str | Mapping[str, object]
"""A schedule's name, or values for some of `schedule` and the swept keys."""


class Comparer:
    def __init__(self, store: Store, summary: pd.DataFrame) -> None:
        self.store, self.study, self.summary = store, store.study, summary

    def table(self, first: Side, second: Side) -> pd.DataFrame:
        """A block of rows for each pair of series that differ only as the sides do."""
        ours, theirs = self._labels("first", first), self._labels("second", second)
        if ours.keys() != theirs.keys():
            raise refusal("second", second, f"should name the same keys as `first`: {', '.join(ours)}.")
        blocks, labels = [], []
        for job in self.study.jobs():
            own = self.study.labels[job.cell] | {"schedule": job.schedule}
            other = own | theirs
            if ours.items() <= own.items() and other["schedule"] in self.study.schedules[self.study.position(other)]:
                blocks.append(self._rows(job, self.study.job(self.study.position(other), str(other["schedule"]))))
                shown = own.keys() - {"schedule"} if "schedule" in ours else own.keys()
                labels.append({key: label for key, label in own.items() if key in shown and other[key] == label})
        if not any(len(block["time"]) for block in blocks):
            raise InputError(
                f"{described(ours)} and {described(theirs)} share no schedule, probe or metric to compare."
            )
        return labelled_frame(blocks, labels)

    def _labels(self, name: str, side: Side) -> Labels:
        values = dict(side) if isinstance(side, Mapping) else {"schedule": side}
        if not values:
            raise refusal(name, side, "should name a schedule, or give values of swept keys.")
        return chosen(self.study.sweep | {"schedule": self.study.schedule_names}, values)

    def _rows(self, first: Job, second: Job) -> dict[str, Array]:
        ours, theirs = self.rows[first.series], self.rows[second.series]
        metrics, probes = [metric for metric in ours if metric in theirs], self._shared_probes(first, second)
        figures = self.figures(first, second, metrics) if len(probes) and metrics else np.zeros((0, 3, 0))
        columns = {
            "time": np.repeat(probes / TICKS[self.study.scenarios[first.cell].time_unit], len(metrics)),
            "metric": np.tile(np.array(metrics, object), len(probes)),
        }
        ends = zip(("difference", "ci_low", "ci_high"), figures.transpose(1, 2, 0).reshape(3, -1), strict=True)
        return columns | dict(ends)

    def figures(self, first: Job, second: Job, metrics: Sequence[str]) -> Array:
        """The mean difference and the ends of its interval, as [metric, figure, probe], at the probes of both."""
        pair, probes = (first, second), self._shared_probes(first, second)
        count = min(len(first.replicates), len(second.replicates))
        found = {metric: Differences(len(probes)) for metric in metrics}
        for ours, theirs in _in_step(*(self._pieces(job.only(0, count), metrics, probes) for job in pair), count=count):
            for differences, one, other in zip(found.values(), ours, theirs, strict=True):
                differences.add(one, other)
        figures = []
        for metric, differences in found.items():
            jump = np.maximum(self._unseen_jump(first, metric, probes), self._unseen_jump(second, metric, probes))
            # A user's function may have dice of its own, so the construction alone is not trusted.
            exact = certain(self.study, first, second, metric, probes) & differences.all_alike
            mean, half = differences.mean, np.where(exact, 0, differences.half_width(jump))
            ends = mean - half, mean + half
            figures.append([mean, *((np.fmax(ends[0], -1), np.fmin(ends[1], 1)) if metric in SHARES else ends)])
        return np.array(figures)

    def _shared_probes(self, first: Job, second: Job) -> Array:
        ours, theirs = self.study.probes(first.cell), self.study.probes(second.cell)
        return ours if ours is theirs else np.intersect1d(ours, theirs)

    def _columns(self, job: Job, probes: Array) -> Array | slice:
        own = self.study.probes(job.cell)
        return slice(None) if len(own) == len(probes) else own.searchsorted(probes)

    def _pieces(self, job: Job, metrics: Sequence[str], probes: Array) -> Iterator[list[Array]]:
        columns = self._columns(job, probes)
        for block in self.store.blocks(job, [("all", metric) for metric in metrics]):
            yield [block.scores["all", metric][:, columns] for metric in metrics]

    @cached_property
    def rows(self) -> RowsBySeries:
        return self.study.rows_by_series(self.summary)

    @cached_property
    def _figures(self) -> list[Array]:
        return [self.summary[name].to_numpy() for name in ("mean", "sd", "ci_high")]

    def _unseen_jump(self, job: Job, metric: str, probes: Array) -> Array | float:
        """How far a pair might differ from the rest, when none did: by one thing drawn, or by the spread of runs."""
        n, (mean, sd, high) = len(job.replicates), (column[self.rows[job.series][metric]] for column in self._figures)
        if metric in SHARES:
            plan = self.study.known_plan(self.study.firsts[job.cell])
            parts = np.min(independent_parts(plan, job.schedule, "all", metric)) if plan else 1
            return 1 / trusted_parts(mean, sd, n, parts)
        jump = np.where(sd > 1e-12 * np.abs(mean), sd, (high - mean) / unseen_share(n))  # as the summary took it
        return np.asarray(jump[self._columns(job, probes)])


def _in_step(*streams: Iterator[list[Array]], count: int) -> Iterator[list[list[Array]]]:
    """The first `count` rows of streams that are cut in different places, in pieces that are cut alike."""
    pieces: list[list[Array]] = [[np.zeros(0)] for _ in streams]
    while count:
        pieces = [piece if len(piece[0]) else next(stream) for piece, stream in zip(pieces, streams, strict=True)]
        rows = min(count, *(len(piece[0]) for piece in pieces))
        yield [[values[:rows] for values in piece] for piece in pieces]
        pieces, count = [[values[rows:] for values in piece] for piece in pieces], count - rows
