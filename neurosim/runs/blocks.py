"""Sharing blocks out to threads or to the user's executor, and getting them back in order."""

import os
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import numpy as np

from neurosim.engine.block import simulate
from neurosim.engine.memory import Scores
from neurosim.engine.plan import Plan, thread_pools
from neurosim.runs.statistics import Moments, moments_of


class Job(NamedTuple):
    schedule: str
    replicates: range


class Finished(NamedTuple):
    job: Job
    scores: Scores
    moments: dict[tuple[str, str], Moments]


def finished(job: Job, scores: Scores) -> Finished:
    return Finished(job, scores, {key: moments_of(values) for key, values in scores.items()})


def split(job: Job, size: int) -> Iterator[Job]:
    for first in job.replicates[::size]:
        yield Job(job.schedule, range(first, min(first + size, job.replicates.stop)))


def _work(plan: Plan, job: Job, stop: threading.Event | None) -> Finished | None:
    scores = simulate(plan, *job, cancelled=stop.is_set if stop else bool)
    return None if stop and stop.is_set() else finished(job, scores)


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_blocks(
    plan: Plan, jobs: Iterable[Job], workers: int, executor: Executor | None
) -> Generator[Finished, None, None]:
    """Simulate `jobs`, with only a few in flight. Closing the generator stops those that are."""
    # Freeing one large array teaches glibc to keep blocks' memory, instead of faulting it in anew for each.
    np.empty(30 * 2**20, np.uint8)
    pool = executor or ThreadPoolExecutor(workers, thread_name_prefix="neurosim")
    stop = None if executor else threading.Event()  # an event cannot travel to other processes
    futures = (pool.submit(_work, plan, job, stop) for job in jobs)
    in_flight: deque[Future[Finished | None]] = deque()
    try:
        with thread_pools().limit(limits=1, user_api="blas"):
            in_flight.extend(islice(futures, 3 * workers))
            while in_flight:
                block = in_flight[0].result()
                in_flight.popleft()
                in_flight.extend(islice(futures, 1))
                assert block is not None
                yield block
    finally:
        for future in in_flight:
            future.cancel()
        if stop:
            stop.set()
            pool.shutdown(wait=False)
