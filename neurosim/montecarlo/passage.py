"""`first_passage`: when a metric first crosses a level. It follows each replicate's event log, and uses no probes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from neurosim.compiled.vectors import Array
from neurosim.engine.block import Block
from neurosim.engine.live.recording import STEPS, entries_of
from neurosim.engine.plan import Plan
from neurosim.engine.simulate import ScheduledBlock, in_blocks
from neurosim.engine.traces.traces import TraceMemory, TraceModel
from neurosim.errors import InputError, refusal, require_count
from neurosim.io.durations import TICKS, Duration, ticks
from neurosim.laws.read_out import margin
from neurosim.montecarlo.question import Crossing, Question, crossing, value_with
from neurosim.runs.collect import Progress
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.settings import checked
from neurosim.scenario.tables.probes import OwnMetric

_EVENTS_IN_A_BLOCK = 2**19


def first_passage(
    scenario: Scenario | str | Path, metric: str | OwnMetric, *, below: float | None = None, above: float | None = None,
    start: Duration = 0, until: Duration | None = None, replicates: int | None = None, seed: int | None = None,
    workers: int | None = None, progress: Progress | None = None,
) -> pd.DataFrame:  # fmt: skip
    """For each schedule and replicate of `run`: the first `time` from `start` on at which a metric is past a level.

    It is the time of the very loss or practice that does it, or NaN if none does by `until`, which is by default the
    last probe. The `recall` of traces is read without the luck of the moment: an item counts by its chance of recall.

    >>> round(first_passage("ebbinghaus", "retained", below=0.5, replicates=200)["time"].median())
    2
    """
    crossed = crossing(metric, below, above)
    question = Question(scenario, metric, ("until", until), seed, workers, progress)
    question.plan.model.require_lasting_losses("first_passage")
    if reason := question.why_not_by_neurons():
        raise InputError(f"first_passage follows neurons from loss to loss, but {reason}. It can follow `retained`.")
    plan, count = question.plan, question.scenario.replicates if replicates is None else replicates
    if own := plan.own_metrics.get(question.metric):
        plan = replace(plan, own_metrics={question.metric: lambda reading: own(_BetweenProbes(reading))})
    require_count("replicates", count, 1, 10**8)
    if (first := checked("start", start, ticks, plan.unit)) > question.tick:
        raise refusal("start", start, "comes after the end. Give an earlier one, or a later `until`.")

    def passages(schedule: str) -> dict[str, Any]:
        size = max(1, min(plan.block_size, _EVENTS_IN_A_BLOCK // (1 + len(entries_of(plan, schedule, range(1))))))
        work = partial(_passages, plan, question.metric, schedule, crossed, first)
        return {"replicate": range(count), "time": np.concatenate(list(question.in_blocks(work, range(count), size)))}

    return question.answer(passages)


class _BetweenProbes:
    """A `Reading` for a user's metric, less what changes while no neuron does."""

    def __init__(self, reading: Any) -> None:
        self._reading = reading

    def __getattr__(self, name: str) -> Any:
        readers = getattr(self._reading._memory, "readers", None)
        if name == "time" or (name == "recalled" and readers and (readers.has_luck or readers.drifts)):
            raise InputError(f"first_passage cannot follow `reading.{name}`, which changes between losses. Avoid it.")
        return getattr(self._reading, name)


def _passages(plan: Plan, metric: str, schedule: str, crossed: Crossing, start: int, replicates: range) -> Array:
    """An event has the `row` of its replicate, a `tick`, a `neuron`, and the `step` in whether that is retained."""
    log, neurons = entries_of(plan, schedule, replicates), sum(plan.model.layers)
    log = log.take(np.flatnonzero(STEPS[log["event"]]))
    row, neuron = np.divmod(log["slot"], neurons)
    changes = pd.DataFrame({"row": row, "tick": log["tick"], "neuron": neuron, "step": STEPS[log["event"]]})
    starts = pd.DataFrame({"row": range(len(replicates)), "tick": start, "neuron": 0, "step": 0})
    by_items = metric == "recall" and isinstance(plan.model, TraceModel)
    events = pd.concat([*([_eases(plan, schedule, replicates)] if by_items else []), changes, starts])
    order = np.argsort(events["tick"].to_numpy(), kind="stable")
    rows = events["row"].to_numpy().astype(np.min_scalar_type(len(replicates)))  # short numbers sort by radix
    events = events.take(order[np.argsort(rows[order], kind="stable")]).reset_index(drop=True)
    row, tick = events["row"].to_numpy(), events["tick"].to_numpy()
    # As at a probe, only the state after all that happens at an instant is read.
    read = ((np.diff(row, append=-1) != 0) | (np.diff(tick, append=-1) != 0)) & (tick >= start)
    if by_items:
        past = crossed(_recall(plan, events, replicates))
    elif metric == "retained":
        past = crossed(events["step"].groupby(row).cumsum().to_numpy() / neurons)
    else:
        past = _step_through(Block(plan, replicates), events, read, crossed)
    first = pd.Series(tick[read & past]).groupby(row[read & past]).first() / TICKS[plan.unit]
    return first.reindex(starts["row"]).to_numpy()


