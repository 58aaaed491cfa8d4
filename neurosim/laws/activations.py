"""Activation functions, and what it means for a neuron to fire."""

from typing import Literal, get_args

import numpy as np

from neurosim.compiled.jit import inline
from neurosim.compiled.vectors import Array, Lanes

ActivationName = Literal["relu", "sigmoid", "tanh", "step", "softplus", "exp"]
ACTIVATIONS: tuple[str, ...] = get_args(ActivationName)
RELU, SIGMOID, TANH, STEP, SOFTPLUS, EXP, LINEAR = range(7)


@inline
def activate(activation: int, z: Lanes) -> Lanes:
    """σ(z). The step is that of Eq. 137, which is 1 at 0."""
    if activation == RELU:
        return np.maximum(z, 0)
    if activation == LINEAR:
        return z
    if activation == SIGMOID:
        return 1 / (1 + np.exp(-z))
    if activation == TANH:
        return np.tanh(z)
    if activation == STEP:
        return np.where(z >= 0, 1, np.minimum(np.abs(z), 0))  # a zero of z's own type
    if activation == SOFTPLUS:
        return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
    return np.exp(z)


@inline
def derivative(activation: int, value: Lanes) -> Lanes:
    """σ′(z), from the value σ(z)."""
    if activation == RELU:
        return np.minimum(np.ceil(value), 1)
    if activation == SIGMOID:
        return value * (1 - value)
    if activation == TANH:
        return 1 - value * value
    if activation == SOFTPLUS:
        return -np.expm1(-value)
    if activation == EXP:
        return value
    return np.minimum(np.abs(value), 0) + (1 if activation == LINEAR else 0)


def fires(activation: int, value: Array) -> Array:
    """Whether an activation is past its midpoint: ½ for the step, and σ(0) for the others."""
    midpoint = 0.5 if activation == STEP else activate(activation, np.zeros(1, value.dtype))
    return np.asarray(value > midpoint)
