"""A review log under the fitted model and under FSRS-6: python analysis/against_fsrs.py LOG [HOUR]

HOUR is when the learner's day starts, in UTC. It needs fsrs-rs-python. Both models see only passes and fails.
"""

import argparse

import numpy as np
import pandas as pd

import neurosim as ns

FOLDS = 5


def with_days(reviews, hour):
    """`elapsed` counts the days since the item's last review. Those with at least one are scored."""
    days = (reviews["time"] - pd.Timedelta(hours=hour)).dt.floor("D")
    elapsed = days.groupby(reviews["item"]).diff().dt.days.fillna(0).astype(int)
    return reviews.assign(elapsed=elapsed, rating=np.where(reviews["recalled"], 3, 1))


def folds(reviews):
    """As scikit-learn's TimeSeriesSplit on the scored rows: all that came earlier, and the rows to predict."""
    scored = reviews[reviews["elapsed"] > 0]
    size = len(scored) // (FOLDS + 1)
    for start in range(len(scored) - FOLDS * size, len(scored), size):
        yield reviews[reviews["time"] < scored["time"].iloc[start]], scored.iloc[start : start + size]


def fsrs_items(reviews, with_last):
    """For each scored row, its item's reviews up to it."""
    from fsrs_rs_python import FSRSItem, FSRSReview

    histories, items = {}, {}
    for row in reviews.itertuples():
        history = histories.setdefault(row.item, [])
        history.append(FSRSReview(row.rating, row.elapsed))
        if row.elapsed:
            items[row.Index] = FSRSItem(history if with_last else history[:-1])
    return items


def fsrs_chances(weights, items, rows):
    from fsrs_rs_python import FSRS

    stability = np.array(
        [state.stability for state in FSRS(weights).memory_state_batch([items[k] for k in rows.index])]
    )
    return (1 + (0.9 ** (-1 / weights[20]) - 1) * rows["elapsed"].to_numpy() / stability) ** -weights[20]


def log_loss(chances, recalled):
    return -np.log(np.where(recalled, chances, 1 - chances)).mean()


def losses(reviews):
    from fsrs_rs_python import DEFAULT_PARAMETERS, FSRS

    before, rows = fsrs_items(reviews, with_last=False), []
    for earlier, test in folds(reviews):
        weights = FSRS(DEFAULT_PARAMETERS).compute_parameters(list(fsrs_items(earlier, with_last=True).values()))
        chances = {
            "a constant": earlier.query("elapsed > 0")["recalled"].mean(),
            "FSRS-6, defaults": fsrs_chances(DEFAULT_PARAMETERS, before, test),
            "FSRS-6, optimised": fsrs_chances(weights, before, test),
            "traces, flashcards": ns.fit(earlier, free=[]).predict(reviews)[test.index],
            "traces, fitted": ns.fit(earlier).predict(reviews)[test.index],
        }
        rows.append({name: log_loss(chance, test["recalled"]) for name, chance in chances.items()})
    table = pd.DataFrame(rows, index=range(1, FOLDS + 1)).T
    return table.assign(mean=table.mean(axis=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log")
    parser.add_argument("hour", nargs="?", type=float, default=4)
    options = parser.parse_args()
    reviews = with_days(ns.read_reviews(options.log), options.hour)
    print(f"Log loss on the first review of a later day ({(reviews['elapsed'] > 0).sum():,} rows), by fold")
    print(losses(reviews).round(4))


if __name__ == "__main__":
    main()
