"""Scenario files."""

import os
import re
import tomllib
from collections.abc import Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from neurosim.catalogue import bundled_scenarios
from neurosim.errors import InputError, refusal, suggest
from neurosim.io.sources import read_text
from neurosim.scenario.keys import DEEPEST, KeyPath, names_a_file, place_of
from neurosim.scenario.overrides import changed
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.sweep import Option, read_axes, written

_ENDLESS_KEY = re.compile(r"""(?m)(?:^|[{,])[ \t\[]{0,99}(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){100}""")


def load(source: str | Path, changes: Mapping[str, Any] | None = None) -> Scenario:
    """Read a scenario, by its path or by the name of a bundled one. `changes` maps dotted keys to new values.

    >>> load("spacing", {"network.items": 20}).network.items
    20
    """
    path = _locate(source)
    text = read_text(path, "utf-8" if path in bundled_scenarios().values() else None)
    if _ENDLESS_KEY.search(text):  # the parser's time and memory grow with the square of a key's dots
        raise InputError(f"{path} has a key with over {DEEPEST} dots. Shorten it.")
    try:
        keys = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.{_advice(text, str(error))}") from None
    except (ValueError, RecursionError):  # which the parser lets through
        raise InputError(f"{path} has a number with thousands of digits, or brackets as deep. Shorten it.") from None
    _refuse_deep(keys)
    _refuse_deep(changes or {})
    anchor = partial(_anchored, path.absolute().parent)
    axes = {
        key: [Option(label, anchor(place_of(key, value), value)) for label, value in options]
        for key, options in read_axes(keys.pop("sweep", None)).items()
    }
    return Scenario(**changed(anchor((), keys) | {"sweep": written(axes)}, changes or {}))


def _refuse_deep(keys: Mapping[str, Any]) -> None:
    """Level by level, since the recursive code that follows would overflow the stack."""
    for key, value in keys.items():
        level = [value]
        for _ in range(DEEPEST):
            nested = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
            level = list(chain.from_iterable(nested))
        if level:
            raise InputError(f"{key:.40} has tables or lists nested over {DEEPEST} deep, and no key does. Shorten it.")


def _anchored(folder: Path, place: KeyPath, value: Any) -> Any:
    """The value of a key, with each relative path in it taken from `folder`."""
    if isinstance(value, dict):
        return {key: _anchored(folder, (*place, key), inner) for key, inner in value.items()}
    return folder / _expanded(value) if isinstance(value, str) and names_a_file(place) else value


def _advice(text: str, error: str) -> str:
    """The line that an error of the parser points at, and the likeliest fix."""
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1].strip() if number else ""
    if "twice" in error or "overwrite" in error:
        fix = "Give each table and each key once."
    elif "\\" in line:
        fix = "Write a path with forward slashes, or in single quotes."
    elif not line.isascii():
        fix = "Retype any curly quote or special space."
    else:
        fix = 'Write `key = value`, with numbers like 0.5, and text or a duration in quotes: "20 min".'
    return f" The line is {line[:100]!r}. {fix}" if line else " Close every bracket and quote."


def _expanded(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111, since Path's own raises for a name that merely starts with ~


def as_scenario(source: Scenario | str | Path) -> Scenario:
    return source if isinstance(source, Scenario) else load(source)


def _locate(source: str | Path) -> Path:
    if not isinstance(source, str | os.PathLike) or "\n" in str(source):
        hint = " Give its `.scenario`." if hasattr(source, "scenario") else ""
        raise refusal("scenario", source, f"should be a path, a bundled name, or a `Scenario(**keys)`.{hint}")
    path, bundled = _expanded(source), bundled_scenarios()
    if os.path.isfile(path):  # noqa: PTH113, since Path's own raises for a name too long for the file system
        return path
    if not isinstance(source, str) or source not in bundled:
        fix = suggest(path.stem, bundled)
        raise InputError(f"There is no scenario file or bundled scenario {str(source)!r:.300}. {fix}")
    return bundled[source]
