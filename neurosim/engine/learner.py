"""A user's own SimPy process as a schedule: what it sees and acts on, and how its faults are reported."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from neurosim.compiled.draws import stream, uniforms
from neurosim.compiled.vectors import Array
from neurosim.engine.block import Block
from neurosim.engine.clock import Clock, Process
from neurosim.engine.model import Level, Scores
from neurosim.engine.reading import Reading
from neurosim.errors import InputError, refusal, suggest
from neurosim.laws.law import practice_number
from neurosim.laws.schedulers import MOST_REVIEWS
from neurosim.scenario.schedules.series import Script
from neurosim.scenario.settings import as_list, checked

_EVENTS_TO_MOVE_ON = 50_000
_LEAST_PROGRESS = 1e-4  # of the time to the last probe


class ReadOnlyError(InputError, AttributeError):
    """A write that could not take effect."""


class _Replicates:
    """The replicates of a block."""

    def __init__(self, block: Block, practice: int | None = None) -> None:
        self._block, self._model = block, block.plan.model
        self._practice = self._model.dynamics.law.practice if practice is None else practice
        self._tick, self._calls = -1, Counter[str]()

    @property
    def env(self) -> Clock:
        """The SimPy environment, in the scenario's unit of time."""
        return self._block.clock

    def _count(self, call: str) -> int:
        """How many calls of this kind there have been at this instant, with this one."""
        if self._tick != self.env.tick:
            self._tick, self._calls = self.env.tick, Counter()
        self._calls[call] += 1
        return self._calls[call]

    def _practise(self, items: Array, kind: str | None) -> None:
        practice = self._practice if kind is None else checked("kind", kind, practice_number)
        self._model.require_practice("kind", practice)
        if self._count("practice") > MOST_REVIEWS:
            problem = f"There are over {MOST_REVIEWS:,} sessions at time {self.env.now:g}."
            raise InputError(f"{problem} Let time pass between.")
        if self._model.learns and items.ndim > 1:  # replicates that learn together are shown the same examples
            for shown in np.unique(items, axis=0):
                self._block.practise(self.env.tick, shown & (items == shown).all(1, keepdims=True), practice)
        else:
            self._block.practise(self.env.tick, items, practice)

    def _read(self, level: Level, metric: str) -> Array:
        """As [replicate, group]."""
        plan = self._block.plan
        available = [*plan.model.metrics.get(level, ()), *(plan.own_metrics if level == "all" else ())]
        if metric == "minutes" and metric not in available and plan.model.has_outcomes:
            problem = "is counted only if it is asked for at the start. Add it to probes.metrics."
            raise refusal("metric", metric, problem)
        if metric not in available:
            raise refusal("metric", metric, f"this network has none. {suggest(metric, available)}")
        scores: Scores = {(level, metric): np.empty((len(self._block.replicates), 1, len(plan.groups(level))))}
        self._block.read(np.array([self.env.tick]), scores)
        return scores[level, metric][:, 0]


class Learner(_Replicates):
    """What a `Process` schedule is called with, once for each replicate. A `Simulation` is one too."""

    @property
    def replicate(self) -> int:
        return self._block.replicates[0]

    @cached_property
    def rng(self) -> np.random.Generator:
        """Random numbers for the process's own use, which follow from the seed and the replicate alone."""
        return np.random.default_rng([stream(self._model.dynamics.seed, "user"), self.replicate])

    def practice(self, items: Iterable[int | str] | int | str | None = None, kind: str | None = None) -> None:
        """Hold a session now, on the named items or on all. Its `kind` is "study", "recall" or "review"."""
        self._practise(checked("items", None if items is None else as_list(items), self._model.items.choose), kind)

    def measure(self, metric: str) -> float:
        """A metric's value now. Reading changes nothing."""
        return float(self._read("all", metric).item())

    def measure_items(self, metric: str) -> "pd.Series[float]":
        """A metric's value now, for each item."""
        return pd.Series(self._read("item", metric)[0], self._items, name=metric, copy=False)

    @cached_property
    def _items(self) -> pd.Index:
        return pd.Index(self._model.items.names, name="item")


