"""What is needed to run a study again: its scenario and inputs as files, and a manifest of them."""

import os
import platform
import re
import tempfile
import tomllib
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import tomli_w

from neurosim.errors import InputError, refusal
from neurosim.io.durations import as_written
from neurosim.network.network import Network
from neurosim.runs.blocks import Job, simulate_block
from neurosim.runs.folder.folder import FORMAT_VERSION, NETWORKS, SCENARIO, digest
from neurosim.runs.folder.scenario_file import fingerprint
from neurosim.runs.stores import Store
from neurosim.runs.study import Study, functions_of, shapes_the_inputs
from neurosim.scenario.keys import KeyPath, Keys, dotted, names_a_file, plain
from neurosim.scenario.settings import as_list
from neurosim.scenario.sweep import Option, places, read_axes
from neurosim.scenario.tables.probes import metric_name
from neurosim.scenario.tables.task import ARRAYS, Task
from neurosim.scenario.tables.torch_module import module_name

_PACKAGES = ("neurosim-forgetting", "numba", "numpy", "pandas", "pyarrow", "simpy")
_REPLICATES_TO_TRY = 32
_MOST_FLIPPED = 0.02  # share of recall readings: learning magnifies rounding, which can flip an example's answer
_IN_MEMORY = {*ARRAYS, "table"}


class Provenance:
    def __init__(self, study: Study) -> None:
        scenario, built = study.scenario, list(study.plans.inputs.values())
        self.study, self._inputs = study, dict[str, bytes]()
        keys: Keys = plain(scenario)
        axes = read_axes(keys.pop("sweep", None))
        keys["time_unit"] = scenario.time_unit
        if "replicates" not in axes:
            size = "max_replicates" if scenario.precision else "replicates"
            keys[size] = getattr(scenario, size)
        self._task_is_mixed = any(key.removeprefix("task.") in _IN_MEMORY for key in axes)
        alike = built and not any(map(shapes_the_inputs, axes))
        tables = self._as_built(keys, *built[0]) if alike else {}
        keys = self._stored((), {key: value for key, value in keys.items() if key not in tables}) | tables
        for key, place in places(axes).items():
            axes[key] = [Option(label, self._stored(place, value)) for label, value in axes[key]]
        text = tomli_w.dumps(keys) + _sweep_as_toml(axes)
        self.files = self._inputs | {SCENARIO: text.encode()}
        self._keys = fingerprint(tomllib.loads(text))
        if built and not alike:  # some may have been trained, and will be again
            self._keys[NETWORKS] = digest("".join(digest(_saved(own.save)) for own, _ in built if own).encode())

    def manifest(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "seed": self.study.scenario.seed,
            "replicates": max(self.study.replicates),
            "complete": False,
            "metrics": self.study.layout.metrics["all"],
            "versions": _versions(),
            "keys": self._keys,
            "inputs": {name: digest(data) for name, data in self._inputs.items()},
            "files": {SCENARIO: digest(self.files[SCENARIO])},
        }

    def _as_built(self, keys: Keys, network: Network | None, examples: Any) -> Keys:
        """Store the exact weights and examples that ran, even if they were trained or sampled."""
        task = keys["task"] if isinstance(keys.get("task"), dict) else {}
        tolerance = {} if task.get("tolerance") is None else {"tolerance": float(task["tolerance"])}
        self._inputs["inputs/task.npz"] = _saved(examples.save)
        tables: Keys = {"task": {"path": "inputs/task.npz"} | tolerance}
        if network:
            self._inputs["inputs/network.npz"] = _saved(network.save)
            tables["network"] = {"kind": "file", "path": "inputs/network.npz"}
        return tables

    def _input(self, place: KeyPath, suffix: str, data: bytes) -> str:
        name = f"inputs/{place[0]}-{digest(data)[:16]}{suffix if re.fullmatch(r'[.][A-Za-z]+', suffix) else ''}"
        self._inputs[name] = data
        return name

    def _stored(self, place: KeyPath, value: Any) -> Any:
        """A key's value as TOML can hold it: with inputs as files, and the user's functions by name."""
        if place == ("network",) and isinstance(value, Network | nx.DiGraph):
            network = value if isinstance(value, Network) else Network(value)
            return {"kind": "file", "path": self._input(place, ".npz", _saved(network.save))}
        if place == ("task",) and isinstance(value, pd.DataFrame):
            value = {"table": value}
        if place == ("draws",) and isinstance(value, pd.DataFrame):
            return self._input(place, ".csv", value.to_csv(index=False).encode())
        if names_a_file(place) and isinstance(value, str | os.PathLike):
            return self._input(place, Path(value).suffix, Path(value).expanduser().read_bytes())
        if not isinstance(value, dict):
            return self._plain(place, value)
        table, files = {key: inner for key, inner in value.items() if inner is not None}, {}
        if place == ("task",) and table.keys() & _IN_MEMORY and not self._task_is_mixed:
            examples = Task(**{key: table.pop(key) for key in table.keys() - {"tolerance"}}).examples()
            files["path"] = self._input(place, ".npz", _saved(examples.save))
        elif isinstance(table.get("table"), pd.DataFrame):
            files["path"] = self._input(place, ".csv", table.pop("table").to_csv(index=False).encode())
        return files | {str(key): self._stored((*place, key), inner) for key, inner in table.items()}

    def _plain(self, place: KeyPath, value: Any) -> Any:
        if isinstance(value, timedelta | np.timedelta64):
            return as_written(value)
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if hasattr(value, "named_modules"):
            return module_name(value)
        if callable(value) and place == ("probes", "metrics"):
            return f"{metric_name(value)}()"
        if callable(value):
            return getattr(value, "__qualname__", type(value).__qualname__)
        if (entries := as_list(value)) and entries[0] is value:
            raise refusal(dotted(place), value, "cannot be stored in a run folder. Save it, and give its `path`.")
        return [self._plain(place, entry) for entry in entries]


def require_same_code(store: Store, earlier: Mapping[str, Any]) -> None:
    """A function's name or a version does not show what the code does, so some replicates are simulated again."""
    study, release = store.study, earlier.get("versions", {}).get(_PACKAGES[0])
    upgraded = release != _versions()[_PACKAGES[0]]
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


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def _saved(save: Callable[[Path], None]) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        save(path := Path(scratch, "input.npz"))
        return path.read_bytes()


def _sweep_as_toml(axes: dict[str, list[Option]]) -> str:
    lists = {key: [option.written() for option in options] for key, options in axes.items()}
    if not any(isinstance(entry, dict) for entries in lists.values() for entry in entries):
        return f"\n{tomli_w.dumps({'sweep': lists})}" if axes else ""
    # tomli_w moves lists of tables to the end, which would reorder the columns. So write every key as such a list.
    text = ""
    for key, options in axes.items():
        for label, value in options:
            entry = {"label": label} | ({} if value is None else {"value": value})
            header, _, body = tomli_w.dumps({"sweep": {key: entry}}).partition("\n")
            text += f"\n[{header}]\n{body}"
    return text
