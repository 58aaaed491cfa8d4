"""How long neurons live under crammed and spaced practice, from event logs: python analysis/lifetimes.py"""

from pathlib import Path

import matplotlib.pyplot as plt

import neurosim as ns

END = 365


def main():
    events = ns.run(ns.load("spacing", {"probes.events": True}), replicates=100).events
    curves = ns.survival(ns.lifetimes(events, until=END))
    print(ns.firing_counts(events).groupby("schedule")[["firings", "learned", "reinforced", "lost"]].mean().round(2))
    print(curves[curves["survival"] <= 0.5].groupby("schedule")["age"].min().round(1).rename("median life, days"))

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for schedule, curve in curves[curves["age"] > 0.01].groupby("schedule"):
        left.step(curve["age"], curve["survival"], where="post", label=schedule)
        left.fill_between(curve["age"], curve["ci_low"], curve["ci_high"], step="post", alpha=0.2)
    left.set(xscale="log", xlabel="Age since learned (days)", ylabel="Share still retained", ylim=(0, 1.02))
    left.legend(title="Band: 95% interval", frameon=False)
    left.spines[["top", "right"]].set_visible(False)
    ns.plot_raster(events.query("schedule == 'weekly' and replicate == 0 and item < 5"), until=60, ax=right)
    right.set_xlabel("Time (days), under weekly practice")
    figure.savefig(Path(__file__).parents[1] / "docs/figures/lifetimes.png", dpi=110)


if __name__ == "__main__":
    main()
