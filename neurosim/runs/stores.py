"""Where the blocks of a run are kept, and the tables that are read from them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from neurosim.compiled.vectors import Array
from neurosim.engine.model import Level
from neurosim.errors import InputError, memory_budget, refusal, require_memory
from neurosim.runs.blocks import Finished, Job, Series
from neurosim.runs.study import Study
from neurosim.runs.tables import grid, table_name

Score: TypeAlias = tuple[Level, str]
_BYTES_IN_A_PASS = 2**29


class Store:
    """This one keeps the blocks in memory, and that of `folder/shards.py` on disk."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._blocks: dict[Series, list[Finished]] = defaultdict(list)
        self._levels = {table_name("trajectories", level): level for level in study.levels}

    def prepare(self) -> None:
        """Get ready for the study's present number of replicates, or refuse it."""
        study, sizes = self.study, self.study.layout.bytes_of_a_replicate
        needed = sum(size * study.replicates[cell] for cell, size in sizes.items())
        cells = f" in each of {len(study.labels):,} cells" if study.sweep else ""
        asked = f"replicates = {max(study.replicates):,}{cells}, with {study.layout.most_probes:,} probes"
        require_memory(needed, asked, "Store the run with --out (`out=` in Python), or lower one of them.")

    def held(self, job: Job) -> list[range]:
        """The stretches of a series that need not be simulated, in order."""
        return [block.job.replicates for block in self._blocks[job.series]]

    def add(self, block: Finished) -> None:
        self._blocks[block.job.series].append(block)

    def flush(self) -> None:
        """Make sure that all that was added is kept."""

    def blocks(self, job: Job, scores: Sequence[Score]) -> Iterator[Finished]:
        """The kept blocks that cover a job, in order, with at least these scores. The last may extend past it."""
        return (block for block in self._blocks[job.series] if block.job.replicates.start in job.replicates)

    def table(self, name: str) -> pd.DataFrame:
        """All rows of the trajectories at some level, or of the events."""
        if not (tables := self._tables(name)):
            raise InputError("No events were recorded. Run with probes.events = true, or with a list of replicates.")
        return cast(pd.DataFrame, pa.concat_tables(tables, promote_options="default").to_pandas(split_blocks=False))

    def _tables(self, name: str) -> list[pa.Table]:
        by_series = (self._blocks[job.series] for job in self.study.jobs())
        return [self._rows(name, blocks) for blocks in by_series if name in self._names_of(blocks)]

    def _names_of(self, blocks: Sequence[Finished]) -> list[str]:
        """The tables that these blocks have rows for."""
        names = dict.fromkeys(table_name("trajectories", level) for level, _ in blocks[0].scores)
        return [*names, *["events"] * any(block.events for block in blocks)]

    def _rows(self, name: str, blocks: Sequence[Finished]) -> pa.Table:
        """Of consecutive blocks of one series. Categories are those of the whole run, so that all parts agree."""
        study, job = self.study, blocks[0].job
        if name == "events":
            table = pa.concat_tables(log for block in blocks for log in block.events)
        else:
            table = self._trajectories(self._levels[name], blocks)
        front, choices = dict[str, Any](), study.sweep | {"schedule": study.schedule_names}
        for key, label in (study.labels[job.cell] | {"schedule": job.schedule}).items():
            if isinstance(label, str):
                codes = np.full(len(table), choices[key].index(label), np.int32)
                front[key] = pa.DictionaryArray.from_arrays(codes, pa.array(choices[key]), safe=False)
            else:
                front[key] = np.full(len(table), label)
        return pa.table(front | dict(zip(table.column_names, table.columns, strict=True)))

    def _trajectories(self, level: Level, blocks: Sequence[Finished]) -> pa.Table:
        """A row for each replicate, probe and group. A metric that only other cells have is left empty."""
        plan = self.study.family_plan(blocks[0].job.cell)
        replicates = np.arange(blocks[0].job.replicates.start, blocks[-1].job.replicates.stop)
        columns = {"replicate": np.repeat(replicates, len(plan.probes) * len(plan.groups(level)))}
        columns |= grid(self.study, plan, level, len(replicates), 1)
        for metric in self.study.layout.metrics[level]:
            if metric in plan.metrics[level]:
                columns[metric] = np.concatenate([block.scores[level, metric].reshape(-1) for block in blocks])
            else:
                columns[metric] = pa.nulls(len(columns["time"]), pa.float64())
        return pa.table(columns)

    def quantiles(
        self, summary: pd.DataFrame, level: Level, shares: Array, progress: Callable[[int, int], None] | None = None
    ) -> Array:
        """As [row, share], for a summary that has whole metrics of whole cells."""
        found, done = np.empty((len(summary), len(shares))), 0
        room = min(_BYTES_IN_A_PASS, memory_budget() // 2)
        for series, metrics in self.study.rows_by_series(summary).items():
            for metric, rows in metrics.items():
                found[rows] = self._quantiles(self.study.job(*series), (level, metric), len(rows), shares, room)
                if progress:
                    progress(done := done + len(rows), len(summary))
        return found

    def _quantiles(self, job: Job, score: Score, columns: int, shares: Array, room: int) -> Array:
        """They are exact: a series that is too large for the `room` is read in several passes."""
        count, found = len(job.replicates), []
        require_memory(8 * count, f"A quantile of {count:,} replicates", "Use a machine with more.")
        step = max(1, room // (8 * count))
        values = np.empty((min(step, columns), count))
        for first in range(0, columns, step):
            some = values[: columns - first]
            for block in self.blocks(job, [score]):
                start, scores = block.job.replicates.start, block.scores[score].reshape(-1, columns)
                some[:, start : start + len(scores)] = scores[: count - start, first : first + step].T
            some.sort()  # which is quicker than a selection for each share
            found.append(np.quantile(some, shares, axis=1, overwrite_input=True).T)
        return np.concatenate(found)


def checked_quantiles(given: Sequence[float] | float) -> Array:
    shares = np.ravel(np.array(given, object))
    if not (len(shares) and all(isinstance(share, int | float | np.floating) and 0 <= share <= 1 for share in shares)):
        raise refusal("quantiles", given, "should be numbers from 0 to 1, such as [0.05, 0.5, 0.95].")
    return shares.astype(np.float64)
