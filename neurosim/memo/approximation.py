"""Section 6: the curse of forgetting, and deep networks against shallow ones."""

from typing import Any

import numpy as np

import neurosim as ns
from neurosim.memo.bench import GRID, ROUNDING, equal, max_error, shallow, when
from neurosim.memo.notes import Curve, Experiments, Notes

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


def theorem_6_2(notes: Notes) -> None:
    notes.about("Thm 6.2")
    retention, identity = np.linspace(1, 0.1, 10), shallow([1, -1], [1, -1])
    # An error is taken point by point, so every pair of values |f| ≤ 1 and |Σ₀ − f| ≤ ε covers every f and network.
    f, miss = (values.ravel() for values in np.meshgrid(GRID, EPSILON * np.linspace(-1, 1, 11)))
    every_pair = max_error(identity, f + miss, when(retention), y=f)
    worst, printed = every_pair.mean, EPSILON * (2 - retention) + (1 - retention)
    notes.should_hold("An error of ε grows to at most ε(2 − φ) + (1 − φ)", (worst <= printed + ROUNDING).all())
    notes.figures(
        "ε = 0.1, φ = 0.5: the worst case is {worst}, and Eq. 75 allows {printed}", worst=worst[5], printed=printed[5]
    )
    notes.as_printed("That bound is the best possible", (worst >= printed - ROUNDING).all())
    notes.figures("no network comes within {gap} of it there", gap=printed[5] - worst[5])

    below, above = (max_error(identity, [1 + off], when(retention), y=[1.0]).mean for off in (-EPSILON, EPSILON))
    upper, lower = retention * EPSILON + (1 - retention), np.abs((1 - retention) - retention * EPSILON)
    reached = equal([worst, below, above], [upper, upper, lower]) and every_pair.passes("Thm 6.2")
    notes.ours("Mended: the error lies within φε of (1 − φ)‖f‖, and both ends are reached", reached)
    notes.figures("for f = 1, Σ₀ = 0.9 gives {upper} and Σ₀ = 1.1 gives {lower}", upper=below[5], lower=above[5])
    curves = [
        Curve("Σ₀ = 0.9, the worst case", 1 - retention, below, "dots"),
        Curve("Σ₀ = 1.1, the best case", 1 - retention, above, "dots"),
        Curve("mended bounds", 1 - retention, np.column_stack([upper, lower]), "theory"),
        Curve("Eq. 75", 1 - retention, printed, "theory"),
    ]
    notes.plot("Theorem 6.2, for f = 1 and ε = 0.1", "Share forgotten, 1 − φ", "Error", curves)


def deep_against_shallow(notes: Notes) -> None:
    notes.about("§6.2")
    days = [0, 1, 2, 4, 7, 14, 21, 30]
    results = {name: ns.run(ns.load("tree", {"probes.times": days} | changes)) for name, changes in SHAPES.items()}
    errors = {name: result.summary.query("metric == 'error'")["mean"].to_numpy() for name, result in results.items()}
    deep, flat, crossed = (error[0] for error in errors.values())
    notes.should_hold("A deep network shaped like its target beats a shallow one of its size fivefold", deep < flat / 5)
    notes.figures("RMS error on the 8-input tree: {deep:.2g} against {shallow:.2g}", deep=deep, shallow=flat)
    notes.stretched("The same for a tree that pairs the wrong inputs", crossed < flat / 5)
    notes.figures("{crossed:.2g} against {shallow:.2g}", crossed=crossed, shallow=flat)
    curves = [Curve(name, days, error) for name, error in errors.items()]
    notes.plot("Trained networks lose neurons, with a half-life of two years", "Days", "RMS error", curves, log="y")


EXPERIMENTS: Experiments = (theorem_6_2, deep_against_shallow)
