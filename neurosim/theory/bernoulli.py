"""The claims of section 7.2 and Eq. 15: each neuron is retained with its p(t), apart from all others."""

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.theory.concentration import DRAW_ROUNDING, mean_allowance
from neurosim.theory.evidence import Comparison, Evidence, IndependentSum
from neurosim.theory.network_evidence import NetworkEvidence
from neurosim.theory.retention import NotApplicable


def retention(evidence: Evidence) -> list[Comparison]:
    """The share of neurons retained is the mean of their exact p(t)."""
    observed = evidence.measured("retained")
    p, classes = evidence.retention
    weights = np.bincount(classes) / len(classes)
    allowed = np.full(len(p), 1e-9)
    if not evidence.is_deterministic:
        variance = p * (1 - p) @ weights / len(classes)
        allowed = mean_allowance(variance, 1 / len(classes), evidence.n, evidence.risk) + DRAW_ROUNDING
    return [Comparison("retained", observed, "=", p @ weights, allowed, possible=(0, 1))]


def shallow_mean(evidence: NetworkEvidence) -> list[Comparison]:
    """E Σ = Σ aₖ pₖ σₖ, which is φΣ₀ when all neurons forget alike."""
    return [_shallow_sum(evidence).compare_mean(evidence)]


def shallow_variance(evidence: NetworkEvidence) -> list[Comparison]:
    """Var Σ = Σ aₖ²(pₖ(1−pₖ)σₖ² + Var δ)."""
    return [_shallow_sum(evidence).compare_variance(evidence)]


def _shallow_sum(evidence: NetworkEvidence) -> IndependentSum:
    """`output` of a shallow network: a constant, a term for each neuron and masked bias, and noise (Eq. 124)."""
    model, bounds, stages = evidence.model, evidence.bounds, evidence.bounds.stages
    evidence.require_one_layer()
    evidence.measured("output")  # to refuse before the work
    reach = [np.zeros(stage.size) for stage in stages]  # how much each unit's value moves `output`
    reach[-1] += 1 / stages[-1].size
    for stage, own in zip(stages[::-1], reach[::-1], strict=True):
        for source, weights in stage.blocks(stages):
            reach[source] += weights @ own
    terms = bounds.gates(
        [own * values.mean(0, dtype=np.float64) for own, values in zip(reach, model.values, strict=True)],
        [reach[index] * stage.b * bounds.followed_layers(index) for index, stage in enumerate(stages)],
    )
    a, p = np.concatenate([reach[index] for index in model.neuron_stages]), evidence.gates
    spread = p * (1 - p)
    variance = spread @ evidence.by_class(terms**2) + model.noise**2 * (a @ a)
    size = bounds.limits[-1].size.max() + 10 * model.noise * np.abs(a).sum()
    intact = evidence.score("output", model.values[-1])
    ends = intact - np.maximum(terms, 0).sum(), intact - np.minimum(terms, 0).sum()
    return IndependentSum(
        "output",
        mean=intact - (1 - p) @ evidence.by_class(terms),
        variance=variance,
        fourth_moment=3 * variance**2 + spread * (1 - 6 * spread) @ evidence.by_class(terms**4),
        step=float(np.abs(terms).max()),
        possible=(-np.inf, np.inf) if model.noise else ends,
        rounding=evidence.rounding("output", bounds.rounding, size) + DRAW_ROUNDING * np.abs(terms).sum(),
    )


def deep_lower_bound(evidence: NetworkEvidence) -> list[Comparison]:
    """E Σ ≥ (Πφ)Σ₀. The output is convex in the masks, so this is Jensen's inequality."""
    _require_convexity(evidence)
    bound = evidence.factors[-1] * evidence.score("output", evidence.model.values[-1])
    observed, possible = evidence.measured("output"), evidence.bounds.outputs
    return [Comparison("output", observed, ">=", bound, evidence.margin("output"), possible=possible)]


def deep_upper_bound(evidence: NetworkEvidence) -> list[Comparison]:
    """E Σ ≤ (Πφ)Σ⁺, where in Σ⁺ each ReLU above the losses sees only the positive terms of its input."""
    stages, above = evidence.bounds.stages, _require_convexity(evidence)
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
    return [Comparison("output", observed, "<=", bound, evidence.margin("output"), possible=evidence.bounds.outputs)]


def _signed_parts(values: Array) -> Array:
    return np.array([np.maximum(values, 0), np.maximum(-values, 0)])


def _require_convexity(evidence: NetworkEvidence) -> list[bool]:
    """Test the hypotheses of Eq. 128, and say of each stage whether it stands above a loss."""
    stages, factors = evidence.bounds.stages, evidence.factors
    above: list[bool] = []
    bent: list[bool] = []  # whether a ReLU stands between the masks and this stage's value
    for index, stage in enumerate(stages):
        blocks = [(source, weights) for source, weights in stage.blocks(stages) if weights.any()]
        for source, weights in blocks:
            if bent[source] and (weights < 0).any():
                raise NotApplicable(f"a weight that leaves layer {stages[source].layer} is negative")
        masked = stage.b.any() and (evidence.followed[:, evidence.bounds.followed_layers(index)] < 1).any()
        above.append(bool(masked) or any((factors[source] < 1).any() for source, _ in blocks))
        bent.append((stage.forgets and above[-1]) or any(bent[source] for source, _ in blocks))
    return above
