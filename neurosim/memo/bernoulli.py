"""Section 7.2: each neuron is whole or silent. u and v are neurons, and m and m′ masks of biases."""

import numpy as np

import neurosim as ns
from neurosim.compiled.vectors import Array
from neurosim.memo import bench
from neurosim.memo.bench import chain, last, margin, read, simulate, when
from neurosim.memo.findings import Curve, Experiments, Plot, Report, our_claim, should_hold, stretched

RETENTION = np.linspace(1, 0.1, 10)
HALF = 5
"""The probe at which φ is 1/2."""


def equations_124_to_127() -> Report:
    network = bench.shallow([2, -1, 0.5], [1, 2, -1], [0, -0.5, 3])
    result = simulate(network, [1], when(0.7), {"noise": 0.1}, replicates=200_000)
    expected = 0.7 * network.predict([1]).item()
    yield should_hold(
        "Eq. 127",
        "A shallow network's mean is φΣ₀, and its variance Σ a²(φ(1 − φ)σ² + Var δ)",
        bench.near(result, expected) and bench.passes(result, "Eq. 124"),
        "at φ = 0.7, mean {mean:.3f} (exactly {expected:.3f}) and variance {variance:.3f}",
        mean=last(result),
        expected=expected,
        variance=last(result, figure="sd") ** 2,
    )


def two_into_one(bias: float, second: float = 1.0) -> ns.Network:
    """r(u + second·v + bias)."""
    return ns.Network.from_arrays([[[1.0, 1.0]], [[1.0], [second]], [[1.0]]], [[0.0, 0.0], [bias], [0.0]])


def first_layer_forgets(network: ns.Network, masked_biases: bool = True) -> ns.Result:
    stability = [1.0] + [np.inf] * (len(network.layers) - 1)
    return simulate(network, [1], when(RETENTION), {"stability": stability, "compensate_bias": masked_biases})


def bound(result: ns.Result) -> Array:
    """φΣ₀, the right side of Eq. 128."""
    return np.asarray(RETENTION * read(result)[0])


def keeps_to_bound(result: ns.Result) -> bool:
    return bool((read(result) + margin(result) >= bound(result)).all())


def equation_128() -> Report:
    masked = first_layer_forgets(two_into_one(-1.5))
    yield should_hold(
        "Eq. 128",
        "A deep ReLU network has E Σ ≥ φΣ₀, if a, w ≥ 0 and biases are masked",
        keeps_to_bound(masked) and bench.passes(masked, "Eq. 128: lower"),
        "r(u + v − 1.5m) at φ = 0.5: {mean:.3f} ≥ {bound}",
        mean=read(masked)[HALF],
        bound=bound(masked)[HALF],
    )
    counterexamples = {
        "a negative bias that is left alone": ("r(u + v − 1.5)", first_layer_forgets(two_into_one(-1.5), False)),
        "a negative a": ("−r(u − m)", first_layer_forgets(chain([0, -1], a=-1))),
        "a negative w two layers up": ("r(m′ − r(u − m))", first_layer_forgets(chain([0, -1, 1], [1, 1, -1]))),
    }
    for flaw, (formula, result) in counterexamples.items():
        yield stretched(
            "Eq. 128",
            f"The same with {flaw}",
            keeps_to_bound(result),
            formula + ": {mean:.3f} against {bound}",
            mean=read(result)[HALF],
            bound=bound(result)[HALF] + 0.0,
        )
    signed = first_layer_forgets(two_into_one(0.5, second=-1))
    yield our_claim(
        "Eq. 128",
        "Fewer hypotheses are enough: the w just above the forgetting layer may be negative",
        keeps_to_bound(signed) and bench.passes(signed, "Eq. 128: lower"),
        "r(u − v + 0.5m): {mean:.3f} ≥ {bound}",
        mean=read(signed)[HALF],
        bound=bound(signed)[HALF],
    )
    ceiling = RETENTION * two_into_one(0.0).predict([1]).item()
    yield our_claim(
        "Eq. 128",
        "The upper bound left open is φΣ⁺, where Σ⁺ is Σ₀ without its negative biases",
        (read(masked) - margin(masked) <= ceiling).all() and bench.passes(masked, "Eq. 128: upper"),
        "r(u + v − 1.5m): {mean:.3f} ≤ {ceiling}",
        mean=read(masked)[HALF],
        ceiling=ceiling[HALF],
    )
    curves = [
        Curve("the bias is masked", RETENTION, read(masked)),
        Curve("the bias is left alone", RETENTION, read(next(iter(counterexamples.values()))[1])),
        Curve("φΣ₀, the lower bound", RETENTION, bound(masked), "theory"),
        Curve("φΣ⁺, the upper bound", RETENTION, ceiling, "theory"),
    ]
    yield Plot("Eq. 128, for r(u + v − 1.5)", "Retention φ", "Mean output", curves)


EXPERIMENTS: Experiments = (equations_124_to_127, equation_128)
