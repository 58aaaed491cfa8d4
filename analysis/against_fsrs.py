"""Review logs under the fitted model and under FSRS-6: python analysis/against_fsrs.py LOG [LOG ...]

It prints held-out log losses, and how forecasts did. It needs fsrs-rs-python, except for a log with `learner`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import neurosim as ns

FOLDS = 5
BASELINE = "FSRS-6, optimised"
CUTS = 0.5, 0.75


def elapsed_days(reviews):
    """The days since each item's last review. Those with at least one are scored."""
    starts = ns.LogAnalysis(reviews).workload()["day"]  # a day starts at the learner's quietest hour
    days = pd.Series(starts.searchsorted(reviews["time"], "right"))
    return days.groupby(reviews["item"]).diff().fillna(0).astype(int)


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


def losses(log):
    from fsrs_rs_python import DEFAULT_PARAMETERS, FSRS

    ratings = 1 + 2 * log["recalled"]
    reviews = log.assign(elapsed=elapsed_days(log), rating=log.get("grade", ratings).fillna(ratings))
    before, rows, formless = fsrs_items(reviews, with_last=False), [], {"network.form": 0}
    for earlier, test in folds(reviews):
        weights = FSRS(DEFAULT_PARAMETERS).compute_parameters(list(fsrs_items(earlier, with_last=True).values()))
        own = log.loc[earlier.index]
        fits = {
            "flashcards": ns.fit(own, free=[]),
            "fit: passes and fails": ns.fit(own.drop(columns=["grade", "seconds"], errors="ignore"), changes=formless),
            "and grades and times": ns.fit(own, changes=formless),
            "and form (the default)": ns.fit(own),
        }
        chances = {
            "a constant": earlier.query("elapsed > 0")["recalled"].mean(),
            "FSRS-6, defaults": fsrs_chances(DEFAULT_PARAMETERS, before, test),
            BASELINE: fsrs_chances(weights, before, test),
        } | {name: fitted.predict(log)[test.index] for name, fitted in fits.items()}
        rows.append({name: log_loss(chance, test["recalled"]) for name, chance in chances.items()})
    return pd.DataFrame(rows).mean()


def backtests(log, cuts=CUTS):
    """The log is cut, and the first part forecasts the share that passes at each item's next review."""
    rows = []
    for cut in cuts:
        is_earlier = log["time"] < log["time"].iloc[int(cut * len(log))]
        earlier, following = log[is_earlier], log[~is_earlier].drop_duplicates("item")
        following = following[following["item"].isin(earlier["item"])]
        forecast = ns.fit(earlier).forecast(following[["item", "time"]])
        rows.append({"cut": cut, "n": len(following), **forecast._asdict(), "recalled": following["recalled"].mean()})
    table = pd.DataFrame(rows).rename(columns={"recall": "forecast"})
    return table.assign(held=table["recalled"].between(table["low"], table["high"]))


def in_short(tests):
    miss, half = (tests["forecast"] - tests["recalled"]).abs().mean(), (tests["high"] - tests["low"]).mean() / 2
    held = f"The range held in {tests['held'].sum()} of {len(tests)}"
    return f"{held}. Its mean half-width is {100 * half:.1f} points, and the mean miss {100 * miss:.1f}."


def losses_of_a_class(log):
    """Fitted to every other learner, and scored on every answer of the rest."""
    is_seen = pd.factorize(log["learner"], sort=True)[0] % 2 == 0
    seen, unseen = log[is_seen], log[~is_seen]
    answered, alike = unseen["recalled"].notna().to_numpy(), {f"network.{key}": 0 for key in ("ability", "easiness")}
    chances = {
        "a constant": seen["recalled"].mean(),
        "all alike": ns.fit(seen, changes=alike | {"network.form": 0}).predict(unseen)[answered],
        "ability, easiness and form": ns.fit(seen).predict(unseen)[answered],
    }
    return pd.Series({name: log_loss(p, unseen["recalled"][answered].astype(bool)) for name, p in chances.items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    logs = {str(path): ns.read_reviews(path) for path in parser.parse_args().logs}
    for name in [name for name, log in logs.items() if "learner" in log and log["learner"].nunique() > 1]:
        print(f"{name}: log loss on learners that the fit never saw")
        print(losses_of_a_class(logs.pop(name)).round(4).to_string(), end="\n\n")
    if logs:
        table = pd.DataFrame({name: losses(log) for name, log in logs.items()})
        table["mean change, %"] = (100 * (table / table.loc[BASELINE] - 1).mean(axis=1)).round(1)
        print("Log loss on the first review of a later day, over five time-ordered folds")
        print(table.round(4).to_string())
        tests = pd.concat({name: backtests(log).set_index("cut") for name, log in logs.items()})
        print("\nForecasts of each item's next review", tests.round(3).to_string(), in_short(tests), sep="\n")


if __name__ == "__main__":
    main()
