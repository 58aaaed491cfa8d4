"""Study tables, where a row is a group's recall after set practices: their columns, and each row's exact chance."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.neurons.exact import ExactRetention
from neurosim.errors import InputError, refusal, suggest
from neurosim.fitting.parameters import Family, Values
from neurosim.io.columns import PRACTICE, PRACTICES, Column
from neurosim.io.durations import LAST_TICK, TICKS
from neurosim.io.sources import NOTES
from neurosim.io.tables import NOT_A_PRACTICE, Table
from neurosim.laws.law import RECALL
from neurosim.laws.named import Search
from neurosim.laws.read_out import ReadOut, recall_by_count, recall_chance
from neurosim.scenario.scenario import Scenario

MOST_ROWS, MOST_PRACTICES = 100_000, 100
STUDY_COLUMNS = (
    Column("practice_days", "practice_day practice_times", unit="day", only_with_unit="practice"),
    Column("test_day", "test_days test_time", optional=True, unit="day", only_with_unit="test"),
    Column("retention_interval", optional=True, unit="day"),
    Column("recall", "recall_percent recall_pct percent_recall accuracy proportion_correct", optional=True),
    Column("recalled", "correct n_correct n_recalled", optional=True),
    Column("n", "answers trials count total out_of", optional=True),
    Column("condition", optional=True),
    Column("experiment", optional=True, identifies=True),
    Column("practices", optional=True, holds=PRACTICE.holds),
)
_recall_by_count = lru_cache(4096)(recall_by_count)  # most steps of a search leave the read-out as it is


@dataclass(frozen=True)
class Experiments(Family):
    """Several experiments share all parameters but those that are named after one, as in `stability[hopper]`."""

    names: list[str]

    def search(self, name: str) -> Search:
        return super().search(name.partition("[")[0])

    def scenario(self, values: Values) -> Scenario:
        """That of the first."""
        return super().scenario(self.values_in(self.names[0], values))

    @staticmethod
    def values_in(experiment: str, values: Values) -> Values:
        own = {name.removesuffix(f"[{experiment}]"): value for name, value in values.items()}
        return {name: value for name, value in own.items() if "[" not in name}


@dataclass(frozen=True)
class Conditions:
    """A row for each."""

    ticks: Array
    """Of its practices, in order, with −1 after the last; and then that of its test."""
    practices: Array
    """The kind of each of those, or −1 for the preset's."""
    experiment: Array
    """Its name, or "" if the table has none."""

    def where(self, rows: Array) -> "Conditions":
        return Conditions(self.ticks[rows], self.practices[rows], self.experiment[rows])

    @cached_property
    def _distinct(self) -> tuple["Conditions", Array]:
        keys = np.column_stack([self.ticks, self.practices, pd.factorize(self.experiment)[0]])
        _, first, rows = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return self.where(first), rows

    @cached_property
    def experiments(self) -> dict[str, Array]:
        """The rows of each."""
        return {name: np.flatnonzero(self.experiment == name) for name in dict.fromkeys(self.experiment.tolist())}

    def kinds(self, default: int) -> Array:
        return np.where(self.practices < 0, default, self.practices)

    def later_kinds(self, default: int) -> Array:
        """Of all practices but the first, which has nothing to retrieve."""
        return np.asarray(self.kinds(default)[:, 1:][self.ticks[:, 1:-1] >= 0])

    @property
    def groups(self) -> Array:
        """Equal conditions share a number."""
        return self._distinct[1]

    def chances(self, family: Family, sets: list[Values]) -> Array:
        """As [set of values, row]."""
        distinct, rows = self._distinct
        stacked: dict[str, Any] = {name: np.array([[values[name]] for values in sets]) for name in sets[0]}
        law, shape = family.law(stacked), (len(sets), len(distinct.ticks))
        if law.counts and len(np.unique(distinct.later_kinds(law.practice) == RECALL)) > 1:
            raise InputError('Under rule = "count" all practices are recall or none is. Use rule = "spacing".')
        initial, by_count = np.empty(shape), np.empty((*shape, family.traces.neurons + 1))
        for name, own in distinct.experiments.items():
            if isinstance(family, Experiments) and name not in family.names:
                raise refusal("experiment", name, f"should be one of those fitted. {suggest(name, family.names)}")
            its = Experiments.values_in(name, stacked)
            read_outs = map(ReadOut._make, np.hstack(np.broadcast_arrays(*family.read_out(its))).tolist())
            initial[:, own] = its["stability"] * TICKS["day"]
            by_count[:, own] = [[_recall_by_count(read_out, family.traces.neurons)] for read_out in read_outs]
        exact = ExactRetention(law, initial, intact=False)
        retention = exact.after(distinct.ticks[:, :-1], distinct.kinds(law.practice), distinct.ticks[:, -1])
        return np.asarray(recall_chance(by_count, retention[None])[:, rows])


class StudyTable(NamedTuple):
    table: pd.DataFrame
    """`practice_days`, `test_day` and `recall`, and any of `experiment`, `condition`, `practices` and `n`."""
    conditions: Conditions


def is_study(table: Table) -> bool:
    named = table.layout.columns or {}
    return any(column.role in named or column.among(map(str, table.cells)) for column in STUDY_COLUMNS[:2])


