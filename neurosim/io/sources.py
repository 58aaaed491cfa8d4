"""From a file, a pipe or a DataFrame to cells under a header. The first bytes say what kind of file it is."""

import csv
import gzip
import io
import logging
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from neurosim.errors import InputError, memory_budget, refusal, require_memory
from neurosim.io.columns import tidy_header

Source: TypeAlias = str | Path | IO[Any] | pd.DataFrame
Known: TypeAlias = Callable[[str], bool]

NOTES = logging.getLogger("neurosim")  # which prints to standard error, unless the program has set up logging
# Those that are guessed, each with the confidence below which the guess is refused. Accented Western words often pass
# for Big5, so it is left out. chardet passes over cp1252 for the runner-up if a few words look Breton or Irish to it:
# cp1254 is there to take that place, since chardet turns it back into cp1252 unless the two read differently.
_ENCODINGS = {
    **dict.fromkeys(("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp932"), 0.0),
    **dict.fromkeys(("cp1251", "koi8-r", "cp866", "euc_jis_2004", "cp949"), 0.025),
    "gb18030": 0.04,
    "cp1254": 1.0,
}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_GROWTH = 20  # at most, from a file's bytes to its table in memory
_SEPARATORS = ";\t,|"
ROWS_TO_INSPECT = 200
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)


def name_of(source: Source) -> str:
    return str(source) if isinstance(source, str | PathLike) and str(source) != "-" else "The table"


def _read_bytes(source: Any) -> bytes:
    """The content of a file or a pipe, unpacked if it is gzip. `-` is standard input."""
    name, most, fix = name_of(source), memory_budget() // _GROWTH, "Give a smaller file, or arrays in an npz file."

    def content(stream: Any) -> bytes:
        pieces, size = [], 0
        while size <= most and (piece := stream.read(2**22)):
            pieces.append(piece.encode() if isinstance(piece, str) else piece)
            size += len(piece)
        require_memory(_GROWTH * size, name, fix)
        return b"".join(pieces)

    try:
        if hasattr(source, "read") or str(source) == "-":
            data = content(source if hasattr(source, "read") else sys.stdin.buffer)
        else:
            require_memory(_GROWTH * Path(source).stat().st_size, name, fix)
            with Path(source).open("rb") as file:
                data = content(file)
        return content(gzip.open(io.BytesIO(data))) if data.startswith(b"\x1f\x8b") else data
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', '') or error}. Check the path.") from None


def _decode(data: bytes, name: str, encoding: str | None) -> str:
    import chardet  # slow to import

    found, fix = encoding, "Save it in UTF-8, or name its `encoding`, such as cp1252, cp1251 or gbk."
    if not encoding:
        lines = io.BytesIO(data)  # chardet weighs only 16 kB, which lines of plain ASCII would fill
        sample = lines.readline() + b"".join(line for line in lines if not line.isascii())
        guess = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(data) + 1, compat_names=False)
        if (found := guess["encoding"]) and guess["confidence"] < _ENCODINGS.get(found, 0):
            raise InputError(f"{name} is in an encoding that cannot be told from its words. {fix}")
    try:
        text = data.decode(found).removeprefix("\ufeff") if found else "\0"
    except LookupError:
        raise refusal("encoding", encoding, "is not an encoding. Give one such as utf-8, cp1251 or gbk.") from None
    except UnicodeError as error:
        raise InputError(f"{name} cannot be read: {error}. {fix}") from None
    if "\0" in text:
        raise InputError(f"{name} is not a text file. Save it as plain text (a table as CSV), in UTF-8.")
    if not encoding and not text.isascii() and "utf" not in str(found):
        NOTES.warning("%s: read as %s. If its words look wrong, save it in UTF-8 or name its `encoding`.", name, found)
    return text


def read_text(path: Path, encoding: str | None = None) -> str:
    return _decode(_read_bytes(path), str(path), encoding)


