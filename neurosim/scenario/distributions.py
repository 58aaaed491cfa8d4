"""Distributions, and the keys that may have one in place of a number."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, GetPydanticSchema, ValidationError, WrapValidator, create_model, model_validator
from scipy.special import betaincinv, ndtri

from neurosim.compiled.draws import lognormals, normals, uniforms
from neurosim.compiled.vectors import Array
from neurosim.errors import InputError
from neurosim.io.durations import TICKS, Duration, exact_ticks
from neurosim.laws.named import PARAMETERS, POSITIVE
from neurosim.scenario.settings import Code, Key, Number, Settings, checked, explained

BOUNDS: dict[str, Mapping[str, float]] = {
    "forgetting.stability": POSITIVE,
    "forgetting.half_life": POSITIVE,
    **{f"{table}.{name}": own.bounds for table, parameters in PARAMETERS.items() for name, own in parameters.items()},
    "forgetting.contagion": {"ge": 0, "le": 1e30},
    "network.threshold": {"ge": -1e9, "le": 1e9},
    "network.spread": {"ge": 0, "le": 1e9},
    "network.softness": {"ge": 0, "le": 1e9},
    "network.drift": {"ge": 0, "le": 1},
    "network.form_now": {"ge": -1e9, "le": 1e9},
}
"""The keys that can be drawn, beside those of `[parameters]`, with their bounds as pydantic names them."""

_KEYS = {"normal": ("mean", "sd"), "lognormal": ("median", "sigma"), "uniform": ("low", "high"), "beta": ("a", "b")}
_REACH = {"normal": (-math.inf, math.inf), "lognormal": (0, math.inf), "beta": (0, 1)}
_LARGE, _SMALL = 1e6, 1e-3  # bounds beyond these only keep arithmetic finite, and a tail may be clipped to them


class Distribution(Settings):
    """In place of a number: a value that each replicate draws for itself. All schedules get the same draws."""

    distribution: Literal["normal", "lognormal", "uniform", "beta"] = Key(..., "the family of the distribution.")
    mean: Duration | None = Key(None, "the mean of a normal distribution.")
    sd: Duration | None = Key(None, "the standard deviation of a normal distribution.")
    median: Duration | None = Key(None, "the median of a lognormal distribution.")
    sigma: Number | None = Key(None, "the standard deviation of a lognormal's logarithm.", ge=0, le=10)
    low: Duration | None = Key(None, "the lower end of a uniform distribution.")
    high: Duration | None = Key(None, "the upper end of a uniform distribution.")
    a: Number | None = Key(None, "the first shape of a beta distribution, whose mean is a / (a + b).", gt=0)
    b: Number | None = Key(None, "the second shape of a beta distribution.", gt=0)
    per: Literal["replicate", "item", "neuron"] = Key(
        "replicate", "what gets a draw of its own. All but `stability` and `half_life` go by replicate."
    )

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        own = _KEYS[self.distribution]
        if self.given().keys() - {"distribution", "per"} != set(own):
            raise InputError(f"a {self.distribution} distribution takes `{own[0]}` and `{own[1]}`. Give just those.")
        first, second = self.shape("day")
        if not math.isfinite(first + second) or (self.distribution == "lognormal" and first <= 0):
            positive = ", and above 0" * (self.median is not None)
            raise InputError(f"`{own[0]}` and `{own[1]}` should be finite{positive}.")
        if self.low is None and second < 0:
            raise InputError(f"`{own[1]}` should be at least 0.")
        # A bare number and a duration cannot be compared here, where the scenario's unit is not known.
        if self.low is not None and type(self.low) is type(self.high) and second < first:
            raise InputError("`high` should be at least `low`.")
        return self

    def shape(self, unit: str) -> list[float]:
        """Its two numbers, with durations in `unit`."""
        given = {key: getattr(self, key) for key in _KEYS[self.distribution]}
        return [
            float(checked(key, value, exact_ticks, unit) / TICKS[unit]) if isinstance(value, str) else value
            for key, value in given.items()
        ]

    def quantile(self, share: Any, unit: str) -> Array:
        first, second = self.shape(unit)
        match self.distribution:
            case "normal":
                return np.asarray(first + second * ndtri(share))
            case "lognormal":
                return np.asarray(first * np.exp(second * ndtri(share)))
            case "uniform":
                return np.asarray(first + (second - first) * share)
        return np.asarray(np.clip(betaincinv(first, second, share), 1e-30, 1))

    def sample(self, key: int, replicates: Array, units: Array | int, unit: str, dtype: type = np.float64) -> Array:
        """As [replicate, unit]."""
        first, second = self.shape(unit)
        if self.distribution == "lognormal":
            return np.asarray(first * lognormals(key, replicates, units, 0, second).astype(dtype, copy=False))
        if self.distribution == "normal":
            return np.asarray(first + second * normals(key, replicates, units, 0).astype(dtype, copy=False))
        return self.quantile(uniforms(key, replicates, units, 0).astype(dtype, copy=False), unit)

    def require_within(self, low: float, high: float) -> None:
        least, most = _REACH.get(self.distribution) or sorted(self.shape("day"))
        if self.distribution != "uniform":
            low = -math.inf if low <= -_LARGE else 0 if 0 < low <= _SMALL else low
            high = high if high < _LARGE else math.inf
        if least < low or most > high or (low > 0 and most <= 0):
            fits = "beta or uniform" if high <= 1 else "lognormal or uniform" if high >= _LARGE else "uniform"
            beyond = f"below {low:.3g}" if least < low else f"above {high:.3g}"
            raise ValueError(
                f"can give values {beyond}, which this key cannot take. Use a {fits} one that stays within."
            )


def drawable(low: float = -math.inf, high: float = math.inf, duration: bool = False, by_neuron: bool = False) -> Any:
    """For the annotation of a key: it also takes a distribution that stays within these bounds."""

    def validate(given: Any, handler: Code) -> Any:
        if not isinstance(given, Mapping | Distribution):
            return handler(given)
        try:
            found = Distribution.model_validate(given)
        except ValidationError as error:
            raise ValueError(str(explained(Distribution, error))) from None
        if found.per != "replicate" and not by_neuron:
            raise ValueError(f"cannot differ by {found.per}: only a stability or a half-life can. Remove `per`.")
        if not duration and any(isinstance(getattr(found, key), str) for key in _KEYS[found.distribution]):
            raise ValueError("is not a duration. Give the distribution plain numbers.")
        found.require_within(low, high)
        return found

    return WrapValidator(validate)


def bounded(key: str) -> Any:
    """For the annotation of a key: it takes a number within its `BOUNDS`, or a distribution."""
    bounds: Mapping[str, Any] = BOUNDS[key]
    low, high = bounds.get("ge", bounds.get("gt", -math.inf)), bounds.get("le", math.inf)
    number = Annotated[Number, Field(**bounds), drawable(low, high)]
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(number))


def _or_a_formula(given: Any, handler: Code) -> Any:
    """Text that is a number stands for it, as it does in other keys."""
    if isinstance(given, str):
        try:
            float(given)
        except ValueError:
            return given
    return handler(given)


def law_keys(table: str) -> Any:
    """A base class that has the parameters of a table's named curves or rules as its keys."""
    fields: dict[str, Any] = {}
    for name, parameter in PARAMETERS[table].items():
        kind: Any = Annotated[Number, bounded(f"{table}.{name}")]
        if parameter.is_duration:
            kind = Annotated[Duration, drawable(0, duration=True)]
        elif name == "recruit":
            kind = Annotated[kind, WrapValidator(_or_a_formula)]
        fields[name] = kind | None, Key(parameter.default, parameter.description)
    return create_model(f"{table.title()}Parameters", __base__=Settings, **fields)
