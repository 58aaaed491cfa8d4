"""The exact p(t) of every neuron at a plan's probes, under sessions whose times are known."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.dynamics import Stack
from neurosim.engine.model import Model
from neurosim.engine.neurons.exact import ExactRetention
from neurosim.engine.plan import Plan
from neurosim.laws.law import RECALL
from neurosim.scenario.schedules.calendars import NEVER
from neurosim.scenario.schedules.listed import ItemSessions
from neurosim.scenario.schedules.series import Sessions

_MOST_TERMS = 10**9
_MOST_VALUES = 2 * 10**7
_TOO_LARGE = "the exact p(t) is too large a sum"
_VALUES_AT_ONCE = 2**22
_MERGE_EVERY = 256  # sessions
_ALIKE = 0.005  # stabilities within this share of each other have the mean's retention, to a millionth


class NotApplicable(Exception):
    """A hypothesis of the claim does not hold for this run. The message says which."""


def assume(hypothesis: object, otherwise: str) -> None:
    if not hypothesis:
        raise NotApplicable(otherwise)


class _Histories(NamedTuple):
    """The distinct ways in which units are practised, as [round, history], and each unit's way."""

    ticks: Array  # NEVER once a history has ended
    fired: Array
    practices: Array
    of_units: Array


def known_sessions(plan: Plan, schedule: str) -> Sessions | ItemSessions:
    timetable = plan.timetables[schedule]
    if reason := plan.model.why_no_exact_retention:
        raise NotApplicable(reason)
    if not isinstance(timetable, Sessions | ItemSessions):
        raise NotApplicable("the times of the sessions are random")
    return timetable


def exact_retention(plan: Plan, schedule: str, most_terms: int = _MOST_TERMS) -> tuple[Array, Array]:
    """p(t) as [probe, class], and each neuron's class. Neurons of a class have one S and fire alike."""
    p, classes = _by_cell(plan, schedule, [{}], most_terms)
    return p[0], classes


