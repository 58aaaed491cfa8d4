"""What an Anki collection holds beside its reviews: the state of each card, and the options that schedule it.

Older collections keep their settings as JSON in the table `col`, and newer ones in tables of protocol buffers. Some
from 2020 have the tables, with JSON in them.
"""

import json
import sqlite3
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neurosim.compiled.vectors import Array
from neurosim.io.durations import DAY, TICKS
from neurosim.laws.schedulers import FSRS_WEIGHTS, fsrs6_weights

_SECOND, _MINUTE, _HOUR = TICKS["second"], TICKS["minute"], TICKS["hour"]
_COLUMNS_OF = "select c.name from sqlite_master t, pragma_table_info(t.name) c where t.name = ? and t.type = 'table'"
_USUAL_ROLLOVER = 4
_SUSPENDED = -1  # a card's queue; the lower ones are buried, which lasts a day


class DeckOptions(NamedTuple):
    """Steps are in minutes, and intervals in days. The defaults are Anki's."""

    learning_steps: tuple[float, ...] = (1.0, 10.0)
    relearning_steps: tuple[float, ...] = (10.0,)
    new_per_day: int = 20
    reviews_per_day: int = 200
    graduating_interval: int = 1
    easy_interval: int = 4
    minimum_interval: int = 1
    maximum_interval: int = 36500
    starting_ease: float = 2.5
    easy_bonus: float = 1.3
    hard_factor: float = 1.2
    lapse_factor: float = 0.0
    interval_factor: float = 1.0
    weights: tuple[float, ...] = FSRS_WEIGHTS
    retention: float = 0.9


# Each option's field in a protocol buffer and its path in JSON. Of two that are both set, the later counts.
_IN_A_PRESET = [
    ("learning_steps", 1, "new.delays"), ("relearning_steps", 2, "lapse.delays"),
    ("new_per_day", 9, "new.perDay"), ("reviews_per_day", 10, "rev.perDay"),
    ("graduating_interval", 18, "new.ints.0"), ("easy_interval", 19, "new.ints.1"),
    ("minimum_interval", 17, "lapse.minInt"), ("maximum_interval", 16, "rev.maxIvl"),
    ("starting_ease", 11, "new.initialFactor"), ("easy_bonus", 12, "rev.ease4"), ("hard_factor", 13, "rev.hardFactor"),
    ("lapse_factor", 14, "lapse.mult"), ("interval_factor", 15, "rev.ivlFct"), ("retention", 37, "desiredRetention"),
    ("weights", 3, "fsrsWeights"), ("weights", 5, "fsrsParams5"), ("weights", 6, "fsrsParams6"),
]  # fmt: skip
_IN_A_DECK = [
    ("new_per_day", 7, "newLimit"), ("reviews_per_day", 6, "reviewLimit"), ("retention", 10, "desiredRetention"),
]  # fmt: skip
# A protocol buffer leaves out what is zero or empty.
_EMPTY_PRESET = DeckOptions(learning_steps=(), relearning_steps=(), new_per_day=0, reviews_per_day=0)


@dataclass(frozen=True)
class Collection:
    cards: pd.DataFrame
    """By id: `status` (active or suspended), `deck`, `note`, `template` and `state` (new, learning, review or
    relearning); a new card's `position`; and another's `due` (a tick), `interval` (days), `ease`, `steps_left`, and
    under FSRS its `stability` and `difficulty`. What does not apply is NaN."""
    decks: dict[str, DeckOptions]
    fsrs: bool
    scheduler: int | None
    """The version of Anki's scheduler, or None in a collection that was stripped of its settings."""
    day_zero: int
    """The tick at which the collection's first day began. Its days turn at every 24 hours from then."""
    utc_offset: int
    """What to add to a tick for the learner's local time."""

    @property
    def new_cards(self) -> "pd.Index[int]":
        """Those not suspended, in the order in which Anki gathers them by default: by deck, and then by position."""
        waiting = self.cards[(self.cards["state"] == "new") & (self.cards["status"] == "active")]
        tree = waiting["deck"].str.lower().str.replace("::", "\x1f")
        return waiting.assign(deck=tree).sort_values(["deck", "position", "template"], kind="stable").index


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


def _options(base: DeckOptions, places: list[tuple[str, int, str]], stored: dict[Any, Any]) -> DeckOptions:
    """`base`, with the options that a protocol buffer or a JSON object has."""
    options: dict[str, Any] = {}
    for name, number, path in places:
        value: Any = stored
        for key in [number] if number in stored else path.split("."):
            value = value[int(key)] if isinstance(value, list) else (value or {}).get(key)
        if isinstance(value, bytes):
            floats = [float(str(single)) for single in np.frombuffer(value, "<f4")]  # 0.88, not 0.8799999952
            value = floats if isinstance(getattr(base, name), tuple) else floats[0]
        elif name == "starting_ease" and value:
            value /= 1000
        elif name == "retention" and value and value > 1:
            value /= 100
        if value is not None and (value or name not in ("weights", "retention")):
            options[name] = fsrs6_weights(value) if name == "weights" else type(getattr(base, name))(value)
    return base._replace(**options)


