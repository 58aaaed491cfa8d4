"""Values that were worked out by hand for the paper's claims, reproduced by `run`. No run here may break a check."""

import math

import networkx as nx
import numpy as np
import pytest

import neurosim as ns
from neurosim.compiled.serial_blas import serial_blas
from tests.support.builders import assert_mean, assert_mean_and_variance, figures, paths, random_layers
from tests.support.paper_networks import (
    ALL,
    chain,
    forgets,
    net_a,
    pair,
    scales,
    shallow,
    stabilities,
    two_pairs,
    with_skip,
)

COUNT = {"reinforcement": {"rule": "count", "boost": 0.5}}
TAU_1 = [1 / math.e]
UNIT = shallow([1.0], [1.0], [0.0])
CHAIN = chain([1, 1, 1], [0, -0.5])
GRID = np.linspace(-1, 1, 4001)[1::2]  # midpoints


def run(scenario, changes=None):
    result = ns.run(scenario.replace(changes or {}))
    assert "violated" not in set(result.checks["verdict"])
    return result


def exactly(value):
    return pytest.approx(value, rel=1e-9, abs=1e-15)


def traces(neurons, times, threshold=1, **forgetting):
    return ns.Scenario(
        seed=1,
        replicates=2000,
        network={"neurons": neurons, "threshold": threshold},
        forgetting=forgetting,
        probes={"times": times},
    )


def equal_units(count):
    return shallow(np.full(count, 1 / count), np.ones(count), np.zeros(count))


def test_figure_1():
    result = run(traces(1, [1, 5], half_life=2, mode="deterministic"))
    assert figures(result, "retained") == exactly([0.7071067812, 0.1767766953])


DETERMINISTIC = {
    "intact": (scales(net_a(), [1], x=0.5), 0.9621171573),
    "a": (scales(net_a(), [0.5], x=0.5), 0.4810585786),
    "w": (scales(net_a(), [0.5], ["w"], x=0.5), 0.7358980671),
    "a, w and b": (scales(net_a(), [0.5], ALL, x=0.5), 0.3724593312),
    "limit of w": (scales(net_a(), [1e-30], ["w"], x=0.5), 0.5138600838),
    "limit of w and b": (scales(net_a(), [1e-30], ["w", "b"], x=0.5), 0.5),
    "hard-wired limit": (scales(net_a(), [1e-30], x=0.5, hardwired=0.5), 1.462117157),
    "a step drops at once": (scales(shallow([1.0], [1.0], [-1.0], "step"), [1 - 1e-9], ["w"]), 0),
    "Eq. 119": (scales(UNIT, [0.5], ALL), 0.25),
    "Eq. 119 with tanh": (scales(shallow([1.0], [1.0], [0.0], "tanh"), [0.5], ALL), 0.2310585786),
    "Eq. 120": (scales(CHAIN, [0.8, 0.9], ALL, compensate_bias=True), 0.2592),
    "Eq. 120 uncompensated": (scales(CHAIN, [0.8, 0.9], ALL), 0.1134),
    "Eq. 120 silenced": (scales(CHAIN, [0.7, 1], ALL), 0),
    "Eq. 120 with a skip": (scales(with_skip(), [0.5, 0.5], ALL), 0.3125),
    "Eq. 120 with a scaled skip": (scales(with_skip(0.25), [0.5, 0.5], ALL), 0.125),
    "unavoidable": (scales(UNIT, TAU_1, times=[20]), 2.061153622e-9),
    "hard-wiring": (scales(equal_units(10), TAU_1, times=[2], hardwired=0.3), 0.3947346983),
    "its floor": (scales(equal_units(10), TAU_1, times=[100], hardwired=0.3), 0.3),
    "mixed stabilities": (scales(equal_units(2), TAU_1, times=[5], stability=[1, 10]), 0.3066343034),
}


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_deterministic_output(name):
    scenario, expected = DETERMINISTIC[name]
    assert figures(run(scenario), "output") == exactly([expected])


BERNOULLI = {
    "one mask for each neuron": (forgets(shallow([1.0], [1.0], [-0.5]), [0.5]), 1 / 4),
    "Eq. 128, strictly": (forgets(pair(-1.5), [0.5, 1], compensate_bias=True), 9 / 16),
    "a bias scaled by φ": (forgets(pair(-0.75), [0.5, 1]), 7 / 16),
    "a bias left alone": (forgets(pair(-1.5), [0.5, 1]), 1 / 8),
    "a negative a": (forgets(chain([1, 1, -1], [0, -1]), [0.5, 1], compensate_bias=True), -1 / 4),
    "a negative w": (forgets(chain([1, 1, -1, 1], [0, -1, 1]), [0.5, 1, 1], compensate_bias=True), 3 / 8),
    "two layers at once": (forgets(two_pairs(), [0.5, 0.5, 1], compensate_bias=True), 55 / 256),
    "no bound in Σ₀": (forgets(chain([1, 1, 1], [0, -1]), [0.5, 1], compensate_bias=True), 1 / 4),
}


