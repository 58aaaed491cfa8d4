"""The `[probes]` table of a scenario."""

from typing import Annotated, Any, Literal, TypeAlias, get_args

import numpy as np
from pydantic import Field, StrictBool, WrapValidator

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal
from neurosim.io.durations import Duration, exact_ticks, multiples, ticks
from neurosim.scenario.settings import Code, Filled, Key, ListOf, Settings, Some, Whole, checked

MOST_TIMES = 1_000_000
"""The limit on the probes of a scenario, and on the sessions of a schedule."""

Metric = Literal[
    "retained", "recall", "output", "error", "max_error", "firings", "practices", "backlog", "minutes", "seen"
]
Times = Annotated[Some[Duration], Field(max_length=MOST_TIMES)]
OwnMetric: TypeAlias = Code
_COLUMNS = ("schedule", "replicate", "time", "layer", "item")


def metric_name(metric: OwnMetric | str) -> str:
    """A run folder has a user's function by its name, with brackets after it."""
    if isinstance(metric, str):
        return metric.removesuffix("()")
    function = getattr(metric, "func", metric)  # of a functools.partial
    return str(getattr(function, "__name__", type(function).__name__))


def _or_a_function(given: Any, handler: Code) -> Any:
    if not (callable(given) or (isinstance(given, str) and given.endswith("()"))):
        return handler(given)
    if metric_name(given) in (*get_args(Metric), *_COLUMNS):
        raise ValueError("has the name of a built-in metric or column. Rename the function.")
    return given


class Probes(Settings):
    """When memory is read, and what is measured.

    >>> Probes(every=3, until=10).ticks("microsecond").tolist()
    [0, 3, 6, 9, 10]
    """

    times: Times | None = Key(None, "a list of the times to probe, in place of `every` and `until`.")
    every: Duration | None = Key(None, "the gap between probes, which start at 0.")
    until: Duration | None = Key(None, "the time of the last probe.")
    metrics: Some[Annotated[Metric, WrapValidator(_or_a_function)]] | None = Key(
        None, "a list of what to measure: names, or your own functions of a `Reading`."
    )
    by: ListOf[Literal["layer", "item"]] = Key((), 'a list with "layer", "item" or both, to measure each of those too.')
    events: StrictBool | Annotated[tuple[Whole, ...], Filled] = Key(
        False, "true to record every neuron's events in all replicates, or a list of their numbers."
    )

    exclusive_keys = (("times", "every"), ("times", "until"))

    def own_metrics(self) -> dict[str, OwnMetric | str]:
        own = dict.fromkeys(metric for metric in self.metrics or () if metric not in get_args(Metric))
        named: dict[str, OwnMetric | str] = {metric_name(metric): metric for metric in own}
        if len(named) < len(own):
            raise refusal("probes.metrics", list(map(metric_name, own)), "has two functions of one name. Rename one.")
        return named

    def ticks(self, unit: str) -> Array:
        """The distinct times to probe, in order."""
        if self.times is not None:
            return np.unique(np.array([checked("probes.times", time, ticks, unit) for time in self.times], np.int64))
        if self.every is None or self.until is None:
            missing = "every" if self.every is None else "until"
            raise InputError(f"probes.{missing} is missing. Give `every` and `until`, or a list of `times`.")
        every = checked("probes.every", self.every, exact_ticks, unit)
        until = checked("probes.until", self.until, ticks, unit)
        if every < 1 or until / every > MOST_TIMES:
            problem = f"too short. Give at least a microsecond, and at most {MOST_TIMES:,} probes up to `until`."
            raise refusal("probes.every", self.every, problem)
        grid = multiples(every, int(until / every) + 1)
        return np.append(grid[grid < until], until)
