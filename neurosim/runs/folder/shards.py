"""The store on disk. A *shard* is a stretch of one series, with a Parquet file in the folder of each of its tables.

A file's name ends in a digest of its bytes, which shows any damage. That of `trajectories` is written last and lists
the others, so a shard exists whole or not at all.
"""

import json
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from neurosim.engine.model import Level, Scores
from neurosim.errors import InputError, refusal, require_memory
from neurosim.runs.blocks import Finished, Job
from neurosim.runs.folder.folder import MEND, RunFolder, digest
from neurosim.runs.folder.provenance import Provenance, require_same_code
from neurosim.runs.stores import Store
from neurosim.runs.study import Study
from neurosim.runs.tables import table_name, table_names, table_of

_ROWS_IN_A_SHARD = 2**19
_SECONDS_FOR_A_SHARD = 30  # at most this much finished work is lost in a crash
_MOST_WAITING = 2
_DIGITS = 16
_MAIN = "trajectories"
_COMPANIONS = b"neurosim.tables"
_NAME = re.compile(rf"(\d{{6}})-(\d{{6}})-(\d{{10}})-(\d{{10}})-[0-9a-f]{{{_DIGITS}}}\.parquet")


class _Shard(NamedTuple):
    replicates: range
    files: dict[str, Path]


