"""How a network's neurons forget and are reinforced: for the typical replicate, and for those of one block."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.neurons.population import Population
from neurosim.errors import InputError
from neurosim.laws.law import Law
from neurosim.scenario.draws import LIFESPANS, Draws


def as_stabilities(ticks: Array, dtype: type) -> Array:
    """One that float32 cannot hold is endless."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(
            ticks if dtype is np.float32 else np.where(ticks < np.finfo(np.float32).max, ticks, np.inf), dtype
        )


class Stack(NamedTuple):
    """Cells of a sweep that share a block. Each in turn has the same `replicates`, and so the same draws."""

    values: list[dict[str, float]]  # of each cell, by dotted key
    replicates: range

    @property
    def rows(self) -> range:
        """What the block takes for its replicates. Those of the first cell keep their numbers."""
        return range(self.replicates.start, self.replicates.start + len(self.values) * len(self.replicates))


@dataclass(frozen=True)
class Dynamics:
    """`law` and `initial` have each parameter that is drawn at its median."""

    law: Law
    mode: str
    seed: int
    initial: Array  # stabilities in ticks, as [row, unit]
    draws: Draws
    by_half_life: bool
    """Whether the scenario gives half-lives, so that a stability follows from the curve's other parameters."""
    owners: Array | None = None
    """If the units are synapses, the neuron of each."""
    stack: Stack | None = None

    @property
    def losses_last(self) -> bool:
        return self.mode == "bernoulli"

    @property
    def scales(self) -> bool:
        """Whether neurons are scaled by their retention, and never lost."""
        return self.mode == "deterministic"

    def addresses(self, replicates: range) -> Array:
        """The number under which each of a block's replicates gets its random draws."""
        own = self.stack.replicates if self.stack else replicates
        return np.asarray(own.start + (np.arange(replicates.start, replicates.stop) - own.start) % len(own))

    def drawn(self, replicates: range) -> dict[str, Array]:
        """By dotted key, the parameters that each of these replicates has for itself, as [replicate, 1]."""
        if self.stack:
            values, own = self.stack
            cells = (np.arange(replicates.start, replicates.stop)[:, None] - own.start) // len(own)
            return {key: np.array([cell[key] for cell in values])[cells] for key in values[0]}
        return {key: values[:, None] for key, values in self.draws.by_replicate(self.seed, replicates).items()}

    def of_block(self, replicates: range, drawn: Mapping[str, Array]) -> tuple[Law, Array]:
        """Their law, and their initial stabilities as what broadcasts to [row, replicate, unit]."""
        if not (drawn or self.draws):
            return self.law, self.initial[:, None]
        own = {key.partition(".")[2]: values for key, values in drawn.items() if not key.startswith("network.")}
        law, dtype = self.law.with_values(own), self.initial.dtype.type
        spans = next((drawn[key] for key in LIFESPANS if key in drawn), None)
        if self.draws.finer:
            units = self.initial.shape[1] if self.owners is None else self.owners.max() + 1
            spans = self.draws.by_neuron(self.seed, replicates, len(self.initial), units, dtype)
            spans = spans if self.owners is None else spans[..., self.owners]
        initial = self.initial[:, None]
        changes = spans is not None or law.curve_parameters & own.keys()
        if spans is not None:  # as short as a scenario may give, and in a cell as its scenario would round it
            initial = np.rint(spans * law.unit) if self.stack else np.maximum(spans * law.unit, 0.5)
        elif self.by_half_life and changes:
            initial = initial * self.law.half_life()
        if self.by_half_life and changes:
            with np.errstate(over="ignore"):
                initial = initial / law.half_life()
        if not initial.min() >= 1e-19:
            raise InputError("forgetting.half_life: some drawn curves fall to a half too late. Give `stability`.")
        if (hardwired := np.isinf(self.initial)).any():
            initial = np.where(hardwired[:, None], np.inf, initial)
        if changes:
            law.check_curve(initial)
        return law, as_stabilities(initial.reshape((1,) * (3 - initial.ndim) + initial.shape), dtype)

    def population(self, replicates: range, intact: bool) -> Population:
        drawn = self.drawn(replicates)
        law, initial = self.of_block(replicates, drawn)
        shape = len(self.initial), len(replicates), self.initial.shape[1]
        independent, addresses = self.mode == "independent", self.addresses(replicates)
        return Population(law, independent, self.seed, initial, shape, addresses, intact, drawn)
