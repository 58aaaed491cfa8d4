"""The two theorems of section 4. Both are limits, so each is checked by a bound in p(t) that implies it."""

import numpy as np

from neurosim.laws.activations import STEP
from neurosim.theory.evidence import Comparison
from neurosim.theory.network_evidence import NetworkEvidence
from neurosim.theory.retention import NotApplicable


def gradual(evidence: NetworkEvidence) -> list[Comparison]:
    """From one probe to the next, a mean moves by no more than Σ sensitivityₖ·|Δpₖ|."""
    bounds, probes = evidence.bounds, evidence.plan.probes
    evidence.require_no_noise()
    for stage, limits in zip(bounds.stages, bounds.limits, strict=True):
        if evidence.is_deterministic and stage.activation == STEP and not limits.steady:
            raise NotApplicable(f"layer {stage.layer} is a step, which jumps")
    held = evidence.sessions.searchsorted(np.append(0, probes), "right")
    unpractised = np.diff(held) == 0
    if not (unpractised & (probes > 0)).any():
        raise NotApplicable("no time passes between probes without a practice")
    metrics, found = evidence.sizes, []
    bound = np.abs(np.diff(evidence.gates, axis=0, prepend=1)) @ evidence.by_class(bounds.sensitivities)
    for metric in metrics:
        change = np.abs(np.diff(evidence.measured(metric), prepend=evidence.score(metric, evidence.model.values[-1])))
        stray = evidence.margin(metric)
        allowed = stray + np.append(0, stray[:-1])
        found.append(Comparison(metric, change, "<=", bound, allowed, unpractised, (0, bounds.span)))
    return found


def unavoidable(evidence: NetworkEvidence) -> list[Comparison]:
    """‖Σ‖ ≤ Σ |aₖ|·max|σₖ|·pₖ, over the neurons that feed the output."""
    bounds, model = evidence.bounds, evidence.model
    evidence.require_no_noise()
    layers = np.split(np.isfinite(model.dynamics.initial[0]), np.cumsum(model.layers)[:-1])
    neurons, biases = [], []
    for index, (stage, gain) in enumerate(zip(bounds.stages, bounds.gains(through_neurons=False), strict=True)):
        neurons.append(gain * bounds.limits[index].size)
        biases.append(gain * np.abs(stage.b) * (not stage.forgets))
        if not stage.sources and gain.any():
            raise NotApplicable("an input reaches the output without passing a neuron")
        if stage.forgets and gain.any() and "a" not in model.decays[stage.layer - 1]:
            raise NotApplicable(f"the a of layer {stage.layer} does not decay, and it feeds the output")
        if stage.forgets and gain[~bounds.fades(index)].any():
            raise NotApplicable(f"neurons of layer {stage.layer} never forget, and they feed the output")
        if biases[-1].any() and not any(fades.all() for fades in layers[: bounds.followed_layers(index)]):
            raise NotApplicable("the read-out has a bias, which never fades")
    after_practice = evidence.plan.probes > evidence.sessions.max(initial=-1)
    if not after_practice.any():
        raise NotApplicable("practice goes on until the last probe")
    metrics, found = evidence.sizes, []
    bound = evidence.gates @ evidence.by_class(bounds.gates(neurons, biases))
    largest = np.abs(bounds.limits[-1].passed_on).max()
    for metric in metrics:
        left = np.abs(evidence.measured(metric) - evidence.score(metric, 0.0))
        found.append(Comparison(metric, left, "<=", bound, evidence.margin(metric), after_practice, (0, largest)))
    return found
