"""Event logs, at the speed of the kernels.

No agent wakes at a loss here. A recorder keeps its own copy of every life. When a session or a lesion replaces one, or
the log ends, it works out whether that life had run out, and when.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import Array
from neurosim.engine.live.whole_log import remembered
from neurosim.engine.neurons.lanes import State, age_at_loss, is_retained
from neurosim.engine.plan import Plan
from neurosim.engine.simulate import ScheduledBlock, in_blocks
from neurosim.io.durations import TICKS

EVENTS = ("learned", "reinforced", "lost")
_LEARNED, _REINFORCED, _LOST = range(3)
STEPS = np.array([1, 0, -1], np.int32)
"""What each event adds to the neurons retained."""
CAUSES = ("forgetting", "lesion", "contagion")
_FORGETTING, _LESION, _CONTAGION, _NO_CAUSE = 0, 1, 2, -1
_SESSION, _ANY_CHANGE, _END = range(3)  # what a note follows
_ENTRY = np.dtype(
    [("tick", "i8"), ("slot", "i8"), ("firings", "i4"), ("stability", "f4"), ("event", "i1"), ("cause", "i1")],
    align=True,
)


class _Known(NamedTuple):
    """Each neuron as of its last change."""

    sessions: Array
    clock: Array
    firings: Array
    stability: Array
    life: Array
    cause: Array  # of the end of that life


@inline
def _enter(entries: Array, count: int, event: int, cause: int, tick: int, known: _Known, row: int, lane: int) -> int:
    entry = entries[count]
    entry.tick, entry.slot, entry.event, entry.cause = tick, lane * len(known.life) + row, event, cause
    entry.firings, entry.stability = known.firings[row, lane], known.stability[row, lane]
    return count + 1


@kernel
def _note(state: State, own_life: Array, known: _Known, lanes: int, after: int, tick: int, entries: Array) -> int:
    """Enter the events that the changes since the last call have settled; or at the end, the losses up to `tick`."""
    count = 0
    for lane in range(lanes):
        practised = state.sessions[lane] != known.sessions[lane]
        if after == _SESSION and not practised:
            continue
        now = state.clock[lane] if practised else tick
        for row in range(len(known.life)):
            old, new = known.life[row, lane], state.life[row, lane]
            retained = old > 0 and is_retained(old, np.float32(now - known.clock[lane]))
            if old > 0 and not retained and (practised or new <= 0 or after == _END):
                end = known.clock[lane] + age_at_loss(old)
                count = _enter(entries, count, _LOST, known.cause[row, lane], end, known, row, lane)
            elif retained and new <= 0:
                count = _enter(entries, count, _LOST, _LESION, now, known, row, lane)
            known.life[row, lane], known.stability[row, lane] = new, state.stability[row, lane]
            known.cause[row, lane] = _CONTAGION if new < own_life[row, lane] else _FORGETTING
            known.firings[row, lane] = state.firings[row % len(state.firings), lane]
            if practised and new > 0:
                event = _REINFORCED if retained else _LEARNED
                count = _enter(entries, count, event, _NO_CAUSE, max(now, 0), known, row, lane)
        known.sessions[lane], known.clock[lane] = state.sessions[lane], state.clock[lane]
    return count


class RecordedBlock(ScheduledBlock):
    """A block that keeps an event log, if its losses last."""

    def __init__(self, plan: Plan, schedule: str, replicates: range) -> None:
        super().__init__(plan, schedule, replicates)
        self._entries: list[Array] = []
        if plan.model.dynamics.losses_last and plan.model.layers:
            self.memory.stepwise = True
            state = self.memory.population.state
            by_neuron = (np.zeros(state.life.shape, dtype) for dtype in (np.int32, np.float32, np.float32, np.int8))
            self._known = _Known(np.zeros_like(state.sessions), np.zeros_like(state.clock), *by_neuron)
            self._room = np.empty(2 * state.life.size, _ENTRY)
            self._entries.append(self._noted(_SESSION, 0))

    def changed(self, by_practice: bool) -> None:
        if self._entries:  # contagion also changes the lives of neurons that were not practised
            after = _SESSION if by_practice and not self.plan.model.links else _ANY_CHANGE
            self._entries.append(self._noted(after, self.clock.tick))

    def _noted(self, after: int, tick: int) -> Array:
        population = self.memory.population
        lanes = population.shape[0] * population.shape[1]
        return self._room[: _note(population.state, self.own_life, self._known, lanes, after, tick, self._room)].copy()

    def entries(self, until: int) -> Array:
        """Each neuron's are in their order. The block may go on afterwards."""
        return _joined([*self._entries, self._noted(_END, until)])


