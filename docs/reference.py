"""Rewrite the parts of scenarios.md and api.md that follow from the code: python docs/reference.py"""

import inspect
import json
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import neurosim as ns
from neurosim.scenario.distributions import BOUNDS, Distribution
from neurosim.scenario.keys import SECTIONS, Schedule
from neurosim.scenario.schedules.anki import Deck
from neurosim.scenario.settings import Settings, kinds
from neurosim.scenario.tables.lesions import Lesion
from neurosim.scenario.tables.network_kinds import NetworkKind

DOCS = Path(__file__).parent
MARK = "<!-- docs/reference.py writes all that follows. -->\n"
PARAMETERS = """Names of your own, for [formulas](own-model.md) to use, as in `shape = 0.6`. Each is a number,
a duration or a [distribution](#distributions). One that no formula names is refused."""
DRAWABLE = """Write it as a table, such as `{distribution = "uniform", low = 2, high = 6}`, with the two numbers
of its family. [The model](model.md#parameters-that-are-drawn) says how it is drawn. These keys take one,
as do those of `[parameters]`:"""
SWEEP = """Dotted keys from the tables above, each with a list of values, as in `"forgetting.stability" = [1, 2]`.
Every combination is run: see [big studies](big-studies.md#sweeps)."""


def choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return list(dict.fromkeys(choice for part in get_args(annotation) for choice in choices(part)))


def default(field):
    if field.is_required():
        return "required"
    short_list = isinstance(field.default, tuple) and 0 < len(field.default) <= 3
    plain = isinstance(field.default, str | int | float) and field.default != ""
    return f"`{json.dumps(field.default)}`" if plain or short_list else ""


def meaning(field):
    """Its description, and then its choices, unless the description has them in quotes or brackets."""
    text, options = field.description[0].upper() + field.description[1:], choices(field.annotation)
    if not options or any(re.search(f"[\"'(]{choice}[\"')]", text) for choice in options):
        return text
    return f"{text} Choices: {', '.join(f'`{choice}`' for choice in options)}."


def key_table(table, leave_out=()):
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in table.model_fields.items():
        if key != "kind" and key not in leave_out:
            rows.append(f"| `{key}` | {default(field)} | {meaning(field).replace('|', '&#124;')} |")
    return "\n".join(rows)


def summary(thing):
    return inspect.getdoc(thing).split("\n\n")[0].replace("\n", " ")


def scenario_keys():
    above = key_table(ns.Scenario, {*SECTIONS, "network", "parameters", "schedules", "lesions", "sweep"})
    parts = ["## Above the first table", above, "## `[network]`"]
    for kind, table in kinds(NetworkKind).items():
        parts += [f'### `kind = "{kind}"`', summary(table), key_table(table)]
    for name, table in SECTIONS.items():
        parts += [f"## `[{name}]`", summary(table), key_table(table)]
    parts += ["## `[parameters]`", PARAMETERS, "## `[schedules.NAME]`"]
    course = ns.Leitner.model_fields.keys() & ns.SM2.model_fields.keys()
    for kind, table in kinds(Schedule).items():
        shared = course if course <= table.model_fields.keys() and kind != "anki" else ()
        parts += [f'### `kind = "{kind}"`', summary(table), key_table(table, shared)]
        if shared:
            parts.append("It also takes [the keys of a course](#the-keys-of-a-course).")
        if kind == "anki":
            parts.append(f"Each of its `decks` takes {', '.join(f'`{key}`' for key in Deck.model_fields)}.")
    parts += ["### The keys of a course", "These are for `leitner`, `sm2`, `fsrs`, `target`, `formula` and `function`."]
    parts += [key_table(ns.SM2, ns.SM2.model_fields.keys() - course)]
    parts += ["## `[lesions.NAME]`", summary(Lesion), key_table(Lesion)]
    parts += ["## `[sweep]`", SWEEP, "## Distributions", summary(Distribution), DRAWABLE]
    return "\n\n".join([*parts, f"{', '.join(f'`{key}`' for key in BOUNDS)}.", key_table(Distribution)])


def call(name, thing):
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Settings | Exception)):
        return name
    parameters = [one.replace(annotation=one.empty) for one in inspect.signature(thing).parameters.values()]
    return f"{name}{inspect.Signature([one for one in parameters if one.name not in ('self', 'cls')])}"


def api():
    parts, tables = [], []
    for name in sorted(ns.__all__, key=str.lower):
        thing = getattr(ns, name)
        if inspect.isclass(thing) and issubclass(thing, Settings) and thing is not ns.Scenario:
            tables.append(f"`ns.{name}`")
            continue
        made_by_users = name not in ("Result", "Neuron", "ReviewFit", "StudyFit")
        parts += [f"### `ns.{call(name, thing) if made_by_users else name}`", summary(thing)]
        ours = [base for base in getattr(thing, "__mro__", ()) if base.__module__.startswith("neurosim")]
        members = {
            key: getattr(thing, key)
            for base in ours
            if base is not Settings
            for key in vars(base)
            if not key.startswith(("_", "model_", "refuse_", "for_replay")) and hasattr(thing, key)
        }
        documented = [
            f"- `.{call(key, member)}`: {summary(member)}"
            for key, member in members.items()
            if member.__doc__ and not isinstance(member, tuple | str | None)
        ]
        parts += ["\n".join(documented)] if documented else []
    typed = (
        f"{', '.join(tables)} take the [keys of a scenario](scenarios.md) as arguments. A dictionary serves as well."
    )
    return "\n\n".join(["## The tables of a scenario", typed, "## Functions and classes", *parts])


def pages():
    """What each page should hold."""
    generated = {DOCS / "scenarios.md": scenario_keys(), DOCS / "api.md": api()}
    return {page: page.read_text("utf-8").split(MARK)[0] + MARK + f"\n{text}\n" for page, text in generated.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