def read_cells(source: Source, known: Known, encoding: str | None) -> tuple[pd.DataFrame, str]:
    """The cells under tidy headers, indexed by their row in the source, and the separator if it is text.

    `known` says which headers the reader looks for, which tells the header from a title above it.
    """
    name = name_of(source)
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, known), ""
    if not isinstance(source, str | PathLike) and not hasattr(source, "read"):
        raise refusal("table", source, "should be a path or a DataFrame.")
    data = _read_bytes(source)
    if data.startswith((b"PAR1", *_WORKBOOKS)):
        return (_from_parquet if data.startswith(b"PAR1") else _from_workbook)(io.BytesIO(data), name, known), ""
    return _from_text(_decode(data, name, encoding).encode(errors="replace"), name, known)


def _from_frame(frame: pd.DataFrame, known: Known) -> pd.DataFrame:
    levels = [level for level in frame.index.names if level and level not in frame and known(tidy_header(level))]
    frame = frame.reset_index(levels) if levels else frame
    frame = frame if frame.index.is_unique else frame.reset_index(drop=True)
    return frame.set_axis([tidy_header(name) for name in frame.columns], axis=1)


def _from_parquet(file: io.BytesIO, name: str, known: Known) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        stored = parquet.ParquetFile(file, pre_buffer=False)
        require_memory(_GROWTH * stored.metadata.num_rows * stored.metadata.num_columns, name, "Give a smaller file.")
        table = stored.read(use_threads=False)  # a thread that still holds the file as Python exits would abort it
        table.validate(full=True)  # damaged text would fail only when it is used
        return _from_frame(table.to_pandas(), known)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:  # pandas' own metadata, too
        raise InputError(f"{name} cannot be read as Parquet: {error}. Write it again.") from None


def _from_workbook(file: io.BytesIO, name: str, known: Known) -> pd.DataFrame:
    from python_calamine import CalamineError

    try:
        sheets = dict(_sheets(file))
    except (CalamineError, OSError, ValueError) as error:
        raise InputError(f"{name} is not a text file, nor a workbook ({error}). Save it as CSV or xlsx.") from None
    tops = {title: rows[:ROWS_TO_INSPECT] for title, (rows, _) in sheets.items()}
    found = {title: best for title, top in tops.items() if (best := max(_headers(top, known), default=None))}
    if not found:
        raise _no_header(name)
    title, *others = (title for title, best in found.items() if best[0] == max(found.values())[0])
    if others:
        fix = "Save the one to read as a file of its own."
        raise InputError(f"{name} has tables on several sheets: {[title, *others]}. {fix}")
    (_, _, above, headers), (rows, merged) = found[title], sheets[title]
    cells = _filled_rows(pd.DataFrame(rows[1 - above :]), 2 - above)
    values, numbers = cells.to_numpy(object, copy=True), cells.index.to_numpy() - 1
    for (top, left), (bottom, _) in merged:  # a cell that is merged down several rows holds for each
        first, end = numbers.searchsorted([top, bottom + 1])
        if first < end and numbers[first] == top and left < len(headers):
            values[first:end, left] = values[first, left]
    return pd.DataFrame(values, cells.index, headers, dtype=str)


def _sheets(file: io.BytesIO) -> Iterator[tuple[str, tuple[list[list[str]], list[Any]]]]:
    """By its title, each sheet's rows as text, and the corners of its merged cells."""
    from python_calamine import MergedCellsNotSupported, SheetTypeEnum, load_workbook

    book = load_workbook(file)
    for title in (about.name for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet):
        try:
            merged = (sheet := book.get_sheet_by_name(title, load_merged_cells=True)).merged_cell_ranges
        except MergedCellsNotSupported:  # in an ods file
            sheet, merged = book.get_sheet_by_name(title, load_merged_cells=False), []
        yield title, ([list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)], merged)


