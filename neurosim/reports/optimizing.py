"""`optimize`: the best times for a number of sessions before an exam."""

import math
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.description.dates import date_tick, is_date
from neurosim.description.durations import DAY, TICKS, Duration, ticks
from neurosim.description.loading import as_scenario
from neurosim.description.rules import Law
from neurosim.description.scenario import Scenario
from neurosim.description.settings import checked
from neurosim.description.vesicles import Vesicles
from neurosim.engine.plan import Plan, make_plan
from neurosim.engine.simulation import seeded
from neurosim.engine.traces import TraceModel
from neurosim.errors import InputError, refusal, require_count
from neurosim.reports.running import run
from neurosim.runs.exams import ExactExam, simulated_recall
from neurosim.runs.search import Window, climb, step

MOST_SESSIONS = 100
MOST_SIMULATED_SESSIONS = 20
_MOST_SEARCH_REPLICATES = 1000
_COLUMNS = ["recall", "ci_low", "ci_high", "gain", "gain_low", "gain_high"]
_BOUNDS = {
    "start": "the first session is at time 0",
    "lead": "the last session is as late as `lead` allows",
    "min_gap": "some gaps are as short as `min_gap` allows",
}


@dataclass(frozen=True)
class Optimum:
    """The best times that `optimize` found, in the scenario's unit, and how they compare.

    >>> optimize("spacing", sessions=3, exam=30).table.index.tolist()
    ['best', 'massed', 'uniform']
    """

    times: list[float]
    recall: float
    """At the exam. A simulated one comes from fresh draws, which played no part in choosing the times."""
    gain: dict[str, float]
    """Over `massed` practice, as late and as close as allowed, and over `uniform`, from 0 to `lead` before the exam."""
    exact: bool
    bounds: tuple[str, ...]
    """The limits that the times touch, of "start", "lead" and "min_gap"."""
    notes: tuple[str, ...]
    """What to know before acting on the times, in sentences."""
    table: pd.DataFrame = field(repr=False)
    """By schedule: its times, its recall, and the gain of the best over it, each with its 95% interval."""
    scenario: Scenario = field(repr=False)
    """The three schedules, probed up to the exam and ready to run."""
    dates: list[pd.Timestamp] | None = None
    """The times as dates, if a `start` was given."""


