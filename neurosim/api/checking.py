"""`check`: the paper's claims against a run that is already over, or against any table of the same form."""

from pathlib import Path

import numpy as np
import pandas as pd

from neurosim.api.result import Result
from neurosim.api.running import read_result
from neurosim.compiled.vectors import Array
from neurosim.engine.live.simulation import seeded
from neurosim.engine.plan import Plan
from neurosim.errors import InputError, refusal, suggest
from neurosim.io.durations import TICKS
from neurosim.runs.study import Study
from neurosim.scenario.scenario import Scenario
from neurosim.theory.checks import check_study

_FIGURES = ["time", "n", "mean", "sd"]
_COLUMNS = ["schedule", "metric", *_FIGURES]


def check(source: Result | Scenario | str | Path, summary: pd.DataFrame | None = None) -> pd.DataFrame:
    """Work out the table of checks anew: for a result or a run folder, or for a scenario and a `summary` of it.

    >>> import neurosim as ns
    >>> result = ns.run("ebbinghaus", replicates=100)
    >>> check(result)["verdict"].tolist()
    ['holds']
    >>> check(result.scenario.replace({"forgetting.half_life": 3}), result.summary)["verdict"].tolist()
    ['violated']
    """
    if isinstance(source, str | Path) and Path(source, "manifest.json").expanduser().is_file():
        source = read_result(source)
    if isinstance(source, Result):
        return check(source.scenario, source.summary if summary is None else summary)
    if summary is None:
        raise refusal("source", source, "is not a result or a run folder. Give one, or a scenario and its `summary`.")
    study = Study(seeded(source), read=True)
    columns = [*study.sweep, *_COLUMNS]
    if not isinstance(summary, pd.DataFrame) or summary.empty or set(columns) - set(summary.columns):
        raise InputError(f"summary should be a table like `result.summary`, with the columns {', '.join(columns)}.")
    try:
        summary = summary[columns].astype({"schedule": str, "metric": str} | dict.fromkeys(_FIGURES, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"summary should have numbers in {', '.join(_FIGURES)}: {error}.") from None
    summary = summary.sort_values("time", kind="stable")
    rows, n, times = study.rows_by_series(summary), summary["n"].to_numpy(), summary["time"].to_numpy()
    for (cell, schedule), metrics in rows.items():
        counts = np.unique(n[np.concatenate(list(metrics.values()))])
        if len(counts) > 1 or not 1 <= counts[0] < np.inf:
            raise refusal("summary.n", counts.tolist(), "should be one number of replicates, from 1.")
        for metric, own in metrics.items():
            _require_probes(study.family_plan(cell), schedule, metric, times[own])
    return check_study(study, summary, rows)


def _require_probes(plan: Plan, schedule: str, metric: str, times: Array) -> None:
    if schedule not in plan.timetables:
        raise refusal("summary.schedule", schedule, f"the scenario has none. {suggest(schedule, plan.timetables)}")
    if len(times) != len(plan.probes) or not np.allclose(times, plan.probes / TICKS[plan.unit], rtol=1e-9, atol=0):
        problem = f"give {metric} one row for each of the scenario's {len(plan.probes):,} probes, in {plan.unit}s."
        raise refusal("summary.time", times.tolist(), problem)
