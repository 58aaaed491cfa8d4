"""Traces: each item is held by neurons of its own, and recalled while enough of them are retained."""

import math
from typing import NamedTuple

import numpy as np

from neurosim.compiled.draws import draw, logistic, normal, stream
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import WIDTH, Array, Lanes, aligned_zeros, convert, load, padded, splat, store
from neurosim.description.network import Graph
from neurosim.description.network_kinds import Traces
from neurosim.engine.lanes import State, age_at, fetch, is_retained
from neurosim.engine.memory import Dynamics, Level, Memory, Model, Scores

_NEURONS_IN_A_BLOCK = 2**18
_READINGS_IN_AN_EVENT = 2**19
_METRICS = ("recall", "retained", "firings", "practices")


class ReadOut(NamedTuple):
    """How retained neurons make recall."""

    minimum: int
    threshold: float
    spread: float
    softness: float
    persistence: float  # ρ = 1 − drift
    ease_key: int
    luck_key: int


@inline
def margin(read_out: ReadOut, retained: Lanes) -> Lanes:
    """By how much an item of average ease and luck clears the threshold."""
    return retained - (read_out.threshold - 0.5)


@inline
def count_retained(state: State, lane: int, now: Lanes) -> Lanes:
    age, count = age_at(now, load(state.clock, lane)), splat(np.int32(0))
    for row in range(len(state.life)):
        count = np.where(is_retained(load(state.life, row * len(state.clock) + lane), age), count + 1, count)
    return count


@inline
def is_recalled(state: State, ease: Array, read_out: ReadOut, lane: int, now: Lanes, retained: Lanes) -> Lanes:
    strength = margin(read_out, convert(retained, np.float32))
    if read_out.spread:
        strength += read_out.spread * load(ease, lane)
    if read_out.softness:
        words = draw(read_out.luck_key, load(state.replicate, lane), load(state.unit, lane), now)
        strength += read_out.softness * logistic(words[0])
    return (retained >= read_out.minimum) & (strength > 0)


@inline
def drift_lanes(state: State, ease: Array, read_out: ReadOut, lane: int, due: Lanes) -> None:
    """z ← ρz + √(1−ρ²)·ε, in the lanes that have just been practised."""
    rho, old = read_out.persistence, load(ease, lane)
    step = normal(
        draw(read_out.ease_key, load(state.replicate, lane), load(state.unit, lane), load(state.sessions, lane))
    )
    store(ease, lane, np.where(due, rho * old + math.sqrt(1 - rho * rho) * step, old))


@kernel
def _drift(state: State, ease: Array, read_out: ReadOut, fired: Array) -> None:
    for lane in range(0, len(state.clock), WIDTH):
        drift_lanes(state, ease, read_out, lane, fetch(fired, lane) > 0)


@kernel
def _read(state: State, ease: Array, read_out: ReadOut, probes: Array, retained: Array, recalled: Array) -> None:
    """Fill [probe, lane] arrays, unless they are empty."""
    for lane in range(0, len(state.clock), WIDTH):
        for probe in range(len(probes)):
            now, at = splat(probes[probe]), probe * len(state.clock) + lane
            count = count_retained(state, lane, now)
            if retained.size:
                store(retained, at, count)
            if recalled.size:
                store(recalled, at, convert(is_recalled(state, ease, read_out, lane, now, count), np.int32))


@kernel
def _average(values: Array, items: int, divisor: int, out: Array) -> None:
    """From [probe, lane] to [replicate, probe, group], where a group is so many items in a row."""
    replicates, probes, groups = out.shape
    for probe in range(probes):
        row = values[probe % len(values)]
        for replicate in range(replicates):
            for group in range(groups):
                first, total = (replicate * groups + group) * items, 0
                for lane in range(np.uintp(first), np.uintp(first + items)):
                    total += row[lane]
                out[replicate, probe, group] = total / (items * divisor)


class TraceModel(Model):
    starts_blank = True
    default_metrics = ("recall", "retained")

    def __init__(self, traces: Traces, dynamics: Dynamics) -> None:
        self.traces, self.dynamics = traces, dynamics
        self.items = traces.named_items()
        self.layers = (len(self.items) * traces.neurons,)
        self.metrics = {"all": _METRICS, "layer": _METRICS, "item": _METRICS}
        self.block_size = max(min(_NEURONS_IN_A_BLOCK // self.layers[0], 4096), padded(1) // len(self.items), 1)
        self.read_out = ReadOut(
            traces.minimum, traces.threshold, traces.spread, traces.softness, 1 - traces.drift,
            stream(dynamics.seed, "ease"), stream(dynamics.seed, "luck"),
        )  # fmt: skip

    def start(self, replicates: range) -> Memory:
        return TraceMemory(self, replicates)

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
    def __init__(self, model: TraceModel, replicates: range) -> None:
        self.model, self.read_out = model, model.read_out
        self.population = population = model.dynamics.population(replicates, intact=False)
        self.window = 1 if population.independent else max(1, _READINGS_IN_AN_EVENT // population.lanes)
        self.ease = aligned_zeros((population.lanes if self.read_out.spread else 0,), np.float32)
        if self.read_out.spread:
            _drift(population.state, self.ease, self.read_out._replace(persistence=0.0), population.spread(1, np.int32))

    def practise(self, now: Array | int, items: Array) -> None:
        fired = 1 if items.all() else items
        self.population.practise(now, fired)
        if self.read_out.persistence < 1:
            _drift(self.population.state, self.ease, self.read_out, self.population.spread(fired, np.int32))

    def read(self, probes: Array, scores: Scores) -> None:
        state, wanted = self.population.state, {metric for _, metric in scores}
        counts = {
            metric: np.empty((len(probes) if metric in wanted else 0, self.population.lanes), np.int32)
            for metric in ("retained", "recall")
        }
        self.population.observe(int(probes[0]))
        _read(state, self.ease, self.read_out, probes, counts["retained"], counts["recall"])
        counts["practices"] = state.sessions[None]
        if "firings" in wanted:
            counts["firings"] = state.firings.sum(0, keepdims=True)
        for (_, metric), out in scores.items():
            divisor = {"retained": len(state.life), "firings": len(state.firings)}.get(metric, 1)
            _average(counts[metric], len(self.model.items) // out.shape[2], divisor, out)
