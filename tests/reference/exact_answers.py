"""Exact answers, written from the model's definition. Nothing here calls the package."""

import math

import numpy as np

ACTIVATIONS = {
    "relu": lambda z: np.maximum(z, 0),
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "tanh": np.tanh,
    "step": lambda z: (z >= 0).astype(float),
    "softplus": lambda z: np.logaddexp(0, z),
    "exp": np.exp,
}
MIDPOINTS = {"relu": 0, "sigmoid": 0.5, "tanh": 0, "step": 0.5, "softplus": math.log(2), "exp": 1}


def curve(age, stability, exponent=None):
    return (1 + age / stability) ** -exponent if exponent else math.exp(-age / stability)


def spacing_retention(time, sessions, stability, exponent=None, gain=0.0, recruit=1.0, study=True, intact=False):
    """p(time) under `spacing`, summed over every history of one neuron. The defaults make it `reset`."""
    sessions = sorted(session for session in sessions if session <= time)

    def onward(held, last, own, may_recruit):
        """`own` is the neuron's stability since the time `last`, or None while it is idle."""
        until = sessions[held] if held < len(sessions) else time
        kept = 0.0 if own is None else curve(until - last, own, exponent)
        if held == len(sessions):
            return kept
        joins = recruit if may_recruit else 0.0
        outcomes = [((1 - kept) * joins, stability), ((1 - kept) * (1 - joins), None)]
        if kept:
            outcomes.append((kept, own + gain * (until - last)))
        return sum(chance * onward(held + 1, until, new, study) for chance, new in outcomes if chance)

    return onward(0, 0, stability if intact else None, study or not intact)


def count_retention(time, sessions, stability, exponent=None, boost=0.0, study=True):
    """p(time) of a trace under Eq. 15. Under recall practice the formula sets only the survivors' hazard."""
    sessions = sorted(session for session in sessions if session <= time)
    if not sessions:
        return 0.0

    def capped(now, firings):
        return min(1.0, curve(now - sessions[0], stability, exponent) * math.exp(boost * firings))

    if study:
        return capped(time, len(sessions) - 1)
    spells = enumerate(zip(sessions, [*sessions[1:], time], strict=True))
    return math.prod(capped(end, firings) / capped(start, firings) for firings, (start, end) in spells)


def forward(weights, biases, activation, x, retained=None, noise=None):
    """The values of each hidden layer and of the read-out, in float64. The last two have a number for each neuron."""
    values, first = [np.asarray(x, float)], 0
    for w, b in zip(weights[:-1], biases[:-1], strict=True):
        own = slice(first, first := first + len(b))
        value = ACTIVATIONS[activation](values[-1] @ w + b) * (1 if retained is None else np.asarray(retained)[own])
        values.append(value + (0 if noise is None else np.asarray(noise)[own]))
    return [*values[1:], values[-1] @ weights[-1] + biases[-1]]


def scores(outputs, targets):
    misses = np.abs(outputs - targets)
    return {
        "output": outputs.mean(),
        "error": math.sqrt((misses**2).mean()),
        "max_error": misses.max(),
        "recall": (outputs.argmax(1) == targets.argmax(1)).mean(),
    }
