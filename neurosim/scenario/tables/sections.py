"""The `[forgetting]`, `[reinforcement]` and `[probes]` tables of a scenario."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PlainValidator, StrictBool

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal
from neurosim.io.durations import Duration, as_written, exact_ticks, lifespan_ticks, multiples, ticks
from neurosim.laws.curves import lifetime
from neurosim.scenario.settings import Count, Filled, Listed, Number, Settings, as_list, checked, is_array

MOST_TIMES = 1_000_000
"""The limit on the probes of a scenario, and on the sessions of a schedule."""

Metric = Literal["retained", "recall", "output", "error", "max_error", "firings", "practices", "backlog"]
Parameters = Annotated[tuple[Literal["a", "w", "b"], ...], Filled]
Times = Annotated[tuple[Duration, ...], Listed, Field(min_length=1, max_length=MOST_TIMES)]


def _nested_durations(value: Any) -> Any:
    listed = as_list(value) if is_array(value) and np.ndim(value) else value
    return tuple(map(_nested_durations, listed)) if isinstance(listed, list | tuple) else as_written(listed)


Lifespans = Annotated[Any, PlainValidator(_nested_durations)]


class Forgetting(Settings):
    """How neurons are lost.

    >>> Forgetting(curve="power", stability="5 days", exponent=0.5).mode
    'bernoulli'
    """

    curve: Literal["exponential", "power"] = Field("exponential", description="the shape of the forgetting curve.")
    stability: Lifespans | None = Field(
        None, description='the curve\'s S: a duration or "inf", or a list with one for each layer or each neuron.'
    )
    half_life: Lifespans | None = Field(None, description="the age at which half are lost, in place of `stability`.")
    exponent: Number | None = Field(None, ge=1e-3, le=1e6, description="the d of the power curve (1 + t/S)^-d.")
    mode: Literal["bernoulli", "independent", "deterministic"] = Field(
        "bernoulli", description="whether a loss lasts, is drawn afresh at each reading, or scales the neuron."
    )
    decays: Annotated[Parameters | tuple[Parameters, ...], Listed] = Field(
        ("a",),
        min_length=1,
        description='a list of what is scaled when deterministic, of "a", "w" and "b"; or one for each layer.',
    )
    compensate_bias: bool = Field(False, description="whether each bias follows the signal that is lost below it.")
    noise: Number = Field(
        0.0, ge=0, le=1e30, description="the standard deviation of the noise on each neuron's output."
    )
    hardwired: Number = Field(0.0, ge=0, le=1, description="the share of each layer's neurons that never forget.")

    exclusive_keys = (("stability", "half_life"),)

    @classmethod
    def void_keys(cls, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        if keys.get("curve") != "power":
            yield "exponent", 'the exponential curve has none. Remove it, or set curve = "power"'
        if keys.get("mode") != "deterministic":
            yield "decays", 'a random loss silences the whole neuron. Remove it, or set mode = "deterministic"'

    def decays_in(self, layers: int) -> list[set[str]]:
        """The parameters that are scaled in each layer."""
        if isinstance(self.decays[0], str):
            return [set(map(str, self.decays))] * layers
        if len(self.decays) != layers:
            raise refusal("forgetting.decays", self.decays, f"give one list, or one for each of the {layers} layers.")
        return [set(parameters) for parameters in self.decays]

    def check(self, unit: str) -> None:
        """Refuse what is wrong whatever the network."""
        if self.stability is None and self.half_life is None:
            raise InputError("forgetting.stability is missing. Give `stability` or `half_life`, or choose a `preset`.")
        if self.curve == "power" and self.exponent is None:
            raise InputError("forgetting.exponent is missing. The power curve needs one, such as 0.5.")
        self._spans(unit)

    def _spans(self, unit: str) -> tuple[str, Any]:
        """The key that was given, and its durations in ticks."""
        key = "stability" if self.half_life is None else "half_life"

        def in_ticks(given: Any) -> Any:
            if isinstance(given, tuple):
                return list(map(in_ticks, given))
            return checked(f"forgetting.{key}", given, lifespan_ticks, unit)

        return key, in_ticks(getattr(self, key))

    def stabilities(self, layers: Sequence[int], unit: str) -> Array:
        """The initial S in ticks of every neuron, for layers of these sizes. Hard-wiring is not applied."""
        key, given = self._spans(unit)
        try:
            spans = _per_neuron(given, layers)
        except ValueError:
            problem = f"does not fit layers of {list(layers)} neurons. Give one value, one a layer, or one a neuron."
            raise refusal(f"forgetting.{key}", list(getattr(self, key)), problem) from None
        if key == "half_life":
            spans = spans / lifetime(math.log(2), 1.0, self.exponent or 0.0)
        if spans.min() < 1e-19:  # float32 could not hold the lifetimes
            raise refusal("forgetting.exponent", self.exponent, "too small to go with a half-life. Give `stability`.")
        return spans

    def hardwired_in(self, layers: Sequence[int]) -> Array:
        """Which neurons never forget: the first of each layer."""
        wired = np.concatenate([np.arange(size) < math.floor(self.hardwired * size + 0.5) for size in layers])
        if self.hardwired and not wired.any():
            problem = f"has no effect: that share of {max(layers)} neurons rounds to none. Raise it or remove it."
            raise refusal("forgetting.hardwired", self.hardwired, problem)
        return wired


def _per_neuron(spans: Any, layers: Sequence[int]) -> Array:
    if not isinstance(spans, list):
        return np.broadcast_to(spans, sum(layers))
    if len(spans) == len(layers):
        return np.concatenate([_per_neuron(part, [size]) for part, size in zip(spans, layers, strict=True)])
    return np.reshape(spans, sum(layers))


class Reinforcement(Settings):
    """What practice does to the neurons that fire.

    >>> Reinforcement(gain=4, recruit=0.6).rule
    'spacing'
    """

    rule: Literal["spacing", "reset", "count"] = Field("spacing", description="what firing does to a neuron.")
    gain: Number | None = Field(
        None, ge=0, le=1e9, description="the stability gained for each unit of time since the last reinforcement."
    )
    recruit: Number = Field(1.0, gt=0, le=1, description="the chance that practice brings in a lost or idle neuron.")
    boost: Number | None = Field(None, ge=0, le=1e9, description="the β of Eq. 15: each firing multiplies p by e^β.")
    practice: Literal["study", "recall"] = Field(
        "study", description="whether lost neurons can be relearned (study), or only survivors fire (recall)."
    )

    @classmethod
    def void_keys(cls, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        for key, rule in {"gain": "spacing", "recruit": "spacing", "boost": "count"}.items():
            if keys.get("rule", "spacing") != rule:
                yield key, f'only rule = "{rule}" uses it. Remove it, or choose that rule'

    def require_complete(self) -> None:
        """Practice needs the one number that its rule has no default for."""
        needed = {"spacing": "gain", "count": "boost"}.get(self.rule)
        if needed and getattr(self, needed) is None:
            raise InputError(
                f'reinforcement.{needed} is missing. Practice under rule = "{self.rule}" needs it: '
                'give one, choose a `preset`, or set rule = "reset".'
            )


class Probes(Settings):
    """When memory is read, and what is measured.

    >>> Probes(every=3, until=10).ticks("microsecond").tolist()
    [0, 3, 6, 9, 10]
    """

    times: Times | None = Field(None, description="a list of the times to probe, in place of `every` and `until`.")
    every: Duration | None = Field(None, description="the gap between probes, which start at 0.")
    until: Duration | None = Field(None, description="the time of the last probe.")
    metrics: Annotated[tuple[Metric, ...], Listed, Filled] | None = Field(
        None, description="a list of what to measure."
    )
    by: Annotated[tuple[Literal["layer", "item"], ...], Listed] = Field(
        (), description='a list with "layer", "item" or both, to measure each of those too.'
    )

    events: StrictBool | Annotated[tuple[Annotated[Count, Field(ge=0)], ...], Filled] = Field(
        False, description="true to record every neuron's events in all replicates, or a list of their numbers."
    )

    exclusive_keys = (("times", "every"), ("times", "until"))

    def ticks(self, unit: str) -> Array:
        """The distinct times to probe, in order."""
        if self.times is not None:
            return np.unique(np.array([checked("probes.times", time, ticks, unit) for time in self.times], np.int64))
        if self.every is None or self.until is None:
            missing = "every" if self.every is None else "until"
            raise InputError(f"probes.{missing} is missing. Give `every` and `until`, or a list of `times`.")
        every, until = (
            checked("probes.every", self.every, exact_ticks, unit),
            checked("probes.until", self.until, ticks, unit),
        )
        if every < 1 or until / every > MOST_TIMES:
            problem = f"too short. Give at least a microsecond, and at most {MOST_TIMES:,} probes up to `until`."
            raise refusal("probes.every", self.every, problem)
        grid = multiples(every, int(until / every) + 1)
        return np.append(grid[grid < until], until)
