"""The reinforcement rules: what firing does to a neuron."""

from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import inline
from neurosim.compiled.vectors import Lanes
from neurosim.laws.curves import hazard


class Law(NamedTuple):
    """The curve and the rule of a scenario, as kernels take them. `reset` is `spacing` with no gain and recruit 1."""

    exponent: float  # 0 for the exponential curve
    counts: bool  # the `count` rule, in place of `spacing`
    boost: float
    gain: float
    recruit: float
    relearns: bool  # `study` practice: lost neurons fire, and may return


@inline
def strengthened(law: Law, stability: Lanes, age: Lanes) -> Lanes:
    """`spacing`: the stability of a retained neuron that fires `age` after its last reinforcement."""
    return stability + law.gain * age


@inline
def surplus(law: Law, firings: Lanes, age: Lanes, stability: Lanes) -> Lanes:
    """`count`: log(φ(age)·e^(βf)), Eq. 15 before its cap. Retention is 1 for as long as this is positive."""
    return law.boost * firings - hazard(age, stability, law.exponent)


@inline
def return_chance(before: Lanes, after: Lanes) -> Lanes:
    """`count`: the share of lost neurons that must return when the surplus rises, (p′ − p) / (1 − p)."""
    lost = -np.expm1(np.minimum(before, -1e-30))
    regained = np.exp(np.minimum(after, 0)) * np.abs(np.expm1(np.minimum(before - after, 0)))  # never −0
    return np.where(after >= 0, 1.0, regained / lost)
