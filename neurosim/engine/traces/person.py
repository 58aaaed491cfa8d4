"""What makes a simulated learner answer like a person: form, grades, and knowing some items at first view."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from neurosim.compiled.draws import draw, logistic, normals, stream
from neurosim.compiled.jit import inline
from neurosim.compiled.vectors import Array, Lanes, Place, convert, gather, load
from neurosim.engine.neurons.lanes import State
from neurosim.io.durations import DAY
from neurosim.laws.read_out import FORM_DAYS, FORM_SDS, GRADE_NOISE, cut_for
from neurosim.laws.schedulers import AGAIN, HARD
from neurosim.scenario.tables.network_kinds import Traces

MOST_FORM_DAYS = 2**16  # 179 years, after which form repeats itself
_GOOD, _EASY, _FIRST_PASS, _FIRST_GOOD, _FIRST_EASY, _FAMILIARITY = range(6)


class Person(NamedTuple):
    form: Array  # as [replicate, day], for a number of days that is a power of two
    first_replicate: int
    cuts: Array
    draws: bool  # whether there are grades or first views to draw
    key: int


def person_of(traces: Traces, seed: int, replicates: range) -> Person:
    """With no form as yet."""
    ease = np.linspace(-8, 8, 161)
    leads, weights = traces.familiarity * bool(traces.spread) * ease, np.exp(-(ease**2) / 2)
    first_pass = cut_for(traces.first_pass or 0, leads, weights, 1)
    hard, good, easy = np.divide(traces.first_grades, sum(traces.first_grades))
    weights *= expit(leads - first_pass)
    first = [cut_for(share, leads, weights, GRADE_NOISE) for share in (good + easy if hard else 1, easy)]
    cuts = np.array([*(traces.grade_cuts or (-np.inf, np.inf)), first_pass, *first, leads[-1] / ease[-1]], np.float32)
    form = np.zeros((len(replicates), 1), np.float32)
    return Person(form, replicates.start, cuts, bool(traces.grade_cuts or traces.first_pass), stream(seed, "grade"))


def daily_form(scale: float, start: Array | float | None, seed: int, replicates: Array, days: int) -> Array:
    """As [replicate, day]. The slow part begins at `start`, if that is given. The fast one is new each day."""
    slow, fast = (
        scale * sd * normals(stream(seed, f"form {part}"), np.array(replicates), np.arange(days), 0).T.copy()
        for part, sd in enumerate(FORM_SDS)
    )
    kept = np.exp(-1 / FORM_DAYS[0])
    slow[0], slow[1:] = slow[0] if start is None else np.ravel(start), slow[1:] * np.sqrt(1 - kept**2)
    for day in range(1, days):
        slow[day] += kept * slow[day - 1]
    return np.ascontiguousarray((slow + fast).T)


@inline
def with_form(person: Person | None, state: State, lane: Place, now: Lanes, margin: Lanes) -> Lanes:
    if person is None:
        return margin
    days = person.form.shape[1]
    if days == 1:
        return margin
    row = np.maximum(load(state.replicate, lane), person.first_replicate) - person.first_replicate  # padding has 0
    day = convert(convert(now, np.float64) / DAY, np.int32) & (days - 1)
    return margin + gather(person.form, 0, convert(row, np.int32) * days + day)


@inline
def graded(person: Person | None, state: State, ease: Array, lane: int, margin: Lanes, passed: Lanes) -> Lanes:
    """From 1 for Again to 4 for Easy. Without grades, a pass is Good."""
    plain = convert(passed, np.int32) * 2 + AGAIN
    if person is None:
        return plain
    if not person.draws:
        return plain
    cuts, sessions = person.cuts, load(state.sessions, lane)
    words = draw(person.key, load(state.replicate, lane), load(state.unit, lane), sessions)
    first = (sessions == 0) & (cuts[_FIRST_PASS] < np.inf)
    lead = cuts[_FAMILIARITY] * load(ease, lane) if len(ease) else 0 * margin
    passed = np.where(first, lead + logistic(words[1]) > cuts[_FIRST_PASS], passed)
    felt = np.where(first, lead, margin) + GRADE_NOISE * logistic(words[0])
    good = np.where(first, felt > cuts[_FIRST_GOOD], felt > cuts[_GOOD])
    easy = np.where(first, felt > cuts[_FIRST_EASY], felt > cuts[_EASY])
    return np.where(passed, convert(good, np.int32) + convert(easy, np.int32) + HARD, AGAIN)
