"""Time fits, small and large, through Python and the command line: python -m benchmarks.fits [PATTERN ...]"""

import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import neurosim as ns
from analysis.against_fsrs import elapsed_days, fsrs_items
from benchmarks.timing import Job, chosen, ms, print_machine, print_table, race, times

PERSON = {"forgetting.stability": 2, "forgetting.exponent": 0.4, "reinforcement.gain": 2.5, "network.spread": 1.8}
"""Not the preset, so that the search has some way to go."""
REVLOG = "id integer primary key, cid, usn, ease, ivl, lastIvl, factor, time, type"
START = pd.Timestamp("2024-03-01T08:00Z")


def review_log(reviews: int) -> pd.DataFrame:
    """The first `reviews` of a simulated year, in which cards start on any day and no two have the same gaps."""
    rng, items = np.random.default_rng(1), reviews // 8
    course = {"schedules": {"own": {"kind": "fsrs"}}, "probes": {"times": [365]}}
    log = ns.review_log(ns.Scenario(preset="flashcards", seed=1, network={"items": items}, **course).replace(PERSON))
    item, first = pd.factorize(log["item"])[0], log["time"] == 0
    days = log["time"] + rng.integers(0, 300, items)[item] + rng.uniform(0, 0.2, len(log))
    log = pd.DataFrame(
        {
            "item": START.value // 10**6 + 1000 * item,
            "time": START + pd.to_timedelta(np.rint(days * 86_400_000), "ms"),
            "recalled": log["recalled"] | (first & (rng.random(len(log)) < 0.3)),
        }
    )
    return log.sort_values("time", ignore_index=True).head(reviews)


def write_csv(reviews: int, folder: Path) -> Path:
    log = review_log(reviews)
    columns = {"card_id": log["item"], "review_time": log["time"], "review_rating": 1 + 2 * log["recalled"]}
    pd.DataFrame(columns).to_csv(path := folder / "reviews.csv", index=False)
    return path


def write_collection(reviews: int, folder: Path) -> Path:
    log = review_log(reviews)
    rows = np.arange(len(log))
    stamps = np.maximum.accumulate(log["time"].dt.as_unit("ms").astype(np.int64) - rows) + rows  # no two alike
    columns = stamps, log["item"], 1 + 2 * log["recalled"], log["item"].duplicated()
    with closing(sqlite3.connect(path := folder / "collection.anki2")) as database, database:
        database.execute(f"create table revlog ({REVLOG})")
        insert = "insert into revlog values (?, ?, 0, ?, 9, 4, 2500, 6000, ?)"
        database.executemany(insert, np.column_stack(columns).tolist())
    return path


def write_study(conditions: int, folder: Path) -> Path:
    """One to six practices, and 100 answers to each condition."""
    rng = np.random.default_rng(1)
    days = [np.cumsum([0, *rng.integers(1, 30, rng.integers(6))]) for _ in range(conditions)]
    table = pd.DataFrame({"practice_days": [" ".join(map(str, own)) for own in days], "answers": 100, "recall": 0.5})
    table["test_day"] = [own[-1] for own in days] + np.geomspace(1, 350, conditions).round()
    chances = ns.fit(table, free=[], changes={"forgetting.stability": 2, "reinforcement.gain": 2}).predict(table)
    table.assign(recall=rng.binomial(100, chances) / 100).to_csv(path := folder / "study.csv", index=False)
    return path


CASES: dict[str, Callable[[Path], Path]] = {
    "10,000 reviews, CSV": partial(write_csv, 10**4),
    "A million reviews, CSV": partial(write_csv, 10**6),
    "A million reviews, Anki": partial(write_collection, 10**6),
    "A study of 40 conditions": partial(write_study, 40),
    "A study of 500 conditions": partial(write_study, 500),
}


def with_tables(path: Path) -> object:
    fitted = ns.fit(path)
    return fitted.estimates, fitted.scores


def against_fsrs(path: Path) -> str:
    """Both start from reviews in memory, which for FSRS are already cut into its training items."""
    if path.name != "reviews.csv" or not find_spec("fsrs_rs_python"):
        return ""
    from fsrs_rs_python import DEFAULT_PARAMETERS, FSRS

    reviews = ns.read_reviews(path)
    rated = reviews.assign(rating=1 + 2 * reviews["recalled"], elapsed=elapsed_days(reviews))
    items = list(fsrs_items(rated, with_last=True).values())
    ours, theirs = race([lambda: ns.fit(reviews), lambda: FSRS(DEFAULT_PARAMETERS).compute_parameters(items)], 5, 2)
    return times(ours / theirs)


def row(name: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = CASES[name](Path(folder))
        command = [sys.executable, "-m", "neurosim", "fit", path]
        jobs: list[Job] = [
            lambda: ns.fit(path),
            lambda: with_tables(path),
            lambda: subprocess.run(command, check=True, capture_output=True),
        ]
        return [name, *map(ms, race(jobs, 5, budget=3)), against_fsrs(path)]


def main() -> None:
    print_machine("pandas")
    ns.fit(review_log(1000))  # compiles
    columns = ["Data", "`ns.fit`, ms", "With intervals and scores, ms", "`neurosim fit`, ms", "Ours / fsrs-rs-python"]
    print_table("Fitting", columns, map(row, chosen(CASES)))


if __name__ == "__main__":
    main()
