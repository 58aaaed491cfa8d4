"""When two series diverge. Under common random numbers they are identical until then, so their difference is exact."""

from collections.abc import Iterator

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.plan import Plan
from neurosim.laws.named import PARAMETERS
from neurosim.runs.blocks import Job
from neurosim.runs.study import Study
from neurosim.scenario.schedules.calendars import NEVER
from neurosim.scenario.schedules.listed import ItemSessions
from neurosim.scenario.schedules.series import Arrivals, Sessions, Timetable
from neurosim.scenario.tables.forgetting import Forgetting
from neurosim.scenario.tables.network_kinds import Traces
from neurosim.scenario.tables.reinforcement import Reinforcement

_OUTSIDE_THE_MODEL = ("schedules", "probes", "replicates")
_OF_THE_CURVE = {
    f"forgetting.{key}" for key in ("curve", "stability", "half_life", "hardwired", *PARAMETERS["forgetting"])
}
_OF_THE_READ_OUT = {"task.tolerance"} | {
    f"network.{key}" for key in ("threshold", "minimum", "spread", "softness", "drift")
}


def certain(study: Study, first: Job, second: Job, metric: str, probes: Array) -> Array | bool:
    """At which of these probes the difference in a metric is the same in every replicate, by construction."""
    ours, theirs = study.known_plan(first.cell), study.known_plan(second.cell)
    if not (ours and theirs):
        return False
    if not (ours.is_random(first.schedule) or theirs.is_random(second.schedule)):
        return True
    timetable = ours.timetables[first.schedule]
    first_effects = [
        _first_lesion(ours, theirs) if key.startswith("lesions") else _first_effect(key, metric, ours, timetable)
        for key in _changed_keys(study, first.cell, second.cell)
    ]
    divergence = min([_first_difference(timetable, theirs.timetables[second.schedule]), *first_effects])
    return np.asarray((probes < divergence) | ((probes == 0) & ours.untouched[0] & theirs.untouched[0]))


def _changed_keys(study: Study, first: int, second: int) -> Iterator[str]:
    """The model's keys that differ between two cells. A swept key may be a whole table, or be unused in both."""
    for key, label in study.labels[first].items():
        name = key.partition(".")[0]
        if label == study.labels[second][key] or name in _OUTSIDE_THE_MODEL:
            continue
        one, other = (getattr(study.plans.scenario(cell), name) for cell in (first, second))
        if isinstance(one, Traces | Forgetting | Reinforcement) and type(one) is type(other):
            yield from (f"{name}.{field}" for field, value in one if not _alike(value, getattr(other, field)))
        else:
            yield key


def _first_lesion(*plans: Plan) -> int:
    return min((lesion.tick for plan in plans for lesion in plan.model.lesions), default=NEVER)


def _first_effect(key: str, metric: str, plan: Plan, timetable: Timetable) -> int:
    """The earliest tick at which a key can affect a metric."""
    if plan.model.has_history or not isinstance(timetable, Sessions | ItemSessions | Arrivals):
        return 0  # passes and fails decide what happens
    if key in _OF_THE_READ_OUT:
        return 0 if metric == "recall" else NEVER
    if isinstance(timetable, Arrivals):
        return 0
    first, blank = int(timetable.ticks.min(initial=NEVER - 1)), plan.model.starts_blank
    if key in _OF_THE_CURVE:
        return first + 1 if blank else 0
    only_strengthens = key in ("reinforcement.gain", "reinforcement.boost") and not plan.model.dynamics.law.is_checked
    if only_strengthens and blank:  # a first study has nothing to strengthen
        again = np.diff(timetable.owners) == 0 if isinstance(timetable, ItemSessions) else slice(None)
        return int(timetable.ticks[1:][again].min(initial=NEVER))
    return first if key.partition(".")[0] in ("reinforcement", "learning") else 0


def _first_difference(one: Timetable, other: Timetable) -> int:
    """The tick of the first session that two timetables do not share."""
    if _alike(one, other):
        return NEVER
    if not (isinstance(one, Sessions | ItemSessions) and isinstance(other, Sessions | ItemSessions)):
        return 0
    comparable = type(one) is type(other) and (isinstance(one, ItemSessions) or _alike(one.items, other.items))
    ours, theirs = _in_order(one), _in_order(other)
    shared = min(len(ours), len(theirs)) if comparable else 0
    shared = int(np.cumprod((ours[:shared] == theirs[:shared]).all(1)).sum())
    return int(min([*ours[shared:][:1, 0], *theirs[shared:][:1, 0]], default=NEVER))


def _in_order(sessions: Sessions | ItemSessions) -> Array:
    """A row for each session: its tick, its kind, and its item if items differ."""
    if isinstance(sessions, Sessions):
        return np.column_stack([sessions.ticks, sessions.practices, np.zeros_like(sessions.ticks)])
    return np.column_stack([sessions.ticks, sessions.practices, sessions.owners])[
        np.argsort(sessions.ticks, kind="stable")
    ]


def _alike(one: object, other: object) -> bool:
    """Whether two timetables, or two parts of them, are equal but for their place in the scenario."""
    if type(one) is not type(other):
        return False
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_alike, one, other))
    if fields := getattr(one, "__dataclass_fields__", None):
        return all(_alike(getattr(one, name), getattr(other, name)) for name in fields if name != "place")
    return np.array_equal(np.asarray(one), np.asarray(other))