def read_conditions(table: Table) -> Conditions:
    """Its columns have the roles of `STUDY_COLUMNS`."""
    if len(table.cells) > MOST_ROWS:
        fix = "Give one for each condition, with its count `n`."
        raise InputError(f"{table.source} has over {MOST_ROWS:,} rows. {fix}")
    if table.layout.date_format:
        raise refusal("date_format", table.layout.date_format, "has no effect: a study table has no dates. Remove it.")
    practice, test = "practice_days", "test_day" if "test_day" in table else "retention_interval"
    if test not in table:
        raise table.lacks("test_day", "A study needs `test_day`, or `retention_interval` from the last practice. ")
    times = [own * TICKS[table.unit(practice)] for own in table.lists(practice)]
    tests, counts = table.numbers(test) * TICKS[table.unit(test)], np.array([len(own) for own in times])
    table.refuse(practice, counts > MOST_PRACTICES, f"has over {MOST_PRACTICES} practices. Fit a review log instead.")
    table.refuse(practice, np.array([own.min() for own in times]) < 0, "is before day 0. Count from the first one.")
    last = np.array([own.max() for own in times])
    tests = tests if test == "test_day" else last + tests
    early = tests + 0.5 < last
    table.refuse(test, early, f"comes before the last of {table.headers[practice]}. Count both from the same day 0.")
    table.refuse(test, tests > LAST_TICK, "is more than 100,000 years. Give it in days.")
    ticks = np.full((len(times), counts.max() + 1), -1)
    ticks[np.arange(counts.max() + 1) < counts[:, None]] = np.rint(np.concatenate(list(map(np.sort, times))))
    ticks[:, -1] = np.maximum(np.rint(tests), ticks.max(axis=1))
    practices = np.full(ticks[:, :-1].shape, -1)
    if "practices" in table:
        practices[ticks[:, :-1] >= 0] = _practices(table, times)
    names = table.names("experiment", optional=True) if "experiment" in table else [""] * len(times)
    return Conditions(ticks, practices, np.asarray(names).astype(str))


def _practices(table: Table, times: list[Array]) -> Array:
    """The kinds of all rows, each in the order of its times. An empty cell leaves them to the preset."""
    kinds = table.words("practices").mask(table.gaps("practices"), "").str.lower().str.findall(r"[^ ,'\"]+").tolist()
    unknown = np.array([not set(own) <= set(PRACTICES) for own in kinds])
    table.refuse("practices", unknown, f"each {NOT_A_PRACTICE}")
    unequal = np.array([len(own) not in (0, 1, len(days)) for own, days in zip(kinds, times, strict=True)])
    table.refuse("practices", unequal, "should have one word for each of the practice days, or one for all.")
    codes = ([PRACTICES.index(name) for name in own] or [-1] for own in kinds)
    pairs = zip(codes, times, strict=True)
    return np.concatenate([np.resize(own, len(days))[days.argsort(kind="stable")] for own, days in pairs])


def _recall(table: Table, trials: Array | None) -> Array:
    if "recall" not in table:
        if "recalled" not in table or trials is None:
            raise table.lacks("n" if "recalled" in table else "recall")
        recall = table.counts("recalled") / trials
        table.refuse("recalled", recall > 1, f"should be a count from 0 to {table.headers['n']}.")
        return np.asarray(recall)
    if trials is not None and not table.in_per_cent("recall"):
        values = table.numbers("recall")
        if np.all((values % 1 == 0) & (values <= trials)):
            problem = "may be a count of `n`, or per cent. Name the column `recalled` for counts, or `recall (%)`."
            table.refuse("recall", (values > 1) & (trials != 100), problem)
    if trials is not None and (header := table.headers["n"]) not in ("answers", "trials"):
        fix = "If it counts people, multiply it by the items that each was tested on, and name it `answers`"
        NOTES.warning("%s: `%s` is read as the answers behind each row. %s.", table.source, header, fix)
    return table.shares("recall")


def read_study(table: Table) -> StudyTable:
    table = table.with_roles(STUDY_COLUMNS)
    for role, spare in (("recall", "recalled"), ("test_day", "retention_interval")):
        if role in table and spare in table:
            table = table.with_role(spare, None)
    conditions = read_conditions(table)
    names = [role for role in ("experiment", "condition") if role in table]
    rows = pd.DataFrame({role: np.asarray(table.names(role, optional=True)) for role in names})
    days = conditions.ticks / TICKS["day"]
    rows["practice_days"] = [" ".join(f"{day:.10g}" for day in row[row >= 0]) for row in days[:, :-1]]
    if "practices" in table:
        rows["practices"] = [" ".join(PRACTICES[kind] for kind in own if kind >= 0) for own in conditions.practices]
    if (trials := table.counts("n") if "n" in table else None) is not None:
        table.refuse("n", trials < 1, "should be the number of answers behind the row.")
    rows = rows.assign(test_day=days[:, -1], recall=_recall(table, trials), **({} if trials is None else {"n": trials}))
    # Equal rows count once only if each condition otherwise has one row. Else they may be two people's equal scores.
    twice = rows.join(table.unused.astype(str).reset_index(drop=True).add_suffix(" ")).duplicated().to_numpy()
    named = "condition" in table and not rows[~twice].drop(columns="recall").duplicated().any()
    kept = ~twice if named else np.ones(len(rows), np.bool_)
    table.report_unused()
    return StudyTable(rows[kept].reset_index(drop=True), conditions.where(kept))
