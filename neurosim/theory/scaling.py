"""The claims about the deterministic mode, in which forgetting rescales the output or the input."""

from collections.abc import Iterable

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.theory.evidence import Comparison
from neurosim.theory.network_evidence import NetworkEvidence
from neurosim.theory.retention import NotApplicable

_AFFORDABLE_PRODUCTS = 10**9
_FEWEST_PROBES = 4


def common_factor(evidence: NetworkEvidence) -> list[Comparison]:
    """Σ = (Πφ²)Σ₀ when a, w and b all decay. Each φ is there once if only a does."""
    factor, intact = evidence.factors[-1], evidence.model.values[-1].astype(np.float64)
    expected = _scores(evidence, (share * intact for share in factor))
    return [
        Comparison(metric, evidence.measured(metric), "=", figures, _rounding(evidence, metric))
        for metric, figures in expected.items()
    ]


def error_bounds(evidence: NetworkEvidence) -> list[Comparison]:
    """|(1−φ)‖f‖ − φε| ≤ ‖f − φΣ₀‖ ≤ φε + (1−φ)‖f‖, in either norm, where φ is the common factor."""
    factor, found = evidence.factors[-1], []
    if not (norms := [metric for metric in evidence.sizes if metric != "output"]):
        raise NotApplicable('neither "error" nor "max_error" is among probes.metrics')
    for metric in norms:
        kept = factor * evidence.score(metric, evidence.model.values[-1])
        lost = (1 - factor) * evidence.score(metric, 0.0)
        observed, allowed = evidence.measured(metric), _rounding(evidence, metric)
        found.append(Comparison(metric, observed, "<=", kept + lost, allowed))
        found.append(Comparison(metric, observed, ">=", np.abs(kept - lost), allowed))
    return found


def _rounding(evidence: NetworkEvidence, metric: str) -> Array:
    factor, size = evidence.factors[-1], np.abs(evidence.model.values[-1]).max()
    return evidence.rounding(metric, factor * evidence.bounds.intact_rounding, factor * size)


def shrunken_input(evidence: NetworkEvidence) -> list[Comparison]:
    """Σ(x; t) = Σ₀(φx), so the Taylor coefficient of degree k is multiplied by φᵏ."""
    model, stages = evidence.model, evidence.bounds.stages
    evidence.require_one_layer()
    if model.decays != [{"w"}]:
        raise NotApplicable('forgetting.decays is not ["w"] alone')
    evidence.require_no_noise()
    for index, stage in enumerate(stages):
        if not stage.forgets and stage.layer and any(not stages[source].layer for source in stage.sources):
            raise NotApplicable("an edge skips the neurons")
        if not stage.forgets and stage.b.any() and (not stage.layer or evidence.bounds.followed_layers(index)):
            raise NotApplicable("a bias changes too")
    p, *others = map(evidence.common_retention, model.neuron_stages)
    if any((other != p).any() for other in others):
        raise NotApplicable("the neurons of layer 1 do not all forget alike")
    x = np.hstack([values for stage, values in zip(stages, model.values, strict=True) if not stage.sources])
    products = len(x) * sum(stage.w.size for stage in stages)
    checked, found = evidence.some_probes(max(_FEWEST_PROBES, _AFFORDABLE_PRODUCTS // products)), []
    for metric, figures in _scores(evidence, (model.network.predict(share * x) for share in p[checked])).items():
        expected = np.zeros(len(p))
        expected[checked] = figures
        found.append(Comparison(metric, evidence.measured(metric), "=", expected, evidence.margin(metric), checked))
    return found


def _scores(evidence: NetworkEvidence, outputs: Iterable[Array]) -> dict[str, Array]:
    metrics = evidence.sizes
    figures = np.array([[evidence.score(metric, at_probe) for metric in metrics] for at_probe in outputs])
    return dict(zip(metrics, figures.T, strict=True))
