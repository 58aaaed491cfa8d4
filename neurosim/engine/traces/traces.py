"""Traces: each item is held by neurons of its own, and recalled while enough of them are retained."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurosim.compiled.draws import draw, logistic, normal, stream
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import (
    WIDE,
    WIDTH,
    Array,
    Lanes,
    Place,
    aligned_zeros,
    by_lane,
    convert,
    fetch,
    fetch_wide,
    load,
    prefetch,
    reinterpret,
    splat,
    store,
)
from neurosim.engine.dynamics import Dynamics
from neurosim.engine.model import Level, Memory, Model, Scores
from neurosim.engine.neurons.exact import ExactRetention, without_repeats
from neurosim.engine.neurons.lanes import STRIP, State, age_at, count_retained, draw_wide
from neurosim.engine.traces.initial_state import InitialState
from neurosim.engine.traces.person import MOST_FORM_DAYS, Person, daily_form, graded, person_of, with_form
from neurosim.io.durations import DAY
from neurosim.laws.law import Law
from neurosim.laws.read_out import ReadOut, margin, recall_by_count, recall_chance
from neurosim.laws.schedulers import AGAIN
from neurosim.network.network import Graph
from neurosim.scenario.tables.network_kinds import Traces

_NEURONS_IN_A_BLOCK = 500_000  # with fewer, threads wait on each other between events
_READINGS_IN_AN_EVENT = 2**19
_METRICS = ("recall", "retained", "firings", "practices", "backlog", "seen")
_EXACT = ("recall", "retained")


_THRESHOLD, _SPREAD, _SOFTNESS, _PERSISTENCE, _RENEWAL = range(5)  # the rows of `Readers.numbers`


class Readers(NamedTuple):
    """All that kernels need to read traces, beside their neurons."""

    minimum: int
    numbers: Array  # of the read-out, as `by_lane` lays them out
    has_luck: bool
    drifts: bool
    ease: Array  # z, for each lane; empty without a spread
    ease_key: int
    luck_key: int


@inline
def draw_luck(state: State, readers: Readers, start: int, stop: int, now: Array | int) -> None:
    """Prepare a strip for `answer`, at the ticks that `fetch` takes from `now`."""
    luck, stop = state.scratch[0], stop if readers.has_luck else start
    for lane in range(start, stop, WIDE):
        store(luck, lane - start, reinterpret(draw_wide(state, readers.luck_key, lane, now)[0], np.float32))
        for ahead in range(lane, lane + WIDE, WIDTH):  # so that the neurons arrive while the processor is busy
            for row in range(len(state.life)):
                prefetch(state.life, row * len(state.clock) + ahead)
            prefetch(state.clock, ahead)
            prefetch(readers.ease, ahead)
    for at in range(0, stop - start, WIDE):
        store(luck, at, logistic(reinterpret(fetch_wide(luck, at), np.uint32)))


@inline
def margin_at(person: Person | None, state: State, readers: Readers, lane: Place, now: Lanes) -> tuple[Lanes, Lanes]:
    """By how much a trace clears its threshold, before its luck; and the neurons retained."""
    retained = count_retained(state, lane, age_at(now, load(state.clock, lane)))
    lead = convert(retained, np.float32) - fetch(readers.numbers[_THRESHOLD], lane)
    if len(readers.ease):
        lead += fetch(readers.numbers[_SPREAD], lane) * load(readers.ease, lane)
    return with_form(person, state, lane, now, lead), retained


@inline
def is_recalled(readers: Readers, lane: Place, lead: Lanes, luck: Lanes) -> Lanes:
    """Given that the minimum of neurons is retained."""
    return (lead + fetch(readers.numbers[_SOFTNESS], lane) * luck if readers.has_luck else lead) > 0


@inline
def answer(person: Person | None, state: State, readers: Readers, lane: int, now: Lanes) -> tuple[Lanes, Lanes]:
    """The grade of a test, from 1 for a fail to 4, and the neurons retained."""
    lead, retained = margin_at(person, state, readers, lane, now)
    passed = (retained >= readers.minimum) & is_recalled(readers, lane, lead, load(state.scratch, lane & (STRIP - 1)))
    return graded(person, state, readers.ease, lane, lead, passed), retained


@inline
def answer_seconds(prices: Array, sessions: Lanes, grade: Lanes) -> Lanes:
    """`prices` are the seconds of a first view, a fail and a pass."""
    return np.where(sessions == 0, prices[0], np.where(grade == AGAIN, prices[1], 0.0 * grade + prices[2]))


@inline
def drift_lanes(state: State, readers: Readers, lane: int, due: Lanes, first: bool) -> None:
    """z ← ρz + √(1−ρ²)·ε, in the lanes that have just been practised. The `first` z is ε itself."""
    words = draw(readers.ease_key, load(state.replicate, lane), load(state.unit, lane), load(state.sessions, lane))
    old, new = load(readers.ease, lane), normal(words)
    if not first:
        new = fetch(readers.numbers[_PERSISTENCE], lane) * old + fetch(readers.numbers[_RENEWAL], lane) * new
    store(readers.ease, lane, np.where(due, new, old))


@kernel
def _drift(state: State, readers: Readers, fired: Array, first: bool) -> None:
    for lane in range(0, len(state.clock), WIDTH):
        drift_lanes(state, readers, lane, fetch(fired, lane) > 0, first)


@kernel
def _read(
    person: Person | None, state: State, readers: Readers, probes: Array, retained: Array, recalled: Array
) -> None:
    """Fill [probe, lane] arrays. `retained` may be empty."""
    for start in range(0, len(state.clock), STRIP):
        stop = np.minimum(start + STRIP, len(state.clock))
        for probe in range(len(probes)):
            now, row = probes[probe], probe * len(state.clock)
            draw_luck(state, readers, start, stop, now)
            for lane in range(start, stop, WIDTH):
                grade, count = answer(person, state, readers, lane, splat(now))
                store(recalled, row + lane, convert(grade > AGAIN, np.int32))
                if retained.size:
                    store(retained, row + lane, count)


@kernel
def _grade_each(person: Person | None, state: State, readers: Readers, ticks: Array, grades: Array) -> None:
    """Test each lane at a tick of its own."""
    for start in range(0, len(grades), STRIP):
        stop = np.minimum(start + STRIP, len(grades))
        draw_luck(state, readers, start, stop, ticks)
        for lane in range(start, stop, WIDTH):
            store(grades, lane, answer(person, state, readers, lane, load(ticks, lane))[0])


@kernel
def _average(values: Array, items: int, divisor: int, out: Array) -> None:
    """Add up [probe, lane] into [replicate, probe, group], where a group is so many items in a row, and divide."""
    replicates, probes, groups = out.shape
    for probe in range(probes):
        row = values[probe % len(values)]
        for replicate in range(replicates):
            for group in range(groups):
                first, total = (replicate * groups + group) * items, 0
                for lane in range(np.uintp(first), np.uintp(first + items)):
                    total += row[lane]
                out[replicate, probe, group] = total / divisor


class TraceModel(Model):
    starts_blank = independent_items = True
    default_metrics = ("recall", "retained")

    def __init__(self, traces: Traces, dynamics: Dynamics, timed: bool = False) -> None:
        self.traces, self.dynamics = traces, dynamics
        self.timed = timed and not dynamics.scales
        """Whether time is kept, for `minutes`."""
        self.prices = np.array([traces.new_seconds, traces.fail_seconds, traces.pass_seconds] * self.timed, np.float64)
        self.items = traces.named_items()
        self.layers = (len(self.items) * traces.neurons,)
        self.metrics = dict.fromkeys(("all", "layer", "item"), (*_METRICS, *["minutes"] * self.timed))
        self.block_size = max(
            min(_NEURONS_IN_A_BLOCK // self.layers[0], 512 if traces.form else 4096), 32 // len(self.items), 1
        )
        self.read_out = traces.read_out()
        self.has_outcomes = not dynamics.scales
        self.is_random = self.has_outcomes or bool(dynamics.draws)
        self.initial_state = InitialState(traces, dynamics) if traces.history else None
        if self.initial_state:
            self.items_with_history = self.initial_state.items
            self.dynamics = replace(dynamics, law=self.initial_state.law)

    @cached_property
    def recall_by_count(self) -> Array:  # type: ignore[override]
        return recall_by_count(self.read_out, self.traces.neurons, self.traces.form)

    def start(self, replicates: range) -> Memory:
        return (TraceMemory if self.has_outcomes else ScaledTraces)(self, replicates)

    def graph(self) -> Graph:
        graph, size = self.traces.graph(), self.traces.neurons
        for position, data in enumerate(graph.nodes.values()):
            data |= {"layer": 1, "neurons": range(position * size, (position + 1) * size)}
        return graph

    def firing_pattern(self, items: Array) -> Array:
        return items

    def independent_parts(self, level: Level, metric: str) -> int:
        together = level == "item" or (metric == "recall" and self.traces.form)
        return (1 if together else len(self.items)) * (self.traces.neurons if metric == "retained" else 1)

    def why_not(self, metric: str) -> str:
        return "this mode has no passes and fails to time." if metric == "minutes" else "traces have no outputs."


class TraceMemory(Memory):
    model: TraceModel

    def __init__(self, model: TraceModel, replicates: range) -> None:
        self.model, seed = model, model.dynamics.seed
        self.population = population = model.dynamics.population(replicates, intact=False)
        self.read_out = minimum, _, spread, softness, rho = model.traces.read_out(population.drawn)
        ease = aligned_zeros((population.lanes if np.any(spread) else 0,), np.float32)
        rows = [-margin(self.read_out, 0), spread, softness, rho, np.sqrt(1 - rho * rho)]
        numbers, drifts = by_lane(rows, population.shape, np.float32), bool(len(ease) and np.any(rho < 1))
        keys = stream(seed, "ease"), stream(seed, "luck")
        self.readers = Readers(minimum, numbers, bool(np.any(softness)), drifts, ease, *keys)
        self.overdue: Callable[[int], Array] = lambda _: np.zeros(population.lanes, np.bool_)
        self.read_ahead: Callable[[Array, Scores], None] | None = None
        """In place of `read`, if a course has read the probes while it held its reviews."""
        self.seconds = np.zeros(0)
        """The time spent on each lane since time 0, if the model is `timed`."""
        self._person = person_of(model.traces, seed, replicates) if model.traces.is_personal else None
        if len(ease):
            _drift(population.state, self.readers, population.spread(1, np.int32), True)
        if model.initial_state:
            model.initial_state.restore(population, ease, self.practise)
        if model.timed:
            self.seconds = np.zeros(population.lanes)

    def person(self, until: int) -> Person | None:
        """With its form up to that tick."""
        traces, population, days = self.model.traces, self.population, min(until // DAY + 1, MOST_FORM_DAYS)
        if self._person and traces.form and self._person.form.shape[1] < max(days, 2):
            start, days = population.drawn.get("network.form_now", traces.form_now), 1 << ((days - 1) | 63).bit_length()
            form = daily_form(traces.form, start, self.model.dynamics.seed, population.replicates, days)
            self._person = self._person._replace(form=form)
        return self._person

    def window(self) -> int:
        lanes = 1 if self.read_ahead else self.population.lanes
        return 1 if self.population.independent else max(1, _READINGS_IN_AN_EVENT // lanes)

    def practise(self, now: Array | int, items: Array, practice: int, law: Law | None = None) -> None:
        fired = 1 if np.count_nonzero(items) == items.size else items
        if self.log is not None or len(self.seconds):
            self._note(now, items)
        self.population.practise(now, fired, practice, law)
        if self.exact:
            self.exact.practise(now, fired, practice)
        if self.readers.drifts:
            _drift(self.population.state, self.readers, self.population.spread(fired, np.int32), False)

    def _note(self, now: Array | int, items: Array) -> None:
        population = self.population
        grades, ticks = np.empty(population.lanes, np.int32), population.spread(np.atleast_1d(now), np.int64)
        population.observe(now)
        _grade_each(self.person(int(np.max(now))), population.state, self.readers, ticks, grades)
        practised = population.spread(items, np.bool_)
        if len(self.seconds):
            self.seconds += practised * answer_seconds(self.model.prices, population.state.sessions, grades)
        if self.log is not None:
            self.log.append((np.flatnonzero(practised), ticks[practised], grades[practised]))

    def _test(self, probes: Array, wanted: set[str]) -> dict[str, Array]:
        """As [probe, lane]."""
        population, readers = self.population, self.readers
        recalled = np.empty((len(probes), population.lanes), np.int32)
        retained = np.empty_like(recalled) if "retained" in wanted else recalled[:0]
        population.observe(int(probes[0]))
        person = self.person(int(probes[-1])) if self.model.traces.form else None
        readers = readers if "recall" in wanted else readers._replace(has_luck=False)
        _read(person and person._replace(draws=False), population.state, readers, probes, retained, recalled)
        return {"retained": retained, "recall": recalled}

    def read(self, probes: Array, scores: Scores) -> None:
        if self.read_ahead:
            self.read_ahead(probes, scores)
            return
        state, wanted = self.population.state, {metric for _, metric in scores}
        counts = self._test(probes, wanted) if wanted & {"retained", "recall"} else {}
        counts["practices"] = state.sessions[None]
        if "firings" in wanted:
            counts["firings"] = state.firings.sum(0, keepdims=True)
        if self.model.initial_state:  # costs count from time 0, without the practice that ended the history
            earlier = self.population.spread(self.model.initial_state.items, np.int32)
            counts |= {cost: counts[cost] - earlier for cost in ("practices", "firings") if cost in counts}
        if "seen" in wanted:
            counts["seen"] = np.minimum(state.sessions[None], 1)
        if "backlog" in wanted:
            counts["backlog"] = np.array([self.overdue(now) for now in probes.tolist()], np.int32)
        for (_, metric), out in scores.items():
            if metric == "minutes":
                out[...] = self.population.unpadded(self.seconds).reshape(len(out), 1, out.shape[2], -1).sum(3) / 60
                continue
            items, rows = len(self.model.items) // out.shape[2], {"retained": state.life, "firings": state.firings}
            _average(counts[metric], items, 1 if metric == "backlog" else items * len(rows.get(metric, [0])), out)


class ScaledTraces(TraceMemory):
    """The deterministic mode: `retained` is the mean of the exact p(t), and `recall` its exact chance."""

    def __init__(self, model: TraceModel, replicates: range) -> None:
        super().__init__(model, replicates)
        population = self.population
        initial = without_repeats(population.initial, axes=(0, 2))  # [row, replicate, item]
        self.exact = ExactRetention(
            population.law, initial + np.zeros((len(replicates), 1)) if population.drawn else initial, intact=False
        )
        self.by_count = model.recall_by_count
        if any(map(np.ndim, self.read_out)):
            each, traces = np.broadcast(*self.read_out), model.traces
            self.by_count = np.array([recall_by_count(ReadOut(*own), traces.neurons, traces.form) for own in each])[
                :, None, None
            ]

    def window(self) -> int:
        assert self.exact
        return self.exact.times_at_once()

    def read(self, probes: Array, scores: Scores) -> None:
        assert self.exact
        # Each replicate's values lie together, so that their sums round as they would in a block of one.
        by_replicate = np.ascontiguousarray(np.moveaxis(self.exact.at(probes[:, None, None, None]), 2, 0))
        retention = np.moveaxis(by_replicate, 2, 0)  # [row, replicate, probe, item]
        for (level, metric), out in scores.items():
            if metric in _EXACT:
                found = recall_chance(self.by_count, retention) if metric == "recall" else retention.mean(0)
                out[...] = found if level == "item" else found.mean(2, keepdims=True)
        if counts := {key: out for key, out in scores.items() if key[1] not in _EXACT}:
            super().read(probes, counts)
