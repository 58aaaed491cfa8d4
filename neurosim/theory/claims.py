"""The paper's claims about a run. Each gives its comparisons, or raises `NotApplicable`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.model import Model
from neurosim.engine.networks.weighted import WeightedModel
from neurosim.engine.vesicles import VesicleModel
from neurosim.laws.activations import STEP
from neurosim.theory.concentration import DRAW_ROUNDING, mean_allowance, variance_allowance
from neurosim.theory.evidence import Comparison, Evidence, VesicleEvidence
from neurosim.theory.interval_bounds import IntervalBounds
from neurosim.theory.network_evidence import NetworkEvidence
from neurosim.theory.retention import NotApplicable, assume

Claim: TypeAlias = Callable[[Any], Iterator[Comparison]]

_AFFORDABLE_PRODUCTS = 10**9
_FEWEST_PROBES = 4


def claims_about(model: Model) -> tuple[dict[str, Claim], Callable[..., Evidence]]:
    """The claims about this kind of network in this mode, and what makes the evidence that they take."""
    claims: dict[str, Claim] = {}
    if isinstance(model, VesicleModel):
        claims["Eq. 138-139: mean recall of vesicles"] = mean_of_sum
        claims["Eq. 138-139: variance of that recall"] = variance_of_sum
        return claims, partial(VesicleEvidence, model=model)
    claims[f"Eq. {15 if model.dynamics.law.counts else 2}: retention is the exact p(t)"] = retention
    if not isinstance(model, WeightedModel) or model.learns:
        return claims, Evidence
    if model.dynamics.scales:
        claims["Eq. 120-123: one factor scales the output"] = common_factor
        claims["Thm 5.2: high degrees fade first"] = shrunken_input
        claims["Thm 6.2: sharp bounds on the error"] = error_bounds
    else:
        claims["Eq. 124-127: mean of a shallow network"] = mean_of_sum
        claims["Eq. 124-127: variance of a shallow network"] = variance_of_sum
        claims["Eq. 128: lower bound on the mean output"] = deep_lower_bound
        claims["Eq. 128: upper bound on the mean output"] = deep_upper_bound
    claims["Thm 4.1: forgetting is gradual"] = gradual
    claims["Thm 4.2: the output fades to nothing"] = unavoidable
    if reason := model.why_not_the_memos:
        return claims | dict.fromkeys(list(claims)[1:], partial(_ruled_out, reason)), Evidence
    return claims, partial(NetworkEvidence, model=model, bounds=IntervalBounds(model))


def _ruled_out(reason: str, evidence: Evidence) -> Iterator[Comparison]:
    raise NotApplicable(reason)


def retention(evidence: Evidence) -> Iterator[Comparison]:
    """The share of neurons retained is the mean of their exact p(t)."""
    observed = evidence.measured("retained")
    p, classes = evidence.retention
    weights = np.bincount(classes) / len(classes)
    allowed = np.full(len(p), 1e-9)
    if not evidence.plan.model.dynamics.scales:
        variance = p * (1 - p) @ weights / len(classes)
        allowed = mean_allowance(variance, 1 / len(classes), evidence.n, evidence.risk) + DRAW_ROUNDING
    yield Comparison("retained", observed, "=", p @ weights, allowed, possible=(0, 1))


def mean_of_sum(evidence: NetworkEvidence | VesicleEvidence) -> Iterator[Comparison]:
    exact = evidence.independent_sum
    allowed = mean_allowance(exact.variance, exact.step, evidence.n, evidence.risk) + exact.rounding
    yield Comparison(exact.metric, evidence.measured(exact.metric), "=", exact.mean, allowed, possible=exact.possible)


def variance_of_sum(evidence: NetworkEvidence | VesicleEvidence) -> Iterator[Comparison]:
    """The observed figure is the mean squared distance from the exact mean."""
    exact, n = evidence.independent_sum, evidence.n
    mean, sd = evidence.measured(exact.metric), evidence.measured(exact.metric, "sd")
    assume(n > 1, "one replicate has no variance")
    observed, span = sd**2 * (n - 1) / n + (mean - exact.mean) ** 2, exact.possible[1] - exact.possible[0]
    allowed = variance_allowance(exact.variance, exact.fourth_moment, exact.step, span, n, evidence.risk)
    rounding = exact.rounding * (2 * np.sqrt(exact.variance + allowed) + exact.rounding)
    yield Comparison(exact.metric, observed, "=", exact.variance, allowed + rounding, possible=(0, span**2))


def deep_lower_bound(evidence: NetworkEvidence) -> Iterator[Comparison]:
    """E Σ ≥ (Πφ)Σ₀. The output is convex in the masks, so this is Jensen's inequality."""
    _assume_convexity(evidence)
    bound, observed = evidence.factors[-1] * evidence.intact("output"), evidence.measured("output")
    yield Comparison("output", observed, ">=", bound, evidence.margin("output"), possible=evidence.bounds.outputs)


