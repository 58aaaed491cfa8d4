"""A learner's own routine, as keys of the scenario that goes on from their log: decks, pace, and Anki as it is set."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC
from typing import Any

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import refusal, suggest
from neurosim.fitting.logs.anki_collection import Collection, DeckOptions
from neurosim.fitting.logs.reading import Log
from neurosim.io.durations import DAY, TICKS
from neurosim.laws.schedulers import EASY, HARD
from neurosim.scenario.keys import plain
from neurosim.scenario.settings import as_list
from neurosim.scenario.tables.network_kinds import SECONDS

_RECENT, _ENOUGH, _FEWEST = 30 * DAY, 200, 10  # the reviews of one kind that the learner's pace is judged by
_RENAMED = {"learning_steps": "steps", "reviews_per_day": "daily_limit", "maximum_interval": "longest"}


def in_decks(log: Log, decks: Iterable[str] | str | None) -> Log:
    """The log with only these decks and their subdecks in use. Case does not count, as in Anki."""
    if decks is None:
        return log
    wanted, collection = list(map(str, as_list(decks))), log.collection
    homes = log.details.get("deck", pd.Series("", log.details.index))[log.logged.last].astype(str).fillna("")
    leaves = {*homes, *(collection.decks if collection else ())} - {""}
    known = sorted(
        {"::".join(name.split("::")[: depth + 1]) for name in leaves for depth in range(name.count("::") + 1)}
    )
    chosen: set[str] = set()
    for name in wanted or [""]:
        if not (tree := {own for own in known if f"{own}::".casefold().startswith(f"{name.strip()}::".casefold())}):
            fix = suggest(name, known) if known else "It names none: give a collection, or a column `deck`."
            raise refusal("decks", name, f"is not a deck of {log.source}. {fix}")
        chosen |= tree
    if collection:
        cards, options = collection.cards, {name: own for name, own in collection.decks.items() if name in chosen}
        collection = replace(collection, cards=cards[cards["deck"].isin(chosen)], decks=options)
    status = np.where(homes.isin(chosen), log.about.get("status", ""), "in other decks")
    return replace(log, about=log.about.assign(status=status), collection=collection)


def routine(log: Log, now: int, schedules: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys. A collection's new cards join the items if some schedule takes them in a few a day."""
    tables = {name: plain(own) for name, own in schedules.items()}
    keys = [own for own in tables.values() if isinstance(own, dict)]
    items, ankis = log.names[log.in_use], [own for own in keys if own.get("kind") == "anki"]
    waiting, collection = items[:0], log.collection
    if collection and (ankis or any(own.get("new_per_day") for own in keys)):
        active = collection.cards.index[collection.cards["status"] == "active"]
        waiting = active.difference(collection.new_cards).append(collection.new_cards).difference(items, sort=False)
    settings = _anki_keys(log, now) if ankis else {}
    for own in ankis:
        own |= {key: value for key, value in settings.items() if own.get(key) is None}
    everything = list(map(str, items.append(waiting))) if len(waiting) else None
    return {"network.items": everything, "schedules": tables} | _pace(log)


def _pace(log: Log) -> dict[str, Any]:
    """How long answers take, and how first views go."""
    rows, first, found = log.logged, log.first_views & log.answered, {}

    def recent(kind: Array) -> Array:
        """Those of the log's last month, or enough of the last. Items out of use count only if few others do."""
        own = kind & log.in_use[rows.item]
        places = np.flatnonzero(own if own.sum() >= _FEWEST else kind)
        count = max(_ENOUGH, int((rows.tick[places] > log.end - _RECENT).sum()))
        return np.asarray(places[np.argsort(rows.tick[places], kind="stable")][-count:])

    seconds = np.asarray(log.details.get("seconds", np.zeros(len(rows))))
    for key, kind in zip(SECONDS, (first, ~first & rows.recalled, ~first & ~rows.recalled), strict=True):
        if len(own := recent(kind & (seconds > 0))):
            found[key] = round(float(np.clip(seconds[own].mean(), 0.01, 86400)), 2)
    counts = np.bincount(rows.grades[recent(first)], minlength=EASY + 1)
    if passes := counts[HARD:].sum():
        found |= {"first_pass": passes / counts.sum(), "first_grades": (counts[HARD:] / passes).round(4).tolist()}
    return {f"network.{key}": value for key, value in found.items()}


def _anki_keys(log: Log, now: int) -> dict[str, Any]:
    collection, hour = log.collection, TICKS["hour"]
    if not collection or collection.scheduler is None:
        return {"rollover": log.day_start // hour} if log.dated and log.zone is UTC else {}  # their zone is unknown
    cards = collection.cards[collection.cards["status"] == "active"]
    homes = cards.index.astype(str).groupby(cards["deck"])  # type: ignore[attr-defined]
    decks = {
        name: deck_keys(options) | {"items": list(homes.get(name, ()))}
        for name, options in collection.decks.items()
        if any(f"{home}::".startswith(f"{name}::") for home in homes)
    }
    rollover = (collection.day_zero + collection.utc_offset) % DAY / hour
    return {"fsrs": collection.fsrs or None, "rollover": rollover, "decks": decks, "cards": _cards(collection, now)}


def deck_keys(options: DeckOptions) -> dict[str, Any]:
    """Those that are not Anki's defaults."""
    keys = {key: value for key, value in options._asdict().items() if value != DeckOptions._field_defaults[key]}
    for key, value in keys.items():
        if key.endswith("_steps"):
            keys[key] = [f"{minutes:g} min" for minutes in value if minutes > 0]
        elif key.endswith("_interval"):
            keys[key] = f"{value} days" if key == "maximum_interval" else max(value, 1)
    return {_RENAMED.get(key, key): value for key, value in keys.items()}


def _cards(collection: Collection, now: int) -> dict[str, str]:
    cards = collection.cards.query("status == 'active' and state != 'new'")
    days = (cards["due"] - collection.day_zero) // DAY - (now - collection.day_zero) // DAY
    lowest = {"steps_left": 1, "interval": 1, "ease": 1.3, "stability": 0.001, "difficulty": 1}
    texts = "due " + days.fillna(0).clip(-1e5, 1e5).map("{:g}".format).astype(str)
    for field, least in lowest.items():
        if len(known := cards[field].dropna()):
            texts += known.clip(lower=least).map(f" {field} {{:g}}".format).reindex(cards.index, fill_value="")
    return dict(zip(map(str, cards.index), texts, strict=True))
