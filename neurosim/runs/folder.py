"""The run folder. `docs/run-folder.md` describes its format."""

import hashlib
import json
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

from neurosim.compiled.vectors import Array
from neurosim.description.constructed_kinds import Constructed
from neurosim.description.keys import Keys, plain
from neurosim.description.loading import load
from neurosim.description.scenario import Scenario
from neurosim.description.torch_module import TorchModule
from neurosim.engine.memory import Level, Scores
from neurosim.engine.plan import Plan
from neurosim.engine.task_model import TaskModel
from neurosim.engine.weighted import WeightedModel
from neurosim.errors import InputError, refusal
from neurosim.runs.blocks import Finished, Job, finished, split
from neurosim.runs.tables import trajectories

FORMAT_VERSION = 1
_ROWS_IN_A_PART = 2**19
_PACKAGES = ("neurosim-forgetting", "numba", "numpy", "pandas", "simpy")


def table_name(table: str, level: Level) -> str:
    return table if level == "all" else f"{table}_by_{level}"


def write_csv(table: pd.DataFrame, path: Path | Any) -> None:
    """Write for spreadsheets, with an apostrophe before any text that they would take for a formula."""
    texts = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    safe = {name: table[name].astype("str").str.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True) for name in texts}
    table.assign(**{str(name): column for name, column in safe.items()}).to_csv(path, index=False)


