"""scikit-learn models on the engine, class labels, and the ranking of layers."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from threadpoolctl import threadpool_limits

import neurosim as ns
from tests.support import ROOT
from tests.support.builders import STANDARD_ERRORS, layered, paths, refusal_of, traces
from tests.support.masks import masks_at

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

DIGITS = load_digits()
X, Y = DIGITS.data[:150] / 16, DIGITS.target[:150]
NAMES = np.array(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Threads only slow such small fits down."""
    with threadpool_limits(1):
        yield


def mlp(kind=MLPClassifier, **keys):
    return kind(hidden_layer_sizes=(12, 8), solver="lbfgs", max_iter=20, random_state=0, **keys)


def forgetting(network, **task):
    probes = {"times": [0, 1, 3, 8], "metrics": ["recall"]}
    return ns.Scenario(network=network, task=task, forgetting={"half_life": 5}, probes=probes, seed=2, replicates=6)


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
@pytest.mark.parametrize("y", [Y, NAMES[Y], Y % 2 == 0, np.where(Y > 4, 8, -3)], ids=["many", "text", "flags", "two"])
def test_an_intact_classifier_predicts_as_the_original(activation, y, tmp_path):
    model = mlp(activation=activation).fit(X, y)
    ns.Network.from_sklearn(model).save(tmp_path / "net.npz")
    network = ns.Network.load(tmp_path / "net.npz")
    assert network.classify(X).tolist() == model.predict(X).tolist()
    chances = np.exp(network.predict(X))
    np.testing.assert_allclose(chances / chances.sum(1, keepdims=True), model.predict_proba(X), atol=1e-9)
    assert paths(ns.run(forgetting(network, x=X, y=y)), "recall")[0, 0] == pytest.approx(model.score(X, y))


@pytest.mark.parametrize(
    "scalers",
    [[], [StandardScaler()], [StandardScaler(with_mean=False), MinMaxScaler()], [RobustScaler(), MaxAbsScaler()]],
)
@pytest.mark.parametrize("y", [Y, np.column_stack([Y, Y % 3])], ids=["one", "two"])
def test_an_intact_regressor_predicts_as_its_pipeline(scalers, y):
    model = make_pipeline(*scalers, mlp(MLPRegressor)).fit(X, y)
    np.testing.assert_allclose(ns.Network.from_sklearn(model).predict(X).squeeze(), model.predict(X), atol=1e-9)


def test_accuracy_is_that_of_masking_the_model_and_predicting():
    model = mlp().fit(X, NAMES[Y])
    scenario, whole = forgetting(ns.Network.from_sklearn(model), x=X, y=NAMES[Y]), model.coefs_
    expected = np.empty((6, 4))
    for replicate in range(6):
        for probe, masks in enumerate(masks_at(scenario, replicate)):
            model.coefs_ = [whole[0], *(mask[:, None] * w for mask, w in zip(masks, whole[1:], strict=True))]
            expected[replicate, probe] = model.score(X, NAMES[Y])
    assert expected[:, -1].max() < expected[:, 0].min()
    np.testing.assert_allclose(paths(ns.run(scenario), "recall"), expected)


@pytest.mark.parametrize(
    ("model", "y", "named"),
    [
        (mlp(activation="identity"), Y, "'identity'"),
        (mlp(), np.eye(10)[Y], "multilabel"),
        (mlp(), None, "not fitted"),
        (PCA(), None, "PCA is not"),
        (make_pipeline(PCA(5), mlp()), Y, "PCA(n_components=5) cannot"),
        (make_pipeline(MinMaxScaler(clip=True), mlp()), Y, "clip=True"),
    ],
)
def test_what_cannot_be_converted_is_refused_by_name(model, y, named):
    assert named in refusal_of(ns.Network.from_sklearn, model if y is None else model.fit(X, y))


def test_labels_are_read_from_tables_and_survive_a_run_folder(tmp_path):
    network = ns.Network.from_sklearn(mlp().fit(X, (Y + 1).astype(str)))  # labels that look like class numbers
    pd.DataFrame(X).add_prefix("x").assign(y=Y + 1).to_csv(tmp_path / "task.csv", index=False)
    result = ns.run(forgetting(network, path=tmp_path / "task.csv"), out=tmp_path / "run")
    assert paths(result, "recall")[0, 0] == np.mean(network.classify(X) == (Y + 1).astype(str)) > 0.5
    assert ns.run(tmp_path / "run/scenario.toml").summary.equals(result.summary)


def test_a_label_that_the_network_lacks_is_refused():
    network = ns.Network.from_sklearn(mlp().fit(X, NAMES[Y]))
    table = pd.DataFrame(X[:2]).add_prefix("x").assign(y=["zero", "sevn"])
    assert "Did you mean 'seven'" in refusal_of(ns.run, forgetting(network, table=table))
    assert "no class labels" in refusal_of(ns.run, layered({"task.y": list("abcabc")}))


def test_training_keeps_text_labels():
    x, y = np.linspace(-1, 1, 20)[:, None], ["low"] * 10 + ["high"] * 10
    assert ns.train(ns.Task(x=x, y=y), units=2, steps=50).classify(x).tolist() == y


