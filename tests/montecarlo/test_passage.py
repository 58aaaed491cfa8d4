"""`first_passage`, against order statistics, replays and probes on both sides of each passage."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import neurosim as ns
from tests.support.builders import assert_same_table, layered, paths, refusal_of, traces

TICK = 1 / 86_400e6
DRAWN = {"distribution": "uniform", "low": 1, "high": 4}
DRIFT = {"network.spread": 2, "network.drift": 0.5}
LESION = {"lesions": {"stroke": {"time": 1.25, "share": 0.5}}}


def weakest(reading):
    return reading.retained.reshape(-1, 3, 5).sum(2).min(1)


def every_other_day(learner):
    while True:
        learner.practice()
        yield learner.env.timeout(2 + learner.rng.random())


def storm(batch):
    batch.practice()
    yield batch.env.timeout(1.25)
    batch.lesion(batch.uniform(15) < 0.4)


def test_the_time_of_the_kth_loss_is_an_order_statistic():
    scenario = traces({"reinforcement": {}, "schedules": {}})
    table = ns.first_passage(scenario, "retained", below=0.6, until=1000, replicates=5000)
    assert table.columns.tolist() == ["schedule", "replicate", "time"]
    assert stats.kstest(-np.expm1(-table["time"] / 4), stats.beta(7, 9).cdf).pvalue > 0.001  # 9 of 15 is not below


@pytest.mark.parametrize(
    ("scenario", "metric", "level"),
    [
        (traces(), "retained", {"below": 0.4}),
        (traces(), "retained", {"above": 0.8}),
        (traces(), weakest, {"below": 1}),
        (traces(DRIFT), "recall", {"below": 0.5}),
        (traces({"network.spread": 1, "network.threshold": DRAWN}), "recall", {"below": 0.5}),
        (traces(DRIFT | {"schedules.plan": {"kind": "sm2"}}), "recall", {"below": 0.5}),
        (traces({"schedules.plan": ns.Process(process=every_other_day)}), "recall", {"below": 0.5}),
        (layered({"forgetting.unit": "synapse"}), "error", {"above": 0.06}),
        (layered(), "output", {"above": 0.25}),
        (layered(LESION | {"forgetting.contagion": 0.5}), "error", {"above": 0.06}),
        (layered({"forgetting.contagion": 0.5}), "retained", {"below": 0.4}),
        (traces(LESION | DRIFT), "recall", {"below": 0.5}),
        (traces({"schedules.plan": ns.Process(process=storm, batch=True)}), "recall", {"below": 0.5}),
        (layered({"reinforcement.practice": "recall"}), "error", {"above": 0.06}),
    ],
)  # fmt: skip
def test_it_is_the_first_tick_at_which_a_probe_would_be_past_the_level(scenario, metric, level):
    times = ns.first_passage(scenario, metric, start=0.5, **level)["time"].to_numpy()
    events = ns.run(scenario.replace({"probes.events": True})).events["time"]
    instants = np.concatenate([events, np.arange(13), [0.5], times[times > 0] - TICK])
    probes = {"times": instants[instants >= 0.5], "metrics": [metric]}
    result = ns.run(scenario.replace({"probes": probes}))
    values, grid = paths(result, getattr(metric, "__name__", metric)), result.trajectories["time"].unique()
    past = values < level["below"] if "below" in level else values > level["above"]
    assert len(set(times[times > 0])) > 1
    np.testing.assert_array_equal(times, np.where(past.any(1), grid[past.argmax(1)], np.nan))


def test_with_luck_each_item_counts_by_its_chance_in_a_replay():
    scenario = traces({"network.softness": 0.7, "replicates": 5})
    for _, replicate, time in ns.first_passage(scenario, "recall", below=0.5, until=60).itertuples(index=False):
        log = ns.replay(scenario.replace({"probes.times": [60]}), replicate)
        held = log.assign(held=log["event"] != "lost").pivot_table("held", "time", "neuron", "last").astype(float)
        counts = held.reindex(columns=range(15)).ffill().fillna(0).to_numpy().reshape(-1, 3, 5).sum(2)
        recall = (expit((counts - 1.5) / 0.7) * (counts >= scenario.network.minimum)).mean(1)
        assert time == held.index[recall < 0.5][0]


def test_probes_workers_and_the_number_of_replicates_change_nothing():
    found = ns.first_passage(traces(), "recall", below=0.5, until=12, replicates=5000, workers=2)
    other = ns.first_passage(traces({"probes.times": [3]}), "recall", below=0.5, until=12, replicates=4500, workers=1)
    assert_same_table(found[:4500], other)
    assert 0 < found["time"].isna().mean() < 1


@pytest.mark.parametrize(
    ("scenario", "metric", "words"),
    [
        (traces({"forgetting.mode": "independent"}), "recall", "forgetting.mode"),
        (traces({"forgetting.mode": "deterministic"}), "recall", "forgetting.mode"),
        (layered({"forgetting.noise": 0.1}), "error", "forgetting.noise"),
        (traces({"network.form": 1}), "recall", "network.form"),
        (traces(), "practices", "practices is not read"),
        (traces(), lambda reading: reading.time + 0 * reading.replicates, "`reading.time`"),
        (traces({"network.softness": 1}), lambda reading: reading.recalled.mean(1), "`reading.recalled`"),
    ],
)
def test_what_changes_between_losses_is_refused_by_name(scenario, metric, words):
    assert words in refusal_of(ns.first_passage, scenario, metric, below=0.5)


def test_a_start_after_the_end_is_refused():
    assert "start = 13" in refusal_of(ns.first_passage, traces(), "recall", below=0.5, start=13)
