"""Where each workload's time goes, on one core: python -m benchmarks.kernels [PATTERN ...]"""

import cProfile
import pstats
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import neurosim as ns
from benchmarks.timing import chosen, ms, print_machine, print_table
from benchmarks.workloads import WORKLOADS

ROUNDS, SMALLEST_SHARE = 5, 0.04


def worker_times(scenario: ns.Scenario) -> dict[str, float]:
    """The seconds that the one worker of a run spends in each function, without those that it calls."""
    profile = cProfile.Profile()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(profile.enable).result()
        ns.run(scenario, executor=pool)
        pool.submit(profile.disable).result()
    return {
        f"{Path(file).stem}.{function}": own
        for (file, _, function), (_, _, own, _, _) in pstats.Stats(profile).stats.items()
        if "engine" in Path(file).parts
    }


def row(name: str) -> list[str]:
    scenario = WORKLOADS[name]()
    best = min((worker_times(scenario) for _ in range(ROUNDS)), key=lambda found: sum(found.values()))
    total, ranked = sum(best.values()), sorted(best, key=best.get, reverse=True)
    shares = [f"`{kernel}` {best[kernel] / total:.0%}" for kernel in ranked if best[kernel] > SMALLEST_SHARE * total]
    return [name, ms(total), ", ".join(shares)]


def main() -> None:
    print_machine()
    rows = map(row, chosen(name for name in WORKLOADS if "odd" not in name))
    print_table("In the engine, on one core", ["Workload", "Time (ms)", "Kernels"], rows)


if __name__ == "__main__":
    main()
