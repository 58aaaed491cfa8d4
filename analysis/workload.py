"""Recall against workload for the four adaptive schedulers: python analysis/workload.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import neurosim as ns

FIGURE = Path(__file__).parents[1] / "docs/figures/workload.png"
SETTINGS = {
    "leitner": ("factor", [1.3, 1.5, 2, 3, 5, 10]),
    "sm2": ("pass_grade", [3, 4, 5]),
    "fsrs": ("retention", [0.6, 0.7, 0.8, 0.85, 0.9, 0.95]),
    "target": ("recall", [0.6, 0.7, 0.8, 0.85, 0.9]),
}
FROM_DAY = 90  # by then every card has been met


def study():
    """For each scheduler and setting: practices per card in a year, and mean recall from `FROM_DAY` to its end."""
    points = pd.DataFrame(
        [(kind, key, value) for kind, (key, values) in SETTINGS.items() for value in values],
        columns=["scheduler", "key", "value"],
        dtype=object,
    ).rename(index=str)
    schedules = {name: {"kind": kind, key: value, "new_per_day": 10} for name, kind, key, value in points.itertuples()}
    result = ns.run(ns.load("schedulers", {"schedules": schedules, "probes.metrics": ["recall", "practices"]}))
    runs = result.trajectories.query("time >= @FROM_DAY").astype({"schedule": str})
    learners = runs.groupby(["schedule", "replicate"]).agg(recall=("recall", "mean"), practices=("practices", "last"))
    by_schedule = learners.groupby("schedule")
    return points.join(by_schedule.mean()).assign(margin=1.96 * by_schedule["recall"].sem())


def main():
    points = study()
    figure, axes = plt.subplots(figsize=(7.5, 4.8), layout="constrained")
    for (scheduler, key), rows in points.groupby(["scheduler", "key"], sort=False):
        (line,) = axes.plot("practices", "recall", "o-", data=rows, markersize=4, label=f"{scheduler}, by {key}")
        offset = {"sm2": (-6, 6), "leitner": (6, 0)}.get(scheduler, (5, -9))
        for row in rows.iloc[[0, -1]].itertuples():
            place = row.practices, row.recall
            axes.annotate(row.value, place, offset, textcoords="offset points", color=line.get_color(), size="small")
    axes.set(xlabel="Practices per card in a year", ylabel=f"Mean recall from day {FROM_DAY} on")
    axes.set_title("What recall costs: 300 cards, 10 new a day, preset flashcards")
    axes.legend(frameon=False, loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(FIGURE, dpi=110)
    print(points.round({"recall": 3, "practices": 1, "margin": 4}).to_string(index=False))


if __name__ == "__main__":
    main()
