"""Timing, checking and printing, for all the benchmarks."""

import math
import os
import platform
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurosim.runs.blocks import available_cores

Job = Callable[[], object]


class SelfTimed(NamedTuple):
    """What a job returns if only part of its time should count."""

    scores: np.ndarray
    seconds: float


def chosen(names: Iterable[str]) -> list[str]:
    """The names that match a pattern on the command line, or all."""
    return [name for name in names if not sys.argv[1:] or any(re.search(word, name) for word in sys.argv[1:])]


def seconds(job: Job) -> float:
    """The wall time of one call. It first waits for threads that an earlier job left spinning, as OpenBLAS does."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            break
    start = time.perf_counter()
    found = job()
    return found.seconds if isinstance(found, SelfTimed) else time.perf_counter() - start


def race(jobs: Sequence[Job], rounds: int, budget: float = math.inf) -> list[float]:
    """The best time of each job, run in turn. A job sits out once it has had `budget` seconds."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, own in zip(jobs, times, strict=True):
            if sum(own) < budget:
                own.append(seconds(job))
    return [min(own) for own in times]


def agrees(summary: pd.DataFrame, scores: np.ndarray) -> bool:
    """Whether the means of scores[replicate, row] are within five standard errors of the summary's, or rounding."""
    scores = np.asarray(scores, np.float64).reshape(len(scores), -1)
    mean, sd, n = (summary[column].fillna(0).to_numpy() for column in ("mean", "sd", "n"))
    error = np.maximum(sd, scores.std(0)) * np.sqrt(1 / n + 1 / len(scores))
    return bool((abs(scores.mean(0) - mean) <= 5 * error + 1e-4 * abs(mean).max()).all())


def ms(duration: float) -> str:
    return f"{duration * 1000:,.{1 if duration < 0.1 else 0}f}"


def times(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}x"


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    if not (rows := list(rows)):
        return
    widths = [max(map(len, column)) for column in zip(columns, *rows, strict=True)]
    print(f"\n### {title}\n")
    for row in (columns, ["-" * width for width in widths], *rows):
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)


def print_machine(*packages: str) -> None:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    processor = names[0].partition(": ")[2] if names else platform.processor()
    software = ", ".join(f"{package} {version(package)}" for package in ("numpy", "numba", *packages))
    print(f"{processor}, {available_cores()} cores; Python {platform.python_version()}, {software}", flush=True)
    if core := os.environ.get("OPENBLAS_CORETYPE"):
        print(f"OPENBLAS_CORETYPE={core} may hold NumPy back. Unset it for a fair comparison.")
