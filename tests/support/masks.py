"""Who is retained in one replicate, read neuron by neuron from a live run, for literal loops to mask with."""

import numpy as np

import neurosim as ns


def masks_now(simulation):
    """For each layer, how much there is of each neuron."""
    layers = np.array([neuron.layer for neuron in simulation.neurons])
    retention = np.array([neuron.retention for neuron in simulation.neurons])
    return [retention[layers == layer] for layer in np.unique(layers)]


def masks_at(scenario, replicate, times=None):
    """Those at each of `times`, by default the scenario's probes."""
    simulation = ns.Simulation(scenario.replace({"probes.metrics": ["retained"], "probes.by": None}), replicate)
    return [masks_now(simulation.run(until=time)) for time in times or scenario.probes.times]
