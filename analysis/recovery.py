"""Logs simulated from known people, fitted back: python analysis/recovery.py"""

import pandas as pd
from against_fsrs import log_loss

import neurosim as ns

KEYS = [
    "forgetting.stability", "forgetting.exponent", "reinforcement.gain", "reinforcement.recruit",
    "network.threshold", "network.spread", "network.softness", "network.drift",
]  # fmt: skip
PEOPLE = {
    "flashcards": [0.84, 0.486, 4.09, 0.655, 3.63, 2.31, 0.45, 0.04],
    "slow to forget": [10, 0.9, 1.2, 0.45, 2.5, 1.0, 0.8, 0.1],
    "quick to forget": [0.1, 0.3, 1.5, 0.85, 4.5, 1.2, 0.3, 0.02],
}
LOGS = 15


def trial(keys, replicate):
    """Fit to one log, and score on another of the same person."""
    course = {"schedules": {"own": {"kind": "fsrs"}}, "probes": {"times": [300]}}
    scenario = ns.Scenario(preset="flashcards", seed=1, network={"items": 1000}, **course).replace(keys)
    log, fresh = (ns.review_log(scenario, 2 * replicate + other) for other in (0, 1))
    fits = {"preset": ns.fit(log, free=[]), "fitted": ns.fit(log), "true": ns.fit(log, free=[], changes=keys)}
    later = (fresh["time"] > 0).to_numpy()
    losses = {name: log_loss(fit.predict(fresh)[later], fresh["recalled"][later]) for name, fit in fits.items()}
    true = pd.Series(fits["true"].parameters)
    estimates = fits["fitted"].estimates.loc[true.index]
    covered = true.between(estimates["ci_low"], estimates["ci_high"])
    return {"reviews": len(log), **losses, "covered": covered.mean(), **covered}


def main():
    people = {name: dict(zip(KEYS, values, strict=True)) for name, values in PEOPLE.items()}
    means = {name: pd.DataFrame([trial(keys, k) for k in range(LOGS)]).mean() for name, keys in people.items()}
    print("Log losses, and the share of intervals that cover: in all, and by parameter")
    print(pd.DataFrame(means).round(4))


if __name__ == "__main__":
    main()
