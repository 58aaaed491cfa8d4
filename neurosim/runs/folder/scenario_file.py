"""A folder's `scenario.toml`, which its user may annotate: what in it decides the numbers, and how it is updated."""

import hashlib
import json
import tomllib
from typing import cast

import tomli_w

from neurosim.scenario.keys import Keys

_FREE_TO_CHANGE = ("title", "replicates", "precision", "max_replicates")
_LONGEST_VALUE = 200


def fingerprint(keys: Keys, prefix: str = "") -> dict[str, str]:
    """Each dotted key that decides the numbers, with its value as short text."""
    flat = {f"the order of {prefix[:-1]}": _short(list(keys))} if prefix in ("schedules.", "sweep.") else {}
    for key, value in keys.items():
        if isinstance(value, dict):
            flat |= fingerprint(value, f"{prefix}{key}.")
        elif prefix or key not in _FREE_TO_CHANGE:
            flat[prefix + key] = _short(value)
    return flat


def _short(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:40]}... #{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def fingerprint_of(file: bytes) -> dict[str, str] | None:
    """None if the file is damaged."""
    try:
        return fingerprint(tomllib.loads(file.decode("utf-8-sig")))
    except (ValueError, TypeError, RecursionError):
        return None


def _without_cards(value: object) -> list[object]:
    """Take the `cards` and `decks` out of each Anki schedule, wherever it stands, and give them."""
    if isinstance(value, list):
        return [found for inner in value for found in _without_cards(inner)]
    if not isinstance(value, dict):
        return []
    own = [value.pop(key) for key in ("cards", "decks") if key in value and value.get("kind") == "anki"]
    return own + _without_cards(list(value.values()))


def without_history(text: str) -> str:
    """The scenario for a report, which is made to be sent, and so must not carry a person's reviews."""
    if not any(word in text for word in ("history", "cards", "decks")):
        return text
    keys = tomllib.loads(text)
    sweep = keys.get("sweep", {})
    networks = [keys.get("network", {}), *(option.get("value", option) for option in sweep.get("network", ()))]
    removed = [network.pop("history") for network in networks if "history" in network]
    for network in networks if removed else ():
        network.pop("items", None)
    removed += [sweep.pop(key) for key in list(sweep) if key.startswith("network.history")]
    removed += _without_cards(keys)
    note = "# network.history and any cards are left out here. scenario.toml has them.\n"
    return note + tomli_w.dumps(keys) if removed else text


def updated(old: bytes, new: bytes) -> bytes | None:
    """The `old` file with its comments and layout, and the values of the `new`. None if it is of another run."""
    import tomlkit  # slow, and seldom needed
    from tomlkit.items import Item

    if fingerprint_of(old) != fingerprint_of(new):
        return None
    document, keys, orphans = tomlkit.parse(old.decode("utf-8-sig")), tomllib.loads(new.decode()), ""
    for key in _FREE_TO_CHANGE:
        if key in keys and document.get(key) != keys[key]:
            document[key] = keys[key]
        elif key in document and key not in keys:
            orphans += f"{comment}\n" if (comment := cast(Item, document.item(key)).trivia.comment) else ""
            del document[key]
    return (orphans + tomlkit.dumps(document)).encode()
