"""What happened to each item before: the rows of a review log in order, and their text in a scenario."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import refusal
from neurosim.io.durations import LAST_TICK, TICKS
from neurosim.laws.law import RECALL, REVIEW, STUDY
from neurosim.scenario.items import Items
from neurosim.scenario.settings import checked

SITTING = 6 * TICKS["hour"]
"""A review that comes sooner than this after the item's last is a *repeat*, and a later one is *spaced*."""
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
_MARKS, _PRACTICES = "+-hge?=", ("s", "r", "")  # the first five by grade, and then assumed and unanswered
_REVIEW = re.compile(rf"({_NUMBER})([-+hge?=])([sr]?)(?:x((?=[0.]*[1-9]){_NUMBER})(?!\S))?")
_REVIEWS = re.compile(rf"\s*(?:{_REVIEW.pattern}\s*)+")


class Pairs(NamedTuple):
    """In a class, an item of `Histories` is one learner's copy of an item that all share. These number the two."""

    learner: Array
    item: Array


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
    pace: Array | None = None
    """The log of a spaced pass's answer time over the learner's usual, if the log has those; NaN in other rows."""
    practice: Array | None = None
    """Each row's kind of session, if not all are reviews."""
    silent: Array | None = None
    """The rows of study that have no outcome."""
    pairs: Pairs | None = None
    repeats_count: bool = False
    """Whether first views and repeats weigh as much as spaced reviews, as they do in a class."""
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
        values = {"pace": np.nan, "practice": REVIEW} | values
        new: dict[str, Any] = {name: np.insert(old, before, values.get(name, 0)) for name, old in self._columns.items()}
        return replace(self, **new)

    @cached_property
    def real(self) -> Array:
        return np.ones(len(self), np.bool_) if self.assumed is None else ~self.assumed

    @cached_property
    def answered(self) -> Array:
        seen = self.real | ~self.first
        return np.asarray(seen if self.silent is None else seen & ~self.silent)

    @property
    def practices(self) -> Array:
        """A recall of a blank trace is study."""
        if self.practice is None:
            return np.full(len(self), REVIEW, np.int8)
        return np.where(self.first & (self.practice == RECALL), STUDY, self.practice)

    @cached_property
    def first_view(self) -> Array:
        return np.asarray(self.first & self.answered)

    @cached_property
    def known(self) -> Array:
        """The rows with a logged outcome and gap. One that follows an assumed row has a gap that was assumed too."""
        return np.asarray(self.real & self.answered & (self.first | np.roll(self.real, 1)))

    @cached_property
    def fitted(self) -> Array:
        return np.asarray(self.known & (self.tick >= self.since))

    @property
    def counts(self) -> Array:
        """The rows of a kind that has full weight."""
        return np.asarray(self.spaced | self.repeats_count)

    @cached_property
    def scored(self) -> Array:
        return np.asarray(self.fitted & self.counts)

    @property
    def grades(self) -> Array:
        """With Good for a pass that has none, and Again for a fail."""
        plain = np.where(self.recalled, 3, 1)
        return plain if self.grade is None else np.where(self.grade > 0, self.grade, plain)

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
        """Each item's reviews as `network.history` takes them: the days before `now`, each with its marks."""
        days = pd.Series((now - self.tick) / TICKS["day"]).map("{:.6f}".format).str.rstrip("0").str.rstrip(".")
        marks = np.where(self.recalled, 0 if self.grade is None else self.grade, 1)
        marks = np.select([~self.real, ~self.answered], [_MARKS.index("?"), _MARKS.index("=")], marks)
        words: Array = days.to_numpy(object) + np.array(list(_MARKS), object)[marks]
        if self.practice is not None:
            words += np.array(_PRACTICES, object)[self.practice]
        if self.pace is not None:
            timed = ~np.isnan(self.pace)
            words[timed] += np.array([f"x{ratio:.3g}" for ratio in np.exp(self.pace[timed]).tolist()], object)
        return [" ".join(own) for own in np.split(words, np.flatnonzero(self.first)[1:])]


def read_histories(texts: Mapping[str, str], items: Items) -> Histories:
    """The reviews of `network.history`, at ticks up to 0."""
    for name, text in texts.items():
        if not _REVIEWS.fullmatch(text):
            problem = 'should list reviews as the days before time 0, with + for a pass or - for a fail: "9.5- 2+".'
            raise refusal(f"network.history.{name}", text, problem)
    found = [_REVIEW.findall(text) for text in texts.values()]
    times, marks, practices, ratios = np.array([review for own in found for review in own], object).T
    days = times.astype(np.float64)
    if days.max() * TICKS["day"] > LAST_TICK:
        raise refusal("network.history", float(days.max()), "is more than 100,000 years ago. Give times in days.")
    positions = [checked("network.history", name, items.position) for name in texts]
    item, ticks = np.repeat(positions, list(map(len, found))), -np.rint(days * TICKS["day"]).astype(np.int64)
    codes, silent = pd.Index(list(_MARKS)).get_indexer(pd.Index(marks)), marks == "="
    pace = np.log(np.where(ratios == "", np.nan, ratios).astype(np.float64).clip(1e-3, 1e3))
    rows = Histories(
        item, ticks, (marks != "-") & ~silent, marks == "?", np.where(codes <= 4, codes, 0), pace,
        pd.Index(_PRACTICES).get_indexer(pd.Index(practices)), silent,
    )  # fmt: skip
    return rows.where(np.lexsort((ticks, item)))
