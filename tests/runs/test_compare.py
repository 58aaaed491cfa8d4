"""Paired comparisons, and runs that go on until they are precise."""

import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from rich.console import Console
from scipy import stats

import neurosim as ns
from neurosim.reports.printing import print_result
from neurosim.runs.statistics import Moments, paired_half_width
from tests.support.builders import assert_same_run, figures, layered, paths, refusal_of, traces

NEAR = {"schedules": {"plan": {"times": [0, 2, 6]}, "near": {"times": [0, 2.2, 6]}}}
ENDS = ["difference", "ci_low", "ci_high"]


def gaps(result, metric="recall", first="plan", second="near"):
    table = result.compare(first, second)
    return table.loc[table["metric"] == metric, ENDS].to_numpy().T


def printed(result):
    print_result(result, Console(file=(text := io.StringIO()), width=200, markup=False))
    return text.getvalue()


def test_common_differences_get_the_paired_t_interval():
    result = ns.run(traces(NEAR | {"network.items": 300, "replicates": 1000, "probes": {"times": [5, 12]}}))
    expected = stats.ttest_rel(paths(result, "retained", "plan"), paths(result, "retained", "near"))
    low, high = expected.confidence_interval()
    found = gaps(result, "retained")
    assert result.compare("plan", "near").columns.tolist() == ["time", "metric", *ENDS]
    assert found[0] == pytest.approx((low + high) / 2)
    assert found[2] - found[1] == pytest.approx(high - low, rel=1e-3)
    assert gaps(result, "retained", "near", "plan") == pytest.approx(-found[[0, 2, 1]])


@pytest.mark.parametrize("build", [traces, layered])
@pytest.mark.parametrize("schedule", [{"times": [0, 2, 6]}, {"kind": "poisson", "rate": 0.5}])
def test_a_schedule_differs_from_its_copy_by_exactly_nothing(build, schedule):
    result = ns.run(build({"schedules": {"plan": schedule, "copy": schedule}}))
    assert figures(result, "retained", "sd").any()
    assert not result.compare("plan", "copy")[ENDS].to_numpy().any()


@pytest.mark.parametrize("kind", ["leitner", "sm2", "fsrs", "target"])
def test_so_does_an_adaptive_one_but_not_one_with_another_course(kind):
    schedule = {"kind": kind, "daily_limit": 1}
    result = ns.run(traces({"schedules": {"plan": schedule, "copy": schedule, "near": schedule | {"until": 1}}}))
    assert not result.compare("plan", "copy")[ENDS].to_numpy().any()
    assert gaps(result)[2, -1] > gaps(result)[1, -1]
    peak = figures(result, "backlog").max()
    header, _, *rows = printed(result).splitlines()[3:8]
    assert "peak backlog" in header
    assert any(row.startswith("plan") and f" {peak:.4g} " in row for row in rows)


BY_ITEM = {"schedules.plan": {"item_times": {0: [0, 3], 1: [1, 1.5]}}}


@pytest.mark.parametrize(
    ("build", "key", "values", "metric", "together"),
    [
        (lambda: traces(NEAR), "schedules.near.times", [[0], [1]], "recall", 5),
        (traces, "schedules.plan.times", [[0, 2, 6], [0, 2, 4]], "recall", 3),
        (traces, "schedules.plan", [{"item_times": {0: [0, 6], 1: [1, end]}} for end in (3, 9)], "recall", 3),
        (traces, "replicates", [20, 30], "recall", 5),
        (traces, "probes.times", [[0, 1, 5], [1, 5, 9]], "recall", 2),
        (traces, "network.threshold", [2, 3], "retained", 5),
        (traces, "network.threshold", [2, 2.0001], "recall", 0),
        (traces, "forgetting.stability", [4, 4.0001], "recall", 1),
        (traces, "reinforcement.gain", [1, 1.0001], "recall", 2),
        (lambda: traces(BY_ITEM), "reinforcement.gain", [1, 1.0001], "recall", 2),
        (traces, "reinforcement.recruit", [0.7, 0.70001], "recall", 0),
        (lambda: layered({"schedules.plan.times": [3]}), "reinforcement.rule", ["spacing", "reset"], "retained", 3),
        (lambda: traces({"schedules.plan": {"kind": "leitner"}}), "network.threshold", [2, 1.999], "retained", 0),
        (traces, "seed", [1, 2], "recall", 0),
    ],
)
def test_cells_differ_by_exactly_nothing_until_their_key_can_act(build, key, values, metric, together):
    result = ns.run(build().replace({"sweep": {key: values}}))
    table = result.compare(*({key: label} for label in result.scenario.sweep[key]))
    rows = table.query("schedule == 'plan' and metric == @metric")
    assert not rows[ENDS][:together].to_numpy().any()
    assert (rows["ci_low"] < rows["ci_high"])[together:].all()


