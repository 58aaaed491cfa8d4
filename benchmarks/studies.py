"""Put big studies of `fixed` to the test, on Linux: python -m benchmarks.studies [kills] [storing] [sweep] [dask]"""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import neurosim as ns
from benchmarks.timing import print_machine
from benchmarks.workloads import WORKLOADS

MILLION, KILLS, ROUNDS = 10**6, 20, 2
SWEEP = {"forgetting.stability": np.geomspace(0.5, 2, 40), "reinforcement.gain": np.linspace(0.25, 0.75, 25)}


def child(replicates: int, out: str = "", workers: int = 0, swept: bool = False) -> subprocess.Popen[str]:
    """A run in a fresh process. It prints a line when it starts, and at the end its seconds, CPU seconds and peak."""
    arguments = map(str, ("child", replicates, out, workers, int(swept)))
    return subprocess.Popen([sys.executable, "-m", __spec__.name, *arguments], stdout=subprocess.PIPE, text=True)


def be_child(replicates: str, out: str, workers: str, swept: str) -> None:
    scenario = WORKLOADS["fixed"]()
    ns.run(scenario, replicates=10)
    print(flush=True)
    start, cpu = time.perf_counter(), time.process_time()
    scenario = scenario.replace({"sweep": SWEEP}) if int(swept) else scenario
    _ = ns.run(scenario, replicates=int(replicates), out=out or None, workers=int(workers) or None).checks
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())  # getrusage would count the parent's
    print(time.perf_counter() - start, time.process_time() - cpu, *peak)


def measured(*runs: tuple[int, bool, bool]) -> np.ndarray:
    """For each (replicates, stored, swept), the least seconds, CPU seconds and peak memory of interleaved rounds."""

    def once(replicates: int, stored: bool, swept: bool) -> list[float]:
        with tempfile.TemporaryDirectory() as out:
            return list(map(float, child(replicates, out * stored, swept=swept).communicate()[0].split()))

    return np.min([[once(*run) for run in runs] for _ in range(ROUNDS)], axis=0)


def compared(name: str, ours: np.ndarray, base: np.ndarray) -> None:
    print(
        f"{name}: {ours[0]:.2f} s against {base[0]:.2f} s, {ours[0] / base[0]:.2f}x ({ours[1] / base[1]:.2f}x in CPU)"
    )


def storing() -> None:
    sizes = [(size, stored, False) for size in (MILLION // 10, MILLION) for stored in (False, True)]
    small, small_stored, large, large_stored = measured(*sizes)
    compared("storing 100,000 replicates", small_stored, small)
    compared("storing a million", large_stored, large)
    print(f"stored, peak: {large_stored[2] / 1024:.0f} MB at a million, {small_stored[2] / 1024:.0f} MB at 100,000")


def sweep() -> None:
    sizes = [(1000 if swept else MILLION, stored, swept) for stored in (False, True) for swept in (False, True)]
    one, cells, one_stored, cells_stored = measured(*sizes)
    compared("1,000 cells of 1,000, in memory", cells, one)
    compared("1,000 cells of 1,000, stored", cells_stored, one_stored)


def same(first: ns.Result, second: ns.Result) -> bool:
    return first.summary.equals(second.summary) and first.trajectories.equals(second.trajectories)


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
    if sys.argv[1:2] == ["child"]:
        be_child(*sys.argv[2:])
    else:
        print_machine()
        for trial in (kills, storing, sweep, dask):
            if trial.__name__ in (sys.argv[1:] or [trial.__name__]):
                trial()
