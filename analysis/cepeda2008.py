"""The spacing effect of Cepeda et al. (2008), in people and in the model: python analysis/cepeda2008.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import neurosim as ns

DATA = Path(__file__).parent / "data/cepeda2008.csv"
FIGURE = Path(__file__).parents[1] / "docs/figures/cepeda2008.png"


def read_cells():
    cells = pd.read_csv(DATA, index_col="condition")
    days = cells["practice_days"].map(lambda text: np.array(text.split(), float))
    return cells.assign(days=days, gap=days.map(np.ptp), delay=(cells["test_day"] - days.map(max)).round(5))


def simulate(cells, keys):
    """Each cell is an item, with its practices moved so that all the tests fall on one day."""
    test = cells["test_day"].max()
    scenario = ns.Scenario(
        preset="lab",
        network={"items": list(cells.index)},
        schedules={"study": {"item_times": (cells["days"] + test - cells["test_day"]).to_dict()}},
        probes={"times": [test], "metrics": ["recall"], "by": ["item"]},
    )
    result = ns.run(scenario.replace(keys), replicates=20_000, seed=1)
    return result.summary_by("item").set_index("item")["mean"].loc[cells.index].to_numpy()


def papers_rule():
    """The keys under which Eq. 15 comes closest, given the power curve and the read-out of `lab`."""
    best = ns.fit(DATA, changes={"reinforcement.rule": "count"}).scenario
    return {"forgetting": best.forgetting, "reinforcement": best.reinforcement}


def rmse(cells, predicted):
    return 100 * np.sqrt(np.mean((predicted - cells["recall"]) ** 2))


def draw(cells, models):
    figure, panels = plt.subplots(1, len(models), figsize=(10, 4.4), sharey=True, layout="constrained")
    for axes, (name, predicted) in zip(panels, models.items(), strict=True):
        for delay, rows in cells.assign(model=predicted).query("gap > 0").groupby("delay"):
            (line,) = axes.plot(rows["gap"], rows["model"])
            axes.plot(rows["gap"], rows["recall"], "o", color=line.get_color(), label=f"{delay:g} days")
        axes.set(title=f"{name}: RMSE {rmse(cells, predicted):.1f} points", xlabel="Gap before the review (days)")
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        axes.set_xticks(ticks := [0, 1, 2, 4, 7, 14, 21, 35, 70, 105], map(str, ticks))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="Recall at the test", ylim=(0, 1.02))
    figure.legend(*panels[0].get_legend_handles_labels(), title="Test after", loc="outside right center", frameon=False)
    figure.suptitle("Cepeda et al. 2008: people (points) and the model (lines)")
    return figure


def main():
    cells = read_cells()
    models = {"spacing (lab)": simulate(cells, {}), "count (Eq. 15)": simulate(cells, papers_rule())}
    for name, predicted in models.items():
        print(f"{name}: RMSE {rmse(cells, predicted):.2f} points over {len(cells)} cells")
    fitted = ns.fit(DATA)
    print(f"\nThe fit, by the exact p(t)\n{fitted.estimates.dropna().round(3)}\n\nRMSE\n{fitted.scores.round(4)}")
    draw(cells, models).savefig(FIGURE, dpi=110)


if __name__ == "__main__":
    main()