def _as_text(cell: object) -> str:
    if type(cell) is date:
        return f"{cell} 00:00:00"  # as in the other cells of its column, which may have an hour
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _from_text(data: bytes, name: str, known: Known) -> tuple[pd.DataFrame, str]:
    top, found = list(islice(io.TextIOWrapper(io.BytesIO(data), "utf-8"), ROWS_TO_INSPECT)), []
    for separator in _SEPARATORS:
        try:
            rows = list(csv.reader(top, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            continue
        found += [(header, separator) for header in _headers(rows, known)]
    if not found:
        raise _no_header(name)
    (_, _, above, headers), separator = max(found, key=lambda pair: (*pair[0][:3], len(pair[0][3])))
    try:
        cells = _split(data, separator, 1 - above, len(headers))
    except pd.errors.ParserError as error:
        problem = "a quotation mark that is not closed" if "EOF" in str(error) else "a row that does not fit its header"
        raise InputError(f"{name} has {problem}: {str(error).strip()}") from None
    cells = _filled_rows(cells, 2 - above)
    if (overlong := (cells.iloc[:, len(headers) :] != "").any(axis=1)).any():
        raise InputError(f"{name}, row {overlong.idxmax()}: it has more cells than the header. Remove the extra one.")
    cells = cells.iloc[:, : len(headers)]
    if b'"' in data:
        _refuse_swallowed_rows(cells, name, separator)
    return cells.set_axis(headers, axis=1), separator * (len(headers) > 1)


def _split(data: bytes, separator: str, skipped: int, width: int) -> pd.DataFrame:
    """Arrow's parser is several times as fast, but takes neither ragged rows nor a space before a quotation mark."""
    names = [str(number) for number in range(width + 1)]
    if b'"' not in data:
        with suppress(pa.ArrowInvalid):
            return pd.DataFrame(arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(skip_rows=skipped, column_names=names[:-1], use_threads=False),
                arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            ).to_pandas())  # fmt: skip
    cells = pd.read_csv(
        io.BytesIO(data), sep=separator, header=None, skiprows=skipped, dtype=str, na_filter=False,
        skip_blank_lines=False, skipinitialspace=True, names=names,
    )  # fmt: skip
    # If the first row has more cells than there are names, pandas makes an index of its first ones.
    return cells if isinstance(cells.index, pd.RangeIndex) else cells.reset_index()


def _refuse_swallowed_rows(cells: pd.DataFrame, name: str, separator: str) -> None:
    """Two stray quotation marks make one cell of all the rows between them."""
    mark = re.escape(separator)
    for _, column in cells.items():
        lines = column[column.str.contains("[\n\r]")]
        rows = lines.str.contains(rf"(?:^|[{mark}\n\r])\d[^{mark}\n\r]*[{mark}\n\r]")
        if (rows := rows & (lines.str.count(mark) >= cells.shape[1] - 1)).any():
            problem = "a quotation mark opens a cell that runs on over the next rows. Remove the mark, or close it."
            raise InputError(f"{name}, row {rows.idxmax()}: {problem}")


def _filled_rows(cells: pd.DataFrame, first_row: int) -> pd.DataFrame:
    cells = cells.fillna("").apply(lambda column: column.astype(str).str.strip()).set_axis(cells.index + first_row)
    return pd.DataFrame(cells[(cells != "").any(axis=1)])


def _headers(rows: list[list[str]], known: Known) -> Iterator[tuple[int, int, int, list[str]]]:
    """Rows that may be the header, as (known names, width, −row number, headers), so that `max` picks the best."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = np.sort([count for count in filled if count] or [0])[sum(map(bool, filled)) // 2]
    seen = False  # once a full row was seen, a later header must be all words, and have a known name
    for number, row in enumerate(rows):
        if not any(filled[number + 1 :]) or (filled[number] < usual and not len(row) >= usual == filled[number] + 1):
            continue
        words = [tidy_header(cell[:200]) for cell in row if cell.strip() and not _NUMBER.fullmatch(cell.strip())]
        matches = sum(map(known, words)) if len(words) == filled[number] or not seen else 0
        spans = filled[number] >= usual or not row[0]  # pandas and R write their index under an empty name
        if matches or (words and spans and not seen):
            yield matches, usual, -number, [tidy_header(cell) for cell in row]
        seen |= spans


def _no_header(name: str) -> InputError:
    return InputError(f"{name} has no header that names its columns, with rows below it. Add one as the first row.")
