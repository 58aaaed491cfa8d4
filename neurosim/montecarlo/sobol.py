"""`sensitivity`: Sobol indices of a metric's expected value.

Saltelli's design is simulated twice, on separate draws. Each estimator multiplies a term from one copy by a term from
the other, so the simulation's own noise, which the copies do not share, has no part in its mean. (Those of
`scipy.stats.sobol_indices` square one copy, and would count that noise as an interaction of all the parameters.)
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurosim.compiled.draws import stream
from neurosim.compiled.vectors import Array
from neurosim.engine.simulate import simulate
from neurosim.errors import InputError
from neurosim.io.durations import Duration
from neurosim.montecarlo.question import Question, require_precision
from neurosim.runs.collect import Progress
from neurosim.runs.statistics import more_replicates, t_quantile
from neurosim.scenario.distributions import Distribution
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.tables.probes import OwnMetric

_POINTS, _FIRST_SETS = 128, 24  # each set is a Sobol sequence with a scrambling of its own
_CLEAR = 5  # standard errors by which the variance must exceed 0 for shares of it to be shown
_COLUMNS = [f"{index}{end}" for index in ("first_order", "total") for end in ("", "_low", "_high")]


def sensitivity(
    scenario: Scenario | str | Path, metric: str | OwnMetric, *, time: Duration | None = None, precision: float = 0.02,
    max_replicates: int = 1_000_000, seed: int | None = None, workers: int | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:  # fmt: skip
    """For each schedule, and each `key` that is drawn once a replicate: its Sobol indices, with 95% intervals.

    They are shares of the variance of the metric's expected value at `time`, by default the last probe: `first_order`
    is what the key explains alone, and `total` takes in its interactions. Replicates are added until each is within
    ± `precision`. They are NaN if the expected value is not seen to vary.

    >>> import neurosim as ns
    >>> spans = {"distribution": "lognormal", "median": 2, "sigma": 0.5}
    >>> sensitivity(ns.load("ebbinghaus", {"forgetting.half_life": spans}), "retained", time=2)["total"].round(1).item()
    1.0
    """
    require_precision(precision, max_replicates)
    question = Question(scenario, metric, ("time", time), seed, workers, progress)
    if question.scenario.draws is not None:
        raise InputError("sensitivity needs independent parameters. Give distributions in place of the table `draws`.")
    sources = question.plan.model.dynamics.draws.sources.items()
    if not (keys := [key for key, own in sources if isinstance(own, Distribution) and own.per == "replicate"]):
        example = 'reinforcement.gain = {distribution = "uniform", low = 2, high = 6}'
        raise InputError(f"sensitivity needs parameters that are drawn once a replicate. Give some, as in {example}.")
    most = max_replicates // (2 * (len(keys) + 2) * _POINTS)

    def indices(schedule: str) -> dict[str, Any]:
        shares, reach = _indices(values := _simulated(question, schedule, keys, range(_FIRST_SETS)))
        while (widest := np.nan_to_num(reach.max(), nan=1)) > precision and (sets := values.shape[1]) < most:
            more = range(sets, min(more_replicates(sets, widest, precision), most))
            shares, reach = _indices(values := np.hstack([values, _simulated(question, schedule, keys, more)]))
        figures = np.clip(np.stack([shares, shares - reach, shares + reach], 1), 0, 1).reshape(6, -1)
        return {"key": keys, **dict(zip(_COLUMNS, figures, strict=True)), "replicates": values.size}

    return question.answer(indices)


def _simulated(question: Question, schedule: str, keys: list[str], sets: range) -> Array:
    """The metric as [matrix, set, copy, point]. The matrices are A, B, and for each key A with that key from B."""
    from scipy.stats import qmc  # slow to import

    draws, count = question.plan.model.dynamics.draws, len(keys)
    rngs = (np.random.default_rng(stream(question.seed, f"sobol {number}")) for number in sets)
    points = np.array([qmc.Sobol(2 * count, rng=rng).random(_POINTS) + 2.0**-31 for rng in rngs])
    points = np.repeat(points, 2, axis=0).reshape(-1, 2, count)
    replicates = range(2 * _POINTS * sets.start, 2 * _POINTS * sets.stop)
    columns = np.zeros((count, 2, replicates.stop))
    for place, key in enumerate(keys):
        columns[place, :, replicates.start :] = draws.quantile(key, points[..., place].T)
    from_b = np.vstack([np.zeros(count, int), np.ones(count, int), np.eye(count, dtype=int)])
    tables = ({key: columns[place, own[place]] for place, key in enumerate(keys)} for own in from_b)
    plans = [question.plan_with(draws=replace(draws, sources=draws.sources | table)) for table in tables]

    def work(block: range) -> Array:
        """All matrices share a replicate's other draws, which then mostly cancel in their differences."""
        return np.array([simulate(plan, schedule, block)["all", question.metric].ravel() for plan in plans])

    values = np.hstack(list(question.in_blocks(work, replicates, question.plan.block_size)))
    return values.reshape(count + 2, len(sets), 2, _POINTS)


def _indices(values: Array) -> tuple[Array, Array]:
    """Saltelli's first-order and Jansen's total indices as [index, key], and the half-widths of their intervals."""
    values = values - values[:2].mean()
    a, b, mixed, sets = values[0], values[1], values[2:], values.shape[1]

    def across_copies(first: Array, second: Array) -> Array:
        return np.asarray((first * second[..., ::-1, :]).mean((-2, -1)))

    variance = across_copies(a - b, a - b) / 2
    parts = np.array([across_copies(b, mixed - a), across_copies(mixed - a, mixed - a) / 2])
    if not variance.mean() > _CLEAR * variance.std() / np.sqrt(sets):
        return np.full(parts.shape[:2], np.nan), np.full(parts.shape[:2], np.nan)
    shares = parts.mean(-1) / variance.mean()
    errors = (parts - shares[..., None] * variance).std(-1, ddof=1) / (np.sqrt(sets) * variance.mean())
    return shares, t_quantile(sets - 1) * errors
