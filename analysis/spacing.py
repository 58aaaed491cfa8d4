"""The bundled scenario `spacing`, for the README: python analysis/spacing.py"""

from pathlib import Path

import matplotlib.pyplot as plt

import neurosim as ns

FIGURE = Path(__file__).parents[1] / "docs/figures/spacing.png"


def main():
    result = ns.run(ns.load("spacing", {"probes.metrics": ["recall"]}))
    figure, axes = plt.subplots(figsize=(8, 3.8), layout="constrained")
    result.plot(ax=axes)
    figure.savefig(FIGURE, dpi=110)


if __name__ == "__main__":
    main()
