"""The polynomial basis layer (section 5): neurons σ(⟨w,x⟩ + b) with evenly spaced w, whose sums are polynomials."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal
from neurosim.laws.activations import ACTIVATIONS, activate
from neurosim.network.network import Graph, Network
from neurosim.scenario.tables.constructed_kinds import Polynomial
from neurosim.scenario.tables.task import Task

MOST_NEURONS = 1000
MOST_DEGREE = 100
_STEPS = 4 * 0.7 ** np.arange(46)  # down to 4e-7
_BIASES = (-1.0, -2.0, -3.0, -4.0, -6.0)
_GOOD_ENOUGH = 1e-12


def polynomial_basis(coefficients: ArrayLike, **keys: Any) -> Network:
    """A network that computes polynomials on [-1, 1]ⁿ, or an error if it cannot. `keys` are those of `Polynomial`.

    >>> network = polynomial_basis([1, 1, 3, 1])  # 1 + x + 3x² + x³
    >>> network, network.predict([0.5]).round(7).item()
    (<Network 1-7-1, float64>, 2.375)
    """
    return basis_layer(Polynomial(coefficients=coefficients, **keys))


def central_difference(orders: Sequence[int]) -> tuple[Array, Array]:
    """Offsets and weights with Σ weight·f(x + h·offset) / h^|orders| = D^orders f(x) + O(h²)."""
    steps = list(product(*(range(order + 1) for order in orders)))
    weights = [(-1) ** sum(step) * math.prod(map(math.comb, orders, step)) for step in steps]
    return np.array(orders) / 2 - steps, np.array(weights, np.float64)


def taylor_coefficients(activation: str, bias: float, degree: int) -> Array:
    """σ⁽ᵏ⁾(b)/k! for k up to `degree`, of a smooth activation. Those that vanish by symmetry are exactly 0."""
    series = np.zeros(degree + 1)
    series[0] = activate(ACTIVATIONS.index(activation), np.array(float(bias)))
    sigmoid = taylor_coefficients("sigmoid", bias, degree) if activation == "softplus" else series
    for k in range(degree):
        # Each σ′ is known in terms of σ, and so is its series.
        square = series[: k + 1] @ series[k::-1]
        slope = {"exp": series[k], "sigmoid": series[k] - square, "tanh": (k == 0) - square, "softplus": sigmoid[k]}
        series[k + 1] = slope[activation] / (k + 1)
    return series


def _monomials(x: Array, powers: Array) -> Array:
    """As [point, monomial]."""
    return np.asarray(math.prod(column[:, None] ** power for column, power in zip(x.T, powers.T, strict=True)))


def _terms(table: Polynomial) -> tuple[Array, Array]:
    """The polynomials in x/radius: powers as [monomial, variable], and coefficients as [monomial, polynomial]."""
    longest = max(map(len, table.coefficients))
    if (degree := max(map(sum, table.powers)) if table.powers else longest - 1) > MOST_DEGREE:
        raise InputError(
            f"network.coefficients: the degree is {degree}, far past what float64 can build. Keep it to {MOST_DEGREE}."
        )
    powers = np.array(table.powers) if table.powers else np.arange(longest)[:, None]
    coefficients = np.array([(*row, *[0.0] * (longest - len(row))) for row in table.coefficients]).T
    with np.errstate(all="ignore"):
        coefficients = coefficients * table.radius ** powers.sum(1, keepdims=True)
        if not np.abs(coefficients).sum() < 1e200:
            raise InputError("network.coefficients give values past float64. Scale them or network.radius down.")
    return powers, coefficients


def polynomial_task(table: Polynomial) -> Task:
    """The polynomials on an even grid, or with several variables at fixed uniform points."""
    powers, coefficients = _terms(table)
    variables = powers.shape[1]
    x = np.random.default_rng(0).uniform(-1, 1, (1000, variables)) if variables > 1 else np.linspace([-1], [1], 201)
    return Task(x=table.radius * x, y=_monomials(x, powers) @ coefficients)


@lru_cache(maxsize=32)
def basis_layer(table: Polynomial) -> Network:
    if table.activation in ("relu", "step"):
        problem = "its higher derivatives are zero, so it makes no powers of x. Use exp, sigmoid, tanh or softplus."
        raise refusal("network.activation", table.activation, problem)
    basis = _Basis(table)
    biases = [table.bias] if table.bias is not None else [0.0] if table.activation == "exp" else _BIASES
    with np.errstate(all="ignore"), serial_blas():  # threads slow such small solves down
        error, bias, step, a = min((fit for bias in biases for fit in basis.fits(bias)), key=lambda fit: fit[0])
    if not error <= table.accuracy:
        raise _inaccurate(table, error, basis.degrees.max())
    graph: Graph = nx.DiGraph([("x", "basis")])
    graph.nodes["x"]["size"] = basis.nodes.shape[1]
    w = step / table.radius * basis.nodes.T
    graph.nodes["basis"].update(w=w, b=np.full(len(a), bias), a=a, activation=table.activation)
    return Network(graph)


def _inaccurate(table: Polynomial, error: float, degree: int) -> InputError:
    chosen = table.model_dump(exclude_defaults=True)
    fixes = [f"remove `{key}`" for key in ("solver", "basis", "activation", "bias", "step") if key in chosen]
    advice = ", or ".join([*fixes, "lower the degree"]).capitalize()
    offer = f" To accept this error, set accuracy = {1.1 * error:.2g}." if error < 0.5 else ""
    problem = f"in float64 this layer misses the polynomial of degree {degree} by {error:.2g} of its largest value."
    return refusal("network.accuracy", table.accuracy, f"{problem} {advice}.{offer}")


class _Basis:
    """The neurons of a layer, whose weights are `nodes` times a step, and the read-outs that fit the polynomials."""

    def __init__(self, table: Polynomial) -> None:
        self.table, (self.powers, self.coefficients) = table, _terms(table)
        self.degrees = self.powers.sum(1)
        found: set[tuple[float, ...]] = set()
        for powers in self.powers.tolist():
            self._require_few(math.prod(power + 1 for power in powers))
            divisors = product(*(range(power + 1) for power in powers))
            found.update(map(tuple, central_difference(powers)[0].tolist()) if table.basis == "paper" else divisors)
            self._require_few(len(found))
        self.lattice = np.array(sorted(found))
        """For the paper's basis, every offset of a central difference. For the minimal, every monomial's divisors."""
        self.nodes = self.lattice - self.lattice.mean(0)
        self.points, self.checkpoints = both = _points(len(self.nodes), self.powers.shape[1])
        self.values, self.expected = (_monomials(x, self.powers) @ self.coefficients for x in both)

    def _require_few(self, neurons: int) -> None:
        if neurons > MOST_NEURONS:
            other = 'basis = "minimal", or ' if self.table.basis == "paper" else ""
            fix = f"Use {other}fewer monomials."
            raise InputError(f"network.powers needs more than {MOST_NEURONS:,} neurons, which is the limit. {fix}")

    def fits(self, bias: float) -> Iterator[tuple[float, float, float, Array]]:
        """The error, the bias, the step and the read-outs, for ever smaller steps until rounding takes over."""
        table, best = self.table, math.inf
        scaled = self._over_derivatives(bias)
        largest = np.maximum(np.abs(self.expected).max(0), np.finfo(float).tiny)
        for step in [table.step * table.radius] if table.step else _STEPS.tolist():
            if table.solver == "differences":
                a = self._stencils @ (scaled / step ** self.degrees[:, None])
            else:
                a = _least_squares(self._neurons(self.points, bias, step), self.values)
            misses = np.abs(self._neurons(self.checkpoints, bias, step) @ a - self.expected) / largest
            error = float(np.nan_to_num(misses.max(), nan=math.inf))
            yield error, bias, step, a
            best = min(best, error)
            if best < _GOOD_ENOUGH or (best < 0.1 and error > 30 * best):
                return

    def _neurons(self, x: Array, bias: float, step: float) -> Array:
        return np.asarray(activate(ACTIVATIONS.index(self.table.activation), x @ (step * self.nodes.T) + bias))

    def _over_derivatives(self, bias: float) -> Array:
        """Each coefficient over the σ⁽ᵏ⁾(b) of its degree. Where that is zero, no read-out can make the monomial."""
        degrees, needed = self.degrees, self.coefficients.any(1)
        series = taylor_coefficients(self.table.activation, bias, degrees.max())[degrees]
        if (missing := degrees[needed & (series == 0)]).size:
            problem = f"derivative {missing.min()} of {self.table.activation} is zero there, so these neurons make no"
            raise refusal("network.bias", bias, f"{problem} term of that degree. Remove the key, or give another.")
        derivatives = series * [float(math.factorial(degree)) for degree in degrees]
        return np.asarray(self.coefficients / np.where(needed, derivatives, 1)[:, None])

    @cached_property
    def _stencils(self) -> Array:
        """As [neuron, monomial]: the weights that take the monomial's derivative from values at the nodes."""
        stencils = np.zeros((len(self.nodes), len(self.powers)))
        row = {node: index for index, node in enumerate(map(tuple, self.lattice.tolist()))}
        if self.table.basis == "paper":
            for column, (offsets, weights) in enumerate(map(central_difference, self.powers.tolist())):
                stencils[[row[tuple(offset)] for offset in offsets.tolist()], column] = weights
            return stencils
        for column, powers in enumerate(self.powers.tolist()):
            stencils[row[tuple(powers)], column] = math.prod(map(math.factorial, powers))
        try:
            return np.linalg.solve(_monomials(self.nodes, self.lattice).T, stencils)
        except np.linalg.LinAlgError:  # at a high degree, rounding makes the matrix singular on some processors
            return np.full_like(stencils, np.nan)


def _points(neurons: int, variables: int) -> tuple[Array, Array]:
    """Points of [-1, 1]ⁿ to fit on, and others to check on. Both crowd towards the edges, where errors peak."""
    count = max(100, 3 * neurons)
    if variables == 1:
        return np.polynomial.chebyshev.chebpts1(count)[:, None], np.polynomial.chebyshev.chebpts2(1001)[:, None]
    generator = np.random.default_rng(0)
    inside = np.cos(generator.uniform(0, np.pi, (2, count + 1000, variables)))
    return inside[0], np.vstack([inside[1], np.sign(inside[1, :256])])


def _least_squares(neurons: Array, values: Array) -> Array:
    sizes = np.maximum(np.abs(neurons).max(0), np.finfo(float).tiny)
    if not np.isfinite(sizes).all():
        return np.full((neurons.shape[1], values.shape[1]), np.nan)
    return np.asarray(np.linalg.lstsq(neurons / sizes, values, rcond=1e-15)[0] / sizes[:, None])
