"""The table of checks: a row for each claim that bears on a run, and each schedule."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from neurosim.description.durations import TICKS
from neurosim.engine.plan import Plan
from neurosim.engine.vesicles import VesicleModel
from neurosim.engine.weighted import WeightedModel
from neurosim.theory import bernoulli, vesicles
from neurosim.theory.allowances import FALSE_ALARM
from neurosim.theory.evidence import Comparison, Evidence, NotApplicable

_COLUMNS = ["claim", "schedule", "verdict", "reason", "time", "observed", "expected", "allowed"]


def _claims(plan: Plan) -> dict[str, Callable[[Evidence], Comparison]]:
    if isinstance(plan.model, VesicleModel):
        return {"Eq. 138-139: mean recall of vesicles": vesicles.mean}
    equation = "Eq. 15" if plan.model.dynamics.law.counts else "Eq. 2"
    claims: dict[str, Callable[[Evidence], Comparison]] = {
        f"{equation}: retention is the exact p(t)": bernoulli.retention
    }
    if isinstance(plan.model, WeightedModel):
        claims["Eq. 124-127: mean of a shallow network"] = bernoulli.shallow_mean
        claims["Eq. 124-127: variance of a shallow network"] = bernoulli.shallow_variance
    return claims


def check_summary(plan: Plan, summary: pd.DataFrame) -> pd.DataFrame:
    """Each row gives its figures at the probe that came closest to breaking the claim."""
    claims = _claims(plan)
    risk = FALSE_ALARM / (len(claims) * len(plan.timetables) * len(plan.probes))
    rows = []
    for schedule in plan.timetables:
        evidence = Evidence(plan, schedule, summary[summary["schedule"] == schedule].sort_values("time"), risk)
        rows += [{"claim": name, "schedule": schedule} | _verdict(claim, evidence) for name, claim in claims.items()]
    return pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[4:], float))


def _verdict(claim: Callable[[Evidence], Comparison], evidence: Evidence) -> dict[str, Any]:
    try:
        found = claim(evidence)
    except NotApplicable as reason:
        return {"verdict": "not applicable", "reason": str(reason)}
    strain = np.abs(found.observed - found.expected) / np.maximum(found.allowed, np.finfo(float).tiny ** 0.5)
    broken, worst = np.count_nonzero(~(strain <= 1)), int(np.argmax(strain))
    return {
        "verdict": "violated" if broken else "holds",
        "reason": f"outside its allowance at {broken} of {len(strain)} probes"
        if broken
        else "within its allowance at every probe",
        "time": evidence.plan.probes[worst] / TICKS[evidence.plan.unit],
        "observed": found.observed[worst],
        "expected": found.expected[worst],
        "allowed": found.allowed[worst],
    }
