"""Losses that spread along the graph, exactly and without a time step.

A neuron's extra rate of loss is `contagion` times the share of lost neurons among those that feed its vertex. Between
two practices or lesions that share only grows, in steps, so the cumulative hazard is piecewise linear. Each practice
gives the neuron an exponential *resistance*, and it is lost when the hazard has used that up, or else at the end of
its own life. The graph has no cycles, so taking the vertices in topological order settles every loss in one pass.
"""

from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from neurosim.compiled.draws import draw, stream, uniform
from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import WIDTH, Array, aligned_empty, load, store
from neurosim.engine.neurons.population import Population
from neurosim.network.network import Graph


class Link(NamedTuple):
    """The numbers of some neurons, and of those that feed them."""

    feeders: Array
    neurons: Array


def links_of(graph: Graph) -> list[Link]:
    """In topological order. A linear vertex has no neurons, and passes on those that feed it."""
    passed_on: dict[object, set[int]] = {}
    links = []
    for vertex in nx.topological_sort(graph):
        feeders, own = set().union(*(passed_on[below] for below in graph.pred[vertex])), graph.nodes[vertex]["neurons"]
        passed_on[vertex] = set(own) or feeders
        if feeders and len(own):
            links.append(Link(np.array(sorted(feeders)), np.array(own)))
    return links


@kernel
def _draw_resistances(key: int, replicate: Array, unit: Array, sessions: Array, out: Array) -> None:
    for lane in range(0, len(out), WIDTH):
        words = draw(key, load(replicate, lane), load(unit, lane), load(sessions, lane))
        store(out, lane, -np.log(uniform(words[0])))


@kernel
def _time_to_reach(losses: Array, sums: Array, exposures: Array) -> None:
    """Replace each exposure by the t at which Σ max(t − loss, 0) reaches it. A row of `losses` is in order."""
    for row in range(len(losses)):
        for neuron in range(exposures.shape[1]):
            exposure, lost, size = exposures[row, neuron], 1, losses.shape[1]
            while size > 1:  # bisect for how many feeders are lost by then
                more = lost + size // 2
                lost = more if (more - 1) * losses[row, more - 1] < exposure + sums[row, more - 2] else lost
                size -= size // 2
            exposures[row, neuron] = (exposure + sums[row, lost - 1]) / lost


class Contagion:
    """Shortens the lives of a network's neurons. Its arrays are [replicate, neuron], and its times are in ticks."""

    def __init__(self, population: Population, links: Sequence[Link], rate: Array | float, seed: int) -> None:
        self.population, self.links, self.key = population, links, stream(seed, "contagion")
        self.rate = np.broadcast_to(rate, (population.shape[0], 1))
        self.own_life = population.state.life.copy()
        """What `life` would be without contagion, as [row, lane]."""
        self._life = np.zeros(population.shape, np.float32)
        self._sessions = np.zeros(population.shape, np.int32)
        self._resistance, self._lost_at = np.zeros((2, *population.shape))
        self.spread(0)

    def spread(self, now: Array | int) -> None:
        """Settle all losses after `now` anew, in the replicates in which a life has just changed."""
        population, state = self.population, self.population.state
        lives, own, sessions = map(population.unpadded, (state.life[0], self.own_life[0], state.sessions))
        renewed = sessions != self._sessions
        np.copyto(own, lives, where=(changed := renewed | (lives != self._life)))
        rows = np.flatnonzero(changed.any(1))
        fresh = aligned_empty((population.lanes,), np.float32)
        _draw_resistances(self.key, state.replicate, state.unit, state.sessions, fresh)
        now, clock = np.broadcast_to(now, self.rate.shape)[rows], population.unpadded(state.clock)[rows]
        life, age, resistance, rate = lives[rows], now - clock, self._resistance[rows], self.rate[rows]
        retained, lost_for = life > age.astype(np.float32), np.maximum(now - self._lost_at[rows], 0)
        for feeders, neurons in self.links:  # `cumsum` adds in one order, however many replicates there are
            resistance[:, neurons] -= rate / len(feeders) * lost_for[:, feeders].cumsum(1)[:, -1:]
        resistance = np.where(renewed[rows], population.unpadded(fresh)[rows], np.maximum(resistance, 1e-30))
        life = np.where(retained, own[rows], life)
        for feeders, neurons in self.links:
            losses = np.sort(np.maximum(life.take(feeders, 1) - age.take(feeders, 1), 0))
            with np.errstate(divide="ignore", over="ignore"):
                waits = resistance.take(neurons, 1) * (len(feeders) / rate)
                _time_to_reach(losses, losses.cumsum(1), waits)
                soonest = np.nextafter(age[:, neurons].astype(np.float32), np.float32(np.inf))
                caught = np.maximum((age[:, neurons] + waits).astype(np.float32), soonest)
            life[:, neurons] = np.minimum(life[:, neurons], caught)
        lives[rows] = self._life[rows] = life
        self._sessions[rows], self._resistance[rows] = sessions[rows], resistance
        self._lost_at[rows] = np.maximum(clock + life, now)
