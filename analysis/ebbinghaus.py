"""Ebbinghaus (1885) and Murre & Dros (2015) under both forgetting curves: python analysis/ebbinghaus.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import neurosim as ns

DATA = Path(__file__).parent / "data"
FIGURE = Path(__file__).parents[1] / "docs/figures/ebbinghaus.png"
STUDIES = {"Ebbinghaus 1885": "ebbinghaus1885.csv", "Murre & Dros 2015": "murre_dros2015.csv"}
# Savings are a share of the memory itself, so one neuron stands for it: the value is recruit·φ(t).
SHARE_RETAINED = {"network.neurons": 1, "network.threshold": 1}
FREE = {"exponential": ["stability", "recruit"], "power": ["stability", "exponent", "recruit"]}


def fit_both_curves(table):
    return {
        curve: ns.fit(table, free=free, changes=SHARE_RETAINED | {"forgetting.curve": curve})
        for curve, free in FREE.items()
    }


def main():
    figure, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    delays = pd.DataFrame({"practice_days": 0, "test_day": np.geomspace(0.007, 45, 200)})
    for axes, (study, file) in zip(panels, STUDIES.items(), strict=True):
        table = pd.read_csv(DATA / file)
        axes.plot(table["test_day"], table["recall"], "ko", label="people", zorder=3)
        for curve, fitted in fit_both_curves(table).items():
            error, held_out = 100 * fitted.scores["model"]
            print(f"\n{study}, {curve}: RMSE {error:.1f} points, and {held_out:.1f} held out")
            print(fitted.estimates.loc[FREE[curve]].to_string(float_format="{:.3g}".format))
            axes.semilogx(delays["test_day"], fitted.predict(delays), label=f"{curve}: RMSE {error:.1f} points")
        axes.set(title=study, xlabel="Time since learning", ylim=(0, 0.7))
        axes.set_xticks([1 / 72, 1 / 24, 9 / 24, 1, 6, 31], ["20 min", "1 h", "9 h", "1 day", "6 days", "31 days"])
        axes.minorticks_off()
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Savings")
    figure.savefig(FIGURE, dpi=110)


if __name__ == "__main__":
    main()
