"""Anki's table of reviews, `revlog`: in a collection or an export, and which of its rows count."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError
from neurosim.fitting.logs.anki_collection import Collection, read_collection
from neurosim.fitting.logs.anki_storage import columns_of, opened
from neurosim.fitting.logs.anki_texts import card_texts, numbered
from neurosim.io.tables import Table

LEARNING, _RELEARNING, _FILTERED, _MANUAL = 0, 2, 3, 4


def holds_anki(path: Path) -> bool:
    """A pipe can be read only once, so it is not looked into. Workbooks are zip files too."""
    with suppress(OSError):
        if path.is_file() and path.suffix.lower() not in (".xlsx", ".xlsm", ".xlsb", ".ods"):
            with path.open("rb") as file:
                return file.read(16).startswith((b"PK\x03\x04", b"SQLite format 3\0"))
    return False


@dataclass(frozen=True)
class Revlog(Table):
    collection: Collection | None = None
    """None if the file was stripped of its cards."""


def read_revlog(path: Path) -> Revlog:
    """The table of a collection or an export."""
    with opened(path) as connect, ThreadPoolExecutor(1) as beside:  # SQLite reads while Python works on the cards
        reviews, connection = beside.submit(_reviews, connect(), path), connect()
        collection = read_collection(connection)
        cards = collection.cards
        # Old versions logged no resets, so there a card can be new and yet have reviews.
        about = cards[["status"]].mask((cards["state"] == "new") & (cards["status"] == "active"), "reset", axis=0)
        about = about.assign(**{"deck": cards["deck"]} if collection.decks else {})
        if columns_of(connection, "notes"):
            about["text"] = card_texts(connection, cards)
        cells = reviews.result()
    if collection.scheduler == 1:  # a learning step had no Hard, so its second and third buttons were Good and Easy
        cells["ease"] += cells["type"].isin([LEARNING, _RELEARNING]) & cells["ease"].isin([2, 3])
    if cards.empty:
        return Revlog(str(path), cells)
    card, ids = pd.factorize(cells["cid"])
    about = about[about.index.isin(ids)]
    if "text" in about:
        about = about.assign(text=numbered(about["text"]))
    about = about.reindex(ids).fillna({"status": "deleted"}).fillna("").astype("category")
    return Revlog(str(path), cells.join(about.take(card).set_axis(cells.index)), collection=collection)


def _reviews(connection: sqlite3.Connection, source: Path) -> pd.DataFrame:
    if not (present := columns_of(connection, "revlog")):
        raise InputError(f"{source} has no table `revlog`. Give Anki's collection.anki2, or an export.")
    names = ["id", "cid", "ease", "factor", "type", *sorted(present & {"time", "lastivl"})]
    # One text for each column: a Python object for each cell would take twice as long. A gap makes one shorter.
    joined = ", ".join(f"group_concat({name})" for name in names)
    texts = connection.execute(f"select {joined} from revlog").fetchone()
    columns = (pc.split_pattern(pa.array([text], pa.string()), ",").flatten().cast(pa.float64()) for text in texts)
    cells = pd.DataFrame(dict(zip(names, (np.asarray(own, np.int64) for own in columns), strict=True)), copy=False)
    if cells.empty:
        raise InputError(f'{source} has no reviews. Export it again, with "Include scheduling information" ticked.')
    return cells.sort_values("id", kind="stable").set_axis(cells.index + 1)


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
