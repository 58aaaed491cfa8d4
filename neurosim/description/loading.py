"""Scenario files."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neurosim.catalogue import bundled_scenarios
from neurosim.description.keys import tables
from neurosim.description.scenario import Scenario, changed
from neurosim.description.tables import read_text
from neurosim.errors import InputError, suggest


def load(source: str | Path, changes: Mapping[str, Any] | None = None) -> Scenario:
    """Read a scenario, by its path or by the name of a bundled one. `changes` maps dotted keys to new values.

    >>> load("spacing", {"network.items": 20}).network.items
    20
    """
    path = _locate(source)
    try:
        keys = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Text, and a duration with a unit, need straight quotes: "20 min".'
        ) from None
    for _, _, table in tables(keys):
        if isinstance(table.get("path"), str):
            table["path"] = path.absolute().parent / Path(table["path"]).expanduser()
    return Scenario(**changed(keys, changes or {}))


def as_scenario(source: Scenario | str | Path) -> Scenario:
    return source if isinstance(source, Scenario) else load(source)


def _locate(source: str | Path) -> Path:
    path, bundled = Path(source).expanduser(), bundled_scenarios()
    if path.is_file():
        return path
    if isinstance(source, str) and source in bundled:
        return bundled[source]
    raise InputError(f"There is no scenario file or bundled scenario {str(source)!r}. {suggest(path.stem, bundled)}")
