"""Traces: each item is held by neurons of its own, and recalled while enough of them are retained."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurosim.compiled.draws import draw, logistic, normal, stream
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import WIDTH, Array, Lanes, aligned_zeros, by_lane, convert, fetch, load, splat, store
from neurosim.engine.dynamics import Dynamics
from neurosim.engine.model import Level, Memory, Model, Scores
from neurosim.engine.neurons.exact import ExactRetention, without_repeats
from neurosim.engine.neurons.lanes import State, age_at, is_retained
from neurosim.engine.traces.initial_state import InitialState
from neurosim.laws.law import Law
from neurosim.laws.read_out import ReadOut, margin, recall_by_count, recall_chance
from neurosim.network.network import Graph
from neurosim.scenario.tables.network_kinds import Traces

_NEURONS_IN_A_BLOCK = 500_000  # with fewer, threads wait on each other between events
_READINGS_IN_AN_EVENT = 2**19
_METRICS = ("recall", "retained", "firings", "practices", "backlog")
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
def count_retained(state: State, lane: int, now: Lanes) -> Lanes:
    age, count = age_at(now, load(state.clock, lane)), splat(np.int32(0))
    for row in range(len(state.life)):
        count = np.where(is_retained(load(state.life, row * len(state.clock) + lane), age), count + 1, count)
    return count


@inline
def is_recalled(state: State, readers: Readers, lane: int, now: Lanes, retained: Lanes) -> Lanes:
    strength = convert(retained, np.float32) - fetch(readers.numbers[_THRESHOLD], lane)
    if len(readers.ease):
        strength += fetch(readers.numbers[_SPREAD], lane) * load(readers.ease, lane)
    if readers.has_luck:
        words = draw(readers.luck_key, load(state.replicate, lane), load(state.unit, lane), now)
        strength += fetch(readers.numbers[_SOFTNESS], lane) * logistic(words[0])
    return (retained >= readers.minimum) & (strength > 0)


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
def _read(state: State, readers: Readers, probes: Array, retained: Array, recalled: Array) -> None:
    """Fill [probe, lane] arrays, unless they are empty."""
    for lane in range(0, len(state.clock), WIDTH):
        for probe in range(len(probes)):
            now, at = splat(probes[probe]), probe * len(state.clock) + lane
            count = count_retained(state, lane, now)
            if retained.size:
                store(retained, at, count)
            if recalled.size:
                store(recalled, at, convert(is_recalled(state, readers, lane, now, count), np.int32))


@kernel
def _read_each(state: State, readers: Readers, ticks: Array, recalled: Array) -> None:
    """Read each lane at a tick of its own."""
    for lane in range(0, len(state.clock), WIDTH):
        now = load(ticks, lane)
        store(
            recalled, lane, convert(is_recalled(state, readers, lane, now, count_retained(state, lane, now)), np.int32)
        )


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

    def __init__(self, traces: Traces, dynamics: Dynamics) -> None:
        self.traces, self.dynamics = traces, dynamics
        self.items = traces.named_items()
        self.layers = (len(self.items) * traces.neurons,)
        self.metrics = {"all": _METRICS, "layer": _METRICS, "item": _METRICS}
        self.block_size = max(min(_NEURONS_IN_A_BLOCK // self.layers[0], 4096), 32 // len(self.items), 1)
        self.read_out = traces.read_out()
        self.has_outcomes = not dynamics.scales
        self.is_random = self.has_outcomes or bool(dynamics.draws)
        self.initial_state = InitialState(traces, dynamics) if traces.history else None
        if self.initial_state:
            self.items_with_history = self.initial_state.items
            self.dynamics = replace(dynamics, law=self.initial_state.law)

    @cached_property
    def recall_by_count(self) -> Array:  # type: ignore[override]
        return recall_by_count(self.read_out, self.traces.neurons)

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
        return (1 if level == "item" else len(self.items)) * (self.traces.neurons if metric == "retained" else 1)

    def why_not(self, metric: str) -> str:
        return "traces have no outputs."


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
        if len(ease):
            _drift(population.state, self.readers, population.spread(1, np.int32), True)
        if model.initial_state:
            model.initial_state.restore(population, ease, self.practise)

    def window(self) -> int:
        return 1 if self.population.independent else max(1, _READINGS_IN_AN_EVENT // self.population.lanes)

    def practise(self, now: Array | int, items: Array, practice: int, law: Law | None = None) -> None:
        fired = 1 if items.all() else items
        if self.log is not None:
            self._note(now, items, self.log)
        self.population.practise(now, fired, practice, law)
        if self.exact:
            self.exact.practise(now, fired, practice)
        if self.readers.drifts:
            _drift(self.population.state, self.readers, self.population.spread(fired, np.int32), False)

    def _note(self, now: Array | int, items: Array, log: list[tuple[Array, Array, Array]]) -> None:
        population = self.population
        recalled, ticks = np.empty(population.lanes, np.int32), population.spread(np.atleast_1d(now), np.int64)
        population.observe(now)
        _read_each(population.state, self.readers, ticks, recalled)
        practised = np.flatnonzero(population.spread(items, np.bool_))
        log.append((practised, ticks[practised], recalled[practised] > 0))

    def read(self, probes: Array, scores: Scores) -> None:
        state, wanted = self.population.state, {metric for _, metric in scores}
        counts = {
            metric: np.empty((len(probes) if metric in wanted else 0, self.population.lanes), np.int32)
            for metric in ("retained", "recall")
        }
        self.population.observe(int(probes[0]))
        _read(state, self.readers, probes, counts["retained"], counts["recall"])
        counts["practices"] = state.sessions[None]
        if "firings" in wanted:
            counts["firings"] = state.firings.sum(0, keepdims=True)
        if self.model.initial_state:  # costs count from time 0, without the practice that ended the history
            earlier = self.population.spread(self.model.initial_state.items, np.int32)
            counts |= {cost: counts[cost] - earlier for cost in ("practices", "firings") if cost in counts}
        if "backlog" in wanted:
            counts["backlog"] = np.array([self.overdue(now) for now in probes.tolist()], np.int32)
        for (_, metric), out in scores.items():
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
            each = np.broadcast(*self.read_out)
            self.by_count = np.array([recall_by_count(ReadOut(*own), model.traces.neurons) for own in each])[
                :, None, None
            ]

    def window(self) -> int:
        assert self.exact
        return self.exact.times_at_once()

    def read(self, probes: Array, scores: Scores) -> None:
        assert self.exact
        retention = self.exact.at(probes[:, None, None, None]).transpose(1, 2, 0, 3)  # [row, replicate, probe, item]
        for (level, metric), out in scores.items():
            if metric in _EXACT:
                found = recall_chance(self.by_count, retention) if metric == "recall" else retention.mean(0)
                out[...] = found if level == "item" else found.mean(2, keepdims=True)
        if counts := {key: out for key, out in scores.items() if key[1] not in _EXACT}:
            super().read(probes, counts)
