"""Choosing the workers of a run: its own threads, a Dask cluster, or any other executor."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np

from neurosim.compiled.serial_blas import serial_blas
from neurosim.runs.blocks import available_cores
from neurosim.runs.workers import OtherProcesses, Planned, Workers


@contextmanager
def workers_for(plans: Planned, count: int | None = None, executor: Executor | None = None) -> Iterator[Workers]:
    """Leaving the context stops whatever is in flight."""
    # Freeing one large array raises glibc's mmap threshold, so that blocks reuse memory without page faults.
    np.empty(30 * 2**20, np.uint8)
    with ExitStack() as stack:
        if executor is None:
            count = min(count or available_cores(), available_cores())  # more would only hold more blocks in memory
            workers = Workers(plans, ThreadPoolExecutor(count, thread_name_prefix="neurosim"), count)
            stack.callback(workers.pool.shutdown, wait=False)
        elif type(executor).__module__.startswith("distributed."):
            from neurosim.runs.cluster import Cluster  # Dask is an extra

            workers = Cluster(plans, executor, count)
        else:
            kind = Workers if isinstance(executor, ThreadPoolExecutor) else OtherProcesses
            workers = kind(plans, executor, count or getattr(executor, "_max_workers", available_cores()))
        stack.callback(workers.stop)
        stack.enter_context(serial_blas())
        yield workers
