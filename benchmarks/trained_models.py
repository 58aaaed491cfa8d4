"""Trained models against the loops that one would write by hand: python -m benchmarks.trained_models [--cores N]

It needs scikit-learn and PyTorch. With one core the comparisons take CPU time, which other work on the machine
disturbs less. The tables of `made_networks.py` follow, in wall time on all cores.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

import neurosim as ns
from analysis.convolutional_digits import LAYERS, shipped_digits, trained
from benchmarks.made_networks import print_tables
from benchmarks.timing import SelfTimed, agrees, ms, print_machine, print_table, race, times
from neurosim.runs.blocks import available_cores

PROBES = np.linspace(0, 2, 11)  # in half-lives


def lifetimes(rng, size):
    return rng.exponential(1 / np.log(2), size)


def mask_and_predict(model, x, y, replicates):
    rng, scores = np.random.default_rng(0), np.empty((replicates, len(PROBES)))
    for replicate in range(replicates):
        lives = [lifetimes(rng, size) for size in model.hidden_layer_sizes]
        for probe, now in enumerate(PROBES):
            values = x
            for w, b, life in zip(model.coefs_, model.intercepts_, lives, strict=False):
                values = np.maximum(values @ w + b, 0) * (life > now)
            scores[replicate, probe] = np.mean((values @ model.coefs_[-1] + model.intercepts_[-1]).argmax(1) == y)
    return scores


@torch.no_grad()
def forward_hooks(model, name, x, y, replicates):
    """In batches of 32, which is faster than all the examples at once."""
    rng, scores, layer = np.random.default_rng(0), np.empty((replicates, len(PROBES))), model.get_submodule(name)
    for replicate in range(replicates):
        life = torch.tensor(lifetimes(rng, len(layer.bias))).view(-1, *[1] * (layer.weight.ndim - 2))
        for probe, now in enumerate(PROBES):
            with layer.register_forward_hook(lambda _, __, out, mask=life > now: out * mask):
                scores[replicate, probe] = (torch.cat([model(part) for part in x.split(32)]).argmax(1) == y).sum()
    return scores / len(y)


def in_cpu_time(job):
    start = time.process_time()
    job()
    return SelfTimed(np.empty(0), time.process_time() - start)


def compare(name, network, x, y, replicates, loop, cores):
    """A row of the table, and the best times of the loop and of neurosim."""
    keys = {"forgetting": {"half_life": 1}, "probes": {"times": PROBES, "metrics": ["recall"]}, "seed": 1}
    scenario = ns.Scenario(network=network, task={"x": x, "y": y}, replicates=replicates, **keys)
    found = {}
    jobs = [
        lambda: found.update(loop=loop(x, y, replicates)),
        lambda: found.update(ours=ns.run(scenario, workers=cores).summary),
    ]
    theirs, ours = race([partial(in_cpu_time, job) for job in jobs] if cores == 1 else jobs, 3, budget=4)
    same = "yes" if agrees(found["ours"], found["loop"]) else "NO"
    return [name, str(replicates), ms(theirs), ms(ours), times(theirs / ours), same], (theirs, ours)


def dense_rows(cores):
    x, y = load_digits(return_X_y=True)
    for sizes, dtype in [((100,), "float64"), ((128, 64), "float64"), ((256, 128, 64), "float32")]:
        rows = (x / 16).astype(dtype)
        with warnings.catch_warnings(action="ignore"):
            model = MLPClassifier(sizes, max_iter=50, random_state=0).fit(rows[450:], y[450:])
        network, loop = ns.Network.from_sklearn(model), partial(mask_and_predict, model)
        yield compare(f"MLP {'-'.join(map(str, sizes))}, {dtype}", network, rows[:450], y[:450], 200, loop, cores)[0]


def convolutional_rows(cores):
    training, (x, y) = shipped_digits()
    model, totals = trained(*training, epochs=1).to(memory_format=torch.contiguous_format), np.zeros(2)
    for layer in LAYERS:
        network, loop = ns.TorchModule(module=model, layers=layer), partial(forward_hooks, model, layer)
        row, both = compare(f"Convolutional, {layer}", network, x[:128], y[:128], 8, loop, cores)
        totals += both
        yield row
    yield ["Convolutional, all four", "", *map(ms, totals), times(totals[0] / totals[1]), ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=available_cores())
    cores = parser.parse_args().cores
    torch.set_num_threads(cores)
    print_machine("scikit-learn", "torch")
    with threadpool_limits(cores):
        columns = ["Model", "Replicates", "Loop (ms)", "neurosim (ms)", "Faster", "Agree"]
        print_table("Dense, against NumPy", columns, dense_rows(cores))
        print_table("Convolutional, against forward hooks", columns, convolutional_rows(cores))
    print_tables()


if __name__ == "__main__":
    main()
