"""Anki's table of reviews, `revlog`: in a collection or an export, and which of its rows count."""

import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError
from neurosim.fitting.logs.anki_collection import Collection, columns_of, numbers, read_collection
from neurosim.fitting.logs.anki_texts import card_fronts, card_texts, numbered
from neurosim.io.tables import Table

LEARNING, _RELEARNING, _FILTERED, _MANUAL = 0, 2, 3, 4
_ENDS = "select (select min(rowid) from revlog), (select max(rowid) from revlog)"  # apart, neither scans the table
_SLICES = 8
# Newest first: beside the real collection, an export has a stub under the oldest name, for old versions of Anki.
_COLLECTIONS = ("collection.anki21b", "collection.anki21", "collection.anki2")
_LARGEST_COLLECTION = 4 * 2**30


def holds_anki(path: Path) -> bool:
    """A pipe can be read only once, so it is not looked into. Workbooks are zip files too."""
    with suppress(OSError):
        if path.is_file() and path.suffix.lower() not in (".xlsx", ".xlsm", ".xlsb", ".ods"):
            with path.open("rb") as file:
                return file.read(16).startswith((b"PK\x03\x04", b"SQLite format 3\0"))
    return False


@contextmanager
def _opened(path: Path) -> Iterator[Callable[[], sqlite3.Connection]]:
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


@dataclass(frozen=True)
class Revlog(Table):
    collection: Collection | None = None
    """None if the file was stripped of its cards."""
    card_texts: "Future[pd.Series[str]] | None" = None

    def about(self, ids: "pd.Index[Any]") -> pd.DataFrame:
        """The `status` of these cards and, where the collection has those, their `deck` and `text`."""
        assert self.collection
        cards = self.collection.cards[["status", "state", "deck"]].reindex(ids)
        # Old versions logged no resets, so there a card can be new and yet have reviews.
        status = cards["status"].mask((cards["state"] == "new") & (cards["status"] == "active"), "reset")
        about = status.fillna("deleted").to_frame()
        if self.collection.decks:
            about["deck"] = cards["deck"].fillna("")
        if self.card_texts:
            about["text"] = numbered(self.card_texts.result().reindex(ids, fill_value=""))
        return about.reset_index(drop=True)


def read_revlog(path: Path) -> Revlog:
    """The table of a collection or an export. SQLite and Arrow work beside Python, so threads share the reading."""
    with _opened(path) as connect, ThreadPoolExecutor(2) as threads:
        if not columns_of(connection := connect(), "revlog"):
            raise InputError(f"{path} has no table `revlog`. Give Anki's collection.anki2, or an export.")
        first, last = connection.execute(_ENDS).fetchone()
        if first is None:
            raise InputError(f'{path} has no reviews. Export it again, with "Include scheduling information" ticked.')
        cards, step = threads.submit(_cards_and_fronts, connection), (last - first) // _SLICES + 1
        slices = threads.map(lambda start: _reviews(connect(), start, start + step - 1), range(first, last + 1, step))
        count = threads.submit(lambda: connect().execute("select count(*) from revlog").fetchone()[0])
        cells = pd.concat(slices, ignore_index=True)
        collection, fronts = cards.result()
        if not 0 < len(cells) == count.result():
            raise sqlite3.DatabaseError("its table of reviews is damaged")
    beside = ThreadPoolExecutor(1)  # takes out the markup while the reviews are put in order
    texts = None if fronts is None else beside.submit(card_texts, fronts, collection.cards["template"])
    beside.shutdown(wait=False)
    if collection.scheduler == 1:  # a learning step had no Hard, so its second and third buttons were Good and Easy
        cells["ease"] += cells["type"].isin([LEARNING, _RELEARNING]) & cells["ease"].isin([2, 3])
    cells = cells if cells["id"].is_monotonic_increasing else cells.sort_values("id", kind="stable")
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    return Revlog(str(path), cells, collection=None if collection.cards.empty else collection, card_texts=texts)


def _reviews(connection: sqlite3.Connection, first: int, last: int) -> pd.DataFrame:
    names = ["id", "cid", "ease", "factor", "type", *sorted(columns_of(connection, "revlog") & {"time", "lastivl"})]
    with closing(connection):
        return numbers(connection, f"revlog where rowid between {first} and {last}", {name: name for name in names})


def _cards_and_fronts(connection: sqlite3.Connection) -> tuple[Collection, "pd.Series[str] | None"]:
    collection = read_collection(connection)
    return collection, card_fronts(connection, collection.cards) if columns_of(connection, "notes") else None


def rows_to_drop(card: Array, rated: Array, kind: Array, factor: Array) -> dict[str, Array]:
    """For rows in the order of card and time: which are not to count, by the first reason that applies."""
    previews = (kind == _FILTERED) & (factor == 0)
    resets, counted = (kind == _MANUAL) & (factor == 0), rated & ~previews
    # A card's learning starts with a learning step that does not follow another. Old versions logged no resets.
    marks = np.flatnonzero(counted | resets)
    learning = (kind[marks] == LEARNING) & rated[marks]
    follows = np.append(False, learning[:-1] & (np.diff(card[marks]) == 0))
    last_start, last_reset = np.full((2, card.max() + 1), -1)
    np.maximum.at(last_start, card[marks[learning & ~follows]], marks[learning & ~follows])
    np.maximum.at(last_reset, card[resets], np.flatnonzero(resets))
    return {
        "previewed in a filtered deck": previews,
        "before the card was reset": np.arange(len(card)) < np.maximum(last_start, last_reset)[card],
    }
