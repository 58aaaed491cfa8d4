"""Make the network and the task of the bundled scenario `bowl`: python analysis/make_bowl.py

Nothing is trained. The mean of r(⟨d, x⟩) over evenly spread directions d is |x|/π, and the mean of r(|x| − t) over
evenly spread thresholds t from 0 to 1 is |x|²/2.
"""

from pathlib import Path

import numpy as np

import neurosim as ns

SCENARIOS = Path(__file__).parents[1] / "scenarios"
DIRECTIONS, THRESHOLDS = 32, 16


def bowl() -> ns.Network:
    angles = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS
    weights = [
        np.array([np.cos(angles), np.sin(angles)]),
        np.full((DIRECTIONS, THRESHOLDS), np.pi / DIRECTIONS),
        np.full((THRESHOLDS, 1), 2 / THRESHOLDS),
    ]
    return ns.Network.from_arrays(weights, [np.zeros(DIRECTIONS), -(np.arange(THRESHOLDS) + 0.5) / THRESHOLDS, [0.0]])


def main() -> None:
    places = np.arange(32)  # on a spiral that fills the unit disc
    x = (np.sqrt((places + 0.5) / 32) * np.array([np.cos(2.4 * places), np.sin(2.4 * places)])).T
    bowl().save(SCENARIOS / "bowl-network.npz")
    np.savez(SCENARIOS / "bowl-task.npz", x=x, y=(x**2).sum(1))


if __name__ == "__main__":
    main()
