"""Laying keys over a scenario or a preset, and the keys that they displace: exclusive, void, preset and swept ones."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from neurosim.errors import InputError, refusal, suggest
from neurosim.scenario.draws import refuse_overruled
from neurosim.scenario.keys import KeyPath, Keys, dotted, lookup, nested, place_of, plain, tables, void_keys
from neurosim.scenario.presets import PRESETS, preset_keys
from neurosim.scenario.settings import Settings, as_list
from neurosim.scenario.sweep import Axes, Label, Option, find, places, read_axes, written
from neurosim.scenario.tables.task import Task

_NEVER_VOIDING = {"title", "seed", "replicates", "precision", "max_replicates"}


def merged(base: Keys, changes: Keys, whole: Iterable[KeyPath] = ()) -> Keys:
    """`base` with `changes` on top, less the keys that they displace. Tables at the places `whole` are replaced."""
    keys: Keys = _merge(base, changes)
    for place in whole:
        lookup(keys, place[:-1])[place[-1]] = _merge({}, lookup(changes, place))
    arrays_to_lists(keys)
    for place, table_class, table in tables(keys):
        new = lookup(changes, place) or {}
        for key, value in new.items():
            if value is None and key not in table_class.model_fields and lookup(base, (*place, key)) is None:
                raise InputError(f"{dotted((*place, key))} is an unknown key. {suggest(key, table_class.model_fields)}")
        for old in table_class.excluded_by(new):
            if new.get(old) is None:
                table.pop(old, None)
    return keys


def arrays_to_lists(keys: Keys) -> None:
    """Keys get compared before they are checked, and an array has no truth value. Only a task's are data."""
    for _, table_class, table in tables(keys):
        for key, value in table.items() if table_class is not Task else ():
            if getattr(value, "ndim", 0) and key != "table":
                table[key] = as_list(value)


def _merge(base: Any, changes: Any) -> Any:
    if not isinstance(changes, dict):
        return changes
    keys = plain(base) if isinstance(base, dict) else {}
    for key, value in changes.items():
        keys[key] = _merge(keys.get(key), value) if isinstance(value, dict) else value
    return {key: value for key, value in keys.items() if value is not None}


def _overlay(base: Keys, changes: Keys, whole: Iterable[KeyPath] = ()) -> Keys:
    """`merged`, less the keys of `base` that the changes make void."""
    keys = merged(base, changes, whole)
    newly_void = void.keys() - void_keys(base).keys() if (void := void_keys(keys)) else ()
    return _remove(keys, (place for place in newly_void if lookup(changes, place) is None))


def with_preset(keys: Keys) -> Keys:
    return keys if keys.get("preset") is None else _overlay(preset_keys(keys["preset"]), keys)


def _excluded_by(keys: Keys) -> list[KeyPath]:
    return [(*place, key) for place, table_class, table in tables(keys) for key in table_class.excluded_by(table)]


def _remove(keys: Keys, gone: Iterable[KeyPath]) -> Keys:
    for place in gone:
        (lookup(keys, place[:-1]) or {}).pop(place[-1], None)  # its whole table may have gone
    return keys


def _whole_tables(changes: Mapping[str, Any]) -> list[KeyPath]:
    """The places at which dotted `changes` give a table."""
    return [place_of(name, value) for name, value in changes.items() if isinstance(value, Mapping | Settings)]


def changed(keys: Keys, changes: Mapping[str, Any]) -> Keys:
    """A scenario's keys after the dotted `changes`."""
    keys = plain(keys)
    old_axes = read_axes(keys.pop("sweep", None))
    axes, changes, pinned = _with_changes(old_axes, changes)
    new, whole, base = nested(changes), _whole_tables(changes), plain(keys)
    if new.get("draws") is not None:
        new = {"replicates": None, "max_replicates": None} | new
    elif "draws" not in new:
        refuse_overruled([key for key, value in changes.items() if value is not None], keys.get("draws"))
    if new.get("precision") is not None:
        new = {"replicates": None} | new
    elif "precision" in new or new.get("replicates") is not None or "replicates" in axes.keys() - old_axes.keys():
        new = {"precision": None, "max_replicates": None} | new
    if ("preset" in new or "preset" in axes) and "preset" not in old_axes:
        base = _own_keys(base)
        own = merged(base, new, whole)
        if "preset" in axes:
            versions = [own | {"preset": option.value} for option in axes["preset"]]
        else:
            versions = [merged(keys, new | {"preset": keys.get("preset")}, whole), own]
        if len(versions) > 1 and versions[-1].get("preset") is not None:
            _refuse_shadowed(versions)
    if not axes and not old_axes:
        return _overlay(base, new, whole)
    base, displaced = merged(base, new, whole), set(_excluded_by(new))
    if new.get("precision") is not None:
        displaced.add(("replicates",))
    axes = {key: axes[key] for key, place in places(axes).items() if place not in displaced}
    asked = {place for key, place in places(axes).items() if axes[key] is not old_axes.get(key)}
    if asked or axes.keys() != old_axes.keys() or new.keys() - _NEVER_VOIDING:
        newly_void = Drafts(base, axes).unused.keys() - Drafts(keys, old_axes).unused.keys() - asked
        dropped = {place for place in newly_void if lookup(new, place) is None or place in pinned}
        axes = {key: axes[key] for key, place in places(axes).items() if place not in dropped}
        _remove(base, dropped)
    return base | {"sweep": written(axes)}