def _step_through(block: Block, events: pd.DataFrame, read: Array, crossed: Crossing) -> Array:
    """Whether the metric is past the level after each event. Replicates go side by side, until all are done."""
    row, neuron, step = (events[name].to_numpy() for name in ("row", "neuron", "step"))
    retained = np.zeros((len(block.replicates), sum(block.plan.model.layers)), np.int64)
    past, done = np.zeros(len(events), np.bool_), np.zeros(len(retained), np.bool_)
    rounds = pd.Series(read).groupby(row).cumsum() - read
    for _, own in sorted(rounds.groupby(rounds).indices.items()):
        if done[row[own]].all():
            break
        np.add.at(retained, (row[own], neuron[own]), step[own])
        done |= (now := crossed(value_with(block, retained > 0)))
        past[own] = now[row[own]]
    return past


class _EaseLog(ScheduledBlock):
    """Notes the lane, the tick and the new value, whenever a practice changes an item's ease."""

    memory: TraceMemory

    def notes(self) -> Array:
        self.scores, self.memory.stepwise, (count, items) = {}, True, self.memory.population.shape
        self._known, self._first = np.resize(self.memory.readers.ease, count * items), self.replicates.start * items
        self._notes = [np.array([self._first + np.arange(count * items), np.zeros(count * items), self._known])]
        if self.memory.readers.drifts:
            self.run()
        return np.hstack(self._notes)

    def session(self, practice: Callable[[], None]) -> None:
        practice()
        ease, clock = self.memory.readers.ease[: len(self._known)], self.memory.population.state.clock
        lanes, self._known = np.flatnonzero(ease != self._known), ease.copy()
        self._notes.append(np.array([self._first + lanes, clock[lanes], ease[lanes]]))


def _eases(plan: Plan, schedule: str, replicates: range) -> pd.DataFrame:
    """As events that change no neuron."""
    notes = (_EaseLog(plan, schedule, some).notes() for some in in_blocks(plan, schedule, replicates))
    (lane, tick, ease), (size, items) = np.hstack(list(notes)), plan.model.dynamics.initial.shape
    row, item = np.divmod(lane.astype(np.int64) - replicates.start * items, items)
    return pd.DataFrame({"row": row, "tick": tick.astype(np.int64), "neuron": item * size, "step": 0, "ease": ease})


def _recall(plan: Plan, events: pd.DataFrame, replicates: range) -> Array:
    """That of traces after each event, which changes the chance of its own item alone."""
    assert isinstance(plan.model, TraceModel)
    row, (size, items) = events["row"].to_numpy(), plan.model.dynamics.initial.shape
    drawn = plan.model.dynamics.drawn(replicates)
    read_out = plan.model.traces.read_out({key: values[row, 0] for key, values in drawn.items()})
    by_lane = events.groupby(lanes := row * items + events["neuron"].to_numpy() // size, sort=False)
    retained = by_lane["step"].cumsum().to_numpy()
    lead = margin(read_out, retained) + read_out.spread * by_lane["ease"].ffill().to_numpy()
    with np.errstate(all="ignore"):
        chances = np.where(read_out.softness > 0, expit(lead / read_out.softness), lead > 0)
    chance = pd.Series(chances * (retained >= read_out.minimum))
    return np.asarray((chance - chance.groupby(lanes, sort=False).shift(fill_value=0)).groupby(row).cumsum() / items)
