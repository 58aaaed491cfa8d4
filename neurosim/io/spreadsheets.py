"""Tables as CSV. Arrow writes the numbers, which is several times as quick as `DataFrame.to_csv`."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_ROWS_AT_ONCE = 2**16
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


def csv_pieces(table: pd.DataFrame) -> Iterator[str]:
    """The text in pieces, with an apostrophe before any cell that a spreadsheet would take for a formula."""
    yield ",".join(map(_cell, table.columns)) + "\n"
    for first in range(0, len(table), _ROWS_AT_ONCE):
        columns = [_cells(column) for _, column in table.iloc[first : first + _ROWS_AT_ONCE].items()]
        yield "\n".join(pc.binary_join_element_wise(*columns, ",", null_handling="replace").to_pylist()) + "\n"


def _cells(column: "pd.Series[Any]") -> pa.Array:
    if column.dtype.kind in "iu":
        return pa.array(column).cast(pa.string())
    if column.dtype.kind == "f":
        texts = pa.array(column).cast(pa.string())
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))  # "2" would be read back as an integer
        return pc.if_else(whole, pc.binary_join_element_wise(texts, "0", "."), texts)
    codes, distinct = pd.factorize(column)
    return pa.array(list(map(_cell, distinct)), pa.string()).take(pa.array(codes, mask=codes < 0))


def _cell(value: object) -> str:
    text = f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else str(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
