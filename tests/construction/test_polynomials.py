"""The polynomial basis layer. The reference values are those of the paper's Example 4, with its signs mended."""

from itertools import product

import numpy as np
import pytest
from numpy.polynomial.polynomial import polyval

import neurosim as ns
from neurosim.construction.polynomials import taylor_coefficients
from tests.support.builders import assert_mean_and_variance, figures, paths

CUBIC = [1, 1, 3, 1]
BY_HAND = {"solver": "differences", "step": 0.1, "accuracy": 1e-2}
GRID = np.linspace(-1, 1, 3001)


def scenario(task=None, **network):
    keys = {"kind": "polynomial", "coefficients": CUBIC} | network
    return ns.Scenario(
        seed=1, network=keys, task=task, forgetting={"stability": 1}, probes={"times": [0, -np.log(0.99)]}
    )


@pytest.mark.parametrize(
    ("basis", "w", "a", "at_half"),
    [
        ("paper", np.arange(-3, 4) / 20, [-1000, 300, 2990, -599, -2990, 300, 1000], 2.375247416),
        ("minimal", [-0.15, -0.05, 0.05, 0.15], [-849.6458333333, 2839.3125, -3138.1875, 1149.520833333], 2.375429606),
    ],
)
def test_example_4(basis, w, a, at_half):
    network = ns.polynomial_basis(CUBIC, basis=basis, **BY_HAND)
    np.testing.assert_allclose(network.graph.nodes["basis"]["w"].ravel(), w, atol=1e-15)
    np.testing.assert_allclose(network.graph.nodes["basis"]["a"].ravel(), a, rtol=1e-11)
    assert network.predict([0.5]).item() == pytest.approx(at_half, abs=1e-9)


def test_example_4_with_sigmoids():
    network = ns.polynomial_basis(CUBIC, activation="sigmoid", bias=1, **BY_HAND)
    assert network.predict([0.5]).item() == pytest.approx(2.374834642, abs=1e-9)


def test_halving_the_weights_scales_each_degree_as_theorem_5_2_says():
    changes = {"forgetting.mode": "deterministic", "forgetting.decays": ["w"], "probes.times": [np.log(2)]}
    result = ns.run(scenario({"x": [0.5]}, **BY_HAND).replace(changes))
    assert figures(result, "output").item() == pytest.approx(1.453142497, abs=1e-9)


def test_the_bundled_layer_forgets_into_the_polynomial_of_a_shrunken_x():
    result, x = ns.run("polynomial"), np.linspace(-1, 1, 201)
    shrunken = 0.5 ** (figures(result, "output", "time")[:, None] / 2) * x
    np.testing.assert_allclose(figures(result, "output"), polyval(shrunken, CUBIC).mean(1), atol=1e-8)


def test_losing_one_neuron_in_a_hundred_wrecks_the_layer():
    result = ns.run(scenario({"x": [0.5]}, **BY_HAND), replicates=20_000)
    assert_mean_and_variance(paths(result, "output")[:, 1], 0.99 * 2.375247416, 450.1127735**2)


@pytest.mark.parametrize("activation", ["exp", "sigmoid", "softplus"])
def test_degree_12_is_reproduced_to_1e_7(activation):
    for coefficients in (np.ones(13), np.random.default_rng(0).normal(size=13)):
        network = ns.polynomial_basis(coefficients, activation=activation)
        assert network.layers == (25,)
        assert np.abs(network.predict(GRID)[:, 0] - polyval(GRID, coefficients)).max() < 1e-7


def test_degree_12_keeps_its_accuracy_on_the_engine():
    tested = scenario(coefficients=[1] * 13).replace({"probes.metrics": ["max_error"], "replicates": 2})
    assert 0 < figures(ns.run(tested), "max_error")[0] < 1e-7


@pytest.mark.parametrize(("basis", "neurons"), [("paper", 7), ("minimal", 4)])
def test_polynomials_share_their_neurons(basis, neurons):
    polynomials = [CUBIC, [0, 0, 1e-9], [5], [0]]
    network = ns.polynomial_basis(polynomials, basis=basis, accuracy=1e-5)
    assert (network.layers, network.outputs) == ((neurons,), 4)
    for found, coefficients in zip(network.predict(GRID).T, polynomials, strict=True):
        np.testing.assert_allclose(found, polyval(GRID, coefficients), atol=1e-5 * sum(coefficients))


def all_powers(variables, degree):
    return [powers for powers in product(range(degree + 1), repeat=variables) if sum(powers) <= degree]


