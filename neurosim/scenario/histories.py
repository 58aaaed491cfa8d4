"""What happened to each item before: the rows of a review log in order, and their text in a scenario."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import refusal
from neurosim.io.durations import LAST_TICK, TICKS
from neurosim.scenario.items import Items
from neurosim.scenario.settings import checked

SITTING = 6 * TICKS["hour"]
"""A review that comes sooner than this after the item's last is a *repeat*, and a later one is *spaced*."""
_REVIEWS = re.compile(r"\s*(?:(?:\d+(?:\.\d*)?|\.\d+)[-+?]\s*)+")


@dataclass(frozen=True)
class Histories:
    """A row for each review, sorted by item and then by time. Items are numbers from 0, and some may be absent."""

    item: Array
    tick: Array
    recalled: Array
    assumed: Array | None = None
    """The rows that stand for an item's unknown past. They are passes, but the first of them says nothing."""
    grade: Array | None = None
    """From 1 (Again) to 4 (Easy), if the log has grades; 0 in a row without one."""
    seconds: Array | None = None
    """The answer time, if the log has those; NaN in a row without one."""
    since: int = -LAST_TICK
    """Earlier rows inform the later ones, but are not fitted."""

    def __len__(self) -> int:
        return len(self.item)

    @property
    def _columns(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def where(self, rows: Array) -> Self:
        return replace(self, **{name: column[rows] for name, column in self._columns.items()})

    def inserted(self, before: Array, **values: Any) -> Self:
        """With a new row `before` each of those. The columns that are not given are left empty."""
        values = {"seconds": np.nan} | values
        new: dict[str, Any] = {name: np.insert(old, before, values.get(name, 0)) for name, old in self._columns.items()}
        return replace(self, **new)

    @cached_property
    def real(self) -> Array:
        return np.ones(len(self), np.bool_) if self.assumed is None else ~self.assumed

    @cached_property
    def first_view(self) -> Array:
        return np.asarray(self.first & self.real)

    @cached_property
    def fitted(self) -> Array:
        """The rows that a fit is held to. One that follows an assumed row has a gap that was assumed too."""
        return np.asarray(self.real & (self.first | np.roll(self.real, 1)) & (self.tick >= self.since))

    @cached_property
    def scored(self) -> Array:
        return np.asarray(self.fitted & self.spaced)

    @cached_property
    def first(self) -> Array:
        return np.asarray(np.diff(self.item, prepend=-1) != 0)

    @cached_property
    def last(self) -> Array:
        return np.roll(self.first, -1)

    @cached_property
    def number(self) -> Array:
        """How many rows of its item come before each."""
        rows = np.arange(len(self))
        return np.asarray(rows - np.maximum.accumulate(rows * self.first))

    @cached_property
    def gap(self) -> Array:
        """The ticks since the item's row before; 0 at a first view."""
        return np.where(self.first, 0, np.diff(self.tick, prepend=0))

    @cached_property
    def spaced(self) -> Array:
        return self.gap >= SITTING

    def written(self, now: int) -> list[str]:
        """Each item's reviews as `network.history` takes them: the days before `now`, each with +, − or ?."""
        days = pd.Series((now - self.tick) / TICKS["day"]).map("{:.6f}".format).str.rstrip("0").str.rstrip(".")
        words: Array = (days + np.where(self.real, np.where(self.recalled, "+", "-"), "?")).to_numpy()
        return [" ".join(own) for own in np.split(words, np.flatnonzero(self.first)[1:])]


def read_histories(texts: Mapping[str, str], items: Items) -> Histories:
    """The reviews of `network.history`, at ticks up to 0."""
    for name, text in texts.items():
        if not _REVIEWS.fullmatch(text):
            problem = 'should list reviews as the days before time 0, with + for a pass or - for a fail: "9.5- 2+".'
            raise refusal(f"network.history.{name}", text, problem)
    joined = " ".join(texts.values())
    days = np.array(re.sub("[-+?]", " ", joined).split(), np.float64)
    if days.max() * TICKS["day"] > LAST_TICK:
        raise refusal("network.history", float(days.max()), "is more than 100,000 years ago. Give times in days.")
    positions = [checked("network.history", name, items.position) for name in texts]
    item = np.repeat(positions, [sum(map(text.count, "-+?")) for text in texts.values()])
    ticks = -np.rint(days * TICKS["day"]).astype(np.int64)
    marks = np.array(re.findall("[-+?]", joined))
    return Histories(item, ticks, marks != "-", marks == "?").where(np.lexsort((ticks, item)))