def deep_upper_bound(evidence: NetworkEvidence) -> Iterator[Comparison]:
    """E Σ ≤ (Πφ)Σ⁺, where in Σ⁺ each ReLU above the losses sees only the positive terms of its input."""
    stages, above = evidence.bounds.stages, _assume_convexity(evidence)
    observed = evidence.measured("output")
    parts: list[Array] = []  # [2, unit]: the positive terms and the negative ones, as means over the examples
    for stage, values, is_above in zip(stages, evidence.model.values, above, strict=True):
        if is_above:
            own = _signed_parts(stage.b).astype(np.float64)
            for source, weights in stage.blocks(stages):
                positive, negative = _signed_parts(weights)
                own += parts[source] @ positive + parts[source][::-1] @ negative
            own[1] *= not stage.forgets
        parts.append(own if is_above else _signed_parts(values).mean(1, dtype=np.float64))
    bound = evidence.factors[-1] * (parts[-1][0] - parts[-1][1]).mean()
    yield Comparison("output", observed, "<=", bound, evidence.margin("output"), possible=evidence.bounds.outputs)


def _signed_parts(values: Array) -> Array:
    return np.array([np.maximum(values, 0), np.maximum(-values, 0)])


def _assume_convexity(evidence: NetworkEvidence) -> list[bool]:
    """Test the hypotheses of Eq. 128, and say of each stage whether it stands above a loss."""
    stages, factors = evidence.bounds.stages, evidence.factors
    above: list[bool] = []
    bent: list[bool] = []  # whether a ReLU stands between the masks and this stage's value
    for stage, followed in zip(stages, evidence.bounds.followed_layers, strict=True):
        blocks = [(source, weights) for source, weights in stage.blocks(stages) if weights.any()]
        for source, weights in blocks:
            if bent[source] and (weights < 0).any():
                raise NotApplicable(f"a weight that leaves layer {stages[source].layer} is negative")
        masked = stage.b.any() and (evidence.followed[:, followed] < 1).any()
        above.append(bool(masked) or any((factors[source] < 1).any() for source, _ in blocks))
        bent.append((stage.forgets and above[-1]) or any(bent[source] for source, _ in blocks))
    return above


def common_factor(evidence: NetworkEvidence) -> Iterator[Comparison]:
    """Σ = (Πφ²)Σ₀ when a, w and b all decay. Each φ is there once if only a does."""
    factor, intact = evidence.factors[-1], evidence.model.values[-1].astype(np.float64)
    for metric in evidence.sizes:
        expected = np.array([evidence.score(metric, share * intact) for share in factor])
        yield Comparison(metric, evidence.measured(metric), "=", expected, _scaled_rounding(evidence, metric))


def error_bounds(evidence: NetworkEvidence) -> Iterator[Comparison]:
    """|(1−φ)‖f‖ − φε| ≤ ‖f − φΣ₀‖ ≤ φε + (1−φ)‖f‖, in either norm, where φ is the common factor."""
    factor, norms = evidence.factors[-1], [metric for metric in evidence.sizes if metric != "output"]
    assume(norms, 'neither "error" nor "max_error" is among probes.metrics')
    for metric in norms:
        kept, lost = factor * evidence.intact(metric), (1 - factor) * evidence.score(metric, 0.0)
        observed, allowed = evidence.measured(metric), _scaled_rounding(evidence, metric)
        yield Comparison(metric, observed, "<=", kept + lost, allowed)
        yield Comparison(metric, observed, ">=", np.abs(kept - lost), allowed)


def _scaled_rounding(evidence: NetworkEvidence, metric: str) -> Array:
    factor, size = evidence.factors[-1], np.abs(evidence.model.values[-1]).max()
    return evidence.rounding(metric, factor * evidence.bounds.intact_rounding, factor * size)


