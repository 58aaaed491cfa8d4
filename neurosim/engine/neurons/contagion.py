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
    """The numbers of a vertex's neurons, which follow each other, and of the neurons that feed them."""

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
            links.append(Link(np.array(sorted(feeders), np.uintp), np.array(own, np.uintp)))
    return links


@kernel
def _draw_resistances(key: int, replicate: Array, unit: Array, sessions: Array, out: Array) -> None:
    for lane in range(0, len(out), WIDTH):
        words = draw(key, load(replicate, lane), load(unit, lane), load(sessions, lane))
        store(out, lane, -np.log(uniform(words[0])))


class _Neurons(NamedTuple):
    """Arrays are [replicate, neuron], and times are in ticks."""

    life: Array
    clock: Array
    resistance: Array  # what was left of it at the replicate's last change
    lost_at: Array  # as that change settled it, and no earlier than it


@kernel
def _wear(neurons: _Neurons, link: Link, replicates: Array, now: Array, rate: Array, losses: Array) -> None:
    """Use up the resistances until `now`, and fill `losses` with the time that each feeder has left."""
    for row, at in enumerate(replicates):
        exposure = 0.0
        for place, feeder in enumerate(link.feeders):
            exposure += max(now[at] - neurons.lost_at[at, feeder], 0.0)
            losses[row, place] = max(np.float64(neurons.life[at, feeder]) - (now[at] - neurons.clock[at, feeder]), 0.0)
        for neuron in link.neurons:
            neurons.resistance[at, neuron] -= rate[at] * exposure / len(link.feeders)


@kernel
def _infect(
    neurons: _Neurons, link: Link, replicates: Array, now: Array, rate: Array, losses: Array, reached: Array
) -> None:
    """Find when the exposure, Σ max(t − loss, 0), has used up each resistance. A row of `losses` is in order."""
    for row, at in enumerate(replicates):
        times, scale, reached[0] = losses[row], len(reached) / rate[at], 0.0
        for lost in range(1, len(reached)):  # the exposure at each loss
            reached[lost] = reached[lost - 1] + lost * (times[lost] - times[lost - 1])
        for neuron in link.neurons:
            exposure, last, size = max(neurons.resistance[at, neuron], 1e-30) * scale, 0, len(reached)
            while size > 1:  # bisect for the last loss before that
                last += size // 2 * (reached[np.uintp(last + size // 2)] < exposure)
                size -= size // 2
            age = now[at] - neurons.clock[at, neuron]
            life = np.float32(age + times[last] + (exposure - reached[last]) / (last + 1))
            if life <= np.float32(age):  # it is retained for this instant
                life = np.nextafter(np.float32(age), np.float32(np.inf))
            neurons.life[at, neuron] = min(neurons.life[at, neuron], life)


class Contagion:
    """Shortens the lives of a network's neurons. `rate` is per tick, for all or as [replicate, 1]."""

    def __init__(self, population: Population, links: Sequence[Link], rate: Array | float, seed: int) -> None:
        self.population, self.links, self.key = population, links, stream(seed, "contagion")
        self.rate, state = np.full((population.shape[0], 1), rate)[:, 0], population.state
        self.own_life = state.life.copy()
        """What `life` would be without contagion, as [row, lane]."""
        life, clock = map(population.unpadded, (state.life[0], state.clock))
        self._neurons = _Neurons(life, clock, *np.zeros((2, *population.shape)))
        self._life, self._sessions = np.zeros_like(life), np.zeros(population.shape, np.int32)  # at the last change
        self._fresh = aligned_empty((population.lanes,), np.float32)
        self.spread(0)

    def spread(self, now: Array | int) -> None:
        """Settle all losses after `now` anew, in the replicates in which a life has just changed."""
        population, state, neurons = self.population, self.population.state, self._neurons
        own, sessions, fresh = map(population.unpadded, (self.own_life[0], state.sessions, self._fresh))
        renewed, now = sessions != self._sessions, np.full((len(self.rate), 1), now)
        np.copyto(own, neurons.life, where=(changed := renewed | (neurons.life != self._life)))
        touched = changed.any(1, keepdims=True)
        np.copyto(neurons.life, own, where=touched & population.retained(now)[0])
        _draw_resistances(self.key, state.replicate, state.unit, state.sessions, self._fresh)
        which = np.flatnonzero(touched), now[:, 0], self.rate
        for link in self.links:
            _wear(neurons, link, *which, losses := np.empty((len(which[0]), len(link.feeders))))
            span = slice(link.neurons[0], link.neurons[-1] + 1)
            np.copyto(neurons.resistance[:, span], fresh[:, span], where=renewed[:, span])
            losses.sort()
            _infect(neurons, link, *which, losses, np.empty(len(link.feeders)))
        self._life[:], self._sessions[:] = neurons.life, sessions
        np.copyto(neurons.lost_at, np.maximum(neurons.clock + neurons.life, now), where=touched)
