"""What the experiments share: short ways to run a scenario and to read its result. Times are in units of τ."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import neurosim as ns
from neurosim.compiled.vectors import Array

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


def simulate(
    network: Any, x: ArrayLike | None, times: ArrayLike, forgetting: Mapping[str, Any] | None = None, **keys: Any
) -> ns.Result:
    """Run a network on the inputs `x`, with τ = 1. `keys` are those of the scenario, its task and its probes."""
    task = {key: keys.pop(key) for key in ("y", "item") if key in keys} | ({} if x is None else {"x": x})
    probes = {key: keys.pop(key) for key in ("metrics", "by") if key in keys}
    forgetting = {"stability": 1 / ALPHA, **(forgetting or {})}
    replicates = 1 if forgetting.get("mode") == "deterministic" else REPLICATES
    scenario = ns.Scenario(
        network=network,
        forgetting=forgetting,
        probes={"times": np.ravel(times).tolist(), "metrics": ["output"]} | probes,
        **({"task": task} if task else {}) | {"seed": SEED, "replicates": replicates} | keys,
    )
    return ns.run(scenario)


def when(retention: ArrayLike) -> Array:
    """The time at which φ(t) has fallen to this."""
    return np.asarray(np.abs(np.log(retention)) / ALPHA)


def phi(times: ArrayLike) -> Array:
    return np.asarray(np.exp(-ALPHA * np.asarray(times)))


def read(result: ns.Result, metric: str = "output", figure: str = "mean", schedule: str | None = None) -> Array:
    """A column of the summary, at each probe."""
    rows = result.summary[result.summary["metric"] == metric]
    return (rows if schedule is None else rows[rows["schedule"] == schedule])[figure].to_numpy()


def last(result: ns.Result, metric: str = "output", figure: str = "mean") -> float:
    return float(read(result, metric, figure)[-1])


def read_by(result: ns.Result, metric: str = "output") -> Array:
    """Means as [probe, layer or item]."""
    summary = result.summary_by(result.scenario.probes.by[0])
    return summary.loc[summary["metric"] == metric, "mean"].to_numpy().reshape(summary["time"].nunique(), -1)


def runs(result: ns.Result, metric: str = "output") -> Array:
    """Trajectories as [replicate, probe]."""
    return result.trajectories[metric].to_numpy().reshape(result.scenario.replicates, -1)


def outputs(network: Any, x: Array, times: ArrayLike, forgetting: Mapping[str, Any] = SCALED) -> Array:
    """The function that a network computes, as [probe, x]."""
    return read_by(simulate(network, x, times, forgetting, item=np.arange(len(x)), by="item"))


def margin(result: ns.Result, metric: str = "output") -> Array:
    """How far chance may move the mean at each probe."""
    spread = np.nan_to_num(read(result, metric, "sd"))
    return np.asarray(STANDARD_ERRORS * spread / np.sqrt(result.scenario.replicates) + ROUNDING)


def near(result: ns.Result, expected: ArrayLike, metric: str = "output") -> bool:
    """Whether the mean is `expected` at every probe, but for chance."""
    return bool((np.abs(read(result, metric) - np.asarray(expected)) <= margin(result, metric)).all())


def averages(samples: Array, expected: ArrayLike) -> bool:
    """Whether samples along the first axis have this mean, but for chance."""
    allowed = STANDARD_ERRORS * samples.std(0) / np.sqrt(len(samples)) + ROUNDING
    return bool((np.abs(samples.mean(0) - np.asarray(expected)) <= allowed).all())


def equal(found: ArrayLike, expected: ArrayLike, share: float = ROUNDING) -> bool:
    return bool(np.allclose(found, expected, rtol=share, atol=1e-15))


def passes(result: ns.Result, claim: str) -> bool:
    """Whether the run has checks whose names start with `claim`, and all of them hold."""
    verdicts = result.checks.loc[result.checks["claim"].str.startswith(claim), "verdict"]
    return set(verdicts) == {"holds"}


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
