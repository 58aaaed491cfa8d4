"""The checks of the paper's claims: each can be violated, knows its hypotheses, and never accuses a right run."""

import io
from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from rich.console import Console

import neurosim as ns
from neurosim.engine.plan import make_plan
from neurosim.laws.activations import ACTIVATIONS
from neurosim.reports.printing import print_checks
from neurosim.theory.interval_bounds import IntervalBounds
from tests.support.builders import layered, random_layers, refusal_of, traces
from tests.support.paper_networks import ALL, chain, forgets, net_a, pair, scales, shallow, verdicts, with_skip

X, TIMES = np.linspace(-1, 1, 9), [0, 0.5, 1, 1.01, 9]
CHAIN = chain([1, 1, 1], [0, -0.5])
COMPENSATED = forgets(pair(-1.5), [0.5, 1], compensate_bias=True)
A_ONLY, W_ONLY = (scales(net_a(), [0.5], [name], x=X, times=TIMES) for name in "aw")
LOSSES = forgets(shallow([1.0, 2.0], [1.0, 1.0], [0.0, 0.0]), [0.5], times=TIMES)
VESICLES = ns.load("vesicles")
STEP = shallow([1.0], [1.0], [-1.0], "step")
WIDE = ns.Network.from_arrays(*random_layers([8, 128, 128, 128, 4], np.float32))
WIDE_X = np.random.default_rng(0).normal(size=(20, 8))

BROKEN = {
    "Eq. 120, uncompensated": (
        "Eq. 120", scales(CHAIN, [0.8, 0.9], ALL, compensate_bias=True), {"forgetting.compensate_bias": False}
    ),
    "Eq. 120, in a wide float32 network": (
        "Eq. 120",
        scales(WIDE, [1], ALL, x=WIDE_X, compensate_bias=True, stability=1),
        {"forgetting.stability": 1.002},
    ),
    "Eq. 121, a rate that is off": ("Eq. 120", scales(CHAIN, [1], stability=[1, 2], compensate_bias=True),
                                    {"forgetting.stability": [1, 2.000001]}),
    "Eq. 124, noise": ("124-127: variance", LOSSES, {"forgetting.noise": 0.2}),
    "Eq. 127, a masked bias": ("124-127: mean", layered({"replicates": 5000}, sizes=(2, 4, 1)),
                               {"forgetting.compensate_bias": True}),
    "Eq. 128, a bias left alone": ("128: lower", COMPENSATED, {"forgetting.compensate_bias": False}),
    "Eq. 128, a positive bias left alone": ("128: upper", COMPENSATED.replace({"network": pair(0.5)}),
                                            {"forgetting.compensate_bias": False}),
    "Thm 4.1, a step": ("Thm 4.1", scales(shallow([1.0], [1.0], [0.0]), [0.99], ["w"]), {"network": STEP}),
    "Thm 4.1, faster losses": ("Thm 4.1", LOSSES, {"forgetting.stability": 1}),
    "Thm 4.2, w alone": ("Thm 4.2", A_ONLY, {"forgetting.decays": ["w"]}),
    "Thm 4.2, hard-wiring": ("Thm 4.2", LOSSES, {"forgetting.hardwired": 0.5}),
    "Thm 5.2, b too": ("Thm 5.2", W_ONLY, {"forgetting.decays": ["w", "b"]}),
    "Thm 6.2, above": ("Thm 6.2", A_ONLY, {"forgetting.stability": 1.4}),
    "Thm 6.2, below": ("Thm 6.2", A_ONLY, {"forgetting.stability": 1.5}),
    "Eq. 139, a layer less": ("139: mean", VESICLES, {"network.depth": 3}),
    "Eq. 139, shared inputs": ("139: mean", VESICLES, {"network.wiring": "sampled"}),
    "Eq. 138, Bin(n, p̃) as printed": ("139: variance", VESICLES, {"network.width": 5}),
    "Eq. 2, deterministic": ("Eq. 2", traces({"forgetting.mode": "deterministic"}), {"forgetting.stability": 4.00001}),
}  # fmt: skip


@pytest.mark.parametrize("name", BROKEN)
def test_a_run_that_breaks_a_claim_violates_it(name):
    claim, scenario, fault = BROKEN[name]
    assert verdicts(ns.run(scenario).checks, claim) == {"holds"}
    assert verdicts(ns.check(scenario, ns.run(scenario.replace(fault)).summary), claim) == {"violated"}


