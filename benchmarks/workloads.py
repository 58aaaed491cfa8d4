"""Time the workloads against tuned NumPy and the peers: python -m benchmarks.workloads [PATTERN ...]"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import get_context

import numpy as np

import neurosim as ns
from benchmarks import tuned
from benchmarks.cases import FSRS, LEITNER, traces, uneven, weighted
from benchmarks.timing import SelfTimed, agrees, chosen, ms, print_machine, print_table, race, times

ROUNDS, BUDGET = 7, 8  # a slow peer sits out the rounds after it has had this many seconds
FSRS_RS_REPLICATES = 50
DIFFER = "CHECK FAILED"


def even(first: float, last: float, count: int) -> list[float]:
    return np.linspace(first, last, count).tolist()


WORKLOADS = {
    "shallow": lambda: weighted([8, 1024, 1], 40_000, examples=64, probes=even(0, 120, 50)),
    "shallow, odd": lambda: weighted([7, 777, 1], 30_011, examples=45, probes=uneven(37, 110)),
    "deep": lambda: weighted([64, 256, 256, 256, 10], 500, examples=64, probes=even(0, 60, 20), metrics="recall"),
    "deep, odd": lambda: weighted([51, 203, 301, 157, 7], 503, examples=45, probes=uneven(17, 60), metrics="recall"),
    "synapses": lambda: WORKLOADS["deep"]().replace({"forgetting.unit": "synapse", "replicates": 200}),
    "synapses, odd": lambda: WORKLOADS["deep, odd"]().replace({"forgetting.unit": "synapse", "replicates": 203}),
    "fixed": lambda: traces(10_000, {"times": even(0, 345, 24)}, items=128, neurons=8, probes=even(7, 364, 52)),
    "fixed, odd": lambda: traces(11_003, {"times": uneven(21, 360)}, items=101, neurons=7, probes=uneven(47, 365)),
    "leitner": lambda: traces(5000, LEITNER, items=100, neurons=8, probes=even(30, 360, 12)),
    "leitner, odd": lambda: traces(6007, LEITNER, items=77, neurons=7, probes=uneven(13, 360)),
}
PEERS = {  # name, package, module, and the share of the replicates that it runs
    "shallow": [("JAX", "jax", "with_jax", 1)],
    "deep": [("PyTorch", "torch", "with_torch", 1)],
    "fixed": [("Brian2, C++", "brian2", "with_brian2", 10), ("SimPy, a process a neuron", "simpy", "with_simpy", 250)],
}
COURSES = {
    "fsrs, read monthly": ({}, even(34, 364, 12)),
    "fsrs, read daily": ({}, even(0, 364, 365)),
    "fsrs, 60 a day, read monthly": ({"daily_limit": 60}, even(34, 364, 12)),
    "fsrs, 60 a day, read daily": ({"daily_limit": 60}, even(0, 364, 365)),
}


def peer_job(module: str, scenario: ns.Scenario, share: int):
    scaled = scenario.replace({"replicates": scenario.replicates // share})
    return import_module(f"benchmarks.peers.{module}").prepare(scaled)


def duel(name: str, rival: str, module: str | None = None, share: int = 1) -> list[str]:
    scenario = WORKLOADS[name]()
    job = peer_job(module, scenario, share) if module else getattr(tuned, name.split(",")[0])(scenario)
    summary, found = ns.run(scenario).summary, job()
    ours, theirs = race([lambda: ns.run(scenario).summary, job], ROUNDS, BUDGET)
    same = agrees(summary, found.scores if isinstance(found, SelfTimed) else found)
    label = rival if share == 1 else f"{rival} (scaled from {scenario.replicates // share:,} replicates)"
    return [name, label, ms(ours), ms(theirs * share), times(theirs * share / ours) if same else DIFFER]


def apart(job: Callable[..., list[str]], *arguments: object) -> list[str]:
    """In a process of its own: once JAX has run in one, NumPy and PyTorch are a third slower there."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def workload(name: str) -> Iterator[list[str]]:
    yield apart(duel, name, "NumPy")
    for peer, package, module, share in PEERS.get(name, []):
        missing = [name, peer, "", "", f"missing: {package}"]
        yield apart(duel, name, peer, module, share) if find_spec(package) else missing


def course(name: str) -> list[str]:
    limit, probes = COURSES[name]
    scenario = traces(1000, FSRS | limit | {"new_per_day": 20}, items=1000, probes=probes, preset="flashcards")
    practices = ns.run(scenario.replace({"probes.metrics": "practices"})).summary["mean"].iloc[-1]
    reviews, run = practices * 1000 * scenario.replicates, partial(ns.run, scenario, workers=1)
    run()  # to compile
    if not find_spec("fsrs_rs_python"):
        cost = race([lambda: run().summary], ROUNDS, BUDGET / 4)[0] / reviews
        return [name, f"{practices:.1f}", f"{cost * 1e9:.0f}", "", "", "missing: fsrs-rs-python"]
    peer = peer_job("with_fsrs_rs", scenario, scenario.replicates // FSRS_RS_REPLICATES)
    if not (their_reviews := peer()):
        return [name, *[""] * 4, DIFFER]
    ours, theirs = np.divide(race([lambda: run().summary, peer], ROUNDS, BUDGET / 4), [reviews, their_reviews])
    figures = (
        f"{practices:.1f}",
        f"{ours * 1e9:.0f}",
        f"{their_reviews / 1000 / FSRS_RS_REPLICATES:.1f}",
        f"{theirs * 1e9:.0f}",
    )
    return [name, *figures, times(theirs / ours)]


def main() -> None:
    packages = ("jax", "torch", "brian2", "simpy", "fsrs_rs_python")
    print_machine(*filter(find_spec, packages))
    rows = [row for name in chosen(WORKLOADS) for row in workload(name)]
    print_table("Workloads (ms)", ["Workload", "Against", "neurosim", "Theirs", "Ratio"], rows)
    courses = [course(name) for name in chosen(COURSES)]
    columns = ["Course", "Reviews an item", "neurosim", "Reviews an item", "fsrs-rs", "Ratio"]
    print_table(f"FSRS on one core (ns a review; fsrs-rs on {FSRS_RS_REPLICATES} replicates)", columns, courses)
    if any(DIFFER in row for row in rows + courses):
        sys.exit("A rival's results differ from ours, so its time does not count.")


if __name__ == "__main__":
    main()
