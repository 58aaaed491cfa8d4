"""The kernels agree with the literal twin, replicate by replicate."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import neurosim as ns
from neurosim.engine.plan import make_plan
from neurosim.io.durations import DAY
from neurosim.laws.law import STUDY
from tests.reference import twin
from tests.support.builders import layered, random_layers, traces

RULES = {"spacing": {"gain": 1.5}, "reset": {"rule": "reset"}, "count": {"rule": "count", "boost": 0.4}}
CURVES = {"exponential": {}, "power": {"forgetting.curve": "power", "forgetting.exponent": 0.7}}
WAYS = {
    "study": {},
    "independent": {"forgetting.mode": "independent"},
    "recall": {"reinforcement.practice": "recall"},
    "poisson": {"schedules.plan": {"kind": "poisson", "rate": 0.4, "start": 0.5}},
}
TIMES = {"schedules.plan.times": [6, 0.5, 2, 2, 9], "probes.times": [0, 1, 2, 3, 5, 6, 8, 12, 20]}
TRACE_METRICS = ["recall", "retained", "firings", "practices"]
REPLICATES = 5


@pytest.mark.parametrize(
    ("counter", "key", "words"),
    [  # the known answers that come with the Random123 library
        ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        ((2**32 - 1,) * 4, (2**32 - 1,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
        (
            (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
            (0xA4093822, 0x299F31D0),
            (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
        ),
    ],
)
def test_the_twins_generator_is_philox(counter, key, words):
    assert twin.philox(counter, key) == words


def varied(scenario, rule, curve, way):
    return scenario.replace(TIMES | CURVES[curve] | {"reinforcement": RULES[rule]}).replace(WAYS[way])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("rule", RULES)
def test_traces(rule, curve, way):
    read_out = {"items": 4, "neurons": 6, "threshold": 3.2, "minimum": 2, "spread": 1, "softness": 0.5, "drift": 0.2}
    scenario = varied(traces({"network": read_out, "forgetting.hardwired": 0.17}), rule, curve, way).replace(
        {"probes.metrics": TRACE_METRICS, "probes.by": "item", "schedules.plan.items": [0, 2, 3]}
        | ({"reinforcement.recruit": 0.7} if rule == "spacing" else {})
    )
    result = ns.run(scenario, replicates=REPLICATES)
    rows = pd.DataFrame([row for replicate in range(REPLICATES) for row in twin.run_traces(scenario, replicate)])
    by_item = rows.sort_values(["replicate", "time", "item"])
    assert rows["retained"].nunique() > 2
    assert_allclose(result.trajectories_by("item")[list(rows)], by_item, atol=1e-12)
    overall = rows.groupby(["replicate", "time"])[TRACE_METRICS].mean()
    assert_allclose(result.trajectories[TRACE_METRICS], overall, atol=1e-12)


def assert_layers_agree(scenario, sizes, activation, dtype=np.float64, levels=("layer", "item")):
    metrics = [*TRACE_METRICS, "output", "error", "max_error"]
    scenario = scenario.replace({"probes.metrics": metrics, "probes.by": levels})
    result = ns.run(scenario, replicates=REPLICATES)
    runs = [twin.run_layers(scenario, k, *random_layers(sizes, dtype), activation) for k in range(REPLICATES)]
    tolerance = 1e-5 if dtype == np.float32 or scenario.forgetting.noise else 1e-11
    for level in ("all", *levels):
        found = result.trajectories if level == "all" else result.trajectories_by(level)
        expected = pd.DataFrame([row for run in runs for row in run[level]])
        shared = [name for name in metrics if name in found]
        assert len(shared) == (5 if level == "layer" else 7)
        assert_allclose(found[shared], expected[shared], rtol=tolerance, atol=tolerance, err_msg=level)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("rule", RULES)
def test_deep_networks(rule, curve, way):
    sizes = (2, 9, 7, 5, 3)
    scenario = varied(layered({"forgetting.hardwired": 0.2}, sizes), rule, curve, way)
    assert_layers_agree(scenario.replace({"schedules.plan.items": ["a", "c"]}), sizes, "relu")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("way", ["study", "recall"])
@pytest.mark.parametrize("activation", twin.MIDPOINTS)
def test_each_activation_fires_past_its_midpoint(activation, way, dtype):
    sizes = (3, 8, 4, 2)
    scenario = varied(layered({}, sizes, activation, dtype), "count", "exponential", way)
    assert_layers_agree(scenario, sizes, activation, dtype)


@pytest.mark.parametrize("way", ["study", "independent"])
@pytest.mark.parametrize("sizes", [(2, 11, 2), (2, 6, 5, 2)], ids=["shallow", "deep"])
def test_noise(sizes, way):
    scenario = varied(layered({"forgetting.noise": 0.3}, sizes, "tanh"), "spacing", "power", way)
    assert_layers_agree(scenario, sizes, "tanh", levels=["item"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(2, 37, 4), (2, 37, 19, 4)], ids=["shallow", "deep"])
def test_more_examples_and_probes_than_a_kernel_takes_at_once(sizes, dtype):
    rng = np.random.default_rng(5)
    task = {"x": rng.normal(size=(150, 2)), "item": rng.choice(["u", "v"], 150).tolist()}
    changes = {"task": task, "schedules.plan.times": [0.5], "probes.times": (np.arange(70) / 8).tolist()}
    assert_layers_agree(layered(changes, sizes, "tanh", dtype), sizes, "tanh", dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("examples", [1, 9, 23, 38])
def test_each_width_of_the_shallow_pass(examples, dtype):
    task, sizes = {"x": np.random.default_rng(5).normal(size=(examples, 2)), "item": ["u"] * examples}, (2, 21, 2)
    scenario = layered({"task": task, "schedules.plan.times": [3], "probes.times": [0, 1, 2, 4]}, sizes, "tanh", dtype)
    assert_layers_agree(scenario, sizes, "tanh", dtype, levels=())


def test_the_error_of_one_output_is_the_same_alone_as_among_other_metrics():
    alone, among = (
        ns.run(layered({"probes.metrics": m}, (2, 21, 1))).trajectories for m in ("error", ["error", "output"])
    )
    assert alone["error"].nunique() > 20 and alone["error"].equals(among["error"])


@pytest.mark.parametrize("probes", [1, 15, 16, 17, 31, 32, 33, 200])
@pytest.mark.parametrize("share_practised", [0, 0.02, 1])
def test_probes_read_together_find_what_each_finds_alone(probes, share_practised):
    population = make_plan(layered({}, (2, 100, 1)), seed=1).model.start(range(9)).population
    if share_practised:
        population.practise(DAY, np.random.default_rng(0).random(population.shape) < share_practised, STUDY)
    ticks = np.linspace(2 * DAY, 12 * DAY, probes).astype(np.int64)
    one_by_one = sum(population.retained(tick)[0].astype(int) for tick in ticks.tolist())
    assert {0, probes} <= set(one_by_one.flat)
    assert population.survivals(ticks).tolist() == one_by_one.tolist()
