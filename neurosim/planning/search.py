"""Searching for the times of sessions that score highest. Times are in ticks, and candidates are [candidate, session].

The *slack* is the window's length less the minimum gaps. Any split of it into parts before, between and after the
sessions is a valid schedule, so the search runs over those parts without constraints.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.model import Model
from neurosim.engine.neurons.exact import ExactRetention, without_repeats
from neurosim.engine.plan import Plan
from neurosim.laws.read_out import recall_chance
from neurosim.planning.terms import Window
from neurosim.runs.blocks import Job, split
from neurosim.runs.executors import workers_for
from neurosim.scenario.schedules.series import Sessions

Score: TypeAlias = Callable[[Array], Array]

NO_DIFFERENCE = 1e-9
_RANDOM_STARTS = 400
_MOST_SESSIONS_FOR_MANY_CLIMBS = 20
_LOG_RANGE = 9.0  # of the parts of the slack, beyond which they are on a linear scale
_DIFFERENCE_STEP = 1e-6
_MOST_ROUNDS = 12
_STEP_SIZES = 4
_NUMBERS_AT_ONCE = 2**22


class ExactObjective:
    """The mean recall of traces. Items whose neurons start alike are worked out once."""

    def __init__(self, model: Model, exam: int) -> None:
        self.law, self.exam = model.dynamics.law, exam
        assert model.recall_by_count is not None
        self.by_count = model.recall_by_count
        initial = np.sort(without_repeats(model.dynamics.initial, axes=(0,)), axis=0)
        kinds, counts = np.unique(initial, axis=1, return_counts=True)
        self.stabilities, places = np.unique(kinds, return_inverse=True)
        self.places, self.weights = places.reshape(kinds.shape), counts / counts.sum()

    def __call__(self, candidates: Array) -> Array:
        numbers = candidates.size * len(self.stabilities) + len(candidates) * len(self.weights) * len(self.by_count)
        batches = np.array_split(candidates, min(len(candidates), 1 + numbers // _NUMBERS_AT_ONCE))
        return np.concatenate([self._recall(batch) for batch in batches])

    def _recall(self, candidates: Array) -> Array:
        exact = ExactRetention(self.law, np.repeat(self.stabilities[:, None], len(candidates), 1), intact=False)
        retention = exact.after(candidates, self.law.practice, self.exam)
        return np.asarray(self.weights @ recall_chance(self.by_count, retention[self.places]))


def simulated_recall(plan: Plan, replicates: int, candidates: Array) -> Array:
    """The mean recall at the plan's one probe. Every candidate meets the same draws."""
    everything = plan.model.items.choose(None)
    timetables = {
        str(number): Sessions(
            items=everything, ticks=times, practices=np.full(len(times), plan.model.dynamics.law.practice)
        )
        for number, times in enumerate(candidates)
    }
    plan = replace(plan, timetables=dict(timetables), metrics={"all": ["recall"]})
    jobs = (job for name in timetables for job in split(Job(name, range(replicates)), plan.block_size))
    totals = np.zeros(len(candidates))
    with workers_for([plan]) as workers:
        for block in workers.run(jobs):
            totals[int(block.job.schedule)] += block.scores["all", "recall"].sum()
    return totals / replicates


def _shapes(window: Window, spans: Array) -> Array:
    """Parts for even, shrinking and growing gaps, which take up these shares of the slack and end as late as may be."""
    gaps = np.array([1, 0.2, 5])[:, None] ** np.linspace(0, 1, window.sessions - 1)
    gaps /= gaps.sum(1, keepdims=True)
    return np.array([[1 - span, *(span * shape), 0] for span in spans for shape in gaps])


