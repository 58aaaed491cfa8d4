"""The `[forgetting]` table of a scenario."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, PlainValidator

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal
from neurosim.io.durations import as_written, lifespan_ticks
from neurosim.io.sources import NOTES
from neurosim.laws.formulas import Formula, words_in
from neurosim.laws.law import FACTOR, Law
from neurosim.laws.named import CURVES
from neurosim.scenario.distributions import bounded, drawable, law_keys
from neurosim.scenario.settings import Filled, Key, Listed, Number, as_list, checked

Parameters = Annotated[tuple[Literal["a", "w", "b"], ...], Filled]


def _nested_durations(value: Any) -> Any:
    listed = as_list(value) if hasattr(value, "tolist") and np.ndim(value) else value
    return tuple(map(_nested_durations, listed)) if isinstance(listed, list | tuple) else as_written(listed)


Lifespans = Annotated[Any, PlainValidator(_nested_durations), drawable(0, duration=True, by_neuron=True)]
Curve = Annotated[str, BeforeValidator(lambda own: "1" if type(own) in (int, float) and own == 1 else own)] | None
CURVE_KEYS = ("curve_a", "curve_w", "curve_b")
_Parameters: Any = law_keys("forgetting")


class Forgetting(_Parameters):  # type: ignore[misc]
    """How neurons are lost.

    >>> Forgetting(curve="power", stability="5 days", exponent=0.5).mode
    'bernoulli'
    """

    curve: str = Key("exponential", f"{', '.join(map(repr, CURVES))}, or a formula of age and stability.")
    stability: Lifespans | None = Key(
        None, 'the curve\'s S: a duration, "inf", a distribution, or a list by layer or by neuron.'
    )
    half_life: Lifespans | None = Key(None, "the age at which half are lost, in place of `stability`.")
    mode: Literal["bernoulli", "independent", "deterministic"] = Key(
        "bernoulli", "whether a loss lasts, is drawn afresh at each reading, or scales the neuron."
    )
    unit: Literal["neuron", "synapse"] = Key(
        "neuron", "what is lost: a whole neuron, or each of its outgoing weights by itself."
    )
    decays: Annotated[Parameters | tuple[Parameters, ...], Listed] = Key(
        ("a",), 'a list of what is scaled when deterministic, of "a", "w" and "b"; or one for each layer.', min_length=1
    )
    curve_a: Curve = Key(None, "when deterministic, a formula for the factor of a, in place of p(t).")
    curve_w: Curve = Key(None, "the same for w. Each may name `retention`, `age` and `stability`.")
    curve_b: Curve = Key(None, "the same for b.")
    bias_drop: Number = Key(0.0, "when deterministic, each bias is lowered by this times 1 - p(t).", ge=0, le=1e30)
    compensate_bias: bool = Key(False, "whether each bias follows the signal that is lost below it.")
    noise: Number = Key(0.0, "the standard deviation of the noise on each neuron's output.", ge=0, le=1e30)
    hardwired: Number = Key(0.0, "the share of each layer's neurons that never forget.", ge=0, le=1)
    contagion: Annotated[Number, bounded("forgetting.contagion")] = Key(
        0.0, "the extra rate of loss, per `time_unit`, of a neuron whose feeding neurons are all lost."
    )

    exclusive_keys = (("stability", "half_life"),)

    @classmethod
    def void_keys(cls, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        if keys.get("mode") != "deterministic":
            for key in ("decays", *CURVE_KEYS, "bias_drop"):
                yield key, 'a random loss silences the whole neuron. Remove it, or set mode = "deterministic"'
        else:
            yield "unit", "the deterministic mode scales all synapses of a neuron alike. Remove it"

    def curves(self) -> dict[str, Formula]:
        """For those of "a", "w" and "b" that have one of their own (Def. 2.3)."""
        return {key[-1]: Formula(f"forgetting.{key}", text, FACTOR) for key in CURVE_KEYS if (text := vars(self)[key])}

    def decays_in(self, layers: int) -> list[set[str]]:
        """The parameters that are scaled in each layer."""
        if isinstance(self.decays[0], str):
            return [{*map(str, self.decays), *self.curves()}] * layers
        if len(self.decays) != layers:
            raise refusal("forgetting.decays", self.decays, f"give one list, or one for each of the {layers} layers.")
        return [{*parameters, *self.curves()} for parameters in self.decays]

    def check(self, unit: str) -> None:
        """Refuse what is wrong whatever the network."""
        needs_one = self.curve in CURVES or "stability" in words_in(self.curve)
        if self.stability is None and self.half_life is None and needs_one:
            raise InputError("forgetting.stability is missing. Give `stability` or `half_life`, or choose a `preset`.")
        self._spans(unit)
        clashes = [("unit", "noise"), *((key, "compensate_bias") for key in ("unit", *CURVE_KEYS))]
        for first, second in clashes:
            if self.departs(first) and self.departs(second):
                problem = f"cannot go with forgetting.{first} = {vars(self)[first]!r}. Remove one of the two."
                raise refusal(f"forgetting.{second}", vars(self)[second], problem)

    def departs(self, key: str) -> bool:
        """Whether a key has another value than its default."""
        return bool(vars(self)[key] != type(self).model_fields[key].default)

    def _spans(self, unit: str) -> tuple[str, Any]:
        """The key that was given, and its durations in ticks."""
        key = "stability" if self.half_life is None else "half_life"

        def in_ticks(given: Any) -> Any:
            if isinstance(given, tuple):
                return list(map(in_ticks, given))
            return checked(f"forgetting.{key}", given, lifespan_ticks, unit)

        return key, in_ticks(1.0 if getattr(self, key) is None else getattr(self, key))

    def stabilities(self, layers: Sequence[int], unit: str, law: Law) -> Array:
        """The initial S in ticks of every neuron, for layers of these sizes. Hard-wiring is not applied."""
        key, given = self._spans(unit)
        try:
            spans = _per_neuron(given, layers)
        except ValueError:
            problem = f"does not fit layers of {list(layers)} neurons. Give one value, one a layer, or one a neuron."
            raise refusal(f"forgetting.{key}", list(getattr(self, key)), problem) from None
        if key == "half_life":
            spans = spans / self._half_life_of(law)
        if spans.min() < 1e-19:  # float32 could not hold the lifetimes
            key = "curve" if self.exponent is None else "exponent"
            problem = "falls to a half too late, or never, to go with a half-life. Give `stability`."
            raise refusal(f"forgetting.{key}", getattr(self, key), problem)
        law.check_curve(spans)
        if self.curve not in CURVES and "stability" not in words_in(self.curve) and law.strengthens:
            _note_fixed_pace(self.curve)
        return spans

    def _half_life_of(self, law: Law) -> Array:
        law.check_curve(np.array([law.unit]))
        if not law.is_scale_free:
            problem = "needs a curve that depends on age / stability alone. Give `stability`."
            raise refusal("forgetting.half_life", self.half_life, problem)
        return law.half_life()

    def hardwired_in(self, layers: Sequence[int]) -> Array:
        """Which neurons never forget: the first of each layer."""
        wired = np.concatenate([np.arange(size) < math.floor(self.hardwired * size + 0.5) for size in layers])
        if self.hardwired and not wired.any():
            problem = f"has no effect: that share of {max(layers)} neurons rounds to none. Raise it or remove it."
            raise refusal("forgetting.hardwired", self.hardwired, problem)
        return wired


@cache  # so that it is said once
def _note_fixed_pace(curve: str) -> None:
    effect = "so practice restarts the curve, but cannot slow it. For a spacing effect, use it as the time scale."
    NOTES.warning("forgetting.curve = %.200r does not name `stability`, %s", curve, effect)


def _per_neuron(spans: Any, layers: Sequence[int]) -> Array:
    if not isinstance(spans, list):
        return np.broadcast_to(spans, sum(layers))
    if len(spans) == len(layers):
        return np.concatenate([_per_neuron(part, [size]) for part, size in zip(spans, layers, strict=True)])
    return np.reshape(spans, sum(layers))
