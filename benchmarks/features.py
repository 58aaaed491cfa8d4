"""Time each feature at three sizes, in Python and as a command: python -m benchmarks.features [PATTERN ...]

The largest size is ten times the middle one. A feature that needs a Python function has no command.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import neurosim as ns
from benchmarks.cases import DEEP, FEW, FIXED, FSRS, deep, fixed, traces, weighted
from benchmarks.fits import review_log, write_csv
from benchmarks.timing import Job, chosen, ms, print_machine, print_table, race, times
from neurosim.cli.terminal import scenario_text

SIZES = (1, 10, 100)
Feature = tuple[Job, list[object] | None]
"""A call in Python, and the arguments of the command that does the same."""
GAIN = {"reinforcement.gain": {"distribution": "uniform", "low": 0.3, "high": 3}}
STABILITY = {"forgetting.stability": {"distribution": "lognormal", "median": 3, "sigma": 0.7}}
STROKE = {"lesions.stroke": {"time": 17, "share": 0.2}}
STEPS = {"steps": ["1 min", "10 min"], "new_per_day": 13}


def saved(scenario: ns.Scenario, folder: Path) -> Path:
    if isinstance(scenario.network, ns.Network):
        scenario.network.save(network := folder / "network.npz")
        scenario.task.examples().save(task := folder / "task.npz")
        scenario = scenario.replace({"network": {"path": network}, "task": {"path": task}})
    (path := folder / "scenario.toml").write_text(scenario_text(scenario))
    return path


def run(scenario: ns.Scenario, changes: dict, folder: Path | None) -> Feature:
    scenario = scenario.replace(changes)
    return lambda: ns.run(scenario).summary, folder and ["run", saved(scenario, folder)]


def ask(function: Callable, scenario: ns.Scenario, metric: str, folder: Path, **options: object) -> Feature:
    words = [word for key, value in options.items() for word in (f"--{key}", value)]
    command = [word.replace("_", "-") if isinstance(word, str) else word for word in (function.__name__, *words)]
    return partial(function, scenario, metric, **options), [*command, saved(scenario, folder), metric]


def weakest_item(reading):
    return reading.retained.reshape(len(reading.replicates), -1, 7).sum(2).min(1)


def when_it_fades(batch):
    while True:
        batch.practice(batch.measure_items("recall") == 0)
        yield batch.env.timeout(14)


def cards(items: int, schedule: dict) -> ns.Scenario:
    return traces(53, schedule, items=items, preset="flashcards")


def drawn_from_a_table(rows: int, folder: Path) -> Feature:
    pd.DataFrame({"reinforcement.gain": np.linspace(0.1, 5, rows)}).to_csv(table := folder / "sets.csv", index=False)
    return lambda: ns.run(fixed(1), draws=table).summary, ["run", saved(fixed(1), folder), f"--set=draws={table}"]


def quantiles(scenario: ns.Scenario, folder: Path) -> Feature:
    return lambda: ns.run(scenario).quantiles(), ["quantiles", saved(scenario, folder)]


def fit_class(learners: int, folder: Path) -> Feature:
    scenario = ns.Scenario(preset="facts", seed=1, network={"items": 31}, schedules={"a": FSRS}, probes={"times": [60]})
    logs = [ns.review_log(scenario, replicate).assign(learner=replicate) for replicate in range(learners)]
    pd.concat(logs).to_csv(path := folder / "class.csv", index=False)
    return partial(ns.fit, path), ["fit", path]


def read(reviews: int, name: str, folder: Path) -> Feature:
    log = review_log(reviews)
    write = {"csv": log.to_csv, "parquet": log.to_parquet, "xlsx": log.astype({"time": str}).to_excel}[name]
    write(path := folder / f"log.{name}", index=False)
    return partial(ns.read_reviews, path), None


def after_fit(use: Callable, command: list[object] | None, reviews: int, folder: Path) -> Feature:
    path = write_csv(reviews, folder)
    return lambda: use(ns.fit(path), path), command and [*command, path]


def plan(items: int, folder: Path) -> Feature:
    lessons = pd.DataFrame({"item": np.arange(items), "time": np.arange(items) * 29 // items})
    lessons.to_csv(path := folder / "lessons.csv", index=False)
    places, memory = 1 + items // 17, traces(100, items=items, preset="facts")
    job = partial(ns.plan, memory, path, slots=[1], every=2, per_slot=places, exam=53)
    return job, ["plan", "--lessons", path, "--slots=1", "--every=2", f"--per-slot={places}", "--exam=53"]


FEATURES: dict[str, Callable[[int, Path], Feature]] = {
    "own curve": lambda k, at: run(fixed(307 * k, curve="exp(-sqrt(age / stability))", stability=3), {}, at),
    "own rule": lambda k, at: run(fixed(307 * k), {"reinforcement.rule": "stability + gain * sqrt(age)"}, at),
    "own scheduler": lambda k, at: run(traces(101 * k, {"interval": "1.7 ** streak"}), {}, at),
    "own metric": lambda k, _: run(fixed(101 * k), {"probes.metrics": [weakest_item]}, None),
    "batch process": lambda k, _: run(traces(101 * k, {"process": when_it_fades, "batch": True}), {}, None),
    "distributions": lambda k, at: run(fixed(307 * k), GAIN | STABILITY, at),
    "table of draws": lambda k, at: drawn_from_a_table(307 * k, at),
    "lesion": lambda k, at: run(deep(53 * k), STROKE, at),
    "contagion, replicates": lambda k, at: run(deep(53 * k, FEW, contagion=0.05), STROKE, at),
    "contagion, neurons": lambda k, at: run(weighted([7, 31 * k, 29, 3], 307, FEW, contagion=0.05), {}, at),
    "synapses": lambda k, at: run(weighted(DEEP, 23 * k, unit="synapse"), {}, at),
    "testing effect": lambda k, at: run(traces(307 * k, FIXED, preset="facts"), {}, at),
    "learning steps": lambda k, at: run(cards(31 * k, FSRS | STEPS), {}, at),
    "limit in minutes": lambda k, at: run(cards(31 * k, FSRS | STEPS | {"daily_minutes": 11}), {}, at),
    "anki": lambda k, at: run(cards(31 * k, {"kind": "anki", "retention": 0.9}), {}, at),
    "quantiles": lambda k, at: quantiles(fixed(1009 * k), at),
    "first passage, traces": lambda k, at: ask(ns.first_passage, fixed(11 * k), "recall", at, below=0.3, start=30),
    "first passage, network": lambda k, at: ask(ns.first_passage, deep(11 * k), "retained", at, below=0.5),
    "probability": lambda k, at: ask(ns.probability, fixed(1, items=11 * k), "recall", at, below=0.5, time=351),
    "sensitivity": lambda k, at: ask(ns.sensitivity, fixed(1, items=3 * k).replace(GAIN | STABILITY), "recall", at),
    "read csv": lambda k, at: read(3001 * k, "csv", at),
    "read parquet": lambda k, at: read(3001 * k, "parquet", at),
    "read xlsx": lambda k, at: read(503 * k, "xlsx", at),
    "fit a class": lambda k, at: fit_class(3 * k, at),
    "fit, predict": lambda k, at: after_fit(lambda fitted, log: fitted.predict(log), None, 1009 * k, at),
    "fit, advise": lambda k, at: after_fit(lambda fitted, _: fitted.advise(53), ["advise", "--exam=53"], 1009 * k, at),
    "plan": lambda k, at: plan(19 * k, at),
}


def row(name: str) -> list[str]:
    calls, commands = [], []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            job, arguments = FEATURES[name](size, Path(folder))
            if not calls:
                job()  # which compiles
            calls += race([job], rounds=3, budget=3)
            if arguments and size != SIZES[1]:
                command = [sys.executable, "-m", "neurosim", *map(str, arguments)]
                commands += race([partial(subprocess.run, command, check=True, capture_output=True)], rounds=1)
    return [name, *map(ms, calls), times(calls[2] / calls[1]), *(list(map(ms, commands)) or ["-", "-"])]


def main() -> None:
    print_machine()
    columns = ["Feature", "Small", "Middle", "Large", "Large / middle", "Command, small", "Command, large"]
    print_table("Features (ms)", columns, map(row, chosen(FEATURES)))


if __name__ == "__main__":
    main()
