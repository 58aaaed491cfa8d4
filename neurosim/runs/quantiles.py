"""Quantiles over replicates. They are exact: a run that is too large for memory is read in several passes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.model import Level
from neurosim.errors import memory_budget, refusal, require_memory
from neurosim.runs.blocks import Job
from neurosim.runs.collect import Progress
from neurosim.runs.stores import Store

_BYTES_IN_A_PASS = 2**29


def checked_quantiles(given: Sequence[float] | float) -> Array:
    shares = np.ravel(np.array(given, object))
    if not (len(shares) and all(isinstance(share, int | float | np.floating) and 0 <= share <= 1 for share in shares)):
        raise refusal("quantiles", given, "should be numbers from 0 to 1, such as [0.05, 0.5, 0.95].")
    return shares.astype(np.float64)


def quantiles_of(
    store: Store, summary: pd.DataFrame, level: Level, shares: Array, progress: Progress | None = None
) -> Array:
    """As [row, share], for a summary that has whole metrics of whole cells."""
    study, found, done = store.study, np.empty((len(summary), len(shares))), 0
    room = min(_BYTES_IN_A_PASS, memory_budget() // 2)
    for series, metrics in study.rows_by_series(summary).items():
        for metric, rows in metrics.items():
            found[rows] = _of_series(store, study.job(*series), (level, metric), len(rows), shares, room)
            if progress:
                progress(done := done + len(rows), len(summary))
    return found


def _of_series(store: Store, job: Job, score: tuple[Level, str], columns: int, shares: Array, room: int) -> Array:
    count, found = len(job.replicates), []
    require_memory(8 * count, f"A quantile of {count:,} replicates", "Use a machine with more.")
    step = max(1, room // (8 * count))
    values = np.empty((min(step, columns), count))
    for first in range(0, columns, step):
        some = values[: columns - first]
        for block in store.blocks(job, [score]):
            start, scores = block.job.replicates.start, block.scores[score].reshape(-1, columns)
            some[:, start : start + len(scores)] = scores[: count - start, first : first + step].T
        some.sort()  # which is quicker than a selection for each share
        found.append(np.quantile(some, shares, axis=1, overwrite_input=True).T)
    return np.concatenate(found)
