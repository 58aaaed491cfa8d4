"""Small scenarios for the tests, and short ways to read and judge their results."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import neurosim as ns

STANDARD_ERRORS = 5
"""How far a seeded estimate may stray. A right one goes further about once in two million."""
WEIBULL = {"forgetting.curve": "exp(-(age / stability) ** shape)", "parameters.shape": 0.6}
"""A curve of one's own. Each distinct formula is a kernel to compile, so the tests share this one."""


def traces(changes=None):
    """A few items that are practised three times and probed five times. `changes` maps dotted keys to values."""
    return _traces().replace(changes or {})


@cache
def _traces():
    return ns.Scenario(
        seed=1,
        replicates=20,
        network={"kind": "traces", "items": 3, "neurons": 5, "threshold": 2},
        forgetting={"stability": 4},
        reinforcement={"gain": 1.5, "recruit": 0.7},
        schedules={"plan": {"times": [0, 2, 6]}},
        probes={"times": [0, 1, 2, 5, 12]},
    )


def random_layers(sizes, dtype=np.float64, seed=0):
    """The weights and biases of dense layers. `sizes` runs from the inputs to the outputs."""
    rng = np.random.default_rng(seed)
    weights = [(rng.normal(size=shape) / np.sqrt(shape[0])).astype(dtype) for shape in pairwise(sizes)]
    return weights, [rng.normal(0.1, 0.3, size).astype(dtype) for size in sizes[1:]]


def layered(changes=None, sizes=(2, 4, 3, 2), activation="relu", dtype=np.float64):
    """A network of `random_layers`, with six examples of the items a, b and c. Its times are those of `traces`."""
    base = ns.Scenario(
        seed=1,
        replicates=20,
        network=ns.Network.from_arrays(*random_layers(sizes, dtype), activation),
        task={"x": np.random.default_rng(1).normal(size=(6, sizes[0])), "item": list("abcabb")},
        forgetting={"stability": 4},
        reinforcement={"gain": 1.5},
        schedules={"plan": {"times": [0, 2, 6]}},
        probes={"times": [0, 1, 2, 5, 12]},
    )
    return base.replace(changes or {})


def paths(result, metric, schedule=None):
    """A metric's trajectories as [replicate, probe], by default under the first schedule."""
    table = result.trajectories
    rows = table[table["schedule"] == (schedule or table["schedule"].iloc[0])]
    return rows[metric].to_numpy().reshape(result.scenario.replicates, -1)


def figures(result, metric, column="mean", schedule=None):
    """A column of the summary at each probe, by default under the first schedule."""
    table = result.summary
    rows = table[(table["schedule"] == (schedule or table["schedule"].iloc[0])) & (table["metric"] == metric)]
    return rows[column].to_numpy()


def assert_mean(samples, mean, variance):
    """Samples along the first axis have this mean, within the error that their true `variance` implies."""
    rare = np.greater(variance, 0) / len(samples)  # an event that is due once or twice is far from normal
    allowed = STANDARD_ERRORS * (np.sqrt(np.maximum(variance, 0) / len(samples)) + rare) + 1e-6
    found = samples.mean(0)
    assert (np.abs(found - mean) <= allowed).all(), f"found {found}, expected {mean} ± {allowed}"


def assert_mean_and_variance(samples, mean, variance):
    """Samples along the first axis have this mean and this variance."""
    assert_mean(samples, mean, variance)
    squares = (samples - mean) ** 2
    assert_mean(squares, variance, np.maximum(squares.var(0), np.square(variance)))


def assert_same_table(first, second):
    if not first.equals(second):  # which is far quicker, but does not say what differs
        assert_frame_equal(first, second, check_exact=True)


def assert_same_run(first, second):
    """Two results agree to the last bit, in the same order of rows."""
    assert_same_table(first.trajectories, second.trajectories)
    assert_same_table(first.summary, second.summary)


def refusal_of(action, *arguments, **keywords):
    """The message of the `InputError` that a call must raise."""
    with pytest.raises(ns.InputError) as caught:
        action(*arguments, **keywords)
    return str(caught.value)
