"""Bringing a study to its number of replicates: what is stored is read, and the rest is simulated."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeAlias

import numpy as np

from neurosim.description.keys import dotted
from neurosim.errors import InputError
from neurosim.runs.blocks import Job, simulate_block, split
from neurosim.runs.stores import Store
from neurosim.runs.study import functions_of
from neurosim.runs.tables import Summary
from neurosim.runs.workers import Workers

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the replicates done and their total, over all schedules and cells."""

_REPLICATES_TO_TRY = 32


def collect(summary: Summary, store: Store, workers: Workers, progress: Progress | None) -> None:
    """Add to the summary all replicates that it lacks, in their order."""
    study, plans = store.study, store.study.plans
    total, done = sum(len(job.replicates) for job in study.jobs()), sum(map(summary.count, study.jobs()))
    stretches = [stretch for job in study.jobs() for stretch in _stretches(job, summary.count(job), store)]
    sizes = {job: study.survey.block_sizes[job.cell] for job, stored in stretches if not stored}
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
    """A job from the replicate `reached` on, cut into what is stored and what is not."""
    start = reached  # of the stored stretch that ends at `reached`
    for held in store.held(job):
        if held.start > reached:
            yield from ((job.only(start, reached), True), (job.only(reached, held.start), False))
            start = held.start
        reached = max(reached, held.stop)
    yield from ((job.only(start, reached), True), (job.only(reached, job.replicates.stop), False))


def require_same_functions(store: Store) -> None:
    """A name does not show what a user's function does, so some of its stored replicates are simulated again."""
    study = store.study
    for job in study.jobs():
        places = functions_of(study.scenarios[job.cell])
        used = [dotted(place) for place in places if place[0] != "schedules" or place[1] == job.schedule]
        if used and (held := store.held(job)):
            job = job._replace(replicates=held[0][:_REPLICATES_TO_TRY])
            now = simulate_block(study.plans[job.cell], job).scores
            then = next(store.blocks(job, list(now))).scores
            if not all(np.allclose(now[key], then[key][: len(now[key])], atol=1e-5) for key in now):
                raise InputError(
                    f"{' or '.join(used)} no longer gives the numbers that the folder holds: it has "
                    "changed, or draws random numbers of its own. Give the one that started the run, or a new folder."
                )
