"""Sharing blocks out to threads, a Dask cluster or any other executor, and getting them back in order."""

import pickle
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from neurosim.compiled.serial_blas import serial_blas
from neurosim.engine.plan import Plan
from neurosim.errors import InputError, refusal
from neurosim.runs.blocks import Finished, Job, available_cores, simulate_block
from neurosim.runs.study import Plans

Planned: TypeAlias = Plans | Sequence[Plan]
Failures: TypeAlias = tuple[type[BaseException], ...]
Task: TypeAlias = tuple[Future[list[Finished]], list[Job]]

_TASKS_FOR_A_WORKER = 3
_MOST_BLOCKS_IN_A_TASK = 16
_SCORES_IN_A_TASK = 2**19
_BRIEF_SECONDS = 0.0025
_MOST_RECEIVED = 4
_received: dict[str, Any] = {}
_receiving = threading.Lock()


class Workers:
    """Threads of this process. Only a few tasks are in flight, so memory does not grow with the run."""

    def __init__(self, plans: Planned, pool: Executor, count: int) -> None:
        self.plans, self.pool, self.count = plans, pool, count
        self._in_flight, self._stopped = deque[Task](), threading.Event()
        self._usual_seconds = 2 * _BRIEF_SECONDS

    def run(self, jobs: Iterable[Job], blocks: int = 0) -> Iterator[Finished]:
        """Simulate `jobs`, each of one block. `blocks` is their number, if it is known."""
        tasks = self._submitted(jobs, blocks)
        self._in_flight.extend(islice(tasks, _TASKS_FOR_A_WORKER * self.count))
        while self._in_flight:
            done = self._result(*self._in_flight[0])
            self._in_flight.popleft()
            self._in_flight.extend(islice(tasks, 1))
            yield from done

    def stop(self) -> None:
        self._stopped.set()
        for future, _ in self._in_flight:
            future.cancel()

    def _submitted(self, jobs: Iterable[Job], blocks: int) -> Iterator[Task]:
        for job in jobs:
            plan = self.plans[job.cell]
            if self._usual_seconds > _BRIEF_SECONDS or 10 * job.rows > plan.model.block_size:
                future = self.pool.submit(self._simulate, plan, job)
            else:  # a small, brief job is mostly Python, so threads would only fight over the GIL
                future = Future()
                future.set_result(self._simulate(plan, job))
            yield future, [job]

    def _simulate(self, plan: Plan, job: Job) -> list[Finished]:
        start, block = time.thread_time(), simulate_block(plan, job, self._stopped.is_set, self.count)
        self._usual_seconds += (time.thread_time() - start - self._usual_seconds) / 8
        return [block]

    def _result(self, future: Future[list[Finished]], batch: list[Job]) -> list[Finished]:
        return future.result()


class Payload(NamedTuple):
    """A run's pickled plans for another process, which caches them. Later tasks send only the `name`."""

    name: str
    version: str
    contents: bytes | None

    def deliver(self) -> None:
        with _receiving:
            if self.contents is not None:
                _received.setdefault(self.name, self.contents)
            for name in list(_received)[:-_MOST_RECEIVED]:
                del _received[name]

    def discard(self) -> None:
        with _receiving:
            _received.pop(self.name, None)

    def simulate(self, batch: list[Job]) -> list[Finished]:
        """No blocks, if the contents have not come to this process."""
        self.deliver()
        with _receiving:
            if isinstance(plans := _received.get(self.name), bytes):
                if (here := version("neurosim-forgetting")) != self.version:
                    raise InputError(f"A worker has neurosim {here}, not {self.version}. Install the same on all.")
                plans = _received[self.name] = pickle.loads(plans)  # as the executor does with any task
        return [] if plans is None else [simulate_block(plans[job.cell], job) for job in batch]


class OtherProcesses(Workers):
    """Any other executor. The plans go with the first tasks, and again only with one that found them missing."""

    def __init__(self, plans: Planned, pool: Executor, count: int, failures: Failures = ()) -> None:
        import cloudpickle  # unlike pickle, it can send a lambda

        super().__init__(plans, pool, count)
        try:
            self.payload = Payload(secrets.token_hex(16), version("neurosim-forgetting"), cloudpickle.dumps(plans))
        except (TypeError, pickle.PicklingError) as error:
            problem = f"the scenario cannot be sent to other processes ({error}). Use threads, or a plainer function."
            raise refusal("executor", pool, problem) from None
        self.copies_to_send, self._failures = count, failures

    def _submitted(self, jobs: Iterable[Job], blocks: int) -> Iterator[Task]:
        """A task's overhead is about a block's time, so batch blocks while every worker still gets several tasks."""
        most = min(_MOST_BLOCKS_IN_A_TASK, blocks // (2 * _TASKS_FOR_A_WORKER * self.count))
        batch, scores = [], 0
        for job in jobs:
            batch.append(job)
            scores += job.rows * self.plans[job.cell].scores_in_a_replicate
            if len(batch) >= most or scores >= _SCORES_IN_A_TASK:
                yield self._send(batch), batch
                batch, scores = [], 0
        if batch:
            yield self._send(batch), batch

    def _send(self, batch: list[Job], again: bool = False) -> Future[list[Finished]]:
        self.copies_to_send -= 1
        payload = self.payload if again or self.copies_to_send >= 0 else self.payload._replace(contents=None)
        with _reporting_loss(self._failures):
            return self.pool.submit(partial(payload.simulate, batch))

    def _result(self, future: Future[list[Finished]], batch: list[Job]) -> list[Finished]:
        with _reporting_loss(self._failures):
            return future.result() or self._send(batch, again=True).result()


@contextmanager
def _reporting_loss(failures: Failures) -> Iterator[None]:
    lost: Failures = BrokenExecutor, CancelledError, *failures
    try:
        yield
    except lost as error:
        raise InputError(
            f"The workers were lost ({error!r:.300}). Check that they are up and have enough memory, "
            "and run the same command again: with --out it goes on where it stopped."
        ) from error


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
            from neurosim.runs import cluster  # Dask is an extra

            client = executor._client  # type: ignore[attr-defined]
            with _reporting_loss(cluster.FAILURES):
                count = count or sum(client.nthreads().values()) or available_cores()
                workers = OtherProcesses(plans, executor, count, cluster.FAILURES)
                cluster.deliver(client, workers.payload, stack)
                workers.copies_to_send = 0
        else:
            kind = Workers if isinstance(executor, ThreadPoolExecutor) else OtherProcesses
            workers = kind(plans, executor, count or getattr(executor, "_max_workers", available_cores()))
        stack.callback(workers.stop)
        stack.enter_context(serial_blas())
        yield workers
