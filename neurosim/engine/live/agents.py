"""Neurons as agents. Each is a view of its block's arrays, and a SimPy process that wakes at its own loss."""

import numpy as np
from simpy import Event

from neurosim.compiled.vectors import Array
from neurosim.engine.clock import Process, Rank
from neurosim.engine.learner import ReadOnlyError
from neurosim.engine.live.recording import SteppedBlock
from neurosim.engine.neurons.lanes import State, age_at_loss, is_retained
from neurosim.engine.plan import Plan
from neurosim.errors import require_memory
from neurosim.io.durations import LAST_TICK, TICKS, lifespan_ticks
from neurosim.scenario.settings import checked

_BYTES_PER_AGENT = 2000


class Neuron:
    """One neuron of a live `Simulation`. Its times are in the scenario's unit.

    >>> import neurosim as ns
    >>> neuron = ns.Simulation("ebbinghaus").run(until=0).neurons[0]
    >>> neuron.retained, neuron.firings, round(neuron.stability, 3)
    (True, 1, 2.885)
    """

    index: int
    layer: int
    vertex: object
    """Its vertex in the graph: for traces, its item."""
    _block: "LiveBlock"
    _lane: int
    _row: int

    def __init__(self, block: "LiveBlock", index: int, vertex: object, layer: int) -> None:
        lane, row = divmod(index, len(block.plan.model.dynamics.initial))
        vars(self).update(index=index, layer=layer, vertex=vertex, _block=block, _lane=lane, _row=row)

    def __setattr__(self, name: str, value: object) -> None:
        if name != "stability":
            raise ReadOnlyError(f"Neuron.{name} cannot be set. Set its `stability`, or call `lesion()`.")
        super().__setattr__(name, value)

    @property
    def _state(self) -> State:
        return self._block.memory.population.state

    @property
    def retained(self) -> bool:
        return self.retention > 0

    @property
    def retention(self) -> float:
        """How much of it there is: 1 or 0, or in the deterministic mode its p(t)."""
        return float(self._block.retained()[self._row, self._lane])

    @property
    def firings(self) -> int:
        """f: the examples that it has fired on."""
        return int(self._state.firings[self._row % len(self._state.firings), self._lane])

    @property
    def stability(self) -> float:
        """S. It can be set while retained. An idle neuron shows its initial S, and a deterministic one its mean."""
        block, place = self._block, (self._row, self._lane)
        held = block.by_neuron(block.scaled.mean_stability())[place] if block.scaled else self._state.stability[place]
        return float(held or block.by_neuron(block.memory.population.initial)[place]) / TICKS[block.plan.unit]

    @stability.setter
    def stability(self, value: float | str) -> None:
        new = checked("Neuron.stability", value, lifespan_ticks, self._block.plan.unit)
        if self._block.lasting and not self.retained:
            raise ReadOnlyError(f"Neuron {self.index} is not retained, so it has no stability to set. Practise first.")
        self._block.set_stabilities("Neuron.stability", lambda old: np.where(self._flag(), new, old))

    def lesion(self, permanent: bool = True) -> None:
        """Strike it now. Unless that is `permanent`, practice can bring it back."""
        self._block.plan.model.require_lesions("Neuron.lesion" + " with permanent=False" * (not permanent), permanent)
        self._block.lesion(self._flag(), permanent)

    def _flag(self) -> Array:
        flags = np.zeros((len(self._state.life), *self._block.memory.population.shape), bool)
        flags[self._row, 0, self._lane] = True
        return flags

    @property
    def last_reinforced(self) -> float | None:
        """When its clock last restarted, or None if it has yet to start."""
        if not self._state.sessions[self._lane]:
            return None
        # Under recall practice the clock of its lane goes on restarting once it is lost, but its own does not.
        if self._block.memory.population.relearns:
            return int(self._state.clock[self._lane]) / TICKS[self._block.plan.unit]
        tick = int(self._block.renewed[self._row, self._lane])
        return None if tick < 0 else tick / TICKS[self._block.plan.unit]

    @property
    def lost(self) -> Event:
        """A SimPy event for its next loss, which a process can yield."""
        self._block.plan.model.require_lasting_losses("Neuron.lost")
        return self._block.awaited.setdefault(self.index, self._block.clock.event())

    def __repr__(self) -> str:
        state = "retained" if self.retained else "not retained"
        figures = f"firings {self.firings}, stability {self.stability:.4g}"
        return f"<Neuron {self.index} of {self.vertex!r}: {state}, {figures}>"