PRACTISED = {"reinforcement.rule": "reset", "schedules.plan.times": [1]}
OUTSIDE = [
    ("Eq. 128", forgets(pair(-1.5), [0.5, 1]), "compensate_bias is off"),
    ("Eq. 128", forgets(chain([1, 1, -1], [0, -1]), [0.5, 1], compensate_bias=True), "leaves layer 2 is negative"),
    ("Eq. 128", forgets(chain([1, 1, -1, 1], [0, -1, 1]), [0.5, 1, 1], compensate_bias=True), "layer 2 is negative"),
    ("Eq. 128", forgets(with_skip(-0.5), [0.5, 1]), "paths into layer 2"),
    ("Eq. 128", COMPENSATED.replace({"forgetting.hardwired": 0.5}), "forget alike"),
    ("Eq. 128", COMPENSATED.replace({"forgetting.noise": 0.5}), "noise"),
    (
        "Eq. 128",
        layered({"forgetting.compensate_bias": True, "schedules.plan.times": [0]}, activation="tanh"),
        "not ReLU",
    ),
    ("Eq. 120", scales(CHAIN, [0.8, 0.9], ALL), "biases of layer 2"),
    ("Eq. 120", scales(with_skip(), [0.5, 0.5], ALL), "paths into layer 2"),
    ("Eq. 120", scales(net_a(), [0.5], ALL), "sigmoid, not ReLU"),
    ("Eq. 120", scales(shallow([1.0], [1.0], [1.0]), [0.5], ["a", "w"]), "biases of layer 1"),
    ("Thm 4.1", scales(STEP, [0.5], ["w"]), "step"),
    ("Thm 4.1", forgets(net_a(), [0.5]).replace(PRACTISED), "practice"),
    ("Thm 4.2", forgets(net_a(), [0.5]).replace(PRACTISED), "practice"),
    ("Thm 4.2", W_ONLY, "does not decay"),
    ("Thm 4.2", forgets(net_a(), [0.5], hardwired=0.5), "never forget"),
    ("Thm 4.2", forgets(net_a(), [0.5], noise=0.1), "noise"),
    ("Thm 4.2", layered(), "read-out has a bias"),
    ("Thm 5.2", A_ONLY, "decays"),
    ("Thm 5.2", scales(CHAIN, [0.5, 0.5], ["w"]), "2 layers"),
    ("Thm 5.2", W_ONLY.replace({"forgetting.stability": [1, 2]}), "forget alike"),
    ("Thm 6.2", W_ONLY, "not ReLU"),
    ("Thm 6.2", A_ONLY.replace({"probes.metrics": ["output"]}), "probes.metrics"),
    ("Eq. 138", VESICLES.replace({"network.wiring": "sampled", "network.width": 3000}), "too large"),
]


@pytest.mark.parametrize(("claim", "scenario", "reason"), OUTSIDE, ids=[f"{row[0]}, {row[2]}" for row in OUTSIDE])
def test_a_failed_hypothesis_is_named(claim, scenario, reason):
    rows = ns.run(scenario, replicates=5).checks.query("claim.str.startswith(@claim)")
    assert set(rows["verdict"]) == {"not applicable"} and rows["reason"].str.contains(reason).all()


def test_eq_128_allows_any_sign_up_to_the_layer_above_the_losses():
    weights, biases = random_layers([2, 5, 6, 4, 3, 2])
    network = ns.Network.from_arrays([*weights[:3], *map(np.abs, weights[3:])], biases,
                                     ["tanh", "sigmoid", "relu", "relu"])  # fmt: skip
    scenario = forgets(network, [1, 0.6, 0.9, 1], x=WIDE_X[:, :2], compensate_bias=True)
    assert verdicts(ns.run(scenario).checks, "Eq. 128") == {"holds"}


def random_scenario(seed):
    """A network on a random DAG, with every way of forgetting. Many are made to meet the claims' hypotheses."""
    rng = np.random.default_rng(seed)
    chance = lambda p: bool(rng.random() < p)  # noqa: E731
    dtype, positive, unbiased = rng.choice([np.float32, np.float64]), chance(0.5), chance(0.3)
    activation, depth = "relu" if chance(0.6) else str(rng.choice(ACTIVATIONS)), int(rng.choice([1, 1, 2, 3]))
    graph, sizes = nx.DiGraph(), [2]
    graph.add_node(0, size=2)
    for vertex in range(1, depth + 2):
        inputs = [vertex - 1, vertex - 2] if vertex > 1 and chance(0.15) else [vertex - 1]
        units, tidy = int(rng.integers(1, 7)), np.abs if positive and vertex > 1 else np.asarray
        keys = {"w": tidy(rng.normal(0, 0.6, (sum(sizes[source] for source in inputs), units)))}
        keys["b"] = rng.normal(size=units) * (not unbiased)
        if vertex <= depth and chance(0.3):
            keys["a"] = tidy(rng.normal(0, 0.6, (units, 2)))
        sizes.append(keys.get("a", keys["w"]).shape[1])
        keys = {name: values.astype(dtype) for name, values in keys.items()}
        graph.add_node(vertex, inputs=inputs, activation=activation if vertex <= depth else None, **keys)
        graph.add_edges_from((source, vertex) for source in inputs)
    mode = str(rng.choice(["bernoulli", "independent", "deterministic", "deterministic"]))
    forgetting = {"mode": mode, "compensate_bias": chance(0.6), "noise": 0.2 * chance(0.1)}
    forgetting["stability"] = ["inf" if chance(0.2) else rng.uniform(0.5, 5) for _ in range(depth)]
    if mode == "deterministic":
        forgetting["decays"] = [["a"], ["w"], ALL, ALL, ["w", "b"], ["a", "w"], ["b"]][rng.integers(7)]
    return ns.Scenario(
        seed=seed,
        replicates=int(rng.choice([1, 2, 10, 2000])),
        network=ns.Network(graph),
        task={"x": rng.normal(0, 0.5, (3, 2)), "y": rng.normal(size=(3, sizes[-1])) if chance(0.5) else None},
        forgetting=forgetting,
        probes={"times": [0, 1e-6, 0.3, 1, 2.5, 40, 900], "metrics": ["output", "error", "max_error", "retained"]},
        **({"reinforcement": {"gain": 1}, "schedules": {"plan": {"times": [0.5, 2]}}} if chance(0.2) else {}),
    )


