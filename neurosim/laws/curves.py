"""The forgetting curves, each as its cumulative hazard −log φ and the inverse of that.

Like every law here, they take NumPy arrays from Python and vectors inside a kernel. An `exponent` of 0 selects the
exponential curve.
"""

import numpy as np

from neurosim.compiled.jit import inline
from neurosim.compiled.vectors import Lanes


@inline
def hazard(age: Lanes, stability: Lanes, exponent: float) -> Lanes:
    """−log φ(age), for φ = exp(−age/S) or φ = (1 + age/S)^−exponent."""
    scaled = age / stability
    return exponent * np.log1p(scaled) if exponent else scaled


@inline
def lifetime(hazard: Lanes, stability: Lanes, exponent: float) -> Lanes:
    """The age at which the hazard reaches the given one."""
    return stability * (np.expm1(hazard * (1 / exponent)) if exponent else hazard)


@inline
def aged(stability: Lanes, age: Lanes, exponent: float) -> Lanes:
    """The stability whose curve, started now, is the rest of this one: φ(age + t) / φ(age)."""
    return stability + age if exponent else stability
