"""Section 7.1: ReLU networks whose a, w and b all decay."""

import networkx as nx
import numpy as np

import neurosim as ns
from neurosim.memo.bench import ALL_DECAY, COMPENSATED, GRID, Run, chain, equal, outputs, shallow, three_layers, when
from neurosim.memo.notes import Curve, Experiments, Notes
from neurosim.network.network import Graph


def equation_119(notes: Notes) -> None:
    notes.about("Eq. 119")
    before, after = outputs(shallow([2, -1, 0.5], [1, 2, -1], [0, -0.5, 3]), GRID, when([1, 0.5]), ALL_DECAY)
    notes.should_hold("A shallow ReLU network decays as φ²", equal(after, before / 4))
    notes.figures("at φ = 0.5 it keeps {kept}", kept=after.sum() / before.sum())
    before, after = Run(shallow(1, 1, 0, "tanh"), [1], when([1, 0.5]), ALL_DECAY).mean
    notes.stretched("The same for tanh", equal(after, before / 4))
    notes.figures("one unit gives {output}, not {expected}", output=after, expected=before / 4)


def equation_120(notes: Notes) -> None:
    notes.about("Eq. 120")
    network, times = chain([0, -0.5]), np.arange(13) / 4  # r(r(x) − 0.5)
    stabilities = {"stability": 1 / when([0.8, 0.9])}  # so that these are the layers' φ at t = 1
    tuned, alone = (Run(network, [1], times, forgetting | stabilities) for forgetting in (COMPENSATED, ALL_DECAY))
    expected = (0.8 * 0.9) ** (2 * times) * tuned.mean[0]
    agrees = equal(tuned.mean, expected) and tuned.passes("Eq. 120")
    notes.should_hold("A deep one decays as Πφ², if each bias follows the signal below it", agrees)
    notes.figures("r(r(x) − 0.5) at φ = 0.8, 0.9: {output}", output=tuned.mean[4])
    notes.stretched("The same with biases that do not follow", equal(alone.mean, expected))
    text = "{output}, not {expected}; at t = 3 it is {late}"
    notes.figures(text, output=alone.mean[4], expected=expected[4], late=alone.mean[-1])
    curves = [
        Curve("biases follow", times, tuned.mean, "dots"),
        Curve("biases do not follow", times, alone.mean),
        Curve("Eq. 120", times, expected, "theory"),
    ]
    notes.plot("Eq. 120, for r(r(x) − 0.5)", "Time", "Output", curves)


def with_skip_edge(weight: float) -> ns.Network:
    """r(r(x) + weight·x)."""
    graph: Graph = nx.DiGraph([("x", "g"), ("g", "f"), ("x", "f")])
    graph.nodes["g"].update(w=[[1.0]], a=[[1.0]], activation="relu")
    graph.nodes["f"].update(w=[[1.0], [weight]], a=[[1.0]], activation="relu", inputs=["g", "x"])
    return ns.Network(graph)


def skip_edges(notes: Notes) -> None:
    notes.about("Eq. 120")
    before, after = Run(with_skip_edge(1), [1], when([1, 0.5]), COMPENSATED).mean
    expected = 0.5**4 * before
    notes.stretched("The same with a skip edge, where 7.1.2 assumes layers", equal(after, expected))
    notes.figures("r(r(x) + x) at φ = 0.5: {output}, not {expected}", output=after, expected=expected)
    after = Run(with_skip_edge(0.5**2), [1], when(0.5), COMPENSATED).mean.item()
    mended = equal(after, expected)
    notes.ours("It holds again if a skip edge is scaled by the φ² of the layers that it bypasses", mended)
    notes.figures("{output}", output=after)


def equation_123(notes: Notes) -> None:
    notes.about("Eq. 123")
    taus, times = np.array([1, 2, 4]), np.linspace(0, 2, 11)
    run = Run(three_layers(), GRID, times, COMPENSATED | {"stability": taus})
    kept, exact = run.mean / run.mean[0], np.exp(-times * (2 / taus).sum())
    notes.should_hold("The layers' rates add: 1/τ = Σ 2/τₖ", equal(kept, exact) and run.passes("Eq. 120"))
    notes.figures("τₖ = 1, 2, 4 give τ = {tau}, exactly 2/7", tau=-times[-1] / np.log(kept[-1]))
    curves = [
        Curve("simulated", times, kept, "dots"),
        Curve("τ = 2/7", times, exact, "theory"),
        Curve("the fastest layer alone", times, np.exp(-2 * times / taus.min()), "theory"),
    ]
    notes.plot("Eq. 123, for τₖ = 1, 2, 4", "Time", "Share of the output that is kept", curves, log="y")


EXPERIMENTS: Experiments = (equation_119, equation_120, skip_edges, equation_123)
