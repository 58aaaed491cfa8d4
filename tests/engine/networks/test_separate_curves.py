"""Def. 2.3's curves for a, w and b, and section 8.2's lowered bias."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import neurosim as ns
from tests.support.builders import figures, layered, paths, refusal_of, traces

TIMES = np.array([0, 1, 3, 5.0])
A, W, B, X = np.array([2.0, -1.0]), np.array([1.0, -2.0]), np.array([0.5, 1.0]), 0.5
CURVES = {"curve_a": "exp(-age / slow)", "curve_w": "retention ** 2", "curve_b": "1 / (1 + age / stability)"}


def sigmoids(forgetting, **tables):
    keys = {"network": ns.Network.from_arrays([[W], A[:, None]], [B, [0.0]], "sigmoid"), "task": {"x": [[X]]}}
    forgetting = {"stability": 4, "mode": "deterministic"} | forgetting
    return ns.Scenario(forgetting=forgetting, probes={"times": TIMES, "metrics": "output"}, seed=1, **keys | tables)


def output(a, w, b):
    """Each argument is [time, 1] or [time, neuron], and `b` is the bias itself."""
    return (a * A / (1 + np.exp(-(w * W * X + b)))).sum(1)


def by_the_curves(ages, slow=10):
    return output(np.exp(-ages / slow), np.exp(-ages / 2), B / (1 + ages / 4))


def test_each_parameter_follows_its_own_curve():
    result = ns.run(sigmoids(CURVES, parameters={"slow": 10}))
    assert_allclose(figures(result, "output"), by_the_curves(TIMES[:, None]))
    assert set(result.checks["reason"].iloc[1:]) == {"a, w or b has a curve of its own"}


def test_practice_restarts_the_curves_of_those_that_fire_and_hard_wiring_stops_them():
    tables = {"parameters": {"slow": 10}, "reinforcement": {"rule": "reset"}, "schedules": {"once": {"times": [2]}}}
    ages = np.column_stack([[0, 1, 1, 3], TIMES])  # the second neuron is at σ(0), and so does not fire
    assert_allclose(figures(ns.run(sigmoids(CURVES, **tables)), "output"), by_the_curves(ages))
    wired = sigmoids(CURVES | {"hardwired": 0.5}, parameters={"slow": 10})
    assert_allclose(figures(ns.run(wired), "output"), by_the_curves(np.column_stack([0 * TIMES, TIMES])))


def test_the_parameters_of_a_curve_can_be_drawn():
    result = ns.run(
        sigmoids(CURVES, parameters={"slow": {"distribution": "uniform", "low": 2, "high": 9}}), replicates=3
    )
    expected = [by_the_curves(TIMES[:, None], slow) for slow in result.draws["parameters.slow"]]
    assert_allclose(paths(result, "output"), expected, 1e-6)


def test_a_bias_is_lowered_as_retention_falls():
    result = ns.run(sigmoids({"bias_drop": 3, "curve_a": 1}))
    assert_allclose(figures(result, "output"), output(1, 1, B - 3 * (1 - np.exp(-TIMES[:, None] / 4))))


def test_a_module_follows_the_same_curves():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(1, 5), torch.nn.ReLU(), torch.nn.Linear(5, 1)).double()
    keys, parameters = CURVES | {"bias_drop": 0.3}, {"slow": 10}
    networks = {"module": module, "layers": ["0"]}, ns.Network.from_torch(module)
    ours, dense = (figures(ns.run(sigmoids(keys, network=own, parameters=parameters)), "output") for own in networks)
    assert_allclose(ours, dense)
    assert np.ptp(dense) > 0.01


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"forgetting.curve_w": "0.5 * retention"}, "It must give 1 at age 0"),
        ({"forgetting.curve_w": "1 - age / 3"}, "gives -0.666667 at age = 5"),
        ({"forgetting.curve_b": "retension"}, "'retention'"),
        ({"forgetting.curve_a": "retention", "forgetting.compensate_bias": True}, "cannot go with forgetting.curve_a"),
        ({"forgetting.bias_drop": 1, "learning": {"steps": 1, "rate": 0.1}}, "cannot go with [learning]"),
        ({"forgetting.bias_drop": 1, "forgetting.mode": "bernoulli"}, 'set mode = "deterministic"'),
    ],
)
def test_bad_curves_are_refused(changes, words):
    unpractised = {"forgetting.mode": "deterministic", "schedules.plan.times": [0]}
    assert words in refusal_of(lambda: ns.run(layered(unpractised | changes)))


def test_traces_have_no_curves_for_weights():
    assert "no weights" in refusal_of(traces, {"forgetting.mode": "deterministic", "forgetting.curve_w": "retention"})