@pytest.mark.parametrize("mode", ["bernoulli", "independent"])
@pytest.mark.parametrize("name", BERNOULLI)
def test_mean_output(name, mode):
    scenario, expected = BERNOULLI[name]
    outputs = paths(run(scenario, {"forgetting.mode": mode, "replicates": 100_000}), "output")
    assert_mean(outputs, expected, outputs.var())


@pytest.mark.parametrize(("noise", "variance"), [(0, 1.5225), (0.1, 1.575)])
def test_eq_124(noise, variance):
    network = shallow([2.0, -1.0, 0.5], [1.0, 2.0, -1.0], [0.0, -0.5, 3.0])
    result = run(forgets(network, [0.7], noise=noise, replicates=200_000))
    assert_mean_and_variance(paths(result, "output"), 1.05, variance)
    assert result.checks.query("claim.str.contains('124')")["expected"].tolist() == pytest.approx([1.05, variance])


@pytest.mark.parametrize(
    ("name", "bounds"), [("Eq. 128, strictly", [1 / 4, 1]), ("two layers at once", [3 / 16, 1 / 4])]
)
def test_the_bounds_of_eq_128(name, bounds):
    rows = run(BERNOULLI[name][0]).checks.query("claim.str.contains('128')")
    assert rows["verdict"].eq("holds").all() and rows["expected"].tolist() == pytest.approx(bounds)


@pytest.mark.parametrize(
    ("times", "probe", "expected"),
    [([1, 2, 3], 6, 0.01110899654), ([3, 3, 3], 6, 0.01110899654), ([1, 1, 1], 1, 1), ([0, 0, 0], 2.193147181, 0.5)],
)
def test_eq_15(times, probe, expected):
    changes = COUNT | {"schedules.plan.times": times}
    assert figures(run(scales(UNIT, TAU_1, times=[probe]), changes), "output") == exactly([expected])
    assert_mean(paths(run(forgets(UNIT, TAU_1, times=[probe]), changes), "output"), expected, expected * (1 - expected))


@pytest.mark.parametrize("mode", ["bernoulli", "deterministic"])
def test_poisson_firing_that_resets(mode):
    changes = {"reinforcement.rule": "reset", "schedules.random": ns.Poisson(rate=4)}
    outputs = paths(run(forgets(UNIT, TAU_1, mode=mode), changes), "output")
    assert_mean(outputs, 0.8013475894, outputs.var())


def test_a_shallow_network_changes_by_its_lost_share():
    size = np.abs(net_a().predict(GRID)).max()
    assert figures(run(scales(net_a(), [0.8], x=GRID)), "max_error") == exactly([0.2 * size])


def test_the_limit_of_w_is_not_the_average():
    found = figures(run(scales(net_a(), [1e-30], ["w"], x=GRID, times=[0, 1])), "output")
    assert found == pytest.approx([0.5435048778, 0.5138600838], abs=1e-7)


@pytest.mark.parametrize(("neurons", "extinction"), [(10, 2.928968254), (100, 5.19), (1000, 7.49)])
def test_width_delays_only_the_last_loss(neurons, extinction):
    result = run(traces(neurons, np.arange(201) / 10, stability=1))
    alive = paths(result, "recall")
    assert_mean((alive.sum(1) - 0.5) / 10, extinction, math.pi**2 / 6)
    assert_mean_and_variance(paths(result, "retained")[:, 10], 1 / math.e, (math.e - 1) / math.e**2 / neurons)


def test_the_chance_that_all_are_lost():
    assert 1 - figures(run(traces(10, [3], stability=1, mode="deterministic")), "recall") == exactly([0.600080294])
    assert_mean(1 - paths(run(traces(10, [3], stability=1)), "recall"), 0.600080294, 0.24)


def test_the_cubic_of_example_4():
    cubic = shallow([-1000, 300, 2990, -599, -2990, 300, 1000], np.arange(-3, 4) * 0.05, np.zeros(7), "exp")
    assert figures(run(scales(cubic, [0.5], ["w"], x=0.5, times=[0, 1])), "output") == exactly(
        [2.375247416, 1.453142497]
    )
    variance = run(forgets(cubic, [0.99], x=0.5)).checks.query("claim.str.contains('variance')").squeeze()
    assert variance["verdict"] == "holds" and variance["expected"] ** 0.5 == pytest.approx(450.1127735)


def test_fading_w_mixes_chebyshev_polynomials():
    x = GRID[::50]
    mixed = (4 * x**3 - 3 * x) / 8 - 9 * x / 8  # T₃(x/2) = T₃/8 − 9T₁/8
    result = run(scales(ns.polynomial_basis([0, -3, 0, 4]), [0.5], ["w"], x=x, y=mixed))
    assert figures(result, "max_error") < 1e-8
    ideal = run(scales(ns.polynomial_basis([1, 1, 3, 1]), [0.5], ["w"], x=0.5))
    assert figures(ideal, "output") == pytest.approx([1.453125], abs=1e-8)


