"""From a network's outputs to the metrics `output`, `error`, `max_error` and `recall`."""

import math
from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import WIDTH, Array, full_like, largest, load, total

SCORED = ("output", "error", "max_error", "recall")


class Targets(NamedTuple):
    """What outputs are held against. Rows are padded by a vector, so that a load may start at any example."""

    values: Array  # [output, example]
    classes: Array  # [example]: the right argmax
    tolerance: float  # for a single output
    position: Array  # 0, 1, 2 and so on, for one vector


def pad_targets(values: Array, classes: Array, tolerance: float) -> Targets:
    """`values` are [example, output], in the network's precision."""
    padded_values = np.pad(values.T, [(0, 0), (0, WIDTH)]).copy()
    padded_classes = np.pad(classes.astype(values.dtype), (0, WIDTH))
    return Targets(padded_values, padded_classes, tolerance, np.arange(WIDTH, dtype=values.dtype))


@kernel
def _score(outputs: Array, first_row: int, targets: Targets, bounds: Array, scores: Array) -> None:
    rows, position = len(targets.values), load(targets.position, 0)
    zero = full_like(position, 0)
    for replicate in range(outputs.shape[0]):
        for probe in range(outputs.shape[1]):
            values = outputs[replicate, probe, first_row:]
            for group in range(len(bounds) - 1):
                start, stop = bounds[group], bounds[group + 1]
                sums, squares, worst, hits = zero, zero, zero, zero
                for example in range(start, stop, WIDTH):
                    inside = position < stop - example
                    best, choice, miss = full_like(zero, -np.inf), zero, zero
                    for row in range(rows):
                        value = load(values[row], example)
                        miss = np.where(inside, np.abs(value - load(targets.values[row], example)), 0)
                        sums += np.where(inside, value, 0)
                        squares += miss * miss
                        worst = np.maximum(worst, miss)
                        best, choice = np.maximum(best, value), np.where(value > best, row, choice)
                    right = choice == load(targets.classes, example) if rows > 1 else miss <= targets.tolerance
                    hits += np.where(inside & right, full_like(zero, 1), 0)
                scores[0, replicate, probe, group] = total(sums) / (rows * (stop - start))
                scores[1, replicate, probe, group] = math.sqrt(total(squares) / (rows * (stop - start)))
                scores[2, replicate, probe, group] = largest(worst)
                scores[3, replicate, probe, group] = total(hits) / (stop - start)


def score(outputs: Array, first_row: int, targets: Targets, bounds: Array) -> Array:
    """The `SCORED` metrics as [metric, replicate, probe, group]; a group is the examples between two `bounds`.

    `outputs` is [replicate, probe, row, example], from `aligned_empty`.
    """
    scores = np.empty((len(SCORED), *outputs.shape[:2], len(bounds) - 1))
    _score(outputs, first_row, targets, bounds, scores)
    return scores
