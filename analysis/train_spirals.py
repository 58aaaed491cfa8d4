"""Make the network and the task of the bundled scenario `deep`: python analysis/train_spirals.py"""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax

SCENARIOS = Path(__file__).parents[1] / "scenarios"
SHAPES = [shape for sizes in pairwise([2, 48, 48, 48, 3]) for shape in (sizes, sizes[1:])]
WEIGHT_DECAY = 1e-4


def spirals(rng, points=64):
    y = np.repeat(np.arange(3), points)
    radius = np.tile(np.linspace(0.15, 1, points), 3)
    angle = 2 * np.pi * y / 3 + 4 * radius + rng.normal(0, 0.15, len(y))
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]).round(3), y


def unpack(vector):
    parts = np.split(vector, np.cumsum([np.prod(shape) for shape in SHAPES])[:-1])
    arrays = [part.reshape(shape) for part, shape in zip(parts, SHAPES, strict=True)]
    return list(zip(arrays[::2], arrays[1::2], strict=True))


def loss_and_gradient(vector, x, y):
    layers, values = unpack(vector), [x]
    for w, b in layers[:-1]:
        values.append(np.maximum(values[-1] @ w + b, 0))
    log_p = log_softmax(values[-1] @ layers[-1][0] + layers[-1][1], axis=1)
    slope, gradient = (np.exp(log_p) - np.eye(3)[y]) / len(y), []
    for (w, _), below in zip(layers[::-1], values[::-1], strict=True):
        gradient = [(below.T @ slope).ravel(), slope.sum(0), *gradient]
        slope = slope @ w.T * (below > 0)
    loss = -log_p[np.arange(len(y)), y].mean() + WEIGHT_DECAY / 2 * vector @ vector
    return loss, np.concatenate(gradient) + WEIGHT_DECAY * vector


def main():
    rng = np.random.default_rng(1)
    x, y = spirals(rng)
    start = np.concatenate([rng.normal(0, np.sqrt(2 / shape[0]), shape).ravel() for shape in SHAPES])
    fit = minimize(loss_and_gradient, start, (x, y), jac=True, method="L-BFGS-B", options={"maxiter": 60})
    layers = enumerate(unpack(fit.x.astype(np.float32)))
    arrays = {f"{letter}{index}": array for index, pair in layers for letter, array in zip("wb", pair, strict=True)}
    np.savez(SCENARIOS / "deep-network.npz", **arrays)
    task = pd.DataFrame({"x0": x[:, 0], "x1": x[:, 1], "y": y, "item": np.array(["red", "green", "blue"])[y]})
    task.to_csv(SCENARIOS / "deep-task.csv", index=False)


if __name__ == "__main__":
    main()
