"""Bringing a study to its number of replicates, or its precision: what is stored is read, and the rest is simulated."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations, groupby, islice
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from neurosim.engine.dynamics import Stack
from neurosim.engine.model import Level
from neurosim.runs.blocks import Finished, Job, split
from neurosim.runs.comparison import Comparer
from neurosim.runs.executors import Workers
from neurosim.runs.statistics import more_replicates
from neurosim.runs.stores import Store
from neurosim.runs.tables import Summary

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the replicates done and their total, over all schedules and cells."""
Summaries: TypeAlias = dict[Level, pd.DataFrame]


class Precision(NamedTuple):
    """How far the 95% intervals of a run's first metric reach, over all means and paired differences at all probes."""

    metric: str
    asked: float
    widest: float

    @property
    def reached(self) -> bool:
        return self.widest <= self.asked


def collect(store: Store, workers: Workers, progress: Progress | None) -> tuple[Summaries, Precision | None]:
    """The summary at each level, and if a precision was asked for, how near it came."""
    study, scenario, summary = store.study, store.study.scenario, Summary(store.study)
    while True:
        store.prepare()
        _add_the_rest(summary, store, workers, progress)
        overall, count = summary.table("all"), study.replicates[0]
        found = _precision(Comparer(store, overall), scenario.precision) if scenario.precision else None
        if found is None or found.reached or count == scenario.max_replicates:
            return {level: overall if level == "all" else summary.table(level) for level in study.levels}, found
        study.resize(min(more_replicates(count, found.widest, found.asked), scenario.max_replicates))


def _precision(comparer: Comparer, asked: float) -> Precision:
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


def _add_the_rest(summary: Summary, store: Store, workers: Workers, progress: Progress | None) -> None:
    """Add to the summary all replicates that it lacks, in their order."""
    study, stretches = store.study, list(_stretches(summary, store))
    total, done = sum(len(job.replicates) for job in study.jobs()), sum(map(summary.count, study.jobs()))
    blocks = (block for job, _, size in stretches if size for block in split(job, size))
    fresh = workers.run(blocks, sum(len(job.replicates[::size]) for job, _, size in stretches if size))
    for job, cells, size in stretches:
        scores = [(level, name) for level, names in study.family_plan(job.cell).metrics.items() for name in names]
        for block in islice(fresh, len(job.replicates[::size])) if size else store.blocks(job, scores):
            for own in _by_cell(block, cells):
                summary.add(own)
                if size:
                    store.add(own)
            done += len(block.job.replicates) * len(cells)
            if progress:
                progress(done, total)
    store.flush()


def _stretches(summary: Summary, store: Store) -> Iterator[tuple[Job, list[int], int | None]]:
    """Each job with its cells, and the size of its blocks unless it is stored. A family's small jobs become one."""
    study = store.study
    for _, values in study.families:
        first = next(iter(values))
        size, most_cells = study.layout.block_sizes[first], study.plans[first].model.block_size
        for schedule in study.schedules[first]:
            jobs = (study.job(cell, schedule) for cell in values)
            for rest, alike in groupby(jobs, lambda job: list(_rest_of(job, summary.count(job), store))):
                all_cells = [job.cell for job in alike]
                for replicates, stored in (stretch for stretch in rest if stretch[0]):
                    most = 1 if stored else max(1, min(size // len(replicates), most_cells))
                    for cells in (all_cells[at : at + most] for at in range(0, len(all_cells), most)):
                        stack = Stack([values[cell] for cell in cells], replicates) if len(cells) > 1 else None
                        job = Job(schedule, replicates, first if stack else cells[0], stack)
                        yield job, cells, None if stored else size


def _rest_of(job: Job, reached: int, store: Store) -> Iterator[tuple[range, bool]]:
    """From the replicate `reached` on, as ranges that are each either stored (True) or missing."""
    start = reached  # of the stored stretch that ends at `reached`
    for held in store.held(job):
        if held.stop > job.replicates.stop:  # from a longer run that was stopped
            break
        if held.start > reached:
            yield from ((range(start, reached), True), (range(reached, held.start), False))
            start = held.start
        reached = max(reached, held.stop)
    yield from ((range(start, reached), True), (range(reached, job.replicates.stop), False))


def _by_cell(block: Finished, cells: list[int]) -> Iterator[Finished]:
    schedule, replicates, *_ = block.job
    for place, cell in enumerate(cells):
        rows = slice(place * len(replicates), (place + 1) * len(replicates))
        scores = {key: values[rows] for key, values in block.scores.items()}
        yield Finished(Job(schedule, replicates, cell), scores, block.events)