def optimize(
    scenario: Scenario | str | Path,
    sessions: int,
    exam: Duration | date,
    lead: Duration = "1 day",
    min_gap: Duration = "1 day",
    *,
    start: date | str | None = None,
    seed: int | None = None,
) -> Optimum:
    """The times for `sessions` sessions that give the most recall at `exam`. Each session practises every item.

    They lie from 0 to `lead` before the exam, at least `min_gap` apart. The scenario's own schedules and probes are
    not used. Traces are scored exactly, and networks with weights by paired simulation.

    `start` is the date of time 0. With it `exam` may be a date too, and if the limits are whole days, so are the times.

    >>> best = optimize("spacing", sessions=3, exam=30, lead=7)
    >>> best.times, round(best.recall, 2), best.bounds
    ([20.0, 21.25, 23.0], 0.68, ('lead',))
    >>> [f"{day:%d %b}" for day in optimize("spacing", 3, exam="2027-03-31", lead=7, start="2027-03-01").dates]
    ['21 Mar', '22 Mar', '24 Mar']
    """
    scenario = as_scenario(scenario)
    scenario.refuse_sweep()
    if isinstance(scenario.network, Vesicles):
        raise refusal("network.kind", "vesicles", "cannot be practised. Optimise traces, or a network with weights.")
    if start is None and is_date(exam):
        raise refusal("exam", exam, "is a date. Give `start` too: the first day on which a session may be.")
    origin = None if start is None else _day("start", start)
    if origin is not None and is_date(exam):
        if (days := (_day("exam", exam) - origin) // DAY) <= 0:
            raise refusal("exam", exam, f"should come after start = {start}.")
        exam = f"{days} days"
    window, exam_tick = _window(scenario.time_unit, sessions, exam, lead, min_gap)
    if origin is not None and not (window.last % DAY or window.gap % DAY):
        window = replace(window, grain=DAY)
    scenario = seeded(_with_schedules(scenario, {"massed": window.massed}), seed)
    scenario = scenario.replace({"probes": {"times": [exam]}})
    assert scenario.seed is not None
    plan = make_plan(scenario, (scenario.seed + 1) % 2**63)  # the scenario's own draws are kept for the final score
    scorer = ExactExam(plan.model, exam_tick) if isinstance(plan.model, TraceModel) and not plan.model.past else None
    found = climb(scorer, window) if scorer else _search_by_simulation(scenario, plan, window)
    schedules = {"best": window.massed if found is None else found, "massed": window.massed, "uniform": window.uniform}
    scenario = _with_schedules(scenario, schedules).replace({"probes.metrics": ["recall", "retained", "practices"]})
    scenario = scenario.replace({"title": f"The best times for {sessions} session{'s' * (sessions > 1)}"})
    if scorer:
        recalls = scorer(np.array(list(schedules.values())))
        figures = np.repeat(np.column_stack([recalls, recalls[0] - recalls]), 3, axis=1)
    else:
        figures = _score_afresh(scenario)
    table = pd.DataFrame(figures, index=pd.Index(list(schedules), name="schedule"), columns=_COLUMNS)
    times = [(ticked / window.unit).tolist() for ticked in schedules.values()]
    bounds = () if found is None and window.slack else window.bounds(schedules["best"])
    every = 2.0 ** math.ceil(math.log2(max(exam_tick / 100, 1) / window.unit))
    return Optimum(
        times=times[0],
        recall=float(figures[0, 0]),
        gain={str(name): float(gain) for name, gain in table["gain"].iloc[1:].items()},
        exact=bool(scorer) or not plan.model.is_random,
        bounds=bounds,
        notes=tuple(_notes(plan.model.dynamics.law, window, found, table)),
        table=table.assign(times=pd.Series(times, table.index))[["times", *_COLUMNS]],
        scenario=scenario.replace({"probes.every": every, "probes.until": exam}),
        dates=None if origin is None else list(pd.to_datetime(origin + schedules["best"], unit="us")),
    )


def _day(key: str, given: object) -> int:
    if (tick := date_tick(key, given)) % DAY:
        raise refusal(key, given, "should be a day with no time, such as 2027-03-30.")
    return tick


def _window(unit: str, sessions: int, exam: object, lead: Duration, min_gap: Duration) -> tuple[Window, int]:
    require_count("sessions", sessions, 1, MOST_SESSIONS)
    given = {"exam": exam, "lead": lead, "min_gap": min_gap}
    exam_tick, lead_ticks, gap = (checked(key, value, ticks, unit) for key, value in given.items())
    if lead_ticks > exam_tick:
        raise refusal("lead", lead, f"leaves no time before the exam at {exam}. Give a shorter one.")
    window = Window(int(sessions), exam_tick - lead_ticks, gap if sessions > 1 else 0, TICKS[unit])
    if window.slack < 0:
        problem = (
            f"only {window.last // gap + 1} fit before the exam at {exam}, with lead = {lead} and min_gap = {min_gap}"
        )
        raise refusal("sessions", sessions, f"{problem}. Give fewer, or shorten those.")
    return window, exam_tick


def _with_schedules(scenario: Scenario, schedules: dict[str, Array]) -> Scenario:
    unit = TICKS[scenario.time_unit]
    return scenario.replace({"schedules": {name: {"times": (at / unit).tolist()} for name, at in schedules.items()}})


def _search_by_simulation(scenario: Scenario, plan: Plan, window: Window) -> Array | None:
    """None where the laws leave timing no effect, so that a search would only pick the luckiest candidate."""
    model, law = plan.model, plan.model.dynamics.law
    if "recall" not in model.metrics["all"]:
        raise InputError(f"There is no recall to optimise, since {model.why_not('recall')}")
    if window.sessions > MOST_SIMULATED_SESSIONS:
        problem = f"too many to search by simulation. Give at most {MOST_SIMULATED_SESSIONS}."
        raise refusal("sessions", window.sessions, problem)
    if not window.slack or (law.counts and law.relearns) or np.isinf(model.dynamics.initial).all():
        return None
    replicates = min(scenario.replicates, _MOST_SEARCH_REPLICATES) if model.is_random else 1
    return step(partial(simulated_recall, plan, replicates), window)


def _score_afresh(scenario: Scenario) -> Array:
    result = run(scenario.replace({"probes.metrics": ["recall"]}))
    gains = pd.concat(result.compare("best", name) for name in scenario.schedules)
    return np.hstack([result.summary[["mean", "ci_low", "ci_high"]], gains[["difference", "ci_low", "ci_high"]]])


def _notes(law: Law, window: Window, found: Array | None, table: pd.DataFrame) -> list[str]:
    if not window.slack:
        return ["The limits leave room for these times only."]
    if found is None:
        why = ' Under rule = "count" only the number of practices does.' if law.counts else ""
        return [f"Timing cannot matter here: all times give the same recall.{why}"]
    touched = "; ".join(_BOUNDS[name] for name in window.bounds(found))
    notes = [f"The answer lies on a bound: {touched}."] if touched else []
    if law.relearns and window.sessions > 1 and law.counts:
        notes.append('Under rule = "count" the gaps cannot matter: only the time of the first session does.')
    elif law.relearns and window.sessions > 1 and not law.gain and law.recruit == 1:
        notes.append("Under this rule the gaps cannot matter: only the time of the last session does.")
    elif law.gain and window.sessions > 1 and np.array_equal(found, window.massed):
        notes.append("Massed practice wins when the exam follows so soon. For memory that lasts, raise `lead`.")
    unsure = table.index[(table["gain_low"] <= 0) & (table["gain_low"] < table["gain_high"])]
    if len(unsure):
        notes.append(f"Fresh draws show no clear gain over {' or '.join(unsure)} practice.")
    return notes
