"""Anki collections, exported by Anki or built from its schema."""

import sqlite3
from contextlib import closing
from pathlib import Path

FILES = Path(__file__).parents[1] / "fitting/logs/anki_files"


def collection(path, rows):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("pragma journal_mode = wal")
        rows.drop(columns="counts").to_sql("revlog", connection, index=False)
    return path
