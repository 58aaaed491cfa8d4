"""The workloads in tuned NumPy: float32, blocks that fit the cache, every core, and no avoidable arithmetic.

Like the peers, each takes a scenario of `workloads` and gives a job that returns scores[replicate, probe].
"""

from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array

import neurosim as ns
from benchmarks.threads import by_blocks

F = np.float32


def layers_of(scenario: ns.Scenario):
    """The weights and biases above the first layer, its intact values, the intact outputs, and each probe's p."""
    values, stages = scenario.network.values(scenario.task.x), scenario.network.stages[2:]
    retention = 0.5 ** (np.array(scenario.probes.times) / scenario.forgetting.half_life)
    return [stage.w for stage in stages], [stage.b for stage in stages], values[1], values[-1], retention.astype(F)


def _job(block, scenario: ns.Scenario, size: int):
    return lambda: np.concatenate(by_blocks(block, scenario.replicates, max(1, size)))


def shallow(scenario: ns.Scenario):
    """A sparse product adds each neuron's share of the output to the first probe that misses it."""
    (read_out,), _, hidden, _, retention = layers_of(scenario)
    shares = np.ascontiguousarray(hidden.T * read_out)
    neurons, probes = len(shares), len(retention)
    # A 16-bit draw picks that probe from a table, however uneven the probes are.
    first_missed = ((np.arange(2**16)[:, None] + 0.5) / 2**16 < retention).sum(1, dtype=np.int32)

    def block(rng, count):
        draws = rng.bit_generator.random_raw(neurons * count // 4 + 1).view(np.uint16)[: neurons * count]
        slots = first_missed.take(draws).reshape(neurons, count) * count + np.arange(count, dtype=np.int32)
        columns = np.arange(0, slots.size + 1, count, dtype=np.int32)
        losses = csc_array((np.ones(slots.size, F), slots.ravel(), columns), ((probes + 1) * count, neurons))
        missing = (losses @ shares).reshape(probes + 1, count, -1)
        for earlier, later in pairwise(missing[:probes]):
            later += earlier
        return np.sqrt(np.einsum("pre,pre->rp", missing[:probes], missing[:probes]) / len(hidden))

    return _job(block, scenario, 64)


def deep(scenario: ns.Scenario):
    """With the longest-lived neurons first, the live ones are a slice."""
    weights, biases, hidden, outputs, retention = layers_of(scenario)
    hidden, classes = hidden.T.copy(), outputs.argmax(1)

    def replicate(rng):
        # Survivors are a random order's first few, and their numbers fall from probe to probe.
        orders = [rng.permutation(len(w)) for w in weights] + [np.arange(outputs.shape[1])]
        counts = [np.sort(rng.random(len(w))).searchsorted(retention[::-1]).tolist() for w in weights]
        ws = [w.take(orders[k], 0).take(orders[k + 1], 1).T for k, w in enumerate(weights)]
        bs = [b[order, None] for b, order in zip(biases, orders[1:], strict=True)]
        first, second, summed, logits = hidden[orders[0]], bs[0].repeat(len(classes), 1), 0, []
        for live in zip(*counts, [None] * len(retention), strict=True):  # back in time, so neurons only join
            second += ws[0][:, summed : live[0]] @ first[summed : live[0]]
            z, summed = second[: live[1]], live[0]
            for k in range(1, len(ws)):
                z = ws[k][: live[k + 1], : live[k]] @ np.maximum(z, 0)
                z += bs[k][: live[k + 1]]
            logits.append(z)
        return (np.stack(logits[::-1]).argmax(1) == classes).mean(1)

    return _job(lambda rng, count: [replicate(rng) for _ in range(count)], scenario, 8)


def synapses(scenario: ns.Scenario):
    """Masked weights. One 16-bit draw a weight serves all probes."""
    weights, biases, hidden, outputs, retention = layers_of(scenario)
    levels, classes = np.minimum(retention * 2**16, 2**16 - 1).astype(np.uint16), outputs.argmax(1)

    def replicate(rng):
        draws = [rng.integers(2**16, size=w.shape, dtype=np.uint16) for w in weights]
        for level in levels:
            values = hidden
            for w, b, drawn in zip(weights, biases, draws, strict=True):
                z = values @ (w * (drawn <= level))
                z += b
                values = np.maximum(z, 0)
            yield (z.argmax(1) == classes).mean()

    return _job(lambda rng, count: [list(replicate(rng)) for _ in range(count)], scenario, 4)


class _Traces:
    """The stability and the loss time of each [neuron, lane], under the power curve and `spacing`."""

    def __init__(self, scenario: ns.Scenario, rng: np.random.Generator, count: int) -> None:
        self.curve, self.rule, self.rng = scenario.forgetting, scenario.reinforcement, rng
        self.needed = int(scenario.network.threshold)
        self.stability, self.loss = np.zeros((2, scenario.network.neurons, count * scenario.network.items), F)

    def enough(self, retained):
        return np.add.reduce(retained.view(np.uint8), dtype=np.uint8) >= self.needed

    def practise(self, now, gap, retained) -> None:
        flags, stability, loss = retained.astype(F), self.stability, self.loss
        stability += self.rule.gain * gap
        stability *= flags
        np.maximum(stability, self.curve.stability, out=stability)
        # A level of the curve, uniform up to 1/recruit for a lost neuron. Above 1, its new life ends before it starts.
        self.rng.random(dtype=F, out=loss)
        loss += 2.0**-25
        flags *= 1 - 1 / self.rule.recruit
        flags += 1 / self.rule.recruit
        loss *= flags
        loss **= -1 / self.curve.exponent
        loss -= 1
        loss *= stability
        loss += now


def fixed(scenario: ns.Scenario):
    network, sessions, probes = scenario.network, scenario.schedules["a"].times, scenario.probes.times

    def block(rng, count):
        traces, done, recalled = _Traces(scenario, rng, count), 0, []
        for probe in probes:
            while done < len(sessions) and (now := sessions[done]) <= probe:
                traces.practise(now, now - sessions[done - 1], traces.loss > now)
                done += 1
            recalled.append(traces.enough(traces.loss > probe))
        return np.reshape(recalled, (len(probes), count, -1)).sum(2, dtype=np.uint16).T / network.items

    return _job(block, scenario, 2**17 // (network.items * network.neurons))


def leitner(scenario: ns.Scenario):
    """Every lane takes its n-th review in the same step, whatever its time, and leaves after the last probe."""
    network, schedule, probes = scenario.network, scenario.schedules["a"], np.array([*scenario.probes.times, np.inf], F)

    def block(rng, count):
        traces, lane = _Traces(scenario, rng, count), np.arange(count * network.items)
        (now, gap), upcoming = np.zeros((2, len(lane)), F), np.zeros_like(lane)
        recalled = np.zeros((len(probes) - 1, len(lane)), bool)
        while len(lane):
            retained = traces.loss > now
            traces.practise(now, gap, retained)
            gap = np.where(traces.enough(retained), gap * schedule.factor, F(schedule.first))
            now += gap
            read = np.flatnonzero(probes[upcoming] < now)
            while len(read):
                probe = upcoming[read]
                recalled[probe, lane[read]] = traces.enough(traces.loss.take(read, 1) > probes[probe])
                upcoming[read] = probe + 1
                read = read[probes[probe + 1] < now[read]]
            if len(left := np.flatnonzero(now <= probes[-2])) < len(lane):
                state = lane, now, gap, upcoming, traces.stability, traces.loss
                lane, now, gap, upcoming, traces.stability, traces.loss = (values.take(left, -1) for values in state)
        return recalled.reshape(len(recalled), count, -1).mean(2).T

    return _job(block, scenario, 2**18 // (network.items * network.neurons))
