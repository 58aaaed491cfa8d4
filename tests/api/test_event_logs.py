"""Event logs in bulk, and the tables that are made from them."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import neurosim as ns
from neurosim.engine.live.recording import record
from neurosim.engine.plan import make_plan
from tests.support.builders import assert_same_run, layered, refusal_of, traces


def every_third_day(learner):
    while True:
        learner.practice()
        yield learner.env.timeout(3)


def recorded(scenario, replicates):
    return record(make_plan(scenario, scenario.seed), next(iter(scenario.schedules), "none"), replicates).to_pandas()


@pytest.mark.parametrize(
    "scenario",
    [
        traces(),
        traces({"schedules.plan.times": [0, 2, 2, 12, 13], "forgetting.hardwired": 0.2, "network.items": ["x", "NA"]}),
        traces({"reinforcement.practice": "recall"}),
        traces({"reinforcement.rule": "count", "reinforcement.boost": 0.3}),
        traces({"schedules.plan": {"kind": "poisson", "rate": 0.7}}),
        traces({"schedules.plan": {"kind": "leitner", "first": 0.3}}),
        traces({"schedules.plan": {"item_times": {0: [1, 4], 2: [0, 9]}}}),
        traces({"schedules.plan": {"process": every_third_day}}),
        layered(),
        layered({"reinforcement.practice": "recall", "schedules.plan.items": ["a"]}),
        layered({"schedules": None, "reinforcement": None}),
    ],
)
def test_a_bulk_log_holds_each_replicates_replay(scenario):
    events = recorded(scenario, range(3, 45))
    for replicate in (3, 44):
        live = ns.replay(scenario, replicate).sort_values("neuron", kind="stable", ignore_index=True)
        bulk = events[events["replicate"] == replicate].drop(columns="replicate").reset_index(drop=True)
        assert set(live["event"]) >= {"learned", "lost"}
        pd.testing.assert_frame_equal(bulk.astype(live.dtypes), live, check_exact=True)


LOG = pd.DataFrame(
    [(0, "learned", 0, 1), (0, "learned", 1, 1), (2, "reinforced", 0, 2), (3, "lost", 0, 2), (3, "learned", 0, 3)],
    columns=["time", "event", "neuron", "firings"],
).assign(stability=1.0)


def test_lifetimes_and_counts_of_a_small_log_in_any_order():
    for log in (LOG, LOG[::-1]):
        lives = ns.lifetimes(log, until=10).sort_values(["neuron", "start"])
        assert lives.to_numpy().tolist() == [[0, 0, 3, True, 1], [0, 3, 7, False, 0], [1, 0, 10, False, 0]]
        assert ns.firing_counts(log).sort_values("neuron").to_numpy().tolist() == [[0, 3, 2, 1, 1], [1, 1, 1, 0, 0]]
    assert not ns.lifetimes(LOG, until=2.5)["lost"].any()


def test_survival_allows_for_censoring():
    keys = {"schedules.plan": {"item_times": {0: [0], 1: [9], 2: [11]}}, "reinforcement.recruit": 1}
    lives = ns.lifetimes(recorded(traces(keys), range(2000)), until=12)
    curve = ns.survival(lives)
    truth = np.exp(-curve["age"] / 4)
    assert lives["lost"].mean() < 0.6
    assert np.abs(curve["survival"] - truth).max() < 0.015
    assert truth.between(curve["ci_low"], curve["ci_high"]).mean() > 0.8
    assert ns.survival(lives, by="item").groupby("item")["age"].max().tolist() == [12, 3, 1]


def test_schedules_stay_apart():
    both = pd.concat([LOG.assign(schedule="a"), LOG.assign(schedule="b", time=LOG["time"] * 2)])
    curve = ns.survival(ns.lifetimes(both, until=10))
    assert curve.query("survival < 1").groupby("schedule")["age"].min().tolist() == [3, 6]
    assert "several values of schedule" in refusal_of(ns.plot_raster, both, 10)


def test_survival_is_scipys_kaplan_meier():
    lives = ns.lifetimes(recorded(traces(), range(50)), until=9).round({"duration": 1})
    expected = stats.ecdf(stats.CensoredData.right_censored(lives["duration"], ~lives["lost"])).sf
    assert ns.survival(lives)[["age", "survival"]].T.to_numpy() == pytest.approx(
        np.array([expected.quantiles, expected.probabilities])
    )


@pytest.mark.parametrize("name", ["week", "learning", 0])
def test_a_column_that_a_user_adds_changes_no_answer(name):
    events = ns.run(traces({"probes.events": True, "sweep": {"seed": [1, 2], "reinforcement.gain": [1, 2]}})).events
    lives, more, longer = ns.lifetimes(events, 12), events.copy(), ns.lifetimes(events, 12)
    more[name], longer[name] = events["time"] // 7, lives["duration"] // 7
    pd.testing.assert_frame_equal(ns.firing_counts(more), ns.firing_counts(events), check_column_type=False)
    pd.testing.assert_frame_equal(ns.lifetimes(more, 12), lives, check_column_type=False)
    pd.testing.assert_frame_equal(ns.survival(longer), ns.survival(lives), check_column_type=False)
    assert ns.survival(lives).columns.tolist()[:4] == ["seed", "reinforcement.gain", "schedule", "age"]
    assert ns.plot_raster(more.query("seed == 1 and `reinforcement.gain` == 1 and replicate == 0"), 12, Figure().gca())


def test_joined_logs_are_refused_until_the_column_that_parts_them_is_named():
    logs = [ns.replay(traces(), replicate).assign(pupil=replicate) for replicate in (0, 1)]
    for function in (ns.firing_counts, lambda events, **by: ns.lifetimes(events, 12, **by)):
        assert "`by`" in refusal_of(function, pd.concat(logs))
        apart = pd.concat([function(log, by="pupil") for log in logs], ignore_index=True)
        pd.testing.assert_frame_equal(function(pd.concat(logs), by="pupil"), apart)
        assert "Did you mean 'pupil'" in refusal_of(function, logs[0], by="pupils")


def test_a_watch_past_the_end_of_the_log_is_refused_however_the_log_was_read(tmp_path):
    scenario = traces({"probes": {"every": 2, "until": 12, "events": True}})
    for name, changes in {"plain": {}, "swept": {"sweep": {"probes.until": [20, 12]}}}.items():
        result = ns.run(scenario.replace(changes), out=tmp_path / name)
        for events in (result.events, pd.read_parquet(tmp_path / name / "events", filters=[("replicate", "<", 5)])):
            assert len(ns.lifetimes(events, 12)) and "ends at 12" in refusal_of(ns.lifetimes, events, 13)
    longer = events[events["probes.until"] == 20]
    assert len(ns.lifetimes(longer, 20)) and "ends at 20" in refusal_of(ns.lifetimes, longer, 21)


def test_a_raster_has_a_bar_for_each_life():
    axes = ns.plot_raster(LOG, until=10, ax=Figure().subplots())
    assert [bar[:, 0].tolist() for bar in axes.collections[0].get_segments()] == [[0, 3], [3, 10], [0, 10]]


def test_a_log_with_rows_missing_is_refused():
    assert "whole neurons" in refusal_of(ns.lifetimes, LOG[2:], 10)
    assert "whole neurons" in refusal_of(ns.lifetimes, LOG.query("event != 'lost'"), 10)
    assert ns.lifetimes(LOG[:0], 10).empty and ns.firing_counts(LOG[:0]).empty
    assert "column" in refusal_of(ns.firing_counts, LOG[["time"]])


@pytest.mark.parametrize("chosen", [True, [19, 2, 3]])
def test_a_run_records_the_chosen_replicates_and_changes_nothing(tmp_path, chosen):
    scenario = traces(
        {"probes.events": chosen, "network.items": ["=1+1", "NA"], "sweep": {"reinforcement.gain": [1, 2]}}
    )
    result, stored = ns.run(scenario), ns.run(scenario, out=tmp_path)
    assert_same_run(result, ns.run(scenario.replace({"probes.events": None})))
    assert result.events["replicate"].unique().tolist() == (list(range(20)) if chosen is True else [2, 3, 19])
    cell = result.events[(result.events["reinforcement.gain"] == 2) & (result.events["replicate"] == 19)]
    replayed = ns.replay(scenario.cell({"reinforcement.gain": 2}), 19).sort_values("neuron", kind="stable")
    assert cell[replayed.columns].to_numpy().tolist() == replayed.to_numpy().tolist()
    for events in (stored.events, ns.read_result(tmp_path).events, pd.read_parquet(tmp_path / "events")):
        pd.testing.assert_frame_equal(events, result.events)
    next((tmp_path / "events").iterdir()).write_bytes(b"PAR1")
    pd.testing.assert_frame_equal(ns.run(scenario, out=tmp_path).events, result.events)


def test_events_that_cannot_be_had_are_refused():
    assert "probes.events" in refusal_of(lambda: ns.run(traces()).events)
    assert "bernoulli" in refusal_of(lambda: ns.run(traces({"probes.events": True, "forgetting.mode": "independent"})))
    assert "probes.events" in refusal_of(ns.run, traces({"probes.events": [20]}))
    assert "list" in refusal_of(traces, {"probes.events": 5})
    assert "Vesicles" in refusal_of(ns.run, ns.load("vesicles", {"probes.events": True})).replace(
        "vesicles", "Vesicles"
    )
    assert "--out" in refusal_of(ns.run, traces({"probes.events": True, "network.items": 1000}), replicates=10**6)


def test_lives_are_not_watched_past_the_end_of_their_log():
    scenario = traces({"probes": {"times": [5], "events": True}, "replicates": 2})
    result = ns.run(scenario)
    for events in result.events.query("replicate == 1"), ns.replay(scenario):
        assert ns.lifetimes(events, until=5)["duration"].max() <= 5
        assert "the log ends at 5" in refusal_of(ns.lifetimes, events, until=365)
    assert "as a number" in refusal_of(ns.lifetimes, result.events, until="5 days")
    assert "Give `result.events`" in refusal_of(ns.lifetimes, result, until=5)


def test_a_run_to_a_precision_reaches_the_replicates_whose_events_it_records():
    result = ns.run(traces({"probes.events": [0, 150]}), precision=0.5)
    assert result.events["replicate"].unique().tolist() == [0, 150]


def test_the_band_of_survival_covers_when_neurons_share_their_sessions():
    keys = {"network.items": 10, "schedules.plan": {"kind": "poisson", "rate": 0.3}, "probes.times": [20]}
    lives, ages = ns.lifetimes(recorded(traces(keys), range(2000)), until=20), [1, 3, 8]

    def at_ages(some):
        curve = ns.survival(some)
        return curve.iloc[curve["age"].searchsorted(ages, "right") - 1].reset_index()

    truth, curves = at_ages(lives)["survival"], [at_ages(some) for _, some in lives.groupby(lives["replicate"] // 20)]
    assert 0.92 < np.mean([truth.between(curve["ci_low"], curve["ci_high"]) for curve in curves]) < 0.995


def test_copies_of_a_life_within_a_replicate_do_not_narrow_the_band():
    lives = ns.lifetimes(recorded(traces({"schedules.plan": {"kind": "poisson", "rate": 0.3}}), range(30)), until=12)
    ten, hundred = (ns.survival(pd.concat([lives] * copies)) for copies in (10, 100))
    np.testing.assert_allclose(ten[:100], hundred[:100])
    assert ns.survival(lives.query("replicate == 0"))[["ci_low", "ci_high"]].isna().all(axis=None)


@pytest.mark.parametrize("source", ["run", "replay", "parquet", "csv"])
def test_a_log_that_was_cut_by_time_is_right_or_refused(source, tmp_path):
    keys = {"network.items": 100, "forgetting.stability": 90, "probes": {"times": [180], "events": [0]}}
    scenario = traces(keys | {"schedules.plan.times": [0, 30]})
    events = ns.replay(scenario) if source == "replay" else ns.run(scenario).events
    if source in ("parquet", "csv"):
        getattr(events, f"to_{source}")(tmp_path / "log")
        events = getattr(pd, f"read_{source}")(tmp_path / "log")
    for end in (30, 60):
        cut = events[events["time"] <= end].reset_index(drop=True)
        assert "cut off" in refusal_of(ns.lifetimes, cut, until=180)
        pd.testing.assert_frame_equal(ns.lifetimes(cut, until=end), ns.lifetimes(events, until=end))
    for count in (1, 3, 30):
        assert len(ns.lifetimes(events[events["item"] < count], until=180)) >= 3 * count


def test_a_cut_is_seen_in_the_smallest_selection_from_a_run():
    events = ns.run(traces({"probes.events": True})).events
    assert "cut off" in refusal_of(ns.lifetimes, events.query("replicate == 0 and item == 0 and time < 1"), 12)
