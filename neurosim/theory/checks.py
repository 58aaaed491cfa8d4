"""The table of checks: a row for each claim that bears on a run, and each schedule. See `docs/checks.md`."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from neurosim.compiled.serial_blas import serial_blas
from neurosim.engine.networks.weighted import WeightedModel
from neurosim.engine.plan import Plan
from neurosim.engine.vesicles import VesicleModel
from neurosim.io.durations import TICKS
from neurosim.runs.study import RowsBySeries, Study
from neurosim.theory import bernoulli, limit_theorems, scaling, vesicles
from neurosim.theory.concentration import FALSE_ALARM
from neurosim.theory.evidence import Comparison, Evidence
from neurosim.theory.interval_bounds import IntervalBounds
from neurosim.theory.network_evidence import NetworkEvidence
from neurosim.theory.retention import NotApplicable, retentions

Claim: TypeAlias = Callable[[Any], list[Comparison]]

_COLUMNS: dict[str, Any] = {
    "claim": "str", "schedule": "str", "verdict": "str", "reason": "str", "time": float, "metric": "str",
    "observed": float, "relation": "str", "expected": float, "allowed": float,
}  # fmt: skip
_TOO_WIDE = "it could not fail: every possible outcome is within its bound and allowance"
_OF_LOSSES: dict[str, Claim] = {
    "Eq. 124-127: mean of a shallow network": bernoulli.shallow_mean,
    "Eq. 124-127: variance of a shallow network": bernoulli.shallow_variance,
    "Eq. 128: lower bound on the mean output": bernoulli.deep_lower_bound,
    "Eq. 128: upper bound on the mean output": bernoulli.deep_upper_bound,
}
_OF_SCALING: dict[str, Claim] = {
    "Eq. 120-123: one factor scales the output": scaling.common_factor,
    "Thm 5.2: high degrees fade first": scaling.shrunken_input,
    "Thm 6.2: sharp bounds on the error": scaling.error_bounds,
}
_OF_NETWORKS: dict[str, Claim] = {
    "Thm 4.1: forgetting is gradual": limit_theorems.gradual,
    "Thm 4.2: the output fades to nothing": limit_theorems.unavoidable,
}
_OF_VESICLES: dict[str, Claim] = {
    "Eq. 138-139: mean recall of vesicles": vesicles.mean,
    "Eq. 138-139: variance of that recall": vesicles.variance,
}


def _claims(plan: Plan) -> tuple[dict[str, Claim], Callable[..., Evidence]]:
    """The claims about this kind of network in this mode, and what makes the evidence that they take."""
    model = plan.model
    if isinstance(model, VesicleModel):
        return _OF_VESICLES, partial(vesicles.VesicleEvidence, model=model)
    equation = "Eq. 15" if model.dynamics.law.counts else "Eq. 2"
    claims: dict[str, Claim] = {f"{equation}: retention is the exact p(t)": bernoulli.retention}
    if not isinstance(model, WeightedModel) or model.learns:
        return claims, Evidence
    claims |= (_OF_SCALING if model.dynamics.scales else _OF_LOSSES) | _OF_NETWORKS
    if reason := model.why_not_the_memos:
        return claims | dict.fromkeys(list(claims)[1:], partial(_ruled_out, reason)), Evidence
    return claims, partial(NetworkEvidence, bounds=IntervalBounds(model))


def _ruled_out(reason: str, evidence: Evidence) -> list[Comparison]:
    raise NotApplicable(reason)


def check_study(study: Study, summary: pd.DataFrame, rows: RowsBySeries) -> pd.DataFrame:
    """Each row gives its figures at the probe that came closest to breaking the claim. All cells share one risk."""
    n, mean, sd = (summary[name].to_numpy() for name in ("n", "mean", "sd"))
    found: list[list[dict[str, Any]]] = [[] for _ in study.labels]
    with serial_blas():
        for _, cells in study.families:
            claims, gather = _claims(plan := study.plans[next(iter(cells))])
            risk = FALSE_ALARM / (len(study.labels) * len(claims) * len(plan.timetables) * len(plan.probes))
            for schedule in plan.timetables:
                measured = {cell: values for cell, values in cells.items() if (cell, schedule) in rows}
                for cell, exact in zip(measured, retentions(plan, schedule, list(measured.values())), strict=True):
                    metrics, labels = rows[cell, schedule], study.labels[cell] | {"schedule": schedule}
                    figures = {metric: {"mean": mean[own], "sd": sd[own]} for metric, own in metrics.items()}
                    evidence = gather(plan, schedule, int(n[next(iter(metrics.values()))[0]]), figures, risk, exact)
                    found[cell] += [labels | {"claim": name} | _verdict(own, evidence) for name, own in claims.items()]
    return pd.DataFrame(chain.from_iterable(found), columns=[*study.sweep, *_COLUMNS]).astype(_COLUMNS)


def _verdict(claim: Claim, evidence: Evidence) -> dict[str, Any]:
    try:
        with np.errstate(over="raise"):
            comparisons = claim(evidence)
    except NotApplicable as reason:
        return {"verdict": "not applicable", "reason": str(reason)}
    except FloatingPointError:
        return {"verdict": "not applicable", "reason": "its bounds are too large for floating point"}
    probes = evidence.plan.probes
    checked = np.arange(len(probes))[comparisons[0].checked]
    used_share = np.array([comparison.used_share[checked] for comparison in comparisons])
    broken = np.count_nonzero(~(used_share <= 1).all(0))
    if not broken:
        # Time 0 counts only if it is all there is: an intact network tests no claim about forgetting.
        telling = checked[probes[checked] > 0] if probes[checked].any() else checked
        if not any(comparison.can_fail[telling].any() for comparison in comparisons):
            return {"verdict": "not applicable", "reason": _TOO_WIDE}
        used_share[:, probes[checked] == 0] = -np.inf  # every bound is tight before anything is forgotten
    which, place = np.unravel_index(np.argmax(used_share), used_share.shape)
    found, worst = comparisons[which], checked[place]
    everywhere = "every probe" if len(checked) == len(probes) else "every probe that it was tested on"
    return {
        "verdict": "violated" if broken else "holds",
        "reason": f"outside its allowance at {broken} of {len(checked)} probes"
        if broken
        else f"within its allowance at {everywhere}",
        "time": probes[worst] / TICKS[evidence.plan.unit],
        "metric": found.metric,
        "observed": found.observed[worst],
        "relation": found.relation,
        "expected": found.expected[worst],
        "allowed": found.allowed[worst],
    }
