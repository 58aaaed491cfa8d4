"""A study as the files that run it again: its scenario, which a user may annotate, its inputs, and their manifest."""

import hashlib
import json
import os
import platform
import re
import tempfile
import tomllib
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import networkx as nx
import numpy as np
import pandas as pd
import tomli_w

from neurosim.errors import refusal
from neurosim.io.durations import as_written
from neurosim.network.network import Network
from neurosim.runs.study import Study, shapes_the_inputs
from neurosim.scenario.keys import KeyPath, Keys, dotted, names_a_file, plain
from neurosim.scenario.settings import as_list
from neurosim.scenario.sweep import Option, places, read_axes
from neurosim.scenario.tables.probes import metric_name
from neurosim.scenario.tables.task import ARRAYS, Task
from neurosim.scenario.tables.torch_module import module_name

FORMAT_VERSION = 1
SCENARIO = "scenario.toml"
NETWORKS = "the networks"
"""The manifest's key for a digest of the weights, where a sweep has several networks."""
_FREE_TO_CHANGE = ("title", "replicates", "precision", "max_replicates")
_LONGEST_VALUE = 200
_PACKAGES = ("neurosim-forgetting", "numba", "numpy", "pandas", "pyarrow", "simpy")
_IN_MEMORY = {*ARRAYS, "table"}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Provenance:
    def __init__(self, study: Study) -> None:
        scenario, built = study.scenario, list(study.plans.inputs.values())
        self._inputs: dict[str, bytes] = {}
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
        deciding = _fingerprint(tomllib.loads(text))
        if built and not alike:  # some may have been trained, and will be again
            deciding[NETWORKS] = digest("".join(digest(_saved(own.save)) for own, _ in built if own).encode())
        self.manifest: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "seed": scenario.seed,
            "replicates": max(study.replicates),
            "complete": False,
            "metrics": study.layout.metrics["all"],
            "versions": versions(),
            "keys": deciding,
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


@cache
def versions() -> dict[str, str]:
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


def _fingerprint(keys: Keys, prefix: str = "") -> dict[str, str]:
    """Each dotted key that decides the numbers, with its value as short text."""
    flat = {f"the order of {prefix[:-1]}": _short(list(keys))} if prefix in ("schedules.", "sweep.") else {}
    for key, value in keys.items():
        if isinstance(value, dict):
            flat |= _fingerprint(value, f"{prefix}{key}.")
        elif prefix or key not in _FREE_TO_CHANGE:
            flat[prefix + key] = _short(value)
    return flat


def _short(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:40]}... #{digest(text.encode())[:12]}"


def fingerprint_of(file: bytes) -> dict[str, str] | None:
    """None if the file is damaged."""
    try:
        return _fingerprint(tomllib.loads(file.decode("utf-8-sig")))
    except (ValueError, TypeError, RecursionError):
        return None


def _without_cards(value: object) -> list[object]:
    """Take the `cards` and `decks` out of each Anki schedule, wherever it stands, and give them."""
    if isinstance(value, list):
        return [found for inner in value for found in _without_cards(inner)]
    if not isinstance(value, dict):
        return []
    own = [value.pop(key) for key in ("cards", "decks") if key in value and value.get("kind") == "anki"]
    return own + _without_cards(list(value.values()))


def without_history(text: str) -> str:
    """The scenario for a report, which is made to be sent, and so must not carry a person's reviews."""
    if not any(word in text for word in ("history", "cards", "decks")):
        return text
    keys = tomllib.loads(text)
    sweep = keys.get("sweep", {})
    networks = [keys.get("network", {}), *(option.get("value", option) for option in sweep.get("network", ()))]
    removed = [network.pop("history") for network in networks if "history" in network]
    for network in networks if removed else ():
        network.pop("items", None)
    removed += [sweep.pop(key) for key in list(sweep) if key.startswith("network.history")]
    removed += _without_cards(keys)
    note = "# network.history and any cards are left out here. scenario.toml has them.\n"
    return note + tomli_w.dumps(keys) if removed else text


def updated(old: bytes, new: bytes) -> bytes | None:
    """The `old` file with its comments and layout, and the values of the `new`. None if it is of another run."""
    import tomlkit  # slow, and seldom needed
    from tomlkit.items import Item

    if fingerprint_of(old) != fingerprint_of(new):
        return None
    document, keys, orphans = tomlkit.parse(old.decode("utf-8-sig")), tomllib.loads(new.decode()), ""
    for key in _FREE_TO_CHANGE:
        if key in keys and document.get(key) != keys[key]:
            document[key] = keys[key]
        elif key in document and key not in keys:
            orphans += f"{comment}\n" if (comment := cast(Item, document.item(key)).trivia.comment) else ""
            del document[key]
    return (orphans + tomlkit.dumps(document)).encode()
