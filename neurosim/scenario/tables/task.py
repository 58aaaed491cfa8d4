"""The examples that a network is practised and probed on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, prefixed, refusal, suggest
from neurosim.io.arrays import finite_array, read_npz, write_npz
from neurosim.io.columns import Column, Layout
from neurosim.io.tables import read_table
from neurosim.scenario.items import Items
from neurosim.scenario.settings import FilePath, Key, Number, Settings

_COLUMNS = (Column("item", optional=True, identifies=True), Column("y", optional=True))
_NOT_INPUTS = r"labels?|class|target|id|index"
_MOST_PADDING = 10**7  # characters
ARRAYS = ("x", "y", "item", "attention_mask")


@dataclass(frozen=True)
class Examples:
    """A task as arrays: inputs, targets or class numbers, and the item that each example belongs to."""

    x: Array
    y: Array | None
    item: Array | None
    columns: tuple[str, ...] = ()
    """The names of the inputs, if they came from a table."""
    attention_mask: Array | None = None

    def require_inputs(self, count: int) -> None:
        if self.attention_mask is not None:
            raise InputError("task.attention_mask has no effect: only a TorchModule takes one. Remove it.")
        if self.columns and len(self.columns) != count:
            problem = f"the network takes {count} inputs. Every column but `y` and `item` is one: add or remove some."
            raise refusal(f"task: its {len(self.columns)} input columns", list(self.columns), problem)

    def grouped(self, count: int) -> tuple[Items, Array]:
        """The items in order of first appearance, and the position among them of each of `count` examples."""
        for name, values in {"y": self.y, "item": self.item}.items():
            if values is not None and len(values) != count:
                raise InputError(
                    f"task.{name} has {len(values)} rows and task.x has {count}. Give one for each example."
                )
        if self.item is None:
            return Items(["all"]), np.zeros(count, np.intp)
        positions, names = pd.factorize(self.item)
        return Items(names.tolist()), positions

    def numeric_y(self, classes: Array | None) -> Array | None:
        """`y`, with a classifier's labels turned into class numbers. If it holds no label, it holds those already."""
        if self.y is None or (classes is None and self.y.dtype.kind != "U"):
            return self.y
        if classes is None:
            raise refusal("task.y", self.y.item(0), "is text, but the network has no class labels. Give numbers.")
        values, positions = np.unique(self.y, return_inverse=True)
        numbers = {_as_text(label): number for number, label in enumerate(classes.tolist())}
        unknown = [value for value in values.tolist() if _as_text(value) not in numbers]
        if self.y.dtype.kind != "U" and (self.y.size > len(self.y) or len(unknown) == len(values)):
            return self.y
        if unknown:
            label = _as_text(unknown[0])
            raise refusal("task.y", label, f"is not one of the network's classes. {suggest(label, numbers)}")
        return np.array([numbers[_as_text(value)] for value in values.tolist()], float)[positions].reshape(self.y.shape)

    def save(self, path: Path) -> None:
        write_npz(path, {name: values for name, values in vars(self).items() if isinstance(values, np.ndarray)})


def _as_text(label: str | float) -> str:
    """Labels match by their text, so 7, 7.0 and "7" are one."""
    return str(label if isinstance(label, str) or label % 1 else int(label))


class Task(Settings):
    """Examples from a file, a DataFrame or arrays. Without `y`, the targets are the intact network's outputs.

    In a table, `y` (or `y0`, `y1`, ...) holds the targets and `item` the items. Every other column is an input.

    >>> Task(x=[[0.5], [1.0]], item=["a", "b"]).examples().x.shape
    (2, 1)
    """

    path: FilePath | None = Key(None, "an npz file or a table of examples, relative to the scenario file.")
    table: pd.DataFrame | None = Key(None, "a DataFrame of examples, in place of a file.")
    x: Any = Key(None, "the inputs, a row for each example, in place of a file.")
    y: Any = Key(None, "the targets, or with several outputs the class labels or numbers.")
    item: Any = Key(None, "the name of each example's item.")
    columns: dict[str, str] | None = Key(None, 'your own headers for `y` and `item`: {y = "label"}.')
    encoding: str | None = Key(None, 'the encoding of the file, such as "cp1251".')
    attention_mask: Any = Key(None, "for a PyTorch module: 1 at each real token of `x`, and 0 at padding.")
    tolerance: Number | None = Key(None, "how near its target a single output counts as recalled.", ge=0)

    exclusive_keys = (("path", "table"), *((source, key) for source in ("path", "table") for key in ARRAYS))

    def examples(self) -> Examples:
        layout, is_table = Layout(self.columns, None, self.encoding), self.path and self.path.suffix.lower() != ".npz"
        for key in () if is_table or self.table is not None else vars(layout).keys() & self.given().keys():
            raise refusal(f"task.{key}", getattr(self, key), "has no effect, since the task is no table. Remove it.")
        if (source := self.path or self.table) is not None:
            with prefixed("task.path: " if self.path else "task.table: "):
                return _from_npz(self.path) if self.path and not is_table else _from_table(source, layout)
        if self.x is None:
            raise InputError("task.path is missing. A network with weights needs examples: a file, or `x` itself.")
        return _checked(self.x, self.y, self.item, self.attention_mask)


