"""A block of replicates on one clock. Its probes are a SimPy process, and so are its lesions and its schedule."""

from collections.abc import Callable

import numpy as np

from neurosim.compiled.draws import stream
from neurosim.compiled.vectors import Array
from neurosim.engine.clock import Clock, Process, Rank
from neurosim.engine.model import Scores
from neurosim.engine.neurons.contagion import Contagion
from neurosim.engine.neurons.interventions import lesion, set_stabilities
from neurosim.engine.plan import Plan
from neurosim.engine.reading import Reading
from neurosim.errors import refusal
from neurosim.io.durations import LAST_TICK


class Block:
    """One event reads every probe up to the next session, or holds every session up to the next probe."""

    def __init__(self, plan: Plan, replicates: range) -> None:
        self.plan, self.replicates = plan, replicates
        self.clock = Clock(plan.unit)
        self.memory = plan.model.start(replicates)
        self.scores: Scores = {
            (level, metric): np.empty((len(replicates), len(plan.probes), len(plan.groups(level))))
            for level, metrics in plan.metrics.items()
            for metric in metrics
        }
        self.probed = 0
        self.clock.process(self._probes())
        self._unharmed_until = LAST_TICK
        self._contagion = None
        if (model := plan.model).lesions:
            self.clock.process(self._lesions())
        if model.links:
            rate = self.memory.population.drawn.get("forgetting.contagion", model.contagion) / model.dynamics.law.unit
            self._contagion = Contagion(self.memory.population, model.links, rate, model.dynamics.seed)

    @property
    def own_life(self) -> Array:
        """Each neuron's life if no loss spread to it, as [row, lane]."""
        return self._contagion.own_life if self._contagion else self.memory.population.state.life

    def practise(self, now: Array | int, items: Array, practice: int) -> None:
        def hold() -> None:
            self.memory.practise(now, items, practice)
            self._spread(now)

        self.session(hold)

    def lesion(self, struck: Array, permanent: bool) -> None:
        """Strike the flagged neurons now. Arrays of neurons are [row, replicate, unit]."""
        lesion(self.memory.population, struck, permanent)
        self._spread(self.clock.tick)
        self.changed(by_practice=False)

    def set_stabilities(self, feature: str, wanted: Callable[[Array], Array]) -> None:
        """Change those of the retained neurons now. `wanted` gives the new from the old, in ticks."""
        model, now = self.plan.model, self.clock.tick
        model.require_lasting_losses(feature)
        if model.dynamics.law.counts:
            raise refusal("reinforcement.rule", "count", f"keeps each stability fixed. Use another rule for {feature}.")
        model.require_lesions(feature, permanent=False)
        population, key = self.memory.population, stream(model.dynamics.seed, "stability")
        with np.errstate(over="ignore", invalid="ignore"):  # an idle neuron's is 0
            new = np.maximum(wanted(population.unpadded(population.state.stability)), 0.5).astype(np.float32)
        set_stabilities(population, key, now, new, self.own_life)
        self._spread(now)
        self.changed(by_practice=False)

    def _spread(self, now: Array | int) -> None:
        if self._contagion:
            self._contagion.spread(now)

    def session(self, practice: Callable[[], None]) -> None:
        practice()
        self.changed(by_practice=True)

    def changed(self, by_practice: bool) -> None:
        """Follows every change of the neurons, so that a block can watch. Only a practice runs ahead of the clock."""

    def horizon(self) -> int:
        """How far an event may run ahead of the clock: up to the next probe, and short of the next lesion."""
        probe = int(self.plan.probes[min(self.probed, len(self.plan.probes) - 1)])
        return max(self.clock.tick, min(probe, self._unharmed_until))

    def window(self) -> int:
        """How many probes an event may read."""
        return self.memory.window()

    def read(self, probes: Array, scores: Scores) -> None:
        """Fill `scores` with the metrics at these ticks, between which nothing happens but losses."""
        own = {key[1]: out for key, out in scores.items() if key[1] in self.plan.own_metrics}
        if len(own) < len(scores):
            self.memory.read(probes, {key: out for key, out in scores.items() if key[1] not in own})
        for place, tick in enumerate(probes.tolist() if own else ()):
            reading = Reading(self.memory, self.replicates, tick)
            for name, out in own.items():
                out[:, place, 0] = reading._measure(name, self.plan.own_metrics[name])

    def _lesions(self) -> Process:
        for planned in self.plan.model.lesions:
            self._unharmed_until = planned.tick - 1
            yield self.clock.at(planned.tick, Rank.LESION)
            self.lesion(planned.struck(self.memory.population), planned.permanent)
        self._unharmed_until = LAST_TICK

    def _probes(self) -> Process:
        probes = self.plan.probes
        while (first := self.probed) < len(probes):
            yield self.clock.at(int(probes[first]), Rank.PROBE)
            last = max(first + 1, min(first + self.window(), int(probes.searchsorted(self.clock.next_tick))))
            self.read(probes[first:last], {key: out[:, first:last] for key, out in self.scores.items()})
            self.probed = last
