"""The dynamic forgetting network: practice that trains the neurons which are left."""

import networkx as nx
import numpy as np
import pytest
from scipy.special import softmax
from threadpoolctl import threadpool_info, threadpool_limits

import neurosim as ns
from analysis.relearning import learning_curves
from tests.support.builders import assert_same_run, figures, layered, paths, random_layers, refusal_of, traces
from tests.support.masks import masks_at

SIZES = (2, 4, 3, 2)
LEARNING = {"learning": {"steps": 3, "rate": 0.1}, "probes.metrics": ["error", "retained"]}
ONLY_LEARNING = LEARNING | {"reinforcement": {"rule": "count", "boost": 0}}


def literal_outputs(arrays, masks, x):
    weights, biases = arrays[:3], arrays[3:]
    for w, b, mask in zip(weights, biases, masks, strict=False):
        x = np.tanh(x @ w + b) * mask
    return x @ weights[-1] + biases[-1]


def literal_step(arrays, masks, x, y):
    """Gradient descent by complex-step differences, one parameter at a time."""
    stepped = [array.copy() for array in arrays]
    for which, array in enumerate(arrays):
        for place in np.ndindex(array.shape):
            nudged = [each.astype(complex) for each in arrays]
            nudged[which][place] += 1e-20j
            loss = ((literal_outputs(nudged, masks, x) - y) ** 2).sum(1).mean() / 2
            stepped[which][place] -= 0.1 * loss.imag / 1e-20
    return stepped


@pytest.mark.parametrize(
    "changes", [ONLY_LEARNING, LEARNING, {"forgetting.mode": "deterministic"}, {"forgetting.mode": "independent"}]
)
def test_errors_are_those_of_a_literal_loop(changes):
    schedule = {"schedules.plan": {"times": [2, 6], "items": ["a", "b"]}, "reinforcement.recruit": 0.3}
    scenario = layered(schedule, activation="tanh").replace(LEARNING | changes)
    x, shown = scenario.task.x, np.isin(scenario.task.item, ["a", "b"])
    y, found = scenario.network.predict(x), paths(ns.run(scenario), "error")
    for replicate in (0, 17):
        arrays, errors = [array for part in random_layers(SIZES) for array in part], []
        for time, masks in zip((0, 1, 2, 5, 6, 12), masks_at(scenario, replicate, (0, 1, 2, 5, 6, 12)), strict=True):
            for _ in range(3 * (time in (2, 6))):
                arrays = literal_step(arrays, masks, x[shown], y[shown])
            errors += [np.sqrt(np.mean((literal_outputs(arrays, masks, x) - y) ** 2))] * (time != 6)
        np.testing.assert_allclose(found[replicate], errors, atol=1e-9)


@pytest.mark.parametrize("schedule", [{"times": [2, 6]}, {"kind": "poisson", "rate": 0.3}])
def test_no_bit_depends_on_workers_or_on_other_replicates(schedule):
    changes = {"schedules.plan": schedule, "reinforcement.practice": "recall", "replicates": 70}
    scenario = layered(LEARNING | changes, sizes=(9, 33, 17, 3), dtype=np.float32)
    result = ns.run(scenario, workers=1)
    assert_same_run(result, ns.run(scenario, workers=3))
    assert (paths(ns.run(scenario, replicates=5), "error") == paths(result, "error")[:5]).all()
    assert (ns.Simulation(scenario, 41).run().trajectory["error"] == paths(result, "error")[41]).all()


def test_no_bit_depends_on_the_threads_of_blas():
    """A live run, like an executor's process, is outside the limit that `run` sets."""
    scenario = ns.load("relearning", {"task": {"x": np.random.default_rng(0).random((300, 64))}, "learning.rate": 0.01})
    scenario = scenario.replace({"schedules": {"once": {"times": [90]}}, "probes": {"times": [90], "metrics": "error"}})
    with threadpool_limits(2, "blas"):
        live = [ns.Simulation(scenario, replicate).run().measure("error") for replicate in range(4)]
        assert all(pool["num_threads"] == 2 for pool in threadpool_info() if pool["user_api"] == "blas")
    assert live == paths(ns.run(scenario, replicates=4), "error")[:, 0].tolist()


def test_without_a_boost_the_lost_stay_lost_and_the_rest_learn():
    result = ns.run(layered(ONLY_LEARNING | {"schedules.never": {"times": [99]}}))
    assert (np.diff(paths(result, "retained")) <= 0).all()
    assert figures(result, "error")[3] < figures(result, "error", schedule="never")[3]
    assert result.checks["verdict"].tolist() == ["holds", "holds"]


def descend(lesson):
    for _ in range(3):
        for array, slope in zip(lesson.weights + lesson.biases, lesson.gradient(), strict=True):
            array -= 0.1 * slope


def test_a_users_function_is_run_and_stored_by_name(tmp_path):
    scenario = layered(LEARNING)
    assert_same_run(ns.run(scenario.replace({"learning.function": descend}), out=tmp_path), ns.run(scenario))
    assert ns.read_result(tmp_path).scenario.learning.function == "descend"
    assert "only a name" in refusal_of(ns.run, tmp_path / "scenario.toml")


