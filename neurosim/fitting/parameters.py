"""The parameters of traces that can be fitted, and which of them a fit frees."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit, logit

from neurosim.compiled.vectors import Array
from neurosim.engine.traces.filtering import MOST_NEURONS
from neurosim.errors import refusal, require_count, suggest
from neurosim.io.durations import TICKS
from neurosim.laws.read_out import ReadOut
from neurosim.laws.rules import Law
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.settings import as_list, build
from neurosim.scenario.tables.network_kinds import Traces

Values: TypeAlias = dict[str, float]
"""Parameters by name. The stability is in days."""


class Parameter(NamedTuple):
    """The search moves in `scale`, within the bounds. It starts from `usual` if the preset's value is outside them."""

    table: str
    scale: Literal["log", "logit", "plain"]
    low: float
    high: float
    usual: float

    def to_search(self, value: float) -> float:
        return float({"log": np.log, "logit": logit, "plain": np.positive}[self.scale](value))

    def from_search(self, position: float) -> float:
        return float({"log": np.exp, "logit": expit, "plain": np.positive}[self.scale](position))

    def is_on_bound(self, value: float) -> bool:
        return any(abs(self.to_search(value) - self.to_search(bound)) < 1e-6 for bound in (self.low, self.high))


PARAMETERS = {
    "stability": Parameter("forgetting", "log", 1e-8, 1e6, 1),
    "exponent": Parameter("forgetting", "log", 0.005, 100, 0.5),
    "gain": Parameter("reinforcement", "log", 1e-3, 1e4, 4),
    "recruit": Parameter("reinforcement", "logit", 0.01, 0.999, 0.65),
    "boost": Parameter("reinforcement", "log", 1e-3, 100, 0.5),
    "threshold": Parameter("network", "plain", -MOST_NEURONS, 2 * MOST_NEURONS, 3),
    "spread": Parameter("network", "log", 0.01, 100, 2),
    "softness": Parameter("network", "log", 0.01, 100, 0.5),
    "drift": Parameter("network", "logit", 1e-4, 0.99, 0.04),
    "familiarity": Parameter("network", "plain", 0, 8, 3),
}
_FITTED_IN = {"lab": ["stability", "exponent", "gain", "recruit", "boost"], "flashcards": list(PARAMETERS)}
_STRUCTURE = ("forgetting.curve", "forgetting.half_life", "reinforcement.rule", "network.neurons", "network.minimum")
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
    return f"{PARAMETERS[name].table}.{name}"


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

    def law(self, values: Values) -> Law:
        counts, get = self.base.reinforcement.rule == "count", values.get
        return Law(get("exponent", 0.0), counts, get("boost", 0.0), get("gain", 0.0), get("recruit", 1.0), True)

    def read_out(self, values: Values) -> ReadOut:
        shape = values["threshold"], values["spread"], values["softness"]
        return ReadOut(self.traces.minimum, *shape, 1 - values.get("drift", 0.0))

    def scenario(self, values: Values) -> Scenario:
        """With five sessions, three ways, as an example to change."""
        keys = {dotted_key(name): values[name] for name in values if name != "familiarity"}
        # With its unit, so that the memory stays the same under another `time_unit`.
        return self.base.replace(keys | {"forgetting.stability": f"{float(values['stability'])!r} days"})


def family(preset: str, free: Iterable[str] | None, changes: Mapping[str, Any], first_views: Array | None) -> Family:
    """`changes` are dotted keys on top of the preset. A parameter among them is held, unless `free` names it.

    `first_views` has their outcomes in a review log, and is None for a study.
    """
    known = [*map(dotted_key, PARAMETERS), *_STRUCTURE]
    for key, value in changes.items():
        if key not in known:
            raise refusal(str(key), value, f"is not a key that a fit takes. {suggest(key, known)}")
    changes = dict(changes)
    given = {key.partition(".")[2].replace("half_life", "stability") for key in changes}
    familiarity = build(Traces, {"familiarity": changes.pop("network.familiarity", 3)}, "network").familiarity
    names = None if free is None else _named(free)
    if changes.get("reinforcement.rule") == "count":
        if first_views is not None:
            problem = 'cannot be fitted to reviews. Use "spacing" or "reset", or fit a study table.'
            raise refusal("reinforcement.rule", "count", problem)
        if names is None or "boost" in names:
            changes.setdefault("reinforcement.boost", PARAMETERS["boost"].usual)
    if names and "spread" in names and preset == "lab":
        changes.setdefault("network.spread", PARAMETERS["spread"].usual)
    base = Scenario(preset=preset, **_EXAMPLE).replace(changes)
    assert isinstance(base.network, Traces)
    require_count("network.neurons", base.network.neurons, 1, MOST_NEURONS)
    values = {"stability": float(base.forgetting.stabilities([1], "day")[0]) / TICKS["day"]}
    idle = _without_effect(base, first_views)
    for name in list(PARAMETERS)[1:]:
        if name not in idle:
            value = getattr(getattr(base, PARAMETERS[name].table), name)
            values[name] = float(familiarity if name == "familiarity" else value)
    if not np.isfinite(values["stability"]):
        raise refusal("forgetting.stability", values["stability"], "never forgets. Give a finite one.")
    if names is None:
        names = [name for name in _FITTED_IN[preset] if name in values and name not in given]
    if "forgetting.half_life" in changes and "exponent" in names and "stability" not in names:
        problem = "cannot be held while the exponent is fitted. Hold forgetting.exponent too, or forgetting.stability."
        raise refusal("forgetting.half_life", changes["forgetting.half_life"], problem)
    for name in (*names, *given):
        if name in idle:
            raise refusal("free" if name in names else "changes", name, f"has no effect: {idle[name]}. Remove it.")
    for name in names:
        if not PARAMETERS[name].low <= values[name] <= PARAMETERS[name].high:
            values[name] = float(PARAMETERS[name].usual)
    return Family(base, values, names)


def _named(free: Iterable[str]) -> list[str]:
    """In the usual order. A dotted key stands for its parameter."""
    listed: Any = as_list(free)
    for name in listed:
        if name not in [*PARAMETERS, *map(dotted_key, PARAMETERS)]:
            raise refusal("free", name, f"is not a parameter. {suggest(name, PARAMETERS)}")
    return [name for name in PARAMETERS if name in listed or dotted_key(name) in listed]


def _without_effect(base: Scenario, first_views: Array | None) -> dict[str, str]:
    """The parameters that cannot bear on the data, each with the reason."""
    rule = base.reinforcement.rule
    idle = dict.fromkeys(("gain", "recruit") if rule != "spacing" else (), 'it belongs to rule = "spacing"')
    if rule != "count":
        idle["boost"] = 'it belongs to rule = "count"'
    if base.forgetting.curve != "power":
        idle["exponent"] = "the exponential curve has none"
    if first_views is None:
        idle |= dict.fromkeys(("drift", "familiarity"), "it shows only in the reviews of single items")
    elif not getattr(base.network, "spread", 0):
        idle |= dict.fromkeys(("drift", "familiarity"), "it needs a `spread`")
    elif first_views.all() or not first_views.any():
        idle["familiarity"] = "the log's first views all have one outcome"
    return idle
