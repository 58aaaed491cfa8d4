"""A course that reads its probes along with its reviews gives the numbers of one that stops at each probe."""

import numpy as np
import pytest

import neurosim as ns
from neurosim.engine.adaptive import course
from tests.support.builders import traces

PROBES = [0, *np.sort(np.random.default_rng(1).uniform(0, 90, 100)), *range(1, 60)]
COURSE = {"schedules.plan": {"kind": "leitner", "new_per_day": 4}, "probes.times": sorted(PROBES), "replicates": 37}
LUCKY = {"network.items": 41, "network.spread": 1, "network.softness": 0.5, "network.drift": 0.1}
THRESHOLDS = {"distribution": "uniform", "low": 2, "high": 5}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"network.softness": 0, "network.minimum": 3},
        {"network.minimum": 0, "network.threshold": 1, "probes.by": "layer"},
        {"schedules.plan.start": 7.5, "schedules.plan.until": 40},
        {"network.threshold": THRESHOLDS},
        {"sweep": {"network.softness": [0.2, 2]}, "replicates": 3},
        {"network.history": {5: "30+ 20- 9+", 7: "400+"}},
        {"network.form": 1.5},
    ],
)
def test_reading_ahead_changes_no_number(changes, monkeypatch):
    scenario = traces(COURSE | LUCKY | {"probes.metrics": ["recall", "retained"]}).replace(changes)
    lanes_read, read_until_due = [], course.read_until_due
    monkeypatch.setattr(course, "read_until_due", lambda *given: lanes_read.append(read_until_due(*given)))
    ahead = ns.run(scenario).trajectories
    assert lanes_read
    monkeypatch.setattr(course, "pays", lambda *_: False)
    assert ahead["recall"].nunique() > 10
    assert ahead.equals(ns.run(scenario).trajectories)
