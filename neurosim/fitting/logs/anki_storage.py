"""How Anki stores a collection: SQLite, perhaps packed in an export, with protocol buffers in some cells."""

import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError

# Newest first: beside the real collection, an export has a stub under the oldest name, for old versions of Anki.
_COLLECTIONS = ("collection.anki21b", "collection.anki21", "collection.anki2")
_COLUMNS_OF = "select c.name from sqlite_master t, pragma_table_info(t.name) c where t.name = ? and t.type = 'table'"
_LARGEST_COLLECTION = 4 * 2**30


@contextmanager
def opened(path: Path) -> Iterator[Callable[[], sqlite3.Connection]]:
    """Makes read-only connections to a collection or an export. What goes wrong in reading it is bad input."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as to_close:
        with path.open("rb") as file:
            database = _unpack(path, Path(folder, "collection")) if file.read(2) == b"PK" else path
        # Even read-only, SQLite leaves files beside a database in WAL mode, unless it is told that nothing changes.
        in_use = any(Path(f"{database}-{suffix}").exists() for suffix in ("wal", "journal"))
        address = f"{database.resolve().as_uri()}?mode=ro{'' if in_use else '&immutable=1'}"

        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(address, uri=True, timeout=0.2, check_same_thread=False)
            to_close.callback(connection.close)
            connection.text_factory = methodcaller("decode", "utf-8", "replace")
            connection.create_collation("unicase", lambda a, b: (a > b) - (a < b))  # its tables of names need one
            return connection

        try:
            yield connect
        except InputError:
            raise
        except (sqlite3.Error, ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            fix = "Close Anki, or give an export." if "locked" in str(error) else "Export it from Anki again."
            raise InputError(f"{path} cannot be read: {error}. {fix}") from error


def _unpack(path: Path, target: Path) -> Path:
    try:
        with zipfile.ZipFile(path) as archive:
            name = next((name for name in _COLLECTIONS if name in archive.namelist()), None)
            if name is None:
                raise InputError(f"{path} holds no Anki collection. Give a .colpkg or .apkg export, or save it as CSV.")
            with archive.open(name) as packed, target.open("wb") as copy:
                stream = pa.CompressedInputStream(packed, "zstd") if name.endswith("b") else packed
                while chunk := stream.read(2**20):
                    copy.write(chunk)
                    if copy.tell() > _LARGEST_COLLECTION:
                        raise InputError(f"{path} holds a collection of over 4 GB. Export a single deck.")
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be unpacked: {error}. Export it from Anki again.") from None
    return target


def columns_of(connection: sqlite3.Connection, table: str) -> set[str]:
    return {name.lower() for (name,) in connection.execute(_COLUMNS_OF, [table])}


def select(connection: sqlite3.Connection, table: str, names: str) -> list[Any]:
    """A table that is missing has no rows, and such a column has None: people strip collections before sharing them."""
    present = columns_of(connection, table)
    listed = ", ".join(name if name.lower() in present else "null" for name in names.split())
    return connection.execute(f"select {listed} from {table}").fetchall() if present else []


def numbers(connection: sqlite3.Connection, rows: str, columns: dict[str, str]) -> pd.DataFrame:
    """Each column is an expression of the `rows`, and comes as one text: that is twice as quick as cell by cell."""
    joined = ", ".join(f"group_concat(ifnull({expression}, 'nan'))" for expression in columns.values())
    values = map(_parsed, connection.execute(f"select {joined} from {rows}").fetchone())
    return pd.DataFrame(dict(zip(columns, values, strict=True)), copy=False)


def _parsed(text: str | None) -> Array:
    """Arrow does not hold up the other threads, as NumPy's parser does."""
    words = pc.split_pattern(pa.array([text], pa.large_string()), ",").flatten()
    return np.array(words.cast(pa.float64() if text and ("." in text or "n" in text) else pa.int64()))


def message(blob: bytes | None) -> dict[int, Any]:
    """The fields of a protocol buffer, by number. Integers are decoded, and all else is left as bytes."""
    data, place, found = blob or b"", 0, dict[int, Any]()

    def varint() -> int:
        nonlocal place
        end = next((at for at in range(place, place + 10) if data[at] < 128), len(data)) + 1
        value, place = sum((byte & 127) << 7 * k for k, byte in enumerate(data[place:end][:10])), end
        return value

    while place < len(data):
        number, wire_type = divmod(varint(), 8)
        if wire_type:
            size = varint() if wire_type == 2 else {1: 8, 5: 4}[wire_type]
            found[number], place = data[place : place + size], place + size
        else:
            found[number] = varint()
    return found
