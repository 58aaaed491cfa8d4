"""A user's own metric: what it is given, and what it must give back."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.model import Memory
from neurosim.errors import InputError


def _read_only(values: Array) -> Array:
    """The metrics of a probe share their reading."""
    view = values.view()
    view.flags.writeable = False
    return view


class Reading:
    """Many replicates at one probe. A metric of your own takes one, and returns a number for each replicate.

    >>> def weakest_item(reading):
    ...     return reading.retained.reshape(len(reading.replicates), -1, 8).sum(2).min(1)
    """

    def __init__(self, memory: Memory, replicates: range, tick: int) -> None:
        self._memory, self._tick = memory, tick
        self.replicates = np.arange(replicates.start, replicates.stop)
        self.time = tick / memory.model.dynamics.law.unit

    @cached_property
    def retained(self) -> Array:
        """As [replicate, neuron]: true or false, or in the deterministic mode each neuron's p(t)."""
        self._memory.model.require_neurons("`reading.retained`")
        return _read_only(self._memory.retention(self._tick).transpose(1, 2, 0).reshape(len(self.replicates), -1))

    @cached_property
    def recalled(self) -> Array:
        """As [replicate, item]: true or false. For a network or in the deterministic mode, the item's `recall`."""
        model = self._memory.model
        if "recall" not in model.metrics.get("item", ()):
            raise InputError(f"There is no `reading.recalled`, since {model.why_not('recall')}")
        recall = np.empty((len(self.replicates), 1, len(model.items)))
        self._memory.read(np.array([self._tick]), {("item", "recall"): recall})
        return _read_only(recall[:, 0] > 0 if model.has_outcomes else recall[:, 0])

    @cached_property
    def outputs(self) -> Array:
        """Of a network, as [replicate, example, output]."""
        return _read_only(self._memory.outputs(self._tick))

    @property
    def y(self) -> Array:
        """The task's class numbers; or its targets as [example, output], which by default are the intact outputs."""
        if self._memory.model.task_y is None:
            raise InputError("Only a network with weights has a task, and so `reading.y`.")
        return self._memory.model.task_y

    def _measure(self, name: str, metric: Callable[["Reading"], Any]) -> Array:
        try:
            answer = metric(self)
        except Exception as error:
            problem = error if isinstance(error, InputError) else f"It raised {error!r}."
            raise InputError(f"probes.metrics: {name} failed at time {self.time:g}. {problem}") from error
        values, count = np.asarray(answer), len(self.replicates)
        if values.shape != (count,) or values.dtype.kind not in "biuf":
            found = f"{values.dtype} of the shape {values.shape}" if values.dtype.kind in "biuf" else f"{answer!r:.80}"
            fix = f"Return a number for each of the {count} replicates."
            raise InputError(f"probes.metrics: {name} returned {found}. {fix}")
        if not (finite := np.isfinite(values)).all():
            found = f"{values[finite.argmin()]} in replicate {self.replicates[finite.argmin()]} at time {self.time:g}"
            raise InputError(f"probes.metrics: {name} returned {found}. Return finite numbers.")
        return values
