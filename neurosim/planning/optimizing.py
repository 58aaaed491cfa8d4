"""`optimize`: the best times for a number of sessions before an exam."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.live.simulation import seeded
from neurosim.engine.model import Model
from neurosim.engine.plan import Plan, make_plan
from neurosim.errors import InputError, refusal
from neurosim.io.durations import TICKS, Duration
from neurosim.planning.scores import exact_scores, scores_table, simulated_scores
from neurosim.planning.search import ExactObjective, multistart_search, pattern_search, simulated_recall
from neurosim.planning.terms import Window, window_of
from neurosim.reports.console import Printer
from neurosim.reports.wording import dated, listed
from neurosim.scenario.loading import as_scenario
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.tables.vesicles import Vesicles
from neurosim.scenario.unused_keys import refuse_unused_retrieval, with_timely_lesions

MOST_SIMULATED_SESSIONS = 20
_MOST_SEARCH_REPLICATES = 1000
_BOUNDS = {
    "start": "the first session is as early as it may be",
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
    """Of the sessions that were placed, and so without those of `after`."""
    recall: float
    """At the exam. A simulated one comes from fresh draws, which played no part in choosing the times."""
    gain: dict[str, float]
    """Over `massed` practice, as late and as close as allowed, and over `uniform`, which fills the time evenly."""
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
    after: list[float] = field(default_factory=list)
    """The times of the fixed sessions, with which each schedule in `scenario` begins."""

    def _repr_html_(self) -> str:
        from neurosim.reports.page import Page  # slow to import, and needed only in a notebook

        print_optimum(self, page := Page(self.scenario.title))
        return page.html(whole=False)


def print_optimum(optimum: Optimum, console: Printer) -> None:
    scenario, unit = optimum.scenario, optimum.scenario.time_unit
    exam = scenario.probes.ticks(unit)[-1] / TICKS[unit]
    when = f"on {dated(optimum.dates)}" if optimum.dates else f"at {unit} {listed(optimum.times)}"
    fixed = f"the fixed session{'s' * (len(optimum.after) > 1)} at {unit} {listed(optimum.after)}"
    console.print(f"After {fixed}, practise {when}." if optimum.after else f"Practise {when}.", style="bold")
    how = "exact" if optimum.exact else f"on fresh draws, seed {scenario.seed}; ± 95% intervals"
    console.print(f"Recall at {unit} {exam:.6g} is then {optimum.recall:.1%} ({how}).\n")
    console.print(scores_table(optimum.table, "times", listed))
    if optimum.notes:
        console.print()
    for note in optimum.notes:
        console.print(note)


def optimize(
    scenario: Scenario | str | Path,
    sessions: int,
    exam: Duration | date,
    lead: Duration = "1 day",
    min_gap: Duration = "1 day",
    *,
    after: Sequence[Duration | date] = (),
    start: date | str | None = None,
    seed: int | None = None,
) -> Optimum:
    """The times for `sessions` sessions that give the most recall at `exam`. Each session practises every item.

    They lie from 0 to `lead` before the exam, at least `min_gap` apart. The scenario's own schedules and probes are
    not used. Traces are scored exactly, and networks with weights by paired simulation.

    `after` lists sessions that are fixed, such as the lesson itself, and `sessions` more are placed after them.

    `start` is the first day on which one may be placed: a date, or "today". With it `exam` and `after` may be dates
    too, and if the limits are whole days, so are the times. Time 0 is `start`, or the first of `after` if earlier.

    >>> best = optimize("spacing", sessions=3, exam=30, lead=7)
    >>> best.times, round(best.recall, 2), best.bounds
    ([20.0, 21.25, 23.0], 0.68, ('lead',))
    >>> optimize("spacing", sessions=2, exam=30, lead=7, after=[0]).times
    [21.5, 23.0]
    >>> [f"{day:%d %b}" for day in optimize("spacing", 3, exam="2027-03-31", lead=7, start="2027-03-01").dates]
    ['21 Mar', '22 Mar', '24 Mar']
    """
    scenario = as_scenario(scenario)
    scenario.refuse_sweep()
    if isinstance(scenario.network, Vesicles):
        raise refusal("network.kind", "vesicles", "cannot be practised. Optimise traces, or a network with weights.")
    window, unit = window_of(scenario, sessions, exam, lead, min_gap, start, after), scenario.time_unit
    if window.origin is not None or window.start:
        exam = window.exam / window.unit
    scenario = seeded(_with_schedules(scenario, window, {"massed": window.massed}), seed)
    scenario = with_timely_lesions(scenario.replace({"probes": {"times": [exam]}}))
    refuse_unused_retrieval(scenario)
    assert scenario.seed is not None
    plan = make_plan(scenario, (scenario.seed + 1) % 2**63)  # the scenario's own draws are kept for the final score
    scorer = None
    if plan.model.recall_by_count is not None and not plan.model.why_no_exact_retention:
        scorer = ExactObjective(plan.model, window.exam)
        found = multistart_search(lambda times: scorer(window.whole(times)), window)
    else:
        found = _search_by_simulation(scenario, plan, window)
    schedules = {"best": window.massed if found is None else found, "massed": window.massed, "uniform": window.uniform}
    scenario = _with_schedules(scenario, window, schedules)
    scenario = scenario.replace({"title": _title(window, unit), "probes.metrics": ["recall", "retained", "practices"]})
    if scorer:
        recalls = scorer(window.whole(np.array(list(schedules.values()))))
        table = exact_scores(dict(zip(schedules, recalls, strict=True)))
    else:
        table = simulated_scores(scenario)
    times = [(ticked / window.unit).tolist() for ticked in schedules.values()]
    table.insert(0, "times", pd.Series(times, table.index))
    bounds = () if found is None and window.slack else window.bounds(schedules["best"])
    every = 2.0 ** math.ceil(math.log2(max(window.exam / 100, 1) / window.unit))
    notes = _notes(plan.model, window, found, table)
    if scorer and found is not None and found[0] and not window.fixed:  # any other network knows its items already
        notes.append(
            f"The first session is the lesson itself, so nothing is known before {unit} {listed(times[0][:1])}. "
            "To keep the lesson at 0 and place only its reviews, give `--after 0` (in Python, after=[0])."
        )
    if window.start and (lesson := window.dates([0])):
        notes.append(f"Times count from the first fixed session, on {dated(lesson)}.")
    return Optimum(
        times=times[0],
        recall=float(table["recall"].iloc[0]),
        gain={str(name): float(gain) for name, gain in table["gain"].iloc[1:].items()},
        exact=bool(scorer) or not plan.model.is_random,
        bounds=bounds,
        notes=tuple(notes),
        table=table,
        scenario=scenario.replace({"probes.every": every, "probes.until": exam}),
        dates=window.dates(schedules["best"]),
        after=[tick / window.unit for tick in window.fixed],
    )


def _title(window: Window, unit: str) -> str:
    """A scenario has no calendar, so this is where its dates are kept."""
    title = f"The best times for {window.sessions}{' more' * bool(window.fixed)} session{'s' * (window.sessions > 1)}"
    if not (dates := window.dates([0, window.exam])):
        return title
    exam = f"{unit} {window.exam / window.unit:.6g}"
    return f"{title}: {unit} 0 is {dated(dates[:1])}, and the exam ({exam}) is {dated(dates[1:])}"


def _with_schedules(scenario: Scenario, window: Window, schedules: dict[str, Array]) -> Scenario:
    return scenario.replace(
        {"schedules": {name: {"times": (window.whole(at) / window.unit).tolist()} for name, at in schedules.items()}}
    )


def _search_by_simulation(scenario: Scenario, plan: Plan, window: Window) -> Array | None:
    """None where the laws leave timing no effect, so that a search would only pick the luckiest candidate."""
    model, law = plan.model, plan.model.dynamics.law
    if "recall" not in model.metrics["all"]:
        raise InputError(f"There is no recall to optimise, since {model.why_not('recall')}")
    if window.sessions > MOST_SIMULATED_SESSIONS:
        problem = f"too many to search by simulation. Give at most {MOST_SIMULATED_SESSIONS}."
        raise refusal("sessions", window.sessions, problem)
    timeless = (law.counts and law.relearns and not model.learns) or np.isinf(model.dynamics.initial).all()
    if not window.slack or (timeless and not model.is_damaged):
        return None
    replicates = min(scenario.replicates, _MOST_SEARCH_REPLICATES) if model.is_random else 1
    return pattern_search(lambda times: simulated_recall(plan, replicates, window.whole(times)), window)


def _notes(model: Model, window: Window, found: Array | None, table: pd.DataFrame) -> list[str]:
    law = model.dynamics.law
    if not window.slack:
        return ["The limits leave room for these times only."]
    if found is None:
        why = ' Under rule = "count" only the number of practices does.' if law.counts else ""
        return [f"Timing cannot matter here: all times give the same recall.{why}"]
    touched = "; ".join(_BOUNDS[name] for name in window.bounds(found))
    notes = [f"The answer lies on a bound: {touched}."] if touched else []
    has_gaps = window.sessions + len(window.fixed) > 1
    forgets_gaps = has_gaps and law.relearns and not (model.learns or model.is_damaged)
    if forgets_gaps and law.counts:
        notes.append('Under rule = "count" the gaps cannot matter: only the time of the first session does.')
    elif forgets_gaps and not law.strengthens and law.always_recruits:
        notes.append("Under this rule the gaps cannot matter: only the time of the last session does.")
    elif law.strengthens and has_gaps and np.array_equal(found, window.massed):
        notes.append("Massed practice wins when the exam follows so soon. For memory that lasts, raise `lead`.")
    unsure = table.index[(table["gain_low"] <= 0) & (table["gain_low"] < table["gain_high"])]
    if len(unsure):
        notes.append(f"Fresh draws show no clear gain over {' or '.join(unsure)} practice.")
    return notes
