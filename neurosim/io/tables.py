"""The one reader of the tables that users bring. A reader declares its columns, and then takes each by its role."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal, suggest
from neurosim.io.columns import HOW_TO_NAME, PRACTICES, Column, Layout, key_of, note_of, split_unit, tidy_header
from neurosim.io.dates import read_dates
from neurosim.io.durations import TICKS
from neurosim.io.sources import NOTES, ROWS_TO_INSPECT, Source, name_of, read_cells

_FLAGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "pass", "correct", "wahr", "vrai", "verdadero"), 1),
    **dict.fromkeys(("0", "false", "f", "no", "n", "fail", "incorrect", "wrong", "falsch", "faux", "falso"), 0),
}
ABSENT = ("absent", "abs")
_GAPS = ("", "na", "nan", "n/a", "none", "null", "<na>", "-", *ABSENT)
NOT_A_PRACTICE = "should be study, recall or review. A test is `recall` without feedback, and `review` with it."
_TOTAL = r"(grand |sub)?totals?|summe|gesamt|totaal|totale|итого|всего|合计|合計|总计"
_PERHAPS_A_TOTAL = r"(total|suma?|mean|average|overall)\b.*"
_MOST_SHOWN = 12
_DATE_OR_TIMESTAMP = r".*\d[-/. ]\w+[-/. ,]+\d.*|\d{10,}"


@dataclass(frozen=True)
class Table:
    """Cells under their headers or, after `with_roles`, their roles. The index has each row's place in the source."""

    source: str
    cells: pd.DataFrame
    layout: Layout = field(default_factory=Layout)
    decimal_comma_likely: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)
    """By role, the header in the source."""
    units: Mapping[str, str] = field(default_factory=dict)
    """By role, the unit of time that its header or its declaration names."""
    unused: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The columns that have no role."""

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def find(self, name: str) -> str | None:
        """The header that is `name`, whatever its spelling and unit."""
        alike = (header for header in self.cells if key_of(header) == key_of(str(name)))
        return tidy_header(name) if tidy_header(name) in self else next(map(str, alike), None)

    def with_roles(self, columns: Sequence[Column], usual: Mapping[str, str] | None = None) -> Self:
        """Give each column its role: as the user named it, or as is `usual` in this format, or else by its header."""
        given = {role: "" if name is None else str(name) for role, name in (self.layout.columns or {}).items()}
        found, units = {}, {}
        for role, name in given.items():
            if role not in (roles := [column.role for column in columns]):
                raise refusal("columns", role, f"is not the role of a column here. {suggest(role, roles)}")
            if name and not self.find(name):
                raise refusal(f"columns.{role}", name, f"is not in {self.source}. {suggest(name, self.cells)}")
        taken = {self.find(name) for name in given.values() if name}
        given = {role: name for role, name in (usual or {}).items() if self.find(name) not in {None, *taken}} | given
        taken = {self.find(name) for name in given.values() if name}
        free = [str(header) for header in self.cells if header not in taken]
        for column in columns:
            role, name = column.role, given.get(column.role, "")
            if header := (name and self.find(name)) if role in given else self._choose(column, free):
                found[role], free = header, [other for other in free if other != header]
                if column.unit is not None:
                    units[role] = split_unit(header)[1] or split_unit(tidy_header(name))[1] or column.unit
            elif not column.optional:
                raise self.lacks(role)
        cells = self.cells[list(found.values())].set_axis(list(found), axis=1)
        return replace(self, cells=cells, headers=found, units=units, unused=self.cells[free])

    def with_role(self, old: str, new: str | None, cells: "pd.Series[Any] | None" = None) -> Self:
        """Give a column another role, or none, and perhaps other cells."""
        moved, rest = self.cells[old] if cells is None else cells, self.cells.drop(columns=old)
        if new is None:
            return replace(self, cells=rest, unused=self.unused.assign(**{self.headers[old]: moved}))
        headers, units = ({**by_role, new: by_role[old]} for by_role in (self.headers, self.units))
        return replace(self, cells=rest.assign(**{new: moved}), headers=headers, units=units)

    def _choose(self, column: Column, free: list[str]) -> str | None:
        """The likeliest header. A rival that tells more rows apart is not passed over."""
        first, *rivals = [header for header in column.among(free) if self._holds(header, column.holds)] or [""]
        for rival in rivals if first != column.role else ():
            tied = column.rank(rival) == column.rank(first)
            if tied or (column.identifies and self.cells.groupby(first, observed=True)[rival].nunique().max() > 1):
                problem = f"has both `{first}` and `{rival}`, and either may be the {column.role}"
                join = ", or join them in one column if it takes both" * column.identifies
                raise InputError(f"{self.source} {problem}. Say which {HOW_TO_NAME.format(column.role, first)}{join}.")
        return first

    def _holds(self, header: str, pattern: str) -> bool:
        parts = self.cells[header].iloc[:ROWS_TO_INSPECT], self.cells[header]  # the top is usually enough
        return not pattern or any(part.dropna().astype(str).str.contains(pattern, case=False).any() for part in parts)

    def lacks(self, role: str, context: str = "", fix: str = "") -> InputError:
        headers = list(dict.fromkeys([*self.headers.values(), *self.unused] or self.cells))
        more = f" and {len(headers) - _MOST_SHOWN:,} more" * (len(headers) > _MOST_SHOWN)
        fix = fix or f"Add one named `{role}`, or say which it is {HOW_TO_NAME.format(role, 'NAME')}."
        return InputError(f"{self.source} has the columns {headers[:_MOST_SHOWN]!s:.1000}{more}. {context}{fix}")

    def report_unused(self) -> list[str]:
        if names := [str(header) for header in self.unused]:
            NOTES.warning("%s: columns not used: %.1000s", self.source, repr(names)[1:-1])
        return names

    def with_cells(self, column: str, cells: "pd.Series[Any]") -> Self:
        return replace(self, cells=cells.to_frame(column))

    def refuse(self, column: str, bad: "pd.Series[bool] | Array", problem: str) -> None:
        """Name the first cell of a column for which `bad` holds, if there is one."""
        if bad.any():
            row = int(np.argmax(bad))
            value, header = self.cells[column].iloc[row : row + 1].tolist()[0], self.headers.get(column, column)
            raise InputError(f"{self.source}, row {self.cells.index[row]}: {refusal(header, value, problem)}")

    def texts(self, column: str) -> "pd.Series[str]":
        cells = self.cells[column]
        return cells.astype(str).where(cells.notna(), "")

    def gaps(self, column: str) -> Array:
        """Which cells are empty, or say that they are."""
        return self.says(column, _GAPS) | self.cells[column].isna().to_numpy()

    def says(self, column: str, words: Sequence[str]) -> Array:
        """Which cells are one of these words, in any letter case."""
        if self.cells[column].dtype.kind in "biuf":
            return np.zeros(len(self.cells), np.bool_)
        return np.asarray(self.texts(column).str.lower().isin(words))

    def names(self, column: str, optional: bool = False) -> pd.Categorical:
        """A column of names, as written: `NA` and `007` are names like any other. Each is held once, however long."""
        try:
            codes, found = pd.factorize(self.cells[column], use_na_sentinel=False)
        except TypeError:  # such as lists
            codes, found = pd.factorize(self.texts(column))
        if pd.api.types.is_integer_dtype(whole := found.to_numpy()):
            return pd.Categorical.from_codes(codes, pd.Index(whole))
        texts = found.astype(str).where(found.notna(), "").tolist()
        written = [unicodedata.normalize("NFC", name.strip()) for name in texts]
        merged, names = pd.factorize(np.array(written, object))  # an accent is one letter however it was typed
        if not optional:
            self.refuse(column, (names == "")[merged][codes], "is empty. Fill it in, or remove the row.")
            self._report_near_misses(names)
        return pd.Categorical.from_codes(merged[codes], pd.Index(names))

    def _report_near_misses(self, names: Iterable[str]) -> None:
        """Names that differ only in case, width or a final point may be two words, as Sie and sie are, or a slip."""
        spellings: dict[str, str] = {}
        for name in names:
            if (other := spellings.setdefault(unicodedata.normalize("NFKC", name).lower().rstrip("."), name)) != name:
                NOTES.warning("%s: %.99r and %.99r are two names. If not, spell them alike.", self.source, other, name)
                return

    def numbers(self, column: str, optional: bool = False) -> Array:
        """A column of finite numbers, written with a decimal point or a decimal comma. An optional one may have NaN."""
        cells = self.cells[column]
        if optional and (gaps := self.gaps(column)).any():
            values = np.full(len(cells), np.nan)
            values[~gaps] = self.with_cells(column, cells[~gaps]).numbers(column)
            return values
        if cells.dtype.kind not in "biuf":
            cells = self._with_decimal_points(column, self.texts(column).str.replace("−", "-"))
            try:
                values = np.array(pa.array(cells).cast(pa.float64()))
            except pa.ArrowInvalid:
                values = np.array([_number(cell) for cell in cells])
        else:
            values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        fix = "Correct it, or remove the row." if np.isfinite(values).any() else "Give numbers, or remove the column."
        self.refuse(column, ~np.isfinite(values), f"is not a number. {fix}")
        return values

    def counts(self, column: str) -> Array:
        """A column of whole numbers from 0."""
        values, grouped = self.numbers(column), self.texts(column).str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}")
        self.refuse(column, grouped, "is not a plain count. Write it without a thousands mark or decimals.")
        self.refuse(column, (values < 0) | (values % 1 != 0), "is not a count. Give a whole number.")
        return values

    def in_per_cent(self, column: str) -> bool:
        """Whether its header or its cells say so."""
        return bool(re.search("%|per_?cent|pct", self.headers[column]) or self.texts(column).str.endswith("%").any())

    def shares(self, column: str) -> Array:
        """A column of shares from 0 to 1, which may be written in per cent."""
        texts = self.texts(column)
        marked = texts.str.endswith("%").to_numpy()
        values = (self.with_cells(column, texts.str.rstrip("% \xa0\u202f")) if marked.any() else self).numbers(column)
        if marked.any():
            self.refuse(column, ~marked & (values != 0), "has no % sign, and others have. Write them all alike.")
        if self.in_per_cent(column) or np.mean(values > 1) >= 0.5:
            values = values / 100
        self.refuse(column, (values < 0) | (values > 1), "is not a share. Give all from 0 to 1, or all in per cent.")
        return values

    def flags(self, column: str, hint: str = "") -> Array:
        """A column of yes (1) and no (0), in any of their usual spellings, with −1 for a gap."""
        names = self.names(column, optional=True)
        words = [str(word).lower() for word in names.categories]
        known = _FLAGS | dict.fromkeys(_GAPS, -1)
        meanings = np.array([known.get(re.sub("[.,]0+$", "", word), -2) for word in words])[names.codes]
        self.refuse(column, meanings < -1, f"is neither a pass nor a fail. Write true or false, or 1 or 0.{hint}")
        return np.asarray(meanings)

    def practices(self) -> pd.Categorical:
        codes = pd.Index(PRACTICES).get_indexer(pd.Index(self.texts("practice").str.strip().str.lower()))
        self.refuse("practice", codes < 0, NOT_A_PRACTICE)
        return pd.Categorical.from_codes(codes, pd.Index(np.array(PRACTICES)))

    def words(self, column: str) -> "pd.Series[str]":
        """A column with a list in each cell, as text that parts it by single spaces. A comma within a word stays."""
        texts = self.cells[column].map(lambda cell: " ".join(map(str, np.ravel(cell)))).astype(str).str.strip("[]() ")
        return texts.str.replace(r"\s*[;|]\s*|,?\s+", " ", regex=True)

    def lists(self, column: str) -> list[Array]:
        """A column with numbers in each cell. The rest of the table shows whether a comma parts them or is decimal."""
        texts = self.words(column)
        if (commas := texts.str.contains(",")).any():
            written, others = self.texts(column), self.cells.drop(columns=column).astype(str).stack()
            spaced = written.str.contains(r"\d(?:\s+|\s*[;|]\s*)\d").any()
            parting = written.str.contains(r",\s|\.|,\d+,").any() or others.str.fullmatch(r"\d*\.\d+ ?%?").any()
            decimal = (commas & texts.str.contains(" ")).any() or others.str.fullmatch(r"\d+,\d+ ?%?").any()
            if parting and not spaced:
                texts = texts.str.replace(",", " ")
            elif parting or not (spaced and decimal):
                self.refuse(column, commas, "the comma may mark decimals or part two numbers. Part them by spaces.")
        words = texts.str.split(" ")
        return np.split(self.with_cells(column, words.explode()).numbers(column), np.cumsum(words.map(len))[:-1])

    def unit(self, column: str) -> str:
        """The unit of a column of numbers that are times, or "" if nothing names one."""
        header = self.headers[column]
        if note_of(header) and not split_unit(header)[1] and not re.search("unix|epoch|utc|serial", header):
            raise InputError(f"{self.source}: `{header}` names no unit of time. {suggest(note_of(header), TICKS)}")
        return self.units[column]

    def instants(self, column: str) -> Array:
        """A column of dates, as microseconds since 1970. Its header may name their zone in brackets."""
        zone = note_of(self.headers[column])
        return read_dates(self.cells[column], partial(self.refuse, column), self.layout.date_format, zone)

    def _with_decimal_points(self, column: str, cells: "pd.Series[str]") -> "pd.Series[str]":
        if not (commas := cells.str.contains(",", regex=False)).any():
            if self.decimal_comma_likely and (points := cells[cells.str.contains(".", regex=False)]).size:
                doubtful = cells.isin(points) & bool(points.str.fullmatch(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}").all())
                self.refuse(column, doubtful, "the point may mark decimals or thousands. Write the number without it.")
            return cells
        mixed = cells.str.contains(r"[0-9]\.|\.[0-9]")
        self.refuse(column, mixed & commas, "has a thousands mark. Write the number without it.")
        self.refuse(column, mixed, "has a point, in a column with commas. Use one decimal mark and no thousands marks.")
        grouped = cells.str.fullmatch("[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+")
        if not self.decimal_comma_likely and grouped[commas].all():
            self.refuse(column, grouped, "the comma may mark decimals or thousands. Write the number without it.")
        return cells.str.replace(",", ".")


def _number(text: str) -> float:
    try:
        return float(text.replace("_", "?"))
    except ValueError:
        return np.nan


def read_table(source: Source, columns: Iterable[Column], layout: Layout) -> Table:
    """Read a table in any format. The `columns` that it may have tell its header from a title above it."""
    declared, named = list(columns), {key_of(str(name)) for name in (layout.columns or {}).values() if name}
    known = cache(lambda header: key_of(header) in named or any(one.rank(header) is not None for one in declared))
    name, (cells, separator) = name_of(source), read_cells(source, known, layout.encoding)
    if cells.empty:
        raise InputError(f"{name} has no rows. Add at least one.")
    _refuse_a_total(name, cells)
    kept = {}
    for position, header in enumerate(cells.columns):
        if not header or header.startswith("unnamed:"):  # an index or padding, unless it holds words
            if cells.iloc[:, position].dropna().astype(str).str.fullmatch("[0-9.]*").all():
                continue
            header = f"unnamed:_{position + 1}"
        if header in kept:
            raise InputError(f"{name} has two columns named {header!r}. Rename or remove one.")
        kept[header] = position
    return Table(name, cells.iloc[:, list(kept.values())].set_axis(list(kept), axis=1), layout, separator == ";")


def _refuse_a_total(name: str, cells: pd.DataFrame) -> None:
    """A last row without a date, and with a label that no other row has. A word such as "mean" must fit its numbers."""
    last = [str(cell).strip(" :").lower()[:50] for cell in (*cells.iloc[-1], cells.index[-1])]
    for position, label in enumerate(() if any(re.fullmatch(_DATE_OR_TIMESTAMP, cell) for cell in last) else last):
        if re.fullmatch(_TOTAL, label) or (re.fullmatch(_PERHAPS_A_TOTAL, label) and _ends_in_a_summary(cells)):
            *above, written = map(str, cells.iloc[:, position] if position < cells.shape[1] else cells.index)
            if above and written not in above:
                fix = "Remove the row or, if it is data, move it up."
                raise InputError(f"{name}, row {cells.index[-1]}: {written!r} looks like a row of totals. {fix}")


def _ends_in_a_summary(cells: pd.DataFrame) -> bool:
    if cells.iloc[-4:].astype(str).stack().str.fullmatch(_TOTAL, case=False).any():
        return True
    numbers = cells.astype(str).apply(pd.to_numeric, errors="coerce").astype(float)
    misses = (numbers.iloc[:-1].agg(["sum", "mean", "count"]) - numbers.iloc[-1]).abs().min()
    return not (misses > 0.05 * numbers.iloc[-1].abs()).any()