def retentions(plan: Plan, schedule: str, cells: list[dict[str, float]]) -> Iterator[Callable[[], tuple[Array, Array]]]:
    """For each of some cells of the plan's family, a call that gives its `exact_retention`. Many share the work."""
    times = len(plan.probes) + len(getattr(plan.timetables[schedule], "ticks", ()))
    step = max(1, _VALUES_AT_ONCE // (plan.model.dynamics.initial.size * times))

    @lru_cache(1)
    def of_group(first: int) -> tuple[Array, Array]:
        return _by_cell(plan, schedule, cells[first : first + step], _MOST_TERMS)

    def of_cell(place: int) -> tuple[Array, Array]:
        p, classes = of_group(place - place % step)
        return p[place % step], classes

    return (partial(of_cell, place) for place in range(len(cells)))


def _by_cell(plan: Plan, schedule: str, cells: list[dict[str, float]], most_terms: int) -> tuple[Array, Array]:
    """p(t) as [cell, probe, class], and each neuron's class."""
    model, probes, sessions = plan.model, plan.probes, known_sessions(plan, schedule)
    dynamics, rows = replace(model.dynamics, stack=Stack(cells, range(1))), range(len(cells))
    (law, by_cell), initial = dynamics.of_block(rows, dynamics.drawn(rows)), dynamics.initial
    if RECALL in sessions.practices[sessions.ticks <= probes[-1]] and (len(model.layers) > 1 or model.learns):
        raise NotApplicable("under recall practice, who fires depends on the losses below")
    own_ticks = plan.ticks_by_cell(schedule, cells)
    histories = _histories(model, sessions, probes[-1] if own_ticks is None else NEVER)
    ticks = histories.ticks[:, None] if own_ticks is None else own_ticks.T[..., None]  # [round, cell, history]
    stability_class, stabilities = pd.factorize(initial.T.ravel())
    classes, codes = pd.factorize(np.repeat(histories.of_units, len(initial)) * len(stabilities) + stability_class)
    # After each round, the probes at which it is the latest for some history.
    starts = probes.searchsorted(np.append(0, ticks.min((1, 2))))
    stops = probes.searchsorted(np.append(ticks.max((1, 2)), NEVER))
    cohorts = 1 + np.arange(len(starts)) if law.strengthens else 1
    assume(len(codes) * len(probes) <= _MOST_VALUES, _TOO_LARGE)
    assume(len(codes) * float(np.sum(cohorts * (1.0 + stops - starts))) <= most_terms, _TOO_LARGE)

    history, examples = codes // len(stabilities), np.empty(len(codes), np.intp)
    examples[classes] = np.arange(len(classes))  # a neuron of each class
    unit, row = np.divmod(examples, len(initial))
    by_cell = np.broadcast_to(by_cell, (len(initial), len(cells), initial.shape[1]))[row, :, unit].T
    exact = ExactRetention(law, np.ascontiguousarray(by_cell), intact=not model.starts_blank)
    p, since = np.empty((len(cells), len(probes), len(codes))), np.zeros(len(codes), np.int64)
    for held, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        if held:
            since = ticks[held - 1][:, history]
            fired = histories.fired[held - 1, history] * (since <= probes[-1])
            exact.practise(since, fired, histories.practices[held - 1, history])
        if held % _MERGE_EVERY == _MERGE_EVERY - 1 and not (law.is_checked or dynamics.scales):
            _merge_cohorts(exact)
        step = exact.times_at_once()
        for first in range(start, stop, step):
            some = slice(first, min(first + step, stop))
            times = probes[some, None, None]
            np.copyto(p.swapaxes(0, 1)[some], exact.at(np.maximum(times, exact.clock[..., 0])), where=times >= since)
    return p, classes


def _merge_cohorts(exact: ExactRetention) -> None:
    """Old cohorts come to have much the same stability. Kept apart, they would cost the square of the sessions."""
    if not (left := (exact.mass > 1e-30).any((0, 1))).any():
        return
    mass, stability = np.maximum(exact.mass[..., left], 1e-200), exact.stability[..., left]
    gaps = np.abs(np.diff(np.log(np.minimum(stability, 1e300)), prepend=0)).max((0, 1))
    starts = np.flatnonzero(np.diff(np.cumsum(gaps) // _ALIKE, prepend=-1))
    exact.mass = np.add.reduceat(mass, starts, -1)
    exact.stability = np.add.reduceat(mass * stability, starts, -1) / exact.mass


def _histories(model: Model, sessions: Sessions | ItemSessions, end: int) -> _Histories:
    units, held = model.dynamics.initial.shape[1], sessions.ticks <= end
    if isinstance(sessions, Sessions) or not held.any():
        of_units, fired = pd.factorize(model.firing_pattern(sessions.items) if held.any() else np.zeros(units))
        shape = int(held.sum()), len(fired)
        parts = sessions.ticks[held, None], fired, sessions.practices[held, None]
        ticks, fired, practices = (np.broadcast_to(part, shape) for part in parts)
        return _Histories(ticks, fired, practices, of_units)
    ticks, items, practices = sessions.ticks[held], sessions.owners[held], sessions.practices[held]
    if model.independent_items:  # they share no neurons, so a round gives each its next session
        rounds = np.arange(len(items)) - items.searchsorted(items)
        assume((rounds.max() + 1) * units <= _MOST_VALUES, _TOO_LARGE)
        both = np.full((2, rounds.max() + 1, units), NEVER)
        both[:, rounds, items] = ticks, practices
        (when, practices), of_units = np.unique(both, axis=2, return_inverse=True)
        return _Histories(when, when < NEVER, practices, of_units.ravel())
    # A round has the items of one instant and one kind. An item that is listed there twice is in two.
    repeats = pd.Series(ticks).groupby([items, ticks]).cumcount()
    instants, rounds = np.unique(np.column_stack([ticks, repeats, practices]), axis=0, return_inverse=True)
    assume(len(instants) * max(units, len(model.items)) <= _MOST_VALUES, _TOO_LARGE)
    shown = np.zeros((len(instants), len(model.items)), bool)
    shown[rounds.ravel(), items] = True
    fired, of_units = np.unique(model.firing_pattern(shown), axis=1, return_inverse=True)
    ticks, _, practices = np.broadcast_to(instants.T[..., None], (3, *fired.shape))
    return _Histories(ticks, fired, practices, of_units.ravel())
