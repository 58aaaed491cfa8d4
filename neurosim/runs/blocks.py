"""The unit of work: a block of replicates of one schedule in one cell.

To give a run another table, such as its events, return it by name in the `tables` of `simulate_block`, with a column
`replicate`. It gets the swept keys and `schedule`, and is stored and mended with the trajectories: see `Store.table`.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from neurosim.engine.block import simulate
from neurosim.engine.memory import Scores
from neurosim.engine.plan import Plan


class Job(NamedTuple):
    schedule: str
    replicates: range
    cell: int = 0

    @property
    def series(self) -> tuple[int, str]:
        """What all blocks of one schedule in one cell have in common."""
        return self.cell, self.schedule

    def only(self, first: int, stop: int) -> "Job":
        return Job(self.schedule, range(first, stop), self.cell)


class Finished(NamedTuple):
    job: Job
    scores: Scores
    tables: Mapping[str, pa.Table] = {}


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def split(job: Job, size: int) -> Iterator[Job]:
    return (job.only(first, min(first + size, job.replicates.stop)) for first in job.replicates[::size])


def simulate_block(plan: Plan, job: Job, cancelled: Callable[[], bool] = bool) -> Finished:
    """What comes back after a cancellation is not to be used."""
    return Finished(job, simulate(plan, job.schedule, job.replicates, cancelled))
