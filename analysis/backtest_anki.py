"""The last 30 days of review logs, simulated beside real: python analysis/backtest_anki.py LOG [LOG ...]

The model is fitted to what came before, and goes on under `kind = "anki"` with no limit on reviews, and with the
options of the largest deck or else Anki's defaults. Of the 30 days it is
told only on which the learner studied, and how many new cards they began. A log does not say which cards were
suspended or deleted, so those that had rested for over five times their last gap and a month are taken to be.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import neurosim as ns
from neurosim.fitting.going_on import deck_keys
from neurosim.fitting.logs.reading import read_log

DAYS, REPLICATES = 30, 10
DAY, SPACED = pd.Timedelta(days=1), 0.25


def figures(rows, seconds):
    """`rows` has each review's `elapsed_days`, which is NaN at a first view."""
    spaced = rows[rows["elapsed_days"] >= SPACED]
    first = spaced[spaced["item"].isin(rows.loc[rows["elapsed_days"].isna(), "item"])].drop_duplicates("item")
    return {
        "reviews": len(rows),
        "minutes": seconds / 60,
        "pass": 100 * spaced["recalled"].mean(),
        "new cards": len(first),
        "first spaced pass": 100 * first["recalled"].mean(),
    }


def options(path):
    """Those of the deck with the most cards, if the log is a collection."""
    collection = read_log(path).collection
    deck = collection and collection.decks.get(collection.cards["deck"].mode()[0])
    return deck_keys(deck) if deck else {}


def backtest(path, earlier):
    """Of the 30 days that end so many days of study `earlier` than the log."""
    reviews = ns.read_reviews(path)
    starts = ns.LogAnalysis(reviews).workload()["day"]  # a day starts at the learner's quietest hour
    studied = np.unique((reviews["time"] - starts.iloc[0]) // DAY)
    cut = starts.iloc[0] + (studied[-1 - earlier] + 1 - DAYS) * DAY
    reviews = reviews.assign(elapsed_days=reviews.groupby("item")["time"].diff() / DAY)
    real = reviews[reviews["time"].between(cut, cut + DAYS * DAY, "left")]
    days, new = set((real["time"] - cut) // DAY), int(real["elapsed_days"].isna().sum())
    plan = {"kind": "anki", "skip_days": sorted(set(range(DAYS)) - days), "new_per_day": -(-new // len(days))}
    before = reviews[reviews["time"] < cut]
    last = before.groupby("item").agg(time=("time", "max"), gap=("elapsed_days", "last")).fillna({"gap": 0})
    resting = (cut - last["time"]) / DAY > 5 * last["gap"] + 30
    status = before["item"].map(resting).map({True: "suspended", False: "active"})
    fitted = ns.fit(before[["item", "time", "grade", "seconds"]].assign(status=status))
    scenario = fitted.going_on(DAYS - 0.5, {"as now": options(path) | plan | {"daily_limit": 9999}}, now=cut + DAY / 2)
    scenario = scenario.replace(
        {"seed": 1, "network.items": [*scenario.network.history, *(f"+{k}" for k in range(new))]}
    )
    minutes = ns.run(scenario, replicates=REPLICATES).trajectories.groupby("replicate")["minutes"].last()
    simulated = pd.DataFrame(figures(ns.review_log(scenario, k), 60 * minutes[k]) for k in range(REPLICATES))
    return pd.DataFrame({"real": figures(real, real["seconds"].sum()), "simulated": simulated.mean()}).stack()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--earlier", type=int, default=0, help="End the backtest so many days of study earlier.")
    given = parser.parse_args()
    table = pd.DataFrame({path.stem: backtest(path, given.earlier) for path in given.logs}).T
    print(table.round(1).to_string())
    misses = table["first spaced pass"].diff(axis=1)["simulated"].dropna()
    print(
        f"First spaced review of new cards: off by {misses.abs().mean():.1f} points on average in {len(misses)} logs."
    )
