"""Section 6: the curse of forgetting, and deep networks against shallow ones."""

from typing import Any

import numpy as np

import neurosim as ns
from neurosim.memo import bench
from neurosim.memo.bench import ROUNDING, SCALED, equal, read, simulate, when
from neurosim.memo.findings import Curve, Experiments, Plot, Report, as_printed, our_claim, should_hold, stretched

EPSILON = 0.1

CROSSED_TREE = [
    *((f"x{number}", f"g{(number - 1) % 4}") for number in range(1, 9)),  # x1 with x5, and so on
    *((f"g{number}", f"h{number // 2}") for number in range(4)),
    *((f"h{number}", "f") for number in range(2)),
]
SHAPES: dict[str, dict[str, Any]] = {
    "matching tree": {},
    "shallow": {"network.shape": "shallow", "network.units": 17},
    "tree with crossed inputs": {"network.shape": "graph", "network.edges": CROSSED_TREE},
}
"""Changes to the bundled scenario `tree`. The networks have 168, 170 and 168 parameters."""


def theorem_6_2() -> Report:
    retention = np.linspace(1, 0.1, 10)
    identity = bench.shallow([1, -1], [1, -1])
    # An error is taken point by point, so every pair of values |f| ≤ 1 and |Σ₀ − f| ≤ ε covers every f and network.
    f, miss = (values.ravel() for values in np.meshgrid(bench.GRID, EPSILON * np.linspace(-1, 1, 11)))
    every_pair = simulate(identity, f + miss, when(retention), SCALED, y=f, metrics=["max_error"])
    worst = read(every_pair, "max_error")
    below, above = (
        read(simulate(identity, [start], when(retention), SCALED, y=[1.0], metrics=["max_error"]), "max_error")
        for start in (1 - EPSILON, 1 + EPSILON)
    )
    printed = EPSILON * (2 - retention) + (1 - retention)
    yield should_hold(
        "Thm 6.2",
        "An error of ε grows to at most ε(2 − φ) + (1 − φ)",
        (worst <= printed + ROUNDING).all(),
        "ε = 0.1, φ = 0.5: the worst case is {worst}, and Eq. 75 allows {printed}",
        worst=worst[5],
        printed=printed[5],
    )
    yield as_printed(
        "Thm 6.2",
        "That bound is the best possible",
        (worst >= printed - ROUNDING).all(),
        "no network comes within {gap} of it there",
        gap=printed[5] - worst[5],
    )
    upper, lower = retention * EPSILON + (1 - retention), np.abs((1 - retention) - retention * EPSILON)
    yield our_claim(
        "Thm 6.2",
        "Mended: the error lies within φε of (1 − φ)‖f‖, and both ends are reached",
        equal([worst, below, above], [upper, upper, lower]) and bench.passes(every_pair, "Thm 6.2"),
        "for f = 1, Σ₀ = 0.9 gives {upper} and Σ₀ = 1.1 gives {lower}",
        upper=below[5],
        lower=above[5],
    )
    curves = [
        Curve("Σ₀ = 0.9, the worst case", 1 - retention, below, "dots"),
        Curve("Σ₀ = 1.1, the best case", 1 - retention, above, "dots"),
        Curve("mended bounds", 1 - retention, np.column_stack([upper, lower]), "theory"),
        Curve("Eq. 75", 1 - retention, printed, "theory"),
    ]
    yield Plot("Theorem 6.2, for f = 1 and ε = 0.1", "Share forgotten, 1 − φ", "Error", curves)


def deep_against_shallow() -> Report:
    month = {"probes.times": [0, 1, 2, 4, 7, 14, 21, 30]}
    results = {name: ns.run(ns.load("tree", month | changes)) for name, changes in SHAPES.items()}
    errors = {name: read(result, "error") for name, result in results.items()}
    deep, shallow, crossed = (error[0] for error in errors.values())
    yield should_hold(
        "§6.2",
        "A deep network shaped like its target beats a shallow one of its size fivefold",
        deep < shallow / 5,
        "RMS error on the 8-input tree: {deep:.2g} against {shallow:.2g}",
        deep=deep,
        shallow=shallow,
    )
    yield stretched(
        "§6.2",
        "The same for a tree that pairs the wrong inputs",
        crossed < shallow / 5,
        "{crossed:.2g} against {shallow:.2g}",
        crossed=crossed,
        shallow=shallow,
    )
    curves = [Curve(name, read(result, "error", "time"), errors[name]) for name, result in results.items()]
    yield Plot("Trained networks lose neurons, with a half-life of two years", "Days", "RMS error", curves, log="y")


EXPERIMENTS: Experiments = (theorem_6_2, deep_against_shallow)
