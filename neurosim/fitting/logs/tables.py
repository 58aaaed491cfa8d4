"""Tables that describe a review log, real or simulated, with no model in them."""

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.fitting.logs.reading import Log
from neurosim.io.durations import DAY, TICKS
from neurosim.runs.statistics import t_quantile, wilson_interval
from neurosim.scenario.histories import SITTING

_HOUR = TICKS["hour"]


def recall_by(groups: Array, recalled: Array, items: Array, **means: Array) -> pd.DataFrame:
    """For each group: the mean of each of `means`, `n`, and the share recalled, with its 95% interval.

    Reviews of one item go together, so they count as no more trials than the spread between items bears out.
    """
    rows = pd.DataFrame(means | {"recall": recalled}).astype(np.float64).groupby(groups)
    table, counts = rows.mean(), rows.size().to_numpy()
    share, by_item = table["recall"].to_numpy(), pd.Series(recalled - rows["recall"].transform("mean").to_numpy())
    squares = (by_item.groupby([groups, items], sort=False).sum() ** 2).groupby(level=0).agg(["sum", "size"])
    spread, distinct = squares.to_numpy(float).T
    trials = np.divide(share * (1 - share) * counts**2, spread, out=distinct.copy(), where=spread > 1e-9)
    quantile = t_quantile(np.where(distinct < counts, np.maximum(distinct - 1, 1), np.inf))
    low, high = np.clip(wilson_interval(share, np.minimum(trials, counts), quantile), 0, 1)
    table.insert(len(means), "n", counts)
    return table.assign(ci_low=low, ci_high=high).reset_index(drop=True)


def _clusters(log: Log) -> Array:
    """For each row, what its outcome goes together with: its item, or in a class its learner."""
    rows = log.logged
    return rows.pairs.learner[rows.item] if rows.pairs and rows.repeats_count else rows.item


def are_reviews(log: Log) -> Array:
    """The spaced rows, and in a class the repeats too."""
    return np.asarray(log.logged.counts & ~log.logged.first & log.answered)


def by_interval(log: Log, rows: Array) -> pd.DataFrame:
    """In bins that double in width, centred on 1, 2, 4, ... days; below 6 hours each is eight times the last."""
    rows = rows & log.answered
    days = log.elapsed[rows]
    doublings = np.log2(np.maximum(days, 1e-4))
    bins = np.where(days >= SITTING / DAY, np.rint(doublings), np.floor(doublings / 3) * 3)
    return recall_by(bins, log.logged.recalled[rows], _clusters(log)[rows], interval=days)


def review_numbers(log: Log) -> Array:
    """For each row, how many reviews its item has had, itself included; 0 if the log missed some."""
    so_far = np.cumsum(are_reviews(log))
    return np.where(log.old[log.logged.item], 0, so_far - so_far[log.logged.first][log.logged.item])


def by_review(log: Log) -> pd.DataFrame:
    numbers = review_numbers(log)
    rows = are_reviews(log) & (numbers > 0)
    days = log.logged.gap[rows] / DAY
    numbers = numbers[rows]
    table = recall_by(numbers, log.logged.recalled[rows], _clusters(log)[rows], review=numbers, interval=days)
    return table.astype({"review": np.int64})


def by_learner(log: Log) -> pd.DataFrame:
    rows, own = are_reviews(log), log.logged
    groups, names = pd.factorize(log.learner_names[own.item[rows]], sort=True)
    table = recall_by(groups, own.recalled[rows], own.item[rows], interval=own.gap[rows] / DAY)
    table.insert(0, "learner", names)
    return table


def day_start(log: Log) -> int:
    """The tick at which a day starts. For dates it is the quietest hour, so that no evening is cut in two."""
    if not log.dated:
        return 0
    hours = np.bincount(log.logged.tick % DAY // _HOUR, minlength=24)
    nearness = 2.0 ** -np.abs((np.arange(24)[:, None] - np.arange(24) + 11.5) % 24 - 12)
    return int(np.argmin(nearness.T @ hours)) * _HOUR


def workload(log: Log) -> pd.DataFrame:
    histories, start = log.logged, day_start(log)
    days = (histories.tick - start) // DAY
    new, repeats = log.first_views, log.elapsed < SITTING / DAY
    kinds, fails = {"new": new, "reviews": ~new & ~repeats, "repeats": repeats}, ~histories.recalled & log.answered
    counts = pd.DataFrame(kinds | {"total": True, "fails": fails & ~new}).groupby(days).sum()
    counts = counts.reindex(np.arange(days.min(), days.max() + 1), fill_value=0)
    counts.index = log.times(counts.index.to_numpy() * DAY + start)
    return counts.rename_axis("day").reset_index()
