"""Dask. Its workers only simulate: all files are read and written here, so they need no shared file system."""

import asyncio
import logging
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from typing import Any

from neurosim.errors import InputError, refusal
from neurosim.runs.blocks import available_cores
from neurosim.runs.workers import OtherProcesses, Payload, Planned

try:
    from distributed import Client, KilledWorker, Security, WorkerPlugin, rpc
    from distributed.client import ClosedClientError, FutureCancelledError
except ImportError:
    raise InputError('Dask is not installed. In a checkout of neurosim, run: pip install ".[dask]"') from None

_SECONDS_TO_ANSWER = 5


class _Delivery(WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands this to every worker once, also to those that join or restart later."""

    def __init__(self, payload: Payload) -> None:
        self.payload = payload

    def setup(self, worker: object) -> None:
        self.payload.deliver()

    def teardown(self, worker: object) -> None:
        self.payload.discard()


class Cluster(OtherProcesses):
    failures = (*OtherProcesses.failures, KilledWorker, FutureCancelledError, ClosedClientError, OSError)

    def __init__(self, plans: Planned, executor: Any, count: int | None) -> None:
        self._client = executor._client
        with self._reporting_failure():
            threads = sum(self._client.nthreads().values())
            super().__init__(plans, executor, count or threads or available_cores())
            self._name, self.copies_to_send = f"neurosim-{self.payload.name}", 0
            try:
                self._client.register_plugin(_Delivery(self.payload), name=self._name)
            except BaseException as error:
                self.stop()
                if isinstance(error, ImportError):
                    raise InputError(f"The cluster lacks a package ({error}). Install neurosim on all of it.") from None
                raise

    def stop(self) -> None:
        super().stop()
        if self._client.status == "running":
            with suppress(OSError, ValueError, ImportError):  # it may have gone, or never have had the plugin
                self._client.unregister_worker_plugin(self._name)


async def _kind_at(address: str) -> object:
    """Asked first, since a `Client` waits for ever on a port that is open but silent."""
    async with rpc(address, connection_args=Security().get_connection_args("client")) as remote:
        return (await remote.identity()).get("type")


@contextmanager
def connect(address: str) -> Iterator[Executor]:
    """The executor of the scheduler at `address`."""
    fix = "Give the address that `dask scheduler` printed, such as tcp://127.0.0.1:8786."
    if not address.strip():
        raise refusal("--dask", address, f"is empty. {fix}")
    try:
        if (kind := asyncio.run(asyncio.wait_for(_kind_at(address), _SECONDS_TO_ANSWER))) != "Scheduler":
            raise ValueError(f"a {kind} answered, not a scheduler")
        client = Client(address, timeout=_SECONDS_TO_ANSWER, set_as_default=False)
    except OSError:
        raise refusal("--dask", address, f"no scheduler answered in {_SECONDS_TO_ANSWER} seconds. {fix}") from None
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise refusal("--dask", address, f"cannot be connected to ({error}). {fix}") from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # a lost cluster is reported once, by us
    with client:
        yield client.get_executor()
