"""`fixed` in Brian2's C++ standalone mode, with OpenMP. A simulated second stands for a day.

Nothing is integrated: each neuron holds its loss time, and code runs only at practices and probes. An item's neurons
are variables of one unit, which spares a synapse for each. The time is that inside the compiled code objects.
"""

import atexit
import shutil
import tempfile

import brian2 as b2
import numpy as np

import neurosim as ns
from benchmarks.timing import SelfTimed
from neurosim.runs.blocks import available_cores

PRACTICE = """
kept{k} = int(loss{k} > t / second)
stability{k} = kept{k} * (stability{k} + gain * gap) + (1 - kept{k}) * initial
loss{k} = t / second + stability{k} * (((1 - rand()) * (kept{k} + (1 - kept{k}) / recruit)) ** power - 1)
"""


def prepare(scenario: ns.Scenario):
    """Sessions are even from 0, and probes even from their first gap."""
    sessions, probes, network = scenario.schedules["a"].times, scenario.probes.times, scenario.network
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp())
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.devices.cpp_standalone.openmp_threads = available_cores()
    b2.prefs.core.default_float_dtype = np.float32
    b2.seed(1)
    rows, probing = range(network.neurons), b2.Clock(probes[0] * b2.second)
    variables = "\n".join(f"stability{k} : 1\nloss{k} : 1" for k in rows)
    items = b2.NeuronGroup(scenario.replicates * network.items, variables, dt=sessions[1] * b2.second)
    practice = items.run_regularly("".join(PRACTICE.format(k=k) for k in rows))
    learners = b2.NeuronGroup(scenario.replicates, "recalled : 1", clock=probing)
    retained = " + ".join(f"int(loss{k}_pre > t / second)" for k in rows)
    tally = f"recalled_post = int({retained} >= {network.threshold}) : 1 (summed)"
    reading = b2.Synapses(items, learners, tally, clock=probing)
    reading.connect(j=f"i // {network.items}")
    monitor = b2.StateMonitor(learners, "recalled", record=np.arange(scenario.replicates), when="end")
    model = b2.Network(items, learners, reading, monitor)
    law = {"gain": scenario.reinforcement.gain, "recruit": scenario.reinforcement.recruit, "gap": sessions[1]}
    law |= {"initial": scenario.forgetting.stability, "power": -1 / scenario.forgetting.exponent}
    for end, practises, reads in ((1, True, False), (sessions[-1] + 1, True, True), (probes[-1] + 1, False, True)):
        practice.active, reading.active, monitor.active = practises, reads, reads
        model.run(end * b2.second - model.t, namespace=law, profile=True)
    b2.device.build(directory=folder, run=False)

    def job():
        b2.device.run(with_output=False)
        return SelfTimed(monitor.recalled[:] / network.items, sum(float(spent) for _, spent in model.profiling_info))

    return job