def test_without_the_extras_a_run_works_and_the_rest_says_what_to_install():
    script = """
import sys
sys.modules.update(sklearn=None, torch=None)
import neurosim as ns
ns.run("digits", replicates=2)
for feature in ns.Network.from_sklearn, ns.Network.from_torch, lambda model: ns.TorchModule(module=model, layers="a"):
    try:
        feature(object())
    except ns.InputError as error:
        print(error)
"""
    lines = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert [line.split(": ")[1] for line in lines.splitlines()] == [
        f"pip install '.[{name}]'" for name in ("sklearn", "torch", "torch")
    ]


def test_a_bare_model_is_told_how_to_come_in():
    assert "from_sklearn" in refusal_of(forgetting, SimpleNamespace(fit=None), x=X)


def chain(half_life):
    """Two layers of one neuron. The first example is recalled while both are retained, and the second always."""
    network = ns.Network.from_arrays([[[1.0]], [[1.0]], [[0.0, 1.0]]], [[0], [0], [0.5, 0]])
    return forgetting(network, x=[1.0, 0.0]).replace({"forgetting.half_life": half_life, "replicates": 2000})


def test_the_ranking_has_the_exact_losses_and_intervals():
    ranking = ns.rank_layers(chain([8, 2]), time=4)
    first, second = ranking.table.itertuples()
    assert (first.layer, second.layer, ranking.baseline) == (2, 1, 1.0)
    exact = (1 - 2**-2) / 2, (1 - 2**-0.5) / 2
    variances = [loss * (0.5 - loss) for loss in exact]
    for (found, low, high), mean, variance in [
        (first[4:7], exact[0], variances[0]),
        (second[4:7], exact[1], variances[1]),
        (first[7:10], exact[0] - exact[1], sum(variances)),
    ]:
        error = np.sqrt(variance / 2000)
        assert abs(found - mean) < STANDARD_ERRORS * error
        assert [found - low, high - found] == pytest.approx([1.96 * error] * 2, rel=0.1)


def test_the_ranking_is_that_of_runs_in_which_one_layer_forgets():
    scenario = layered({"forgetting.stability": [3, 4, 5, 6, 7, 8, 9], "schedules.other": {"times": [1]}})
    ranking = ns.rank_layers(scenario, metric="error", schedule="other")
    alone = ns.run(scenario.replace({"forgetting.stability": ["inf", [7, 8, 9]]}))
    assert ranking.table.set_index("layer")["loss"][2] == pytest.approx(paths(alone, "error", "other")[:, -1].mean())
    assert [bar.get_width() for bar in ranking.plot().patches] == ranking.table["loss"].tolist()


def test_a_ranking_without_chance_has_no_interval():
    table = ns.rank_layers(layered({"forgetting.mode": "deterministic"}), metric="error").table
    assert (table["loss"] > 0).all() and table["ci_low"].equals(table["ci_high"])


def test_a_ranking_refuses_what_it_cannot_rank():
    assert "Only a network with weights" in refusal_of(ns.rank_layers, traces())
    assert "Choose from: recall" in refusal_of(ns.rank_layers, "digits", metric="error")
    assert "Did you mean 'monthly'" in refusal_of(ns.rank_layers, "digits", schedule="montly")


def test_the_manual_shows_the_ranking_as_it_is_printed():
    page = (ROOT / "docs/trained-models.md").read_text("utf-8")
    assert "\n".join(line.rstrip() for line in repr(ns.rank_layers("digits")).splitlines()) in page


def test_a_pipeline_relearns_as_its_network_does_on_the_scaled_inputs(tmp_path):
    raw = X * np.geomspace(0.01, 1000, 64) + 50
    model = make_pipeline(StandardScaler(), MinMaxScaler(), mlp()).fit(raw, Y)
    ns.Network.from_sklearn(model).save(tmp_path / "net.npz")
    keys = {"learning": {"steps": 5, "rate": 0.2}, "schedules.plan.times": [0.5], "reinforcement.rule": "reset"}
    whole, behind = (
        ns.run(forgetting(network, x=x, y=Y).replace(keys | {"probes.metrics": ["recall", "output"]})).trajectories
        for network, x in [
            (ns.Network.load(tmp_path / "net.npz"), raw),
            (ns.Network.from_sklearn(model[-1]), model[:-1].transform(raw)),
        ]
    )
    assert whole["recall"].nunique() > 3
    pd.testing.assert_frame_equal(whole, behind, atol=1e-6)


def test_ranking_layers_takes_one_cell_of_a_sweep():
    assert "this takes one" in refusal_of(ns.rank_layers, layered({"sweep": {"forgetting.half_life": [1, 9]}}))


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_columns_in_another_order_than_a_model_was_fitted_with_are_refused(tmp_path):
    classifier = pytest.importorskip("sklearn.neural_network").MLPClassifier([3], max_iter=2, random_state=0)
    x = pd.DataFrame({"Petal width": [0.0, 1, 2, 3], "age": [3.0, 1, 0, 2]})
    ns.Network.from_sklearn(classifier.fit(x, [0, 1, 0, 1])).save(tmp_path / "net.npz")
    network, swapped = ns.Network.load(tmp_path / "net.npz"), x[x.columns[::-1]]
    assert (network.classify(x) == classifier.predict(x)).all()
    assert "fitted with 'Petal width'" in refusal_of(network.predict, swapped)
    for key in ("x", "table"):
        ns.run(layered({"network": network, "task": {key: x}}), replicates=2)
        assert "fitted with" in refusal_of(ns.run, layered({"network": network, "task": {key: swapped}}))
