"""A replicate's numbers depend on the scenario, the seed and its own number alone."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import neurosim as ns
from tests.support.builders import assert_same_run, layered, paths, traces

HUMAN = {"network.items": 37, "network.spread": 1.5, "network.softness": 0.5, "network.drift": 0.1}
POISSON = {"schedules.plan": {"kind": "poisson", "rate": 0.5}}
INDEPENDENT = {"forgetting.mode": "independent"}
SCENARIOS = {
    "traces": lambda: traces(HUMAN),
    "independent traces": lambda: traces(HUMAN | INDEPENDENT),
    "poisson traces": lambda: traces(HUMAN | POISSON),
    "independent poisson traces": lambda: traces(HUMAN | POISSON | INDEPENDENT),
    "shallow": lambda: layered(sizes=(2, 30, 2)),
    "deep": lambda: layered(sizes=(2, 20, 10, 2)),
    "noisy": lambda: layered({"forgetting.noise": 0.2} | INDEPENDENT, sizes=(2, 20, 10, 2)),
    "recalling": lambda: layered({"reinforcement.practice": "recall"} | POISSON, sizes=(2, 20, 10, 2)),
}


@pytest.fixture(params=SCENARIOS)
def scenario(request):
    return SCENARIOS[request.param]()


def assert_same_rows(found, expected):
    """Losses and recalls agree to the last bit, and a network's outputs to rounding."""
    assert len(found) == len(expected) > 0
    for name in found.columns.intersection(expected.columns):
        if name in ("output", "error", "max_error"):
            assert_allclose(found[name], expected[name], rtol=1e-12, atol=1e-12)
        else:
            assert_array_equal(found[name], expected[name])


def test_a_short_run_is_the_start_of_a_long_one(scenario):
    long = ns.run(scenario, replicates=20).trajectories
    for count in (1, 10):
        assert_same_rows(ns.run(scenario, replicates=count).trajectories, long[long["replicate"] < count])


def test_a_replicate_is_the_same_in_a_late_block_and_alone(scenario):
    table = ns.run(scenario, replicates=4200).trajectories
    assert_same_rows(ns.Simulation(scenario, replicate=4190).run().trajectory, table[table["replicate"] == 4190])


def test_more_probes_change_nothing(scenario):
    few = ns.run(scenario).trajectories
    many = ns.run(scenario.replace({"probes": {"every": 1 / 32, "until": 15}})).trajectories
    assert_same_rows(many[many["time"].isin(few["time"])], few)


@pytest.mark.parametrize("by", ["item", "layer"])
@pytest.mark.parametrize("name", ["traces", "deep"])
def test_deterministic_probes_read_together_find_what_each_finds_alone(name, by):
    metrics = ["recall", "retained", "firings", "practices", *["error"] * (name == "deep")]
    changes = {"forgetting.mode": "deterministic", "probes": {"every": 0.3, "until": 15, "metrics": metrics, "by": by}}
    scenario = SCENARIOS[name]().replace(changes | {"replicates": 1})
    result = ns.run(scenario)
    assert_same_rows(ns.Simulation(scenario).run().trajectory, result.trajectories)
    alone = ns.run(scenario.replace({"probes": {"times": [12], "metrics": metrics, "by": by}})).trajectories_by(by)
    assert_same_rows(result.trajectories_by(by).query("time == 12"), alone)


def test_other_metrics_change_nothing(scenario):
    usual = ns.run(scenario).trajectories
    more = {"probes.metrics": ["firings", "recall", "practices", "retained"], "probes.by": ["item", "layer"]}
    for changes in (more, {"probes.metrics": "recall"}, {"probes.metrics": "retained"}):
        assert_same_rows(ns.run(scenario.replace(changes)).trajectories, usual)


def test_a_watching_process_changes_nothing(scenario):
    sim = ns.Simulation(scenario)

    def watch():
        while True:
            np.random.seed(0)  # noqa: NPY002
            sim.measure("recall"), [neuron.retained for neuron in sim.neurons[:3]]
            yield sim.env.timeout(0.25)

    sim.env.process(watch())
    assert_same_rows(sim.run().trajectory, ns.run(scenario, replicates=1).trajectories)