def _with_changes(axes: Axes, changes: Mapping[str, Any]) -> tuple[Axes, Keys, set[KeyPath]]:
    """The axes after dotted `changes`, the other changes, and the places of swept keys that these pin to one value."""
    new = read_axes(changes["sweep"]) if "sweep" in changes else dict(axes)
    rest, pinned = {}, set()
    for key, value in changes.items():
        if key.startswith("sweep."):
            name = key.removeprefix("sweep.")
            name = name[1:-1] if name.startswith('"') and name.endswith('"') else name
            if value is None and new.pop(name, None) is None:
                raise refusal(key, value, f"that key is not swept. {suggest(name, new) if new else 'Remove it.'}")
            new |= read_axes({name: value})
        elif key != "sweep":
            rest[key] = value
    for key, value in list(rest.items()):
        place = place_of(key, value)
        for name, swept in places(new).items():
            if (key == name or swept[: len(place)] == place) and axes.get(name) is new[name]:
                options = dict(new.pop(name))
                if key == name and (label := find(options, value)) is not None:
                    rest[key] = options[label]
                    pinned.add(swept)
            elif place[: len(swept)] == swept != place and name not in rest:
                raise refusal(key, value, f"has no effect: the sweep replaces all of {dotted(swept)}. Change it there.")
    return new, rest, pinned


def _own_keys(keys: Keys) -> Keys:
    """Less those that only repeat the preset's."""
    for section, inherited in preset_keys(keys["preset"]).items() if keys.get("preset") is not None else ():
        if isinstance(keys.get(section), dict):
            keys[section] = {key: value for key, value in keys[section].items() if inherited.get(key) != value}
    return keys


def _refuse_shadowed(versions: list[Keys]) -> None:
    """Refuse a choice of preset if the scenario's own keys leave the versions all alike."""
    first, *others = (
        {
            (*place, key): value
            for place, table_class, table in tables(with_preset(keys))
            for key, value in table.items()
            if any(key in preset.get(place[0], ()) for preset in PRESETS.values())
            and not (key in table_class.model_fields and value == table_class.model_fields[key].default)
        }
        for keys in versions
    )
    keys = versions[-1]
    preset = preset_keys(keys["preset"])
    of_preset = [(section, key) for section in preset for key in preset[section]]
    own: list[KeyPath] = [place for place in of_preset if lookup(keys, place) not in (None, lookup(preset, place))]
    own += [place for place in _excluded_by(preset) if lookup(keys, place) is not None]
    if own and all(other == first for other in others):
        problem = f"has no effect, since the scenario's own keys win: {', '.join(map(dotted, own))}. Remove those."
        raise refusal("preset", keys["preset"], problem)


class Drafts:
    """The keys of a sweep's cells. No ordinary number makes a key void, so one of an axis stands for them all."""

    def __init__(self, base: Keys, axes: Axes) -> None:
        self._base = base
        telling = ({_kind(option): option for option in options}.values() for options in axes.values())
        cells = {
            tuple(map(_kind, options)): self._all_keys(dict(zip(axes, options, strict=True)))
            for options in product(*telling)
        }
        self._void = {kinds: void_keys(with_preset(keys)) for kinds, keys in cells.items()}
        reasons = {place: reason for void in self._void.values() for place, reason in void.items()}
        self.unused = {
            place: reason
            for place, reason in reasons.items()
            if all(place in self._void[kinds] or lookup(keys, place) is None for kinds, keys in cells.items())
        }
        """The keys that no cell uses, each with a reason."""

    def _all_keys(self, options: Mapping[str, Option]) -> Keys:
        changes = {key: options[key].value for key in sorted(options, key=lambda key: key.count("."))}
        return merged(self._base, nested(changes), _whole_tables(changes))

    def keys(self, options: Mapping[str, Option]) -> Keys:
        """Those of one cell, less the keys that only other cells use."""
        void = self._void[tuple(map(_kind, options.values()))]
        return _remove(self._all_keys(options), void.keys() - self.unused.keys())


def _kind(option: Option) -> Label | None:
    return None if option.is_ordinary else option.label