class LiveBlock(SteppedBlock):
    """A block of one in which every neuron is an agent."""

    def __init__(self, plan: Plan, schedule: str, replicate: int) -> None:
        count = sum(plan.model.layers)
        require_memory(count * _BYTES_PER_AGENT, f"The network has {count:,} neurons", "Use fewer in a live run.")
        super().__init__(plan, schedule, replicate)
        self._read_at: int | None = None
        self.scaled = self.memory.exact if plan.model.dynamics.scales else None
        self.graph = plan.model.graph()
        for vertex, data in self.graph.nodes.items():
            data["neurons"] = [Neuron(self, index, vertex, data["layer"]) for index in data["neurons"]]
        agents = (neuron for data in self.graph.nodes.values() for neuron in data["neurons"])
        self.neurons = sorted(agents, key=lambda neuron: neuron.index)
        self.lasting = plan.model.dynamics.losses_last and count > 0
        self.lives = [0] * count
        """How many times each neuron's life has changed."""
        self.awaited: dict[int, Event] = {}
        self.renewed = np.full(plan.model.dynamics.initial.shape, -1)
        """The tick at which each neuron was last learned or reinforced, as [row, unit]."""
        if self.lasting:
            self.renewed[self.retained()] = 0
            self._begin_lives(self.retained())

    def retained(self) -> Array:
        """Who is retained now, or by how much, as [row, unit]."""
        if self._read_at != (now := self.clock.tick):
            self._read_at, self._retained = now, self.memory.retention(now)[:, 0]
        return self._retained

    def by_neuron(self, values: Array) -> Array:
        """From what broadcasts to [row, replicate, unit], to [row, unit]."""
        rows, units = self.plan.model.dynamics.initial.shape
        return np.broadcast_to(values, (rows, 1, units))[:, 0]

    def window(self) -> int:
        return 1

    def changed(self, by_practice: bool) -> None:
        self._read_at = None
        if not by_practice:
            self.plan.model.expose_all()
        if self.lasting:
            population, known, now = self.memory.population, self._known, self.clock.tick
            renewed = self.retained() & population.unpadded(population.state.sessions > known.sessions)
            self.renewed[renewed] = now
            before = is_retained(known.life, (now - known.clock).astype(np.float32))
            self._begin_lives(renewed | population.unpadded(before & (population.state.life != known.life))[:, 0])
        super().changed(by_practice)

    def _begin_lives(self, changed: Array) -> None:
        """Start a process for each flagged neuron, which wakes at its loss."""
        state, (lanes, rows) = self.memory.population.state, np.nonzero(changed.T)
        indices, lives, clocks = lanes * len(changed) + rows, state.life[rows, lanes], state.clock[lanes]
        for index, life, clock in zip(indices.tolist(), lives.tolist(), clocks.tolist(), strict=True):
            self.lives[index] += 1
            if life <= 0:  # a lesion has struck it
                self._announce_loss(index)
            elif life <= LAST_TICK:
                self.clock.process(self._live(index, self.lives[index], clock + age_at_loss(life)))

    def _live(self, index: int, number: int, until: int) -> Process:
        yield self.clock.at(until, Rank.LOSS)
        if number == self.lives[index]:  # otherwise another life has replaced this one
            self._announce_loss(index)

    def _announce_loss(self, index: int) -> None:
        if (event := self.awaited.pop(index, None)) is not None:
            event.succeed(self.neurons[index])
