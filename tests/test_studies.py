"""The studies in analysis/."""

import numpy as np
import pytest

import neurosim as ns
from analysis import against_fsrs, evidence, rival_models
from tests.support.learners import dated_log


def test_lab_follows_cepeda_2008_and_the_papers_rule_does_not():
    lab, count = ns.fit(evidence.CEPEDA, free=[]), ns.fit(evidence.CEPEDA, changes={"reinforcement.rule": "count"})
    assert evidence.rmse(lab.predict, evidence.CEPEDA) <= 3.6 < 10 < evidence.rmse(count.predict, evidence.CEPEDA)
    assert evidence.best_gaps(lab.predict) == pytest.approx([3, 8, 12, 28], abs=1)


@pytest.mark.parametrize("name", evidence.SAVINGS.values())
def test_savings_follow_the_power_curve_better(name):
    exponential, power = (fitted.residuals["residual"].std(ddof=0) for fitted in evidence.savings_fits(name).values())
    assert power < 0.05 and power < exponential


def test_the_rivals_give_known_answers():
    # From fsrs-rs-python 0.9, over the eight runs of Good and Again.
    assert rival_models.fsrs(np.array([0, 5, 14, 34, 134.0]), np.array(ns.FSRS().weights)) == pytest.approx(0.8376725)
    # Practices at 0 and 100 s: the second decays by 0.5 + 100 ** -0.5, and at 400 s the odds are the traces' sum.
    odds = 400**-0.5 + 300**-0.6
    assert rival_models.act_r(np.array([0, 100, 400]) / 86_400, 0.5, 0, 1, 1, 1) == pytest.approx(odds / (1 + odds))


def test_the_comparison_with_fsrs_trains_on_the_past_alone():
    reviews = ns.read_reviews(dated_log()).assign(elapsed=against_fsrs.elapsed_days)
    parts = list(against_fsrs.folds(reviews))
    assert len(parts) == 5 and parts[-1][1].index[-1] == len(reviews) - 1
    assert all(earlier["time"].max() < test["time"].min() and test["elapsed"].min() > 0 for earlier, test in parts)
