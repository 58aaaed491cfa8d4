"""Searching for the times of sessions that score highest. Times are in ticks, and candidates are [candidate, session].

The *slack* is the window's length less the minimum gaps. Any split of it into parts before, between and after the
sessions is a valid schedule, so the search runs over those parts without constraints.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from neurosim.compiled.vectors import Array

Score: TypeAlias = Callable[[Array], Array]

NO_DIFFERENCE = 1e-9
_RANDOM_STARTS = 400
_MOST_SESSIONS_FOR_MANY_CLIMBS = 20
_LOG_RANGE = 9.0  # of the parts of the slack, beyond which they are on a linear scale
_DIFFERENCE_STEP = 1e-6
_MOST_ROUNDS = 12
_STEP_SIZES = 4


@dataclass(frozen=True)
class Window:
    """So many sessions from `start` to `last`, after the `fixed` ones and at least `gap` apart."""

    sessions: int
    last: int
    gap: int
    unit: int
    """Ticks in the scenario's time unit, to which times are rounded."""
    start: int = 0
    fixed: tuple[int, ...] = ()
    grain: int = 1
    """Every time is a multiple of this, as `first`, `last` and `gap` are."""

    @property
    def first(self) -> int:
        return max(self.start, self.fixed[-1] + self.gap) if self.fixed else self.start

    @property
    def slack(self) -> int:
        return self.last - self.first - (self.sessions - 1) * self.gap

    @property
    def packed(self) -> Array:
        return self.first + np.arange(self.sessions) * self.gap

    @property
    def massed(self) -> Array:
        """As late and as close together as the limits allow."""
        return self.packed + self.slack

    @property
    def uniform(self) -> Array:
        """Even gaps up to `last`, the one from the last fixed session too if `start` allows."""
        first = self.fixed[-1] + (self.last - self.fixed[-1]) / self.sessions if self.fixed else 0
        return self.fit(np.linspace(self.last, max(first, self.start), self.sessions)[::-1])

    def whole(self, times: Array) -> Array:
        """With the fixed sessions in front."""
        fixed = np.broadcast_to(np.array(self.fixed, np.int64), (*times.shape[:-1], len(self.fixed)))
        return np.concatenate([fixed, times], axis=-1)

    def fit(self, times: Array) -> Array:
        """Valid times near these, in multiples of `grain`."""
        delays = np.clip(np.rint(times / self.grain).astype(np.int64) * self.grain - self.packed, 0, self.slack)
        return np.asarray(self.packed + np.maximum.accumulate(delays, axis=-1))

    def shared_out(self, parts: Array) -> Array:
        """The times that leave slack before, between and after the sessions in these proportions."""
        shares = np.cumsum(parts + 1e-300, axis=-1)
        return np.asarray(self.packed + self.slack * (shares[..., :-1] / shares[..., -1:]))

    def bounds(self, times: Array) -> tuple[str, ...]:
        gaps = np.diff([*self.fixed[-1:], *times])
        touched = {"start": times[0] == self.start, "lead": times[-1] == self.last, "min_gap": self.gap in gaps}
        return tuple(name for name, touches in touched.items() if touches)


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
