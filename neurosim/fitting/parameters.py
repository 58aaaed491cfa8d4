"""The parameters of traces that can be fitted, and which of them a fit frees."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from neurosim.engine.traces.filtering import MOST_NEURONS
from neurosim.errors import refusal, require_count, suggest
from neurosim.io.durations import TICKS
from neurosim.laws import named
from neurosim.laws.formulas import words_in
from neurosim.laws.law import Law
from neurosim.laws.named import Search
from neurosim.laws.read_out import Evidence, ReadOut
from neurosim.scenario.histories import Histories
from neurosim.scenario.keys import plain
from neurosim.scenario.law import void_parameters
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.settings import as_list
from neurosim.scenario.tables.network_kinds import Traces

Values: TypeAlias = dict[str, float]
"""Parameters by name. Durations are in days."""


class Fittable(NamedTuple):
    table: str
    search: Search
    is_duration: bool = False


PARAMETERS = {
    "stability": Fittable("forgetting", Search("log", 1e-8, 1e6, 1), is_duration=True),
    **{
        name: Fittable(table, parameter.search, parameter.is_duration)
        for table, parameters in named.PARAMETERS.items()
        for name, parameter in parameters.items()
    },
    "threshold": Fittable("network", Search("plain", -MOST_NEURONS, 2 * MOST_NEURONS, 3)),
    "spread": Fittable("network", Search("log", 0.01, 100, 2)),
    "softness": Fittable("network", Search("log", 0.01, 100, 0.5)),
    "drift": Fittable("network", Search("logit", 1e-4, 0.99, 0.04)),
    "familiarity": Fittable("network", Search("plain", 0, 8, 3)),
    "hard_below": Fittable("network", Search("plain", -64, 64, Evidence().hard_below)),
    "grade_noise": Fittable("network", Search("log", 0.01, 100, Evidence().grade_noise)),
    "slowness": Fittable("network", Search("plain", -10, 10, Evidence().slowness)),
    "quickening": Fittable("network", Search("log", 1e-4, 10, Evidence().quickening)),
    "form": Fittable("network", Search("log", 0.01, 100, 1)),
    "ability": Fittable("network", Search("log", 0.01, 100, 1)),
    "easiness": Fittable("network", Search("log", 0.01, 100, 1)),
}
_OF_CLASSES = ("ability", "easiness")
_OF_LOGS = ("familiarity", *Evidence._fields, "form", *_OF_CLASSES)  # a preset has no value for these
POOLED = {
    "stability": 0.6, "exponent": 0.38, "gain": 2.0, "recruit": 0.8, "threshold": 3.3, "spread": 2.4, "softness": 0.9,
    "drift": 0.016, "familiarity": 1.5,
}  # fmt: skip
"""Typical of several people's flashcards. What a fit to a log frees starts here, and its prior is centred here."""
_OF_LAWS = [name for name, parameter in PARAMETERS.items() if parameter.table != "network"]
_SELDOM_DETERMINED = {"ceiling", "refractory"}
_STRUCTURE = (
    "forgetting.curve", "forgetting.half_life", "reinforcement.rule", "reinforcement.practice", "network.neurons",
    "network.minimum",
)  # fmt: skip
_EXAMPLE = {
    "replicates": 1000,
    "seed": 1,
    "network": {"items": 50},
    "schedules": {
        "crammed": {"kind": "massed", "sessions": 5, "gap": "30 min"},
        "daily": {"kind": "uniform", "sessions": 5, "gap": 1},
        "weekly": {"kind": "uniform", "sessions": 5, "gap": 7},
    },
    "probes": {"every": 7, "until": 365},
}


def dotted_key(name: str) -> str:
    return f"{PARAMETERS[name].table if name in PARAMETERS else 'parameters'}.{name}"


def is_duration(name: str) -> bool:
    """Of a named parameter, also one that is an experiment's own."""
    return (name := name.partition("[")[0]) in PARAMETERS and PARAMETERS[name].is_duration


def with_unit(name: str) -> str:
    return name + " (days)" * is_duration(name)


def _search_from(value: float) -> Search:
    """For a parameter of the user's own. One that starts above 0 stays so."""
    if value > 0:
        return Search("log", value * 1e-6, value * 1e6, value)
    return Search("plain", min(1e3 * value, -1e3), max(-1e3 * value, 1e3), value)