def test_a_stored_run_of_users_functions_is_compared_without_them(tmp_path):
    schedules = {"plan": ns.Function(function=lambda history: 1), "near": ns.Function(function=lambda history: 3)}
    result = ns.run(traces({"schedules": schedules}), out=tmp_path)
    assert_frame_equal(ns.read_result(tmp_path).compare("plan", "near"), result.compare("plan", "near"))


def test_pairing_at_least_halves_the_interval_of_near_schedules():
    result = ns.run(traces(NEAR | {"replicates": 2000}))
    unpaired = 1.96 * np.hypot(*(figures(result, "recall", "sd", name) for name in ("plan", "near"))) / np.sqrt(2000)
    _, low, high = gaps(result)
    assert (high - low)[:2].tolist() == [0, 0], "they have not yet parted"
    assert ((high - low)[3:] / 2 > 0).all()
    assert ((high - low)[3:] / 2 < unpaired[3:] / 2).all()


@pytest.mark.parametrize(("second", "replicates", "most"), [(4, 100, 0.98), (2.05, 40, 1)], ids=["common", "rare"])
def test_intervals_cover_the_exact_difference(second, replicates, most):
    """One long run is cut into many short ones."""
    scenario = traces({"probes": {"times": [5], "metrics": "recall"}, "schedules.near.times": [0, second]})
    exact = gaps(ns.run(scenario.replace({"forgetting.mode": "deterministic"})))[0]
    result, differences = ns.run(scenario, replicates=1000 * replicates), Moments((1000,))
    differences.add((paths(result, "recall", "plan") - paths(result, "recall", "near")).reshape(replicates, 1000))
    assert exact != 0
    assert 0.935 <= np.mean(np.abs(differences.mean - exact) <= paired_half_width(differences, 1 / 3)) <= most


@pytest.mark.parametrize("against", [0, 0.3, 1])
@pytest.mark.parametrize("expected", [0.1, 1, 2.5, 4, 6, 10, 30])
def test_intervals_cover_however_few_pairs_differ(expected, against):
    rng, differences = np.random.default_rng(1), Moments((3000,))
    first, second = (1.0 * (rng.random((200, 3000)) < rate / 200) for rate in (expected, against * expected))
    differences.add(first - second)
    covered = np.abs(differences.mean - expected * (1 - against) / 200) <= paired_half_width(differences, 1)
    assert covered.mean() >= 0.925


def test_no_difference_seen_is_not_certainty():
    result = ns.run(traces(NEAR | {"forgetting.stability": 1e7, "reinforcement.recruit": 1}))
    difference, low, high = gaps(result)[:, -1]
    assert low < difference == 0 < high < 0.25


def test_one_replicate_gives_no_narrow_band():
    result = ns.run(layered(NEAR), replicates=1)
    assert gaps(result)[1:, -1].tolist() == [-1, 1]
    assert np.isnan(gaps(result, "error")[1:, -1]).all()
    assert "cannot tell" in printed(result)


@pytest.mark.usefixtures("small_blocks")
def test_a_stored_run_is_compared_from_the_parts_of_the_two_schedules(tmp_path):
    scenario = traces(NEAR | {"replicates": 1200}).replace({"schedules.other.times": [1]})
    expected = ns.run(scenario).compare("plan", "near")
    assert_frame_equal(ns.run(scenario, out=tmp_path).compare("plan", "near"), expected, check_exact=True)
    _, *others = sorted(tmp_path.glob("trajectories/000000-000002-*"))
    assert others
    for path in others:
        path.unlink()
    assert_frame_equal(ns.read_result(tmp_path).compare("plan", "near"), expected, check_exact=True)
    assert "Run the same command again" in refusal_of(ns.read_result(tmp_path).compare, "plan", "other")


