"""Networks with weights: a masked forward pass of all replicates at each probe."""

import numpy as np

import neurosim as ns
from benchmarks.plain.neurons import Expected, Law, Neurons, session_times

ACTIVATIONS = (  # in the order of `Stage.activation`
    lambda z: np.maximum(z, 0),
    lambda z: 1 / (1 + np.exp(-z)),
    np.tanh,
    lambda z: (z >= 0).astype(z.dtype),
    lambda z: np.maximum(z, 0) + np.log1p(np.exp(-abs(z))),
    np.exp,
    lambda z: z,
)


def masked_product(values, mask, w):
    if mask is not None and values.ndim == 2 and w.shape[1] == 1:  # each neuron's share is alike in all replicates
        return (mask[:, 0] @ (values.T * w))[..., None]
    values = values if mask is None else values * mask
    return (values.reshape(-1, len(w)) @ w).reshape(*values.shape[:-1], -1)


def forward(network: ns.Network, intact, presence, decays=("a",), noise=None, bias_factor=None):
    """Each stage's values before its own mask. `presence` and `noise` are [replicate, 1, neuron]."""
    values, masks, noises, taken = list(intact), {}, {}, 0
    for index, stage in enumerate(network.stages):
        own = slice(taken, taken := taken + stage.size * stage.forgets)
        p = presence[..., own]
        scales = decays if stage.forgets else ()
        if "a" in scales:
            masks[index] = p
        if noise is not None and stage.forgets:
            noises[index] = noise[..., own]
        if {"w", "b"} & set(scales) or any(network.stages[source].sources for source in stage.sources):
            z = stage.b * p if "b" in scales else stage.b
            z = z * bias_factor(stage) if bias_factor else z
            for source, w in stage.blocks(network.stages):
                part = masked_product(values[source], masks.get(source), w)
                z = z + (part * p if "w" in scales else part)
                z = z + noises[source] @ w if source in noises else z
            values[index] = ACTIVATIONS[stage.activation](z)
    return values


def simulate_network(scenario: ns.Scenario, rng: np.random.Generator, count: int) -> list[dict[str, np.ndarray]]:
    network, task, forgetting, probes = scenario.network, scenario.task, scenario.forgetting, scenario.probes
    law, intact, dtype = Law(scenario, network.layers), network.values(task.x), network.dtype
    scaled, bounds = forgetting.mode == "deterministic", np.cumsum([0, *network.layers])
    exact = Expected(law, intact=True)
    neurons = exact if scaled else Neurons(rng, law, count, intact=True)
    stages = [(index, stage) for index, stage in enumerate(network.stages) if stage.forgets]
    bias_draws = {id(stage): rng.random((count, 1, stage.size)) for stage in network.stages if stage.sources}

    def passes(now, kept):
        def bias_factor(stage):
            left = np.prod((np.add.reduceat(exact.retained(now)[:, 0], bounds[:-1]) / network.layers)[: below(stage)])
            return dtype.type(left) if scaled else bias_draws[id(stage)] < left

        presence = np.ascontiguousarray(kept.T, dtype)[:, None]
        noise = forgetting.noise * rng.standard_normal((count, 1, bounds[-1]), dtype) if forgetting.noise else None
        noise = noise * presence if scaled and forgetting.noise else noise
        return forward(network, intact, presence, forgetting.decays, noise, forgetting.compensate_bias and bias_factor)

    def below(stage):
        return stage.layer - stage.forgets

    def firings(values):
        fired = [values[index] > (0.5 if stage.activation in (1, 3) else 0) for index, stage in stages]
        return np.vstack([np.broadcast_to(f.sum(-2, dtype=np.float32), (count, f.shape[-1])).T for f in fired])

    def mean(values):  # of [replicate, example, output], over all examples or over each item's equal run of them
        return values.reshape(len(values), len(set(task.item)) if "item" in probes.by else 1, -1).mean(2)

    def read(now):
        kept = neurons.retained(now)
        outputs = None if set(probes.metrics) <= {"retained", "firings", "practices"} else passes(now, kept)[-1]
        metrics = {
            "retained": lambda: np.stack([k.mean(0) for k in np.split(kept, bounds[1:-1] if probes.by else [])], 1),
            "firings": lambda: neurons.firings.mean(0)[:, None],
            "practices": lambda: done[:, None].copy(),
            "output": lambda: mean(outputs),
            "error": lambda: np.sqrt(mean((outputs - intact[-1]) ** 2)),
            "max_error": lambda: abs(outputs - intact[-1]).max((1, 2))[:, None],
            "recall": lambda: mean(
                abs(outputs - intact[-1]) <= task.tolerance
                if network.outputs == 1
                else outputs.argmax(2) == intact[-1].argmax(1)
            ),
        }
        return {metric: metrics[metric]() for metric in probes.metrics}

    schedule = next(iter(scenario.schedules.values()), None)
    sessions = session_times(rng, schedule, count, probes.times[-1], blank=False).astype(np.float32)
    sessions = np.broadcast_to(
        np.pad(sessions, [(0, 0), (0, 1)], constant_values=np.inf), (count, sessions[0].size + 1)
    )
    done, studied, rows = np.zeros(count, int), firings(intact) if schedule else None, []
    for probe in probes.times:
        while (due := (now := sessions[np.arange(count), done]) <= probe).any():
            at = slice(None) if due.all() else np.flatnonzero(due)
            kept = neurons.retained(now[at], at)
            recalled = scenario.reinforcement.practice == "recall"
            neurons.practise(now[at], kept, at, firings(passes(now, kept)) * kept if recalled else studied[:, at])
            done += due
        rows.append(read(probe))
    return rows
