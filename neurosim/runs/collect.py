"""Bringing a study to its number of replicates: what is stored is read, and the rest is simulated."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeAlias

from neurosim.runs.blocks import Job, split
from neurosim.runs.stores import Store
from neurosim.runs.tables import Summary
from neurosim.runs.workers import Workers

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the replicates done and their total, over all schedules and cells."""


def collect(summary: Summary, store: Store, workers: Workers, progress: Progress | None) -> None:
    """Add to the summary all replicates that it lacks, in their order."""
    study, plans = store.study, store.study.plans
    total, done = sum(len(job.replicates) for job in study.jobs()), sum(map(summary.count, study.jobs()))
    stretches = [stretch for job in study.jobs() for stretch in _stretches(job, summary.count(job), store)]
    sizes = {job: study.layout.block_sizes[job.cell] for job, stored in stretches if not stored}
    counts = {job: len(job.replicates[::size]) for job, size in sizes.items()}
    fresh = workers.run((block for job, size in sizes.items() for block in split(job, size)), sum(counts.values()))
    for job, stored in stretches:
        scores = [(level, metric) for level, metrics in plans[job.cell].metrics.items() for metric in metrics]
        for block in store.blocks(job, scores) if stored else islice(fresh, counts[job]):
            summary.add(block)
            if not stored:
                store.add(block)
            done += len(block.job.replicates)
            if progress:
                progress(done, total)
    store.flush()


def _stretches(job: Job, reached: int, store: Store) -> Iterator[tuple[Job, bool]]:
    """The rest of a job, from the replicate `reached`, as ranges that are each either stored (True) or missing."""
    start = reached  # of the stored stretch that ends at `reached`
    for held in store.held(job):
        if held.stop > job.replicates.stop:  # from a longer run that was stopped
            break
        if held.start > reached:
            yield from ((job.only(start, reached), True), (job.only(reached, held.start), False))
            start = held.start
        reached = max(reached, held.stop)
    yield from ((job.only(start, reached), True), (job.only(reached, job.replicates.stop), False))
