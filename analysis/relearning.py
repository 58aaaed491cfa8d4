"""Savings, and massed against spaced retraining, in the scenario `relearning`: python analysis/relearning.py"""

from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import neurosim as ns

DAY = 180


def held_out(scenario):
    """Mean accuracy on the digits that are never practised, as [time, schedule]."""
    summary = ns.run(scenario).summary_by("item").query("item == 'held_out' and metric == 'recall'")
    return summary.pivot_table(index="time", columns="schedule", values="mean")


def blank_network(sizes=(64, 64, 32, 10)):
    """He's initial weights."""
    rng = np.random.default_rng(0)
    return ns.Network.from_arrays([np.float32(rng.normal(0, (2 / n) ** 0.5, (n, m))) for n, m in pairwise(sizes)])


def learning_curves(steps, replicates=100):
    """Accuracy after 0, 1, 2 and so on steps, a second apart, once half the neurons are lost: the same for both."""
    times = [f"{DAY * 86400 + second} s" for second in range(steps + 1)]
    changes = {"schedules": {"steps": {"times": times[1:], "items": ["practised"]}}, "learning.steps": 1}
    probes = {"times": times, "metrics": ["recall"], "by": ["item"]}
    scenario = ns.load("relearning", changes | {"probes": probes, "replicates": replicates})
    networks = {"relearning": scenario.network, "learning from blank weights": blank_network()}
    return {name: held_out(scenario.replace({"network": one})).to_numpy()[:, 0] for name, one in networks.items()}


def main():
    curves, schedules = learning_curves(120), held_out(ns.load("relearning", {"probes.every": 2}))
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
    for (name, curve), style in zip(curves.items(), ("-", "--"), strict=True):
        left.plot(curve, style, color="black", label=name)
        print(f"{name}: {curve[0]:.1%} at first, and 85% after {np.flatnonzero(curve >= 0.85)[0]} steps")
    right.plot(schedules, label=schedules.columns)
    left.set(title="Savings, with half the neurons lost", xlabel="Gradient steps", ylabel="Held-out accuracy")
    right.set(title="Five sessions of ten steps", xlabel="Time (days)", ylim=(0, 1.02))
    for axes in (left, right):
        axes.legend(frameon=False, loc="lower right")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs/figures/relearning.png", dpi=110)
    print(schedules.agg(["mean", lambda column: column.iloc[-1]]).set_axis(["mean", f"day {DAY}"]).round(3))


if __name__ == "__main__":
    main()
