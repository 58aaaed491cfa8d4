"""`sensitivity`, against quadrature."""

import numpy as np
import pandas as pd
from scipy import stats

import neurosim as ns
from tests.support.builders import assert_same_table, refusal_of, traces

STABILITY = {"distribution": "lognormal", "median": 2, "sigma": 1.2}
EXPONENT = {"distribution": "uniform", "low": 0.05, "high": 2}
THRESHOLD = {"distribution": "uniform", "low": 1, "high": 3}


def scenario(**changes):
    forgetting = {"curve": "power", "stability": STABILITY, "exponent": EXPONENT}
    changes = {"network.items": 1, "network.threshold": THRESHOLD, "forgetting": forgetting} | changes
    return traces({"reinforcement": {}, "schedules": {}} | changes)


def by_quadrature():
    """Of `retained` at time 12, as [index, key]. The threshold has no part in it."""
    grid = (np.arange(2000) + 0.5) / 2000
    mean = (1 + 12 / stats.lognorm(1.2, scale=2).ppf(grid)[:, None]) ** -(0.05 + 1.95 * grid)
    first = np.array([mean.mean(1).var(), mean.mean(0).var()]) / mean.var()
    return np.array([[*first, 0], [*(1 - first[::-1]), 0]])


def test_indices_are_those_of_the_expected_value_though_five_neurons_are_noisy():
    table = ns.sensitivity(scenario(), "retained").set_index("key")
    table = table.loc[["forgetting.stability", "forgetting.exponent", "network.threshold"]]
    np.testing.assert_allclose(table[["first_order", "total"]].T, by_quadrature(), atol=0.03)
    assert 0 < (table["total_high"] - table["total"]).max() <= 0.02


def test_a_metric_of_ones_own_gives_the_same_on_any_workers():
    def share(reading):
        return reading.retained.mean(1)

    found = [
        ns.sensitivity(scenario(), metric, precision=0.2, workers=n) for metric, n in [(share, 1), ("retained", 2)]
    ]
    assert_same_table(*found)


def test_noise_alone_has_no_indices():
    table = ns.sensitivity(scenario(forgetting={"stability": 4}), "retained", max_replicates=50_000)
    assert table.iloc[:, 2:8].isna().all(axis=None)


def test_parameters_without_distributions_are_refused():
    assert "drawn once a replicate" in refusal_of(ns.sensitivity, traces(), "recall")
    table = pd.DataFrame({"reinforcement.gain": np.arange(20.0)})
    assert "`draws`" in refusal_of(ns.sensitivity, traces({"draws": table}), "recall")
