"""The table of checks: a row for each claim that bears on a run, and each schedule. See `docs/checks.md`."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from neurosim.compiled.serial_blas import serial_blas
from neurosim.io.durations import TICKS
from neurosim.runs.study import RowsBySeries, Study
from neurosim.theory.claims import Claim, claims_about
from neurosim.theory.concentration import FALSE_ALARM
from neurosim.theory.evidence import Evidence
from neurosim.theory.retention import NotApplicable, retentions

_COLUMNS: dict[str, Any] = {
    "claim": "str", "schedule": "str", "verdict": "str", "reason": "str", "time": float, "metric": "str",
    "observed": float, "relation": "str", "expected": float, "allowed": float,
}  # fmt: skip
_TOO_WIDE = "it could not fail: every possible outcome is within its bound and allowance"


def check_study(study: Study, summary: pd.DataFrame, rows: RowsBySeries) -> pd.DataFrame:
    """Each row gives its figures at the probe that came closest to breaking the claim. All cells share one risk."""
    n, mean, sd = (summary[name].to_numpy() for name in ("n", "mean", "sd"))
    found: list[list[dict[str, Any]]] = [[] for _ in study.labels]
    with serial_blas():
        for _, cells in study.families:
            plan = study.plans[next(iter(cells))]
            claims, gather = claims_about(plan.model)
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
            comparisons = list(claim(evidence))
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
    outside = f"outside its allowance at {broken} of {len(checked)} probes"
    return {
        "verdict": "violated" if broken else "holds",
        "reason": outside if broken else f"within its allowance at {everywhere}",
        "time": probes[worst] / TICKS[evidence.plan.unit],
        "metric": found.metric,
        "observed": found.observed[worst],
        "relation": found.relation,
        "expected": found.expected[worst],
        "allowed": found.allowed[worst],
    }
