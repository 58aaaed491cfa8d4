"""Sweeps: each cell is the plain run of its keys, and every table says which cell a row is from."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from rich.console import Console

import neurosim as ns
from neurosim.reports.printing import print_result
from neurosim.runs import blocks, study
from tests.support.builders import (
    WEIBULL,
    assert_same_run,
    assert_same_table,
    layered,
    random_layers,
    refusal_of,
    traces,
)

S, GAIN, RULE = "forgetting.stability", "reinforcement.gain", "reinforcement.rule"
GRID = {"sweep": {S: [2, 5], GAIN: [0.5, 1, 3]}, "schedules.once.times": [0]}
RULES = {"sweep": {RULE: ["spacing", "reset", "count"]}, "reinforcement.boost": 0.2}
OTHER_NETWORK = ns.Network.from_arrays(*random_layers((2, 5, 2), seed=3))
SWEEPS = {
    "numbers": (traces, GRID["sweep"]),
    "durations": (traces, {"forgetting.half_life": [1, "2 weeks"], "time_unit": ["day", "hour"]}),
    "sizes": (traces, {"seed": [1, 2], "replicates": [3, 7], "network.items": [2, ["NA", "=1"]]}),
    "probes": (traces, {"probes.times": [[1, 5], [5, 9, 11]], "probes.metrics": ["recall", ["firings", "recall"]]}),
    "tables": (
        traces,
        {"schedules": [{"a": {"times": [0]}}, {"b": ns.Leitner(), "a": {"times": [1]}}], S: [1, "inf", 10**30]},
    ),
    "networks": (layered, {"network": [layered().network, OTHER_NETWORK], "forgetting.compensate_bias": [False, True]}),
}

HALF_LIFE, EXPONENT, THRESHOLD = "forgetting.half_life", "forgetting.exponent", "network.threshold"
POWER, EXACT = {"forgetting.curve": "power", EXPONENT: 0.5}, {"forgetting.mode": "deterministic"}
CHANCY = {"schedules": {"a": {"kind": "poisson", "rate": 0.3}, "b": {"kind": "leitner"}}}
SERIES = {"schedules.a": {"kind": "expanding", "sessions": 3, "first": 1, "practice": ["study", "recall", "study"]}}
FAMILIES = {  # each with the number of cells in each block that several share
    "special values": (traces, {}, {S: [3, "inf", 1e-7], GAIN: [2, 0, 0.5]}, [4, 2, 2]),
    "half-lives": (traces, POWER, {HALF_LIFE: [7.3, 3], EXPONENT: [0.3, 2]}, [2, 2]),
    "curve and read-out": (traces, POWER, {EXPONENT: [0.3, 2], THRESHOLD: [2, 3]}, [4]),
    "own times": (traces, SERIES, {"schedules.a.first": [0.5, 7], "schedules.a.factor": [3, 2], S: [2, 9]}, [8, 8]),
    "random times": (traces, CHANCY, {S: [2, 9]}, [2, 2]),
    "exact": (traces, EXACT | {"network.neurons": 8, "forgetting.hardwired": 0.25}, {S: [2, 9], GAIN: [2, 3]}, [4]),
    "own curve": (traces, WEIBULL, {S: [2, 9], "parameters.shape": [0.5, 0.7]}, [2, 2]),
    "drawn": (traces, {GAIN: {"distribution": "uniform", "low": 1, "high": 2}}, {S: [2, 9]}, []),
    "network": (layered, {}, {S: [2, 9], "forgetting.contagion": [0.1, 0.4]}, [4]),
    "exact network": (layered, EXACT, {S: [2, 9]}, [2]),
}


@pytest.fixture(scope="module")
def grid():
    return ns.run(traces(GRID))


def rows_of(table, labels):
    rows = table[(table[list(labels)] == pd.Series(labels, dtype=object)).all(axis=1)]
    return rows.drop(columns=list(labels)).reset_index(drop=True)


def assert_cells_are_plain_runs(build, sweep, changes):
    result = ns.run(build(changes | {"sweep": sweep}))
    cells = result.scenario.cells()
    assert len(cells) == np.prod([len(values) for values in sweep.values()])
    for labels, cell in cells:
        values = {key: sweep[key][result.scenario.sweep[key].index(label)] for key, label in labels.items()}
        plain = ns.run(build(changes | values))
        assert (cell.forgetting, cell.reinforcement) == (plain.scenario.forgetting, plain.scenario.reinforcement)
        assert_same_table(rows_of(result.summary, labels), plain.summary)
        found = rows_of(result.trajectories, labels).dropna(axis=1)
        both = (table.astype({"schedule": str}) for table in (found, plain.trajectories))
        assert_frame_equal(*both, check_exact=True, check_like=True)
        assert rows_of(result.checks, labels)["verdict"].tolist() == plain.checks["verdict"].tolist()


@pytest.mark.parametrize("name", SWEEPS)
def test_each_cell_is_the_plain_run_of_its_keys(name):
    assert_cells_are_plain_runs(*SWEEPS[name], {})


@pytest.mark.parametrize("name", FAMILIES)
def test_cells_that_share_a_block_keep_their_own_numbers(name, monkeypatch):
    build, changes, sweep, expected = FAMILIES[name]
    sizes, simulate = [], blocks.simulate_stack
    monkeypatch.setattr(blocks, "simulate_stack", lambda *task: sizes.append(len(task[2].values)) or simulate(*task))
    assert_cells_are_plain_runs(build, sweep, changes | {"replicates": 3})
    assert sizes == expected


def test_a_learning_function_meets_one_cell_at_a_time():
    def jitter(lesson):
        lesson.biases[-1] += np.random.default_rng(lesson.replicates).normal(size=lesson.biases[-1].shape)

    assert_cells_are_plain_runs(layered, {S: [2, 9]}, {"learning": {"function": jitter}, "replicates": 3})


def test_a_family_is_cut_into_blocks_and_goes_on_from_any_replicate(tmp_path, monkeypatch):
    monkeypatch.setattr("neurosim.engine.traces.traces._NEURONS_IN_A_BLOCK", 1)  # which leaves 10 replicates
    monkeypatch.setattr("neurosim.theory.retention._VALUES_AT_ONCE", 1000)
    scenario, done = traces({"sweep": {S: np.geomspace(2, 90, 9)}, "replicates": 5}), []
    ns.run(scenario, replicates=2, out=tmp_path)
    sorted((tmp_path / "trajectories").iterdir())[4].unlink()
    result = ns.run(scenario, out=tmp_path, progress=lambda *counts: done.append(counts))
    assert_same_run(result, ns.run(scenario))
    assert done[-1] == (45, 45) and set(result.checks["verdict"]) == {"holds"}


@pytest.mark.parametrize("name", SWEEPS)
def test_a_stored_sweep_reads_back_and_runs_again(name, tmp_path, monkeypatch):
    monkeypatch.setattr("neurosim.reports.report.run_report", lambda *_: "")
    build, sweep = SWEEPS[name]
    scenario = build({"sweep": sweep, "probes.by": ["item"]})
    expected = ns.run(scenario)
    ns.run(scenario, out=tmp_path)
    for result in (ns.read_result(tmp_path), ns.run(tmp_path / "scenario.toml", out=tmp_path)):
        assert_same_run(result, expected)
        assert_frame_equal(result.checks, expected.checks)
    assert_frame_equal(pd.read_parquet(tmp_path / "trajectories_by_item"), expected.trajectories_by("item"))
    assert_same_run(ns.run(tmp_path / "scenario.toml"), expected)
    assert_frame_equal(ns.check(tmp_path), expected.checks)


def test_swept_keys_lead_every_table():
    result = ns.run(traces(GRID | {"probes.by": ["item"]}))
    tables = [result.summary, result.trajectories, result.checks, result.compare("plan", "once")]
    for table in [*tables, result.summary_by("item"), result.trajectories_by("item")]:
        assert table.columns[:2].tolist() == [S, GAIN]
        assert table.iloc[:, :2].drop_duplicates().to_numpy().tolist() == [[s, g] for s in (2, 5) for g in (0.5, 1, 3)]
        assert table.dtypes.iloc[:2].tolist() == [np.int64, np.float64]


def test_schedules_are_compared_in_each_cell(grid):
    plain = ns.run(grid.scenario.cell({S: 5, GAIN: 1})).compare("plan", "once")
    assert_frame_equal(rows_of(grid.compare("plan", "once"), {S: 5, GAIN: 1}), plain, check_exact=True)


def test_cells_are_compared_in_pairs():
    result = ns.run(traces({"sweep": {S: [4, 4.2], GAIN: [1, 2]}, "replicates": 1000}))
    table = result.compare({S: 4.2}, {S: 4}).query("metric == 'retained' and time == 12")
    assert table.columns[:2].tolist() == [GAIN, "schedule"] and table[GAIN].tolist() == [1, 2]
    values = result.trajectories.query("time == 12")["retained"].to_numpy().reshape(2, 2, 1000)
    assert table["difference"].tolist() == pytest.approx((values[1] - values[0]).mean(1))
    unpaired = 1.96 * np.sqrt(values.var(2).sum(0) / 1000)
    assert (table["ci_low"] > 0).all() and (table["ci_high"] - table["difference"] < unpaired / 2).all()


def test_unlike_cells_are_compared_where_they_meet():
    result = ns.run(traces({"sweep": {"probes.times": [[1, 5], [5, 9], [7]], "replicates": [5, 9]}}))
    table = result.compare({"probes.times": [1, 5], "replicates": 5}, {"probes.times": [5, 9], "replicates": 9})
    assert set(table["time"]) == {5} and not table["difference"].any()
    assert "share no" in refusal_of(result.compare, {"probes.times": [1, 5]}, {"probes.times": [7]})


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [({S: 3}, {S: 2}, "Choose from: 2, 5"), ({S: 2}, {GAIN: 1}, "same keys"), ({S[:-1]: 2}, {S: 5}, "Did you mean")],
)
def test_a_comparison_names_cells_of_the_sweep(grid, first, second, words):
    assert words in refusal_of(grid.compare, first, second)


def test_a_key_that_some_cell_uses_is_dropped_from_the_others():
    cells = [cell.scenario.reinforcement for cell in traces(RULES).cells()]
    assert [(cell.gain, cell.boost) for cell in cells] == [(1.5, None), (None, None), (None, 0.2)]


def test_a_gap_that_only_some_kinds_have_is_left_out_of_the_others():
    sweep = {"schedules.a.kind": ["uniform", "expanding"], "schedules.a.gap": [2, 3]}
    scenario = traces({"schedules": {"a": {"sessions": 2, "first": 1}}, "sweep": sweep})
    assert [cell.scenario.schedules["a"].given().get("gap") for cell in scenario.cells()] == [2, 3, None, None]


def test_setting_a_swept_key_pins_it_and_drops_what_that_makes_void():
    scenario = traces(RULES).replace({f"sweep.{GAIN}": [1, 2]})
    assert scenario.replace({RULE: "spacing"}).sweep == {GAIN: (1, 2)}
    for changes in ({RULE: "count"}, {RULE: "count", GAIN: 2}):
        assert scenario.replace(changes) == scenario.cell({RULE: "count", GAIN: 2})
    assert not traces(GRID).replace({"forgetting.half_life": 3, f"sweep.{GAIN}": None}).sweep


def test_a_swept_preset_is_not_masked_by_the_one_before():
    cells = ns.load("spacing").replace({"sweep": {"preset": ["lab", "flashcards"]}}).cells()
    assert [cell.scenario.forgetting.stability for cell in cells] == ["5.35 days", "0.84 days"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sweep": {"reinforcement.boost": [1, 2]}}, "has no effect in any cell"),
        ({"sweep": {RULE: ["spacing", "reset"]}, "reinforcement.boost": 1}, "reinforcement.boost = 1: has no effect"),
        ({"sweep": {"forgetting": [{"stability": 1}, {"stability": 1, "exponent": 2}]}}, "exponent = 2: has no effect"),
        ({"sweep": {"forgetting": [{"stability": 1}]}, "forgetting.hardwired": 0.5}, "replaces all of forgetting"),
        ({"sweep": {GAIN: [1, 2]}, "schedules": {}}, "no effect without practice"),
        ({"sweep": {"forgetting.stabilty": [1]}}, "Did you mean 'stability'?"),
        ({"sweep": {S: [1, -2]}}, "cell with forgetting.stability = -2"),
        ({"sweep": {S: [2, 1e-20, 3], GAIN: [2, 3]}}, "cell with forgetting.stability = 1e-20"),
        ({"sweep": {S: [2, np.nan, 3]}}, "cell with forgetting.stability = nan"),
        ({"sweep": {"reinforcement.recruit": [0.5, 1.2, 0.7]}}, "cell with reinforcement.recruit = 1.2"),
        ({"sweep": {"schedules.plan.items": [[0], [9]]}}, "cell with schedules.plan.items = [9]"),
        ({"sweep": {S: [1], "forgetting.half_life": [1]}}, "conflicts with"),
        ({"sweep": {S: 3}}, "should be a list"),
        ({"sweep": {S: []}}, "should be a list"),
        ({"sweep": {S: [2, 2.0]}}, "twice"),
        ({"sweep": {"precision": [0.1]}}, "whole run"),
        ({"sweep": [1]}, "should be a table"),
        ({"sweep": {S: range(1, 1000), GAIN: range(1000)}}, "the limit is 100,000"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_cell_runs(changes, words, tmp_path):
    assert words in refusal_of(lambda: ns.run(traces(changes), out=tmp_path / "run", progress=pytest.fail))
    assert not list(tmp_path.iterdir())


def test_a_sweep_too_large_for_memory_names_out():
    message = refusal_of(ns.run, traces(GRID), replicates=10**9)
    assert "--out" in message and "6 cells" in message


def test_a_file_may_sweep_paths_and_leave_swept_keys_out(tmp_path):
    for name, network in {"a.npz": layered().network, "b.npz": OTHER_NETWORK}.items():
        network.save(tmp_path / name)
    (tmp_path / "s.toml").write_text(
        'replicates = 3\ntask.x = [[1, 2]]\nprobes.times = [3]\n[sweep]\nnetwork.path = ["a.npz", "b.npz"]\n'
        'forgetting.stability = [{label = "brief", value = 1}, {label = "../long", value = 9}]\n'
    )
    result = ns.run(tmp_path / "s.toml", out=tmp_path / "run")
    assert result.scenario.sweep == {"network.path": ("a.npz", "b.npz"), S: ("brief", "../long")}
    pinned = ns.load(tmp_path / "s.toml", {"network.path": "b.npz", S: "brief"})
    assert (pinned.network.path, pinned.forgetting.stability) == (tmp_path / "b.npz", 1)
    layered(activation="tanh").network.save(tmp_path / "b.npz")
    assert "another run" in refusal_of(ns.run, tmp_path / "s.toml", out=tmp_path / "run")
    assert_same_run(ns.run(tmp_path / "run" / "scenario.toml"), result)


def test_one_cell_is_replayed_or_run_live(grid):
    row = grid.trajectories.query("schedule == 'plan' and replicate == 7 and time == 12").iloc[4]
    cell = grid.scenario.cell(row)
    assert ns.Simulation(cell, 7, "plan").run().measure("retained") == row["retained"]
    events = ns.replay(cell, 7, "plan")["event"]
    assert ((events == "learned").sum() - (events == "lost").sum()) / 15 == row["retained"]
    for action in (ns.replay, ns.review_log, ns.Simulation, lambda scenario: ns.optimize(scenario, 2, 9)):
        assert f"--set {S}=2 --set {GAIN}=0.5" in refusal_of(action, grid.scenario)


def test_precision_is_reached_in_every_cell():
    result = ns.run(traces(GRID), precision=0.03)
    for table, centre in ((result.summary, "mean"), (result.compare("plan", "once"), "difference")):
        assert (table["ci_high"] - table[centre])[table["metric"] == "recall"].max() <= 0.03
    assert result.precision.reached and result.scenario.replicates > 100
    assert_same_run(result, ns.run(result.scenario))


def test_a_violation_is_found_and_named_by_its_cell():
    result = ns.run(traces({"sweep": {S: [2, 5]}, "replicates": 500}))
    wrong = result.summary.assign(mean=result.summary["mean"] * np.where(result.summary[S] == 5, 0.8, 1))
    assert ns.check(result, wrong)[[S, "verdict"]].to_numpy().tolist() == [[2, "holds"], [5, "violated"]]


def test_plans_that_were_let_go_are_made_again_from_one_network(monkeypatch):
    scenario = layered({"sweep": {"seed": [1, 2, 3, 4]}})
    expected, built = ns.run(scenario), []
    monkeypatch.setattr(study, "_BYTES_OF_KEPT_PLANS", 0)
    monkeypatch.setattr(study, "network_and_examples", lambda own, task: built.append(own) or (own, task.examples()))
    assert_same_run(ns.run(scenario), expected)
    assert len(built) == 1


def test_the_printed_table_has_a_line_for_each_schedule_in_each_cell(grid):
    print_result(grid, Console(file=(text := io.StringIO()), width=200, markup=False))
    lines = text.getvalue().splitlines()
    assert lines[0].startswith("6 cells of 20 replicates") and lines[3].split()[:4] == [S, GAIN, "schedule", "recall"]
    recall = rows_of(grid.summary, {S: 5, GAIN: 3, "schedule": "plan", "metric": "recall"})["mean"].iloc[-1]
    assert lines[15].split()[:4] == ["5", "3", "plan", f"{recall:.1%}"]


def test_plots_have_a_panel_for_each_cell(grid):
    panels = grid.plot().figure.axes
    assert [panel.get_title() for panel in panels[:2]] == [f"{S} = {s}\n{GAIN} = 0.5" for s in (2, 5)]
    expected = rows_of(grid.summary, {S: 5, GAIN: 3, "schedule": "once", "metric": "recall"})["mean"]
    assert len(panels) == 6 and list(panels[-1].lines[1].get_ydata()) == expected.tolist()
    assert len(grid.plot(where={S: 2}).figure.axes) == 3
    assert len(grid.plot(ax=plt.subplots()[1]).lines) == 12
    plt.close("all")
