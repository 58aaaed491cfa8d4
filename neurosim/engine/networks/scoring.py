"""From a network's outputs to the metrics `output`, `error`, `max_error` and `recall`."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import WIDTH, Array, full_like, largest, load, total
from neurosim.errors import InputError

SCORED = ("output", "error", "max_error", "recall")
_ERROR_ALONE = tuple(metric == "error" for metric in SCORED)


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
def score_sums(
    outputs: Array, first_row: int, targets: Targets, bounds: Array, wanted: tuple[bool, ...], scores: Array
) -> None:
    # With constants for the commonest case, the compiler drops a loop and most of the work.
    if len(targets.values) == 1 and wanted == _ERROR_ALONE:
        _score_rows(outputs, first_row, 1, targets, bounds, _ERROR_ALONE, scores)
    else:
        _score_rows(outputs, first_row, len(targets.values), targets, bounds, wanted, scores)


@inline
def _score_rows(
    outputs: Array, first_row: int, rows: int, targets: Targets, bounds: Array, wanted: tuple[bool, ...], scores: Array
) -> None:
    position = load(targets.position, 0)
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
                # Adding up a vector's lanes is the slow part, so only the wanted ones are.
                found = scores[:, replicate, probe, group]
                found[1] = total(squares)
                if wanted[0]:
                    found[0] = total(sums)
                if wanted[2]:
                    found[2] = largest(worst)
                if wanted[3]:
                    found[3] = total(hits)


def score(outputs: Array, first_row: int, targets: Targets, bounds: Array, metrics: Container[str]) -> dict[str, Array]:
    """Each metric as [replicate, probe, group], where a group is the examples between two `bounds`.

    `outputs` is [replicate, probe, row, example], from `aligned_empty`.
    """
    sums = np.empty((len(SCORED), *outputs.shape[:2], len(bounds) - 1))
    score_sums(outputs, first_row, targets, bounds, tuple(metric in metrics for metric in SCORED), sums)
    return from_sums(sums, targets, bounds, metrics)


def from_sums(sums: Array, targets: Targets, bounds: Array, metrics: Container[str]) -> dict[str, Array]:
    examples = np.diff(bounds)
    if not np.isfinite(sums[1]).all():
        raise InputError(
            f"network: its outputs or their squared errors overflow {targets.values.dtype} as it forgets. "
            "Scale its weights, task.x or forgetting.noise down, or give the weights as float64."
        )
    values = len(targets.values) * examples
    finish = {
        "output": lambda: sums[0] / values,
        "error": lambda: np.sqrt(sums[1] / values),
        "max_error": lambda: sums[2],
        "recall": lambda: sums[3] / examples,
    }
    return {metric: finish[metric]() for metric in SCORED if metric in metrics}