def test_an_unknown_schedule_gets_a_suggestion():
    assert "Did you mean 'near'?" in refusal_of(ns.run(traces(NEAR)).compare, "plan", "neer")


def test_the_printout_leads_with_the_answer_and_its_cost():
    result = ns.run(traces({"schedules.once.times": [0], "replicates": 500}))
    gain = gaps(result, second="once")[0, -1]
    answer, header = printed(result).splitlines()[2:4]
    assert answer.startswith(f"At day 12, plan has {100 * gain:.1f} ±")
    assert answer.endswith("more recall than once, with 2 more practices an item.")
    assert header.split() == ["schedule", "recall", "paired", "difference", "practices", "retained"]


def test_the_cost_is_drawn_below_recall():
    import matplotlib.pyplot as plt

    figure = ns.run(traces()).plot().figure
    plt.close(figure)
    assert [axes.get_ylabel() for axes in figure.axes] == ["Recall", "Practices per item"]
    assert list(figure.axes[1].lines[0].get_ydata()) == [1, 1, 2, 2, 3]


def widest(table, centre):
    rows = table[table["metric"] == "recall"]
    return pd.concat([rows["ci_high"] - rows[centre], rows[centre] - rows["ci_low"]]).max()


FAR = {"schedules": {"plan": {"times": [0]}, "near": {"times": [0, 0, 0, 1, 9]}}, "probes": {"times": [3, 14]}}


def test_a_precise_run_is_a_plain_run_whose_means_and_differences_are_narrow_enough():
    result = ns.run(traces(FAR), precision=0.005, workers=1)
    reaches = widest(result.summary, "mean"), widest(result.compare("plan", "near"), "difference")
    assert reaches[0] < reaches[1] == result.precision.widest
    assert result.precision.reached
    assert 0.0045 < result.precision.widest <= 0.005
    assert_same_run(result, ns.run(traces(FAR), replicates=result.scenario.replicates))
    assert_same_run(result, ns.run(traces(FAR | {"precision": 0.005}), workers=2))
    assert_same_run(result, ns.run(result.scenario))


def test_a_run_says_when_it_stopped_at_its_limit():
    result = ns.run(traces(FAR), precision=1e-300, max_replicates=250)
    assert (result.scenario.replicates, result.precision.reached) == (250, False)
    assert "Precision not reached" in printed(result)


def test_a_precise_run_is_stored_and_resumed(tmp_path):
    def stop(done, total):
        if total > 1200:
            raise KeyboardInterrupt

    expected = ns.run(traces(FAR), precision=0.012)
    with pytest.raises(KeyboardInterrupt):
        ns.run(traces(FAR), precision=0.012, out=tmp_path, progress=stop)
    for _ in range(2):
        ns.run(traces(FAR), precision=0.012, out=tmp_path)
        stored = ns.read_result(tmp_path)
        assert_same_run(stored, expected)
        assert (stored.precision, stored.scenario.replicates) == (expected.precision, expected.scenario.replicates)
    assert_same_run(ns.run(traces(FAR), precision=0.1, out=tmp_path), expected)  # stored work is kept


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"precision": 0.01, "replicates": 5}, "conflicts with `precision`"),
        ({"max_replicates": 500}, "has no effect without `precision`"),
        ({"precision": 0}, "precision = 0"),
        ({"precision": float("nan")}, "precision = nan"),
    ],
)
def test_a_muddled_request_for_precision_is_refused(keys, words):
    assert words in refusal_of(ns.run, traces(), **keys)


def test_one_function_with_dice_of_its_own_is_no_copy_of_itself():
    rng = np.random.default_rng(0)
    erratic = ns.Function(function=lambda history: rng.uniform(1, 5, len(history.item)))
    last = ns.run(traces({"schedules": {"a": erratic, "b": erratic}}), workers=1).compare("a", "b").iloc[-1]
    assert last["ci_low"] < last["difference"] < last["ci_high"]
