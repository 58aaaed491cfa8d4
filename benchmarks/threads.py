"""How the NumPy simulators use every core: a block of replicates to a thread, each with its own generator."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import ThreadpoolController

from neurosim.runs.blocks import available_cores

_LIBRARIES = ThreadpoolController()


def by_blocks(job: Callable[[np.random.Generator, int], object], replicates: int, block: int) -> list:
    """`job(rng, count)` for each block. BLAS keeps its own threads only if there is just one."""

    def run(first: int) -> object:
        return job(np.random.Generator(np.random.SFC64(first)), min(block, replicates - first))

    if replicates <= block:
        return [run(0)]
    with _LIBRARIES.limit(limits=1, user_api="blas"), ThreadPoolExecutor(available_cores()) as threads:
        return list(threads.map(run, range(0, replicates, block)))
