"""Each kind of timetable as a SimPy process on a block's clock."""

from dataclasses import replace
from functools import partial

import numpy as np

from neurosim.compiled.draws import exponentials, stream
from neurosim.compiled.vectors import Array
from neurosim.engine.adaptive.course import Course
from neurosim.engine.adaptive.python_schedulers import FunctionScheduler
from neurosim.engine.block import Block
from neurosim.engine.clock import Process, Rank
from neurosim.engine.learner import script_process
from neurosim.engine.model import Memory
from neurosim.engine.traces.traces import TraceMemory
from neurosim.io.durations import LAST_TICK
from neurosim.scenario.schedules.adaptive import Reviews
from neurosim.scenario.schedules.calendars import NEVER
from neurosim.scenario.schedules.listed import ItemSessions
from neurosim.scenario.schedules.series import Arrivals, Script, Sessions, Timetable

_MANY_REVIEWS = 100


def schedule_process(block: Block, timetable: Timetable) -> Process:
    match timetable:
        case Sessions():
            return _sessions(block, timetable)
        case ItemSessions():
            return _item_sessions(block, timetable)
        case Arrivals():
            return _arrivals(block, timetable)
        case Reviews():
            return _reviews(block, timetable)
    assert isinstance(timetable, Script)
    return script_process(block, timetable)


def _sessions(block: Block, sessions: Sessions) -> Process:
    for tick, practice in zip(sessions.ticks.tolist(), sessions.practices.tolist(), strict=True):
        yield block.clock.at(tick, Rank.PRACTICE)
        block.practise(tick, sessions.items, practice)


def _item_sessions(block: Block, sessions: ItemSessions) -> Process:
    """Traces share no neurons, so one event can give each of them its next session, at its own time."""
    following, ends = sessions.bounds[:-1].copy(), sessions.bounds[1:]
    apart = block.plan.model.independent_items
    while (
        tick := int((due := np.where(following < ends, sessions.ticks.take(following, mode="clip"), NEVER)).min())
    ) < NEVER:
        yield block.clock.at(tick, Rank.PRACTICE)
        who = due <= (block.horizon() if apart else tick)
        practices = sessions.practices.take(following, mode="clip")
        for practice in np.flatnonzero(np.bincount(practices[who])).tolist():
            alike = who & (practices == practice)
            block.practise(np.where(alike, due, tick) if apart else tick, alike, practice)
        following += who


def _arrivals(block: Block, arrivals: Arrivals) -> Process:
    """Each event gives one session to every replicate that has one due by the next probe, at its own time."""
    dynamics = block.plan.model.dynamics
    key, replicates = stream(dynamics.seed, "arrivals"), dynamics.addresses(block.replicates)[:, None]
    due, held = np.full(replicates.shape, arrivals.start), np.zeros(replicates.shape, np.int64)

    def advance(who: Array) -> None:
        gaps = exponentials(key, replicates, 0, held).astype(np.float64) * arrivals.mean_gap
        due[who] += np.rint(np.minimum(gaps, LAST_TICK + 1e9)).astype(np.int64)[who]
        held[who] += 1

    if not block.plan.model.starts_blank:
        advance(held == 0)
    while (tick := int(due.min())) <= arrivals.until:
        yield block.clock.at(tick, Rank.PRACTICE)
        who = due <= min(block.horizon(), arrivals.until)
        block.practise(np.where(who, due, tick), who & arrivals.items, arrivals.practice)
        advance(who)


def _reviews(block: Block, reviews: Reviews) -> Process:
    """Each event takes every item through its own reviews, up to the next probe or through one day's sitting."""
    course, end = _course(block.memory, reviews), int(block.plan.probes[-1])
    look_at = NEVER if reviews.daily_limit else _MANY_REVIEWS
    ahead = course.read_ahead(block.plan.probes, block.scores)
    while (tick := course.next_tick()) < NEVER:
        yield block.clock.at(tick, Rank.PRACTICE)
        block.session(partial(course.advance, tick, horizon := end if ahead else block.horizon()))
        if course.most_sessions > look_at and horizon > tick:  # a live block never runs ahead
            look_at = 2 * course.most_sessions
            if (lane := course.runaway(end)) is not None:
                _rehearse(block, reviews, lane, end)
                look_at = NEVER


def _course(memory: Memory, reviews: Reviews) -> Course:
    assert isinstance(memory, TraceMemory)
    own = FunctionScheduler(reviews.decider, reviews, memory.population.lanes) if callable(reviews.decider) else None
    return Course(memory, reviews, own)


def _rehearse(block: Block, reviews: Reviews, lane: int, end: int) -> None:
    """Run one lane alone, so that too many reviews are refused before all the others have had as many."""
    replicate, item = divmod(lane, len(reviews.arrivals))
    alone = replace(reviews, arrivals=np.where(np.arange(len(reviews.arrivals)) == item, reviews.arrivals, NEVER))
    _course(block.plan.model.start(block.replicates[replicate : replicate + 1]), alone).hold_all(end)
