"""Anki's table of reviews, `revlog`: in a collection or an export, and which of its rows count.

The formats are those of ankitects/anki: `rslib/src/import_export/package/meta.rs` for exports, `rslib/src/revlog` for
the rows, and `reviews_for_fsrs` for the rows that count. `cards` and `notes` are as in
`rslib/src/storage/schema11.sql`.
"""

import sqlite3
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError
from neurosim.io.tables import Table

_LEARNING, _FILTERED, _MANUAL = 0, 3, 4
_SUSPENDED = -1  # a card's queue; the lower ones are buried, which lasts a day
_COLUMNS = ("id", "cid", "ease", "factor", "type")
# Newest first: beside the real collection, an export has a stub under the oldest name, for old versions of Anki.
_COLLECTIONS = ("collection.anki21b", "collection.anki21", "collection.anki2")
_COLUMNS_OF = "select c.name from sqlite_master t, pragma_table_info(t.name) c where t.name = ? and t.type = 'table'"
_LARGEST_COLLECTION = 4 * 2**30


def read_revlog(path: Path) -> Table | None:
    """The table of a collection or an export, or None if the file is neither."""
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError:
        return None
    if start.startswith(b"PK\x03\x04"):
        with tempfile.TemporaryDirectory() as folder:
            return _query(_unpack(path, Path(folder, "collection")), path)
    return _query(path, path) if start == b"SQLite format 3\0" else None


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


def _query(database: Path, source: Path) -> Table:
    # Even a read-only connection leaves files beside a database in WAL mode, unless it is told that nothing changes.
    in_use = any(Path(f"{database}-{suffix}").exists() for suffix in ("wal", "journal"))
    address = f"{database.resolve().as_uri()}?mode=ro{'' if in_use else '&immutable=1'}"
    try:
        with closing(sqlite3.connect(address, uri=True, timeout=0.2)) as connection:
            if not _columns(connection, "revlog"):
                raise InputError(f"{source} has no table `revlog`. Give Anki's collection.anki2, or an export.")
            # One text for each column: a Python object for each cell would take over twice as long.
            joined = ", ".join(f"group_concat(ifnull({name}, ''))" for name in _COLUMNS)
            texts = connection.execute(f"select {joined} from revlog").fetchone()
            cards = _cards(connection)
        columns = (pc.split_pattern(pa.array([text], pa.string()), ",").flatten().cast(pa.float64()) for text in texts)
        cells = pa.table(dict(zip(_COLUMNS, columns, strict=True))).to_pandas().astype(np.int64)
    except (sqlite3.Error, pd.errors.DatabaseError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        fix = "Close Anki, or give an export." if "locked" in str(error) else "Export it from Anki again."
        raise InputError(f"{source} cannot be read: {error}. {fix}") from None
    if cells.empty:
        raise InputError(f'{source} has no reviews. Export it again, with "Include scheduling information" ticked.')
    if not cards.empty:  # a collection that was stripped to its reviews does not say which cards are left
        card, ids = pd.factorize(cells["cid"])
        cards = cards.reindex(ids).fillna({"status": "deleted", "text": ""}).astype("category")
        cells = cells.join(cards.take(card).reset_index(drop=True))
    return Table(str(source), cells.sort_values("id", kind="stable").set_axis(cells.index + 1))


def _columns(connection: sqlite3.Connection, table: str) -> set[str]:
    return {name for (name,) in connection.execute(_COLUMNS_OF, [table])}


def _cards(connection: sqlite3.Connection) -> pd.DataFrame:
    """By id: each card's `status`, and as its `text` the sort field of its note."""
    if not _columns(connection, "cards") >= {"id", "nid", "queue"}:
        return pd.DataFrame()
    columns = f"id, case queue when {_SUSPENDED} then 'suspended' else 'active' end as status"
    if _columns(connection, "notes") >= {"id", "sfld"}:
        columns += ", (select cast(sfld as text) from notes where notes.id = nid) as text"
    connection.text_factory = lambda text: text.decode(errors="replace")
    return pd.read_sql(f"select {columns} from cards group by id", connection, index_col="id")


def rows_to_drop(card: Array, rated: Array, kind: Array, factor: Array) -> dict[str, Array]:
    """For rows in the order of card and time: which are not to count, by the first reason that applies."""
    previews = (kind == _FILTERED) & (factor == 0)
    resets, counted = (kind == _MANUAL) & (factor == 0), rated & ~previews
    # A card's learning starts with a learning step that does not follow another. Old versions logged no resets.
    marks = np.flatnonzero(counted | resets)
    learning = (kind[marks] == _LEARNING) & rated[marks]
    follows = np.append(False, learning[:-1] & (np.diff(card[marks]) == 0))
    last_start, last_reset = np.full((2, card.max() + 1), -1)
    np.maximum.at(last_start, card[marks[learning & ~follows]], marks[learning & ~follows])
    np.maximum.at(last_reset, card[resets], np.flatnonzero(resets))
    return {
        "previewed in a filtered deck": previews,
        "before the card was reset": np.arange(len(card)) < np.maximum(last_start, last_reset)[card],
        "of a card with no start of learning": (last_start <= last_reset)[card],
    }