def _from_tensor(given: Any) -> Any:
    if not hasattr(given, "detach"):
        return given
    narrow = given.is_floating_point() and given.element_size() < 4  # NumPy has no bfloat16
    return (given.float() if narrow else given).detach().cpu()


def _checked(x: Any, y: Any = None, item: Any = None, attention_mask: Any = None) -> Examples:
    if isinstance(x, Mapping):
        raise InputError(
            "task.x is a mapping. From a tokenizer, give `input_ids` as x, and `attention_mask` beside it."
        )
    x, y, item, mask = map(_from_tensor, (x, y, item, attention_mask))
    if item is not None:
        is_text = isinstance(item, list | tuple) and any(isinstance(name, str) for name in item)
        item = np.atleast_1d(np.array(item, object) if is_text else item)
        if item.ndim > 1 or pd.isna(item).any():
            raise InputError("task.item has gaps, or more than one column. Give one name for each example.")
        whole = item.dtype.kind in "iu" or (item.dtype.kind == "f" and (item == np.rint(item).clip(-1e18, 1e18)).all())
        item = item.astype(np.int64) if whole else _as_fixed_width("task.item", item)
    columns = tuple(map(str, getattr(x, "columns", ())))
    x = finite_array("task.x", x)
    if mask is not None:
        mask = finite_array("task.attention_mask", mask)
        if mask.ndim != 2 or mask.shape != x.shape[:2] or not np.isin(mask, (0, 1)).all():
            raise InputError(f"task.attention_mask should hold 1 or 0 for each token of task.x, {x.shape[:2]} in all.")
    return Examples(x, None if y is None else np.atleast_1d(_targets(y)), item, columns, mask)


def _as_fixed_width(key: str, names: Array) -> Array:
    """An npz file pads every name to the longest."""
    try:
        lengths = np.array([len(str(name)) for name in names.flat] if names.dtype.kind == "O" else [0])
        if lengths.max(initial=0) * lengths.size <= 20 * lengths.sum() + _MOST_PADDING:
            return names.astype(str)
    except ValueError:
        raise refusal(key, names.tolist(), "cannot be written as text. Give plain names.") from None
    problem = f"has {lengths.max():,} characters, and every row would take that much room. Shorten it."
    raise refusal(key, names.flat[lengths.argmax()], problem)


def _targets(y: Any) -> Array:
    cells = np.asarray(y, object) if isinstance(y, list | tuple) else np.asarray(y)
    if cells.dtype.kind in "UO" and cells.size and all(isinstance(cell, str) for cell in cells.flat):
        return _as_fixed_width("task.y", cells)
    return finite_array("task.y", y)


def _from_npz(path: Path) -> Examples:
    arrays = read_npz(path)
    if "x" not in arrays or set(arrays) - {*ARRAYS}:
        raise InputError(
            f"{path} holds {', '.join(arrays)}. A task holds x, and optionally y, item and attention_mask."
        )
    return _checked(**arrays)


def _from_table(source: Path | pd.DataFrame, layout: Layout) -> Examples:
    table = read_table(source, _COLUMNS, layout).with_roles(_COLUMNS)
    unnamed = table.unused.filter(regex="^unnamed:")
    rest = table.unused.drop(columns=unnamed.columns)
    targets = ["y"] * ("y" in table) + [name for name in rest.columns if re.fullmatch(r"y_?\d+", name)]
    inputs = [name for name in rest.columns if name not in targets]
    if doubtful := [name for name in inputs if re.fullmatch(_NOT_INPUTS, name)]:
        raise InputError(
            f"{table.source} has a column {doubtful[0]!r}, which would be taken as an input. "
            "Name it `y` if it holds the targets, `item` if it names the items, or else remove or rename it."
        )
    texts = [name for name in inputs if rest[name].dtype.kind == "O" and not targets]
    if words := [name for name in texts if rest[name].astype(str).str.isalpha().all()]:
        fix = f"If they are the classes, say so: task.columns.y = {words[0]!r}. If not, remove the column."
        raise InputError(f"{table.source} has words in the column {words[0]!r}. {fix}")
    if not inputs:
        raise InputError(f"{table.source} has no inputs. Add a column for each, such as x0 and x1.")
    table = replace(table, cells=pd.concat([table.cells, rest], axis=1), unused=unnamed)

    def stacked(names: list[str]) -> Array:
        return np.column_stack([table.numbers(name) for name in _by_number(names)])

    item = np.asarray(table.names("item")) if "item" in table else None
    if targets == ["y"] and not table.texts("y").str.fullmatch(r"[-+−\d.,eE\s]*\d.?").any():
        y: Array | None = np.asarray(table.names("y"))  # class labels
    else:
        y = stacked(targets) if targets else None
    table.report_unused()
    return replace(_checked(stacked(inputs), y, item), columns=tuple(_by_number(inputs)))


def _by_number(names: list[str]) -> list[str]:
    is_numbered = all(re.fullmatch(r"[xy]_?\d+", name) for name in names)
    return sorted(names, key=lambda name: int(name.lstrip("xy_"))) if is_numbered else names
