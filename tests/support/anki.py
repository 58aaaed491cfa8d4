"""Anki collections, built from its schema."""

import sqlite3
from contextlib import closing


def collection(path, rows):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("pragma journal_mode = wal")
        rows.drop(columns="counts").to_sql("revlog", connection, index=False)
    return path
