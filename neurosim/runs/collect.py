"""Bringing a study to its number of replicates: what is stored is read, and the rest is simulated."""

from collections.abc import Callable, Iterator
from itertools import groupby, islice
from typing import NamedTuple, TypeAlias

from neurosim.engine.dynamics import Stack
from neurosim.runs.blocks import Finished, Job, split
from neurosim.runs.stores import Store
from neurosim.runs.tables import Summary
from neurosim.runs.workers import Workers

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the replicates done and their total, over all schedules and cells."""


class _Stretch(NamedTuple):
    """Some replicates of a schedule, which these cells all have in the store or all lack."""

    job: Job
    cells: list[int]
    stored: bool


def collect(summary: Summary, store: Store, workers: Workers, progress: Progress | None) -> None:
    """Add to the summary all replicates that it lacks, in their order."""
    study, stretches = store.study, list(_stretches(summary, store))
    total = sum(count * len(names) for count, names in zip(study.replicates, study.schedules, strict=True))
    done = total - sum(len(job.replicates) * len(cells) for job, cells, _ in stretches)
    missing = [(job, study.block_size(job)) for job, _, stored in stretches if not stored]
    blocks = (block for job, size in missing for block in ([job] if job.stack else split(job, size)))
    fresh = workers.run(blocks, sum(len(job.replicates[::size]) for job, size in missing))
    for job, cells, stored in stretches:
        if stored:
            metrics = study.family_plan(job.cell).metrics
            found = store.blocks(job, [(level, metric) for level in metrics for metric in metrics[level]])
        else:
            found = islice(fresh, len(job.replicates[:: study.block_size(job)]))
        for block in found:
            for own in _by_cell(block, cells) if job.stack else [block]:
                summary.add(own)
                if not stored:
                    store.add(own)
            done += len(block.job.replicates) * len(cells)
            if progress:
                progress(done, total)
    store.flush()


def _stretches(summary: Summary, store: Store) -> Iterator[_Stretch]:
    """Cells of a family that lack the same few replicates share a block."""
    for _, values in store.study.families:
        for schedule in store.study.schedules[first := next(iter(values))]:
            jobs = (store.study.job(cell, schedule) for cell in values)
            for rest, alike in groupby(jobs, lambda job: list(_rest_of(job, summary.count(job), store))):
                all_cells = [job.cell for job in alike]
                for replicates, stored in (stretch for stretch in rest if stretch[0]):
                    job = Job(schedule, replicates, first)
                    most = 1 if stored else store.study.cells_in_a_block(job)
                    for cells in (all_cells[at : at + most] for at in range(0, len(all_cells), most)):
                        stack = Stack([values[cell] for cell in cells], replicates) if len(cells) > 1 else None
                        yield _Stretch(Job(schedule, replicates, first if stack else cells[0], stack), cells, stored)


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
    schedule, replicates = block.job.schedule, block.job.replicates
    parts = [values.reshape(len(cells), len(replicates), *values.shape[1:]) for values in block.scores.values()]
    for cell, *scores in zip(cells, *parts, strict=True):
        yield Finished(Job(schedule, replicates, cell), dict(zip(block.scores, scores, strict=True)))
