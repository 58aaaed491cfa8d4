"""The forward and backward pass of networks that each have their own weights, as relearning leaves them.

A replicate's *parameters* are one row: each stage's w as [input, unit], and then a bias for every unit of the circuit.
As in `forward.py`, examples go through in tiles of one wide vector, and lost neurons cost nothing. A replicate is
computed by itself, so no bit of it depends on the rest of its block.
"""

from typing import NamedTuple

import numpy as np

from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import TILE_BYTES, Array, aligned_empty, full_like, load_tile, padded, store, total
from neurosim.engine.networks.forward import Circuit, multiply
from neurosim.laws.activations import activate, derivative

_ROWS_TO_TRANSPOSE = 8  # at once, so that they stay in the cache


class Batch(NamedTuple):
    """Examples as [tile, column, example]. The last one repeats to fill its tile."""

    size: int
    x: Array
    y: Array  # the targets, or for classes a 1 in the right one's column
    shares: Array  # of each example in the loss, so 0 for a repeat
    classes: bool


def batch_of(x: Array, y: Array, outputs: int) -> Batch:
    """`y` holds rows of targets, or flat class numbers."""
    tile, count = TILE_BYTES // x.itemsize, len(x)
    places = np.arange(padded(count, tile)).reshape(-1, tile)

    def tiled(columns: Array) -> Array:
        tiles = aligned_empty((len(places), columns.shape[1], tile), x.dtype)
        tiles[:] = columns[np.minimum(places, count - 1)].mT
        return tiles

    targets = y if y.ndim > 1 else y[:, None] == np.arange(outputs)
    return Batch(count, tiled(x), tiled(targets), ((places < count) / count).astype(x.dtype), y.ndim == 1)


class _Scratch(NamedTuple):
    order: Array  # [unit]: within each stage, the numbers of the live ones first
    live: Array  # [stage]
    kept: Array  # [unit]: the retention
    transposed: Array  # for each edge the weights, as [output, input]
    whole: Array  # [unit, example]: what each computes,
    outputs: Array  # what it passes on,
    slopes: Array  # and the derivative of the loss by that
    every: Array  # 0, 1, 2 and so on
    across: Array  # [example, unit]: some of a stage's live values
    sums: Array  # [row, input]: for each edge, each vector of live inputs and each output, the gradient so far


@inline
def _live(circuit: Circuit, work: _Scratch, index: int) -> slice:
    start = circuit.stages[index].start
    return slice(start, start + work.live[index])


@inline
def _prepare(circuit: Circuit, work: _Scratch, parameters: Array, retention: Array) -> None:
    for neuron in range(circuit.neurons):
        work.kept[neuron] = retention[neuron]
    for index in range(len(circuit.stages)):
        stage, count = circuit.stages[index], 0
        for unit in range(stage.size):
            work.order[stage.start + count] = unit
            count += work.kept[stage.start + unit] > 0
        work.live[index] = count
        for edge in circuit.edges[stage.first_edge : stage.last_edge]:
            w, transposed = parameters[edge.weights :], work.transposed[edge.weights :]
            inputs = work.order[_live(circuit, work, edge.source)]
            rows, columns = np.uintp(circuit.stages[edge.source].size), np.uintp(stage.size)
            for first in range(0, len(inputs), _ROWS_TO_TRANSPOSE):
                for output in work.order[_live(circuit, work, index)]:
                    for unit in inputs[first : first + _ROWS_TO_TRANSPOSE]:
                        transposed[output * rows + unit] = w[unit * columns + output]


@kernel
def _add_products(weights: Array, width: int, values: Array, inputs: Array, sums: Array, outputs: Array) -> None:
    multiply(weights, width, values, inputs, sums, outputs)  # compiled once, and not into each caller


@inline
def _forward(circuit: Circuit, work: _Scratch, parameters: Array, x: Array) -> None:
    tile, bias = x.shape[1], parameters[len(circuit.weights) :]
    for column in range(len(x)):
        store(work.outputs[circuit.neurons + column], 0, load_tile(x[column], 0))
    for index in range(len(circuit.stages)):
        stage = circuit.stages[index]
        if stage.first_edge == stage.last_edge:
            continue
        live = work.order[_live(circuit, work, index)]
        whole, passed_on = work.whole[stage.start :], work.outputs[stage.start :]
        for unit in live:
            store(whole, unit * tile, full_like(load_tile(x, 0), bias[stage.start + unit]))
        for edge in circuit.edges[stage.first_edge : stage.last_edge]:
            source, inputs = circuit.stages[edge.source], work.order[_live(circuit, work, edge.source)]
            weights, below = work.transposed[edge.weights :], work.outputs[source.start :]
            _add_products(weights, source.size, below, inputs, whole, live)
        for unit in live:
            value = activate(stage.activation, load_tile(whole, unit * tile))
            store(whole, unit * tile, value)
            store(passed_on, unit * tile, value * work.kept[stage.start + unit])


@inline
def _residuals(outputs: Array, y: Array, shares: Array, classes: bool, out: Array) -> None:
    """The derivative of the loss by the outputs."""
    share = load_tile(shares, 0)
    top, chances = load_tile(outputs, 0), full_like(share, 0)
    if classes:
        for row in range(len(y)):
            top = np.maximum(top, load_tile(outputs[row], 0))
        for row in range(len(y)):
            store(out[row], 0, np.exp(load_tile(outputs[row], 0) - top))
            chances += load_tile(out[row], 0)
    for row in range(len(y)):
        value = load_tile(out[row], 0) / chances if classes else load_tile(outputs[row], 0)
        store(out[row], 0, (value - load_tile(y[row], 0)) * share)


