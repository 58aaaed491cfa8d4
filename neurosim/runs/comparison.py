"""Paired differences between two series of a run: two schedules, or two cells of a sweep.

Under common random numbers the two are identical until they diverge, so that far their difference is exact.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.plan import Plan
from neurosim.errors import InputError, refusal
from neurosim.io.durations import TICKS
from neurosim.laws.named import PARAMETERS
from neurosim.runs.blocks import Job
from neurosim.runs.statistics import Moments, paired_half_width, trusted_parts, unseen_share
from neurosim.runs.stores import Store
from neurosim.runs.study import RowsBySeries, Study
from neurosim.runs.tables import SHARES, independent_parts, labelled_frame
from neurosim.scenario.schedules.calendars import NEVER
from neurosim.scenario.schedules.listed import ItemSessions
from neurosim.scenario.schedules.series import Arrivals, Sessions, Timetable
from neurosim.scenario.sweep import Labels, chosen, described
from neurosim.scenario.tables.forgetting import Forgetting
from neurosim.scenario.tables.network_kinds import Traces
from neurosim.scenario.tables.reinforcement import Reinforcement

Side: TypeAlias = str | Mapping[str, object]
"""A schedule's name, or values for some of `schedule` and the swept keys."""
_OUTSIDE_THE_MODEL = ("schedules", "probes", "replicates")
_OF_THE_CURVE = {
    f"forgetting.{key}" for key in ("curve", "stability", "half_life", "hardwired", *PARAMETERS["forgetting"])
}
_OF_THE_READ_OUT = {"task.tolerance"} | {
    f"network.{key}" for key in ("threshold", "minimum", "spread", "softness", "drift")
}


