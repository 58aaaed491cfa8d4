"""The claims of section 8.3."""

import numpy as np

from neurosim.description.curves import hazard
from neurosim.engine.vesicles import VesicleModel
from neurosim.errors import InputError
from neurosim.theory.allowances import mean_allowance
from neurosim.theory.evidence import Comparison, Evidence, NotApplicable


def mean(evidence: Evidence) -> Comparison:
    """The top layer's count is Bin(N, p̃), with p̃ applied once for each layer."""
    model = evidence.plan.model
    assert isinstance(model, VesicleModel)
    p = np.exp(-hazard(evidence.plan.probes, model.stack.stability, model.stack.exponent))
    try:
        means, variances = model.vesicles.moments(np.minimum(np.outer([1 - 1e-8, 1, 1 + 1e-8], p), 1))
    except InputError:
        raise NotApplicable("the layers are too wide to sum exactly") from None
    step = 1 / model.independent_parts("all", "recall")
    allowed = mean_allowance(variances.max(0), step, evidence.n, evidence.risk) + means[2] - means[0]
    return Comparison(evidence.measured("recall"), means[1], allowed)
