"""The run folder: its manifest, its lock and its files. `docs/run-folder.md` has the format."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from neurosim.errors import InputError, refusal
from neurosim.io.spreadsheets import csv_pieces
from neurosim.io.writing import TEMPORARY, write_whole
from neurosim.runs.folder.provenance import (
    FORMAT_VERSION,
    NETWORKS,
    SCENARIO,
    Provenance,
    digest,
    fingerprint_of,
    updated,
)
from neurosim.scenario.loading import load
from neurosim.scenario.scenario import Scenario

MEND = "Run the same command again to mend it."
_MANIFEST = "manifest.json"
_TEXT = (".toml", ".csv", ".html")
_FACTS = {"seed": int, "replicates": int, "complete": bool, "keys": dict, "inputs": dict, "files": dict}


class Damaged(InputError):
    """A file of the run is missing or altered. Running again mends it."""


class RunFolder:
    started: Provenance
    """That of the run which this process has started here."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()

    def manifest(self) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads((self.path / _MANIFEST).read_bytes())
            newer = manifest["format_version"] > FORMAT_VERSION
            ours = newer or all(isinstance(manifest[fact], kind) for fact, kind in _FACTS.items())
        except (OSError, ValueError, LookupError, TypeError):
            ours = False
        if not ours:
            raise InputError(f"{self.path} is not a run folder: it has no {_MANIFEST} that neurosim wrote.")
        if newer:
            version = manifest["format_version"]
            raise InputError(f"{self.path} has format version {version}. Upgrade neurosim to read it.")
        return manifest

    def earlier_run(self) -> dict[str, Any] | None:
        """The manifest, if a run was started here. A place that holds anything else is refused."""
        with self.writing():
            if not self.path.exists() or all(path.name.startswith(".") for path in self.path.iterdir()):
                return None
        try:
            return self.manifest()
        except InputError as error:
            raise refusal("out", str(self.path), f"is not empty. Choose a new folder. ({error})") from None

    def locked(self) -> AbstractContextManager[object]:
        """The system releases the lock when its process ends, even if it is killed."""
        from filelock import FileLock, Timeout  # slow to import

        with self.writing():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                return FileLock(self.path / ".lock").acquire(blocking=False)
            except Timeout:
                problem = "is being written by another run. Wait for it, stop it, or choose another folder."
                raise refusal("out", str(self.path), problem) from None

    def require_resumable(self, new: Mapping[str, Any]) -> None:
        """Refuse unless the run that was started here has this manifest's keys and inputs, and did not go further."""
        earlier = self.manifest()
        there, here = (one["keys"] | one["inputs"] for one in (earlier, new))
        if changed := [key for key in there | here if there.get(key) != here.get(key)]:
            differences = "; ".join(
                f"{key} is {there.get(key, 'absent')!s:.60} there and {here.get(key, 'absent')!s:.60} here"
                for key in changed[:3]
            )
            raise refusal("out", str(self.path), f"holds another run: {differences}. Choose a new folder.")
        if earlier["complete"] and (finished := earlier["replicates"]) > new["replicates"]:
            problem = f"{self.path} already holds {finished:,}. Ask for at least so many, or choose a new folder."
            raise refusal("replicates", new["replicates"], problem)

    def start(self, new: Provenance) -> None:
        """Store the scenario and inputs. A finished run stays as it is, and so readable, until `finish` replaces it."""
        self.started = new
        if not (earlier := self.earlier_run()):
            self.write({_MANIFEST: json.dumps(new.manifest).encode()})  # first, so that the folder is known as ours
        self.remove([*self.path.glob(TEMPORARY), *(self.path / "inputs").glob(TEMPORARY)])  # left by a crash
        if not (earlier and earlier["complete"]):
            self._update(new.files, versions=new.manifest["versions"])

    def expect(self, replicates: int) -> None:
        if not (manifest := self.manifest())["complete"] and manifest["replicates"] != replicates:
            self._update({}, replicates=replicates)

    def finish(self, tables: Mapping[str, pd.DataFrame], report: str, **facts: Any) -> None:
        """Each table is written as CSV for people and spreadsheets, and as Parquet with exact types."""
        results, manifest = {}, self.manifest()
        for name, table in tables.items():
            results[f"{name}.csv"] = b"".join(piece.encode() for piece in csv_pieces(table))
            results[f"{name}.parquet"] = table.to_parquet(index=False)
        results["report.html"] = report.encode()
        if manifest["replicates"] != facts["replicates"]:  # or else keep those that made the numbers
            facts["versions"] = self.started.manifest["versions"]
        self._update((self.started.files if manifest["complete"] else {}) | results, results, **facts, complete=True)

    def _update(self, files: Mapping[str, bytes], unsynced: Iterable[str] = (), **facts: Any) -> None:
        """Write the files that differ, and the manifest with these facts. Text that the user has edited is kept."""
        manifest, changed = self.manifest() | facts, {}
        for name, data in files.items():
            path, digests = self.path / name, manifest["inputs" if name in manifest["inputs"] else "files"]
            with self.writing():
                old = path.read_bytes() if path.is_file() else None
            if old and old != data and path.suffix in _TEXT:
                edited = digest(old) != digests.get(name)
                if name == SCENARIO and (edited or b"#" in old) and (annotated := updated(old, data)):
                    data = annotated
                elif edited:
                    changed[str(Path(name).with_stem(f"{path.stem}-edited-{digest(old)[:8]}"))] = old
            if old != data:
                changed[name] = data
            digests[name] = digest(data)
        self.write(changed | {_MANIFEST: json.dumps(manifest, indent=2).encode()}, unsynced)

    def write(self, files: Mapping[str, bytes], unsynced: Iterable[str] = ()) -> None:
        """What can be made again may be left `unsynced`: if the power fails, its digest shows the damage."""
        paths = {self.path / name: data for name, data in files.items()}
        with self.writing():
            for path in paths:
                path.parent.mkdir(exist_ok=True)
            write_whole(paths, replace=True, unsynced={self.path / name for name in unsynced})

    def remove(self, paths: Iterable[Path]) -> None:
        with self.writing():
            for path in paths:
                path.unlink()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            fix = "Make room there and run the same command again, which keeps what was stored; or choose a new folder."
            raise refusal("out", str(self.path), f"cannot be written: {error.strerror or error}. {fix}") from None

    def read(self, name: str | Path, expected: str | None = None) -> bytes:
        """A file whose digest starts with `expected`, by default with the manifest's."""
        path = self.path / name
        try:
            data = path.read_bytes()
        except OSError as error:
            raise Damaged(f"{path} cannot be read: {error.strerror or error}. {MEND}") from None
        if not digest(data).startswith(self.manifest()["files"].get(name, "missing") if expected is None else expected):
            raise Damaged(f"{path} is damaged, or was changed. {MEND}")
        return data

    def read_table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(io.BytesIO(self.read(f"{name}.parquet")))

    def scenario(self) -> Scenario:
        """The scenario that ran. Its file may have been edited since, in ways that leave the numbers alone."""
        manifest = self.manifest()
        for name, expected in manifest["inputs"].items():
            self.read(name, expected)
        file = self.read(SCENARIO, expected="")
        keys = {key: value for key, value in manifest["keys"].items() if key != NETWORKS}
        if digest(file) != manifest["files"].get(SCENARIO) and fingerprint_of(file) != keys:
            raise Damaged(f"{self.path / SCENARIO} is damaged, or was changed. {MEND}")
        scenario = load(self.path / SCENARIO)
        differs = scenario.precision or scenario.replicates != manifest["replicates"]
        resize = differs and "replicates" not in scenario.sweep
        return scenario.replace({"replicates": manifest["replicates"]}) if resize else scenario
