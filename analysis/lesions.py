"""Random, focal and spreading damage to a trained network, with and without practice: python analysis/lesions.py"""

from pathlib import Path

import matplotlib.pyplot as plt

import neurosim as ns

# Each lesion strikes 32 of the 96 neurons on average.
CASES = {
    "Random: a third of all neurons": {"lesions.stroke": {"time": 30, "share": 1 / 3}, "forgetting.contagion": 0},
    "Focal: half of layer 1": {"forgetting.contagion": 0},
    "Spreading: the same, with contagion": {},
}
LABELS = {"none": "no practice", "fortnightly": "practice every two weeks"}


def main():
    figure, panels = plt.subplots(2, 3, figsize=(11, 5.6), sharex=True, sharey=True, layout="constrained")
    for (case, changes), (top, bottom) in zip(CASES.items(), panels.T, strict=True):
        result = ns.run(ns.load("lesion", changes | {"probes.every": 1}), replicates=400)
        accuracy = result.summary_by("item").query("item == 'held_out' and metric == 'recall'")
        retained = result.summary_by("layer").query("metric == 'retained'")
        for colour, (schedule, label) in zip(("C0", "C1"), LABELS.items(), strict=True):
            own = accuracy[accuracy["schedule"] == schedule].set_index("time")
            top.plot(own["mean"], color=colour, label=label)
            top.fill_between(own.index, own["ci_low"], own["ci_high"], color=colour, alpha=0.25, lw=0)
            for layer, style in {1: "--", 2: "-"}.items():
                rows = retained[(retained["schedule"] == schedule) & (retained["layer"] == layer)]
                name = f"layer {layer}" if schedule == "none" else None
                bottom.plot(rows["time"], rows["mean"], style, color=colour, label=name)
            days = (
                f"day {day}: {own['mean'][day]:.1%} ± {(own['ci_high'] - own['mean'])[day]:.1%}"
                for day in (29, 30, 180)
            )
            print(f"{case}, {label}.", ", ".join(days))
        top.set(title=case, ylim=(0, 1.02))
        bottom.set_xlabel("Time (days)")
    for axes, name in zip(panels[:, 0], ("Held-out accuracy", "Share of neurons retained"), strict=True):
        axes.set_ylabel(name)
        axes.legend(frameon=False, loc="lower left")
    for axes in panels.flat:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs/figures/lesions.png", dpi=110)


if __name__ == "__main__":
    main()