class Batch(_Replicates):
    """What a `Process` with `batch=True` is called with: many replicates, along the first axis of every array.

    >>> def storm(batch):
    ...     yield batch.env.timeout(30)
    ...     batch.lesion(batch.uniform(batch.retained.shape[1]) < 0.1)
    """

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise ReadOnlyError(f"batch.{name} cannot be set. Act with `lesion`, `scale_stability` or `practice`.")
        super().__setattr__(name, value)

    @property
    def replicates(self) -> Array:
        """Their numbers."""
        return np.array(self._block.replicates)

    @property
    def retained(self) -> Array:
        """As [replicate, neuron]: true or false, or in the deterministic mode each neuron's p(t)."""
        return Reading(self._block.memory, self._block.replicates, self.env.tick).retained

    def uniform(self, n: int) -> Array:
        """Draws as [replicate, n]. They follow from the seed, the replicate, the time and the calls at this time."""
        if not isinstance(n, int | np.integer) or n < 1:
            raise refusal("n", n, "should be a whole number from 1: the draws for each replicate.")
        key = stream(self._model.dynamics.seed, f"batch {self._count('uniform')}")
        return uniforms(key, self.replicates, np.arange(n), self.env.tick).astype(np.float64)

    def practice(self, mask: ArrayLike = True, kind: str | None = None) -> None:
        """Hold a session now, on the items that `mask` flags as [replicate, item], or on all."""
        self._practise(self._checked("mask", True if mask is None else mask, "item", len(self._model.items)), kind)

    def lesion(self, mask: ArrayLike, permanent: bool = True) -> None:
        """Strike the neurons that `mask` flags, as [replicate, neuron]."""
        self._model.require_lesions("batch.lesion" + " with permanent=False" * (not permanent), permanent)
        self._block.lesion(self._by_neuron("mask", mask), permanent)

    def scale_stability(self, factors: ArrayLike) -> None:
        """Multiply the stability of the retained neurons by `factors`, as [replicate, neuron]."""
        if not ((by_neuron := self._by_neuron("factors", factors)) > 0).all():
            raise refusal("factors", by_neuron.min().item(), "should all be above 0. To end a life, use `lesion`.")
        self._block.set_stabilities("batch.scale_stability", lambda old: old * by_neuron.astype(np.float64))

    def measure(self, metric: str) -> Array:
        """A metric's value now, for each replicate. Reading changes nothing."""
        return self._read("all", metric)[:, 0]

    def measure_items(self, metric: str) -> Array:
        """A metric's value now, as [replicate, item]."""
        return self._read("item", metric)

    def _by_neuron(self, name: str, given: ArrayLike) -> Array:
        """As the engine takes it: [row, replicate, unit]."""
        rows, units = self._model.dynamics.initial.shape
        return self._checked(name, given, "neuron", rows * units).reshape(-1, units, rows).transpose(2, 0, 1)

    def _checked(self, name: str, given: ArrayLike, column: str, columns: int) -> Array:
        values, shape = np.asarray(given), (len(self._block.replicates), columns)
        if values.dtype.kind not in ("b" if name == "mask" else "iuf"):
            wanted = "true or false, as a comparison gives" if name == "mask" else "numbers"
            raise InputError(f"{name} holds {values.dtype}. Give {wanted}, as [replicate, {column}].")
        # A flat array is by column, as in NumPy, unless it might as well be meant by replicate.
        fits = values.shape in ((), shape, (shape[0], 1), (1, columns))
        if not fits and (values.shape != (columns,) or shape[0] == columns > 1):
            raise InputError(
                f"{name} has the shape {values.shape}, and this batch is {shape}, as [replicate, {column}]. Give that "
                f"shape; or `{name}[:, None]` for a value by replicate, or `{name}[None]` for one by {column}."
            )
        return np.broadcast_to(values, shape)


class _ScriptError(InputError):
    """A fault that already names the user's process."""


def _fault(block: Block, script: Script, error: Exception) -> _ScriptError:
    if isinstance(error, InputError):
        return _ScriptError(f"In {script.place}.process: {error}")
    first, last = block.replicates[0], block.replicates[-1]
    where = f"replicates {first} to {last}" if last > first else f"replicate {first}"
    return _ScriptError(f"{script.place}.process raised {error!r}, at time {block.clock.now:g} in {where}.")


def script_process(block: Block, script: Script) -> Process:
    try:
        steps = script.function((Batch if script.batch else Learner)(block, script.practice))
        if not isinstance(steps, Generator):
            raise InputError("it is not a generator. A SimPy process yields events: `yield learner.env.timeout(1)`.")
        yield block.clock.process(steps)
    except Exception as error:
        raise _fault(block, script, error) from error


def watchful_step(block: Block, script: Script) -> Callable[[], None]:
    """The clock's `step`, which also stops a process that would never let it reach the last probe."""
    clock, events, since = block.clock, 0, 0

    def step() -> None:
        nonlocal events, since
        try:
            clock.step()
        except _ScriptError:
            raise
        except Exception as error:  # a child process that nothing waits for fails here, not in its parent
            raise _fault(block, script, error) from error
        if (events := events + 1) % _EVENTS_TO_MOVE_ON == 0:
            if clock.tick - since <= _LEAST_PROGRESS * block.plan.probes[-1]:
                raise InputError(
                    f"{script.place}.process has hardly moved from time {clock.now:g} in "
                    f"{_EVENTS_TO_MOVE_ON:,} events. Make its timeouts longer."
                )
            since = clock.tick

    return step
