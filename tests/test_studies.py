"""The studies in analysis/."""

import pandas as pd
import pytest

from analysis import against_fsrs, cepeda2008, ebbinghaus
from tests.support.learners import dated_log


def test_lab_follows_cepeda_2008_and_the_papers_rule_does_not():
    cells = cepeda2008.read_cells()
    spacing, count = (cepeda2008.simulate(cells, keys) for keys in ({}, cepeda2008.papers_rule()))
    assert len(cells) == 37
    assert cepeda2008.rmse(cells, spacing) <= 3.6
    assert cepeda2008.rmse(cells, count) > 10
    best_gaps = cells.assign(model=spacing).query("gap > 0").sort_values("model").groupby("delay")["gap"].last()
    assert best_gaps.is_monotonic_increasing
    assert best_gaps.between(1, 70).all()


@pytest.mark.parametrize("file", ebbinghaus.STUDIES.values())
def test_savings_follow_the_power_curve_better(file):
    fits = ebbinghaus.fit_both_curves(pd.read_csv(ebbinghaus.DATA / file))
    power, exponential = (fits[curve].scores["model"]["fitted"] for curve in ("power", "exponential"))
    assert power < 0.05 and power < exponential


def test_the_comparison_with_fsrs_trains_on_the_past_alone():
    reviews = against_fsrs.with_days(dated_log(), hour=4)
    parts = list(against_fsrs.folds(reviews))
    assert len(parts) == 5 and parts[-1][1].index[-1] == len(reviews) - 1
    assert all(earlier["time"].max() < test["time"].min() and test["elapsed"].min() > 0 for earlier, test in parts)
