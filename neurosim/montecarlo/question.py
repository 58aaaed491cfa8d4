"""What the questions share: a plan that reads one metric at one time, a level to cross, and threads."""

import math
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias, get_args

import numpy as np
import pandas as pd

from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array
from neurosim.engine.block import Block
from neurosim.engine.live.simulation import seeded
from neurosim.engine.plan import Plan, make_plan
from neurosim.errors import InputError, refusal, require_count, suggest
from neurosim.io.durations import TICKS, Duration, ticks
from neurosim.runs.collect import Progress
from neurosim.runs.executors import workers_for
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.settings import checked
from neurosim.scenario.tables.probes import Metric, OwnMetric, metric_name
from neurosim.scenario.unused_keys import refuse_late_lesions, refuse_unused_keys

Crossing: TypeAlias = Callable[[Array], Array]
BY_NEURONS = ("recall", "retained", "output", "error", "max_error")
"""The metrics that can be read from who is retained."""


class Question:
    """`time` comes with the name of its argument, and is by default that of the last probe."""

    def __init__(
        self, scenario: Scenario | str | Path, metric: str | OwnMetric, time: tuple[str, Duration | None],
        seed: int | None, workers: int | None, progress: Progress | None,
    ) -> None:  # fmt: skip
        scenario = seeded(scenario, seed)
        scenario.refuse_sweep()
        refuse_unused_keys(scenario)
        if time[1] is None:
            refuse_late_lesions(scenario)
        require_count("workers", 1 if workers is None else workers, 1, 10**6)
        known: dict[str, Any] = {name: name for name in get_args(Metric)} | scenario.probes.own_metrics()
        if not callable(metric) and metric not in tuple(known):
            raise refusal("metric", metric, f"there is none of that name. {suggest(metric, known)}")
        unit, self.metric, self._workers, self._progress = scenario.time_unit, metric_name(metric), workers, progress
        self.tick = int(scenario.probes.ticks(unit)[-1] if time[1] is None else checked(*time, ticks, unit))
        probes = {"times": [f"{self.tick} microseconds"], "metrics": [metric if callable(metric) else known[metric]]}
        self.scenario, self.seed = scenario.replace({"probes": probes}), scenario.seed or 0
        self.plan = make_plan(self.scenario, self.seed)

    def plan_with(self, **dynamics: Any) -> Plan:
        model = copy(self.plan.model)
        model.dynamics = replace(model.dynamics, **dynamics)
        return replace(self.plan, model=model)

    def in_blocks(self, work: Callable[[range], Array], replicates: range, size: int) -> Iterator[Array]:
        """What `work` gives for each block of these replicates, in their order."""
        blocks = [range(first, min(first + size, replicates.stop)) for first in replicates[::size]]
        with workers_for([self.plan], self._workers) as workers:
            for block, answer in zip(blocks, workers.pool.map(work, blocks), strict=True):
                if self._progress:
                    self._progress(block.stop, replicates.stop)
                yield answer

    def why_not_by_neurons(self) -> str | None:
        """What else decides the metric, beside who is retained and an item's ease and luck."""
        if self.metric not in (*BY_NEURONS, *self.plan.own_metrics):
            return f"{self.metric} is not read from the neurons"
        others = {
            "forgetting.noise": self.plan.model.noise,
            "forgetting.compensate_bias": self.scenario.forgetting.compensate_bias,
            "network.form": getattr(self.scenario.network, "form", 0),
            "[learning]": self.plan.model.learns,
        }
        used = (key for key, value in others.items() if value and self.metric != "retained")
        return next((f"{self.metric} also depends on {key}" for key in used), None)

    def answer(self, of_schedule: Callable[[str], dict[str, Iterable[Any]]]) -> pd.DataFrame:
        with serial_blas():  # whose threads would spin on the cores that the blocks need
            parts = [pd.DataFrame({"schedule": name, **of_schedule(name)}) for name in self.plan.timetables]
        table = pd.concat(parts, ignore_index=True)
        table.attrs = {"seed": self.seed, "time": self.tick / TICKS[self.plan.unit]}
        return table


def value_with(block: Block, retained: Array) -> Array:
    """The plan's metric in each of a block's replicates, had it just these neurons, as [replicate, neuron]."""
    lives = block.memory.population.unpadded(block.memory.population.state.life).transpose(1, 2, 0)
    lives[...] = np.where(retained.reshape(lives.shape), np.float32(np.inf), np.float32(0))
    block.read(block.plan.probes, block.scores)
    return next(iter(block.scores.values())).flatten()


def crossing(metric: str | OwnMetric, below: float | None, above: float | None) -> Crossing:
    """The test of whether values are strictly past the level."""
    if (below is None) == (above is None):
        raise InputError("Give the level as either `below` or `above`.")
    key, level = ("above", above) if below is None else ("below", below)
    if not isinstance(level, Real) or not math.isfinite(level):
        raise refusal(key, level, "should be a number.")
    if metric in ("recall", "retained") and float(level) > 2:  # a percentage
        raise refusal(key, level, f"{metric} is a share. Give a level from 0 to 1, such as 0.5 for 50%.")
    return lambda values: values > level if below is None else values < level


def require_precision(precision: float, max_replicates: int) -> None:
    if not isinstance(precision, Real) or not 0 < precision < 1:
        raise refusal("precision", precision, "should be a number between 0 and 1, such as 0.1.")
    require_count("max_replicates", max_replicates, 1, 10**9)
