"""Event logs in bulk: what `replay` gives for one replicate, for many at the speed of the kernels.

No agent wakes at a loss here. A recorder keeps its own copy of every life. When a session replaces one, or the run
ends, it works out whether that life had run out, and when.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import Array
from neurosim.engine.neurons.lanes import State, age_at_loss, is_retained
from neurosim.engine.plan import Plan
from neurosim.engine.simulate import ScheduledBlock, in_blocks
from neurosim.io.durations import TICKS

EVENTS = ("learned", "reinforced", "lost")
_LEARNED, _REINFORCED, _LOST = range(3)
_ENTRY = np.dtype(
    [("tick", np.int64), ("slot", np.int64), ("firings", np.int32), ("stability", np.float32), ("event", np.int8)],
    align=True,
)


class _Known(NamedTuple):
    """Each neuron as of its last event."""

    sessions: Array
    clock: Array
    firings: Array
    stability: Array
    life: Array


@inline
def _enter(entries: Array, count: int, event: int, tick: int, known: _Known, row: int, lane: int) -> int:
    entry = entries[count]
    entry.tick, entry.slot, entry.event = tick, lane * len(known.life) + row, event
    entry.firings, entry.stability = known.firings[row, lane], known.stability[row, lane]
    return count + 1


@kernel
def _note(state: State, known: _Known, lanes: int, end: int, entries: Array) -> int:
    """Enter the events of the lanes practised since the last call; or, if `end` is a tick, the losses up to it."""
    count = 0
    for lane in range(lanes):
        if end < 0 and state.sessions[lane] == known.sessions[lane]:
            continue
        now = state.clock[lane] if end < 0 else end
        for row in range(len(known.life)):
            life = known.life[row, lane]
            retained = is_retained(life, np.float32(now - known.clock[lane]))
            if life > 0 and not retained:
                count = _enter(entries, count, _LOST, known.clock[lane] + age_at_loss(life), known, row, lane)
            known.life[row, lane], known.stability[row, lane] = state.life[row, lane], state.stability[row, lane]
            known.firings[row, lane] = state.firings[row % len(state.firings), lane]
            if end < 0 and state.life[row, lane] > 0:
                count = _enter(entries, count, _REINFORCED if retained else _LEARNED, max(now, 0), known, row, lane)
        known.sessions[lane], known.clock[lane] = state.sessions[lane], now
    return count


@kernel
def _sort_by_slot(entries: Array, starts: Array, out: Array) -> None:
    """A counting sort, which keeps each neuron's events in their order."""
    for entry in entries:
        starts[entry.slot + 1] += 1
    for slot in range(1, len(starts)):
        starts[slot] += starts[slot - 1]
    for entry in entries:
        out[starts[entry.slot]] = entry
        starts[entry.slot] += 1


class _RecordedBlock(ScheduledBlock):
    def __init__(self, plan: Plan, schedule: str, replicates: range) -> None:
        super().__init__(plan, schedule, replicates)
        self.scores = {}  # the probes only mark the end
        self.memory.stepwise = True
        state = self.memory.population.state
        self._lanes = self.memory.population.shape[0] * self.memory.population.shape[1]
        firings = np.zeros(state.life.shape, np.int32)
        self._known = _Known(*map(np.zeros_like, (state.sessions, state.clock, firings, state.stability, state.life)))
        self._room = np.empty(2 * state.life.size, _ENTRY)
        self._entries: list[Array] = []
        self._note(-1)

    def session(self, practice: Callable[[], None]) -> None:
        practice()
        self._note(-1)

    def _note(self, end: int) -> None:
        count = _note(self.memory.population.state, self._known, self._lanes, end, self._room)
        self._entries.append(self._room[:count].copy())

    def entries(self, cancelled: Callable[[], bool]) -> Array:
        self.run(cancelled)
        self._note(int(self.plan.probes[-1]))
        found = np.concatenate([entries.view(np.uint8) for entries in self._entries]).view(_ENTRY)
        ordered = np.empty_like(found)
        _sort_by_slot(found, np.zeros(self.memory.population.state.life.size + 1, np.int64), ordered)
        return ordered


def record(plan: Plan, schedule: str, replicates: range, cancelled: Callable[[], bool] = bool) -> pa.Table:
    """The columns of `replay` after a `replicate` column, in the order of replicate, neuron and time."""
    graph, count = plan.model.graph(), sum(plan.model.layers)
    vertices = np.empty(count, np.int32)
    for position, data in enumerate(graph.nodes.values()):
        vertices[data["neurons"]] = position
    layers = np.array([data["layer"] for data in graph.nodes.values()])[vertices]
    names = pa.array(list(graph) if all(type(name) is int for name in graph) else list(map(str, graph)))
    tables = []
    for block in in_blocks(plan, schedule, replicates):
        entries = _RecordedBlock(plan, schedule, block).entries(cancelled)
        replicate, neuron = np.divmod(entries["slot"], count)
        vertex = pa.DictionaryArray.from_arrays(vertices[neuron], names)
        columns = {
            "replicate": replicate + block.start,
            "time": entries["tick"] / TICKS[plan.unit],
            "event": pa.DictionaryArray.from_arrays(entries["event"].copy(), EVENTS),
            "neuron": neuron,
            "layer": layers[neuron],
            "item" if plan.model.starts_blank else "vertex": vertex
            if names.type == pa.string()
            else vertex.dictionary_decode(),
            "firings": entries["firings"].astype(np.int64),
            "stability": entries["stability"].astype(np.float64) / TICKS[plan.unit],
        }
        tables.append(pa.table(columns))
    return pa.concat_tables(tables)
