"""A scenario as plain nested keys: which table each belongs to, which have no effect, and how overrides merge."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from neurosim.errors import InputError, refusal, suggest
from neurosim.scenario.law import void_parameters
from neurosim.scenario.schedules.kinds import Schedule
from neurosim.scenario.settings import Settings, as_list, kinds
from neurosim.scenario.tables.forgetting import CURVE_KEYS, Forgetting
from neurosim.scenario.tables.learning import Learning
from neurosim.scenario.tables.lesions import Lesion
from neurosim.scenario.tables.network_kinds import SECONDS, NetworkKind
from neurosim.scenario.tables.probes import Probes
from neurosim.scenario.tables.reinforcement import Reinforcement
from neurosim.scenario.tables.task import Task
from neurosim.scenario.tables.vesicles import Vesicles

Keys: TypeAlias = dict[str, Any]
KeyPath: TypeAlias = tuple[str, ...]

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


def tables(keys: Keys) -> Iterator[tuple[KeyPath, type[Settings], Keys]]:
    """Each table of a scenario: where it stands, its class and its keys."""
    found: dict[KeyPath, Any] = {(name,): keys.get(name) for name in ("network", *SECTIONS)}
    for group in NAMED_TABLES:
        if isinstance(keys.get(group), dict):
            found |= {(group, name): table for name, table in keys[group].items()}
    for place, table in found.items():
        if isinstance(table, dict):
            yield place, _table_class(place, table), table


def arrays_to_lists(keys: Keys) -> None:
    """Keys get compared before they are checked, and an array has no truth value. Only a task's are data."""
    for _, table_class, table in tables(keys):
        if table_class is not Task:
            table |= {
                key: as_list(value) for key, value in table.items() if getattr(value, "ndim", 0) and key != "table"
            }


def _table_class(place: KeyPath, table: Keys) -> type[Settings]:
    if place[0] in SECTIONS:
        return SECTIONS[place[0]]
    if place[0] == "lesions":
        return Lesion
    choices = _KINDS[place[0]]
    implied = _IMPLIED_KINDS[place[0]]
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
    has_weights = "network" in keys
    for place, table_class, table in tables(keys):
        void |= {(*place, key): reason for key, reason in table_class.void_keys(table)}
        for key in table.keys() - table_class.model_fields.keys():
            if owners := _kinds_with(place, key):
                named = " or ".join(f'"{owner}"' for owner in owners)
                void[(*place, key)] = f"it belongs to kind = {named}. Remove it, or choose that kind"
        if place == ("network",):
            has_weights = table_class is not _KINDS["network"]["traces"]
    if not has_weights:
        void["forgetting", "noise"] = "traces have no outputs to add it to. Use network.softness instead"
        void["forgetting", "contagion"] = "no neuron of a trace feeds another. Remove it, or use a network with weights"
        for key in ("unit", "decays", "compensate_bias", "bias_drop", *CURVE_KEYS):
            void["forgetting", key] = "traces have no weights. Remove it"
        if lookup(keys, ("forgetting", "mode")) == "deterministic":
            for key in ("drift", "first_pass", "first_grades", "grade_cuts", *SECONDS):
                void["network", key] = (
                    "it does not move the chance of recall, which is all that this mode gives. Remove it"
                )
        void["task",] = "traces need no examples. Remove the table, or use a network with weights"
    elif lookup(keys, ("reinforcement", "practice")) == "recall" and not any(
        place[0] == "schedules" and "practice" in table for place, _, table in tables(keys)
    ):
        void["reinforcement", "recruit"] = "lost neurons never return under recall practice. Remove it"
    if not has_weights or lookup(keys, ("network", "kind")) == "vesicles":
        void["learning",] = "this network has no weights to learn. Remove the table, or use one that has"
    if lookup(keys, ("network", "kind")) == "vesicles":
        void |= Vesicles.void_elsewhere(keys)
    return {place: reason for place, reason in void.items() if lookup(keys, place) is not None}


def refuse_misplaced_keys(keys: Keys, top_level: Collection[str]) -> None:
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
    classes = {}
    for place, table_class, table in tables(keys):
        classes[place] = table_class
        for first, second in table_class.exclusive_keys:
            if table.get(first) is not None and table.get(second) is not None:
                raise refusal(
                    f"{dotted(place)}.{second}", table[second], f"conflicts with `{first}`. Keep one of them."
                )
    problems = []
    for place, reason in void_keys(keys).items():
        field = classes[place[:-1]].model_fields.get(place[-1]) if place[:-1] in classes else None
        value = lookup(keys, place)
        if (
            field is None
            or not isinstance(value, int | float | str | list | tuple)
            or as_list(value) != as_list(field.default)
        ):
            problems.append(refusal(dotted(place), value, f"has no effect: {reason}."))
    if problems:
        raise InputError("\n".join(sorted(map(str, problems))))


def overlay(base: Keys, changes: Keys, whole: Iterable[KeyPath] = ()) -> Keys:
    """`merged`, less the keys of `base` that the changes make void."""
    keys = merged(base, changes, whole)
    newly_void = void.keys() - void_keys(base).keys() if (void := void_keys(keys)) else ()
    return remove(keys, (place for place in newly_void if lookup(changes, place) is None))


def merged(base: Keys, changes: Keys, whole: Iterable[KeyPath] = ()) -> Keys:
    """`base` with `changes` on top, less the keys that they displace. Tables at the places `whole` are replaced."""
    keys: Keys = _merge(base, changes)
    for place in whole:
        lookup(keys, place[:-1])[place[-1]] = _merge({}, lookup(changes, place))
    arrays_to_lists(keys)
    for place, table_class, table in tables(keys):
        for key, value in (lookup(changes, place) or {}).items():
            if value is None and key not in table_class.model_fields and lookup(base, (*place, key)) is None:
                raise InputError(f"{dotted((*place, key))} is an unknown key. {suggest(key, table_class.model_fields)}")
        for pair in table_class.exclusive_keys:
            for new, old in (pair, pair[::-1]):
                if lookup(changes, (*place, new)) is not None and lookup(changes, (*place, old)) is None:
                    table.pop(old, None)
    return keys


def excluded_by(keys: Keys) -> Iterator[KeyPath]:
    """The places of the keys that would say the same as one of `keys` in another way."""
    for place, table_class, table in tables(keys):
        for pair in table_class.exclusive_keys:
            yield from ((*place, other) for key, other in (pair, pair[::-1]) if table.get(key) is not None)


def remove(keys: Keys, places: Iterable[KeyPath]) -> Keys:
    for place in places:
        (lookup(keys, place[:-1]) or {}).pop(place[-1], None)  # its whole table may have gone
    return keys


def _merge(base: Any, changes: Any) -> Any:
    if not isinstance(changes, dict):
        return changes
    keys = plain(base) if isinstance(base, dict) else {}
    for key, value in changes.items():
        keys[key] = _merge(keys.get(key), value) if isinstance(value, dict) else value
    return {key: value for key, value in keys.items() if value is not None}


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


def whole_tables(changes: Mapping[str, Any]) -> list[KeyPath]:
    """The places at which dotted `changes` give a table."""
    return [place_of(name, value) for name, value in changes.items() if isinstance(value, Mapping | Settings)]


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
