"""Each check can say "violated", and does not say it of a right run."""

from functools import cache

import numpy as np
import pytest

import neurosim as ns
from neurosim.engine.plan import make_plan
from neurosim.theory import retention
from tests.support.builders import layered, traces

COUNT = {"reinforcement": {"rule": "count", "boost": 0.3}}
EXACT = {"forgetting.mode": "deterministic"}
RETENTION, MEAN, VARIANCE = "exact p(t)", "124-127: mean", "124-127: variance"


def shallow(changes=None, **keys):
    return layered(changes, sizes=(2, 12, 1), **keys)


def verdict(checks, claim):
    return checks[checks["claim"].str.contains(claim, regex=False)]["verdict"].item()


@cache
def large_run():
    return ns.run(shallow({"replicates": 50_000, "probes.metrics": ["retained", "output"]}, activation="exp"))


@pytest.mark.parametrize(
    ("claim", "metric", "column"),
    [(RETENTION, "retained", "mean"), (MEAN, "output", "mean"), (VARIANCE, "output", "sd")],
)
@pytest.mark.parametrize("factor", [0.9, 1.1, np.nan])
def test_one_wrong_figure_is_found(claim, metric, column, factor):
    result = large_run()
    summary = result.summary.copy()
    summary.loc[(summary["metric"] == metric) & (summary["time"] == 5), column] *= factor
    checks = ns.check(result.scenario, summary)
    assert (verdict(result.checks, claim), verdict(checks, claim)) == ("holds", "violated")
    assert checks.query("verdict == 'violated'")["time"].eq(5).all()


@pytest.mark.parametrize(
    "fault",
    [
        {"forgetting.stability": 4.1},
        {"reinforcement.gain": 1.4},
        {"reinforcement.recruit": 0.69},
        {"reinforcement.practice": "recall"},
        {"schedules.plan.times": [0, 2.001, 6]},
    ],
    ids=str,
)
def test_a_run_of_a_slightly_different_model_is_found(fault):
    scenario = traces({"network.items": 100, "replicates": 2000})
    assert verdict(ns.check(scenario, ns.run(scenario.replace(fault)).summary), RETENTION) == "violated"


@pytest.mark.parametrize(
    "build",
    [
        lambda: traces({"probes": {"every": 0.25, "until": 60}, "schedules.plan.items": [1]}),
        lambda: traces(COUNT | {"forgetting.hardwired": 0.4, "forgetting.mode": "independent"}),
        lambda: shallow({"probes": {"every": 0.5, "until": 60}, "schedules.plan.items": ["a"]}),
        lambda: shallow(COUNT | {"forgetting.noise": 0.5}, dtype=np.float32),
        lambda: shallow({"reinforcement.practice": "recall", "forgetting.stability": np.arange(1, 13)}),
        lambda: shallow({"forgetting.stability": "inf"}, dtype=np.float32),
    ],
)
def test_right_runs_of_any_size_are_not_accused(build):
    scenario = build()
    for seed, replicates in enumerate([1, 2, 2, 3, 5, 30, 300, 5000]):
        checks = ns.run(scenario, seed=seed, replicates=replicates).checks
        assert "violated" not in set(checks["verdict"]) and (replicates < 5 or verdict(checks, RETENTION) == "holds")


@pytest.mark.parametrize(
    ("build", "claim", "reason"),
    [
        (layered, MEAN, "2 layers"),
        (lambda: layered({"reinforcement.practice": "recall"}), RETENTION, "recall practice"),
        (lambda: traces({"probes.metrics": "recall"}), RETENTION, "probes.metrics"),
        (lambda: shallow({"replicates": 1}), VARIANCE, "one replicate"),
    ],
)
def test_a_claim_that_does_not_apply_says_why(build, claim, reason):
    checks = ns.run(build()).checks
    row = checks[checks["claim"].str.contains(claim, regex=False)].squeeze()
    assert row["verdict"] == "not applicable" and reason in row["reason"]


@pytest.mark.parametrize("keys", [{}, COUNT, EXACT, COUNT | EXACT, {"reinforcement.practice": "recall"}], ids=str)
@pytest.mark.parametrize(("build", "items"), [(traces, (0, 2)), (shallow, "ac")])
def test_sessions_that_differ_by_item_are_checked(build, items, keys):
    def scenario(last):
        times = dict(zip(items, ([0, 2, 2, last, 40], [1.5, 2, 4]), strict=True))
        return build(keys | {"schedules.plan": {"item_times": times}, "replicates": 50_000})

    result = ns.run(
        scenario(5).replace({"probes.metrics": ["retained"] if build is traces else ["retained", "output"]})
    )
    assert verdict(result.checks, RETENTION) == "holds" and "violated" not in set(result.checks["verdict"])
    assert verdict(ns.check(scenario(11), result.summary), RETENTION) == "violated"


def test_merged_cohorts_are_fewer_and_give_the_same_retention(monkeypatch):
    changes = {"schedules": {"a": {"kind": "uniform", "sessions": 800, "gap": 1}}, "forgetting.hardwired": 0.4}
    plan = make_plan(traces(changes | {"reinforcement.recruit": 0.01, "probes.times": [700, 2000]}), seed=1)
    cohorts, merge = [], retention._merge_cohorts
    monkeypatch.setattr(retention, "_merge_cohorts", lambda exact: merge(exact) or cohorts.append(exact.mass.shape[-1]))
    merged = retention.exact_retention(plan, "a")[0]
    monkeypatch.setattr(retention, "_MERGE_EVERY", 10**6)
    assert merged == pytest.approx(retention.exact_retention(plan, "a")[0], abs=1e-6) and cohorts[-1] < 500
