"""The claims of section 8.3: a layer's count is Bin(N, p̃), and p̃ is applied once for each layer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurosim.engine.vesicles import VesicleModel
from neurosim.errors import InputError
from neurosim.theory.evidence import Comparison, Evidence, IndependentSum
from neurosim.theory.retention import NotApplicable

_MOST_TERMS = 10**9
_ROUNDING = 1e-8


@dataclass(frozen=True)
class VesicleEvidence(Evidence):
    model: VesicleModel

    @cached_property
    def recall(self) -> IndependentSum:
        vesicles, stack = self.model.vesicles, self.model.stack
        p = self.retention[0][:, 0]
        too_large = NotApplicable("the exact law of so many sampled vesicles is too large a sum")
        if vesicles.wiring == "sampled" and stack.width * (stack.width * vesicles.depth + 30 * len(p)) > _MOST_TERMS:
            raise too_large
        try:
            # Depth magnifies rounding near the tipping point, so the law is also taken just to either side.
            means, variances = vesicles.moments(np.minimum(np.outer([1 - _ROUNDING, 1, 1 + _ROUNDING], p), 1))
        except InputError:
            raise too_large from None
        step, rounding = 1 / self.model.independent_parts("all", "recall"), np.ptp(means, axis=0) + _ROUNDING
        fourth_moment = variances[1] * (3 * variances[1] + step**2)  # at most
        return IndependentSum("recall", means[1], variances[1], fourth_moment, step, (0, 1), rounding)


def mean(evidence: VesicleEvidence) -> list[Comparison]:
    return [evidence.recall.compare_mean(evidence)]


def variance(evidence: VesicleEvidence) -> list[Comparison]:
    return [evidence.recall.compare_variance(evidence)]
