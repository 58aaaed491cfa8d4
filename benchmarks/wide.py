"""Time every path of the simulator: python -m benchmarks.wide [PATTERN ...]

A pattern is a regular expression. Only the rows whose names match one are run, such as `deep`, `^result` or `tenfold`.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from io import BytesIO
from operator import attrgetter
from statistics import median

import matplotlib.pyplot as plt
from rich.console import Console
from rich.progress import track

import neurosim as ns
from benchmarks import plain
from benchmarks.cases import CASES, FEW, FIXED, LEITNER, deep, fixed, shallow, traces, uneven, vesicles, weighted
from benchmarks.timing import agrees, chosen, ms, print_machine, print_table, race, seconds, times

Rows = Iterator[list[str]]

WORKERS = {
    "workers fixed": lambda: fixed(60013),
    "workers leitner": lambda: traces(20011, LEITNER),
    "workers shallow": lambda: shallow(200003),
    "workers deep": lambda: deep(5003),
    "workers vesicles": lambda: vesicles(500009),
}
TENFOLD = {
    "tenfold replicates, fixed": lambda k: fixed(6007 * k),
    "tenfold replicates, leitner": lambda k: traces(2003 * k, LEITNER),
    "tenfold replicates, shallow": lambda k: shallow(20011 * k),
    "tenfold replicates, deep": lambda k: deep(503 * k),
    "tenfold items, fixed": lambda k: fixed(6007, items=53 * k),
    "tenfold neurons, fixed": lambda k: fixed(6007, neurons=7 * k),
    "tenfold neurons, leitner": lambda k: traces(2003, LEITNER, neurons=7 * k),
    "tenfold neurons, shallow": lambda k: weighted([7, 1009 * k, 1], 10007),
    "tenfold probes, fixed": lambda k: fixed(3001, probes=uneven(211 * k, 365)),
    "tenfold probes, leitner": lambda k: traces(1009, LEITNER, probes=uneven(101 * k, 365)),
    "tenfold probes, shallow": lambda k: shallow(5003, probes=uneven(211 * k, 60)),
    "tenfold probes, deep": lambda k: deep(503, probes=uneven(17 * k, 60)),
    "tenfold sessions, fixed": lambda k: traces(2003, {"times": uneven(61 * k, 365)}),
    "tenfold sessions, shallow": lambda k: shallow(2003, {"times": uneven(23 * k, 60)}),
}
RESULTS = {
    "small traces": lambda: fixed(101, items=3),
    "large traces": lambda: fixed(20011, probes=uneven(101, 365)),
    "large leitner": lambda: traces(101, LEITNER, items=503),
    "small network": lambda: weighted([3, 11, 1], 101, FEW, examples=9),
    "large network": lambda: weighted([7, 1009, 1], 10007, FEW, probes=uneven(101, 60)),
}
BUNDLED = ("ebbinghaus", "spacing", "schedulers", "deep", "vesicles")


def progress(names: Iterable[str]) -> Iterable[str]:
    console = Console(stderr=True)
    return track(chosen(names), auto_refresh=False, console=console, transient=True, disable=not console.is_terminal)


def summary(scenario: ns.Scenario, workers: int | None = None):
    result = ns.run(scenario, workers=workers)
    return result.summary_by(*scenario.probes.by) if scenario.probes.by else result.summary


def numpy_summary(scenario: ns.Scenario):
    return [(scores.mean(0), scores.std(0)) for scores in plain.simulate(scenario).values()]


def against_numpy() -> bool:
    """Print the table, and say whether all means agreed."""
    found = []
    for name in progress(CASES):
        scenario = CASES[name]()
        table = summary(scenario).sort_values("time", kind="stable")
        same = all(agrees(table[table.metric == metric], own) for metric, own in plain.simulate(scenario).items())
        jobs = [partial(summary, scenario), partial(summary, scenario, 1), partial(numpy_summary, scenario)]
        ours, alone, theirs = race(jobs, rounds=5, budget=0.3)
        note = "MEANS DIFFER" if not same else "under 2x" if theirs > 0.1 and theirs < 2 * ours else ""
        found.append((theirs / ours, theirs, [name, ms(ours), ms(alone), ms(theirs), times(theirs / ours), note]))
    rows = [row for *_, row in sorted(found)]
    print_table("Against plain NumPy (ms)", ["Case", "neurosim", "One worker", "NumPy", "Ratio", "Note"], rows)
    if slow := [ratio for ratio, theirs, _ in found if theirs > 0.1]:
        print(f"\nThe median of {len(found)} cases is {times(median(ratio for ratio, *_ in found))}.", end=" ")
        print(f"The worst of the {len(slow)} that take NumPy over 0.1 s is {times(min(slow))}.")
    return not any("MEANS DIFFER" in row for row in rows)


def scaling(jobs_by_name) -> Rows:
    for name in progress(jobs_by_name):
        jobs = jobs_by_name[name]()
        race(jobs, rounds=1)  # either may have kernels to compile
        first, second = race(jobs, rounds=5, budget=1.5)
        yield [name, ms(first), ms(second), times(second / first)]


def plot(result: ns.Result) -> None:
    result.plot().figure.savefig(BytesIO())
    plt.close()


def results() -> Rows:
    for name in progress(f"result {name}" for name in RESULTS):
        scenario = RESULTS[name.removeprefix("result ")]()
        scenario = scenario.replace({"schedules.b": {"times": FIXED["times"][::2]}})
        run = partial(ns.run, scenario)
        uses = [attrgetter("trajectories"), attrgetter("checks"), lambda result: result.compare("a", "b"), plot]
        row = race([lambda run=run: run().summary], rounds=3)
        for fresh in zip(*([partial(use, result) for use in uses] for result in (run(), run(), run())), strict=True):
            row.append(min(map(seconds, fresh)))  # a result keeps its tables, so each serves once
        logs = [ns.replay, ns.review_log] if isinstance(scenario.network, ns.Traces) else [ns.replay]
        row += race([partial(log, scenario, schedule="a") for log in logs], rounds=3, budget=5)
        yield [name, *map(ms, row), *["-"] * (2 - len(logs))]


def python(*arguments: str, **environment: str) -> None:
    subprocess.run([sys.executable, *arguments], env=os.environ | environment, check=True, capture_output=True)


def start_up() -> Rows:
    command = partial(python, "-m", "neurosim")
    if chosen(["start help"]):
        ours, pandas = race([partial(command, "--help"), partial(python, "-c", "import pandas")], rounds=5)
        yield ["`neurosim --help`", ms(ours), f"{times(ours / pandas)} the time of `import pandas`"]
    if chosen(["start small"]):
        small = race([partial(summary, ns.load("ebbinghaus", {"replicates": 100}))], rounds=20)
        yield ["A small run in a warm process", ms(*small), "`ebbinghaus`, 100 replicates"]
    for name in progress(f"start {name}" for name in BUNDLED):
        with tempfile.TemporaryDirectory() as cache:
            job = partial(command, "run", name := name.split()[1], NUMBA_CACHE_DIR=cache)
            cold, warm = seconds(job), *race([job], rounds=2)
        yield [f"`neurosim run {name}`", ms(warm), f"{cold:.1f} s from a cold Numba cache"]


def main() -> None:
    plt.switch_backend("agg")
    print_machine()
    agreed = against_numpy()
    pairs = {name: lambda make=make: [partial(summary, make(), n) for n in (2, 1)] for name, make in WORKERS.items()}
    print_table("Two workers (ms)", ["Case", "Two", "One", "Speed-up"], scaling(pairs))
    pairs = {name: lambda make=make: [partial(summary, make(k)) for k in (1, 10)] for name, make in TENFOLD.items()}
    print_table("Ten times the size (ms)", ["Case", "Once", "Ten times", "Cost"], scaling(pairs))
    uses = ["summary", "trajectories", "checks", "compare", "plot", "replay", "review_log"]
    print_table("Results (ms; `summary` includes the run)", ["Case", *(f"`{use}`" for use in uses)], results())
    print_table("Start-up (ms)", ["What", "Time", "Note"], start_up())
    if not agreed:
        sys.exit("Some means differ from NumPy's, so those times do not count.")


if __name__ == "__main__":
    main()
