"""The unit of work: a block of replicates of one schedule, in one cell or in several of a family."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from neurosim.engine.dynamics import Stack
from neurosim.engine.live.recording import record
from neurosim.engine.model import Scores
from neurosim.engine.plan import Plan
from neurosim.engine.simulate import simulate, simulate_stack

Series: TypeAlias = tuple[int, str]
"""All the replicates of one schedule in one cell, by the number of the cell and the name of the schedule."""


class Job(NamedTuple):
    schedule: str
    replicates: range
    cell: int = 0
    stack: Stack | None = None
    """If cells share the block, their values. `cell` is then the first of their family."""

    @property
    def series(self) -> Series:
        return self.cell, self.schedule

    @property
    def rows(self) -> int:
        return len(self.stack.rows if self.stack else self.replicates)

    def only(self, first: int, stop: int) -> "Job":
        return self._replace(replicates=range(first, stop))


class Finished(NamedTuple):
    job: Job
    scores: Scores
    events: Sequence[pa.Table] = ()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def split(job: Job, size: int) -> Iterator[Job]:
    return (job.only(first, min(first + size, job.replicates.stop)) for first in job.replicates[::size])


def simulate_block(plan: Plan, job: Job, cancelled: Callable[[], bool] = bool, threads: int = 1) -> Finished:
    """After a cancellation the result is incomplete, and must be discarded."""
    if job.stack:
        return Finished(job, simulate_stack(plan, job.schedule, job.stack, cancelled))
    scores = simulate(plan, job.schedule, job.replicates, cancelled, threads)
    recorded = _recorded(plan, job.replicates)
    return Finished(job, scores, [record(plan, job.schedule, stretch, cancelled) for stretch in recorded])


def _recorded(plan: Plan, replicates: range) -> list[range]:
    """The ranges of replicates whose events are recorded. They are simulated a second time, with recording on."""
    if isinstance(plan.recorded, bool):
        return [replicates] if plan.recorded else []
    numbers = np.unique([number for number in plan.recorded if number in replicates])
    stretches = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return [range(stretch[0], stretch[-1] + 1) for stretch in stretches if len(stretch)]
