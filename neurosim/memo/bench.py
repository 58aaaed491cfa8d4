"""What the experiments share: a short way to run a scenario, and some small networks. Times are in units of τ."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import neurosim as ns
from neurosim.compiled.vectors import Array

Keys: TypeAlias = Mapping[str, Any] | None

SEED = 71
REPLICATES = 20_000
STANDARD_ERRORS = 5
"""How far an estimate may stray. A right one goes further about once in two million."""
ROUNDING = 1e-7

ALPHA, BETA = 1.0, 0.5
"""The rates of Eq. 15. α is 1/τ."""
GRID = np.linspace(-1, 1, 101)
EQUATION_15 = {"rule": "count", "boost": BETA}
SCALED = {"mode": "deterministic"}
W_ONLY = SCALED | {"decays": ["w"]}
ALL_DECAY = SCALED | {"decays": ["a", "w", "b"]}
COMPENSATED = ALL_DECAY | {"compensate_bias": True}


class Run:
    """A network run on the inputs `x`, with τ = 1. `keys` are those of the scenario, its task and its probes.

    Its figures are those of the first of its `metrics`, at each probe.
    """

    def __init__(
        self, network: Any, x: ArrayLike | None, times: ArrayLike, forgetting: Keys = None, **keys: Any
    ) -> None:
        task = {key: keys.pop(key) for key in ("y", "item") if key in keys} | ({} if x is None else {"x": x})
        probes = {"times": np.ravel(times).tolist(), "metrics": keys.pop("metrics", "output"), "by": keys.pop("by", ())}
        forgetting = {"stability": 1 / ALPHA, **(forgetting or {})}
        replicates = 1 if forgetting.get("mode") == "deterministic" else REPLICATES
        keys = {"seed": SEED, "replicates": replicates, "task": task or None} | keys
        self._result = ns.run(ns.Scenario(network=network, forgetting=forgetting, probes=probes, **keys))
        self._metric = np.ravel(probes["metrics"])[0]
        self.time, self.mean, self.sd = (self._column(self._result.summary, name) for name in ("time", "mean", "sd"))
        self.margin = STANDARD_ERRORS * np.nan_to_num(self.sd) / np.sqrt(keys["replicates"]) + ROUNDING
        """How far chance may move the mean."""

    def _column(self, summary: pd.DataFrame, name: str) -> Array:
        return np.asarray(summary[name][summary["metric"] == self._metric])

    def mean_by(self, part: Literal["layer", "item"]) -> Array:
        """As [probe, layer or item]."""
        return self._column(self._result.summary_by(part), "mean").reshape(len(self.time), -1)

    def trajectories(self) -> Array:
        """As [replicate, probe]."""
        return np.asarray(self._result.trajectories[self._metric]).reshape(-1, len(self.time))

    def near(self, expected: ArrayLike) -> bool:
        """Whether the mean is `expected` at every probe, but for chance."""
        return bool((np.abs(self.mean - np.asarray(expected)) <= self.margin).all())

    def passes(self, claim: str) -> bool:
        """Whether the run has checks whose names start with `claim`, and all of them hold."""
        checks = self._result.checks
        return set(checks.loc[checks["claim"].str.startswith(claim), "verdict"]) == {"holds"}


def max_error(network: Any, x: ArrayLike | None, times: ArrayLike, forgetting: Keys = SCALED, **keys: Any) -> Run:
    """A run that reads the sup norm of the distance from `y`, or else from the intact output."""
    return Run(network, x, times, forgetting, metrics="max_error", **keys)


def outputs(network: Any, x: Array, times: ArrayLike, forgetting: Keys = SCALED) -> Array:
    """The function that a network computes, as [probe, x]."""
    return Run(network, x, times, forgetting, item=np.arange(len(x)), by="item").mean_by("item")


def when(retention: ArrayLike) -> Array:
    """The time at which φ(t) has fallen to this."""
    return np.asarray(np.abs(np.log(retention)) / ALPHA)


def phi(times: ArrayLike) -> Array:
    return np.asarray(np.exp(-ALPHA * np.asarray(times)))


def averages(samples: Array, expected: ArrayLike) -> bool:
    """Whether samples along the first axis have this mean, but for chance."""
    allowed = STANDARD_ERRORS * samples.std(0) / np.sqrt(len(samples)) + ROUNDING
    return bool((np.abs(samples.mean(0) - np.asarray(expected)) <= allowed).all())


def equal(found: ArrayLike, expected: ArrayLike, share: float = ROUNDING) -> bool:
    return bool(np.allclose(found, expected, rtol=share, atol=1e-15))


def crossing(x: ArrayLike, y: Array) -> float:
    """The x at which y first changes sign, or NaN."""
    changes = np.flatnonzero(np.diff(y > 0))
    if not changes.size:
        return np.nan
    (x0, x1), (y0, y1) = (np.asarray(values)[changes[0] : changes[0] + 2] for values in (x, y))
    return float(x0 - y0 * (x1 - x0) / (y1 - y0))


def shallow(a: ArrayLike, w: ArrayLike, b: ArrayLike = 0.0, activation: str = "relu") -> ns.Network:
    """Σ aₖσ(wₖx + bₖ), the shallow network of Eq. 3 with one input."""
    a, w, b = (np.array(values, np.float64) for values in np.broadcast_arrays(np.atleast_1d(a), w, b))
    return ns.Network.from_arrays([w[None], a[:, None]], [b, [0.0]], activation)


def equal_units(count: int) -> ns.Network:
    """Neurons that each give an equal part of the output x."""
    return shallow(np.full(count, 1 / count), 1)


def two_sigmoids() -> ns.Network:
    """2σ(x + 0.5) − σ(1 − 2x)."""
    return shallow([2, -1], [1, -2], [0.5, 1], "sigmoid")


def chain(biases: Sequence[float], weights: ArrayLike = 1.0, a: float = 1.0) -> ns.Network:
    """a·r(w·…r(w·x + b)… + b): a ReLU neuron in each layer."""
    w = np.append(np.broadcast_to(weights, len(biases)), a)
    return ns.Network.from_arrays(list(w.reshape(-1, 1, 1)), [[float(bias)] for bias in (*biases, 0)])


def three_layers(activation: str = "relu") -> ns.Network:
    """Dense layers with positive weights, and biases of either sign."""
    generator = np.random.default_rng(SEED)
    sizes = [1, 6, 6, 6, 1]
    weights = [generator.uniform(0, 2 / below, (below, above)) for below, above in pairwise(sizes)]
    return ns.Network.from_arrays(weights, [*generator.uniform(-0.3, 0.1, (3, 6)), [0.0]], activation)