def test_the_gradient_follows_skipping_edges_and_shallow_vertices():
    graph = nx.DiGraph([("x1", "g"), ("x2", "g"), ("g", "h"), ("g", "f"), ("h", "f"), ("x1", "f")])
    graph.nodes["g"].update(w=[[1, -1], [1, 2]], b=[0, 0.5], a=[2, -1], activation="sigmoid")
    graph.nodes["h"].update(w=[[0.5, -0.3]], activation="exp")
    graph.nodes["f"].update(w=[[1], [0.5], [-1], [0.2]], a=[1], activation="softplus")
    checked = []

    def compare(lesson):
        def loss():
            return ((lesson.predict() - lesson.y) ** 2).sum(2).mean(1) / 2

        for w, slopes in zip(lesson.weights, lesson.gradient(), strict=False):
            before = loss()
            w[:, -1, 0] += 1e-7
            np.testing.assert_allclose((loss() - before) / 1e-7, slopes[:, -1, 0], atol=1e-5)
            checked.append(slopes[:, -1, 0].any())

    changes = {"network": graph, "task.y": np.arange(6.0), "learning": {"function": compare}}
    ns.run(layered(ONLY_LEARNING | changes | {"schedules.plan.times": [1]}))
    assert checked == [True] * 5


def test_relearning_shows_savings_on_digits_that_it_never_practises():
    again, anew = learning_curves(steps=30, replicates=8).values()
    assert again[0] < 0.6 and again[10] > 0.8 > anew.max()


def test_spaced_retraining_keeps_more_along_the_way_than_massed():
    summary = ns.run("relearning", replicates=8).summary.query("metric == 'recall'")
    means = summary.groupby("schedule")["mean"].mean()
    assert means["spaced"] > max(means["massed_early"], means["massed_late"]) + 0.05


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"learning": {"steps": 3}}, "learning.rate is missing"),
        ({"learning": {"steps": 3, "function": descend}}, "conflicts with `function`"),
        ({"learning.rate": 1e4, "learning.steps": 50, "task.y": np.ones((6, 2))}, "learning.rate = 10000.0: makes"),
        ({"learning.function": lambda lesson: 1 / 0}, "raised ZeroDivisionError"),
        ({"learning.function": lambda lesson: lesson.weights}, "returned a value"),
        ({"learning.function": lambda lesson: lesson.weights.clear()}, "changed the shapes"),
        ({"forgetting.noise": 0.1}, "forgetting.noise = 0.1: cannot go"),
        ({"schedules": {}}, "[learning] has no effect"),
    ],
)
def test_bad_learning_is_refused(changes, named):
    assert named in refusal_of(lambda: ns.run(layered(LEARNING, activation="softplus").replace(changes)))


def test_traces_cannot_learn():
    assert "no weights to learn" in refusal_of(traces, {"learning": LEARNING["learning"]})


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_scaled_neurons_relearn_at_random_times_alike_in_any_block():
    forgetting = {"mode": "deterministic", "curve": "power", "exponent": 0.5, "stability": 0.5}
    keys = {"forgetting": forgetting, "schedules.plan": {"kind": "poisson", "rate": 0.5}, "reinforcement.gain": 0}
    scenario = layered(keys | {"learning": {"steps": 1, "rate": 0.01}, "probes.times": [1, 40]})
    assert (paths(ns.run(scenario, replicates=1), "error") == paths(ns.run(scenario), "error")[:1]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_wide_classifiers_gradient_on_a_minibatch_is_that_of_plain_numpy(dtype):
    """The layers and the examples each span several vectors, and fill none."""
    rng, checked = np.random.default_rng(0), []

    def compare(lesson):
        lesson.x, lesson.y = lesson.x[::2], lesson.y[::2]
        (w0, w1), (b0, b1), mask = lesson.weights, lesson.biases, lesson.retained[0][:, None]
        hidden = np.maximum(lesson.x @ w0 + b0[:, None], 0) * mask
        logits = hidden @ w1 + b1[:, None]
        top = (softmax(logits, axis=2) - np.eye(3)[lesson.y]) / len(lesson.y)
        below = top @ w1.mT * (hidden > 0)
        expected = [logits, lesson.x.T @ below, hidden.mT @ top, below.sum(1), top.sum(1)]
        for found, right in zip([lesson.predict(), *lesson.gradient()], expected, strict=True):
            np.testing.assert_allclose(found, right, atol=100 * np.finfo(dtype).eps)
        checked.append(0 < mask.mean() < 1)

    task = {"x": rng.normal(size=(300, 70)), "y": rng.integers(3, size=300)}
    changes = {"task": task, "learning": {"function": compare}, "schedules.plan.times": [1], "probes.metrics": "recall"}
    ns.run(layered(ONLY_LEARNING | changes, sizes=(70, 150, 3), dtype=dtype), replicates=3)
    assert checked and all(checked)


@pytest.mark.parametrize("sizes", [(2, 4, 2), SIZES])
@pytest.mark.parametrize(("bias", "firings"), [(-1000, 0), (1000, 6)])
def test_recall_practice_fires_by_the_weights_as_they_stand(sizes, bias, firings):
    def set_biases(lesson):
        lesson.biases[0][:] = bias

    changes = {"learning": {"function": set_biases}, "reinforcement.practice": "recall", "forgetting.stability": "inf"}
    result = ns.run(layered(changes | {"probes": {"times": [1, 3, 7], "metrics": "firings", "by": "layer"}}, sizes))
    counts = result.summary_by("layer").query("layer == 1")["mean"]
    assert 0 < counts.iloc[0] < 6 and np.diff(counts).tolist() == [firings] * 2
