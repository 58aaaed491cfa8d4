"""The clock: whole ticks, units, the order of events at one instant, and the times of schedules."""

from datetime import timedelta
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import neurosim as ns
from tests.support.builders import assert_same_run, figures, layered, paths, traces

FLEETING = {"forgetting.stability": "1 us", "reinforcement": {"rule": "reset"}}
"""Neurons that are retained at the instant of a practice, and gone a millisecond later."""


def probed(probes, **keys):
    return ns.run(traces({"probes": probes, **keys}), replicates=1).summary["time"].unique().tolist()


def session_times(schedule):
    events = ns.replay(traces(FLEETING | {"schedules.plan": schedule, "probes.times": [1000]}))
    return events.query("neuron == 0 and event != 'lost'")["time"].tolist()


@pytest.mark.parametrize("build", [traces, layered])
@pytest.mark.parametrize("mode", ["bernoulli", "independent"])
def test_the_last_time_is_probed_after_its_practice(build, mode):
    changes = {"schedules.plan.times": [10], "probes": {"every": 3, "until": 10, "metrics": ["practices", "retained"]}}
    result = ns.run(build(FLEETING | changes | {"forgetting.mode": mode}))
    assert result.summary["time"].unique().tolist() == [0, 3, 6, 9, 10]
    assert figures(result, "practices").tolist() == [0, 0, 0, 0, 1]
    assert figures(result, "retained")[-2] == 0 < figures(result, "retained")[-1]


def test_a_loss_comes_before_a_practice_and_a_probe_at_its_instant():
    once = traces({"network": {"neurons": 1}, "reinforcement": {"rule": "reset"}, "schedules.plan.times": [0]})
    loss = ns.replay(once.replace({"probes.times": [1000]}))["time"].iloc[1]
    around = once.replace({"probes.times": [loss - 1 / 86_400e6, loss]})
    assert paths(ns.run(around, replicates=1), "retained").tolist() == [[1, 0]]
    rescued = around.replace({"schedules.plan.times": [0, loss]})
    assert ns.replay(rescued)["event"].tolist() == ["learned", "lost", "learned"]
    assert paths(ns.run(rescued, replicates=1), "retained").tolist() == [[1, 1]]


def test_the_order_of_declaration_changes_nothing():
    expected = ns.run(traces({"schedules.plan.times": [0, 2, 5], "probes.times": [0, 2, 5]}))
    for times in permutations([0, 2, 5]):
        assert_same_run(ns.run(traces({"probes.times": times[::-1], "schedules.plan.times": times})), expected)


def test_the_order_of_schedules_changes_none_of_them():
    schedules = {"a": {"times": [0, 2]}, "b": {"kind": "poisson", "rate": 1}, "c": {"times": [2], "items": [1]}}
    results = [ns.run(traces({"schedules": dict(order)})) for order in permutations(schedules.items())]
    for name in schedules:
        assert all((paths(result, "retained", name) == paths(results[0], "retained", name)).all() for result in results)


def test_tenths_do_not_drift():
    assert probed({"every": 0.1, "until": 1.0}) == [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]


def test_a_gap_that_is_no_whole_number_of_ticks_does_not_drift():
    times = probed({"every": 1 / 3, "until": 1000}, time_unit="second")
    assert len(times) == 3001 and times[2997] == 999


@pytest.mark.parametrize(("session", "probe"), [(0.1 + 0.2, 0.3), (0.3, 0.1 + 0.2), ("1.4 us", "0.6 us")])
def test_times_meet_at_the_nearest_tick(session, probe):
    result = ns.run(traces(FLEETING | {"schedules.plan.times": [session], "probes.times": [probe]}))
    assert (paths(result, "retained") == 1).all()


@pytest.mark.parametrize(
    ("duration", "days"),
    [
        ("1 year", 365.25),
        ("12 months", 365.25),
        ("2 Weeks", 14),
        ("36h", 1.5),
        ("90 min", 0.0625),
        ("1e3 ms", 1 / 86_400),
        ("2.5", 2.5),
        (timedelta(hours=6), 0.25),
        (pd.to_timedelta([36], unit="h"), 1.5),
        (np.timedelta64(3, "h"), 0.125),
        (np.array([3], "timedelta64[h]").astype("timedelta64[ns]"), 0.125),
    ],
    ids=str,
)
def test_durations(duration, days):
    assert probed({"times": duration}) == [days]


def test_stabilities_may_be_a_column_of_timedeltas():
    column = pd.Series(pd.to_timedelta([96] * 15, unit="h").as_unit("ns"))
    for stability in (column, column.to_numpy()):
        assert_same_run(ns.run(traces({"forgetting.stability": stability})), ns.run(traces()))


@pytest.mark.parametrize("mode", ["bernoulli", "independent"])
def test_a_model_in_hours_agrees_with_the_same_model_in_days(mode):
    def run(unit, scale):
        schedules = {
            "fixed": {"times": [0, 0.1 * scale, 7 * scale]},
            "uniform": {"kind": "uniform", "sessions": 4, "gap": 0.7 * scale},
            "expanding": {"kind": "expanding", "sessions": 4, "first": 0.3 * scale},
            "poisson": {"kind": "poisson", "rate": 0.75 / scale},
        }
        forgetting = {"curve": "power", "exponent": 0.5, "half_life": 1.3 * scale, "mode": mode}
        changes = {"time_unit": unit, "forgetting": forgetting, "schedules": schedules, "network.softness": 1}
        return ns.run(traces(changes | {"probes": {"every": 0.7 * scale, "until": 9 * scale}})).trajectories

    hours, days = run("hours", 24), run("day", 1)
    assert_frame_equal(hours.drop(columns="time"), days.drop(columns="time"), check_exact=True)
    assert hours["time"].to_numpy() == pytest.approx(24 * days["time"].to_numpy())


@pytest.mark.parametrize(
    ("schedule", "times"),
    [
        (ns.Fixed(times=[7, 0, "12 h", 7]), [0, 0.5, 7, 7]),
        (ns.Massed(sessions=3), [0, 0, 0]),
        (ns.Massed(sessions=3, gap="6 h", start=1), [1, 1.25, 1.5]),
        (ns.Uniform(sessions=4, gap=0.1), [0, 0.1, 0.2, 0.3]),
        (ns.Expanding(sessions=5, first=1), [0, 1, 3, 7, 15]),
        (ns.Expanding(sessions=4, first=8, factor=0.5, start=2), [2, 10, 14, 16]),
    ],
)
def test_the_times_of_a_schedule(schedule, times):
    assert session_times(schedule) == times


def test_late_times_keep_their_precision():
    """Fifty thousand years on, the same history gives the same losses."""

    def retained(start):
        days = {"schedules.plan.times": start + np.array([0, 2, 6]), "probes.times": start + np.array([1, 5, 12])}
        return paths(ns.run(traces(days)), "retained")

    assert (retained(18_000_000) == retained(0)).all()
