"""Traces that start from a history of reviews: each replicate draws neurons and ease that could have given it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neurosim.compiled.draws import exponentials, stream
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import Array
from neurosim.engine.dynamics import Dynamics
from neurosim.engine.neurons.lanes import State
from neurosim.engine.neurons.population import Population
from neurosim.engine.traces.ease_grid import FirstViews, ease_grid, pass_rate
from neurosim.engine.traces.filtering import MOST_NEURONS, Filter, Posterior
from neurosim.errors import InputError, require_count
from neurosim.io.durations import DAY
from neurosim.laws.law import EARLIER_SESSIONS, RECALL, REVIEW, STUDY, Law
from neurosim.laws.named import RULES
from neurosim.scenario.histories import Histories, read_histories
from neurosim.scenario.schedules.adaptive import Reviews
from neurosim.scenario.tables.network_kinds import Traces


class _Tables(NamedTuple):
    """The posterior as cumulative chances, to draw from."""

    counts: Array  # as [item, bin of ease with number of neurons retained]
    cohorts: Array  # as [item, bin, cohort]
    stability: Array  # as [item, cohort]
    centres: Array
    width: float


class InitialState:
    """`network.history`, and what it says of each item at its last reading."""

    def __init__(self, traces: Traces, dynamics: Dynamics) -> None:
        assert traces.history
        law, initial = dynamics.law, dynamics.initial
        if (
            law.counts
            or not law.relearns
            or not dynamics.losses_last
            or (initial != initial.min()).any()
            or dynamics.draws.finer
            or np.isinf(initial).any()
        ):
            raise InputError(
                'network.history needs mode = "bernoulli", any rule but "count", practice = "study", and one '
                "finite stability for all neurons. Choose those, or remove the history."
            )
        require_count("network.neurons", traces.neurons, 1, MOST_NEURONS)
        self.histories = rows = read_histories(traces.history, traces.named_items())
        self.items = np.isin(np.arange(traces.item_count), rows.item)
        self.ticks = np.zeros(traces.item_count, np.int64)
        self.ticks[self.items] = rows.tick[rows.last]
        first_views = FirstViews(pass_rate(rows.recalled[rows.first_view]), traces.familiarity)
        self.grid = ease_grid(traces.read_out(), traces.neurons, first_views, traces.evidence())
        _, posterior = Filter(rows).run(law, float(initial.min()) / DAY, self.grid, keep=True)
        self.beliefs = Posterior(*(np.ascontiguousarray(np.moveaxis(part, -1, 0)) for part in posterior))
        of_counts, of_cohorts = np.split(self.beliefs.joint, [traces.neurons + 1], axis=2)
        sums = (part.cumsum(-1, np.float64) for part in (of_counts.reshape(len(of_counts), -1), of_cohorts))
        self._tables = _Tables._make([*sums, self.beliefs.stability, self.grid.centres, self.grid.width])
        self._key = stream(dynamics.seed, "past")
        self.sessions, self._gaps = np.zeros((2, traces.item_count))
        self.sessions[self.items], self._gaps[self.items] = rows.number[rows.last], rows.gap[rows.last]
        self._practices = np.full(traces.item_count, REVIEW)
        self._practices[self.items] = rows.practices[rows.last]
        self.law = law.with_values({EARLIER_SESSIONS: self.sessions}) if law.is_checked else law
        """The law from time 0 on."""

    def last_recruit(self, law: Law) -> Array:
        """The chance that a lost neuron of each item joined at its last review."""
        recruit = law.recruit_chance(self._gaps, 0, self._practices != STUDY, self.items)
        return np.where(self._practices == RECALL, 0, np.nan_to_num(recruit))

    def restore(self, population: Population, ease: Array, practise: Callable[..., None]) -> None:
        """Draw each item's state at its last reading, and hold the practice that followed it."""
        state, units = population.state, np.flatnonzero(self.items)
        uses = len(state.life) + 2  # a bin with its count, a place in the bin, and a cohort for each neuron
        draws = exponentials(self._key, np.array(population.replicates), units[:, None] * uses + np.arange(uses), 0)
        draws = np.exp(-draws.astype(np.float64)).reshape(-1, len(units), uses)
        _draw_states(state, ease, population.shape[1], units, self._tables, draws)
        population.unpadded(state.clock)[:] = self.ticks
        # The filter has already strengthened the retained neurons at the last review, so that one only recruits.
        values = dict.fromkeys(RULES["spacing"].terms, 0) | {"gain": 0, "recruit": self.last_recruit(population.law)}
        recruiting = replace(population.law, rule="spacing", recruit="recruit").with_values(values)
        practise(self.ticks, self.items, REVIEW, recruiting)
        population.unpadded(state.life)[~population.retained(0)] = 0

    def resume(self, reviews: Reviews, rows: Histories, decide: Callable[[Histories], Array]) -> Reviews:
        """Take a scheduler through `rows`, one of each item at a time. What it last decides is when each is due."""
        intervals, order = np.zeros(len(self.items)), np.argsort(rows.number, kind="stable")
        for step in map(rows.where, np.split(order, np.cumsum(np.bincount(rows.number))[:-1])):
            intervals[step.item] = np.minimum(decide(step), reviews.policy.longest)
        arrivals, blank = reviews.arrivals.copy(), np.flatnonzero(reviews.items & ~self.items)
        # Only the items without a history wait for their turn to be new.
        arrivals[blank[np.argsort(arrivals[blank], kind="stable")]] = np.sort(arrivals)[: len(blank)]
        due = self.ticks + np.rint(intervals).astype(np.int64)
        return replace(reviews, arrivals=np.where(reviews.items & self.items, due, arrivals))


@inline
def _pick(cumulative: Array, draw: float) -> int:
    below, level = 0, draw * cumulative[-1]
    for place in range(len(cumulative) - 1):  # quicker than bisection, whose branches cannot be predicted
        below += cumulative[place] <= level
    return below


@kernel
def _draw_states(state: State, ease: Array, items: int, units: Array, tables: _Tables, draws: Array) -> None:
    for index in range(len(units)):
        for replicate in range(len(draws)):
            lane, own = replicate * items + units[index], draws[replicate, index]
            z, retained = divmod(_pick(tables.counts[index], own[0]), len(state.life) + 1)
            if len(ease):
                ease[lane] = tables.centres[z] + tables.width * (own[1] - 0.5)
            for row in range(retained):
                cohort = _pick(tables.cohorts[index, z], own[2 + row])
                state.life[row, lane], state.stability[row, lane] = np.inf, tables.stability[index, cohort] * DAY
