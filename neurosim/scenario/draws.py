"""The parameters that differ between replicates: those with a distribution, and the columns of a table of `draws`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurosim.compiled.draws import stream
from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, prefixed, refusal, suggest
from neurosim.io.columns import Column, Layout
from neurosim.io.durations import TICKS, exact_ticks
from neurosim.io.tables import Table, read_table
from neurosim.io.times import has_units
from neurosim.laws.formulas import words_in
from neurosim.scenario.distributions import BOUNDS, Distribution

LIFESPANS = ("forgetting.stability", "forgetting.half_life")


def _texts(keys: Any) -> Iterator[str]:
    if isinstance(keys, str):
        yield keys
    for inner in keys.values() if isinstance(keys, dict) else ():
        yield from _texts(inner)


def read_draws(keys: Mapping[str, Any], unit: str) -> pd.DataFrame:
    """The table that a scenario's `keys` give as `draws`: a column of numbers for each dotted key."""
    source = keys["draws"]
    if isinstance(source, Mapping) and all(np.ndim(column) == 1 for column in source.values()):
        source = pd.DataFrame({key: pd.Series(column) for key, column in source.items()})
    if not isinstance(source, str | Path | pd.DataFrame):
        raise refusal("draws", source, "should be a DataFrame, or the path of a table, with dotted keys as columns.")
    tables = {name: keys.get(name) for name in ("forgetting", "reinforcement", "schedules")}
    declared = keys.get("parameters") or ()
    own = {*declared, *(word for text in _texts(tables) for word in words_in(text))}
    known = [*BOUNDS, *(f"parameters.{name}" for name in sorted(own, key=str))]
    with prefixed("draws: "):
        table = read_table(source, map(Column, known), Layout())
        if not (headers := [header for header in table.cells.columns if header != "replicate"]):
            raise InputError(f"{table.source} has no parameter. Add a column for a key, such as forgetting.stability.")
        by_header = {key.lower(): key for key in known}
        for header in headers:
            found = f"{table.source} has a column {header!r}"
            if header not in by_header:
                raise InputError(f"{found}, which cannot be drawn. {suggest(header, known)}")
            if len(alike := [name for name in declared if f"parameters.{name}".lower() == header]) > 1:
                problem = f"may be any of the parameters {alike}, since a header's case does not count"
                raise InputError(f"{found}, which {problem}. Rename one.")
        if set(LIFESPANS) <= set(headers):
            raise InputError(f"{table.source} has both {' and '.join(LIFESPANS)}. Keep one of them.")
        return pd.DataFrame({by_header[header]: _values(table, header, by_header[header], unit) for header in headers})


def refuse_overruled(keys: Iterable[str], table: Any) -> None:
    """Refuse changed or swept keys whose place a column of the table `draws` takes."""
    for column, key in product(getattr(table, "columns", ()), keys):
        if any(f"{key}.".startswith(f"{same}.") for same in (LIFESPANS if column in LIFESPANS else [column])):
            raise InputError(f"{key} has no effect: each replicate takes {column} from `draws`. Remove that column.")


def _values(table: Table, header: str, key: str, unit: str) -> Array:
    if table.cells[header].dtype.kind == "m" or has_units(table, header):
        values = np.zeros(len(table.cells))
        for row, cell in enumerate(table.cells[header]):
            try:
                values[row] = exact_ticks(cell, unit) / TICKS[unit]
            except ValueError as error:
                table.refuse(header, np.arange(len(values)) == row, str(error))
    else:
        values = table.numbers(header)
    bounds, words = BOUNDS.get(key, {}), {"gt": "above", "ge": "at least", "le": "at most"}
    below = (values <= bounds.get("gt", -np.inf)) | (values < bounds.get("ge", -np.inf))
    limits = " and ".join(f"{words[side]} {bound:g}" for side, bound in bounds.items())
    table.refuse(header, below | (values > bounds.get("le", np.inf)), f"should be {limits}.")
    return values


@dataclass(frozen=True)
class Draws:
    """By dotted key: a distribution, or a value for each replicate. Durations are in `unit`."""

    sources: dict[str, Distribution | Array]
    unit: str

    def __bool__(self) -> bool:
        return bool(self.sources)

    def medians(self) -> dict[str, float]:
        return {key: float(self.quantile(key, 0.5)) for key in self.sources}

    def quantile(self, key: str, share: Any) -> Array:
        if isinstance(source := self.sources[key], Distribution):
            return self._clipped(key, source.quantile(share, self.unit))
        return np.asarray(np.quantile(source, share))

    @staticmethod
    def _clipped(key: str, values: Array) -> Array:
        """Only the far tail of a distribution can pass a bound, and only one that keeps the arithmetic finite."""
        bounds = BOUNDS.get(key, {})
        least = bounds.get("ge", 1e-30 if "gt" in bounds else -np.inf)
        return np.asarray(np.clip(values, least, bounds.get("le", np.inf)))

    def by_replicate(self, seed: int, replicates: range) -> dict[str, Array]:
        """The values of the keys that have one for each replicate."""
        found, numbers = {}, np.arange(replicates.start, replicates.stop)
        for key, source in self.sources.items():
            if not isinstance(source, Distribution):
                if replicates.stop > len(source):
                    raise refusal("replicate", replicates.stop - 1, f"`draws` has only {len(source):,} rows. Add more.")
                found[key] = source[replicates.start : replicates.stop]
            elif source.per == "replicate":
                found[key] = self._clipped(key, source.sample(stream(seed, f"draw {key}"), numbers, 0, self.unit)[:, 0])
        return found

    @property
    def finer(self) -> Distribution | None:
        """The distribution of the stability or the half-life, if it is drawn by item or by neuron."""
        found = (self.sources.get(key) for key in LIFESPANS)
        return next((own for own in found if isinstance(own, Distribution) and own.per != "replicate"), None)

    def by_neuron(self, seed: int, replicates: range, rows: int, units: int, dtype: type) -> Array:
        """Draws of `finer`, as [row, replicate, unit], with one row if a unit's neurons share theirs."""
        source = self.finer
        assert source
        rows, key = rows if source.per == "neuron" else 1, stream(seed, "draw stabilities")
        numbers = np.arange(replicates.start, replicates.stop)
        return np.stack([source.sample(key + row, numbers, np.arange(units), self.unit, dtype) for row in range(rows)])
