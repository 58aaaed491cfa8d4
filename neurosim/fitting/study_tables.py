"""Reading a study table, where a row is a group's recall after set practices."""

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError
from neurosim.fitting.studies import Conditions, StudyTable
from neurosim.io.durations import LAST_TICK, TICKS
from neurosim.io.tables import Table

MOST_ROWS, MOST_PRACTICES = 100_000, 100
_RECALL, _TRIALS = ("recall", "recall_percent", "recall_pct", "percent_recall"), ("n", "trials", "count", "total")


def is_study(table: Table) -> bool:
    return bool(table.find("practice_days", "practice_day", "test_day", "test_days"))


def read_conditions(table: Table) -> Conditions:
    practice, test = table.require("practice_days", "practice_day"), table.require("test_day", "test_days")
    if len(table.cells) > MOST_ROWS:
        raise InputError(
            f"{table.source} has over {MOST_ROWS:,} rows. Give one for each condition, with its count `n`."
        )
    days, tests = table.lists(practice), table.numbers(test)
    counts, end = np.array([len(own) for own in days]), LAST_TICK / TICKS["day"]
    table.refuse(practice, counts > MOST_PRACTICES, f"has over {MOST_PRACTICES} practices. Fit a review log instead.")
    table.refuse(practice, np.array([own.min() < 0 for own in days]), "is before day 0. Count from the first practice.")
    early = tests < [own.max() for own in days]
    table.refuse(test, early, f"comes before the last of {practice}. Count both from the same day 0.")
    table.refuse(test, tests > end, "is more than 100,000 years. Give it in days.")
    ticks = np.full((len(days), counts.max() + 1), -1)
    ticks[np.arange(counts.max() + 1) < counts[:, None]] = np.rint(
        np.concatenate(list(map(np.sort, days))) * TICKS["day"]
    )
    ticks[:, -1] = np.rint(tests * TICKS["day"])
    return Conditions(ticks)


def read_study(table: Table) -> StudyTable:
    conditions = read_conditions(table)
    columns: dict[str, Array] = {}
    if named := table.find("condition"):
        columns["condition"] = table.cells[named].astype(str).to_numpy()
    days = conditions.ticks / TICKS["day"]
    columns["practice_days"] = np.array([" ".join(f"{day:.10g}" for day in row[row >= 0]) for row in days[:, :-1]])
    columns["test_day"] = days[:, -1]
    if counted := table.find(*_TRIALS):
        trials = table.counts(counted)
        table.refuse(counted, trials < 1, "should be the number of answers behind the row.")
    if counted and not table.find(*_RECALL) and (passed := table.find("recalled", "correct")):
        columns["recall"] = table.counts(passed) / trials
        table.refuse(passed, columns["recall"] > 1, f"should be a count from 0 to {counted}.")
    else:
        columns["recall"] = table.shares(table.require(*_RECALL))
    rows = pd.DataFrame(columns | ({"n": trials} if counted else {}))
    kept = ~rows.duplicated().to_numpy() if named else np.ones(len(rows), np.bool_)  # a row pasted twice counts once
    return StudyTable(table.source, rows[kept].reset_index(drop=True), Conditions(conditions.ticks[kept]))