@dataclass(frozen=True)
class Family:
    """The memories that a fit chooses among: `base`, with any values for the `free` parameters."""

    base: Scenario
    values: Values
    """Every parameter that bears on the data, as the fit starts."""
    free: list[str]

    @property
    def traces(self) -> Traces:
        assert isinstance(self.base.network, Traces)
        return self.base.network

    @property
    def steps_with_threshold(self) -> bool:
        """Without spread or softness, only a threshold's whole number counts."""
        return "threshold" in self.free and not (self.values["spread"] or self.values["softness"])

    @property
    def moving(self) -> list[str]:
        """The free parameters that the search can move by small steps."""
        return [name for name in self.free if name != "threshold" or not self.steps_with_threshold]

    def search(self, name: str) -> Search:
        return _search_from(self.values[name]) if name in self.base.parameters else PARAMETERS[name].search

    @cached_property
    def _law(self) -> Law:
        return self.base.law()

    def law(self, values: Values) -> Law:
        return self._law.with_values(values)

    def read_out(self, values: Values) -> ReadOut:
        shape = values["threshold"], values["spread"], values["softness"]
        return ReadOut(self.traces.minimum, *shape, 1 - values.get("drift", 0.0))

    def scenario(self, values: Values) -> Scenario:
        """With five sessions, three ways, as an example to change. In a class, each replicate is another learner."""
        keys: dict[str, Any] = {}
        for name in values.keys() - ({*_OF_LOGS} - {"form"}):
            own = self.base.parameters.get(name)
            timed = isinstance(own, str) if own is not None else PARAMETERS[name].is_duration
            # With its unit, so that the memory stays the same under another `time_unit`.
            key = dotted_key(name) if own is None else f"parameters.{name}"
            keys[key] = f"{float(values[name])!r} days" if timed else float(values[name])
        if easiness := values.get("easiness"):
            keys["network.spread"] = math.hypot(values["spread"], easiness)
        if ability := values.get("ability"):
            keys["network.threshold"] = {"distribution": "normal", "mean": values["threshold"], "sd": ability}
        return self.base.replace(dict(sorted(keys.items())))


def family(preset: str, free: Iterable[str] | None, changes: Mapping[str, Any], log: Histories | None) -> Family:
    """`changes` are dotted keys on top of the preset. A parameter among them is held, unless `free` names it.

    `log` is None for a study.
    """
    known = [*map(dotted_key, PARAMETERS), *_STRUCTURE]
    for key, value in changes.items():
        if key not in known and not str(key).startswith("parameters."):
            raise refusal(str(key), value, f"is not a key that a fit takes. {suggest(key, known)}")
        if str(key).startswith("parameters.") and key.removeprefix("parameters.") in PARAMETERS.keys() - _OF_LAWS:
            raise refusal(key, value, "has the name of a key that a fit takes. Rename it.")
    changes, own = dict(changes), [key.partition(".")[2] for key in changes if key.startswith("parameters.")]
    given = {key.partition(".")[2].replace("half_life", "stability") for key in changes}
    of_logs = {name: float(PARAMETERS[name].search.usual) for name in _OF_LOGS}
    for name in _OF_LOGS:
        if (key := dotted_key(name)) in changes:
            of_logs[name] = _within_bounds(key, changes.pop(key), PARAMETERS[name].search)
    names = None if free is None else _named(free, own)
    if changes.get("reinforcement.rule") == "count":
        if log is not None:
            problem = 'cannot be fitted to reviews. Use "spacing" or "reset", or fit a study table.'
            raise refusal("reinforcement.rule", "count", problem)
        if names is None or "boost" in names:
            changes.setdefault("reinforcement.boost", PARAMETERS["boost"].search.usual)
    if names and "retrieval" in names:
        changes.setdefault("reinforcement.retrieval", PARAMETERS["retrieval"].search.usual)
    if log is not None and changes.get("reinforcement.retrieval"):
        changes.setdefault("reinforcement.practice", "review")
    if names and "spread" in names and preset == "lab":
        changes.setdefault("network.spread", PARAMETERS["spread"].search.usual)
    base = Scenario(preset=preset, **_EXAMPLE).replace(changes)
    for key in base._drawn().sources:
        raise refusal(key, changes[key], "a fit takes no distribution. Give a number.")
    assert isinstance(base.network, Traces)
    require_count("network.neurons", base.network.neurons, 1, MOST_NEURONS)
    law, idle = base.law(), _without_effect(base, given, log)
    held = {**law.parameters, **dict(base.network), **of_logs}
    held["stability"] = base.forgetting.stabilities([1], "day", law)[0] / TICKS["day"]
    values = {name: float(held[name]) for name in (*PARAMETERS, *own) if name not in idle or name == "stability"}
    if not np.isfinite(values["stability"]):
        raise refusal("forgetting.stability", values["stability"], "never forgets. Give a finite one.")
    if names is None:
        usual = [*_OF_LAWS, *_OF_CLASSES] if preset == "lab" else PARAMETERS
        names = [name for name in usual if name not in {*idle, *given, *_SELDOM_DETERMINED}]
    if "forgetting.half_life" in changes and "stability" not in names and law.curve_parameters.intersection(names):
        shape = min(law.curve_parameters.intersection(names))
        problem = f"cannot be held while the {shape} is fitted. Hold {dotted_key(shape)} too, or forgetting.stability."
        raise refusal("forgetting.half_life", changes["forgetting.half_life"], problem)
    for name in (*names, *given):
        if name in idle and (name in names or name != "recruit" or law.recruit == name):
            raise refusal("free" if name in names else "changes", name, f"has no effect: {idle[name]}. Remove it.")
    for name in set(names).difference(own):
        if not (search := PARAMETERS[name].search).low <= values[name] <= search.high:
            values[name] = float(search.usual)
    if log is not None and preset == "flashcards":
        values |= {name: POOLED[name] for name in names if name in POOLED and name not in {*given, *own}}
    if not names:  # the preset is scored as it stands, on each item's passes and fails alone
        values = {name: value for name, value in values.items() if name not in {"form", *Evidence._fields} - given}
    return Family(base, values, names)


