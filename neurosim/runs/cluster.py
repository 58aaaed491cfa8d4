"""Dask. Its workers only simulate: all files are read and written here, so they need no shared file system."""

import asyncio
import logging
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from neurosim.errors import InputError, refusal

try:
    from distributed import Client, KilledWorker, Security, WorkerPlugin, rpc
    from distributed.client import ClosedClientError, FutureCancelledError
except ImportError:
    raise InputError('Dask is not installed. In a checkout of neurosim, run: pip install ".[dask]"') from None

FAILURES = KilledWorker, FutureCancelledError, ClosedClientError, OSError
_SECONDS_TO_ANSWER = 5


class _Delivery(WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands this to every worker once, also to those that join or restart later."""

    def __init__(self, payload: Any) -> None:
        self.payload = payload

    def setup(self, worker: object) -> None:
        self.payload.deliver()

    def teardown(self, worker: object) -> None:
        self.payload.discard()


def deliver(client: Client, payload: Any, stack: ExitStack) -> None:
    """Keep a payload on every worker until the `stack` closes."""
    name = f"neurosim-{payload.name}"

    @stack.callback
    def withdraw() -> None:
        if client.status == "running":
            with suppress(OSError, ValueError, ImportError):  # it may have gone, or never have had the plugin
                client.unregister_worker_plugin(name)

    try:
        client.register_plugin(_Delivery(payload), name=name)
    except ImportError as error:
        raise InputError(f"The cluster lacks a package ({error}). Install neurosim on all of it.") from None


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
