"""Big studies, on Linux: python -m benchmarks.studies [PATTERN ...]

Without a pattern it times storing, sweeps and reading. `kills`, `memory` and `dask` run trials of robustness.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import neurosim as ns
from benchmarks.timing import SelfTimed, chosen, ms, print_machine, print_table, race, times
from benchmarks.workloads import WORKLOADS

MILLION, KILLS = 10**6, 20
Rows = Iterator[list[str]]
CHILD = """
import re, sys, time
import neurosim as ns
from benchmarks.workloads import WORKLOADS
scenario, (replicates, out, workers) = WORKLOADS["fixed"](), sys.argv[1:]
ns.run(scenario, replicates=10)
print(flush=True)
start = time.perf_counter()
ns.run(scenario, replicates=int(replicates), out=out or None, workers=int(workers) or None).checks
print(time.perf_counter() - start, *re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read()))
"""


def child(replicates: int, out: str = "", workers: int = 0) -> subprocess.Popen[str]:
    """A run of `fixed` in a fresh process. It prints a line when it starts, and at the end its seconds and peak kB."""
    arguments = map(str, (replicates, out, workers))
    return subprocess.Popen([sys.executable, "-c", CHILD, *arguments], stdout=subprocess.PIPE, text=True)


def fresh(replicates: int, stored: bool) -> tuple[float, float, int]:
    """The seconds of such a run, its peak memory in MB, and the bytes of its trajectories."""
    with tempfile.TemporaryDirectory() as out:
        seconds, peak = map(float, child(replicates, out * stored).communicate()[0].split())
        return seconds, peak / 1024, sum(part.stat().st_size for part in Path(out).glob("trajectories/*"))


def row(name: str, in_memory: float | None, stored: float | None) -> list[str]:
    figures = ["" if seconds is None else ms(seconds) for seconds in (in_memory, stored)]
    return [name, *figures, times(stored / in_memory) if in_memory and stored else ""]


def in_a_folder(job):
    def stored():
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            job(out)
            return SelfTimed(np.zeros(0), time.perf_counter() - start)  # without removing the folder

    return stored


def both_ways(job, rounds: int) -> list[float]:
    """The least seconds of `job(None)` and of `job(folder)`."""
    return race([lambda: job(None), in_a_folder(job)], rounds)


def storing() -> Rows:
    fixed = WORKLOADS["fixed"]()
    yield row("`fixed`, 10,000 replicates", *both_ways(lambda out: ns.run(fixed, out=out).checks, 7))
    seconds = np.min([[fresh(100_000, stored)[0] for stored in (False, True)] for _ in range(3)], axis=0)
    yield row("`fixed`, 100,000 replicates, in a fresh process", *seconds)
    grid = {"forgetting.stability": np.geomspace(0.5, 2, 40), "reinforcement.gain": np.linspace(0.25, 0.75, 25)}
    cells = fixed.replace({"sweep": grid, "replicates": 1000})
    yield row("`fixed`, 1,000 cells of 1,000 replicates", *both_ways(lambda out: ns.run(cells, out=out).checks, 1))


def sweeps() -> Rows:
    """The whole command, with its start, its checks and its printed table. A cell is small, so all overhead shows."""
    for stabilities in (40, 400):
        axes = {"forgetting.stability": np.geomspace(0.2, 2, stabilities), "schedules.spaced.gap": np.arange(1, 26)}
        settings = [f"--set=sweep.{key}={values.tolist()}" for key, values in axes.items()]
        command = [sys.executable, "-m", "neurosim", "run", "sweep", "--replicates=10", *settings]

        def job(out, command=command):
            subprocess.run(command + ([f"--out={out}"] if out else []), stdout=subprocess.DEVNULL, check=True)

        yield row(f"`neurosim run sweep`, {25 * stabilities:,} cells of 10 replicates", *both_ways(job, 1))


def plotted(result: ns.Result) -> None:
    figure = result.plot().figure
    figure.canvas.draw()
    plt.close(figure)


def reading() -> Rows:
    plt.switch_backend("agg")
    cells = {"sweep.forgetting.stability": np.geomspace(0.2, 2, 250), "replicates": 100}
    for name, scenario, sides in (
        ("`spacing`, 50,000 replicates", ns.load("spacing", {"replicates": 50_000}), ("weekly", "daily")),
        ("`sweep`, 1,000 cells of 100", ns.load("sweep", cells), ("spaced", "crammed")),
    ):
        with tempfile.TemporaryDirectory() as out:
            results = ns.run(scenario), ns.run(scenario, out=out)
            yield row(f"{name}: `read_result`", None, *race([lambda: ns.read_result(out)], 2))
            yield row(f"{name}: `compare`", *race([partial(result.compare, *sides) for result in results], 2))
            yield row(f"{name}: `plot`, drawn", *race([partial(plotted, results[0])], 2), None)
            yield row(f"{name}: `trajectories`", *race([partial(getattr, one, "trajectories") for one in results], 1))


def event_logs() -> Rows:
    events = ns.run(ns.load("spacing", {"probes.events": True})).events
    lives = ns.lifetimes(events, 365)
    jobs = partial(ns.lifetimes, events, 365), partial(ns.survival, lives), partial(ns.firing_counts, events)
    for job, seconds in zip(jobs, race(jobs, 2), strict=True):
        yield row(f"{len(events) / MILLION:.0f} million events: `{job.func.__name__}`", seconds, None)


def same(first: ns.Result, second: ns.Result) -> bool:
    return first.summary.equals(second.summary) and first.trajectories.equals(second.trajectories)


def memory() -> None:
    for replicates in (MILLION // 10, MILLION):
        _, peak, size = fresh(replicates, stored=True)
        rows = replicates * len(WORKLOADS["fixed"]().probes.times)
        print(f"{replicates:,} stored replicates: a peak of {peak:.0f} MB, and {size / rows:.1f} bytes a row on disk")


def kills() -> None:
    dice, replicates = random.Random(1), MILLION // 2
    with tempfile.TemporaryDirectory() as out:
        killed = cut = 0
        while killed < KILLS:
            with child(replicates, out, workers=dice.randint(1, 2)) as process:
                process.stdout.readline()
                time.sleep(dice.uniform(0, 1.2))
                process.kill()
            killed += process.returncode < 0
            parts = sorted(Path(out).glob("trajectories/0*"))
            for part in dice.sample(parts, min(len(parts), dice.randint(0, 2))):
                os.truncate(part, dice.randint(0, max(0, part.stat().st_size - 1)))
                cut += 1
        child(replicates, out).communicate()
        stored = ns.read_result(out)
        equal = same(stored, ns.run(WORKLOADS["fixed"](), replicates=replicates))
        equal &= pd.read_parquet(Path(out, "trajectories")).equals(stored.trajectories)
    print(f"killed {killed} times, {cut} parts cut short, {len(parts)} at the last kill; as if unbroken: {equal}")


def dask() -> None:
    from distributed import Client, LocalCluster

    scenario, options = WORKLOADS["fixed"]().replace({"replicates": 200_000}), {"host": "127.0.0.1", "silence_logs": 50}
    with LocalCluster(threads_per_worker=1, dashboard_address=None, **options) as cluster, Client(cluster) as client:
        ns.run(scenario, replicates=10_000, executor=client.get_executor())
        seconds, results = [], []
        for executor in (None, client.get_executor()):
            start = time.perf_counter()
            results.append(ns.run(scenario, executor=executor))
            seconds.append(time.perf_counter() - start)
        victims = list(client.run(os.getpid).values())[:1]

        def kill(done: int, total: int) -> None:
            if victims and done > total / 3:
                os.kill(victims.pop(), 9)

        survivor = ns.run(scenario, executor=client.get_executor(), progress=kill)
    print(f"Dask: {seconds[1]:.2f} s against {seconds[0]:.2f} s on threads, equal: {same(*results)}")
    print(f"with a worker killed, equal: {same(survivor, results[0])}")


if __name__ == "__main__":
    print_machine()
    timed = {table.__name__: table for table in (storing, sweeps, reading, event_logs)}
    columns = ["Work", "In memory, ms", "Stored, ms", "Stored over in memory"]
    print_table("Sweeps, storing and reports", columns, [row for name in chosen(timed) for row in timed[name]()])
    for trial in (kills, memory, dask):
        if trial.__name__ in sys.argv[1:]:
            trial()
