"""Time the five workloads against tuned NumPy and the peers: python -m benchmarks.workloads [PATTERN ...]"""

import sys
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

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


def workload(name: str) -> Iterator[list[str]]:
    scenario = WORKLOADS[name]()
    summary, rivals = ns.run(scenario).summary, [("NumPy", getattr(tuned, name.split(",")[0])(scenario), 1)]
    for peer, package, module, share in PEERS.get(name, []):
        if find_spec(package):
            label = peer if share == 1 else f"{peer} (scaled from {scenario.replicates // share:,} replicates)"
            rivals.append((label, peer_job(module, scenario, share), share))
        else:
            yield [name, peer, "", "", f"missing: {package}"]
    warm_ups = [job() for _, job, _ in rivals]
    ours, *others = race([lambda: ns.run(scenario).summary, *(job for _, job, _ in rivals)], ROUNDS, BUDGET)
    for (label, _, share), found, spent in zip(rivals, warm_ups, others, strict=True):
        same = agrees(summary, found.scores if isinstance(found, SelfTimed) else found)
        yield [name, label, ms(ours), ms(spent * share), times(spent * share / ours) if same else DIFFER]


def course(name: str) -> list[str]:
    limit, probes = COURSES[name]
    scenario = traces(1000, FSRS | limit | {"new_per_day": 20}, items=1000, probes=probes, preset="flashcards")
    practices = ns.run(scenario.replace({"probes.metrics": "practices"})).summary["mean"].iloc[-1]
    reviews, run = practices * 1000 * scenario.replicates, partial(ns.run, scenario, workers=1)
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
