"""The `[sweep]` table: lists of values for dotted keys. Each combination of them is a *cell*, a scenario of its own."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import product
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from neurosim.errors import InputError, refusal, suggest
from neurosim.io.durations import as_written
from neurosim.scenario.keys import KeyPath, Keys, place_of, plain
from neurosim.scenario.settings import TOO_LARGE, Settings, as_list

MOST_CELLS = 100_000
_LONGEST_LABEL = 60
_OF_THE_WHOLE_RUN = ("title", "precision", "max_replicates", "sweep")

Label: TypeAlias = bool | int | float | str
Labels: TypeAlias = dict[str, Label]
"""A cell's entry in the column of each swept key."""


class Option(NamedTuple):
    label: Label
    value: Any

    @property
    def is_ordinary(self) -> bool:
        """Whether it is a number that switches nothing on or off, as 0, 1 or an endless stability may."""
        return isinstance(self.value, int | float) and self.value not in (0, 1) and abs(self.value) < 1e9

    def written(self) -> Any:
        """As an entry of a sweep's list."""
        if isinstance(self.value, bool | int | float | str) and self.value == self.label:
            return self.value
        return {"label": self.label} | ({} if self.value is None else {"value": self.value})


Axes: TypeAlias = dict[str, list[Option]]


def read_axes(sweep: object) -> Axes:
    if sweep is None:
        return {}
    if not isinstance(sweep, Mapping):
        raise refusal("sweep", sweep, 'should be a table. Write [sweep], and below it "forgetting.stability" = [2, 5].')
    lists = {key: _entries(key, given) for key, given in _flat(sweep)}
    if (cells := math.prod(map(len, lists.values()))) > MOST_CELLS:
        raise InputError(f"sweep has {cells:,} cells, and the limit is {MOST_CELLS:,}. List fewer values.")
    return {key: _options(key, entries) for key, entries in lists.items()}


def written(axes: Axes) -> Keys:
    return {key: [option.written() for option in options] for key, options in axes.items()}


def _flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a dotted key without quotes as tables within tables."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


def _entries(key: str, given: object) -> Sequence[Any]:
    if key.partition(".")[0] in _OF_THE_WHOLE_RUN:
        raise refusal(f"sweep.{key}", given, "belongs to the whole run. Give it one value, above the first table.")
    entries: Any = given if isinstance(given, range) else as_list(given)
    if not entries or entries[0] is given:
        raise refusal(f"sweep.{key}", given, "should be a list of the values to try, such as [2, 5, 10].")
    return cast(Sequence[Any], entries)


def _options(key: str, entries: Sequence[Any]) -> list[Option]:
    named = [isinstance(entry, Mapping) and "label" in entry and set(entry) <= {"label", "value"} for entry in entries]
    if huge := [entry for entry in entries if isinstance(entry, int) and abs(entry) > 1e100]:
        raise refusal(f"sweep.{key}", huge[0], TOO_LARGE)
    values = [plain(entry.get("value") if has else entry) for entry, has in zip(entries, named, strict=True)]
    labels = _labels([entry["label"] if has else entry for entry, has in zip(entries, named, strict=True)])
    if len(set(labels)) < len(labels):
        raise refusal(f"sweep.{key}", labels, "lists a value twice. Give each once.")
    return list(map(Option, labels, values))


def _labels(values: list[Any]) -> list[Label]:
    """All of one type, as a column needs. What has no short text is known by its place in the list."""
    truths = [isinstance(value, bool | np.bool_) for value in values]
    if all(truths):
        return list(map(bool, values))
    if not any(truths) and not any(isinstance(value, np.timedelta64) for value in values):
        if all(isinstance(value, Integral) and abs(int(value)) < 2**63 for value in values):
            return list(map(int, values))
        if all(isinstance(value, Real) or as_text(value) == "inf" for value in values):
            return list(map(float, values))
    texts = [
        text if isinstance(value, str | PurePath) or (len(text) <= _LONGEST_LABEL and "<" not in text) else None
        for value, text in zip(values, map(as_text, values), strict=True)
    ]
    return [f"#{number}" if text is None else text for number, text in enumerate(texts, 1)]


def as_text(value: Any) -> str:
    match value:
        case bool() | np.bool_():
            return str(value).lower()
        case timedelta() | np.timedelta64():
            return str(value if isinstance(value, timedelta) else as_written(value))
        case int() if abs(value) > 1e100:
            return "<too large>"
        case str() | PurePath() | Integral() | None:
            return str(value)
        case Real():
            return repr(float(value)).removesuffix(".0")
        case Mapping() | Settings():
            return f"{{{', '.join(f'{key} = {as_text(inner)}' for key, inner in plain(value).items())}}}"
        case list() | tuple() | range() | np.ndarray(ndim=1):
            return f"[{', '.join(map(as_text, value[:_LONGEST_LABEL]))}]"
    return str(getattr(value, "__name__", "<object>"))


def find(labels: Collection[Label], value: object) -> Label | None:
    """The label that `value` stands for: 5, 5.0 and "5" are one."""
    if isinstance(value, int | float | str) and value in labels:
        return next(label for label in labels if label == value)
    return next((label for label in labels if as_text(label) == as_text(value)), None)


def chosen(sweep: Mapping[str, Collection[Label]], values: Mapping[str, object]) -> Labels:
    """Some of a sweep's keys, each with one of its labels."""
    labels = {}
    for key, value in values.items():
        if key not in sweep:
            raise refusal(key, value, f"that key is not swept. {suggest(key, sweep) if sweep else 'Remove it.'}")
        if (label := find(sweep[key], value)) is None:
            raise refusal(key, value, f"the run has none such. {suggest(value, sweep[key])}")
        labels[key] = label
    return labels


def described(labels: Mapping[str, object]) -> str:
    return ", ".join(f"{key} = {as_text(label)}" for key, label in labels.items())


@contextmanager
def in_cell(labels: Labels) -> Iterator[None]:
    """Say in which cell of a sweep the input was bad."""
    try:
        yield
    except InputError as error:
        if not labels:
            raise
        raise InputError(f"{error}\nThat is in the sweep's cell with {described(labels)}.") from error.__cause__


def places(axes: Axes) -> dict[str, KeyPath]:
    return {key: place_of(key, options[0].value) for key, options in axes.items()}


def cell_labels(sweep: Mapping[str, Sequence[Label]]) -> list[Labels]:
    """Those of each cell. The last key changes fastest."""
    return [dict(zip(sweep, labels, strict=True)) for labels in product(*sweep.values())]