def test_no_right_run_of_a_random_network_is_accused():
    checks = pd.concat({seed: ns.run(random_scenario(seed)).checks for seed in range(80)})
    assert checks.query("verdict == 'violated'").index.tolist() == []
    assert set(checks.query("verdict == 'holds'")["claim"]) == set(checks["claim"])


def test_a_bound_does_not_depend_on_the_order_in_which_a_process_hashes_a_w_and_b():
    model, found = make_plan(layered({"forgetting.mode": "deterministic"}), seed=1).model, set()
    for order in permutations(ALL):
        model.decays = [dict.fromkeys(order).keys()] * 2  # a set that keeps its order
        found.add(IntervalBounds(model).sensitivities.tobytes())
    assert len(found) == 1


@pytest.mark.parametrize("network", [{}, {"combine": "any"}, {"wiring": "sampled"}, {"depth": 60}], ids=str)
def test_no_right_run_of_vesicles_is_accused(network):
    scenario = VESICLES.replace({f"network.{key}": value for key, value in network.items()})
    found = [set(ns.run(scenario, replicates=replicates).checks["verdict"]) for replicates in (2, 3, 30, 3000)]
    assert "violated" not in set.union(*found) and found[-1] == {"holds"}


@pytest.mark.parametrize(
    ("claim", "scenario", "better"),
    [
        ("Eq. 2:", forgets(net_a(), [0.5], replicates=2), {"replicates": 500}),
        ("Eq. 124", forgets(net_a(), [0.5], replicates=2), {"replicates": 500}),
        ("Eq. 128", COMPENSATED.replace({"replicates": 2}), {"replicates": 5000}),
        ("Eq. 138", VESICLES.replace({"replicates": 2, "network.width": 1}), {"replicates": 500}),
        ("Thm 4.1", scales(CHAIN, [0.1, 0.1]), {"probes.times": [0.01]}),
    ],
)
def test_a_claim_that_could_not_fail_does_not_hold(claim, scenario, better):
    rows = ns.run(scenario).checks.query("claim.str.startswith(@claim)")
    assert set(rows["verdict"]) == {"not applicable"} and rows["reason"].str.contains("could not fail").all()
    assert verdicts(ns.run(scenario.replace(better)).checks, claim) == {"holds"}


def test_a_stored_run_can_be_checked_again(tmp_path):
    result = ns.run(layered({"schedules": {"7": {"times": [1]}, "plan": {"times": [2]}}}, (2, 4, 1)), out=tmp_path)
    for again in (ns.check(result), ns.check(tmp_path), ns.read_result(tmp_path).checks):
        assert_frame_equal(again, result.checks)
    shuffled = pd.read_csv(tmp_path / "summary.csv").query("schedule == '7'").sample(frac=1, random_state=0)
    assert_frame_equal(ns.check(tmp_path / "scenario.toml", shuffled), result.checks.query("schedule == '7'"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda summary: None, "not a result or a run folder"),
        (lambda summary: summary.drop(columns="sd"), "with the columns"),
        (lambda summary: summary.assign(mean="high"), "should have numbers"),
        (lambda summary: summary.assign(schedule="other"), "summary.schedule"),
        (lambda summary: summary.assign(n=0), "summary.n"),
        (lambda summary: summary.iloc[1:], "summary.time"),
        (lambda summary: summary.assign(time=summary["time"] * 24), "summary.time"),
    ],
)
def test_a_summary_of_another_scenario_is_refused(spoil, message):
    assert message in refusal_of(ns.check, traces(), spoil(ns.run(traces()).summary))


def test_the_printed_list_is_short():
    def lines(scenario):
        print_checks(
            ns.run(scenario, replicates=5).checks, Console(file=(text := io.StringIO()), markup=False, width=200)
        )
        return text.getvalue().strip().splitlines()[1:]

    assert lines("spacing") == ["  holds: Eq. 2: retention is the exact p(t)"]
    assert "  not applicable: Eq. 124-127 (the network has 2 layers of neurons, not one)" in lines(layered())
