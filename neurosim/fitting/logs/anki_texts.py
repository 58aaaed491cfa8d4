"""A line of plain text for each card of an Anki collection: what its front shows."""

import html
import json
import re
import sqlite3

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neurosim.fitting.logs.anki_storage import message, select

_UNSEEN = r"(?is)<!--.*?(?:-->|$)|<(?:script|style)\b.*?(?:</(?:script|style)>|$)"
_FIELD = re.compile(r"\{\{(?![^{}]*\b(?:type|hint|tts)\b[^{}]*:)(?:[^{}]*:)?\s*([^{}:]+?)\s*\}\}")
_INNERMOST_CLOZE = re.compile(r"\{\{c([\d,]+)::((?:[^{}]++|\{(?!\{c\d)|\}(?!\}))*+)\}\}")
_MARKUP = {
    _UNSEEN: " ",
    r"""(?i)<img\b[^<>]*?\bsrc=(?:"(data):|"([^"]*)|'([^']*)|([^\s<>]*))[^<>]*>""": r" \1\2\3\4 ",
    r"(?i)</?(?:br|div|p|li|tr|td|th|h\d|hr)\b[^<>]*>|\[/?(?:latex|\$\$?|anki:tts[^\]]*)\]": " ",
    r"(?i)</?[a-z][^<>]*>": "",
    r"\[sound:([^\]]*)\]": r" \1 ",
}


def plain_texts(fronts: list[str], templates: list[int]) -> list[str]:
    """Pictures and sounds are given by name, and a card's own cloze deletions stand in brackets."""
    texts = pa.array(fronts, pa.large_string())
    for pattern, replacement in _MARKUP.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    shown = map(_without_clozes, texts.to_pylist(), templates)
    return [" ".join(html.unescape(text).split()) for text in shown]


def _without_clozes(front: str, template: int) -> str:
    def shown(cloze: re.Match[str]) -> str:
        text = "" if cloze[2].startswith("image-occlusion:") else cloze[2].partition("::")[0]
        return f"[{text}]" if text and str(template + 1) in cloze[1].split(",") else text

    for _ in range(8):  # they may be nested
        if "{{c" not in front:
            break
        front = _INNERMOST_CLOZE.sub(shown, front)
    return front


def _fronts(connection: sqlite3.Connection) -> dict[tuple[int, int], list[int]]:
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


def card_texts(connection: sqlite3.Connection, cards: pd.DataFrame) -> "pd.Series[str]":
    """Cards whose fronts read alike are numbered."""
    fronts, templates, texts = _fronts(connection), cards["template"].tolist(), []
    notes = {note: rest for note, *rest in select(connection, "notes", "id mid flds sfld")}
    for note, template in zip(cards["note"].tolist(), templates, strict=True):
        kind, joined, sort_field = notes.get(note, (0, None, None))
        fields = str(joined or ("" if sort_field is None else sort_field)).split("\x1f")
        positions = fronts.get((kind, template)) or fronts.get((kind, 0)) or [0]  # cloze cards share one template
        texts.append(" ".join(fields[k] for k in positions if k < len(fields)))
    plain = pd.Series(plain_texts(texts, templates), cards.index, dtype=str)
    numbers = plain.groupby(plain).cumcount() + 1
    return plain.mask(plain.duplicated(keep=False) & (plain != ""), plain + " (" + numbers.astype(str) + ")")
