"""How often a fit's intervals and forecasts hold, for simulated people and classes: python -m analysis.intervals"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pandas as pd

import neurosim as ns
from neurosim.fitting.parameters import POOLED
from tests.support.learners import QUICK, SLOW, next_reviews, with_form

PEOPLE = POOLED, SLOW, QUICK
SETUPS = {  # the logs of each person, the items, the days, the learners, and what rows share
    "one person, 500 items": (60, 500, 200, 1, {"form": 1}),
    "one person, 4,000 items": (15, 4000, 200, 1, {"form": 1}),
    "one person, 20,000 items": (10, 20_000, 200, 1, {"form": 1}),
    "the same, without form": (10, 20_000, 200, 1, {"form": 0}),
    "a class of 25": (30, 20, 50, 25, {"form": 0.7, "ability": 1.2, "easiness": 1}),
    "a class of 200": (15, 30, 50, 200, {"form": 0.7, "ability": 2, "easiness": 1.2}),
}
FIRST_SEED = 30_000  # the widening was set on others
DAYS_AHEAD = 40


def trial(items, days, learners, shared, seed):
    """Whether each interval holds the truth, and whether the forecast of each item's next review does."""
    person = PEOPLE[seed % len(PEOPLE)]
    log, _ = with_form(person, items, days + DAYS_AHEAD, seed, learners, **shared)
    if learners > 1:
        log = log.drop(columns=["grade", "seconds"])
    past, ahead = next_reviews(log, days)
    fitted, true = ns.fit(past), pd.Series({name: person[name] for name in SLOW} | shared)
    estimates, forecast = fitted.estimates.loc[true.index], fitted.forecast(ahead.filter(["learner", "item", "time"]))
    covered = true.between(estimates["ci_low"], estimates["ci_high"])
    held = forecast.low <= ahead["recalled"].mean() <= forecast.high
    return {"reviews": len(past), "forecast": held, "all parameters": covered.mean(), **covered}


def main():
    with ProcessPoolExecutor() as pool:
        for name, (logs, *setup) in SETUPS.items():
            seeds = range(FIRST_SEED, FIRST_SEED + logs * len(PEOPLE))
            shares = pd.DataFrame(pool.map(partial(trial, *setup), seeds)).mean()
            print(f"{name}: {len(seeds)} logs", shares.round(3).to_string(), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