@pytest.mark.parametrize("solver", ["least_squares", "differences"])
@pytest.mark.parametrize(
    ("powers", "basis", "neurons"),
    [
        ([(1, 1), (1, 2)], "paper", 10),
        ([(1, 1), (1, 2)], "minimal", 6),
        (all_powers(2, 3), "minimal", 10),
        (all_powers(3, 3), "minimal", 20),
        (all_powers(3, 3), "paper", 63),
    ],
)
def test_several_variables(powers, basis, neurons, solver):
    rng = np.random.default_rng(1)
    coefficients, x = rng.normal(size=len(powers)), rng.uniform(-1, 1, (500, len(powers[0])))
    accuracy = 1e-6 if basis == "paper" else 1e-3
    network = ns.polynomial_basis(coefficients, powers=powers, basis=basis, solver=solver, accuracy=accuracy)
    expected = np.prod(x[:, None] ** np.array(powers), axis=2) @ coefficients
    assert network.layers == (neurons,)
    np.testing.assert_allclose(network.predict(x)[:, 0], expected, atol=accuracy * np.abs(coefficients).sum())


def test_radius_widens_the_domain():
    network = ns.polynomial_basis(CUBIC, radius=50)
    np.testing.assert_allclose(network.predict(50 * GRID)[:, 0], polyval(50 * GRID, CUBIC), atol=1e-3)


@pytest.mark.parametrize("basis", ["paper", "minimal"])
@pytest.mark.parametrize("solver", ["least_squares", "differences"])
def test_a_layer_is_accurate_or_refused(basis, solver):
    rng, built = np.random.default_rng(2), []
    for degree, activation in product([0, 1, 2, 6, 15, 60], ["exp", "tanh"]):
        coefficients = np.polynomial.chebyshev.cheb2poly(rng.normal(size=degree + 1))
        try:
            network = ns.polynomial_basis(coefficients, basis=basis, solver=solver, activation=activation)
        except ns.InputError as error:
            assert "network.accuracy" in str(error)
            continue
        built.append(degree)
        expected = polyval(GRID, coefficients)
        assert np.abs(network.predict(GRID)[:, 0] - expected).max() < 2e-6 * np.abs(expected).max()
    assert 2 in built and 60 not in built


def test_a_matrix_that_rounds_to_a_singular_one_is_refused_as_inaccurate(monkeypatch):
    """As at degree 60 on a processor without AVX-512."""
    solve = np.linalg.solve
    monkeypatch.setattr(np.linalg, "solve", lambda matrix, values: solve(0 * matrix, values))
    with pytest.raises(ns.InputError, match="misses the polynomial"):
        ns.polynomial_basis(np.ones(61), basis="minimal", solver="differences")


@pytest.mark.parametrize(
    ("activation", "formula"),
    [
        ("exp", np.exp),
        ("tanh", np.tanh),
        ("sigmoid", lambda z: 1 / (1 + np.exp(-z))),
        ("softplus", lambda z: np.log1p(np.exp(z))),
    ],
)
def test_taylor_series_sum_to_the_activation(activation, formula):
    np.testing.assert_allclose(polyval(GRID / 2, taylor_coefficients(activation, -0.7, 30)), formula(GRID / 2 - 0.7))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"activation": "sigmoid", "bias": 0}, "derivative 2 of sigmoid is zero"),
        ({"activation": "tanh", "bias": 0}, "derivative 0 of tanh is zero"),
        ({"activation": "softplus", "bias": 0}, "derivative 3 of softplus is zero"),
        ({"activation": "tanh", "bias": 1e-15}, "network.accuracy"),
        ({"activation": "relu"}, "higher derivatives are zero"),
        ({"coefficients": [1] * 13, "solver": "differences"}, "degree 12.*Remove `solver`"),
        ({"step": 1e4}, "Remove `step`"),
        ({"step": 1e-200, "solver": "differences"}, "remove `step`"),
        ({"coefficients": [1] * 500}, "far past what float64"),
        ({"coefficients": [1e308, 1e308]}, "past float64"),
        ({"coefficients": []}, "network.coefficients"),
        ({"coefficients": [1], "powers": [[9, 9, 9, 9]]}, "more than 1,000 neurons"),
        ({"powers": [[1, 1]]}, "one entry for each coefficient"),
        ({"coefficients": [1, 1], "powers": [[1, 1], [2]]}, "an exponent for every variable"),
        ({"task": {"x": [3]}}, "network.radius = 1.0.*reaches 3"),
    ],
)
def test_what_cannot_work_is_refused(keys, message):
    with pytest.raises(ns.InputError, match=message):
        ns.run(scenario(**keys))


def test_an_odd_polynomial_needs_no_even_derivative():
    network = ns.polynomial_basis([0, 1, 0, 2], activation="tanh", bias=0)
    assert network.predict([0.5]).item() == pytest.approx(0.75)
