"""One replicate, as a user's SimPy process sees it."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from neurosim.compiled.draws import stream
from neurosim.compiled.vectors import Array
from neurosim.engine.block import Block
from neurosim.engine.clock import Clock
from neurosim.engine.model import Level, Scores
from neurosim.errors import InputError, refusal, suggest
from neurosim.laws.law import practice_number
from neurosim.laws.schedulers import MOST_REVIEWS
from neurosim.scenario.settings import as_list, checked


class Learner:
    """What a `Process` schedule is called with, once for each replicate. A `Simulation` is one too."""

    def __init__(self, block: Block, practice: int | None = None) -> None:
        self._block = block
        self._practice = block.plan.model.dynamics.law.practice if practice is None else practice
        self.env: Clock = block.clock
        """The SimPy environment, in the scenario's unit of time."""
        self.replicate = block.replicates[0]
        self._sessions_at_once = (-1, 0)

    @cached_property
    def rng(self) -> np.random.Generator:
        """Random numbers for the process's own use, which follow from the seed and the replicate alone."""
        return np.random.default_rng([stream(self._block.plan.model.dynamics.seed, "user"), self.replicate])

    def practice(self, items: Iterable[int | str] | int | str | None = None, kind: str | None = None) -> None:
        """Hold a session now, on the named items or on all. Its `kind` is "study", "recall" or "review"."""
        practice = self._practice if kind is None else checked("kind", kind, practice_number)
        self._block.plan.model.require_practice("kind", practice)
        tick, count = self._sessions_at_once
        self._sessions_at_once = self.env.tick, count + 1 if tick == self.env.tick else 1
        if self._sessions_at_once[1] > MOST_REVIEWS:
            raise InputError(
                f"There are over {MOST_REVIEWS:,} sessions at time {self.env.now:g}. Let time pass between."
            )
        names = None if items is None else as_list(items)
        self._block.practise(self.env.tick, checked("items", names, self._block.plan.model.items.choose), practice)

    def measure(self, metric: str) -> float:
        """A metric's value now. Reading changes nothing."""
        return float(self._read("all", metric).item())

    def measure_items(self, metric: str) -> "pd.Series[float]":
        """A metric's value now, for each item."""
        return pd.Series(self._read("item", metric), self._items, name=metric, copy=False)

    @cached_property
    def _items(self) -> pd.Index:
        return pd.Index(self._block.plan.model.items.names, name="item")

    def _read(self, level: Level, metric: str) -> Array:
        plan = self._block.plan
        available = [*plan.model.metrics.get(level, ()), *(plan.own_metrics if level == "all" else ())]
        if metric not in available:
            raise refusal("metric", metric, f"this network has none. {suggest(metric, available)}")
        scores: Scores = {(level, metric): np.empty((1, 1, len(self._block.plan.groups(level))))}
        self._block.read(np.array([self.env.tick]), scores)
        return scores[level, metric].reshape(-1)
