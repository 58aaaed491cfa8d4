"""A line of plain text for each card of an Anki collection: what its front shows."""

import html
import json
import re
import sqlite3
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neurosim.fitting.logs.anki_collection import columns_of, message, select

_UNSEEN = r"(?is)<!--.*?(?:-->|$)|<(?:script|style)\b.*?(?:</(?:script|style)>|$)"
_FIELD = re.compile(r"\{\{(?![^{}]*\b(?:type|hint|tts)\b[^{}]*:)(?:[^{}]*:)?\s*([^{}:]+?)\s*\}\}")
_MARKUP = {
    _UNSEEN: " ",
    r"""(?i)<img\b[^<>]*?\bsrc=(?:"(data):|"([^"]*)|'([^']*)|([^\s<>]*))[^<>]*>""": r" \1\2\3\4 ",
    r"(?i)</?(?:br|div|p|li|tr|td|th|h\d|hr)\b[^<>]*>|\[/?(?:latex|\$\$?|anki:tts[^\]]*)\]": " ",
    r"(?i)</?[a-z][^<>]*>": "",
    r"\[sound:([^\]]*)\]": r" \1 ",
}
# \1 marks the start of the card's own deletion, \2 that of another, \3 the end of either, and \4 the start of a hint.
_INNERMOST_CLOZES = {
    "[\1\2](?:image-occlusion:[^\1-\3]*)?\3": "",
    "\2([^\1-\4]*)(?:\4[^\1-\3]*)?\3": r"\1",
    "\1([^\1-\4]*)(?:\4[^\1-\3]*)?\3": r"[\1]",
}


def _replaced(texts: pa.Array, replacements: dict[str, str], replace: Any = pc.replace_substring_regex) -> pa.Array:
    for pattern, replacement in replacements.items():
        texts = replace(texts, pattern, replacement)
    return texts


def _plain_texts(fronts: "pd.Series[str]", template: Any) -> "pd.Series[str]":
    """Pictures and sounds are given by name, and the template's own cloze deletions stand in brackets."""
    marks = {rf"\{{\{{c(?:\d+,)*{template + 1}(?:,\d+)*::": "\1", r"\{\{c[\d,]+::": "\2"}
    texts = _replaced(pa.array(fronts, pa.large_string()), _MARKUP | marks)
    texts = _replaced(texts, {"}}": "\3", "::": "\4"}, pc.replace_substring)
    for _ in range(8):  # they may be nested
        if not pc.any(pc.match_substring_regex(texts, "[\1\2]")).as_py():
            break
        texts = _replaced(texts, _INNERMOST_CLOZES)
    texts = _replaced(texts, {"\1": "", "\2": "", "\3": "}}", "\4": "::"}, pc.replace_substring)
    escaped = pc.match_substring(texts, "&")
    unescaped = pa.array(map(html.unescape, texts.filter(escaped).to_pylist()), texts.type)
    words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.replace_with_mask(texts, escaped, unescaped)))
    return pd.Series(pc.binary_join(words, pa.scalar(" ", texts.type)).to_pandas()).set_axis(fronts.index)


def _shown_fields(connection: sqlite3.Connection) -> dict[Any, list[int]]:
    """By note type and template: the positions of the fields that the question shows."""
    fields = {(kind, name): position for kind, position, name in select(connection, "fields", "ntid ord name")}
    templates = select(connection, "templates", "ntid ord config")
    questions = {(kind, template): message(config).get(1, b"").decode() for kind, template, config in templates}
    for (models,) in select(connection, "col", "models"):
        for kind, model in json.loads(models or "{}").items():
            fields |= {(int(kind), field["name"]): k for k, field in enumerate(model.get("flds", []))}
            questions |= {(int(kind), k): own.get("qfmt", "") for k, own in enumerate(model.get("tmpls", []))}
    named = {key: dict.fromkeys(_FIELD.findall(re.sub(_UNSEEN, "", question))) for key, question in questions.items()}
    return {key: [fields[key[0], name] for name in names if (key[0], name) in fields] for key, names in named.items()}


def card_fronts(connection: sqlite3.Connection, cards: pd.DataFrame) -> "pd.Series[str]":
    """The fields that each card's question shows, with their markup."""
    stored = "flds" if "flds" in columns_of(connection, "notes") else "sfld"
    notes = {note: (kind, str(fields or "")) for note, kind, fields in select(connection, "notes", f"id mid {stored}")}
    shown, fronts = _shown_fields(connection), []
    for note, template in zip(cards["note"].tolist(), cards["template"].tolist(), strict=True):
        kind, joined = notes.get(note, (None, ""))
        positions = shown.get((kind, template)) or shown.get((kind, 0)) or [0]  # cloze cards share one template
        fields = joined.split("\x1f")
        fronts.append(" ".join([fields[k] for k in positions if k < len(fields)]))
    return pd.Series(fronts, cards.index, object)


def card_texts(fronts: "pd.Series[str]", templates: "pd.Series[int]") -> "pd.Series[str]":
    return pd.concat([_plain_texts(own, template) for template, own in fronts.groupby(templates)])


def numbered(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Texts that read alike get a number each."""
    alike = texts[texts.duplicated(keep=False) & (texts != "")]
    return (alike + " (" + (alike.groupby(alike).cumcount() + 1).astype(str) + ")").reindex(texts.index).fillna(texts)
