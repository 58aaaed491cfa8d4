"""The curves and rules that have names. To add one, add its entry here.

Its parameters then become keys of a scenario, with their errors and their lines in the manual, and can be swept,
drawn and fitted. These formulas hold in any unit of time, so kernels use them on the clock's own.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

POSITIVE: Mapping[str, float] = {"gt": 0.0}
_NONE: Mapping[str, Any] = MappingProxyType({})


class Search(NamedTuple):
    """A fit moves a parameter in `scale`, within the bounds. It starts from `usual` if it has no value within them."""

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


class Parameter(NamedTuple):
    description: str
    bounds: Mapping[str, float]
    """As pydantic takes them."""
    search: Search
    """A duration is searched in days."""
    default: Any = None
    is_duration: bool = False


class NamedCurve(NamedTuple):
    hazard: str
    """The cumulative hazard, which is −log of the retention."""
    lifetime: str | None = None
    """The time that it takes, from `age` on, for that to grow by `hazard`. Without it, a search finds it."""
    parameters: Mapping[str, Parameter] = _NONE


class NamedRule(NamedTuple):
    stability: str | None
    """The new stability of a retained neuron that fires. None stands for Eq. 15, which is a transition of its own."""
    parameters: Mapping[str, Parameter] = _NONE
    held: Mapping[str, float] = _NONE
    """Values that the rule sets, and a scenario cannot."""
    terms: Mapping[str, str] = _NONE
    """Each is added to `stability` if the parameter of its name is not 0, so that it costs nothing otherwise."""


_FROM_0 = {"ge": 0, "le": 1e9}
_EXPONENT = Parameter("the d of the power curve (1 + t/S)^-d.", {"ge": 1e-3, "le": 1e6}, Search("log", 0.005, 100, 0.5))
_BOOST = Parameter("the β of Eq. 15: each firing multiplies p by e^β.", _FROM_0, Search("log", 1e-3, 100, 0.5))
_OF_SPACING = {
    "gain": Parameter(
        "the stability gained for each unit of time since the last reinforcement.", _FROM_0, Search("log", 1e-3, 1e4, 4)
    ),
    "recruit": Parameter(
        "the chance that practice brings in a lost or idle neuron, or a formula for it.",
        {"gt": 0, "le": 1},
        Search("logit", 0.01, 0.999, 0.65),
        default=1.0,
    ),
    "retrieval": Parameter(
        "how many times its own stability a retained neuron gains, at most, in a recall or a review.",
        _FROM_0,
        Search("log", 1e-3, 1e3, 3),
        default=0.0,
    ),
    "ceiling": Parameter(
        "the stability at which `retrieval` has half its strength.",
        POSITIVE,
        Search("log", 1e-3, 1e5, 14),
        default="14 days",
        is_duration=True,
    ),
    "refractory": Parameter(
        "the time since the last session at which `retrieval` has half its strength.",
        POSITIVE,
        Search("log", 1e-6, 1e3, 4 / 1440),
        default="4 min",
        is_duration=True,
    ),
}
_RETRIEVAL = "retrieved * retrieval * stability / (1 + stability / ceiling) * (age / (age + refractory))"

CURVES = {
    "exponential": NamedCurve("age / stability", "stability * hazard"),
    "power": NamedCurve(
        "exponent * log1p(age / stability)",
        "(stability + age) * expm1(hazard * (1 / exponent))",
        {"exponent": _EXPONENT},
    ),
}
RULES = {
    "spacing": NamedRule("stability + gain * age", _OF_SPACING, terms={"retrieval": _RETRIEVAL}),
    "reset": NamedRule("stability + gain * age", held={"gain": 0, "recruit": 1}),  # so it shares the kernels of spacing
    "count": NamedRule(None, {"boost": _BOOST}),
}
PARAMETERS = {
    "forgetting": {name: parameter for curve in CURVES.values() for name, parameter in curve.parameters.items()},
    "reinforcement": {name: parameter for rule in RULES.values() for name, parameter in rule.parameters.items()},
}
"""By the table of a scenario in which they are keys."""
