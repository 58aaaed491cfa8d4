"""Dotted changes to a scenario, and the keys that they displace: exclusive, void, preset and swept ones."""

from collections.abc import Mapping
from itertools import product
from typing import Any

from neurosim.errors import refusal
from neurosim.scenario import sweep as sweeps
from neurosim.scenario.draws import refuse_overruled
from neurosim.scenario.keys import (
    KeyPath,
    Keys,
    dotted,
    excluded_by,
    lookup,
    merged,
    nested,
    overlay,
    plain,
    remove,
    tables,
    void_keys,
    whole_tables,
)
from neurosim.scenario.presets import PRESETS, preset_keys, with_preset

_NEVER_VOIDING = {"title", "seed", "replicates", "precision", "max_replicates"}


def changed(keys: Keys, changes: Mapping[str, Any]) -> Keys:
    """A scenario's keys after the dotted `changes`."""
    keys = plain(keys)
    old_axes = sweeps.read_axes(keys.pop("sweep", None))
    axes, changes, pinned = sweeps.with_changes(old_axes, changes)
    new, whole, base = nested(changes), whole_tables(changes), plain(keys)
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
        return overlay(base, new, whole)
    base, displaced = merged(base, new, whole), set(excluded_by(new))
    if new.get("precision") is not None:
        displaced.add(("replicates",))
    axes = {key: axes[key] for key, place in sweeps.places(axes).items() if place not in displaced}
    asked = {place for key, place in sweeps.places(axes).items() if axes[key] is not old_axes.get(key)}
    if asked or axes.keys() != old_axes.keys() or new.keys() - _NEVER_VOIDING:
        newly_void = Drafts(base, axes).unused.keys() - Drafts(keys, old_axes).unused.keys() - asked
        dropped = {place for place in newly_void if lookup(new, place) is None or place in pinned}
        axes = {key: axes[key] for key, place in sweeps.places(axes).items() if place not in dropped}
        remove(base, dropped)
    return base | {"sweep": sweeps.written(axes)}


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
    places = [(section, key) for section in preset for key in preset[section]]
    own: list[KeyPath] = [place for place in places if lookup(keys, place) not in (None, lookup(preset, place))]
    own += [place for place in excluded_by(preset) if lookup(keys, place) is not None]
    if own and all(other == first for other in others):
        names = ", ".join(map(dotted, own))
        raise refusal(
            "preset", keys["preset"], f"has no effect, since the scenario's own keys win: {names}. Remove those."
        )


class Drafts:
    """The keys of a sweep's cells. No ordinary number makes a key void, so one of an axis stands for them all."""

    def __init__(self, base: Keys, axes: sweeps.Axes) -> None:
        telling = ({_kind(option): option for option in options}.values() for options in axes.values())
        cells = {
            tuple(map(_kind, options)): sweeps.cell_keys(base, dict(zip(axes, options, strict=True)))
            for options in product(*telling)
        }
        self._base, self._void = base, {kinds: void_keys(with_preset(keys)) for kinds, keys in cells.items()}
        reasons = {place: reason for void in self._void.values() for place, reason in void.items()}
        self.unused = {
            place: reason
            for place, reason in reasons.items()
            if all(place in self._void[kinds] or lookup(keys, place) is None for kinds, keys in cells.items())
        }
        """The keys that no cell uses, each with a reason."""

    def keys(self, options: Mapping[str, sweeps.Option]) -> Keys:
        """Those of one cell, less the keys that only other cells use."""
        void = self._void[tuple(map(_kind, options.values()))]
        return remove(sweeps.cell_keys(self._base, options), void.keys() - self.unused.keys())


def _kind(option: sweeps.Option) -> sweeps.Label | None:
    return None if option.is_ordinary else option.label
