"""Making and running networks, small and large: the last tables of `python -m benchmarks.trained_models`."""

import json
import subprocess
import sys
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier
from torch import nn

import neurosim as ns
from benchmarks.timing import ms, print_table, race
from neurosim.construction.building import network_and_examples
from neurosim.construction.polynomials import basis_layer
from neurosim.construction.training import _fit_once

SIZES = {"64-64-32-10": (64, [64, 32], 512, 500), "784-512-512-10": (784, [512, 512], 2000, 50)}
"""The inputs, the hidden layers, the examples and the replicates of a small and of a large classifier."""
MONOMIALS = [powers for powers in product(range(7), repeat=3) if sum(powers) <= 6]
LARGE = {"network.path": "784-512-512-10.npz", "task.path": "784-512-512-10-task.npz"}
SCENARIOS = {
    "`tree`": ("tree", {}),
    "`tree`, 100 units a vertex": ("tree", {"network.units": 100}),
    "`tree`, dense 128-128": ("tree", {"network.shape": "dense", "network.widths": [128, 128]}),
    "`polynomial`": ("polynomial", {}),
    "`polynomial`, 84 monomials, `bernoulli`": (
        "polynomial",
        {"network.coefficients": [1] * len(MONOMIALS), "network.powers": MONOMIALS, "network.accuracy": 1e-3}
        | {"forgetting.mode": "bernoulli", "replicates": 100_000},
    ),
    "`digits`": ("digits", {}),
    "`digits`, 784-512-512-10": ("digits", LARGE | {"replicates": 50}),
    "`relearning`": ("relearning", {}),
    "`relearning`, 784-512-512-10": ("relearning", LARGE | {"replicates": 2, "learning.rate": 0.01}),
}


def best(*jobs):
    return map(ms, race(jobs, 3, budget=2))


def classifier_row(name, folder):
    """It also leaves the network and a task in the folder."""
    inputs, hidden, examples, replicates = SIZES[name]
    x, y = np.random.default_rng(0).random((examples, inputs), np.float32), np.arange(examples) % 10
    with warnings.catch_warnings(action="ignore"):
        fitted = MLPClassifier(hidden, max_iter=1, random_state=0).fit(x, y)
    first, second = hidden
    module = nn.Sequential(nn.Linear(inputs, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU())
    module.append(nn.Linear(second, 10))
    ns.Network.from_sklearn(fitted).save(folder / f"{name}.npz")
    np.savez(folder / f"{name}-task.npz", x=x, y=y, item=np.resize(["practised", "held_out"], examples))
    files = {"network.path": folder / f"{name}.npz", "task.path": folder / f"{name}-task.npz"}
    scenario = ns.load("digits", files | {"replicates": replicates})
    jobs = lambda: ns.Network.from_sklearn(fitted), lambda: ns.Network.from_torch(module)
    return [name, f"{examples:,}", str(replicates), *best(*jobs, lambda: ns.rank_layers(scenario))]


def scenario_row(name, folder):
    bundled, changes = SCENARIOS[name]
    changes = {key: str(folder / value) if key.endswith("path") else value for key, value in changes.items()}
    scenario, made = ns.load(bundled, changes), []
    command = [sys.executable, "-m", "neurosim", "run", bundled]
    command += [f"--set={key}={json.dumps(value)}" for key, value in changes.items()]

    def make():
        _fit_once.cache_clear()
        basis_layer.cache_clear()
        made.append(network_and_examples(scenario.network, scenario.task or ns.Task())[0])

    times = best(make, lambda: ns.run(scenario), lambda: subprocess.run(command, check=True, capture_output=True))
    return [name, f"{sum(made[0].layers):,}", f"{scenario.replicates:,}", *times]


def print_tables():
    with tempfile.TemporaryDirectory() as folder:
        columns = ["Classifier", "Examples", "Replicates", "`from_sklearn`, ms", "`from_torch`", "`rank_layers`"]
        print_table("Converting and ranking", columns, [classifier_row(name, Path(folder)) for name in SIZES])
        columns = ["Scenario", "Neurons", "Replicates", "Train, build or read, ms", "`ns.run`", "`neurosim run`"]
        print_table("Making and running", columns, [scenario_row(name, Path(folder)) for name in SCENARIOS])
