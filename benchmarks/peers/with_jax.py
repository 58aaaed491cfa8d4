"""`shallow` in JAX: one jitted function, which adds each neuron's share once, at its loss."""

import jax
import jax.numpy as jnp
import numpy as np

import neurosim as ns
from benchmarks.threads import by_blocks
from benchmarks.tuned import layers_of

BLOCK = 2000


def prepare(scenario: ns.Scenario):
    """Probes are even, from 0."""
    (read_out,), _, hidden, _, retention = layers_of(scenario)
    shares, probes, hazard = jnp.asarray(hidden.T * read_out), len(retention), -np.log(retention[1])

    def replicate(draws):
        first_missed = jnp.clip(jnp.ceil(-jnp.log(draws) / hazard), 1, probes).astype(int)
        lost = jax.ops.segment_sum(shares, first_missed, probes + 1, mode="promise_in_bounds")
        return jnp.sqrt(jnp.mean((jnp.tri(probes, probes + 1) @ lost) ** 2, 1))

    @jax.jit
    def simulate(key):
        return jax.lax.map(replicate, jax.random.uniform(key, (BLOCK, len(shares))))

    def block(rng, count):
        return np.asarray(simulate(jax.random.key(rng.integers(2**31))))[:count]

    return lambda: np.concatenate(by_blocks(block, scenario.replicates, BLOCK))