def test_section_5_4_counts_the_degree_in_the_parents_input():
    graph, x, p = nx.DiGraph([("x", "child"), ("child", "parent")]), GRID[::50], 0.7
    for vertex, coefficients, radius in [("child", [0, 1, 0, 1], 1), ("parent", [1, 1, 1], 2)]:
        _, neurons, read_out = ns.polynomial_basis(coefficients, radius=radius).stages
        graph.add_node(vertex, w=neurons.w, b=neurons.b, a=read_out.w, activation="exp")
    scenario = scales(ns.Network(graph), [p, p], x=x, by=["item"]).replace({"task.item": range(len(x))})
    outputs = run(scenario).summary_by("item").query("metric == 'output'")["mean"]
    expected = [p, p**2, p**3, p**2, 2 * p**3, 0, p**3]  # x and x³ both get φ²
    assert np.polynomial.polynomial.polyfit(x, outputs, 6) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("intact", "error"), [(0.9, 0.55), (1.1, 0.45)])
def test_both_bounds_of_thm_6_2_are_reached(intact, error):
    result = run(scales(shallow([intact], [1.0], [0.0]), [0.5], y=[1.0]))
    row = result.checks.query("claim.str.contains('6.2')").squeeze()
    assert figures(result, "max_error") == exactly([error])
    assert (row["verdict"], row["expected"]) == ("holds", exactly(error))


def test_rates_add():
    scenario = scales(chain([1] * 4, [0] * 3), [1], ALL, times=[1, 3], stability=[1, 2, 4])
    assert figures(run(scenario), "output") == exactly(np.exp(-np.array([1, 3]) / (2 / 7)))


def test_a_common_factor_costs_a_classifier_nothing():
    network, x = ns.Network.from_arrays(*random_layers([2, 9, 9, 3])), np.random.default_rng(0).normal(size=(200, 2))
    scenario = scales(network, [0.2, 0.5], ALL, x=x).replace({"probes.metrics": ["recall", "output"]})
    assert (
        figures(run(scenario, {"forgetting.compensate_bias": True}), "recall") == 1 > figures(run(scenario), "recall")
    )


def test_only_the_deterministic_path_is_gradual():
    times = np.arange(200) / 1000
    assert np.abs(np.diff(figures(run(scales(equal_units(10), TAU_1, times=times)), "output"))).max() < 1e-3
    steps = np.abs(np.diff(paths(run(forgets(equal_units(10), TAU_1, times=times, replicates=10)), "output")))
    assert steps[steps > 1e-9].min() == exactly(0.1)


@pytest.mark.parametrize(("retentions", "signals"), [([0.8, 1, 1], [0.64] * 3), ([0.8] * 3, [0.64, 0.4096, 0.262144])])
def test_loss_propagates_upward(retentions, signals):
    scenario = scales(chain([1, 2, 3, 1], [0, -1, -2]), retentions, ALL, by=["layer"], compensate_bias=True)
    assert run(scenario).summary_by("layer").query("metric == 'output'")["mean"].tolist() == exactly(signals)


@pytest.mark.parametrize(
    ("width", "p", "chance", "digits"), [(2, 0.8, 0.36, 9), (64, 0.8, 8e-8, 8), (2, 0.3, 0.91, 9), (64, 0.3, 0.9997, 4)]
)
def test_the_chance_of_losing_half_a_layer(width, p, chance, digits):
    result = run(traces(width, [1], threshold=width // 2 + 1, stability=stabilities(p), mode="deterministic"))
    assert round(1 - figures(result, "recall").item(), digits) == chance


@pytest.mark.parametrize(("frequency", "error"), [(1, 0.08), (2, 0.05), (8, 0.46)])
@serial_blas()
def test_fine_detail_goes_first_only_if_w_decays(frequency, error):
    y, b = np.sin(frequency * GRID), np.linspace(-5, 5, 30)
    network = shallow(np.linalg.lstsq(np.tanh(4 * GRID[:, None] + b), y)[0], np.full(30, 4.0), b, "tanh")
    found = [figures(run(scales(network, [0.9], [name], x=GRID, y=y)), "error").item() / y.std() for name in "wa"]
    assert found == pytest.approx([error, 0.1], abs=0.01)


@pytest.mark.parametrize(("neurons", "unrehearsed"), [(2, 0.1353352832), (3, 0.5676676416)])
def test_loss_is_local_unless_neurons_are_shared(neurons, unrehearsed):
    network = shallow(np.ones(neurons), [1.0, -1.0, 1.0][:neurons], [0.0, 0.0, 1.0][:neurons])
    changes = COUNT | {"task.item": ["right", "left"], "schedules.plan": {"times": [0] * 4, "items": ["right"]}}
    result = run(scales(network, TAU_1, x=[0.5, -0.5], times=[2], by=["item"]), changes)
    outputs = result.summary_by("item").query("metric == 'output'")["mean"].to_numpy()
    assert outputs / network.predict([0.5, -0.5])[:, 0] == exactly([1, unrehearsed])
