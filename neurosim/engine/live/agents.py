"""Neurons as agents. Each is a view of its block's arrays, and a SimPy process that wakes at its own loss."""

from collections.abc import Callable
from typing import Any

import numpy as np
from simpy import Event

from neurosim.compiled.vectors import Array
from neurosim.engine.clock import Process, Rank
from neurosim.engine.neurons.lanes import State, age_at_loss
from neurosim.engine.plan import Plan
from neurosim.engine.simulate import ScheduledBlock
from neurosim.errors import require_memory
from neurosim.io.durations import LAST_TICK, TICKS

_BYTES_PER_AGENT = 2000


class Neuron:
    """One neuron of a live `Simulation`. Its times are in the scenario's unit.

    >>> import neurosim as ns
    >>> neuron = ns.Simulation("ebbinghaus").run(until=0).neurons[0]
    >>> neuron.retained, neuron.firings, round(neuron.stability, 3)
    (True, 1, 2.885)
    """

    def __init__(self, block: "LiveBlock", index: int, vertex: object, layer: int) -> None:
        self.index, self.layer = index, layer
        self.vertex = vertex
        """Its vertex in the graph: for traces, its item."""
        self._block = block
        self._lane, self._row = divmod(index, len(self._state.life))
        self._lives = 0
        self._renewed: int | None = None
        self._lost: Event | None = None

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
        """S. An idle neuron shows the one that it would be recruited with, and a deterministic one its mean."""
        if self._block.scaled:
            return (
                float(self._block.by_neuron(self._block.scaled.mean_stability())[self._row, self._lane])
                / TICKS[self._block.plan.unit]
            )
        held = (
            self._state.stability[self._row, self._lane]
            or self._block.by_neuron(self._block.memory.population.initial)[self._row, self._lane]
        )
        return float(held) / TICKS[self._block.plan.unit]

    @property
    def last_reinforced(self) -> float | None:
        """When its clock last restarted, or None if it has yet to start."""
        if not self._state.sessions[self._lane]:
            return None
        # Under recall practice the clock of its lane goes on restarting once it is lost, but its own does not.
        tick = int(self._state.clock[self._lane]) if self._block.memory.population.relearns else self._renewed
        return None if tick is None else tick / TICKS[self._block.plan.unit]

    @property
    def lost(self) -> Event:
        """A SimPy event for its next loss, which a process can yield."""
        self._block.plan.model.require_lasting_losses("Neuron.lost")
        if self._lost is None:
            self._lost = self._block.clock.event()
        return self._lost

    def _begin_life(self, event: str) -> None:
        """It has just been learned or reinforced, which gave it a new life."""
        self._lives += 1
        self._renewed = self._block.clock.tick
        self._block.log(event, self)
        if (life := float(self._state.life[self._row, self._lane])) <= LAST_TICK:
            self._block.clock.process(self._live(self._lives, int(self._state.clock[self._lane]) + age_at_loss(life)))

    def _live(self, number: int, until: int) -> Process:
        yield self._block.clock.at(until, Rank.LOSS)
        if number == self._lives:  # otherwise a practice has replaced this life
            self._block.log("lost", self)
            if self._lost is not None:
                self._lost.succeed(self)
                self._lost = None

    def __repr__(self) -> str:
        state = "retained" if self.retained else "not retained"
        return (
            f"<Neuron {self.index} of {self.vertex!r}: {state}, firings {self.firings}, stability {self.stability:.4g}>"
        )


class LiveBlock(ScheduledBlock):
    """A block of one in which every neuron is an agent, and nothing runs ahead of the clock."""

    def __init__(self, plan: Plan, schedule: str, replicate: int) -> None:
        count = sum(plan.model.layers)
        require_memory(count * _BYTES_PER_AGENT, f"The network has {count:,} neurons", "Use fewer in a live run.")
        super().__init__(plan, schedule, range(replicate, replicate + 1))
        self.events: list[tuple[Any, ...]] = []
        self._read_at: int | None = None
        self.scaled = self.memory.exact if plan.model.dynamics.scales else None
        self.graph = plan.model.graph()
        for vertex, data in self.graph.nodes.items():
            data["neurons"] = [Neuron(self, index, vertex, data["layer"]) for index in data["neurons"]]
        agents = (neuron for data in self.graph.nodes.values() for neuron in data["neurons"])
        self.neurons = sorted(agents, key=lambda neuron: neuron.index)
        self.lasting = plan.model.dynamics.losses_last
        if self.lasting and (plan.model.has_history or not plan.model.starts_blank):
            for neuron in (neuron for neuron in self.neurons if neuron.retained):
                neuron._begin_life("learned")

    def retained(self) -> Array:
        """Who is retained now, or by how much, as [row, unit]."""
        if self._read_at != (now := self.clock.tick):
            self._read_at, self._retained = now, self.memory.retention(now)[:, 0]
        return self._retained

    def by_neuron(self, values: Array) -> Array:
        """From what broadcasts to [row, replicate, unit], to [row, unit]."""
        rows, units = self.plan.model.dynamics.initial.shape
        return np.broadcast_to(values, (rows, 1, units))[:, 0]

    def horizon(self) -> int:
        return self.clock.tick

    def window(self) -> int:
        return 1

    def session(self, practice: Callable[[], None]) -> None:
        population = self.memory.population
        before, sessions = self.retained(), population.state.sessions.copy()
        practice()
        self._read_at = None
        if self.lasting:
            renewed = self.retained() & population.unpadded(population.state.sessions > sessions)
            was_retained = before.T.ravel()
            for index in np.flatnonzero(renewed.T).tolist():
                self.neurons[index]._begin_life("reinforced" if was_retained[index] else "learned")

    def log(self, event: str, neuron: Neuron) -> None:
        self.events.append(
            (self.clock.now, event, neuron.index, neuron.layer, neuron.vertex, neuron.firings, neuron.stability)
        )
