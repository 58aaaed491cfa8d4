"""The one reader of the tables that users bring: CSV files as spreadsheets and people save them, or DataFrames."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal, require_memory

_SEPARATORS = ";\t,|"
_ROWS_TO_INSPECT = 200
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_YEAR_LAST = r"^(\d{1,2})([./-]) ?(\d{1,2})[./-] ?(\d{4}|\d\d)(?:,?([ T].*))?$"
_FLAGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "pass", "correct", "wahr", "vrai", "verdadero"), 1),
    **dict.fromkeys(("0", "false", "f", "no", "n", "fail", "incorrect", "wrong", "falsch", "faux", "falso"), 0),
}


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252."""
    try:
        if "\0" in str(path):
            raise OSError(0, "it has a null character")
        require_memory(20 * path.stat().st_size, str(path), "Give a smaller file, or arrays in an npz file.")
        readings = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    # Valid UTF-8 is hardly ever an accident, but the library may find its reading as Windows-1252 more like language.
    decoded = next((reading for reading in readings if reading.encoding == "utf_8"), readings.best())
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path} is not a text file. Save it as plain text (a table as CSV), in UTF-8.")
    return str(decoded)


def find_column(columns: Iterable[str], *names: str) -> str | None:
    """The first of `names` that is there, whatever its spaces and signs, and with any unit in brackets after it."""
    bare = {re.sub(r"[(\[].*|[\W_]", "", column): column for column in reversed(list(columns))}
    return next((bare[key] for name in names if (key := name.replace("_", "")) in bare), None)