def test_a_schedule_differs_from_its_copy_by_zero(scenario):
    result = ns.run(scenario.replace({"schedules.copy": scenario.schedules["plan"]}))
    for metric in ("recall", "retained"):
        assert_array_equal(paths(result, metric, "copy"), paths(result, metric, "plan"))


def test_schedules_share_the_draws_of_each_practice():
    """The same sessions, three days later, lose the same neurons three days later."""
    schedules = {"early": {"times": [0, 2]}, "late": {"times": [3, 5]}}
    result = ns.run(traces({"schedules": schedules, "probes.times": [1, 4, 7, 10]}))
    assert_array_equal(paths(result, "retained", "late")[:, 1:], paths(result, "retained", "early")[:, :-1])


def test_one_more_item_leaves_the_others_as_they_were():
    few, more = (ns.run(traces(HUMAN | {"network.items": n, "probes.by": "item"})) for n in (3, 4))
    assert_same_rows(more.trajectories_by("item").query("item < 3"), few.trajectories_by("item"))


@pytest.mark.parametrize("replicates", [7, 9000])
@pytest.mark.parametrize("name", ["traces", "deep"])
def test_workers_change_nothing(name, replicates):
    scenario = SCENARIOS[name]().replace({"replicates": replicates, "schedules.other": {"times": [1]}})
    expected = ns.run(scenario, workers=1)
    for workers in (2, 3):
        assert_same_run(ns.run(scenario, workers=workers), expected)
    with ThreadPoolExecutor(5) as pool:
        assert_same_run(ns.run(scenario, executor=pool), expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_change_nothing():
    scenarios = [traces(HUMAN), layered()]
    expected = [ns.run(scenario) for scenario in scenarios]
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        for scenario, result in zip(scenarios, expected, strict=True):
            assert_same_run(ns.run(scenario, executor=pool), result)


def test_neighbouring_seeds_share_no_run_and_no_run_repeats():
    scenario = traces({"network.items": 200, "replicates": 500, "probes": {"every": 1, "until": 12}})
    first, second = (paths(ns.run(scenario, seed=seed), "retained") for seed in (42, 43))
    assert len(np.unique(np.vstack([first, second]), axis=0)) == 1000
    for shift in (-1, 0, 1):
        assert abs(np.corrcoef(first[:, -1], np.roll(second[:, -1], shift))[0, 1]) < 0.2


def test_an_unseeded_run_records_a_seed_that_reproduces_it():
    scenario = traces({"seed": None})
    result = ns.run(scenario)
    assert ns.run(scenario).seed != result.seed
    assert_same_run(ns.run(scenario, seed=result.seed), result)
    assert_same_run(ns.run(result.scenario), result)


def test_seed_zero_is_a_seed():
    assert ns.run(traces(), seed=0).seed == ns.run(traces({"seed": 0})).seed == 0


def test_a_run_leaves_numpys_generator_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    watched = ns.run(traces(), progress=lambda *_: None)
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    assert_frame_equal(ns.run(traces(), progress=lambda *_: np.random.random()).summary, watched.summary)  # noqa: NPY002


@pytest.mark.parametrize(
    ("name", "metric", "parts", "totals"),
    [
        ("traces", "retained", 185, [2602, 2039, 3059, 1722, 1212]),
        ("traces", "recall", 37, [622, 542, 675, 480, 361]),
        ("independent poisson traces", "recall", 37, [622, 580, 575, 617, 612]),
        ("deep", "retained", 30, [600, 477, 564, 313, 202]),
    ],
)
def test_the_numbers_of_a_seed_are_pinned(name, metric, parts, totals):
    """A change here changes every user's results, so make it only on purpose."""
    assert np.rint(paths(ns.run(SCENARIOS[name]()), metric) * parts).sum(0).tolist() == totals
