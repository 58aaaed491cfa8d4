"""Section 7.2: each neuron is whole or silent. u and v are neurons, and m and m′ masks of biases."""

import numpy as np

import neurosim as ns
from neurosim.memo.bench import Run, chain, shallow, when
from neurosim.memo.notes import Curve, Experiments, Notes

RETENTION = np.linspace(1, 0.1, 10)
HALF = 5
"""The probe at which φ is 1/2."""


def equations_124_to_127(notes: Notes) -> None:
    notes.about("Eq. 127")
    network = shallow([2, -1, 0.5], [1, 2, -1], [0, -0.5, 3])
    run = Run(network, [1], when(0.7), {"noise": 0.1}, replicates=200_000)
    expected = 0.7 * network.predict([1]).item()
    agrees = run.near(expected) and run.passes("Eq. 124")
    notes.should_hold("A shallow network's mean is φΣ₀, and its variance Σ a²(φ(1 − φ)σ² + Var δ)", agrees)
    text = "at φ = 0.7, mean {mean:.3f} (exactly {expected:.3f}) and variance {variance:.3f}"
    notes.figures(text, mean=run.mean.item(), expected=expected, variance=run.sd.item() ** 2)


def two_into_one(bias: float, second: float = 1.0) -> ns.Network:
    """r(u + second·v + bias)."""
    return ns.Network.from_arrays([[[1.0, 1.0]], [[1.0], [second]], [[1.0]]], [[0.0, 0.0], [bias], [0.0]])


class FirstLayerForgets(Run):
    def __init__(self, network: ns.Network, masked_biases: bool = True) -> None:
        forgetting = {"stability": [1.0] + [np.inf] * (len(network.layers) - 1), "compensate_bias": masked_biases}
        super().__init__(network, [1], when(RETENTION), forgetting)
        self.bound = RETENTION * self.mean[0]
        """φΣ₀, the right side of Eq. 128."""
        self.keeps_to_bound = (self.mean + self.margin >= self.bound).all()


def equation_128(notes: Notes) -> None:
    notes.about("Eq. 128")
    masked, alone = FirstLayerForgets(two_into_one(-1.5)), FirstLayerForgets(two_into_one(-1.5), masked_biases=False)
    kept = masked.keeps_to_bound and masked.passes("Eq. 128: lower")
    notes.should_hold("A deep ReLU network has E Σ ≥ φΣ₀, if a, w ≥ 0 and biases are masked", kept)
    notes.figures("r(u + v − 1.5m) at φ = 0.5: {mean:.3f} ≥ {bound}", mean=masked.mean[HALF], bound=masked.bound[HALF])
    for flaw, formula, run in [
        ("a negative bias that is left alone", "r(u + v − 1.5)", alone),
        ("a negative a", "−r(u − m)", FirstLayerForgets(chain([0, -1], a=-1))),
        ("a negative w two layers up", "r(m′ − r(u − m))", FirstLayerForgets(chain([0, -1, 1], [1, 1, -1]))),
    ]:
        notes.stretched(f"The same with {flaw}", run.keeps_to_bound)
        notes.figures(formula + ": {mean:.3f} against {bound}", mean=run.mean[HALF], bound=run.bound[HALF] + 0.0)
    signed = FirstLayerForgets(two_into_one(0.5, second=-1))
    kept = signed.keeps_to_bound and signed.passes("Eq. 128: lower")
    notes.ours("Fewer hypotheses are enough: the w just above the forgetting layer may be negative", kept)
    notes.figures("r(u − v + 0.5m): {mean:.3f} ≥ {bound}", mean=signed.mean[HALF], bound=signed.bound[HALF])
    ceiling = RETENTION * two_into_one(0.0).predict([1]).item()
    kept = (masked.mean - masked.margin <= ceiling).all() and masked.passes("Eq. 128: upper")
    notes.ours("The upper bound left open is φΣ⁺, where Σ⁺ is Σ₀ without its negative biases", kept)
    notes.figures("r(u + v − 1.5m): {mean:.3f} ≤ {ceiling}", mean=masked.mean[HALF], ceiling=ceiling[HALF])
    curves = [
        Curve("the bias is masked", RETENTION, masked.mean),
        Curve("the bias is left alone", RETENTION, alone.mean),
        Curve("φΣ₀, the lower bound", RETENTION, masked.bound, "theory"),
        Curve("φΣ⁺, the upper bound", RETENTION, ceiling, "theory"),
    ]
    notes.plot("Eq. 128, for r(u + v − 1.5)", "Retention φ", "Mean output", curves)


EXPERIMENTS: Experiments = (equations_124_to_127, equation_128)
