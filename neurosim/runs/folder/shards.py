"""The store on disk. A shard is a range of replicates of one series, with a Parquet file for each of its tables.

A file's name ends in a digest of its bytes, which shows any damage. The file in `trajectories` is written last and
lists the others, so a shard exists whole or not at all.
"""

import json
import re
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from neurosim.engine.model import Scores
from neurosim.errors import InputError, require_memory
from neurosim.io.writing import TEMPORARY
from neurosim.runs.blocks import Finished, Job, simulate_block
from neurosim.runs.folder.folder import MEND, Damaged, RunFolder
from neurosim.runs.folder.provenance import Provenance, digest, versions
from neurosim.runs.stores import Score, Store
from neurosim.runs.study import Study, functions_of
from neurosim.runs.tables import table_name
from neurosim.scenario.keys import dotted

_ROWS_IN_A_SHARD = 2**19
_FEW_ROWS = 2**12  # are mostly Python to write, which another thread would only slow down
_SECONDS_FOR_A_SHARD = 30  # at most this much finished work is lost in a crash
_MOST_WAITING = 2
_DIGITS = 16
_REPLICATES_TO_TRY = 32
_MOST_FLIPPED = 0.02  # share of recall readings: learning magnifies rounding, which can flip an example's answer
_MAIN = "trajectories"
_COMPANIONS = b"neurosim.tables"
_RUN = b"neurosim.run"
_ASIDE = "_{}.aside"
_NAME = re.compile(rf"(\d{{6}})-(\d{{6}})-(\d{{10}})-(\d{{10}})-[0-9a-f]{{{_DIGITS}}}\.parquet")


class _Shard(NamedTuple):
    replicates: range
    files: dict[str, Path]