class ShardStore(Store):
    def __init__(self, study: Study, folder: RunFolder) -> None:
        super().__init__(study)
        self.folder = folder
        self._open: list[Finished] = []
        self._rows, self._opened_at = 0, 0.0
        self._writer: ThreadPoolExecutor | None = None
        self._waiting: deque[Future[None]] = deque()
        self._listed: dict[tuple[int, int], list[_Shard]] | None = None

    def _files(self) -> list[tuple[re.Match[str], Path]]:
        paths = sorted(self.folder.path.glob("*/*.parquet"), key=lambda path: path.name)
        return [(match, path) for path in paths if (match := _NAME.fullmatch(path.name))]

    def _series(self, job: Job) -> tuple[int, int]:
        return job.cell, self.study.schedules[job.cell].index(job.schedule)  # users' names never become paths

    def _shards(self, job: Job) -> list[_Shard]:
        """Those of a job's series, in order."""
        if self._listed is None:
            self._listed = {}
            for match, path in self._files():
                cell, schedule, first, stop = map(int, match.groups())
                shards = self._listed.setdefault((cell, schedule), [])
                if not shards or shards[-1].replicates != range(first, stop):
                    shards.append(_Shard(range(first, stop), {}))
                shards[-1].files[path.parent.name] = path
        return self._listed.get(self._series(job), [])

    def require_within_study(self) -> None:
        """Stored work is never thrown away."""
        for job in self.study.jobs():
            if (stored := max((shard.replicates.stop for shard in self._shards(job)), default=0)) > len(job.replicates):
                problem = (
                    f"{self.folder.path} already holds {stored:,}. Ask for at least so many, or choose a new folder."
                )
                raise refusal("replicates", len(job.replicates), problem)

    def remove_damaged(self) -> None:
        """Remove every shard that is damaged or not whole, so that it is made again."""
        intact: set[Path] = set()
        for job in self.study.jobs():
            reached = 0
            for shard in self._shards(job):
                if shard.replicates.start >= reached and (files := self._intact_files(shard)):
                    intact.update(files)
                    reached = shard.replicates.stop
        self.folder.remove([path for _, path in self._files() if path not in intact])
        self._listed = None

    def _intact_files(self, shard: _Shard) -> list[Path]:
        try:
            names = self._names(shard)
            for name in names[1:]:
                self._contents(shard, name)
        except InputError:
            return []
        return [shard.files[name] for name in names]

    def _contents(self, shard: _Shard, name: str) -> pa.BufferReader:
        if name not in shard.files:
            raise self._missing(name, shard.replicates.start)
        path = shard.files[name]
        return pa.BufferReader(self.folder.read(path, path.stem[-_DIGITS:]))

    def _missing(self, name: str, replicate: int) -> InputError:
        return InputError(f"{self.folder.path / name} lacks a shard, from replicate {replicate:,}. {MEND}")

    def _names(self, shard: _Shard) -> list[str]:
        return [_MAIN, *json.loads(pq.read_metadata(self._contents(shard, _MAIN)).metadata[_COMPANIONS])]

    def prepare(self) -> None:
        self.folder.expect(max(self.study.replicates))

    def held(self, job: Job) -> list[range]:
        return [shard.replicates for shard in self._shards(job)]

    def add(self, block: Finished) -> None:
        last = self._open[-1].job if self._open else block.job.only(0, block.job.replicates.start)
        if (last.series, last.replicates.stop) != (block.job.series, block.job.replicates.start):
            self._close()
        if not self._open:
            self._rows, self._opened_at = 0, time.monotonic()
        self._open.append(block)
        self._rows += max([values.size for values in block.scores.values()] + list(map(len, block.tables.values())))
        if self._rows >= _ROWS_IN_A_SHARD or time.monotonic() - self._opened_at > _SECONDS_FOR_A_SHARD:
            self._close()

    def _close(self) -> None:
        """Write the open blocks on another thread, so that the workers are kept busy meanwhile."""
        if self._open:
            self._writer = self._writer or ThreadPoolExecutor(_MOST_WAITING, thread_name_prefix="neurosim-writer")
            self._waiting.append(self._writer.submit(self._write, self._open))
            self._open = []
        while self._waiting and (len(self._waiting) > _MOST_WAITING or self._waiting[0].done()):
            self._waiting.popleft().result()

    def flush(self) -> None:
        self._close()
        while self._waiting:
            self._waiting.popleft().result()
        self._listed = None

    def stop_writing(self) -> None:
        if self._writer:
            self._writer.shutdown()

    def _write(self, blocks: Sequence[Finished]) -> None:
        cell, schedule = self._series(blocks[0].job)
        stem = f"{cell:06}-{schedule:06}-{blocks[0].job.replicates.start:010}-{blocks[-1].job.replicates.stop:010}"
        companions = [name for name in table_names(blocks) if name != _MAIN]
        for name in [*companions, _MAIN]:
            metadata = {_COMPANIONS: json.dumps(companions)}
            if name == "events":  # `pandas.read_parquet` gives these as `attrs`
                metadata[b"PANDAS_ATTRS"] = json.dumps(self.study.attributes_of_events)
            table = table_of(self.study, name, blocks).replace_schema_metadata(metadata)
            data = _encoded(table, list(self.study.sweep))
            self.folder.write(f"{name}/{stem}-{digest(data)[:_DIGITS]}.parquet", data, durable=False)

    def _covering(self, job: Job) -> Iterator[_Shard]:
        reached = job.replicates.start
        for shard in self._shards(job):
            if shard.replicates.start == reached < job.replicates.stop:
                yield shard
                reached = shard.replicates.stop
        if reached < job.replicates.stop:
            raise self._missing(_MAIN, reached)

    def blocks(self, job: Job, scores: Sequence[tuple[Level, str]]) -> Iterator[Finished]:
        probes = len(self.study.probes(job.cell))
        for shard in self._covering(job):
            found: Scores = {}
            for level in dict(scores):
                metrics = [metric for own, metric in scores if own == level]
                file = pq.ParquetFile(self._contents(shard, table_name(_MAIN, level)))
                table, shape = file.read(metrics, use_threads=False), (len(shard.replicates), probes, -1)
                found |= {(level, metric): table[metric].to_numpy().reshape(shape) for metric in metrics}
            yield Finished(job._replace(replicates=shard.replicates), found)

    def _tables(self, name: str) -> list[pa.Table]:
        self._listed = None  # the folder may have been mended or extended
        shards = [(job, shard) for job in self.study.jobs() for shard in self._covering(job)]
        shards = [(job, shard) for job, shard in shards if name in shard.files or name in self._names(shard)]
        shapes = (pq.read_metadata(self._contents(shard, name)) for _, shard in shards)
        cells = sum(shape.num_rows * shape.num_columns for shape in shapes)
        fix = "Read a share of it, as with pandas.read_parquet(path, columns=..., filters=...)."
        require_memory(16 * cells, str(self.folder.path / name), fix)
        tables = []
        for job, shard in shards:
            table = pq.ParquetFile(self._contents(shard, name)).read().replace_schema_metadata()
            beyond = shard.replicates.stop > job.replicates.stop
            tables.append(table.filter(pc.field("replicate") < job.replicates.stop) if beyond else table)
        return tables


@contextmanager
def stored(study: Study, folder: RunFolder) -> Iterator[ShardStore]:
    """Take a folder for a study: a new one, or one in which this very study was started."""
    with folder.writing():
        provenance = Provenance(study)
    store, manifest = ShardStore(study, folder), provenance.manifest()
    with folder.locked():
        if earlier := folder.earlier_run():
            folder.require_same(manifest)
            store.require_within_study()
            store.remove_damaged()
            require_same_code(store, earlier)
        folder.start(manifest, provenance.files)
        try:
            yield store
        finally:
            store.stop_writing()


def _encoded(table: pa.Table, swept: list[str]) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        use_dictionary=[name for name in table.column_names if name != "replicate"],
        column_encoding={"replicate": "DELTA_BINARY_PACKED"},
        write_statistics=[*swept, "schedule", "replicate"],  # which let a reader's filters skip whole files
    )
    return bytes(sink.getvalue().to_pybytes())