def _decks(connection: sqlite3.Connection, old_decks: str, old_presets: str) -> dict[int, tuple[str, DeckOptions]]:
    """By id. Filtered decks are left out: their cards keep the options of their own decks."""
    presets = {int(key): _options(DeckOptions(), _IN_A_PRESET, own) for key, own in json.loads(old_presets).items()}
    for key, config in select(connection, "deck_config", "id config"):
        stored = json.loads(config) if config[:1] == b"{" else message(config)
        presets[key] = _options(_EMPTY_PRESET, _IN_A_PRESET, stored)
    decks = [(int(key), own["name"], own) for key, own in json.loads(old_decks).items() if not own.get("dyn")]
    kinds = [(key, name, message(kind)) for key, name, kind in select(connection, "decks", "id name kind")]
    decks += [(key, name.replace("\x1f", "::"), message(kind.get(1))) for key, name, kind in kinds if 2 not in kind]
    usual = presets.get(1, DeckOptions())
    return {
        key: (name, _options(presets.get(int(own.get(1) or own.get("conf", 1)), usual), _IN_A_DECK, own))
        for key, name, own in decks
    }


def _days(created: int, settings: dict[str, Any]) -> tuple[int, int]:
    """The start of day 0, and the offset from UTC. Anki notes offsets in minutes west, and old versions not at all."""
    offset = (_USUAL_ROLLOVER * _HOUR - created + 10 * _HOUR) % DAY - 10 * _HOUR  # `created` is when its day began
    first = offset if settings.get("creationOffset") is None else -settings["creationOffset"] * _MINUTE
    offset = first if settings.get("localOffset") is None else -settings["localOffset"] * _MINUTE
    if settings.get("schedVer", 1) == 1:
        return created, offset
    return (created + first) // DAY * DAY + settings.get("rollover", _USUAL_ROLLOVER) * _HOUR - offset, offset


def _named(codes: "pd.Series[Any]", names: dict[Any, str]) -> "pd.Series[str]":
    return pd.Series(names, dtype=str).reindex(codes, fill_value="").set_axis(codes.index)


def _cards(connection: sqlite3.Connection, decks: dict[int, str], day_zero: int) -> pd.DataFrame:
    present = columns_of(connection, "cards")
    names = ["id", "nid", "ord", "did", "odid", "type", "queue", "due", "odue", "ivl", "factor", "left"]
    columns = {name: name if name in present else "null" for name in names}
    memory = "case when json_valid(data) then json_extract(data, '$.{}') end" if "data" in present else "null"
    columns |= {"stability": memory.format("s"), "difficulty": memory.format("d")}
    stored = numbers(connection, "cards" if present else "revlog where false", columns)
    stored = stored.drop_duplicates("id").set_index("id").sort_index()
    raw = stored.astype(np.float64)
    lent, new = raw["odid"] > 0, raw["type"] == 0  # a card that is lent to a filtered deck keeps its own deck and date
    due = raw["due"].mask(lent & (raw["odue"] != 0), raw["odue"])
    kind = raw["type"].mask((raw["type"] == 2) & raw["queue"].isin([1, 3]), 3)  # as the first scheduler marked a lapse
    return pd.DataFrame(
        {
            "status": np.where(raw["queue"] == _SUSPENDED, "suspended", "active"),
            "deck": _named(raw["did"].mask(lent, raw["odid"]), decks),
            "note": stored["nid"],
            "template": raw["ord"].fillna(0).astype(np.int64),
            "state": _named(kind, dict(enumerate(["new", "learning", "review", "relearning"]))),
            "position": due.where(new),
            "due": (day_zero + due * DAY).where(due < 1e9, due * _SECOND).mask(new),  # a day, or for a step a moment
            "interval": raw["ivl"].where(kind >= 2),
            "ease": raw["factor"].where(raw["factor"] > 0) / 1000,
            "steps_left": raw["left"].where(kind % 2 == 1) % 1000,
            "stability": raw["stability"],
            "difficulty": raw["difficulty"],
        }
    )


def read_collection(connection: sqlite3.Connection) -> Collection:
    created, *texts = next(iter(select(connection, "col", "crt conf decks dconf")), [None] * 4)
    old_settings, *old_tables = (text or "{}" for text in texts)
    settings = json.loads(old_settings)
    for key, value in select(connection, "config", "key val"):
        if key in ("schedVer", "fsrs", "rollover", "creationOffset", "localOffset"):  # add-ons keep theirs here too
            settings[key] = json.loads(value)
    day_zero, offset = _days(created * _SECOND, settings) if created else (0, 0)
    decks = _decks(connection, *old_tables)
    cards = _cards(connection, {key: name for key, (name, _) in decks.items()}, day_zero)
    fsrs = settings.get("fsrs", cards["stability"].notna().any())  # the export of a deck does not say
    scheduler = settings.get("schedVer", None if created is None else 1)
    return Collection(cards, dict(decks.values()), bool(fsrs), scheduler, day_zero, offset)
