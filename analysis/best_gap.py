"""The best gap between two sessions, against the time from the second to the test: python analysis/best_gap.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import neurosim as ns

HERE = Path(__file__).parent
PEOPLE = pd.Series({7: 3, 35: 8, 70: 12, 350: 27})  # the best gaps of Cepeda et al. 2008, by days to the test
GAPS = np.arange(0, 105.5, 0.5)


def scan(delays):
    """Exact recall under `lab`, as [gap, delay]. The second session is always on one day, so a probe is a delay."""
    review = GAPS[-1]
    scenario = ns.Scenario(
        preset="lab",
        forgetting={"mode": "deterministic"},
        schedules={str(gap): {"times": [review - gap, review]} for gap in GAPS},
        probes={"times": review + np.array(delays), "metrics": ["recall"]},
    )
    summary = ns.run(scenario, replicates=1).summary
    summary = summary.assign(gap=summary["schedule"].astype(float), delay=summary["time"] - review)
    return summary.pivot_table(index="gap", columns="delay", values="mean")


def best_gaps(recall):
    return recall.idxmax()


def cells_of_the_study():
    cells = pd.read_csv(HERE / "data/cepeda2008.csv")
    cells["gap"] = cells["practice_days"].str.split().str[1].astype(float)
    return cells.assign(delay=(cells["test_day"] - cells["gap"]).round())


def main():
    recall, cells = scan(np.union1d(PEOPLE.index, np.geomspace(2, 700, 25).round())), cells_of_the_study()
    best = best_gaps(recall)
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for delay in PEOPLE.index:
        (line,) = left.plot(recall[delay])
        left.plot("gap", "recall", "o", data=cells[cells["delay"] == delay], color=line.get_color(), markersize=4)
        left.text(107, recall[delay].iloc[-1], f"test after\n{delay} days", color=line.get_color(), va="center")
    left.set(xlabel="Gap between the two sessions (days)", ylabel="Recall", ylim=(0, 1.02), xlim=(-3, 128))
    left.set_title("Lines: the model. Dots: people")
    right.plot(best, color="black", label="the model (preset lab)")
    right.plot(PEOPLE, "o", color="tab:purple", label="people (Cepeda et al. 2008)")
    right.set(xlabel="Time to the test (days)", ylabel="Best gap (days)", xscale="log", ylim=(0, None))
    right.set_xticks(PEOPLE.index, PEOPLE.index)
    right.set_title("The best gap grows with the time to the test")
    right.legend(frameon=False)
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(HERE.parent / "docs/figures/best-gap.png", dpi=110)
    print(pd.DataFrame({"model": best, "people": PEOPLE}).dropna().rename_axis("days to the test").to_string())


if __name__ == "__main__":
    main()
