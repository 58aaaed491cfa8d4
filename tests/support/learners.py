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


def with_form(parameters, items, days, seed, learners=1, form=1.0, ability=0.0, easiness=0.0):
    """A log, and what made it, from a literal simulation of people who have form and give grades and answer times.

    Items are new one by one over the first half of the days, and their gaps double with each pass.
    """
    rng, p, size = np.random.default_rng(seed), parameters, learners * items
    who, item = np.divmod(np.arange(size), items)
    truth = rng.normal(0, ability, learners), rng.normal(0, easiness, items)
    ease, stability, last, gap = rng.normal(size=size), np.zeros((size, 8)), np.zeros(size), np.ones(size)
    due, slow, rows = item * (days // 2) // items, rng.normal(0, 0.6, learners), []
    for day in range(days):
        slow = slow * np.exp(-1 / 60) + rng.normal(0, 0.6 * np.sqrt(-np.expm1(-2 / 60)), learners)
        now, today = np.flatnonzero(due == day), form * (slow + rng.normal(0, 0.5, learners)) + truth[0]
        own, age = stability[now], (day - last[now])[:, None]
        own[rng.random(own.shape) > (1 + age / np.maximum(own, 1e-9)) ** -p["exponent"]] = 0
        count = (own > 0).sum(1)
        margin = count + p["spread"] * ease[now] - p["threshold"] + 0.5 + today[who[now]] + truth[1][item[now]]
        luck, noise = rng.logistic(size=(2, len(now)))
        passed = (count > 0) & (margin + p["softness"] * luck > 0)
        grade = np.where(passed, 2 + np.searchsorted([1, 6], margin + 1.5 * noise), 1)
        seconds = 5 * np.exp(0.6 - 0.14 * margin + 0.4 * rng.standard_t(5, len(now)))
        rows.append(np.stack([who[now], item[now], day + np.arange(len(now)) / 1e5, passed, grade, seconds], 1))
        stability[now] = np.where(
            own > 0, own + p["gain"] * age, p["stability"] * (rng.random(own.shape) < p["recruit"])
        )
        ease[now] = (1 - p["drift"]) * ease[now] + rng.normal(0, np.sqrt(1 - (1 - p["drift"]) ** 2), len(now))
        gap[now] = np.where(passed, 2 * gap[now], 1)
        last[now], due[now] = day, day + gap[now]
    log = pd.DataFrame(np.concatenate(rows), columns=["learner", "item", "time", "recalled", "grade", "seconds"])
    log = log.astype({"learner": int, "item": int, "recalled": bool, "grade": int})
    return log if learners > 1 else log.drop(columns="learner"), truth


def next_reviews(log, start):
    """The rows before `start`, and the next review of each item that they have; in a class, by each learner."""
    names, earlier = list(log.filter(["learner", "item"])), log[log["time"] < start]
    return earlier, log[log["time"] >= start].drop_duplicates(names).merge(earlier[names].drop_duplicates())


def log_loss(chances, recalled):
    return -np.log(np.where(recalled, chances, 1 - chances)).mean()
