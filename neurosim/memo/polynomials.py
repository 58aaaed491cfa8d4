"""Section 5: the polynomial basis layer, and the centre of mass theorem."""

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike

import neurosim as ns
from neurosim.compiled.vectors import Array
from neurosim.memo import bench
from neurosim.memo.bench import GRID, W_ONLY, last, outputs, read, shallow, simulate, when
from neurosim.memo.findings import (
    Curve,
    Experiments,
    Plot,
    Report,
    as_printed,
    in_passing,
    our_claim,
    should_hold,
    stretched,
)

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


def example_4() -> Report:
    target, half = polynomial.polyval(GRID, CUBIC), np.argmin(np.abs(GRID - 0.5))
    a = [1 / H**3, 3 / H**2, -3 / H**3 + 2 / H, 6 / H**2 + 1, 3 / H**3 - 2 / H, -3 / H**2, -1 / H**3]
    printed = outputs(shallow(a, WEIGHTS, 0, "exp"), GRID, 0)[0]
    yield as_printed(
        "Example 4",
        "Its seven weights make x³ + 3x² + x + 1",
        np.abs(printed - target).max() < CLOSE,
        "σ = exp, h = 0.1, x = 0.5: {value:.1f} in place of {target}",
        value=printed[half],
        target=target[half],
    )
    mended = outputs(by_differences(), GRID, 0)[0]
    yield our_claim(
        "Example 4",
        "Mended: −2σ(0) in the second difference, +σ(−xh), and x for 2x",
        np.abs(mended - target).max() < CLOSE,
        "{value:.6f} at x = 0.5, and nowhere off by more than {error:.2g}",
        value=mended[half],
        error=np.abs(mended - target).max(),
    )
    misses = [_least_miss(WEIGHTS, bias, "sigmoid", GRID**2) for bias in (0, 1)]
    yield stretched(
        "Example 4",
        "Its b = 0 serves for a sigmoid",
        misses[0] < CLOSE,
        "σ″(0) = 0: the best weights miss x² by {misses:.2g} at b = 0, 1",
        misses=misses,
    )
    curves = [
        Curve("as printed", GRID, np.abs(printed - target)),
        Curve("mended", GRID[GRID != 0], np.abs(mended - target)[GRID != 0]),
    ]
    yield Plot("Example 4", "x", "Distance from the cubic", curves, log="y")


def _least_miss(weights: Array, bias: float, activation: str, target: Array) -> float:
    """How far from the target these neurons stay, with the read-out that least squares finds."""
    neurons = shallow(1, weights, bias, activation).values(GRID)[1]
    fitted = shallow(np.linalg.lstsq(neurons, target, rcond=1e-10)[0], weights, bias, activation)
    return last(simulate(fitted, GRID, 0, bench.SCALED, y=target, metrics=["max_error"]), "max_error")


def fewest_neurons() -> Report:
    monomials = GRID[:, None] ** np.arange(4)
    basis = by_differences("minimal", np.eye(4))
    error = last(simulate(basis, GRID, 0, bench.SCALED, y=monomials, metrics=["max_error"]), "max_error")
    yield as_printed(
        "§5.2",
        "2m + 1 + n neurons may be the fewest for n polynomials of degree m",
        error > CLOSE or basis.layers[0] >= 7,
        "{neurons} shared neurons, not 7, make 1, x, x² and x³ to {error:.2g}",
        neurons=basis.layers[0],
        error=error,
    )
    value = last(simulate(by_differences("minimal"), [0.5], 0, bench.SCALED))
    fewer = max(_least_miss(H * np.arange(-1, 2), 0, "exp", monomial) for monomial in monomials.T)
    yield our_claim(
        "§5.2",
        "Mended: m + 1 + n are enough",
        error < CLOSE < fewer and abs(value - polynomial.polyval(0.5, CUBIC)) < CLOSE,
        "4 give Example 4 as {value:.6f}; 3 miss a monomial by {fewer:.2g}",
        value=value,
        fewer=fewer,
    )
    twelfth = simulate(ns.Polynomial(coefficients=[1] * 13), None, 0, bench.SCALED, metrics=["max_error"])
    yield should_hold(
        "Thm 5.7",
        "One layer makes polynomials of high degree, in float64 too",
        last(twelfth, "max_error") < 1e-7,
        "least squares makes 1 + x + … + x¹² to {error:.0e}",
        error=last(twelfth, "max_error"),
    )


def theorem_5_2() -> Report:
    retention, network = np.linspace(1, 0.1, 10), ns.polynomial_basis(CUBIC)
    kept = polynomial.polyfit(GRID, outputs(network, GRID, when(retention), W_ONLY).T, 3).T / CUBIC
    expected = retention[:, None] ** np.arange(4)
    checked = simulate(network, GRID, when(retention), W_ONLY)
    yield should_hold(
        "Thm 5.2",
        "When only w decays, xᵏ becomes (φx)ᵏ",
        bench.equal(kept, expected, 1e-4) and bench.passes(checked, "Thm 5.2"),
        "at φ = 0.5, degrees 0 to 3 keep {kept}",
        kept=kept[5],
    )
    curves = [Curve(f"degree {degree}", retention, kept[:, degree], "dots") for degree in range(4)]
    curves.append(Curve("φᵏ", retention, expected, "theory"))
    yield Plot("Theorem 5.2", "Retention φ", "Share of the coefficient that is kept", curves)

    x = np.linspace(-1, 1, 2001)[1::2]  # midpoints, so that their mean is the integral
    average, limit = read(simulate(bench.two_sigmoids(), x, [0, 30], W_ONLY))
    yield in_passing(
        "Thm 5.2",
        "What is left is the centre of mass, the average over x",
        bench.equal(limit, average, 1e-3),
        "two sigmoids tend to {limit}, their value at 0; their average is {average}",
        limit=limit,
        average=average,
    )


def cancellation() -> Report:
    result = simulate(by_differences(), [0.5], when(0.99), replicates=200_000)
    mean, sd = polynomial.polyval(0.5, CUBIC), last(result, figure="sd")
    yield stretched(
        "§5.2",
        "The basis layer forgets gently when single neurons are lost",
        sd < mean,
        "with 1% lost, Example 4's {value} has a standard deviation of {sd:.0f}",
        value=mean,
        sd=sd,
    )


EXPERIMENTS: Experiments = (example_4, fewest_neurons, theorem_5_2, cancellation)
