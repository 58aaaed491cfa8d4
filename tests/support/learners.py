"""Simulated people, and their review logs in the formats that users have."""

from functools import cache

import numpy as np
import pandas as pd

import neurosim as ns
from neurosim.fitting.parameters import dotted_key

SLOW = {
    "stability": 10, "exponent": 0.9, "gain": 1.2, "recruit": 0.45,
    "threshold": 2.5, "spread": 1.0, "softness": 0.8, "drift": 0.1,
}  # fmt: skip
QUICK = {
    "stability": 0.1, "exponent": 0.3, "gain": 1.5, "recruit": 0.85,
    "threshold": 4.5, "spread": 1.2, "softness": 0.3, "drift": 0.02,
}  # fmt: skip
START = pd.Timestamp("2024-03-01T17:05:09Z")


def keys(parameters):
    return {dotted_key(name): value for name, value in parameters.items()}


def course(parameters, items, days=150, schedule=None, seed=1):
    schedules = {"own": schedule or {"kind": "leitner"}}
    base = ns.Scenario(preset="flashcards", seed=seed, schedules=schedules, probes={"times": [days]})
    return base.replace({"network.items": items} | keys(parameters))


def simulated_log(parameters, items, **options):
    return ns.review_log(course(parameters, items, **options))


@cache
def dated_log():
    """About 500 reviews with whole seconds, and with passes among the first views."""
    log, rng = simulated_log({}, 40, days=100), np.random.default_rng(0)
    seconds = log["time"] * 86_400 + rng.integers(0, 9000, len(log))
    recalled = log["recalled"] | ((log["time"] == 0) & (rng.random(len(log)) < 0.3))
    table = pd.DataFrame({"item": log["item"], "time": START + pd.to_timedelta(seconds, "s"), "recalled": recalled})
    return table.astype({"time": "datetime64[us, UTC]"}).sort_values(["time", "item"], ignore_index=True)


def log_loss(chances, recalled):
    return -np.log(np.where(recalled, chances, 1 - chances)).mean()
