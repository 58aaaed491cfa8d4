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


def by_interval(log: Log, rows: Array) -> pd.DataFrame:
    """In bins that double in width, centred on 1, 2, 4, ... days; below 6 hours each is eight times the last."""
    days = log.elapsed[rows]
    doublings = np.log2(np.maximum(days, 1e-4))
    bins = np.where(days >= SITTING / DAY, np.rint(doublings), np.floor(doublings / 3) * 3)
    return recall_by(bins, log.logged.recalled[rows], log.logged.item[rows], interval=days)


def review_numbers(log: Log) -> Array:
    """For each row, how many spaced reviews its item has had, itself included; 0 if the log missed some."""
    so_far = np.cumsum(log.logged.spaced)
    return np.where(log.old[log.logged.item], 0, so_far - so_far[log.logged.first][log.logged.item])


def by_review(log: Log) -> pd.DataFrame:
    numbers = review_numbers(log)
    rows = log.logged.spaced & (numbers > 0)
    days = log.logged.gap[rows] / DAY
    table = recall_by(
        numbers[rows], log.logged.recalled[rows], log.logged.item[rows], review=numbers[rows], interval=days
    )
    return table.astype({"review": np.int64})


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
    kinds = {"new": new, "reviews": ~new & ~repeats, "repeats": repeats}
    counts = pd.DataFrame(kinds | {"total": True, "fails": ~histories.recalled & ~new}).groupby(days).sum()
    counts = counts.reindex(np.arange(days.min(), days.max() + 1), fill_value=0)
    counts.index = log.times(counts.index.to_numpy() * DAY + start)
    return counts.rename_axis("day").reset_index()
