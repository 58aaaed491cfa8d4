"""Traces: a lane is one item of one replicate, and all lanes that are due are reviewed together."""

from types import SimpleNamespace

import numpy as np
from scipy.optimize import brentq
from scipy.special import bdtrc

import neurosim as ns
from benchmarks.plain.neurons import ALL, Expected, F, Law, Neurons, session_times


def leitner(schedule, memo, elapsed, passed, first):
    memo[0] = np.where(passed & ~first, memo[0] * schedule.factor, schedule.first)


def sm2(schedule, memo, elapsed, passed, first):
    days, ease, streak = memo
    goes_on = passed & ~first
    days[:] = np.where(goes_on, np.where(streak == 1, 6, np.ceil(days * ease / 100)), 1)
    ease[:] = np.where(first, 250, np.maximum(ease - 32 * ~passed, 130))
    streak[:] = np.where(goes_on, streak + 1, 1)


def fsrs(schedule, memo, elapsed, passed, first):
    w, s, d = schedule.weights, np.maximum(memo[1], 0.001), np.maximum(memo[2], 1)
    factor, grade = 0.9 ** (-1 / w[20]) - 1, np.where(passed, F(3), F(1))
    lost = 1 - (1 + factor * elapsed / s) ** -w[20]
    grown = s * (1 + np.exp(F(w[8])) * (11 - d) * s ** -w[9] * np.expm1(w[10] * lost))
    left = np.minimum(w[11] * d ** -w[12] * ((s + 1) ** w[13] - 1) * np.exp(w[14] * lost), s / np.exp(F(w[17] * w[18])))
    memo[1] = np.where(first, np.where(passed, w[2], w[0]), np.where(passed, grown, left))
    moved = w[7] * (w[4] - np.exp(F(3 * w[5])) + 1) + (1 - w[7]) * (d - w[6] * (grade - 3) * (10 - d) / 9)
    memo[2] = np.where(first, w[4] - np.exp(w[5] * (grade - 1)) + 1, moved).clip(1, 10)
    memo[0] = np.maximum(np.rint(memo[1] / factor * (schedule.retention ** (-1 / w[20]) - 1)), 1)


def function(schedule, memo, elapsed, passed, first):
    memo[0] = schedule.function(SimpleNamespace(recalled=passed, elapsed=elapsed))


SCHEDULERS = {scheduler.__name__: scheduler for scheduler in (leitner, sm2, fsrs, function)}


def exact_recall(network: ns.Traces, retention: np.ndarray) -> float:
    return bdtrc(int(network.threshold) - 1, network.neurons, retention[0, 0])


def set_times(rng: np.random.Generator, scenario: ns.Scenario, schedule, law: Law, count: int) -> np.ndarray:
    """Sessions that ignore outcomes, as [replicate or 1, item or 1, session]."""
    end, kind = scenario.probes.times[-1], schedule and schedule.kind
    if kind == "fixed" and schedule.item_times:
        return np.array([list(schedule.item_times.values())])
    if kind == "process":
        return np.arange(0, end + 1, 14)[None, None]
    if kind != "target":
        return session_times(rng, schedule, count, end, blank=True)[:, None]
    exact, times = Expected(law, intact=False), [0.0]

    def surplus(time):
        return exact_recall(scenario.network, exact.retained(time)) - schedule.recall

    while (now := times[-1]) <= end:
        exact.practise(now, exact.retained(now))
        times.append(brentq(surplus, now + 1, 1e9) if surplus(now + 1) > 0 else now + 1)
    return np.array([[times]])


def simulate_traces(scenario: ns.Scenario, rng: np.random.Generator, count: int) -> list[dict[str, np.ndarray]]:
    """A `process` stands for the one in `cases`: every two weeks, practise what is not recalled."""
    network, probes, schedule = scenario.network, scenario.probes, next(iter(scenario.schedules.values()), None)
    law, lanes, kind = Law(scenario, (network.neurons,)), count * network.items, schedule and schedule.kind
    if law.mode == "deterministic":
        return _expected(scenario, law, set_times(rng, scenario, schedule, law, 1).ravel().tolist())
    neurons, ease = Neurons(rng, law, lanes, intact=False), rng.standard_normal(lanes, F)
    done, last, memo = np.zeros(lanes, int), np.zeros(lanes, F), np.zeros((3, lanes), F)
    limit, number = getattr(schedule, "daily_limit", None), np.arange(lanes)
    if kind in SCHEDULERS:
        due = (number % network.items // (schedule.new_per_day or lanes)).astype(F)
    else:
        table = np.pad(set_times(rng, scenario, schedule, law, count), [(0, 0), (0, 0), (0, 1)], constant_values=1e9)
        row = np.broadcast_to(np.arange(table[..., 0].size).reshape(table.shape[:2]), (count, network.items)).ravel()
        table = table.reshape(-1, table.shape[2]).astype(F)
        due = table[row, 0]

    def recalled(kept, at=ALL):
        strength = held = kept.sum(0, dtype=np.int16)
        if network.spread:
            strength = held + network.spread * ease[at] + network.softness * rng.logistic(size=len(held))
        return (held >= network.minimum) & (strength > network.threshold - 0.5)

    def review(at, now):
        kept, first = neurons.retained(now, at), done[at] == 0
        if kind in SCHEDULERS:
            own = memo[:, at]
            SCHEDULERS[kind](schedule, own, np.where(first, 0, now - last[at]), recalled(kept, at), first)
            memo[:, at], last[at] = own, now
        neurons.practise(now, kept, at, ~recalled(kept, at) if kind == "process" else None, first)
        if network.drift:
            rho = 1 - network.drift
            ease[at] = rho * ease[at] + (1 - rho**2) ** 0.5 * rng.standard_normal(len(first), F)
        done[at] += 1
        due[at] = now + memo[0, at] if kind in SCHEDULERS else table[row[at], done[at]]

    def todays(day):
        """New items, and the most overdue of the others."""
        waiting = np.where((due <= day) & (done > 0), due, np.inf).reshape(count, -1)
        chosen = np.argsort(waiting, kind="stable")[:, :limit] + number[:: network.items, None]
        return np.append(chosen[np.isfinite(waiting.ravel()[chosen])], np.flatnonzero((due <= day) & (done == 0)))

    def read(now):
        kept = neurons.retained(now)
        metrics = {
            "recall": lambda: recalled(kept),
            "retained": lambda: kept.mean(0, dtype=F),
            "firings": lambda: neurons.firings.mean(0),
            "practices": done.copy,
            "backlog": lambda: (due <= np.floor(now)) * network.items,
        }
        found = {metric: metrics[metric]().reshape(count, -1) for metric in probes.metrics}
        return found if probes.by else {metric: values.mean(1, keepdims=True) for metric, values in found.items()}

    rows, day = [], 0
    for probe in probes.times:
        while limit and day <= probe:
            review(todays(day), F(day))
            day += 1
        while not limit and len(at := np.flatnonzero(due <= probe)):
            at = ALL if len(at) == lanes else at
            review(at, due[at].copy())
        rows.append(read(probe))
    return rows


def _expected(scenario: ns.Scenario, law: Law, sessions: list[float]) -> list[dict[str, np.ndarray]]:
    exact, rows = Expected(law, intact=False), []
    for probe in scenario.probes.times:
        while sessions and sessions[0] <= probe:
            exact.practise(now := sessions.pop(0), exact.retained(now))
        rows.append({"recall": np.array([[exact_recall(scenario.network, exact.retained(probe))]])})
    return rows
