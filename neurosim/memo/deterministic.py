"""Section 7.1: ReLU networks whose a, w and b all decay."""

import networkx as nx
import numpy as np

import neurosim as ns
from neurosim.memo import bench
from neurosim.memo.bench import ALL_DECAY, COMPENSATED, chain, equal, last, read, shallow, simulate, when
from neurosim.memo.findings import Curve, Experiments, Plot, Report, our_claim, should_hold, stretched
from neurosim.network.network import Graph


def equation_119() -> Report:
    relus = shallow([2, -1, 0.5], [1, 2, -1], [0, -0.5, 3])
    before, after = bench.outputs(relus, bench.GRID, when([1, 0.5]), ALL_DECAY)
    yield should_hold(
        "Eq. 119",
        "A shallow ReLU network decays as φ²",
        equal(after, before / 4),
        "at φ = 0.5 it keeps {kept}",
        kept=after.sum() / before.sum(),
    )
    before, after = read(simulate(shallow(1, 1, 0, "tanh"), [1], when([1, 0.5]), ALL_DECAY))
    yield stretched(
        "Eq. 119",
        "The same for tanh",
        equal(after, before / 4),
        "one unit gives {output}, not {expected}",
        output=after,
        expected=before / 4,
    )


def equation_120() -> Report:
    network = chain([0, -0.5])  # r(r(x) − 0.5)
    stabilities = {"stability": 1 / when([0.8, 0.9])}  # so that these are the layers' φ at t = 1
    times = np.arange(13) / 4
    compensated = simulate(network, [1], times, COMPENSATED | stabilities)
    tuned, alone = read(compensated), read(simulate(network, [1], times, ALL_DECAY | stabilities))
    expected = (0.8 * 0.9) ** (2 * times) * tuned[0]
    yield should_hold(
        "Eq. 120",
        "A deep one decays as Πφ², if each bias follows the signal below it",
        equal(tuned, expected) and bench.passes(compensated, "Eq. 120"),
        "r(r(x) − 0.5) at φ = 0.8, 0.9: {output}",
        output=tuned[4],
    )
    yield stretched(
        "Eq. 120",
        "The same with biases that do not follow",
        equal(alone, expected),
        "{output}, not {expected}; at t = 3 it is {late}",
        output=alone[4],
        expected=expected[4],
        late=alone[-1],
    )
    curves = [
        Curve("biases follow", times, tuned, "dots"),
        Curve("biases do not follow", times, alone),
        Curve("Eq. 120", times, expected, "theory"),
    ]
    yield Plot("Eq. 120, for r(r(x) − 0.5)", "Time", "Output", curves)


def with_skip_edge(weight: float) -> ns.Network:
    """r(r(x) + weight·x)."""
    graph: Graph = nx.DiGraph([("x", "g"), ("g", "f"), ("x", "f")])
    graph.nodes["g"].update(w=[[1.0]], a=[[1.0]], activation="relu")
    graph.nodes["f"].update(w=[[1.0], [weight]], a=[[1.0]], activation="relu", inputs=["g", "x"])
    return ns.Network(graph)


def skip_edges() -> Report:
    before, after = read(simulate(with_skip_edge(1), [1], when([1, 0.5]), COMPENSATED))
    expected = 0.5**4 * before
    yield stretched(
        "Eq. 120",
        "The same with a skip edge, where 7.1.2 assumes layers",
        equal(after, expected),
        "r(r(x) + x) at φ = 0.5: {output}, not {expected}",
        output=after,
        expected=expected,
    )
    mended = last(simulate(with_skip_edge(0.5**2), [1], when(0.5), COMPENSATED))
    yield our_claim(
        "Eq. 120",
        "It holds again if a skip edge is scaled by the φ² of the layers that it bypasses",
        equal(mended, expected),
        "{output}",
        output=mended,
    )


def equation_123() -> Report:
    taus, times = np.array([1, 2, 4]), np.linspace(0, 2, 11)
    result = simulate(bench.three_layers(), bench.GRID, times, COMPENSATED | {"stability": taus})
    kept, exact = read(result) / read(result)[0], 1 / (2 / taus).sum()
    yield should_hold(
        "Eq. 123",
        "The layers' rates add: 1/τ = Σ 2/τₖ",
        equal(kept, np.exp(-times / exact)) and bench.passes(result, "Eq. 120"),
        "τₖ = 1, 2, 4 give τ = {tau}, exactly 2/7",
        tau=-times[-1] / np.log(kept[-1]),
    )
    curves = [
        Curve("simulated", times, kept, "dots"),
        Curve("τ = 2/7", times, np.exp(-times / exact), "theory"),
        Curve("the fastest layer alone", times, np.exp(-2 * times / taus.min()), "theory"),
    ]
    yield Plot("Eq. 123, for τₖ = 1, 2, 4", "Time", "Share of the output that is kept", curves, log="y")


EXPERIMENTS: Experiments = (equation_119, equation_120, skip_edges, equation_123)