def _within_bounds(key: str, value: Any, search: Search) -> float:
    low = 0 if search.scale == "log" and key != "network.grade_noise" else search.low
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= search.high:
        raise refusal(key, value, f"should be a number from {low:g} to {search.high:g}.")
    return float(value)


def _named(free: Iterable[str], own: list[str]) -> list[str]:
    """In the usual order, and then the user's `own`. A dotted key stands for its parameter."""
    listed: Any = as_list(free)
    known = list(dict.fromkeys([*PARAMETERS, *own]))
    for name in listed:
        if name not in [*known, *map(dotted_key, known)]:
            fix = f'{suggest(name, known)} A formula\'s own needs a first value in `changes`, as "parameters.NAME".'
            raise refusal("free", name, f"is not a parameter. {fix}")
    return [name for name in known if name in listed or dotted_key(name) in listed]


def _without_effect(base: Scenario, given: set[str], log: Histories | None) -> dict[str, str]:
    """The parameters that cannot bear on the data, each with the reason."""
    unused = void_parameters(plain(base))
    idle = {name: reason.partition(". ")[0] for (_, name), reason in unused if name not in base.parameters}
    if isinstance(base.reinforcement.recruit, str):
        idle["recruit"] = "it is a formula, whose own parameters can be fitted"
    if not base.reinforcement.retrieval and base.reinforcement.rule == "spacing" and "retrieval" not in given:
        idle["retrieval"] = "it is 0"
    if base.forgetting.curve not in named.CURVES and "stability" not in words_in(base.forgetting.curve):
        idle["stability"] = "the curve does not name it"
    if log is None:
        return idle | dict.fromkeys(("drift", *_OF_LOGS), "it shows only in the reviews of single items")
    if not getattr(base.network, "spread", 0):
        idle |= dict.fromkeys(("drift", "familiarity"), "it needs a `spread`")
    elif len(np.unique(log.recalled[log.first_view])) < 2:
        idle["familiarity"] = "the log's first views all have one outcome"
    if log.grade is None or len(np.unique(log.grade[log.grade > 1])) < 2:
        idle |= dict.fromkeys(("hard_below", "grade_noise"), "the log has no passes of different grades")
    if log.pace is None or not (np.abs(log.pace) > 1e-6).any():
        idle |= dict.fromkeys(("slowness", "quickening"), "the log has no answer times that differ")
    if not log.repeats_count:
        idle |= dict.fromkeys(_OF_CLASSES, "the log has one learner")
    return idle
