"""Sharing blocks out to threads or to the user's executor, and getting them back in order."""

import pickle
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from neurosim.engine.plan import Plan
from neurosim.errors import InputError, refusal
from neurosim.runs.blocks import Finished, Job, simulate_block
from neurosim.runs.study import Plans

Planned: TypeAlias = Plans | Sequence[Plan]
BatchFuture: TypeAlias = Future[list[Finished] | None]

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
        self._in_flight: deque[tuple[BatchFuture, list[Job]]] = deque()
        self._stopped = threading.Event()
        self._usual_seconds = 2 * _BRIEF_SECONDS

    def run(self, jobs: Iterable[Job], blocks: int = 0) -> Iterator[Finished]:
        """Simulate `jobs`, each of one block. `blocks` is their number, if it is known."""
        tasks = ((self._submit(batch), batch) for batch in self._batches(iter(jobs), blocks))
        self._in_flight.extend(islice(tasks, _TASKS_FOR_A_WORKER * self.count))
        while self._in_flight:
            done = self._result(*self._in_flight[0])
            self._in_flight.popleft()
            self._in_flight.extend(islice(tasks, 1))
            yield from done

    def stop(self) -> None:
        self._stopped.set()
        for task, _ in self._in_flight:
            task.cancel()

    def _batches(self, jobs: Iterator[Job], blocks: int) -> Iterator[list[Job]]:
        return ([job] for job in jobs)

    def _submit(self, batch: list[Job]) -> BatchFuture:
        """A small, brief job is mostly Python. It is done here, since threads would only fight over the GIL."""
        job, plan = batch[0], self.plans[batch[0].cell]
        if self._usual_seconds > _BRIEF_SECONDS or 10 * job.rows > plan.model.block_size:
            return self.pool.submit(self._simulate, plan, job)
        done: BatchFuture = Future()
        done.set_result(self._simulate(plan, job))
        return done

    def _simulate(self, plan: Plan, job: Job) -> list[Finished]:
        start, block = time.thread_time(), simulate_block(plan, job, self._stopped.is_set, self.count)
        self._usual_seconds += (time.thread_time() - start - self._usual_seconds) / 8
        return [block]

    def _result(self, task: BatchFuture, batch: list[Job]) -> list[Finished]:
        return task.result() or []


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

    def simulate(self, batch: list[Job]) -> list[Finished] | None:
        """None if the contents have not come to this process."""
        self.deliver()
        with _receiving:
            if isinstance(plans := _received.get(self.name), bytes):
                if (here := version("neurosim-forgetting")) != self.version:
                    raise InputError(f"A worker has neurosim {here}, not {self.version}. Install the same on all.")
                plans = _received[self.name] = pickle.loads(plans)  # as the executor does with any task
        return None if plans is None else [simulate_block(plans[job.cell], job) for job in batch]


class OtherProcesses(Workers):
    """Any other executor. The plans go with the first tasks, and again only with one that found them missing."""

    failures: tuple[type[BaseException], ...] = (BrokenExecutor, CancelledError)

    def __init__(self, plans: Planned, pool: Executor, count: int) -> None:
        import cloudpickle  # unlike pickle, it can send a lambda

        super().__init__(plans, pool, count)
        try:
            self.payload = Payload(secrets.token_hex(16), version("neurosim-forgetting"), cloudpickle.dumps(plans))
        except (TypeError, pickle.PicklingError) as error:
            problem = f"the scenario cannot be sent to other processes ({error}). Use threads, or a plainer function."
            raise refusal("executor", pool, problem) from None
        self.copies_to_send = count

    def _batches(self, jobs: Iterator[Job], blocks: int) -> Iterator[list[Job]]:
        """A task's overhead is about a block's time, so batch blocks while every worker still gets several tasks."""
        most = min(_MOST_BLOCKS_IN_A_TASK, blocks // (2 * _TASKS_FOR_A_WORKER * self.count))
        batch, scores = [], 0
        for job in jobs:
            batch.append(job)
            scores += job.rows * self.plans[job.cell].scores_in_a_replicate
            if len(batch) >= most or scores >= _SCORES_IN_A_TASK:
                yield batch
                batch, scores = [], 0
        if batch:
            yield batch

    def _submit(self, batch: list[Job]) -> BatchFuture:
        self.copies_to_send -= 1
        return self._send(self.payload if self.copies_to_send >= 0 else self.payload._replace(contents=None), batch)

    def _send(self, payload: Payload, batch: list[Job]) -> BatchFuture:
        with self._reporting_failure():
            return self.pool.submit(partial(payload.simulate, batch))

    def _result(self, task: BatchFuture, batch: list[Job]) -> list[Finished]:
        with self._reporting_failure():
            return task.result() or self._send(self.payload, batch).result() or []

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except self.failures as error:
            raise InputError(
                f"The workers were lost ({error!r:.300}). Check that they are up and have enough memory, "
                "and run the same command again: with --out it goes on where it stopped."
            ) from error