def _joined(parts: list[Array]) -> Array:
    """As bytes, since NumPy copies records field by field."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.view(np.uint8) for part in parts]).view(_ENTRY)


class SteppedBlock(RecordedBlock):
    """One replicate, in which no session runs ahead of the clock, so that its log has the order of its events."""

    def __init__(self, plan: Plan, schedule: str, replicate: int) -> None:
        super().__init__(plan, schedule, range(replicate, replicate + 1))

    def horizon(self) -> int:
        return self.clock.tick

    def log(self, until: int) -> pd.DataFrame:
        model, entries = self.plan.model, self.entries(until)
        # Lives that run out come first at their instant. They were entered only when the next change came.
        ran_out = (entries["event"] == _LOST) & (entries["cause"] != _LESION)
        places = np.where(ran_out, entries["slot"] - sum(model.layers), np.arange(len(entries)))
        entries = entries.take(np.lexsort((places, entries["tick"])))
        log = pd.DataFrame(_columns(self.plan, entries, entries["slot"], _as_series))
        log.attrs["until"] = until / TICKS[self.plan.unit]
        return remembered(log)


def _columns(plan: Plan, entries: Array, neuron: Array, named: Callable[[Sequence[Any], Array], Any]) -> dict[str, Any]:
    names, vertices, layers = plan.model.places
    return {
        "time": entries["tick"] / TICKS[plan.unit],
        "event": named(EVENTS, entries["event"].copy()),
        "neuron": neuron,
        "layer": layers[neuron],
        "item" if plan.model.starts_blank else "vertex": named(names, vertices[neuron]),
        "firings": entries["firings"].astype(np.int64),
        "stability": entries["stability"].astype(np.float64) / TICKS[plan.unit],
        "cause": named(CAUSES, entries["cause"].copy()),
    }


def _as_series(names: Sequence[Any], codes: Array) -> Any:
    return pd.Series(names, dtype=object).infer_objects().array.take(codes, allow_fill=True)


def _as_arrow(names: Sequence[Any], codes: Array) -> Any:
    if all(type(name) is int for name in names):
        return np.array(names)[codes]
    return pa.DictionaryArray.from_arrays(codes, list(map(str, names)), mask=codes < 0)


def entries_of(plan: Plan, schedule: str, replicates: range, cancelled: Callable[[], bool] = bool) -> Array:
    """The events up to the last probe. Slots count the neurons of one replicate after another."""
    parts = []
    for some in in_blocks(plan, schedule, replicates):
        block = RecordedBlock(plan, schedule, some)
        block.scores = {}  # the probes only mark the end
        block.run(cancelled)
        parts.append(block.entries(int(plan.probes[-1])))
        parts[-1]["slot"] += (some.start - replicates.start) * sum(plan.model.layers)
    return _joined(parts)


def record(plan: Plan, schedule: str, replicates: range, cancelled: Callable[[], bool] = bool) -> pa.Table:
    """The columns of `replay` after a `replicate` column, in the order of replicate, neuron and time."""
    entries = entries_of(plan, schedule, replicates, cancelled)
    entries = entries.take(np.argsort(entries["slot"], kind="stable"))
    replicate, neuron = np.divmod(entries["slot"], sum(plan.model.layers))
    return pa.table({"replicate": replicate + replicates.start} | _columns(plan, entries, neuron, _as_arrow))
