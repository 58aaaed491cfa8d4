"""What can be done to neurons from outside: lesions, and changes of stability."""

from typing import NamedTuple

import numpy as np

from neurosim.compiled.draws import draw, uniform
from neurosim.compiled.expressions import evaluate
from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import WIDTH, Array, aligned_empty, convert, load, splat, store
from neurosim.engine.neurons.lanes import DESTROYED, State, age_at
from neurosim.engine.neurons.population import Population
from neurosim.laws.law import CompiledLaw
from neurosim.laws.lifetimes import lifetime


class SetLesion(NamedTuple):
    """A scenario's lesion, as the engine takes it."""

    tick: int
    chosen: Array  # flags, as [row, 1, unit]
    share: float
    permanent: bool
    key: int

    def struck(self, population: Population) -> Array:
        """Flags, as [row, replicate, unit]. A larger share strikes the same neurons, and more."""
        state, count = population.state, len(self.chosen)
        hits = aligned_empty((count + 3, population.lanes), np.bool_)
        _draw_hits(self.key, state.replicate, state.unit, self.share, hits.view(np.uint8))
        return np.asarray(population.unpadded(hits[:count]) & self.chosen)


@kernel
def _draw_hits(key: int, replicate: Array, unit: Array, share: float, hits: Array) -> None:
    """One draw serves four rows, so `hits` has three to spare."""
    for first in range(0, len(hits) - 3, 4):
        for lane in range(0, len(unit), WIDTH):
            words = draw(key + first // 4, load(replicate, lane), load(unit, lane), splat(0))
            for offset, word in enumerate(words):
                store(hits[first + offset], lane, convert(uniform(word) < share, np.uint8))


def lesion(population: Population, struck: Array, permanent: bool) -> None:
    """`struck` flags neurons, as [row, replicate, unit]."""
    life, longest = population.unpadded(population.state.life), [np.inf, DESTROYED if permanent else 0]
    np.minimum(life, np.array(longest, np.float32).take(struck), out=life)


@kernel
def _restabilise(state: State, law: CompiledLaw, key: int, now: int, wanted: Array, own_life: Array) -> None:
    """A neuron is lost when its cumulative hazard reaches a drawn level. What is left of that carries over.

    An endless life does not show the level, nor does one that ends at a jump of a user's curve: those draw anew.
    """
    constants = state.constants
    for row in range(len(state.life)):
        for lane in range(0, len(state.clock), WIDTH):
            age, life = age_at(splat(now), load(state.clock, lane)), load(own_life[row], lane)
            old, new = load(state.stability[row], lane), load(wanted[row], lane)
            changes = new > 0
            left = -np.log(uniform(draw(key + row, load(state.replicate, lane), load(state.unit, lane), splat(now))[0]))
            if law.searched is None:
                whole = evaluate(law.hazard, constants, lane, (life, old, changes))
                spent = evaluate(law.hazard, constants, lane, (age, old, changes))
                left = np.where(life < np.inf, np.maximum(whole - spent, 1e-30), left)
            level = np.where(changes, left + evaluate(law.hazard, constants, lane, (age, new, changes)), 0)
            life = np.maximum(lifetime(law, constants, lane, level, new, splat(np.float32(0))), age * (1 + 2.0**-22))
            store(state.life[row], lane, np.where(changes, life, load(state.life[row], lane)))
            store(state.stability[row], lane, np.where(changes, new, old))


def set_stabilities(population: Population, key: int, now: int, wanted: Array, own_life: Array) -> None:
    """Give retained neurons the stabilities `wanted`, as [row, replicate, unit]. Their clocks go on."""
    state, law = population.state, population.law
    changes = population.retained(now) & (wanted != population.unpadded(state.stability))
    _restabilise(state, law.compiled, key, now, population.spread(np.where(changes, wanted, 0), np.float32), own_life)
    law.raise_any_fault(state.constants)
