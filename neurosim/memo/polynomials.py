"""Section 5: the polynomial basis layer, and the centre of mass theorem."""

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike

import neurosim as ns
from neurosim.compiled.vectors import Array
from neurosim.memo.bench import GRID, SCALED, W_ONLY, Run, equal, max_error, outputs, shallow, two_sigmoids, when
from neurosim.memo.notes import Curve, Experiments, Notes

CUBIC = [1, 1, 3, 1]
"""The target of Example 4, x³ + 3x² + x + 1."""
H = 0.1
WEIGHTS = H / 2 * np.arange(3, -4, -1)
CLOSE = 0.01
"""Differences with the step H should come this near: their error is of the order of H²."""


def by_differences(basis: str = "paper", coefficients: ArrayLike = CUBIC) -> ns.Network:
    """The paper's construction with its signs mended, for σ = exp and b = 0."""
    # Any accuracy is accepted here, since the experiments judge it.
    return ns.polynomial_basis(coefficients, basis=basis, solver="differences", step=H, bias=0, accuracy=1)


def example_4(notes: Notes) -> None:
    notes.about("Example 4")
    target, half = polynomial.polyval(GRID, CUBIC), np.argmin(np.abs(GRID - 0.5))
    a = [1 / H**3, 3 / H**2, -3 / H**3 + 2 / H, 6 / H**2 + 1, 3 / H**3 - 2 / H, -3 / H**2, -1 / H**3]
    printed = outputs(shallow(a, WEIGHTS, 0, "exp"), GRID, 0)[0]
    notes.as_printed("Its seven weights make x³ + 3x² + x + 1", np.abs(printed - target).max() < CLOSE)
    text = "σ = exp, h = 0.1, x = 0.5: {value:.1f} in place of {target}"
    notes.figures(text, value=printed[half], target=target[half])
    mended = outputs(by_differences(), GRID, 0)[0]
    error = np.abs(mended - target).max()
    notes.ours("Mended: −2σ(0) in the second difference, +σ(−xh), and x for 2x", error < CLOSE)
    notes.figures("{value:.6f} at x = 0.5, and nowhere off by more than {error:.2g}", value=mended[half], error=error)
    misses = [_least_miss(WEIGHTS, bias, "sigmoid", GRID**2) for bias in (0, 1)]
    notes.stretched("Its b = 0 serves for a sigmoid", misses[0] < CLOSE)
    notes.figures("σ″(0) = 0: the best weights miss x² by {misses:.2g} at b = 0, 1", misses=misses)
    curves = [
        Curve("as printed", GRID, np.abs(printed - target)),
        Curve("mended", GRID[GRID != 0], np.abs(mended - target)[GRID != 0]),
    ]
    notes.plot("Example 4", "x", "Distance from the cubic", curves, log="y")


def _least_miss(weights: Array, bias: float, activation: str, target: Array) -> float:
    """How far from the target these neurons stay, with the read-out that least squares finds."""
    neurons = shallow(1, weights, bias, activation).values(GRID)[1]
    fitted = shallow(np.linalg.lstsq(neurons, target, rcond=1e-10)[0], weights, bias, activation)
    return float(max_error(fitted, GRID, 0, y=target).mean.item())


def fewest_neurons(notes: Notes) -> None:
    notes.about("§5.2")
    monomials, basis = GRID[:, None] ** np.arange(4), by_differences("minimal", np.eye(4))
    error, neurons = max_error(basis, GRID, 0, y=monomials).mean.item(), basis.layers[0]
    notes.as_printed(
        "2m + 1 + n neurons may be the fewest for n polynomials of degree m", error > CLOSE or neurons >= 7
    )
    notes.figures("{neurons} shared neurons, not 7, make 1, x, x² and x³ to {error:.2g}", neurons=neurons, error=error)
    value = Run(by_differences("minimal"), [0.5], 0, SCALED).mean.item()
    fewer = max(_least_miss(H * np.arange(-1, 2), 0, "exp", monomial) for monomial in monomials.T)
    enough = error < CLOSE < fewer and abs(value - polynomial.polyval(0.5, CUBIC)) < CLOSE
    notes.ours("Mended: m + 1 + n are enough", enough)
    notes.figures("4 give Example 4 as {value:.6f}; 3 miss a monomial by {fewer:.2g}", value=value, fewer=fewer)

    notes.about("Thm 5.7")
    error = max_error(ns.Polynomial(coefficients=[1] * 13), None, 0).mean.item()
    notes.should_hold("One layer makes polynomials of high degree, in float64 too", error < 1e-7)
    notes.figures("least squares makes 1 + x + … + x¹² to {error:.0e}", error=error)


def theorem_5_2(notes: Notes) -> None:
    notes.about("Thm 5.2")
    retention, network = np.linspace(1, 0.1, 10), ns.polynomial_basis(CUBIC)
    kept = polynomial.polyfit(GRID, outputs(network, GRID, when(retention), W_ONLY).T, 3).T / CUBIC
    expected, run = retention[:, None] ** np.arange(4), Run(network, GRID, when(retention), W_ONLY)
    notes.should_hold("When only w decays, xᵏ becomes (φx)ᵏ", equal(kept, expected, 1e-4) and run.passes("Thm 5.2"))
    notes.figures("at φ = 0.5, degrees 0 to 3 keep {kept}", kept=kept[5])
    curves = [Curve(f"degree {degree}", retention, kept[:, degree], "dots") for degree in range(4)]
    curves.append(Curve("φᵏ", retention, expected, "theory"))
    notes.plot("Theorem 5.2", "Retention φ", "Share of the coefficient that is kept", curves)

    x = np.linspace(-1, 1, 2001)[1::2]  # midpoints, so that their mean is the integral
    mean, limit = Run(two_sigmoids(), x, [0, 30], W_ONLY).mean
    notes.in_passing("What is left is the centre of mass, the average over x", equal(limit, mean, 1e-3))
    notes.figures(
        "two sigmoids tend to {limit}, their value at 0; their average is {average}", limit=limit, average=mean
    )


def cancellation(notes: Notes) -> None:
    notes.about("§5.2")
    value, sd = polynomial.polyval(0.5, CUBIC), Run(by_differences(), [0.5], when(0.99), replicates=200_000).sd.item()
    notes.stretched("The basis layer forgets gently when single neurons are lost", sd < value)
    notes.figures("with 1% lost, Example 4's {value} has a standard deviation of {sd:.0f}", value=value, sd=sd)


EXPERIMENTS: Experiments = (example_4, fewest_neurons, theorem_5_2, cancellation)