@dataclass(frozen=True)
class Table:
    """Cells under tidy column names. The index says where each row stands in the source, for messages."""

    source: str
    """Empty for a lone value, which has no row to name."""
    cells: pd.DataFrame
    decimal_comma_likely: bool = False

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, *names: str) -> str | None:
        return find_column(self.columns, *names)

    def require(self, *names: str) -> str:
        """The column that goes by one of `names`."""
        if (column := self.find(*names)) is None:
            raise InputError(f"{self.source} has the columns {self.columns}. Add one named `{names[0]}`.")
        return column

    def with_cells(self, column: str, cells: "pd.Series[Any]") -> "Table":
        return Table(self.source, cells.to_frame(column), self.decimal_comma_likely)

    def refuse(self, column: str, bad: "pd.Series[bool] | Array", problem: str) -> None:
        """Name the first cell of a column for which `bad` holds, if there is one."""
        if bad.any():
            row = int(np.argmax(bad))
            value = self.cells[column].iloc[row : row + 1].tolist()[0]
            place = f"{self.source}, row {self.cells.index[row]}: " if self.source else ""
            raise InputError(f"{place}{refusal(column, value, problem)}")

    def names(self, column: str) -> Array:
        """A column of names, exactly as written: `NA` and `007` are names like any other."""
        cells = self.cells[column]
        self.refuse(column, cells.isna() | (cells == ""), "is empty. Fill it in, or remove the row.")
        return cells.to_numpy() if pd.api.types.is_integer_dtype(cells) else cells.to_numpy(dtype=str)

    def numbers(self, column: str) -> Array:
        """A column of finite numbers, written with a decimal point or a decimal comma."""
        cells = self.cells[column]
        if not pd.api.types.is_numeric_dtype(cells) or pd.api.types.is_complex_dtype(cells):
            cells = self._with_decimal_points(column, cells.astype(str).str.replace("−", "-"))
        try:
            values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        except ValueError:
            values = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
        fix = "Correct it, or remove the row." if np.isfinite(values).any() else "Give numbers, or remove the column."
        self.refuse(column, ~np.isfinite(values), f"is not a number. {fix}")
        return values

    def counts(self, column: str) -> Array:
        """A column of whole numbers from 0."""
        values, grouped = self.numbers(column), self.cells[column].astype(str).str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}")
        self.refuse(column, grouped, "is not a plain count. Write it without a thousands mark or decimals.")
        self.refuse(column, (values < 0) | (values % 1 != 0), "is not a count. Give a whole number.")
        return values

    def shares(self, column: str) -> Array:
        """A column of shares from 0 to 1, which may be written in per cent."""
        texts = self.cells[column].astype(str)
        marked = texts.str.endswith("%").to_numpy()
        values = (self.with_cells(column, texts.str.rstrip("% \xa0\u202f")) if marked.any() else self).numbers(column)
        if marked.any():
            self.refuse(column, ~marked & (values != 0), "has no % sign, and others have. Write them all alike.")
        if marked.any() or re.search("%|per_?cent|pct", column) or np.mean(values > 1) >= 0.5:
            values = values / 100
        self.refuse(column, (values < 0) | (values > 1), "is not a share. Give all from 0 to 1, or all in per cent.")
        return values

    def flags(self, column: str) -> Array:
        """A column of yes and no, in any of their usual spellings."""
        codes, words = pd.factorize(self.cells[column], use_na_sentinel=False)
        meanings = np.array([_FLAGS.get(re.sub("[.,]0+$", "", str(word).strip().lower()), -1) for word in words])[codes]
        self.refuse(column, meanings < 0, "is neither a pass nor a fail. Write true or false, or 1 or 0.")
        return np.asarray(meanings > 0)

    def lists(self, column: str) -> list[Array]:
        """A column with one or more numbers in each cell, parted by spaces, semicolons or commas."""
        texts = self.cells[column].map(lambda cell: " ".join(map(str, np.ravel(cell)))).str.strip("[]() ")
        texts = texts.str.replace(r"\s*[;|]\s*|,?\s+", " ", regex=True)
        if (commas := texts.str.contains(",")).any() and not texts.str.contains(" ").any():
            points = self.cells.astype(str).apply(lambda cells: cells.str.fullmatch(r"[\d,]*\d\.[\d.,]+%?"))
            if not (points.to_numpy().any() or texts.str.count(",").max() > 1):
                self.refuse(column, commas, "the comma may mark decimals or part two numbers. Part them by spaces.")
            texts = texts.str.replace(",", " ")
        words = texts.str.split(" ")
        return np.split(self.with_cells(column, words.explode()).numbers(column), np.cumsum(words.map(len))[:-1])

    def holds_numbers(self, column: str) -> bool:
        """Whether most of a column is numbers, as against dates or words."""
        cells = self.cells[column].iloc[:_ROWS_TO_INSPECT]
        return bool(cells.astype(str).str.fullmatch(r"[-+−]?\d*[.,]?\d+(?:[eE][-+]?\d+)?").mean() > 0.5)

    def instants(self, column: str) -> Array:
        """A column of dates, as microseconds since 1970. A time without a zone is taken as UTC."""
        cells = self.cells[column]
        if not pd.api.types.is_datetime64_any_dtype(cells):
            texts = self._with_year_first(column, cells.astype(str).fillna(""))
            dated = texts.str.contains(r"\d{4}") & ~texts.str.fullmatch(r"\d{1,7}")  # else today's would be filled in
            cells = pd.to_datetime(texts.where(dated), format="ISO8601", utc=True, errors="coerce")
            if (others := cells.isna() & dated).any():
                cells = cells.mask(others, pd.to_datetime(texts[others], format="mixed", utc=True, errors="coerce"))
        self.refuse(column, cells.isna(), "is not a date. Write it like 2024-03-30 or 2024-03-30T10:00+01:00.")
        return np.asarray(pd.to_datetime(cells, utc=True).dt.as_unit("us").astype(np.int64))

    def _with_year_first(self, column: str, texts: "pd.Series[str]") -> "pd.Series[str]":
        """Whether the day or the month comes first is settled for the column as a whole."""
        if not (short := texts.str.match(_YEAR_LAST)).any():
            return texts
        parts = texts[short].str.extract(_YEAR_LAST)
        first, second = (parts[place].astype(int).reindex(texts.index, fill_value=0) for place in (0, 2))
        day_first, month_first = first > 12, second > 12
        if day_first.any():
            self.refuse(column, month_first, "has the month first, and other rows the day. Write dates as 2024-03-30.")
        elif not month_first.any() and (parts[1] != ".").any():
            problem = "may have the day or the month first: they cannot be told apart. Write dates as 2024-03-30."
            self.refuse(column, first != second, problem)
        day, month = (parts[2], parts[0]) if month_first.any() else (parts[0], parts[2])
        year = parts[3].str.pad(3, fillchar="0").str.pad(4, fillchar="2")
        return texts.mask(short, year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4].fillna(""))

    def _with_decimal_points(self, column: str, cells: "pd.Series[str]") -> "pd.Series[str]":
        commas = cells.str.contains(r"\d,\d|^[-+]?,\d")
        if not commas.any():
            return cells
        mixed = cells.str.contains(".", regex=False)
        self.refuse(column, mixed & commas, "has a thousands mark. Write the number without it.")
        self.refuse(column, mixed, "has a point, in a column with commas. Use one decimal mark and no thousands marks.")
        grouped = cells.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
        if not self.decimal_comma_likely and grouped[commas].all():
            self.refuse(column, grouped, "the comma may mark decimals or thousands. Write the number without it.")
        return cells.str.replace(",", ".")


