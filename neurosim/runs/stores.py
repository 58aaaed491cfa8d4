"""Where the blocks of a run are kept. The store in memory is here, and the one on disk is in `folder/shards.py`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import pandas as pd
import pyarrow as pa

from neurosim.engine.model import Level
from neurosim.errors import require_memory
from neurosim.runs.blocks import Finished, Job
from neurosim.runs.study import Study
from neurosim.runs.tables import as_frame, table_names, table_of


class Store(ABC):
    def __init__(self, study: Study) -> None:
        self.study = study

    @abstractmethod
    def prepare(self) -> None:
        """Get ready for the study's present number of replicates, or refuse it."""

    @abstractmethod
    def held(self, job: Job) -> list[range]:
        """The stretches of a series that need not be simulated, in order."""

    @abstractmethod
    def add(self, block: Finished) -> None: ...

    def flush(self) -> None:  # noqa: B027
        """Make sure that all that was added is kept."""

    @abstractmethod
    def blocks(self, job: Job, scores: Sequence[tuple[Level, str]]) -> Iterator[Finished]:
        """The kept blocks that cover a job, in order, with at least these scores. The last may extend past it."""

    @abstractmethod
    def _tables(self, name: str) -> list[pa.Table]: ...

    def table(self, name: str) -> pd.DataFrame | None:
        """All rows of the trajectories at some level, or of a table that blocks carried. None if none did."""
        tables = self._tables(name)
        return as_frame(tables) if tables else None


class InMemory(Store):
    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self._blocks: dict[tuple[int, str], list[Finished]] = {job.series: [] for job in study.jobs()}

    def prepare(self) -> None:
        study, layout = self.study, self.study.layout
        needed = sum(size * study.replicates[cell] for cell, size in layout.bytes_of_a_replicate.items())
        cells = f" in each of {len(study.labels):,} cells" if study.sweep else ""
        sizes = f"replicates = {max(study.replicates):,}{cells}, with {layout.most_probes:,} probes"
        require_memory(needed, sizes, "Store the run with --out (`out=` in Python), or lower one of them.")

    def held(self, job: Job) -> list[range]:
        return [block.job.replicates for block in self._blocks[job.series]]

    def add(self, block: Finished) -> None:
        self._blocks[block.job.series].append(block)

    def blocks(self, job: Job, scores: Sequence[tuple[Level, str]]) -> Iterator[Finished]:
        return (block for block in self._blocks[job.series] if block.job.replicates.start in job.replicates)

    def _tables(self, name: str) -> list[pa.Table]:
        return [table_of(self.study, name, blocks) for blocks in self._blocks.values() if name in table_names(blocks)]