@inline
def _backward(circuit: Circuit, work: _Scratch, parameters: Array, examples: int, by_biases: Array) -> None:
    """From the slopes of the outputs down, add one tile's part to `work.sums` and `by_biases`."""
    tile, row = len(work.every), 0
    for index in range(len(circuit.stages) - 1, -1, -1):
        stage, live = circuit.stages[index], work.order[_live(circuit, work, index)]
        if stage.first_edge == stage.last_edge:
            continue
        own, whole = work.slopes[stage.start :], work.whole[stage.start :]
        for unit in live:
            slope = load_tile(own, unit * tile) * derivative(stage.activation, load_tile(whole, unit * tile))
            slope = slope * work.kept[stage.start + unit]
            store(own, unit * tile, slope)
            by_biases[stage.start + unit] += total(slope)
        for edge in circuit.edges[stage.first_edge : stage.last_edge]:
            source, inputs = circuit.stages[edge.source], work.order[_live(circuit, work, edge.source)]
            if source.first_edge < source.last_edge:
                _add_products(parameters[edge.weights :], stage.size, own, live, work.slopes[source.start :], inputs)
            # The sum is now over the examples, so here the vectors run across the inputs.
            for first in range(0, len(inputs), tile):
                for lane in range(min(tile, len(inputs) - first)):
                    passed_on = work.outputs[source.start + inputs[first + lane]]
                    for example in range(examples):
                        work.across[example, lane] = passed_on[example]
                _add_products(own.reshape(-1), tile, work.across, work.every[:examples], work.sums[row:], live)
                row += stage.size


@inline
def _gather(circuit: Circuit, work: _Scratch, out: Array) -> None:
    """Put `work.sums` in the places of the weights."""
    tile, row = len(work.every), 0
    for index in range(len(circuit.stages) - 1, -1, -1):
        stage = circuit.stages[index]
        for edge in circuit.edges[stage.first_edge : stage.last_edge]:
            inputs = work.order[_live(circuit, work, edge.source)]
            for position in range(len(inputs)):
                sums = work.sums[row + position // tile * stage.size :]
                slopes = out[edge.weights + inputs[position] * stage.size :]
                for output in work.order[_live(circuit, work, index)]:
                    slopes[output] = sums[output, np.uintp(position % tile)]
            row += -(-len(inputs) // tile) * stage.size


@kernel
def _passes(
    circuit: Circuit, work: _Scratch, parameters: Array, retention: Array, batch: Batch, wanted: Array, out: Array
) -> None:
    """Fill `out` with what the `wanted` units pass on, or if none is wanted with the gradient."""
    tile, top = len(work.every), circuit.stages[-1].start
    zero = full_like(load_tile(batch.shares, 0), 0)
    for replicate in range(len(out)):
        _prepare(circuit, work, parameters[replicate], retention[replicate])
        for row in range(len(work.sums)):
            store(work.sums[row], 0, zero)
        for part in range(len(batch.x)):
            _forward(circuit, work, parameters[replicate], batch.x[part])
            for row in range(len(wanted)):
                value = load_tile(work.outputs[wanted[row, 0]], 0) if work.kept[wanted[row, 0]] > 0 else zero
                store(out[replicate], row * batch.shares.size + part * tile, value)
            if len(wanted):
                continue
            for unit in range(top):
                store(work.slopes[unit], 0, zero)
            _residuals(work.outputs[top:], batch.y[part], batch.shares[part], batch.classes, work.slopes[top:])
            examples = min(tile, batch.size - part * tile)
            _backward(circuit, work, parameters[replicate], examples, out[replicate, len(circuit.weights) :])
        if not len(wanted):
            _gather(circuit, work, out[replicate])


def _scratch(circuit: Circuit, rows: int) -> _Scratch:
    (_, units, tile), dtype = circuit.intact.shape, circuit.intact.dtype
    order, live = np.empty(units, np.uint32), np.empty(len(circuit.stages), np.intp)
    kept, transposed, every = np.ones(units, dtype), np.empty_like(circuit.weights), np.arange(tile, dtype=np.uint32)
    whole, outputs, slopes, across, sums = (aligned_empty((size, tile), dtype) for size in (*[units] * 3, tile, rows))
    across.fill(0)
    return _Scratch(order, live, kept, transposed, whole, outputs, slopes, every, across, sums)


def values(circuit: Circuit, parameters: Array, retention: Array, batch: Batch, wanted: Array) -> Array:
    """What the `wanted` units pass on, as [replicate, unit, padded example]. They are as `units_of` gives them."""
    out = aligned_empty((len(parameters), len(wanted) * batch.shares.size), parameters.dtype)
    _passes(circuit, _scratch(circuit, 0), parameters, retention, batch, wanted, out)
    return out.reshape(len(parameters), len(wanted), -1)


def gradients(circuit: Circuit, parameters: Array, retention: Array, batch: Batch) -> Array:
    """The derivative of the mean loss by each parameter, as [replicate, parameter]."""
    sizes, tile = circuit.stages["size"], batch.shares.shape[1]
    fed = np.repeat(sizes, circuit.stages["last_edge"] - circuit.stages["first_edge"])
    rows, out = int(fed @ -(-sizes[circuit.edges["source"]] // tile)), np.zeros_like(parameters)
    _passes(circuit, _scratch(circuit, rows), parameters, retention, batch, np.empty((0, 2), np.intp), out)
    return out