def read_table(source: str | Path | pd.DataFrame, is_header: Callable[[list[str]], bool] = bool) -> Table:
    """Read a table. Its header is the first row that spans it, has a word in it, and satisfies `is_header`.

    If none satisfies that, the first is taken all the same, so that the caller can say which columns it lacks.
    """
    if isinstance(source, pd.DataFrame):
        cells = source if source.index.is_unique else source.reset_index(drop=True)
        return Table("The table", _tidy("The table", cells, [_tidy_name(name) for name in source.columns]))
    text = unicodedata.normalize("NFC", read_text(Path(source)))  # an accent is one name however it was typed
    top = list(islice(io.StringIO(text, newline=None), _ROWS_TO_INSPECT))
    for wanted in (is_header, bool):
        if found := [header for separator in _SEPARATORS for header in _headers(top, separator, wanted)]:
            break
    else:
        raise InputError(
            f"{source} has no header that names its columns, with rows below it. Add one as the first row."
        )
    names, row, separator = max(found, key=lambda header: len(header[0]))
    try:
        cells = pd.read_csv(
            io.StringIO(text), sep=separator, header=None, skiprows=row + 1, dtype=str, na_filter=False,
            skip_blank_lines=False, skipinitialspace=True, names=range(len(names) + 1), index_col=False,
        )  # fmt: skip
    except pd.errors.ParserError as error:
        raise InputError(f"{source} has a row that does not fit its header: {str(error).strip()}") from None
    cells.index += row + 2
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells = cells[(cells != "").any(axis=1)]
    if (overlong := cells[len(names)] != "").any():
        raise InputError(f"{source}, row {overlong.idxmax()}: it has more cells than the header. Remove the extra one.")
    return Table(str(source), _tidy(str(source), cells, [*names, ""]), decimal_comma_likely=separator == ";")


def _headers(
    lines: list[str], separator: str, is_header: Callable[[list[str]], bool]
) -> Iterator[tuple[list[str], int, str]]:
    """The header, if there is one when the lines are split at `separator`: its names, its row and the separator."""
    try:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [[_tidy_name(cell) for cell in row] for row in reader]
    except csv.Error:
        return
    filled = [sum(map(bool, row)) for row in rows]
    usual = np.sort([count for count in filled if count] or [0])[sum(map(bool, filled)) // 2]
    for number, row in enumerate(rows):
        # pandas and R write their index under an empty name.
        spans = filled[number] >= usual or (len(row) == usual == filled[number] + 1 and not row[0])
        if spans and any(cell and not _NUMBER.fullmatch(cell) for cell in row) and is_header(row):
            if any(filled[number + 1 :]):
                yield row, number, separator
            return
        if spans and any(map(_NUMBER.fullmatch, row)):
            return


def _tidy_name(name: object) -> str:
    return re.sub(r"[\s-]+(?=\D)", "_", str(name).lstrip("#").strip().lower())  # numpy.savetxt adds the #


def _tidy(source: str, cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The named columns. An unnamed one is an index or padding."""
    kept = [position for position, name in enumerate(names) if name and not name.startswith("unnamed:")]
    cells = cells.iloc[:, kept].set_axis([names[position] for position in kept], axis=1)
    if cells.columns.has_duplicates:
        twice = cells.columns[cells.columns.duplicated()][0]
        raise InputError(f"{source} has two columns named {twice!r}. Rename or remove one.")
    if cells.empty:
        raise InputError(f"{source} has no rows. Add at least one.")
    return cells
