"""The synaptic vesicles of section 8.3: their `[network]` table, and their exact law."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator
from scipy.special import betainc, gammaln, xlog1py, xlogy

from neurosim.compiled.vectors import Array
from neurosim.errors import refusal
from neurosim.io.arrays import finite_array
from neurosim.scenario.settings import Count, Key, Settings
from neurosim.scenario.tables.forgetting import Forgetting

_WIDEST_EXACT_CHAIN = 2000

FRESH_INPUTS = "the inputs of vesicles are on or off afresh at each probe"


class Vesicles(Settings):
    """Layers of units that fire when enough of their inputs are on. The first layer's are on with the chance φ(t).

    >>> vesicles = Vesicles(inputs=3, depth=2)
    >>> vesicles.recall(0.4).round(9).item(), vesicles.tipping_point
    (0.284483584, 0.5)
    """

    kind: Literal["vesicles"] = "vesicles"
    depth: Count = Key(1, "the number of layers.", ge=1, le=10**4)
    width: Count = Key(1, "the number of vesicles in a layer.", ge=1, le=10**9)
    inputs: Count = Key(..., "the number of inputs of each vesicle.", ge=1, le=10**6)
    threshold: Count | None = Key(
        None, "the inputs that must be on for a vesicle to fire. The default is half, rounded up.", ge=1
    )
    wiring: Literal["tree", "sampled"] = Key(
        "tree", "whether a vesicle has inputs of its own, or draws them from the `width` vesicles below."
    )
    combine: Literal["share", "any"] = Key(
        "share", "whether recall is the share of the top vesicles that fire, or 1 if any does (their OR)."
    )

    @classmethod
    def void_keys(cls, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        if keys.get("depth", 1) == 1:
            yield "wiring", "one layer has no vesicles below it. Remove it, or raise `depth`"
        if keys.get("width", 1) == 1:
            yield "combine", "there is only one top vesicle. Remove it, or raise `width`"

    @staticmethod
    def void_elsewhere(keys: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], str]]:
        """The keys of a scenario's other tables that vesicles leave without effect."""
        for key in ("mode", "unit", "decays", "compensate_bias", "noise", "hardwired", "contagion"):
            yield ("forgetting", key), f"{FRESH_INPUTS}, by the curve alone. Remove it"
        yield ("preset",), "presets are fitted to traces. Remove it, and give [forgetting]"
        yield ("task",), "vesicles need no examples. Remove the table"
        for name in filter(keys.get, ("reinforcement", "schedules")):
            yield (name,), 'vesicles keep nothing that practice could change. Remove it, or use kind = "traces"'
        if isinstance(keys.get("probes"), dict) and keys["probes"].get("by"):
            yield ("probes", "by"), "only the top vesicles are read. Remove it, and lower `depth` to see other layers"

    @model_validator(mode="after")
    def _can_fire(self) -> Self:
        if self.needed > self.inputs:
            problem = f"a vesicle has only {self.inputs} inputs, so none could fire. Lower it, or raise `inputs`."
            raise refusal("network.threshold", self.threshold, problem)
        return self

    def check(self, forgetting: Forgetting) -> None:
        """Refuse what `void_elsewhere` lets pass: a mode that repeats the default, and a list of stabilities."""
        for key, value in forgetting.given().items():
            if key == "mode":
                raise refusal("forgetting.mode", value, f"has no effect: {FRESH_INPUTS}. Remove it.")
            if key in ("stability", "half_life") and isinstance(value, tuple):
                raise refusal(f"forgetting.{key}", list(value), "only the first layer's inputs decay. Give one value.")

    @property
    def needed(self) -> int:
        """The threshold in use."""
        return self.threshold or (self.inputs + 1) // 2

    @property
    def tipping_point(self) -> float | None:
        """The p that a layer leaves as it is. Depth drives a larger one to 1, and a smaller one to 0.

        There is none if a vesicle needs only one of its inputs, or all of them.
        """
        from scipy.optimize import brentq  # slow to import

        if not 1 < self.needed < self.inputs:
            return None
        if 2 * self.needed == self.inputs + 1:
            return 0.5
        return float(brentq(lambda p: float(self._fires(p)) - p, 1e-15, 1 - 1e-15, xtol=1e-300))

    def _fires(self, p: Array | float) -> Array:
        """The p̃ of Eq. 139, which is a regularised incomplete beta function."""
        spare = self.inputs - self.needed + 1
        return np.where((p == 0.5) & (self.needed == spare), 0.5, betainc(self.needed, spare, p))

    def recall(self, p: ArrayLike) -> Array:
        """The exact mean of `recall`, when the first layer's inputs are on with the chance `p`."""
        return self.moments(p)[0]

    def moments(self, p: ArrayLike) -> tuple[Array, Array]:
        """The exact mean of `recall`, and its variance from one replicate to the next."""
        chances = finite_array("p", p, np.dtype(np.float64))
        if ((chances < 0) | (chances > 1)).any():
            raise refusal("p", p, "should lie between 0 and 1.")
        if self.wiring == "tree":
            for _ in range(self.depth):
                chances = self._fires(chances)
            mean, square = self._top_moments(chances)
        else:
            mean, square = self._sampled_moments(self._fires(chances))
        return np.asarray(mean), np.asarray(np.maximum(square - mean**2, 0))

    def _top_moments(self, fires: Array) -> Array:
        """The means of `recall` and of its square, when top vesicles fire apart from each other (Eq. 138)."""
        if self.combine == "any":
            return np.stack([-np.expm1(xlog1py(self.width, -fires))] * 2)
        return np.stack([fires, fires**2 + fires * (1 - fires) / self.width])

    def _sampled_moments(self, first: Array) -> Array:
        """The layers' counts are a Markov chain, which is summed from the top down."""
        if self.width > _WIDEST_EXACT_CHAIN:
            problem = f"sampled wiring is summed exactly up to a width of {_WIDEST_EXACT_CHAIN:,}. Lower it."
            raise refusal("network.width", self.width, problem)
        counts = np.arange(self.width + 1)
        log_ways = gammaln(self.width + 1) - gammaln(counts + 1) - gammaln(counts[::-1] + 1)

        def binomial(fires: Array) -> Array:
            on, off = (np.maximum(log, -1e6)[..., None] for log in (xlogy(1, fires), xlog1py(1, -fires)))
            return np.asarray(np.exp(log_ways + on * counts + off * counts[::-1]))

        above = self._fires(counts / self.width)
        given_count, step = self._top_moments(above).T, binomial(above)
        for _ in range(self.depth - 2):
            given_count = step @ given_count
        batches = np.array_split(first.ravel(), first.size // 1000 + 1)
        found = np.concatenate([binomial(batch) @ given_count for batch in batches])
        return np.asarray(np.clip(found, 0, 1).T.reshape(2, *first.shape))