class ShardStore(Store):
    def __init__(self, study: Study, folder: RunFolder, manifest: Mapping[str, Any]) -> None:
        super().__init__(study)
        self.folder = folder
        deciding = json.dumps(manifest["keys"] | manifest["inputs"], sort_keys=True)
        self._identity = digest(deciding.encode())[:_DIGITS].encode()  # each shard carries it
        self._open: list[Finished] = []
        self._size, self._opened_at = 0, 0.0
        self.writer = ThreadPoolExecutor(_MOST_WAITING, thread_name_prefix="neurosim-writer")
        self._waiting: deque[Future[None]] = deque()
        self._listed: dict[tuple[int, int], list[_Shard]] | None = None

    def _own(self, pattern: str) -> Iterator[Path]:
        """Files in the folders of this run's tables. Any other folder is the user's."""
        names = [*self._levels, *["events"] * any(own.probes.events for own, _ in self.study.families)]
        return (path for name in names for path in list((self.folder.path / name).glob(pattern)))

    def _files(self) -> list[tuple[re.Match[str], Path]]:
        paths = sorted(self._own("*.parquet"), key=lambda path: path.name)
        return [(match, path) for path in paths if (match := _NAME.fullmatch(path.name))]

    def _series(self, job: Job) -> tuple[int, int]:
        return job.cell, self.study.schedules[job.cell].index(job.schedule)  # users' names never become paths

    def _shards(self, job: Job) -> list[_Shard]:
        """The shards of a job's series, in order."""
        if self._listed is None:
            self._listed = {}
            for match, path in self._files():
                cell, schedule, first, stop = map(int, match.groups())
                shards = self._listed.setdefault((cell, schedule), [])
                if not shards or shards[-1].replicates != range(first, stop):
                    shards.append(_Shard(range(first, stop), {}))
                shards[-1].files[path.parent.name] = path
        return self._listed.get(self._series(job), [])

    def recover(self) -> None:
        """Bring back the shards that were set aside, and remove those that are damaged, so that they are made again."""
        with self.folder.writing():
            for path in self._own(_ASIDE.format("*")):
                if _NAME.fullmatch(name := f"{path.stem[1:]}.parquet"):
                    path.replace(path.with_name(name))
        intact: set[Path] = set()
        for job in self.study.jobs():
            reached = 0
            for shard in self._shards(job):
                if shard.replicates.start >= reached and (files := self._intact_files(shard)):
                    intact.update(files)
                    reached = shard.replicates.stop
        series = set(map(self._series, self.study.jobs()))
        useless = {path for match, path in self._files() if (int(match[1]), int(match[2])) in series} - intact
        for path in useless:
            with suppress(Damaged):
                self._read(path)  # which refuses a shard of another run
        self.folder.remove([*useless, *self._own(TEMPORARY)])
        self._listed = None

    def set_aside(self, later_ones: bool = True) -> None:
        """Hide from readers the shard that runs past the last replicate, and any `later_ones`, for a longer run."""
        with self.folder.writing():
            for job in self.study.jobs():
                for replicates, files in self._shards(job):
                    if replicates.stop > job.replicates.stop and (later_ones or replicates.start in job.replicates):
                        for path in files.values():
                            path.replace(path.with_name(_ASIDE.format(path.stem)))
        self._listed = None

    def _intact_files(self, shard: _Shard) -> list[Path]:
        try:
            names = self._names(shard)
            for name in names[1:]:
                self._contents(shard, name)
        except Damaged:
            return []
        return [shard.files[name] for name in names]

    def _contents(self, shard: _Shard, name: str) -> pa.BufferReader:
        if name not in shard.files:
            raise self._missing(name, shard.replicates.start)
        return self._read(shard.files[name])

    def _read(self, path: Path) -> pa.BufferReader:
        data = self.folder.read(path, path.stem[-_DIGITS:])
        # The metadata is at the file's end, and finding our digest there is quicker than parsing it.
        if data.rfind(self._identity) < 0 and _RUN in pq.read_metadata(pa.BufferReader(data)).metadata:
            raise InputError(f"{path} is from another run. Move it out of this folder.")
        return pa.BufferReader(data)

    def _missing(self, name: str, replicate: int) -> Damaged:
        return Damaged(f"{self.folder.path / name} lacks a shard, from replicate {replicate:,}. {MEND}")

    def _names(self, shard: _Shard) -> list[str]:
        return [_MAIN, *json.loads(pq.read_metadata(self._contents(shard, _MAIN)).metadata[_COMPANIONS])]

    def prepare(self) -> None:
        self.folder.expect(max(self.study.replicates))
        self.set_aside(later_ones=False)

    def held(self, job: Job) -> list[range]:
        return [shard.replicates for shard in self._shards(job)]

    def add(self, block: Finished) -> None:
        last = self._open[-1].job if self._open else block.job.only(0, block.job.replicates.start)
        if (last.series, last.replicates.stop) != (block.job.series, block.job.replicates.start):
            self._close()
        if not self._open:
            self._size, self._opened_at = 0, time.monotonic()
        self._open.append(block)
        self._size += max(sum(map(len, block.events)), *(values.size for values in block.scores.values()))
        if self._size >= _ROWS_IN_A_SHARD or time.monotonic() - self._opened_at > _SECONDS_FOR_A_SHARD:
            self._close()

    def _close(self, most_waiting: int = _MOST_WAITING) -> None:
        """Write the open blocks on another thread, so that the workers are kept busy meanwhile."""
        blocks, self._open = self._open, []
        if blocks and self._size < _FEW_ROWS:
            self._write(blocks)
        elif blocks:
            self._waiting.append(self.writer.submit(self._write, blocks))
        while self._waiting and (len(self._waiting) > most_waiting or self._waiting[0].done()):
            self._waiting.popleft().result()

    def flush(self) -> None:
        self._close(most_waiting=0)
        self._listed = None

    def _write(self, blocks: Sequence[Finished]) -> None:
        cell, schedule = self._series(blocks[0].job)
        stem = f"{cell:06}-{schedule:06}-{blocks[0].job.replicates.start:010}-{blocks[-1].job.replicates.stop:010}"
        companions = [name for name in self._names_of(blocks) if name != _MAIN]
        for name in [*companions, _MAIN]:
            metadata = {_COMPANIONS: json.dumps(companions), _RUN: self._identity}
            if name == "events":  # `pandas.read_parquet` gives these as `attrs`
                metadata[b"PANDAS_ATTRS"] = json.dumps(self.study.attributes_of_events)
            table = self._rows(name, blocks).replace_schema_metadata(metadata)
            pq.write_table(
                table,
                sink := pa.BufferOutputStream(),
                use_dictionary=[column for column in table.column_names if column != "replicate"],
                column_encoding={"replicate": "DELTA_BINARY_PACKED"},
                write_statistics=[*self.study.sweep, "schedule", "replicate"],  # so that filters skip whole files
            )
            data = sink.getvalue().to_pybytes()
            files = {f"{name}/{stem}-{digest(data)[:_DIGITS]}.parquet": data}
            self.folder.write(files, unsynced=files)

    def _covering(self, job: Job) -> Iterator[_Shard]:
        reached = job.replicates.start
        for shard in self._shards(job):
            if shard.replicates.start == reached < job.replicates.stop:
                yield shard
                reached = shard.replicates.stop
        if reached < job.replicates.stop:
            raise self._missing(_MAIN, reached)

    def blocks(self, job: Job, scores: Sequence[Score]) -> Iterator[Finished]:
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
    with folder.locked():
        earlier = folder.earlier_run()
        store = ShardStore(study, folder, earlier or provenance.manifest)
        if earlier:
            folder.require_resumable(provenance.manifest)
            store.recover()
            _require_same_code(store, earlier.get("versions", {}).get("neurosim-forgetting"))
        folder.start(provenance)
        with store.writer:
            yield store


def _require_same_code(store: Store, release: str | None) -> None:
    """A function's name or a version does not show what the code does, so some replicates are simulated again."""
    study, upgraded = store.study, release != versions()["neurosim-forgetting"]
    functions = {first: functions_of(study.scenarios[first]) for first in set(study.firsts)}
    for job in study.jobs():
        found = functions[study.firsts[job.cell]]
        used = [dotted(place) for place in found if place[0] != "schedules" or place[1] == job.schedule]
        if not (used or upgraded) or _gives_what_is_stored(store, job):
            continue
        if used:
            raise InputError(
                f"{' or '.join(used)} no longer gives the numbers that the folder holds: it has "
                "changed, or draws random numbers of its own. Give the one that started the run, or a new folder."
            )
        raise InputError(
            f"The folder holds numbers from neurosim {release}, and this version gives others. "
            "Finish the run with that version, or choose a new folder."
        )


def _gives_what_is_stored(store: Store, job: Job) -> bool:
    if not (held := store.held(job)):
        return True
    job = job._replace(replicates=held[0][:_REPLICATES_TO_TRY])
    now = simulate_block(plan := store.study.plans[job.cell], job).scores
    then = next(store.blocks(job, list(now))).scores
    for (level, metric), values in now.items():
        differ = ~np.isclose(values, then[level, metric][: len(values)], atol=1e-5, equal_nan=True)
        if differ.mean() > (_MOST_FLIPPED if metric == "recall" and plan.model.learns else 0):
            return False
    return True
