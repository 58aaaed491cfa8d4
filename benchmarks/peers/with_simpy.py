"""`fixed` in plain SimPy: a process for each neuron, and replicates shared among a warm pool of Python processes."""

import random
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import simpy

import neurosim as ns
from neurosim.runs.blocks import available_cores


def _replicate(scenario: ns.Scenario, seed: int) -> list[float]:
    network, sessions, draw = scenario.network, scenario.schedules["a"].times, random.Random(seed).random
    initial, power = scenario.forgetting.stability, -1 / scenario.forgetting.exponent
    gain, recruit = scenario.reinforcement.gain, scenario.reinforcement.recruit
    env, retained, recall = simpy.Environment(), [0] * network.items, []
    practices = [env.timeout(time, time) for time in sessions]  # one event each, which all neurons wait for

    def neuron(item):
        stability = last = 0.0
        for practice, following in zip(practices, [*sessions[1:], float("inf")], strict=True):
            now = yield practice
            if stability:
                stability += gain * (now - last)
            elif draw() < recruit:
                stability = initial
                retained[item] += 1
            else:
                continue
            last, life = now, stability * ((1 - draw()) ** power - 1)
            if now + life < following:
                yield env.timeout(life)
                stability = 0.0
                retained[item] -= 1

    def probe():
        for time in scenario.probes.times:
            yield env.timeout(time - env.now)
            recall.append(sum(count >= network.threshold for count in retained) / network.items)

    for number in range(network.items * network.neurons):
        env.process(neuron(number // network.neurons))
    env.run(env.process(probe()))
    return recall


def prepare(scenario: ns.Scenario):
    pool = ProcessPoolExecutor(available_cores(), get_context("spawn"))
    return lambda: np.array(list(pool.map(partial(_replicate, scenario), range(scenario.replicates))))