def multistart_search(score: Score, window: Window) -> Array | None:
    """The best times under a smooth score, by L-BFGS-B from the best of many starts. None if the score is flat."""
    from scipy.optimize import minimize  # slow to import

    rng, size = np.random.default_rng(0), (_RANDOM_STARTS, window.sessions + 1)
    scattered = np.exp(-_LOG_RANGE * rng.random(size) * rng.random((_RANDOM_STARTS, 1))) * (rng.random(size) > 0.1)
    scattered[::2, -1] = 0
    corners = np.eye(window.sessions + 1)
    starts = np.vstack([_shapes(window, 0.5 ** np.arange(0, 14, 0.5)), corners, scattered]) + 1e-300
    scores = score(window.shared_out(starts))
    if np.ptp(scores) <= NO_DIFFERENCE * scores.max():
        return None

    def loss(logs: Array) -> tuple[float, Array]:
        found = score(window.shared_out(np.expm1(np.vstack([logs, logs + _DIFFERENCE_STEP * corners])))) / scores.max()
        return -found[0], (found[0] - found[1:]) / _DIFFERENCE_STEP

    # More sessions bring more local peaks, but those of very many sessions are all about as high.
    climbs = window.sessions + 1 if window.sessions <= _MOST_SESSIONS_FOR_MANY_CLIMBS else 2
    chosen = starts[np.argsort(-scores)[:climbs]]
    ends = [
        minimize(
            loss,
            np.log1p(np.exp(_LOG_RANGE) * parts / parts.max()),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, 3 * _LOG_RANGE)] * len(parts),
            options={"maxiter": 100, "gtol": 1e-7},
        )
        for parts in chosen
    ]
    best = window.shared_out(np.expm1(min(ends, key=lambda end: end.fun).x))
    if window.grain > 1:  # the best whole days need not be the nearest
        best = _moved(score, window, window.fit(best), [window.grain])
    return _rounded(score, window, best, loss=1e-4)


def pattern_search(score: Score, window: Window) -> Array:
    """Pattern search for good times, under a score that is costly and noisy."""
    known: dict[bytes, float] = {}

    def remembered(candidates: Array) -> Array:
        if new := {times.tobytes(): times for times in candidates if times.tobytes() not in known}:
            known.update(zip(new, score(np.array(list(new.values()))), strict=True))
        return np.array([known[times.tobytes()] for times in candidates])

    parts = _shapes(window, np.append(0.4 ** np.arange(6), 0))
    if window.fixed:  # there may be a second peak, soon after those
        parts = np.vstack([parts, parts[:, ::-1]])
    starts = window.fit(window.shared_out(parts))
    best = starts[remembered(starts).argmax()]
    reach = max(best[-1] - best[0], window.slack / 64) / 2 / max(1, window.sessions - 1)
    sizes = [max(reach / 2**halvings, window.grain) for halvings in range(_STEP_SIZES)]
    return _rounded(remembered, window, _moved(remembered, window, best, sizes), loss=1e-3)


def _moved(score: Score, window: Window, best: Array, sizes: list[float]) -> Array:
    """Move a session, or all up to it, by each size in turn for as long as that gains."""
    moves = np.vstack([np.eye(window.sessions), np.tri(window.sessions)])
    for _ in range(_MOST_ROUNDS):
        candidates = window.fit(np.vstack([best, best + sizes[0] * moves, best - sizes[0] * moves]))
        winner = score(candidates).argmax()
        best, sizes = candidates[winner], sizes if winner else sizes[1:]
        if not sizes:
            break
    return best


def _rounded(score: Score, window: Window, times: Array, loss: float) -> Array:
    """The roundest times that score within the share `loss` of these: whole units, or halves, and so on."""
    grids = window.unit / 2.0 ** np.arange(12)[:, None]
    rounded = np.where(times > window.last - grids / 2, window.last, np.rint(times / grids) * grids)
    candidates = np.vstack([window.massed, window.uniform, window.fit(rounded), window.fit(times)])
    scores = score(candidates)
    roundest = 2 + int(np.argmax(scores[2:] >= scores[-1] * (1 - loss)))
    as_good = scores[:2] >= scores[roundest] * (1 - NO_DIFFERENCE)
    return np.asarray(candidates[scores[:2].argmax() if as_good.any() else roundest])