def shrunken_input(evidence: NetworkEvidence) -> Iterator[Comparison]:
    """Σ(x; t) = Σ₀(φx), so the Taylor coefficient of degree k is multiplied by φᵏ."""
    model, stages = evidence.model, evidence.bounds.stages
    evidence.assume_one_layer()
    assume(model.decays == [{"w"}], 'forgetting.decays is not ["w"] alone')
    evidence.assume_no_noise()
    for stage, followed in zip(stages, evidence.bounds.followed_layers, strict=True):
        if not stage.forgets and stage.layer:
            assume(all(stages[source].layer for source in stage.sources), "an edge skips the neurons")
        if not stage.forgets and stage.b.any():
            assume(stage.layer and not followed, "a bias changes too")
    p, *others = map(evidence.common_retention, model.neuron_stages)
    assume(all((other == p).all() for other in others), "the neurons of layer 1 do not all forget alike")
    x = np.hstack([values for stage, values in zip(stages, model.values, strict=True) if not stage.sources])
    # At every probe, the test would cost as much as the run.
    most = max(_FEWEST_PROBES, _AFFORDABLE_PRODUCTS // (len(x) * sum(stage.w.size for stage in stages)))
    checked = np.linspace(0, len(p) - 1, min(most, len(p))).round().astype(np.intp)
    expected = np.zeros((len(evidence.sizes), len(p)))
    for probe in checked:
        outputs = model.network.predict(p[probe] * x)
        expected[:, probe] = [evidence.score(metric, outputs) for metric in evidence.sizes]
    for metric, figures in zip(evidence.sizes, expected, strict=True):
        yield Comparison(metric, evidence.measured(metric), "=", figures, evidence.margin(metric), checked)


def gradual(evidence: NetworkEvidence) -> Iterator[Comparison]:
    """From one probe to the next, a mean moves by no more than Σ sensitivityₖ·|Δpₖ|, which implies the limit."""
    bounds, probes = evidence.bounds, evidence.plan.probes
    evidence.assume_no_noise()
    for stage, limits in zip(bounds.stages, bounds.limits, strict=True):
        if evidence.model.dynamics.scales and stage.activation == STEP:
            assume(limits.steady, f"layer {stage.layer} is a step, which jumps")
    unpractised = np.diff(evidence.sessions.searchsorted(np.append(0, probes), "right")) == 0
    assume((unpractised & (probes > 0)).any(), "no time passes between probes without a practice")
    metrics = evidence.sizes
    bound = np.abs(np.diff(evidence.gates, axis=0, prepend=1)) @ evidence.by_class(bounds.sensitivities)
    for metric in metrics:
        change = np.abs(np.diff(evidence.measured(metric), prepend=evidence.intact(metric)))
        stray = evidence.margin(metric)
        yield Comparison(metric, change, "<=", bound, stray + np.append(0, stray[:-1]), unpractised, (0, bounds.span))


def unavoidable(evidence: NetworkEvidence) -> Iterator[Comparison]:
    """‖Σ‖ ≤ Σ |aₖ|·max|σₖ|·pₖ over the neurons that feed the output, which implies the limit."""
    bounds, model = evidence.bounds, evidence.model
    evidence.assume_no_noise()
    layers = np.split(np.isfinite(model.dynamics.initial[0]), np.cumsum(model.layers)[:-1])
    neurons, biases = [], []
    for index, (stage, gain) in enumerate(zip(bounds.stages, bounds.gains(through_neurons=False), strict=True)):
        neurons.append(gain * bounds.limits[index].size)
        biases.append(gain * np.abs(stage.b) * (not stage.forgets))
        assume(stage.sources or not gain.any(), "an input reaches the output without passing a neuron")
        if stage.forgets and gain.any():
            decays, lasting = model.decays[stage.layer - 1], gain[~bounds.fades[index]].any()
            assume("a" in decays, f"the a of layer {stage.layer} does not decay, and it feeds the output")
            assume(not lasting, f"neurons of layer {stage.layer} never forget, and they feed the output")
        if biases[-1].any():
            followed = layers[: bounds.followed_layers[index]]
            assume(any(fades.all() for fades in followed), "the read-out has a bias, which never fades")
    after_practice = evidence.plan.probes > evidence.sessions.max(initial=-1)
    assume(after_practice.any(), "practice goes on until the last probe")
    metrics, largest = evidence.sizes, np.abs(bounds.limits[-1].passed_on).max()
    bound = evidence.gates @ evidence.by_class(bounds.gates(neurons, biases))
    for metric in metrics:
        left = np.abs(evidence.measured(metric) - evidence.score(metric, 0.0))
        yield Comparison(metric, left, "<=", bound, evidence.margin(metric), after_practice, (0, largest))
