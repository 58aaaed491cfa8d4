"""A scenario as plain nested keys: which table each belongs to, and which have no effect."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeAlias

from neurosim.errors import InputError, refusal, suggest
from neurosim.network.network import Network
from neurosim.scenario.law import void_parameters
from neurosim.scenario.schedules.adaptive import FSRS, SM2, FormulaSchedule, Function, Leitner, Target
from neurosim.scenario.schedules.anki import Anki
from neurosim.scenario.schedules.listed import Fixed
from neurosim.scenario.schedules.series import Expanding, Massed, Poisson, Process, Uniform
from neurosim.scenario.settings import Settings, as_list, build, kinds
from neurosim.scenario.tables.forgetting import Forgetting
from neurosim.scenario.tables.learning import Learning
from neurosim.scenario.tables.lesions import Lesion
from neurosim.scenario.tables.network_kinds import NetworkKind, Traces
from neurosim.scenario.tables.probes import Probes
from neurosim.scenario.tables.reinforcement import Reinforcement
from neurosim.scenario.tables.task import Task
from neurosim.scenario.tables.vesicles import Vesicles

Keys: TypeAlias = dict[str, Any]
KeyPath: TypeAlias = tuple[str, ...]
NotAdaptive: TypeAlias = Fixed | Massed | Uniform | Expanding | Poisson
Schedule: TypeAlias = NotAdaptive | Leitner | SM2 | FSRS | Anki | Target | FormulaSchedule | Function | Process
"""Every kind of `[schedules.NAME]` table. The first is the default."""

DEEPEST = 24  # levels of tables and lists; no valid scenario comes near it
SECTIONS: dict[str, type[Settings]] = {
    "task": Task, "forgetting": Forgetting, "reinforcement": Reinforcement, "learning": Learning, "probes": Probes,
}  # fmt: skip
NAMED_TABLES = ("schedules", "lesions")
_KINDS = {"network": kinds(NetworkKind), "schedules": kinds(Schedule)}
_IMPLIED_KINDS = {
    "network": {"path": "file", "module": "torch"},
    "schedules": {"interval": "formula", "function": "function", "process": "process"},
}
_HOMES: dict[str, list[Collection[str]]] = {
    **{f"in [{name}]": [section.model_fields] for name, section in SECTIONS.items()},
    "in [network]": [kind.model_fields for kind in _KINDS["network"].values()],
    "in [schedules.NAME]": [kind.model_fields for kind in _KINDS["schedules"].values()],
}


def plain(value: Any) -> Any:
    """A copy in which typed tables have become dictionaries of the keys that were given."""
    if type(value) in (str, float, int):  # the commonest, and the tests below are slow
        return value
    if isinstance(value, Settings):
        value = value.given()
    return {key: plain(inner) for key, inner in value.items()} if isinstance(value, Mapping) else value


def _where_tables_belong(keys: Keys) -> dict[KeyPath, Any]:
    found: dict[KeyPath, Any] = {(name,): keys.get(name) for name in ("network", *SECTIONS)}
    for group in NAMED_TABLES:
        if isinstance(keys.get(group), dict):
            found |= {(group, name): table for name, table in keys[group].items()}
    return found


def tables(keys: Keys) -> Iterator[tuple[KeyPath, type[Settings], Keys]]:
    """Each table of a scenario: where it stands, its class and its keys."""
    for place, table in _where_tables_belong(keys).items():
        if isinstance(table, dict):
            yield place, _table_class(place, table), table


def build_tables(keys: Keys, top_level: Collection[str]) -> None:
    """Check each table, and put an object in its place."""
    _refuse_misplaced_keys(keys, top_level)
    refuse_void_keys(keys)
    for place, table_class, table in tables(keys):
        lookup(keys, place[:-1])[place[-1]] = build(table_class, table, dotted(place))
    for group in NAMED_TABLES:
        if not isinstance(named := keys.get(group, {}), dict):
            raise refusal(group, named, f"should be tables with names. Write [{group}.NAME] above each one's keys.")
    for place, value in _where_tables_belong(keys).items():
        if not isinstance(value, Settings | Network | None):
            header = f"{place[0]}.NAME" if place[0] in NAMED_TABLES else place[0]
            raise refusal(dotted(place), value, f"should be a table. Write [{header}] with its keys below it.")


def _table_class(place: KeyPath, table: Keys) -> type[Settings]:
    if place[0] in SECTIONS:
        return SECTIONS[place[0]]
    if place[0] == "lesions":
        return Lesion
    choices, implied = _KINDS[place[0]], _IMPLIED_KINDS[place[0]]
    kind = table.get("kind", next((implied[key] for key in implied if key in table), next(iter(choices))))
    if not isinstance(kind, str) or kind not in choices:
        raise refusal(f"{dotted(place)}.kind", kind, f"unknown kind. {suggest(kind, choices)}")
    return choices[kind]


def names_a_file(place: KeyPath) -> bool:
    return place == ("draws",) or (place[-1:] == ("path",) and len(place) == (3 if place[0] == "schedules" else 2))


def dotted(place: KeyPath) -> str:
    return ".".join(map(str, place))


def void_keys(keys: Keys) -> dict[KeyPath, str]:
    """The keys that other keys leave without effect, each with the reason and a fix."""
    void: dict[KeyPath, str] = dict(void_parameters(keys))
    network: type = Network if "network" in keys else Traces
    recalls_only = lookup(keys, ("reinforcement", "practice")) == "recall"
    for place, table_class, table in tables(keys):
        void |= {(*place, key): reason for key, reason in table_class.void_keys(table)}
        for key in table.keys() - table_class.model_fields.keys():
            if named := " or ".join(f'"{owner}"' for owner in _kinds_with(place, key)):
                void[(*place, key)] = f"it belongs to kind = {named}. Remove it, or choose that kind"
        network = table_class if place == ("network",) else network
        recalls_only &= not (place[0] == "schedules" and "practice" in table)
    if recalls_only and network is not Traces:
        void["reinforcement", "recruit"] = "lost neurons never return under recall practice. Remove it"
    if issubclass(network, Traces | Vesicles):
        void["learning",] = "this network has no weights to learn. Remove the table, or use one that has"
        void |= network.void_elsewhere(keys)
    return {place: reason for place, reason in void.items() if lookup(keys, place) is not None}


def _refuse_misplaced_keys(keys: Keys, top_level: Collection[str]) -> None:
    """Say where a key belongs, if it stands in the wrong table. In TOML that takes only a line too far down."""
    homes = {"above the first table": [top_level], **_HOMES}
    found = [((), top_level, keys), *((place, kind.model_fields, table) for place, kind, table in tables(keys))]
    for place, known, table in (one for one in found if one[0][:1] != ("lesions",)):  # there `times` is misspelt
        for key in (key for key in table if key not in known):
            owners = [home for home, fields in homes.items() if any(key in names for names in fields)]
            if owners and not (place and _kinds_with(place, key)):
                raise refusal(dotted((*place, key)), table[key], f"belongs {' or '.join(owners)}. Move it there.")


def _kinds_with(place: KeyPath, key: str) -> list[str]:
    return [kind for kind, table_class in _KINDS.get(place[0], {}).items() if key in table_class.model_fields]


def refuse_void_keys(keys: Keys) -> None:
    """Refuse keys that conflict or do nothing. A key that merely repeats its default may stay."""
    fields, problems = {}, []
    for place, table_class, table in tables(keys):
        fields[place] = table_class.model_fields
        for first, second in table_class.exclusive_keys:
            if table.get(first) is not None and (value := table.get(second)) is not None:
                raise refusal(dotted((*place, second)), value, f"conflicts with `{first}`. Keep one of them.")
    for place, reason in void_keys(keys).items():
        field, value = fields.get(place[:-1], {}).get(place[-1]), lookup(keys, place)
        is_plain = isinstance(value, int | float | str | list | tuple)
        if not (field and is_plain and as_list(value) == as_list(field.default)):
            problems.append(str(refusal(dotted(place), value, f"has no effect: {reason}.")))
    if problems:
        raise InputError("\n".join(sorted(problems)))


def place_of(name: str, value: object) -> KeyPath:
    """The parts of a dotted key. The name of a schedule or a lesion may have dots, and may be quoted as in TOML."""
    first, *rest = name.split(".")
    if len(rest) > DEEPEST:
        raise InputError(f"{name:.40}... has over {DEEPEST} dots, and no key does. Shorten it.")
    if first not in NAMED_TABLES or not rest:
        return first, *rest
    if "item_times" in rest[1:-1]:
        end = rest.index("item_times", 1)
    else:
        names_a_table = isinstance(value, Mapping | Settings) and not _kinds_with((first,), rest[-1])
        end = len(rest) if names_a_table or rest[-1].endswith('"') else max(1, len(rest) - 1)
    schedule = ".".join(rest[:end])
    return first, schedule[1:-1] if schedule.startswith('"') and schedule.endswith('"') else schedule, *rest[end:]


def nested(changes: Mapping[str, Any]) -> Keys:
    """From {"a.b": 1} to {"a": {"b": 1}}."""
    keys: Keys = {}
    for name, value in changes.items():
        *outer, last = place_of(name, value)
        table = keys
        for part in outer:
            table = table.setdefault(part, {})
            if not isinstance(table, dict):
                raise refusal(name, value, f"conflicts with the value given for `{part}`. Keep one of them.")
        table[last] = plain(value)
    return keys


def lookup(keys: Any, place: KeyPath) -> Any:
    for part in place:
        keys = keys.get(part) if isinstance(keys, dict) else None
    return keys