class RunFolder:
    """A run on disk. Every file appears whole or not at all, and the manifest says when the run is complete."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()

    def manifest(self) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads((self.path / "manifest.json").read_bytes())
            newer = manifest["format_version"] > FORMAT_VERSION
            manifest["seed"], manifest["inputs"], manifest["complete"]
        except (OSError, ValueError, LookupError, TypeError):
            raise InputError(f"{self.path} is not a run folder: it has no manifest.json that neurosim wrote.") from None
        if newer:
            raise InputError(
                f"{self.path} has format version {manifest['format_version']}. Upgrade neurosim to read it."
            )
        return manifest

    def scenario(self) -> Scenario:
        return load(self.path / "scenario.toml")

    def holds_a_run(self) -> bool:
        """Whether a run was started here. A place that holds anything else is refused."""
        with self._writing():
            if not self.path.exists() or not any(self.path.iterdir()):
                return False
        try:
            return bool(self.manifest())
        except InputError as error:
            raise refusal("out", str(self.path), f"is not empty. Choose a new folder. ({error})") from None

    def open(self, scenario: Scenario, plan: Plan) -> None:
        """Start the folder, or make sure that the run in it is this very one."""
        resuming = self.holds_a_run()
        with self._writing(), tempfile.TemporaryDirectory() as scratch:
            manifest = _describe(scenario, plan, Path(scratch))
            if not resuming:
                self.path.mkdir(parents=True, exist_ok=True)
                with (self.path / "manifest.json").open("x") as file:  # fails if another run has just taken the folder
                    json.dump(manifest, file, indent=2)
            elif (self.path / "scenario.toml").exists() or (self.path / "trajectories").exists():
                self._require_same(manifest, load(Path(scratch, "scenario.toml")))
                self._remove_other_parts(plan, self.manifest().get("replicates", scenario.replicates))
                return
            else:  # it was stopped before it had said what it would run
                self.write("manifest.json", lambda path: path.write_text(json.dumps(manifest, indent=2)))
            for name in [*manifest["inputs"], "scenario.toml"]:
                self.write(name, partial(shutil.copyfile, Path(scratch, name)))

    def _require_same(self, manifest: dict[str, Any], scenario: Scenario) -> None:
        old, new = (_flat(_stored_keys(one)) for one in (self.scenario(), scenario))
        for keys, described in ((old, self.manifest()), (new, manifest)):
            keys |= described["inputs"] | {"neurosim's version": described.get("versions", {}).get(_PACKAGES[0])}
        if changed := [key for key in dict.fromkeys([*old, *new]) if old.get(key) != new.get(key)]:
            differences = "; ".join(
                f"{key} is {old.get(key)!r:.60} there and {new.get(key)!r:.60} here" for key in changed[:3]
            )
            raise refusal("out", str(self.path), f"holds another run: {differences}. Choose a new folder.")

    def _remove_other_parts(self, plan: Plan, replicates: int) -> None:
        """Another processor may have cut the run into other parts, whose rows would then be there twice."""
        parts = [part for name in plan.timetables for part in split(Job(name, range(replicates)), self.part_size(plan))]
        for level in plan.metrics:
            stored = (self.path / table_name("trajectories", level)).glob(f"{'[0-9]' * 6}-{'[0-9]' * 10}.parquet")
            for path in set(stored) - {self._part_path(plan, level, part) for part in parts}:
                path.unlink()

    def part_size(self, plan: Plan) -> int:
        """Replicates in one file of trajectories: whole blocks."""
        rows = plan.block_size * len(plan.probes) * max(len(plan.groups(level)) for level in plan.metrics)
        return plan.block_size * max(1, _ROWS_IN_A_PART // rows)

    def _part_path(self, plan: Plan, level: Level, part: Job) -> Path:
        number = list(plan.timetables).index(part.schedule)  # users' names never become paths
        return self.path / table_name("trajectories", level) / f"{number:06}-{part.replicates.start:010}.parquet"

    def has_part(self, plan: Plan, part: Job) -> bool:
        try:
            rows = [pq.read_metadata(self._part_path(plan, level, part)).num_rows for level in plan.metrics]
        except (OSError, pa.ArrowInvalid):
            return False
        return rows == [len(part.replicates) * len(plan.probes) * len(plan.groups(level)) for level in plan.metrics]

    def write_part(self, plan: Plan, part: Job, blocks: Sequence[Finished]) -> None:
        for level in plan.metrics:
            table = pa.Table.from_pandas(trajectories(plan, level, blocks), preserve_index=False)
            self.write(self._part_path(plan, level, part), partial(pq.write_table, table))

    def read_part(self, plan: Plan, part: Job) -> Iterator[Finished]:
        """The stored blocks of a part, as if they had just been simulated."""
        scores: Scores = {}
        for level, metrics in plan.metrics.items():
            table = pq.read_table(self._part_path(plan, level, part), columns=metrics)
            shape = len(part.replicates), len(plan.probes), -1
            scores |= {(level, metric): table[metric].to_numpy().reshape(shape) for metric in metrics}
        for job in split(part, plan.block_size):
            rows = slice(job.replicates.start - part.replicates.start, job.replicates.stop - part.replicates.start)
            yield finished(job, {key: values[rows] for key, values in scores.items()})

    def pieces(self, plan: Plan, schedule: str, metrics: Sequence[str]) -> Iterator[Sequence[Array]]:
        """Some metrics of one schedule, a part at a time, however the run was cut into parts."""
        done, replicates = 0, self.manifest()["replicates"]
        while done < replicates:
            path = self._part_path(plan, "all", Job(schedule, range(done, replicates)))
            with _reading(path), pq.ParquetFile(path) as file:
                table = file.read(columns=metrics)
            yield [table[metric].to_numpy().reshape(-1, len(plan.probes)) for metric in metrics]
            done += max(1, len(table) // len(plan.probes))

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        """Once for people and spreadsheets, and once exactly."""
        self.write(f"{name}.csv", lambda path: write_csv(table, path))
        self.write(f"{name}.parquet", table.to_parquet)

    def read_table(self, name: str) -> pd.DataFrame:
        """A table, or a folder of trajectories."""
        path = self.path / name if (self.path / name).is_dir() else self.path / f"{name}.parquet"
        with _reading(path):
            return pd.read_parquet(path)

    def record(self, **facts: object) -> None:
        """Add to the manifest."""
        text = json.dumps(self.manifest() | facts, indent=2)
        self.write("manifest.json", lambda path: path.write_text(text))

    def write(self, name: str | Path, save: Callable[[Path], object]) -> None:
        """Call `save` on a hidden file, which readers of the folder skip, and then give that its name."""
        target = self.path / name
        with self._writing():
            target.parent.mkdir(exist_ok=True)
            save(hidden := target.with_name(f".{target.name}"))
            hidden.replace(target)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"cannot be written: {error.strerror or error}. Make room there, or choose another folder."
            raise refusal("out", str(self.path), problem) from None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{path} cannot be read ({error}). Run the same command again to mend it.") from None


def _stored_keys(scenario: Scenario) -> Keys:
    """Every key that has a value, with the network and the task as files, and functions by their names."""
    keys: Keys = plain(scenario)
    if "task" in keys or isinstance(scenario.network, Constructed):
        keys["network"] = {"kind": "file", "path": "inputs/network.npz"}
        if isinstance(scenario.network, TorchModule):
            keys["network"] = scenario.network.stored()
        keys["task"] = {"path": "inputs/task.npz"} | {
            key: keys["task"][key] for key in keys.get("task", {}).keys() & {"tolerance"}
        }
    for table in (*keys.get("schedules", {}).values(), keys.get("learning", {})):
        for key, value in table.items():
            if callable(value):
                table[key] = getattr(value, "__qualname__", type(value).__qualname__)
    size = "max_replicates" if scenario.precision else "replicates"
    return keys | {size: getattr(scenario, size), "time_unit": scenario.time_unit}


def _describe(scenario: Scenario, plan: Plan, folder: Path) -> dict[str, Any]:
    """Write the scenario and its inputs into `folder`, and give the manifest."""
    (folder / "scenario.toml").write_text(tomli_w.dumps(_stored_keys(scenario)), encoding="utf-8")
    if isinstance(plan.model, TaskModel):
        (folder / "inputs").mkdir()
        plan.model.examples.save(folder / "inputs/task.npz")
    if isinstance(plan.model, WeightedModel):
        plan.model.network.save(folder / "inputs/network.npz")
    inputs = {
        f"inputs/{path.name}": hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(folder.glob("inputs/*"))
    }
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    return {
        "format_version": FORMAT_VERSION,
        "seed": scenario.seed,
        "versions": versions,
        "inputs": inputs,
        "complete": False,
    }


def _flat(keys: Keys, prefix: str = "") -> Keys:
    flat: Keys = {"the order of schedules": list(keys)} if prefix == "schedules." else {}
    for key, value in keys.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
