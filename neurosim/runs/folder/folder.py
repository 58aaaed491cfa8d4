"""The run folder: its manifest, its lock, and files that appear whole. `docs/run-folder.md` has the format."""

import hashlib
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from neurosim.errors import InputError, refusal
from neurosim.io.spreadsheets import csv_pieces
from neurosim.scenario.loading import load
from neurosim.scenario.scenario import Scenario

FORMAT_VERSION = 1
MEND = "Run the same command again to mend it."
SCENARIO = "scenario.toml"
_MANIFEST = "manifest.json"
_FACTS = {"seed": int, "replicates": int, "complete": bool, "keys": dict, "inputs": dict, "files": dict}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def table_files(name: str, table: pd.DataFrame) -> dict[str, bytes]:
    """Once for people and spreadsheets, and once exactly."""
    return {
        f"{name}.csv": b"".join(piece.encode() for piece in csv_pieces(table)),
        f"{name}.parquet": table.to_parquet(index=False),
    }


class RunFolder:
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

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system lets go of the lock when its process ends, however that comes."""
        from filelock import FileLock, Timeout  # slow to import

        lock = FileLock(self.path / ".lock", blocking=False)
        with self.writing():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                problem = "is being written by another run. Wait for it, stop it, or choose another folder."
                raise refusal("out", str(self.path), problem) from None
        try:
            yield
        finally:
            lock.release()

    def require_same(self, new: Mapping[str, Any]) -> None:
        """Refuse unless the run that was started here has this manifest's keys and inputs."""
        there, here = (one["keys"] | one["inputs"] for one in (self.manifest(), new))
        if changed := [key for key in there | here if there.get(key) != here.get(key)]:
            differences = "; ".join(
                f"{key} is {there.get(key, 'absent')!s:.60} there and {here.get(key, 'absent')!s:.60} here"
                for key in changed[:3]
            )
            raise refusal("out", str(self.path), f"holds another run: {differences}. Choose a new folder.")

    def start(self, manifest: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
        """Say what runs here, and put in place those of its files that are missing or differ."""
        if (earlier := self.earlier_run()) and earlier["replicates"] == manifest["replicates"]:
            manifest = earlier | {"files": earlier["files"] | manifest["files"]}  # a finished run stays readable
        self._write_manifest(manifest)
        self.remove(self.path.glob("*/.*.parquet"))  # what a crash left half written
        for name, data in files.items():
            with self.writing():
                if not (self.path / name).is_file() or (self.path / name).read_bytes() != data:
                    self.write(name, data)

    def expect(self, replicates: int) -> None:
        if (manifest := self.manifest())["replicates"] != replicates:
            self._write_manifest(manifest | {"replicates": replicates, "complete": False})

    def finish(self, files: Mapping[str, bytes], **facts: object) -> None:
        for name, data in files.items():
            self.write(name, data, durable=False)
        manifest = self.manifest()
        digests = manifest["files"] | {name: digest(data) for name, data in files.items()}
        self._write_manifest(manifest | facts | {"files": digests, "complete": True})

    def _write_manifest(self, manifest: Mapping[str, Any]) -> None:
        self.write(_MANIFEST, json.dumps(manifest, indent=2).encode())

    def write(self, name: str, data: bytes, durable: bool = True) -> None:
        """Write a hidden file, which readers skip, and then give it its name.

        What can be made again need not be `durable`: if the power fails, its digest will tell.
        """
        target = self.path / name
        hidden = target.with_name(f".{target.name}")
        with self.writing():
            try:
                target.parent.mkdir(exist_ok=True)
                with hidden.open("wb") as file:
                    file.write(data)
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                hidden.replace(target)
            except OSError:
                with suppress(OSError):
                    hidden.unlink()
                raise

    def remove(self, paths: Iterable[Path]) -> None:
        with self.writing():
            for path in paths:
                path.unlink()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            fix = (
                "Make room there and run the same command again, which keeps what was stored; or choose another folder."
            )
            raise refusal("out", str(self.path), f"cannot be written: {error.strerror or error}. {fix}") from None

    def read(self, name: str | Path, expected: str | None = None) -> bytes:
        """A file whose digest starts with `expected`, by default with the manifest's."""
        path = self.path / name
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror or error}. {MEND}") from None
        if not digest(data).startswith(expected or self.manifest()["files"].get(name, "missing")):
            raise InputError(f"{path} is damaged, or was changed. {MEND}")
        return data

    def read_table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(io.BytesIO(self.read(f"{name}.parquet")))

    def scenario(self) -> Scenario:
        for name, expected in self.manifest()["inputs"].items():
            self.read(name, expected)
        self.read(SCENARIO)
        return load(self.path / SCENARIO)
