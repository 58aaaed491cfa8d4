"""The exact mean of a metric between the probes, for a plot to lay over the simulated one."""

from dataclasses import replace

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.plan import Plan
from neurosim.io.durations import TICKS
from neurosim.laws.read_out import recall_chance
from neurosim.theory.retention import NotApplicable, exact_retention, known_sessions

_POINTS = 400
_MOST_SESSIONS = 200
_MOST_TERMS = 5 * 10**6  # a plot should not wait for its curve


def exact_curve(plan: Plan, schedule: str, metric: str) -> tuple[Array, Array] | None:
    """Times and values: of `retained`, or the `recall` of traces. None if there is no exact answer, or no quick one."""
    model = plan.model
    known = metric == "retained" or (metric == "recall" and model.recall_by_count is not None)
    if not known or len(plan.probes) < 2:
        return None
    try:
        sessions = np.unique(known_sessions(plan, schedule).ticks.clip(max=plan.probes[-1]))
        if len(sessions) > _MOST_SESSIONS:
            return None
        ticks = _grid(plan.probes, sessions)
        p, classes = exact_retention(replace(plan, probes=ticks), schedule, _MOST_TERMS)
    except NotApplicable:
        return None
    if metric == "retained":
        return ticks / TICKS[plan.unit], p @ np.bincount(classes) / len(classes)
    assert model.recall_by_count is not None
    neurons = classes.reshape(len(model.items), -1)
    items, counts = np.unique(
        neurons[:, :1] if (neurons == neurons[:, :1]).all() else neurons, axis=0, return_counts=True
    )
    if len(ticks) * items.size * neurons.shape[1] > 10 * _MOST_TERMS:
        return None
    chances = recall_chance(model.recall_by_count, p.T[items.T])
    return ticks / TICKS[plan.unit], counts @ chances / len(neurons)


def _grid(probes: Array, sessions: Array) -> Array:
    """From the first probe to the last, with both sides of the jump at each session, and the steep fall after it."""
    even = np.linspace(probes[0], probes[-1], _POINTS).astype(np.int64)
    soon = (even[1] - even[0]) // 4 ** np.arange(1, 4)
    near = np.append(0, sessions)[:, None] + np.append([-1, 0], soon)
    return np.unique(np.clip(np.concatenate([even, near.ravel(), probes[-1:]]), probes[0], probes[-1]))
