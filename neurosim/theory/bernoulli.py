"""The claims of section 7.2 and Eq. 15: each neuron is retained with its p(t), apart from all others."""

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.weighted import WeightedModel
from neurosim.theory.allowances import mean_allowance, variance_allowance
from neurosim.theory.evidence import Comparison, Evidence, NotApplicable

DRAW_ROUNDING = 1e-5
"""How far lifetimes in float32 may move a retention."""


def retention(evidence: Evidence) -> Comparison:
    """The share of neurons retained is the mean of their exact p(t)."""
    observed = evidence.measured("retained")
    p, classes = evidence.retention
    weights = np.bincount(classes) / len(classes)
    allowed = mean_allowance(p * (1 - p) @ weights / len(classes), 1 / len(classes), evidence.n, evidence.risk)
    return Comparison(observed, p @ weights, allowed + DRAW_ROUNDING)


class _ShallowSum:
    """`output` of a shallow network: a constant, plus a term for each retained neuron, plus noise (Eq. 124)."""

    def __init__(self, evidence: Evidence) -> None:
        model = evidence.plan.model
        assert isinstance(model, WeightedModel)
        if len(model.layers) > 1:
            raise NotApplicable(f"the network has {len(model.layers)} layers of neurons, not one")
        self.observed = evidence.measured("output")
        stages, reach = model.network.stages, _reach(model)
        a = np.concatenate([reach[index] for index in model.neuron_stages])
        terms = a * np.concatenate([model.values[index].mean(0, dtype=np.float64) for index in model.neuron_stages])
        p = evidence.retention[0]
        spread = p * (1 - p)
        self.mean = model.values[-1].mean(dtype=np.float64) - (1 - p) @ evidence.sum_over_classes(terms)
        self.variance = spread @ evidence.sum_over_classes(terms**2) + model.noise**2 * (a @ a)
        self.fourth_moment = 3 * self.variance**2 + spread * (1 - 6 * spread) @ evidence.sum_over_classes(terms**4)
        self.step = float(np.abs(terms).max())
        # The sum is rounded at the size of its terms, however much they cancel.
        size = np.abs(model.values[-1]).mean() + sum(
            (np.abs(model.values[source]).mean(0) * np.abs(weights).mean(1)).sum()
            for stage in stages
            if not stage.forgets and stage.sources
            for source, weights in stage.blocks(stages)
        )
        self.rounding = 32 * np.finfo(model.network.dtype).eps * size + DRAW_ROUNDING * np.abs(terms).sum()


def _reach(model: WeightedModel) -> list[Array]:
    """How much each unit's value moves `output`, through the linear stages above it."""
    stages = model.network.stages
    reach = [np.zeros(stage.size) for stage in stages]
    reach[-1] += 1 / stages[-1].size
    for stage, own in zip(stages[::-1], reach[::-1], strict=True):
        for source, weights in stage.blocks(stages):
            reach[source] += weights @ own
    return reach


def shallow_mean(evidence: Evidence) -> Comparison:
    """E Σ = Σ aₖ pₖ σₖ, which is φΣ₀ when all neurons forget alike."""
    total = _ShallowSum(evidence)
    allowed = mean_allowance(total.variance, total.step, evidence.n, evidence.risk)
    return Comparison(total.observed, total.mean, allowed + total.rounding)


def shallow_variance(evidence: Evidence) -> Comparison:
    """Var Σ = Σ aₖ²(pₖ(1−pₖ)σₖ² + Var δ)."""
    total, n = _ShallowSum(evidence), evidence.n
    if n < 2:
        raise NotApplicable("one replicate has no variance")
    observed = evidence.measured("output", "sd") ** 2 * (n - 1) / n + (total.observed - total.mean) ** 2
    allowed = variance_allowance(total.variance, total.fourth_moment, total.step, n, evidence.risk)
    rounding = total.rounding * (2 * np.sqrt(total.variance + allowed) + total.rounding)
    return Comparison(observed, total.variance, allowed + rounding)