class Comparer:
    def __init__(self, store: Store, summary: pd.DataFrame) -> None:
        self.store, self.study, self.summary = store, store.study, summary

    def compare(self, first: Side, second: Side) -> pd.DataFrame:
        """A block of rows for each pair of series that differ only as the sides do."""
        ours, theirs = self._labels("first", first), self._labels("second", second)
        if ours.keys() != theirs.keys():
            raise refusal("second", second, f"should name the same keys as `first`: {', '.join(ours)}.")
        blocks, labels = [], []
        for job in self.study.jobs():
            own = self.study.labels[job.cell] | {"schedule": job.schedule}
            other = own | theirs
            if ours.items() <= own.items() and other["schedule"] in self.study.schedules[self.study.position(other)]:
                blocks.append(self._rows(job, self.study.job(self.study.position(other), str(other["schedule"]))))
                shown = own.keys() - {"schedule"} if "schedule" in ours else own.keys()
                labels.append({key: label for key, label in own.items() if key in shown and other[key] == label})
        if not any(len(block["time"]) for block in blocks):
            sides = f"{described(ours)} and {described(theirs)}"
            raise InputError(f"{sides} share no schedule, probe or metric to compare.")
        return labelled_frame(blocks, labels)

    def _labels(self, name: str, side: Side) -> Labels:
        values = dict(side) if isinstance(side, Mapping) else {"schedule": side}
        if not values:
            raise refusal(name, side, "should name a schedule, or give values of swept keys.")
        return chosen(self.study.sweep | {"schedule": self.study.schedule_names}, values)

    def _rows(self, first: Job, second: Job) -> dict[str, Array]:
        ours, theirs = self.rows[first.series], self.rows[second.series]
        metrics, probes = [metric for metric in ours if metric in theirs], self._shared_probes(first, second)
        figures = self.figures(first, second, metrics) if len(probes) and metrics else np.zeros((0, 3, 0))
        columns = {
            "time": np.repeat(probes / TICKS[self.study.scenarios[first.cell].time_unit], len(metrics)),
            "metric": np.tile(np.array(metrics, object), len(probes)),
        }
        ends = zip(("difference", "ci_low", "ci_high"), figures.transpose(1, 2, 0).reshape(3, -1), strict=True)
        return columns | dict(ends)

    def figures(self, first: Job, second: Job, metrics: Sequence[str]) -> Array:
        """The mean difference and the ends of its interval, as [metric, figure, probe], at the probes of both."""
        pair, probes = (first, second), self._shared_probes(first, second)
        count = min(len(first.replicates), len(second.replicates))
        found = {metric: Moments(probes.shape) for metric in metrics}
        for ours, theirs in _in_step(*(self._pieces(job.only(0, count), metrics, probes) for job in pair), count=count):
            for differences, one, other in zip(found.values(), ours, theirs, strict=True):
                differences.add(one - other)
        figures = []
        for metric, differences in found.items():
            jump = np.maximum(self._unseen_jump(first, metric, probes), self._unseen_jump(second, metric, probes))
            # A user's function may have dice of its own, so the construction alone is not trusted.
            exact = _certain(self.study, first, second, metric, probes) & (differences.squares == 0)
            mean, half = differences.mean, np.where(exact, 0, paired_half_width(differences, jump))
            ends = mean - half, mean + half
            figures.append([mean, *((np.fmax(ends[0], -1), np.fmin(ends[1], 1)) if metric in SHARES else ends)])
        return np.array(figures)

    def _shared_probes(self, first: Job, second: Job) -> Array:
        ours, theirs = self.study.probes(first.cell), self.study.probes(second.cell)
        return ours if ours is theirs else np.intersect1d(ours, theirs)

    def _columns(self, job: Job, probes: Array) -> Array | slice:
        own = self.study.probes(job.cell)
        return slice(None) if len(own) == len(probes) else own.searchsorted(probes)

    def _pieces(self, job: Job, metrics: Sequence[str], probes: Array) -> Iterator[list[Array]]:
        columns = self._columns(job, probes)
        for block in self.store.blocks(job, [("all", metric) for metric in metrics]):
            yield [block.scores["all", metric][:, columns] for metric in metrics]

    @cached_property
    def rows(self) -> RowsBySeries:
        return self.study.rows_by_series(self.summary)

    @cached_property
    def _figures(self) -> list[Array]:
        return [self.summary[name].to_numpy() for name in ("mean", "sd", "ci_high")]

    def _unseen_jump(self, job: Job, metric: str, probes: Array) -> Array | float:
        """How far a pair might differ from the rest, when none did: by one thing drawn, or by the spread of runs."""
        n, (mean, sd, high) = len(job.replicates), (column[self.rows[job.series][metric]] for column in self._figures)
        if metric in SHARES:
            plan = self.study.known_plan(self.study.firsts[job.cell])
            parts = np.min(independent_parts(plan, job.schedule, "all", metric)) if plan else 1
            return 1 / trusted_parts(mean, sd, n, parts)
        jump = np.where(sd > 1e-12 * np.abs(mean), sd, (high - mean) / unseen_share(n))  # as the summary took it
        return np.asarray(jump[self._columns(job, probes)])


def _in_step(*streams: Iterator[list[Array]], count: int) -> Iterator[list[list[Array]]]:
    """The first `count` rows of streams that are cut in different places, in pieces that are cut alike."""
    pieces: list[list[Array]] = [[np.zeros(0)] for _ in streams]
    while count:
        pieces = [piece if len(piece[0]) else next(stream) for piece, stream in zip(pieces, streams, strict=True)]
        rows = min(count, *(len(piece[0]) for piece in pieces))
        yield [[values[:rows] for values in piece] for piece in pieces]
        pieces, count = [[values[rows:] for values in piece] for piece in pieces], count - rows


def _certain(study: Study, first: Job, second: Job, metric: str, probes: Array) -> Array | bool:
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
    order = np.argsort(sessions.ticks, kind="stable")
    return np.column_stack([sessions.ticks, sessions.practices, sessions.owners])[order]


def _alike(one: object, other: object) -> bool:
    """Whether two timetables, or two parts of them, are equal but for their place in the scenario."""
    if type(one) is not type(other):
        return False
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_alike, one, other))
    if fields := getattr(one, "__dataclass_fields__", None):
        return all(_alike(getattr(one, name), getattr(other, name)) for name in fields if name != "place")
    return np.array_equal(np.asarray(one), np.asarray(other))
