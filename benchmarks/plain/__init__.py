"""The whole model in straightforward NumPy: vectorised over replicates, in float32, on every core."""

from functools import partial

import numpy as np
from scipy.special import bdtrc

import neurosim as ns
from benchmarks.plain.networks import simulate_network
from benchmarks.plain.traces import simulate_traces
from benchmarks.threads import by_blocks


def simulate(scenario: ns.Scenario) -> dict[str, np.ndarray]:
    """Each metric as [replicate, probe, group], for a scenario with at most one schedule, in days."""
    network, count = scenario.network, scenario.replicates
    if scenario.forgetting.mode == "deterministic" and not scenario.forgetting.noise:
        count = 1
    if isinstance(network, ns.Vesicles):
        return {"recall": np.concatenate(by_blocks(partial(_vesicles, scenario), count, 4096))}
    if isinstance(network, ns.Traces):
        run, size = simulate_traces, network.items * network.neurons
    else:
        by_example = network.layers[1:] and "retained" not in scenario.probes.metrics
        run, size = simulate_network, max(network.layers) * (len(scenario.task.x) if by_example else 1)
    blocks = by_blocks(partial(run, scenario), count, max(1, 2**18 // size))
    return {
        metric: np.concatenate([np.stack([probe[metric] for probe in probes], 1) for probes in blocks])
        for metric in scenario.probes.metrics
    }


def _vesicles(scenario: ns.Scenario, rng: np.random.Generator, count: int) -> np.ndarray:
    network = scenario.network
    on = 0.5 ** (np.array(scenario.probes.times) / scenario.forgetting.half_life)
    shape, share = (count, len(on)), np.arange(network.width + 1) / network.width
    fires = bdtrc(network.needed - 1, network.inputs, on)
    given_count = bdtrc(network.needed - 1, network.inputs, share)
    for _ in range(network.depth - 1):
        if network.wiring == "sampled":
            fires = given_count[rng.binomial(network.width, fires, shape)]
        else:
            fires = bdtrc(network.needed - 1, network.inputs, fires)
    top = rng.binomial(network.width, fires, shape)
    return top > 0 if network.combine == "any" else top / network.width
